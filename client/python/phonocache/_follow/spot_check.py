"""Tries whether a variant's records are what a function would give now."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError
from .._sources import Resolved
from . import abroad
from .checks import SPOT_CHECKS
from .copies import copied
from .inputs import Call
from .ledger import hurried
from .variants import Variant

if TYPE_CHECKING:
    from .guard import Guard

_LARGEST_SAMPLE = 4 << 20


def _storable(value: object) -> object:
    return {"$path": os.fspath(value)} if isinstance(value, Path) else value


def _restored(value: Any) -> Any:
    return Path(value["$path"]) if type(value) is dict and value.keys() == {"$path"} else value


def _sample(guard: "Guard", call: Call, with_value: bool) -> list[Any]:
    args, kwargs = call.arguments
    arguments: Any = list(map(_storable, args)), {name: _storable(value) for name, value in kwargs.items()}
    try:
        is_fit = len(_native.pack(arguments)) <= _LARGEST_SAMPLE
    except (CacheError, TypeError):
        is_fit = False
    value = guard.inputs.observe(copied(call.run))[0] if with_value else None
    return [
        call.key,
        call.source_digest(guard.subject.cache),
        arguments if is_fit else None,
        call.extra,
        copied(value),
    ]


def keep_samples(guard: "Guard", calls: Sequence[Call], with_values: bool = False) -> None:
    """So that a later spot check has records to try, whatever it is called with.

    Records that were computed in batches differ a little from what rows give alone, so theirs are `with_values`.
    """

    def samples() -> list[Any]:
        found = []
        for call in calls:
            with contextlib.suppress(Exception):  # A bad row is rejected in its turn.
                found += [
                    sample for sample in [_sample(guard, call, with_values)] if sample[2] or with_values
                ]
        if not found:
            raise CacheError("a later call may have arguments that can be kept")
        return found

    with contextlib.suppress(CacheError, TypeError):
        guard.ledger.notes.get_or_compute(
            f"samples of {guard.variant.address}", samples, str(guard.entry.salt)
        )


class SpotCheck:
    def __init__(self, guard: "Guard", calls: Sequence[Call]) -> None:
        self.guard, self.calls = guard, calls
        self.passed: str | None = None  # the fingerprint of the variant that the next two are about
        self.owed = 0  # how many of the coming hits are to be checked too
        self.patterns: list[list[str | int]] | None = None  # of its records' inputs

    def saved(self, variant: Variant) -> Iterator[tuple[Call, Any]]:
        guard = self.guard
        for key, source, arguments, extra, value in guard.ledger.notes.get(
            f"samples of {variant.address}", ()
        ):
            if arguments is None:
                same = (call for call in self.calls if call.key == key)
                yield from (
                    (call, value) for call in same if call.source_digest(guard.subject.cache) == source
                )
                continue
            args = list(map(_restored, arguments[0]))
            kwargs = {name: _restored(item) for name, item in arguments[1].items()}
            run = functools.partial(guard.subject.function, *args, **kwargs)
            yield Call(key, Resolved(source, []), run, (args, kwargs), extra), value

    def samples(self, records: Dataset, variant: Variant) -> Iterable[tuple[Call, Any]]:
        """Each with the value to expect, where that is not its record's."""
        saved = [] if variant.entry and variant.entry.foreign else list(self.saved(variant))
        if saved and saved[0][1] is not None:
            return saved
        calls = itertools.chain(self.calls, (call for call, _ in saved), self.guard.subject.recall(records))
        return ((call, None) for call in calls)

    def run(self, variant: Variant, is_mild: bool) -> bool | None:
        """As `variants.Check`."""
        guard, evidence, entry = self.guard, self.guard.evidence, variant.entry
        is_stranger = not entry or not entry.firm
        self.passed, self.owed, self.patterns = variant.fingerprint, 0, None
        # Release 0.1.0 saw all that such a function depends on.
        if (
            is_stranger
            and evidence.is_self_contained
            and not evidence.doubts
            and not evidence.labelled(False)
        ):
            self.patterns = [] if any(map(guard.inputs.of_arguments, self.calls)) else None
            return True
        records = hurried(guard.subject.cache, guard.subject.name, variant.config)
        has_notes = entry and entry.firm and not entry.unchecked
        tried: set[str] = set()
        has_failed = False
        for call, alone in self.samples(records, variant):
            if entry and entry.foreign:
                found = call.key not in tried and abroad.find(records, guard.inputs, call, False, True)
                stored = found[1] if found else None
            else:
                stored = (
                    alone
                    if alone is not None or call.key in tried
                    else records.get(call.key, None, call.source)
                )
                stored = (
                    None
                    if stored is None or (has_notes and guard.find_stale_anywhere([call], variant))
                    else stored
                )
            if stored is None:
                continue
            agrees, inputs = guard.try_again(call, stored, is_mild)
            if agrees is False:
                self.passed = None
                return False
            has_failed |= agrees is None
            tried.update([call.key] if agrees else [])
            if inputs and self.patterns is None:
                self.patterns = guard.inputs.patterns(inputs, call)
            if len(tried) >= min(SPOT_CHECKS, max(len(self.calls), 1)):
                break
        self.owed = SPOT_CHECKS - len(tried) if tried else 0
        # A function that cannot run here, as without its audio, can be told no better.
        return True if tried else is_mild if has_failed else None
