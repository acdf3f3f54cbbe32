"""The datasets, and the patch that gives them to fairseq's own tasks.

No task is registered: its name would go into every checkpoint, which then would not load without phonocache.
"""

import inspect
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary, FairseqDataset, data_utils, indexed_dataset
from fairseq.tasks import hubert_pretraining
from numpy.typing import NDArray

from ..._cache import Cache
from ..._dataset import Dataset
from ..._errors import InvalidValueError, MissingError
from ..._sources import Resolved
from .._support import CacheChoice, Framework
from ._dictionaries import KEYS_PER_CALL, check_dictionary

_FAIRSEQ = Framework("fairseq", "0.12.3")

_POINTER = ".phonocache"
_TOLERANCE_SECONDS = 0.1

_Hubert: Any = _FAIRSEQ.require(hubert_pretraining, "HubertDataset")
_native_make = _FAIRSEQ.require(indexed_dataset, "make_dataset")
_native_exists = _FAIRSEQ.require(indexed_dataset, "dataset_exists")


_CHOICE = CacheChoice()


def _imported(path: str) -> Dataset | None:
    """The dataset that PATH.phonocache names, if there is such a file."""
    pointer = Path(f"{path}{_POINTER}")
    if not pointer.exists():
        return None
    name = pointer.read_text().strip()
    records = _CHOICE.current().dataset(name) if name else None
    if records is None or not len(records):
        raise MissingError(f'{pointer}: dataset "{name}" has no records; fill it with `phonocache import`')
    return records


def _lengths(records: Dataset, keys: Sequence[Any], advice: str) -> NDArray[np.int32]:
    lengths = np.empty(len(keys), np.int32)
    for start in range(0, len(keys), KEYS_PER_CALL):
        part = slice(start, start + KEYS_PER_CALL)
        try:
            lengths[part] = [shape[0] for shape in records.shapes(map(str, keys[part]))]
        except MissingError as error:
            raise MissingError(f"{error}; {advice}") from None
    return lengths


class TokenDataset(FairseqDataset):
    """An imported .idx and .bin pair, as fairseq's indexed datasets present it."""

    def __init__(self, records: Dataset) -> None:
        super().__init__()
        self.records = records
        self.sizes = _lengths(
            records,
            range(len(records)),
            "sentences go by number, so import without --tsv, and with --allow-empty if some are empty",
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.as_tensor(np.asarray(self.records[str(range(len(self))[index])], np.int64))

    def size(self, index: int) -> Any:
        return self.sizes[index]

    num_tokens = size


class _ImportedLabels:
    """Looked up by the audio's path, so they cannot slip against the manifest's lines."""

    def __init__(self, records: Dataset, dictionary: Any, rate: float) -> None:
        self.records, self.dictionary, self.rate = records, dictionary, rate
        self.source: Resolved | None = None

    def check(self, audio: Any) -> None:
        lengths = _lengths(self.records, audio.audio_names, "import the labels with this split's .tsv")
        if self.dictionary is not None:
            self.source = check_dictionary(self.records, audio.audio_names, self.dictionary)
        gaps = np.abs(np.asarray(audio.sizes) / audio.sample_rate - lengths / self.rate)
        if self.rate > 0 and (unfit := np.flatnonzero(gaps > _TOLERANCE_SECONDS)).size:
            logging.getLogger("phonocache").warning(
                f'dataset "{self.records.name}": labels and audio differ in duration for {unfit.size} clips, '
                f"first {audio.audio_names[unfit[0]]}; check that label_rate is {self.rate}"
            )

    def get(self, audio_name: str) -> torch.Tensor:
        stored = self.records.get(audio_name, source=self.source)
        if stored is None:
            raise MissingError(
                f'dataset "{self.records.name}": {audio_name!r} was dropped, or imported with another dictionary, '
                "since the split was loaded; import it again with the task's dictionary as --dict"
            )
        ids = np.asarray(stored, np.int32)
        # Raw cluster numbers would pass for token IDs, but for those that fall on <s>, <pad> and </s>.
        if self.dictionary is not None and ids.size:
            lowest = self.dictionary.unk() if self.rate > 0 else 0
            if ids.min() < lowest or ids.max() >= len(self.dictionary):
                raise InvalidValueError(
                    f'dataset "{self.records.name}": {audio_name!r} holds IDs that are no labels of the task\'s '
                    "dictionary; import it again with that dictionary as --dict"
                )
        return torch.as_tensor(ids)


class _EncodedLabels:
    """The lines of a label file, each encoded once."""

    def __init__(
        self, path: str, position: int, encode: Callable[[str], Any] | None, dictionary: Any
    ) -> None:
        self.prefix, self.position, self.encode = os.path.basename(path), position, encode
        self.records = None
        if dictionary is not None:
            symbols = json.dumps(dictionary.indices, sort_keys=True).encode()
            config = {"fairseq": _FAIRSEQ.version, "symbols": symbols, "unk": dictionary.unk()}
            self.records = _CHOICE.dataset("fairseq/labels", config, allow_empty=True)

    def get(self, audio_name: str, line: str) -> Any:
        encode = self.encode
        if encode is None:
            return line
        if self.records is None:
            return encode(line)
        return self.records.get_or_compute(f"{self.prefix}:{audio_name}", lambda: encode(line), line)


def _dictionary_of(processor: Any) -> Any:
    """None unless the dictionary alone decides the IDs. Another processor may be random, and stays uncached."""
    plain = type(processor) is hubert_pretraining.LabelEncoder and type(processor.dictionary) is Dictionary
    return processor.dictionary if plain else None


class HubertDataset(_Hubert):
    """Takes the arguments of fairseq's own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(_Hubert).bind(*args, **kwargs).arguments
        paths, rates, processors = given["label_paths"], given["label_rates"], given.get("label_processors")
        rates = [rates] * len(paths) if isinstance(rates, int | float) else rates
        self._labels: list[_ImportedLabels | _EncodedLabels] = []
        given.update(label_paths=[], label_rates=[], label_processors=None)
        for path, rate, processor in zip(paths, rates, processors or [None] * len(paths), strict=True):
            dictionary = _dictionary_of(processor)
            if records := _imported(path):
                self._labels.append(_ImportedLabels(records, dictionary, rate))
            else:
                self._labels.append(_EncodedLabels(path, len(given["label_paths"]), processor, dictionary))
                given["label_paths"].append(path)
                given["label_rates"].append(rate)
        # fairseq sees only the labels that have files, and without processors it gives their lines as they are.
        super().__init__(**given)
        self.num_labels, self.label_rates = len(paths), rates
        for labels in self._labels:
            if isinstance(labels, _ImportedLabels):
                labels.check(self)

    def get_label(self, index: int, label_idx: int) -> Any:
        labels, audio_name = self._labels[label_idx], self.audio_names[index]
        if isinstance(labels, _ImportedLabels):
            return labels.get(audio_name)
        return labels.get(audio_name, super().get_label(index, labels.position))


def _make_dataset(path: str, impl: Any, fix_lua_indexing: bool = False, dictionary: Any = None) -> Any:
    records = _imported(path)
    return TokenDataset(records) if records else _native_make(path, impl, fix_lua_indexing, dictionary)


def _dataset_exists(path: str, impl: Any) -> bool:
    return os.path.exists(f"{path}{_POINTER}") or _native_exists(path, impl)


def _check_hooks() -> None:
    _FAIRSEQ.require(hubert_pretraining.HubertPretrainingTask, "load_dataset", uses=("HubertDataset",))
    _FAIRSEQ.require(hubert_pretraining, "LabelEncoder", "dictionary")
    _FAIRSEQ.require(_Hubert, "__init__", uses=("audio_names", "num_labels", "label_rates"))
    _FAIRSEQ.require(_Hubert, "get_label", "self", "index", "label_idx", uses=("label_processors",))
    _FAIRSEQ.require(_Hubert, "get_labels", "self", "index", uses=("num_labels",))
    _FAIRSEQ.require(indexed_dataset, "make_dataset", "path", "impl", "fix_lua_indexing", "dictionary")
    _FAIRSEQ.require(indexed_dataset, "dataset_exists", "path", "impl")
    _FAIRSEQ.require(data_utils, "load_indexed_dataset", uses=("make_dataset",))


def install(cache: Cache | None = None, *, allow_random: bool = False) -> None:
    """Patch fairseq in this process, for the datasets that it loads from now on. The default cache is `connect()`."""
    _check_hooks()
    _CHOICE.choose(cache, allow_random=allow_random)
    hubert_pretraining.HubertDataset = HubertDataset
    indexed_dataset.make_dataset, indexed_dataset.dataset_exists = _make_dataset, _dataset_exists
