"""Directories on shared filesystems, and clients in a user namespace."""

import json
import os
import subprocess
import sys
import time

import pytest

import phonocache
from support.programs import PROGRAMS, TOOLS, run, wait_until

NOT_LOCAL = {
    "FUSE": 0x65735546,
    "9p": 0x01021997,
    "Weka": 0x18031977,
    "PanFS": 0xAAD7AAEA,
    "GFS2": 0x01161970,
    "OCFS2": 0x7461636F,
}


@pytest.fixture
def mounts(scratch):
    """The folder `real`, and two FUSE mounts of it."""
    paths = [scratch / name for name in ("real", "one", "two")]
    for path in paths:
        path.mkdir()
    try:
        for path in paths[1:]:
            if subprocess.run(["sh", "-c", 'bindfs --no-allow-other "$@"', "-", paths[0], path]).returncode:
                pytest.skip("needs bindfs, and the right to mount it")
        yield [path / "cache" for path in paths]
    finally:
        for path in filter(os.path.ismount, paths):
            subprocess.run(["fusermount3", "-uz", path], check=True)


def pretending(magic):
    return {
        **os.environ,
        "LD_PRELOAD": str(TOOLS / "libdisk_faults.so"),
        "FILESYSTEM_MAGIC": str(magic),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


@pytest.mark.parametrize(("first", "second"), [(1, 2), (0, 1), (1, 0)])
def test_one_daemon_at_a_time_serves_a_directory_that_is_mounted_twice(
    mounts, start_daemon, scratch, first, second
):
    daemon = start_daemon(directory=mounts[first], socket=scratch / "first.sock")
    phonocache.connect(daemon.socket).dataset("d")["k"] = 1
    refused = run(
        "phonocached", "--dir", mounts[second], "--socket", scratch / "s", "--idle-exit", "0.1", status=1
    )
    assert f"process {daemon.process.pid} on" in refused.stderr
    daemon.kill()
    heir = start_daemon(directory=mounts[second], socket=scratch / "second.sock")
    assert phonocache.connect(heir.socket).dataset("d")["k"] == 1
    heir.stop()
    assert not list(mounts[0].glob("*claim*"))


@pytest.mark.parametrize(("age", "status"), [(5, 1), (60, 0)])
def test_another_machines_claim_lapses_unless_it_is_renewed(scratch, age, status):
    claim = {"host": "node7", "pid": 12, "machine": 1, "renewed": int(time.time()) - age}
    (scratch / "phonocache.claim.0123456789abcdef").write_text(json.dumps(claim))
    done = run(
        "phonocached", "--dir", scratch, "--idle-exit", "0.1", status=status, env=pretending(NOT_LOCAL["9p"])
    )
    assert ('process 12 on "node7"' in done.stderr) == bool(status)


def test_a_daemon_renews_its_claim_and_leaves_once_that_is_taken(start_daemon):
    daemon = start_daemon(env=pretending(NOT_LOCAL["GFS2"]))
    (claim,) = daemon.directory.glob("*claim*")
    first = claim.read_text()
    wait_until(lambda: claim.read_text() != first)
    claim.unlink()
    with pytest.raises(phonocache.UnavailableError):
        phonocache.connect(daemon.socket, timeout=0.5).dataset("d", {})["k"] = 1
    assert daemon.process.wait(60) == 0


@pytest.mark.skipif(os.path.exists("/run/phonocache.sock"), reason="the system service is the default here")
@pytest.mark.parametrize("kind", NOT_LOCAL)
def test_the_default_directory_keeps_off_shared_filesystems(scratch, kind):
    if "asan" in str(TOOLS):
        pytest.skip("Python cannot load a sanitized library")
    environment = {**pretending(NOT_LOCAL[kind]), "XDG_CACHE_HOME": str(scratch), "PHONOCACHE_SOCKET": ""}
    words = [sys.executable, "-c", "import phonocache; print(phonocache.connect().directory)"]
    assert (
        subprocess.check_output(words, env=environment, text=True) == f"/var/tmp/phonocache-{os.geteuid()}\n"
    )


@pytest.fixture
def in_namespace(daemon):
    """Runs a command under a uid that the daemon does not see."""
    enter = ["unshare", "--user", "--map-user=4242"]
    if subprocess.run([*enter, "true"]).returncode:
        pytest.skip("needs user namespaces")

    def run_inside(*words, **options):
        options["env"] = {**options.get("env", os.environ), "PHONOCACHE_SOCKET": str(daemon.socket)}
        done = subprocess.run([*enter, *words], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    return run_inside


def test_digests_are_remembered_in_a_user_namespace(in_namespace):
    script = """
import phonocache, sys
cache = phonocache.connect()
read = lambda: int(open("/proc/self/io").read().split()[1])
before = read()
cache._file_digest(sys.argv[1])
print(read() - before)
"""
    clip = PROGRAMS / "phonocache"
    size = clip.stat().st_size
    wait_until(lambda: int(in_namespace(sys.executable, "-c", script, clip).stdout) < size / 10, seconds=20)


def test_seeds_and_recipes_work_in_a_user_namespace(in_namespace, corpus):
    corpus.manifest({"a": "one"})
    inside = {"cwd": corpus.root, "env": corpus.environment}
    for words in ["build d m.csv --python producer:encode", "rebuild d", "export d d.pack", "flush d"]:
        in_namespace(PROGRAMS / "phonocache", *words.split(), **inside)
    said = [
        in_namespace(PROGRAMS / "phonocache", "run", "--seed", "d.pack", "--", "true", **inside).stderr
        for _ in range(2)
    ]
    assert (bool(said[0]), said[1], corpus.texts()) == (True, "", {"a": "one"})
