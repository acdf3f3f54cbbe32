"""Timing in forked workers, and the rows of the report."""

import multiprocessing
import os
import random
import statistics
import time
import traceback
from typing import NamedTuple

FORK = multiprocessing.get_context("fork")


class Row(NamedTuple):
    """One target: `ours` against `peer`, each a list of samples. Less is better in both."""

    work: str
    ours: list
    peer_name: str
    peer: list
    target: float  # the least that the peer's figure over ours should be; 0 for none
    unit: str = "µs"

    @property
    def ratio(self):
        return statistics.median(self.peer) / statistics.median(self.ours)

    def markdown(self):
        cells = [self.work, spread(self.ours, self.unit), self.peer_name, spread(self.peer, self.unit)]
        verdict = "" if self.ratio >= self.target else ", **missed**"
        return (
            "| "
            + " | ".join(
                [*cells, f"{short(self.ratio)}×", f"{short(self.target)}×{verdict}" if self.target else ""]
            )
            + " |"
        )


def short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def spread(samples, unit):
    low, high = short(min(samples)), short(max(samples))
    return f"{short(statistics.median(samples))} {unit}" + (f" ({low}–{high})" if low != high else "")


def in_workers(count, prepare):
    """Fork workers, which each call `prepare(index)` and then, all together, what that gives. Give the results."""
    results, ready = FORK.SimpleQueue(), FORK.Barrier(count)

    def work(index):
        try:
            run = prepare(index)
            ready.wait()
            results.put(run())
            ready.wait()  # An exit is costly, and must not fall into the time of the others.
        except Exception:
            ready.abort()
            results.put(RuntimeError(traceback.format_exc()))

    workers = [FORK.Process(target=work, args=(index,)) for index in range(count)]
    for worker in workers:
        worker.start()
    gathered = [results.get() for _ in workers]
    for worker in workers:
        worker.join()
    for result in gathered:
        if isinstance(result, RuntimeError):
            raise result
    return gathered


def micros_each(open_reader, keys, workers=1, batch=None, share=False):
    """Wall time for a record, when new workers each go through `keys` shuffled, or with `share` through a part."""
    seed = random.random()

    def prepare(index):
        order = random.Random(seed if share else seed + index).sample(keys, len(keys))
        # Fresh strings in reading order, as a sampler makes them: the parent's would each cost a page fault.
        order = "\n".join(order[index::workers] if share else order).split("\n")
        items = [order[at : at + batch] for at in range(0, len(order), batch)] if batch else order
        read = open_reader()

        def run():
            start = time.perf_counter()
            for item in items:
                read(item)
            return start, time.perf_counter(), len(order)

        return run

    starts, ends, counts = zip(*in_workers(workers, prepare), strict=True)
    return (max(ends) - min(starts)) / sum(counts) * 1e6


def take_turns(rounds, contenders):
    """Call each contender once a round, in a new order each time, and give their samples by name."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            samples[name].append(contenders[name]())
    return samples


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def files_under(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def evict(directory):
    """Drop a directory's files from the page cache. Their inodes stay cached, which favours loose files."""
    os.sync()
    for path in files_under(directory):
        fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)
