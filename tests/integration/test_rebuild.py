"""Replacing a dataset under its readers."""

import json
import multiprocessing
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader

import phonocache
from support import wire
from support.building import EXEC, PRODUCER, PYTHON
from support.programs import wait_until

ROWS = {f"k{i:03}": f"row {i}" for i in range(100)}


def scaled(factor, rows=ROWS):
    return {key: [factor * byte for byte in text.encode()] for key, text in rows.items()}


def generations(daemon):
    """Of the dataset, and not of the private ones that hold evidence."""
    return sum(".phonocache" not in (path.parents[1] / "variant").read_text() for path in daemon.data_files())


@pytest.mark.parametrize("producer", [PYTHON, EXEC], ids=["python", "exec"])
def test_the_recipe_runs_again_from_any_directory(corpus, producer):
    corpus.manifest(ROWS)
    corpus.build(*producer)
    corpus.write("factor", "2")
    corpus.manifest(rows := {"k001": "edited", "new": "row"})
    corpus.daemon.restart()
    assert "replaced 100 records with 2" in corpus.cli("rebuild", "d", cwd="/").stderr
    assert (corpus.records(), generations(corpus.daemon)) == (scaled(2, rows), 1)
    assert corpus.daemon.restart().dataset("d")["build"]["complete"]
    assert corpus.records() == scaled(2, rows)


def test_a_long_python_path_comes_back(corpus):
    corpus.manifest({"a": "one"})
    (corpus.root / "lib").mkdir()
    (corpus.root / "producer.py").rename(corpus.root / "lib/producer.py")
    paths = ["lib", *(f"/modules/{i:050}" for i in range(80)), os.environ.get("PYTHONPATH", "")]
    corpus.build(*PYTHON, env={**corpus.environment, "PYTHONPATH": ":".join(paths)})
    corpus.cli("rebuild", "d")


def test_manifests_that_were_built_one_by_one_are_all_rebuilt(corpus):
    corpus.manifest({"a": "one"})
    corpus.manifest({"b": "two"}, "val.csv")
    for manifest in ("m.csv", "val.csv", "m.csv"):
        corpus.build(*EXEC, manifest=manifest)
    corpus.cli("rebuild", "d")
    assert corpus.texts() == {"a": "one", "b": "two"}


@pytest.mark.parametrize("bad", ["raise", ""])
def test_a_failed_rebuild_changes_nothing(corpus, bad):
    corpus.manifest(ROWS)
    corpus.build(*PYTHON)
    corpus.write("factor", "2")
    corpus.manifest({**ROWS, "bad": bad})
    assert "old records stay" in corpus.cli("rebuild", "d", status=1).stderr
    assert (corpus.records(), generations(corpus.daemon)) == (scaled(1), 1)
    corpus.write("factor", "3")
    corpus.cli("rebuild", "d", "--skip-bad")
    assert corpus.records() == scaled(3)
    corpus.cli("rebuild", "d", status=1)


@pytest.mark.parametrize(("words", "computed"), [([], 50), (["--restart"], 100)])
def test_an_interrupted_rebuild_leaves_the_old_in_service_and_resumes(corpus, words, computed):
    corpus.manifest(ROWS)
    corpus.build(*PYTHON)
    corpus.write("factor", "2")
    corpus.write("stop at row 50", "")
    with corpus.start("rebuild", "d") as process:
        wait_until(lambda: corpus.daemon.dataset("d")["rebuild"] == {"running": True, "records": 50})
        assert f"process {process.pid} is rebuilding" in corpus.cli("rebuild", "d", status=1).stderr
        process.kill()
    corpus.daemon.kill()
    assert "rebuild interrupted" in corpus.daemon.start().cli("status").stdout
    assert corpus.records() == scaled(1)
    (corpus.root / "stop at row 50").unlink()
    corpus.calls()
    corpus.cli("rebuild", "d", *words)
    assert (corpus.records(), len(corpus.calls()), generations(corpus.daemon)) == (scaled(2), computed, 1)


def test_a_recipe_that_gives_another_config_makes_a_new_variant_at_its_end(corpus):
    corpus.manifest(ROWS)
    old = corpus.build(*PYTHON)["fingerprint"]
    corpus.write("producer.py", PRODUCER.replace("factor * byte", "2 * byte"))
    corpus.write("stop at row 50", "")
    corpus.calls()
    with corpus.start("rebuild", "d") as process:
        wait_until(lambda: corpus.has_called("row 50"))
        assert corpus.records() == scaled(1)
        process.kill()
    (corpus.root / "stop at row 50").unlink()
    assert len(corpus.daemon.restart().status()["datasets"]) == 1
    assert f"@{old[:8]} stays" in corpus.cli("rebuild", "d").stderr
    corpus.cli("flush", f"d@{old}")
    assert corpus.records() == scaled(2)


@pytest.mark.parametrize("pipe", ["-", "/proc/self/fd/0"])
def test_without_a_recipe_or_its_manifest_it_says_what_to_do(corpus, pipe):
    corpus.cache.dataset("put")["k"] = 1
    assert "with dataset.rebuild()" in corpus.cli("rebuild", "put", status=1).stderr
    corpus.build(*EXEC, manifest=pipe, input="a|one\n")
    assert "give the manifest again" in corpus.cli("rebuild", "d", input="", status=1).stderr
    corpus.cli("rebuild", "d", "-", input="b|two\n")
    assert corpus.texts() == {"b": "two"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_users_recipe_is_shown_and_not_run(corpus):
    corpus.daemon.socket.chmod(0o666)
    corpus.manifest({"a": "one"})

    def store_as_nobody():
        os.setuid(65534)
        with wire.Connection(corpus.daemon.socket) as connection:
            variant = wire.Variant("d")
            connection.put(variant, variant.int32_record("a", [1]))
            recipe = {"directory": str(corpus.root), "manifests": ["m.csv"], "options": {"exec": "touch ran"}}
            connection.call(wire.ANNOTATE, note=json.dumps({"recipe": recipe, "uid": 0}), **variant.address)

    process = multiprocessing.get_context("fork").Process(target=store_as_nobody)
    process.start()
    process.join()
    stderr = corpus.cli("rebuild", "d", status=1).stderr
    assert ("--exec 'touch ran'" in stderr, "uid 65534" in stderr) == (True, True)
    assert not (corpus.root / "ran").exists()


class Batches:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return 10**9

    def __getitem__(self, _):
        return sorted({int(ids[0]) // ord("r") for ids in self.dataset.get_many(ROWS)})


def test_a_dataloader_sees_no_miss_and_no_mixed_batch_through_20_rebuilds(corpus):
    corpus.manifest(ROWS)
    corpus.build(*EXEC)
    batches = iter(DataLoader(Batches(corpus.cache.dataset("d")), batch_size=None, num_workers=2))

    def read_while(condition, allowed):
        while condition():
            assert next(batches) in [[factor] for factor in allowed]

    for factor in range(2, 22):
        corpus.write("factor", str(factor))
        if factor % 3 == 0:
            corpus.calls()
            corpus.write("stop at row 70", "")
            with corpus.start("rebuild", "d") as process:
                read_while(lambda: not corpus.has_called("row 70"), [factor - 1])
                process.kill()
            (corpus.root / "stop at row 70").unlink()
            wait_until(lambda: not corpus.daemon.dataset("d")["rebuild"]["running"])
        with corpus.start("rebuild", "d") as process:
            read_while(lambda: process.poll() is None, [factor - 1, factor])
        assert process.returncode == 0
        assert [next(batches) for _ in range(6)][-2:] == [[factor]] * 2


def test_python_rebuilds_with_helpers_and_through_a_restart(daemon, either_path):
    dataset = either_path.dataset("d", {"a": 1})
    dataset.put_many({"old": 1, "both": 1})
    with dataset.rebuild() as fresh:
        fresh["both"] = 2
        with pytest.raises(phonocache.BusyError), dataset.rebuild():
            pass
        assert pickle.loads(pickle.dumps(fresh)).get_or_compute("new", lambda: 2) == 2
        daemon.restart()
        dataset["ends with the old generation"] = 1
        assert (dict(fresh), dataset["both"], dataset["both"]) == ({"both": 2, "new": 2}, 1, 1)
    assert dict(dataset) == {"both": 2, "new": 2}


def test_a_python_rebuild_that_ends_badly_leaves_nothing(daemon, cache):
    known, new = cache.dataset("known"), cache.dataset("new")
    known["k"] = 1

    def rebuild(dataset, ending):
        with dataset.rebuild() as fresh:
            fresh["k"] = 2
            ending()

    for dataset in (known, new):
        with pytest.raises(ZeroDivisionError):
            rebuild(dataset, lambda: 1 / 0)
        if not (child := os.fork()):
            rebuild(dataset, lambda: os.kill(os.getpid(), signal.SIGKILL))
        os.waitpid(child, 0)
    wait_until(lambda: len(daemon.data_files()) == 1)
    assert (known["k"], len(new)) == (1, 0)
    with pytest.raises(phonocache.MissingError):
        rebuild(known, known.clear)
    assert generations(daemon) == 0


def test_a_swap_voids_leases(cache):
    dataset = cache.dataset("d")

    def compute():
        with dataset.rebuild() as fresh:
            fresh["other"] = 1
        return 1

    assert (dataset.get_or_compute("k", compute), list(dataset)) == (1, ["other"])


def test_a_flush_frees_the_disk_though_an_idle_client_holds_the_file(daemon, cache):
    dataset = cache.dataset("d")
    dataset["k"] = np.ones(1 << 20)
    assert dataset["k"][0] == 1
    (held,) = (fd for fd in Path("/proc/self/fd").iterdir() if fd.resolve() == daemon.data_file())
    assert held.stat().st_blocks * 512 > 8 << 20
    daemon.cli("flush", "d")
    assert held.stat().st_blocks == 0


def test_records_that_the_recipe_cannot_account_for_are_not_lost(corpus):
    corpus.build(*EXEC, manifest="-", input="a|one\n")
    corpus.manifest({"b": "two"})
    corpus.build(*EXEC)
    assert "kept 1 record" in corpus.cli("rebuild", "d").stderr
    assert corpus.texts() == {"a": "one", "b": "two"}


def test_records_from_a_pack_are_not_lost_to_a_build_of_some_of_them(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    corpus.build(*EXEC, "--shard", "0/1", "-o", "d.pack", manifest="-", input="a|one\nb|two\n")
    corpus.cli("flush", "d")
    corpus.cli("import", "d", "d.pack")
    corpus.manifest({"b": "two"})
    corpus.build(*EXEC, "--prune")
    corpus.cli("rebuild", "d")
    assert corpus.texts() == {"a": "one", "b": "two"}


def test_rows_from_a_pipe_replace_only_a_build_with_some_of_their_keys(corpus):
    for rows in ("a1|one\nb1|two\n", "c1|three\n", "a1|four\n"):
        corpus.build(*EXEC, "--prune", manifest="-", input=rows)
    assert corpus.texts() == {"a1": "four", "c1": "three"}


def test_manifests_that_were_built_in_shards_are_all_rebuilt(corpus):
    corpus.manifest({"a": "one"})
    corpus.manifest({"b": "two"}, "val.csv")
    for manifest in ("m.csv", "val.csv"):
        corpus.build(*EXEC, "--shard", "0/1", manifest=manifest)
    corpus.cli("rebuild", "d")
    assert corpus.texts() == {"a": "one", "b": "two"}
