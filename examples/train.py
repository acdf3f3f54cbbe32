"""A short training loop whose tokens, mels and f0 are each computed once.

    python examples/train.py CACHE_DIR [CORPUS_DIR]

A corpus has a metadata.csv of `key|text` rows and 16-bit mono wavs/KEY.wav, as LJSpeech does. Without one, the
loop makes a few clips of its own.
"""

import array
import math
import sys
import wave
from pathlib import Path

import features
import torch
from features import BANDS, RATE
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

import phonocache

cache = phonocache.open(sys.argv[1])
mel = cache.memoize("example/mels", files=["audio"])(features.mel)
f0 = cache.memoize("example/f0", files=["audio"], allow_nonfinite=True)(features.f0)


@cache.memoize("example/tokens", vocab_size=256)
def tokens(text: str) -> Tensor:
    return torch.tensor(list(text.lower().encode()))


class Corpus(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, root: Path) -> None:
        rows = (line.split("|") for line in (root / "metadata.csv").read_text(encoding="utf-8").splitlines())
        self.clips = [(row[-1], root / "wavs" / f"{row[0]}.wav") for row in rows]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        text, wav = self.clips[index]
        return tokens(text), torch.cat([mel(wav), f0(wav).nan_to_num()[:, None] / 100], 1).mean(0)


def collate(items: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    ids, targets = zip(*items, strict=True)
    return pad_sequence(list(ids), batch_first=True), torch.stack(targets)


def make_corpus(root: Path) -> Path:
    (root / "wavs").mkdir(parents=True, exist_ok=True)
    manifest = Path(__file__).with_name("sentences.csv").read_text()
    (root / "metadata.csv").write_text(manifest)
    for number, line in enumerate(manifest.splitlines()):
        # Not torch.sin: the clips have to be the same to the bit in every run, or they count as new recordings.
        tone = (round(9000 * math.sin(2 * math.pi * (110 + 10 * number) * t / RATE)) for t in range(RATE))
        with wave.open(str(root / "wavs" / f"{line.split('|')[0]}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(array.array("h", tone).tobytes())
    return root


def main() -> None:
    root = Path(sys.argv[2]) if len(sys.argv) > 2 else make_corpus(Path(sys.argv[1], "example-corpus"))
    loader = DataLoader(Corpus(root), batch_size=4, shuffle=True, num_workers=2, collate_fn=collate)
    model = torch.nn.EmbeddingBag(256, BANDS + 1, padding_idx=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.5)
    for epoch in range(3):
        for ids, targets in loader:
            loss = torch.nn.functional.mse_loss(model(ids), targets)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
        counts = (
            f"{entry['name']} {entry['computed']}/{entry['hits']}" for entry in cache.status()["datasets"]
        )
        print(f"epoch {epoch + 1}: loss {loss:.2f}; computed/hits: {', '.join(counts)}")


if __name__ == "__main__":
    main()
