"""A small synthetic corpus for the loader's examples, so that they run anywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import phonocache

HOP, BANDS, CODES = 256, 80, 1024


def features(number: int, pitch: float) -> dict[str, NDArray[Any]]:
    """A tone with its spectrum, one code for each frame, and a few tokens."""
    frames = 40 + number * 37 % 160
    wave = np.sin(np.arange(frames * HOP) * (pitch + number % 4 / 20)) * np.linspace(0.2, 0.9, frames * HOP)
    mel = np.log(np.abs(np.fft.rfft(wave.reshape(frames, HOP)))[:, :BANDS] + 0.1)
    return {
        "wave": (wave * 32767).astype("int16"),
        "mel": mel.astype("float16"),
        "codes": ((np.arange(frames) % 8 + 100 * (number % 4)) % CODES).astype("uint16"),
        "tokens": np.full(1 + frames // 50, 1 + number % 4, "uint8"),
    }


def build(cache_dir: str, name: str, count: int, pitch: float = 0.1) -> phonocache.Dataset:
    rows = [{"id": f"clip{number}", "number": number, "pitch": pitch} for number in range(count)]
    return phonocache.open(cache_dir).build(f"example/{name}", rows, features).dataset


def speaker_of(key: str) -> int:
    return int(key.removeprefix("clip")) % 4
