"""Finding a daemon, and starting a private one."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import phonocache
from support.programs import has_exited, run, wait_until

PRINT_PID = "import sys, phonocache; sys.stdin.read(); print(phonocache.open(sys.argv[1]).status()['pid'])"


def test_many_processes_at_once_get_one_daemon_that_outlives_them(private_directory):
    words = [sys.executable, "-c", PRINT_PID, private_directory]
    starters = [subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(16)]
    for starter in starters:
        starter.stdin.close()
    # Reading to the end also shows that the daemon does not hold the starter's stdout.
    (pid,) = {int(starter.stdout.read()) for starter in starters}
    assert [starter.wait() for starter in starters] == [0] * 16
    assert phonocache.open(private_directory).status()["pid"] == pid


def test_the_daemon_keeps_nothing_of_its_starter(private_directory, scratch):
    with (scratch / "held").open("w") as held:
        os.set_inheritable(held.fileno(), True)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            pid = phonocache.open(private_directory).status()["pid"]
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    process = Path(f"/proc/{pid}")
    assert scratch / "held" not in [path.resolve() for path in (process / "fd").iterdir()]
    assert ((process / "cwd").resolve(), os.getsid(pid)) == (private_directory, pid)
    assert b"--idle-exit\x0060\0" in (process / "cmdline").read_bytes()
    assert private_directory.stat().st_mode & 0o777 == 0o700
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: has_exited(pid))


def test_a_long_relative_path_works_and_survives_a_change_of_directory(scratch, monkeypatch):
    monkeypatch.chdir(scratch)
    name = "é $x;" + "d" * 100 + "/" + "e" * 100
    dataset = phonocache.open(name).dataset("d")
    try:
        monkeypatch.chdir("/")
        dataset["k"] = 1
        assert pickle.loads(pickle.dumps(dataset))["k"] == 1
        assert phonocache.connect(dataset.cache.socket).dataset("d")["k"] == 1
    finally:
        run("phonocache", "--dir", scratch / name, "stop")


def test_a_killed_private_daemon_is_started_again(private_directory):
    cache = phonocache.open(private_directory)
    dataset = cache.dataset("d")
    dataset["k"] = 1
    assert dataset["k"] == dataset["k"] == 1
    pid = cache.status()["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_exited(pid))
    phonocache.open(private_directory).dataset("d")["k"] = 2
    assert dataset["k"] == 2


def test_why_a_daemon_cannot_start_reaches_the_caller(scratch):
    (scratch / "file").touch()
    dataset = phonocache.open(scratch / "file").dataset("d")
    with pytest.raises(phonocache.UnavailableError, match="Not a directory"):
        dataset["k"]


def test_an_absent_daemon_fails_at_first_use_not_before(scratch):
    dataset = phonocache.connect(scratch / "gone", timeout=0.05).dataset("d")
    with pytest.raises(phonocache.UnavailableError, match=r'dataset "d", key "k": .*gone'):
        dataset["k"]


def test_the_default_daemon(monkeypatch, scratch):
    monkeypatch.setenv("PHONOCACHE_DIR", str(scratch / "dir"))
    assert (phonocache.connect().socket, phonocache.connect().directory) == (
        os.environ["PHONOCACHE_SOCKET"],
        None,
    )
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(scratch / "dir/phonocache.sock"))
    assert phonocache.connect().directory == str(scratch / "dir")
    monkeypatch.delenv("PHONOCACHE_SOCKET")
    assert phonocache.connect().directory == str(scratch / "dir")
    monkeypatch.delenv("PHONOCACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch))
    system = Path("/run/phonocache.sock")
    assert phonocache.connect().socket == str(
        system if system.exists() else scratch / "phonocache/phonocache.sock"
    )
