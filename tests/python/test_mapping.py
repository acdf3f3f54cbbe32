import collections.abc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import phonocache
from support.programs import wait_until


def test_it_behaves_like_a_dict(either_path):
    dataset = either_path.dataset("d")
    assert isinstance(dataset, collections.abc.MutableMapping)
    assert (bool(dataset), len(dataset), list(dataset), "a" in dataset) == (True, 0, [], False)
    dataset.update({"b": 2}, a=1)
    dataset["a"] = 3
    assert (dict(dataset), len(dataset), "a" in dataset) == ({"a": 3, "b": 2}, 2, True)
    assert (dataset.get("x"), dataset.get("x", 5), dataset.get("x", default=6)) == (None, 5, 6)
    assert (dataset.setdefault("c", 4), dataset.pop("b"), dataset.pop("b", None)) == (4, 2, None)
    del dataset["a"]
    assert dataset.get_many(["a", "c", "c"]) == [None, 4, 4]
    for action in (dataset.__getitem__, dataset.__delitem__):
        with pytest.raises(phonocache.MissingError, match='dataset "d", key "a"'):
            action("a")
    dataset.clear()
    assert (len(dataset), dataset.get("c")) == (0, None)
    dataset["again"] = 1
    assert list(dataset) == ["again"]


def test_keys_are_any_text_up_to_the_limit(either_path):
    dataset = either_path.dataset("../d\n")
    keys = ["../../etc", "a\0b", "a", " ", "語" * 1365, *("k" * n for n in (400, 401, 416, 511, 512, 4096))]
    keys += ["k" * 4095 + "x"]
    dataset.put_many((key, i) for i, key in enumerate(keys))
    assert dataset.get_many(keys) == [dataset[key] for key in keys] == list(range(len(keys)))
    assert sorted(dataset) == sorted(keys)
    for key in ("", "k" * 4097, "\ud800"):
        for action in (dataset.get, dataset.__delitem__, lambda key: dataset.put(key, 1)):
            with pytest.raises(phonocache.InvalidValueError, match="key"):
                action(key)


@pytest.mark.parametrize("key", [1, b"k", None, ("k",)])
def test_a_key_that_is_no_string_is_a_type_error(cache, key):
    dataset = cache.dataset("d")
    for action in (
        dataset.get,
        dataset.__getitem__,
        dataset.__contains__,
        lambda key: dataset.put_many([(key, 1)]),
    ):
        with pytest.raises(TypeError, match="must be a string"):
            action(key)
    with pytest.raises(TypeError, match="not one string"):
        dataset.get_many("abc")


def test_batches_larger_than_any_request(either_path):
    dataset = either_path.dataset("d")
    values = {f"{i:0500}": np.full(30_000 if i % 100 == 0 else 3, i) for i in range(9000)}
    dataset.put_many(iter(values.items()))
    assert [found[-1] for found in dataset.get_many(values)] == list(range(9000))
    assert sorted(dataset) == list(values)


def test_a_stream_that_fails_keeps_what_came_before(cache):
    dataset = cache.dataset("d")
    with pytest.raises(phonocache.InvalidValueError, match='key "bad"'):
        dataset.put_many([("a", 1), ("bad", None), ("c", 3)])
    with pytest.raises(ZeroDivisionError):
        dataset.put_many((str(i), 1 / i) for i in (1, 0))
    assert list(dataset) == ["1", "a"]


def test_a_read_that_names_a_source_checks_it(either_path):
    dataset = either_path.dataset("d")
    dataset.put_many({"a": 1, "b": 2}, sources=["one", None])
    dataset.put_many({"c": 3}, sources={"c": b"three"})
    for _ in range(2):
        assert [dataset.get("a", source=source) for source in ("one", "One", "", None)] == [1, None, None, 1]
        assert dataset.get_many(["a", "b", "c"], sources=["one", "two", b"three"]) == [1, None, 3]
    with pytest.raises(phonocache.InvalidValueError, match="one source for each"):
        dataset.get_many(["a", "b"], sources=["one"])


def test_variants_never_see_each_others_records(cache):
    first, second = cache.dataset("d", {"hop": 256, "n": 1}), cache.dataset("d", {"hop": 512, "n": 1})
    first["k"] = 1
    assert (second.get("k"), cache.dataset("d", {"n": 1, "hop": 256})["k"]) == (None, 1)
    by_name = cache.dataset("d")
    second["k"] = 2
    with pytest.raises(phonocache.AmbiguousError, match="hop: 256 vs 512"):
        cache.dataset("d")
    for handle in (by_name, pickle.loads(pickle.dumps(by_name))):
        assert (handle["k"], handle.fingerprint, handle.config) == (
            1,
            first.fingerprint,
            {"hop": 256, "n": 1},
        )
        with pytest.raises(phonocache.AmbiguousError, match=f"d@{first.fingerprint[:8]}"):
            handle["k"] = 3
    cache.dataset(f"d@{second.fingerprint[:4]}")["k"] = 4
    first.clear()
    assert (first.get("k"), second["k"]) == (None, 4)


def test_a_name_creates_nothing_until_its_first_write(cache):
    early = cache.dataset("d")
    with pytest.raises(phonocache.MissingError, match="name is unknown"):
        early["k"]
    assert (early.fingerprint, cache.status()["datasets"]) == (None, [])
    cache.dataset("d", {"a": 1})["k"] = 1
    assert (early["k"], early.config) == (1, {"a": 1})


def test_handles_compare_hash_and_pickle_by_address(daemon, cache):
    dataset = cache.dataset("d", {"a": 1})
    dataset["k"] = np.ones(100_000)
    same = phonocache.connect(daemon.socket).dataset("d")
    assert {dataset, same, pickle.loads(pickle.dumps(dataset))} == {dataset}
    assert dataset not in (cache.dataset("d", {"a": 2}), cache.dataset("e", {"a": 1}), {})
    assert len(pickle.dumps(dataset)) < 400


@pytest.mark.parametrize("name", ["", "n" * 256, "d@" + "0" * 17, "a\0b", "\ud800"])
def test_an_unfit_name_is_refused(cache, name):
    with pytest.raises(phonocache.InvalidValueError):
        cache.dataset(name)


def test_threads_share_a_handle(cache):
    dataset = cache.dataset("d")

    def write_and_read(i):
        dataset[str(i)] = np.full(i + 1, i)
        return dataset[str(i)].tolist() == [i] * (i + 1)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(400)))


# A table made for 24,000 of these keys has slots for 30,000, but three of them find none near their place.
@pytest.mark.parametrize("sizes", [range(3000, 30_001, 3000), [24_000, 30_000]])
def test_direct_reads_go_on_when_the_table_is_outgrown(cache, sizes):
    def socket_hits_of_an_epoch():
        before = cache.status()["datasets"][0]["socket_hits"]
        assert dataset.get_many(keys) == keys
        return cache.status()["datasets"][0]["socket_hits"] - before

    dataset = cache.dataset("d")
    for size in sizes:
        keys = [str(i) for i in range(size)]
        dataset.put_many((key, key) for key in keys[len(dataset) :])
        wait_until(lambda: socket_hits_of_an_epoch() == 0)


def test_every_batch_call_takes_sources_by_key(cache):
    dataset = cache.dataset("d")
    for text in ("old", "edited"):
        texts = {"unused": "", "k": text}
        assert dataset.get_or_compute_many(["k"], lambda _, text=text: [[len(text)]], texts) == [[len(text)]]
    assert dataset.get_many(["k"], texts) == [dataset.get("k", source="edited")] == [[6]]
    assert dataset.shapes(["k"], sources=texts) == [(1,)]
    assert dataset.get_padded(["k"], sources=texts)[0].tolist() == [[6]]
    for call in (dataset.get_many, dataset.put_many):
        with pytest.raises(phonocache.InvalidValueError, match="no source for the key 'other'"):
            call({"other": 1}, texts)


def test_listing_an_unknown_name_warns_once(cache, caplog):
    cache.dataset("lj/tokens")["k"] = 1
    mistyped = cache.dataset("lj/tokns")
    assert list(mistyped) == list(mistyped) == list(cache.dataset("new", {"hop": 1})) == []
    assert ['did you mean "lj/tokens"' in message for message in caplog.messages] == [True]
