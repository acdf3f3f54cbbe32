"""The objects that a call can reach and may change, also those that it closes over or is given."""

import collections
import contextlib
import functools
import gc
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from ..._code_digest import names_in
from ..._places import is_own_class, is_own_function, is_own_module
from . import draws

_MOST_OBJECTS = 2000
_MOST_ITEMS = 32  # A longer container is data.
_PLAIN = {str, bytes, int, float, bool, type(None)}
_MEMO = type(functools.cache(int))

Named = tuple[str, Any]


class Surroundings:
    def __init__(self, roots: Iterable[Named] = ()) -> None:
        self.models: list[tuple[str, weakref.ref[Any]]] = []
        self.generators: list[Any] = []
        self.tables: list[Named] = []  # dicts and lists
        self.words: set[str] = set()  # the names in the user's code
        seen: dict[int, object] = {}
        pending = collections.deque(roots)
        while pending and len(seen) < _MOST_OBJECTS:
            label, value = pending.popleft()
            if type(value) not in _PLAIN and id(value) not in seen:
                seen[id(value)] = value
                with contextlib.suppress(Exception):  # Any object may raise anything when it is looked at.
                    pending += self.visit(label, value)

    def add_models(self, models: Iterable[Any]) -> None:
        known = {id(held()) for _, held in self.models}
        self.models += [
            (f"the {type(each).__name__}", weakref.ref(each)) for each in models if id(each) not in known
        ]

    def modules(self) -> Iterator[tuple[str, Any]]:
        """Each part of each model, with the model's name."""
        for label, held in self.models:
            if (model := held()) is not None:
                yield from ((label, module) for module in model.modules())

    def visit(self, label: str, value: Any) -> Iterator[Named]:
        kind = type(value)
        if kind is types.FunctionType:
            yield from self.visit_function(value)
        elif kind is types.MethodType or kind is types.BuiltinMethodType:
            yield from [(label, getattr(value, "__func__", None)), ("self", value.__self__)]
        elif kind is functools.partial:
            yield label, value.func
            yield from (("an argument", each) for each in value.args)
            yield from value.keywords.items()
        elif kind is _MEMO:
            results = (each for each in gc.get_referents(value) if each is not vars(value))
            yield label, value.__wrapped__
            yield from ((f"{label}()", each) for each in results if not isinstance(each, type))
        elif issubclass(kind, types.ModuleType):
            members = vars(value) if is_own_module(value) else {}
            yield from ((name, members[name]) for name in sorted(self.words & members.keys()))
        elif issubclass(kind, type):
            for base in filter(is_own_class, value.__mro__):
                for name, member in vars(base).items():
                    if name == "__call__" or name == "__getitem__" or not name.startswith("__"):
                        yield f"{base.__name__}.{name}", getattr(member, "__func__", member)
        elif draws.is_generator(value):
            self.generators.append(value)
        elif issubclass(kind, dict | list | tuple):
            yield from self.visit_container(label, value)
        elif not kind.__module__.startswith(("phonocache", "logging", "threading")):
            yield from self.visit_object(label, value)

    def visit_function(self, function: types.FunctionType) -> Iterator[Named]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield from ((name, each) for each in gc.get_referents(cell))
        if is_own_function(function):
            names = names_in(code)
            self.words |= names
            self.words.update(*(each for each in code.co_consts if _are_keywords(each)))
            yield from ((name, function.__globals__.get(name)) for name in sorted(names))
            yield from zip(
                code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
            )

    def visit_container(self, label: str, value: Any) -> Iterator[Named]:
        if not isinstance(value, tuple):
            self.tables.append((label, value))
        if len(value) <= _MOST_ITEMS:
            items = dict.items(value) if isinstance(value, dict) else enumerate(value)
            yield from ((f"{label}[{key!r}]", each) for key, each in list(items) if type(each) not in _PLAIN)

    def visit_object(self, label: str, value: Any) -> Iterator[Named]:
        fields, torch = object.__getattribute__(value, "__dict__"), sys.modules.get("torch")
        if torch and issubclass(type(value), torch.nn.Module):
            is_named = label not in ("", "self", "an argument")
            self.models.append((label if is_named else f"the {type(value).__name__}", weakref.ref(value)))
            fields = {name: each for name, each in fields.items() if name[0] != "_"}
        yield label, type(value)
        yield from ((f"{label}.{name}", each) for name, each in list(fields.items()))


def _are_keywords(constant: object) -> bool:
    return type(constant) is tuple and all(type(each) is str for each in constant)
