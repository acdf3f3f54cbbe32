"""Mels and f0 of 16-bit mono audio at 22,050 Hz, with nothing but torch."""

import math
import wave
from pathlib import Path

import torch
from torch import Tensor

RATE, HOP, WINDOW, BANDS = 22050, 256, 1024, 80


def load(audio: Path) -> Tensor:
    with wave.open(str(audio)) as file:
        return torch.frombuffer(bytearray(file.readframes(file.getnframes())), dtype=torch.int16) / 32768


def to_log(power: Tensor) -> Tensor:
    return power.clamp(min=1e-5).log()


def mel(audio: Path) -> Tensor:
    spectrum = torch.stft(load(audio), WINDOW, HOP, window=torch.hann_window(WINDOW), return_complex=True)
    pitch = torch.log1p(torch.linspace(0, RATE / 2, len(spectrum)) / 700)
    centres = torch.arange(1, BANDS + 1)[:, None]
    filters = (1 - (pitch / pitch[-1] * (BANDS + 1) - centres).abs()).clamp(min=0)
    return to_log(filters @ spectrum.abs() ** 2).T


def f0(audio: Path) -> Tensor:
    """By autocorrelation, with NaN where a frame is unvoiced."""
    frames = torch.nn.functional.pad(load(audio), (WINDOW // 2, WINDOW // 2)).unfold(0, WINDOW, HOP)
    correlation: Tensor = torch.fft.irfft(torch.fft.rfft(frames, 2 * WINDOW).abs() ** 2)
    peak, lag = correlation[:, RATE // 500 : RATE // 60].max(1)
    return torch.where(peak > correlation[:, 0] / 2, RATE / (lag + RATE // 500), math.nan)
