import itertools

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import phonocache
from phonocache.torch import BucketBatchSampler, CachedDataset
from support.programs import flip_bit
from support.values import assert_same
from support.workloads import Counted, expected_item

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_padding_along_any_axis_equals_numpys(either_path, axis):
    dataset = either_path.dataset("d", allow_empty=True)
    arrays = {str(n): np.moveaxis(RANDOM.random((n, 2, 3), "f4"), 0, axis) for n in (5, 0, 9, 1)}
    dataset.put_many(arrays)
    batch, lengths = dataset.get_padded(arrays, pad_value=-11.5, axis=axis, multiple_of=4)
    widths = [[(0, 12 - int(n) if i == axis % 3 else 0) for i in range(3)] for n in arrays]
    assert_same(
        batch,
        np.stack([np.pad(a, w, constant_values=-11.5) for a, w in zip(arrays.values(), widths, strict=True)]),
    )
    assert_same(lengths, np.array([5, 0, 9, 1]))


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.bool])
def test_tensors_are_padded_as_torch_pads_them(cache, dtype):
    dataset, tensors = cache.dataset("d"), [torch.arange(n).to(dtype) for n in (3, 1)]
    dataset.put_many(zip("ab", tensors, strict=True))
    assert_same(dataset.get_padded(["a", "b"], 1), (pad_sequence(tensors, True, 1), torch.tensor([3, 1])))


def test_padding_fields_and_lists_into_a_callers_buffer(cache):
    dataset = cache.dataset("d")
    dataset.put_many({"a": {"ids": [1, 2, 3], "n": 1}, "b": {"n": 2, "ids": np.array([4])}})
    assert_same(
        dataset.get_padded(["a", "b"], field="ids", as_tensor=True)[0], torch.tensor([[1, 2, 3], [4, 0, 0]])
    )
    shaped, flat = torch.full((3, 4), 9), np.full(7, 9)
    assert dataset.get_padded(["a", "b"], field="ids", out=shaped)[0].data_ptr() == shaped.data_ptr()
    assert shaped.tolist() == [[1, 2, 3, 0], [4, 0, 0, 0], [9, 9, 9, 9]]
    assert dataset.get_padded(["a", "b"], field="ids", out=flat)[0].shape == (2, 3)
    assert flat.tolist() == [1, 2, 3, 4, 0, 0, 9]
    assert dataset.shapes(["a", "b"], field="ids") == [(3,), (1,)]


@pytest.mark.parametrize(
    ("dtype", "most", "beyond"), [("f2", 65504, 65520), ("f4", 3e38, 1e39), ("c8", 3e38j, 1e39j)]
)
def test_a_finite_pad_value_never_becomes_infinity(cache, dtype, most, beyond):
    (dataset := cache.dataset("d", {})).put_many({"a": np.ones(1, dtype), "b": np.ones(2, dtype)})
    for value in (-most, -np.inf):
        assert dataset.get_padded(["a", "b"], pad_value=value)[0][0, 1] == np.array(value, dtype)
    with pytest.raises(phonocache.InvalidValueError, match="does not fit"):
        dataset.get_padded(["a", "b"], pad_value=-beyond)


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ("a wide", {}, 'key "wide": its axis 1 has length 3'),
        ("a real", {}, 'key "real": it is float64'),
        ("a tree", {}, 'key "tree".*field='),
        ("tree", {"field": "y"}, "no such field"),
        ("a", {"axis": 2}, "no axis 2"),
        ("a", {"pad_value": -1}, "does not fit"),
        ("a", {"pad_value": 0.5}, "does not fit"),
        ("a", {"multiple_of": 0}, "multiple_of"),
        ("a", {"out": np.zeros((1, 1, 2), "u1")}, "needs"),
        ("a", {"out": np.zeros(9)}, "uint8"),
        ("a", {"out": np.zeros(18, "u1")[::2]}, "contiguous"),
        ("", {}, "at least one key"),
    ],
)
def test_what_cannot_be_padded_is_named(cache, keys, options, cause):
    dataset = cache.dataset("d")
    dataset.update(a=np.ones((2, 2), "u1"), wide=np.ones((2, 3), "u1"), real=np.ones((2, 2)), tree={"x": [1]})
    with pytest.raises(phonocache.InvalidValueError, match=cause):
        dataset.get_padded(keys.split(), **options)


def test_a_miss_is_an_error_here(cache):
    dataset = cache.dataset("d")
    dataset["a"] = np.ones(2)
    for read in (dataset.get_padded, dataset.shapes, lambda keys: dataset.get_slice(keys[1], 0, 1)):
        with pytest.raises(phonocache.MissingError, match='key "x"'):
            read(["a", "x"])


def test_slices_equal_numpys(either_path):
    dataset, array = either_path.dataset("d"), RANDOM.random((5, 9001, 3))
    dataset.update(k=array, tensor=torch.arange(5))
    bounds = [None, 0, 1, 2731, -2, 10**30]
    for axis, start, stop in itertools.product((0, 1, -1), bounds, bounds):
        expected = array[(slice(None),) * (axis % 3) + (slice(start, stop),)]
        assert_same(dataset.get_slice("k", start, stop, axis), expected)
    assert_same(dataset.get_slice("tensor", 1, 3), torch.tensor([1, 2]))


def test_slices_and_shapes_touch_only_what_they_need(daemon, either_path):
    dataset, array = either_path.dataset("d"), np.zeros((4, 1 << 16), "u1")
    array[2, :12] = list(b"some payload")
    dataset["k"] = array
    flip_bit(daemon.data_file(), b"some payload")
    for _ in range(2):
        assert dataset.shapes(["k"]) == [(4, 1 << 16)]
        assert_same(dataset.get_slice("k", 3, 4), array[3:])
        with pytest.raises(phonocache.CorruptError):
            dataset.get_slice("k", 1, 3)


def test_a_cached_dataset_computes_each_item_once(cache, tally):
    texts = ["text"] * 20
    data = CachedDataset(Counted(tally), cache.dataset("d", {}), sources=texts)
    for _ in range(2):
        batches = DataLoader(data, batch_size=6, num_workers=2, collate_fn=list)
        expected = [{"ids": expected_item(i), "speaker": i % 3} for i in range(20)]
        assert_same([item for batch in batches for item in batch], expected)
    assert_same([*data, data[-1], data[np.int64(3)]], [*expected, expected[19], expected[3]])
    texts[7] = "edited"
    data.__getitems__(range(20))
    assert sorted(map(int, tally.events)) == sorted([*range(20), 7])
    with pytest.raises(phonocache.InvalidValueError, match="two items have the key"):
        CachedDataset(Counted(tally), cache.dataset("d", {}), keys=lambda _: "same").__getitems__([0, 1])


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("limit", [{"batch_size": 8}, {"max_tokens": 4000}])
def test_buckets_are_even_across_ranks_and_waste_little(cache, limit, drop_last):
    lengths = RANDOM.integers(50, 900, 1003)
    keys = list(map(str, range(len(lengths))))
    dataset = cache.dataset("d")
    dataset.put_many((key, np.ones((2, n), "u1")) for key, n in zip(keys, lengths, strict=True))
    samplers = [
        BucketBatchSampler(dataset, keys, **limit, axis=1, drop_last=drop_last, num_replicas=4, rank=rank)
        for rank in range(4)
    ]
    steps = list(zip(*samplers, strict=True))
    batches = [batch for step in steps for batch in step]
    seen = [index for batch in batches for index in batch]
    padded = [len(batch) * lengths[batch].max() for batch in batches]
    assert len(steps) == len(samplers[0])
    assert 900 < len(set(seen)) == (len(seen) if drop_last else len(keys))
    assert max(map(len, batches)) <= limit.get("batch_size", 1003)
    assert max(padded) <= limit.get("max_tokens", 8 * 900)
    assert sum(padded) < 1.08 * lengths[seen].sum()
    assert np.mean([np.ptp([lengths[batch].max() for batch in step]) for step in steps]) < 60
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != [step[0] for step in steps]


def test_a_cached_dataset_needs_no_length(cache):
    class Squares:
        def __getitem__(self, index):
            return index**2

    assert CachedDataset(Squares(), cache.dataset("d"))[3] == 9


def test_a_slice_of_a_field(either_path):
    dataset, mel = either_path.dataset("d"), np.arange(80_000.0).reshape(80, -1)
    dataset["k"] = {"f0": np.ones(30_001, "f2"), "text": "a", "mel": mel}
    for _ in range(2):
        assert np.array_equal(dataset.get_slice("k", 900, None, -1, field="mel"), mel[:, 900:])
        assert np.array_equal(dataset.get_slice("k", 70, 72, field="mel"), mel[70:72])
    for field in (None, "text", "mell"):
        for read in (
            lambda field: dataset.get_slice("k", 0, 1, field=field),
            lambda field: dataset.shapes(["k"], field=field),
        ):
            with pytest.raises(phonocache.InvalidValueError, match='field=: "f0", "text", "mel"'):
                read(field)
