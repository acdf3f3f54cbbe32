"""A recognizer learns from two weighted corpora, with SpecAugment.

python examples/loader/asr.py CACHE_DIR
"""

import sys
from typing import Any

import clips
import numpy as np
import torch
from torch.nn.functional import ctc_loss

import phonocache
from phonocache.torch import Corpus, Field, Loader


def corpus(feats: phonocache.Dataset, weight: float) -> Corpus:
    fields = {
        "mel": Field(feats, "mel", dtype=torch.float32),
        "tokens": Field(feats, "tokens", dtype=torch.int64),
    }
    return Corpus(fields, weight=weight)


def spec_augment(batch: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    for mel, length in zip(batch["mel"], batch["mel_lengths"].tolist(), strict=True):
        frame, band = rng.integers(length), rng.integers(clips.BANDS)
        mel[frame : frame + rng.integers(10)] = 0
        mel[:, band : band + rng.integers(10)] = 0
    return batch


loader = Loader(
    [
        corpus(clips.build(sys.argv[1], "clips", 64), 0.7),
        corpus(clips.build(sys.argv[1], "high", 40, 0.5), 0.3),
    ],
    max_tokens=2000,
    bucket_by="mel",
    length_range=(50, 3000),
    steps=10,
    transform=spec_augment,
)
torch.manual_seed(0)
model = torch.nn.Linear(clips.BANDS, 5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(1, 6):
    for batch in loader:
        scores = model(batch["mel"]).log_softmax(-1).transpose(0, 1)
        loss = ctc_loss(scores, batch["tokens"], batch["mel_lengths"], batch["tokens_lengths"])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
