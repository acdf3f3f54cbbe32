"""Cached features for a Hugging Face dataset that has the columns `id` and `path`.

python examples/hf_datasets.py WAV...
"""

import sys
import wave
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from numpy.typing import NDArray

import phonocache

Batch = dict[str, list[Any]]


def frame_energy(path: Path, hop: int) -> NDArray[np.float32]:
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    frames = samples[: len(samples) // hop * hop].reshape(-1, hop)
    return np.asarray(np.square(frames).mean(axis=1), np.float32)


def add_energy(cached: phonocache.Dataset, batch: Batch) -> Batch:
    paths = dict(zip(batch["id"], map(Path, batch["path"]), strict=True))
    energy = cached.get_or_compute_many(
        batch["id"],
        lambda missing: [frame_energy(paths[key], **cached.config) for key in missing],
        sources=[paths[key] for key in batch["id"]],
    )
    return {**batch, "energy": energy}


def with_energy(rows: datasets.Dataset, cached: phonocache.Dataset) -> datasets.Dataset:
    """Looks the features up as rows are read, so Arrow holds no copy and arrays keep their dtype."""
    return rows.with_transform(partial(add_energy, cached))


def count_frames(cached: phonocache.Dataset, batch: Batch) -> Batch:
    return {"frames": [len(energy) for energy in add_energy(cached, batch)["energy"]]}


def with_frames(rows: datasets.Dataset, cached: phonocache.Dataset, jobs: int) -> datasets.Dataset:
    """Fills the cache in parallel, and adds a column to sort or filter by."""
    # The hash by which `map` reuses its own files covers the pickled function, and not the audio.
    return rows.map(partial(count_frames, cached), batched=True, num_proc=jobs, load_from_cache_file=False)


if __name__ == "__main__":
    wavs = sys.argv[1:]
    energies = phonocache.connect().dataset("hf/energy", {"hop": 256})
    table = datasets.Dataset.from_dict({"id": [Path(wav).stem for wav in wavs], "path": wavs})
    for row in with_energy(with_frames(table, energies, jobs=2).sort("frames"), energies):
        print(row["id"], row["energy"].shape)
