"""What it costs to follow a function: its first call in a process, its misses, and its hits."""

import functools
import itertools
import os

import numpy as np
import torch

from phonocache.torch import CachedDataset

from . import peers
from .harness import Row, in_workers, micros_each, seconds, take_turns
from .reads import compare
from .writes import load_or_save

RELEASED_HIT = 20.3  # how many times faster than np.load a memoized hit was in release 0.1.0
MISSES = 3000
SYMBOLS = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyz ")}


def clean(text):
    return text.lower()


def spell(text):
    return np.array([SYMBOLS[letter] for letter in clean(text) if letter in SYMBOLS])


def first_call(setting, function, argument):
    """In ms, of a hit in a new process. The parent never calls the function, as it would keep what it has read."""

    def in_a_worker():
        def prepare(_):
            return lambda: seconds(lambda: setting.cache.memoize(function.__name__)(function)(argument)) * 1e3

        return in_workers(1, prepare)[0]

    in_a_worker()
    return [in_a_worker() for _ in range(setting.rounds)]


def first_calls(setting):
    import transformers

    torch.manual_seed(0)
    layers = setting.scaled(12, 1)
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=layers)).eval()

    def embed(samples):
        with torch.no_grad():
            return model(torch.ones(1, samples)).last_hidden_state

    yield Row("first call of a small function", first_call(setting, spell, "Hello"), "limit", [20], 1, "ms")
    yield Row("first call with wav2vec2-base", first_call(setting, embed, 4000), "limit", [500], 1, "ms")


def file_hits(setting):
    folder, keys = str(setting.empty_directory("clips")), list(setting.mels)
    for key in keys:
        np.save(f"{folder}/{key}.npy", setting.tokens[key])

    @setting.cache.memoize("opened")
    def opened(key):
        return np.load(f"{folder}/{key}.npy")

    for key in keys:
        opened(key)
    peers.await_hints(opened.dataset, keys)
    readers = {
        "hit": opened,
        "np.load": lambda key: np.load(f"{folder}/{key}.npy"),
        "stat": lambda key: os.stat(f"{folder}/{key}.npy"),
    }
    times = compare(setting, keys, {name: lambda read=read: read for name, read in readers.items()})
    allowed = [
        1.3 * load / RELEASED_HIT + stat for load, stat in zip(times["np.load"], times["stat"], strict=True)
    ]
    yield Row("`memoize` hit that read a file", times["hit"], "1.3 hits of 0.1.0, and a `stat`", allowed, 1)


class Texts:
    def __init__(self, texts):
        self.texts = texts

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return measure(self.texts[index])


def measure(text):
    """It costs next to nothing, so that the cache's own time shows."""
    return [len(text), 1, 2]


def ways_in(setting):
    texts = {str(index): f"{index} {text}" for index, text in enumerate(setting.texts.values())}
    keys, names = list(texts), map("way{}".format, itertools.count())

    def open_ways():
        """Each has made its first call, which has its own rows."""
        memoized = setting.cache.memoize(next(names))(measure)
        items = CachedDataset(Texts(list(texts.values())), setting.cache.dataset(next(names), {}))
        memoized(texts["0"]), items[0]
        ways = {"`memoize`": lambda key: memoized(texts[key]), "`CachedDataset`": lambda key: items[int(key)]}
        return ways, [memoized.dataset, items.cached]

    def miss(name):
        ways, datasets = open_ways()
        micros = micros_each(lambda: ways[name], keys[:MISSES])
        for dataset in datasets:
            dataset.clear()
        return micros

    def files():
        folder = str(setting.empty_directory("missed"))
        return micros_each(
            lambda: lambda key: load_or_save(f"{folder}/{key}.npy", lambda: measure(key)), keys[:MISSES]
        )

    ways, datasets = open_ways()
    times = take_turns(
        setting.rounds, {"files": files, **{name: functools.partial(miss, name) for name in ways}}
    )
    for name, read in ways.items():
        yield Row(f"{name} miss", times[name], "np.load, else np.save", times["files"], 1)
        list(map(read, keys))
    for dataset in datasets:
        peers.await_hints(dataset, list(dataset))
    times = compare(setting, keys, {name: lambda read=read: read for name, read in ways.items()})
    yield Row("`CachedDataset` hit", times["`CachedDataset`"], "`memoize` hit", times["`memoize`"], 0.5)
