"""The worker's side of `build --python`: it chooses the variant, and knows which rows' records are stale.

client/builder/consult.c asks, and has the protocol.
"""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

from .._cache import Cache, connect
from .._canonical import dumps
from .._errors import CacheError, UnavailableError
from .._memoize import Memoized
from .._sources import Resolved
from . import checks
from .evidence import digest
from .guard import Guard, Subject
from .inputs import Call
from .ledger import UnstoredError, hurried
from .variants import Entry, entry_key

# Gives a row's arguments as the function takes them, and the names of those that it has converted.
Binder = Callable[[dict[str, Any]], tuple[list[Any], dict[str, Any], list[str]]]


class Building:
    def __init__(
        self, function: Callable[..., Any], memoized: Memoized[..., Any] | None, bind: Binder
    ) -> None:
        self.function, self.memoized, self.bind = function, memoized, bind
        self.guard: Guard | None = None

    @functools.cached_property
    def cache(self) -> Cache:
        return connect()

    def start(self, name: str, config: dict[str, Any], rows: list[dict[str, Any]]) -> Guard:
        has_audio = rows and rows[0]["has_audio"] and "audio" in inspect.signature(self.function).parameters
        cache = self.cache
        # Elsewhere the function may be memoized in the plainest way, and find the records all the same.
        memoized = self.memoized = self.memoized or cache.memoize(name, files=["audio"] if has_audio else [])(
            self.function
        )
        settings = memoized._settings
        given = {field: config[field] for field in ("settings", "uses") if field in config}
        subject = Subject(
            cache,
            name,
            settings.options,
            settings.allow_random,
            self.function,
            "build",
            lambda: config,
            settings.config_data(),
        )
        return Guard(subject, memoized._evidence(self.function, dumps(given) if given else None))

    def call(self, row: dict[str, Any]) -> Call:
        args, kwargs, converted = self.bind(row["arguments"])
        # With --audio the source stands for that file.
        files = [(row["arguments"]["audio"], b"")] if row["has_audio"] else []
        source, extra = Resolved(bytes.fromhex(row["source"]), files), digest(converted) if converted else ""
        return Call(
            row["keys"][0], source, functools.partial(self.function, *args, **kwargs), (args, kwargs), extra
        )

    def choose(self, request: dict[str, Any]) -> dict[str, Any]:
        guard = self.guard = self.start(request["name"], request["config"], request["rows"])
        calls = []
        for row in request["rows"]:
            try:
                calls.append(self.call(row))
            except ValueError:  # The row is rejected in its turn.
                continue
        if "replaces" in request:
            guard.ledger.in_turn(request["name"], lambda: self.begin_draft(guard, request["replaces"]))
        else:
            guard.settle(calls, may_wait=False)
            for call in calls if guard.dataset is not None and checks.requested_checks() else ():
                guard.prepare(call)
        if guard.dataset is None:
            raise CacheError("the daemon went away while the variant was being chosen")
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

    def find_stale(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        assert self.guard
        calls = {}
        for number, row in enumerate(rows):
            try:
                calls[number] = self.call(row)
            except ValueError:
                continue
        stale = {call.key for call in self.guard.find_stale(list(calls.values()))}
        return {
            "stale": [
                number for number in range(len(rows)) if number not in calls or calls[number].key in stale
            ]
        }

    def join(self, row: dict[str, Any]) -> Guard:
        """For a worker that has not made the choice itself."""
        guard = self.start(row["name"], {}, [row])
        entry = Entry.of(guard.ledger.read(row["entry"]))
        guard.join(
            guard.chooser.variant("null")._replace(fingerprint=row["fingerprint"], entry=entry), row["entry"]
        )
        guard.records = hurried(guard.subject.cache, f"{row['name']}@{row['fingerprint']}", None)
        return guard

    def compute(self, row: dict[str, Any]) -> Any:
        """A daemon that restarts or stalls is not the row's fault."""
        try:
            return self.compute_now(row)
        except (UnavailableError, UnstoredError):
            len(self.cache.dataset(row["name"], {}))  # waits for it
        try:
            return self.compute_now(row)
        except UnstoredError:
            raise CacheError(
                "the files that it read could not be noted, as the cache is full or away"
            ) from None

    def compute_now(self, row: dict[str, Any]) -> Any:
        guard = self.guard = self.guard or self.join(row)
        call = self.call(row)
        shared = self.as_memoized(call) if guard.entry_key == entry_key(guard.variant.address) else None
        value = shared and guard.current(shared)
        if value is None:
            value = guard.compute(call, row["keys"][1:])
        elif shared and guard.entry.patterns is not None:
            guard.copy_note(shared, call, row["keys"])
        if shared := self.as_memoized(call):
            guard.lend(shared, call)
        return value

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
