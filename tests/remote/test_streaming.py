import collections
import itertools
import json
import pickle
import subprocess

import numpy as np
import pytest

import phonocache
from phonocache import Corpus, Field
from phonocache._batches.ranks import Ranks
from support.team import is_right, mels

on_directory = pytest.mark.parametrize("store", ["directory"], indirect=True)
KEYS = list(mels(range(1000)))


def keys_of(batches):
    return [key for batch in batches for key in batch["keys"]]


def check(batch):
    each = np.split(batch["mel"], batch["mel_offsets"][1:-1]) if "mel_offsets" in batch else batch["mel"]
    rows = zip(batch["keys"], each, batch["mel_lengths"], strict=True)
    assert all(is_right(key, mel[:length]) for key, mel, length in rows)
    return batch


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_corpus_of_four_times_the_cap_stays_within_it(node, proxy, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "200K")
    writer, cap = node(), 4 << 20
    writer.publish(mels(range(7200)))
    size = writer.json("status")["remote"]["datasets"][0]["bytes"]
    assert 3.6 * cap < size < 4.4 * cap
    reader = node("--max-size", "4M")
    loader = phonocache.Loader({"mel": reader.dataset()}, batch_size=16, bucket_by="mel")
    for epoch in range(2):
        proxy.log.clear()
        seen, padded, used = [], 0, 0
        for step, batch in enumerate(loader):
            seen += check(batch)["keys"]
            padded, used = (
                padded + batch["mel"].shape[1] * len(batch["keys"]),
                used + batch["mel_lengths"].sum(),
            )
            assert step % 10 or reader.disk_use() <= cap
        assert sorted(seen) == sorted(mels(range(7200)))
        assert used / padded > 0.93
        assert len(proxy.log) < 300
        assert epoch == 0 or sum(moved for *_, moved in proxy.log) < size


@on_directory
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 7},
        {"batch_size": 7, "bucket_by": "mel", "drop_last": True},
        {"batch_size": 100, "keys": KEYS[::2], "window": 1},
        {"max_tokens": 300, "bucket_by": "mel"},
        {"max_tokens": 300},
        {"max_tokens": 300, "pack": True},
        {"batch_size": 7, "shuffle": False, "stream": True},
    ],
    ids=str,
)
def test_ranks_get_equal_steps_and_every_key_and_resume_on_another_number(node, options):
    options = {"window": 3, **options}
    node().publish(mels(range(1000)))
    node().publish({key: [len(key)] for key in KEYS}, "ids")
    reader = node()
    wanted = set(options.get("keys", KEYS))

    def loaders(count, **other):
        fields = {"ids": reader.dataset("ids"), "mel": reader.dataset()}
        return [
            phonocache.Loader(fields, num_replicas=count, rank=rank, **options | other)
            for rank in range(count)
        ]

    def check_cover(batches):
        keys = keys_of(map(check, batches))
        assert len(keys) == len(set(keys))
        assert len(wanted - set(keys)) < (4 * 7 * 2 if options.get("drop_last") else 1)

    three, orders = loaders(3), []
    for _ in range(2):
        epochs = [list(loader) for loader in three]
        assert {len(epoch) for epoch in epochs} == {len(three[0])}
        check_cover(itertools.chain(*epochs))
        orders.append(keys_of(epochs[0]))
    assert (orders[0] != orders[1]) == options.get("shuffle", True)

    done = [batch for loader in three for batch in itertools.islice(loader, len(loader) // 2)]
    (state,) = {json.dumps(loader.state_dict()) for loader in three}
    assert "stream" in state
    for count, other in (2, {}), (3, {} if "drop_last" in options else {"batch_size": 3}):
        rest = []
        for loader in loaders(count, **other):
            loader.load_state_dict(json.loads(state))
            rest.append(list(pickle.loads(pickle.dumps(loader))))
        assert len(set(map(len, rest))) == 1
        check_cover(itertools.chain(done, *rest))


@on_directory
def test_each_node_fetches_shards_of_its_own(node):
    writer = node()
    writer.publish(mels(range(2000)))
    nodes = [node(), node()]
    for rank, each in enumerate(nodes):
        assert (
            len(
                keys_of(
                    phonocache.Loader(
                        {"mel": each.dataset()}, batch_size=10, num_replicas=2, rank=rank, window=2
                    )
                )
            )
            == 1000
        )
    first, second = ({path.name for path in each.fetched()} for each in nodes)
    assert len(first & second) <= 4 < 60 < len(first | second)
    list(phonocache.Loader({"mel": writer.dataset()}, batch_size=10))
    assert not writer.fetched(), "it has the records itself"


@on_directory
def test_an_epoch_resumes_after_gc_has_repacked_the_shards(node, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "8K")
    writer = node()
    writer.publish(mels(range(300)))
    loader = phonocache.Loader({"mel": node().dataset()}, batch_size=10, window=2)
    seen = keys_of(itertools.islice(loader, 11))
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "50K")
    assert writer.json("gc")["joined_shards"] > 10
    later = phonocache.Loader({"mel": node().dataset()}, batch_size=10)
    later.load_state_dict(loader.state_dict())
    assert sorted(seen + keys_of(later)) == sorted(mels(range(300)))


@on_directory
def test_no_key_is_skipped_because_only_one_side_has_it(node):
    node().publish(mels(range(600)))
    node().publish(dict.fromkeys(KEYS[1:601], 1), "ids")
    reader = node()
    with pytest.raises(phonocache.MissingError, match="k0"):
        list(phonocache.Loader({"mel": reader.dataset(), "ids": reader.dataset("ids")}, batch_size=10))
    reader.dataset().put_many(mels([600]))
    assert len(keys_of(phonocache.Loader({"mel": reader.dataset()}, batch_size=10))) == 601
    with pytest.raises(phonocache.MissingError, match="phonocache push"):
        phonocache.Loader({"mel": reader.dataset()}, batch_size=10, stream=True)


RANK = """
    import json, sys, torch, phonocache
    from phonocache.torch import Loader
    torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=int(sys.argv[2]), world_size=2)
    loader = Loader({"mel": phonocache.connect().dataset("d")}, batch_size=10, bucket_by="mel")
    first = [key for batch in loader for key in batch["keys"]]
    # As Hugging Face's Trainer reads it after a resume.
    steps = loader.batch_sampler
    again = torch.utils.data.DataLoader(loader.dataset, batch_sampler=steps, collate_fn=loader.collate_fn)
    print(json.dumps([first, [key for batch in again for key in batch["keys"]], loader.state_dict()]))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


@on_directory
def test_ranks_whose_nodes_have_different_room_agree_on_one_order(node, scratch):
    node().publish(mels(range(1000)))
    ranks = [
        subprocess.Popen(
            each.command(RANK, scratch / "meeting", rank),
            env={**each.environment, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
        )
        for rank, each in enumerate([node("--max-size", "1M"), node()])
    ]
    first, second = (json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks)
    assert sorted(first[0] + second[0]) == sorted(first[1] + second[1]) == sorted(KEYS)
    assert first[2] == second[2]


@on_directory
def test_a_state_at_the_end_of_an_epoch_repeats_nothing_under_a_cap(node):
    node().publish(mels(range(600)))
    reader = node("--max-size", "1M")
    first, second = (phonocache.Loader({"mel": reader.dataset()}, batch_size=10) for _ in range(2))
    list(first)
    second.load_state_dict(first.state_dict())
    second.set_epoch(0)
    assert list(second) == []
    assert len(list(second)) == 60


@on_directory
def test_an_epoch_that_began_before_the_push_resumes_after_it(node):
    worker = node()
    worker.dataset().put_many(mels(range(600)))
    before = phonocache.Loader({"mel": worker.dataset()}, batch_size=10, bucket_by="mel")
    seen = keys_of(itertools.islice(before, 7))
    worker.dataset().push()
    after = phonocache.Loader({"mel": worker.dataset()}, batch_size=10, bucket_by="mel")
    after.load_state_dict(before.state_dict())
    assert sorted(seen + keys_of(after)) == sorted(mels(range(600)))


@pytest.mark.parametrize("options", [{}, {"keys": KEYS[:300]}, {"max_tokens": 300}], ids=str)
def test_a_resumed_epoch_streams_on_after_gc_has_left_few_shards_and_the_next_does_not(
    node, monkeypatch, options
):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "32K")
    writer = node()
    writer.publish(mels(range(300)))
    loader = phonocache.Loader({"mel": node().dataset()}, batch_size=10, **options)
    seen = keys_of(itertools.islice(loader, 11))
    assert "stream" in loader.state_dict()
    monkeypatch.delenv("PHONOCACHE_SHARD_SIZE")
    writer.cli("gc")
    later = phonocache.Loader({"mel": node().dataset()}, batch_size=10, **options)
    later.load_state_dict(loader.state_dict())
    assert sorted(seen + keys_of(later)) == sorted(mels(range(300)))
    writer.cli("gc", "--older-than", "0s")
    assert sorted(keys_of(map(check, later))) == sorted(mels(range(300)))
    assert "stream" not in later.state_dict()

    late = phonocache.Loader({"mel": node().dataset()}, batch_size=10, **options)
    with pytest.raises(phonocache.CorruptError, match="call set_epoch"):
        late.load_state_dict(loader.state_dict())
    assert len(keys_of(late)) == 300


@pytest.mark.parametrize("moved", ["", "phonocache.fetched"])
def test_a_loader_goes_on_when_its_folder_is_moved(node, store, private_directory, moved):
    node().publish(mels(range(600)))
    dataset = phonocache.open(private_directory, remote=store.url).dataset("d")
    loader = phonocache.Loader({"mel": dataset}, batch_size=10, window=1)
    batches = iter(loader)
    seen = keys_of(itertools.islice(batches, 3))
    (private_directory / moved).rename(private_directory.with_name("elsewhere"))
    assert sorted(seen + keys_of(map(check, batches))) == sorted(keys_of(loader)) == sorted(mels(range(600)))


@pytest.mark.parametrize("has_own_copy", [True, False])
def test_a_running_loader_has_replaced_records_from_its_next_epoch_on(node, has_own_copy):
    first, second = node(), node()
    first.publish(mels(range(20)))
    loader = phonocache.Loader({"mel": (first if has_own_copy else node()).dataset()}, batch_size=20)
    check(*loader)
    second.dataset().put_many(mels(range(20), version=1))
    second.dataset().push(overwrite=True)
    assert {float(mel[0, 0]) % 1 for mel in next(iter(loader))["mel"]} == {0.25}


@on_directory
def test_ranks_that_torchrun_has_restarted_agree_anew(node, monkeypatch):
    import torch.distributed

    from phonocache.torch import Loader

    meeting, writer = torch.distributed.HashStore(), node()
    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", lambda: meeting)
    for name, value in {"is_initialized": True, "get_world_size": 2, "get_rank": 0}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    for attempt in (1, 2):
        monkeypatch.setattr("phonocache._batches.ranks._proposals", collections.Counter())
        monkeypatch.setenv("TORCHELASTIC_RESTART_COUNT", str(attempt))
        writer.publish(mels(range(20 * attempt)))
        assert len(Loader({"mel": writer.dataset()}, batch_size=10)) == attempt


@on_directory
def test_ranks_that_resume_on_both_sides_of_a_gc_agree_again_in_the_next_epoch(node, monkeypatch):
    writer, proposals = node(), {}
    for start in range(0, 120, 10):
        writer.publish(mels(range(start, start + 10)))

    monkeypatch.setattr(Ranks, "can_tell_others", lambda *_: True)
    monkeypatch.setattr(Ranks, "first_proposal", lambda _, name, own, count: proposals.setdefault(count, own))
    monkeypatch.setattr(Ranks, "is_whole_job", lambda *_: True)

    def rank(number):
        return phonocache.Loader(
            {"mel": writer.dataset()}, batch_size=5, stream=True, window=2, num_replicas=2, rank=number
        )

    next(iter(before := rank(0)))
    proposals.clear()
    ranks = [rank(0)]
    writer.cli("gc")
    ranks.append(rank(1))
    for each in ranks:
        each.load_state_dict(before.state_dict())
    assert [len({key for each in ranks for key in keys_of(each)}) for _ in range(3)] == [110, 120, 120]


@on_directory
def test_corpora_that_were_built_one_after_another_are_mixed(node):
    writer = node()
    for language in range(4):
        writer.publish(mels(range(500 * language, 500 * language + 500)))
    languages = {key: number // 500 for number, key in enumerate(mels(range(2000)))}
    for each, streams in (node(), True), (writer, False):
        loader = phonocache.Loader({"mel": each.dataset()}, batch_size=10)
        for _ in range(3):
            rows = np.array([languages[key] for key in keys_of(loader)]).reshape(-1, 250)
            shares = [(rows == language).mean(axis=1) for language in range(4)]
            assert 0.13 < np.min(shares) < np.max(shares) < 0.37
        assert ("stream" in loader.state_dict()) == streams


@on_directory
def test_a_streamed_field_has_one_dtype(node, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "4K")
    writer = node()
    writer.publish({key: [1, 2] for key in KEYS[:990]})
    writer.publish({key: [1, 2.5] for key in KEYS[990:]})
    loader = phonocache.Loader({"x": node().dataset()}, batch_size=5)
    assert ({batch["x"].dtype.name for batch in loader}, "stream" in loader.state_dict()) == (
        {"float64"},
        True,
    )


@on_directory
@pytest.mark.parametrize("options", [{"batch_size": 10}, {"max_tokens": 400, "bucket_by": "mel"}], ids=str)
def test_weighted_corpora_stream_and_resume(node, options):
    node().publish(mels(range(1000)))
    node().publish(mels(range(20)), "small")
    reader = node()

    def loaders(count):
        corpora = [
            Corpus({"mel": reader.dataset()}, weight=9),
            Corpus({"mel": reader.dataset("small")}, weight=1),
        ]
        return [
            phonocache.Loader(corpora, steps=20, num_replicas=count, rank=rank, **options)
            for rank in range(count)
        ]

    def rows_of(batches):
        return [
            row
            for batch in map(check, batches)
            for row in zip(batch["corpus"].tolist(), batch["keys"], strict=True)
        ]

    first = loaders(2)
    rows = [row for loader in first for row in rows_of(itertools.islice(loader, 7))]
    state = first[0].state_dict()
    assert [bool(each) for each in state["stream"]] == [True, False]
    (resumed,) = loaders(1)
    resumed.load_state_dict(state)
    while len(rows) < 1300:
        rows += rows_of(resumed)
    large = [key for corpus, key in rows if corpus == 0]
    assert len(set(large[:900])) == 900
    assert 0.88 < len(large) / len(rows) < 0.92


@on_directory
@pytest.mark.parametrize("compress", [False, True])
def test_streamed_data_are_cropped_cast_and_paired(node, compress):
    values = {key: np.arange(20 + number % 90, dtype="i2") + number for number, key in enumerate(KEYS)}
    (dataset := node().dataset(compress=compress)).put_many(values)
    dataset.push()
    reader = node().dataset()
    fields = {
        "x": Field(reader, hop=2, dtype="float32", mask=True),
        "next": Field(reader, key=lambda key, _: KEYS[KEYS.index(key) - 1]),
    }
    batches = list(phonocache.Loader(fields, batch_size=16, crop=100, stream=True, window=2))
    assert sorted(keys_of(batches)) == sorted(KEYS)
    for batch in batches:
        for row, (key, start) in enumerate(zip(batch["keys"], batch["crop_starts"] // 2, strict=True)):
            assert batch["x"][row][batch["x_mask"][row]].tolist() == values[key][start : start + 50].tolist()
            assert batch["next"][row, 0] == values[KEYS[KEYS.index(key) - 1]][0]


@on_directory
@pytest.mark.parametrize("other", [{}, {"bucket_by": "mel", "crop": 4}])
def test_a_stream_that_lists_no_keys_refuses_a_state_with_other_lengths(node, other):
    node().publish(mels(range(600)))
    fields = {"mel": Field(node().dataset(), hop=1)}
    next(iter(stopped := phonocache.Loader(fields, batch_size=10, bucket_by="mel")))
    with pytest.raises(phonocache.InvalidValueError, match="other lengths"):
        phonocache.Loader(fields, batch_size=10, **other).load_state_dict(stopped.state_dict())
