"""A worker's side of staleness: it chooses the variant, and gives each value with its trace."""

import contextlib
import functools
import inspect
import itertools
import json
import os
from typing import Any

from .. import _native
from .._canonical import dumps, restore_numbers
from .._channel import Choice, Choose, Reply, RowRequest, Variant
from .._connection import Connection
from .._dataset import Dataset
from .._errors import CacheError, DeniedError, FullError
from .._follow.copies import copied
from .._follow.evidence import digest
from .._follow.guard import Guard
from .._follow.migration.own import OldVariant, Origin, meet
from .._follow.own_variant import OwnVariant
from .._follow.trace import tracing
from .._follow.trace.inputs import Call, Digests, leaves, of_files
from .._follow.walk import reached
from .._memoize import Memoized, Settings
from .._options import TOLERANCE_KEY, Options, Tolerance
from .._sources import Resolved
from .calling import Calling, Columns
from .failing import DivergedError
from .job import Job
from .undecoded import decoded

Prepared = tuple[Call, Call | None, Digests]  # a row's call, the same as a memoized one, and that in a trace

# So many rows are tried for one that shows which tensors a model uses.
_PROBES = 4


class Following:
    def __init__(self, job: Job, calling: Calling) -> None:
        self.job, self.calling, self.memoized = job, calling, calling.memoized
        assert job.cache
        self.cache: Connection = job.cache
        self.guard: OwnVariant | None = None
        self.config: dict[str, Any] = {}  # that the guard was started for
        self.may_borrow = False  # the variant may have the records of memoized calls
        self.setting_texts = list(leaves(calling.settings))

    def alone(self, _settings: object, /, **columns: Any) -> Any:
        return self.calling.alone(columns)

    def plainly_memoized(self, name: str, tolerance: Tolerance) -> Memoized[..., Any]:
        """Elsewhere the function may be memoized in this way, and find the records all the same."""
        job, function = self.job, self.calling.function
        files = (
            frozenset(job.files).intersection(inspect.signature(function).parameters)
            if job.files
            else frozenset()
        )
        options = Options.checked(False, False, None, False, 600, False, tolerance)
        config = {"config": None, "version": None, TOLERANCE_KEY: options.tolerance or None}
        return Memoized(
            function,
            Settings(self.cache, name, config, None, files, frozenset(job.ignore), options, (), False),
        )

    def start(self, name: str, config: dict[str, Any]) -> OwnVariant:
        job, function = self.job, self.calling.function
        memoized = self.memoized = self.memoized or self.plainly_memoized(name, config.get(TOLERANCE_KEY))
        settings = memoized._settings
        options = settings.options._replace(
            tolerance=settings.options.tolerance or config.get(TOLERANCE_KEY, 0)
        )
        config = {**config, TOLERANCE_KEY: options.tolerance} if options.tolerance else config
        given: dict[str, Any] = {
            field: config[field] for field in ("settings", "uses", "corpus") if field in config
        }
        if options.tolerance != settings.options.tolerance:
            given[TOLERANCE_KEY] = options.tolerance
        depends = [*job.depends, *filter(None, [job.load])]
        follow = functools.partial(memoized._evidence, function, dumps(given) if given else None, depends)
        origin = Origin(functools.partial(follow, narrows=False), None, config)
        allow_random = settings.allow_random or job.allow_random
        return OwnVariant(
            self.cache,
            name,
            follow(),
            options,
            allow_random,
            lambda: {**config, **settings.config_data()},
            origin,
        )

    def read(self, row: RowRequest) -> tuple[Columns, Resolved]:
        """With batches or `load` a row is read more than once, so each call then gives a copy of its own."""
        request = row[2]
        if type(request) is list:
            columns, files = self.job.fetch(request)
        else:
            columns = request if self.job.is_hosted else restore_numbers(request)
            files = list(zip(row[3::2], map(bytes.fromhex, row[4::2]), strict=True)) if len(row) > 3 else []
            if self.calling.works_ahead:
                columns = copied(columns)
        return columns, Resolved(bytes.fromhex(row[1]), files)

    def loaded(self, row: RowRequest) -> Columns:
        return self.calling.loaded(self.read(row)[0], type(row[2]) is dict)

    def call(self, row: RowRequest) -> Call:
        calling, (columns, source) = self.calling, self.read(row)
        if calling.works_ahead:
            function, args, kwargs = self.alone, [self.setting_texts], columns
        else:
            columns = columns if type(row[2]) is dict else decoded(columns)
            function, (args, kwargs) = calling.function, calling.bind(calling.parameters, columns)
        return Call(row[0], source, functools.partial(function, *args, **kwargs), (args, kwargs))

    def choose(self, request: Any) -> Any:
        """A subclass may answer with less than a whole `Choice`."""
        return self.choose_variant(request)

    def choose_variant(self, request: Choose) -> Choice:
        # A later request has the config that was chosen. Only its corpus can be news.
        config = {**(self.config or request["config"]), "corpus": request["config"].get("corpus")}
        config = {field: value for field, value in config.items() if field != "corpus" or value}
        if self.guard is None or config != self.config:
            self.guard, self.config = self.start(request["name"], config), config
        guard = self.guard
        calls, converted = [], []
        for row in map(json.loads, request["choose"]):
            with contextlib.suppress(Exception):  # A bad row is rejected in its turn.
                call, each = self.call(row), self.calling.conversions(self.read(row)[0])
                calls.append(call)
                converted.append(each)
        conversions = set().union(*converted)
        is_first, old = guard.dataset is None, request["replaces"]
        if old is None:
            guard.choose(guard.knows_tensors)
            while isinstance(guard.past, OldVariant) and not guard.past.agrees(calls, converted):
                guard.choose(guard.knows_tensors)
        for call in calls[:_PROBES] if guard.dataset is None else ():
            with contextlib.suppress(Exception):
                if not guard.knows_tensors:
                    guard.probe(call)
        guard.probed = None
        # All of a rebuild's records are new, so they may take the place of any that the same function has made.
        if old is not None and {**old, "uses": None} == json.loads(dumps({**guard.natural(), "uses": None})):
            dataset, guard.dataset = guard.open(dumps(old)), None
        else:
            dataset = guard.dataset or guard.choose(True)
        guard.past = guard.past if old is None else None
        _native.remote_renew(dataset)
        chosen = dataset._identity()[2]
        assert chosen is not None
        if old is None:
            self.may_borrow = self.has_calls(self.join(guard, chosen))
            with contextlib.suppress(DeniedError, FullError):
                if not (json.loads(dataset._evidence()) or {}).get("is_built"):
                    dataset._amend('{"is_built": true}')
        batching = {"batching": self.batching(guard, request, dataset)} if self.calling.is_batched else {}
        facts, origin = guard.facts(), origin_of(guard)
        return {
            "config": chosen,
            "function": {**facts, "is_built": True, **batching},
            "origin": origin["origin"],
            "environment": origin["environment"],
            "definitions": self.definitions(guard),
            "row": digest(sorted(conversions)) if conversions else "0",
            "checks": guard.requested_checks if is_first else 0,
            "variant": {
                "name": request["name"],
                "config": config,
                "chosen": chosen,
                "first": {name: facts[name] for name in ("code_name", "code", "labels")},
                "batching": batching.get("batching", _native.BATCHING_UNCHECKED),
                "is_draft": old is not None,
                "may_borrow": self.may_borrow,
            },
        }

    def definitions(self, guard: OwnVariant) -> list[dict[str, Any]]:
        assert self.memoized
        ignored = {*self.job.ignore, *self.memoized._settings.ignore}
        return reached.of_function(
            self.cache, guard.evidence, ignored, os.getppid() if self.job.is_hosted else os.getpid()
        )

    def batching(self, guard: OwnVariant, request: Choose, dataset: Dataset) -> int:
        """A random function's values cannot be compared. A rebuild finds out anew."""
        if request["allow_padding"] or guard.watch.is_allowed:
            return _native.BATCHING_UNCHECKED
        known = {} if request["replaces"] else json.loads(dataset._evidence()) or {}
        return max(int(known.get("batching", 0)), _native.BATCHING_PADDED)

    def open(self, address: str) -> Dataset:
        """To read."""
        return Dataset(
            self.cache, address, None, Options.checked(True, True, None, False, 600, False, None), view=None
        )

    def join(self, guard: OwnVariant, chosen: str) -> Dataset:
        dataset = guard.dataset = guard.open(chosen)
        guard.past = guard.past or meet(guard, dataset)
        return dataset

    def has_calls(self, dataset: Dataset) -> bool:
        return self.job.answers_calls and len(dataset) > 0

    def code_for(self, name: str) -> Reply:
        assert self.guard
        found = self.guard.code.digest(name)
        return {"code": None if found is None else f"{found:016x}"}

    def guard_of(self, variant: Any) -> OwnVariant:
        """Only the first worker has made the choice itself. A subclass has its own kind of `Variant`."""
        if self.guard is None:
            self.guard = self.follow_choice(variant)
        self.guard.watch.is_continuous = True
        return self.guard

    def follow_choice(self, variant: Variant) -> OwnVariant:
        guard, first = self.start(variant["name"], variant["config"]), variant["first"]
        if f"{guard.code.digest(first['code_name']):016x}" != first["code"]:
            raise DivergedError(
                first["labels"], guard.evidence.all_labels(guard.code.left_out(first["code_name"]))
            )
        if not variant["is_draft"]:
            self.join(guard, variant["chosen"])
            self.may_borrow = variant["may_borrow"]
        return guard

    def recall(self, guard: OwnVariant, row: RowRequest) -> bytes | None:
        """The packed value of an earlier release's record, with its trace."""
        if not guard.past:
            return None
        call = self.call(copied(row))
        found = guard.past.recall(call, self.calling.conversions(self.read(row)[0]))
        if not found or found[1] is None:
            return None
        shared = None if self.calling.works_ahead else self.as_memoized(guard, call)
        # A memoized call may name fewer files in its source than the row does.
        answers = shared and shared.declared() == call.declared()
        inputs = found[1] | ({tracing.CALL: shared.digest(self.cache)} if shared and answers else {})
        return _native.pack(found[0]) + _native.trace_bytes(inputs)

    def prepare(self, guard: OwnVariant, row: RowRequest) -> Prepared:
        call = self.call(row)
        shared = self.as_memoized(guard, call)
        return call, shared, {tracing.CALL: shared.digest(self.cache)} if shared else {}

    def memoized_already(self, guard: OwnVariant, rows: list[Prepared]) -> set[str]:
        """The keys of those calls that have a record."""
        keys = [shared.key for _, shared, _ in rows if shared] if self.may_borrow else []
        if not keys or guard.dataset is None:
            return set()
        return set(itertools.compress(keys, _native.digests_of_values(guard.dataset, keys)))

    def compute(self, guard: OwnVariant, prepared: Prepared, stored: set[str]) -> tuple[Any, Digests]:
        """For a function that takes one row, and has no `load`. Its record also answers the memoized call."""
        call, shared, answers = prepared
        dataset = guard.dataset if shared and shared.key in stored else None
        found = shared and dataset is not None and guard.stored(guard.request(dataset, shared))
        if shared and found:
            value, trace = found
            inputs = {
                name: trace[name]
                for name in trace
                if name[0] == tracing.CODE or tracing.FILE <= name[0] <= tracing.DATASET
            }
            own = call.declared()
            files = [file for file in shared.files if os.path.abspath(os.fsdecode(file[0])) not in own]
            inputs |= {guard.inputs.portable(name): each for name, each in of_files(files).items()}
        else:
            # A file is left out of the trace only if both sources stand for it.
            traced = call
            if shared and call.source.files and shared.files != call.files:
                both = shared.declared()
                files = [file for file in call.files if os.path.abspath(os.fsdecode(file[0])) in both]
                traced = call._replace(source=Resolved(b"", files))
            given = guard.inputs.look_at_arguments(traced)
            value, seen = guard.inputs.observe(functools.partial(guard.watch.run, call.run))
            inputs = guard.stamped(guard.inputs.of_trace(seen, traced, given))
        return value, {**inputs, **answers} if inputs else answers

    def as_memoized(self, guard: OwnVariant, call: Call) -> Call | None:
        if not (self.memoized and self.job.answers_calls):
            return None
        try:
            key, source, row = self.memoized._identify(
                tuple(call.arguments[0]), call.arguments[1], guard.evidence, known=call.files
            )
        except (TypeError, OSError, CacheError):  # The call itself says what is wrong.
            return None
        return Call(key, source, call.run, call.arguments, row)


def origin_of(guard: Guard) -> dict[str, dict[str, str]]:
    """Where the builder is to look for this worker's inputs, as in python_worker.h."""
    parts = {
        "origin": {"project": guard.inputs.prefix, "directory": os.path.join(os.getcwd(), "")},
        "environment": {name: text for name, text in os.environ.items() if name.isprintable()},
    }
    return {
        part: {name: os.fsencode(text).hex() for name, text in texts.items()} for part, texts in parts.items()
    }
