"""A worker's side of staleness: it chooses the variant, knows which rows' records are stale, and notes what each
computation has read."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _native
from .._canonical import dumps, restore_numbers
from .._errors import CacheError, InvalidValueError, UnavailableError
from .._follow import checks
from .._follow.evidence import digest
from .._follow.guard import Guard, Subject
from .._follow.inputs import Call, leaves
from .._follow.ledger import UnstoredError, hurried
from .._follow.variants import Entry, entry_key
from .._options import TOLERANCE_KEY
from .._sources import Resolved, files_changed
from .calling import Calling, Columns
from .job import Job

if TYPE_CHECKING:
    from .._cache import Cache

T = TypeVar("T")


class Following:
    def __init__(self, job: Job, calling: Calling) -> None:
        self.job, self.calling, self.memoized = job, calling, calling.memoized
        self.guard: Guard | None = None
        self.samples: list[Call] = []  # rows that a later build is likely to choose by too
        self.setting_texts = list(leaves(calling.settings))

    @functools.cached_property
    def cache(self) -> "Cache":
        from .._cache import connect

        return self.job.cache or connect()

    def alone(self, _settings: object, /, **columns: Any) -> Any:
        return self.calling.alone(columns)

    def start(self, name: str, config: dict[str, Any]) -> Guard:
        job, function = self.job, self.calling.function
        # Elsewhere the function may be memoized in the plainest way, and find the records all the same.
        files = [name for name in job.files if name in inspect.signature(function).parameters]
        memoized = self.memoized = self.memoized or self.cache.memoize(
            name, files=files, ignore=job.ignore, tolerance=config.get(TOLERANCE_KEY)
        )(function)
        settings = memoized._settings
        options = settings.options._replace(
            tolerance=settings.options.tolerance or config.get(TOLERANCE_KEY, 0)
        )
        config = {**config, TOLERANCE_KEY: options.tolerance} if options.tolerance else config
        given: dict[str, Any] = {field: config[field] for field in ("settings", "uses") if field in config}
        if options.tolerance != settings.options.tolerance:
            given[TOLERANCE_KEY] = options.tolerance
        subject = Subject(
            self.cache,
            name,
            options,
            settings.allow_random or job.allow_random,
            self.alone if self.calling.works_ahead else function,
            "build",
            lambda: config,
            settings.config_data(),
        )
        depends = [*job.depends, *filter(None, [job.load])]
        return Guard(subject, memoized._evidence(function, dumps(given) if given else None, depends))

    def read(self, row: dict[str, Any]) -> tuple[Columns, Resolved]:
        """The source stands for the files of `--audio` or `files=`. Only a parent in Python tells their digests."""
        if self.job.spools:
            columns, files = self.job.fetch(row["arguments"])
        else:
            columns = restore_numbers(row["arguments"])
            files = [(columns[name], b"") for name in self.job.files]
        return columns, Resolved(bytes.fromhex(row["source"]), files)

    def call(self, row: dict[str, Any]) -> Call:
        calling, (columns, source) = self.calling, self.read(row)
        extra = digest(converted) if (converted := calling.conversions(columns)) else ""
        if calling.works_ahead:
            function, args, kwargs = self.alone, [self.setting_texts], columns
        else:
            function, (args, kwargs) = calling.function, calling.bind(calling.parameters, columns)
        return Call(
            row["keys"][0], source, functools.partial(function, *args, **kwargs), (args, kwargs), extra
        )

    def calls(self, rows: list[dict[str, Any]]) -> dict[int, Call]:
        """By their numbers, without the rows that will be rejected in their turn."""
        calls = {}
        for number, row in enumerate(rows):
            try:
                calls[number] = self.call(row)
            except Exception:
                continue
        return calls

    def choose(self, request: dict[str, Any]) -> dict[str, Any]:
        guard = self.guard = self.start(request["name"], request["config"])
        calls = list(self.calls(request["choose"]).values())
        self.samples = calls[:: len(calls) // checks.SPOT_CHECKS + 1]
        if "replaces" in request:
            guard.ledger.in_turn(request["name"], lambda: self.begin_draft(guard, request["replaces"]))
        else:
            guard.settle(calls, may_wait=False)
            for call in calls if guard.dataset is not None and checks.requested_checks() else ():
                guard.prepare(call)
        if guard.dataset is None:
            raise CacheError("the daemon went away while the variant was being chosen")
        _native.remote_renew(guard.records)
        if not guard.entry.is_built:
            guard.ledger.in_turn(request["name"], lambda: guard.amend(is_built=True))
        has_inputs = guard.entry.patterns is not None or any(call.extra for call in calls)
        return {"config": guard.variant.config, "has_inputs": has_inputs, "entry": guard.entry_key}

    def begin_draft(self, guard: Guard, old: dict[str, Any]) -> None:
        """All of a rebuild's records are new, so they may take the place of any that the same function has made."""
        chooser = guard.chooser
        is_same = {**old, "uses": None} == json.loads(dumps({**chooser.natural(), "uses": None}))
        variant = chooser.variant(dumps(old)) if is_same else chooser.choose(lambda *_: False, may_wait=False)
        assert variant
        key = entry_key(f"{variant.address} draft")
        entry = Entry.of(guard.ledger.read(key))
        if not entry or entry.firm != chooser.firm or entry.differences(guard.evidence.doubts):
            guard.ledger.write(key, dataclasses.asdict(entry := chooser.new_entry()))
        chooser.list_first(variant)
        guard.join(variant._replace(entry=entry), key)

    def find_stale(self, request: dict[str, Any]) -> dict[str, Any]:
        rows, calls = request["stale"], self.calls(request["stale"])
        guard = self.guard_of(request["variant"])
        stale = {call.key for call in guard.find_stale_anywhere(list(calls.values()))}
        return {"stale": [i for i in range(len(rows)) if i not in calls or calls[i].key in stale]}

    def guard_of(self, variant: dict[str, str]) -> Guard:
        """Only the first worker has made the choice itself."""
        self.guard = self.guard or self.patiently(variant["name"], lambda: self.join(**variant))
        return self.guard

    def join(self, name: str, fingerprint: str, entry: str) -> Guard:
        guard = self.start(name, {})
        found = Entry.of(guard.ledger.read(entry))
        guard.join(guard.chooser.variant("null")._replace(fingerprint=fingerprint, entry=found), entry)
        guard.records = hurried(self.cache, f"{name}@{fingerprint}", None)
        _native.remote_expect(guard.records, guard.entry.firm)
        guard.update_haste()
        return guard

    def patiently(self, name: str, work: Callable[[], T]) -> T:
        """A daemon that restarts or stalls is not the row's fault."""
        try:
            return work()
        except (UnavailableError, UnstoredError):
            len(self.cache.dataset(name, {}))  # waits for it
        try:
            return work()
        except UnstoredError:
            raise CacheError(
                "the files that it read could not be noted, as the cache is full or away"
            ) from None

    def check_files(self, call: Call) -> None:
        if self.job.spools and files_changed(self.cache, call.source.files):
            raise InvalidValueError("its file changed during the build; run it again")

    def compute(self, guard: Guard, row: dict[str, Any]) -> Any:
        """For a function that takes one row, and has no `load`."""
        call = self.call(row)
        shared = self.as_memoized(call)
        value = guard.current(shared) if shared and self.may_be_memoized else None
        if value is None:
            value = guard.compute(call, row["keys"][1:])
        elif shared and guard.entry.patterns is not None:
            guard.copy_note(shared, call, row["keys"])
        self.check_files(call)
        if shared:
            guard.lend(shared, call)
        return value

    @functools.cached_property
    def may_be_memoized(self) -> bool:
        """To look for a memoized call's record costs each row a trip to the daemon."""
        assert self.guard
        return self.guard.entry_key == entry_key(self.guard.variant.address) and len(self.guard.records) > 0

    def as_memoized(self, call: Call) -> Call | None:
        if self.memoized is None or self.guard is None:
            return None
        try:
            key, source, extra = self.memoized._identify(
                tuple(call.arguments[0]), call.arguments[1], self.guard.evidence
            )
        except (TypeError, OSError, CacheError):  # The call itself says what is wrong.
            return None
        return call._replace(key=key, source=source, extra=extra)
