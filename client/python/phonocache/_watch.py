"""Tells quickly, on each call, whether any data that a function reads has been replaced or edited."""

import argparse
import collections
import dataclasses
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ._canonical import is_omegaconf

# Edits in place are looked for among this many items. Beyond them only a length is watched.
_WATCHED_ITEMS = 2000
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


def _lacks(owner: Any, name: str) -> bool:
    """Whether the attribute is absent, and could be set."""
    return hasattr(owner, "__dict__") and inspect.getattr_static(owner, name, _ABSENT) is _ABSENT


class Read:
    """A variable that a function reads, down to the attribute that it takes: `HOP`, or `hparams.hop`."""

    def __init__(
        self, function: types.FunctionType, chain: tuple[str, ...], assigned: bool, extended: bool
    ) -> None:
        self.name, *self.attributes = chain
        self.assigned, self.extended = assigned, extended  # by the function itself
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


class _Fields:
    """A live view of some of an object's attributes."""

    def __init__(self, owner: object, names: Iterable[str]) -> None:
        self.owner, self.names = owner, tuple(names)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self.owner, name, None) for name in self.names)


def _contents(value: Any) -> Collection[Any] | _Fields | None:
    """A live view of what a container holds."""
    if isinstance(value, dict | types.MappingProxyType):
        return value.values()
    if isinstance(value, collections.UserDict):
        return _Fields(value, ["data"])
    if isinstance(value, collections.ChainMap):
        return value.maps
    if isinstance(value, list | set | tuple):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (field.name for field in dataclasses.fields(value))
        return vars(value).values() if hasattr(value, "__dict__") else _Fields(value, fields)
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return vars(value).values()
    if is_omegaconf(value):
        return _Fields(value, ["_content"])
    return _Fields(value, ["_val"]) if type(value).__module__ == "omegaconf.nodes" else None


class Watch:
    def __init__(self, reads: list[Read], values: list[Any]) -> None:
        self.reads, self.values = reads, values
        # Each is a way to look, what was seen, and whether the function may change that itself.
        self.probes: list[tuple[Callable[[], Any], Any, bool]] = []
        # Each is a container's view, its size, its first items, and whether it may grow.
        self.views: list[tuple[Collection[Any] | _Fields, int, tuple[Any, ...], bool]] = []
        pending = [(value, False) for value in values]
        for read in reads:
            steps = read.steps()
            self.probes.append((read.root, steps[0], read.assigned))
            for owner, name, value in zip(steps, read.attributes, steps[1:], strict=False):
                self.probes.append((functools.partial(getattr, owner, name, _ABSENT), value, True))
            # An attribute that is not there yet, as in a module of settings that is filled in later.
            owner, unreached = steps[-1], read.attributes[len(steps) - 1 :]
            if unreached and _contents(owner) is None and _lacks(owner, unreached[0]):
                look = functools.partial(vars(owner).get, unreached[0], _ABSENT)
                self.probes.append((look, look(), True))
            pending.append((owner, read.extended))
        budget = _WATCHED_ITEMS
        for value, may_grow in pending:
            if (view := _contents(value)) is not None:
                items = tuple(view) if len(view) <= budget else ()
                budget -= len(items)
                pending += ((item, may_grow) for item in items)
                if not isinstance(view, tuple):
                    self.views.append((view, len(view), items, may_grow))
                if isinstance(value, dict | types.MappingProxyType) and items:
                    self.views.append((value.keys(), len(view), tuple(value), may_grow))

    def changed(self) -> bool:
        for probe, value, _ in self.probes:
            if probe() is not value:
                return True
        try:
            for view, size, items, may_grow in self.views:
                if (len(view) < size if may_grow else len(view) != size) or not all(
                    map(operator.is_, view, items)
                ):
                    return True
        except RuntimeError:  # Another thread is changing it.
            return True
        return False

    def after_call(self) -> "Watch":
        """Accept what the function may have done to a memo or a counter, or each call would start a variant."""
        if not self.changed() or any(
            probe() is not value for probe, value, its_own in self.probes if not its_own
        ):
            return self
        return Watch(self.reads, self.values)
