"""Packs, shards and `run`."""

import os
import signal
import subprocess

import numpy as np
import pytest

import phonocache
from support import samples, wire
from support.building import EXEC
from support.programs import PROGRAMS, run, wait_until

ROWS = {f"key{i}": f"text {i}" for i in range(40)}


@pytest.fixture
def other(start_daemon):
    return start_daemon()


def test_a_memoized_function_computes_nothing_on_a_second_machine(daemon, other, scratch, tally):
    (scratch / "a.wav").write_text("audio")

    def call_on(machine):
        @phonocache.connect(machine.socket).memoize(
            "f0", {"hop": 256}, files=["wav"], ignore=["tally"], allow_empty=True, allow_nonfinite=True
        )
        def f0(wav, gain):
            tally.add(gain)
            return {"f0": np.full(30_000, np.nan, "f4"), "rest": ([], "é", None, 2**70, np.int8(gain))}

        return [repr(f0(scratch / "a.wav", gain)) for gain in range(3)], f0.dataset.fingerprint

    first = call_on(daemon)
    daemon.cli("export", "f0", scratch / "f0.pack")
    other.cli("import", "f0", scratch / "f0.pack")
    assert call_on(other) == first
    assert other.dataset("f0")["computed"] == 0


def test_a_pack_goes_through_a_pipe_and_under_another_name(daemon, cache, other):
    cache.dataset("d", {"a": 1}).put("k", [1], source="text")
    exporting = subprocess.Popen(
        [PROGRAMS / "phonocache", "--socket", daemon.socket, "export", "d", "-"], stdout=subprocess.PIPE
    )
    with exporting:
        other.cli("import", "e", "-", stdin=exporting.stdout)
    loaded = phonocache.connect(other.socket).dataset("e", {"a": 1})
    assert (loaded.get("k", source="text"), loaded.get("k", source="other")) == ([1], None)


@pytest.mark.parametrize("before", [{}, {"b": 7}], ids=["empty", "filled"])
def test_a_pack_of_format_1_loads_and_any_cut_or_flip_of_it_changes_nothing(daemon, cache, scratch, before):
    cache.dataset("d", {"hop": 256}).put_many(before)
    whole = samples.pack("d", {"hop": 256}, {"a": ([1, 2], "text"), "b": ([3], None)})
    start = whole.index(b"PHCR")
    second = whole.index(b"PHCR", start + 1)
    spoilt = [whole[:size] for size in range(0, len(whole), 9)]
    spoilt += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 3)]
    spoilt += [
        whole + whole,
        whole[:start] + whole[second:],
        whole[:start] + whole[second:-32] + whole[start:second] + whole[-32:],
    ]
    for data in spoilt:
        (scratch / "d.pack").write_bytes(data)
        assert "d.pack" in daemon.cli("import", "d", scratch / "d.pack", status=1).stderr
    assert (dict(cache.dataset("d", {"hop": 256})), len(cache.status()["datasets"])) == (before, len(before))
    (scratch / "d.pack").write_bytes(whole)
    daemon.cli("import", "d", scratch / "d.pack")
    assert cache.dataset("d", {"hop": 256}).get("a", source="text").tolist() == [1, 2]


def test_of_two_packs_that_differ_in_a_key_the_first_is_kept(daemon, cache, scratch):
    for name, last in (("a", 1), ("b", 2)):
        (scratch / f"{name}.pack").write_bytes(
            samples.pack("d", {}, {"same": ([7], None), "k": ([last], None)})
        )
    done = daemon.cli("import", "d", "a.pack", "b.pack", cwd=scratch, status=1)
    assert ("2 stored, 1 repeated" in done.stdout, "another value" in done.stderr) == (
        True,
        True,
    )
    assert cache.dataset("d", {})["k"].tolist() == [1]


def test_a_check_that_a_pack_does_not_get_is_refused(daemon, scratch):
    (scratch / "d.pack").write_bytes(samples.pack("d", {}, {"k": ([99], None)}))
    assert (
        "--vocab-size" in daemon.cli("import", "d", scratch / "d.pack", "--vocab-size", "9", status=2).stderr
    )


def test_a_first_load_replaces_nothing_that_was_stored_meanwhile(daemon, cache):
    variant = wire.Variant("d")
    with wire.Connection(daemon.socket) as loader:
        draft = loader.call(wire.DRAFT, config=variant.config, **variant.address)["generation"]
        cache.dataset("d")["k"] = 1
        assert (
            "meanwhile" in loader.call(wire.SWAP, generation=draft, if_empty=True, **variant.address)["error"]
        )
    assert dict(cache.dataset("d")) == {"k": 1}


def build_shards(corpus, indices, *words):
    for index in indices:
        corpus.build(*EXEC, "--shard", f"{index}/3", "-o", "packs", *words)


def test_shards_cover_each_row_once_and_merge(corpus, other):
    corpus.manifest(ROWS)
    build_shards(corpus, [0, 2])
    assert "missing shard 1/3" in other.cli("import", "d", corpus.root / "packs", status=1).stderr
    build_shards(corpus, [1])
    assert sorted(corpus.calls()) == sorted(ROWS.values())
    other.cli("import", "d", *corpus.root.glob("packs/*.pack"))
    merged = phonocache.connect(other.socket).dataset("d")
    assert [bytes(list(ids)).decode() for ids in merged.get_many(ROWS, ROWS.values())] == list(ROWS.values())


@pytest.mark.parametrize(
    ("change", "cause"), [("config", "different configs (settings: unset vs {})"), ("text", "different rows")]
)
def test_shards_of_different_builds_are_refused(corpus, other, change, cause):
    corpus.manifest(ROWS)
    corpus.write("c.json", "{}")
    build_shards(corpus, [0, 1])
    corpus.manifest({**ROWS, "key0": "edited"} if change == "text" else ROWS)
    build_shards(corpus, [2], *(["--config", "c.json"] if change == "config" else []))
    assert cause in other.cli("import", "d", corpus.root / "packs", status=1).stderr
    assert cause in other.cli("run", "--seed", corpus.root / "packs", "--", "true", status=1).stderr
    assert other.status()["datasets"] == []


# As SLURM 22.05 sets them.
BATCH = "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0"
STEP = f"{BATCH} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4"
ARRAY = "SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=4 SLURM_ARRAY_TASK_COUNT=4"


@pytest.mark.parametrize(
    ("variables", "shard", "note"),
    [
        ("RANK=1 WORLD_SIZE=4 SLURM_PROCID=0 SLURM_NTASKS=1", "1-of-4", "only shard 1/4"),
        (f"{BATCH} {ARRAY} RANK=1 WORLD_SIZE=2", "1-of-2", "array does not divide"),
        ("SLURM_PROCID=2 SLURM_NTASKS=3", "2-of-3", "only shard 2/3"),
        (f"SLURM_PROCID=1 SLURM_NTASKS=2 {ARRAY}", "5-of-8", "the job array and srun's tasks"),
        (BATCH, "0-of-1", "builds everything"),
        (f"{BATCH} {ARRAY}", "2-of-4", "whole share"),
        ("SLURM_JOB_ID=7 SLURM_NTASKS=4", "0-of-1", "builds everything"),
        (f"{BATCH} SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1", "0-of-1", "builds everything"),
        (STEP, "0-of-4", "only shard 0/4"),
        (f"{STEP} SLURM_NTASKS=1 SLURM_STEP_NUM_TASKS=1", "0-of-1", ""),
        (f"{STEP} SLURM_STEP_NUM_TASKS=2 PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2", "1-of-4", "mpirun"),
        (f"{BATCH} {ARRAY} OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4", "9-of-16", "mpirun"),
        (f"{ARRAY} SLURM_ARRAY_TASK_MIN=3 SLURM_ARRAY_TASK_MAX=3 SLURM_ARRAY_TASK_COUNT=1", None, "gaps"),
        ("", None, "give --shard I/N"),
    ],
)
def test_shard_auto(corpus, variables, shard, note):
    corpus.manifest({"a": "one"})
    environment = {
        name: value
        for name, value in corpus.environment.items()
        if not name.startswith(("SLURM", "RANK", "OMPI", "PMI"))
    }
    environment.update(pair.split("=") for pair in variables.split())
    said = corpus.build(*EXEC, "--shard", "auto", env=environment, status=0 if shard else 2)["stderr"]
    assert [path.name for path in corpus.root.glob("*.pack")] == ([f"d.{shard}.pack"] if shard else [])
    assert (note in said, "--shard auto" in said) == (True, bool(note))


def test_the_parts_of_a_framework_do_not_overwrite_one_pack(corpus):
    corpus.manifest({"a": "one"})
    corpus.write(
        "python",
        """\
        #!/bin/sh
        echo '{"config": {}, "manifest": "m.csv", "part": "'"${4:-pitch}"'", "parts": ["pitch", "energy"],' \\
            '"stamp": "", "parameters": [{"name": "text"}]}' >&3
        read -r setup <&3
        while read -r row <&3; do echo '{"config": "{}", "function": {}, "ids": [1]}' >&3; done
        """,
    )
    (corpus.root / "python").chmod(0o755)
    corpus.environment["PHONOCACHE_PYTHON"] = "./python"
    words = ["build", "--coqui", "c.json", "--shard", "0/1", "-o"]
    assert "a pack of its own" in corpus.cli(*words, "one.pack", status=2).stderr
    corpus.cli(*words, "packs")
    assert len(list(corpus.root.glob("packs/*.pack"))) == 2


def test_a_shard_with_a_bad_row_writes_no_pack(corpus):
    corpus.manifest({"a": "one", "b": "nothing"})
    corpus.build(*EXEC, "--shard", "0/1", status=1)
    assert not any(corpus.root.glob("*.pack"))


def test_tasks_that_start_together_load_a_pack_once_and_again_after_a_flush(scratch, private_directory):
    for name in "de":
        (scratch / f"{name}.pack").write_bytes(
            samples.pack(name, {}, {str(i): ([i], None) for i in range(3000)})
        )
    words = [
        "--dir",
        private_directory,
        "run",
        "--seed",
        scratch / "d.pack",
        scratch / "e.pack",
        "--",
        PROGRAMS / "phonocache",
        "get",
        "e",
        "2999",
    ]
    tasks = [
        subprocess.Popen(
            [PROGRAMS / "phonocache", *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        for _ in range(8)
    ]
    printed, said = zip(*(task.communicate() for task in tasks), strict=True)
    assert (printed, "".join(said).count(" stored")) == (("2999\n",) * 8, 2)
    run("phonocache", "--dir", private_directory, "stop")
    assert run("phonocache", *words).stderr == ""
    run("phonocache", "--dir", private_directory, "flush", "e")
    assert run("phonocache", *words).stderr.count("3000 stored") == 1


def test_run_points_the_command_at_the_daemon_and_gives_its_status(daemon, private_directory):
    script = 'echo "$PHONOCACHE_SOCKET ${PHONOCACHE_DIR-none} $1"; exit 7'
    words = ["run", "--", "sh", "-c", script, "sh", "--help"]
    assert (
        daemon.cli(*words, status=7, env={**os.environ, "PHONOCACHE_DIR": "/old"}).stdout
        == f"{daemon.socket} none --help\n"
    )
    assert run("phonocache", "--dir", private_directory, *words, status=7).stdout.split()[1] == str(
        private_directory
    )
    assert "no-such-program" in daemon.cli("run", "--", "no-such-program", status=127).stderr


def test_run_passes_signals_on(daemon, scratch):
    script = 'trap "exit 5" USR1; touch "$0"; while :; do sleep 0.1; done'
    words = ["--socket", daemon.socket, "run", "--", "sh", "-c", script, scratch / "ready"]
    with subprocess.Popen([PROGRAMS / "phonocache", *words]) as job:
        wait_until((scratch / "ready").exists)
        job.send_signal(signal.SIGUSR1)
        assert job.wait() == 5
