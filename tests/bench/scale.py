"""Many workers, many records, and reads beside a bulk write."""

import itertools
import random
import time
from pathlib import Path

import numpy as np

import phonocache

from . import peers
from .harness import FORK, Row, in_workers, micros_each, seconds, take_turns
from .reads import reader


def workers(setting):
    read, keys, many = reader(setting, "tokens", peers.OURS), list(setting.tokens), setting.scaled(256, 4)
    times = take_turns(
        setting.scaled(3, 1),
        {count: lambda count=count: micros_each(read, keys, count) for count in (2, many)},
    )
    yield Row(f"{many} workers, in all", times[many], "2 workers", times[2], 0.8)


def beside_writes(setting):
    read, keys = reader(setting, "tokens", peers.OURS), list(setting.tokens)
    bulk = setting.cache.dataset("bulk", {})

    def latencies():
        get = read()
        return (
            np.percentile(
                [seconds(lambda key=key: get(key)) for key in random.choices(keys, k=len(keys) * 10)], 99
            )
            * 1e6
        )

    def idle():
        return in_workers(1, lambda _: latencies)[0]

    def busy():
        endless = ((str(i), mel) for i, mel in enumerate(itertools.cycle(setting.mels.values())))
        writer = FORK.Process(target=bulk.put_many, args=(endless,))
        writer.start()
        while not len(bulk):
            time.sleep(0.01)
        try:
            return idle()
        finally:
            writer.kill()
            writer.join()
            time.sleep(0.2)
            bulk.clear()

    setting.mels  # noqa: B018
    times = take_turns(setting.rounds, {idle: idle, busy: busy})
    yield Row("99th percentile of `tokens[key]` during a bulk write", times[busy], "idle", times[idle], 1 / 3)


def private_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def table_bytes(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = (line.split()[0].split("-") for line in lines if "phonocache-hints" in line)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def millions(setting):
    count, daemon = setting.scaled(10_000_000, 5000), setting.new_daemon("millions")
    arrays = list(setting.tokens.values())
    sample = [f"{i:08}" for i in random.sample(range(count), count // 10)]

    def open_reader():
        dataset = phonocache.connect(daemon.socket).dataset("many")
        return lambda key: dataset[key]

    def growth():
        read, before = open_reader(), private_bytes("self")
        for i in range(0, count, 10):
            read(f"{i:08}")
        return private_bytes("self") - before

    dataset = phonocache.connect(daemon.socket).dataset("many")
    dataset.put_many((f"{i:08}", arrays[i % len(arrays)]) for i in range(count))
    heap = private_bytes(daemon.process.pid)
    daemon.stop()
    first = seconds(lambda: daemon.start() and dataset[sample[0]])
    peers.await_hints(dataset, [f"{count - 1:08}"])
    micros_each(open_reader, sample)
    few = reader(setting, "tokens", peers.OURS)
    times = take_turns(
        3,
        {
            "many": lambda: micros_each(open_reader, sample),
            "few": lambda: micros_each(few, list(setting.tokens)),
        },
    )
    name = f"{count:,} token records"
    yield Row(f"{name}: a read", times["many"], f"{len(arrays):,} records", times["few"], 1 / 2.5)
    yield Row(f"{name}: from start to first read", [first * 1e3], "limit", [1000], 1, "ms")
    yield Row(
        f"{name}: the daemon's heap",
        [max(heap, private_bytes(daemon.process.pid)) / 1e6],
        "limit",
        [64],
        1,
        "MB",
    )
    yield Row(f"{name}: hints for each", [table_bytes(daemon.process.pid) / count], "limit", [64], 1, "B")
    grown = max(in_workers(1, lambda _: growth)[0], 4096) / 1e3
    yield Row(f"{name}: a worker's growth over {count // 10:,} reads", [grown], "limit", [1000], 1, "kB")
    dataset.clear()
