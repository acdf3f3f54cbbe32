"""Costs that must not grow with the cache: the daemon's time for a result, its heap, and the files' slack."""

import itertools
import os
import random
import time
from pathlib import Path

import numpy as np

import phonocache

from . import peers
from .harness import Row, in_workers, take_turns
from .scale import private_bytes


def cpu_micros(pid):
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e3
    )


def result_cost(setting):
    """Results come singly, with pauses in which the daemon mends its hints, as when each is slow to compute."""
    value, results, numbers = np.ones(100, "i4"), setting.scaled(20, 2), itertools.count()

    def contender(count):
        daemon = setting.new_daemon(f"results among {count}")
        dataset = phonocache.connect(daemon.socket).dataset("d", {})
        dataset.put_many((f"{i:08}", value) for i in range(count))
        time.sleep(setting.scaled(10, 0))
        peers.await_hints(dataset, [f"{count - 1:08}"])

        def measure():
            before = cpu_micros(daemon.process.pid)
            for _ in range(results):
                dataset.get_or_compute(f"{random.randrange(count):08}.{next(numbers)}", lambda: value)
                time.sleep(setting.scaled(0.4, 0.05))
            return (cpu_micros(daemon.process.pid) - before) / results

        return measure

    few, many = 1000, setting.scaled(500_000, 2000)
    times = take_turns(setting.scaled(3, 1), {count: contender(count) for count in (few, many)})
    yield Row(
        f"the daemon's CPU time for a result among {many:,} records",
        times[many],
        f"among {few:,}",
        times[few],
        0.5,
    )


def heap_at_rest(setting):
    daemon, count = setting.new_daemon("heap"), setting.scaled(40, 2)
    cache, mels = phonocache.connect(daemon.socket), list(setting.mels.items())[:300]
    datasets = [cache.dataset(f"d{i}") for i in range(count)]
    for dataset in datasets:
        dataset.put_many(mels)
        assert dataset[mels[0][0]].size
    time.sleep(setting.scaled(3, 0))
    heap = private_bytes(daemon.process.pid)
    yield Row(
        f"the daemon's heap at rest, after {count} datasets were written",
        [heap / 1e6],
        "limit",
        [64],
        1,
        "MB",
    )
    daemon.cli("flush", "--all", "--yes")


def small_records(setting):
    daemon, each = setting.new_daemon("small"), setting.scaled(5000, 20)
    for size in (400, 1000):
        dataset, value = phonocache.connect(daemon.socket).dataset(str(size)), np.ones(size, "u1")

        def fill(dataset=dataset, value=value):
            for _ in range(each):
                dataset.get_or_compute(os.urandom(16).hex(), lambda: value)

        in_workers(8, lambda _, fill=fill: fill)
        time.sleep(setting.scaled(6, 0))
        files, payload = daemon.dataset(str(size))["file_bytes"], 8 * each * size
        work = f"disk use at rest, {size:,} B values from 8 workers under random keys"
        yield Row(work, [files / 1e6], "the values' bytes", [payload / 1e6], 0.5, "MB")
