"""Full disks, --max-size, compaction and scarce descriptors."""

import os
import pty
import subprocess
import time

import numpy as np
import pytest

import phonocache
from support import wire
from support.programs import wait_until

MEGABYTE = np.ones(1 << 20, "u1")


def names(daemon):
    return [entry["name"] for entry in daemon.status()["datasets"]]


@pytest.fixture
def on_small_disk(start_daemon, scratch):
    """Starts a daemon on a disk of 12 MiB."""
    (scratch / "small").mkdir()
    script = 'mount -t tmpfs -o size=12m none "$0" && exec "$@"'
    mount = ["unshare", "-rm" if os.geteuid() else "-m", "sh", "-c", script, scratch / "small"]
    if subprocess.run([*mount, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    return lambda *flags: start_daemon(
        *flags, directory=scratch / "small/cache", socket=scratch / "s", wrapper=mount
    )


def test_computed_values_leave_min_free_on_the_disk(on_small_disk):
    cache = phonocache.connect(on_small_disk().socket)
    assert cache.status()["min_free"] == (12 << 20) // 20
    cache.configure("min-free", "4M")
    dataset = cache.dataset("d")
    for i in range(150):
        dataset.get_or_compute(str(i), lambda: MEGABYTE[:100_000])
    assert 3.7 < cache.status()["disk_free"] / (1 << 20) < 4.5


def test_a_compaction_waits_for_room(on_small_disk):
    daemon = on_small_disk()
    cache = phonocache.connect(daemon.socket)
    dataset = cache.dataset("d")
    cache.dataset("other")["k"] = np.tile(MEGABYTE, 4)
    dataset.put_many((str(i), MEGABYTE) for i in range(6))
    daemon.cli("flush", "d", "0", "1", "2")
    wait_until(lambda: "waits for room" in daemon.log.read_text())
    assert "cannot copy" not in daemon.log.read_text()
    daemon.cli("flush", "other")
    wait_until(lambda: daemon.dataset("d")["file_bytes"] < 4 << 20)
    assert sorted(dataset) == ["3", "4", "5"]


def test_a_full_disk_fails_writes_only_and_they_resume(on_small_disk):
    daemon = on_small_disk()
    cache = phonocache.connect(daemon.socket)
    first, second = cache.dataset("first"), cache.dataset("second")
    first.put_many((str(i), MEGABYTE) for i in range(5))
    with pytest.raises(phonocache.FullError, match="flush a dataset"):
        any(second.put(str(i), MEGABYTE) for i in range(20))
    with pytest.raises(phonocache.FullError):
        cache.dataset("third")["k"] = MEGABYTE
    assert first["4"].all()
    assert second.get_or_compute("k", lambda: MEGABYTE).all()
    first.clear()
    second["again"] = MEGABYTE
    assert daemon.dataset("second")["lost"] == 0


def test_at_max_size_only_closed_datasets_that_can_be_computed_again_go(start_daemon):
    daemon = start_daemon("--max-size", "10M")

    def computed(name):
        dataset = phonocache.connect(daemon.socket).dataset(name)
        dataset.get_or_compute("k", lambda: np.tile(MEGABYTE, 2))
        assert len(dataset) == 1
        return dataset

    phonocache.connect(daemon.socket).dataset("put")["k"] = np.tile(MEGABYTE, 2)
    daemon.kill()
    daemon.start()
    still_open = computed("open")
    computed("closed")
    wait_until(lambda: daemon.status()["connections"] == 2)
    new = phonocache.connect(daemon.socket).dataset("new")
    with pytest.raises(phonocache.FullError, match="--max-size of 10"):
        new["k"] = np.tile(MEGABYTE, 7)
    assert names(daemon) == ["closed", "open", "put"]
    new["k"] = np.tile(MEGABYTE, 5)
    assert (names(daemon), len(still_open)) == (["new", "open", "put"], 1)


def test_flush_unused(daemon, cache):
    cache.dataset("d")["k"] = 1
    daemon.cli("flush", "--unused", "30d")
    assert names(daemon) == ["d"]
    wait_until(lambda: daemon.cli("flush", "--unused", "0.5s") and not names(daemon))
    for ambiguous in ("30", "1m"):
        assert "30d" in daemon.cli("flush", "--unused", ambiguous, status=2).stderr


@pytest.mark.parametrize("what", [["--all"], ["--unused", "0min"]])
@pytest.mark.parametrize(("answer", "left"), [(b"n\n", ["d"]), (b"y\n", [])])
def test_flushing_many_asks_on_a_terminal(daemon, cache, what, answer, left):
    cache.dataset("d")["k"] = 1
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    said = daemon.cli("flush", *what, stdin=theirs, status=len(left)).stderr
    assert ("Drop 1 dataset" in said, names(daemon)) == (True, left)
    daemon.cli("flush", *what, "--yes", stdin=theirs)
    os.close(ours)
    os.close(theirs)
    assert names(daemon) == []


def test_a_full_cache_warns_once_and_shows_in_the_status(start_daemon, caplog):
    daemon = start_daemon("--max-size", "1M")
    dataset = phonocache.connect(daemon.socket).dataset("d")
    for i in range(4):
        dataset.get_or_compute(str(i), lambda: time.sleep(0.002) or MEGABYTE)
    assert len(caplog.messages) == daemon.log.read_text().count("--max-size") == 1
    assert "of at most 1.0 MiB; 4 writes refused" in daemon.cli("status").stdout
    assert "phonocache_refused_writes_total 4" in daemon.cli("status", "--prometheus").stdout


def test_freed_space_is_given_back_under_a_reader(daemon, cache):
    dataset = cache.dataset("d")
    dataset.update(big=np.tile(MEGABYTE, 80), small=7)
    del dataset["big"]

    def compacted():
        assert dataset["small"] == 7
        return cache.status()["datasets"][0]["file_bytes"] < 1 << 20

    wait_until(compacted)
    assert (daemon.restart().dataset("d")["damaged_at"], dataset["small"]) == (0, 7)


def test_small_records_under_random_keys_come_to_rest_within_twice_their_size(daemon, cache):
    dataset, generator = cache.dataset("d"), np.random.default_rng(0)
    for _ in range(40):
        dataset.put_many((generator.bytes(16).hex(), MEGABYTE[:400]) for _ in range(200))
    wait_until(lambda: daemon.data_files() and daemon.dataset("d")["file_bytes"] < 2 * 8000 * 400)
    assert len(dataset) == 8000


def test_neighbours_of_a_written_key_are_read_directly_again(cache):
    dataset, keys = cache.dataset("d"), [f"{i:05}" for i in range(0, 40_000, 2)]
    # The large value keeps copies out of the table, so that hints point into the file's pages.
    dataset.put_many([("large", np.tile(MEGABYTE, 65)), *((key, key * 40) for key in keys)])

    def all_direct(wanted):
        before = cache.status()["datasets"][0]["socket_hits"]
        assert dataset.get_many(wanted) == [key * 40 for key in wanted]
        return cache.status()["datasets"][0]["socket_hits"] == before

    wait_until(lambda: all_direct(keys))
    odd = (f"{i:05}" for i in range(101, 40_000, 200))

    def after_a_write():
        """A read through the socket mends its hint, so each try needs a write of its own."""
        key = next(odd)
        dataset[key] = key * 40
        time.sleep(0.1)
        return all_direct([key, *keys[int(key) // 2 - 40 : int(key) // 2 + 40]])

    assert any(after_a_write() for _ in range(30))


@pytest.mark.slow
def test_many_datasets_and_clients_under_tight_limits(start_daemon):
    daemon = start_daemon(wrapper=["prlimit", "--nofile=256", f"--as={512 << 20}"])
    cache = phonocache.connect(daemon.socket)
    datasets = [cache.dataset(f"d{i}") for i in range(120)]
    for i, dataset in enumerate(datasets):
        dataset["k"] = i
    clients = []
    while "status" not in (client := wire.Connection(daemon.socket)).greeting:
        clients.append(client)
    assert "limit of" in client.greeting["error"]
    assert [dataset["k"] + dataset["k"] for dataset in datasets] == list(range(0, 240, 2))
    for each in [*clients, client]:
        each.socket.close()
