"""Fail the first allocation of a daemon's life, then the second, and so on.

A refused request is sent again, so each run has to show what one without a fault does. The short form fails a
sample of the allocations, and the long form every one."""

import itertools
import json
import mmap
import os
import shutil
import signal
import struct
import tempfile
from pathlib import Path

import pytest

from support import wire
from support.programs import PROGRAMS, TOOLS, Daemon, accepts, wait_until

SANITIZED = b"__asan_init" in (PROGRAMS / "phonocached").read_bytes()
NO_MEMORY = 14
HUNG_UP = (EOFError, ConnectionError, FileNotFoundError)
# A parser's buffer grows at the 16th byte of a token.
CONFIG = {"fourteen bytes": 123456789012345, "voice": "longer than sixteen bytes", "window": [0.5, None]}
NOTED, DRAFTED, DOOMED = wire.Variant("noted", CONFIG), wire.Variant("drafted"), wire.Variant("doomed")
COMPUTED, NEW = wire.Variant("computed"), wire.Variant("noted", {**CONFIG, "voice": "another"})
REVEALED, HIDDEN = wire.Variant("revealed"), wire.Variant("hidden")
STALE, RECENT, WASTEFUL, GROWING = map(wire.Variant, ["stale", "recent", "wasteful", "growing"])
LARGE = list(range(20000))
# The other fields of the status and of descriptions vary with the time, or with how often a request was sent.
STEADY = {"name", "config", "fingerprint", "shared", "precious", "owner", "note", "note_author", "build", "rebuild",
          "draft_resume", "hidden", "damaged", "damaged_at", "lost", "corrupt", "unreadable", "dir", "socket",
          "settings", "max_size", "min_free", "own_build", "uid", "evidence", "release"}  # fmt: skip


def steady(fields):
    return {key: value if key in STEADY else type(value) for key, value in fields.items()}


class Run:
    """A daemon, and a client that forgives it one lack of memory."""

    def __init__(self, daemon):
        self.daemon, self.mark, self.connection = daemon, daemon.directory.with_suffix(".failed"), None
        self.seen, self.leftovers = [], []

    def start(self, fail_at=0):
        faults = {"LD_PRELOAD": str(TOOLS / "liballocation_faults.so"), "FAILED_MARK": str(self.mark)}
        faults |= {"FAIL_ALLOCATION": str(fail_at), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        faults |= {"LEFTOVERS": str(self.mark.with_suffix(".left"))}
        self.daemon.spawn(env={**os.environ, **faults})
        wait_until(lambda: self.daemon.process.poll() is not None or accepts(self.daemon.socket))

    def check_death(self):
        """It may refuse to start, and libuv aborts where it cannot report a failure."""
        log, status = self.daemon.log.read_text(), self.daemon.process.wait(60)
        assert self.mark.exists(), (status, log)
        if "CHECK failed" in log and "pthread_getattr_np" in log:  # The sanitizer's own, in a new thread.
            return
        frames = self.mark.read_text().splitlines()
        callers = [frame for frame in frames if "allocation_faults" not in frame and "libasan" not in frame]
        refused = status == 1 and " serves " not in log and ("memory" in log or "a thread" in log)
        assert refused or (status == -signal.SIGABRT and "libuv" in callers[0]), (status, log)
        assert "Sanitizer" not in log

    def hang_up(self):
        if self.connection:
            self.connection.socket.close()
            for fd in self.connection.fds:
                os.close(fd)
        self.connection = None

    def send(self, op, attachment, fields):
        if not self.connection:
            self.connection = wire.Connection(self.daemon.socket, greet=False)
            if "status" in (greeting := self.connection.call(wire.HELLO, version=wire.VERSION)):
                return greeting
        return self.connection.call(op, attachment, **fields)

    def call(self, op, variant=None, *records, **fields):
        fields |= variant.address if variant else {}
        unanswered = False
        for _ in range(4):
            try:
                reply = self.send(op, b"".join(records), fields)
                if "status" not in reply:
                    return reply
                assert reply["status"] in (NO_MEMORY, wire.FULL), reply
                if reply["status"] == wire.FULL and unanswered:  # Stored already, as the reads will check.
                    return reply
                if reply["status"] == wire.FULL:  # A compaction that failed is not tried again for seconds.
                    assert variant is GROWING, reply
                    self.stop()
                    self.start()
                if op == wire.SNAPSHOT:  # A connection has one copy, or one failure to make it.
                    self.hang_up()
            except HUNG_UP:
                unanswered = True
                self.hang_up()
            assert self.mark.exists()
            if not self.connection and not self.answers():
                self.check_death()
                self.start()
        raise AssertionError(f"operation {op} keeps failing")

    def answers(self):
        try:
            with wire.Connection(self.daemon.socket):
                return True
        except HUNG_UP:
            return False

    def stop(self):
        self.hang_up()
        self.daemon.process.terminate()
        if self.daemon.process.wait(60):
            self.check_death()
        elif not SANITIZED:  # The sanitizer looks for leaks itself, and its strdup() is not counted.
            self.leftovers.append([int(word) for word in self.mark.with_suffix(".left").read_text().split()])

    def change(self, *words, **fields):
        reply = self.call(*words, **fields)
        files = sorted(self.daemon.directory.glob(f"phonocache.data/{'?' * 32}/variant"))
        self.seen.append([steady(json.loads(file.read_text().partition("\n")[2])) for file in files])
        return reply

    def put(self, variant, values, **fields):
        records = [variant.int32_record(key, numbers) for key, numbers in values.items()]
        self.change(wire.PUT, variant, *records, config=variant.config, **fields)

    def expect(self, variant, values):
        """None stands for a miss."""
        reply = self.call(wire.GET, variant, keys=list(values))
        assert list(reply["outcomes"]) == [numbers is None for numbers in values.values()]
        assert reply["attachment"] == b"".join(
            variant.int32_record(*item) for item in values.items() if item[1]
        )

    def expect_directly(self, variant, values):
        """A hint may be absent or point elsewhere by now, but never names another value."""
        if not self.call(wire.OPEN, variant, direct=True).get("direct"):
            return
        self.expect(variant, values)
        if len(self.connection.fds) < 2:
            return
        with mmap.mmap(self.connection.fds[-1], 0, prot=mmap.PROT_READ) as table:
            for key, numbers in values.items():
                if (hint := variant.hint(table, key)) and wire.table_is_live(table):
                    assert hint[2] == struct.unpack_from("<Q", variant.int32_record(key, numbers), 8)[0]

    def note_status(self):
        status = json.loads(self.call(wire.STATUS)["attachment"])
        (client,) = status["clients"]
        datasets = [steady(dataset) for dataset in status["datasets"]]
        self.seen.append((steady(status), steady(client), client["connections"] > 0, datasets))


def prepare_requests(run):
    run.call(wire.CONFIGURE, setting="evict-after", value="90min")
    run.call(wire.CONFIGURE, setting="min-free", value="1M")
    run.put(NOTED, {"old": [1], "changed": [2], "deleted": [3]}, shared=True)
    run.call(wire.ANNOTATE, NOTED, note=json.dumps({"records": 4, "manifest": "longer than sixteen bytes"}))
    run.put(COMPUTED, {"old": [1]}, recomputable=True)
    run.put(DOOMED, {"old": [1]})
    run.put(DRAFTED, {"old": [1]})
    run.put(DRAFTED, {"resumed": [2]}, generation=run.call(wire.DRAFT, DRAFTED, resume="r")["generation"])


def make_requests(run):
    run.note_status()
    run.expect(NOTED, {"old": [1], "changed": [2], "absent": None})
    run.expect_directly(NOTED, {"old": [1], "changed": [2]})
    run.put(NOTED, {"changed": [4], "large": LARGE})
    run.change(wire.DELETE, NOTED, keys=["deleted"])
    run.expect_directly(NOTED, {"changed": [4], "large": LARGE})
    run.put(NEW, {"new": [5]})

    run.call(wire.ACQUIRE, COMPUTED, keys=["filled"], thread=1)
    run.call(wire.FILL, COMPUTED, COMPUTED.int32_record("filled", [6]), micros=5)
    # A result is acknowledged before it is stored, and so may be lost.
    filled = run.call(wire.GET, COMPUTED, keys=["filled"])["attachment"]
    assert filled == COMPUTED.int32_record("filled", [6]) or (not filled and run.mark.exists())
    run.put(COMPUTED, {"precious": [7]})

    draft = run.change(wire.DRAFT, DRAFTED, resume="r")["generation"]
    run.put(DRAFTED, {"added": [8]}, generation=draft)
    run.expect(DRAFTED, {"old": [1], "added": None})
    run.change(wire.SWAP, DRAFTED, generation=draft, note='{"by":"swap"}')
    run.change(wire.DRAFT, NEW, resume="left")
    run.change(wire.DRAFT, REVEALED, config=REVEALED.config, resume="first")
    run.put(REVEALED, {"beside": [9]}, recomputable=True)
    run.change(wire.ANNOTATE, COMPUTED, note='{"by":"annotate"}')
    run.change(wire.EVIDENCE, HIDDEN, config=HIDDEN.config, evidence=json.dumps(CONFIG))
    assert run.call(wire.LOCK, name="lock", thread=1)["outcomes"] == b"\0"

    assert run.call(wire.KEYS, NOTED)["keys"] == ["changed", "large", "old"]
    verified = run.call(wire.VERIFY, NOTED)
    assert (verified["count"], verified.get("keys")) == (3, None)
    wait_until(lambda: run.call(wire.SNAPSHOT, DRAFTED, wait_ms=1000).get("direct"))
    exported = DRAFTED.int32_record("added", [8]) + DRAFTED.int32_record("resumed", [2])
    assert os.pread(run.connection.fds[-1], 4096, 0) == exported
    run.change(wire.FLUSH, name="doomed")
    run.call(wire.CONFIGURE, setting="max-size", value="5G")
    run.call(wire.CONFIGURE, setting="evict-after", value="none")


def check_requests(run):
    run.expect(NOTED, {"old": [1], "changed": [4], "deleted": None, "large": LARGE})
    run.expect(NEW, {"new": [5]})
    run.expect(REVEALED, {"beside": [9]})
    (hidden,) = json.loads(run.call(wire.DESCRIBE, HIDDEN)["attachment"])
    assert (hidden["evidence"], hidden["is_hidden"]) == (CONFIG, True)
    run.expect(COMPUTED, {"old": [1], "precious": [7]})
    run.expect(DRAFTED, {"old": None, "resumed": [2], "added": [8]})
    run.note_status()
    assert not list(run.daemon.directory.rglob("*damaged*"))


def large_values(count):
    return {f"key{i}": LARGE for i in range(count)}


def prepare_space(run):
    run.call(wire.CONFIGURE, setting="min-free", value="0")
    run.put(STALE, large_values(8), recomputable=True)
    run.put(RECENT, {"old": [1]}, recomputable=True)
    run.put(WASTEFUL, large_values(8))
    run.call(wire.CONFIGURE, setting="max-size", value="1600K")


def run_out_of_space(run):
    run.put(NEW, large_values(6))
    assert not (run.daemon.directory / "phonocache.data" / STALE.directory).exists()
    run.put(RECENT, {"precious": [2]})
    run.change(wire.DELETE, WASTEFUL, keys=list(large_values(8))[1:])
    run.put(GROWING, large_values(6))


def check_space(run):
    run.expect(NEW, large_values(6))
    run.expect(GROWING, large_values(6))
    run.expect(RECENT, {"old": [1], "precious": [2]})
    run.expect(WASTEFUL, {"key0": LARGE, "key1": None})
    run.note_status()
    assert sum(file.stat().st_size for file in run.daemon.directory.rglob("data.mdb")) <= 1600 * 1024
    assert not list(run.daemon.directory.rglob("*damaged*"))


# A salvage searches a file 1 MiB at a time.
SALVAGED = {"small": [1], "wider than a search": LARGE * 14}


def prepare_damage(run):
    """The index is wiped, and a dead daemon's claim is left as on a network mount."""
    run.put(NOTED, SALVAGED)
    (claim,) = run.daemon.directory.rglob("phonocache.claim.*")
    text = claim.read_text()
    run.stop()
    claim.with_name(claim.name.replace("local.", "")).write_text(text)
    with run.daemon.data_file().open("r+b") as file:
        file.write(bytes(2 * mmap.PAGESIZE))


def await_salvage(run):
    run.call(wire.STATUS)


def check_salvage(run):
    wait_until(lambda: not json.loads(run.call(wire.STATUS)["attachment"])["datasets"][0]["damaged"])
    run.expect(NOTED, SALVAGED)


def begin(run):
    run.call(wire.CONFIGURE, setting="min-free", value="1M")
    run.put(NEW, {"new": [5]})


def check_beginning(run):
    run.expect(NEW, {"new": [5]})
    run.note_status()


# What makes the directory, if any; what meets the fault; and what a new daemon must then find.
LIVES = {
    "first start": (None, begin, check_beginning),
    "requests": (prepare_requests, make_requests, check_requests),
    "space": (prepare_space, run_out_of_space, check_space),
    "salvage": (prepare_damage, await_salvage, check_salvage),
}


def live(run, *stages, fail_at=0):
    try:
        for stage in stages:
            run.start(fail_at)
            stage(run)
            run.stop()
            fail_at = 0
    finally:
        run.hang_up()
        run.daemon.kill()


def attempt(folder, life, n, expected=None):
    shutil.rmtree(folder / "run", ignore_errors=True)
    shutil.copytree(folder / "before", folder / "run", symlinks=True)
    run = Run(Daemon(folder / "run/cache"))
    try:
        live(run, *LIVES[life][1:], fail_at=n)
        assert SANITIZED or "" not in run.daemon.log.read_text().splitlines()
        if expected:
            assert run.seen == expected.seen
            for left in run.leftovers:
                assert all(count <= most for count, most in zip(left, expected.leftovers[0], strict=True))
    except Exception as error:
        trace = run.mark.read_text() if run.mark.exists() else ""
        raise AssertionError(f"allocation {n}:\n{trace}\n{run.daemon.log.read_text()}") from error
    return run


def prepare(folder, life):
    (folder / "before").mkdir()
    if LIVES[life][0]:
        live(Run(Daemon(folder / "before/cache")), LIVES[life][0])
        (folder / "before/cache.log").unlink()


@pytest.fixture
def folder():
    """In memory if possible, since the runs would spend most of their time on syncs."""
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="phonocache-", dir=parent) as path:
        yield Path(path)


@pytest.mark.parametrize("life", LIVES)
@pytest.mark.parametrize(
    "stride",
    [
        pytest.param(101 if SANITIZED else 17, id="sample"),
        pytest.param(1, id="all", marks=[pytest.mark.long, pytest.mark.timeout(3600)]),
    ],
)
def test_nothing_is_lost_whichever_allocation_fails(folder, life, stride):
    prepare(folder, life)
    expected = attempt(folder, life, 0)
    last = next(n for n in itertools.count(1, stride) if not attempt(folder, life, n, expected).mark.exists())
    assert last > 100
    print(f"{life}: {(last - 1) // stride} allocations")
