"""Which code a function chooses by name, as with `getattr(cleaners, name)`, `import_module(name)` or a method's call.

It is decided at the end of a walk, when all callers of each function are known. Where a name cannot be told, all that
it may choose counts.
"""

import ast
import functools
import importlib.util
import io
import itertools
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._code_digest import defaults_of, parameters_of
from ..._places import is_own_class, is_own_module, top_name
from ..evidence import ABSENT
from ..syntax import Import, Step
from .found import Argument, Found, Given, Scope, Site, WalkContext
from .lookup import Lookup

_TEXT_METHODS = {"split", "strip", "lower", "upper", "replace"}
_REFLECTION = {
    "methodcaller",
    "attrgetter",
    "getmembers",
    "dir",
    "eval",
    "exec",
    "__getattribute__",
    "__subclasses__",
}
# These and the standard library call no method of a user's object but those of the protocols.
_NUMERIC = {"numpy", "scipy", "torch", "torchaudio", "librosa", "soundfile", "soxr"}
_PROTOCOLS = {*dir(dict), *dir(list), *dir(io.TextIOWrapper), *dir(io.BytesIO), *dir(np.ndarray), *dir(np)}
_PROTOCOLS |= {"send", "throw", "acquire", "release", "pin_memory", "reset_parameters"}
_SEARCHED_FILES = 100


class _UnknownError(Exception):
    pass


class Entry(NamedTuple):
    """One way into a function."""

    bindings: dict[str, list[Found]]
    site: Site | None
    offset: int  # the position of the site's first argument among the parameters


@functools.cache
def _library_text(top: str) -> str | None:
    """None for a library that is large or compiled."""
    module = sys.modules.get(top)
    origin = (
        vars(module).get("__file__") if module else getattr(importlib.util.find_spec(top), "origin", None)
    )
    if not origin:
        return None
    found = Path(origin).parent.rglob("*.[ps][yo]") if Path(origin).stem == "__init__" else [Path(origin)]
    files = list(itertools.islice(found, _SEARCHED_FILES))
    if len(files) == _SEARCHED_FILES or any(file.suffix != ".py" for file in files):
        return None
    return "".join(file.read_text(errors="replace") for file in files)


def is_optional(kind: type, name: str) -> bool:
    """Whether a method runs only if some code names it, as against one that Python or a base class calls."""
    bases = [base for base in kind.__mro__ if not is_own_class(base)]
    return (
        "__" not in name
        and name not in _PROTOCOLS
        and all(
            top_name(base.__module__) in ("builtins", "abc", "typing", "torch") and not hasattr(base, name)
            for base in bases
        )
    )


class Choices:
    def __init__(self, walk: WalkContext, lookup: Lookup) -> None:
        self.walk, self.lookup = walk, lookup
        self.entries: dict[Any, list[Entry]] = {}
        self.scopes: dict[Any, Scope] = {}
        self.methods: list[tuple[str, Found]] = []  # that no code is yet known to name
        self.keeps_methods = False

    def finish(self) -> None:
        """What is chosen may choose more, or call a function that chooses with other names."""
        before = None
        while (now := (len(self.walk.done), len(self.methods))) != before:
            before = now
            for scope, owner, step in list(self.lookup.picks):
                self.pick(scope, owner, step)
            for scope in list(self.scopes.values()):
                for node in scope.syntax.imports:
                    self.count_imported(scope, node)
            self.count_methods()

    def pick(self, scope: Scope, owner: Found, step: Step) -> None:
        try:
            names = self.texts(scope, ast.Name(step.key) if isinstance(step.key, str) else step.key)
        except _UnknownError:
            self.lookup.count_all(owner)
            return
        for name in names:
            if self.walk.is_new((id(owner.value), name, "chosen"), owner.value):
                found = self.lookup.take(scope, owner, Step(step.kind, name))
                self.walk.note("", [name, bool(found and found.value is ABSENT)], in_config=True)
                if found:
                    self.lookup.count(found)

    def count_imported(self, scope: Scope, node: ast.Call) -> None:
        """A module that has been imported already leaves no trace when a computation asks for it."""
        try:
            packages = self.texts(scope, node.args[1]) if node.args[1:] else [""]
            names = [
                importlib.util.resolve_name(name, package)
                for name in self.texts(scope, node.args[0])
                for package in packages or [""]
            ]
        except (_UnknownError, ImportError):
            first = next((part for part in ast.walk(node.args[0]) if isinstance(part, ast.Constant)), None)
            part = first.value.strip(".") if first and isinstance(first.value, str) else ""
            names = [
                name
                for name, module in sorted(sys.modules.copy().items())
                if part in name and isinstance(module, types.ModuleType) and "__file__" in vars(module)
                if not name.endswith("main__") and is_own_module(module)
            ]
        for name in names:
            if self.walk.is_new(("imported", name)):
                for found in self.lookup.imported(scope, Import(name)):
                    self.lookup.count(found)

    def count_methods(self) -> None:
        if not self.methods:
            return
        walk, names = self.walk, set(self.walk.names)
        libraries = [_library_text(top) for top in walk.evidence.libraries - _NUMERIC]
        self.keeps_methods |= not walk.layers or bool(names & _REFLECTION) or None in libraries
        try:
            for scope in list(self.scopes.values()):
                names.update(name for node in scope.syntax.attributes for name in self.texts(scope, node))
        except _UnknownError:
            self.keeps_methods = True
        waiting, self.methods = self.methods, []
        for name, found in waiting:
            if (
                self.keeps_methods
                or name in names
                or any(re.search(rf"[.'\"]{name}\b", t or "") for t in libraries)
            ):
                walk.note("", found.label, in_config=True)
                self.lookup.count(found)
            else:
                self.methods.append((name, found))

    # What an expression may be

    def texts(self, scope: Scope, node: ast.AST | None, depth: int = 0) -> list[str]:
        """Each string that it may be or hold."""
        try:
            found, values = set(), [found.value for found in self.values(scope, node, depth)]
        except Exception:  # Any object may raise anything when it is looked at.
            raise _UnknownError from None
        for value in values:
            if type(value) is str:
                found.add(value)
            elif isinstance(value, list | tuple | set) or type(value).__name__ == "ListConfig":
                if id(value) in self.walk.extended or len(values) > 10_000:
                    raise _UnknownError
                values += value
            elif value is not None:
                raise _UnknownError
        return sorted(found)

    def values(self, scope: Scope, node: Any, depth: int) -> list[Found]:
        """A list and its items are not told apart."""
        if (depth := depth + 1) > 24:
            raise _UnknownError
        parts: list[Any]
        match node:
            case ast.Constant():
                return [Found(node.value, "")]
            case ast.Name():
                return list(self.variable(scope, node.id, depth))
            case ast.List(parts) | ast.Tuple(parts) | ast.BoolOp(values=parts):
                return [found for part in parts for found in self.values(scope, part, depth)]
            case ast.IfExp():
                return self.values(scope, ast.Tuple([node.body, node.orelse]), depth)
            case ast.ListComp(inner) | ast.FormattedValue(inner, -1, None):
                return self.values(scope, inner, depth)
            case ast.JoinedStr(parts):
                choices = itertools.product(*(self.texts(scope, part, depth) for part in parts))
                return [Found("".join(choice), "") for choice in choices]
            case ast.BinOp(op=ast.Add()):  # of strings or of lists
                sides = [node.left, node.right]
                return self.values(scope, ast.Tuple([ast.JoinedStr(sides), *sides]), depth)
            case ast.Call(ast.Attribute(owner, method), given, []) if method in _TEXT_METHODS:
                choices = itertools.product(*(self.texts(scope, part, depth) for part in (owner, *given)))
                return [Found(getattr(str, method)(*choice), "") for choice in choices]
            case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(key)):
                step = Step("attribute" if isinstance(node, ast.Attribute) else "item", key)
                owners = self.values(scope, owner, depth)
                return [self.settled(self.lookup.take(scope, each, step)) for each in owners]
        raise _UnknownError

    def settled(self, found: Found | None) -> Found:
        if not found or isinstance(found.value, Argument | Given) or found.value is ABSENT:
            raise _UnknownError
        if found.slot in self.walk.written and found.slot:
            raise _UnknownError
        return found

    def variable(self, scope: Scope, name: str, depth: int) -> Iterator[Found]:
        if name in ("__name__", "__package__"):
            yield Found(scope.function.__globals__.get(name), name)
            return
        if name in scope.syntax.outside:
            if not (roots := list(map(self.settled, self.lookup.roots(scope, name)))):
                raise _UnknownError
            yield from roots
        code, sources = scope.function.__code__, scope.syntax.sources.get(name, [])
        if name in parameters_of(code):
            for entry in list(self.entries[scope.function]):
                yield from self.parameter(scope.function, name, entry, depth)
        elif not sources and name not in scope.syntax.outside:
            raise _UnknownError
        for source in sources:
            yield from self.values(scope, source, depth)

    def parameter(self, function: Any, name: str, entry: Entry, depth: int) -> list[Found]:
        code, site = function.__code__, entry.site
        positional = code.co_varnames[: code.co_argcount]
        if site:
            given = dict(zip(positional[entry.offset :], site.call.args, strict=False))
            given |= {keyword.arg: keyword.value for keyword in site.call.keywords}
            if any(isinstance(node, ast.Starred) for node in site.call.args):
                raise _UnknownError
            if name in given:
                return self.values(site.scope, given[name], depth)
        if name in entry.bindings:
            return list(map(self.settled, entry.bindings[name]))
        defaults = defaults_of(function)
        if not site or None in given or name not in defaults:
            raise _UnknownError
        return [self.settled(Found(defaults[name], name))]
