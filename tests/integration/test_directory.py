"""A directory that is moved, copied, removed or replaced under its daemon."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import phonocache
from faults.housekeeping import housekeeping
from support import wire
from support.programs import PROGRAMS, accepts, has_exited, run, wait_until


@pytest.fixture
def private(scratch):
    """Gives the cache of a directory by its name, and stops the daemons afterwards."""
    yield lambda name: phonocache.open(scratch / name)
    for path in scratch.glob("*/phonocache.format"):
        run("phonocache", "--dir", path.parent, "stop", status=None)


def stored(directory):
    """What a fresh daemon finds."""
    run("phonocache", "--dir", directory, "stop", status=None)
    records = dict(phonocache.open(directory).dataset("d", {}).items())
    run("phonocache", "--dir", directory, "stop")
    return records


def test_a_short_campaign_loses_nothing_and_harms_nothing(scratch):
    def trials(seed, count):
        (scratch / str(seed)).mkdir()
        return housekeeping(scratch / str(seed), count, seed)

    with ThreadPoolExecutor() as pool:  # A trial mostly waits for its daemon.
        totals = sum(pool.map(trials, [0, 4, 7], [4, 3, 3]), Counter())
    assert [totals[name] for name in ("lost", "wrong", "harmed", "failed")] == [0, 0, 0, 0]
    assert totals["acknowledged"] > 100


def test_a_cache_that_takes_the_place_of_a_running_one_stays_whole(private, scratch):
    private("good").dataset("d", {})["k"] = "good"
    assert stored(scratch / "good") == {"k": "good"}
    old = private("cache")
    old.dataset("d", {})["k"] = "old"
    pid = old.status()["pid"]
    (scratch / "cache").rename(scratch / "old")
    (scratch / "good").rename(scratch / "cache")
    assert json.loads(run("phonocache", "--dir", scratch / "old", "status", "--json").stdout)["dir"] == str(
        scratch / "old"
    )
    assert (stored(scratch / "old"), has_exited(pid)) == ({"k": "old"}, True)
    assert stored(scratch / "cache") == {"k": "good"}


def test_a_running_job_turns_to_the_cache_that_its_path_names(private, scratch):
    private("good").dataset("d", {}).update(k="good", other="good")
    dataset = private("cache").dataset("d", {})
    dataset.update(k="old", other="old")
    wait_until(lambda: dataset["other"] and private("cache").status()["datasets"][0]["direct_hits"])
    (scratch / "cache").rename(scratch / "old")
    dataset["between"] = 1
    assert not (scratch / "cache").exists()
    (scratch / "good").rename(scratch / "cache")
    dataset["k"] = "new"
    assert (dataset["k"], dataset["other"]) == ("new", "good")
    assert stored(scratch / "old") == {"k": "old", "other": "old", "between": 1}


def test_a_new_connection_that_finds_its_cache_gone_says_so(private, scratch, caplog):
    dataset = private("cache").dataset("d", {})
    dataset["k"] = 1
    (scratch / "cache").rename(scratch / "old")
    run("phonocache", "--dir", scratch / "old", "stop")
    dataset["new"] = 2
    assert caplog.text.count("has been moved or removed") == 1
    assert list(dataset) == ["new"]


@pytest.mark.parametrize("part", ["", "*", "*/0*", "*/0*/data.mdb"])
def test_no_write_is_acknowledged_into_removed_files(daemon, cache, part):
    dataset = cache.dataset("d", {})
    dataset["before"] = 1
    data = daemon.directory / "phonocache.data"
    subprocess.run(["rm", "-r", *(data.glob(part) if part else [data])], check=True)
    dataset["after"] = 2
    daemon.restart()
    assert dict(dataset.items()) == {"after": 2}


def test_a_daemon_whose_directory_is_removed_exits(daemon, cache):
    cache.dataset("d")["k"] = 1
    shutil.rmtree(daemon.directory)
    assert daemon.process.wait(60) == 0
    assert not daemon.directory.exists()


@pytest.mark.parametrize("flag", ["-a", "-al"])
@pytest.mark.parametrize("has_socket", [True, False])
def test_a_copy_is_a_cache_of_its_own(start_daemon, private, scratch, flag, has_socket):
    if has_socket:
        start_daemon(directory=scratch / "original")
    original = private("original").dataset("d", {})
    original["k"] = 1
    for name in ("written", "flushed", "kept"):
        subprocess.run(["cp", flag, scratch / "original", scratch / name], check=True)
    run("phonocache", "--dir", scratch / "flushed", "stop", status=3)
    run("phonocache", "--dir", scratch / "flushed", "flush", "--all", "--yes")
    private("written").dataset("d", {})["k"] = 2
    original["more"] = 3
    assert [stored(scratch / name) for name in ("original", "written", "flushed", "kept")] == [
        {"k": 1, "more": 3},
        {"k": 2},
        {},
        {"k": 1},
    ]


def test_a_linked_draft_is_not_written(daemon, cache, scratch):
    dataset = cache.dataset("d", {})
    with dataset.rebuild() as draft:
        draft["k"] = "linked"
        subprocess.run(["cp", "-al", daemon.directory, scratch / "copy"], check=True)
        with pytest.raises(phonocache.CacheError, match="starts afresh"):
            draft["k"] = "written through the link"
    assert dataset["k"] == "linked"


def test_a_slow_restore_under_a_daemon_is_taken_whole(daemon, cache, scratch):
    cache.dataset("d", {})["k"] = "restored"
    data = daemon.directory / "phonocache.data"
    daemon.stop()
    data.rename(scratch / "saved")
    daemon.start().status()  # It accepts connections before it has read its directory.
    paths = sorted((scratch / "saved").rglob("*"))
    for path in paths:
        target = data / path.relative_to(scratch / "saved")
        target.mkdir() if path.is_dir() else shutil.copy(path, target)
        for _ in range(10):
            time.sleep(0.3 / len(paths))
            target.touch()
    wait_until(lambda: cache.status()["datasets"])
    assert (cache.dataset("d", {})["k"], cache.status()["unreadable"]) == ("restored", 0)


def restore_while_reading(daemon, first, is_open, written_since):
    cache = phonocache.connect(daemon.socket)
    records = {f"k{i}": i for i in range(40)}
    dataset = cache.dataset("d", {})
    dataset["k0"] = "overwritten"
    dataset.put_many(records.items())
    daemon.stop()
    data, saved = daemon.directory / "phonocache.data", daemon.directory.with_suffix(".saved")
    shutil.copytree(data, saved)
    daemon.start()
    if written_since:
        dataset["later"] = 1
    if is_open:
        assert "k1" in list(dataset)
    else:
        daemon.restart().status()
    reads = []
    with ThreadPoolExecutor() as readers:
        files = [path for path in saved.rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda path: path.name != first):
            with (data / path.relative_to(saved)).open("wb") as target:
                if path.suffix == ".mdb":
                    reads.append(readers.submit(list, dataset))
                    time.sleep(0.15)
                target.write(path.read_bytes())
            if path.name == first == "stamp":
                assert "k1" in list(dataset)
    assert all(set(read.result()) - {"later"} == set(records) for read in reads)
    wait_until(lambda: "later" not in dataset)
    assert dict(dataset.items()) == records
    assert [entry["damaged_at"] for entry in cache.status()["datasets"]] == [0]


@pytest.mark.parametrize("first", ["lock.mdb", "data.mdb", "stamp"])
def test_a_restore_over_files_that_are_being_read_is_taken_whole(start_daemon, monkeypatch, first):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # A read that faults inside LMDB is cut off.
    with ThreadPoolExecutor() as pool:  # Each case waits two seconds for its daemon.
        cases = [
            pool.submit(restore_while_reading, start_daemon(), first, is_open, written_since)
            for is_open in (False, True)
            for written_since in (False, True)
        ]
    for case in cases:
        case.result()


def test_a_job_that_only_reads_turns_to_a_dataset_that_is_moved_into_place(daemon, cache, private, scratch):
    private("backup").dataset("d", {})["k"] = "restored"
    run("phonocache", "--dir", scratch / "backup", "stop")
    dataset = cache.dataset("d", {})
    dataset["k"] = "old"
    wait_until(lambda: dataset["k"] and cache.status()["datasets"][0]["direct_hits"])
    folder = f"phonocache.data/{wire.Variant('d', {}).directory}"
    (daemon.directory / folder).rename(scratch / "aside")
    (scratch / "backup" / folder).rename(daemon.directory / folder)
    wait_until(lambda: dataset["k"] == "restored", seconds=20)


@pytest.mark.parametrize("part", ["*", "*/0*/data.mdb"])
def test_the_removal_of_a_dataset_that_nobody_reads_is_noticed(daemon, cache, part):
    cache.dataset("d", {})["k"] = 1
    daemon.restart()
    daemon.process.send_signal(
        signal.SIGSTOP
    )  # or it may add a lock file to a folder that rm has just emptied
    subprocess.run(["rm", "-r", *(daemon.directory / "phonocache.data").glob(part)], check=True)
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not any(entry["records"] for entry in cache.status()["datasets"]), seconds=20)


def test_a_users_own_flock_on_the_directory_keeps_no_daemon_out(private, scratch):
    (scratch / "cache").mkdir()
    folder = os.open(scratch / "cache", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert private("cache").status()["datasets"] == []
    os.close(folder)


def test_a_description_from_another_cache_costs_no_generation(start_daemon):
    daemons = [start_daemon(), start_daemon()]
    for daemon in daemons:
        phonocache.connect(daemon.socket).dataset("d")["k"] = 1
        daemon.stop()
    ours, theirs = (daemon.directory / "phonocache.data" / wire.Variant("d").directory for daemon in daemons)
    shutil.copy(theirs / "variant", ours)
    assert daemons[0].start().status()["unreadable"] == 1
    daemons[0].cli("verify", status=1)
    assert daemons[0].data_file().parents[1].suffix == ".damaged"


def test_a_removed_socket_comes_back(daemon):
    for path in (daemon.socket, daemon.directory / "phonocache.sock"):
        path.unlink()
        wait_until(lambda: accepts(daemon.directory / "phonocache.sock"))
    assert daemon.status()["pid"] == daemon.process.pid


@pytest.mark.parametrize("in_use", [True, False])
def test_a_private_daemon_without_its_socket_can_be_reached_and_stopped(private, scratch, in_use):
    cache = private("cache")
    cache.dataset("d")["k"] = 1
    if not in_use:
        del cache
    os.unlink(scratch / "cache/phonocache.sock")
    assert run("phonocache", "--dir", scratch / "cache", "get", "d", "k").stdout == "1\n"
    pid = private("cache").status()["pid"]
    os.unlink(scratch / "cache/phonocache.sock")
    run("phonocache", "--dir", scratch / "cache", "stop", status=0 if in_use else None)
    wait_until(lambda: has_exited(pid), seconds=20)


def test_a_daemon_without_its_socket_is_stopped_after_a_linked_copy(private, scratch):
    cache = private("cache")
    pid = cache.status()["pid"]
    subprocess.run(["cp", "-al", scratch / "cache", scratch / "copy"], check=True)
    os.unlink(scratch / "cache/phonocache.sock")
    run("phonocache", "--dir", scratch / "cache", "stop")
    assert has_exited(pid)


def test_a_removed_lock_file_lets_no_second_daemon_in(daemon):
    (daemon.directory / "phonocache.lock").unlink()
    second = run("phonocached", "--dir", daemon.directory, "--idle-exit", "0.1", status=1)
    assert "another phonocached" in second.stderr


@pytest.mark.parametrize("was_used", [False, True])
def test_a_daemon_that_was_given_a_directorys_socket_stands_in_for_it(start_daemon, scratch, was_used):
    """As the user units do once `--dir` has moved their data."""
    default = scratch / "default"
    default.mkdir()
    if was_used:
        phonocache.open(default).dataset("d")["k"] = "old"
        run("phonocache", "--dir", default, "stop")
    daemon = start_daemon(directory=scratch / "elsewhere", socket=default / "phonocache.sock")
    dataset = phonocache.open(default, timeout=5).dataset("d")
    assert dataset.get_or_compute("k", lambda: "new") == "new"
    wait_until(lambda: dataset["k"] == "new" and daemon.dataset("d")["records"] == 1)
    (scratch / "link").symlink_to(default)
    assert run("phonocache", "--dir", scratch / "link", "ls", "d").stdout == "k\n"


def test_a_linked_copy_in_the_place_of_a_supervised_daemons_directory_is_a_cache_of_its_own(scratch, private):
    (scratch / "a").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(scratch / "a/phonocache.sock"))
        listener.listen()
        script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --dir "$1" 3<&0 </dev/null'
        daemon = subprocess.Popen(
            ["sh", "-c", script, PROGRAMS / "phonocached", scratch / "a"], stdin=listener
        )
    try:
        private("a").dataset("d", {})["old"] = 1
        (scratch / "a").rename(scratch / "backup")
        subprocess.run(["cp", "-al", scratch / "backup", scratch / "a"], check=True)
        private("a").dataset("d", {})["new"] = 2
    finally:
        daemon.terminate()
        daemon.wait()
    assert (stored(scratch / "a"), stored(scratch / "backup")) == ({"old": 1, "new": 2}, {"old": 1})
