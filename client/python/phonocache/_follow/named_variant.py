"""A function whose records are in a variant that the user has named: a dataset's items, or a `compute`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .. import _native
from .._connection import Connection
from .._dataset import Dataset
from .._sources import Resolved
from .guard import Code, Guard, Query, Request, Result, this_thread
from .migration.named import NamedPast
from .migration.past import NEVER
from .refuse import retraction
from .refuse.many import Compute, Many, values_for
from .trace import tensor_use, tracing
from .trace.inputs import Call, share_out


def source_of(query: Query) -> Resolved | None:
    """All that a computation needs to know of it."""
    _, _, files = query
    return Resolved(b"", files) if files else None


class _Itself:
    """Among the rows, for code that does more with its index than to look them up."""

    def __getitem__(self, index: object) -> object:
        return index


class NamedVariant(Guard):
    def __init__(self, cache: Connection, name: str, code: Code, allow_random: bool) -> None:
        super().__init__(cache, name, code, allow_random)
        self.many = Many(self.watch)
        self.past: NamedPast | None = None  # for a variant that may have records of an earlier release
        self.rows = [*self.evidence.rows, *([_Itself()] if "index" in self.evidence.ordered else [])]
        self.filled_in: dict[int, int] = {}  # a row's digest before its own computation has changed it

    def recall_from(self, past: NamedPast | None) -> None:
        """Records without a trace then miss, and `past` decides whether they are computed again."""
        if past:
            self.past, self.untraced = past, NEVER
            self.renew_checker()

    def let_go(self) -> None:
        """Of the user's objects. It is no longer current."""
        evidence, probes = self.evidence, self.evidence.probes
        probes.slots[:], probes.contents[:], probes.looks[:] = [({}, "", None)], [], []
        evidence.parameters.clear()
        evidence.tokenizers.clear()
        self.use = self.inputs.use = tensor_use.TensorUse(evidence)

    # Rows

    def row(self, index: object) -> int:
        found = _native.row_digest(self.rows, index, self.inputs.project, self.describe)
        return self.filled_in.get(found, found)

    def describe(self, part: object) -> str:
        """For what is no plain data in a row."""
        assert self.evidence.digest_rows
        with tracing.unseen():
            return self.evidence.digest_rows([part])

    def row_call(
        self, function: Callable[[Any], Any], index: object, key: str, source: object, row: int
    ) -> Call:
        def run() -> Any:
            value = function(index)
            if row and (after := self.row(index)) != row:
                self.filled_in[after] = row
            return value

        return Call(key, source, run, self.evidence.rows_at(index) or key, row)

    # Reading

    def get(self, dataset: Dataset, call: Call) -> Any:
        if self.checking and (memo := self.checking.get(this_thread())) is not None:
            return self.get_unstored(memo, call)
        request = self.retractable(self.request(dataset, call))
        return self.get_many(self.past.serve(request, lambda _: call) if self.past else request)[0]

    def get_many(self, request: Request) -> list[Any]:
        values = self.checker.get(*request)
        assert values is not None
        return values

    def request_many(
        self,
        dataset: Dataset,
        keys: Iterable[str],
        sources: Iterable[object] | None,
        rows: list[int] | None,
        call_of: Callable[[Query], Call],
        together: Compute | None = None,
        indices: Sequence[Any] | None = None,
    ) -> Request:
        """`call_of` computes one key alone, and `together` several at once. `indices` are those of items."""

        def compute(wanted: list[Query]) -> Iterable[Result | Exception]:
            if together is None:
                return map(self.compute, map(call_of, wanted))
            return self.compute_together(list(map(call_of, wanted)), together, dataset)

        def again(query: Query) -> Any:
            call = call_of(query)
            value = self.again(call.run)
            return value if together is None else self.many.as_stored(dataset, call.key, value, together)

        request = self.retractable(
            Request(dataset, keys, sources, rows, compute, again, self.trace_forwarder(dataset))
        )
        return self.past.serve(request, call_of, indices) if self.past else request

    def compute_together(
        self, calls: Sequence[Call], run: Compute, dataset: Dataset
    ) -> Iterator[Result | Exception]:
        """`run` takes keys, and gives their values in order or by key."""
        call_of, inputs = {call.key: call for call in calls}, {}
        stored = retraction.stored_by(self.socket, dataset, self.code.name)
        retract = functools.partial(stored.retract, dataset)

        def traced(keys: list[str]) -> Any:
            part = [call_of[key] for key in keys]
            given = list(map(self.inputs.look_at_arguments, part))
            values, trace = self.observe(functools.partial(self.many.values, run, keys, retract))
            for call, share, files in zip(part, share_out(trace, part), given, strict=True):
                inputs[call.key] = self.inputs.of_trace(share, call, files)
            return values

        self.many.is_allowed = self.watch.is_allowed or dataset._options.allow_padding
        for value, call in zip(values_for(traced, [call.key for call in calls]), calls, strict=False):
            yield value if isinstance(value, Exception) else self.result(value, call, inputs[call.key])
