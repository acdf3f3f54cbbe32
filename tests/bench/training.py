"""Whole DataLoader epochs: phonocache against a file for each value."""

import os

import torch

from .harness import Row, seconds, take_turns
from .setting import FRAMES_PER_CHARACTER
from .writes import load_or_save


def log_mel(text):
    """What a trainer does for a clip as long as this text, without reading the audio."""
    audio = torch.arange(round(len(text) * FRAMES_PER_CHARACTER) * 256).sin()
    spectrum = torch.stft(audio, 1024, 256, window=torch.hann_window(1024), return_complex=True).abs()
    return (spectrum.T @ torch.ones(513, 80)).log().numpy()


class Utterances:
    def __init__(self, setting, cached):
        self.keys, self.texts, self.tokens, self.cached = (
            list(setting.mels)[:1000],
            setting.texts,
            setting.tokens,
            cached,
        )

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        key = self.keys[index]
        return self.cached("ids", key, lambda: self.tokens[key]), self.cached(
            "mel", key, lambda: log_mel(self.texts[key])
        )


def collate(items):
    return [
        torch.nn.utils.rnn.pad_sequence([torch.from_numpy(each) for each in field], batch_first=True)
        for field in zip(*items, strict=True)
    ]


def epochs(setting):
    def first_and_later(cached):
        os.sync()
        loader = torch.utils.data.DataLoader(
            Utterances(setting, cached), 32, shuffle=True, num_workers=2, collate_fn=collate
        )
        return [seconds(lambda: sum(1 for _ in loader)) * 1e3 for _ in range(2)]

    def ours():
        datasets = {name: setting.cache.dataset(f"epoch/{name}", {}) for name in ("ids", "mel")}
        for dataset in datasets.values():
            dataset.clear()
        return first_and_later(
            lambda name, key, compute: datasets[name].get_or_compute(key, compute, setting.texts[key])
        )

    def files():
        directory = setting.empty_directory("epoch")
        return first_and_later(
            lambda name, key, compute: load_or_save(f"{directory}/{key}.{name}.npy", compute)
        )

    times = take_turns(setting.scaled(5, 1), {ours: ours, files: files})
    for index, name in enumerate(["first", "later"]):
        own, theirs = ([each[index] for each in times[contender]] for contender in (ours, files))
        yield Row(f"`DataLoader`, {name} epoch", own, "a file for each value", theirs, 1 - index, "ms")
