"""Fills a memoized function's dataset in parallel."""

import itertools
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sized
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from typing import Any

from tqdm.auto import tqdm

from ._dataset import Dataset
from ._errors import InvalidValueError

_CHUNK_SECONDS = 0.1

_function: Callable[..., Any]


def _start_worker(function: Callable[..., Any]) -> None:
    global _function
    _function = function
    if torch := sys.modules.get("torch"):
        # As in a DataLoader's workers: the parent's thread pool does not survive a fork.
        torch.set_num_threads(1)


def _call(function: Callable[..., Any], item: Any, is_argument: bool) -> None:
    if not is_argument and isinstance(item, Mapping):
        function(**item)
    elif not is_argument and isinstance(item, tuple | list):
        function(*item)
    else:
        function(item)


def _run_chunk(items: list[Any], is_argument: bool) -> tuple[int, float]:
    start = time.perf_counter()
    for item in items:
        _call(_function, item, is_argument)
    return len(items), time.perf_counter() - start


def _run_in_processes(
    function: Callable[..., Any], items: Iterable[Any], is_argument: bool, jobs: int, bar: Any
) -> None:
    # A fork needs no pickling, so closures work; but a forked child cannot use CUDA.
    torch = sys.modules.get("torch")
    context = multiprocessing.get_context("spawn" if torch and torch.cuda.is_initialized() else "fork")
    remaining, chunk_size = iter(items), 1
    running: set[Future[tuple[int, float]]] = set()
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (function,))
    try:
        while True:
            while len(running) < 2 * jobs and (chunk := list(itertools.islice(remaining, chunk_size))):
                running.add(pool.submit(_run_chunk, chunk, is_argument))
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for count, seconds in map(Future.result, done):
                bar.update(count)
                # Quick hits may give way to slow misses at any item, so chunks stay small.
                chunk_size = min(2 * chunk_size, 32) if seconds < _CHUNK_SECONDS else 1
    finally:
        pool.shutdown(cancel_futures=True)


def precompute(
    function: Callable[..., Any],
    dataset: Dataset,
    items: Iterable[Any],
    is_argument: bool,
    jobs: int | None,
    progress: bool,
) -> None:
    jobs = len(os.sched_getaffinity(0)) if jobs is None else jobs
    if jobs < 1:
        raise InvalidValueError(f"jobs must be at least 1, not {jobs}")
    dataset.cache._ping()  # Without a daemon, all the work would be thrown away.
    total = len(items) if isinstance(items, Sized) else None
    with tqdm(
        total=total, desc=dataset.name, disable=not progress, mininterval=0.1 if sys.stderr.isatty() else 10
    ) as bar:
        if jobs == 1:
            for item in items:
                _call(function, item, is_argument)
                bar.update()
        else:
            _run_in_processes(function, items, is_argument, jobs, bar)
    len(dataset)  # waits until the results are synced
