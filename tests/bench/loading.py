"""Shuffled epochs of padded tokens and mels: the loader against its peers, each at its better number of workers."""

import functools
import random
import statistics
import subprocess
import warnings

import numpy as np

import phonocache
from phonocache.torch import Loader
from support.programs import TOOLS

from . import peers
from .epoch_peers import BATCH, PEERS
from .harness import Row, evict, in_workers, seconds, take_turns

THREADS = 2
NPY = next(iter(PEERS))


@functools.cache
def corpus_of(setting):
    return {key: (setting.tokens[key], mel) for key, mel in setting.mels.items()}


@functools.cache
def peer_loader(setting, name):
    folder = setting.empty_directory(f"epoch {PEERS[name][0].__name__}")
    return folder, PEERS[name][0](str(folder), corpus_of(setting))


def own_loader(setting, daemon):
    cache = phonocache.connect(daemon.socket)
    for number, name in enumerate(("ids", "mel")):
        cache.dataset(f"loaded/{name}").put_many(
            (key, item[number]) for key, item in corpus_of(setting).items()
        )
        peers.await_hints(cache.dataset(f"loaded/{name}"), list(setting.mels))

    def make():
        cache = phonocache.connect(daemon.socket)
        return Loader(
            {name: cache.dataset(f"loaded/{name}") for name in ("ids", "mel")},
            batch_size=BATCH,
            threads=THREADS,
        )

    return make


def row_count(batch):
    return len(batch["keys"] if isinstance(batch, dict) else batch[1])


def micros_each(setting, make, warm_up=True):
    """In a new process. Without a first epoch to warm up, the making of the loader counts too."""

    def epoch(loader):
        assert 0 <= sum(map(row_count, loader)) - len(setting.mels) < BATCH

    def usual_epoch(loader):
        times = [seconds(lambda: epoch(loader))]
        while sum(times) < setting.scaled(0.4, 0):
            times.append(seconds(lambda: epoch(loader)))
        return statistics.median(times)

    def prepare(_):
        warnings.simplefilter("ignore")
        if not warm_up:
            return lambda: seconds(lambda: epoch(make()))
        epoch(loader := make())
        return lambda: usual_epoch(loader)

    return in_workers(1, prepare)[0] / len(setting.mels) * 1e6


def bare_loop(setting):
    folder, places = setting.empty_directory("bare"), []
    with (folder / "data").open("wb") as file:
        for item in corpus_of(setting).values():
            places.append([(file.tell(), file.write(array.tobytes())) for array in item])

    def run():
        order = random.sample(places, len(places)) + [[(0, 0)] * 2] * (-len(places) % BATCH)
        np.array(order, "uint64").reshape(-1, BATCH, 2, 2).swapaxes(1, 2).tofile(folder / "plan")
        words = [TOOLS / "bare_loop", folder / "data", folder / "plan", str(THREADS)]
        return float(subprocess.check_output(words)) / len(places) * 1e6

    return run


def better(times, name):
    workers = min((0, 2), key=lambda workers: statistics.median(times[name, workers]))
    return f"{name}, {workers or 'no'} workers", times[name, workers]


def loader(setting):
    contenders = {
        "ours": functools.partial(micros_each, setting, own_loader(setting, setting.daemon)),
        "bare": bare_loop(setting),
    }
    for name in PEERS:
        for workers in (0, 2):
            make = functools.partial(peer_loader(setting, name)[1], workers)
            contenders[name, workers] = functools.partial(micros_each, setting, make)
    times = take_turns(setting.scaled(3, 1), contenders)
    for name, (_, target) in PEERS.items():
        yield Row("`Loader`", times["ours"], *better(times, name), target)
    yield Row("`Loader`", times["ours"], "a bare C loop", times["bare"], 1 / 1.5)


def cold_loader(setting):
    """The daemon starts afresh too."""
    daemon = setting.new_daemon("cold loader")
    make, (folder, make_peer) = own_loader(setting, daemon), peer_loader(setting, NPY)

    def ours():
        daemon.stop()
        evict(daemon.directory)
        daemon.start()
        return micros_each(setting, make, warm_up=False)

    def files(workers):
        evict(folder)
        return micros_each(setting, functools.partial(make_peer, workers), warm_up=False)

    times = take_turns(
        setting.scaled(5, 1), {"ours": ours, **{(NPY, n): functools.partial(files, n) for n in (0, 2)}}
    )
    yield Row("`Loader`, cold page cache", times["ours"], *better(times, NPY), 2)
