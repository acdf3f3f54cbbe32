"""Old records in a variant that the user has named: a dataset's items, and the results of `get_or_compute`."""

import contextlib
import functools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ... import _native
from ..._errors import CacheError
from .. import tracing
from ..evidence import Evidence, digest
from ..inputs import Call
from ..state import State
from .doubts import Doubts
from .past import NEVER, Past, look_up

if TYPE_CHECKING:
    from ..._dataset import Dataset
    from ..guard import Guard, Result


class OldItems(Past):
    follow: Callable[[], Evidence]
    kind: str

    @functools.cached_property
    def old(self) -> tuple[Doubts, str, str, int]:
        doubts = Doubts(self.follow())
        return doubts, *doubts.of_items(), self.ledger.read(f"round of {self.listed['name']}") or 0

    def recall(self, call: Call, index: Any = None) -> "Result | None":
        with tracing.unseen(), contextlib.suppress(CacheError):
            self.old  # noqa: B018, as a computation may warm what the walk counts
        return super().recall(call, index)

    def judge(self, call: Call, index: Any, value: Any, published: Any) -> "Result | None":
        doubts, firm, all_doubts, refusals = self.old
        note = "release" in self.listed and self.ledger.note(f"{self.address} items", call)
        if len(self.entries) != 1 or not self.local:
            return None  # No pack or remote has the notes, so its items may be of any code.
        if not note:
            return self.vouch(call, value, None, self.kind) if self.listed["release"] == 1 else None
        rows = []
        for container in doubts.evidence.rows:
            with contextlib.suppress(LookupError, TypeError):
                rows.append(container[index])
        state = State(seen := Evidence(doubts.evidence.root), doubts.evidence.walk, lambda _: None)
        state.watches = False
        data = state.each(rows, "row") if rows else str(index)
        is_same = note[0] == digest([firm, refusals, data, {**seen.doubts, **seen.facts}])
        if not is_same or (note[2] != all_doubts and doubts.exact):
            return None
        return self.vouch(call, value, note, firm, note[2])


class OldResults(Past):
    def judge(self, call: Call, index: Any, value: Any, published: Any) -> "Result | None":
        """What another function has stored, or what may have been put, stays as it is."""
        note = published or self.note_of(call) or self.ledger.note(f"{self.address} items", call)
        if note or self.has_inputs:
            return (value, None) if note and self.noted(note) is not None else None
        listed = json.loads(_native.list_variants(self.guard.cache, self.listed["name"], False))
        if any(each["precious"] for each in listed if each["fingerprint"] == self.listed["fingerprint"]):
            return value, None
        return self.vouch(call, value, None)


def _engage(past: Past) -> None:
    past.guard.past, past.guard.untraced = past, {"untraced": NEVER}
    past.guard.renew_checker(past.guard.requested)


def meet_items(guard: "Guard", dataset: "Dataset", kind: type, follow: Callable[[], Evidence]) -> None:
    """`follow` gives the evidence of a walk that does not narrow."""
    if listed := look_up(guard, dataset):
        with tracing.unseen():
            past = OldItems(guard, dataset, listed)
        past.follow, past.kind = follow, kind.__qualname__
        _engage(past)


def meet_compute(guard: "Guard", dataset: "Dataset") -> None:
    if listed := look_up(guard, dataset):
        with tracing.unseen():
            past = OldResults(guard, dataset, listed)
        evidence = listed.get("evidence") or {}
        is_taken = listed.get("build") or evidence.get("chosen") or any(e.get("firm") for e in past.entries)
        if past.has_inputs or not (is_taken or listed.get("precious") or "release" not in listed):
            _engage(past)
