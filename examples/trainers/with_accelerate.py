"""A loop under accelerate that learns to guess the next letter.

accelerate launch examples/trainers/with_accelerate.py CACHE_DIR
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.nn.functional import cross_entropy

import phonocache
from phonocache.torch import Field, Loader


def make_loader(cache_dir: str) -> Loader:
    rows = Path(__file__).parents[1].joinpath("sentences.csv").read_text().splitlines()
    texts = dict(row.split("|") for row in rows)
    tokens = phonocache.open(cache_dir).dataset("example/letters", {"encoding": "utf-8"})
    ids = Field(tokens, compute=lambda key: torch.tensor(list(texts[key].encode())))
    return Loader({"ids": ids}, list(texts), batch_size=2, bucket_by="ids")


def main(cache_dir: str) -> None:
    accelerator = Accelerator()
    loader = make_loader(cache_dir)
    model = torch.nn.Embedding(256, 256)
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=0.1))
    for epoch in range(3):
        for batch in loader:
            ids = batch["ids"].to(accelerator.device)  # accelerate moves only a DataLoader's batches
            loss = cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:], ignore_index=0)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
        accelerator.print(f"epoch {epoch + 1}: loss {loss:.2f}")
    accelerator.end_training()


if __name__ == "__main__":
    main(sys.argv[1])
