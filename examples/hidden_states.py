"""One layer of wav2vec2's hidden states for each clip, computed in batches on every GPU.

python examples/hidden_states.py WAV...
"""

import sys
from pathlib import Path
from typing import Any

import soundfile
import soxr
import torch
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2Model

import phonocache

RATE = 16_000
CONFIG = {"checkpoint": "facebook/wav2vec2-base-960h", "layer": 6}


def decode(audio: str) -> dict[str, Any]:
    wave, rate = soundfile.read(audio, dtype="float32", always_2d=True)
    return {"wave": soxr.resample(wave.mean(axis=1), rate, RATE)}


class HiddenStates:
    def __init__(self, checkpoint: str, layer: int) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.extractor = Wav2Vec2FeatureExtractor.from_pretrained(checkpoint)
        self.model = Wav2Vec2Model.from_pretrained(checkpoint, num_hidden_layers=layer).to(self.device).eval()

    @torch.no_grad()
    def __call__(self, wave: list[Any]) -> list[torch.Tensor]:
        # This model's convolutions normalise over time, so padding would change every frame. Each clip passes them
        # alone, and only the transformer, which takes a mask, sees a batch.
        inputs = (self.extractor(each, sampling_rate=RATE, return_tensors="pt").input_values for each in wave)
        frames = [self.model.feature_extractor(each.to(self.device))[0].T for each in inputs]
        padded = torch.nn.utils.rnn.pad_sequence(frames, batch_first=True)
        lengths = torch.tensor([len(each) for each in frames], device=self.device)
        mask = torch.arange(padded.shape[1], device=self.device) < lengths[:, None]
        states = self.model.encoder(self.model.feature_projection(padded)[0], attention_mask=mask)[0].cpu()
        return [state[: len(each)] for state, each in zip(states, frames, strict=True)]


def extract(cache: phonocache.Cache, wavs: list[Path]) -> phonocache.BuildResult:
    rows = ({"id": wav.stem, "audio": str(wav), "seconds": soundfile.info(wav).duration} for wav in wavs)
    return cache.build(
        "wav2vec2/states",
        rows,
        HiddenStates,
        CONFIG,
        files=["audio"],
        load=decode,
        length="seconds",
        max_tokens=60,
        devices="all",
    )


if __name__ == "__main__":
    result = extract(phonocache.connect(), list(map(Path, sys.argv[1:])))
    print(f"{result.computed} computed, {result.unchanged} unchanged")
