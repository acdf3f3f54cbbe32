"""Crops, casts, packing, partners, corpora and transforms, each at its edges."""

import collections
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import phonocache
from phonocache.torch import Corpus, Field, Loader
from support.programs import flip_bit, wait_until

KEYS = [f"u{number:03}" for number in range(40)]
REALS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture
def clips(cache):
    dataset = cache.dataset("clips")
    dataset.put_many(
        (
            key,
            {
                "wave": np.arange(100 + 10 * number, dtype="i2"),
                "mel": np.ones((10 + number, 3), "f4"),
                "text": key,
            },
        )
        for number, key in enumerate(KEYS)
    )
    return dataset


def cast(cache, array, dtype):
    cache.dataset("d", allow_nonfinite=True)["k"] = array
    (batch,) = phonocache.Loader({"x": Field(cache.dataset("d"), dtype=dtype)}, batch_size=1, threads=0)
    return batch["x"][0]


def edge_values(dtype):
    powers = [
        sign * (2**bits + step)
        for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
        for sign in (1, -1)
        for step in (-1, 0, 1)
    ]
    if dtype.kind == "f":
        odd = [
            0.1,
            -0.9,
            6e-8,
            2.9e-8,
            1e-40,
            65519.9,
            65520,
            1 + 2**-11 + 2**-40,
            1e39,
            np.inf,
            np.nan,
            -0.0,
        ]
        return np.array([*map(float, powers), *odd]).astype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array(
        [each for each in [0, 1, *powers] if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max], dtype
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", REALS)
def test_a_cast_is_numpys_or_an_error_where_the_value_does_not_fit(cache, source):
    values = edge_values(np.dtype(source))
    for target in map(np.dtype, REALS):
        if target.kind in "iu":
            fits = [
                np.isfinite(each) and np.iinfo(target).min <= int(each) <= np.iinfo(target).max
                for each in values
            ]
        else:
            fits = np.isfinite(values.astype(target)) >= np.isfinite(values)
        good = np.tile(values[fits], 40)
        assert cast(cache, good, target).tobytes() == good.astype(target).tobytes()
        for value in values[~np.array(fits)]:
            with pytest.raises(phonocache.InvalidValueError, match=rf'key "k".*{target.name}, cannot hold'):
                cast(cache, np.array([0, value], source), target)


def test_half_floats_and_complex_numbers_are_cast(cache):
    halves = np.arange(0x7C01, dtype="u2").view("f2")
    assert cast(cache, halves, "f4").tobytes() == halves.astype("f4").tobytes()
    floats = np.random.default_rng(0).integers(0, 0x477FE000, 200_000).astype("u4").view("f4")
    assert cast(cache, floats, "f2").tobytes() == floats.astype("f2").tobytes()
    brains = cast(cache, floats, torch.bfloat16)
    bits = brains.view(torch.int16).numpy() if torch.is_tensor(brains) else brains
    assert bits.tobytes() == torch.from_numpy(floats).bfloat16().view(torch.int16).numpy().tobytes()
    assert cast(cache, torch.tensor([1.5, -3], dtype=torch.bfloat16), int).tolist() == [1, -3]
    assert cast(cache, np.array([1 + 2j, 0.1j]), "c8").tobytes() == np.array([1 + 2j, 0.1j], "c8").tobytes()


def test_crops_start_anywhere_that_they_fit(clips):
    fields = {"wave": Field(clips, "wave", hop=1), "mel": Field(clips, "mel", hop=10)}
    loader = Loader(fields, KEYS[:1], 1, crop=60, threads=0)
    starts = collections.Counter(int(batch["crop_starts"]) for _ in range(500) for batch in loader)
    assert (sorted(starts), min(starts.values()) > 60) == ([0, 10, 20, 30, 40], True)


@pytest.mark.parametrize("compress", [False, True])
def test_a_crop_reads_and_checks_its_own_blocks(daemon, cache, compress):
    dataset, wave = (
        cache.dataset("d", compress=compress),
        np.random.default_rng(0).integers(0, 256, 300_000).astype("i2"),
    )
    dataset["k"] = wave
    wait_until(
        lambda: (
            (dataset["k"] is not None and daemon.dataset("d")["direct_hits"])
            or phonocache._native.report_hits()
        )
    )
    loader = Loader({"wave": Field(dataset, hop=1)}, batch_size=1, crop=1000, shuffle=False)
    stored = wave.astype("u1") if compress else wave
    flip_bit(daemon.data_file(), stored[40_000 if compress else 5000 :][:40].tobytes())
    assert next(iter(loader))["wave"][0].tolist() == wave[:1000].tolist()
    flip_bit(daemon.data_file(), stored[500:540].tobytes())
    with pytest.raises(phonocache.CorruptError, match='"k"'):
        list(loader)


@pytest.mark.parametrize("shortest", [20, 600])
def test_packed_batches_fill_their_budget(cache, shortest):
    lengths = np.random.default_rng(0).integers(shortest, 2500, 3000)
    cache.dataset("d").put_many((str(number), np.ones(length, "u1")) for number, length in enumerate(lengths))
    loader = phonocache.Loader({"x": cache.dataset("d")}, max_tokens=8192, bucket_by="x", pack=True)
    for _ in range(3):
        batches = [batch["x_lengths"] for batch in loader]
        assert lengths.sum() / (8192 * len(batches)) > 0.98
        assert np.mean([each.std() for each in batches]) > 0.6 * lengths.std(), "rows are not sorted"


def test_length_range_includes_its_ends_and_says_what_it_leaves_out(clips, caplog):
    (batch,) = Loader({"mel": Field(clips, "mel")}, batch_size=99, length_range=(12, 14), shuffle=False)
    assert batch["keys"] == KEYS[2:5]
    assert "leaves out 37 of 40 keys, 2 too short and 35 too long" in caplog.text
    lengths = {"u001": 1.5, "never built": 99}
    (batch,) = Loader(
        {"mel": Field(clips, "mel", length=11)}, lengths, 9, lengths=lengths, length_range=(1, 2)
    )
    assert batch["keys"] == ["u001"]


def test_mappings_and_partners(cache, clips):
    cache.dataset("voices").put_many({"ann": np.zeros(4), "bo": np.ones(4)})
    speakers = {key: ["ann", "bo"][number % 2] for number, key in enumerate(KEYS)}
    fields = {
        "voice": Field(cache.dataset("voices"), key=speakers),
        "text": Field(clips, "text"),
        "name": speakers,
        "id": Field({"ann": 3, "bo": 4}, key=speakers, dtype=torch.int32),
        "seconds": dict.fromkeys(KEYS, 1) | {"u039": 2.5},
    }
    batch = next(iter(Loader(fields, batch_size=2, shuffle=False)))
    assert [batch["voice"][:, 0].tolist(), batch["text"], batch["name"]] == [[0, 1], KEYS[:2], ["ann", "bo"]]
    assert [(batch[name].tolist(), batch[name].dtype) for name in ("id", "seconds")] == [
        ([3, 4], torch.int32),
        ([1, 1], torch.float64),
    ]
    with pytest.raises(phonocache.MissingError, match="'speaker' lacks 39 of the 40 keys: 'u001'"):
        Loader({"text": Field(clips, "text"), "speaker": {"u000": 1}}, batch_size=2)
    for given, error in ("nobody", phonocache.MissingError), (3, phonocache.InvalidValueError):
        with pytest.raises(error, match=str(given)):
            list(Loader({"text": Field(clips, "text", key=lambda *_, given=given: given)}, KEYS, 2))


def test_fields_with_one_function_read_one_partner_and_its_error_comes_in_turn(clips):
    def other(key, generator):
        return "nobody" if key == "u030" else generator.choice(KEYS).item()

    numbers = {key: number for number, key in enumerate(KEYS)}
    fields = {
        "text": Field(clips, "text", key=other),
        "mel": Field(clips, "mel", key=other),
        "n": Field(numbers, key=other),
    }
    given = []
    with pytest.raises(phonocache.MissingError, match="field 'text' gave 'nobody' for 'u030'"):
        given.extend(Loader(fields, KEYS, 2, shuffle=False))
    assert len(given) == 15
    for batch in given:
        assert (
            list(map(numbers.get, batch["text"]))
            == batch["n"].tolist()
            == (batch["mel_lengths"] - 10).tolist()
        )


@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_partner_is_computed_by_its_own_key(cache, clips, is_drawn):
    speakers = {key: ["ann", "bo"][number % 2] for number, key in enumerate(KEYS)}

    @cache.memoize("total")
    def total():
        key = (lambda key, _: speakers[key]) if is_drawn else speakers
        voice = Field(cache.dataset("voices", {}), key=key, compute=lambda name: {"ann": 1, "bo": 2}[name])
        return sum(
            int(batch["voice"].sum())
            for batch in Loader({"text": Field(clips, "text"), "voice": voice}, KEYS, 8)
        )

    assert (total(), sorted(cache.dataset("voices", {}))) == (60, ["ann", "bo"])


def test_an_empty_corpus_changes_no_dtype(clips):
    fields = {"text": Field(clips, "text"), "id": dict.fromkeys(KEYS, 2**60 + 1)}
    batch = next(iter(Loader([Corpus(fields, []), Corpus(fields)], batch_size=1)))
    assert (batch["id"].tolist(), batch["corpus"].tolist()) == ([2**60 + 1], [1])


@pytest.mark.parametrize("hop", [5, 10, 20])
def test_a_hop_that_does_not_fit_the_lengths_is_warned_of(clips, caplog, hop):
    Loader({"wave": Field(clips, "wave", hop=1), "mel": Field(clips, "mel", hop=hop)}, batch_size=1, crop=60)
    assert ("may not be aligned" in caplog.text) == (hop != 10)


@pytest.mark.parametrize(
    ("field", "options", "complaint"),
    [
        ({}, {"crop": 10}, "crop needs a field with a hop"),
        ({"hop": 20}, {"crop": 10}, "crop=10 is less than one step"),
        ({"hop": 0}, {}, "hop of the field 'x'"),
        ({"length": 20}, {}, "length=20, but key 'u039' has length 49"),
        ({"length": 50, "multiple_of": 4}, {}, "no multiple_of=4"),
        ({"length": 50}, {"pack": True}, "with pack, length=50"),
        ({"multiple_of": 64}, {"max_tokens": 60}, "raise max_tokens"),
        ({"dtype": "U3"}, {}, "dtype='U3'"),
        ({"dtype": "c8"}, {}, "cannot be cast"),
        ({"dtype": "u2", "pad_value": -100}, {}, "pad_value -100 does not fit"),
        ({"field": "text", "dtype": int}, {}, "cannot be cast"),
        ({"field": "text", "mask": True}, {}, "has no arrays"),
        ({"key": "u001"}, {}, "key= of the field 'x'"),
        ({"key": min}, {"keys": KEYS, "bucket_by": "x"}, "a function as key="),
        ({"key": min}, {}, "give keys="),
        ({}, {"steps": 0}, "steps has to be"),
        ({}, {"steps": 5, "even": False}, "even=False"),
        ({}, {"length_range": (5, 1)}, "length_range is"),
        ({}, {"length_range": (1, 5)}, "leaves out all 40 keys"),
        ({}, {"transform": "augment"}, "transform has to be"),
        ({}, {"transform": lambda batch: batch}, r"function of \(batch, rng\)"),
        ({}, {"seed": None}, "^seed has to be"),
        ({}, {"process_group": object(), "rank": 0}, "not both"),
    ],
)
def test_options_that_do_not_combine_are_refused_by_name(clips, field, options, complaint):
    with pytest.raises(phonocache.InvalidValueError, match=complaint):
        Loader({"x": Field(clips, **{"field": "mel", **field})}, batch_size=4, **options)


@pytest.mark.parametrize(
    ("second", "complaint"),
    [
        (lambda clips: Corpus({"y": Field(clips, "mel")}), r"has the fields \['y'\]"),
        (lambda clips: Corpus({"x": Field(clips, "mel")}, weight=1), "every corpus needs a weight"),
        (lambda clips: Corpus({"x": Field(clips, "mel")}, 0.3), "weight= by name"),
        (lambda clips: Corpus({"x": Field(clips, "mel", pad_value=1)}), "another pad_value in corpus 1"),
        (
            lambda clips: Corpus({"x": Field(clips, "wave")}),
            r"int16 of shape \(T\) in corpus 1, but float32 of shape \(T, 3\)",
        ),
    ],
)
def test_corpora_that_cannot_share_a_batch_are_refused(clips, second, complaint):
    with pytest.raises(phonocache.InvalidValueError, match=complaint):
        Loader([Corpus({"x": Field(clips, "mel")}), second(clips)], batch_size=4)


def test_weights_are_shares_of_every_batch(clips):
    fields = {"mel": Field(clips, "mel")}
    corpora = [
        Corpus(fields, weight=5),
        Corpus(fields, KEYS[:9], 3),
        Corpus(fields, KEYS[:2], 0),
        Corpus(fields, KEYS[:7], 2),
    ]
    batches = list(Loader(corpora, batch_size=10, steps=300))
    counts = np.array([np.bincount(batch["corpus"], minlength=4) for batch in batches])
    assert (counts.sum(axis=0).tolist(), set(counts.sum(axis=1))) == (
        pytest.approx([1500, 900, 0, 600], abs=2),
        {10},
    )
    assert counts.std(axis=0).max() < 1


def test_a_transform_runs_ahead_on_other_threads_and_its_error_comes_in_turn(clips):
    threads, begun = set(), []

    def transform(batch, _):
        threads.add(threading.current_thread())
        begun.append(batch["keys"])
        return 1 / (KEYS.index(batch["keys"][0]) - 20)

    before = threading.active_count()
    batches = iter(Loader({"mel": Field(clips, "mel")}, batch_size=4, shuffle=False, transform=transform))
    given = [next(batches)]
    wait_until(lambda: len(begun) == 3)
    with pytest.raises(ZeroDivisionError):
        given.extend(batches)
    assert (given, threading.current_thread() in threads) == ([1 / (n - 20) for n in range(0, 20, 4)], False)
    wait_until(lambda: threading.active_count() == before)
    with pytest.raises(phonocache.InvalidValueError, match="has to return the batch"):
        list(Loader({"mel": Field(clips, "mel")}, batch_size=4, transform=lambda *_: None))


def test_a_transformed_pass_goes_on_after_a_fork(clips):
    def slowly(batch, generator):
        time.sleep(0.005)
        return batch["keys"], generator.random()

    whole, batches = (
        iter(Loader({"mel": Field(clips, "mel")}, batch_size=4, transform=slowly)) for _ in range(2)
    )
    expected = list(whole)
    next(batches)
    if not (child := os.fork()):
        try:
            os._exit(list(batches) != expected[1:])
        finally:
            os._exit(1)
    assert (list(batches), os.waitpid(child, 0)[1]) == (expected[1:], 0)


@pytest.mark.parametrize("options", [{"crop": 200}, {"pack": True}])
def test_memory_stays_flat_over_twenty_epochs(cache, options):
    def resident_mib():
        return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1024

    dataset = cache.dataset("d")
    dataset.put_many((str(number), np.ones((300 + number, 80), "f2")) for number in range(300))
    fields = {"x": Field(dataset, hop=1, dtype="f4", mask=True), "y": Field(dataset, key=lambda key, _: key)}
    corpora = [Corpus(fields, weight=2), Corpus(fields, weight=1)]
    loader, sizes = Loader(corpora, batch_size=8, transform=lambda batch, _: batch, **options), []
    for _ in range(23):
        collections.deque(loader, 0)
        sizes.append(resident_mib())
    assert sizes[-1] - sizes[2] < 40  # An epoch has 100 MiB, and the buffers grow to the largest batch.


def test_each_dataset_is_surveyed_once_for_all_its_fields(cache, monkeypatch):
    dataset, surveys, survey = cache.dataset("d"), [], phonocache._native.survey
    dataset.put_many((key, dict.fromkeys(range(200), np.ones(3))) for key in KEYS)
    monkeypatch.setattr(phonocache._native, "survey", lambda *given: surveys.append(1) or survey(*given))
    loader = Loader({f"f{number}": Field(cache.dataset("d"), number) for number in range(200)}, batch_size=40)
    assert (len(next(iter(loader))), len(surveys)) == (401, 1)
