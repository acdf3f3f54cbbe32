"""The stores that are compared. Each `store` fills one, and gives a function that opens a reader in a worker.

A reader returns an array that its caller owns. Stores of raw bytes are told the dtype and shape for nothing.
"""

import contextlib
import shutil
import subprocess
import time

import diskcache
import lmdb
import numpy as np
import pymemcache.client
import safetensors.numpy
import torch
import valkey

import phonocache
from support.programs import accepts, wait_until

OURS = "phonocache"


def from_bytes(arrays):
    first = next(iter(arrays.values()))
    dtype, shape = first.dtype, (-1, *first.shape[1:])
    if first.ndim == 1:
        return lambda data: np.frombuffer(data, dtype).copy()
    return lambda data: np.frombuffer(data, dtype).reshape(shape).copy()


@contextlib.contextmanager
def server(socket, *words):
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: accepts(socket))
            yield
        finally:
            process.kill()


def await_hints(dataset, keys):
    """Until a second epoch would be direct, as it is for a trainer that has done anything else meanwhile."""

    def socket_hits():
        return sum(entry["socket_hits"] for entry in dataset.cache.status()["datasets"])

    def is_direct():
        time.sleep(0.1)
        before = socket_hits()
        dataset.get_many(keys)
        return socket_hits() == before

    wait_until(is_direct)


def store_phonocache(setting, name, arrays):
    dataset = setting.cache.dataset(name)
    dataset.put_many(arrays)
    await_hints(dataset, list(arrays)[::50])

    def open_reader():
        own = phonocache.connect(setting.daemon.socket).dataset(name)
        return lambda key: own[key]

    return open_reader


def store_npy(setting, name, arrays):
    directory = setting.empty_directory(f"{name}.npy")
    for key, array in arrays.items():
        np.save(f"{directory}/{key}.npy", array)
    prefix = str(directory)
    return lambda: lambda key: np.load(f"{prefix}/{key}.npy")


def store_pt(setting, name, arrays):
    directory = str(setting.empty_directory(f"{name}.pt"))
    for key, array in arrays.items():
        torch.save(torch.from_numpy(array), f"{directory}/{key}.pt")
    return lambda: lambda key: torch.load(f"{directory}/{key}.pt", weights_only=True)


def store_safetensors(setting, name, arrays):
    """One file for all, opened once."""
    path = setting.root / f"{name}.safetensors"
    safetensors.numpy.save_file(arrays, path)

    def open_reader():
        file = safetensors.safe_open(path, "numpy")
        return lambda key: file.get_tensor(key)

    return open_reader


def store_diskcache(setting, name, arrays):
    directory, convert = setting.empty_directory(f"{name}.diskcache"), from_bytes(arrays)
    with diskcache.Cache(directory, eviction_policy="none") as cache, cache.transact():
        for key, array in arrays.items():
            cache[key] = array.tobytes()

    def open_reader():
        cache = diskcache.Cache(directory)
        return lambda key: convert(cache.get(key))

    return open_reader


def store_lmdb(setting, name, arrays):
    directory = str(setting.empty_directory(f"{name}.lmdb"))
    with lmdb.open(directory, map_size=1 << 34) as environment, environment.begin(write=True) as transaction:
        for key in sorted(arrays):
            transaction.put(key.encode(), arrays[key].tobytes(), append=True)
    first = next(iter(arrays.values()))
    dtype, frombuffer = first.dtype, np.frombuffer

    def open_reader():
        get = lmdb.open(directory, readonly=True, lock=False).begin(buffers=True).get
        if first.ndim == 1:
            return lambda key: frombuffer(get(key.encode()), dtype).copy()
        return lambda key: frombuffer(get(key.encode()), dtype).reshape(-1, 80).copy()

    return open_reader


def valkey_program():
    return shutil.which("valkey-server") or "redis-server"


def valkey_client(setting, name):
    client = valkey.Valkey(
        unix_socket_path=str(setting.root / f"{name}.valkey"), single_connection_client=True
    )
    client.ping()
    return client


def store_valkey(setting, name, arrays):
    socket, convert = setting.root / f"{name}.valkey", from_bytes(arrays)
    options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", setting.root]
    setting.enter_context(server(socket, valkey_program(), *options))
    with valkey_client(setting, name) as client:
        for key, array in arrays.items():
            client.set(key, array.tobytes())

    def open_reader():
        client = valkey_client(setting, name)
        return lambda key: convert(client.get(key))

    return open_reader


def store_memcached(setting, name, arrays):
    socket, convert = setting.root / f"{name}.memcached", from_bytes(arrays)
    setting.enter_context(server(socket, "memcached", "-s", socket, "-m", "2048", "-u", "root"))
    with contextlib.closing(pymemcache.client.Client(str(socket))) as client:
        for key, array in arrays.items():
            client.set(key, array.tobytes(), noreply=False)

    def open_reader():
        client = pymemcache.client.Client(str(socket))
        return lambda key: convert(client.get(key))

    return open_reader


STORES = {
    OURS: store_phonocache,
    "py-lmdb": store_lmdb,
    "safetensors": store_safetensors,
    "diskcache": store_diskcache,
    "memcached": store_memcached,
    "Valkey": store_valkey,
    "np.load": store_npy,
    "torch.load": store_pt,
}
