"""The loader and the sampler on real ranks. Each framework is launched once, for all the runs of trainer_runs.py."""

import collections
import functools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import phonocache
from support.programs import ROOT, Daemon, run

KEYS = [f"clip{number:03}" for number in range(83)]
EXAMPLES = ROOT / "examples/trainers"
ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "ACCELERATE_USE_CPU": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

each_limit = pytest.mark.parametrize("limit", ["batch_size", "max_tokens"])
each_kind = pytest.mark.parametrize("kind", ["loader", "sampler"])


def torchrun(ranks=2):
    words = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1"]
    return [*words, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def accelerate_launch():
    """Without MPI only --multi_gpu starts several processes. ACCELERATE_USE_CPU keeps them on the CPU."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    return [*words, "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]


def python(directory, *words, **variables):
    environment = {**os.environ, **ENVIRONMENT, "HF_HOME": directory / "huggingface", **variables}
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def launch():
    """Gives, for a function of trainer_runs.py, each run's steps on each rank."""
    directory = Path(tempfile.mkdtemp(prefix="phonocache-"))
    daemon = Daemon(directory / "cache").start()
    tokens = phonocache.connect(daemon.socket).dataset("tokens", {})
    # With these lengths max_tokens gives an odd number of batches, and another number in later epochs if it may.
    generator = np.random.default_rng(4)
    for key in KEYS:
        tokens[key] = generator.integers(1, 100, generator.integers(5, 60))

    @functools.cache
    def attempt(function):
        if function == "plain":
            launch("stop")
        launchers = {"stop": torchrun(4), "lightning": [], "accelerate": accelerate_launch()}
        words = [*launchers.get(function, torchrun()), Path(__file__).with_name("trainer_runs.py"), function]
        try:
            python(directory, *words, directory, PHONOCACHE_SOCKET=daemon.socket)
        except AssertionError as error:
            return error

    def launch(function):
        if error := attempt(function):
            raise error
        runs = collections.defaultdict(list)
        for path in sorted(directory.glob(f"{function}-?.json")):
            for name, steps in json.loads(path.read_text()).items():
                runs[name].append(steps)
        return dict(runs)

    yield launch
    daemon.stop()
    run("phonocache", "--dir", directory / "private", "stop", status=None)
    shutil.rmtree(directory)


def steps_of(run, epoch):
    """Every rank's batch at each step. Fails unless all ranks took as many."""
    return list(zip(*([keys for number, keys in rank if number == epoch] for rank in run), strict=True))


def keys_of(steps):
    return [key for step in steps for batch in step for key in batch]


def assert_whole(steps):
    assert sorted(keys_of(steps)) == KEYS


def assert_whole_and_different_epochs(run, ranks=2):
    assert len(run) == ranks
    epochs = [steps_of(run, epoch) for epoch in range(3)]
    for steps in epochs:
        assert_whole(steps)
    assert len({tuple(keys_of(steps)) for steps in epochs}) == 3


@each_limit
@each_kind
@pytest.mark.parametrize(
    ("framework", "way"),
    [
        ("plain", "default"),
        ("plain", "early"),
        ("lightning", "default"),
        ("lightning", "early"),
        ("lightning", "early validation"),
        ("lightning", "undistributed"),
        ("lightning", "alone"),
        ("accelerate", "default"),
        ("accelerate", "early"),
        ("accelerate", "uneven"),
        ("trainer", "default"),
        ("trainer", "prepared"),
        ("trainer", "accumulating"),
    ],
)
def test_every_epoch_holds_every_key_and_epochs_differ(launch, framework, way, kind, limit):
    assert_whole_and_different_epochs(launch(framework)[f"{kind} {limit} {way}"], 1 if way == "alone" else 2)


@pytest.mark.parametrize("framework", ["lightning", "accelerate"])
def test_the_sampler_serves_a_dataloader_with_workers(launch, framework):
    assert_whole_and_different_epochs(launch(framework)["sampler max_tokens workers"])


@each_limit
def test_accelerate_may_load_on_its_first_process_for_all(launch, limit):
    run = launch("accelerate")[f"sampler {limit} dispatched"]
    epochs = [keys_of(steps_of(run, epoch)) for epoch in range(3)]
    assert [sorted(set(keys)) for keys in epochs] == [KEYS] * 3
    assert epochs[0] != epochs[1]


@each_limit
def test_a_run_stopped_on_four_ranks_and_resumed_on_two_sees_each_remaining_key_once(launch, limit):
    stopped, resumed = launch("stop")[limit], launch("plain")[f"{limit} from 4 ranks"]
    assert (len(stopped), len(resumed)) == (4, 2)
    assert_whole(steps_of(stopped, 1) + steps_of(resumed, 1))
    assert_whole(steps_of(stopped, 1) + steps_of(launch("plain")[f"{limit} from 4 ranks, smaller"], 1))
    assert steps_of(resumed, 2) == steps_of(launch("plain")[f"loader {limit} default"], 2)


def test_tensor_parallel_peers_get_the_same_batches(launch):
    run = launch("stop")["peers"]
    assert run[0] == run[1] != run[2] == run[3]
    assert_whole(steps_of(run[::2], 0))


SOURCES = [(kind, limit) for kind in ("loader", "sampler") for limit in ("batch_size", "max_tokens")]
MIXER = "mixer", "batch_size"
STOPS = {
    "lightning": ["first epoch", "second epoch", "second epoch, estimating", "last step", "between"],
    "trainer": ["first epoch", "second epoch", "second epoch, prepared", "last step"],
}


@pytest.mark.parametrize(
    ("framework", "kind", "limit", "where"),
    [
        *((name, *source, where) for name in STOPS for source in (*SOURCES, MIXER) for where in STOPS[name]),
        ("lightning", "sampler", "max_tokens", "first epoch, workers, estimating"),
        *(("accelerate", *source, "first epoch") for source in (*SOURCES[:2], MIXER)),
    ],
)
def test_a_resumed_run_goes_on_as_if_it_had_not_stopped(launch, framework, kind, limit, where):
    runs = launch(framework)
    whole = runs[f"{kind} {limit} default"]
    steps = len(steps_of(whole, 0))
    done = {"first epoch": 2, "between": steps, "last step": 2 * steps}.get(
        where.partition(",")[0], steps + 2
    )
    assert runs[f"{kind} {limit} resumed in {where}"] == [rank[done:] for rank in whole]


@each_limit
@each_kind
@pytest.mark.parametrize(
    ("way", "before", "done", "later"),
    [
        ("from 1 rank, validating", "alone", 7, "default"),
        ("from 2 ranks, validating", "default", 3, "alone"),
        ("from the last step of 2 ranks", "default", None, "alone"),
        ("smaller, estimating, validating", "default", 3, None),
    ],
)
def test_lightning_resumes_on_other_ranks_and_with_other_batches(
    launch, kind, limit, way, before, done, later
):
    runs = {name.removeprefix(f"{kind} {limit} "): run for name, run in launch("lightning").items()}
    assert_whole(steps_of(runs[before], 0)[:done] + steps_of(runs[way], 0))
    for epoch in (1, 2):
        assert_whole(steps_of(runs[way], epoch))
        assert not later or steps_of(runs[way], epoch) == steps_of(runs[later], epoch)
    for epoch in range(3) if "validating" in way else ():
        assert_whole(steps_of(runs[f"{way} validation"], epoch))


@each_limit
@each_kind
@pytest.mark.parametrize("way", ["after cut ", "after fail"])
def test_lightning_finishes_an_epoch_that_max_steps_or_an_exception_has_ended(launch, kind, limit, way):
    runs = launch("lightning")
    assert runs[f"{kind} {limit} {way}"] == [runs[f"{kind} {limit} alone"][0][3:]]


@each_kind
def test_lightning_resumes_with_one_batch_left(launch, kind):
    (whole,), (resumed,) = (
        launch("lightning")[f"{kind} batch_size {way}"] for way in ("alone", "with one left")
    )
    assert resumed == whole[len(whole) // 3 - 1 :]


def test_a_loader_that_lightning_makes_anew_goes_on_from_the_last(launch):
    runs = launch("lightning")
    assert runs["mixer batch_size smaller 0"] == runs["mixer batch_size smaller 1"]


def test_ranks_whose_seeds_or_orders_differ_are_told(launch):
    runs = launch("plain")
    assert ("different seeds" in str(runs["seeds"]), "another order" in str(runs["order"])) == (True, True)


@pytest.mark.parametrize("case", ["loader's share", "sampler's share", "sampler's seeds", "sampler's order"])
def test_ranks_that_would_miss_keys_are_told(launch, case):
    assert "num_replicas=1" in str(launch("plain")[case])


def test_ranks_may_differ_where_no_key_is_missed(launch):
    runs = launch("plain")
    assert (runs["in turns"], runs["own share"]) == ([[9], [9]], [[9], [9]])


@each_limit
@each_kind
def test_trainer_evaluates_each_row_once(launch, kind, limit):
    for rows, total, loss in launch("trainer")[f"{kind} {limit} evaluated"]:
        assert (rows, loss) == (len(KEYS), pytest.approx(total / len(KEYS)))


@each_limit
def test_accelerate_resumes_with_smaller_batches(launch, limit):
    runs = launch("accelerate")
    assert_whole(
        steps_of(runs[f"loader {limit} default"], 0)[:2] + steps_of(runs[f"loader {limit} smaller"], 0)
    )


@each_limit
@each_kind
def test_trainer_refuses_a_checkpoint_whose_steps_were_other_ones(launch, kind, limit):
    runs = launch("trainer")
    assert f"{kind} {limit} smaller" not in runs
    for (message,) in runs[f"{kind} {limit} refused"]:
        assert re.search(f"made with {limit}=.*ignore_data_skip", message)
    assert_whole(steps_of(runs[f"{kind} {limit} smaller, afresh"], 0))


def losses(output):
    return {int(number): float(loss) for number, loss in re.findall(r"(\d+): loss (\S+)", output)}


def test_the_torchrun_example_learns_and_resumes(scratch, private_directory):
    words = [EXAMPLES / "with_torchrun.py", private_directory, scratch / "run"]
    first = losses(python(scratch, *torchrun(), *words, "4"))
    second = losses(python(scratch, *torchrun(1), *words, "9"))
    assert [*first, *second] == list(range(1, 10))
    assert second[5] < first[1]


@pytest.mark.long
def test_the_accelerate_example_learns(scratch, private_directory):
    by_epoch = losses(
        python(scratch, *accelerate_launch(), EXAMPLES / "with_accelerate.py", private_directory)
    )
    assert by_epoch[3] < by_epoch[1]


@pytest.mark.long
def test_the_lightning_example_runs_and_resumes(scratch, private_directory):
    words = [EXAMPLES / "with_lightning.py", private_directory, scratch / "run"]
    python(scratch, *words)
    assert "Restored all states" in python(scratch, *words, scratch / "run/checkpoints/epoch=2-step=9.ckpt")


@pytest.mark.long
def test_the_trainer_example_ends_with_the_same_weights_when_resumed(scratch, private_directory):
    words = [*torchrun(), EXAMPLES / "with_hf_trainer.py", private_directory]
    python(scratch, *words, scratch / "run")
    python(scratch, *words, scratch / "again", scratch / "run/checkpoint-4")
    weights = "checkpoint-9/model.safetensors"
    assert (scratch / "again" / weights).read_bytes() == (scratch / "run" / weights).read_bytes()
