"""The rows of pandas' and Hugging Face's tables, so that an item counts by its own row."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

_INDEXERS = {"iloc": "iloc", "iat": "iloc", "loc": "loc", "at": "loc", "values": "values"}


class Rows:
    """`[index]` gives a row as plain data, from the table as it is then."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self.read = read

    def __getitem__(self, index: Any) -> Any:
        return self.read(index)


def is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and type(value) in (pandas.DataFrame, pandas.Series)


def is_arrow_dataset(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("datasets.arrow_dataset", "Dataset")


def of_frame(frame: Any, path: list[tuple[str, Any]]) -> Rows | None:
    """None if the steps before the index, such as `("item", "text"), ("attribute", "iloc")`, lead to no row."""
    steps: list[Callable[[Any], Any]] = []
    if path and frame.ndim == 2 and (path[0][0] == "item" or not hasattr(type(frame), path[0][1])):
        if not isinstance(path[0][1], str | int) or path[0][1] not in frame.columns:
            return None
        steps, path = [operator.itemgetter(path[0][1])], path[1:]
    if len(path) == 1 and path[0][0] == "attribute" and path[0][1] in _INDEXERS:
        steps.append(operator.attrgetter(_INDEXERS[path[0][1]]))
    elif path or (frame.ndim == 2 and not steps):
        return None

    def read(index: Any) -> Any:
        row = functools.reduce(lambda found, step: step(found), steps, frame)[index]
        if not is_frame(row):
            return [row, str(getattr(row, "dtype", ""))]
        cells = row.values.tolist() if row.ndim == 2 else list(row.values)
        return [cells, [axis.tolist() for axis in row.axes], getattr(row, "name", None), str(row.dtypes)]

    return Rows(read)


def of_arrow_dataset(dataset: Any) -> Rows:
    """As they are stored: no audio is decoded, and no transform runs."""
    stored = dataset.with_format("arrow")
    return Rows(lambda index: stored[index].to_pylist())
