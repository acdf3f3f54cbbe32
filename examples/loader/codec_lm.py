"""A language model learns codec tokens from packed batches, with a prompt from another clip of the speaker.

python examples/loader/codec_lm.py CACHE_DIR
"""

import sys

import clips
import numpy as np
import torch
from torch.nn.functional import cross_entropy

from phonocache.torch import Field, Loader

feats = clips.build(sys.argv[1], "clips", 64)
speakers = {key: clips.speaker_of(key) for key in feats}
keys_of = {speaker: [key for key in speakers if speakers[key] == speaker] for speaker in speakers.values()}


def same_speaker(key: str, rng: np.random.Generator) -> str:
    others = [other for other in keys_of[speakers[key]] if other != key]
    return others[rng.integers(len(others))]


loader = Loader(
    {
        "codes": Field(feats, "codes", dtype=torch.int64),
        "prompt": Field(feats, "codes", dtype=torch.int64, key=same_speaker),
        "speaker": speakers,
    },
    max_tokens=2048,
    bucket_by="codes",
    pack=True,
)
torch.manual_seed(0)
embed, summarize = torch.nn.Embedding(clips.CODES, 32), torch.nn.EmbeddingBag(clips.CODES, 32)
predict = torch.nn.Linear(32, clips.CODES)
optimizer = torch.optim.Adam(torch.nn.ModuleList([embed, summarize, predict]).parameters(), lr=0.01)
for epoch in range(1, 6):
    for batch in loader:
        voices = summarize(batch["prompt"], batch["prompt_offsets"][:-1].long())
        states = embed(batch["codes"]) + voices.repeat_interleave(batch["codes_lengths"], dim=0)
        # No clip's last token predicts the next clip's first.
        targets = batch["codes"].masked_fill(batch["codes_positions"] == 0, -100)
        loss = cross_entropy(predict(states[:-1]), targets[1:])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
