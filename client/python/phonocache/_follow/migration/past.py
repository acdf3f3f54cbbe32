"""Gives one function the old records of one variant."""

import contextlib
import functools
import json
from collections.abc import Iterable
from typing import Any

from ... import _native
from ..._canonical import dumps
from ..._dataset import Dataset
from ..._errors import CacheError, DeniedError, FullError, UnavailableError
from ..checks import SPOT_CHECKS
from ..copies import copied
from ..evidence import digest
from ..guard import Guard, Result
from ..refuse import draws
from ..trace import tracing
from ..trace.inputs import Call, Digests
from . import notes
from .notes import Ledger, Pattern, variants_of
from .old_evidence import Entry, drawn_tensors

NEVER = tracing.UNKNOWN.encode().hex()  # a trace that never holds
_MARKS = {"firm", "packs", "verdicts"}  # fields that only the evidence of old records has
Samples = list[list[Pattern]]  # for each record that has agreed, the inputs that nothing had noted


def entries_of(ledger: Ledger, listed: dict[str, Any]) -> list[Entry]:
    """All that speak of a variant's records: this cache's, those of packs, and the remote's."""
    evidence = listed.get("evidence") or {}
    entries = [*evidence.get("packs", ()), *([{**evidence, "since": 0}] if "firm" in evidence else ())]
    if "release" not in listed:
        return entries
    own = ledger.read(f"evidence {listed['name']}@{listed['fingerprint']}")
    return [{**(own or {"unchecked": True}), "is_local": True}, *entries]


class Past:
    """The evidence's "verdicts" say which code has first asked for the old records, and what its spot checks found.

    No other code gets them after that, as a sample must not vouch for an edit.
    """

    def __init__(self, guard: Guard, dataset: Dataset, listed: dict[str, Any]) -> None:
        self.guard, self.listed, self.ledger = guard, listed, Ledger(guard.cache)
        self.dataset = notes.open_variant(
            guard.cache, listed["name"], dumps(listed["config"]), dataset._options
        )
        self.address = f"{listed['name']}@{listed['fingerprint']}"
        self.entries = entries_of(self.ledger, listed)
        self.local = next((entry for entry in self.entries if entry.get("is_local")), {})
        self.has_inputs = any(entry.get("patterns") is not None for entry in self.entries)
        self.since: int = self.local.get("since") or listed["first_generation"] * 1000
        self.redrawn = drawn_tensors(guard.evidence)
        self.verdicts: dict[tuple[str, str], Samples | None] = {}

    def recall(self, call: Call, index: Any = None) -> Result | None:
        """None if it has to be computed. `index` is an item's."""
        with tracing.unseen(), contextlib.suppress(CacheError):
            if found := _native.untraced_record(self.dataset, call.key, call.source):
                return self.judge(call, index, found[0], json.loads(found[1] or "null"))
        return None

    def judge(self, call: Call, index: Any, value: Any, published: Any) -> Result | None:
        raise NotImplementedError

    # A record's inputs

    def note_of(self, call: Call) -> Any:
        return self.local and self.ledger.note(f"{self.address} {self.local.get('salt')}", call)

    def noted(self, note: Any) -> Digests | None:
        """With what its pack says that all records have read. None if one of them has changed."""
        shared = [entry.get("shared", {}) for entry in self.entries if "may_guess" in entry]
        inputs: Digests = {}
        for each in [*shared, note[1] if note else self.local.get("arrived") or {}]:
            if (found := notes.translated(self.guard.inputs, each)) is None:
                return None
            inputs |= found
        return inputs

    def vouch(
        self, call: Call, value: Any, note: Any, scope: str = "", foundation: str = ""
    ) -> Result | None:
        """The value with its inputs, if its note holds and the spot checks agree."""
        inputs, guard = self.noted(note), self.guard
        if inputs is None:
            return None
        known = [p for entry in self.entries for p in entry.get("patterns") or ()]
        patterns = [[notes.renamed(parts[0]), *parts[1:]] for parts in known]
        if (scope, foundation) in self.verdicts:
            samples = self.verdicts[scope, foundation]
        else:
            work = functools.partial(self.check, call, value, inputs, patterns, scope, foundation)
            samples = _native.with_lock(guard.cache, f"evidence of {self.listed['name']}", work)
        if samples is None:
            return None
        unnoted = [*([] if note else patterns), *(pattern for sample in samples for pattern in sample)]
        names = [
            *notes.names_of(unnoted, call),
            *map(guard.inputs.portable, guard.inputs.look_at_arguments(call)),
        ]
        for name in names:
            if name not in inputs and guard.inputs.local(name)[1:] not in declared_paths(call):
                if (found := notes.unchanged_since(guard.inputs, name, self.since, inputs)) is None:
                    return None
                inputs[name] = found
        return value, {**guard.code.stamp(self.redrawn), **inputs}

    # The spot check

    def trial(self, call: Call, stored: Any) -> Iterable[str] | None:
        """The names of its inputs, or None if it gives another value.

        A function that cannot run here, as without its audio, or that is random, can be told no better.
        """
        guard = self.guard

        def traced() -> tuple[Any, Digests]:
            given = guard.inputs.look_at_arguments(call)
            value, trace = guard.inputs.observe(copied(call.run))
            return value, guard.inputs.of_trace(trace, call, given)

        try:
            value, inputs = guard.again(traced)
        except Exception:
            return ()
        if _native.difference(stored, value, self.dataset._tolerance()) and not self.is_random(call, value):
            return None
        # The entry and the notes cover a memoized function that it calls, by its code and its inputs.
        covered = tuple(f"{tracing.RECORD}\0{name}@" for name in guard.evidence.memoized)
        return [name for name in inputs if not name.startswith(covered)]

    def is_random(self, call: Call, value: Any) -> bool:
        with draws.kept(), contextlib.suppress(Exception):  # A function that runs only once cannot be told.
            return _native.difference(value, self.guard.again(call.run)) is not None
        return False

    def check(
        self, call: Call, value: Any, inputs: Digests, patterns: list[Pattern], scope: str, foundation: str
    ) -> Samples | None:
        """Makes one more check if any is due. Needs the lock of the name."""
        code, evidence = self.guard.code, self.dataset._stored_evidence()
        verdicts = evidence.get("verdicts", {})
        facts = code.facts(self.redrawn)
        verdict = verdicts.setdefault(f"{scope}:{facts['code_name']}", {**facts, "samples": {}})
        earlier = [each for key, each in verdicts.items() if key.startswith(f"{scope}:")]
        is_edited = any(
            code.digest(each["code_name"]) not in (None, int(each["code"], 16)) for each in earlier
        )
        context = digest([self.guard.facts()["foundation"], len(self.entries), foundation])
        # Names may have a NUL, which evidence cannot hold.
        found_before = json.loads(verdict["samples"].get(context, "[]"))
        samples: Samples | None = None if is_edited or evidence.get("round") else found_before
        if samples is not None and len(samples) < SPOT_CHECKS:
            names = self.trial(call, value) if samples or self.fits() else None
            known = {*inputs, *notes.names_of(patterns, call)}
            samples.append(list(notes.patterns_of((name for name in names or () if name not in known), call)))
            samples = samples if names is not None and is_regular(samples) else None
            verdict["samples"][context] = json.dumps(samples)
            with contextlib.suppress(DeniedError, FullError):
                self.dataset._amend(json.dumps({"verdicts": verdicts}))
        if samples is None or len(samples) >= SPOT_CHECKS:
            self.verdicts[scope, foundation] = samples
            self.conclude(samples)
        return samples

    def fits(self) -> bool:
        return True

    def conclude(self, samples: Samples | None) -> None:
        pass


def declared_paths(call: Call) -> set[str]:
    return call.declared() | {str(path) for path, _ in call.files}


def is_regular(samples: Samples) -> bool:
    """False if each has read something of its own whose name is not in its arguments, so that the rest's is unknown."""
    fixed = [{parts[0] for parts in sample if len(parts) == 1} for sample in samples]
    has_own = (names.difference(*fixed[:at], *fixed[at + 1 :]) for at, names in enumerate(fixed))
    return len(samples) < SPOT_CHECKS or not all(has_own)


def look_up(guard: Guard, dataset: Dataset) -> dict[str, Any] | None:
    """The variant as it is listed, if it may have old records."""

    def look() -> Any:
        evidence = dataset._stored_evidence()
        with_remote = bool(evidence.keys() & _MARKS)
        listed = variants_of(guard.cache, dataset.name, with_remote)
        return next((each for each in listed if each["fingerprint"] == dataset.fingerprint), {})

    def is_back() -> object:
        with contextlib.suppress(UnavailableError):
            return _native.list_variants(guard.cache, dataset.name, False) and object()
        return False

    try:
        with tracing.unseen():
            listed: dict[str, Any] = look()
    except CacheError as error:
        if isinstance(error, UnavailableError):  # Once the daemon is back, a new guard looks again.
            guard.evidence.probes.looks.append((is_back, False))
        return None
    is_old = "release" in listed or (listed.get("evidence") or {}).keys() & _MARKS
    return listed if is_old and not dataset._identity()[4] else None
