"""Which rank gets which keys, and when: for the loader and for the sampler."""

import collections
import hashlib
import itertools
import json

import numpy as np
import pytest
import torch

import phonocache
from phonocache.torch import BucketBatchSampler, CachedDataset, Field, Loader

LENGTHS = {f"u{number:03}": 5 + number * 37 % 96 for number in range(203)}
KEYS = list(LENGTHS)
LIMITS = [
    {"batch_size": 8},
    {"batch_size": 8, "bucket_by": "ids"},
    {"max_tokens": 400},
    {"max_tokens": 400, "bucket_by": "ids"},
    {"max_tokens": 400, "batch_size": 6, "bucket_by": "ids"},
]


@pytest.fixture
def tokens(cache):
    dataset = cache.dataset("tokens")
    dataset.put_many((key, np.ones(length, "i4")) for key, length in LENGTHS.items())
    return dataset


def loaders(tokens, ranks, state=None, **options):
    made = [
        Loader({"ids": tokens}, num_replicas=ranks, rank=rank, threads=0, **options) for rank in range(ranks)
    ]
    for loader in made if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def steps_of(ranks, count=None):
    """For each step, every rank's keys."""
    each = [[batch["keys"] for batch in itertools.islice(loader, count)] for loader in ranks]
    return list(zip(*each, strict=True))


def flat(steps):
    return [key for step in steps for batch in step for key in batch]


def check_once_each(steps, keys):
    assert set(flat(steps)) == set(keys)
    assert max(collections.Counter(flat(steps[:-1])).values(), default=1) == 1
    assert len(flat(steps)) - len(keys) < sum(map(len, steps[-1]))


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("limits", LIMITS)
def test_each_epoch_has_every_key_in_as_many_steps_and_another_order(tokens, limits, ranks):
    made = loaders(tokens, ranks, **limits)
    epochs = [steps_of(made) for _ in range(12)]
    for steps in epochs:
        check_once_each(steps, KEYS)
        assert len(steps) == len(made[0])
        for batch in itertools.chain(*steps):
            assert len(batch) <= limits.get("batch_size", 1000)
            assert len(batch) * max(map(LENGTHS.get, batch)) <= limits.get("max_tokens", 10_000)
    assert len({frozenset(map(frozenset, itertools.chain(*steps))) for steps in epochs}) == 12
    again = loaders(tokens, ranks, **limits)
    for loader in again:
        loader.set_epoch(5)
    assert [steps_of(again), steps_of(again)] == epochs[5:7]
    assert steps_of(loaders(tokens, ranks, seed=1, **limits)) != epochs[0]


def test_buckets_and_steps_are_of_similar_length(tokens):
    for step in steps_of(loaders(tokens, 2, batch_size=4, bucket_by="ids"))[:-1]:
        assert np.ptp([LENGTHS[key] for key in flat([step])]) < 20


def test_max_tokens_holds_for_each_field_whose_length_varies(cache, tokens):
    feats = cache.dataset("feats")
    feats.put_many((key, (np.ones((2, 3 * length)), np.ones(512))) for key, length in LENGTHS.items())
    batches = list(
        Loader({"ids": tokens, "mel": Field(feats, 0), "speaker": Field(feats, 1)}, max_tokens=900)
    )
    assert 800 < max(batch["mel"][:, 0].numel() for batch in batches) <= 900
    assert max(len(batch["keys"]) for batch in batches) > 2


def test_without_shuffling_the_keys_keep_their_order(tokens):
    assert flat(steps_of(loaders(tokens, 1, keys=KEYS[::-1], batch_size=8, shuffle=False))) == KEYS[::-1]


@pytest.mark.parametrize("bucket_by", [None, "ids"])
def test_drop_last_gives_full_batches_and_leaves_out_others_each_time(tokens, bucket_by):
    made = loaders(tokens, 2, batch_size=8, drop_last=True, bucket_by=bucket_by)
    epochs = [flat(steps_of(made)) for _ in range(8)]
    assert {(len(keys), len(set(keys))) for keys in epochs} == {(192, 192)}
    assert set().union(*epochs) == set(KEYS)


@pytest.mark.parametrize("limits", LIMITS)
def test_a_run_resumes_on_any_number_of_ranks(tokens, limits):
    first = loaders(tokens, 4, seed=3, **limits)
    steps_of(first)
    seen = flat(steps_of(first, 2))
    state = first[0].state_dict()
    assert all(loader.state_dict() == state for loader in first)

    whole = loaders(tokens, 4, seed=3, **limits)
    assert steps_of(loaders(tokens, 4, state, **limits)) == [steps_of(whole), steps_of(whole)][1][2:]
    check_once_each(steps_of(loaders(tokens, 2, state, **limits)), set(KEYS) - set(seen))

    second = loaders(tokens, 2, state, **limits)
    for loader in second:
        loader.set_epoch(1)
    seen += flat(steps_of(second, 3))
    third = loaders(tokens, 5, second[1].state_dict(), **limits)
    promised, rest = len(third[0]), steps_of(third)
    check_once_each(rest, set(KEYS) - set(seen))
    assert promised >= 5 + len(rest)
    check_once_each(steps_of(third), KEYS)


def test_a_resumed_epoch_that_a_trainer_cuts_short_is_warned_of(tokens, caplog):
    steps_of(first := loaders(tokens, 1, batch_size=8), 10)
    steps_of(second := loaders(tokens, 2, first[0].state_dict(), batch_size=8), 3)
    second[0].set_epoch(1)
    assert "ends with 5 steps of its keys unseen" in caplog.text


def test_a_state_from_the_end_of_an_epoch_leads_to_the_next(tokens):
    (loader,) = loaders(tokens, 1, batch_size=8)
    steps_of([loader], len(loader))
    state = loader.state_dict()
    assert steps_of(loaders(tokens, 1, state, batch_size=8)) == steps_of([loader])
    (same,) = loaders(tokens, 1, state, batch_size=8)
    same.set_epoch(0)
    assert list(same) == []
    steps_of([loader], 1)
    for other in ({"batch_size": 9}, {"batch_size": 8, "keys": KEYS[1:]}):
        assert len(flat(steps_of(loaders(tokens, 1, state, **other)))) == len(other.get("keys", KEYS))
        with pytest.raises(phonocache.InvalidValueError, match="other keys, lengths or batch options"):
            loaders(tokens, 1, loader.state_dict(), **other)


def test_lengths_by_key_stand_in_for_the_stored_ones(tokens):
    options = {"batch_size": 8, "bucket_by": "ids", "shuffle": False}
    lengths = {key: 1000 - number for number, key in enumerate(KEYS)}
    assert flat(steps_of(loaders(tokens, 1, lengths=lengths, **options))) == KEYS[::-1]


def test_an_epoch_without_a_batch_is_warned_of(tokens, caplog):
    assert list(Loader({"ids": tokens}, KEYS[:3], 8, drop_last=True)) == []
    assert "an epoch has no batch" in caplog.text


def test_the_sampler_gives_the_batches_of_release_0_1(tokens):
    drawn = []
    limits = [{"batch_size": 8}, {"max_tokens": 400}, {"batch_size": 6, "max_tokens": 400}]
    for limit, shuffle, drop_last, rank in itertools.product(limits, [True, False], [True, False], range(3)):
        sampler = BucketBatchSampler(
            tokens, KEYS, **limit, shuffle=shuffle, drop_last=drop_last, seed=2, num_replicas=3, rank=rank
        )
        drawn += [list(sampler), list(sampler)]
        for epoch in range(1, 4):
            sampler.set_epoch(epoch)
            drawn.append(list(sampler))
    assert hashlib.sha256(json.dumps(drawn).encode()).hexdigest()[:16] == "ec22eebf68f4b937"


def test_under_a_trainer_the_samplers_epochs_are_of_one_length(tokens):
    sampler, counts = BucketBatchSampler(tokens, KEYS, max_tokens=300), {"by hand": set(), "driven": set()}
    for how, handle in ("by hand", sampler), ("driven", sampler.sampler):
        for epoch in range(30):
            handle.set_epoch(epoch)
            counts[how].add(len(sampler))
            assert sorted(itertools.chain(*sampler)) == list(range(len(KEYS)))
    assert len(counts["by hand"]) > len(counts["driven"]) == 1


def test_the_sampler_says_when_another_axis_varies(cache, caplog):
    mels = cache.dataset("mels")
    mels.put_many((key, np.ones((80, length))) for key, length in LENGTHS.items())
    BucketBatchSampler(mels, KEYS, max_tokens=4000, axis=-1)
    assert not caplog.text
    BucketBatchSampler(mels, KEYS, max_tokens=4000)
    assert "axis 0 has the length 80 in every array, while axis 1 varies" in caplog.text


def test_the_sampler_takes_lengths_for_a_cold_cache(cache, tokens):
    cold = BucketBatchSampler(cache.dataset("cold"), KEYS, max_tokens=400, lengths=LENGTHS.values())
    assert list(cold) == list(BucketBatchSampler(tokens, KEYS, max_tokens=400))
    with pytest.raises(phonocache.InvalidValueError, match="each of the 203 keys"):
        BucketBatchSampler(tokens, KEYS, 4, lengths=[1, 2])


def test_a_subclasss_own_getter_runs_once_for_each_item(cache):
    class ThroughSuper(CachedDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    class ThroughBatch(CachedDataset):
        def __getitem__(self, index):
            return 2 * self.__getitems__([index])[0]

    class InBatches(CachedDataset):
        def __getitems__(self, indices):
            return [2 * item for item in super().__getitems__(indices)]

    class Inheriting(ThroughSuper):
        pass

    for kind in (ThroughSuper, ThroughBatch, InBatches, Inheriting):
        doubled = kind([1, 2, 3], cache.dataset("d"))
        (batch,) = torch.utils.data.DataLoader(doubled, 3)
        assert batch.tolist() == [doubled[index] for index in range(3)] == [2, 4, 6]


@pytest.mark.parametrize(
    ("lengths", "limit"), [(np.full(203, 30.1, "f4"), 30.11), (np.full(203, 30, "i2"), 40_000)]
)
def test_lengths_may_have_a_narrow_dtype(tokens, lengths, limit):
    assert sorted(flat(steps_of(loaders(tokens, 1, keys=KEYS, lengths=lengths, max_tokens=limit)))) == KEYS
