import copy
import importlib
import math
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from speechbrain.dataio.dataio import read_audio
from speechbrain.dataio.dataloader import make_dataloader
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.utils import data_pipeline
from speechbrain.utils.data_pipeline import DataPipeline, provides, takes

import phonocache
from phonocache.integrations.speechbrain import CachedDynamicItem

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def cached(cache, scratch):
    return lambda **options: CachedDynamicItem.cache(scratch / "items", cache=cache, **options)


def record(path, seed):
    soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, 800 + 100 * seed), 16000)
    return str(path)


@pytest.fixture
def rows(scratch):
    return {f"u{i}": {"wav": record(scratch / f"{i}.wav", i), "text": f"Row {i} here"} for i in range(4)}


def typed(value):
    """Equal only if types, dtypes, shapes and contents are."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return type(value), value.dtype, tuple(value.shape), np.asarray(value).tobytes()
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return type(value), [typed(item) for item in value] if isinstance(value, list | tuple) else repr(value)


def signal_item(tally):
    @takes("id", "wav", "text")
    @provides("signal", "words")
    def item(uid, wav, text):
        tally.add(uid)
        return read_audio(wav if isinstance(wav, dict) else str(wav)), text.split()

    return item


def test_batches_equal_those_of_speechbrains_own_cache(cached, rows, scratch, tally):
    def batches(item):
        # A dataset writes the ids into its rows, and refuses rows that have them.
        dataset = DynamicItemDataset(copy.deepcopy(rows), [item], ["id", "signal", "words"])
        # This deep-copies the pipeline.
        dataset = dataset.filtered_sorted(sort_key="id", reverse=True)
        loader = make_dataloader(dataset, batch_size=2, num_workers=2)
        return typed([(batch.id, tuple(batch.signal), batch.words) for batch in loader])

    native = batches(data_pipeline.CachedDynamicItem.cache(scratch / "native")(signal_item(tally)))
    assert batches(cached()(signal_item(tally))) == native
    assert batches(cached()(signal_item(tally))) == native
    assert sorted(tally.events) == sorted([*rows] * 2)
    assert not list((scratch / "items").iterdir())


def test_racing_workers_compute_a_row_once(cached, rows, tally):
    dataset = DynamicItemDataset(rows, [cached()(signal_item(tally))], ["signal"])
    order = [index for index in range(4) for _ in range(4)]
    assert len(list(make_dataloader(dataset, sampler=order, num_workers=4))) == 16
    assert sorted(tally.events) == [*rows]


def test_values_come_back_as_they_were(cached, tally):
    values = [None, [], "", ["a", "b"], (1, [2.5]), math.nan, np.zeros((0, 3), np.int16), {"a": None}]
    values += [torch.tensor([math.nan, -math.inf]), torch.empty(0, dtype=torch.long), np.float32(2)]

    @cached()
    @takes("id")
    @provides("value")
    def item(uid):
        tally.add()
        return values[int(uid)]

    for _ in range(2):
        assert typed([item(str(i)) for i in range(len(values))]) == typed(values)
    assert len(tally.events) == len(values)


@pytest.mark.parametrize("spell", [str, Path, lambda path: {"file": str(path), "stop": 500}])
def test_audio_counts_by_content(cached, scratch, tally, spell):
    item = cached()(signal_item(tally))
    first, moved = scratch / "a.wav", scratch / "b.wav"
    shutil.copy(record(first, 1), moved)
    before = item("u", spell(first), "a")
    assert typed(item("u", spell(moved), "a")) == typed(before)
    assert len(tally.events) == 1
    record(first, 2)
    assert not torch.equal(item("u", spell(first), "a")[0], before[0])
    assert item("u", spell(first), "an edit")[1] == ["an", "edit"]


def test_code_settings_config_and_location_keep_results_apart(cached, cache, scratch):
    def scaled(factor):
        return takes("id", "x")(lambda uid, x: x * factor)

    far = scratch / ("é" * 120) / "run@12"
    items = [
        cached()(scaled(2)),
        cached()(scaled(3)),
        cached()(takes("id", "x")(lambda uid, x: x + 2)),
        cached(config={"model": "large"})(scaled(2)),
        CachedDynamicItem.cache(far, cache=cache)(scaled(2)),
        cached(name="lj/scaled")(scaled(2)),
    ]
    assert [item("u", 5) for item in items] == [10, 15, 7, 10, 10, 10]
    assert len({item.dataset for item in items}) == len(items)
    assert cached()(scaled(2)).dataset == items[0].dataset
    assert cache.dataset("lj/scaled")["u"] == 10


def masks(uid, signal, share):
    signal *= 2
    return signal * (torch.rand(8) >= share)


def masks_second(uid, signal, share):
    yield len(signal)
    yield masks(uid, signal, share)


@pytest.mark.parametrize(("function", "names"), [(masks, ["masked"]), (masks_second, ["size", "masked"])])
def test_a_random_item_is_refused_unless_allowed(cached, function, names):
    def masked(share, **options):
        item = cached(**options)(takes("id", "signal", "share")(provides(*names)(function)))
        pipeline = DataPipeline(["id", "signal", "share"], [item], ["masked"])
        return pipeline({"id": "u", "signal": torch.ones(8), "share": share})["masked"].tolist()

    assert masked(0) == [2] * 8
    with pytest.raises(phonocache.InvalidValueError, match="is random"):
        masked(0.5)
    assert masked(0.5, allow_random=True) == masked(0.5, allow_random=True)


def test_a_callable_object_counts_by_its_attributes(cache, scratch):
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, uid, x):
            return x * self.factor

    results = [CachedDynamicItem(scratch, ["id", "x"], Scale(n), ["y"], cache=cache)("u", 5) for n in (2, 3)]
    assert results == [10, 15]


def test_an_input_without_a_stable_meaning_must_be_ignored(cached):
    item = takes("id", "model")(lambda uid, model: uid)
    with pytest.raises(phonocache.InvalidValueError, match=re.escape("ignore=['model']")):
        cached()(item)("u", object())
    assert cached(ignore=["model"])(item)("u", object()) == "u"


def test_a_generator_runs_only_as_far_as_it_is_needed(cached, tally):
    @takes("id", "text")
    @provides("words", ["lengths", "count"])
    def item(uid, text):
        tally.add("words")
        yield text.split()
        tally.add("lengths")
        yield torch.tensor([len(word) for word in text.split()]), 6 // len(text.split())

    keys, row = ["words", "lengths", "count"], {"id": "u", "text": "to be"}
    pipeline = DataPipeline(["id", "text"], [cached()(item)], keys)
    assert pipeline.compute_specific(["words"], row) == {"words": ["to", "be"]}
    assert tally.events == ["words"]
    miss, hit = pipeline(row), pipeline(row)
    assert tally.events == ["words", "words", "lengths"]
    assert typed(miss) == typed(hit) == typed(DataPipeline(["id", "text"], [item], keys)(row))
    with pytest.raises(ZeroDivisionError):
        pipeline({"id": "bad", "text": ""})
    assert typed(pipeline(row)) == typed(hit)


def test_the_methods_of_the_base_class_use_the_dataset(cached):
    item = cached()(takes("id")(lambda uid: [uid]))
    assert not item._is_cached("u")
    item("u")
    item._cache(None, "v")
    assert (item._is_cached("u"), item._load("u"), item._load("v")) == (True, ["u"], None)


def test_a_decorated_function_reaches_a_spawned_worker(daemon, rows, scratch, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.syspath_prepend(scratch)
    (scratch / "spawned_items.py").write_text(f"""
import os
from speechbrain.utils.data_pipeline import provides, takes
from phonocache.integrations.speechbrain import CachedDynamicItem

@CachedDynamicItem.cache({str(scratch / "items")!r})
@takes("id", "text")
@provides("words", "pid")
def item(uid, text):
    yield text.split()
    yield os.getpid()
""")
    dataset = DynamicItemDataset(rows, [importlib.import_module("spawned_items").item], ["words", "pid"])
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn")
    spawned = list(loader)
    assert [row["words"] for row in spawned] == [row["text"].split() for row in rows.values()]
    # The worker's process id shows that these are its records.
    assert [dataset[i] for i in range(4)] == spawned


def test_training_goes_on_without_the_daemon(cached, daemon):
    item = cached()(takes("id", "x")(lambda uid, x: x + 1))
    daemon.kill()
    assert item("u", 1) == 2


def test_a_changed_hook_is_refused(monkeypatch):
    monkeypatch.setattr(data_pipeline.CachedDynamicItem, "__call__", lambda self, uid, *args: None)
    monkeypatch.delitem(sys.modules, CachedDynamicItem.__module__)
    with pytest.raises(phonocache.CacheError, match=r"CachedDynamicItem.__call__ takes .* speechbrain=="):
        importlib.import_module(CachedDynamicItem.__module__)


def test_an_item_takes_a_tolerance(cached, rows):
    item = cached(tolerance=1 / 16)(takes("id", "wav")(provides("sig")(lambda _, wav: read_audio(wav))))
    wav = rows["u1"]["wav"]
    assert torch.equal(item("u1", wav), torch.round(read_audio(wav) * 8) / 8)
    assert item.dataset.tolerance == 1 / 16
