"""Calls a build's function and its `load`, with parameters filled from columns and settings."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .._canonical import attributes, type_name
from .._channel import Signature
from .._errors import InvalidValueError
from .._memoize import Memoized
from .job import Job
from .shards import ALWAYS, place_readers
from .undecoded import decoded

Columns = dict[str, Any]

_NUMBERS: dict[object, Callable[[str], Any]] = {int: int, "int": int, float: float, "float": float}


class CountError(InvalidValueError):
    """A batch's values cannot be matched to its rows."""


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            every = list(inspect.signature(function).parameters.values())
        except ValueError:  # a compiled function that does not tell
            every = [inspect.Parameter("text", inspect.Parameter.POSITIONAL_ONLY)]
        self.named = {p.name: p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        self.required = [name for name, p in self.named.items() if p.default is p.empty]
        self.takes_all = any(p.kind is p.VAR_KEYWORD for p in every)
        self.numbers = {
            name: _NUMBERS[p.annotation]
            for name, p in self.named.items()
            if isinstance(p.annotation, type | str) and p.annotation in _NUMBERS
        }
        self.positional = [p for p in every if p.kind is p.POSITIONAL_ONLY]
        self.settings: Columns = {}  # those of the build that it takes

    def take(self, offered: Columns) -> Columns:
        if self.takes_all or offered.keys() <= self.named.keys():
            return offered
        return {name: value for name, value in offered.items() if name in self.named}

    def number_types(self, columns: Columns) -> dict[str, Callable[[str], Any]]:
        """For the texts whose parameters are annotated as numbers."""
        return {name: kind for name, kind in self.numbers.items() if isinstance(columns.get(name), str)}

    def converted(self, columns: Columns) -> Columns:
        if not self.numbers:
            return columns
        return {**columns, **{name: kind(columns[name]) for name, kind in self.number_types(columns).items()}}

    def spread(self, arguments: Columns) -> tuple[list[Any], Columns]:
        if len(arguments) < 2 and not self.positional:
            return [], arguments
        rest = dict(sorted(arguments.items()))
        return [rest.pop(p.name, p.default) for p in self.positional], rest


def _has_only_forward(module: Any) -> bool:
    """Whether no other code gets to see its arguments."""
    base = sys.modules["torch.nn.modules.module"]
    hooks = (
        module._forward_hooks,
        module._forward_pre_hooks,
        base._global_forward_hooks,
        base._global_forward_pre_hooks,
    )
    return type(module).__call__ is base.Module.__call__ and not any(hooks)


def _is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


class Calling:
    def __init__(self, job: Job, is_batched: bool) -> None:
        self.config, self.load, self.is_batched = job.config, job.load, is_batched
        self.settings = dict(job.config) if isinstance(job.config, Mapping) else attributes(job.config)
        self.takes_files = bool(job.files)
        self.memoized = job.function if isinstance(job.function, Memoized) else None
        target: Any = self.memoized._function if self.memoized else job.function
        self.takers = [Parameters(job.load)] if job.load else []
        self.instance_settings: Columns = {}  # what a class is made with
        if inspect.isclass(target) and any("__call__" in vars(base) for base in target.__mro__):
            creating = Parameters(target)
            creating.takes_all = False  # as torch's Module claims to
            self.instance_settings = self.settings_for(creating)
            args, kwargs = creating.spread(self.instance_settings)
            target = target(*args, **kwargs)
            self.takers.append(creating)
        # A callable object counts by its __call__ and its attributes.
        is_object = not inspect.isroutine(inspect.unwrap(target)) and inspect.ismethod(target.__call__)
        self.function: Callable[..., Any] = target.__call__ if is_object else target
        called = target.forward if _is_module(target) else self.function
        self.parameters = Parameters(called)
        self.place_readers = place_readers(called, is_batched)
        if job.load:
            self.place_readers += place_readers(job.load, False)
        if _is_module(target) and not _has_only_forward(target):
            self.place_readers.append(ALWAYS)
        self.first = self.takers[0] if job.load else self.parameters  # what the columns go to
        self.takers.append(self.parameters)
        for taker in self.takers:
            taker.settings = self.settings_for(taker)
        self.works_ahead = is_batched or job.load is not None

    def settings_for(self, parameters: Parameters) -> Columns:
        whole = {"config": self.config} if self.config is not None and "config" in parameters.named else {}
        return {**whole, **parameters.take(self.settings)}

    def describe(self, is_label_usual: bool) -> Signature:
        """For a worker's first line. What `load` may bring need not be a column.

        With `is_label_usual`, a setting that nothing takes is named only where it may be a misspelt parameter.
        """
        names = {**self.first.named, **self.parameters.named}
        takes_all = self.first.takes_all or self.parameters.takes_all
        taken = {name for taker in self.takers for name in taker.settings}
        may_be_misspelt = any(taker.named.keys() - {*taker.required, *taken} for taker in self.takers)
        is_quiet = "config" in taken or (is_label_usual and not may_be_misspelt)
        return {
            "parameters": {name: name in self.first.required for name in names},
            "unfilled": self.unfilled({}),
            "takes_all": takes_all,
            # Rows with equal files are no twins either, as the function may read others beside those.
            "may_take_key": takes_all or "key" in names or self.takes_files,
            "loads": self.load is not None,
            "place_readers": self.place_readers,
            "settings": sorted(map(str, taken)),
            "instance_settings": sorted(map(str, self.instance_settings)),
            "unused_settings": [] if is_quiet else [str(name) for name in self.settings if name not in taken],
        }

    def conversions(self, columns: Columns) -> list[str]:
        return [
            f"{name} {kind.__name__}"
            for taker in dict.fromkeys([self.first, self.parameters])
            for name, kind in taker.number_types({**taker.settings, **columns}).items()
        ]

    def bind(self, parameters: Parameters, columns: Columns) -> tuple[list[Any], Columns]:
        return parameters.spread(parameters.converted({**parameters.settings, **parameters.take(columns)}))

    def loaded(self, columns: Columns, is_plain: bool = False) -> Columns:
        """What the function is to get for this row. A plain one has nothing to decode."""
        if self.load is not None:
            args, kwargs = self.bind(self.first, columns if is_plain else decoded(columns))
            columns = {**columns, **self.as_columns(self.load(*args, **kwargs), columns)}
        taken = self.parameters.take(columns)
        taken = self.parameters.converted(taken if is_plain else decoded(taken))
        if lacking := self.unfilled(taken):
            raise InvalidValueError(
                f"nothing fills the function's {lacking[0]!r}: the row has {', '.join(columns) or 'nothing'}"
            )
        return taken

    def unfilled(self, columns: Columns) -> list[str]:
        settings = self.parameters.settings
        return [name for name in self.parameters.required if name not in columns and name not in settings]

    def as_columns(self, more: Any, columns: Columns) -> Mapping[str, Any]:
        if isinstance(more, Mapping):
            return more
        if more is None or len(names := self.unfilled(columns) or self.unfilled({})) != 1:
            raise InvalidValueError(f"load gave a {type_name(more)}; it has to give a dict of columns")
        return {names[0]: more}

    def run(self, rows: list[Columns]) -> Any:
        """Without batches there is one row."""
        settings = self.parameters.converted(self.parameters.settings)
        given = rows[0]
        if self.is_batched:
            defaults = {name: p.default for name, p in self.parameters.named.items()} | settings
            names = {name: None for row in rows for name in row}
            given = {name: [row.get(name, defaults.get(name)) for row in rows] for name in names}
        args, kwargs = self.parameters.spread({**settings, **given})
        return self.function(*args, **kwargs)

    def values(self, result: Any, count: int) -> list[Any]:
        """One for each row, from a list, an array, or a dict of such."""
        if not self.is_batched:
            return [result]
        if type_name(result) == "DataFrame":
            result = {name: list(result[name]) for name in result.columns}
        if isinstance(result, Mapping):
            columns = {name: self.values(column, count) for name, column in result.items()}
            return [{name: column[i] for name, column in columns.items()} for i in range(count)]
        is_iterable = hasattr(result, "__iter__") and getattr(result, "ndim", 1) > 0
        values = list(result) if is_iterable and not isinstance(result, str | bytes) else None
        if values is None or len(values) != count:
            gave = f"a {type_name(result)}" if values is None else f"{len(values)} values"
            raise CountError(
                f"the function gave {gave} for a batch of {count}; it has to give a list with one value for each row"
            )
        return values

    def alone(self, columns: Columns) -> Any:
        return self.values(self.run([self.loaded(columns)]), 1)[0]
