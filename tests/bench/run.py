"""Time one shuffled epoch in a newly forked worker, for phonocache and for one .npy file per record."""

import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import phonocache

RECORDS, ROUNDS = 13_100, 7


def epoch(read, keys, results):
    start = time.perf_counter()
    for key in keys:
        read(key)
    results.put((time.perf_counter() - start) / len(keys) * 1e6)


def main(directory):
    generator = np.random.default_rng(0)
    arrays = {
        f"LJ{i:05}": generator.integers(0, 178, generator.integers(15, 193), "int32") for i in range(RECORDS)
    }
    tokens = phonocache.open(directory).dataset("tokens")
    tokens.put_many(arrays)
    for key, array in arrays.items():
        np.save(f"{directory}/{key}.npy", array)
    readers = {
        "tokens[key]": lambda key: tokens[key],
        "np.load": lambda key: np.load(f"{directory}/{key}.npy"),
    }
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    times = {name: [] for name in readers}
    for _ in range(ROUNDS):
        keys = random.sample(list(arrays), RECORDS)
        for name, read in readers.items():
            worker = context.Process(target=epoch, args=(read, keys, results))
            worker.start()
            times[name].append(results.get())
            worker.join()
    for name, rounds in times.items():
        ratio = statistics.median(times["np.load"]) / statistics.median(rounds)
        spread = f"{min(rounds):.2f} to {max(rounds):.2f}"
        print(f"{name:12} {statistics.median(rounds):7.2f} µs ({spread}) {ratio:5.1f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
        subprocess.run([Path(sys.executable).with_name("phonocache"), "--dir", scratch, "stop"], check=True)
