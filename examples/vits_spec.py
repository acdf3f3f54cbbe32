"""A VITS-style loader that keeps its spectrograms in the cache, and no `.spec.pt` beside each wav.

python examples/vits_spec.py FILELIST    # rows of path|text or path|speaker|text
"""

import sys
import wave
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

import phonocache


@dataclass(frozen=True)
class Audio:
    sampling_rate: int = 22050
    filter_length: int = 1024
    hop_length: int = 256
    win_length: int = 1024


def spectrogram(path: Path, audio: Audio) -> torch.Tensor:
    with wave.open(str(path)) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (audio.sampling_rate, 1, 2):
            raise ValueError(f"{path} is not 16-bit mono at {audio.sampling_rate} Hz; convert it")
        samples = torch.frombuffer(bytearray(file.readframes(file.getnframes())), dtype=torch.int16) / 32768
    window = torch.hann_window(audio.win_length)
    return torch.stft(
        samples, audio.filter_length, audio.hop_length, audio.win_length, window, return_complex=True
    ).abs()


class TextAudioLoader(Dataset[tuple[str, torch.Tensor]]):
    def __init__(self, filelist: Path, audio: Audio) -> None:
        self.rows = [line.split("|") for line in filelist.read_text(encoding="utf-8").splitlines()]
        self.audio = audio
        self.specs = phonocache.connect().dataset("vits/spec", audio)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[str, torch.Tensor]:
        filename, *_, text = self.rows[index]
        path = Path(filename)
        # This line stands where the test for `.spec.pt`, the torch.load and the torch.save were.
        spec = self.specs.get_or_compute(filename, lambda: spectrogram(path, self.audio), source=path)
        return text, spec


if __name__ == "__main__":
    loader = DataLoader(TextAudioLoader(Path(sys.argv[1]), Audio()), batch_size=None, num_workers=2)
    print(sum(spec.shape[1] for _, spec in loader), "frames")
