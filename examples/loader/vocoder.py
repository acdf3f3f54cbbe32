"""A vocoder learns from random crops: 32 frames of mel, and the 8,192 samples that they stand for.

python examples/loader/vocoder.py CACHE_DIR
"""

import sys

import clips
import torch

from phonocache.torch import Field, Loader

feats = clips.build(sys.argv[1], "clips", 64)
loader = Loader(
    {
        "wave": Field(feats, "wave", hop=1, dtype=torch.float32),
        "mel": Field(feats, "mel", hop=clips.HOP, dtype=torch.float32),
    },
    batch_size=16,
    crop=8192,
)
torch.manual_seed(0)
model = torch.nn.Linear(clips.BANDS, clips.HOP)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(1, 6):
    for batch in loader:
        loss = (model(batch["mel"]).flatten(1) - batch["wave"] / 32768).abs().mean()  # a cast does not scale
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
