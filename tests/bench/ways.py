"""The other ways in and out, each beside the plain code that reads or writes the same files."""

import csv
import itertools
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

import phonocache

from .harness import Row, seconds, take_turns
from .setting import Setting

Work = Callable[[], object]


def drain(items: Iterable[object]) -> None:
    deque(items, 0)


def lines_of(path: Path) -> Iterator[str]:
    with path.open() as file:
        yield from file


def compared(setting: Setting, count: int, work: str, ours: Work, peer_name: str, peer: Work) -> Row:
    def timed(contender: Work) -> float:
        setting.daemon.cli("flush", "imported", status=None)
        setting.empty_directory("exported")
        return seconds(contender) / count * 1e6

    times = take_turns(setting.scaled(3, 1), {ours: lambda: timed(ours), peer: lambda: timed(peer)})
    return Row(f"{work}, {count:,} rows", times[ours], peer_name, times[peer], 0)


def manifests(setting: Setting, count: int) -> Iterator[tuple[str, Work, str, Work]]:
    texts = itertools.islice(itertools.cycle(setting.texts.values()), count)
    rows = [{"id": f"u{i}", "text": text, "duration": len(text) / 16} for i, text in enumerate(texts)]
    table, objects = setting.root / "ways.csv", setting.root / "ways.jsonl"
    with table.open("w") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    objects.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    for path, name, read in (
        (table, "csv.DictReader", csv.DictReader),
        (objects, "json.loads", lambda lines: map(json.loads, lines)),
    ):
        yield (
            f"`read_manifest` of a {path.suffix}",
            lambda path=path: drain(phonocache.read_manifest(path)),
            name,
            lambda path=path, read=read: drain(read(lines_of(path))),
        )


def transfers(setting: Setting, count: int) -> Iterator[tuple[str, Work, str, Work]]:
    generator, cli, out = np.random.default_rng(0), setting.daemon.cli, setting.root / "exported"
    arrays = {f"u{i}": generator.standard_normal((10 + i % 40, 13), "float32") for i in range(count)}
    for suffix, save, name, load in [
        ("npy", np.save, "np.load", np.load),
        ("npz", np.savez, "np.load", lambda path: dict(np.load(path))),
        ("pt", lambda path, array: torch.save(torch.from_numpy(array), path), "torch.load", torch.load),
    ]:
        folder = setting.empty_directory("loose")
        for key, array in arrays.items():
            save(folder / f"{key}.{suffix}", array)
        yield (
            f"`import` of .{suffix} files",
            lambda folder=folder: cli("import", "imported", folder),
            f"{name}, storing nothing",
            lambda folder=folder, load=load: drain(map(load, folder.iterdir())),
        )

    def save_each() -> None:
        drain(np.save(out / key, array) for key, array in arrays.items())
        os.sync()

    def save_all() -> None:
        safetensors.numpy.save_file(arrays, out / "all")
        os.sync()

    setting.cache.dataset(name := f"ways{count}", {}).put_many(arrays)
    yield "`export` to a folder", lambda: cli("export", name, out), "np.save, synced", save_each
    for path in out / "a.safetensors", out / "a.ark", out / "a.pack":
        yield (
            f"`export` to a {path.suffix}",
            lambda path=path: cli("export", name, path),
            "safetensors, synced",
            save_all,
        )
    safetensors.numpy.save_file(arrays, whole := setting.root / "ways.safetensors")
    yield "`verify`", lambda: cli("verify", name), "reading the same bytes", whole.read_bytes


def ways_in_and_out(setting: Setting) -> Iterator[Row]:
    for count in setting.scaled([100, 100_000], [20]):
        for contest in itertools.chain(manifests(setting, count), transfers(setting, count)):
            yield compared(setting, count, *contest)
