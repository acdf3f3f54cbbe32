"""Keeps the items of a map-style dataset current.

They stay in the variant that the user has named, where samplers look for them, and where other datasets may keep
theirs. So each record's note says which code and state made it, and one that differs is computed again.
"""

import bisect
import contextlib
import functools
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError
from .._hooks import Aligned, log, values_for
from .._sources import resolve
from . import checks, start, tracing
from .evidence import Evidence, digest
from .found import Argument, Found
from .inputs import Call, Inputs
from .ledger import Ledger, as_if_read, drop_stale, hurried
from .state import State
from .wrappers import KEPT


def locate(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The dataset that has an item, and its index there. So another split or mix keeps each row's evidence."""
    data = sys.modules["torch"].utils.data
    while type(dataset) in (data.Subset, data.ConcatDataset) and 0 <= index < len(dataset):
        if type(dataset) is data.Subset:
            dataset, index = dataset.dataset, dataset.indices[index]
            index = int(index) if hasattr(index, "__index__") else index
        else:
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            dataset, index = (
                dataset.datasets[part],
                index - (dataset.cumulative_sizes[part - 1] if part else 0),
            )
    return dataset, index


class Items:
    def __init__(self, dataset: Any, cached: Dataset, allow_random: bool) -> None:
        tracing.install()
        self.dataset, self.cached = dataset, cached
        with tracing.unseen():
            getters = [getattr(type(dataset), name, None) for name in ("__getitem__", "__getitems__")]
            self.walk = walk = start.new_walk(cached.cache, getters[0], ())
            if type(dataset) in (list, tuple, dict):
                walk.evidence.rows.append(dataset)
                getters = [None, None]
            for getter, index in zip(
                getters, (Argument("index", is_index=True), Argument("indices")), strict=True
            ):
                if getter:
                    method = Found(types.MethodType(getter, dataset), "dataset.__getitem__")
                    walk.call(method, [(0, Found(index, "index"))])
            self.evidence = walk.finish()
        start.warn_of_unfollowed(cached.name, self.evidence)
        doubts = sorted(self.evidence.doubts.items())
        self.firm = digest([self.evidence.firm, [pair for pair in doubts if pair[0].startswith(KEPT)]])
        self.doubts = digest(doubts)
        self.inputs = Inputs(cached.cache, cached.name, self.evidence)
        self.random = checks.RandomWatch(cached.name, allow_random)
        self.ledger = Ledger(cached.cache)
        self.open(cached._identity()[2])
        self.filled_in: dict[
            str, str
        ] = {}  # for a row that its own computation has changed, its digest before
        # It goes up when a check on request has failed, which outdates every note.
        self.round = 0
        self.has_told = False
        with contextlib.suppress(CacheError):
            self.round = self.ledger.read(f"round of {cached.name}") or 0
        self.verdicts: dict[str | None, Any] = {}
        self.owed_checks = checks.requested_checks()

    def open(self, config: str | None) -> None:
        """An item is named by its index, and only this node's note says what it is of. So none is shared."""
        cached = self.cached
        self.records, self.store = hurried(cached.cache, cached._address, config), cached
        if cached.cache.remote:
            self.store = Dataset(
                cached.cache, cached._address, config, cached._options, *cached._identity()[3:]
            )
            _native.remote_ignore(self.store)
            _native.remote_ignore(self.records)

    def rows_at(self, index: Any) -> tuple[list[Any], str]:
        """With a digest of them and of the code."""
        rows = []
        for container in self.evidence.rows:
            with contextlib.suppress(LookupError, TypeError):
                rows.append(container[index])
        state = State(Evidence(self.evidence.root), self.walk, lambda _: None)
        state.watches = False
        return rows, digest(
            [self.firm, self.round, state.each(rows, "row") if rows else str(index), state.evidence.doubts]
        )

    def call(self, key: str, index: Any, source: object) -> Call:
        rows, extra = self.rows_at(index)
        source = source if source is None or type(source) is str else resolve(self.cached.cache, source)
        run = functools.partial(self.run, index, self.filled_in.get(extra, extra))
        return Call(key, source, run, rows, self.filled_in.get(extra, extra))

    def run(self, index: Any, extra: str) -> Any:
        value = self.dataset[index]
        if (after := self.rows_at(index)[1]) != extra:
            self.filled_in[after] = extra
        return value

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
                    and not checks.agree(stored, value, self.records._tolerance())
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

    def tell_cause(self, firm: str) -> None:
        if not self.has_told:
            self.has_told = True
            then, now = (
                self.ledger.read_notes([f"labels of {firm}"])[0] or {},
                self.evidence.labelled(everything=True),
            )
            changed = [label for label in then if label in now and then[label] != now[label]][:3]
            causes = [
                f"{label} {'was edited' if label.endswith('()') else 'has changed'}" for label in changed
            ]
            cause = ", ".join(causes) or (
                "a row has changed" if firm == self.firm else "the code has changed"
            )
            log(f"dataset {self.cached.name!r}: {cause}, so the items that differ are computed again")

    def find_stale(self, calls: Sequence[Call]) -> list[Call]:
        stale = []
        doubted: dict[str | None, list[Call]] = {}
        for call, note in zip(calls, self.ledger.read_notes(self.keys_of(calls)), strict=True):
            if note and note[0] != call.extra:
                self.tell_cause(note[3])
            if (note[0] != call.extra or not self.inputs.hold(note[1])) if note else self.round:
                stale.append(call)
            elif (not note or note[2] != self.doubts) and self.records.get(
                call.key, None, call.source
            ) is not None:
                doubted.setdefault(note and note[2], []).append(call)
        for doubts, group in doubted.items():
            holds, patterns, since = self.verdict(doubts, group)
            for call, key in zip(group, self.keys_of(group), strict=True):
                inputs = self.inputs.guess(patterns, call, since, {}) if holds and not doubts else {}
                if not holds or inputs is None:
                    stale.append(call)
                elif not doubts:
                    self.ledger.note(key, [call.extra, inputs, self.doubts, self.firm])
        return stale

    def compute(self, calls: Sequence[Call], indices: Sequence[Any]) -> Iterator[Any]:
        fetch_many = getattr(self.dataset, "__getitems__", None)

        def run(group: Sequence[Call]) -> list[Any]:
            if fetch_many:
                return list(values_for(lambda _: fetch_many(list(indices)), [call.key for call in group]))
            return [group[0].run()]

        if not self.inputs.has_run:
            self.ledger.note(f"labels of {self.firm}", self.evidence.labelled(everything=True))
        for group in [calls] if fetch_many else [[call] for call in calls]:
            watched = functools.partial(
                self.random.run, functools.partial(run, group), self.evidence.may_be_random
            )
            values, inputs = self.inputs.trace(
                Call("", group[0].source, watched, [call.arguments for call in group])
            )
            for call, key in zip(group, self.keys_of(group), strict=True):
                self.ledger.note(key, [call.extra, inputs, self.doubts, self.firm])
            yield from values

    def get(self, keys: list[str], indices: list[Any], sources: Iterable[object]) -> list[Any]:
        calls = list(map(self.call, keys, indices, sources))
        wanted = {call.key: (call, index) for call, index in zip(calls, indices, strict=True)}
        computed: set[str] = set()

        def compute(missing: list[str]) -> Aligned:
            computed.update(missing)
            return Aligned(self.compute(*zip(*(wanted[key] for key in missing), strict=True)))

        try:
            if self.records.fingerprint is None:
                self.open(self.cached._identity()[2] or "null")
            before = self.ledger.read_notes(self.keys_of(calls))
            drop_stale(self.records, calls, self.find_stale)
            differing = self.check_on_request(calls)
        except CacheError:
            self.ledger.in_turn("", lambda: None)  # logs the trouble, once
            return [as_if_read(call.run(), self.cached._tolerance()) for call in calls]
        if differing:
            log(
                f"dataset {self.cached.name!r}: a spot check of key {differing!r} gave another value, "
                "so all items are computed again"
            )
            self.round, self.owed_checks, self.has_told = self.round + 1, 0, True
            with contextlib.suppress(CacheError):
                self.ledger.write(f"round of {self.cached.name}", self.round)
            return self.get(keys, indices, [call.source for call in calls])
        values: list[Any] = self.store.get_or_compute_many(keys, compute, [call.source for call in calls])
        # A job with other code, weights or files may have stored its own item under a key meanwhile.
        with contextlib.suppress(CacheError):
            after = self.ledger.read_notes(self.keys_of(calls))
            changed = [
                call
                for call, *notes in zip(calls, before, after, strict=True)
                if notes[0] != notes[1] and call.key not in computed
            ]
            foreign = {call.key for call in self.find_stale(changed)} if changed else set()
            return [
                as_if_read(call.run(), self.cached._tolerance()) if call.key in foreign else value
                for call, value in zip(calls, values, strict=True)
            ]
        return values

    def check_on_request(self, calls: Sequence[Call]) -> str | None:
        """Gives a key whose item differs."""
        for call in (call for call in calls if self.owed_checks and call.key in self.records):
            self.owed_checks -= 1
            if not self.spot_check([call])[0]:
                return call.key
        return None
