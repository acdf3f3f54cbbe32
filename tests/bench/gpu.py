"""Measure how fast batches reach a GPU, and how busy a build keeps it: python -m bench.gpu [PART...]"""

import argparse
import contextlib
import functools
import itertools
import os
import sys
import tempfile
import time
import warnings
import wave
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
import torch
from spdl.pipeline import PipelineBuilder
from torch import nn

import phonocache
from phonocache.torch import Field, Loader
from support import features, gpu
from support.gpu import DEVICE
from support.programs import Daemon

from .harness import Row, seconds, take_turns

Batch = dict[str, Any]

HAS_GPU = not gpu.IS_REHEARSAL
CLIPS, ROUNDS, STRETCH = (8000, 3, 1.0) if HAS_GPU else (64, 1, 0.05)
BATCH, HOP, CROP, RATE = 32, 256, 32, 16000
CORES = len(os.sched_getaffinity(0))
WORKERS = min(CORES, 8)
# As long as LJSpeech's clips, which have 1 to 10 seconds.
FRAMES = {
    f"{n:06}": int(size) for n, size in enumerate(np.random.default_rng(0).beta(3, 1.7, CLIPS) * 768 + 96)
}
KEYS = list(FRAMES)


class Stores:
    """The same made-up clips in phonocache, in .npy files and in py-lmdb."""

    def __init__(self, root: Path, daemon: Daemon) -> None:
        self.root, self.daemon, self.cache = root, daemon, phonocache.connect(daemon.socket)
        mel, samples = (
            features.smooth(900),
            np.random.default_rng(0).integers(-9999, 9999, 900 * HOP, "int16"),
        )
        self.fields = {
            "ids": {key: np.arange(size // 6, dtype="int32") for key, size in FRAMES.items()},
            "mel": {key: mel[:size] for key, size in FRAMES.items()},
            "wave": {key: samples[: size * HOP] for key, size in FRAMES.items()},
        }

    def save(self, name: str) -> None:
        for key, value in self.fields[name].items():
            np.save(self.root / f"{key}.{name}.npy", value)
        os.sync()

    @functools.cached_property
    def datasets(self) -> dict[str, Any]:
        """The first use fills all three stores."""
        datasets = {name: self.cache.dataset(name, {}) for name in self.fields}
        datasets["rounded"] = self.cache.dataset("rounded", {}, tolerance=1 / 64)
        for name, dataset in datasets.items():
            dataset.put_many(self.fields.get(name, self.fields["mel"]).items())
        self.lmdb = lmdb.open(str(self.root / "lmdb"), map_size=1 << 34, lock=False)
        with self.lmdb.begin(write=True) as writing:
            for name, key in itertools.product(("ids", "mel"), KEYS):
                writing.put(f"{key}.{name}".encode(), self.fields[name][key].tobytes())
        for name in self.fields:
            self.save(name)
        return datasets

    def from_npy(self, key: str, name: str, mode: Any = None) -> Any:
        return np.load(self.root / f"{key}.{name}.npy", mmap_mode=mode)

    def from_lmdb(self, key: str, name: str) -> Any:
        like = self.fields[name][key]
        with self.lmdb.begin(buffers=True) as reading:
            return np.frombuffer(reading.get(f"{key}.{name}".encode()), like.dtype).reshape(like.shape)

    def loader(self, mel: str = "mel", **options: Any) -> Loader:
        return Loader({"ids": self.datasets["ids"], "mel": self.datasets[mel]}, batch_size=BATCH, **options)


def padded(arrays: list[Any], is_pinned: bool = False) -> torch.Tensor:
    shape = len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]
    batch = torch.empty(shape, dtype=getattr(torch, arrays[0].dtype.name), pin_memory=is_pinned)
    for row, array in zip(batch.numpy(), arrays, strict=True):
        row[: len(array)], row[len(array) :] = array, 0
    return batch


def gather(read: Callable[[str, str], Any], is_pinned: bool, keys: list[str]) -> Batch:
    return {name: padded([read(key, name) for key in keys], is_pinned) for name in ("ids", "mel")}


def endless(batches: Iterable[Batch]) -> Iterator[Batch]:
    while True:
        yield from batches


def data_loader(collate: Callable[[list[str]], Batch], workers: int = WORKERS) -> Iterator[Batch]:
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": HAS_GPU}
    yield from endless(torch.utils.data.DataLoader(KEYS, BATCH, True, collate_fn=collate, **options))


def spdl(stores: Stores) -> Iterator[Batch]:
    order = endless(torch.utils.data.DataLoader(KEYS, BATCH, True, collate_fn=list))
    builder = PipelineBuilder().add_source(order)
    builder.pipe(functools.partial(gather, stores.from_lmdb, HAS_GPU), concurrency=WORKERS).add_sink(WORKERS)
    pipeline = builder.build(num_threads=WORKERS)
    with pipeline.auto_stop():
        yield from pipeline


def on_gpu(batch: Batch) -> Batch:
    return {name: each.to(DEVICE, non_blocking=True) for name, each in batch.items() if name != "keys"}


def micros_a_clip(batches: Callable[[], Any], step: Callable[[Batch], object]) -> float:
    """Of the second of two stretches."""
    with contextlib.closing(batches()) as stream:
        for _ in range(2):
            start, clips = time.perf_counter(), 0
            while time.perf_counter() < start + STRETCH:
                step(batch := on_gpu(next(stream)))
                clips += len(batch["mel"])
            torch.get_device_module(DEVICE).synchronize()
            spent = time.perf_counter() - start
    return spent / clips * 1e6


def compare(work: str, ours: Batch, peers: Batch, step: Callable[[Batch], object] = len) -> Iterator[Row]:
    """The first of ours meets each peer, and the others meet the first peer."""
    timers = {name: functools.partial(micros_a_clip, make, step) for name, make in (ours | peers).items()}
    times, (best, *others) = take_turns(ROUNDS, timers), ours
    for name, peer in [*itertools.product([best], peers), *itertools.product(others, list(peers)[:1])]:
        yield Row(f"{work}, {CORES} cores: {name}", times[name], peer, times[peer], 0)


def feeding(stores: Stores, work: str, floor: Batch, step: Callable[[Batch], object] = len) -> Iterator[Row]:
    pinned = functools.partial(stores.loader, pin_memory=HAS_GPU, threads=WORKERS)
    ours = {
        f"`Loader`, pinned, {WORKERS} threads": lambda: endless(pinned()),
        "the same with a tolerance": lambda: endless(pinned("rounded")),
        "`Loader`, pinned, 1 thread": lambda: endless(pinned(threads=1)),
        "`Loader`, its defaults": lambda: endless(stores.loader()),
    }
    from_npy, from_lmdb = (
        functools.partial(gather, read, False) for read in (stores.from_npy, stores.from_lmdb)
    )
    peers = {
        "`DataLoader`, `.npy`": lambda: data_loader(from_npy),
        "`DataLoader`, py-lmdb": lambda: data_loader(from_lmdb),
        "the same without workers": lambda: data_loader(from_lmdb, 0),
        "SPDL, py-lmdb": lambda: spdl(stores),
        "one batch, again and again": lambda: endless([floor]),
    }
    return compare(work, ours, peers, step)


def puts(stores: Stores) -> Iterator[Row]:
    mels, names = stores.fields["mel"], map("put{}".format, itertools.count())

    def put(**options: Any) -> float:
        dataset = stores.cache.dataset(next(names), {}, **options)
        spent = seconds(lambda: (dataset.put_many(mels.items()), len(dataset)))
        stores.daemon.cli("flush", dataset.name)
        return spent

    ours = {"`put_many` of mels": put, "the same with a tolerance": lambda: put(tolerance=1 / 64)}
    times = take_turns(ROUNDS, {**ours, "npy": lambda: seconds(lambda: stores.save("mel"))})
    return (Row(name, times[name], "`np.save`, one `sync`", times["npy"], 0, "s") for name in ours)


def feed(stores: Stores) -> Iterator[Row]:
    return feeding(stores, "a clip onto the GPU", next(iter(stores.loader(pin_memory=HAS_GPU))))


def transformer(width: int, layers: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, max(width // 64, 2), 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, layers)


def train_step(model: nn.Module, optimizer: Any, batch: Batch) -> None:
    """On groups of four frames, and always as many, so that only the feeding differs."""
    mel = nn.functional.pad(batch["mel"], (0, 0, 0, 864 - batch["mel"].shape[1]))
    with torch.autocast(DEVICE, torch.bfloat16, enabled=HAS_GPU):
        loss = model(mel.unflatten(1, (-1, 4)).flatten(2)).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(stores: Stores) -> Iterator[Row]:
    for width, layers in [(256, 3), (512, 12)] if HAS_GPU else [(8, 1)]:
        model = nn.Sequential(nn.Linear(4 * 80, width), transformer(width, layers)).to(DEVICE)
        step = functools.partial(train_step, model, torch.optim.AdamW(model.parameters(), fused=HAS_GPU))
        floor = on_gpu(next(iter(stores.loader())))
        yield from feeding(stores, f"a clip in training {layers} layers of {width}", floor, step)


def crops(stores: Stores) -> Iterator[Row]:
    """A few frames and their samples, as a vocoder trains."""
    datasets = stores.datasets

    def crop(read: Callable[[str, str, int, int], Any], keys: list[str]) -> Batch:
        starts = {key: np.random.randint(FRAMES[key] - CROP) for key in keys}
        return {
            name: padded([read(key, name, at * step, (at + CROP) * step) for key, at in starts.items()])
            for name, step in (("mel", 1), ("wave", HOP))
        }

    sliced = functools.partial(crop, lambda key, name, a, b: datasets[name].get_slice(key, a, b))
    mapped = functools.partial(crop, lambda key, name, a, b: stores.from_npy(key, name, "r")[a:b])
    fields = {"mel": Field(datasets["mel"], hop=HOP), "wave": Field(datasets["wave"], hop=1)}
    ours = {
        "`DataLoader`, `get_slice`": lambda: data_loader(sliced),
        "the same without workers": lambda: data_loader(sliced, 0),
        "`Loader`": lambda: endless(
            Loader(fields, KEYS, BATCH, crop=CROP * HOP, pin_memory=HAS_GPU, threads=WORKERS)
        ),
    }
    return compare("a crop onto the GPU", ours, {"`DataLoader`, mapped `.npy`": lambda: data_loader(mapped)})


class Encoder:
    """Of wav2vec2-base's size, in bfloat16. It masks the padding, and gives states or their nearest units."""

    def __init__(self, output: str) -> None:
        torch.manual_seed(0)
        channels, width, layers = (512, 768, 12) if HAS_GPU else (4, 8, 1)
        sizes = zip([1] + [channels] * 6, [channels] * 6 + [width], [5] + [2] * 6, strict=True)
        steps = [layer for a, b, n in sizes for layer in (nn.Conv1d(a, b, n, n), nn.GELU())]
        parts = nn.Sequential(*steps), transformer(width, layers), nn.Linear(width, 500)
        self.parts, self.output = nn.ModuleList(parts).to(DEVICE, torch.bfloat16).eval(), output

    @torch.no_grad()
    def __call__(self, samples: list[Any]) -> list[Any]:
        front, body, units = self.parts
        frames = [len(each) // 320 for each in samples]
        batch = padded(samples, HAS_GPU).to(DEVICE, non_blocking=True).bfloat16()
        states = front(nn.functional.pad(batch, (0, -batch.shape[1] % RATE))[:, None]).mT
        mask = torch.arange(states.shape[1]) >= torch.tensor(frames)[:, None]
        states = body(states, src_key_padding_mask=mask.to(DEVICE))
        values = (units(states).argmax(-1).short() if self.output == "units" else states.half()).cpu()
        return [value[:count] for value, count in zip(values, frames, strict=True)]


def decode(audio: str) -> Batch:
    return {"samples": features.read_wave(audio)}


def by_hand(rows: list[Batch], output: str, is_saved: bool) -> None:
    """Threads read the next batch and save the last one."""
    rows, encoder = sorted(rows, key=lambda row: row["size"]), Encoder(output)
    batches = [[row["audio"] for row in rows[at : at + 2 * BATCH]] for at in range(0, len(rows), 2 * BATCH)]
    with ThreadPoolExecutor(4) as readers, ThreadPoolExecutor(2) as writers:
        ahead = readers.map(features.read_wave, batches[0])
        for paths, following in zip(batches, [*batches[1:], []], strict=True):
            samples, ahead = ahead, readers.map(features.read_wave, following)
            values = encoder(list(samples))
            writers.map(np.save, paths, [value.numpy() for value in values if is_saved])
    if is_saved:
        os.sync()


def extracting(stores: Stores, rows: list[Batch], output: str) -> dict[str, Callable[[], float]]:
    """Each starts CUDA and makes its model in a new process, and so pays for both."""

    def build() -> float:
        options = {"files": ["audio"], "load": decode, "length": "size", "batch_size": 2 * BATCH}
        start = time.perf_counter()
        built = stores.cache.build(
            output, rows, Encoder, {"output": output}, devices=[0], progress=False, **options
        )
        spent = time.perf_counter() - start
        assert built.computed == len(rows)
        stores.daemon.cli("flush", output)
        return spent

    def loop(is_saved: bool) -> float:
        child = torch.multiprocessing.get_context("fork").Process(
            target=by_hand, args=(rows, output, is_saved)
        )
        spent = seconds(lambda: (child.start(), child.join()))
        assert child.exitcode == 0
        return spent

    return {
        "build": build,
        "a loop that stores nothing": lambda: loop(False),
        "with `np.save`": lambda: loop(True),
    }


def extract(stores: Stores) -> Iterator[Row]:
    rows = []
    for key, samples in stores.fields["wave"].items():
        size = len(samples) * RATE // 22050
        rows.append({"id": key, "audio": str(stores.root / f"{key}.wav"), "size": size})
        with wave.open(rows[-1]["audio"], "wb") as file:
            file.setparams((1, 2, RATE, size, "NONE", ""))
            file.writeframes(samples[:size].tobytes())
    os.sync()
    for output in ("units", "states"):
        times = take_turns(ROUNDS, extracting(stores, rows, output))
        ours = times.pop("build")
        for peer, theirs in times.items():
            yield Row(f"`cache.build` of the {output} of {CLIPS:,} clips", ours, peer, theirs, 0, "s")


# `extract` forks users of CUDA, so it comes before the parts that start CUDA here.
PARTS = {part.__name__: part for part in (extract, puts, feed, crops, train)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"only some of: {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    if reason := gpu.why_absent():
        sys.exit(reason)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", ".*nested tensors")
    with tempfile.TemporaryDirectory(prefix="bench-") as root, contextlib.ExitStack() as stack:
        daemon = Daemon(Path(root, "cache")).start()
        stack.callback(daemon.stop)
        stores = Stores(Path(root), daemon)
        print("| work | phonocache | against | its figure | ratio | wanted |", "| --- " * 6 + "|", sep="\n")
        for name, part in PARTS.items():
            for row in part(stores) if name in chosen else ():
                print(row.markdown(), flush=True)
    print(f"\nOn {torch.cuda.get_device_name()}." if HAS_GPU else f"\n{gpu.REHEARSAL}")


if __name__ == "__main__":
    main()
