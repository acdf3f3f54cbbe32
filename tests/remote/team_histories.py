"""Random histories of three nodes and two users on one remote, against a model.

A new job reads its node's unpublished put of a key, and otherwise the remote's record. A job that began earlier may
read anything that its version has had. Computed values are published at any time, so those only have to be right.
"""

import collections
import contextlib
import copy
import dataclasses
import fcntl
import json
import os
import random
import shutil
import subprocess
import time

import phonocache
from support.programs import PROGRAMS
from support.team import ALICE, BOB, Node, acting_as

PUT, BUILT, COMPUTED = ["p0", "p1", "p2", "語" * 200], ["b0", "b1"], ["c0", "c1"]
REFUSALS = (phonocache.BusyError, phonocache.DeniedError)
STEPS = {
    "put": 9,
    "read": 6,
    "old_read": 3,
    "old_put": 2,
    "compute": 3,
    "build": 2,
    "push": 6,
    "killed_push": 1,
    "replace": 1,
    "rebuild": 1,
    "flush": 1,
    "flush_key": 2,
    "flush_everywhere": 0.5,
    "gc": 1,
    "evict": 1,
    "kill": 0.5,
    "back_up": 1,
    "restore": 1,
    "move": 0.5,
}


@dataclasses.dataclass
class Pending:
    """A node's unpublished puts, each a value and its source, and the version that they lie on."""

    puts: dict = dataclasses.field(default_factory=dict)
    version: int = 0


class History:
    def __init__(self, seed, daemons, scratch):
        self.random, self.scratch, self.name = random.Random(seed), scratch, f"d{seed}"
        self.root = scratch / f"history {seed}"
        self.root.mkdir()
        self.root.chmod(0o777)
        self.nodes = [Node(daemon, str(self.root / "remote")) for daemon in daemons]
        self.pending = {node: Pending() for node in self.nodes}
        self.remote, self.version, self.config = {}, 0, None
        self.ever = collections.defaultdict(set)  # by version and key
        self.jobs, self.backups, self.log, self.has_collected = {}, {}, [], False

    def acting(self):
        return acting_as(self.user, self.root)

    def dataset(self):
        with self.acting():
            return self.node.dataset(self.name, self.config, shared=True, check=False)

    def cli(self, *words):
        with self.acting():
            done = self.node.cli(*words, status=None, cwd=self.root)
        self.log.append(done.stderr)
        assert not done.returncode or any(
            cause in done.stderr
            for cause in ("belongs to uid", "never pushed", "unknown", "only in the remote")
        ), done.stderr
        return None if done.returncode else done

    @property
    def own(self):
        return self.pending[self.node]

    def has_conflict(self):
        return bool(self.own.puts) and self.own.version != self.version

    def note(self):
        newest = min(self.root.glob("remote/log/*/*"))
        self.version = json.loads(newest.read_text().partition("\n")[2])["version"]
        for key in PUT + BUILT:
            self.ever[self.version, key].add(self.remote.get(key, [None])[0])
            for pending in self.pending.values():
                self.ever[pending.version, key].update(pending.puts.get(key, ())[:1])

    def store(self, dataset, version):
        key, value = self.random.choice(PUT), self.random.randrange(3)
        source = self.random.choice([None, None, "a", "b"])
        with self.acting():
            dataset.put(key, value, source)
        assert not self.own.puts or self.own.version == version
        self.own.puts[key], self.own.version = (value, source), version

    def put(self):
        dataset, has_conflict = self.dataset(), self.has_conflict()
        try:
            self.store(dataset, self.version)
        except phonocache.BusyError:
            assert has_conflict
        self.jobs.setdefault((self.node, self.user), (dataset, self.version))

    def old_put(self):
        if job := self.jobs.get((self.node, self.user)):
            try:
                self.store(*job)
            except phonocache.BusyError:
                assert job[1] != self.version or self.has_conflict()

    @staticmethod
    def values(dataset):
        found = dict(zip(PUT + BUILT, map(dataset.get, PUT + BUILT), strict=True))
        return {key: value if value is None or key in PUT else int(value[0]) for key, value in found.items()}

    def read(self):
        wanted = self.remote | ({} if self.has_conflict() else self.own.puts)
        dataset = self.dataset()
        with self.acting():
            assert self.values(dataset) == {key: wanted.get(key, [None])[0] for key in PUT + BUILT}
            assert all(dataset.get(key) in (None, f"{key} a", f"{key} b") for key in COMPUTED)
        if self.has_conflict():
            kept = self.node.connect(remote="").dataset(self.name, self.config, check=False)
            assert all(kept.get(key, None, source) == value for key, (value, source) in self.own.puts.items())
        self.jobs.setdefault((self.node, self.user), (dataset, self.version))

    def old_read(self):
        if job := self.jobs.get((self.node, self.user)):
            with self.acting(), contextlib.suppress(*[phonocache.CorruptError] * self.has_collected):
                for key, value in self.values(job[0]).items():
                    assert value in self.ever[job[1], key], (key, value)

    def compute(self):
        key, source, dataset = self.random.choice(COMPUTED), self.random.choice("ab"), self.dataset()
        with self.acting():
            assert dataset.get_or_compute(key, Constant(f"{key} {source}"), source) == f"{key} {source}"
        if self.random.random() < 0.5:
            self.cli("push")

    def build(self):
        rows = {key: self.random.randrange(3) for key in BUILT}
        (self.root / "m.csv").write_text("".join(f"{key}|{text}\n" for key, text in rows.items()))
        words = ["build", self.name, "m.csv", "--columns", "key,text", "--exec", "cat", "--shared", "--json"]
        # In a later version, `compute` may have been the first to claim the config.
        planned = len({version for version, _ in self.ever} - {0}) > 1 and self.cli(*words, "--dry-run")
        if planned and json.loads(planned.stdout)["fingerprint"] != self.dataset().fingerprint:
            return
        done = self.cli(*words)
        assert done or self.has_conflict()
        if done:
            address = f"{self.name}@{json.loads(done.stdout)['fingerprint']}"
            self.config = self.config or self.node.connect(remote="").dataset(address).config
            assert self.dataset()._variant() == address
            self.remote |= {key: (text, str(text)) for key, text in rows.items()}

    def push(self, overwrite=None):
        overwrite = self.random.random() < 0.4 if overwrite is None else overwrite
        dataset, error = self.dataset(), None
        try:
            with self.acting():
                dataset.push(overwrite=overwrite)
        except (phonocache.BusyError, phonocache.InvalidValueError) as raised:
            error = type(raised)
        if self.has_conflict() and not overwrite:
            assert error is phonocache.BusyError
            return
        for key, (value, source) in list(self.own.puts.items()):
            theirs = self.remote.get(key)
            if overwrite or not theirs or theirs[1] != source or theirs[0] == value:
                self.remote[key] = self.own.puts.pop(key)
        assert error is (phonocache.InvalidValueError if self.own.puts else None)

    def killed_push(self):
        words = [PROGRAMS / "phonocache", "push", self.name]
        with (
            self.acting(),
            subprocess.Popen(words, env=self.node.environment, stderr=subprocess.DEVNULL) as push,
        ):
            time.sleep(self.random.random() / 100)
            push.kill()
        self.push(False)

    def replace(self):
        dataset, prune = self.dataset(), self.random.random() < 0.5
        local = self.node.connect(remote="").dataset(self.name, self.config, check=False)
        records = {
            key: (
                value,
                next((each for each in ("a", "b", *"012") if not local.missing([key], [each])), None),
            )
            for key, value in self.values(local).items()
            if value is not None
        }
        assert self.own.puts.items() <= records.items()
        with (
            contextlib.suppress(*REFUSALS, phonocache.InvalidValueError, phonocache.MissingError),
            self.acting(),
        ):
            dataset.push(replace=True, prune=prune)
            assert prune or self.remote.keys() <= records.keys()
            self.remote, self.own.puts = records, {}

    def rebuild(self):
        dataset, records = (
            self.dataset(),
            {key: self.random.randrange(3) for key in self.random.sample(PUT, 2)},
        )
        with contextlib.suppress(phonocache.DeniedError), self.acting():
            with dataset.rebuild() as draft:
                draft.put_many(records)
            self.remote, self.own.puts = {key: (value, None) for key, value in records.items()}, {}

    def flush(self):
        if self.cli("flush", self.name):
            self.own.puts = {}

    def flush_key(self):
        key, has_conflict = self.random.choice(PUT), self.has_conflict()
        if self.cli("flush", self.name, key, "--everywhere") and not has_conflict:
            self.own.puts.pop(key, None)
            self.remote.pop(key, None)

    def flush_everywhere(self):
        if self.cli("flush", self.name, "--everywhere"):
            self.remote, self.own.puts = {}, {}

    def gc(self):
        """With an age of 0 it may not meet an upload, which the publishers' locks rule out."""
        is_harsh = self.random.random() < 0.5
        with contextlib.ExitStack() as stack:
            for folder in self.root.glob("home*/phonocache/phonocache.fetched/*/") if is_harsh else ():
                lock = stack.enter_context((folder / "push.lock").open("a"))
                os.fchmod(lock.fileno(), 0o666)
                fcntl.flock(lock, fcntl.LOCK_EX)
            assert self.cli("gc", *["--older-than", "0s"] * is_harsh)
        self.has_collected |= is_harsh

    def evict(self):
        for path in self.root.glob(f"home of {self.user}/phonocache/phonocache.fetched/*/objects"):
            shutil.rmtree(path, ignore_errors=True)

    def kill(self):
        self.node.daemon.kill()
        self.node.daemon.start()

    @contextlib.contextmanager
    def stopped(self):
        self.node.daemon.stop()
        yield (
            self.node.daemon.directory / "phonocache.data",
            self.root / f"backup {self.nodes.index(self.node)}",
        )
        self.node.daemon.start()

    def back_up(self):
        with self.stopped() as (data, backup):
            shutil.rmtree(backup, ignore_errors=True)
            shutil.copytree(data, backup)
        self.backups[self.node] = copy.deepcopy(self.own)

    def restore(self):
        if self.node in self.backups:
            with self.stopped() as (data, backup):
                shutil.rmtree(data)
                shutil.copytree(backup, data)
            self.pending[self.node] = copy.deepcopy(self.backups[self.node])

    def move(self):
        daemon = self.node.daemon
        with self.stopped():
            # Never back, as a job that began earlier may have put its downloads there since.
            daemon.directory = daemon.directory.rename(f"{daemon.directory}+")

    def step(self, name, node=None):
        self.node, self.user = node or self.random.choice(self.nodes), self.random.choice([ALICE, ALICE, BOB])
        self.log.append(f"{name} on node {self.nodes.index(self.node)} by {self.user}")
        getattr(self, name)()
        self.note()

    def run(self, length=24):
        try:
            for name in ["build", *self.random.choices(list(STEPS), STEPS.values(), k=length)]:
                self.step(name)
            for node in self.nodes:
                self.step("read", node)
        except Exception as error:
            raise AssertionError("\n".join([self.name, *filter(None, self.log)])) from error
        finally:
            self.jobs.clear()
            for node in self.nodes:
                node.daemon.cli("flush", "--all")


class Constant:
    def __init__(self, value):
        self.value = value

    def __call__(self):
        return self.value
