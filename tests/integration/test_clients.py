"""Bad clients, many clients, and other users."""

import contextlib
import fcntl
import mmap
import multiprocessing
import os
import resource
import socket
from pathlib import Path

import numpy as np
import pytest

import phonocache
from support import wire
from support.programs import TOOLS, run, wait_until

FORK = multiprocessing.get_context("fork")
ALICE, BOB = 60001, 60002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs other users")


def heap_mib(daemon):
    return int(Path(f"/proc/{daemon.process.pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def as_user(uid, function):
    def become():
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
        function()

    process = FORK.Process(target=become)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.slow
def test_a_client_that_never_reads_holds_up_only_itself(daemon, cache):
    cache.dataset("d")["k"] = np.ones(2 << 20, "u1")
    request = wire.frame({"op": wire.GET, "keys": ["k"], **wire.Variant("d").address})
    with contextlib.ExitStack() as stack:
        for connection in [stack.enter_context(wire.Connection(daemon.socket)) for _ in range(300)]:
            connection.socket.sendall(request * 20)
        assert daemon.cli("get", "d", "k", "-o", "/dev/null").returncode == 0
        assert heap_mib(daemon) < 150
    wait_until(lambda: daemon.status()["connections"] == 2)


@pytest.mark.slow
def test_a_thousand_clients_and_ten_thousand_that_vanish_leave_nothing(daemon, cache):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    variant = wire.Variant("d")
    cache.dataset("d")["k"] = 1
    hello = wire.frame({"op": wire.HELLO, "version": wire.VERSION})
    farewell = hello + wire.frame({"op": wire.ACQUIRE, "keys": ["other"], **variant.address}) + hello[:20]

    def crowd():
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(wire.Connection(daemon.socket)) for _ in range(1024)]
            assert {
                client.call(wire.GET, keys=["k"], **variant.address)["outcomes"] for client in clients
            } == {b"\0"}
        for _ in range(5000):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(daemon.socket))
                client.sendall(farewell)
        wait_until(lambda: cache.status()["connections"] == 1)
        # An open dataset holds up to 3 MiB of LMDB's lists. One that was written closes when it rests.
        cache.dataset("d")["k"] = 1
        wait_until(lambda: heap_mib(daemon) < idle + 3)
        return descriptors(daemon)

    idle, opened = heap_mib(daemon), descriptors(daemon)
    # A dataset that rests closes its few files.
    assert max(crowd(), crowd()) < opened + 8


@pytest.mark.slow
def test_a_client_that_stalls_in_a_frame_is_dropped(daemon):
    with wire.Connection(daemon.socket) as stalled, wire.Connection(daemon.socket) as idle:
        stalled.socket.sendall(wire.frame({"op": wire.PUT}, bytes(1000))[:-1])
        assert stalled.is_closed()
        assert "status" not in idle.call(wire.STATUS)


@needs_root
def test_who_may_connect(daemon, private_directory):
    def refused(cache):
        with pytest.raises(phonocache.DeniedError):
            cache.status()

    as_user(ALICE, lambda: refused(phonocache.connect(daemon.socket)))
    private = phonocache.open(private_directory)
    private_directory.chmod(0o755)
    os.chmod(private.socket, 0o666)
    as_user(ALICE, lambda: refused(phonocache.connect(private.socket)))
    as_user(ALICE, lambda: refused(phonocache.open(private_directory)))


@needs_root
def test_who_may_store_and_flush(daemon, cache):
    daemon.socket.chmod(0o666)
    own, shared = cache.dataset("own", {}), cache.dataset("shared", {}, shared=True)

    def bob():
        shared["b"] = own["a"]
        assert own.get_or_compute("b", lambda: 2) == 2
        for change in (
            lambda: own.put("b", 2),
            own.clear,
            shared.clear,
            lambda: shared.pop("a"),
            shared.rebuild().__enter__,
        ):
            with pytest.raises(phonocache.DeniedError, match=str(ALICE)):
                change()
        with pytest.raises(phonocache.DeniedError):
            cache.dataset(f".phonocache/files/{ALICE}", {}).get("k")
        with wire.Connection(daemon.socket) as connection:
            assert "count" not in connection.call(wire.FLUSH, all=True)
            assert connection.call(wire.STOP)["status"] == wire.DENIED

    as_user(ALICE, lambda: own.put("a", 1) or shared.put("a", 1))
    as_user(BOB, bob)
    assert (dict(own), dict(shared)) == ({"a": 1}, {"a": 1, "b": 1})
    own.clear()


@needs_root
@pytest.mark.parametrize("preload", ["", pytest.param("libold_kernel.so", marks=pytest.mark.slow)])
def test_no_descriptor_that_a_reader_gets_lets_it_write(start_daemon, preload):
    daemon = start_daemon(env={**os.environ, "LD_PRELOAD": preload and str(TOOLS / preload)})
    daemon.socket.chmod(0o666)
    cache = phonocache.connect(daemon.socket)
    cache.dataset("d")["k"] = 1
    wait_until(lambda: cache.dataset("d")["k"] == 1 and cache.status()["datasets"][0]["direct_hits"])

    def reader():
        with wire.Connection(daemon.socket) as connection:
            connection.call(wire.OPEN, name="d", direct=True)
        assert len(connection.fds) == 2
        assert not preload or fcntl.fcntl(connection.fds[1], fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        attempts = [
            lambda fd: os.pwrite(fd, b"x", 0),
            lambda fd: os.ftruncate(fd, 0),
            lambda fd: mmap.mmap(fd, 0),
        ]
        attempts.append(lambda fd: os.write(os.open(f"/proc/self/fd/{fd}", os.O_RDWR), b"x"))
        for fd in connection.fds:
            for attempt in attempts:
                with pytest.raises(OSError, match=r"denied|not permitted|Bad file|Invalid"):
                    attempt(fd)

    as_user(ALICE, reader)


@needs_root
def test_root_leaves_another_users_directory_alone(daemon, cache):
    cache.dataset("d")["k"] = 1
    daemon.stop()
    for path in [daemon.directory, *daemon.directory.rglob("*")]:
        os.chown(path, ALICE, ALICE)
    assert (
        f"belongs to uid {ALICE}" in run("phonocache", "--dir", daemon.directory, "verify", status=3).stderr
    )
    assert {path.lstat().st_uid for path in daemon.directory.rglob("*")} == {ALICE}


@needs_root
def test_a_refused_flush_says_what_it_dropped_and_status_whose_the_rest_is(daemon, cache):
    daemon.socket.chmod(0o666)
    as_user(ALICE, lambda: cache.dataset("d", {"hop": 1}).put("k", 1))

    def bob():
        cache.dataset("d", {"hop": 2})["k"] = 1
        with wire.Connection(daemon.socket) as connection:
            assert "1 of its variants, but another is left" in connection.call(wire.FLUSH, name="d")["error"]

    as_user(BOB, bob)
    assert str(ALICE) in daemon.cli("status").stdout.splitlines()[3].split()


@needs_root
def test_another_users_variant_that_holds_nothing_does_not_fail_a_flush(daemon, cache):
    daemon.socket.chmod(0o666)
    as_user(ALICE, lambda: cache.dataset("d", {"hop": 1})._amend('{"note": 1}'))

    def bob():
        cache.dataset("d", {"hop": 2})["k"] = 1
        with wire.Connection(daemon.socket) as connection:
            assert connection.call(wire.FLUSH, name="d").get("count") == 1

    as_user(BOB, bob)


@needs_root
def test_only_the_operator_changes_settings(daemon):
    daemon.socket.chmod(0o666)

    def configure():
        with pytest.raises(phonocache.CacheError, match="may change its settings"):
            phonocache.connect(daemon.socket).configure("max-size", "1K")

    as_user(ALICE, configure)
    assert daemon.status()["max_size"] == 0


@needs_root
def test_another_user_has_other_locks_and_cannot_replace_evidence(start_daemon):
    daemon, variant = start_daemon(), wire.Variant("d")
    daemon.socket.chmod(0o666)

    def as_another():
        with wire.Connection(daemon.socket) as other:
            assert other.call(wire.LOCK, name="a", thread=2, lease_ms=10**9)["outcomes"] == b"\0"
            assert other.call(wire.EVIDENCE, evidence="{}", **variant.address)["status"] == wire.DENIED
            assert [(each["may_store"], each["evidence"]) for each in other.describe("d")] == [
                (False, {"a": 1})
            ]

    with wire.Connection(daemon.socket) as owner:
        owner.call(wire.LOCK, name="a", thread=1)
        owner.call(wire.EVIDENCE, evidence='{"a":1}', config=variant.config, **variant.address)
        as_user(ALICE, as_another)
