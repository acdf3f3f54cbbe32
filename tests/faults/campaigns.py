"""Kill the daemon under load, and damage its files. `make faults` runs these in full, and the tests a short form."""

import collections
import contextlib
import multiprocessing
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import phonocache
from faults.housekeeping import housekeeping
from support import wire
from support.programs import PROGRAMS, Daemon

KEYS = [f"key{i:04}" for i in range(600)]
PAGE = 4096
TRACED = wire.Variant("traced")


def value(key, version):
    number = int(key[3:])
    size = 3000 if number % 50 == 0 else 60
    # With `compress`, two in three shrink, and the large ones still take pages of their own.
    steps = np.arange(size) ** 2 * 40_503 % 65_521 if number % 3 else np.arange(size) * 0x1E3779B97F4A7C15
    return steps + (number * 1_000_003 + version)


def version_of(key, array):
    """None if this is no whole value of the key."""
    version = int(array[0] - value(key, 0)[0])
    return version if np.array_equal(array, value(key, version)) else None


def traced_record(key, version):
    """Of format 3, plain or coded. Some traces are longer than a page."""
    number = int(key[3:])
    write = TRACED.narrow_record if number % 2 else TRACED.int32_record
    entries = [(wire.FILE, f"wavs/{key}.wav".encode(), version)] * (
        200 if number % 50 < 2 else 1 + number % 3
    )
    return TRACED.traced(write(key, range(version, version + 60)), entries)


def read_traced(daemon):
    """Each key's version: 0 if it gives no record, and None if that is no whole one of the key."""
    dataset = phonocache.connect(daemon.socket, timeout=5).dataset("traced", None)
    with wire.Connection(daemon.socket) as connection:
        records = [connection.get(TRACED, key) for key in KEYS]
    for key, record in zip(KEYS, records, strict=True):
        version = wire.trace_of(record)[0][2] if record else 0
        is_whole = not record or record == traced_record(key, version)
        with contextlib.suppress(phonocache.CorruptError):
            array = dataset.get(key)
            is_whole &= array is None or not record or array.tolist() == list(range(version, version + 60))
        yield version if is_whole else None


def write_until_killed(socket, acknowledged, started, seed):
    generator = random.Random(seed)
    cache = phonocache.connect(socket, timeout=60)
    dataset, swapped = cache.dataset("d", {}, compress=seed % 2), cache.dataset("swapped", {})
    while True:
        indices = generator.sample(range(len(KEYS)), generator.choice([1, 1, 30]))
        for index in indices:
            started[index] += 1
        dataset.put_many((KEYS[index], value(KEYS[index], started[index])) for index in indices)
        for index in indices:
            acknowledged[index] = started[index]
        with contextlib.suppress(EOFError, OSError), wire.Connection(socket) as connection:
            reply = connection.put(TRACED, *(traced_record(KEYS[index], started[index]) for index in indices))
            for index in indices if "status" not in reply else []:
                acknowledged[len(KEYS) + index] = started[index]
        if generator.random() < 0.3:
            with swapped.rebuild() as fresh:
                for key in KEYS[:3]:
                    fresh[key] = started[indices[0]]
        elif generator.random() < 0.2:
            swapped.clear()


def kills(root, count, seed=0):
    generator, totals = random.Random(seed), collections.Counter()
    context = multiprocessing.get_context("fork")
    # The second half of `acknowledged` is for the records with traces.
    acknowledged, started = (context.RawArray("q", size * len(KEYS)) for size in (2, 1))
    daemon = Daemon(root / "kills").start()
    try:
        for round_ in range(count):
            before = sum(acknowledged)
            writer = context.Process(
                target=write_until_killed, args=(daemon.socket, acknowledged, started, round_)
            )
            writer.start()
            words = [PROGRAMS / "phonocache", "--socket", daemon.socket, "compress", "d"]
            converter = subprocess.Popen(
                words if round_ % 3 == 0 else ["true"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            time.sleep(0.02 + generator.random() * 0.05)
            daemon.kill()
            writer.kill()
            converter.kill()
            writer.join()
            converter.wait()
            if round_ % 4 == 0:
                daemon.spawn()
                time.sleep(generator.random() * 0.01)
                daemon.kill()
            cache = phonocache.connect(daemon.start().socket)
            arrays = zip(KEYS, cache.dataset("d", {}).get_many(KEYS), strict=True)
            versions = [0 if array is None else version_of(key, array) for key, array in arrays]
            for index, version in enumerate([*versions, *read_traced(daemon)]):
                totals["wrong"] += version is None or version > started[index % len(KEYS)]
                totals["lost"] += version is not None and version < acknowledged[index]
            totals["wrong"] += len(set(cache.dataset("swapped", {}).get_many(KEYS[:3]))) != 1
            totals["taken for damage"] += any(entry["damaged_at"] for entry in cache.status()["datasets"])
            totals["acknowledged"] += sum(acknowledged) - before
    finally:
        daemon.stop()
    return totals


def misdirect(generator, data):
    """Point one of the index's branches at a random leaf, which may be a freed one."""
    pages = list(struct.iter_unpack(f"<10xH4xH{PAGE - 18}x", data.read_bytes()))
    branch, leaf = (
        generator.choice([i for i, (flags, _) in enumerate(pages) if flags == kind]) for kind in (1, 2)
    )
    with data.open("r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<I", leaf), branch * PAGE + pages[branch][1])
    return data


def harm(generator, directory):
    files = sorted(
        path for path in directory.rglob("*") if path.is_file() and "phonocache.lock" not in path.name
    )
    data = generator.choice(sorted(files, key=lambda path: path.stat().st_size)[-2:])
    if generator.random() < 0.1:
        return misdirect(generator, data)
    path = data if generator.random() < 0.8 else generator.choice(files)
    size = path.stat().st_size
    kind = generator.choice(
        ["flip", "flip", "flip in a page's head", "flip in a page's head", "zero", "cut", "delete"]
    )
    page = generator.randrange(size // PAGE + (size < PAGE)) * PAGE
    if generator.random() < 0.1:
        page = generator.choice([0, PAGE]) % size
    if kind == "delete":
        path.unlink()
    elif kind == "cut":
        os.truncate(path, generator.choice([0, page, generator.randrange(size)]))
    else:
        at = page + generator.randrange(min(size - page, PAGE if kind == "flip" else 160))
        with path.open("r+b") as file:
            byte = os.pread(file.fileno(), 1, at)[0] ^ 1 << generator.randrange(8)
            os.pwrite(
                file.fileno(),
                *((bytes(min(PAGE, size - page)), page) if kind == "zero" else (bytes([byte]), at)),
            )
    return path


def read_all(daemon, dataset, totals):
    for key, version in zip(KEYS, read_traced(daemon), strict=True):
        latest = 3 if key in KEYS[::7] else 1
        totals["read with a trace"] += version == latest
        totals["wrong"] += version not in (0, latest)
        try:
            array = dataset.get(key)
        except phonocache.CorruptError:
            array = None
        totals["read"] += array is not None
        totals["wrong"] += array is not None and version_of(key, array) != latest


def damage(root, count, seed=0):
    totals, template = collections.Counter(), Daemon(root / "template").start()
    cache = phonocache.connect(template.socket)
    cache.dataset("other", {})["k"] = 1
    # Overwrites leave old versions in free pages, with valid checksums.
    for version, keys in [(1, KEYS), (2, KEYS[::7]), (3, KEYS[::7])]:
        cache.dataset("d", {}, compress=True).put_many((key, value(key, version)) for key in keys)
        with wire.Connection(template.socket) as connection:
            connection.put(TRACED, *(traced_record(key, version) for key in keys))
    template.stop()
    for trial in range(count):
        generator, daemon = random.Random(seed + trial), Daemon(root / "trial")
        shutil.copytree(template.directory, daemon.directory)
        harmed = harm(generator, daemon.directory)
        began = time.monotonic()
        try:
            cache = phonocache.connect(daemon.start().socket, timeout=5)
            dataset = cache.dataset("d", {})
            read_all(daemon, dataset, totals)
            totals["slowest ms"] = max(totals["slowest ms"], round((time.monotonic() - began) * 1000))
            dataset.put_many((f"new{i}", value(key, 1)) for i, key in enumerate(KEYS[:50]))
            read_all(daemon, dataset, totals)
            assert len(dataset.get("new1")) == 60
            assert wire.Variant("other", {}).directory in harmed.parts or cache.dataset("other", {})["k"] == 1
            daemon.stop()
        except (AssertionError, EOFError, OSError, phonocache.CacheError) as error:
            print(f"trial {seed + trial}, {harmed.name}: {error}", file=sys.stderr)
            totals["failed"] += 1
            daemon.kill()
        shutil.rmtree(daemon.directory)
    return totals


if __name__ == "__main__":
    campaign, count = (
        {"kills": kills, "damage": damage, "housekeeping": housekeeping}[sys.argv[1]],
        int(sys.argv[2]),
    )
    with tempfile.TemporaryDirectory() as scratch:
        results = campaign(Path(scratch), count, *map(int, sys.argv[3:]))
    print(f"{count} trials of {sys.argv[1]}: {dict(results)}")
    sys.exit(any(results[name] for name in ("wrong", "lost", "harmed", "failed", "taken for damage")))
