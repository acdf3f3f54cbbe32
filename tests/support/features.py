"""Features of real speech, since random numbers do not compress."""

import wave

import numpy as np
import torch


def read_wave(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)


def log_bands(samples):
    """Frames first, with 80 bands."""
    spectrum = torch.stft(
        torch.from_numpy(samples), 1024, 256, window=torch.hann_window(1024), return_complex=True
    )
    return spectrum.abs()[:400].reshape(80, 5, -1).mean(1).clamp(min=1e-5).log().T.contiguous().numpy()


def smooth(frames, seed=0):
    """A quick stand-in."""
    steps = np.random.default_rng(seed).normal(0, 0.2, (frames, 80))
    return (np.sin(np.cumsum(steps, 0)) * 3 - 5).astype("float32")
