"""Tries whether a variant's records are what a function would give now."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError
from .._sources import Resolved
from .checks import SPOT_CHECKS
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


def keep_sample(guard: "Guard", call: Call) -> None:
    """So that a later spot check has a record to try, whatever it is called with."""
    args, kwargs = call.arguments
    arguments = list(map(_storable, args)), {name: _storable(value) for name, value in kwargs.items()}
    sample = [call.key, call.source_digest(guard.subject.cache), *arguments, call.extra]
    with contextlib.suppress(CacheError, TypeError):
        if len(_native.pack(sample)) <= _LARGEST_SAMPLE:
            guard.ledger.notes.get_or_compute(
                f"sample of {guard.variant.address}", lambda: sample, str(guard.entry.salt)
            )


class SpotCheck:
    def __init__(self, guard: "Guard", calls: Sequence[Call]) -> None:
        self.guard, self.calls = guard, calls
        self.passed: str | None = None  # the fingerprint of the variant that the next two are about
        self.owed = 0  # how many of the coming hits are to be checked too
        self.patterns: list[list[str | int]] | None = None  # of its records' inputs

    def samples(self, records: Dataset, variant: Variant) -> Iterator[Call]:
        yield from self.calls
        if saved := self.guard.ledger.notes.get(f"sample of {variant.address}"):
            key, source, args, kwargs, extra = saved
            args, kwargs = (
                list(map(_restored, args)),
                {name: _restored(value) for name, value in kwargs.items()},
            )
            run = functools.partial(self.guard.subject.function, *args, **kwargs)
            yield Call(key, Resolved(source, []), run, (args, kwargs), extra)
        yield from self.guard.subject.recall(records)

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
        for call in self.samples(records, variant):
            stored = None if call.key in tried else records.get(call.key, None, call.source)
            if stored is None or (has_notes and guard.find_stale([call], variant)):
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
