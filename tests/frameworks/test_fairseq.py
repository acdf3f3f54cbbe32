"""Against the released fairseq: its own tasks, with and without `--user-dir`."""

import argparse
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from fairseq import utils
from fairseq.data import Dictionary, data_utils, indexed_dataset
from fairseq.dataclass.configs import CommonConfig, FairseqConfig
from fairseq.dataclass.constants import LOG_FORMAT_CHOICES
from fairseq.tasks import hubert_pretraining
from fairseq.tasks.hubert_pretraining import HubertPretrainingConfig, HubertPretrainingTask
from omegaconf import OmegaConf
from torch.utils.data import DataLoader

import phonocache
from phonocache.integrations.fairseq import USER_DIR, HubertDataset, TokenDataset, install

CLIPS = 6


@pytest.fixture(autouse=True)
def _unpatched(monkeypatch, no_default_daemon, daemon):
    """Each test starts with fairseq as it was released, and `--user-dir` finds the test's daemon."""
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.setattr(hubert_pretraining, "HubertDataset", hubert_pretraining.HubertDataset)
    for name in ("make_dataset", "dataset_exists"):
        monkeypatch.setattr(indexed_dataset, name, getattr(indexed_dataset, name))


@pytest.fixture
def corpus(scratch):
    """The first clip is too short to be kept, so that rows and lines differ."""
    random = np.random.default_rng(0)
    frames = [5, *range(20, 19 + CLIPS)]
    for index, count in enumerate(frames):
        soundfile.write(scratch / f"{index}.wav", random.uniform(-1, 1, count * 320), 16000)
    write_lines(scratch / "train.tsv", [scratch, *(f"{i}.wav\t{n * 320}" for i, n in enumerate(frames))])
    write_lines(scratch / "train.km", [" ".join(map(str, random.integers(0, 21, n))) for n in frames])
    write_lines(scratch / "dict.km.txt", [f"{cluster} 1" for cluster in range(20)])
    write_lines(scratch / "train.ltr", [" ".join(random.choice(list("ABC|"), n // 4)) for n in frames])
    write_lines(scratch / "dict.ltr.txt", [f"{letter} 1" for letter in "|CAB"])
    return scratch


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


def hubert(corpus, labels=("km",), rate=50.0):
    config = HubertPretrainingConfig(
        data=str(corpus), labels=list(labels), label_rate=rate, min_sample_size=3200, pad_audio=True
    )
    task = HubertPretrainingTask.setup_task(config)
    task.load_dataset("train")
    return task.datasets["train"]


def batches(dataset, start="fork"):
    return list(
        DataLoader(dataset, 2, num_workers=2, collate_fn=dataset.collater, multiprocessing_context=start)
    )


def assert_same(ours, theirs):
    assert len(theirs)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def move_into_cache(daemon, path, name, *options):
    daemon.cli("import", name, path, *options)
    path.unlink()
    stem = path.with_suffix("") if path.suffix == ".idx" else path
    write_lines(stem.with_name(f"{stem.name}.phonocache"), [name])


def test_user_dir_gives_hubert_the_same_batches_in_spawned_workers(corpus, daemon):
    theirs = batches(hubert(corpus))
    utils.import_user_module(argparse.Namespace(user_dir=USER_DIR))
    assert_same(batches(hubert(corpus), "spawn"), theirs)
    assert len(phonocache.connect().dataset("fairseq/labels")) == CLIPS - 1


def test_only_edited_lines_and_dictionaries_are_encoded_again(corpus, monkeypatch, tally):
    native, encode = hubert_pretraining.HubertDataset, Dictionary.encode_line
    monkeypatch.setattr(Dictionary, "encode_line", lambda *a, **k: tally.add() or encode(*a, **k))

    def encoded():
        hubert_pretraining.HubertDataset = native
        theirs = batches(hubert(corpus))
        install()
        before = len(tally.events)
        assert_same(batches(hubert(corpus)), theirs)
        return len(tally.events) - before

    assert [encoded(), encoded()] == [CLIPS - 1, 0]
    lines = (corpus / "train.km").read_text().splitlines()
    write_lines(corpus / "train.km", [*lines[:-1], " ".join(reversed(lines[-1].split()))])
    assert encoded() == 1
    write_lines(corpus / "dict.km.txt", [f"{cluster} 1" for cluster in reversed(range(20))])
    assert encoded() == CLIPS - 1


def test_a_processor_of_the_users_own_stays_uncached(corpus, tally):
    def process(line):
        tally.add()
        return torch.tensor([len(line)])

    dataset = HubertDataset(
        corpus / "train.tsv", 16000, [str(corpus / "train.km")], 50.0, [1], [2], [process]
    )
    assert dataset.get_label(0, 0) == dataset.get_label(0, 0)
    assert len(tally.events) == 2


@pytest.mark.parametrize(
    ("labels", "imported", "rate"),
    [(["km"], "km", 50.0), (["km", "ltr"], "km", -1.0), (["km", "ltr"], "ltr", -1.0)],
)
def test_imported_labels_replace_their_file(corpus, daemon, labels, imported, rate):
    theirs = batches(hubert(corpus, labels, rate))
    move_into_cache(daemon, corpus / f"train.{imported}", "labels")
    install()
    assert_same(batches(hubert(corpus, labels, rate)), theirs)


def test_imported_labels_are_checked(corpus, daemon, cache, caplog):
    install()
    (corpus / "dict.km.txt").rename(corpus / "hidden")
    move_into_cache(daemon, corpus / "train.km", "raw")
    (corpus / "hidden").rename(corpus / "dict.km.txt")
    with pytest.raises(phonocache.InvalidValueError, match="import it again with that dictionary"):
        list(hubert(corpus))
    assert "label_rate is" not in caplog.text
    hubert(corpus, rate=100.0)
    assert "differ in duration for 5 clips, first 1.wav" in caplog.text
    del cache.dataset("raw")["3.wav"]
    with pytest.raises(phonocache.MissingError, match=r"3\.wav.*this split's \.tsv"):
        hubert(corpus)


def write_dictionary(corpus, clusters):
    write_lines(corpus / "dict.km.txt", [f"{cluster} 1" for cluster in clusters])


@pytest.mark.parametrize(
    ("clusters", "cause"),
    [
        (reversed(range(20)), r"'\d+' is \d+ there and \d+ in the task's"),
        (range(21), "lacks symbols that the task's has"),
        (range(10), r"'1\d' is \d+ there and 3 in the task's"),
    ],
)
def test_labels_imported_with_another_dictionary_are_refused(corpus, daemon, caplog, clusters, cause):
    daemon.cli("import", "km", corpus / "train.km")
    write_dictionary(corpus, clusters)
    theirs = batches(hubert(corpus))
    write_lines(corpus / "train.km.phonocache", ["km"])
    install()
    with pytest.raises(phonocache.InvalidValueError, match=f"another dictionary.*{cause}.*--dict"):
        hubert(corpus)
    daemon.cli("import", "km", corpus / "train.km")
    assert_same(batches(hubert(corpus)), theirs)
    assert "cannot confirm" not in caplog.text


def test_a_dictionary_that_gives_the_same_ids_is_accepted(corpus, daemon, caplog):
    write_dictionary(corpus, [*range(21), "x", "y"])
    daemon.cli("import", "km", corpus / "train.km")
    write_dictionary(corpus, [*range(21), "y", "x", "z"])
    theirs = batches(hubert(corpus))
    write_lines(corpus / "train.km.phonocache", ["km"])
    install()
    assert_same(batches(hubert(corpus)), theirs)
    assert "cannot confirm" not in caplog.text


def test_one_clip_imported_with_another_dictionary_is_noticed_even_during_training(corpus, daemon):
    line = (corpus / "train.km").read_text().splitlines()[3]
    move_into_cache(daemon, corpus / "train.km", "km")
    install()
    training = hubert(corpus)
    write_lines(corpus / "one.km", [line])
    write_lines(corpus / "one.tsv", [corpus, "3.wav\t1"])
    write_lines(corpus / "other.txt", [f"{cluster} 1" for cluster in reversed(range(20))])
    daemon.cli("import", "km", corpus / "one.km", "--dict", corpus / "other.txt")
    with pytest.raises(phonocache.InvalidValueError, match=r"3\.wav.*another dictionary"):
        hubert(corpus)
    with pytest.raises(phonocache.MissingError, match=r"3\.wav"):
        list(training)


def test_labels_of_an_unknown_dictionary_are_served_with_a_warning(corpus, daemon, cache, caplog):
    theirs = batches(hubert(corpus))
    move_into_cache(daemon, corpus / "train.km", "km")
    daemon.cli("export", "km", corpus / "km.pack")
    daemon.cli("import", "packed", corpus / "km.pack")
    # Without a source, as release 0.1.0 imported them.
    cache.dataset("bare").update(cache.dataset("km"))
    install()
    for name, warnings in [("packed", 0), ("bare", 1)]:
        write_lines(corpus / "train.km.phonocache", [name])
        assert_same(batches(hubert(corpus)), theirs)
        assert caplog.text.count("cannot confirm that 5 clips") == warnings


def build_index(prefix, impl, sentences, vocabulary=50):
    builder = indexed_dataset.make_builder(f"{prefix}.bin", impl, vocabulary)
    for sentence in sentences:
        builder.add_item(torch.tensor(sentence))
    builder.finalize(f"{prefix}.idx")


@pytest.mark.parametrize(("impl", "vocabulary"), [("mmap", 50), ("mmap", 100_000), ("lazy", 50)])
def test_an_imported_index_equals_fairseqs(scratch, daemon, impl, vocabulary):
    prefix = str(scratch / "train")
    build_index(prefix, impl, [[vocabulary - 1, *range(n % 7), 2] for n in range(4100)], vocabulary)
    native = data_utils.load_indexed_dataset(prefix, dataset_impl=impl)
    theirs, sizes = [native[i] for i in range(len(native))], native.sizes.tolist()
    install()
    assert type(data_utils.load_indexed_dataset(prefix, dataset_impl=impl)) is type(native)
    move_into_cache(daemon, scratch / "train.idx", "tokens")
    ours = data_utils.load_indexed_dataset(prefix, combine=True)
    assert isinstance(ours, TokenDataset)
    assert ours.sizes.tolist() == sizes
    assert_same(list(ours), theirs)
    loader = DataLoader(ours, 512, num_workers=2, collate_fn=torch.cat)
    assert_same(torch.cat(list(loader)), torch.cat(theirs))


def test_a_pointer_to_nothing_is_explained(scratch):
    install()
    write_lines(scratch / "train.phonocache", ["absent"])
    with pytest.raises(phonocache.MissingError, match=r'train\.phonocache: dataset "absent" has no records'):
        data_utils.load_indexed_dataset(str(scratch / "train"))


def test_fairseq_train_has_the_same_losses_from_the_cache(scratch, daemon):
    random = np.random.default_rng(0)
    for language in ("de", "en"):
        write_lines(scratch / f"dict.{language}.txt", [f"w{n} 1" for n in range(20)])
        sentences = [[*random.integers(4, 24, 3 + n % 5), 2] for n in range(12)]
        build_index(scratch / f"train.de-en.{language}", "mmap", sentences)

    def python(*words):
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, cwd=scratch)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def losses(*options):
        fixed = """--cpu --arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8 --decoder-out-embed-dim 8
            --optimizer sgd --lr 1 --batch-size 4 --max-epoch 1 --num-workers 2 --disable-validation --no-save
            --valid-subset train --log-format json --log-interval 1"""
        log = python("-m", "fairseq_cli.train", scratch, *fixed.split(), *options)
        return [json.loads(line[line.index("{") :])["loss"] for line in log.splitlines() if '"loss"' in line]

    theirs = losses()
    for language in ("de", "en"):
        move_into_cache(daemon, scratch / f"train.de-en.{language}.idx", language)
    assert len(theirs) == 3
    assert losses("--user-dir", python("-m", "phonocache.integrations.fairseq").strip()) == theirs


FINGERPRINTS = """
import phonocache
from fairseq.dataclass.configs import CommonConfig, FairseqConfig
from fairseq.dataclass.constants import LOG_FORMAT_CHOICES
from omegaconf import OmegaConf

found = []
for choice in (LOG_FORMAT_CHOICES.json, LOG_FORMAT_CHOICES.tqdm):
    common = CommonConfig(log_format=choice)
    for config in (common, OmegaConf.structured(common), FairseqConfig(common=common), {choice: set(type(choice))}):
        found.append(phonocache.connect().dataset("x", config).fingerprint)
print(*found)
"""


def test_choices_enums_fingerprint_by_value_in_every_process(cache):
    common = CommonConfig(log_format=LOG_FORMAT_CHOICES.json)
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(common)
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", FINGERPRINTS], env={**os.environ, "PYTHONHASHSEED": seed}, text=True
        ).split()
        for seed in "12"
    )
    assert first == second
    assert all(json != tqdm for json, tqdm in zip(first[:4], first[4:], strict=True))
    for config, fingerprint in zip(
        (common, OmegaConf.structured(common), FairseqConfig(common=common)), first[:3], strict=True
    ):
        assert pickle.loads(pickle.dumps(cache.dataset("x", config))).fingerprint == fingerprint


@pytest.mark.parametrize(
    ("owner", "name", "message"),
    [
        (HubertPretrainingTask, "load_dataset", "no longer uses HubertDataset"),
        (hubert_pretraining.HubertDataset, "get_label", r"get_label takes \(self\)"),
        (indexed_dataset, "make_dataset", r"make_dataset takes \(self\)"),
    ],
)
def test_a_changed_hook_is_refused(monkeypatch, owner, name, message):
    monkeypatch.setattr(owner, name, lambda self: None)
    with pytest.raises(phonocache.CacheError, match=f"cannot hook into fairseq .*{message}"):
        install()
