import collections
import enum
import gc
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import phonocache
from support.programs import flip_bit, wait_until
from support.values import assert_same

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
GRID = np.arange(1, 25).reshape(2, 3, 4)

VALUES = [
    *(GRID.astype(dtype) for dtype in [*DTYPES, ml_dtypes.bfloat16]),
    *(np.dtype(dtype).type(1) for dtype in [*DTYPES, ml_dtypes.bfloat16]),
    *(torch.from_numpy(GRID).to(getattr(torch, dtype)) for dtype in [*DTYPES, "bfloat16"]),
    np.array(3.5),
    torch.tensor(3),
    np.ones((1, 2) * 4),
    np.random.default_rng(0).random((80, 870), "float32"),
    *(0, -1, 255, -129, 2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 10**40, True, False, -0.0, 0.1, 1 - 2j),
    *("", "ˈsʌm\0text😀", b"", b"\0\xff", "x" * 70_000),
    list(range(70_000)),
    ("a", (1,), [None, {"z": 1, "a": 2, 3: 4, -(2**70): 5}]),
    {"ids": np.arange(3, dtype="u1"), "mel": torch.ones(80, 300), "f0": np.ones(9000), "rate": 22050},
]


def test_every_value_comes_back_as_it_went_in(either_path):
    dataset = either_path.dataset("d")
    dataset.put_many((str(i), value) for i, value in enumerate(VALUES))
    for _ in range(2):
        for i, value in enumerate(VALUES):
            assert_same(dataset[str(i)], value)
    assert_same(dataset.get_many(map(str, range(len(VALUES)))), VALUES)
    counters = either_path.status()["datasets"][0]
    assert (counters["direct_hits"] >= len(VALUES)) == either_path._direct


@pytest.mark.parametrize(
    "array",
    [
        GRID[:, ::2, ::-1],
        np.asfortranarray(GRID),
        GRID.astype(">f4"),
        GRID.astype(">c8").T,
        np.broadcast_to(1, (3, 2)),
    ],
)
def test_any_layout_comes_back_equal(cache, array):
    dataset = cache.dataset("d")
    dataset["k"] = array
    assert_same(dataset["k"], array.astype(array.dtype.newbyteorder("=")))


def test_views_and_tensors_with_gradients_store_their_values(cache):
    dataset = cache.dataset("d")
    weights = torch.arange(6.0).reshape(2, 3).requires_grad_()
    dataset["k"] = [(weights * 2).T, torch.tensor([1 + 2j]).conj()]
    assert_same(dataset["k"], [torch.tensor([[0.0, 6], [2, 8], [4, 10]]), torch.tensor([1 - 2j])])


@pytest.mark.parametrize("size", [10, 100_000])
def test_arrays_are_the_callers_own(either_path, size):
    dataset = either_path.dataset("d")
    dataset["k"] = np.zeros(size)
    results = [dataset["k"] for _ in range(3)]
    for result in results:
        assert not result.any()
        result += 1
    dataset.clear()
    del dataset
    assert all((result == 1).all() and result.flags.aligned for result in results)


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "None"),
        (np.array([{}], dtype=object), "object"),
        (np.array(["a"]), "U1"),
        (np.zeros(2, "i4,f4"), "dtype"),
        (np.ones(2, np.longdouble), "float128"),
        (np.datetime64("2020"), "datetime64"),
        (np.ones((1,) * 9), "8 dimensions"),
        (np.ma.masked_array([1]), "MaskedArray"),
        (torch.eye(2).to_sparse(), "dense"),
        (torch.ones(1).to(torch.float8_e5m2), "Float8"),
        (torch.nn.Parameter(torch.ones(1)), "Parameter"),
        (collections.namedtuple("Pair", "a b")(1, 2), "Pair"),
        (collections.OrderedDict(a=1), "OrderedDict"),
        (enum.IntEnum("Level", "LOW").LOW, "Level"),
        ({1, 2}, "set"),
        ({1.5: 1}, "keys must be str or int"),
        ({True: 1}, "keys must be str or int"),
        ({"a": [1, object()]}, r"value\['a'\]\[1\]: builtins.object"),
        ("\ud800", "surrogate"),
        (cycle(), "32 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_an_unsupported_value_is_refused_and_stores_nothing(cache, value, cause):
    with pytest.raises(phonocache.InvalidValueError, match=f'dataset "d", key "k": .*{cause}'):
        cache.dataset("d")["k"] = value
    assert cache.status()["datasets"] == []


@pytest.mark.parametrize("size", [1 << 20, 20 << 20])
@pytest.mark.parametrize("config", [None, {"not yet": "connected"}])
def test_a_value_past_the_limit_is_refused(start_daemon, size, config):
    dataset = phonocache.connect(start_daemon("--max-value", "1M").socket).dataset("d", config)
    with pytest.raises(phonocache.InvalidValueError, match=r'key "k".*limit'):
        dataset["k"] = np.ones(size, "u1")
    dataset["k"] = np.ones((1 << 20) - 100, "u1")
    assert list(dataset) == ["k"]


@pytest.mark.parametrize("damaged", [b"some payload", b"PHCR"])
def test_a_record_that_fails_its_checksum_is_never_data(daemon, either_path, damaged):
    dataset = either_path.dataset("d")
    dataset["k"] = np.frombuffer(b"some payload" * 400, "u1")
    assert dataset["k"].tobytes() == dataset["k"].tobytes() == b"some payload" * 400
    flip_bit(daemon.data_file(), damaged)
    for read in (lambda: dataset["k"], lambda: dataset.get("k"), lambda: dataset.get_many(["x", "k"])):
        with pytest.raises(phonocache.CorruptError, match='dataset "d", key "k"'):
            read()
    dataset["k"] = 1
    assert dataset["k"] == 1


def test_a_small_record_is_copied_into_memory_only_if_it_is_intact(daemon, either_path):
    dataset = either_path.dataset("d")
    dataset.put_many(
        {"bad": np.frombuffer(b"first payload", "u1"), "good": np.frombuffer(b"other payload", "u1")}
    )
    flip_bit(daemon.data_file(), b"first payload")
    assert dataset["good"].tobytes() == b"other payload"
    (table,) = (
        fd for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir() if "hints" in str(fd.readlink())
    )
    wait_until(lambda: b"other payload" in table.read_bytes())
    flip_bit(daemon.data_file(), b"other payload")
    assert dataset["good"].tobytes() == b"other payload"
    with pytest.raises(phonocache.CorruptError):
        dataset["bad"]


def test_many_small_records_in_any_order_keep_the_last_value_and_waste_no_disk(daemon, cache):
    order = np.random.default_rng(0).permutation(13_000)
    dataset = cache.dataset("d")
    dataset.put_many(
        (f"k{i}", np.full(100, i + turn, "i4")) for turn in range(2) for i in order[: 13_000 - turn * 12_900]
    )
    assert [dataset[f"k{i}"][0] - i for i in order[98:102]] == [1, 1, 0, 0]
    assert daemon.data_file().stat().st_size < 13_000 * 800


def test_no_reference_or_memory_is_leaked(cache):
    dataset = cache.dataset("d")
    key, array = "".join(["k", "ey"]), np.ones(5000)
    value = {"a": [array, "text", 10**30], "t": torch.ones(2)}

    def exercise():
        dataset.put_many([(key, value)] * 20, [key] * 20)
        for _ in range(200):
            dataset.get(key, source=key), dataset.get_many([key, "absent"]), key in dataset, list(dataset)
            with pytest.raises(phonocache.InvalidValueError):
                dataset[key] = [array, {"x": object()}]
        gc.collect()
        return [
            sys.getrefcount(item) for item in (key, array, value, dataset)
        ], tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    (counts, memory), (later_counts, later_memory) = exercise(), exercise()
    tracemalloc.stop()
    assert later_counts == counts
    assert later_memory - memory < 4000


def test_importing_does_not_import_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, phonocache; assert 'torch' not in sys.modules"], check=True
    )
