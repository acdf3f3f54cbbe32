"""Values that would stop training later are refused when they are written."""

import ml_dtypes
import numpy as np
import pytest
import torch

import phonocache


def ending_in(value, dtype, size):
    array = np.full(size, np.finfo("f2").max, dtype)
    array[-1] = value
    return array


FLOATS = ["f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "c16"]
EMPTY = [[], np.zeros(0), np.zeros((3, 0)), torch.zeros(0), {"ids": [[1], []]}]
NONFINITE = [
    float("nan"),
    [1, -float("inf")],
    complex(0, float("inf")),
    np.float32("nan"),
    torch.tensor([0.0]).log(),
]
NONFINITE += [ending_in(bad, dtype, size) for bad in (np.nan, -np.inf) for dtype in FLOATS for size in (8, 9)]
NONFINITE += [ending_in(complex(1, np.inf), "c8", 3)]


@pytest.mark.parametrize(("values", "option"), [(EMPTY, "allow_empty"), (NONFINITE, "allow_nonfinite")])
def test_they_are_refused_with_the_option_that_allows_them(cache, values, option):
    strict, lenient = cache.dataset("d"), cache.dataset("e", **{option: True})
    for value in values:
        for store in (strict.put, lambda key, value: strict.get_or_compute(key, lambda: value)):
            with pytest.raises(phonocache.InvalidValueError, match=f'key "k": value.*{option}=True'):
                store("k", value)
        lenient["k"] = value
        assert repr(lenient["k"]) == repr(value)
    assert len(strict) == 0


def test_the_largest_finite_numbers_pass(cache):
    values = [np.array([1, -1, 1] * 3, dtype) * ml_dtypes.finfo(dtype).max for dtype in FLOATS[:4]]
    cache.dataset("d")["k"] = values
    assert len(cache.dataset("d")["k"]) == 4


def test_ids_must_lie_within_the_vocabulary(cache):
    dataset = cache.dataset("d", vocab_size=100)
    dataset["k"] = {"ids": np.array([0, 99]), "speaker": 4000, "f0": np.array([440.0]), "list": [99]}
    for value, named in [
        ([100], "100"),
        (np.array([5, -1], "i1"), "-1"),
        ({"ids": torch.tensor([[1], [101]])}, "101"),
    ]:
        with pytest.raises(
            phonocache.InvalidValueError, match=f'key "k": value.* ID {named}, outside vocab_size=100'
        ):
            dataset["k"] = value
    with pytest.raises(phonocache.InvalidValueError, match=r'value\["a"\]\[1\] is an empty list'):
        dataset["k"] = {"a": [1, []]}


def test_the_command_refuses_them_too(daemon, scratch):
    np.save(scratch / "f0.npy", [np.nan])
    assert "--allow-nonfinite" in daemon.cli("put", "d", "k", scratch / "f0.npy", status=1).stderr
    daemon.cli("put", "d", "k", scratch / "f0.npy", "--allow-nonfinite")
    assert daemon.cli("get", "d", "k").stdout == "nan\n"
