"""Old records in a variant that the user has named: a dataset's items, and the results of `get_or_compute`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..._dataset import Dataset
from ..._errors import CacheError
from ..._sources import resolve
from ..evidence import digest
from ..guard import Guard, Query, Request, Result
from ..trace import tracing
from ..trace.inputs import Call
from ..walk.walk import Walk
from .notes import variants_of
from .old_evidence import OldEvidence
from .past import Past, look_up


class NamedPast(Past):
    def serve(
        self, request: Request, call_of: Callable[[Query], Call], indices: Sequence[Any] | None = None
    ) -> Request:
        """The same request, which computes only what cannot be recalled."""
        keys, sources = list(request.keys), request.sources
        if sources is not None:
            sources = [sources[key] for key in keys] if isinstance(sources, Mapping) else list(sources)

        def recall(query: Query) -> Result | None:
            at, _, _ = query
            source = sources[at] if sources else None
            source = source if source is None or type(source) is str else resolve(self.guard.cache, source)
            return self.recall(call_of(query)._replace(source=source), indices and indices[at])

        def compute(wanted: list[Query]) -> Iterator[Result | Exception]:
            found = list(map(recall, wanted))
            rest = [query for query, result in zip(wanted, found, strict=True) if not result]
            computed = iter(request.compute(rest) if rest else ())
            return (result or next(computed) for result in found)

        return request._replace(keys=keys, sources=sources, compute=compute)


class OldItems(NamedPast):
    def __init__(
        self, guard: Guard, dataset: Dataset, listed: dict[str, Any], kind: type, follow: Callable[[], Walk]
    ) -> None:
        super().__init__(guard, dataset, listed)
        self.kind, self.follow = kind.__qualname__, follow

    @functools.cached_property
    def old(self) -> tuple[Walk, OldEvidence, tuple[str, str], int]:
        """With the two digests that a note has, and how often the dataset has been refused."""
        old = OldEvidence((walk := self.follow()).evidence)
        return walk, old, old.of_items(), self.ledger.read(f"round of {self.listed['name']}") or 0

    def recall(self, call: Call, index: Any = None) -> Result | None:
        with tracing.unseen(), contextlib.suppress(CacheError):
            self.old  # noqa: B018, as a computation may warm what the walk counts
        return super().recall(call, index)

    def judge(self, call: Call, index: Any, value: Any, published: Any) -> Result | None:
        walk, old, (code, foundation), refusals = self.old
        note = "release" in self.listed and self.ledger.note(f"{self.address} items", call)
        if len(self.entries) != 1 or not self.local:
            return None  # No pack or remote has the notes, so its items may be of any code.
        if not note:
            return self.vouch(call, value, None, self.kind) if self.listed["release"] == 1 else None
        rows, state = walk.evidence.rows_at(index), walk.state_for_rows()
        data = state.each(rows, "row") if rows else str(index)
        is_same = note[0] == digest(
            [code, refusals, data, {**state.evidence.foundation, **state.evidence.facts}]
        )
        if not is_same or (note[2] != foundation and old.exact):
            return None
        return self.vouch(call, value, note, code, note[2])


class OldResults(NamedPast):
    def judge(self, call: Call, index: Any, value: Any, published: Any) -> Result | None:
        """What another function has stored, or what may have been put, stays as it is."""
        note = published or self.note_of(call) or self.ledger.note(f"{self.address} items", call)
        if note or self.has_inputs:
            return (value, None) if note and self.noted(note) is not None else None
        listed = variants_of(self.guard.cache, self.listed["name"], with_remote=False)
        if any(each["precious"] for each in listed if each["fingerprint"] == self.listed["fingerprint"]):
            return value, None
        return self.vouch(call, value, None)


def of_items(guard: Guard, dataset: Dataset, kind: type, follow: Callable[[], Walk]) -> OldItems | None:
    """`follow` makes a walk that does not narrow."""
    with tracing.unseen():
        listed = look_up(guard, dataset)
        return OldItems(guard, dataset, listed, kind, follow) if listed else None


def of_compute(guard: Guard, dataset: Dataset) -> OldResults | None:
    with tracing.unseen():
        if not (listed := look_up(guard, dataset)):
            return None
        past = OldResults(guard, dataset, listed)
    evidence = listed.get("evidence") or {}
    is_taken = listed.get("build") or evidence.get("chosen") or any(e.get("firm") for e in past.entries)
    return (
        past
        if past.has_inputs or not (is_taken or listed.get("precious") or "release" not in listed)
        else None
    )
