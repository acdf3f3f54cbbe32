"""The examples with real models, which come from Hugging Face."""

import importlib
import subprocess
import sys

import pytest
import torch
import transformers

from support.programs import ROOT

TEXTS = {
    "a": "The ferry left before dawn.",
    "b": "It rained.",
    "c": "Nobody had packed the lantern, it seems.",
}


@pytest.fixture
def example(monkeypatch, daemon):
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


@pytest.fixture
def wavs(scratch):
    (scratch / "metadata.csv").write_text("".join(f"{key}|{text}\n" for key, text in TEXTS.items()))
    for key, text in TEXTS.items():
        subprocess.run(["espeak-ng", "-w", scratch / f"{key}.wav", text], check=True)
    return sorted(scratch.glob("*.wav"))


def test_whisper_gets_the_batches_of_map_and_computes_only_what_changed(example, wavs, scratch, cache):
    whisper = example("whisper_finetune")
    table = whisper.read_table(scratch / "metadata.csv", scratch)

    def stored():
        listed = cache.status()["datasets"]
        return [
            sum(each["writes"] for each in listed if each["name"].endswith(end))
            for end in ("features", "labels")
        ]

    def check(checkpoint, language):
        processor = transformers.WhisperProcessor.from_pretrained(
            checkpoint, language=language, task="transcribe"
        )
        usual = table.map(
            lambda row: (
                whisper.features(row["audio"], processor.feature_extractor)
                | whisper.labels(row["text"], processor.tokenizer)
            )
        )
        ours = whisper.prepare(table, processor)
        assert ours.features == usual.features
        expected, batch = (whisper.collate(processor, list(rows)) for rows in (usual, ours))
        assert all(torch.equal(batch[name], expected[name]) for name in ("input_features", "labels"))
        return processor

    processor = check("openai/whisper-tiny", "english")
    assert stored() == [3, 3]
    command = [sys.executable, ROOT / "examples/whisper_finetune.py", scratch / "metadata.csv", scratch]
    assert 0 < float(subprocess.check_output(command, text=True).split()[-1]) < 20
    assert stored() == [3, 3]
    check("openai/whisper-tiny", "german")
    assert stored() == [3, 6]
    processor.feature_extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    processor.save_pretrained(scratch / "larger")
    check(scratch / "larger", "english")
    assert stored()[0] == 6


def test_hidden_states_in_batches_equal_the_models_own(example, wavs, cache, caplog):
    states = example("hidden_states")
    result = states.extract(cache, wavs)
    assert (result.computed, states.extract(cache, wavs).computed, "padding" in caplog.text) == (3, 0, False)
    model = transformers.Wav2Vec2Model.from_pretrained(states.CONFIG["checkpoint"])
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(states.CONFIG["checkpoint"])

    @torch.no_grad()
    def plainly(wave):
        inputs = extractor(wave, sampling_rate=16_000, padding=True, return_tensors="pt").input_values
        lengths = model._get_feat_extract_output_lengths(torch.tensor(list(map(len, wave))))
        layer = model(inputs, output_hidden_states=True).hidden_states[6]
        return [state[:length] for state, length in zip(layer, lengths, strict=True)]

    for wav in wavs:
        (expected,) = plainly([states.decode(wav)["wave"]])
        assert torch.dist(result.dataset[wav.stem], expected) < 1e-4 * expected.norm()
    rows = [{"id": wav.stem, "audio": wav} for wav in wavs]
    built = cache.build("padded", rows, plainly, files=["audio"], load=states.decode, batch_size=3).dataset
    assert "in a batch differs by 0." in caplog.text
    for wav in wavs:
        (expected,) = plainly([states.decode(wav)["wave"]])
        assert torch.dist(built[wav.stem], expected) < 1e-4 * expected.norm()
