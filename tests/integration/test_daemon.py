"""Starting, stopping and sharing a directory."""

import ctypes
import os
import shutil
import socket
import struct
import subprocess

import numpy as np
import pytest

import phonocache
from support import format_1
from support.programs import PROGRAMS, run, wait_until
from support.values import assert_same


def test_a_second_daemon_leaves_the_directory_to_the_first(daemon, scratch):
    assert "another phonocached serves" in run("phonocached", "--dir", daemon.directory, status=1).stderr
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_live_socket_is_left_alone(daemon, scratch):
    assert (
        "in use" in run("phonocached", "--dir", scratch / "other", "--socket", daemon.socket, status=1).stderr
    )
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_file_in_place_of_the_socket_is_left_alone(scratch):
    (scratch / "notes").write_text("precious")
    assert (
        "not a socket"
        in run("phonocached", "--dir", scratch / "d", "--socket", scratch / "notes", status=1).stderr
    )
    assert (scratch / "notes").read_text() == "precious"


def test_a_stale_socket_is_recovered_with_the_data(daemon, cache):
    cache.dataset("d")["k"] = [1, 2]
    daemon.kill()
    assert daemon.socket.exists()
    assert daemon.start().cli("get", "d", "k").stdout == "1 2\n"


def test_sigterm_stops_cleanly_with_clients_attached_and_keeps_the_counters(daemon, cache):
    dataset = cache.dataset("d")
    dataset["k"] = 1
    assert dataset.get("absent") is None
    daemon.stop()
    assert not daemon.socket.exists()
    assert daemon.start().dataset("d")["misses"] == 1


def test_a_directory_finds_a_daemon_that_listens_elsewhere(daemon):
    assert phonocache.open(daemon.directory).status()["pid"] == daemon.process.pid


def test_it_stays_for_a_client_and_exits_when_idle(start_daemon):
    daemon = start_daemon("--idle-exit", "1")
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(daemon.socket))
        wait_until(lambda: daemon.status()["uptime_seconds"] >= 1)
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(2.2)
    assert daemon.process.wait(60) == 0


def test_it_exits_when_its_directory_is_removed(daemon, cache):
    cache.dataset("d")["k"] = 1
    shutil.rmtree(daemon.directory)
    assert daemon.process.wait(60) == 0
    assert not daemon.directory.exists()


def test_the_map_grows_by_itself(daemon, cache):
    dataset = cache.dataset("d")
    for i in range(12):
        dataset[str(i)] = np.full(1 << 20, i)
        assert [dataset[str(j)][-1] for j in {0, i}] == list({0, i})
    assert daemon.dataset("d")["bytes"] > 12 * 8 << 20


def test_a_newer_format_is_refused_by_name_and_left_untouched(scratch):
    (scratch / "phonocache.format").write_text("phonocache format 4, lmdb 0.9\n")
    assert "format 4" in run("phonocached", "--dir", scratch, status=1).stderr
    assert {path.name for path in scratch.iterdir()} == {"phonocache.format", "phonocache.lock"}


@pytest.mark.parametrize(
    "words", [[], ["--dir"], ["--dir", "d", "--idle-exit", "soon"], ["--dir", "d", "--dri"]]
)
def test_mistakes_in_usage(words, scratch):
    assert "--help" in run("phonocached", *words, status=2, cwd=scratch).stderr


def test_socket_activation_and_readiness(scratch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        manager.settimeout(60)
        words = ["-l", scratch / "s", "-E", f"NOTIFY_SOCKET={scratch}/notify", PROGRAMS / "phonocached"]
        with subprocess.Popen(["systemd-socket-activate", *words, "--dir", scratch / "d"]) as process:
            try:
                cache = phonocache.connect(scratch / "s")
                cache.dataset("d")["k"] = 1
                assert (cache.status()["pid"], cache.status()["socket"]) == (process.pid, str(scratch / "s"))
                wait_until(lambda: manager.recv(100) == b"READY=1")
                assert "systemctl" in run("phonocache", "--socket", scratch / "s", "stop", status=1).stderr
            finally:
                process.terminate()
    assert process.returncode == 0
    assert (scratch / "s").exists()


def test_a_directory_in_format_1_opens_whole(start_daemon, scratch):
    format_1.write(scratch / "old")
    daemon = start_daemon(directory=scratch / "old")
    dataset = phonocache.connect(daemon.socket).dataset("format/1", {"gain": 0.5, "hop": 256})
    assert_same({key: dataset[key] for key in format_1.EXPECTED}, format_1.EXPECTED)
    assert (sorted(dataset), len(dataset.get("ids", source="Hi."))) == (sorted(format_1.EXPECTED), 3)
    daemon.cli("verify")


def forbid_robust_lists():
    """As an emulator does: a seccomp filter that answers system calls 273 and 274 with ENOSYS."""
    steps = [(0x20, 0, 0, 0), (0x15, 1, 0, 273), (0x15, 0, 1, 274), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert (
        prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program))) == 0
    )


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the filter has this machine's numbers")
def test_no_table_is_handed_out_that_would_outlive_its_daemon(start_daemon):
    daemon = start_daemon(preexec_fn=forbid_robust_lists)
    dataset = phonocache.connect(daemon.socket).dataset("d")
    dataset["k"] = "old"
    for _ in range(20):
        assert dataset["k"] == "old"
    daemon.kill()
    phonocache.connect(daemon.start().socket).dataset("d")["k"] = "new"
    assert dataset["k"] == "new"
    assert daemon.log.read_text().count("reads go through the socket") == 1
