"""Nodes that share a remote, each with a daemon of its own."""

import contextlib
import fcntl
import json
import os
import sys
import textwrap
import unittest.mock

import numpy as np

import phonocache
from support import s3
from support.programs import PROGRAMS


def mel(number, version=0):
    """About 2 KB, and of a length that depends on the number."""
    return np.full((20 + number % 13, 20), number + version / 4, np.float32)


def mels(numbers, version=0):
    return {f"k{number}": mel(number, version) for number in numbers}


def is_right(key, value, version=0):
    return np.array_equal(value, mel(int(key[1:]), version))


ALICE, BOB = 60001, 60002
HAS_USERS = os.geteuid() == 0 and all(folder.stat().st_mode & 1 for folder in PROGRAMS.resolve().parents)


@contextlib.contextmanager
def acting_as(uid, scratch):
    """The connections and programs that begin in here are that user's. Without HAS_USERS they are this one's."""
    home = scratch / f"home of {uid}"
    home.mkdir(exist_ok=True)
    umask = os.umask(0)
    if HAS_USERS:
        os.chown(home, uid, uid)
        os.setresuid(uid, uid, 0)
    try:
        with unittest.mock.patch.dict(os.environ, XDG_CACHE_HOME=str(home)):
            yield
    finally:
        os.umask(umask)
        if HAS_USERS:
            os.setresuid(0, 0, 0)


class Node:
    def __init__(self, daemon, url):
        self.daemon, self.url = daemon, url
        self.cache = self.connect()

    def connect(self, **options):
        """As a new job would."""
        return phonocache.connect(self.daemon.socket, **{"remote": self.url, **options})

    def dataset(self, name="d", config=None, **options):
        return self.connect().dataset(name, config, **options)

    @property
    def environment(self):
        names = {"SOCKET": self.daemon.socket, "REMOTE": self.url, "PYTHON": sys.executable}
        return {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "1",
            **{f"PHONOCACHE_{k}": str(v) for k, v in names.items()},
        }

    def cli(self, *words, **options):
        return self.daemon.cli(*words, **{"env": self.environment, **options})

    def json(self, *words, **options):
        return json.loads(self.cli(*words, "--json", **options).stdout)

    def publish(self, records, name="d", config=None, sources=None, **options):
        dataset = self.dataset(name, config, **options)
        dataset.put_many(records, sources)
        return dataset.push()

    def command(self, script, *words):
        return [sys.executable, "-c", textwrap.dedent(script), *map(str, words)]

    def fetched(self, pattern="*.shard"):
        return sorted(self.daemon.directory.glob(f"phonocache.fetched/*/objects/{pattern}"))

    def disk_use(self):
        """Under the lock that a fetch needs, so that no file is counted beside the one that takes its place."""
        directory, total = self.daemon.directory, 0
        with open(directory / "phonocache.fetched/room.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for path in [*self.daemon.data_files(), *self.fetched("*")]:
                with contextlib.suppress(FileNotFoundError):
                    total += path.stat().st_size
        return total


class DirectoryStore:
    def __init__(self, root):
        self.root, self.url = root, str(root)

    def names(self, folder):
        return sorted(
            str(path.relative_to(self.root)) for path in self.root.glob(f"{folder}/**/*") if path.is_file()
        )

    def read(self, name):
        return (self.root / name).read_bytes()

    def write(self, name, data):
        (self.root / name).write_bytes(data)

    def delete(self, name):
        (self.root / name).unlink()


class S3Store:
    def __init__(self, port, prefix):
        self.client, self.prefix, self.url = s3.client(port), f"{prefix}/", f"s3://team/{prefix}"

    def names(self, folder):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket="team", Prefix=f"{self.prefix}{folder}/"
        )
        return [each["Key"].removeprefix(self.prefix) for page in pages for each in page.get("Contents", ())]

    def read(self, name):
        return self.client.get_object(Bucket="team", Key=self.prefix + name)["Body"].read()

    def write(self, name, data):
        self.client.put_object(Bucket="team", Key=self.prefix + name, Body=data)

    def delete(self, name):
        self.client.delete_object(Bucket="team", Key=self.prefix + name)


def shards_of(store):
    return [name for name in store.names("data") if store.read(name).startswith(b"PHCR")]
