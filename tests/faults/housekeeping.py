"""Move, copy, remove and replace a directory and its parts under a daemon and its writers.

Each key is written once. A model says which keys each directory must hold, and which it may hold. At the end of a trial
all daemons are stopped, and fresh ones tell what is really there.
"""

import collections
import contextlib
import ctypes
import itertools
import json
import random
import shutil
import subprocess
import sys
import threading
import time

import phonocache
from support import wire
from support.programs import Daemon, run, wait_until

VARIANT = f"phonocache.data/{wire.Variant('d', {}).directory}"
# What can be removed, with and without the loss of the records.
FATAL = ["", "phonocache.data", VARIANT, f"{VARIANT}/0*", f"{VARIANT}/0*/data.mdb"]
HARMLESS = [f"{VARIANT}/variant", f"{VARIANT}/0*/stamp", "phonocache.lock", "phonocache.sock"]
SPARE_KEYS = frozenset(f"spare{i}" for i in range(40))
AT_FDCWD, RENAME_EXCHANGE = -100, 2


def value(key):
    return key * 20


def exchange(a, b):
    assert ctypes.CDLL(None).renameat2(AT_FDCWD, bytes(a), AT_FDCWD, bytes(b), RENAME_EXCHANGE) == 0


class Writers:
    """Two threads that put new keys. A put belongs to a window if no act began or ended while it ran."""

    def __init__(self, dataset):
        self.dataset, self.numbers, self.window, self.going = dataset, itertools.count(), None, True
        self.straddling, self.tried, self.acknowledged = set(), set(), 0
        self.locks = [threading.Lock() for _ in range(2)]
        self.book = threading.Lock()
        self.threads = [threading.Thread(target=self.write, args=(lock,)) for lock in self.locks]
        for thread in self.threads:
            thread.start()

    def write(self, lock):
        while self.going:
            with lock, contextlib.suppress(phonocache.CacheError):
                key, window = f"key{next(self.numbers)}", self.window
                self.tried.add(key)
                self.dataset[key] = value(key)
                with self.book:
                    self.acknowledged += 1
                    (window if window is not None and window is self.window else self.straddling).add(key)
            time.sleep(0.001)

    def watch(self):
        """The keys of a few puts from now on."""
        self.window = keys = set()
        try:
            wait_until(lambda: len(keys) >= 6)
        finally:
            with self.book:
                self.window = None
        return keys

    @contextlib.contextmanager
    def paused(self):
        with self.locks[0], self.locks[1]:
            yield

    def end(self):
        self.going = False
        for thread in self.threads:
            thread.join()


class Trial:
    def __init__(self, root, spare, generator):
        self.root, self.spare, self.generator, self.names = root, spare, generator, itertools.count()
        self.path = self.served = root / "cache"
        self.must = {self.path: set()}
        self.wrecked, self.told, self.totals = set(), [], collections.Counter()
        kind = generator.choice(["private", "private", "by directory", "by socket"])
        self.daemon = None if kind == "private" else Daemon(self.path).start()
        self.by_socket = kind == "by socket"
        self.told.append(kind)
        self.reader, written = (self.connect().dataset("d", {}) for _ in range(2))
        self.writers = Writers(written)

    def connect(self):
        return phonocache.connect(self.daemon.socket) if self.by_socket else phonocache.open(self.path)

    def write_a_while(self):
        keys = self.writers.watch()
        self.must[self.served] |= keys
        time.sleep(0.02)  # A reader looks at the path once in a tick of the kernel's clock.
        self.totals["wrong"] += self.reader.get_many(sorted(keys)) != [value(key) for key in sorted(keys)]

    def new_path(self):
        return self.root / f"other{next(self.names)}"

    def new_spare(self):
        path = self.new_path()
        subprocess.run(["cp", "-a", self.spare, path], check=True)
        self.must[path] = set(SPARE_KEYS)
        return path

    def trade_places(self, part):
        other = self.new_spare()
        ours, theirs = self.served / part, other / part
        if self.generator.random() < 0.5:
            exchange(ours, theirs)
        else:
            with self.writers.paused():
                for old, new in [(ours, self.root / "aside"), (theirs, ours), (self.root / "aside", theirs)]:
                    old.rename(new)
        self.must[self.served], self.must[other] = self.must[other], self.must[self.served]
        if self.served in self.wrecked:
            self.wrecked.add(other)
        if self.by_socket and not part:
            self.served = other

    def move_away_and_back(self, _):
        # An earlier act may yet restart the daemon, and a client that connects anew goes by the path.
        if len(self.told) > 2:
            time.sleep(1)
            self.write_a_while()
        home, self.served = self.served, self.new_path()
        home.rename(self.served)
        self.must[self.served] = self.must.pop(home)
        self.write_a_while()
        self.served.rename(home)
        self.must[home] = self.must.pop(self.served)
        self.served = home

    def copy_and_use(self, flag):
        copy = self.new_path()
        with self.writers.paused():
            subprocess.run(["cp", flag, self.served, copy], check=True)
        self.must[copy] = set(self.must[self.served])
        if self.served in self.wrecked:
            self.wrecked.add(copy)
        use = self.generator.choice(["keep", "write", "flush"])
        if use == "write":
            phonocache.open(copy).dataset("d", {})[copy.name] = value(copy.name)
            self.must[copy].add(copy.name)
        elif use == "flush":
            run("phonocache", "--dir", copy, "flush", "--all", "--yes")
            self.must[copy] = set()

    def lose_all(self):
        self.must[self.served] = set()
        self.wrecked.add(self.served)

    def remove(self, pattern):
        paths = list(self.served.glob(pattern)) if pattern else [self.served]
        subprocess.run(["rm", "-rf", *paths], capture_output=True)
        if pattern in FATAL:
            self.lose_all()

    def restore_over(self, _):
        with self.writers.paused():
            subprocess.run(["cp", "-a", f"{self.spare}/.", self.served], check=True)
        # Which generation this leaves in service is the description's to say, and that is the spare's.
        self.lose_all()
        self.must[self.served] = set(SPARE_KEYS)

    def act(self):
        doomed = [pattern for pattern in FATAL + HARMLESS if pattern or not self.by_socket]
        act, argument = self.generator.choice(
            [
                *((self.trade_places, part) for part in ["", "", "phonocache.data", VARIANT]),
                *((self.copy_and_use, flag) for flag in ["-a", "-a", "-al", "-al"]),
                *((self.remove, pattern) for pattern in doomed),
                (self.move_away_and_back, ""),
                (self.restore_over, ""),
            ]
        )
        # To copy over a hard link is to write to both directories.
        if act == self.restore_over and any(told.endswith("-al") for told in self.told):
            return
        self.told.append(f"{act.__name__} {argument}")
        act(argument)

    def end(self):
        self.writers.end()
        if self.daemon:
            self.daemon.stop()
        for path in self.must:
            run("phonocache", "--dir", path, "stop", status=None)

    def inspect(self):
        unplaced = set() if self.wrecked or "copy" in str(self.told) else set(self.writers.straddling)
        unsure = self.writers.straddling | (self.writers.tried - set().union(*self.must.values()))
        for path, must in self.must.items():
            daemon = Daemon(path, socket=self.root / "inspector.sock").start()
            try:
                found = dict(phonocache.connect(daemon.socket).dataset("d", {}).items())
                status = json.loads(daemon.cli("status", "--json").stdout)
            finally:
                daemon.stop()
            unplaced -= found.keys()
            self.totals["lost"] += len(must - found.keys())
            self.totals["wrong"] += sum(found[key] != value(key) for key in found)
            if path not in self.wrecked:
                self.totals["harmed"] += bool(found.keys() - must - unsure)
                self.totals["harmed"] += status["unreadable"] + sum(
                    d["damaged_at"] > 0 for d in status["datasets"]
                )
        self.totals["lost"] += len(unplaced)
        self.totals["acknowledged"] += self.writers.acknowledged


def make_spare(path):
    daemon = Daemon(path).start()
    phonocache.connect(daemon.socket).dataset("d", {}).put_many((key, value(key)) for key in SPARE_KEYS)
    daemon.stop()


def housekeeping(root, count, seed=0):
    totals = collections.Counter()
    make_spare(root / "spare")
    for number in range(seed, seed + count):
        (root / "trial").mkdir()
        trial = Trial(root / "trial", root / "spare", random.Random(number))
        try:
            try:
                trial.write_a_while()
                for _ in range(trial.generator.randint(1, 4)):
                    trial.act()
                    trial.write_a_while()
            finally:
                trial.end()
            trial.inspect()
        except (AssertionError, OSError, phonocache.CacheError) as error:
            trial.told.append(repr(error))
            trial.totals["failed"] += 1
        if any(trial.totals[name] for name in ("lost", "wrong", "harmed", "failed")):
            print(f"trial {number}: {trial.told}: {dict(+trial.totals)}", file=sys.stderr)
        totals += trial.totals
        totals["acts"] += len(trial.told) - 1
        shutil.rmtree(root / "trial")
    return totals
