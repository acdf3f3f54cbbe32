"""Old variants that a memoized or built function had to itself."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable
from typing import Any

from ... import _native
from ..._canonical import dumps
from ..._dataset import Dataset
from ..._errors import CacheError
from ..._sources import Resolved
from ..evidence import Evidence, digest
from ..guard import Guard, Query, Request, Result
from ..trace import tracing
from ..trace.inputs import Call
from ..walk import start
from .notes import Ledger, open_variant, variants_of
from .old_evidence import OldEvidence, drawn_tensors
from .past import NEVER, Past, Samples, entries_of, look_up

_FOUNDATION = _native.trace_kinds()["FOUNDATION"]


class Origin:
    """How to see a function as 0.2.0 did. `follow` gives the evidence of a walk that does not narrow."""

    def __init__(self, follow: Callable[[], Evidence], memoized: object, config: object = None) -> None:
        """A build has no `memoized`, but the `config` that 0.1.0 made for it."""
        self.follow, self.memoized, self.config = follow, memoized, config

    @functools.cached_property
    def evidence(self) -> OldEvidence:
        return OldEvidence(self.follow())

    @functools.cached_property
    def identify(self) -> Callable[..., tuple[str, Any, int]]:
        twin: Any = object.__new__(type(self.memoized))
        vars(twin).update(vars(self.memoized))
        twin._class_digest = functools.cache(lambda kind: start.class_digest(kind, narrows=False)[0])
        return twin._identify  # type: ignore[no-any-return]


class Adopter(Guard):
    """The part of an `OwnVariant` that the migration reads, and that it resets if a spot check refuses the variant."""

    origin: Origin
    dataset: Dataset | None = None
    past: "OldVariant | None" = None


class OldVariant(Past):
    guard: Adopter

    def __init__(self, guard: Adopter, dataset: Dataset, listed: dict[str, Any]) -> None:
        super().__init__(guard, dataset, listed)
        self.redrawn = set(listed["evidence"].get("redrawn", ()))
        self.may_guess = all(
            e.get("since") or e.get("may_guess") or e.get("firm") is None for e in self.entries
        )

    def extra(self, call: Call, conversions: Any) -> str:
        """What a note has in place of a row."""
        if self.guard.origin.memoized is None:
            return digest(conversions) if conversions else ""
        run: Any = call.run
        has_owner = len(run.args) > len(call.arguments[0])
        row = self.guard.origin.identify(run.args, run.keywords, self.guard.evidence, has_owner)[2]
        return f"{row:016x}" if row else ""

    def recall(self, call: Call, index: Any = None) -> Result | None:
        """A build gives its row's conversions as `index`."""
        found = super().recall(call, index)
        if self.guard.origin.memoized is None or self.guard.past is not self:
            return found
        with tracing.unseen(), contextlib.suppress(CacheError):
            if (
                not found
                and self.local.get("is_built")
                and (built := self.ledger.note(f"built {self.address}", call))
            ):
                row = call._replace(key=built[0], source=Resolved(bytes.fromhex(built[1]), call.files))
                stored = _native.untraced_record(self.dataset, row.key, row.source)
                found = stored and self.judge_note(row, built[2], stored[0], self.note_of(row))
                if found and self.guard.past is self:  # It stays under its row's key alone.
                    self.guard.inputs.pass_on(found[1] or {}, [])
                    return found[0], None
        return found

    def serve(self, request: Request, call: Call, start_over: Callable[[Call], Any]) -> Request:
        """The same request for a memoized call, which is computed only if it cannot be recalled."""

        def compute(wanted: list[Query]) -> Iterable[Result | Exception]:
            found = self.recall(call)
            if self.guard.past is not self:  # The variant was refused, so the value belongs in another.
                return [(start_over(call), None)]
            return [found] if found else request.compute(wanted)

        return request._replace(compute=compute)

    def judge(self, call: Call, index: Any, value: Any, published: Any) -> Result | None:
        return self.judge_note(call, self.extra(call, index), value, published or self.note_of(call))

    def judge_note(self, call: Call, extra: str, value: Any, note: Any) -> Result | None:
        is_known = note[0] == extra if note else self.may_guess or not (extra or self.has_inputs)
        return self.vouch(call, value, note) if is_known and self.entries else None

    @functools.cached_property
    def alone(self) -> dict[tuple[str, bytes], Any]:
        """What a few rows of a batched build gave without their batch, whose padding moves the values a little."""
        saved = self.ledger.samples(self.address) if len(self.entries) == 1 else ()
        return {(key, source): value for key, source, _, _, value in saved if value is not None}

    def trial(self, call: Call, stored: Any) -> Iterable[str] | None:
        names = super().trial(call, self.alone.get((call.key, call.source_digest(self.guard.cache)), stored))
        return names if self.redrawn <= self.guard.use.unused or names == () else None

    def agrees(self, calls: list[Call], converted: list[Any]) -> bool:
        """Before a build compares its rows. Those that 0.2.0 kept for this come first."""
        kept = {key for key, _ in self.alone}
        for call, conversions in sorted(
            zip(calls, converted, strict=True), key=lambda row: row[0].key not in kept
        ):
            if not self.verdicts:
                self.recall(call, conversions)
        return self.guard.past is self

    def fits(self) -> bool:
        return all(map(self.guard.origin.evidence.fit, self.entries))

    def conclude(self, samples: Samples | None) -> None:
        guard, evidence = self.guard, self.dataset._stored_evidence()
        facts = guard.code.facts(self.redrawn)
        verdict = evidence.get("verdicts", {}).get(f":{facts['code_name']}", {})
        if samples is None and not self.listed["evidence"].get("packs", ())[evidence.get("known_packs", 0) :]:
            if verdict.get("code") == facts["code"]:
                _native.refuse_variant(self.dataset, guard.checker)
                guard.dataset = guard.past = None
        elif samples and not any(samples) and not self.has_inputs and evidence.get("trace") == NEVER:
            stamp = {
                _FOUNDATION: guard.facts()["foundation"],
                tracing.CODE + facts["code_name"]: facts["code"],
            }
            trace = _native.trace_bytes({name: int(text, 16) for name, text in stamp.items()})
            self.dataset._amend(json.dumps({"trace": trace.hex()}))
        guard.renew_checker()


def _is_free(evidence: dict[str, Any]) -> bool:
    """Whether no function has it, or only one whose spot checks have all failed."""
    found = {
        text for verdict in evidence.get("verdicts", {}).values() for text in verdict["samples"].values()
    }
    return not evidence.get("chosen") or found == {"null"}


def _adopt(guard: Adopter, natural: Dataset, config: Callable[[], dict[str, Any]]) -> bool:
    ledger, origin, best = Ledger(guard.cache), guard.origin, []
    for listed in variants_of(guard.cache, guard.name, with_remote=True):
        evidence = listed.get("evidence") or {}
        if not (listed["records"] and _is_free(evidence) and (entries := entries_of(ledger, listed))):
            continue
        old = origin.evidence
        is_named = any(entry.get("firm") for entry in entries)
        if not all(map(old.fit, entries)) or not (
            is_named or listed["config"] == json.loads(dumps(origin.config or config()))
        ):
            continue
        redrawn = set().union(*(old.redrawn(entry) for entry in entries if entry.get("firm")))
        redrawn = (redrawn if is_named else drawn_tensors(guard.evidence)) & guard.evidence.tensors.keys()
        facts = {**guard.facts(), **guard.code.facts(redrawn), "redrawn": sorted(redrawn)}
        facts["firms"] = [entry.get("firm") for entry in entries]
        if evidence.get("code") != facts["code"]:
            distance = sum(len(old.changed(entry)) for entry in entries)
            best.append(((not is_named, distance, -listed.get("last_used_micros", 0)), listed, facts))
    if best:
        _, listed, facts = min(best, key=lambda each: each[0])
        packs = len((listed.get("evidence") or {}).get("packs", ()))
        fields = {**facts, "trace": NEVER, "verdicts": {}, "makers": {}, "known_packs": packs}
        open_variant(guard.cache, guard.name, dumps(listed["config"]), natural._options)._amend(
            json.dumps(fields)
        )
    return bool(best)


def adopt(guard: Adopter, natural: Dataset, config: Callable[[], dict[str, Any]]) -> bool:
    """Gives an old variant the function's evidence, if its entry is of this function. True if one serves it now."""

    def work() -> bool:
        return guard.checker.choose(natural, False)[1] or _adopt(guard, natural, config)

    with contextlib.suppress(CacheError):
        listed = variants_of(guard.cache, guard.name, with_remote=True)
        if any(
            "release" in each or (each.get("evidence") or {}).keys() & {"firm", "packs"} for each in listed
        ):
            return bool(_native.with_lock(guard.cache, f"evidence of {guard.name}", work))
    return False


def meet(guard: Adopter, dataset: Dataset) -> OldVariant | None:
    past, untraced = None, None
    with tracing.unseen(), contextlib.suppress(CacheError):
        evidence = dataset._stored_evidence()
        if "trace" in evidence and (listed := look_up(guard, dataset)):
            past = OldVariant(guard, dataset, listed)
            # The evidence may be another node's, and then says nothing of the records here.
            is_other = bool(past.local) and past.local.get("firm") not in evidence["firms"]
            untraced = NEVER if is_other or past.has_inputs else None
            past = None if is_other else past
    if untraced != guard.untraced:
        guard.untraced = untraced
        guard.renew_checker()
    return past
