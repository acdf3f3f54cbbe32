"""Keeps the items of a map-style dataset current.

They stay in the variant that the user has named, where samplers look for them, and where other datasets may keep
theirs. So each record's note says which code and state made it, and one that differs is computed again.
"""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._dataset import Dataset
from .._errors import CacheError
from .._hooks import Aligned, values_for
from .._sources import resolve
from . import checks, start, tracing
from .evidence import Evidence, digest
from .found import Argument, Found
from .inputs import Call, Inputs
from .ledger import Ledger, UnstoredError, drop_stale, hurried
from .state import State


class Items:
    def __init__(self, dataset: Any, cached: Dataset, allow_random: bool) -> None:
        tracing.install()
        self.dataset, self.cached, self.inner, self.orders = dataset, cached, dataset, []
        while type(self.inner) is sys.modules["torch"].utils.data.Subset:
            self.orders.append(self.inner)
            self.inner = self.inner.dataset
        with tracing.unseen():
            getters = [getattr(type(self.inner), name, None) for name in ("__getitem__", "__getitems__")]
            self.walk = walk = start.new_walk(cached.cache, getters[0], ())
            if type(self.inner) in (list, tuple, dict):
                walk.evidence.rows.append(self.inner)
            for getter, index in zip(
                getters, (Argument("index", is_index=True), Argument("indices")), strict=True
            ):
                if getter and type(self.inner) not in (list, tuple, dict):
                    walk.call(
                        Found(types.MethodType(getter, self.inner), "dataset.__getitem__"),
                        [(0, Found(index, "index"))],
                    )
            self.evidence = walk.finish()
        start.warn_of_unfollowed(cached.name, self.evidence)
        self.firm, self.doubts = self.evidence.firm, digest(sorted(self.evidence.doubts.items()))
        self.inputs = Inputs(cached.cache, self.evidence)
        self.random = checks.RandomWatch(cached.name, allow_random)
        self.ledger = Ledger(cached.cache)
        self.records = hurried(cached.cache, cached._address, cached._identity()[2])
        self.verdicts: dict[str | None, Any] = {}
        self.owed_checks = checks.requested_checks()

    def call(self, key: str, index: Any, source: object) -> Call:
        position = index
        for subset in self.orders:
            position = int(subset.indices[position])
        rows = []
        for container in self.evidence.rows:
            with contextlib.suppress(LookupError, TypeError):
                rows.append(container[position])
        state = State(Evidence(self.evidence.root), self.walk, lambda _: None)
        state.watches = False
        extra = digest([self.firm, state.each(rows, "row") if rows else str(position)])
        source = source if source is None or type(source) is str else resolve(self.cached.cache, source)
        return Call(key, source, functools.partial(self.dataset.__getitem__, index), rows, extra)

    def keys_of(self, calls: Sequence[Call]) -> list[str]:
        scope = f"{self.cached.name}@{self.records.fingerprint} items"
        return [self.ledger.key_for(scope, call) for call in calls]

    def spot_check(self, calls: Sequence[Call]) -> tuple[bool, list[Any]]:
        """An item that cannot be computed here, as without its audio, can be told no better."""
        patterns: list[Any] = []
        for call in calls[: checks.SPOT_CHECKS]:
            stored = self.records.get(call.key, None, call.source)
            with contextlib.suppress(Exception), checks.random_state_kept():
                value, inputs = self.inputs.trace(call)
                patterns = patterns or self.inputs.patterns(inputs, call)
                if (
                    stored is not None
                    and not checks.agree(stored, value)
                    and not checks.is_random(value, call.run)
                ):
                    return False, []
        return True, patterns

    def verdict(self, doubts: str | None, calls: Sequence[Call]) -> Any:
        """On records that were made under other doubts, or with None on those without a note. One process finds it."""

        def find() -> Any:
            listed = self.cached.cache.status()["datasets"]
            made = [
                entry["first_generation"]
                for entry in listed
                if (entry["name"], entry["fingerprint"]) == (self.cached.name, self.records.fingerprint)
            ]
            return [*self.spot_check(calls), 1000 * max(made, default=0)]

        if doubts not in self.verdicts:
            key = f"verdict on {self.cached.name}@{self.records.fingerprint} {doubts} for {self.firm} {self.doubts}"
            self.verdicts[doubts] = self.ledger.notes.get_or_compute(key, find)
        return self.verdicts[doubts]

    def find_stale(self, calls: Sequence[Call]) -> list[Call]:
        stale = []
        doubted: dict[str | None, list[Call]] = {}
        for call, note in zip(calls, self.ledger.read_notes(self.keys_of(calls)), strict=True):
            if note and (note[0] != call.extra or not self.inputs.hold(note[1])):
                stale.append(call)
            elif (not note or note[2] != self.doubts) and self.records.get(
                call.key, None, call.source
            ) is not None:
                doubted.setdefault(note and note[2], []).append(call)
        for doubts, group in doubted.items():
            holds, patterns, since = self.verdict(doubts, group)
            for call, key in zip(group, self.keys_of(group), strict=True):
                inputs = self.inputs.guess(patterns, call, since) if holds and not doubts else {}
                if not holds or inputs is None:
                    stale.append(call)
                elif not doubts:
                    self.ledger.note(key, [call.extra, inputs, self.doubts])
        return stale

    def compute(self, calls: Sequence[Call], indices: Sequence[Any]) -> Iterator[Any]:
        fetch_many = getattr(self.inner, "__getitems__", None) and self.dataset.__getitems__
        groups = [calls] if fetch_many else [[call] for call in calls]
        for group in groups:
            keys = [call.key for call in group]

            def run(group: Sequence[Call] = group, keys: list[str] = keys) -> list[Any]:
                return (
                    list(values_for(lambda _: fetch_many(list(indices)), keys))
                    if fetch_many
                    else [group[0].run()]
                )

            suspect = self.evidence.may_be_random
            whole = Call(
                "",
                group[0].source,
                functools.partial(self.random.run, run, suspect),
                [call.arguments for call in group],
            )
            values, inputs = self.inputs.trace(whole)
            for call, key in zip(group, self.keys_of(group), strict=True):
                self.ledger.note(key, [call.extra, inputs, self.doubts])
            yield from values

    def get(self, keys: list[str], indices: list[Any], sources: Iterable[object]) -> list[Any]:
        calls = list(map(self.call, keys, indices, sources))
        wanted = {call.key: (call, index) for call, index in zip(calls, indices, strict=True)}

        def compute(missing: list[str]) -> Aligned:
            return Aligned(self.compute(*zip(*(wanted[key] for key in missing), strict=True)))

        is_checked = _succeeds(lambda: self.prepare(calls))
        given = (
            None
            if calls and calls[0].source is None and all(call.source is None for call in calls)
            else [call.source for call in calls]
        )
        if not is_checked:
            self.ledger.in_turn("", lambda: None)  # logs the trouble, once
            return [UnstoredError(call.run()).as_if_read() for call in calls]
        values: list[Any] = self.cached.get_or_compute_many(keys, compute, given)
        # A job with other code may have stored its own item under a key meanwhile.
        with contextlib.suppress(CacheError):
            for i, note in enumerate(self.ledger.read_notes(self.keys_of(calls))):
                if note and note[0] != calls[i].extra:
                    values[i] = UnstoredError(calls[i].run()).as_if_read()
        return values

    def prepare(self, calls: Sequence[Call]) -> None:
        if self.records.fingerprint is None:
            self.records = hurried(
                self.cached.cache, self.cached._address, self.cached._identity()[2] or "null"
            )
        drop_stale(self.records, calls, self.find_stale)
        for call in (call for call in calls if self.owed_checks and call.key in self.records):
            self.owed_checks -= 1
            if not self.spot_check([call])[0]:
                raise CacheError(
                    f"dataset {self.cached.name!r}: PHONOCACHE_CHECK computed key {call.key!r} again, and got "
                    "another value than the stored one; flush the dataset, or give it another config"
                ) from UnstoredError(None)


def _succeeds(work: Callable[[], None]) -> bool:
    try:
        work()
    except CacheError as error:
        if isinstance(error.__cause__, UnstoredError):
            raise
        return False
    return True
