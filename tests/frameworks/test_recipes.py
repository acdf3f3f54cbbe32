import importlib
import pickle
from functools import partial

import datasets
import numpy as np
import pytest
import soundfile
import torch
from datasets.fingerprint import Hasher
from torch.utils.data import DataLoader

import phonocache
from support.programs import ROOT


def record(path, seed):
    soundfile.write(path, np.random.default_rng(seed).uniform(-1, 1, 4000 + 1000 * seed), 22050)
    return path


@pytest.fixture
def wavs(scratch):
    return [record(scratch / f"{i}.wav", i) for i in range(4)]


@pytest.fixture
def recipe(daemon, monkeypatch, tally):
    """Gives an example and its feature function. Only the example's own calls of that are tallied."""
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.syspath_prepend(ROOT / "examples")

    def load(name, function):
        module = importlib.import_module(name)
        original = getattr(module, function)

        def counted(path, *args, **kwargs):
            tally.add(path.stem)
            return original(path, *args, **kwargs)

        monkeypatch.setattr(module, function, counted)
        return module, original

    return load


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_vits_loader(recipe, wavs, scratch, tally):
    vits, spectrogram = recipe("vits_spec", "spectrogram")
    filelist = scratch / "filelist.txt"
    filelist.write_text("".join(f"{wav}|7|text\n" for wav in wavs))

    def check_epoch(audio):
        loader = DataLoader(vits.TextAudioLoader(filelist, audio), batch_size=None, num_workers=2)
        assert_same([spec for _, spec in loader], [spectrogram(wav, audio) for wav in wavs])

    check_epoch(vits.Audio())
    record(wavs[1], 9)
    check_epoch(vits.Audio())
    assert sorted(tally.events) == ["0", "1", "1", "2", "3"]
    check_epoch(vits.Audio(hop_length=128))


def test_hugging_face_map_and_transform(recipe, wavs, cache, scratch, tally):
    hf, frame_energy = recipe("hf_datasets", "frame_energy")
    cached = cache.dataset("hf/energy", {"hop": 256})
    # Only a table on disk has map's own cache, which must not hide a new recording.
    columns = {"id": [wav.stem for wav in wavs], "path": list(map(str, wavs))}
    datasets.Dataset.from_dict(columns).save_to_disk(scratch / "table")
    rows = datasets.load_from_disk(scratch / "table")
    for seed in (1, 9):
        record(wavs[1], seed)
        expected = [torch.from_numpy(frame_energy(wav, 256)) for wav in wavs]
        assert list(hf.with_frames(rows, cached, jobs=2)["frames"]) == list(map(len, expected))
        loader = DataLoader(hf.with_energy(rows, cached), batch_size=None, num_workers=2)
        assert_same([row["energy"] for row in loader], expected)
    assert sorted(tally.events) == ["0", "1", "1", "2", "3"]


def test_hugging_face_hashes_a_dataset_by_its_config(recipe, cache, daemon):
    hf, _ = recipe("hf_datasets", "frame_energy")

    def hashed(cached):
        return Hasher.hash(partial(hf.add_energy, cached))

    cached = cache.dataset("hf/energy", {"hop": 256})
    before = hashed(cached)
    cached["k"] = [1]
    again = phonocache.connect(daemon.socket).dataset("hf/energy", {"hop": 256})
    assert before == hashed(cached) == hashed(again) == hashed(pickle.loads(pickle.dumps(cached)))
    assert before != hashed(cache.dataset("hf/energy", {"hop": 128}))
