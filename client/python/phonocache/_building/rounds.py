"""Reads a host's rows a round at a time, and keeps what the workers need of them in two files by turns.

A third file has the witnesses, which outlast their round.
"""

import contextlib
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import CacheError
from .rows import Planned
from .wording import explain

# Rounds start small, so that the workers soon have something to do, and double up to these.
_MOST_ROWS, _MOST_BYTES, _DOUBLINGS = 1 << 17, 2 << 30, 5

Entry = tuple[
    bytes, bytes, bytes, bytes, float, str | None, list[tuple[bytes, bytes]], bytes, bool
]  # as add_rows() in hosting.c takes it


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def scratch_file(stack: contextlib.ExitStack) -> int:
    """The descriptor of a file without a name. /tmp is often small, or in memory."""
    usable = (each for each in (os.environ.get("TMPDIR", ""), "/var/tmp") if os.access(each, os.W_OK))
    folder = next(usable, None)
    return stack.enter_context(tempfile.TemporaryFile(dir=folder)).fileno()


class Rounds:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.spools = scratch_file(stack), scratch_file(stack), scratch_file(stack)
        self.rows: Iterator[Planned] = iter(())
        self.dumps: Callable[[Any], bytes] = _dumps
        self.number = self.size = 0
        self.entries: list[Entry] = []
        self.is_last = self.has_good_row = False
        self.error: Exception | None = None  # of the rows' iterator, to raise once those before it are stored

    def is_full(self) -> bool:
        shift = max(_DOUBLINGS - self.number, 0)
        is_large = len(self.entries) >= _MOST_ROWS >> shift or self.size >= _MOST_BYTES >> shift
        return self.is_last or self.error is not None or (is_large and self.has_good_row)

    def add(self, row: Planned) -> None:
        request, problem = b"", row.problem
        try:
            data = b"" if row.payload is None else self.dumps(row.payload)
        except Exception as error:
            data, problem = b"", f"it cannot be sent to a worker: {explain(error)}"
        if data:
            number = 2 if row.is_witness else self.number % 2
            spool = self.spools[number]
            at = os.fstat(spool).st_size if row.is_witness else self.size
            if at == 0:
                os.ftruncate(spool, 0)
            request = b"[%d,%d,%d]" % (number, at, len(data))
            self.size += 0 if row.is_witness else len(data)
            try:
                while data:
                    written = os.pwrite(spool, data, at)
                    data, at = data[written:], at + written
            except OSError as error:
                raise CacheError(
                    f"cannot use the build's temporary file (TMPDIR chooses its place): {error.strerror}"
                ) from None
        self.has_good_row |= problem is None and not row.is_witness
        problem = problem and problem.encode(errors="backslashreplace").decode().replace("\0", "")
        files = [(os.fsencode(path), digest) for path, digest in row.files]
        self.entries.append(
            (
                _utf8(row.key),
                _utf8(row.text),
                request,
                row.source,
                row.length,
                problem,
                files,
                _utf8(row.inputs),
                row.is_witness,
            )
        )

    def read(self, seconds: float) -> bool:
        """False once the round is full."""
        until = time.monotonic() + seconds
        try:
            while not self.is_full() and time.monotonic() < until:
                self.add(next(self.rows))
        except StopIteration:
            self.is_last = True
        except Exception as error:
            self.error = error
        return not self.is_full()

    def take(self) -> tuple[list[Entry], bool]:
        self.read(float("inf"))
        if self.error and not (self.entries and self.has_good_row):
            raise self.error
        entries, self.entries = self.entries, []
        self.number, self.size = self.number + 1, 0
        return entries, self.is_last


def _dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError):  # a class that was defined in a function
        import cloudpickle

        data: bytes = cloudpickle.dumps(value)
        return data
