"""`compress` and `tolerance`: what comes back, through every way of reading."""

import pickle

import numpy as np
import pytest
import torch

import phonocache
from phonocache.torch import CachedDataset
from support.features import log_bands, read_wave, smooth
from support.programs import wait_until

FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
OTHERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
ANYTHING = {"allow_empty": True, "allow_nonfinite": True}
SHAPES = [
    (),
    (0,),
    (1,),
    (7,),
    (300,),
    (3, 0, 2),
    (900, 80),
    (80, 900),
    (1, 70_001),
    (40_000, 1),
    (3, 50, 101),
]


def ratio(cache, name):
    (entry,) = (each for each in cache.status()["datasets"] if each["name"] == name)
    return entry["uncompressed_bytes"] / entry["bytes"]


def raw(value):
    if isinstance(value, torch.Tensor):
        return str(value.dtype), tuple(value.shape), value.reshape(-1).view(torch.int16).numpy().tobytes()
    return str(value.dtype), value.shape, value.tobytes()


def parts(value):
    """Wide enough for every difference to be exact."""
    if isinstance(value, torch.Tensor):
        value = value.float().numpy()
    return value.astype(np.clongdouble if value.dtype.kind == "c" else np.longdouble)


def floats(generator, dtype, shape, tolerance):
    size = int(np.prod(shape))
    limits = torch.finfo(getattr(torch, dtype))
    edges = [limits.max, -limits.max, limits.tiny, limits.tiny / 8, 0.0, -0.0, np.nan, np.inf, -np.inf]

    def draw():
        walk = np.cumsum(generator.normal(size=size))
        numbers = [
            walk * tolerance * 10 ** generator.uniform(-2, 9),
            walk + 10 ** generator.uniform(0, 20),
            generator.normal(size=size) * 10 ** generator.uniform(-45, 45, size),
            np.full(size, generator.choice([*edges, -11.5129])),
            (np.round(walk) * 2 + 1) * tolerance,  # halfway between two steps
        ][generator.integers(5)]
        chosen = generator.random(size) < generator.choice([0, 0.001, 0.4])
        return np.where(chosen, generator.choice(edges, size), numbers).reshape(shape)

    if dtype == "bfloat16":
        return torch.from_numpy(draw()).bfloat16()
    with np.errstate(all="ignore"):
        array = draw().astype(dtype)
        if array.dtype.kind == "c":
            array.imag = draw()
    return array


def integers(generator, dtype, shape):
    size = int(np.prod(shape))
    spread = 2 ** int(generator.choice([0, 1, 8, 9, 16, 17, 32, 33, 64]))
    offsets = generator.integers(0, spread, size, "uint64")
    numbers = np.sort(offsets) if generator.random() < 0.5 else offsets
    base = np.uint64(generator.choice(np.array([0, 2**64 - 100, 2**63 - 3, 2**31 - 3, 120], "uint64")))
    return (numbers % 2 if dtype == "bool" else numbers + base).astype(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("tolerance", [1e-310, 1e-40, 1e-7, 4e-5, 1 / 64, 0.02, 3, 1e5, 1e300])
def test_no_float_is_off_by_more_than_the_tolerance(cache, dtype, tolerance):
    generator = np.random.default_rng([FLOATS.index(dtype), *np.frombuffer(np.float64(tolerance), "uint32")])
    dataset = cache.dataset("d", tolerance=tolerance, **ANYTHING)
    with np.errstate(all="ignore"):
        values = {str(i): floats(generator, dtype, shape, tolerance) for i, shape in enumerate(SHAPES * 2)}
        missed = dataset.get_or_compute_many(list(values), lambda keys: [values[key] for key in keys])
        dataset.put_many((f"again {key}", value) for key, value in zip(values, missed, strict=True))
        for (key, value), first in zip(values.items(), missed, strict=True):
            assert raw(first) == raw(dataset[key]) == raw(dataset[f"again {key}"])
            assert raw(first)[:2] == raw(value)[:2]
            given, got = parts(value), parts(first)
            finite = np.isfinite(given)
            assert (np.abs(got - given)[finite] <= tolerance).all()
            for a, b in [(given.real, got.real), (given.imag, got.imag)]:
                assert np.array_equal(a[~np.isfinite(a)], b[~np.isfinite(a)], equal_nan=True)


@pytest.mark.parametrize("dtype", OTHERS + FLOATS)
def test_all_else_comes_back_bit_for_bit(cache, dtype):
    generator = np.random.default_rng((OTHERS + FLOATS).index(dtype))
    dataset = cache.dataset("d", **ANYTHING, **{"compress": True} if dtype in FLOATS else {"tolerance": 100})
    values = {
        str(i): floats(generator, dtype, shape, 1) if dtype in FLOATS else integers(generator, dtype, shape)
        for i, shape in enumerate(SHAPES * 4)
    }
    dataset.put_many(values)
    assert list(map(raw, dataset.get_many(values))) == list(map(raw, values.values()))
    assert ratio(cache, "d") > 1.05


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_of_many_arrays(cache, seed):
    generator = np.random.default_rng(seed)
    arrays = [
        integers(generator, generator.choice(OTHERS), SHAPES[generator.integers(len(SHAPES))])
        for _ in range(40)
    ]
    exact = {"seconds": 1.2345, "list": [0.1234], "scalar": np.float32(0.1234), "text": "a", "bytes": b"b"}
    dataset = cache.dataset("d", tolerance=0.5, **ANYTHING)
    dataset["k"] = {"mel": smooth(700), "arrays": arrays, **exact, "last": np.zeros(0)}
    value = dataset["k"]
    assert list(map(raw, value["arrays"])) == list(map(raw, arrays))
    assert {name: value[name] for name in exact} == exact
    assert np.array_equal(value["mel"], np.round(smooth(700)))


@pytest.mark.parametrize("time_axis", [0, 1])
def test_speech_shrinks_whichever_axis_is_time(cache, data, time_axis):
    dataset = cache.dataset("d", tolerance=1 / 64)
    for path in data.glob("ljspeech/wavs/*.wav"):
        dataset[path.stem] = np.moveaxis(log_bands(read_wave(path)), 0, time_axis)
    assert ratio(cache, "d") > 4


def test_integers_shrink_to_their_width_and_noise_is_stored_as_it_is(cache, daemon):
    generator = np.random.default_rng(0)
    cache.dataset("noise", compress=True)["k"] = generator.integers(0, 256, 16_000, "uint8")
    assert ratio(cache, "noise") == 1
    assert "format 1" in (daemon.directory / "phonocache.format").read_text()
    cache.dataset("ids", compress=True).put_many(
        (str(i), generator.integers(900, 1100, 200)) for i in range(2000)
    )
    assert ratio(cache, "ids") > 3
    assert "format 2" in (daemon.directory / "phonocache.format").read_text()


@pytest.mark.parametrize("time_axis", [0, 1])
def test_every_way_of_reading(either_path, time_axis):
    dataset = either_path.dataset("d", tolerance=1 / 64)
    # The last is so small when it is stored that the table has a copy, and yet has several blocks.
    flat = np.repeat(np.arange(9, dtype="float32"), 8000).reshape(-1, 80)
    mels = [np.moveaxis(mel, 0, time_axis) for mel in (smooth(3), smooth(500), smooth(2100), flat)]
    keys = list("abcd")
    dataset.put_many(
        {key: {"ids": np.arange(len(mel) * 9), "mel": mel} for key, mel in zip(keys, mels, strict=True)}
    )
    alone = either_path.dataset("alone", tolerance=1 / 64)
    alone.put_many(zip(keys, mels, strict=True))
    small = either_path.dataset("small", tolerance=1 / 64)
    small["d"] = mels[-1]
    expected = [np.round(mel * 32) / 32 for mel in mels]
    padded = np.zeros((4, 2100, 80), "float32")
    for row, mel in zip(padded, expected, strict=True):
        row[: mel.shape[time_axis]] = np.moveaxis(mel, time_axis, 0)
    padded = np.moveaxis(padded, 1, time_axis + 1)

    def is_direct():
        assert dataset.shapes(keys, field="mel") == [mel.shape for mel in mels]
        assert np.array_equal(dataset.get_padded(keys, axis=time_axis, field="mel")[0], padded)
        for axis, start, stop in [(0, 1, 3), (0, 70, 900), (0, -5, 10**6), (1, 40, 42), (1, 5, 5)]:
            for key, mel in zip(keys, expected, strict=True):
                wanted = mel[(slice(None),) * axis + (slice(start, stop),)]
                assert np.array_equal(dataset.get_slice(key, start, stop, axis, field="mel"), wanted)
            assert np.array_equal(small.get_slice("d", start, stop, axis), wanted)
        fields = {
            "mel": phonocache.Field(dataset, "mel"),
            "ids": phonocache.Field(dataset, "ids"),
            "alone": alone,
        }
        (batch,) = phonocache.Loader(fields, keys, batch_size=4, shuffle=False)
        assert np.array_equal(batch["mel"], padded)
        assert np.array_equal(batch["alone"], padded)
        assert batch["ids"][1, : batch["ids_lengths"][1]].tolist() == list(range(len(mels[1]) * 9))
        listed = either_path.status()["datasets"]
        return not either_path._direct or all(entry["direct_hits"] > 30 for entry in listed)

    wait_until(is_direct)


def test_the_tolerance_counts_in_the_fingerprint_and_compress_does_not(cache):
    for config in (None, {"hop": 256}, [1]):
        plain, compressed, zero, coarse, fine = (
            cache.dataset("d", config or {}, **options)
            for options in ({}, {"compress": True}, {"tolerance": 0}, {"tolerance": 1}, {"tolerance": 0.5})
        )
        assert plain == compressed == zero
        assert len({plain.fingerprint, coarse.fingerprint, fine.fingerprint}) == 3
        assert (plain.tolerance, coarse.tolerance) == (None, 1)


def test_every_handle_on_a_variant_keeps_to_its_tolerance(cache):
    first = cache.dataset("d", tolerance=0.5)
    first["k"] = smooth(9)
    address = f"d@{first.fingerprint}"
    assert cache.dataset("d").tolerance == 0.5
    for other in (
        cache.dataset(address),
        cache.dataset(address, tolerance=0.5),
        pickle.loads(pickle.dumps(first)),
    ):
        with other.rebuild() as fresh:
            fresh["a"] = smooth(9)
        other["b"] = smooth(9)
        assert all(np.array_equal(value, np.round(smooth(9))) for value in first.get_many(["a", "b"]))
    with pytest.raises(phonocache.InvalidValueError, match=r"tolerance is 0\.5, not 2"):
        cache.dataset(address, tolerance=2)


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf"), "0.1", True])
def test_an_unfit_tolerance(cache, tolerance):
    with pytest.raises(phonocache.InvalidValueError, match="tolerance"):
        cache.dataset("d", tolerance=tolerance)


def test_the_limit_on_a_value_counts_its_plain_size(start_daemon):
    dataset = phonocache.connect(start_daemon("--max-value", "1M").socket).dataset("d", compress=True)
    with pytest.raises(phonocache.InvalidValueError, match="limit"):
        dataset["k"] = np.zeros(2 << 20, "uint8")


def mel_of(text):
    return smooth(300, len(text))


def test_memoize_never_gives_an_exact_function_rounded_values(cache, daemon):
    coarse, exact = cache.memoize("m", tolerance=0.5)(mel_of), cache.memoize("m", compress=True)(mel_of)
    for _ in range(2):
        assert np.array_equal(coarse("a"), np.round(mel_of("a")))
        assert np.array_equal(exact("a"), mel_of("a"))
    assert cache.memoize("m")(mel_of).dataset == exact.dataset
    daemon.stop()
    assert np.array_equal(coarse("b"), np.round(mel_of("b")))
    assert np.array_equal(cache.memoize("n", tolerance=0.5)(mel_of)("b"), np.round(mel_of("b")))


def test_a_spot_check_allows_for_rounding_and_for_no_more(cache, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_CHECK", "3")
    first = cache.memoize("m", tolerance=1 / 64, ignore=["shift"])(lambda text, shift=0: mel_of(text) + shift)
    first("a")

    def variant_with(shift):
        again = cache.memoize("m", tolerance=1 / 64, ignore=["shift"])(first.__wrapped__)
        again("a", shift)
        return again.dataset.fingerprint

    assert variant_with(1e-4) == first.dataset.fingerprint != variant_with(0.02)


def test_build_and_memoize_share_a_tolerant_variant(cache):
    rows = [{"id": text, "text": text} for text in ("a", "bb")]
    exact, coarse, again = (
        cache.build("m", rows, mel_of, progress=False, **options)
        for options in ({}, {"tolerance": 0.5}, {"tolerance": 0.5, "compress": True})
    )
    assert [result.computed for result in (exact, coarse, again)] == [2, 2, 0]
    assert np.array_equal(exact.dataset["a"], mel_of("a"))
    assert np.array_equal(coarse.dataset["a"], np.round(mel_of("a")))
    memoized = cache.memoize("m", tolerance=0.5)(mel_of)
    assert np.array_equal(memoized("a"), coarse.dataset["a"])
    assert memoized.dataset == coarse.dataset == cache.build("m", rows, memoized, progress=False).dataset
    with pytest.raises(phonocache.InvalidValueError, match=r"tolerance is 0\.5, not 0"):
        cache.build("m", rows, memoized, tolerance=0, progress=False)
    plain = cache.memoize("m")(mel_of)
    assert cache.build("m", rows, plain, tolerance=2, progress=False).dataset.tolerance == 2
    assert np.array_equal(plain("a"), mel_of("a"))


def test_cached_items_pass_their_spot_check(cache, monkeypatch):
    class Items:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return smooth(50, index)

    records = cache.dataset("items", tolerance=0.5)
    assert np.array_equal(CachedDataset(Items(), records)[1], np.round(smooth(50, 1)))
    monkeypatch.setenv("PHONOCACHE_CHECK", "2")
    assert np.array_equal(CachedDataset(Items(), records)[1], np.round(smooth(50, 1)))
    assert cache.status()["datasets"][0]["writes"] == 1


def test_without_a_config_a_tolerance_finds_its_variant_and_no_other(cache):
    cache.dataset("d", {"hop": 1}, tolerance=0.5)["k"] = smooth(9)
    assert list(cache.dataset("d", tolerance=0.5)) == ["k"]
    with pytest.raises(phonocache.InvalidValueError, match="not 0"):
        cache.dataset(f"d@{cache.dataset('d').fingerprint}", tolerance=0)
    for tolerance in (0, 0.25):
        value = cache.dataset("d", tolerance=tolerance).get_or_compute("k", lambda: smooth(9))
        assert np.abs(value - smooth(9)).max() <= tolerance
    with pytest.raises(phonocache.InvalidValueError, match="tolerance="):
        cache.dataset("d", compress=1 / 64)


def test_build_compresses_as_its_memoized_function_does(cache):
    zeros = cache.memoize("m", compress=True)(lambda text: np.zeros(50_000))
    cache.build("m", [{"id": "a", "text": "a"}], zeros, progress=False)
    assert ratio(cache, "m") > 10
