"""What it costs a reader to check a build."""

import os

import numpy as np

import phonocache

from .harness import Row, in_workers, seconds, take_turns


def size_of(audio):
    return np.full(3, os.path.getsize(audio))


def checked_rows(setting):
    folder, count = setting.empty_directory("checked"), setting.scaled(100_000, 100)
    rows = [{"key": f"clip{n}", "audio": f"{folder}/clip{n}.wav"} for n in range(count)]
    for row in rows:
        with open(row["audio"], "w") as file:
            file.write(row["key"])

    def in_a_new_job(work):
        """A process checks each file once, so the parent never opens the dataset."""
        return lambda: in_workers(1, lambda _: lambda: seconds(work) * 1e3)[0]

    def build():
        setting.cache.build("checked", rows, size_of, files=["audio"], jobs=2, progress=False)

    def make_loader():
        phonocache.Loader({"size": setting.cache.dataset("checked")}, batch_size=32)

    def stat_all():
        for row in rows:
            os.stat(row["audio"])

    in_a_new_job(build)()
    times = take_turns(setting.rounds, {"loader": in_a_new_job(make_loader), "stat": in_a_new_job(stat_all)})
    yield Row(
        f"a `Loader` on {count:,} rows with a file each",
        times["loader"],
        "a loop of `os.stat`",
        times["stat"],
        0.5,
        "ms",
    )
