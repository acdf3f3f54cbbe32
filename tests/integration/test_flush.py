"""Which variants `flush` drops, and what it says of them beforehand."""

import os
import pty
import shutil
import subprocess
import time

import pytest

from support import wire
from support.programs import PROGRAMS, wait_until
from support.relay import Relay

ALICE, BOB = 60001, 60002
DAY = 86400


@pytest.fixture
def store(daemon):
    def store(name, *hops):
        with wire.Connection(daemon.socket) as connection:
            for variant in (wire.Variant(name, {"hop": hop}) for hop in hops):
                assert "status" not in connection.put(
                    variant, variant.int32_record("k", [1]), recomputable=True
                )

    return store


def left(daemon):
    return sorted(f"{each['name']}{each['config']['hop']}" for each in daemon.status()["datasets"])


def address(name, hop):
    return "{name}@{fingerprint}".format(**wire.Variant(name, {"hop": hop}).address)


def aged(daemon, days):
    """A relay by which each variant was last used so many days ago."""
    now = int(time.time())

    def edit(status):
        for each in status["datasets"]:
            each["last_used"] = now - DAY * days[each["config"]["hop"]]
            each["last_used_micros"] = each["last_used"] * 10**6

    return Relay(daemon, edit)


def test_old_keeps_the_variant_that_was_read_last(daemon, store):
    store("d", 1, 2, 3)
    store("e", 1, 2)
    stored = time.time()
    wait_until(lambda: int(time.time()) > stored)
    daemon.cli("get", address("d", 2), "k")
    assert f"keeping {address('d', 2)}" in daemon.cli("flush", "d", "--old").stderr
    assert left(daemon) == ["d2", "e1", "e2"]
    assert "dropped nothing" in daemon.cli("flush", "d", "--old").stderr
    daemon.cli("flush", "--old")
    assert left(daemon) == ["d2", "e2"]


def test_old_tells_uses_within_one_second_apart(daemon, store):
    def edit(status):
        for each in status["datasets"]:
            each.update(last_used=1000, last_used_micros=1000_000_000 + (each["config"]["hop"] == 1))

    store("d", 1, 2, 3)
    with Relay(daemon, edit) as relay:
        relay.cli("flush", "d", "--old")
    assert left(daemon) == ["d1"]


@pytest.mark.parametrize(
    ("words", "days", "kept"),
    [
        (["d", "--old"], {1: 5, 2: 5, 3: 9}, "d2 e1 e2"),
        (["d", "--unused", "7d"], {1: 8, 2: 6, 3: 9}, "d2 e1 e2"),
        (["d", "--unused", "7d"], {1: 8, 2: 8, 3: 9}, "e1 e2"),
        ([address("d", 1)[:6], "--unused", "7d"], {1: 8, 2: 8, 3: 9}, "d2 d3 e1 e2"),
        (["--old", "--unused", "7d"], {1: 8, 2: 9, 3: 10}, "d1 e1"),
        (["d", "--old", "--unused", "7d"], {1: 1, 2: 2, 3: 10}, "d1 d2 e1 e2"),
        (["--unused", "7d"], {1: 8, 2: 6, 3: 9}, "d2 e2"),
        (["d"], {1: 0, 2: 0, 3: 0}, "e1 e2"),
        ([address("d", 1)], {1: 0, 2: 0, 3: 0}, "d2 d3 e1 e2"),
        (["--all"], {1: 0, 2: 0, 3: 0}, ""),
    ],
)
def test_a_dry_run_lists_just_what_the_flush_then_drops(daemon, store, words, days, kept):
    store("d", 1, 2, 3)
    store("e", 1, 2)
    everything = left(daemon)
    with aged(daemon, days) as relay:
        listed = relay.cli("flush", *words, "--dry-run").stdout
        assert left(daemon) == everything
        relay.cli("flush", *words)
    assert left(daemon) == kept.split()
    assert sorted(line.split()[2] for line in listed.splitlines()) == sorted(
        address(name, int(hop)) for name, hop in set(everything) - set(kept.split())
    )


def test_a_dry_run_is_no_use(daemon, store):
    store("d", 1)
    before = daemon.dataset("d")
    wait_until(lambda: int(time.time()) > before["last_used"])
    assert f'key "k" of {address("d", 1)}' in daemon.cli("flush", "d", "k", "--dry-run").stdout
    for words in (["d"], ["d", "--old"], ["--unused", "0s"], ["--all"]):
        daemon.cli("flush", *words, "--dry-run")
    assert daemon.dataset("d") == before


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_what_is_unclear_drops_nothing(daemon, store, dry):
    # Of 17 fingerprints, two start alike.
    store("tokens", *range(17))
    starts = [address("tokens", hop)[:8] for hop in range(17)]
    twice = max(starts, key=starts.count)
    for words, status, cause in [
        ([], 2, "--old"),
        (["--all", "--old"], 2, "--all alone"),
        (["--all", "--unused", "1d"], 2, "--all alone"),
        (["--all", "tokens"], 2, "--all alone"),
        (["tokens", "k", "--old"], 2, "no keys"),
        (["tokens", "k", "--unused", "0s"], 2, "no keys"),
        ([address("tokens", 1), "--old"], 2, "without the @"),
        (["tokns"], 1, '"tokens"'),
        (["tokns", "--old"], 1, '"tokens"'),
        (["tokns", "--unused", "0s"], 1, '"tokens"'),
        (["tokens", "k"], 1, "variants"),
        ([twice], 1, "variants"),
        ([twice, "--unused", "0s"], 1, "variants"),
    ]:
        assert cause in daemon.cli("flush", *words, *dry, status=status).stderr
    assert [each["records"] for each in daemon.status()["datasets"]] == [1] * 17


def test_a_terminal_is_asked_only_without_a_name(daemon, store):
    store("d", 1, 2)
    store("e", 1, 2)
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    assert "Drop" not in daemon.cli("flush", "--old", "--dry-run", stdin=theirs).stderr
    assert "Drop" not in daemon.cli("flush", "d", "--old", stdin=theirs).stderr
    assert "Drop 1 dataset" in daemon.cli("flush", "--old", stdin=theirs, status=1).stderr
    os.close(ours)
    os.close(theirs)
    assert left(daemon) == ["d2", "e1", "e2"]


def test_all_fetches_no_status_unless_it_asks(daemon, store):
    store("d", 1)
    with Relay(daemon) as relay:
        relay.cli("flush", "--all", stdin=subprocess.DEVNULL)
    assert (wire.STATUS in relay.operations, left(daemon)) == (False, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs other users")
def test_each_user_keeps_a_variant_and_drops_only_their_own(daemon, store, scratch):
    daemon.socket.chmod(0o666)
    for uid, hops in {BOB: [1, 2], ALICE: [3, 4]}.items():
        os.seteuid(uid)
        try:
            store("d", *hops)
        finally:
            os.seteuid(0)
    # The build may lie where other users cannot reach it.
    command = [shutil.copy(PROGRAMS / "phonocache", scratch), "--socket", daemon.socket, "flush"]

    def bob(*words):
        return subprocess.run([*command, *words], user=BOB, capture_output=True, text=True)

    dry = bob("d", "--old", "--dry-run")
    assert (dry.returncode, dry.stdout.count("\n"), address("d", 1) in dry.stdout) == (0, 1, True)
    assert f"would leave {address('d', 3)}" in dry.stderr
    assert bob("d", "--dry-run").returncode == bob(address("d", 3), "k", "--dry-run").returncode == 1
    done = bob("d", "--old")
    assert (done.returncode, f"uid {ALICE}" in done.stderr, left(daemon)) == (0, True, ["d2", "d3", "d4"])
    daemon.cli("flush", "--old")
    assert left(daemon) == ["d2", "d4"]
