"""Subclasses of Coqui's three caching datasets, and the patch that puts them in their place.

They are classes of an importable module, so that spawned workers get them too.
"""

import contextlib
import functools
import inspect
import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from trainer import Trainer
from TTS.tts.datasets import dataset as coqui

from ..._cache import Cache
from ..._dataset import Dataset
from .._support import CacheChoice, require_tokens
from ._dependencies import COQUI, clip_config, phoneme_config, special_ids
from ._statistics import statistics

Row = dict[str, Any]

DELIGHTFUL = "TTS.tts.models.delightful_tts"
_ORIGINALS = {name: COQUI.require(coqui, name) for name in ("PhonemeDataset", "F0Dataset", "EnergyDataset")}
_Phonemes: Any = _ORIGINALS["PhonemeDataset"]
_F0: Any = _ORIGINALS["F0Dataset"]
_Energy: Any = _ORIGINALS["EnergyDataset"]
_native_train_loader = COQUI.require(Trainer, "get_train_dataloader")


class _Choice(CacheChoice):
    adopt = False
    used = False

    def current(self) -> Cache:
        self.used = True
        return super().current()


_CHOICE = _Choice()


def _restore(kind: type, cache: Cache, adopt: bool) -> Any:
    """In a spawned worker, which may have imported Coqui without the patch."""
    install(cache, adopt=adopt)
    return object.__new__(kind)


class _Cached:
    samples: list[Row]
    cache_path: str | None
    values: Dataset
    suffix: str
    compute: Callable[[Row], Any]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _restore, (type(self), self.values.cache, _CHOICE.adopt), vars(self)

    def computation(self, row: Row) -> Callable[[], Any]:
        """One function for the trainer and `build --coqui`, so that each checks the other's records as its own."""
        return lambda: self.compute(row)

    def _adopted(self, row: Row) -> NDArray[Any] | None:
        """What Coqui's own cache holds for the row, under either naming, if that is whole and of any use."""
        stems = [coqui.string2filename(row["audio_unique_name"])]
        if row.get("audio_file"):
            stems.append(Path(row["audio_file"]).stem)
        for stem in stems if _CHOICE.adopt and self.cache_path else ():
            with contextlib.suppress(OSError, ValueError, EOFError):
                array: NDArray[Any] = np.load(
                    os.path.join(str(self.cache_path), stem + self.suffix), allow_pickle=False
                )
                if array.ndim == 1 and array.size and np.isfinite(array).all():
                    return array
        return None


def text_source(row: Row) -> str:
    """One text that a manifest carries unchanged, which Coqui's own, with its line end, would not be."""
    return json.dumps([row["text"], row["language"] or ""])


class PhonemeDataset(_Cached, _Phonemes):
    """Takes the arguments of Coqui's own, and keeps token IDs in the dataset `coqui/phonemes`."""

    suffix = "_phoneme.npy"

    def __init__(
        self, samples: list[Row], tokenizer: Any, cache_path: str | None, precompute_num_workers: int = 0
    ) -> None:
        super().__init__(samples, tokenizer, None, precompute_num_workers)
        self.cache_path = cache_path
        self.values = _CHOICE.dataset("coqui/phonemes", phoneme_config(tokenizer))
        self._keys = {coqui.string2filename(row["audio_unique_name"]): row for row in samples}

    def compute(self, row: Row) -> NDArray[np.int64]:
        ids = self._adopted(row)
        if ids is None:
            ids = self.tokenizer.text_to_ids(row["text"], language=row["language"])
        require_tokens(
            map(int, ids), special_ids(self.tokenizer).values(), row["text"], row["audio_unique_name"]
        )
        return np.asarray(ids, np.int64)

    def compute_or_load(self, file_name: str, text: str, language: str | None) -> Any:
        known = self._keys.get(file_name) or {"audio_unique_name": file_name}
        row = {**known, "text": text, "language": language}
        return self.values.get_or_compute(row["audio_unique_name"], self.computation(row), text_source(row))


class _FromAudio(_Cached):
    """f0 and energy."""

    field: str
    mean: Any
    std: Any
    from_file: Callable[[str], NDArray[Any]]

    def _attach(self, name: str, config: dict[str, Any], cache_path: str | None) -> None:
        self.cache_path = cache_path
        self.values = _CHOICE.dataset(name, config)
        self._keys = {
            coqui.string2filename(row["audio_unique_name"]): row["audio_unique_name"] for row in self.samples
        }

    def _load_statistics(self, workers: int) -> None:
        self.mean, self.std = statistics(self.values.cache, self, workers)

    def compute(self, row: Row) -> NDArray[np.float32]:
        array = self._adopted(row)
        return (self.from_file(row["audio_file"]) if array is None else array).astype(np.float32)

    def compute_or_load(self, wav_file: str, audio_unique_name: str) -> Any:
        row = {
            "audio_file": wav_file,
            "audio_unique_name": self._keys.get(audio_unique_name, audio_unique_name),
        }
        return self.values.get_or_compute(row["audio_unique_name"], self.computation(row), Path(wav_file))


class F0Dataset(_FromAudio, _F0):
    """Takes the arguments of Coqui's own, and keeps f0 in the dataset `coqui/pitch`."""

    field, suffix = "f0", "_pitch.npy"

    def __init__(
        self,
        samples: list[Row],
        ap: Any,
        audio_config: Any = None,
        cache_path: str | None = None,
        precompute_num_workers: int = 0,
        normalize_f0: bool = True,
    ) -> None:
        _F0.__init__(self, samples, ap, audio_config, None, precompute_num_workers, False)
        _patch_delightful()
        self._attach("coqui/pitch", clip_config(self, type(self)._compute_and_save_pitch, True), cache_path)
        if normalize_f0:
            self._load_statistics(precompute_num_workers)
        self.normalize_f0 = normalize_f0

    def from_file(self, path: str) -> Any:
        return self._compute_and_save_pitch(path)

    def compute_statistics(self, rows: list[Any]) -> Any:
        return self.compute_pitch_stats(rows)


class EnergyDataset(_FromAudio, _Energy):
    """Takes the arguments of Coqui's own, and keeps energy in the dataset `coqui/energy`."""

    field, suffix = "energy", "_energy.npy"

    def __init__(
        self,
        samples: list[Row],
        ap: Any,
        cache_path: str | None = None,
        precompute_num_workers: int = 0,
        normalize_energy: bool = True,
    ) -> None:
        _Energy.__init__(self, samples, ap, None, precompute_num_workers, False)
        self._attach(
            "coqui/energy",
            clip_config(self, type(self)._compute_and_save_energy, False),
            cache_path,
        )
        if normalize_energy:
            self._load_statistics(precompute_num_workers)
        self.normalize_energy = normalize_energy

    def from_file(self, path: str) -> Any:
        return self._compute_and_save_energy(self.ap, path)

    def compute_statistics(self, rows: list[Any]) -> Any:
        return self.compute_energy_stats(rows)


def _attention_prior(self: Any, token_ids: Any, wav: Any, rel_wav_path: str) -> Any:
    """DelightfulTTS keeps these in a file for each clip, though they depend on two lengths alone."""
    if not hasattr(self, "attention_priors"):
        self.attention_priors = _CHOICE.dataset("coqui/attention-priors", {"coqui-tts": COQUI.version})
    lengths = len(token_ids), wav.shape[1] // self.ap.hop_length
    return self.attention_priors.get_or_compute(
        "{}x{}".format(*lengths), lambda: sys.modules[DELIGHTFUL].compute_attn_prior(*lengths)
    )


def _patch_delightful() -> None:
    module = sys.modules.get(DELIGHTFUL)
    dataset = module and COQUI.require(module, "ForwardTTSE2eDataset")
    if dataset and dataset.load_or_compute_attn_prior is not _attention_prior:
        COQUI.require(
            dataset,
            "load_or_compute_attn_prior",
            "self",
            "token_ids",
            "wav",
            "rel_wav_path",
            uses=("compute_attn_prior",),
        )
        dataset.load_or_compute_attn_prior = _attention_prior


@functools.wraps(_native_train_loader)
def _train_loader(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Some models, such as XTTS, build none of the datasets that are patched."""
    loader = _native_train_loader(self, *args, **kwargs)
    if not _CHOICE.used:
        model = getattr(self.model, "module", self.model)
        logging.getLogger("phonocache").warning(
            f"the Coqui patch caches nothing for {type(model).__name__}, whose loader uses none of Coqui's phoneme, "
            "f0 and energy datasets; train without the patch, or cache your own functions with memoize"
        )
    return loader


def _check_hooks() -> None:
    COQUI.require(coqui.TTSDataset, "__init__", uses=tuple(_ORIGINALS))
    COQUI.require(_Phonemes, "compute_or_load", "self", "file_name", "text", "language")
    COQUI.require(_F0, "_compute_and_save_pitch", "self", "wav_file", "pitch_file")
    COQUI.require(_Energy, "_compute_and_save_energy", "ap", "wav_file", "energy_file")
    COQUI.require(_F0, "compute_pitch_stats")
    COQUI.require(_Energy, "compute_energy_stats")
    for name, original in _ORIGINALS.items():
        COQUI.require(original, "__init__", *inspect.signature(globals()[name].__init__).parameters)
        COQUI.require(original, "__getitem__", uses=("compute_or_load", "string2filename"))


def install(
    cache: Cache | None = None, *, adopt: bool = False, compress: bool = False, allow_random: bool = False
) -> None:
    """Patch Coqui in this process, for the datasets that it builds from now on. The default cache is `connect()`.

    With `adopt`, a value that is missing is taken from Coqui's own cache folder if it is there. Nothing can check
    that it was made from today's text, audio and config.
    """
    _check_hooks()
    _CHOICE.choose(cache, compress, allow_random)
    _CHOICE.adopt = adopt
    Trainer.get_train_dataloader = _train_loader
    for name, original in _ORIGINALS.items():
        ours = globals()[name]
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("TTS.") and vars(module).get(name) is original:
                setattr(module, name, ours)
        # Such as DelightfulTTS's, if that was imported first.
        for subclass in original.__subclasses__():
            if subclass is not ours:
                subclass.__bases__ = tuple(ours if base is original else base for base in subclass.__bases__)
    _patch_delightful()
