"""Finds the variant whose records a function may use, or starts one.

The ledger has an *entry* for each variant: the digest of what certainly counts (`firm`), and the sets of doubts that
are known to give its values. A config only has to be unlike the others, and is that of release 0.1.0 where it can be.
"""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .. import _native
from .._canonical import dumps
from .._hooks import log
from .._options import Options
from . import abroad, models
from .evidence import Evidence, digest
from .ledger import Ledger
from .wrappers import KEPT

_REMEMBERED = 8
# A model may draw a weight that it never uses. More than these are another model.
_LOOSE_TENSORS = 4


@dataclasses.dataclass
class Entry:
    firm: str | None  # None once its records are known to be of other code
    doubts: list[dict[str, str]] = dataclasses.field(default_factory=list)
    loose: list[str] = dataclasses.field(default_factory=list)  # the doubts that have proved not to matter
    labels: dict[str, str] = dataclasses.field(default_factory=dict)  # to say what has changed
    patterns: list[list[str | int]] | None = None  # None while no record is known to have inputs
    # The latest digest of each input that records have in common, such as a lexicon. It travels in packs.
    shared: dict[str, str] = dataclasses.field(default_factory=dict)
    # A record without a note of its inputs came from elsewhere. It holds if they are no newer than this, in ns.
    since: int = 0
    arrived: dict[str, str] = dataclasses.field(default_factory=dict)  # its pack's `shared`, for those
    salt: int = 0  # of its notes' keys
    is_built: bool = False  # some of its records are named by rows of a manifest
    unchecked: bool = False  # its records have come in a pack
    foreign: bool = False  # its doubts are the remote's, and this node's own records may have others

    @classmethod
    def of(cls, data: Any) -> "Entry | None":
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: data[name] for name in names if name in data}) if isinstance(data, dict) else None

    def differences(self, doubts: dict[str, str]) -> list[str]:
        """From the nearest set that is known."""
        each = (
            [
                label
                for label in sorted({*known, *doubts} - {*self.loose})
                if known.get(label) != doubts.get(label) and (label in known or not label.startswith(KEPT))
            ]
            for known in self.doubts
        )
        return min(each, key=len, default=["everything"])

    def accept(self, doubts: dict[str, str]) -> None:
        for known in self.doubts[-1:]:
            changed = [label for label in doubts if label in known and known[label] != doubts[label]]
            redrawn = [
                label
                for label in changed
                if label.startswith(models.WEIGHTS) and models.is_redrawn(known[label], doubts[label])
            ]
            loose = [label for label in changed if label.startswith(models.LOOSE)]
            self.loose = sorted({*self.loose, *loose, *(redrawn if len(redrawn) <= _LOOSE_TENSORS else ())})
        self.doubts = [*self.doubts, doubts][-_REMEMBERED:]
        self.unchecked = self.foreign = False


class Variant(NamedTuple):
    name: str
    config: str
    fingerprint: str
    entry: Entry | None
    records: int = 0
    last_used: int = 0  # in ns
    made: int = 0

    @property
    def address(self) -> str:
        return f"{self.name}@{self.fingerprint}"


def entry_key(address: str) -> str:
    """client/engine/evidence.c has the same."""
    return f"evidence {address}"


# Whether a variant's records agree with the function; None if no record could be tried. It is told whether the doubts
# are such that a function which cannot be checked may keep them.
Check = Callable[[Variant, bool], bool | None]


class Chooser:
    def __init__(
        self,
        ledger: Ledger,
        name: str,
        evidence: Evidence,
        front: str,
        released: Callable[[], dict[str, Any]],
        more: dict[str, Any],
    ) -> None:
        """`released` gives the config that 0.1.0 made for this `front`, to which a new variant's adds `more`."""
        self.ledger, self.name, self.evidence, self.front = ledger, name, evidence, front
        self.released, self.more = released, more
        self.firm = evidence.firm
        self.index_key = f"variants of {name} for {self.firm}"
        self.published: list[Variant] = []

    def variant(self, config: str, **facts: int) -> Variant:
        handle = _native.Dataset(
            self.ledger.cache, self.name, config, Options(False, False, 0, False, 1), True, 0
        )
        _, fingerprint, canonical, _, _ = handle._identity()
        assert fingerprint and canonical  # noqa: PT018
        return Variant(
            self.name,
            canonical,
            fingerprint,
            Entry.of(self.ledger.read(entry_key(f"{self.name}@{fingerprint}"))),
            **facts,
        )

    def stored(self) -> list[Variant]:
        """The most recently used first."""
        listed = [
            entry
            for entry in json.loads(self.ledger.cache._status())["datasets"]
            if entry["name"] == self.name
        ]
        variants = []
        for entry in listed:
            micros = max(
                entry.get("last_used_micros", 0), entry["last_used"] * 10**6, entry["first_generation"]
            )
            variants.append(
                self.variant(
                    dumps(entry["config"]),
                    records=entry["records"],
                    last_used=micros * 1000,
                    made=entry["first_generation"] * 1000,
                )
            )
        counts = {variant.fingerprint: variant.records for variant in self.published}
        variants = [v._replace(records=max(v.records, counts.pop(v.fingerprint, 0))) for v in variants]
        variants += (variant for variant in self.published if variant.fingerprint in counts)
        return sorted(variants, key=lambda variant: -variant.last_used)

    def adopt(self, listed: dict[str, Any]) -> Variant:
        """The remote's evidence speaks for a variant, unless this node has records of other code."""
        variant = self.variant(dumps(listed["config"]), records=listed["records"])
        own, evidence = variant.entry, listed["evidence"] or {}
        theirs = Entry.of(evidence) if evidence.get("firm") else None
        if not theirs:
            return variant
        is_akin = own is not None and own.firm == theirs.firm
        if own and is_akin and any(not own.differences(doubts) for doubts in theirs.doubts):
            entry = dataclasses.replace(
                own, patterns=theirs.patterns if own.patterns is None else own.patterns
            )
        elif (
            has_own := len(abroad.local_only(self.ledger.cache, self.name, variant.config)) > 0
        ) and not is_akin:
            return variant
        else:
            entry = dataclasses.replace(theirs, salt=own.salt if own else time.time_ns(), foreign=has_own)
            entry.patterns = own.patterns if own and has_own and theirs.patterns is None else theirs.patterns
        if entry != own:
            self.ledger.write(entry_key(variant.address), dataclasses.asdict(entry))
        return variant._replace(entry=entry)

    def is_ours(self, variant: Variant) -> bool:
        return variant.entry is not None and variant.entry.firm == self.firm

    def matches(self, variant: Variant) -> bool:
        entry = variant.entry
        return bool(
            entry
            and self.is_ours(variant)
            and not entry.unchecked
            and not entry.differences(self.evidence.doubts)
        )

    def natural(self) -> dict[str, Any]:
        config = {**self.released(), **self.more}
        uses = {**config.get("uses", {}), **self.evidence.labelled(everything=False), **self.evidence.weights}
        return {**config, "uses": uses} if uses else config

    def save(self, variant: Variant, entry: Entry) -> Variant:
        if (
            self.ledger.write(entry_key(variant.address), dataclasses.asdict(entry))
            and entry.firm == self.firm
        ):
            self.list_first(variant)
        return variant._replace(entry=entry)

    def list_first(self, variant: Variant) -> None:
        index = self.ledger.read(self.index_key) or {}
        others = [config for config in index.get(self.front, []) if config != variant.config]
        self.ledger.write(self.index_key, {**index, self.front: [variant.config, *others][:_REMEMBERED]})

    def new_entry(self, **facts: Any) -> Entry:
        return Entry(
            self.firm,
            [self.evidence.doubts],
            labels=self.evidence.labelled(everything=True),
            salt=time.time_ns(),
            **facts,
        )

    def choose(self, check: Check, may_wait: bool, refused: str | None = None) -> Variant | None:
        """Needs the name's turn. With `may_wait` it gives None where a later call may settle what this one cannot."""
        self.published = list(map(self.adopt, abroad.published(self.ledger.cache, self.name)))
        index = self.ledger.read(self.index_key) or {}
        for variant in map(self.variant, index.get(self.front, [])):
            if self.matches(variant):
                return variant
        stored = self.stored()
        known = {variant.fingerprint for variant in stored}
        listed = (self.variant(config) for configs in index.values() for config in configs)
        variants = [
            variant
            for variant in [*stored, *(v for v in listed if v.fingerprint not in known)]
            if variant.fingerprint != refused
        ]
        is_open = False
        for variant in self.candidates(variants):
            if self.matches(variant):
                self.list_first(variant)
                return variant
            verdict = self.judge(variant, check)
            if verdict is None and self.front == "build" and self.joins_unchecked(variant):
                return variant
            is_open |= verdict is None
            entry = variant.entry
            if verdict and entry and entry.firm:
                entry.accept(self.evidence.doubts)
                return self.save(variant, entry)
            if verdict:
                return self.save(variant, self.new_entry(since=entry.since if entry else variant.made))
            if verdict is False and not (entry and entry.firm):
                self.save(variant, Entry(None))
        return None if is_open and may_wait else self.create(stored)

    def joins_unchecked(self, variant: Variant) -> bool:
        """The tasks of a job array share no row to compare. They have to fill one variant all the same."""
        entry = variant.entry
        is_published = any(each.fingerprint == variant.fingerprint for each in self.published)
        if not (is_published and entry and self.is_ours(variant)) or entry.foreign or entry.unchecked:
            return False
        if self.variant(dumps(self.natural())).fingerprint != variant.fingerprint:
            return False
        changed = entry.differences(self.evidence.doubts)
        if others := [label for label in changed if not label.startswith((models.WEIGHTS, models.LOOSE))]:
            log(
                f"dataset {self.name!r}: this node differs from the one that first published it in "
                f"{', '.join(others[:4])}, and has no row in common with the remote by which to check the values"
            )
        return True

    def candidates(self, variants: list[Variant]) -> Iterator[Variant]:
        strangers = [
            v for v in variants if v.records and (not v.entry or (v.entry.unchecked and not v.entry.firm))
        ]
        if strangers:
            wanted = {self.variant(dumps(config)).fingerprint for config in (self.natural(), self.released())}
            yield from (variant for variant in strangers if variant.fingerprint in wanted)
        ours = [variant for variant in variants if self.is_ours(variant)]
        yield from filter(self.matches, ours)
        yield from ours[:2]

    def judge(self, variant: Variant, check: Check) -> bool | None:
        is_known = variant.entry is not None and variant.entry.firm is not None
        changed = variant.entry.differences(self.evidence.doubts) if variant.entry and is_known else []
        is_mild = all(label.startswith(("the library", "the device", models.LOOSE)) for label in changed)
        if any(label.startswith(KEPT) and label in self.evidence.doubts for label in changed):
            return False
        if not variant.records:
            return all(not label.startswith((models.WEIGHTS, "the training")) for label in changed)
        return check(variant, is_mild)

    def create(self, stored: list[Variant]) -> Variant:
        taken = {variant.fingerprint for variant in stored if variant.records}
        config = self.natural()
        for attempt in range(2, 1000):
            variant = self.variant(dumps(config))
            if not variant.entry and variant.fingerprint not in taken:
                break
            uses = {**config.get("uses", {}), **self.causes(variant.entry)}
            config = {
                **config,
                "uses": uses
                if uses != config.get("uses", {})
                else {**uses, "something that it reads": str(attempt)},
            }
        return self.save(variant, self.new_entry())

    def causes(self, entry: Entry | None) -> dict[str, str]:
        """What sets this function apart from the one whose config it would have had."""
        if not entry or not entry.firm:
            return {}
        labels = self.evidence.labelled(everything=True)
        if entry.firm != self.firm:
            return {label: found for label, found in labels.items() if entry.labels.get(label) != found}
        changed = entry.differences(self.evidence.doubts)
        summary = digest(sorted(self.evidence.doubts.items()))[:8]
        return dict.fromkeys(changed[:4], summary)

    def withdraw(self, variant: Variant) -> None:
        """A later check has found that its records are not this function's after all."""
        entry = self.variant(variant.config).entry
        if entry and entry.firm == self.firm:
            entry.doubts = [
                known
                for known in entry.doubts
                if Entry(None, [known], entry.loose).differences(self.evidence.doubts)
            ]
            self.ledger.write(
                entry_key(variant.address), dataclasses.asdict(entry if entry.doubts else Entry(None))
            )
