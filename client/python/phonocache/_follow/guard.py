"""Stands between one function and its records. The library checks those; here values are computed with their traces."""

import contextlib
import dataclasses
import functools
import json
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._batching import values_for
from .._errors import CacheError
from .._sources import Resolved, files_changed
from . import checks, draws, retraction, start, tensor_use, tracing, watching
from .copies import copied
from .evidence import Evidence, digest
from .inputs import Call, Digests, Inputs, share_out
from .lineage import record_name
from .many import Many
from .repeatable import Watch
from .tracing import CODE

if TYPE_CHECKING:
    from .._cache import Cache
    from .._dataset import Dataset
    from .migration.past import Past

# A query as the library names it: its index, its key, and the files that its source stands for.
Query = tuple[int, str, list[tuple[Any, bytes]] | None]
Result = tuple[Any, Digests | None]  # a value and its inputs; None if it is not to be stored

_process = [os.getpid()]  # to ask each time would cost a miss a system call
os.register_at_fork(after_in_child=lambda: _process.__setitem__(0, os.getpid()))


class Request(NamedTuple):
    """The arguments of `Checker.get`."""

    dataset: "Dataset"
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
        self.known: dict[str, int] = {}

    def name_without(self, unused: Collection[str]) -> str:
        numbers = [str(i) for i, label in enumerate(sorted(self.evidence.tensors)) if label in unused]
        return f"{self.name}|{' '.join(numbers)}|{' '.join(sorted(self.rebound))}".rstrip("|")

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
            return int(evidence.firm_without(self.left_out(name, evidence)), 16)
        if name not in self.known:
            self.known[name] = int(self.evidence.firm_without(self.left_out(name)), 16)
        return self.known[name]

    def facts(self, unused: Collection[str]) -> dict[str, str]:
        name = self.name_without(unused)
        return {"code_name": name, "code": f"{self.digest(name):016x}"}


class _Itself:
    """Among the rows, for code that does more with its index than to look them up."""

    def __getitem__(self, index: object) -> object:
        return index


class Guard:
    is_chosen = False
    marked: tuple[object, Digests] = None, {}  # what `of_batch` has last made, and for what
    past: "Past | None" = None  # for a variant that may have records of an earlier release
    untraced: Mapping[str, str] = {}  # a fact with the trace of those

    def __init__(self, cache: "Cache", name: str, code: Code, allow_random: bool) -> None:
        watching.install()
        self.cache, self.name, self.code, self.evidence = cache, name, code, code.evidence
        self.use = tensor_use.TensorUse(self.evidence)
        self.inputs = Inputs(cache, self.evidence, self.use)
        self.watch, self.socket = Watch(name, self.evidence, allow_random), cache.socket
        self.many = Many(self.watch)
        self.running: list[int] = []  # the process of each computation; a fork copies those of other threads
        # For a thread that is in a spot check, the function's calls to itself.
        self.checking: dict[tuple[int, int], dict[int, Any]] = {}
        self.filled_in: dict[int, int] = {}  # a row's digest before its own computation has changed it
        self.rows = [*self.evidence.rows, *([_Itself()] if "index" in self.evidence.ordered else [])]
        self.renew_checker(checks.requested_checks())
        start.warn_of_unfollowed(name, self.evidence, has_options=self.is_chosen)

    def facts(self) -> dict[str, Any]:
        """As `struct function` in following.h."""
        evidence = self.evidence
        return {
            **self.code.facts(self.use.unused),
            "foundation": digest(sorted(evidence.doubts.items())),
            "labels": evidence.all_labels(self.use.unused),
            "chosen": self.is_chosen,
            **self.untraced,
        }

    def renew_checker(self, requested: int) -> None:
        self.requested, probes = requested, self.evidence.probes.lists
        self.checker = _native.Checker(
            self.cache, json.dumps(self.facts()), self.inputs.project, self.code.digest, probes, requested
        )

    def let_go(self) -> None:
        """Of the user's objects. It is no longer current."""
        evidence, probes = self.evidence, self.evidence.probes
        probes.slots[:], probes.contents[:], probes.looks[:] = [({}, "", None)], [], []
        evidence.parameters.clear()
        evidence.tokenizers.clear()
        self.use = self.inputs.use = tensor_use.TensorUse(evidence)

    def is_current(self) -> bool:
        # While the function runs, as in recursion, what it changes itself does not count.
        if self.running and _process[0] in self.running:
            self.evidence.probes.accept_own_changes()
        return not self.evidence.probes.changed()

    # Rows

    def row(self, index: object) -> int:
        found = _native.row_digest(self.rows, index, self.inputs.project, self.describe)
        return self.filled_in.get(found, found)

    def describe(self, part: object) -> str:
        """For what is no plain data in a row."""
        with tracing.unseen():
            text: str = self.evidence.walk.digest_rows([part])
            return text

    def row_call(
        self, function: Callable[[Any], Any], index: object, key: str, source: object, row: int
    ) -> Call:
        def run() -> Any:
            value = function(index)
            if row and (after := self.row(index)) != row:
                self.filled_in[after] = row
            return value

        rows = []
        for container in self.evidence.rows:
            try:
                rows.append(container[index])
            except (LookupError, TypeError):
                continue
        return Call(key, source, run, rows or key, row)

    # Computing

    def result(self, value: Any, call: Call, inputs: Digests) -> Result:
        # A value from a file that changed meanwhile belongs to neither its old contents nor its new.
        if type(call.source) is Resolved and files_changed(self.cache, call.source.files):
            return value, None
        return value, self.stamped(inputs)

    def stamped(self, inputs: Digests) -> Digests:
        if not self.evidence.parameters:
            return inputs
        name = self.code.name_without(self.use.unused)
        return {CODE + name: self.code.digest(name) or 0, **inputs}

    def of_batch(self, inputs: Digests, batching: int) -> Digests:
        """The code's name ends with how the batch was made, as `enum batching` in following.h."""
        if self.marked[0] != (self.use.unused, batching):
            name = self.code.name_without(self.use.unused)
            marked = "|".join([*f"{name}||".split("|")[:3], str(batching)])
            self.marked = (self.use.unused, batching), {CODE + marked: self.code.digest(name) or 0}
        others = {each: found for each, found in inputs.items() if each[0] != CODE}
        return {**self.marked[1], **others}

    def observe(self, run: Callable[[], Any]) -> tuple[Any, tracing.Trace]:
        return self.observe_all(functools.partial(self.watch.run, run))

    def observe_all(self, run: Callable[[], Any]) -> tuple[Any, tracing.Trace]:
        """`run` leaves its calls to the watch itself."""
        self.running.append(process := _process[0])
        try:
            return self.inputs.observe(run)
        finally:
            self.running.remove(process)
            self.evidence.probes.accept_own_changes()

    def compute(self, call: Call) -> Result:
        given = self.inputs.look_at_arguments(call)
        value, trace = self.observe(call.run)
        return self.result(value, call, self.inputs.of_trace(trace, call, given))

    def compute_each(self, calls: Iterable[Call]) -> Iterator[Result]:
        return map(self.compute, calls)

    def compute_together(
        self, calls: Sequence[Call], run: Callable[[list[str]], Iterable[Any]], dataset: "Dataset"
    ) -> Iterator[Result | Exception]:
        """`run` takes keys, and gives their values in order or by key."""
        call_of, inputs = {call.key: call for call in calls}, {}

        retract = functools.partial(
            retraction.stored_by(self.socket, dataset, self.code.name).retract, dataset
        )

        def traced(keys: list[str]) -> Any:
            part = [call_of[key] for key in keys]
            given = list(map(self.inputs.look_at_arguments, part))
            values, trace = self.observe_all(functools.partial(self.many.values, run, keys, retract))
            for call, share, files in zip(part, share_out(trace, part), given, strict=True):
                inputs[call.key] = self.inputs.of_trace(share, call, files)
            return values

        self.many.is_allowed = self.watch.is_allowed or dataset._options.allow_padding
        for value, call in zip(values_for(traced, [call.key for call in calls]), calls, strict=False):
            yield value if isinstance(value, Exception) else self.result(value, call, inputs[call.key])

    def again(self, run: Callable[[], Any]) -> Any:
        """For a spot check, which must leave no mark."""
        self.checking[thread := this_thread()] = {}
        self.running.append(process := _process[0])
        try:
            with draws.kept():
                return self.inputs.observe(copied(run))[0]
        finally:
            self.checking.pop(thread, None)
            self.running.remove(process)
            self.evidence.probes.accept_own_changes()

    # Reading

    def heir(self, dataset: "Dataset | None") -> Callable[[Query, Digests], None] | None:
        """Inside another computation, that one comes to rest on what these records were computed from."""

        if not tracing.follows_records():
            return None

        def inherit(query: Query, trace: Digests) -> None:
            code = next((name[1:] for name in trace if name[0] == CODE), "")
            tensor_use.note_hit(self.evidence, self.code.left_out(code))
            self.inputs.pass_on(trace, query[2] or [])
            # A put may replace the record. A recursion would list all of its own.
            if dataset is not None and not tracing.is_inside(self.inputs.reach):
                with contextlib.suppress(CacheError):
                    if value := int(_native.digests_of_values(dataset, [query[1]])[0]):
                        tracing.inherit({tracing.RECORD + record_name(dataset, query[1]): value})

        return inherit

    def request(self, dataset: "Dataset", call: Call) -> Request:
        return Request(
            dataset,
            (call.key,),
            [call.source],
            [call.row],
            lambda _: (self.compute(call),),
            lambda _: self.again(call.run),
            self.heir(dataset),
        )

    def get(self, dataset: "Dataset", call: Call) -> Any:
        if self.checking and (memo := self.checking.get(this_thread())) is not None:
            return self.get_unstored(memo, call)
        return self.get_many(self.recalling(self.request(dataset, call), lambda _: call))[0]

    def recalling(
        self, request: Request, call_of: Callable[[Query], Call], indices: Sequence[Any] | None = None
    ) -> Request:
        if not self.watch.is_allowed:
            stored = retraction.stored_by(self.socket, request.dataset, self.code.name)
            request = request._replace(
                compute=functools.partial(stored.noting, request.dataset, request.compute)
            )
        return self.past.serve(request, call_of, indices) if self.past else request

    def get_many(self, request: Request) -> list[Any]:
        values = self.checker.get(*request)
        assert values is not None
        return values

    def get_unstored(self, memo: dict[int, Any], call: Call) -> Any:
        name = call.digest(self.cache)
        return memo[name] if name in memo else memo.setdefault(name, call.run())


def this_thread() -> tuple[int, int]:
    return _process[0], threading.get_ident()


def source_of(query: Query) -> Resolved | None:
    """All that a computation needs to know of it."""
    return Resolved(b"", query[2]) if query[2] else None
