"""Which rank gets which keys, and when: for the loader and for the sampler."""

import collections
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
    {"max_tokens": 400, "bucket_by": "ids", "pack": True},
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
    assert sorted(flat(steps)) == sorted(keys)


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
            lengths = list(map(LENGTHS.get, batch))
            assert (sum(lengths) if "pack" in limits else len(batch) * max(lengths)) <= limits.get(
                "max_tokens", 10_000
            )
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
    check_once_each(steps_of(third), set(KEYS) - set(seen))
    check_once_each(steps_of(third), KEYS)


@pytest.mark.parametrize("after", [{"batch_size": 3}, {"max_tokens": 200}, {"max_tokens": 300, "pack": True}])
def test_a_run_resumes_with_other_batches(tokens, after):
    seen = flat(steps_of(first := loaders(tokens, 2, batch_size=8, bucket_by="ids"), 5))
    seen += flat(steps_of(second := loaders(tokens, 3, first[0].state_dict(), bucket_by="ids", **after), 4))
    check_once_each(
        steps_of(loaders(tokens, 1, second[0].state_dict(), batch_size=5, bucket_by="ids")),
        set(KEYS) - set(seen),
    )


@pytest.mark.parametrize("taken", [5, 25, 26])
@pytest.mark.parametrize("chooses", [False, True])
def test_a_look_at_one_batch_after_a_resume_keeps_the_place(tokens, taken, chooses):
    steps_of(first := loaders(tokens, 1, batch_size=8), taken)
    looking, plain = (loaders(tokens, 1, first[0].state_dict(), batch_size=8) for _ in range(2))
    assert steps_of(looking, 1) == steps_of(looking, 1)
    for (loader,) in (looking, plain) if chooses else ():
        loader.set_epoch(0)
    assert [steps_of(looking), steps_of(looking)] == [steps_of(plain), steps_of(plain)]


@pytest.mark.parametrize("keeps", [False, True])
def test_a_look_in_the_middle_of_a_loop_leaves_its_place_alone(tokens, keeps):
    (looking,), (plain,) = (loaders(tokens, 1, batch_size=8) for _ in range(2))
    for step, _ in enumerate(zip(looking, plain, strict=True)):
        if step == 2:
            next(look := iter(looking))
            look = look if keeps else None
        assert (keeps and step == 2) or looking.state_dict() == plain.state_dict()
    assert steps_of([looking]) == steps_of([plain])


@pytest.mark.parametrize("limits", [{"batch_size": 4}, {"max_tokens": 400}])
def test_an_epoch_of_steps_can_be_chosen(tokens, limits):
    running, chosen = (loaders(tokens, 2, keys=KEYS[:21], steps=7, **limits) for _ in range(2))
    for epoch in range(9):
        for loader in chosen:
            loader.set_epoch(0)
            loader.set_epoch(epoch)
        assert steps_of(chosen) == steps_of(running)


def test_a_loop_of_first_batches_moves_on_after_a_resume(tokens):
    steps_of(first := loaders(tokens, 1, batch_size=8), 3)
    resumed = loaders(tokens, 1, first[0].state_dict(), batch_size=8)
    assert len({str(steps_of(resumed, 1)) for _ in range(20)}) > 10


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("limits", LIMITS)
def test_batches_are_split_to_divide_among_the_ranks(tokens, limits, shuffle):
    made = loaders(tokens, 8, keys=KEYS[:100], shuffle=shuffle, **limits)
    check_once_each(steps_of(made), KEYS[:100])
    uneven = loaders(tokens, 8, keys=KEYS[:100], shuffle=shuffle, even=False, **limits)
    given = [[batch["keys"] for batch in loader] for loader in uneven]
    check_once_each(given, KEYS[:100])
    assert list(map(len, given)) == list(map(len, uneven))
    assert len({json.dumps(loader.state_dict()) for loader in uneven}) == 1


def test_a_key_is_repeated_only_where_no_batch_can_be_split(tokens):
    steps = steps_of(loaders(tokens, 8, keys=KEYS[:11], batch_size=1))
    assert sorted(collections.Counter(flat(steps)).values()) == [1] * 6 + [2] * 5
    assert sorted(flat(steps_of(loaders(tokens, 4, keys=KEYS[:1], batch_size=8)))) == KEYS[:1] * 4
    assert [len(list(each)) for each in loaders(tokens, 4, keys=KEYS[:2], batch_size=1, even=False)] == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("limits", LIMITS)
def test_repeated_keys_are_in_different_batches(tokens, limits):
    keys = KEYS + KEYS[:40] * 4
    made = loaders(tokens, 2, keys=keys, **limits)
    for _ in range(10):
        check_once_each(steps := steps_of(made), keys)
        assert all(len(set(batch)) == len(batch) for batch in itertools.chain(*steps))


@pytest.mark.parametrize("kind", [phonocache.Loader, Loader])
def test_ranks_come_from_the_launchers_variables(cache, tokens, monkeypatch, kind):
    @cache.memoize("count")
    def count():
        return sum(len(batch["keys"]) for batch in kind({"ids": tokens}, batch_size=8))

    loader, steps = kind({"ids": tokens}, batch_size=8), []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        loader.set_epoch(0)
        steps += steps_of([loader])
    check_once_each(steps, KEYS)
    assert len(kind({"ids": tokens}, batch_size=8, num_replicas=1)) == 26
    assert count() == len(KEYS), "one rank computes it for all"


def test_a_state_from_the_end_of_an_epoch_leads_to_the_next(tokens):
    (loader,) = loaders(tokens, 1, batch_size=8)
    steps_of([loader], len(loader))
    state = loader.state_dict()
    assert steps_of(loaders(tokens, 1, state, batch_size=8)) == steps_of([loader])
    (same,) = loaders(tokens, 1, state, batch_size=8)
    same.set_epoch(0)
    assert list(same) == []
    steps_of([loader], 1)
    for other in ({"batch_size": 8, "shuffle": False}, {"batch_size": 8, "keys": KEYS[1:]}):
        assert len(flat(steps_of(loaders(tokens, 1, state, **other)))) == len(other.get("keys", KEYS))
        with pytest.raises(phonocache.InvalidValueError, match="other keys"):
            loaders(tokens, 1, loader.state_dict(), **other)


def test_lengths_by_key_stand_in_for_the_stored_ones(tokens):
    options = {"batch_size": 8, "bucket_by": "ids", "shuffle": False}
    lengths = {key: 1000 - number for number, key in enumerate(KEYS)}
    assert flat(steps_of(loaders(tokens, 1, lengths=lengths, **options))) == KEYS[::-1]


def test_an_epoch_without_a_batch_is_warned_of(tokens, caplog):
    assert list(Loader({"ids": tokens}, KEYS[:3], 8, drop_last=True)) == []
    assert "an epoch has no batch" in caplog.text


@pytest.mark.parametrize(
    "limits", [{"batch_size": 8}, {"max_tokens": 400}, {"batch_size": 6, "max_tokens": 400}]
)
@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"drop_last": True}])
def test_the_sampler_gives_the_loaders_batches(tokens, limits, options):
    options = {"seed": 2, "num_replicas": 3, "rank": 1, **limits, **options}
    sampler, loader = (
        BucketBatchSampler(tokens, KEYS, **options),
        Loader({"ids": tokens}, KEYS, bucket_by="ids", **options),
    )
    for epoch in range(5):
        sampler.set_epoch(epoch)
        assert [[KEYS[index] for index in batch] for batch in sampler] == [batch["keys"] for batch in loader]
        assert len(list(sampler)) == len(sampler) == len(loader)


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
