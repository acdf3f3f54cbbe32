"""A build's progress bar. It is for a terminal or a notebook, and appears once a row has been computed."""

import contextlib
import logging
import sys
from collections.abc import Sized
from typing import Any

from .corpora import is_a


def count(rows: Any) -> int | None:
    """Only where that is free. A lazy CutSet would be read to its end."""
    if is_a(rows, "pyarrow.parquet", "ParquetFile"):
        return int(rows.metadata.num_rows)
    if isinstance(rows, Sized) and not isinstance(rows, str) and not getattr(rows, "is_lazy", False):
        with contextlib.suppress(Exception):  # Many a stream has a __len__ that only raises.
            return len(rows)
    return None


class Progress(contextlib.AbstractContextManager["Progress"]):
    def __init__(self, name: str, rows: Any, is_wanted: bool) -> None:
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.name, self.is_shown = name, is_wanted and is_watched
        self.total = count(rows) if self.is_shown else None
        self.bar: Any = None

    def advance(self, settled: int, computed: int, total: int = 0) -> None:
        self.total = total or self.total
        if self.bar is None and computed and self.is_shown:
            from tqdm.auto import tqdm

            self.bar = tqdm(total=self.total, desc=self.name, initial=settled, unit="row")
            logging.getLogger("phonocache").addFilter(self.make_way)
        if self.bar is not None:
            self.bar.total = self.total
            self.bar.update(settled - self.bar.n)

    def make_way(self, _: logging.LogRecord) -> bool:
        """A warning starts on an empty line, and the bar comes back below it."""
        self.bar.clear()
        return True

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            logging.getLogger("phonocache").removeFilter(self.make_way)
            self.bar.close()
