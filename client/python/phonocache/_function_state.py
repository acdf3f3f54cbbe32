"""What a function's results depend on besides its arguments: its code, its defaults and the data it reads."""

import argparse
import dataclasses
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from . import _native
from ._canonical import Encoder, dumps, is_omegaconf, type_name
from ._code_digest import examine
from ._errors import InvalidValueError

# Edits in place are looked for on every call, among this many items. Beyond them only a length is watched.
_WATCHED_ITEMS = 2000
# A longer value stands in the config as its digest.
_SHOWN_SIZE = 200
_ABSENT = object()


class _LenientEncoder(Encoder):
    """A table of settings still counts when one of its entries is a function or a model."""

    def __init__(self) -> None:
        self.open: set[int] = set()

    def child(self, value: Any, step: object, depth: int) -> Any:
        if id(value) in self.open:
            return {"$opaque": "cycle"}
        self.open.add(id(value))
        try:
            return super().child(value, step, depth)
        finally:
            self.open.remove(id(value))

    def unknown(self, value: object, reason: str) -> Any:
        named = inspect.isroutine(value) or inspect.isclass(value)
        return {"$opaque": getattr(value, "__qualname__", "") if named else type_name(value)}


def is_opaque(data: Any) -> bool:
    return isinstance(data, dict) and "$opaque" in data


def lenient_data(value: object) -> Any:
    data = _LenientEncoder().encode(value, 4)
    text = dumps(data)
    return data if len(text) <= _SHOWN_SIZE else {"$digest": _native.digest(text.encode()).hex()}


def _layers(function: Any) -> Iterator[Any]:
    """The function, and whatever it wraps."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        else:
            function = (
                function.__func__ if inspect.ismethod(function) else getattr(function, "__wrapped__", None)
            )


def _attribute(owner: Any, name: str) -> Any:
    """Runs no property, and finds no method."""
    if isinstance(owner, types.ModuleType):
        is_standard = owner.__name__.partition(".")[0] in sys.stdlib_module_names
        return _ABSENT if is_standard else vars(owner).get(name, _ABSENT)
    found = inspect.getattr_static(owner, name, _ABSENT)
    if isinstance(found, types.MemberDescriptorType) and not isinstance(owner, type):
        return getattr(owner, name, _ABSENT)
    return _ABSENT if hasattr(type(found), "__get__") else found


class _Read:
    """A variable that a function reads, down to the attribute that it takes: `HOP`, or `hparams.hop`."""

    def __init__(self, function: types.FunctionType, chain: tuple[str, ...]) -> None:
        self.name, *self.attributes = chain
        self.namespace = function.__globals__
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.cell = cells.get(self.name)

    def root(self) -> Any:
        try:
            return self.cell.cell_contents if self.cell else self.namespace.get(self.name, _ABSENT)
        except ValueError:  # not assigned yet
            return _ABSENT

    def steps(self) -> list[Any]:
        """The variable's value, then each attribute as far as they are plain ones."""
        values = [self.root()]
        for name in self.attributes:
            if values[-1] is _ABSENT or (value := _attribute(values[-1], name)) is _ABSENT:
                break
            values.append(value)
        return values


class _Field:
    """A live view of one attribute, for OmegaConf, whose nodes keep their data in one."""

    def __init__(self, owner: object, name: str) -> None:
        self.attributes, self.name = vars(owner), name

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        yield self.attributes.get(self.name)


def _contents(value: Any) -> Collection[Any] | _Field | None:
    """A live view of what a container holds."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | set | tuple):
        return value
    is_record = isinstance(value, argparse.Namespace | types.SimpleNamespace) or dataclasses.is_dataclass(
        value
    )
    if is_record and not isinstance(value, type):
        return getattr(value, "__dict__", {}).values()
    if is_omegaconf(value):
        return _Field(value, "_content")
    return _Field(value, "_val") if type(value).__module__ == "omegaconf.nodes" else None


class Watch:
    """Tells quickly whether any data that a function reads has been replaced or edited."""

    def __init__(self, reads: list[_Read]) -> None:
        self.probes: list[tuple[Callable[[], Any], Any]] = []
        self.views: list[tuple[Collection[Any] | _Field, int, tuple[Any, ...]]] = []
        pending = []
        for read in reads:
            steps = read.steps()
            self.probes.append((read.root, steps[0]))
            for owner, name, value in zip(steps, read.attributes, steps[1:], strict=False):
                if not callable(value) or isinstance(value, type):
                    self.probes.append((functools.partial(getattr, owner, name, _ABSENT), value))
            pending.append(steps[-1])
        budget = _WATCHED_ITEMS
        for value in pending:
            if (view := _contents(value)) is not None:
                items = tuple(view) if len(view) <= budget else ()
                budget -= len(items)
                pending += items
                if not isinstance(view, tuple):
                    self.views.append((view, len(view), items))
                if isinstance(value, dict) and items:
                    self.views.append((value.keys(), len(view), tuple(value)))

    def changed(self) -> bool:
        for probe, value in self.probes:
            if probe() is not value:
                return True
        return any(
            len(view) != size or not all(map(operator.is_, view, items)) for view, size, items in self.views
        )


class FunctionState:
    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self.layers = list(_layers(function))
        self.ignore = ignore
        if not inspect.isroutine(self.layers[-1]):
            raise InvalidValueError(
                f"memoize cannot see what a {type_name(self.layers[-1])} depends on; "
                "call it from a function, and give its settings as config="
            )
        self.code: list[str] = []
        self.reads: list[_Read] = []
        for layer in self.layers:
            if isinstance(layer, types.FunctionType):
                facts = examine(layer)
                self.code.append(facts.digest)
                # __name__ differs between a script and its workers, and __file__ between checkouts.
                wanted = (
                    chain
                    for chain in sorted(facts.reads)
                    if chain[0] not in (*ignore, "__name__", "__file__")
                )
                self.reads += (_Read(layer, chain) for chain in wanted)
            elif layer is self.layers[-1]:
                self.code.append(f"{getattr(layer, '__module__', None)}.{layer.__qualname__}")

    def watch(self) -> Watch:
        return Watch(self.reads)

    def _settings(self) -> Iterator[tuple[str, str, Any]]:
        for read in self.reads:
            steps = read.steps()
            yield "globals", ".".join([read.name, *read.attributes][: len(steps)]), steps[-1]
        for layer in self.layers:
            if isinstance(layer, types.FunctionType):
                positional = layer.__code__.co_varnames[: layer.__code__.co_argcount]
                defaults = dict(zip(positional[::-1], (layer.__defaults__ or ())[::-1], strict=False))
                for name, value in {**defaults, **(layer.__kwdefaults__ or {})}.items():
                    yield "defaults", name, value
            elif isinstance(layer, functools.partial):
                for name, value in [*enumerate(layer.args), *layer.keywords.items()]:  # type: ignore[assignment]
                    yield "bound", str(name), value
            elif inspect.ismethod(layer):
                yield "bound", "self", getattr(layer.__self__, "__dict__", layer.__self__)

    def describe(self) -> dict[str, Any]:
        """The part of a memoized function's config that comes from the function."""
        description: dict[str, Any] = {"code": " ".join(self.code)}
        for group, name, value in self._settings():
            data = None if name in self.ignore else lenient_data(value)
            # None is what a lazily loaded model is at first, so it counts as little as the model does.
            if data is None or (group == "globals" and is_opaque(data)):
                continue
            entries = description.setdefault(group, {})
            while entries.setdefault(name, data) != data:
                name += "'"  # a wrapper's variable of the same name
        return description
