"""Crops, packed batches and mixed corpora. Each peer has its better number of workers."""

import functools
import os
import random

import lmdb
import numpy as np
import soundfile
import torch

from phonocache.torch import Corpus, Field, Loader

from .compression import stored
from .epoch_peers import BATCH, Items
from .harness import Row, take_turns
from .loading import THREADS, better, micros_each

HOP, CROP, CROP_BATCH = 256, 8192, 16
FRAMES = CROP // HOP
BUDGET = 8192


def compare(setting, work, ours, peers):
    """`peers` has, by name, a function from the number of workers to a loader, and the speed that is wanted."""
    contenders = {"ours": functools.partial(micros_each, setting, ours)}
    for name, (make, _) in peers.items():
        for workers in (0, 2):
            contenders[name, workers] = functools.partial(
                micros_each, setting, functools.partial(make, workers)
            )
    times = take_turns(setting.scaled(5, 1), contenders)
    return [Row(work, times["ours"], *better(times, name), target) for name, (_, target) in peers.items()]


def data_loader(items, batch_size, collate, workers):
    return torch.utils.data.DataLoader(
        items, batch_size, True, num_workers=workers, persistent_workers=workers > 0, collate_fn=collate
    )


def stack(items):
    waves, mels = zip(*items, strict=True)
    return torch.from_numpy(np.stack(waves)).float(), torch.from_numpy(np.stack(mels))


def crops_of_files(folder, waves, mels):
    """It seeks in the WAV, and maps the mel."""
    for key, wave in waves.items():
        soundfile.write(folder / f"{key}.wav", wave, 22050)
        np.save(folder / f"{key}.npy", mels[key])

    def read(key):
        mel = np.load(f"{folder}/{key}.npy", mmap_mode="r")
        start = random.randrange(len(mel) - FRAMES + 1)
        return soundfile.read(f"{folder}/{key}.wav", CROP, start * HOP, dtype="int16")[0], mel[start:][
            :FRAMES
        ]

    return functools.partial(data_loader, Items(waves, read), CROP_BATCH, stack)


def crops_of_lmdb(folder, waves, mels):
    with (
        lmdb.open(str(folder), map_size=1 << 34) as environment,
        environment.begin(write=True) as transaction,
    ):
        for key in sorted(waves):
            transaction.put(f"{key}.mel".encode(), mels[key].tobytes(), append=True)
            transaction.put(f"{key}.wave".encode(), waves[key].tobytes(), append=True)

    @functools.cache
    def getter(_process):
        return lmdb.open(str(folder), readonly=True, lock=False).begin(buffers=True).get

    def read(key):
        get = getter(os.getpid())
        mel = np.frombuffer(get(f"{key}.mel".encode()), "float32").reshape(-1, 80)
        start = random.randrange(len(mel) - FRAMES + 1)
        return np.frombuffer(get(f"{key}.wave".encode()), "int16", CROP, 2 * start * HOP), mel[start:][
            :FRAMES
        ]

    return functools.partial(data_loader, Items(waves, read), CROP_BATCH, stack)


def crops(setting):
    generator = np.random.default_rng(0)
    mels = {key: np.resize(mel, (max(len(mel), FRAMES), 80)) for key, mel in setting.mels.items()}
    waves = {key: generator.integers(-9999, 9999, len(mel) * HOP, "int16") for key, mel in mels.items()}
    own_waves, own_mels = stored(setting, "cropped/wave", waves), stored(setting, "cropped/mel", mels)

    def ours():
        fields = {"wave": Field(own_waves(), hop=1, dtype=torch.float32), "mel": Field(own_mels(), hop=HOP)}
        return Loader(fields, batch_size=CROP_BATCH, crop=CROP, threads=THREADS)

    peers = {
        "`DataLoader` on WAV and `.npy` files": (
            crops_of_files(setting.empty_directory("wavs"), waves, mels),
            30,
        ),
        "`DataLoader` on py-lmdb, unchecked": (
            crops_of_lmdb(setting.empty_directory("crops"), waves, mels),
            1.5,
        ),
    }
    yield from compare(setting, "a crop of 8,192 samples with its mel", ours, peers)


def packing(setting):
    """One codec token for each frame. The peer's batches have as many rows as ours have on average."""
    from transformers import DataCollatorWithFlattening

    generator, folder = np.random.default_rng(0), setting.empty_directory("codes")
    codes = {key: generator.integers(0, 4096, len(mel), "uint16") for key, mel in setting.mels.items()}
    own = stored(setting, "codes", codes)
    for key, array in codes.items():
        np.save(folder / f"{key}.npy", array)

    def ours():
        fields = {"codes": Field(own(), dtype=torch.int64)}
        return Loader(fields, max_tokens=BUDGET, bucket_by="codes", pack=True, threads=THREADS)

    flatten = DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    items = Items(codes, lambda key: {"input_ids": np.load(f"{folder}/{key}.npy").tolist()})
    batch_count = len(ours())
    peer = functools.partial(
        data_loader, items, len(codes) // batch_count, lambda rows: (flatten(rows), range(len(rows)))
    )
    yield from compare(setting, "packed codec tokens", ours, {"`DataCollatorWithFlattening`": (peer, 10)})
    filled = [sum(map(len, codes.values())) / 1000]
    yield Row(
        "the budget of those batches", [batch_count * BUDGET / 1000], "what is filled", filled, 0.97, "k"
    )


def mixing(setting):
    keys = list(setting.mels)
    parts = np.array_split(keys, [len(keys) // 2, len(keys) * 5 // 6])
    whole = stored(setting, "mixed/all", setting.mels)
    thirds = [
        stored(setting, f"mixed/{number}", {key: setting.mels[key] for key in part.tolist()})
        for number, part in enumerate(parts)
    ]

    def one():
        return Loader({"mel": whole()}, batch_size=BATCH, threads=THREADS)

    def three():
        corpora = [
            Corpus({"mel": each()}, weight=weight)
            for each, weight in zip(thirds, (0.4, 0.3, 0.3), strict=True)
        ]
        return Loader(corpora, batch_size=BATCH, threads=THREADS)

    contenders = {make: functools.partial(micros_each, setting, make) for make in (one, three)}
    times = take_turns(setting.scaled(9, 1), contenders)
    yield Row("three weighted corpora", times[three], "one corpus", times[one], 1 / 1.1)
