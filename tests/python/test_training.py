"""The main job, with real torch."""

import json
import os
import subprocess
import sys

import pytest

from support.programs import ROOT, run


@pytest.mark.long
def test_ljspeech_reaches_two_ranks_of_four_workers_under_every_start_method(daemon, ljspeech, scratch):
    daemon.cli("build", "lj/tokens", ljspeech, "--espeak", "en-us")
    assert daemon.restart().dataset("lj/tokens")["records"] == 13_100

    rows = dict(line.split("|") for line in ljspeech.read_text().splitlines())
    lines = run("phonocache-espeak", "--voice", "en-us", input="\n".join(rows.values())).stdout.splitlines()
    expected = {key: list(map(int, line.split())) for key, line in zip(rows, lines, strict=True)}
    (scratch / "expected").write_text(json.dumps(expected))

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", ROOT / "tests/support/train_ranks.py"]
    words = [*torchrun, daemon.socket, scratch / "expected", scratch / "report"]
    subprocess.run(words, check=True, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})

    report = json.loads((scratch / "report").read_text())
    assert [epoch["equal"] for epoch in report.values()] == [13_100] * 6
    for method in ("fork", "spawn", "forkserver"):
        assert report[f"{method} 2"] == {"equal": 13_100, "direct": 13_100, "socket": 0}


def test_the_demo_times_an_epoch_and_notices_an_edited_helper():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True, check=True
    )
    assert "times as fast" in done.stdout
    assert "to_log() was edited" in done.stderr
    assert "is now -6.91. Its .npy file still says -11.51." in done.stdout


def test_the_training_example_computes_each_value_once_across_runs(private_directory):
    for hits in (24, 60):
        words = [sys.executable, ROOT / "examples/train.py", private_directory]
        last = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
        assert last.endswith(f"example/f0 12/{hits}, example/mels 12/{hits}, example/tokens 12/{hits}")


@pytest.mark.parametrize("name", ["vocoder", "codec_lm", "asr"])
def test_the_loaders_examples_learn(private_directory, name):
    words = [sys.executable, ROOT / f"examples/loader/{name}.py", private_directory]
    losses = [float(line.split()[-1]) for line in subprocess.check_output(words, text=True).splitlines()]
    assert (len(losses), losses[-1] < losses[0]) == (5, True)
