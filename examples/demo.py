"""Phonemize a manifest with the `phonocache` command, then read it through a DataLoader's workers."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

import phonocache


class Utterances(Dataset[torch.Tensor]):
    def __init__(self, tokens: phonocache.Dataset) -> None:
        self.tokens = tokens
        self.keys = list(tokens)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.tokens[self.keys[index]])


def collate(items: list[torch.Tensor]) -> torch.Tensor:
    return pad_sequence(items, batch_first=True)


def read(tokens: phonocache.Dataset) -> None:
    key = next(iter(tokens))
    symbols = tokens.config["symbols"]
    print(f"\n{key!r}: {''.join(symbols[i] for i in tokens[key])}\n{tokens[key].tolist()}\n")
    loader = DataLoader(Utterances(tokens), batch_size=4, shuffle=True, num_workers=2, collate_fn=collate)
    for epoch in (1, 2):
        start = time.perf_counter()
        count = sum(len(batch) for batch in loader)
        print(f"epoch {epoch}: {count} utterances from 2 workers in {time.perf_counter() - start:.2f} s")
    print(flush=True)


def main(manifest: str) -> int:
    with tempfile.TemporaryDirectory() as directory:

        def command(*words: str) -> int:
            return subprocess.call([Path(sys.executable).with_name("phonocache"), "--dir", directory, *words])

        status = command("build", "demo/tokens", "--espeak", "en-us", "--", manifest)
        if status == 0:
            read(phonocache.open(directory).dataset("demo/tokens"))
            status = command("status")
        command("stop")
        return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).with_name("sentences.csv"))))
