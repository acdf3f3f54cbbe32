"""Turns the field's containers into a stream of rows. None of their packages is imported here."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._canonical import type_name
from .._dataset import Dataset
from .._errors import InvalidValueError
from .manifest import Manifest
from .undecoded import DECODERS, Decoders, without_decoding

_ROWS_AT_ONCE = 256
_FRAME_ROWS_AT_ONCE = 4096
_BYTES_AT_ONCE = 16 << 20


def is_a(value: object, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def _rows_of(names: list[Any], columns: Iterable[Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return map(dict, map(zip, itertools.repeat(names), zip(*columns, strict=True)))


def _hugging_face_rows(table: Any) -> Iterator[Any]:
    # A format may give a batch other values than it gives each row.
    if not is_a(table, "datasets", "Dataset") or table.format["type"] is not None:
        yield from table
        return
    fitting = _BYTES_AT_ONCE * table.data.num_rows // (table.data.nbytes + 1)
    for batch in table.iter(max(1, min(fitting, _ROWS_AT_ONCE))):
        yield from _rows_of([*batch], batch.values())


def _cells(column: Any) -> Any:
    """For the other dtypes, `tolist` gives wider numbers than a loop does."""
    is_alike = isinstance(column.dtype, np.dtype) or is_a(column.dtype, "pandas", "StringDtype")
    return column.tolist() if is_alike else column


def _frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    for start in range(0, len(frame), _FRAME_ROWS_AT_ONCE):
        part = frame.iloc[start : start + _FRAME_ROWS_AT_ONCE]
        yield from _rows_of([*part.columns], [_cells(column) for _, column in part.items()])


def _batches(rows: Any) -> Any:
    if isinstance(rows, str | os.PathLike):
        return Manifest(rows).every_row(is_bare_path=True)
    if isinstance(rows, Manifest):
        return rows.every_row()
    if isinstance(rows, Dataset):
        return ({"key": key, "value": rows[key]} for key in rows)
    if isinstance(rows, Mapping):
        raise InvalidValueError(
            f"rows is a {type_name(rows)}, which would give its keys; pass one of its splits, or a list of rows"
        )
    if is_a(rows, "datasets", "Dataset", "IterableDataset"):
        return without_decoding(rows, _hugging_face_rows)
    if is_a(rows, "pandas", "DataFrame"):
        return _frame_rows(rows)
    if is_a(rows, "pyarrow.parquet", "ParquetFile"):
        rows = rows.iter_batches(_ROWS_AT_ONCE)
    elif is_a(rows, "pyarrow.dataset", "Dataset"):
        rows = rows.to_batches(batch_size=_ROWS_AT_ONCE)
    elif is_a(rows, "pyarrow", "Table", "RecordBatch"):
        rows = [rows]
    return rows


def stream(rows: Any) -> Iterator[Any]:
    decoders = Decoders(rows)
    for item in _batches(rows):
        if type(item) is dict:
            yield decoders.undo(item) if DECODERS in sys.modules else item
        elif is_a(item, "pyarrow", "Table", "RecordBatch"):
            for start in range(0, item.num_rows, _ROWS_AT_ONCE):
                yield from item.slice(start, _ROWS_AT_ONCE).to_pylist()
        else:
            yield item
