"""Turns the field's containers into a stream of rows. None of their packages is imported here."""

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .._canonical import type_name
from .._dataset import Dataset
from .._errors import InvalidValueError
from .manifest import Manifest

_ROWS_AT_ONCE = 256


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


def decoded(value: Any, depth: int = 0) -> Any:
    """Of a row's columns, one of which may be the whole row."""
    if type(value) is dict and depth < 2:
        return {name: decoded(item, depth + 1) for name, item in value.items()}
    return value.decode() if isinstance(value, Undecoded) else value


def is_a(value: object, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def _hugging_face_rows(table: Any) -> Iterator[Any]:
    # A transform expects its columns as they are.
    is_transformed = getattr(table, "format", {}).get("type") == "custom"
    audio = {
        name: feature
        for name, feature in (table.features or {}).items()
        if is_a(feature, "datasets", "Audio") and feature.decode and not is_transformed
    }
    for name, feature in audio.items():
        table = table.cast_column(name, dataclasses.replace(feature, decode=False))
    for row in table:
        yield row | {name: Undecoded(feature, row[name]) for name, feature in audio.items() if row.get(name)}


def _batches(rows: Any) -> Any:
    if isinstance(rows, str | os.PathLike):
        return Manifest(rows).every_row()
    if isinstance(rows, Manifest):
        return rows.every_row()
    if isinstance(rows, Dataset):
        return ({"key": key, "value": rows[key]} for key in rows)
    if isinstance(rows, Mapping):
        raise InvalidValueError(
            f"rows is a {type_name(rows)}, which would give its keys; pass one of its splits, or a list of rows"
        )
    if is_a(rows, "datasets", "Dataset", "IterableDataset"):
        return _hugging_face_rows(rows)
    if is_a(rows, "pandas", "DataFrame"):
        return (dict(zip(rows.columns, row, strict=True)) for row in rows.itertuples(index=False))
    if is_a(rows, "pyarrow.parquet", "ParquetFile"):
        rows = rows.iter_batches(_ROWS_AT_ONCE)
    elif is_a(rows, "pyarrow.dataset", "Dataset"):
        rows = rows.to_batches(batch_size=_ROWS_AT_ONCE)
    elif is_a(rows, "pyarrow", "Table", "RecordBatch"):
        rows = [rows]
    return rows


def stream(rows: Any) -> Iterator[Any]:
    for item in _batches(rows):
        if type(item) is dict or not is_a(item, "pyarrow", "Table", "RecordBatch"):
            yield item
            continue
        for start in range(0, item.num_rows, _ROWS_AT_ONCE):
            yield from item.slice(start, _ROWS_AT_ONCE).to_pylist()
