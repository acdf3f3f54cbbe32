"""Fail the first sync of a workload, then the second, and so on; cut the power at each; and let one hang."""

import contextlib
import itertools
import socket
import threading

import pytest

import phonocache
from support.disk import Disk, watching_syncs, with_faults, write_image
from support.programs import Daemon, run, wait_until

pytestmark = pytest.mark.slow


def rebuild(dataset):
    with dataset.rebuild() as fresh:
        fresh.put_many({"c": 3, "d": 4})


# Each step, and the records after it.
STEPS = [
    (lambda d: d.put("a", 1), {"a": 1}),
    (lambda d: d.put_many({"a": 2, "b": 2}), {"a": 2, "b": 2}),
    (rebuild, {"c": 3, "d": 4}),
    (lambda d: d.__delitem__("c"), {"d": 4}),
    (lambda d: d.clear(), {}),
]


def work(dataset):
    """The records after the last step that was acknowledged, and after the one that was not."""
    before = {}
    for step, after in STEPS:
        try:
            step(dataset)
        except phonocache.CacheError:
            return before, after
        before = after
    return before, before


@pytest.mark.parametrize("how", [{}, {"FAIL_BY_DYING": "1"}], ids=["error", "crash"])
def test_each_step_is_whole_or_absent_whichever_sync_fails(scratch, how):
    for n in itertools.count(1):
        daemon, mark = Daemon(scratch / f"cache{n}").start(), scratch / f"failed{n}"
        daemon.stop()
        # Start-up has one sync of its own.
        faults = with_faults(FAIL_AT=n + 1, FAILED_MARK=mark, **how)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(daemon.kill)
            allowed = work(phonocache.connect(daemon.start(env=faults).socket, timeout=0.3).dataset("d", {}))
            daemon.kill()
            cache = phonocache.connect(daemon.start().socket)
            assert dict(cache.dataset("d", {})) in allowed, n
            assert not any(entry["damaged_at"] for entry in cache.status()["datasets"]), n
        # On a busy machine a step may time out before the fault's turn has come.
        if not mark.exists() and allowed[0] is allowed[1]:
            break
    assert n > 20


def test_each_step_is_whole_or_absent_wherever_the_power_fails(scratch, start_daemon):
    (scratch / "cache").mkdir()
    cuts, allowed = {}, [{}]

    def cut_power():
        for survivors in [(False, False), (True, False), (False, True)]:
            image = disk.image(*survivors)
            cuts[repr((image, allowed))] = image, list(allowed)

    def on_sync(*event):
        cut_power()
        disk.sync(*event)

    with Disk(scratch / "cache") as disk, watching_syncs(scratch / "watcher", on_sync) as environment:
        daemon = start_daemon(directory=scratch / "cache", env=environment)
        dataset = phonocache.connect(daemon.socket).dataset("d", {})
        for step, after in STEPS:
            allowed.append(after)
            step(dataset)
            del allowed[0]
            cut_power()
        daemon.stop()
    assert len(cuts) > 40
    for n, (image, states) in enumerate(cuts.values()):
        write_image(image, scratch / f"after{n}")
        daemon = start_daemon(directory=scratch / f"after{n}")
        cache = phonocache.connect(daemon.socket)
        assert dict(cache.dataset("d", {})) in states, n
        status = cache.status()
        assert not any([status["unreadable"], *(entry["damaged_at"] for entry in status["datasets"])]), n
        daemon.kill()


def test_a_stuck_writer_silences_the_watchdog_and_holds_up_no_read(scratch, start_daemon):
    moving = threading.Event()
    moving.set()
    with (
        watching_syncs(scratch / "watcher", lambda *_: moving.wait()) as environment,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(str(scratch / "notify"))
        daemon = start_daemon(
            env={**environment, "NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "500000"}
        )
        dataset = phonocache.connect(daemon.socket, direct=False).dataset("d")
        dataset["k"] = 1

        def hears_from_it(seconds):
            systemd.settimeout(seconds)
            with contextlib.suppress(TimeoutError):
                while systemd.recv(100) != b"WATCHDOG=1":
                    pass
                return True
            return False

        moving.clear()
        dataset.get_or_compute("stuck", lambda: 2)
        wait_until(lambda: not hears_from_it(2.5))
        assert (dataset["k"], dataset["stuck"]) == (1, 2)
        moving.set()
        assert hears_from_it(60)


def test_a_salvage_holds_up_no_other_dataset(scratch, start_daemon):
    daemon, copying, go_on = start_daemon(), threading.Event(), threading.Event()
    phonocache.connect(daemon.socket).dataset("d")["k"] = 1
    daemon.stop()
    damaged = daemon.data_file()
    (damaged.parent / "suspect").touch()

    def on_sync(file, *_):
        data = file.resolve()
        if data.name == "data.mdb" and data.parents[1] == damaged.parents[1] and b"PHCR" in data.read_bytes():
            copying.set()
            go_on.wait()

    with watching_syncs(scratch / "watcher", on_sync) as environment:
        cache = phonocache.connect(daemon.start(env=environment).socket)
        assert copying.wait(60)
        (scratch / "watcher").unlink()
        cache.dataset("other")["k"] = 2
        assert "is being salvaged" in daemon.cli("status").stdout
        go_on.set()
        assert cache.dataset("d")["k"] == 1


@pytest.mark.parametrize(("magic", "name"), [("0x6969", "NFS"), ("0x0bd00bd0", "Lustre")])
def test_a_network_filesystem_is_refused(scratch, magic, name):
    said = run(
        "phonocached", "--dir", scratch / "cache", status=1, env=with_faults(FILESYSTEM_MAGIC=magic)
    ).stderr
    assert f"is on {name}, where LMDB is not safe; choose a directory on a local disk" in said
    assert not (scratch / "cache").exists()
