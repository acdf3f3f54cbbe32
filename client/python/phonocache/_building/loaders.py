"""The threads that load rows ahead of a build's function."""

import concurrent.futures
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Threads that load rows quicker than this spend more on taking the GIL from each other than they gain.
_QUICK_SECONDS = 0.0005
_TELLING_ROWS = 256


class Loaders(Generic[T]):
    """Once rows turn out to be quick, one thread takes them. If they get slower, all do again, and for good."""

    def __init__(self, threads: int) -> None:
        self.threads, self.all = threads, concurrent.futures.ThreadPoolExecutor(threads)
        self.one = concurrent.futures.ThreadPoolExecutor(1)
        self.is_narrow = self.is_settled = False
        self.rows, self.seconds, self.working = 0, 0.0, 0.0  # since the last choice; the last is CPU time

    def run(self, load: Callable[[T], T], rows: list[T], is_narrow: bool) -> list[T]:
        began, worked = time.monotonic(), time.thread_time()
        loaded = list(map(load, rows))
        if is_narrow == self.is_narrow:
            seconds, working = time.monotonic() - began, time.thread_time() - worked
            self.rows, self.seconds, self.working = (
                self.rows + len(rows),
                self.seconds + seconds,
                self.working + working,
            )
        return loaded

    def reconsider(self) -> None:
        if self.rows < _TELLING_ROWS:
            return
        sharing = 1 if self.is_narrow else self.threads
        is_quick = max(self.seconds / sharing, self.working) < self.rows * _QUICK_SECONDS
        self.rows, self.seconds, self.working = 0, 0.0, 0.0
        self.is_settled |= self.is_narrow and not is_quick
        self.is_narrow = is_quick and not self.is_settled

    def submit(self, load: Callable[[T], T], rows: list[T]) -> "list[concurrent.futures.Future[list[T]]]":
        self.reconsider()
        pool, parts = (self.one, 1) if self.is_narrow else (self.all, self.threads)
        size = max(-(-len(rows) // parts), 1)
        return [
            pool.submit(self.run, load, rows[start : start + size], self.is_narrow)
            for start in range(0, len(rows), size)
        ]
