"""Hugging Face's Trainer learns to guess the next letter.

torchrun --nproc-per-node=2 examples/trainers/with_hf_trainer.py CACHE_DIR RUN_DIR [CHECKPOINT]
"""

import sys
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from transformers import Trainer, TrainingArguments

import phonocache
from phonocache.torch import Field, Loader


def make_loader(cache_dir: str) -> Loader:
    rows = Path(__file__).parents[1].joinpath("sentences.csv").read_text().splitlines()
    texts = dict(row.split("|") for row in rows)
    tokens = phonocache.open(cache_dir).dataset("example/letters", {"encoding": "utf-8"})
    ids = Field(tokens, compute=lambda key: torch.tensor(list(texts[key].encode())))
    return Loader({"ids": ids}, list(texts), batch_size=2, bucket_by="ids")


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.next_letter = torch.nn.Embedding(256, 256)

    # Every entry of the batch arrives as an argument.
    def forward(
        self, ids: torch.Tensor, ids_lengths: torch.Tensor, keys: list[str]
    ) -> dict[str, torch.Tensor]:
        return {"loss": cross_entropy(self.next_letter(ids[:, :-1]).mT, ids[:, 1:], ignore_index=0)}


def main(cache_dir: str, run_dir: str, checkpoint: str | None = None) -> None:
    class LoaderTrainer(Trainer):  # type: ignore[misc]
        def get_train_dataloader(self) -> Loader:
            return make_loader(cache_dir)

    arguments = TrainingArguments(
        run_dir, num_train_epochs=3, learning_rate=0.1, save_steps=4, use_cpu=True, report_to="none"
    )
    LoaderTrainer(Model(), arguments).train(resume_from_checkpoint=checkpoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
