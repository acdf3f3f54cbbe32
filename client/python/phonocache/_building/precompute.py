"""Fills a memoized function's dataset. Each call stores its own value, so that other jobs can share the work."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _native
from .._errors import CacheError, FullError, InvalidValueError, is_refusal
from .._log import log
from .._memoize import Memoized
from .host import Failures, Host, device_list
from .job import Job, name_of
from .progress import Progress
from .rounds import Planned, Rounds
from .starting import UnsendableError
from .storing import UnkeptError, call_and_confirm
from .wording import explain


def _run_here(memoized: Memoized[..., Any], items: Iterable[Any], bar: Progress) -> Failures:
    failures = Failures(memoized._settings.name)
    for number, item in enumerate(items):
        try:
            call_and_confirm(memoized, item)
        except UnkeptError as unkept:
            raise (FullError if unkept.is_full else CacheError)(str(unkept)) from None
        except Exception as error:
            if is_refusal(error):
                raise
            failures.causes[_label(number, item)] = explain(error)
            failures.first = failures.first or error
        bar.advance(number + 1, number + 1)
    return failures


def _label(number: int, item: object) -> str:
    return f"item {number}" + (f", {os.fspath(item)[:200]!r}" if isinstance(item, str | os.PathLike) else "")


def _plan(items: Iterable[Any], rounds: Rounds, *_: object) -> Iterator[bool]:
    for number, item in enumerate(items):
        yield rounds.add(Planned(_label(number, item), source=_native.digest(b"%d" % number), payload=[item]))


def _as_raised(error: InvalidValueError) -> Exception:
    """An instance of the class of the function's own exception too, so that a caller can catch either."""
    first, message = error.__cause__, str(error)
    members = {"__str__": lambda _: message, "__reduce__": lambda _: (InvalidValueError, (message,))}
    with contextlib.suppress(TypeError):  # Not all classes can be joined.
        kind: Any = type(
            "InvalidValueError", (type(first), InvalidValueError), {**members, "__module__": "phonocache"}
        )
        both: Exception = kind.__new__(kind, *getattr(first, "args", ()))
        vars(both).update(vars(first), **vars(error))
        both.__cause__ = first
        return both
    return error


def precompute(
    memoized: Memoized[..., Any],
    items: Iterable[Any],
    jobs: int | None,
    devices: object,
    skip_bad: bool,
    progress: bool,
) -> None:
    if jobs is None and devices is None:
        jobs = len(os.sched_getaffinity(0))
    if jobs is not None and jobs < 1:
        raise InvalidValueError(f"jobs must be at least 1, not {jobs}")
    dataset = memoized.dataset
    dataset.cache._ping()  # Without a daemon, all the work would be thrown away.
    bar = Progress(dataset.name, items, progress)
    first = list(itertools.islice(items := iter(items), 1))
    items = itertools.chain(first, items)
    with bar, contextlib.ExitStack() as stack:
        job = Job(memoized, name_of(memoized), cache=dataset.cache, stores_itself=True)
        host = None
        try:
            if first and (jobs != 1 or devices is not None):
                host = Host(dataset.name, job, functools.partial(_plan, items), bar, stack)
        except UnsendableError as error:
            if devices is not None:
                raise
            log(f"computing in this process alone: {error}")
        if host:
            host.run({"python": job.name, "jobs": jobs, "devices": device_list(devices), "row_timeout": 1e6})
        failures = host.failures if host else _run_here(memoized, items, bar)
    len(memoized.dataset)  # waits until the results are synced
    try:
        failures.conclude(skip_bad)
    except InvalidValueError as error:
        raise (_as_raised(error) if failures.first else error) from failures.first
