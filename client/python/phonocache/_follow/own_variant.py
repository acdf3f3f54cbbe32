"""A memoized or built function has a variant to itself."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._canonical import dumps
from .._connection import Connection
from .._dataset import Dataset
from .._errors import CacheError
from .._options import Options
from .evidence import Evidence
from .guard import Code, Query, Request, Result, this_thread
from .migration import own
from .trace import tracing
from .trace.inputs import Call, Digests

# Where a refusal cannot be stored, the same variant is chosen again and again.
_MOST_MOVES = 8


class _AbsentError(Exception):
    pass


def _refuse(_: list[Query]) -> Any:
    raise _AbsentError


class _Built:
    """A build names a record by its row. Its trace says which memoized call it answers too."""

    def __init__(self, dataset: Dataset) -> None:
        self.keys = _native.KeyList(())
        found = _native.find_entries(dataset, tracing.CALL, self.keys)
        self.order = np.argsort(calls := np.frombuffer(found, np.uint64))
        self.calls = calls[self.order]

    def key_of(self, call: int) -> str | None:
        at = int(self.calls.searchsorted(np.uint64(call)))
        return self.keys[int(self.order[at])] if at < len(self.calls) and self.calls[at] == call else None


class OwnVariant(own.Adopter):
    """`dataset` is None until a variant is chosen, and again once a spot check has refused that one. Without one, a
    call is computed and not stored. `past`, `built` and `told_unused` are of that variant, so `choose` resets them.
    """

    is_chosen = True
    builds = 0  # that this process has run

    def __init__(
        self,
        cache: Connection,
        name: str,
        evidence: Evidence,
        options: Options,
        allow_random: bool,
        config: Callable[[], dict[str, Any]],
        origin: own.Origin,
    ) -> None:
        """A new variant's config is what `config` gives, with what else the function uses."""
        super().__init__(cache, name, Code(evidence), allow_random)
        self.options, self.config, self.origin = options, config, origin
        self.moves = 0  # from a variant that was refused to another
        self.has_computed = False
        self.probed: tuple[Call, Result] | None = None  # computed before the choice, and yet to be stored
        self.told_unused: frozenset[str] | None = None  # the tensors, as the evidence last learned them
        self.built: tuple[int, _Built | None] = -1, None  # as of that number of `builds`

    # Choosing

    def natural(self) -> dict[str, Any]:
        config = self.config()
        uses = {**config.get("uses", {}), **self.evidence.labelled(everything=False), **self.evidence.weights}
        return {**config, "uses": uses} if uses else config

    def open(self, config: str) -> Dataset:
        return Dataset(self.cache, self.name, config, self.options, view=None)

    def choose(self, may_start: bool) -> Dataset:
        """Sets `dataset`, unless the variant that it gives has yet to be started."""
        with tracing.unseen():
            natural = self.open(dumps(self.natural()))
            config, exists = self.checker.choose(natural, False)
            if not exists and (own.adopt(self, natural, self.config) or may_start):
                config, exists = self.checker.choose(natural, may_start)
        dataset = self.open(config)
        self.past = own.meet(self, dataset) if exists else None
        self.dataset, self.built, self.told_unused = dataset if exists else None, (-1, None), None
        return dataset

    @property
    def knows_tensors(self) -> bool:
        """A variant's evidence says which tensors do not count, and only a computation tells."""
        return self.has_computed or not self.evidence.parameters

    def probe(self, call: Call) -> None:
        self.probed = call, self.compute(call)
        self.renew_checker()

    def settle(self, call: Call) -> None:
        """Leaves `dataset` at None if the daemon is in trouble."""
        try:
            self.choose(self.knows_tensors)
        except CacheError:
            return
        if self.dataset is None:
            self.probe(call)
            with contextlib.suppress(CacheError):
                self.choose(True)

    def stamped(self, inputs: Digests) -> Digests:
        self.has_computed = True
        if self.evidence.parameters and self.dataset is not None and self.use.unused != self.told_unused:
            self.told_unused = self.use.unused
            with contextlib.suppress(CacheError):
                self.count_used_tensors(self.dataset)
        return super().stamped(inputs)

    def of_batch(self, inputs: Digests, batching: int) -> Digests:
        """The code's name ends with how the batch was made, as `enum batching` in following.h."""
        name = self.code.name_without(self.use.unused)
        marked = "|".join([*f"{name}||".split("|")[:3], str(batching)])
        others = {each: found for each, found in inputs.items() if each[0] != tracing.CODE}
        return {tracing.CODE + marked: self.code.digest(name) or 0, **others}

    def count_used_tensors(self, dataset: Dataset) -> None:
        """From now on a change of these starts a variant."""
        stored = dataset._stored_evidence()
        left_out = self.code.left_out(stored.get("code_name", ""))
        if not left_out <= self.use.unused and self.code.facts(left_out)["code"] == stored["code"]:
            dataset._amend(json.dumps(self.code.facts(left_out & self.use.unused)))

    # A call

    def compute(self, call: Call) -> Result:
        probed, self.probed = self.probed, None
        return probed[1] if probed and probed[0] is call else super().compute(call)

    def call(self, call: Call) -> Any:
        if self.checking and (memo := self.checking.get(this_thread())) is not None:
            return self.get_unstored(memo, call)
        while self.moves < _MOST_MOVES:
            if self.dataset is None:
                self.settle(call)
            if (dataset := self.dataset) is None:
                break
            checker = self.checker
            request = self.retractable(self.request(dataset, call))
            if self.past:
                request = self.past.serve(request, call, self.call)
            if values := self.borrow(dataset, call) or checker.get(*request):
                return values[0]
            if checker is self.checker:
                self.dataset, self.moves, self.requested_checks = None, self.moves + 1, 0
                self.renew_checker()
        value, inputs = self.compute(call)
        if forward := self.trace_forwarder(None):
            forward((0, call.key, call.files), {tracing.UNKNOWN: 0} if inputs is None else inputs)
        return _native.unpack(_native.pack(value, self.options.tolerance))

    def stored(self, request: Request) -> tuple[Any, Digests] | None:
        """The value and the trace of one record, if it holds."""
        traces: list[Digests] = []
        with contextlib.suppress(_AbsentError):
            if values := self.checker.get(
                *request._replace(compute=_refuse, inherit=lambda _, trace: traces.append(trace))
            ):
                return values[0], traces[0]
        return None

    def borrow(self, dataset: Dataset, call: Call) -> list[Any] | None:
        """The record that a build has made for this call."""
        if self.built[0] != OwnVariant.builds:
            self.built = OwnVariant.builds, None
            with contextlib.suppress(CacheError):
                if dataset._stored_evidence().get("is_built"):
                    self.built = OwnVariant.builds, _Built(dataset)
        built = self.built[1]
        if built is None or (key := built.key_of(wanted := call.digest(self.cache))) is None:
            return None
        request = self.request(dataset, call)
        found = self.stored(request._replace(keys=[key], sources=None, rows=None))
        if not found or found[1].get(tracing.CALL) != wanted:
            return None
        if request.inherit:
            request.inherit((0, key, call.files), found[1])
        return [found[0]]
