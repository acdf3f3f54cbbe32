"""A build's progress bar."""

from typing import Any

from .._dataset import Dataset
from .corpora import is_a


def count(rows: Any) -> int | None:
    """Only where that is free. A lazy CutSet would be read to its end."""
    is_known = isinstance(rows, list | tuple | range | set | Dataset) or is_a(rows, "datasets", "Dataset")
    return len(rows) if is_known else None
