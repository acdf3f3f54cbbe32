"""Settings, and what a cache keeps under max-size and min-free."""

import json
import multiprocessing
import random

import numpy as np
import pytest

import phonocache
from support.programs import run, wait_until

FORK = multiprocessing.get_context("fork")
MIB = 1 << 20


def names(daemon):
    return [entry["name"] for entry in daemon.status()["datasets"]]


def ones(size):
    return np.ones(size, "u1")


def compute(daemon, name, size=MIB, key="k"):
    dataset = phonocache.connect(daemon.socket).dataset(name, {})
    dataset.get_or_compute(key, lambda: ones(size))
    return key in dataset and len(dataset) > 0


def run_phase(socket, sizes, count, seed):
    """Two workers, which then exit, read each item's value in each dataset. Gives the bytes that were hits."""
    order, missed = random.Random(seed).sample(range(count), count), FORK.Value("q")

    def miss(size):
        with missed.get_lock():
            missed.value += size
        return ones(size)

    def work(items):
        cache = phonocache.connect(socket)
        datasets = [(cache.dataset(name, {}), size) for name, size in sizes.items()]
        for item in items:
            for dataset, size in datasets:
                assert len(dataset.get_or_compute(str(item), lambda size=size: miss(size))) == size

    workers = [FORK.Process(target=work, args=(order[i::2],)) for i in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    return count * sum(sizes.values()) - missed.value


JOBS = {
    "train and validation": [({"train": 100_000}, 400), ({"validation": 100_000}, 20)],
    "tokens and mels": [
        ({"tokens": 400, "mels": 100_000}, 400),
        ({"val/tokens": 400, "val/mels": 100_000}, 20),
    ],
    "small records": [({"tokens": 900}, 12_000), ({"validation": 900}, 600)],
}


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.25, 0.6])
@pytest.mark.parametrize("job", JOBS)
def test_later_epochs_hit_about_the_share_that_fits(start_daemon, job, share):
    total = sum(count * sum(sizes.values()) for sizes, count in JOBS[job])

    def epoch(daemon, number):
        hits = sum(run_phase(daemon.socket, sizes, count, number) for sizes, count in JOBS[job])
        return hits / total

    roomy = start_daemon()
    epoch(roomy, 0)
    # A compaction may yet shrink the file of small records.
    limit = int(share * min(roomy.status()["file_bytes"], 1.5 * total))
    capped = start_daemon("--max-size", str(limit))
    rates = [epoch(capped, number) for number in range(3)]
    # Free pages take some of the room, more or less by how the commits fall. Evicting the oldest would hit nothing.
    assert min(rates[1:]) >= 0.8 * share
    wait_until(lambda: capped.status()["file_bytes"] <= 1.1 * limit)


def test_computed_values_evict_only_what_has_long_been_idle(start_daemon):
    daemon = start_daemon("--max-size", "3M")
    assert [compute(daemon, name) for name in ("oldest", "older", "new")] == [True, True, False]
    daemon.cli("config", "evict-after", "1s")
    wait_until(lambda: compute(daemon, "new"))
    assert (names(daemon), daemon.status()["evicted"]) == (["new", "older"], 1)


def test_a_changed_config_in_a_full_cache_is_announced_once_and_makes_the_other_old(start_daemon, caplog):
    daemon = start_daemon("--max-size", "3M")
    assert compute(daemon, "d", 2 * MIB)
    changed = phonocache.connect(daemon.socket).dataset("d", {"hop": 2})
    for key in "abc":
        changed.get_or_compute(key, lambda: ones(MIB))
    assert caplog.text.count("starts the new variant") == 1
    daemon.restart().cli("flush", "d", "--old")
    assert [entry["config"] for entry in daemon.status()["datasets"]] == [{"hop": 2}]
    changed.get_or_compute("a", lambda: ones(MIB))
    assert len(changed) == 1


@pytest.mark.parametrize("words", [["ls"], ["show"], ["show", "k"], ["verify"], ["export", "out.pack"]])
def test_looking_at_a_dataset_is_no_use_of_it(daemon, cache, scratch, monkeypatch, words):
    monkeypatch.chdir(scratch)
    cache.dataset("d")["k"] = ones(5)
    before = daemon.dataset("d")["last_used_micros"]
    daemon.cli(words[0], "d", *words[1:])
    assert daemon.dataset("d")["last_used_micros"] == before


def test_a_write_that_evicts_says_what(start_daemon, caplog):
    daemon = start_daemon("--max-size", "3M")
    assert compute(daemon, "computed", 2 * MIB)
    phonocache.connect(daemon.socket).dataset("put")["k"] = ones(2 * MIB)
    assert 'dropping "computed"@' in caplog.text


def test_a_refused_result_leaves_the_workers_datasets_open_and_frees_its_lease(start_daemon):
    daemon = start_daemon("--max-size", "3M")
    worker = phonocache.connect(daemon.socket)
    tokens, mels = worker.dataset("tokens", {}), worker.dataset("mels", {})
    tokens.get_or_compute("k", lambda: ones(2 * MIB))
    mels.get_or_compute("k", lambda: ones(2 * MIB))
    other = phonocache.connect(daemon.socket)
    assert not any(client["leases"] for client in other.status()["clients"])
    with pytest.raises(phonocache.FullError):
        other.dataset("put")["k"] = ones(2 * MIB)
    assert names(daemon) == ["tokens"]


@pytest.mark.parametrize("size", [500, 100_000])
@pytest.mark.parametrize("into", ["d", "another"])
def test_deleting_makes_room(start_daemon, size, into):
    daemon = start_daemon("--max-size", "2M")
    cache = phonocache.connect(daemon.socket)
    dataset, batch = cache.dataset("d"), 100_000 // size
    with pytest.raises(phonocache.FullError):
        any(dataset.put_many((f"{i}.{k}", ones(size)) for k in range(batch)) is ... for i in range(100))
    keys = list(dataset)
    daemon.cli("flush", "d", *keys[1:])
    for i in range(len(keys) // batch * 3 // 4):
        cache.dataset(into).put_many((f"new{i}.{k}", ones(size)) for k in range(batch))
    assert dataset[keys[0]].all()
    assert daemon.status()["file_bytes"] <= 2.1 * MIB


def test_a_lease_outlasts_a_compaction_that_makes_room(start_daemon):
    daemon = start_daemon("--max-size", "4M")
    dataset, other = (phonocache.connect(daemon.socket).dataset(name, {}) for name in ("d", "other"))
    dataset.update(big=ones(3 * MIB), small=1)
    del dataset["big"]
    assert dataset.get_or_compute("k", lambda: other.put("k", ones(2 * MIB)) or 7) == 7
    assert (dataset["k"], daemon.dataset("d")["file_bytes"] < MIB) == (7, True)


def test_min_free_holds_back_computed_values_but_no_put(daemon, cache, caplog):
    assert compute(daemon, "before")
    cache.configure("min-free", 2 * cache.status()["disk_free"])
    assert not compute(daemon, "d")
    assert "min-free" in caplog.text
    cache.dataset("d", {})["put"] = 1
    assert "The last refusal: the disk has" in daemon.cli("status").stdout
    cache.configure("min-free", 0)
    assert (compute(daemon, "d"), names(daemon)) == (True, ["before", "d"])


def test_settings_outlast_a_private_daemon(private_directory):
    def config(*words, **how):
        return run("phonocache", "--dir", private_directory, "config", *words, **how).stdout

    assert config("max-size", "1M").split()[3:] == ["max-size", "1.0", "MiB", "stored"]
    run("phonocache", "--dir", private_directory, "stop")
    dataset = phonocache.open(private_directory).dataset("d")
    with pytest.raises(phonocache.FullError, match="phonocache config max-size"):
        dataset["k"] = ones(MIB)
    config("max-size", "none")
    dataset["k"] = ones(MIB)
    assert json.loads(config("--json"))["max-size"] == {
        "value": 0,
        "unit": "bytes",
        "source": "default",
        "stored": None,
    }


def test_a_flag_overrides_the_stored_setting(start_daemon):
    daemon = start_daemon("--max-size", "5M")
    done = daemon.cli("config", "max-size", "1G")
    assert "started with --max-size" in done.stderr
    assert "flag (stored: 1.0 GiB)" in done.stdout
    assert daemon.status()["max_size"] == 5 * MIB
    daemon.options = ()
    assert daemon.restart().status()["max_size"] == 1 << 30


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["max_size", "1G"], "did you mean max-size"),
        (["colour"], "no setting"),
        (["max-size", "big"], "a size such as"),
        (["min-free", "5%"], "a size such as"),
        (["max-size", "50"], "may lack its unit"),
        (["min-free", "0.05"], "may lack its unit"),
        (["max-size", ""], "a size such as"),
        (["max-size", "99999999999T"], "a size such as"),
        (["evict-after", "5m"], "a time such as"),
    ],
)
def test_unfit_settings_are_refused(daemon, words, said):
    assert said in daemon.cli("config", *words, status=2).stderr
    assert not (daemon.directory / "phonocache.settings").exists()


def test_a_damaged_settings_file_is_named_and_not_ignored(daemon):
    daemon.stop()
    (daemon.directory / "phonocache.settings").write_text('{"max-size": "1')
    assert "phonocache.settings" in run("phonocached", "--dir", daemon.directory, status=1).stderr


@pytest.mark.slow
@pytest.mark.long
def test_at_the_limit_on_variants_the_idlest_that_can_be_computed_again_goes(daemon, cache):
    cache.dataset("put")["k"] = 1
    still_open = cache.dataset("open")
    still_open.get_or_compute("k", lambda: 1)
    for i in range(1022):
        cache.dataset("sweep", {"i": i}).get_or_compute("k", lambda: 1)
    assert len(cache.status()["datasets"]) == 1024
    cache.dataset("new").get_or_compute("k", lambda: 1)
    left = cache.status()["datasets"]
    assert [entry["name"] for entry in left[:3]] == ["new", "open", "put"]
    assert [entry["config"]["i"] for entry in left[3:]] == list(range(1, 1022))
    handles = [cache.dataset(entry["name"], entry["config"]) for entry in left]
    assert all(handle["k"] for handle in handles)
    with pytest.raises(phonocache.FullError, match="1024 datasets"):
        cache.dataset("refused")["k"] = 1
    assert "The last refusal: the cache holds 1024 datasets" in daemon.cli("status").stdout
