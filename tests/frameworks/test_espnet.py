"""Against the released ESPnet: the `phonocache` data type beside ESPnet's own readers."""

import sys

import numpy as np
import pytest
import torch
from espnet2.train import dataset as espnet
from espnet2.train.collate_fn import CommonCollateFn
from espnet2.train.dataset import ESPnetDataset
from espnet2.train.iterable_dataset import IterableESPnetDataset
from espnet2.train.preprocessor import CommonPreprocessor
from torch.utils.data import DataLoader

import phonocache
from phonocache.integrations.espnet import install

IMPORTED = [("fbank", "speech", "phonocache"), ("tokens", "text", "phonocache")]
FIELDS = [("json", "speech", "phonocache:input1"), ("json", "text", "phonocache:target1")]


@pytest.fixture(autouse=True)
def _installed(cache):
    install(cache)


@pytest.fixture
def native(daemon, data, monkeypatch):
    """The files, once they are imported. Their archive's path is relative."""
    monkeypatch.chdir(data / "espnet2")
    daemon.cli("import", "fbank", "feats.scp")
    daemon.cli("import", "tokens", "token_int", "--format", "text_int")
    daemon.cli("import", "json", data / "espnet1/data.json")
    return [("feats.scp", "speech", "kaldi_ark"), ("token_int", "text", "text_int")]


def batches(dataset, start="fork", **options):
    collate = CommonCollateFn(int_pad_value=-1)
    # Each spawned worker takes seconds to import ESPnet.
    workers = 2 if start == "fork" else 1
    return list(
        DataLoader(dataset, num_workers=workers, collate_fn=collate, multiprocessing_context=start, **options)
    )


def assert_same(ours, theirs):
    assert theirs
    assert [keys for keys, _ in ours] == [keys for keys, _ in theirs]
    torch.testing.assert_close([b for _, b in ours], [b for _, b in theirs], rtol=0, atol=0)


@pytest.mark.parametrize(("ours", "start"), [(IMPORTED, "fork"), (FIELDS, "fork"), (IMPORTED, "spawn")])
def test_batches_equal_espnets(native, ours, start):
    theirs = ESPnetDataset(native)
    keys = list(theirs)
    assert list(ESPnetDataset(ours)) == keys
    sampler = [keys, keys[:1]]
    assert_same(
        batches(ESPnetDataset(ours), start, batch_sampler=sampler), batches(theirs, batch_sampler=sampler)
    )


def needs_both_and_scales(uid, data):
    return {"speech": data["speech"] * len(data["text"]), "text": data["text"] + 1}


@pytest.mark.parametrize("cached", [{0}, {1}, {0, 1}])
def test_an_iterable_dataset_preprocesses_each_utterance_once_and_whole(native, cached):
    mixed = [IMPORTED[i] if i in cached else native[i] for i in range(2)]
    assert_same(*(batches(IterableESPnetDataset(each, needs_both_and_scales)) for each in (mixed, native)))


def test_an_iterable_dataset_keeps_other_unstreamable_types_under_spawn(native):
    other = ("speech_shape", "noise", "rand_int_7_8")
    ours = batches(IterableESPnetDataset([*IMPORTED, other]), "spawn")
    assert_same(ours, batches(IterableESPnetDataset([*native, other])))


def test_texts_tensors_numbers_and_unsigned_ids_are_served(cache):
    cache.dataset("mixed")["u"] = {"text": "ab", "mel": torch.ones(2, 3), "sid": 7, "ids": np.uint16([65535])}
    preprocess = CommonPreprocessor(train=False, token_type="char", token_list=["<unk>", "a", "b"])
    triples = [("mixed", name, f"phonocache:{name}") for name in ("text", "mel", "sid", "ids")]
    expected = {"text": [1, 2], "mel": np.ones((2, 3), np.float32), "sid": [7], "ids": [65535]}
    for _, found in (ESPnetDataset(triples, preprocess)["u"], *IterableESPnetDataset(triples, preprocess)):
        for name, value in expected.items():
            np.testing.assert_array_equal(found[name], value, strict=True)


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("absent", "phonocache", '"absent" has no records'),
        ("fbank", "phonocache_ark", "no data type 'phonocache_ark'"),
        ("fbank", "phonocache:input1", "has no fields"),
        ("json", "phonocache", "has the fields input1, target1"),
        ("json", "phonocache:input2", "has the fields input1, target1"),
    ],
)
def test_a_wrong_name_type_or_field_is_explained(native, name, kind, message):
    with pytest.raises(phonocache.CacheError, match=message):
        ESPnetDataset([(name, "speech", kind)])[0]


def test_run_patch_works_when_the_iterable_dataset_is_imported_first(daemon, native):
    script = "from espnet2.train.iterable_dataset import *; print(len([*IterableESPnetDataset(%r)]))"
    done = daemon.cli("run", "--patch", "espnet", "--", sys.executable, "-c", script % IMPORTED)
    assert done.stdout.split()[-1] == "2"


def test_asr_train_collects_the_same_statistics_and_trains_under_run_patch(daemon, native, scratch):
    (scratch / "tokens.txt").write_text("<blank>\n<unk>\n<space>\nA\nB\nC\n<sos/eos>\n")

    def asr_train(output, triples, *options, patch=("--patch", "espnet")):
        words = ["--output_dir", scratch / output, "--token_list", scratch / "tokens.txt", "--input_size", 13]
        words += ["--use_preprocessor", "false", "--use_tensorboard", "false", "--use_matplotlib", "false"]
        words += ["--encoder_conf", "{num_layers: 1, hidden_size: 4, output_size: 4}", "--num_workers", 2]
        words += ["--model_conf", "{ctc_weight: 1.0, report_cer: false, report_wer: false}"]
        words += ["--num_att_plot", 0]
        for split in ("train", "valid"):
            for triple in triples:
                words += [f"--{split}_data_path_and_name_and_type", ",".join(triple)]
        daemon.cli("run", *patch, "--", sys.executable, "-m", "espnet2.bin.asr_train", *words, *options)
        return scratch / output

    theirs = asr_train("theirs", native, "--collect_stats", "true", patch=()) / "train"
    ours = asr_train("ours", FIELDS, "--collect_stats", "true") / "train"
    for name in ("speech_shape", "text_shape"):
        assert (ours / name).read_text() == (theirs / name).read_text()
    np.testing.assert_equal(*(dict(np.load(each / "feats_stats.npz")) for each in (ours, theirs)))

    shapes = ["--train_shape_file", ours / "speech_shape", "--valid_shape_file", ours / "speech_shape"]
    trained = asr_train("trained", FIELDS, *shapes, "--batch_type", "sorted", "--max_epoch", 1)
    assert (trained / "1epoch.pth").exists()


@pytest.mark.parametrize(
    ("owner", "name", "changed", "message"),
    [
        (espnet, "DATA_TYPES", {"npy": np.load}, "no longer func, kwargs and help"),
        (ESPnetDataset, "_build_loader", lambda self: None, "no longer uses DATA_TYPES"),
        (IterableESPnetDataset, "__iter__", lambda self: None, "no longer uses non_iterable_dataset"),
    ],
)
def test_a_changed_hook_is_refused(monkeypatch, owner, name, changed, message):
    monkeypatch.setattr(owner, name, changed)
    with pytest.raises(phonocache.CacheError, match=f"cannot hook into espnet .*{message}"):
        install()
