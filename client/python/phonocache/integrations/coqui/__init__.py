"""Coqui TTS: phonemes, f0, energy and their statistics go through the cache instead of .npy files."""

from ..._frameworks import needs
from .._support import patch_requested

with needs("TTS"):
    from ._datasets import EnergyDataset, F0Dataset, PhonemeDataset, install

__all__ = ["EnergyDataset", "F0Dataset", "PhonemeDataset", "install"]

if patch_requested("coqui"):
    install()
