"""A real Ray with two worker nodes, each with a cache directory of its own."""

import os
import subprocess
import sys

import pytest

from support.programs import run

RAY = [
    sys.executable,
    "-m",
    "ray.scripts.scripts",
    "start",
    "--block",
    "--node-ip-address=127.0.0.2",
    "--object-store-memory=200000000",
]

JOB = """
import os, signal, sys
import phonocache, ray
from phonocache.integrations.ray import build

def characters(text):
    return [ord(character) for character in text]

class Counted:
    def __init__(self):
        with open(tally + ".loads", "a") as log:
            print("loaded", file=log)
    def __call__(self, key, text):
        with open(tally, "a") as log:
            print(key, file=log)
        return characters(text)

class Dying:
    def __call__(self, text):
        if text == "bad":
            raise ValueError("no such word")
        if text == "kill" and os.system("mkdir " + tally + ".once 2>/dev/null") == 0:
            os.kill(os.getppid(), signal.SIGKILL)
        return characters(text)

tally = sys.argv[2]
ray.init("127.0.0.2:6379", log_to_driver=False)
rows = [dict(zip(["id", "text"], line.split("|"))) for line in open(sys.argv[1]).read().splitlines()]
for _ in range(2):
    result = build("lj/chars", ray.data.from_items(rows), Counted, actors=2, rows_per_task=2000, ignore=["tally"])
    print("loads", len(open(tally + ".loads").readlines()))
    print("built", result.computed, result.unchanged, len(result.dataset))

few = [{"id": str(n), "text": text} for n, text in enumerate(["a", "kill", "bad", "b"])]
result = build("few", few, Dying, actors=2, rows_per_task=1, skip_bad=True, ignore=["tally"])
print("survived", sorted(result.dataset), list(result.rejected))
try:
    build("twice", [{"id": "a", "text": "b"}, {"id": "a", "text": "c"}], characters, rows_per_task=1)
except phonocache.InvalidValueError as error:
    print("refused", error)
"""

TRAIN = """
import sys, torch, phonocache
from phonocache.torch import Loader
torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=int(sys.argv[2]), world_size=2)
cache, log = phonocache.connect(), open(f"{sys.argv[1]}.{sys.argv[2]}", "w")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(10000, 1))
for batch in Loader({"ids": cache.dataset("lj/chars")}, batch_size=50, bucket_by="ids", stream=True, window=1):
    model(batch["ids"]).sum().backward()
    print(*batch["keys"], sep="\\n", file=log, flush=True)
assert not cache.status()["datasets"]
torch.distributed.destroy_process_group()
"""


@pytest.fixture
def on_node(team, scratch, monkeypatch):
    monkeypatch.delenv("PHONOCACHE_SOCKET")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_TMPDIR", str(scratch))
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    yield lambda name: {**os.environ, "PHONOCACHE_DIR": str(scratch / f"node-{name}")}
    for directory in scratch.glob("node-*"):
        run("phonocache", "--dir", directory, "stop", status=None)


@pytest.fixture
def cluster(on_node):
    def start(name, *words):
        process = subprocess.Popen(
            [*RAY, *words],
            env={**on_node(name), "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        processes.append(process)
        assert any(b"Ray runtime started" in line for line in process.stdout)

    processes = []
    try:
        start(
            "head",
            "--head",
            "--port=6379",
            "--num-cpus=0",
            "--include-dashboard=false",
            "--disable-usage-stats",
        )
        for name in "ab":
            start(name, "--address=127.0.0.2:6379", "--num-cpus=1")
        yield
    finally:
        for process in processes[::-1]:
            process.terminate()
            process.communicate()


@pytest.mark.timeout(600)
def test_two_nodes_build_each_row_once_and_two_others_train(cluster, on_node, scratch, ljspeech):
    (scratch / "job.py").write_text(JOB)
    words = [sys.executable, "job.py", ljspeech, scratch / "calls"]
    done = subprocess.run(words, cwd=scratch, env=on_node("head"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "loads 2\nbuilt 13100 0 13100\n" in done.stdout
    assert "built 0 13100 13100\n" in done.stdout
    assert "survived ['0', '1', '3'] ['2']" in done.stdout
    assert (scratch / "calls.once").exists()
    assert "the key of another row" in done.stdout

    keys = sorted(line.partition("|")[0] for line in ljspeech.read_text().splitlines())
    assert sorted(line.split()[0] for line in (scratch / "calls").read_text().splitlines()) == keys
    for name in "ab":
        assert run("phonocache", "--dir", scratch / f"node-{name}", "--remote", "", "ls", "lj/chars").stdout

    words = [sys.executable, "-c", TRAIN, scratch / "meeting"]
    ranks = [subprocess.Popen([*words, str(rank)], env=on_node(rank)) for rank in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0]
    assert sorted(key for log in scratch.glob("meeting.?") for key in log.read_text().splitlines()) == keys
