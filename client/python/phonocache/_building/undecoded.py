"""Keeps Hugging Face's audio encoded on its way from a row to the worker."""

import copy
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

DECODERS = "datasets.features._torchcodec"  # imported when the first cell is decoded

_PLAIN = frozenset([str, int, float, bool, bytes, type(None)])
_MAX_DEPTH = 16


@dataclasses.dataclass(frozen=True)
class Undecoded:
    """A cell of a Hugging Face `Audio` column. It counts by its bytes, and only a worker decodes it."""

    feature: Any
    stored: dict[str, Any]

    def decode(self) -> Any:
        return self.feature.decode_example(self.stored)

    # For the functions that give a row's key and length.

    def __getitem__(self, name: str) -> Any:
        return self.stored[name] if name in self.stored else self.decode()[name]

    @property
    def metadata(self) -> Any:
        return self.decode().metadata


def _with_items(items: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a list, or of the array of objects that the format "numpy" makes of one."""
    if type(items) is not np.ndarray:
        return type(items)(map(change, items))
    changed = items.copy()
    for index, item in enumerate(items):
        changed[index] = change(item)
    return changed


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any], depth: int = 0) -> Any:
    own = type(value)
    if own in _PLAIN or depth > _MAX_DEPTH:
        return value
    if own is dict:
        return {name: _replaced(item, kind, replace, depth + 1) for name, item in value.items()}
    if (own in (list, tuple) and not _PLAIN.issuperset(map(type, value))) or (
        own is np.ndarray and value.dtype == object and value.ndim
    ):
        return _with_items(value, lambda item: _replaced(item, kind, replace, depth + 1))
    return replace(value) if own is kind else value


def decoded(columns: Any) -> Any:
    return _replaced(columns, Undecoded, Undecoded.decode)


def _parts(feature: Any) -> list[Any]:
    if isinstance(feature, dict):
        return [*feature.values()]
    return [feature.feature] if type(feature).__name__ in ("List", "LargeList") else []


def _audio_in(feature: Any) -> Iterator[Any]:
    if isinstance(feature, sys.modules["datasets"].Audio) and feature.decode:
        yield feature
    for part in _parts(feature):
        yield from _audio_in(part)


def _marked(feature: Any, cell: Any) -> Any:
    if cell is None:
        return None
    if isinstance(feature, dict):
        return {name: _marked(feature.get(name), item) for name, item in cell.items()}
    if not any(_audio_in(feature)):
        return cell
    if parts := _parts(feature):
        return _with_items(cell, functools.partial(_marked, parts[0]))
    is_stored = type(cell) is dict and cell.keys() == {"bytes", "path"}
    return Undecoded(feature, cell) if is_stored else cell


def without_decoding(table: Any, rows_of: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    """The rows of a `Dataset` or an `IterableDataset`, whose last step leaves the audio as it is stored."""
    audio = {name: feature for name, feature in (table.features or {}).items() if any(_audio_in(feature))}
    # A transform expects its columns decoded.
    if not audio or getattr(table, "format", {}).get("type") == "custom":
        return rows_of(table)
    # cast() would write a table anew, and make a stream forget its epoch. copy() would share a stream's fields.
    fields = {**vars(table), "_info": table.info.copy()}
    table = object.__new__(type(table))
    vars(table).update(fields)
    for name in audio:
        table.info.features[name] = feature = copy.deepcopy(audio[name])
        for each in [*_audio_in(feature)]:
            each.decode = False
    return (
        row | {name: _marked(audio[name], row[name]) for name in audio if name in row}
        if type(row) is dict
        else row
        for row in rows_of(table)
    )


class Decoders:
    """Turns back the cells that `datasets` has decoded already, as it does for a stream's `filter` or `map`.

    A decoder cannot be sent to a worker. It remembers its cell but not its feature, so that is told by its sound.
    """

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    @functools.cached_property
    def features(self) -> list[Any]:
        """Of the rows and of their earlier steps. With one of these, a cell keeps the source that it had there."""
        found: list[Any] = []
        step = self.rows
        while step is not None:
            found += _audio_in(getattr(step, "features", None))
            step = getattr(step, "_ex_iterable", None) or getattr(step, "ex_iterable", None)
        return sorted(found, key=lambda feature: feature.stream_index is None)

    def undo(self, row: dict[str, Any]) -> Any:
        return _replaced(row, sys.modules[DECODERS].AudioDecoder, self.cell_of)

    def cell_of(self, decoder: Any) -> Any:
        if not hasattr(decoder, "_hf_encoded"):
            return decoder
        own = decoder.metadata
        rate, channels = decoder["sampling_rate"], _channels_of(decoder)
        for feature in self.features:
            gives = feature.sampling_rate or own.sample_rate, feature.num_channels or own.num_channels
            if gives == (rate, channels) and (feature.stream_index or 0) == decoder.stream_index:
                break
        else:
            feature = sys.modules["datasets"].Audio(rate, True, channels, decoder.stream_index)
        return Undecoded(feature, decoder._hf_encoded)


def _channels_of(decoder: Any) -> int | None:
    """An empty range would give the file's channels, not those that the decoder was asked for."""
    try:
        return len(
            decoder.get_samples_played_in_range(0, 1e-3 + (decoder.metadata.begin_stream_seconds or 0)).data
        )
    except RuntimeError:
        pass
    try:
        return len(decoder.get_all_samples().data)
    except RuntimeError:  # The worker reports it, for this row alone.
        return None
