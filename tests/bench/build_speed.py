"""What a build adds to its function: for texts, short clips and large values, and when there is nothing to do."""

import functools
import os
import sys
import time

import datasets
import numpy as np
import soundfile

from phonocache.integrations.datasets import cached_map

from .harness import Row, in_workers, seconds, take_turns

TOKENIZER = """
import numpy as np

def tokens(text):
    return np.frombuffer(text.lower().encode(), np.uint8).astype(np.int32)

def column(row):
    return {"ids": tokens(row["text"])}
"""
SECONDS_A_BATCH, CLIPS_A_BATCH = 0.02, 64


def race(setting, count, contenders):
    """Each gives the seconds for `count` rows. A fork would make it copy each page of the rows as it reads them."""

    def micros(work):
        os.sync()
        return work() / count * 1e6

    timed = {work: functools.partial(micros, work) for work in contenders}
    return take_turns(setting.scaled(3, 1), timed)


def build(setting, name, rows, function, is_fresh=True, **options):
    if is_fresh:
        setting.daemon.cli("flush", name, status=None)
    start = time.perf_counter()
    result = setting.cache.build(name, rows, function, progress=False, **options)
    elapsed = time.perf_counter() - start
    assert (result.computed if is_fresh else result.unchanged) == len(rows)
    return elapsed


def token_builds(setting):
    texts, count = list(setting.texts.values()), setting.scaled(100_000, 100)
    # No two are equal, as a build would compute those once.
    rows = [{"id": f"LJ{i:08}", "text": f"{texts[i % len(texts)]} {i}"} for i in range(count)]
    folder = setting.empty_directory("tokenizer")
    (folder / "tokenizer.py").write_text(TOKENIZER)
    (folder / "rows.csv").write_text("".join(f"{row['id']}|{row['text']}\n" for row in rows))
    sys.path.append(str(folder))
    import tokenizer

    datasets.disable_progress_bars()
    datasets.Dataset.from_list(rows).save_to_disk(folder / "table")

    def mapped(run):
        table = datasets.load_from_disk(folder / "table")
        table.cleanup_cache_files()
        return seconds(lambda: run(table))

    def peer():
        return mapped(lambda table: table.map(tokenizer.column))

    def stand_in():
        setting.daemon.cli("flush", "mapped", status=None)
        options = {"cache": setting.cache, "progress": False}
        return mapped(lambda table: cached_map(table, tokenizer.column, "mapped", **options))

    def command():
        setting.daemon.cli("flush", "command", status=None)
        words = ["build", "command", folder / "rows.csv", "--python", f"{folder}/tokenizer.py:tokens"]
        return seconds(lambda: setting.daemon.cli(*words))

    def call(is_fresh=True):
        return build(setting, "transcripts", rows, tokenizer.tokens, is_fresh)

    times = race(setting, count, [peer, stand_in, command, call])
    for work, name, target in [
        (call, "cache.build", 2),
        (command, "build --python", 2),
        (stand_in, "cached_map", 1),
    ]:
        yield Row(
            f"`{name}`, {count:,} transcripts to tokens", times[work], "`datasets.map`", times[peer], target
        )
    (again,) = race(setting, count, [lambda: call(False)]).values()
    yield Row("the same `cache.build` again", again, "limit", [5], 1)


def short_clips(setting):
    """Of one to three seconds, at 16 kHz."""
    folder, generator = setting.root / "short", np.random.default_rng(0)
    paths = [folder / f"{i}.wav" for i in range(setting.scaled(12_800, 64))]
    if not folder.exists():
        folder.mkdir()
        for path in paths:
            soundfile.write(
                path, generator.integers(-3000, 3000, generator.integers(16_000, 48_000), "int16"), 16_000
            )
    return [{"id": path.stem, "audio": str(path), "size": path.stat().st_size} for path in paths]


def energy(audio):
    wave = soundfile.read(audio, dtype="float32")[0]
    return np.square(wave[: len(wave) // 160 * 160]).reshape(-1, 160).mean(1)


def clip_builds(setting):
    rows = short_clips(setting)

    def loop():
        return seconds(lambda: sum(len(energy(row["audio"])) for row in rows))

    def ours():
        setting.daemon.cli("flush", setting.cache._private_name(), status=None)  # the files' digests
        return build(setting, "energy", rows, energy, files=["audio"])

    def again():
        return build(setting, "energy", rows, energy, False, files=["audio"])

    def limit():
        return 5e-6 * len(rows) + 2 * seconds(lambda: sum(os.stat(row["audio"]).st_size for row in rows))

    times = race(setting, len(rows), [loop, ours]) | race(setting, len(rows), [again, limit])
    yield Row(
        f"`cache.build` of {len(rows):,} short clips",
        times[ours],
        "a loop that stores nothing",
        times[loop],
        0.8,
    )
    yield Row("the same again", times[again], "5 µs and two `stat`s", times[limit], 1)


def large_values(setting):
    count, frames = setting.scaled(2000, 8), np.random.default_rng(0).random((160, 768), "float32")
    rows = [{"id": f"clip{i}", "number": i} for i in range(count)]

    def states(number):
        return frames + number

    def files():
        folder = setting.empty_directory("large")
        os.sync()
        return seconds(
            lambda: ([np.save(folder / row["id"], states(row["number"])) for row in rows], os.sync())
        )

    def built():
        return build(setting, "large/built", rows, states)

    def put():
        dataset = setting.cache.dataset("large/put", {})
        dataset.clear()
        return seconds(lambda: dataset.put_many((row["id"], states(row["number"])) for row in rows))

    times = race(setting, count, [files, built, put])
    for work, name in [(built, "cache.build"), (put, "put_many")]:
        yield Row(f"`{name}` of 500 KB values", times[work], "np.save, and one `sync`", times[files], 1)
    setting.empty_directory("large")
    for name in ("large/built", "large/put"):
        setting.daemon.cli("flush", name)


def decode(audio):
    return {"wave": soundfile.read(audio, dtype="float32")[0]}


def sleeping_model(wave):
    """Each value holds the times at which its batch began and ended."""
    start = time.perf_counter()
    time.sleep(SECONDS_A_BATCH)
    times = np.array([start, start + SECONDS_A_BATCH])
    return [{"times": times, "units": np.arange(len(each) // 320)} for each in wave]


def busy_model(setting):
    rows = short_clips(setting)

    def run():
        options = {"files": ["audio"], "load": decode, "length": "size", "batch_size": CLIPS_A_BATCH}
        built = setting.cache.build(
            "busy", rows, sleeping_model, **options, allow_padding=True, progress=False
        )
        spans = np.unique([value["times"] for value in built.dataset.values()], axis=0)
        built.dataset.clear()
        return spans.max() - spans.min(), np.diff(spans).sum()

    whole, busy = zip(*(in_workers(1, lambda _: run)[0] for _ in range(setting.scaled(3, 1))), strict=True)
    work = f"`cache.build`, first batch to last, with a model that sleeps 20 ms for {CLIPS_A_BATCH} clips"
    yield Row(work, whole, "the model's own time", busy, 0.9, "s")
