"""Coqui TTS: phonemes, f0, energy and their statistics go through the cache instead of .npy files."""

from .._support import patch_requested
from ._datasets import EnergyDataset, F0Dataset, PhonemeDataset, install

__all__ = ["EnergyDataset", "F0Dataset", "PhonemeDataset", "install"]

if patch_requested("coqui"):
    install()
