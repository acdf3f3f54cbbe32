"""What the user has patched or loaded into a library.

A library's state as a whole cannot count, as it fills on first use and varies with the hash seed. So what counts is the
user's code that is found in the library, and the present value of each variable that the user's statements may change.
"""

import collections
import dis
import functools
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ..._canonical import type_name
from ..._code_digest import names_in
from ..._places import is_own_file, is_own_function, leads_to_own, top_name
from ..evidence import ABSENT, Evidence, digest
from ..syntax import How
from ..trace import watching
from . import distributions
from .found import WalkContext
from .statements import Touch, touches

_SETTER = (
    r"_*(load|add|set|(un)?register|update|insert|del(ete)?|remove|use|enable|disable|config(ure)?)(?![a-z])"
)
_NO_SETTER = r"(?i)logg|log_?level|verbos|warn|progress|seed|parallel|\.(initialize|warm\w*|preload)$"
_CONTAINERS = (dict, list, set, collections.deque, bytearray)
_FUNCTIONS = (types.FunctionType, types.MethodType, functools.partial, property, staticmethod, classmethod)
_FOLLOWED_CALLS = 40
_WATCHED_ITEMS = 100  # of each value, so that a hit stays quick
_LEXICON = 1000  # The order of a larger dict does not count, as words are often added from a set.

_source = functools.cache(distributions.read)


def _fields(owner: Any) -> Any:
    try:
        return object.__getattribute__(owner, "__dict__") if not isinstance(owner, type) else vars(owner)
    except (AttributeError, TypeError):
        return {}


def _member(owner: Any, name: str) -> Any:
    """An attribute, without running a descriptor or a module's `__getattr__`."""
    kind = owner if isinstance(owner, type) else type(owner)
    return next((fields[name] for fields in map(_fields, (owner, *kind.__mro__)) if name in fields), ABSENT)


def _function_in(value: Any) -> Any:
    """Without a descriptor, or the wrapper by which phonocache watches a loader."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    is_watch = isinstance(value, types.FunctionType) and value.__globals__ is vars(watching)
    return getattr(value, "__wrapped__", value) if is_watch else value


def _is_users(value: Any) -> bool:
    if not issubclass(type(value), _FUNCTIONS):
        return False
    inner = getattr(value, "func", None) or getattr(value, "__func__", None) or _function_in(value)
    # What dataclasses and the like generate has no file either.
    written = inspect.unwrap(inner) if leads_to_own(inner) else None
    if isinstance(written, types.FunctionType) and written.__code__.co_filename.startswith("<"):
        return written.__globals__.get("__name__") == "__main__"
    return written is not None


class Patches:
    def __init__(self, walk: WalkContext, follow_apart: Callable[[object, How], Evidence]) -> None:
        self.walk, self.evidence, self.follow_apart = walk, walk.evidence, follow_apart
        self.libraries: set[str] = set()  # that the patches use
        self.followed: set[str] = set()  # the libraries whose setters are read, which no numeric one is
        self.digests: dict[int, tuple[Any, str]] = {}  # as several modules may name one table
        self.imported: dict[str, list[str]] = collections.defaultdict(list)  # modules, by top-level name
        functions = [function for function in walk.numbers if is_own_function(function)]
        self.names = {name for function in functions for name in names_in(function.__code__)}
        self.reached = {function.__name__ for function in functions}
        files = {function.__code__.co_filename for function in functions}
        for name in list(sys.modules):
            self.imported[name.partition(".")[0]].append(name)
        for top in self.imported.keys() - sys.stdlib_module_names:
            if is_own_file(_fields(sys.modules.get(top)).get("__file__") or ""):
                files.update(self.files(top))
        self.sources = [_source(file) for file in files if file.endswith(".py") and is_own_file(file)]
        self.sources += _fields(sys.modules.get("__main__")).get("_ih", ())  # a notebook's cells
        self.slots: dict[tuple[int, str], tuple[Any, str]] = {}

    def files(self, top: str) -> Iterator[str]:
        """Of a package's modules that have been imported."""
        files = (_fields(sys.modules.get(name)).get("__file__") for name in self.imported.get(top, ()))
        return (file for file in files if isinstance(file, str))

    def count(self, top: str, is_numeric: bool, is_small: bool) -> None:
        if top not in self.imported or not self.walk.is_new((Patches, top)):
            return
        self.slots = {}
        roots = {getattr(layer, "__name__", "") for layer in self.walk.layers} - {""}
        for touch in sorted({touch for text in self.sources for touch in touches(text, top, is_numeric)}):
            # What the function does itself counts by its code.
            if touch.within not in roots:
                self.follow(touch, is_small)
        for name in self.imported[top] if is_small else [top]:
            self.search(sys.modules.get(name), top, is_small)
        for owner, name in list(self.slots.values()):
            self.count_slot(owner, name, is_numeric)

    def add(self, owner: Any, name: str) -> None:
        self.slots[id(owner), name] = owner, name

    def watch(self, owner: Any, name: str) -> None:
        # A descriptor may give a new object each time, so a class's own dict is what is looked at.
        if not isinstance(owner, type):
            self.evidence.probes.watch_slot(_fields(owner), name)
        elif isinstance(member := _member(owner, name), types.FunctionType) or not hasattr(
            type(member), "__get__"
        ):
            self.evidence.probes.watch_slot(owner, name)
        else:
            self.evidence.probes.watch(functools.partial(vars(owner).get, name))

    def search(self, owner: Any, top: str, is_small: bool) -> None:
        """For the user's functions, however they got there. In a large library only along the names that are used."""
        if not self.walk.is_new((Patches, id(owner)), owner):
            return
        fields = _fields(owner)
        for name in (
            list(fields) if is_small or isinstance(owner, type) else sorted(self.names & fields.keys())
        ):
            value = fields.get(name)
            kind, is_used = type(value), name in self.names
            if _is_users(value):
                self.add(owner, name)
            elif is_used and callable(value):
                self.watch(owner, name)
            if issubclass(kind, type | types.ModuleType) and (is_used or is_small):
                home = _fields(value).get("__module__" if issubclass(kind, type) else "__name__")
                if top_name(home) == top:
                    self.search(value, top, is_small)

    def follow(self, touch: Touch, is_small: bool) -> None:
        """Add the variables that a statement may change."""
        top, *steps = touch.path
        owner: Any = sys.modules.get(top)
        for place, name in enumerate(steps):
            rest, value = steps[place + 1 :], _member(owner, name)
            if name == "__dict__":
                for key, held in list(_fields(owner).items()) if touch.how in ("set", "run") else ():
                    if key[0] != "_" and (self.is_table(held) or type(held) in (str, int, float, bool)):
                        self.add(owner, key)
            elif rest[:1] == ["()"] or (not rest and touch.how in ("run", "call")):
                # What `from_pretrained()` or the like gives is new, so a change of it leaves the library alone.
                is_made = bool(rest) and name.startswith("from_")
                if not is_made and self.is_setter(touch, is_small):
                    self.follow_setter(value, owner)
            elif not rest or rest[0] == "[]" or issubclass(type(value), _CONTAINERS):
                is_edit = touch.how != "call" or touch.path[-1] in ("pop", "setdefault")
                if touch.how == "set" or (is_edit and self.is_table(value)):
                    self.add(owner, name)
            else:
                owner = sys.modules.get(".".join(touch.path[: place + 2])) if value is ABSENT else value
                if owner is not None:
                    continue
            return

    def is_setter(self, touch: Touch, is_small: bool) -> bool:
        """A call for its effect, or with a name such as `load_phrases`. In a large library it must be both."""
        name = touch.path[-1]
        is_named = bool(re.match(_SETTER, name))
        is_used = name in self.names and not (touch.how == "run" and touch.within in self.reached)
        if touch.how == "hand" or re.search(_NO_SETTER, ".".join(touch.path)):
            return False
        if touch.how == "set" or (touch.how == "run" and is_named):
            return True
        # A call of what the function calls too only warms the library up.
        return is_small and not is_used and (touch.how == "run" or is_named)

    def is_table(self, value: Any) -> bool:
        """Whether it is data that can be edited in place."""
        kind = type(value)
        if issubclass(kind, _CONTAINERS) or type_name(value) in ("ndarray", "SimpleNamespace", "Namespace"):
            return True
        is_code = issubclass(kind, type | types.ModuleType) or "__wrapped__" in _fields(value)
        return top_name(kind.__module__) in self.followed and not is_code and "_value_" not in _fields(value)

    def follow_setter(self, setter: Any, owner: Any) -> None:
        """Add the variables that it assigns, and the tables that it names. Likewise for what it calls."""
        pending, seen = [(setter, owner)], set[tuple[int, int]]()
        for called, holder in pending:
            is_bound = isinstance(called, types.MethodType)
            function = _function_in(called.__func__ if is_bound else called)
            instance = called.__self__ if is_bound else holder
            if (id(function), id(instance)) in seen or len(seen) >= _FOLLOWED_CALLS:
                continue
            if "__wrapped__" in _fields(function):
                seen.add((id(function), id(instance)))
                pending.append((function.__wrapped__, instance))
            elif isinstance(function, types.FunctionType) and top_name(function.__module__) in self.followed:
                seen.add((id(function), id(instance)))
                pending += self.add_changed_by(function, instance)

    def add_changed_by(self, function: types.FunctionType, instance: Any) -> list[tuple[Any, Any]]:
        """Gives the functions that it names, each with its owner."""
        names, called = sorted(names_in(function.__code__)), []
        stores = ("STORE_GLOBAL", "STORE_ATTR")
        stored = {step.argval for step in dis.get_instructions(function) if step.opname in stores}
        owners = {id(owner): owner for owner in (sys.modules.get(function.__module__), instance)}
        pending = list(owners.values())
        for owner in pending:
            for name in names:
                value = _member(owner, name)
                is_emptied = "clear" in names and "update" not in names and re.search("(?i)cache|memo", name)
                if value is ABSENT or is_emptied or name.startswith("__"):
                    continue
                if name in stored or self.is_table(value):
                    self.add(owner, name)
                elif not isinstance(value, type | types.ModuleType):
                    called.append((value, owner))
                elif (
                    id(value) not in owners
                    and top_name(_fields(value).get("__module__") or value.__name__) in self.followed
                ):
                    owners[id(value)] = value
                    pending.append(value)
        return called

    def count_slot(self, owner: Any, name: str, is_numeric: bool) -> None:
        self.watch(owner, name)
        value = _function_in(_member(owner, name))
        if value is ABSENT or (is_numeric and hasattr(type(value), "__set__")):
            return
        kind = owner if isinstance(owner, type) else type(owner)
        label = f"{_fields(owner).get('__name__') or f'{kind.__module__}.{kind.__name__}'}.{name}"
        if id(value) not in self.digests:
            self.digests[id(value)] = value, self.digest_of(value, label)
        # A numeric library's settings are those of devices and precision.
        note = self.evidence.note_foundation if is_numeric and not callable(value) else self.evidence.fact
        note(label, self.digests[id(value)][1])

    def digest_of(self, value: Any, label: str) -> str:
        """By a walk of its own, which shares with the function's all but the items."""
        evidence = self.evidence
        evidence.probes.budget = _WATCHED_ITEMS
        is_lexicon = isinstance(value, dict) and len(value) > _LEXICON
        found = self.follow_apart(value, "lookup" if is_lexicon else "whole")
        for part, text in found.foundation.items():
            evidence.note_foundation(f"{part} in {label}", text)
        self.libraries |= found.libraries
        evidence.files |= found.files
        evidence.keepers |= found.keepers
        evidence.hidden |= dict.fromkeys(found.hidden)
        return digest([found.code_hash(), sorted(found.weights.values())])
