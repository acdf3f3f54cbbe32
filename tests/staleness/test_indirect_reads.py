"""Inputs that reach a value by a roundabout way: through a worker, a closure, a draft, or another row of its batch."""

import functools
import gc
import multiprocessing
import weakref

import numpy as np
import pytest

import phonocache
from phonocache.torch import CachedDataset
from staleness.cases import environment
from support.programs import wait_until

HOP = 0


@pytest.fixture
def mels(cache):
    dataset = cache.dataset("mels", {})
    dataset.update(a=1, b=2)
    return dataset


def until_direct(dataset, read):
    """Only then does a hit stay in the extension."""
    wait_until(lambda: read() and any(each["direct_hits"] for each in dataset.cache.status()["datasets"]))


def test_what_a_forked_worker_reads_counts(cache, mels, scratch, tally):
    def work(results):
        results.put(mels["a"] + int((scratch / "offset").read_text()))

    @cache.memoize("total")
    def total():
        tally.add("total")
        results = multiprocessing.get_context("fork").SimpleQueue()
        multiprocessing.get_context("fork").Process(target=work, args=(results,)).start()
        return results.get()

    (scratch / "offset").write_text("10")
    assert (total(), total(), len(tally.events)) == (11, 11, 1)
    mels["a"] = 5
    assert total() == 15
    (scratch / "offset").write_text("200")
    assert total() == 205


def test_a_computing_loader_passes_its_inputs_on(cache, mels, tally):
    field = phonocache.Field(cache.dataset("doubled", {}), compute=lambda key: np.array([2 * mels[key]]))

    @cache.memoize("total")
    def total():
        tally.add("total")
        return sum(
            int(batch["x"].sum()) for batch in phonocache.Loader({"x": field}, ["a", "b"], batch_size=2)
        )

    assert (total(), total(), len(tally.events)) == (6, 6, 1)
    mels["a"] = 100
    assert total() == 204


@pytest.mark.parametrize(
    "bind", [lambda function: lambda: function("k"), lambda function: functools.partial(function, "k")]
)
def test_the_code_behind_a_wrapper_counts(cache, bind):
    def logged(function):
        return lambda key: function(key)

    def feature(source):
        namespace = {}
        exec(source, namespace)
        return logged(namespace["feature"])

    dataset, first = cache.dataset("d", {}), feature("def feature(key): return 1")
    until_direct(dataset, lambda: dataset.get_or_compute("k", bind(first)))
    assert dataset.get_or_compute("k", bind(feature("def feature(key): return 2"))) == 2


def test_a_dataset_that_is_closed_over_counts(cache):
    derived = cache.dataset("derived", {})

    def read(upstream):
        return derived.get_or_compute("a", lambda: upstream["a"])

    for hop in (256, 512):
        upstream = cache.dataset("mels", {"hop": hop})
        upstream["a"] = hop
        assert read(upstream) == hop
        until_direct(derived, functools.partial(read, upstream))
    for value in (1, 2):
        with upstream.rebuild() as fresh:
            fresh["a"] = value
            assert read(fresh) == value


def test_a_name_that_is_filled_again_under_another_config(cache, tally):
    cached = cache.memoize("derived")(lambda key: tally.add(key) or cache.dataset("up")[key])
    cache.dataset("up", {"hop": 1})["a"] = 1
    assert cached("a") == cached("a") == 1
    cache.dataset("up").clear()
    assert cached("a") == 1
    cache.dataset("up", {"hop": 2})["a"] = 2
    assert (cached("a"), cached("a"), len(tally.events)) == (2, 2, 2)


def test_a_row_may_read_the_record_of_another_in_its_batch(cache, mels):
    def read():
        partner = {"a": "b", "b": "a"}
        return cache.dataset("d", {}).get_or_compute_many(
            ["a", "b"], lambda keys: [mels[partner[key]] for key in keys]
        )

    assert read() == [2, 1]
    mels["b"] = 20
    assert read() == [20, 1]


@pytest.mark.parametrize("options", [{"compress": True}, {"tolerance": 0.01}])
def test_a_function_that_calls_a_compressed_one_hits(cache, tally, options):
    inner = cache.memoize("inner", **options)(lambda size: np.zeros(size))
    outer = cache.memoize("outer")(lambda size: tally.add("outer") or len(inner(size)))
    assert ([outer(5000) for _ in range(3)], tally.events) == ([5000] * 3, ["outer"])


def test_depends_on_a_dataset_needs_no_daemon(daemon):
    cache = phonocache.connect(daemon.socket, timeout=0.2)
    cached = cache.memoize("d", depends=[cache.dataset("mels", {})])(lambda text: text.upper())
    daemon.stop()
    assert cached("a") == "A"


def test_an_index_that_is_in_the_item_counts(cache, tally):
    class Rows:
        def __init__(self, texts):
            self.texts = texts

        def __len__(self):
            return len(self.texts)

        def __getitem__(self, index):
            tally.add("item")
            return self.texts[index]

    class Numbered(Rows):
        def __getitem__(self, index):
            return [index, self.texts[index]]

    def first(kind, texts):
        cached = CachedDataset(kind(texts), cache.dataset(kind.__name__, {}), keys=texts)
        return cached.__getitems__([0, 1])[0]

    assert [first(Numbered, texts) for texts in (["a", "b"], ["b", "a"])] == [[0, "a"], [0, "b"]]
    assert ([first(Rows, texts) for texts in (["a", "b"], ["b", "a"])], len(tally.events)) == (["a", "b"], 2)


def test_a_setting_counts_each_time_that_a_function_sets_it(cache):
    def read(hop):
        global HOP
        HOP = hop
        return cache.dataset("d", {}).get_or_compute("k", lambda: HOP)

    assert list(map(read, [1, 2, 3])) == [1, 2, 3]


def test_a_deleted_model_is_freed(cache):
    import torch

    namespace = {"model": torch.nn.Linear(2, 2).requires_grad_(False), "dataset": cache.dataset("d", {})}
    exec("for _ in 'abc': dataset.get_or_compute('k', lambda: model(model.bias))", namespace)
    weight = weakref.ref(namespace.pop("model").weight)
    gc.collect()
    assert weight() is None


def test_one_key_cannot_pass_a_spot_check_alone(project):
    script = """
        --- train.py
        import phonocache
        import soxr
        cached = phonocache.connect().memoize("$name")(lambda text: soxr.convert(text))
        values = [cached(text) for text in "1111a"]
    """
    case = (script, environment.library(environment.CONVERT, "soxr", "soxr"))
    assert [project.write(case, changed).run().values[-1] for changed in (False, True)] == ["a", "A"]


def test_a_file_that_cannot_be_read_now_is_not_taken_for_gone(project):
    script = """
        --- train.py
        import contextlib, os, resource
        import phonocache
        cached = phonocache.connect().memoize("$name")(lambda name: open(name + ".txt").read().strip())
        cached("other")
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (<<limits[0] => 3>>, limits[1]))
        values = "an error"
        with contextlib.suppress(OSError):
            values = cached("lexicon")
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        --- other.txt
        x
        --- lexicon.txt
        <<kat => cot>>
    """
    assert [project.write(script, changed).run().values for changed in (False, True)] == ["kat", "an error"]


class Framer:
    def __init__(self, hop):
        self.hop = hop

    def __call__(self, key):
        return frames(key, self.hop)


def frames(key, hop):
    return np.zeros(1024 // hop)


@pytest.mark.parametrize(
    "bind",
    [
        Framer,
        lambda hop: Framer(hop).__call__,
        lambda hop: functools.partial(frames, hop=hop),
        lambda hop: lambda key, hop=hop: frames(key, hop),
    ],
)
def test_the_settings_that_are_bound_to_a_fields_function_count(cache, bind):
    fields = (phonocache.Field(cache.dataset("d", {}), compute=bind(hop)) for hop in (256, 128))
    batches = (next(iter(phonocache.Loader({"x": field}, ["a"], batch_size=1))) for field in fields)
    assert [batch["x"].shape for batch in batches] == [(1, 4), (1, 8)]


def test_a_function_in_a_loops_variable_counts(project):
    script = """
        --- train.py
        import phonocache
        values = []
        for name, extract in {"size": lambda key: len(key) * <<1 => 2>>, "text": str}.items():
            values.append(phonocache.connect().dataset("$name" + name).get_or_compute("k", lambda: extract("k")))
    """
    assert [project.write(script, changed).run().values for changed in (False, True)] == [[1, "k"], [2, "k"]]


def test_a_check_on_request_covers_the_records_of_another_function(cache, monkeypatch):
    def before():
        return 1

    def renamed():
        return 2

    assert cache.dataset("d", {}).get_or_compute("k", before) == 1
    monkeypatch.setenv("PHONOCACHE_CHECK", "1")
    assert cache.dataset("d", {}).get_or_compute("k", renamed) == 2


def test_a_notice_compares_with_the_variant_that_was_used_last(cache, caplog):
    for hop in (128, 64, 128, 32):
        cache.dataset("d", {"hop": hop})["k"] = hop
    assert "32 vs 128" in caplog.messages[-1]


def test_accept_takes_the_name_of_an_only_variant(daemon, cache):
    cache.dataset("d", {"hop": 1}).get_or_compute("k", lambda: 1)
    assert "the next run that differs" in daemon.cli("accept", "d").stdout
