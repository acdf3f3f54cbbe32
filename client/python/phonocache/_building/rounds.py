"""Reads a host's rows a round at a time. What the workers need of a row goes to the builder if it is a few texts and
numbers, and otherwise into two files by turns.

A third file has the witnesses, which outlast their round.
"""

import contextlib
import itertools
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._errors import CacheError
from .wording import explain, verbatim

# Rounds start small, so that the workers soon have something to do, and double up to these.
_MOST_ROWS, _MOST_BYTES, _DOUBLINGS = 1 << 17, 2 << 30, 5
_MOST_IN_MEMORY = 32 << 20


class Planned(NamedTuple):
    key: str
    text: str = ""
    source: bytes = b""
    length: float = 0
    problem: str | None = None
    payload: Any = None  # for the worker; None if no worker is to get the row
    files: Sequence[tuple[Any, bytes]] = ()  # with a digest for each that the source stands for
    inputs: str = ""  # what the source is the digest of, if that is more than one file


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def scratch_file(stack: contextlib.ExitStack) -> int:
    """The descriptor of a temporary file without a name."""
    fd = _native.scratch_file()
    stack.callback(os.close, fd)
    return fd


class Rounds:
    def __init__(self, cache: _native.Cache, stack: contextlib.ExitStack) -> None:
        self.spools = scratch_file(stack), scratch_file(stack), scratch_file(stack)
        self.rows = _native.Round(cache)
        self.steps: Iterator[bool] = iter(())  # each adds one row, and says whether that is good
        self.dumps: Callable[[Any], bytes] = _dumps
        self.number = self.count = self.size = 0
        self.is_last = self.has_good_row = False
        self.error: Exception | None = None  # of the rows' iterator, to raise once those before it are stored

    def spool(self, data: bytes, is_witness: bool) -> bytes:
        """Gives its place."""
        number = 2 if is_witness else self.number % 2
        spool = self.spools[number]
        at = os.fstat(spool).st_size if is_witness else self.size
        if at == 0:
            os.ftruncate(spool, 0)
        place = b"[%d,%d,%d]" % (number, at, len(data))
        self.size += 0 if is_witness else len(data)
        try:
            while data:
                written = os.pwrite(spool, data, at)
                data, at = data[written:], at + written
        except OSError as error:
            raise CacheError(
                f"cannot use the build's temporary file (TMPDIR chooses its place): {error.strerror}"
            ) from None
        return place

    def add(self, row: Planned, is_witness: bool = False) -> bool:
        """False for a bad row. host.h explains the witnesses."""
        problem = row.problem
        try:
            data = b"" if row.payload is None else self.dumps(row.payload)
        except Exception as error:
            data, problem = b"", f"it cannot be sent to a worker: {explain(error)}"
        self.rows.add(
            utf8(row.key),
            utf8(row.text),
            data and self.spool(data, is_witness),
            row.source,
            row.length,
            verbatim(problem).encode().replace(b"\0", b"") if problem else b"",
            [(os.fsencode(path), digest) for path, digest in row.files],
            utf8(row.inputs),
            is_witness,
        )
        return problem is None

    def room(self) -> int:
        """In rows. A round is not full before it has a good one."""
        shift = max(_DOUBLINGS - self.number, 0)
        if self.is_last or self.error:
            return 0
        is_large = self.size >= _MOST_BYTES >> shift or self.rows.size() >= _MOST_IN_MEMORY
        return max(0 if is_large else (_MOST_ROWS >> shift) - self.count, not self.has_good_row)

    def read(self, seconds: float) -> bool:
        """False once the round is full."""
        until, now = time.monotonic() + seconds, time.monotonic
        try:
            while room := min(self.room(), 256):
                count, size = self.count, self.size
                for is_good in itertools.islice(self.steps, room):
                    self.count += 1
                    self.has_good_row |= is_good
                    if now() > until:
                        return True
                    if self.size != size:
                        break
                else:
                    self.is_last = self.count - count < room
        except Exception as error:
            self.error = error
        return False

    def take(self) -> tuple[_native.Round, bool]:
        self.read(float("inf"))
        if self.error and not (self.count and self.has_good_row):
            raise self.error
        self.number, self.count, self.size = self.number + 1, 0, 0
        return self.rows, self.is_last


def _dumps(value: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError):  # a class that was defined in a function
        import cloudpickle

        data: bytes = cloudpickle.dumps(value)
        return data
