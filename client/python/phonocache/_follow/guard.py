"""Keeps one function's values current: it holds the variant, and stands between each call and its record."""

import contextlib
import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError
from .._hooks import log
from .._options import Options
from .._sources import Resolved
from . import abroad, checks, models, start, tracing
from .copies import copied
from .evidence import Evidence
from .inputs import Call, Inputs
from .ledger import Ledger, UnstoredError, as_if_read, drop_stale, hurried
from .spot_check import SpotCheck, keep_samples
from .variants import Chooser, Entry, Variant, entry_key

if TYPE_CHECKING:
    from .._cache import Cache

# After so many calls without a record to try, a function gives up on a variant that may be its own.
_PATIENCE = 8


class Subject(NamedTuple):
    cache: "Cache"
    name: str
    options: Options
    allow_random: bool
    function: Callable[..., Any]  # takes a call's `arguments`: the positional ones, and those by keyword
    front: str
    released: Callable[[], dict[str, Any]]
    more: dict[str, Any]
    # Calls that some of a variant's records answer, where those can be told from its keys.
    recall: Callable[[Dataset], Iterable[Call]] = lambda _: ()


class Guard:
    def __init__(self, subject: Subject, evidence: Evidence) -> None:
        self.subject, self.evidence = subject, evidence
        self.inputs = Inputs(subject.cache, subject.name, evidence)
        self.random = checks.RandomWatch(subject.name, subject.allow_random)
        self.dataset: Dataset | None = None  # until it is known
        self.is_quick = False  # a hit needs no further look
        self.noted_hit: Callable[[str, Any], Any] | None = None  # or only a look at its files
        self.attempts = self.owed_checks = self.running = 0
        self.has_sample = self.has_shared = False
        # During a check, the function's calls to itself.
        self.checking: dict[tuple[str, bytes], Any] | None = None
        # Whether the entry has been read since this process got a value. Before that, it may lack the patterns.
        self.is_confirmed = False
        _guards.add(self)
        start.warn_of_unfollowed(subject.name, evidence)

    @functools.cached_property
    def chooser(self) -> Chooser:
        subject = self.subject
        return Chooser(
            Ledger(subject.cache), subject.name, self.evidence, subject.front, subject.released, subject.more
        )

    @property
    def ledger(self) -> Ledger:
        return self.chooser.ledger

    def join(self, variant: Variant, key: str | None = None) -> None:
        subject = self.subject
        self.variant, self.entry = variant, variant.entry or Entry(None)
        self.entry_key = key or entry_key(variant.address)
        self.records = hurried(subject.cache, subject.name, variant.config, subject.options)
        self.dataset = Dataset(subject.cache, subject.name, variant.config, subject.options)
        for handle in (self.records, self.dataset):
            _native.remote_expect(handle, self.entry.firm)
        self.update_haste()

    def update_haste(self) -> None:
        reach = abroad.UNNOTED if self.entry.patterns is None else abroad.NONE
        _native.remote_limit(self.records, reach, reach)
        if self.dataset is not None:
            _native.remote_limit(self.dataset, abroad.ALL, reach)
        is_settled = self.is_confirmed and not self.owed_checks
        self.is_quick, self.noted_hit = is_settled and self.entry.patterns is None, None
        if is_settled and not self.is_quick:
            scope, project = (
                f"{self.variant.address} {self.entry.salt} ".encode(),
                os.fsencode(self.inputs.prefix),
            )
            self.noted_hit = functools.partial(
                _native.noted_hit, self.ledger.notes, scope, project, self.records
            )

    # Choosing

    def settle(self, calls: Sequence[Call], may_wait: bool = True, refused: str | None = None) -> None:
        """Leaves `dataset` at None if the daemon is in trouble, or a later call has to decide."""
        self.attempts += bool(calls)
        self.is_quick, self.is_confirmed, self.noted_hit = False, False, None
        self.dataset, self.owed_checks = None, 0 if refused else checks.requested_checks()

        def choose() -> None:
            check = SpotCheck(self, calls)
            variant = self.chooser.choose(check.run, may_wait and self.attempts <= _PATIENCE, refused)
            if variant is None:
                return
            self.join(variant)
            if check.passed == variant.fingerprint:
                self.owed_checks = max(self.owed_checks, check.owed)
                self.update_haste()
                if check.patterns is not None:
                    self.note_patterns(check.patterns)
            # The ranks that wait can tell by a first record whether their own weights give the same.
            has_weights = any(
                label.startswith((models.WEIGHTS, models.LOOSE)) for label in self.evidence.doubts
            )
            if has_weights and calls and self.subject.front == "memoize" and not len(self.records):
                self.get(calls[0])

        with tracing.unseen(), contextlib.suppress(CacheError):
            self.ledger.in_turn(self.subject.name, choose)

    def try_again(self, call: Call, stored: Any, is_mild: bool) -> tuple[bool | None, dict[str, str]]:
        """Whether it gives the stored value, or None if it raises; and its inputs."""
        self.checking = {}
        try:
            with checks.random_state_kept():
                value, inputs = self.inputs.trace(call._replace(run=copied(call.run)))
                self.checking = {}
                return checks.agree(stored, value, self.subject.options.tolerance) or (
                    is_mild and checks.is_random(value, copied(call.run))
                ), inputs
        except Exception:  # The caller gets it if its own call has to be computed.
            return None, {}
        finally:
            self.checking = None

    # Each record's inputs

    def find_stale(self, calls: Sequence[Call], variant: Variant | None = None) -> list[Call]:
        variant = variant or self.variant._replace(entry=self.entry)
        entry = variant.entry or Entry(None)
        keys = [self.ledger.key_for(f"{variant.address} {entry.salt}", call) for call in calls]
        records = () if self.dataset is None else self.records
        stale = []
        for call, key, note in zip(calls, keys, self.ledger.read_notes(keys), strict=True):
            is_adopted = note is None and entry.since and call.key in records
            if (
                is_adopted
                and (guessed := self.inputs.guess(entry.patterns or [], call, entry.since, entry.arrived))
                is not None
            ):
                self.ledger.note_inputs(key, call, guessed)
                note = [call.extra, guessed]
            if note and note[0] == call.extra and self.inputs.hold(note[1]):
                if tracing.active:
                    tracing.inherit({self.inputs.local(name): found for name, found in note[1].items()})
            elif note or call.extra or entry.patterns is not None:
                stale.append(call)
        return stale

    def find_stale_anywhere(self, calls: Sequence[Call], variant: Variant | None = None) -> list[Call]:
        """The same, for records that may be the remote's."""
        cache, entry = self.subject.cache, variant.entry if variant else self.entry
        if not cache.remote:
            return self.find_stale(calls, variant)
        records = abroad.local_only(cache, (variant or self.variant).address, None)
        absent = set(records.missing(call.key for call in calls))
        needs_note = bool(entry and entry.patterns is not None)
        return self.find_stale([call for call in calls if call.key not in absent], variant) + [
            call
            for call in calls
            if call.key in absent and not abroad.find(records, self.inputs, call, needs_note, False)
        ]

    def amend(self, **facts: Any) -> bool:
        """Needs the name's turn."""
        entry = dataclasses.replace(Entry.of(self.ledger.read(self.entry_key)) or self.entry, **facts)
        if is_written := self.ledger.write(self.entry_key, dataclasses.asdict(entry)):
            self.entry = entry
            self.update_haste()
        return is_written

    def note_patterns(self, patterns: list[list[str | int]]) -> bool:
        """From now on each hit has its inputs checked, in every process."""
        return self.amend(patterns=patterns[:64])

    def note_key(self, call: Call) -> str:
        return self.ledger.key_for(f"{self.variant.address} {self.entry.salt}", call)

    def copy_note(self, original: Call, call: Call, keys: Iterable[str]) -> None:
        _, inputs = self.ledger.read_notes([self.note_key(original)])[0]
        declared = original.source.files if isinstance(original.source, Resolved) else []
        inputs.update(
            {self.inputs.portable(tracing.FILE + os.fsdecode(path)): found.hex() for path, found in declared}
        )
        for key in keys:
            self.ledger.note_inputs(self.note_key(call._replace(key=key)), call, inputs)

    def compute(self, call: Call, twins: Iterable[str] = ()) -> Any:
        """Raises UnstoredError with a value whose inputs could not be noted."""
        sample = (
            None
            if self.has_sample or not self.evidence.doubts
            else call._replace(arguments=copied(call.arguments))
        )
        self.running += 1
        try:
            run = functools.partial(self.random.run, call.run, self.evidence.may_be_random)
            value, inputs = self.inputs.trace(call._replace(run=run))
        finally:
            self.running -= 1
        self.note(call, inputs, twins, value)
        if sample:
            self.has_sample = True
            keep_samples(self, [sample])
        return value

    def note(self, call: Call, inputs: dict[str, str], twins: Iterable[str], value: Any) -> None:
        try:
            if (inputs or call.extra) and self.entry.patterns is None:
                patterns = self.inputs.patterns(inputs, call)
                if not self.ledger.in_turn(self.subject.name, lambda: self.note_patterns(patterns)):
                    raise UnstoredError(value)
            shared = {name: found for name, found in inputs.items() if [name] in (self.entry.patterns or ())}
            if shared.items() - self.entry.shared.items() and not self.has_shared:
                self.has_shared = True
                self.ledger.in_turn(
                    self.subject.name, lambda: self.amend(shared={**self.entry.shared, **shared})
                )
            for key in [call.key, *twins] if self.entry.patterns is not None else ():
                self.ledger.note_inputs(self.note_key(call._replace(key=key)), call, inputs)
        except CacheError:
            raise UnstoredError(value) from None

    # A call

    def get(self, call: Call) -> Any:
        if self.checking is not None:
            memo, name = self.checking, (call.key, call.source_digest(self.subject.cache))
            return memo[name] if name in memo else memo.setdefault(name, call.run())
        if self.dataset is None:
            self.settle([call])
        if not self.prepare(call) or self.dataset is None:
            return as_if_read(self.inputs.trace(call)[0], self.subject.options.tolerance)
        computed: list[bool] = []

        def compute() -> Any:
            computed.append(True)
            return self.miss(call)

        try:
            value = self.dataset.get_or_compute(call.key, compute, call.source)
        except UnstoredError as unstored:
            return as_if_read(unstored.value, self.subject.options.tolerance)
        if self.confirm([] if computed else [call]) or computed:
            return value
        return as_if_read(self.inputs.trace(call)[0], self.subject.options.tolerance)

    def confirm(self, calls: list[Call]) -> bool:
        """False if a value that was just read is from a job with other inputs, as after a wait for its lease."""
        with contextlib.suppress(CacheError):
            if not self.is_confirmed:
                self.entry, self.is_confirmed = Entry.of(self.ledger.read(self.entry_key)) or self.entry, True
                self.update_haste()
            return self.entry.patterns is None or not self.find_stale(calls)
        return False

    def miss(self, call: Call) -> Any:
        if (value := self.borrow(call)) is not None:
            raise UnstoredError(value)
        if self.subject.cache.remote and (found := abroad.find(self.records, self.inputs, call, True, True)):
            self.note(call, found[0], (), found[1])
            return found[1]
        return self.compute(call)

    def lend(self, call: Call, built: Call) -> None:
        """A build names a record by its row, where a memoized call names it by its arguments."""
        address = [built.key, built.source_digest(self.subject.cache).hex(), built.extra]
        self.ledger.note(self.ledger.key_for(f"built {self.variant.address}", call), address)

    def borrow(self, call: Call) -> Any:
        """The record that a build has made for this call, or None."""
        if not self.entry.is_built:
            return None
        with contextlib.suppress(CacheError):
            if address := self.ledger.read_notes(
                [self.ledger.key_for(f"built {self.variant.address}", call)]
            )[0]:
                key, source, extra = address
                return self.current(
                    call._replace(key=key, source=Resolved(bytes.fromhex(source), []), extra=extra)
                )
        return None

    def current(self, call: Call) -> Any:
        is_current = call.key in self.records and not self.find_stale([call])
        return self.records.get(call.key, None, call.source) if is_current else None

    def prepare(self, call: Call) -> bool:
        """False if the variant's record, should there be one, is not to be trusted."""
        if self.dataset is None:
            return False
        try:
            if not self.is_confirmed:
                self.entry = Entry.of(self.ledger.read(self.entry_key)) or self.entry
            if self.entry.patterns is not None or call.extra:
                drop_stale(self.records, [call], self.find_stale)
            if self.owed_checks and (stored := self.records.get(call.key, None, call.source)) is not None:
                self.owed_checks -= 1
                if self.try_again(call, stored, is_mild=True)[0] is False:
                    self.move_on(call)
        except CacheError:
            return False
        self.update_haste()
        return True

    def move_on(self, call: Call) -> None:
        log(
            f"dataset {self.subject.name!r}: a spot check of key {call.key!r} gave another value than the stored one"
        )
        variant = self.variant
        self.ledger.in_turn(self.subject.name, lambda: self.chooser.withdraw(variant))
        self.settle([call], may_wait=False, refused=variant.fingerprint)


_guards: "weakref.WeakSet[Guard]" = weakref.WeakSet()


def _after_fork() -> None:
    for guard in _guards:
        guard.is_confirmed, guard.is_quick, guard.noted_hit = False, False, None
        guard.owed_checks, guard.checking = checks.requested_checks(), None


os.register_at_fork(after_in_child=_after_fork)
