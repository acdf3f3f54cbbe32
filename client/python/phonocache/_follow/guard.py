"""Stands between one function and its records. The library checks those; here values are computed with their traces."""

import contextlib
import dataclasses
import functools
import json
import os
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from .. import _native
from .._connection import Connection
from .._dataset import Dataset
from .._errors import CacheError
from .._log import log
from .._sources import Resolved, files_changed
from . import checks
from .copies import copied
from .evidence import Evidence, digest
from .refuse import draws, retraction
from .refuse.repeatable import Watch
from .trace import tensor_use, tracing, watching
from .trace.inputs import Call, Digests, Inputs
from .trace.lineage import record_name
from .trace.tracing import CODE

# A query as the library names it: its index, its key, and the files that its source stands for.
Query = tuple[int, str, list[tuple[Any, bytes]] | None]
Result = tuple[Any, Digests | None]  # a value and its inputs; None if it is not to be stored

_process = [os.getpid()]  # to ask each time would cost a miss a system call
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))
_log_once = functools.cache(log)


class Request(NamedTuple):
    """The arguments of `Checker.get`."""

    dataset: Dataset
    keys: Iterable[str]
    sources: Iterable[object] | None
    rows: list[int] | None  # None leaves them unchecked
    compute: Callable[[list[Query]], Iterable[Result | Exception]]
    again: Callable[[Query], Any]
    inherit: Callable[[Query, Digests], None] | None  # is told each record's trace


@dataclasses.dataclass
class Code:
    """A trace names code as "NAME|3 17|row": the name of a `compute`, the numbers of the tensors that do not count, and
    the globals that do not, as they differ from call to call.
    """

    evidence: Evidence
    name: str = ""
    is_other: Callable[[str], bool] = bool
    rebound: frozenset[str] = frozenset()
    follow: Callable[[frozenset[str]], Evidence] | None = None  # anew, with other globals left out

    def __post_init__(self) -> None:
        self.names: dict[frozenset[str], str] = {}
        self.digests: dict[str, int] = {}

    def name_without(self, unused: Collection[str]) -> str:
        if (unused := frozenset(unused)) not in self.names:
            numbers = [str(i) for i, label in enumerate(sorted(self.evidence.tensors)) if label in unused]
            parts = self.name, " ".join(numbers), " ".join(sorted(self.rebound))
            self.names[unused] = "|".join(parts).rstrip("|")
        return self.names[unused]

    def left_out(self, name: str, evidence: Evidence | None = None) -> set[str]:
        numbers = f"{name}|".split("|")[1].split()
        return {
            label for i, label in enumerate(sorted((evidence or self.evidence).tensors)) if str(i) in numbers
        }

    def digest(self, name: str) -> int | None:
        """None for another function's name."""
        function, _, listed, *_ = f"{name}||".split("|")
        if self.is_other(function):
            return None
        if self.follow and (rebound := frozenset(listed.split())) != self.rebound:
            evidence = self.follow(rebound)
            return int(evidence.code_hash(self.left_out(name, evidence)), 16)
        if name not in self.digests:
            self.digests[name] = int(self.evidence.code_hash(self.left_out(name)), 16)
        return self.digests[name]

    def stamp(self, unused: Collection[str]) -> Digests:
        """Its entry in a trace."""
        name = self.name_without(unused)
        return {CODE + name: self.digest(name) or 0}

    def facts(self, unused: Collection[str]) -> dict[str, str]:
        name = self.name_without(unused)
        return {"code_name": name, "code": f"{self.digest(name):016x}"}


class Guard:
    """One function as one walk has found it. `OwnVariant` and `NamedVariant` add where its records are.

    1. `code` and `evidence` are never replaced. Once `is_current` is false, the guard's owner makes a new one.
    2. `checker` has `facts()` as they were at the last `renew_checker`.
    3. `running` has an entry for each computation that is under way. What the probes see change in that time is the
       function's own doing, and is accepted.
    4. A thread is in `checking` while it repeats a call for a spot check. If the function then calls itself,
       that call goes past the cache, to `get_unstored`.
    """

    is_chosen = False  # whether the function chooses its variant, as against the user

    def __init__(self, cache: Connection, name: str, code: Code, allow_random: bool) -> None:
        watching.install()
        self.cache, self.name, self.code, self.evidence = cache, name, code, code.evidence
        self.use = tensor_use.TensorUse(self.evidence)
        self.inputs = Inputs(cache, self.evidence, self.use)
        self.watch, self.socket = Watch(name, self.evidence, allow_random), cache.socket
        self.running: list[int] = []  # each entry is the process, as a fork copies those of other threads
        self.checking: dict[tuple[int, int], dict[int, Any]] = {}  # with the function's calls to itself
        self.untraced: str | None = None  # in hex, the trace that a record without one is taken to have
        self.requested_checks = checks.requested_checks(bool(self.evidence.hidden))
        self.renew_checker()
        if hidden := ", ".join(sorted(self.evidence.hidden)):
            advice = (
                "; to spare that, describe it in depends=, and name it in ignore=" if self.is_chosen else ""
            )
            _log_once(
                f"dataset {name!r}: the state of {hidden} cannot be read, so it counts by the code that makes it, "
                f"and each process computes its first hits again{advice}"
            )

    def facts(self) -> dict[str, Any]:
        """As `struct function` in following.h."""
        evidence = self.evidence
        return {
            **self.code.facts(self.use.unused),
            "foundation": digest(sorted(evidence.foundation.items())),
            "labels": evidence.all_labels(self.use.unused),
            "chosen": self.is_chosen,
            **({"untraced": self.untraced} if self.untraced else {}),
        }

    def renew_checker(self) -> None:
        facts, probes = json.dumps(self.facts()), self.evidence.probes.lists
        self.checker = _native.Checker(
            self.cache, facts, self.inputs.project, self.code.digest, probes, self.requested_checks
        )

    def is_current(self) -> bool:
        # While the function runs, as in recursion, what it changes itself does not count.
        if self.running and _process[0] in self.running:
            self.evidence.probes.accept_own_changes()
        return not self.evidence.probes.changed()

    # Computing

    def result(self, value: Any, call: Call, inputs: Digests) -> Result:
        # A value from a file that changed meanwhile belongs to neither its old contents nor its new.
        if type(call.source) is Resolved and files_changed(self.cache, call.source.files):
            return value, None
        return value, self.stamped(inputs)

    def stamped(self, inputs: Digests) -> Digests:
        return {**self.code.stamp(self.use.unused), **inputs} if self.evidence.parameters else inputs

    def observe(self, run: Callable[[], Any]) -> tuple[Any, tracing.Trace]:
        self.running.append(process := _process[0])
        try:
            return self.inputs.observe(run)
        finally:
            self.running.remove(process)
            self.evidence.probes.accept_own_changes()

    def compute(self, call: Call) -> Result:
        given = self.inputs.look_at_arguments(call)
        value, trace = self.observe(functools.partial(self.watch.run, call.run))
        return self.result(value, call, self.inputs.of_trace(trace, call, given))

    def again(self, run: Callable[[], Any]) -> Any:
        """For a spot check, which must leave no mark."""
        self.checking[thread := this_thread()] = {}
        try:
            with draws.kept():
                return self.observe(copied(run))[0]
        finally:
            self.checking.pop(thread, None)

    # Reading

    def trace_forwarder(self, dataset: Dataset | None) -> Callable[[Query, Digests], None] | None:
        """Inside another computation, that one comes to rest on what these records were computed from."""
        if not tracing.follows_records():
            return None

        def inherit(query: Query, trace: Digests) -> None:
            _, key, files = query
            code = next((name[1:] for name in trace if name[0] == CODE), "")
            tensor_use.note_hit(self.evidence, self.code.left_out(code))
            self.inputs.pass_on(trace, files or [])
            # A put may replace the record. A recursion would list all of its own.
            if dataset is not None and not tracing.is_inside(self.inputs.reach):
                with contextlib.suppress(CacheError):
                    if value := int(_native.digests_of_values(dataset, [key])[0]):
                        tracing.inherit({tracing.RECORD + record_name(dataset, key): value})

        return inherit

    def request(self, dataset: Dataset, call: Call) -> Request:
        return Request(
            dataset,
            (call.key,),
            [call.source],
            [call.row],
            lambda _: (self.compute(call),),
            lambda _: self.again(call.run),
            self.trace_forwarder(dataset),
        )

    def retractable(self, request: Request) -> Request:
        """The same request. What it stores is dropped again if the function turns out to be random."""
        if self.watch.is_allowed:
            return request
        stored = retraction.stored_by(self.socket, request.dataset, self.code.name)
        return request._replace(compute=functools.partial(stored.noting, request.dataset, request.compute))

    def get_unstored(self, memo: dict[int, Any], call: Call) -> Any:
        name = call.digest(self.cache)
        return memo[name] if name in memo else memo.setdefault(name, call.run())


def this_thread() -> tuple[int, int]:
    return _process[0], threading.get_ident()
