"""The part of a config that names a function: its own code, its defaults and the plain data that it reads.

Fingerprints are released, so this must not change. `_follow` sees the rest.
"""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from . import _native, _transforms
from ._canonical import Encoder, attributes, dumps, type_name
from ._code_digest import examine

# A longer value stands in the config as its digest.
_SHOWN_SIZE = 200
_ABSENT = object()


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
        if isinstance(value, functools.partial) and len(self.open) < 8:
            return {"$partial": self.items([value.func, value.args, value.keywords], len(self.open) + 6)}
        if isinstance(value, np.ufunc):
            return {"$opaque": value.__name__}
        if _transforms.is_transform(value) and len(self.open) < 8:
            return {
                "$module": [
                    type_name(value),
                    self.child(_transforms.state_of(value), None, len(self.open) + 6),
                ]
            }
        named = inspect.isroutine(value) or inspect.isclass(value)
        return {"$opaque": getattr(value, "__qualname__", "") if named else type_name(value)}


def is_opaque(data: Any) -> bool:
    return isinstance(data, dict) and "$opaque" in data


def lenient_data(value: object) -> Any:
    data = _LenientEncoder().encode(value, 4)
    text = dumps(data)
    return data if len(text) <= _SHOWN_SIZE else {"$digest": _native.digest(text.encode()).hex()}


def layers_of(function: Any) -> Iterator[Any]:
    """The function, and whatever it wraps."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        else:
            function = (
                function.__func__ if inspect.ismethod(function) else getattr(function, "__wrapped__", None)
            )


class FunctionState:
    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self.layers = list(layers_of(function))
        self.ignore = ignore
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
                own = {**attributes(layer.__self__), **getattr(layer.__self__, "__dict__", {})}
                yield "bound", "self", {name: own[name] for name in own if f"self.{name}" not in self.ignore}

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
