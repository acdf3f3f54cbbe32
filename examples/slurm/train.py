"""One epoch of a next-phoneme model under torchrun. The daemon comes from `phonocache run`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import phonocache


def phonemize(text: str) -> NDArray[np.int32]:
    ids = subprocess.check_output(["phonocache-espeak", "--voice", "en-us"], input=text, text=True)
    return np.array(ids.split(), np.int32)


class Tokens(Dataset[torch.Tensor]):
    def __init__(self, tokens: phonocache.Dataset, manifest: Path) -> None:
        self.tokens = tokens
        self.rows = [line.split("|") for line in manifest.read_text().splitlines()]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> torch.Tensor:
        key, *_, text = self.rows[index]
        return torch.from_numpy(self.tokens.get_or_compute(key, lambda: phonemize(text), source=text)).long()


def pad(rows: list[torch.Tensor]) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def main(manifest: str) -> None:
    dist.init_process_group("gloo")
    cache = phonocache.connect()
    config = cache.dataset("lj/tokens").config
    data = Tokens(cache.dataset("lj/tokens", config), Path(manifest))
    symbols = len(config["symbols"])
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(symbols, symbols))
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    rows = 0
    for ids in DataLoader(data, 128, sampler=DistributedSampler(data), num_workers=1, collate_fn=pad):
        loss = torch.nn.functional.cross_entropy(
            model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten(), ignore_index=0
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        rows += len(ids)
    status = cache.status()
    computed = sum(each["computed"] for each in status["datasets"] if each["name"] == "lj/tokens")
    print(f"loss {loss.item():.2f}; daemon {status['pid']}: {rows} rows, {computed} computed")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
