"""Whether a row's value depends on the rows that share its batch."""

import math
import os
import sys
from typing import Any

import numpy as np

from .._hooks import log
from .calling import Columns

# Half precision alone moves a model's output by up to a few thousandths.
_TOLERANCE = 1e-2


def _size(value: Any) -> float:
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):
        return os.path.getsize(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, str | bytes | list):
        return len(value)
    if isinstance(value, int | float):
        return value
    return getattr(value, "nbytes", None) or getattr(value, "num_samples", None) or 0


def share(rows: list[Columns]) -> float:
    """About how much of the shortest row would be padding."""
    sizes = list(map(_size, rows))
    return 1 - min(sizes) / max(sizes) if min(sizes) >= 0 and max(sizes) > 0 else 0


def choose(rows: list[Columns]) -> list[int]:
    """The shortest row, which gets the most padding, and a middling one."""
    order = sorted(range(len(rows)), key=lambda i: (_size(rows[i]), -i))
    return [order[0], order[len(order) // 2]]


def _numbers(value: Any) -> Any:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).resolve_conj().numpy()
    return np.asarray(value)


def _distance(first: Any, second: Any) -> float:
    """The largest relative L2 distance between their floats. Infinity if anything else differs."""
    if isinstance(first, dict) and isinstance(second, dict):
        if first.keys() != second.keys():
            return math.inf
        return max((_distance(first[key], second[key]) for key in first), default=0)
    if isinstance(first, list | tuple) and type(first) is type(second):
        if first and all(type(item) is float for item in [*first, *second]):
            return _distance(np.array(first), np.array(second))
        each = (_distance(*pair) for pair in zip(first, second, strict=True))
        return max(each, default=0) if len(first) == len(second) else math.inf
    if type(first) is not type(second) and not (hasattr(first, "dtype") and hasattr(second, "dtype")):
        return math.inf
    if not hasattr(first, "dtype") and not isinstance(first, float | complex):
        return 0 if first == second else math.inf
    a, b = _numbers(first), _numbers(second)
    dtypes = {str(getattr(value, "dtype", "")).lstrip("<>") for value in (first, second)}
    if a.shape != b.shape or len(dtypes) > 1:
        return math.inf
    if a.dtype.kind not in "fc":
        return 0 if np.array_equal(a, b) else math.inf
    finite = np.isfinite(a)
    wide = a[finite].astype(np.result_type(a.dtype, np.float64))
    gap, size = float(np.linalg.norm(wide - b[finite])), float(np.linalg.norm(wide))
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True) or math.isnan(gap) or (gap and not size):
        return math.inf
    return gap and gap / size


def warn(name: str, key: str, alone: Any, batched: Any) -> bool:
    distance = _distance(alone, batched)
    if distance <= _TOLERANCE:
        return False
    how = "in its shape or its integers" if distance == float("inf") else f"by {distance:.2g} (relative L2)"
    log(
        f"dataset {name!r}: the value of {key!r} in a batch differs {how} from the one that it gets alone, most likely "
        "through padding; mask the padding and cut it off each value, or flush the dataset and use a batch size of 1"
    )
    return True
