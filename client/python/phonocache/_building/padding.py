"""Whether a row's value depends on the rows that share its batch."""

import os
from typing import Any

from .._follow import checks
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


def warn(name: str, key: str, alone: Any, batched: Any) -> bool:
    distance = checks.distance(alone, batched)
    if distance <= _TOLERANCE:
        return False
    how = "in its shape or its integers" if distance == float("inf") else f"by {distance:.2g} (relative L2)"
    log(
        f"dataset {name!r}: the value of {key!r} in a batch differs {how} from the one that it gets alone, most likely "
        "through padding; mask the padding and cut it off each value, or flush the dataset and use a batch size of 1"
    )
    return True
