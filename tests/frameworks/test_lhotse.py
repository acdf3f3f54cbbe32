import importlib
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import soundfile
import torch
from lhotse import CutSet, Fbank, Features, LilcomChunkyWriter, MonoCut, NumpyFilesWriter, Recording
from lhotse.dataset import SimpleCutSampler, UnsupervisedDataset
from lhotse.features import io
from torch.utils.data import DataLoader

import phonocache
from phonocache.integrations.lhotse import PhonocacheReader, PhonocacheWriter, install
from support.programs import flip_bit

URL = "phonocache://lj/fbank"


@pytest.fixture(autouse=True)
def default_daemon(no_default_daemon, daemon, monkeypatch, scratch):
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.chdir(scratch)


@pytest.fixture
def cuts(scratch):
    for i in range(4):
        soundfile.write(scratch / f"{i}.wav", np.random.default_rng(i).uniform(-1, 1, 8000 + 1600 * i), 16000)
    return CutSet.from_cuts(Recording.from_file(scratch / f"{i}.wav").to_cut() for i in range(4))


@pytest.fixture
def native(cuts, scratch):
    return cuts.compute_and_store_features(Fbank(), scratch / "native", storage_type=NumpyFilesWriter)


def exact(array):
    return type(array), array.dtype, tuple(array.shape), np.asarray(array).tobytes()


def features(cuts):
    return {cut.id: exact(cut.load_features()) for cut in cuts}


@pytest.mark.parametrize(("context", "workers"), [("fork", 2), ("spawn", 1)])
def test_batches_equal_those_from_numpy_files(cuts, native, context, workers):
    def batches(cuts, **how):
        cuts = cuts + cuts.cut_into_windows(0.25)
        loader = DataLoader(UnsupervisedDataset(), None, sampler=SimpleCutSampler(cuts, max_cuts=3), **how)
        return [(exact(batch["features"]), exact(batch["features_lens"])) for batch in loader]

    cuts.compute_and_store_features(Fbank(), URL, storage_type=PhonocacheWriter).to_file("cuts.jsonl")
    stored = CutSet.from_file("cuts.jsonl").to_eager()
    assert {(cut.features.storage_type, cut.features.storage_path) for cut in stored} == {("phonocache", URL)}
    ours = batches(stored, num_workers=workers, multiprocessing_context=context, worker_init_fn=install)
    assert ours == batches(native)


def test_parallel_jobs_fill_one_dataset(cuts, native, daemon, scratch):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        stored = cuts.compute_and_store_features(
            Fbank(), URL, num_jobs=2, executor=pool, storage_type=PhonocacheWriter
        )
    assert features(stored) == features(native)
    assert [dataset["name"] for dataset in daemon.status()["datasets"]] == ["lj/fbank"]
    assert not list(scratch.glob("phonocache:*"))


def test_batch_extraction_resumes_and_overwrites(cuts, cache):
    def extract(cuts, path=URL, writer=PhonocacheWriter, manifest="cuts.jsonl", **how):
        return cuts.compute_and_store_features_batch(
            Fbank(), path, manifest, batch_duration=0.1, num_workers=0, storage_type=writer, **how
        )

    extract(cuts.subset(first=2))
    assert features(extract(cuts)) == features(extract(cuts, "native", NumpyFilesWriter, None))
    extract(cuts.subset(first=1), overwrite=True)
    assert list(cache.dataset("lj/fbank")) == [cuts[0].id]


def test_a_job_overwrites_only_its_own_records():
    keys = [PhonocacheWriter(f"{URL}/feats-{job}", "w").write("k", np.array([job])) for job in (1, 10)]
    assert [PhonocacheReader(URL).read(key).item() for key in keys] == [1, 10]
    assert list(PhonocacheWriter(f"{URL}/feats-1", mode="w").dataset) == keys[1:]


@pytest.mark.parametrize("config", [{"hop": 256}, {}])
def test_overwriting_spares_a_dataset_that_something_else_built(cache, config):
    built = cache.dataset("lj/fbank", config)
    built["k"] = np.ones(1)
    with pytest.raises(phonocache.AmbiguousError, match="built with a config"):
        PhonocacheWriter(URL, mode="w")
    assert PhonocacheReader(URL).read("k").tolist() == [1]
    PhonocacheWriter(f"{URL}@{built.fingerprint}", mode="w").write("new", np.ones(1))
    assert list(built) == ["new"]


def test_slices_equal_those_of_numpy():
    writer = PhonocacheWriter(URL)
    arrays = [np.arange(60, dtype=np.int16).reshape(10, 2, 3), np.array([np.nan, -np.inf]), np.zeros((0, 80))]
    for array in arrays:
        key = writer.write("k", array)
        for left, right in [(0, None), (1, None), (0, 0), (1, 4), (4, 99), (50, 60), (5, 2), (0, -1)]:
            assert exact(PhonocacheReader(URL).read(key, left, right)) == exact(array[left:right])
    assert exact(writer.store_array("t", torch.ones(3)).load()) == exact(np.ones(3, np.float32))


def test_a_partial_read_leaves_the_rest_of_the_record_alone(daemon):
    array = np.arange(200_000, dtype=np.float64).reshape(-1, 80)
    manifest = PhonocacheWriter(URL).store_array("k", array, frame_shift=0.01, temporal_dim=0)
    daemon.stop()
    flip_bit(daemon.data_file(), array[-5].tobytes())
    daemon.start()
    assert exact(manifest.load(start=1, duration=0.5)) == exact(array[100:150])
    with pytest.raises(phonocache.CorruptError):
        manifest.load()


def test_a_write_survives_a_crash_before_the_writer_is_closed(daemon):
    manifest = PhonocacheWriter(URL).store_array("k", np.arange(3))
    daemon.kill()
    daemon.start()
    assert manifest.load().tolist() == [0, 1, 2]
    assert daemon.dataset("lj/fbank")["precious"]


def test_readers_share_a_connection():
    key = PhonocacheWriter(URL).write("k", np.ones(1))
    PhonocacheReader(URL).read(key)
    before = len(os.listdir("/proc/self/fd"))
    readers = [PhonocacheReader(f"{URL}/feats-{job}") for job in range(20)]
    assert sum(reader.read(key).item() for reader in readers) == 20
    assert len(os.listdir("/proc/self/fd")) <= before


def test_features_can_be_copied_in_and_given_a_path_prefix(native):
    in_memory = CutSet.from_cuts(cut.move_to_memory(load_audio=False) for cut in native)
    for source in (native, in_memory):
        copied = source.copy_feats(PhonocacheWriter(URL, mode="w"))
        assert features(copied) == features(copied.with_features_path_prefix("/data")) == features(native)


def archive(kind: type, number: int) -> CutSet:
    """20 cuts, under the keys that every other archive has too."""
    random, cuts = np.random.default_rng(number), []
    with kind(f"phonocache://{number}" if kind is PhonocacheWriter else f"archive-{number}") as writer:
        for index in range(20):
            key = writer.write(f"utt{index}", random.normal(size=(50, 8)).astype(np.float32))
            stored = Features("fbank", 50, 8, 0.01, 16000, 0, 0.5, writer.name, writer.storage_path, key)
            cuts.append(MonoCut(f"{number}-{index}", 0, 0.5, 0, features=stored))
    return CutSet.from_cuts(cuts)


@pytest.mark.parametrize("one_writer", [True, False])
@pytest.mark.parametrize(
    ("kind", "count"), [(LilcomChunkyWriter, 16), (NumpyFilesWriter, 2), (PhonocacheWriter, 2)]
)
def test_cuts_copied_from_many_archives_keep_their_own_features(cache, kind, count, one_writer):
    parts = [archive(kind, number) for number in range(count)]
    cuts = CutSet.from_cuts(cut for part in parts for cut in part)
    assert len({cut.features.storage_key for cut in cuts}) < len(cuts)
    copied = {}
    for part in [cuts] if one_writer else parts:
        copied.update({cut.id: cut for cut in part.copy_feats(PhonocacheWriter(URL))})
    found = features(copied.values())
    assert [name for name, right in features(cuts).items() if found[name] != right] == []
    parts[0].copy_feats(PhonocacheWriter(URL))
    assert len(cache.dataset("lj/fbank")) == len(cuts)


def test_a_key_is_replaced_unless_it_is_a_place_in_an_archive(native):
    writer = PhonocacheWriter(URL)
    native.copy_feats(writer)
    assert [writer.write("k", np.array([number])) for number in (1, 2)] == ["k", "k"]
    assert PhonocacheReader(URL).read("k").item() == 2
    arrays = [np.zeros(4, np.int32), np.zeros(4, np.float32), np.zeros((2, 2), np.int32), np.arange(8)[::2]]
    stored = [writer.store_array("0,412", array) for array in arrays]
    assert [exact(each.load()) for each in stored] == list(map(exact, arrays))


def test_mistakes_are_named():
    with pytest.raises(phonocache.InvalidValueError, match="use phonocache://NAME"):
        PhonocacheWriter("data/fbank")
    with pytest.raises(phonocache.InvalidValueError, match="no mode 'r'"):
        PhonocacheWriter(URL, mode="r")
    with pytest.raises(phonocache.MissingError, match="lj/fbank"):
        PhonocacheReader(URL).read("absent")


@pytest.mark.parametrize(
    ("owner", "name", "message"),
    [(io.FeaturesReader, "read", "FeaturesReader.read takes"), (io, "get_reader", "not found by its name")],
)
def test_a_changed_hook_is_refused(monkeypatch, owner, name, message):
    monkeypatch.setattr(io, "READER_BACKENDS", {})
    monkeypatch.setattr(io, "WRITER_BACKENDS", {})
    monkeypatch.setattr(owner, name, lambda other: None)
    monkeypatch.delitem(sys.modules, PhonocacheReader.__module__)
    with pytest.raises(phonocache.CacheError, match=f"{message}.* install lhotse=="):
        importlib.import_module(PhonocacheReader.__module__)


@pytest.mark.long
def test_run_registers_the_backend_in_a_program_that_never_imports_it(daemon):
    program = "import lhotse; print(*lhotse.available_storage_backends())"
    assert (
        "phonocache"
        in daemon.cli("run", "--patch", "lhotse", "--", sys.executable, "-c", program).stdout.split()
    )


def test_a_tolerance_has_its_own_variant_beside_the_exact_features(cuts, native, daemon):
    def extract(**options):
        return cuts.compute_and_store_features(
            Fbank(), URL, storage_type=PhonocacheWriter.with_options(**options)
        )

    precise, rounded = extract(compress=True), extract(tolerance=1 / 64)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        writer = PhonocacheWriter.with_options(tolerance=1)
        coarse = cuts.compute_and_store_features(Fbank(), URL, num_jobs=2, executor=pool, storage_type=writer)
    phonocache.integrations.lhotse._dataset.cache_clear()
    assert features(precise) == features(extract()) == features(native)
    for stored, step in [(rounded, 1 / 32), (coarse, 2)]:
        for cut in stored:
            ours, theirs = (
                each.truncate(offset=0.1, duration=0.2).load_features() for each in (cut, native[cut.id])
            )
            assert np.array_equal(ours, np.round(theirs / step) * step)
    PhonocacheWriter(URL, "w", tolerance=1 / 64)
    assert features(precise) == features(native)
    assert len(daemon.status()["datasets"]) == 2


def test_the_bare_name_never_stands_for_rounded_features(cuts, cache):
    writer = PhonocacheWriter.with_options(tolerance=1)
    rounded = cuts.compute_and_store_features_batch(
        Fbank(), URL, "cuts.jsonl", num_workers=0, storage_type=writer
    )
    key = next(iter(rounded)).features.storage_key
    with pytest.raises(phonocache.MissingError):
        PhonocacheReader(URL).read(key)
    PhonocacheWriter(URL, "w").write(key, np.full(3, 0.3))
    assert PhonocacheReader(URL).read(key).tolist() == [0.3] * 3
    assert not (next(iter(rounded)).load_features() % 2).any()
