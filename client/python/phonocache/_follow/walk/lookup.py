"""Finds what a chain such as `hparams.audio["hop"]` leads to, without running any of the user's code."""

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._canonical import is_omegaconf, type_name
from ..._function_state import layers_of
from ..._places import (
    file_of,
    is_own_class,
    is_own_function,
    is_own_module,
    is_own_package,
    leads_to_own,
    top_name,
)
from ..evidence import ABSENT
from ..syntax import GLOBALS, Chain, Import, Step, index_in
from . import computes, tables
from .found import Argument, Arguments, Found, Given, Scope, WalkContext, is_field
from .state import State


class _Globals(NamedTuple):
    namespace: dict[str, Any]


def _holds_rows(value: object) -> bool:
    return type(value) in (list, tuple, dict) or type_name(value) in ("ndarray", "Tensor")


def _holds_code(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_own_module(value)
    return isinstance(value, _Globals) or (
        type(value) is dict and bool(value) and all(map(is_own_function, value.values()))
    )


def _gets_items(value: object) -> bool:
    """Whether its `get` may be taken for that of a dict."""
    kind = value.kind if isinstance(value, Given) else type(value)
    return isinstance(value, dict | Argument | Given | _Globals) and not is_own_function(
        getattr(kind, "get", None)
    )


class Lookup:
    """A step gives what it has found; None if the walk has dealt with it; or NotImplemented if it cannot be taken."""

    def __init__(
        self,
        walk: WalkContext,
        state: State,
        count: Callable[..., None],
        call: Callable[[Found, Arguments], None],
    ) -> None:
        """`count` is for a value that a chain cannot be followed through, and `call` for code that a step would run."""
        self.walk, self.evidence, self.state, self.memos = walk, walk.evidence, state, state.code.memos
        self.count, self.call = count, call
        # Steps into a module or a table of functions whose names are known only at the end of the walk.
        self.picks: list[tuple[Scope, Found, Step]] = []
        # For each module, by the id of its namespace, the globals that belong to the call. None if all count.
        self.rebound: dict[int, set[str]] | None = None
        self.found_rebound: frozenset[str] = frozenset()  # between two calls, by a function

    def variable(self, owner: Any, key: str, label: str, file: str, in_config: bool) -> Found:
        if (
            isinstance(owner, dict)
            and self.is_rebound(owner, key)
            and not computes.is_code_or_dataset(owner.get(key))
        ):
            return Found(self.given(ABSENT), label, file)
        self.evidence.probes.foreign.add((id(owner), key))
        value = self.evidence.probes.watch_slot(owner, key)
        value = self.memos.of_global(owner, key, value) if isinstance(owner, dict) else value
        return Found(value, label, file, (id(owner), key), in_config)

    def is_rebound(self, namespace: dict[str, Any], name: str) -> bool:
        if self.rebound is not None and id(namespace) not in self.rebound:
            is_home = any(getattr(layer, "__globals__", None) is namespace for layer in self.walk.layers)
            is_script = str(namespace.get("__name__")).endswith("main__")
            # The loops of a module that is not running have ended.
            names = computes.loop_globals(namespace) if is_home or is_script else set()
            if self.found_rebound:
                names |= self.found_rebound & computes.assigned_globals(namespace)
            self.rebound[id(namespace)] = names
        return self.rebound is not None and name in self.rebound[id(namespace)]

    def roots(self, scope: Scope, root: str | Import) -> Iterator[Found]:
        function = scope.function
        if isinstance(root, Import):
            yield from self.imported(scope, root)
        elif root == GLOBALS:
            yield Found(_Globals(function.__globals__), GLOBALS, scope.file)
        else:
            yield from scope.bindings.get(root, [])
            for chain in scope.syntax.aliases.get(root, []):
                yield from self.resolve(scope, chain)
            if root in self.walk.ignore or root not in scope.syntax.outside or root == "__file__":
                return
            if root in function.__code__.co_freevars:
                cell = (function.__closure__ or ())[function.__code__.co_freevars.index(root)]
                yield self.variable(cell, "cell_contents", root, scope.file, scope.is_root)
            elif root in function.__globals__ or not hasattr(builtins, root):
                yield self.variable(function.__globals__, root, root, scope.file, scope.is_root)

    def imported(self, scope: Scope, wanted: Import) -> Iterator[Found]:
        name = self.key_of(scope, wanted.module) if wanted.is_variable else wanted.module
        if not isinstance(name, str):
            return  # The module's file counts once a computation has imported it.
        with contextlib.suppress(Exception):  # The function will raise it, or deal with it.
            name = importlib.util.resolve_name(
                "." * wanted.level + name, scope.function.__globals__.get("__package__")
            )
            if is_own := is_own_package(top_name(name)):
                module = importlib.import_module(name)
                yield Found(
                    sys.modules[top_name(name)] if wanted.gives_top else module, name.rpartition(".")[2]
                )
            elif is_own is not None:
                self.walk.note_library(name)

    def key_of(self, scope: Scope, name: Any) -> Any:
        """The one value that a variable has, or ABSENT."""
        if isinstance(name, ast.expr):
            index = self.key_of(scope, inner) if (inner := index_in(name)) else None
            return index if isinstance(index, Argument) and index.is_index else ABSENT
        is_fixed = name not in scope.syntax.stored
        found = [found.value for found in self.roots(scope, name)] if is_fixed else []
        if "int" in scope.syntax.names and any(isinstance(key, Argument) and key.is_text for key in found):
            return ABSENT
        is_plain = len(found) == 1 and type(found[0]) in (str, int) and name in scope.syntax.outside
        return found[0] if is_plain or (len(found) == 1 and isinstance(found[0], Argument)) else ABSENT

    def resolve(
        self, scope: Scope, chain: Chain, writing: bool = False, calling: bool = False
    ) -> Iterator[Found]:
        """What the chain leads to. Whatever it cannot be followed through counts whole."""
        for root in self.roots(scope, chain.root):
            found = self.take_all(scope, root, list(chain.steps), writing, calling)
            if found and isinstance(found.value, _Globals):
                self.count_all(found)
            elif found:
                yield found

    def take_all(
        self, scope: Scope, found: Found | None, steps: list[Step], writing: bool, calling: bool
    ) -> Found | None:
        while found and steps and found.value is not ABSENT:
            if not writing and self.takes_row(scope, found, steps):
                return None
            step = steps.pop(0)
            # `x.get(key)` has a step for the method, and one for the key.
            if calling and step.key == "get" and len(steps) == 1 and steps[0].kind == "item":
                if _gets_items(found.value):
                    if item := self.take(scope, found, steps[0]):
                        self.count(item)
                    return None
                step, steps = Step("attribute", "get"), []
            if writing and step.kind == "item":
                break
            found = self.take(scope, found, step, writing)
        return found

    def count_all(self, owner: Found) -> None:
        if not isinstance(owner.value, _Globals):
            self.count(owner, "lookup" if isinstance(owner.value, dict) else "whole")
        elif self.walk.is_new(id(owner.value), owner.value) or not self.walk.narrows:
            names = self.count_namespace(owner.value.namespace, everything=False)
            self.walk.note("", names, in_config=True)

    def count_namespace(self, namespace: dict[str, Any], everything: bool) -> list[str]:
        """A script's own namespace also holds its results, so of that only code and constants count."""
        if not self.walk.is_new(id(namespace), namespace):
            return []
        names = []
        for name, value in sorted(namespace.copy().items()):
            is_module = isinstance(value, types.ModuleType)
            is_import = is_module and value.__name__ != f"{namespace.get('__name__')}.{name}"
            is_code = inspect.isroutine(value) or isinstance(value, type | functools.partial)
            is_left_out = (
                name.startswith("__") or name in self.walk.ignore or is_import or self.calls_root(value)
            )
            if (everything or name.isupper() or is_code) and not is_left_out:
                names.append(name)
                self.count(self.variable(namespace, name, name, file_of(namespace), False))
        return names

    def calls_root(self, value: Any) -> bool:
        """Such as a script's main(), which is no helper of what it calls."""
        named = map(value.__globals__.get, value.__code__.co_names) if is_own_function(value) else ()
        return any(
            layer in self.walk.layers for found in named if leads_to_own(found) for layer in layers_of(found)
        )

    def count_rows(self, container: Any, label: str) -> None:
        if self.walk.is_new(("rows", id(container)), container):
            self.evidence.rows.append(container)
            for row in container[:1] if isinstance(container, list | tuple) else ():
                self.state.of(type(row), label)

    def takes_row(self, scope: Scope, owner: Found, steps: list[Step]) -> bool:
        """Whether the steps take the index's row from a table, which then counts by its rows."""
        table = owner.value.value if isinstance(owner.value, Given) else owner.value
        if not self.walk.narrows or not (tables.is_frame(table) or tables.is_arrow_dataset(table)):
            return False
        path: list[tuple[str, Any]] = []
        for step in steps:
            key = self.key_of(scope, step.key) if step.is_variable else step.key
            if isinstance(key, Argument) and key.is_index and step.kind == "item":
                break
            path.append((step.kind, key))
        else:
            return False
        if tables.is_frame(table):
            rows = tables.of_frame(table, path)
        elif any(kind != "item" for kind, _ in path):
            return False
        else:
            rows = tables.of_arrow_dataset(table)
            self.count(owner._replace(value=[table.format, str(table.features)], slot=None))
        if rows and self.walk.is_new(("rows", id(table), *path), table):
            self.walk.note_library(type(table).__module__)
            self.evidence.rows.append(rows)
        return rows is not None

    def take(self, scope: Scope, owner: Found, step: Step, writing: bool = False) -> Found | None:
        value, key = owner.value, self.key_of(scope, step.key) if step.is_variable else step.key
        held = value.value if isinstance(value, Given) else value
        if isinstance(step.key, ast.Tuple) and type_name(held) not in ("ndarray", "Tensor"):
            key = ABSENT
        self.walk.counted.add(None if writing else owner.slot)
        if isinstance(value, Argument):
            if key in ("items", "keys", "values"):
                self.evidence.ordered.add(value.name)
            return None
        if isinstance(key, Argument) and key.is_index and step.kind == "item" and _holds_rows(held):
            self.count_rows(held, owner.label)
            return None
        label = f"{owner.label}.{key}" if isinstance(key, str) else f"{owner.label}[{key}]"
        if label in self.walk.ignore:
            return None
        if isinstance(value, Given):
            return self.take_from_given(scope, owner._replace(label=label), step, key)
        if key is ABSENT and self.walk.narrows and not writing and _holds_code(value):
            is_home = isinstance(value, types.ModuleType) and vars(value) is scope.function.__globals__
            self.picks.append(
                (scope, owner._replace(value=_Globals(vars(value))) if is_home else owner, step)
            )
            return None
        if isinstance(value, _Globals):
            if isinstance(key, str):
                return self.variable(value.namespace, key, key, owner.file, False)
            return owner
        if step.kind == "item" and is_own_function(
            method := inspect.getattr_static(type(value), "__getitem__", None)
        ):
            index = [(1, Found(key, key.name))] if isinstance(key, Argument) else []
            self.call(Found(method, owner.label), [(0, owner), *index])
            return None
        if isinstance(value, types.ModuleType) and not is_own_module(value):
            return self.take_from_library(owner._replace(label=label), key)
        if key is ABSENT or isinstance(key, Argument):
            found: Any = NotImplemented
        elif step.kind == "item":
            found = self.item(owner, key)
        else:
            found = self.attribute(scope, owner, step._replace(key=key))
        if found is NotImplemented:
            if isinstance(value, types.ModuleType) and vars(value) is scope.function.__globals__:
                return owner._replace(value=_Globals(vars(value)))
            if not writing:
                self.count(owner, "lookup" if step.kind == "item" else "whole")
            return None
        if not isinstance(found, Found):
            return None
        return found._replace(label=label, file=found.file or owner.file, in_config=owner.in_config)

    def take_from_given(self, scope: Scope, owner: Found, step: Step, key: Any) -> Found | None:
        """Its class's code counts, and nothing that it holds."""
        given, name = owner.value, "__getitem__" if step.kind == "item" else key
        if not isinstance(name, str):
            self.count(owner)
            return None
        base, member = self.member(scope, given.kind, step._replace(key=name))
        if base and not is_own_class(base):
            # A library's method may call any of the user's, as a torch module's calls forward().
            self.count(owner)
            self.walk.note_library(base.__module__)
        elif leads_to_own(getter := getattr(member, "fget", None) or getattr(member, "func", None)):
            self.call(Found(getter, name), [(0, owner)])
        elif isinstance(member, staticmethod | classmethod):
            return owner._replace(value=member.__get__(None, given.kind))
        elif leads_to_own(member):
            self.evidence.probes.watch_slot(base, name)
            method = owner._replace(value=types.MethodType(member, given))
            if step.kind != "item":
                return method
            self.call(method, [(0, Found(key, key.name))] if isinstance(key, Argument) else [])
        elif base and not hasattr(type(member), "__get__"):
            self.count(self.held(base, name)._replace(label=owner.label))
        if step.kind == "item":
            inner = dict.get(given.value, key, ABSENT) if isinstance(given.value, dict) else ABSENT
        else:
            inner = inspect.getattr_static(given.value, name, ABSENT)
        return None if inner is ABSENT else owner._replace(value=self.given(inner))

    def given(self, value: Any) -> Given:
        self.walk.is_new(key := ("given", id(value)), Given(object, value))
        return self.walk.done[key]  # type: ignore[no-any-return]

    def member(self, scope: Scope, kind: type, step: Step) -> tuple[type | None, Any]:
        """The class that has the attribute, and what it is there."""
        bases = list(kind.__mro__)
        if step.kind == "super":
            after = next((found.value for found in self.roots(scope, "__class__")), None)
            bases = bases[bases.index(after) + 1 :] if after in bases else []
        base = next((base for base in bases if step.key in vars(base)), None)
        return base, vars(base)[step.key] if base else ABSENT

    def take_from_library(self, owner: Found, key: Any) -> Found | None:
        module = owner.value
        self.walk.note_library(module.__name__)
        if self.walk.is_new((owner.slot, id(module))):
            self.walk.note("", module.__name__, in_config=True)
        value = vars(module).get(key) if isinstance(key, str) else None
        return Found(value, owner.label, owner.file) if is_own_function(value) or value is sys.argv else None

    def held(self, owner: Any, key: Any) -> Found:
        self.evidence.probes.attributes.add((id(owner), key))
        return Found(self.evidence.probes.watch_slot(owner, key), "", "", (id(owner), key))

    def unless_warm(self, owner: Any, holder: Any, name: str) -> Found:
        found = self.held(holder, name)
        return found._replace(value=self.memos.of_attribute(owner, name, found.value))

    def item(self, owner: Found, key: Any) -> Any:
        value = owner.value
        if is_omegaconf(value):
            return self.setting(value, key)
        is_plain = isinstance(value, dict) and type(value).__getitem__ is dict.__getitem__
        if is_plain and (key in value or not hasattr(type(value), "__missing__")):
            return self.held(value, key)
        return NotImplemented

    def setting(self, node: Any, key: Any) -> Any:
        content = vars(node).get("_content")
        if not isinstance(content, dict) or key not in content:
            return NotImplemented
        if not is_omegaconf(inner := self.held(content, key).value):
            is_interpolated = "${" in str(vars(inner).get("_val"))
            self.state.watch_omegaconf(node._get_root() if is_interpolated else inner)
        with contextlib.suppress(Exception):
            return Found(node[key], "")
        return NotImplemented

    def attribute(self, scope: Scope, owner: Found, step: Step) -> Any:
        value, name = owner.value, step.key
        if isinstance(value, types.ModuleType):
            if name not in vars(value) and "__path__" in vars(value):
                with contextlib.suppress(Exception):
                    importlib.import_module(f"{value.__name__}.{name}")
            if name not in vars(value) and "__getattr__" in vars(value):
                return NotImplemented
            found = self.variable(vars(value), name, name, file_of(vars(value)), False)
            return NotImplemented if name == "__dict__" else found
        if is_omegaconf(value):
            return self.setting(value, name)
        kind = value if isinstance(value, type) else type(value)
        base, member = self.member(scope, kind, step)
        own = {} if step.kind == "super" or isinstance(value, type) else getattr(value, "__dict__", {})
        is_open = is_own_class(kind) or top_name(kind.__module__) in ("argparse", "types")
        if name == "__dict__" and self.walk.narrows and is_open and own:
            return Found(own, "")
        if isinstance(member, functools.cached_property) and is_own_function(member.func):
            self.evidence.keepers.add(member.func.__code__)
            self.call(Found(member.func, name), [(0, owner)])
            stored = self.unless_warm(value, own, name) if name in own else None
            return stored if stored and stored.value is not ABSENT else None
        if isinstance(member, property):
            if not leads_to_own(member.fget) or isinstance(value, type):
                return NotImplemented
            self.call(Found(member.fget, name), [(0, owner)])
            return None
        # A torch module keeps its parts in these.
        for holder in (own, *(own.get(part) for part in ("_modules", "_parameters", "_buffers"))):
            if isinstance(holder, dict) and name in holder:
                found = (
                    self.unless_warm(value, holder, name) if is_own_class(kind) else self.held(holder, name)
                )
                if found.value is not ABSENT:
                    return found
        if is_field(member) and not isinstance(value, type) and name != "__dict__":
            return self.held(value, name)
        if isinstance(value, dict) and name in value and member is ABSENT and not is_own_class(kind):
            return self.held(value, name)
        if not is_own_class(base or kind) and top_name(kind.__module__) not in ("argparse", "types"):
            return NotImplemented
        if hasattr(value, "__dict__") and not isinstance(value, type):
            absent = self.held(own, name)._replace(value=ABSENT)
            if member is ABSENT:
                return NotImplemented if hasattr(kind, "__getattr__") else absent
        if isinstance(member, staticmethod | classmethod):
            function = member.__func__
            return Found(
                types.MethodType(function, kind) if isinstance(member, classmethod) else function, ""
            )
        if leads_to_own(member):
            self.evidence.probes.watch_slot(base, name)
            return Found(member if isinstance(value, type) else types.MethodType(member, value), "")
        if member is ABSENT or hasattr(type(member), "__get__"):
            return NotImplemented
        return self.unless_warm(kind, kind, name)
