"""Reading: single records against every peer, batches, hits of cached functions, slices, and a cold disk."""

import functools

import numpy as np
import torch

import phonocache

from . import peers
from .harness import Row, evict, files_under, in_workers, micros_each, take_turns
from .peers import OURS

BATCH = 32


@functools.cache
def reader(setting, workload, peer):
    """Fill a store on first use, and check that it gives back what went in."""
    arrays = getattr(setting, workload)
    open_reader, key = peers.STORES[peer](setting, workload, arrays), max(arrays)
    assert in_workers(1, lambda _: lambda: np.array_equal(open_reader()(key), arrays[key])) == [True], peer
    return open_reader


def compare(setting, keys, readers, **how):
    return take_turns(
        setting.rounds,
        {name: functools.partial(micros_each, each, list(keys), **how) for name, each in readers.items()},
    )


@functools.cache
def single_reads(setting, workload):
    return compare(
        setting, getattr(setting, workload), {peer: reader(setting, workload, peer) for peer in peers.STORES}
    )


def singles(setting):
    targets = {
        "tokens": {"py-lmdb": 1, "np.load": 20, "Valkey": 40},
        "mels": {"py-lmdb": 1 / 1.5, "np.load": 2, "Valkey": 5},
    }
    for workload, against in targets.items():
        times = single_reads(setting, workload)
        for peer, target in against.items():
            yield Row(f"`{workload}[key]`", times[OURS], peer, times[peer], target)


def batches(setting):
    reader(setting, "tokens", OURS), reader(setting, "tokens", "Valkey")
    open_lmdb, convert = reader(setting, "tokens", "py-lmdb"), peers.from_bytes(setting.tokens)

    def padded():
        tokens = phonocache.connect(setting.daemon.socket).dataset("tokens")
        return lambda keys: tokens.get_padded(keys, as_tensor=True)

    def pad_sequence():
        read, pad = open_lmdb(), torch.nn.utils.rnn.pad_sequence
        return lambda keys: pad([torch.from_numpy(read(key)) for key in keys], batch_first=True)

    def mget():
        client = peers.valkey_client(setting, "tokens")
        return lambda keys: [convert(data) for data in client.mget(keys)]

    def socket():
        return phonocache.connect(setting.daemon.socket, direct=False).dataset("tokens").get_many

    times = compare(
        setting, setting.tokens, {each: each for each in (padded, pad_sequence, mget, socket)}, batch=BATCH
    )
    yield Row(
        "`get_padded`, 32 token arrays", times[padded], "py-lmdb and `pad_sequence`", times[pad_sequence], 2
    )
    yield Row("`direct=False`, batches of 32 tokens", times[socket], "Valkey `MGET`", times[mget], 2)


def hits(setting):
    texts, tokens = setting.texts, setting.tokens
    by_text = {texts[key]: array for key, array in tokens.items()}
    sourced = setting.cache.dataset("sourced")
    sourced.put_many(tokens, sources=texts)

    @setting.cache.memoize("memoized", ignore=["by_text"])
    def tokenize(text):
        return by_text[text]

    for text in by_text:
        tokenize(text)
    peers.await_hints(sourced, list(tokens))
    peers.await_hints(tokenize.dataset, list(tokenize.dataset))
    readers = {
        "hit": lambda: lambda key: sourced.get_or_compute(key, lambda: tokens[key], source=texts[key]),
        "memoize": lambda: lambda key: tokenize(texts[key]),
        "np.load": reader(setting, "tokens", "np.load"),
    }
    times = compare(setting, tokens, readers)
    yield Row("`get_or_compute` hit, with a text source", times["hit"], "np.load", times["np.load"], 12)
    yield Row("`memoize` hit", times["memoize"], "np.load", times["np.load"], 15)


def slices(setting):
    large = setting.cache.dataset("large")
    large["k"] = np.ones((setting.scaled(312_500, 3000), 80), "float32")
    peers.await_hints(large, ["k"])
    starts = [str(start) for start in range(0, large.shapes(["k"])[0][0] - 100, 2999)]
    times = take_turns(
        setting.rounds,
        {
            "slice": lambda: micros_each(
                lambda: lambda at: large.get_slice("k", int(at), int(at) + 100), starts
            ),
            "whole": lambda: micros_each(lambda: lambda key: large[key], ["k"] * 3),
        },
    )
    yield Row("100 rows of a 100 MB record", times["slice"], "the whole record", times["whole"], 100)


def cold(setting):
    """The daemon starts afresh too, so its filling of the hints is in the time."""
    daemon, keys = setting.new_daemon("cold"), list(setting.mels)
    phonocache.connect(daemon.socket).dataset("mels").put_many(setting.mels)
    load = reader(setting, "mels", "np.load")

    def ours(method, batch):
        daemon.stop()
        evict(daemon.directory)
        daemon.start()
        return micros_each(
            lambda: getattr(phonocache.connect(daemon.socket).dataset("mels"), method), keys, batch=batch
        )

    def files():
        evict(setting.root / "mels.npy")
        return micros_each(load, keys)

    times = take_turns(
        setting.rounds,
        {1: lambda: ours("get", None), BATCH: lambda: ours("get_many", BATCH), "np.load": files},
    )
    yield Row("cold page cache, single mels", times[1], "np.load", times["np.load"], 1)
    yield Row("cold page cache, batches of 32 mels", times[BATCH], "np.load", times["np.load"], 1.5)


def disk(setting):
    def occupied(directory):
        return [sum(path.stat().st_blocks for path in files_under(directory)) * 512 / 1e6]

    used = {}
    for workload in ("tokens", "mels"):
        daemon = setting.new_daemon(f"disk-{workload}")
        phonocache.connect(daemon.socket).dataset(workload).put_many(getattr(setting, workload))
        used[workload] = occupied(daemon.directory)
    reader(setting, "tokens", "np.load")
    payload = sum(array.nbytes for array in setting.mels.values()) / 1e6
    yield Row("disk use, mels", used["mels"], "the arrays' bytes", [payload], 1 / 1.1, "MB")
    yield Row(
        "disk use, tokens", used["tokens"], "`.npy` files", occupied(setting.root / "tokens.npy"), 3, "MB"
    )
