"""Follows the `compute` of `get_or_compute`, of `get_or_compute_many` and of a loader's field."""

import contextlib
import functools
import gc
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError
from .._sources import resolve
from .evidence import ABSENT
from .guard import Code, Query, Request
from .migration import named
from .named_variant import NamedVariant, source_of
from .refuse.many import value_alone
from .trace.inputs import Call
from .walk import computes, start

_MOST_GUARDS = 256
_MOST_EXPECTED = 4


class _Guard(NamedVariant):
    first_call: object = None  # what tells that call from others
    calls = 0

    def changed_globals(self) -> Iterator[tuple[dict[str, Any], str]]:
        for owner, name, seen in list(self.evidence.probes.slots):
            if type(owner) is dict and "__builtins__" in owner and owner.get(name, ABSENT) is not seen:
                yield owner, name


_guards: "weakref.WeakSet[_Guard]" = weakref.WeakSet()


def _free_deleted(phase: str, facts: dict[str, int]) -> None:
    """So that `del model` and `gc.collect()` free a model that a `compute` has used."""
    for guard in list(_guards) if phase == "start" and facts["generation"] == 2 else ():
        if not guard.running and any(owner.get(name) is None for owner, name in guard.changed_globals()):
            guard.let_go()


def _new_guard(
    dataset: Dataset, compute: Callable[..., Any], by_key: bool, old: _Guard | None, call: object
) -> _Guard:
    """A global that a function sets counts, as it may be a setting, unless it has lasted for just one other call."""
    if not callable(compute):
        raise TypeError(f"`compute` must be a function, not {type(compute)}; put `lambda:` before it")
    cache = dataset.cache._twin()
    follow = functools.partial(start.follow_compute, cache, computes.stand_in(compute, by_key), by_key)
    evidence = follow(rebound := old.code.rebound if old else frozenset())
    if old and old.calls == 1 and old.first_call != call and evidence.code_hash() != old.evidence.code_hash():
        rebound |= {name for owner, name in old.changed_globals() if name in computes.assigned_globals(owner)}
        evidence = evidence if rebound == old.code.rebound else follow(rebound)
    code = Code(evidence, *computes.identify(compute), rebound, follow)
    guard = _Guard(cache, dataset.name, code, dataset._options.allow_random)
    guard.first_call = call
    guard.recall_from(named.of_compute(guard, dataset))
    if _free_deleted not in gc.callbacks:
        gc.callbacks.append(_free_deleted)
    _guards.add(guard)
    return guard


def guard_of(dataset: Dataset, compute: Callable[..., Any], call: object) -> NamedVariant:
    guards: dict[object, _Guard] = dataset.cache._guards
    name = dataset._given, dataset._options.allow_random, computes.shape_of(compute)
    guard = guards.get(name)
    if guard is None or not guard.is_current():
        if len(guards) >= _MOST_GUARDS:
            guards.clear()
        guard = guards[name] = _new_guard(dataset, compute, False, guard, call)
    guard.calls += 1
    # So that the next such call, if it hits, need not come here. See dataset_on_demand.c.
    if guard.calls > 1 and (not (expected := dataset._expected()) or expected[0][0] is not guard.checker):
        others = [entry for entry in expected if entry[0] is not guard.checker]
        expected[:] = [(guard.checker, *computes.marks(compute)), *others][:_MOST_EXPECTED]
    return guard


def get_or_compute(dataset: Dataset, key: str, compute: Callable[[], Any], source: object) -> Any:
    source = source if source is None or type(source) is str else resolve(dataset.cache, source)
    guard = guard_of(dataset, compute, (key, source))
    return guard.get(dataset, Call(key, source, compute, key))


def get_or_compute_many(
    dataset: Dataset,
    keys: Iterable[str],
    compute: Callable[[list[str]], Any],
    sources: Iterable[object] | None,
) -> list[Any]:
    keys = list(keys) if isinstance(keys, Iterator) else keys
    guard = guard_of(dataset, compute, keys if isinstance(keys, list | tuple) else None)

    def call(query: Query) -> Call:
        _, key, _ = query
        return Call(key, source_of(query), lambda: value_alone(compute, key), key)

    return guard.get_many(guard.request_many(dataset, keys, sources, None, call, compute))


def _run(compute: Callable[[str], Any], key: str) -> Any:
    try:
        return compute(key)
    except Exception as error:
        if hasattr(error, "add_note"):
            error.add_note(f"while computing the key {key!r}")
        raise


class EachKey:
    """A field's `compute`, which is given a key, and may take that key's row from a table."""

    def __init__(self, dataset: Dataset, compute: Callable[[str], Any]) -> None:
        self.dataset, self.compute = dataset, compute
        self.known: _Guard | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return EachKey, (self.dataset, self.compute)

    def guard(self) -> NamedVariant:
        if self.known is None or not self.known.is_current():
            self.known = _new_guard(self.dataset, self.compute, True, self.known, None)
        return self.known

    def watched(self, keys: _native.KeyList) -> Dataset:
        """A handle whose stale records are missing for a reader."""
        guard, twin = self.guard(), self.dataset._twin(None)
        rows = (guard.row(keys[at]) for at in range(len(keys) if guard.evidence.rows else 0))
        with contextlib.suppress(CacheError):
            twin._attach()
        guard.checker.watch(twin, keys, np.fromiter(rows, np.uint64))
        return twin

    def plan(self, keys: list[str]) -> tuple[_native.Checker, Request]:
        guard = self.guard()
        rows = list(map(guard.row, keys)) if guard.evidence.rows else [0] * len(keys)

        def call(query: Query) -> Call:
            at, key, _ = query
            return guard.row_call(functools.partial(_run, self.compute), key, key, None, rows[at])

        return guard.checker, guard.request_many(self.dataset, keys, None, rows, call)

    def fill(self, keys: list[str]) -> None:
        checker, request = self.plan(keys)
        checker.get(*request)
