"""The loader's batches, and how a pass ends."""

import gc
import os
import pickle
import signal
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import phonocache
from phonocache.torch import Field, Loader
from support.programs import flip_bit, run, wait_until

KEYS = [f"u{number:03}" for number in range(50)]


def features(key, scale=1):
    number = int(key[1:])
    generator, frames = np.random.default_rng(number), 20 + number * 37 % 300
    return {
        "f0": generator.random(frames).astype("f2"),
        "mel": generator.random((80, frames), "f4") * scale,
        "speaker": number % 3,
        "text": f"text {number}",
        "words": ["a"] * (number % 3),
        "durations": [number, 1.5][: number % 3],
    }


def await_direct(dataset):
    def is_direct():
        before = sum(entry["socket_hits"] for entry in dataset.cache.status()["datasets"])
        dataset.get_many(KEYS)
        return before == sum(entry["socket_hits"] for entry in dataset.cache.status()["datasets"])

    wait_until(is_direct)


@pytest.fixture
def feats(cache):
    dataset = cache.dataset("feats", allow_empty=True)
    dataset.put_many((key, features(key)) for key in KEYS)
    await_direct(dataset)
    return dataset


@pytest.fixture
def mels(cache):
    dataset = cache.dataset("mels")
    dataset.put_many((key, features(key)["mel"].T) for key in KEYS)
    await_direct(dataset)
    return dataset


def keys_of(batches):
    return [key for batch in batches for key in batch["keys"]]


def threads():
    return len(os.listdir("/proc/self/task"))


@pytest.mark.parametrize(("count", "size"), [(0, 8), (1, 40), (3, 8)])
def test_batches_that_are_all_kept_equal_those_of_get_padded(either_path, feats, mels, count, size):
    feats, mels = either_path.dataset("feats"), either_path.dataset("mels")
    fields = {
        "frames": Field(mels, pad_value=3),
        "mel": Field(feats, "mel", pad_value=-11.5),
        "f0": Field(feats, "f0", axis=-1, pad_value=0.1),
        **{name: Field(feats, name) for name in ("speaker", "text", "words", "durations")},
    }
    loader = Loader(fields, batch_size=size, threads=count)
    batches = [*loader, *loader]
    del loader
    assert sorted(keys_of(batches)) == sorted(KEYS * 2)
    for batch in batches:
        keys, rows = batch["keys"], list(map(features, batch["keys"]))
        for name, (padded, lengths) in {
            "frames": mels.get_padded(keys, 3, as_tensor=True),
            "mel": feats.get_padded(keys, -11.5, 1, field="mel", as_tensor=True),
            "f0": feats.get_padded(keys, 0.1, field="f0", as_tensor=True),
        }.items():
            assert torch.equal(batch[name], padded)
            assert (batch[name].dtype, batch[f"{name}_lengths"].tolist()) == (padded.dtype, lengths.tolist())
        assert batch["speaker"].tolist() == [row["speaker"] for row in rows]
        assert "speaker_lengths" not in batch
        assert [batch[name] for name in ("text", "words")] == [
            [row[name] for row in rows] for name in ("text", "words")
        ]
        for padded, length, row in zip(batch["durations"], batch["durations_lengths"], rows, strict=True):
            assert padded.tolist() == row["durations"] + [0] * (len(padded) - length)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_padding_is_what_numpy_makes_of_the_number(cache, dtype):
    dataset = cache.dataset("d")
    dataset.put_many({"a": np.ones(1, dtype), "b": np.ones(2, dtype)})
    numbers = {
        "b": [1],
        "i": [-128, 127.0],
        "u": [np.iinfo(dtype).max if dtype[0] == "u" else 0],
        "c": [1 - 2j, 0.1],
    }
    for number in numbers.get(
        np.dtype(dtype).kind,
        [
            -11.5,
            0.1,
            2049,
            65519,
            1e-5,
            3e-8,
            -np.inf,
            np.nan,
            np.float32(7),
            *[2**63, -(10**20)] * (dtype != "f2"),
        ],
    ):
        (batch,) = phonocache.Loader({"x": Field(dataset, pad_value=number)}, batch_size=2, shuffle=False)
        assert type(batch["x"]) is np.ndarray
        assert batch["x"][0, 1:].tobytes() == np.array(number).astype(dtype).tobytes()


def test_odd_values(cache):
    dataset = cache.dataset("d", allow_empty=True)
    for number in range(3):
        dataset[str(number)] = {
            "bf16": torch.ones(number, 3000, dtype=torch.bfloat16),
            "scalar": np.float32(number),
            "flag": number > 0,
            "mixed": [0, 0.5, 2][number],
            "nested": (np.full(5000, number), None),
            "vector": np.full(4, number),
        }
    fields = {name: Field(dataset, name, pad_value=-1) for name in dataset["0"]}
    for _ in range(2):
        (batch,) = Loader(fields, batch_size=3, shuffle=False)
        assert (batch["bf16"].dtype, batch["bf16"][:, :, 0].tolist()) == (
            torch.bfloat16,
            [[-1, -1], [1, -1], [1, 1]],
        )
        assert [batch[name].tolist() for name in ("scalar", "flag", "mixed")] == [
            [0, 1, 2],
            [False, True, True],
            [0, 0.5, 2],
        ]
        assert [batch[name].dtype for name in ("scalar", "flag")] == [torch.float32, torch.bool]
        assert [int(array.sum()) for array, _ in batch["nested"]] == [0, 5000, 10000]
        assert batch["vector"].shape == (3, 4)


def test_a_record_is_read_once_for_all_its_fields(daemon, cache, feats):
    phonocache._native.report_hits()
    before = wait_until(lambda: (hits := daemon.dataset("feats")["hits"]) % len(KEYS) == 0 and hits)
    list(Loader({"mel": Field(feats, "mel"), "f0": Field(cache.dataset("feats"), "f0")}, batch_size=8))
    phonocache._native.report_hits()
    assert wait_until(lambda: daemon.dataset("feats")["hits"] - before) == len(KEYS)


@pytest.mark.parametrize(
    ("field", "options", "complaint"),
    [
        ({"field": "mell"}, {}, 'no such field as "mell".*"f0", "mel", "speaker"'),
        ({}, {}, 'is a dict.*"f0", "mel"'),
        ({"field": "mel", "axis": 0}, {}, 'key "u001".*axis 1 has length.*axis='),
        ({"field": "mel", "axis": 2}, {}, "no axis 2"),
        ({"field": "mel"}, {"max_tokens": 100}, "key 'u008' has length 316"),
        ({"field": "mel"}, {"bucket_by": "y"}, "the fields are 'x'"),
        ({"field": "text"}, {"bucket_by": "x"}, "no length"),
        ({"field": "mel"}, {"keys": KEYS, "lengths": [1]}, "each of the 50 keys"),
        ({"field": "mel"}, {"keys": "u001"}, "one text"),
        ({"field": "mel"}, {"num_replicas": 2, "rank": 2}, "rank 2"),
        ({"field": "mel", "pad_value": "0"}, {}, "number"),
    ],
)
def test_mistakes_are_named_when_the_loader_is_made(feats, field, options, complaint):
    with pytest.raises(phonocache.InvalidValueError, match=complaint):
        Loader({"x": Field(feats, **field)}, batch_size=4, **options)


def test_unlike_values_and_missing_keys_are_named_when_the_loader_is_made(cache, mels, caplog):
    with pytest.raises(phonocache.MissingError, match=r"lacks 7 of the 57 keys: 'v0', .* and more"):
        Loader({"mel": mels}, [*KEYS, *(f"v{number}" for number in range(7))], 4)
    with pytest.raises(phonocache.MissingError, match="'typo' has no keys"):
        Loader({"mel": cache.dataset("typo")}, batch_size=4)
    assert "has no keys" not in caplog.text
    mels["u030"] = np.ones((3, 80))
    with pytest.raises(phonocache.InvalidValueError, match=r'"u030": it is float64 .* float32'):
        Loader({"mel": mels}, batch_size=4)


@pytest.mark.parametrize("options", [{}, {"bucket_by": "mel", "max_tokens": 1000}])
def test_missing_values_are_computed_once_on_the_loops_thread(cache, options):
    calls = []

    def compute(key):
        calls.append((key, threading.current_thread()))
        return features(key)

    cold = cache.dataset("cold", {"a": 1}, allow_empty=True)
    loader = Loader(
        {"mel": Field(cold, "mel", compute=compute), "text": Field(cold, "text")}, KEYS, 1, **options
    )
    for batch in [*loader, *loader]:
        assert np.array_equal(batch["mel"][0], mel := features(batch["keys"][0])["mel"])
        assert batch["mel_lengths"].tolist() == [mel.shape[1]]
    assert sorted(calls) == [(key, threading.current_thread()) for key in KEYS]


def test_the_axis_of_alike_arrays_comes_from_the_other_records_or_is_asked_for(cache, feats, caplog):
    (batch,) = Loader({"mel": Field(feats, "mel")}, ["u001"], 1)
    assert (batch["mel_lengths"].tolist(), caplog.text) == ([57], "")
    crops = Field(cache.dataset("crops", {}), compute=lambda _: np.ones((80, 32)))
    with pytest.raises(phonocache.InvalidValueError, match=r"has the shape \(80, 32\)"):
        next(iter(Loader({"mel": crops}, KEYS, 1)))["mel_lengths"]


def test_a_field_has_one_dtype_in_all_batches(cache):
    dataset = cache.dataset("d")
    dataset.put_many({"a": (0, [1]), "b": (2.5, [0.5])})
    batches = Loader({"x": Field(dataset, 0), "y": Field(dataset, 1)}, batch_size=1)
    assert {batch[name].dtype for batch in batches for name in "xy"} == {torch.float64}
    dataset["a"] = np.float32(0), [1]
    with pytest.raises(phonocache.InvalidValueError, match='"a": it is float32'):
        list(batches)


def test_another_config_or_a_typo_is_named(cache, mels):
    with pytest.raises(phonocache.MissingError, match="under another config"):
        Loader({"mel": cache.dataset("mels", {"hop": 200})}, batch_size=4)
    with pytest.raises(phonocache.MissingError, match="Did you mean 'mels'"):
        Loader({"mel": cache.dataset("mel")}, KEYS, 4)


def test_computing_goes_on_without_the_daemon(daemon, cache):
    loader = Loader({"x": Field(cache.dataset("cold", {}), compute=lambda key: [int(key[1:])])}, KEYS, 8)
    daemon.stop()
    assert sorted(int(row) for batch in loader for row in batch["x"]) == list(range(50))


def test_errors_reach_the_loop_with_their_key(daemon, cache, mels):
    loader = Loader({"mel": mels}, batch_size=4, shuffle=False)
    flip_bit(daemon.data_file(), mels["u021"][-1].tobytes())
    given = []
    with pytest.raises(phonocache.CorruptError, match="u021"):
        given.extend(loader)
    assert keys_of(given) == KEYS[:20]
    del mels["u021"]
    with pytest.raises(phonocache.MissingError, match="u021"):
        list(loader)
    with pytest.raises(ZeroDivisionError):
        list(Loader({"mel": Field(mels, compute=lambda _: 1 / 0)}, KEYS, 4))


def test_no_batch_mixes_generations(cache):
    dataset, done = cache.dataset("d"), threading.Event()

    def fill(number):
        with dataset.rebuild() as fresh:
            fresh.put_many((key, (np.full(3000 + number, number), number)) for key in KEYS)

    def rebuild_often():
        for number in range(1, 12):
            fill(number)
        done.set()

    fill(0)
    loader, seen = Loader({"x": Field(dataset, 0), "n": Field(cache.dataset("d"), 1)}, batch_size=25), set()
    (thread := threading.Thread(target=rebuild_often)).start()
    while not done.is_set() or 11 not in seen:
        for batch in loader:
            (number,) = {*batch["x"].unique().tolist(), *batch["n"].tolist()}
            seen.add(number)
    thread.join()


def test_a_threads_warning_is_logged_by_the_loop(private_directory, caplog):
    dataset = phonocache.open(private_directory).dataset("d")
    dataset.put_many(dict.fromkeys(KEYS, 1))
    loader = Loader({"x": dataset}, batch_size=1)
    run("phonocache", "--dir", private_directory.rename(private_directory.with_name("moved")), "stop")
    with pytest.raises(phonocache.MissingError):
        list(loader)
    assert {record.thread for record in caplog.records} == {threading.get_ident()}


def test_a_restart_in_mid_epoch_loses_nothing(daemon, mels):
    batches = []
    for batch in Loader({"mel": mels}, batch_size=2):
        batches.append(batch)
        if len(batches) == 3:
            daemon.restart()
    assert sorted(keys_of(batches)) == KEYS


def test_an_abandoned_pass_leaves_no_thread(daemon, mels):
    before = threads()
    loader = Loader(
        {"mel": Field(phonocache.connect(daemon.socket, direct=False, timeout=1000).dataset("mels"))},
        batch_size=2,
    )
    batches = iter(loader)
    next(batches)
    assert threads() == before + 2
    daemon.process.send_signal(signal.SIGSTOP)
    del batches
    daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: threads() == before)
    assert sorted(keys_of(loader)) == KEYS


def test_ctrl_c_ends_a_wait_for_a_frozen_daemon(daemon, mels):
    loader = Loader(
        {"mel": phonocache.connect(daemon.socket, direct=False, timeout=1000).dataset("mels")}, batch_size=2
    )
    daemon.process.send_signal(signal.SIGSTOP)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            list(loader)
    finally:
        signal.signal(signal.SIGINT, handler)
        daemon.process.send_signal(signal.SIGCONT)
    assert sorted(keys_of(loader)) == KEYS


def test_a_pass_goes_on_in_both_processes_after_a_fork(mels, scratch):
    loader = phonocache.Loader({"mel": mels}, batch_size=2)
    batches = iter(loader)
    first = next(batches)
    if not (child := os.fork()):
        try:
            rest = keys_of(batches)
            del first
            (scratch / "child").write_text(" ".join([*rest, *keys_of(loader)]))
        finally:
            os._exit(0)
    rest = keys_of(batches)
    os.waitpid(child, 0)
    assert sorted(first["keys"] + rest) == KEYS
    assert (scratch / "child").read_text().split() == rest + keys_of(loader)


def test_a_loader_pickles_with_its_place(mels):
    loader = Loader({"mel": mels}, batch_size=8)
    list(loader)
    assert keys_of(pickle.loads(pickle.dumps(loader))) == keys_of(loader)


def test_buffers_are_used_again_and_memory_stays_flat(mels):
    def resident_mib():
        return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1024

    loader, addresses, sizes = Loader({"mel": mels}, KEYS * 10, 25), set(), []
    for _ in range(22):
        addresses.update(batch["mel"].data_ptr() for batch in loader)
        sizes.append(resident_mib())
    assert len(addresses) < 20
    assert sizes[-1] - sizes[1] < 10  # an epoch has 50 MiB


def test_keys_cost_no_python_objects(cache):
    dataset = cache.dataset("d")
    dataset.put_many(
        (f"a-long-name-of-a-speaker/{number}", [1] * (1 + number % 9)) for number in range(20_000)
    )
    gc.collect()
    tracemalloc.start()
    loader = Loader({"ids": dataset}, max_tokens=500, bucket_by="ids")
    next(iter(loader))
    blocks = len(tracemalloc.take_snapshot().traces)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (blocks < 2000, peak < 64 * 20_000) == (True, True)


def test_making_a_pinning_loader_leaves_cuda_alone(mels, monkeypatch, caplog):
    asked = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: asked.append(1))
    loader = Loader({"mel": mels}, KEYS, 2, pin_memory=True)
    assert (len(loader) > 0, asked) == (True, [])
    assert (len([*loader, *loader]), asked, caplog.text.count("is ignored")) == (2 * len(loader), [1], 1)


def test_batches_are_made_in_the_memory_that_torch_gives_for_pinning(mels, monkeypatch):
    """Without a GPU, plain tensors stand in for pinned ones."""
    rooms, empty = [], torch.empty
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    monkeypatch.setattr(
        torch, "empty", lambda size, dtype, pin_memory: rooms.append(empty(size, dtype=dtype)) or rooms[-1]
    )
    batches = list(Loader({"mel": mels}, KEYS * 2, 2, pin_memory=True))
    given = {room.untyped_storage().data_ptr() for room in rooms}
    assert sum(batch["mel"].untyped_storage().data_ptr() in given for batch in batches) > 25
    for batch in batches:
        assert torch.equal(batch["mel"], mels.get_padded(batch["keys"], as_tensor=True)[0])
