"""A tolerance for some fields of a value, and one number that would ruin a field."""

import pickle

import numpy as np
import pytest

import phonocache

MEL = {"mel": 1 / 64}
ROWS = [{"id": "a", "n": 1}, {"id": "b", "n": 2}]
FEATURES = """
import numpy as np

def features(text):
    generator = np.random.default_rng(len(text))
    return {"wave": generator.normal(0, 0.1, 4000), "mel": generator.normal(-5, 2, (200, 80))}
"""


def features(n):
    generator = np.random.default_rng(n)
    return {"wave": generator.normal(0, 0.1, 4000), "mel": generator.normal(-5, 2, (200, 80))}


def on_grid(array):
    return np.round(array * 32) / 32


def has_only_its_mel_rounded(value, n):
    exact = features(n)
    return np.array_equal(value["wave"], exact["wave"]) and np.array_equal(
        value["mel"], on_grid(exact["mel"])
    )


def put(cache, tolerance):
    dataset = cache.dataset("d", tolerance=tolerance)
    dataset["a"] = features(1)
    return dataset["a"]


WAYS = {
    "put": put,
    "get_or_compute": lambda cache, tolerance: cache.dataset("d", {}, tolerance=tolerance).get_or_compute(
        "a", lambda: features(1)
    ),
    "memoize": lambda cache, tolerance: cache.memoize("d", tolerance=tolerance)(features)(1),
    "build": lambda cache, tolerance: cache.build(
        "d", ROWS, features, tolerance=tolerance, progress=False
    ).dataset["a"],
}


@pytest.mark.parametrize("way", WAYS)
def test_only_the_named_field_is_rounded(cache, monkeypatch, way):
    assert has_only_its_mel_rounded(WAYS[way](cache, MEL), 1)
    monkeypatch.setenv("PHONOCACHE_CHECK", "2")
    assert has_only_its_mel_rounded(WAYS[way](cache, MEL), 1)
    (entry,) = cache.status()["datasets"]
    assert (entry["config"]["$tolerance"], cache.dataset("d").tolerance) == (MEL, MEL)
    assert entry["bytes"] < entry["records"] * sum(each.nbytes for each in features(1).values()) / 2


@pytest.mark.parametrize("way", WAYS)
def test_one_number_that_would_ruin_the_waveform_is_refused(cache, way):
    with pytest.raises(phonocache.InvalidValueError, match=r'field "wave".*tolerance=\{"mel": 0.015625\}'):
        WAYS[way](cache, 1 / 64)
    assert not any(entry["records"] for entry in cache.status()["datasets"])


@pytest.mark.parametrize(
    ("other", "is_ruined"),
    [
        (np.sin(np.arange(4000) / 7), True),
        (np.random.default_rng(0).normal(0, 0.1, (2, 4000)), True),
        (np.exp(np.random.default_rng(0).normal(-3, 3, (200, 80))), True),
        (np.random.default_rng(0).normal(200, 30, 200), False),
        (np.random.default_rng(0).normal(0, 1, 200), False),
        (np.random.default_rng(0).normal(-11.5, 0.01, (200, 80)), False),
        (np.arange(200.0) % 2, False),
        (np.zeros(200), False),
    ],
    ids=["loud", "stereo", "linear spectrogram", "f0", "normalised", "silent mel", "mask", "zeros"],
)
def test_what_one_number_ruins(cache, other, is_ruined):
    dataset, value = cache.dataset("d", tolerance=1 / 64), (features(1)["mel"], [other])
    if is_ruined:
        with pytest.raises(phonocache.InvalidValueError, match=r"field 1.*tolerance=\{0: "):
            dataset["k"] = value
        dataset = cache.dataset("d", tolerance={0: 1 / 64, 1: 1 / 64})
    dataset["k"] = value
    assert np.array_equal(dataset["k"][1][0], on_grid(other))


def test_a_field_counts_with_all_that_is_in_it_and_each_has_its_own_number(cache):
    mel = features(1)["mel"]
    dataset = cache.dataset("d", tolerance={"layers": 1 / 64, "coarse": 0.5, "absent": 1})
    dataset["k"] = {"first": {"layers": mel}, "layers": [mel, {"last": mel}], "coarse": mel, 7: mel}
    value = dataset["k"]
    rounded = [value["layers"][0], value["layers"][1]["last"], value["coarse"]]
    assert np.array_equal(rounded, [on_grid(mel), on_grid(mel), np.round(mel)])
    assert np.array_equal([value["first"]["layers"], value[7]], [mel, mel])


@pytest.mark.parametrize("value", [{"mels": np.ones(3)}, np.ones(3)])
def test_a_value_without_any_named_field_is_refused(cache, value):
    with pytest.raises(phonocache.InvalidValueError, match=r'none of the fields.*"mel"'):
        cache.dataset("d", tolerance=MEL)["k"] = value


@pytest.mark.parametrize("tolerance", [{"mel": -1}, {"mel": "1/64"}, {"mel": True}, {1.5: 1}, {}])
def test_unfit_fields(cache, tolerance):
    with pytest.raises(phonocache.InvalidValueError, match="tolerance"):
        cache.dataset("d", tolerance=tolerance)


def test_the_fields_count_in_the_fingerprint(cache):
    given = [MEL, {"wave": 0, **MEL}, {"mel": 1}, 1 / 64, {"mel": 0}, None]
    first, same, coarse, number, zero, exact = (cache.dataset("d", {}, tolerance=each) for each in given)
    assert (first, zero) == (same, exact)
    assert len({each.fingerprint for each in (first, coarse, number, exact)}) == 4
    coarse["k"] = features(1)
    assert cache.dataset("d", tolerance={"mel": 1}) == coarse == pickle.loads(pickle.dumps(coarse))
    with pytest.raises(phonocache.InvalidValueError, match=r"tolerance is mel=1, not mel=0\.015625"):
        cache.dataset(f"d@{coarse.fingerprint}", tolerance=MEL)


def test_a_spot_check_forgives_only_the_rounded_field(cache, monkeypatch):
    def shifted(n, mel=0, wave=0):
        return {"mel": features(n)["mel"] + mel, "wave": features(n)["wave"] + wave}

    def variant_with(**shift):
        memoized = cache.memoize("m", tolerance=MEL, ignore=["mel", "wave"])(shifted)
        memoized(1, **shift)
        return memoized.dataset.fingerprint

    monkeypatch.setenv("PHONOCACHE_CHECK", "3")
    assert variant_with() == variant_with(mel=1e-4) != variant_with(wave=1e-3)


def test_the_commands_take_fields(corpus):
    corpus.write("speech.py", FEATURES)
    corpus.manifest({"a": "x", "b": "yy"})
    words = ["--python", "speech:features", "--tolerance"]
    assert "--tolerance mel=0.015625" in corpus.build(*words, "1/64", status=1)["stderr"]
    address = "d@" + corpus.build(*words, "mel=1/64,wave=0")["fingerprint"]
    corpus.cli("verify", address, "--recompute", "2")
    assert has_only_its_mel_rounded(corpus.cache.dataset(address)["b"], 2)

    corpus.cache.dataset("exact")["a"] = features(1)
    corpus.cli("export", "exact", "exact.pack")
    words = ["import", "rounded", "exact.pack", "--tolerance"]
    assert 'field "wave"' in corpus.cli(*words, "1/64", status=1).stderr
    corpus.cli(*words, "mel=1/64")
    assert "1 unchanged" in corpus.cli(*words, "mel=1/64").stdout
    assert has_only_its_mel_rounded(corpus.cache.dataset("rounded", tolerance=MEL)["a"], 1)
    for unfit in ("mel=", "=1", "mel=1,2", "mel=-1", "mel=1,mel=2"):
        assert "as in 1/64 or mel=1/64" in corpus.cli(*words, unfit, status=2).stderr


def test_values_that_one_number_has_rounded_before_can_be_stored_again(cache):
    """As when the pack of an earlier release is imported."""
    value = {name: on_grid(array) for name, array in features(1).items()}
    dataset = cache.dataset("d", {"hop": 256}, tolerance=1 / 64)
    dataset["k"] = value
    assert np.array_equal(dataset["k"]["wave"], value["wave"])
    assert dataset.config == {"hop": 256, "$tolerance": 1 / 64}
