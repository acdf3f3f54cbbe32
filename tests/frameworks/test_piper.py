"""Against the released Piper: its data module, with and without the patch."""

import json
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import librosa
import onnxruntime
import pytest
import soundfile
import torch
from onnxruntime.datasets import get_example
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP, phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer
from piper.train.vits import dataset as piper
from piper.train.vits.dataset import VitsDataModule
from torch.utils.data import DataLoader

import phonocache
from phonocache.integrations.piper import install
from support.programs import flip_bit, run

LONG = "A sentence that is longer than the fifty characters of a file name"
ROWS = [
    f"0|ann|{LONG}, once.",
    "absent|bob|Skipped.",
    '1.wav|bob|"Two | ""parts""."',
    "2|ann|Yes.",
    "2|bob|No!",
]
KEPT, CLIPS = 4, 3


@pytest.fixture
def patch(monkeypatch, cache):
    """Switches the patch on or off. It is off between tests."""
    native = {name: getattr(VitsDataModule, name) for name in ("prepare_data", "setup", "__reduce_ex__")}

    def switch(on):
        for name, method in native.items():
            setattr(VitsDataModule, name, method)
        if on:
            install(cache)

    yield switch
    switch(False)


@pytest.fixture
def corpus(data, scratch):
    """Short clips, with silence for Piper to trim."""
    for index in range(CLIPS):
        audio, rate = soundfile.read(data / f"ljspeech/wavs/LJ001-000{index + 1}.wav", 20000 + 999 * index)
        soundfile.write(scratch / f"{index}.wav", [0] * rate + list(audio), rate)
    write_rows(scratch, ROWS)
    return scratch


@pytest.fixture
def computed(monkeypatch, tally):
    """Gives what was computed, in any process, since it was last called."""

    def count(owner, name, event):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: tally.add(event) or function(*a, **k))

    count(EspeakPhonemizer, "phonemize", "phonemes")
    count(librosa, "load", "loads")
    count(torch, "stft", "spectrograms")

    def since():
        events = Counter(tally.events)
        tally.path.write_text("")
        # Piper loads a clip a second time to find its silence.
        return events["phonemes"], events["loads"] // 2, events["spectrograms"]

    return since


def write_rows(corpus, rows):
    (corpus / "metadata.csv").write_text("".join(f"{row}\n" for row in rows))


def settings(corpus, folder="files", **changes):
    paths = {"csv_path": "metadata.csv", "cache_dir": folder, "config_path": f"{folder}.json"}
    fixed = {
        "espeak_voice": "en-us",
        "voice_name": "lj",
        "num_speakers": 2,
        "batch_size": 2,
        "num_workers": 2,
    }
    splits = {"validation_split": 0.25, "num_test_examples": 1}
    return {**{name: str(corpus / path) for name, path in paths.items()}, **fixed, **splits, **changes}


def prepared(corpus, folder="files", **changes):
    module = VitsDataModule(**settings(corpus, folder, **changes))
    module.prepare_data()
    torch.manual_seed(0)
    module.setup("fit")
    return module


def batches(module):
    torch.manual_seed(0)
    loaders = module.train_dataloader(), module.val_dataloader(), module.test_dataloader()
    return [vars(batch) for loader in loaders for batch in loader]


def items(module):
    return [{**vars(item), "text": list(item.text.encode())} for item in module.train_dataset.dataset]


def assert_same(ours, theirs):
    assert theirs
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_batches_equal_pipers_and_a_second_run_computes_nothing(corpus, patch, computed):
    theirs = prepared(corpus, "native")
    expected = batches(theirs)
    assert computed() == (KEPT, KEPT, KEPT)
    patch(True)
    for work in (KEPT, 0):
        ours = prepared(corpus)
        assert computed() == (work, work, work)
        assert_same(batches(ours), expected)
        assert_same(items(ours), items(theirs))
        assert computed() == (0, 0, 0)
    assert not (corpus / "files").exists()
    assert (corpus / "files.json").read_text() == (corpus / "native.json").read_text()


@pytest.mark.parametrize(
    ("changes", "work"),
    [
        ({"espeak_voice": "de"}, (KEPT, 0, 0)),
        ({"vowel_clusters": '[["o", "ʊ"]]'}, (KEPT, 0, 0)),
        ({"phonemes_path": "map.json"}, (KEPT, 0, 0)),
        ({"phoneme_type": "text"}, (0, 0, 0)),
        ({"hop_length": 128}, (0, 0, KEPT)),
        ({"win_length": 512}, (0, 0, KEPT)),
        ({"filter_length": 2048}, (0, 0, KEPT)),
        ({"sample_rate": 24000}, (0, KEPT, KEPT)),
        ({"keep_seconds_before_silence": 0.1}, (0, KEPT, KEPT)),
        ({"trim_silence": False}, (0, KEPT // 2, KEPT)),
        ({"num_speakers": 1}, (0, 0, 0)),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_changed_setting_recomputes_just_what_depends_on_it(
    corpus, patch, computed, monkeypatch, changes, work
):
    monkeypatch.chdir(corpus)
    (corpus / "map.json").write_text(json.dumps({k: v[0] + 1 for k, v in DEFAULT_PHONEME_ID_MAP.items()}))
    theirs = items(prepared(corpus, "native", **changes))
    patch(True)
    prepared(corpus)
    computed()
    assert_same(items(prepared(corpus, **changes)), theirs)
    assert computed() == work


def test_a_manifest_of_phoneme_ids(corpus, patch):
    write_rows(corpus, ["0|ann|One.|1 0 20 0 2", "1|bob|Two.|1 0 21 0 22 0 2"])
    theirs = items(prepared(corpus, "native", dataset_type="phoneme_ids"))
    patch(True)
    prepared(corpus)
    assert_same(items(prepared(corpus, dataset_type="phoneme_ids")), theirs)


def test_an_edited_text_and_a_new_recording_are_stale_in_pipers_cache_only(corpus, patch, computed):
    before = items(prepared(corpus, "native"))
    patch(True)
    prepared(corpus)
    write_rows(corpus, [ROWS[0].replace("once", "twice"), *ROWS[1:]])
    (corpus / "1.wav").write_bytes((corpus / "0.wav").read_bytes())
    computed()
    ours = items(prepared(corpus, "native"))
    assert computed() == (1, 1, 1)
    patch(False)
    assert_same(items(prepared(corpus, "native")), before)
    assert_same(ours, items(prepared(corpus, "fresh")))


def test_workers_recompute_lost_and_damaged_records(corpus, patch, computed, cache, daemon):
    patch(True)
    module = prepared(corpus)
    expected = batches(module)
    del cache.dataset("piper/phonemes")["lj/0"]
    del cache.dataset("piper/audio")["lj/0"]
    files = daemon.data_files()
    needle = cache.dataset("piper/spectrograms")["lj/0"].numpy().tobytes()[4000:4064]
    flip_bit(next(file for file in files if needle in file.read_bytes()), needle)
    computed()
    assert_same(batches(module), expected)
    assert computed() == (1, 1, 1)


def test_spawned_workers_compute_and_read(corpus, patch, cache):
    patch(True)
    dataset = prepared(corpus).train_dataset.dataset
    collate = piper.UtteranceCollate(True, 8192)
    expected = [vars(batch) for batch in DataLoader(dataset, 2, collate_fn=collate)]
    del cache.dataset("piper/phonemes")["lj/0"]
    loader = DataLoader(dataset, 2, collate_fn=collate, num_workers=1, multiprocessing_context="spawn")
    assert_same([vars(batch) for batch in loader], expected)


def test_a_data_module_takes_the_patch_to_a_spawned_rank(corpus, patch, cache):
    patch(True)
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).prepare_data()"
    subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(VitsDataModule(**settings(corpus))), check=True
    )
    assert len(cache.dataset("piper/spectrograms")) == KEPT
    assert not (corpus / "files").exists()


# Piper's own model needs an extension that its wheel leaves to be compiled, so a small one takes its batches.
TRAIN = """
import lightning, torch
from lightning.pytorch.cli import LightningCLI
from piper.train.vits.dataset import VitsDataModule

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch):
        print("batch", *(value.double().sum().item() for value in vars(batch).values()))
        return self.scale * batch.spectrograms.mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

trainer = dict(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
LightningCLI(Model, VitsDataModule, trainer_defaults=trainer, seed_everything_default=0, save_config_callback=None)
"""


def test_run_patch_needs_no_edit_to_a_lightning_script(corpus, daemon, cache):
    def train(folder, *patch):
        words = [f"--data.{name}={value}" for name, value in settings(corpus, folder).items()]
        done = daemon.cli("run", *patch, "--", sys.executable, "-c", TRAIN, "fit", *words, cwd=corpus)
        return [line for line in done.stdout.splitlines() if line.startswith("batch")]

    theirs = train("native")
    assert len(theirs) == 2
    assert train("files", "--patch", "piper") == theirs
    assert len(cache.dataset("piper/audio")) == KEPT
    assert not (corpus / "files").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("__init__", r"takes \(self\)"),
        ("prepare_data", "no longer uses csv_path"),
        ("setup", r"takes \(self\)"),
    ],
)
def test_a_changed_hook_is_refused(monkeypatch, name, message):
    monkeypatch.setattr(VitsDataModule, name, lambda self: None)
    with pytest.raises(phonocache.CacheError, match=f"cannot hook into piper-tts .*{name} {message}"):
        install()


@pytest.mark.parametrize(("kind", "text"), [("espeak", ""), ("espeak", "…"), ("text", ""), ("text", "語")])
def test_a_text_that_gives_only_marks_is_refused_by_its_row(corpus, patch, kind, text):
    write_rows(corpus, ["0|ann|Yes.", f"1|bob|{text}"])
    patch(True)
    with pytest.raises(phonocache.InvalidValueError, match="gives no tokens; fix or remove the row 'lj/1'"):
        prepared(corpus, phoneme_type=kind)


@pytest.mark.parametrize("clusters", [None, [["a", "ɪ"], ["o", "ʊ"]]])
def test_build_gives_pipers_own_ids_for_its_voice(scratch, clusters):
    voice = scratch / "voice.json"
    voice.write_text(json.dumps({"phoneme_id_map": DEFAULT_PHONEME_ID_MAP, "vowel_clusters": clusters}))
    (phonemes,) = EspeakPhonemizer().phonemize("en-us", "I go now", clusters and set(map(tuple, clusters)))
    ours = run("phonocache-espeak", "--voice", "en-us", "--symbols", voice, input="I go now\n").stdout
    assert [int(i) for i in ours.split()] == phonemes_to_ids(phonemes)


def test_a_session_of_onnx_runtime_counts_by_its_file(cache, scratch, caplog):
    def variant(example):
        (scratch / "model.onnx").write_bytes(Path(get_example(example)).read_bytes())
        session = onnxruntime.InferenceSession(scratch / "model.onnx")
        cached = cache.memoize("d")(lambda number: session.get_inputs()[number].name)
        return cached(0), cached.dataset.fingerprint

    first, other, again = map(variant, ["sigmoid.onnx", "mul_1.onnx", "sigmoid.onnx"])
    assert (first[0], other[0], again) == ("x", "X", first)
    assert "cannot be read" not in caplog.text


def test_a_session_counts_by_the_weights_that_its_graph_names(cache, scratch, caplog):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(scratch / "model.onnx")
    for name, value in [("file_name", "weights.bin"), ("min_size_in_bytes", "0")]:
        options.add_session_config_entry(f"session.optimized_model_external_initializers_{name}", value)
    onnxruntime.InferenceSession(get_example("mul_1.onnx"), options)

    def first_weight():
        session = onnxruntime.InferenceSession(scratch / "model.onnx")
        return cache.memoize("d")(lambda n: session.run(None, {"X": torch.ones(3, 2).numpy()})[0].item(n))

    assert first_weight()(0) == 1
    (scratch / "weights.bin").write_bytes(torch.full([6], 7.0).numpy().tobytes())
    assert (first_weight()(0), "cannot be read" in caplog.text) == (7, False)
    cached = first_weight()
    (scratch / "model.onnx").unlink()
    assert (cached(0), "cannot be read" in caplog.text) == (7, True)
