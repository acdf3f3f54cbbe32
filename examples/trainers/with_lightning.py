"""Lightning learns to guess the next letter, on two processes. Its checkpoints hold the loader's place.

python examples/trainers/with_lightning.py CACHE_DIR RUN_DIR [CHECKPOINT]
"""

import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from torch.nn.functional import cross_entropy

import phonocache
from phonocache.torch import Field, Loader


def make_loader(cache_dir: str) -> Loader:
    rows = Path(__file__).parents[1].joinpath("sentences.csv").read_text().splitlines()
    texts = dict(row.split("|") for row in rows)
    tokens = phonocache.open(cache_dir).dataset("example/letters", {"encoding": "utf-8"})
    ids = Field(tokens, compute=lambda key: torch.tensor(list(texts[key].encode())))
    return Loader({"ids": ids}, list(texts), batch_size=2, bucket_by="ids")


class Model(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.next_letter = torch.nn.Embedding(256, 256)

    def training_step(self, batch: dict[str, Any]) -> torch.Tensor:
        ids = batch["ids"]
        loss = cross_entropy(self.next_letter(ids[:, :-1]).mT, ids[:, 1:], ignore_index=0)
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.1)


def main(cache_dir: str, run_dir: str, checkpoint: str | None = None) -> None:
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, max_epochs=3, default_root_dir=run_dir, logger=False
    )
    trainer.fit(Model(), make_loader(cache_dir), ckpt_path=checkpoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
