"""Runs the builder inside this process. client/python/native/hosting.c calls the methods of `Host`."""

import contextlib
import dataclasses
import functools
import json
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from .. import _native
from .._channel import Channel, Signature
from .._errors import CacheError, InvalidValueError
from .._log import log
from . import starting
from .job import Job
from .progress import Progress
from .rounds import Rounds
from .wording import in_python, listing_by_cause

_READING_SECONDS = 0.001

# Gives `Rounds.steps`, from the first worker's greeting and the shard's index and count.
Reader = Callable[[Rounds, Signature, tuple[int, int]], Iterator[bool]]


@dataclasses.dataclass
class Failures:
    name: str
    causes: dict[str, str] = dataclasses.field(default_factory=dict)
    first: BaseException | None = None  # that the function has raised

    def listed(self) -> str:
        return listing_by_cause(self.causes)

    def conclude(self, skip_bad: bool) -> None:
        rows = "row" if len(self.causes) == 1 else "rows"
        count = f"dataset {self.name!r}: {len(self.causes)} bad {rows}"
        if self.causes and skip_bad:
            log(f"{count} left out:{self.listed()}")
        elif self.causes:
            raise self.error(
                f"{count}; the others are stored. Fix these, or pass skip_bad=True:{self.listed()}"
            )

    def error(self, message: str) -> InvalidValueError:
        error = InvalidValueError(message)
        error.rejected, error.__cause__ = self.causes, self.first  # type: ignore[attr-defined]
        return error


class Question(NamedTuple):
    """From `phonocache verify --recompute`, which runs a script up to the build in question."""

    channel: Channel
    text: str  # as `asked` in builder.h
    differing: dict[str, str]

    def answer(self, recomputed: int) -> NoReturn:
        """Whatever the script would do after the build is left undone."""
        sys.stdout.flush()
        self.channel.send({"recomputed": recomputed, "differing": self.differing})
        os._exit(0)


@functools.cache
def pending_question() -> Question | None:
    if not os.environ.pop("PHONOCACHE_RECOMPUTE", None):
        return None
    channel = Channel()
    return Question(channel, next(iter(channel)).decode(), {})


class Summary(NamedTuple):
    config: str
    computed: int
    unchanged: int
    repeated: int
    pruned: int
    reasons: dict[str, int]
    tag: str | None
    head: str | None
    handed: bytes  # by a task


class Host:
    def __init__(
        self,
        name: str,
        job: Job,
        reader: Reader,
        progress: Progress,
        stack: contextlib.ExitStack,
        residents: list[starting.Resident] | None = None,
    ) -> None:
        self.name, self.job, self.reader, self.progress = name, job, reader, progress
        assert job.cache
        self.rounds = Rounds(job.cache, stack)
        job.spools = self.rounds.spools
        self.starter = starting.Starter(job, stack, residents)
        if self.starter.sent is not None:
            self.rounds.dumps = starting.dumps
        self.failures = Failures(name)
        self.said: set[str] = set()
        self.summary: Summary

    def run(self, options: "_native.BuildOptions", depends: Iterable[object] = ()) -> None:
        assert self.job.cache
        try:
            _native.build(self.job.cache, self.name, options, tuple(depends), self)
        except CacheError as error:
            if error is self.rounds.error:
                raise
            raise type(error)(in_python(str(error)) + self.failures.listed()) from self.failures.first

    def start_worker(self, threads: int) -> tuple[int, int, bool]:
        return *self.starter.start(threads), self.starter.residents is not None

    def read_round(self, hello: str, index: int, count: int) -> tuple[_native.Round, bool]:
        if self.rounds.number == 0:
            self.rounds.steps = self.reader(self.rounds, json.loads(hello), (index, count))
        return self.rounds.take()

    def read_ahead(self) -> bool:
        return self.rounds.read(_READING_SECONDS)

    def say(self, line: str) -> None:
        if line not in self.said:
            self.said.add(line)
            log(in_python(line).removeprefix("phonocache: ").removeprefix("warning: "))

    def advance(self, settled: int, computed: int, total: int) -> None:
        self.progress.advance(settled, computed, total)

    def reject(self, row: int, key: str, cause: str, raised: str) -> None:
        self.failures.causes.setdefault(key or f"row {row}", in_python(cause))
        if raised and self.failures.first is None:
            with contextlib.suppress(Exception):  # Not every exception can be made again.
                self.failures.first = pickle.loads(bytes.fromhex(raised))

    def summarize(self, rows: int, summary: "_native._Summary") -> None:
        self.summary = Summary(*summary)
        total = max(rows, self.progress.total or 0)
        self.advance(total, self.summary.computed, total)

    def note_difference(self, key: str, how: str) -> None:
        if question := pending_question():
            question.differing[key] = how

    def answer(self, recomputed: int) -> None:
        if question := pending_question():
            question.answer(recomputed)


def device_list(devices: object) -> str | None:
    """As the command takes them."""
    if devices is None or isinstance(devices, str):
        return devices and devices.replace("cuda:", "")
    if isinstance(devices, int) and devices < 1:
        raise InvalidValueError(f"devices={devices} is a number of GPUs; for that one GPU, pass [{devices}]")
    each: Any = range(devices) if isinstance(devices, int) else devices
    return ",".join(str(device).removeprefix("cuda:") for device in each)
