"""Walks from a function to all the code and state that it can reach, without running any of it.

Where the walk can see what is done with a value, only that part counts: `hparams.hop`, and not the learning rate beside
it. Where a value escapes, all of it counts.
"""

import builtins
import collections
import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from .._canonical import is_omegaconf, type_name
from . import syntax
from .evidence import ABSENT, Evidence, Item, digest
from .places import is_own_class, is_own_file, is_own_function, is_own_module, library_versions, top_name
from .state import State
from .syntax import GLOBALS, Chain, How, Import, Step, Use

_CONTAINERS = (dict, list, set, collections.deque)
_MUTATORS = {
    "add",
    "append",
    "appendleft",
    "extend",
    "insert",
    "update",
    "setdefault",
    "pop",
    "popitem",
    "clear",
    "move_to_end",
}
# What Python keeps in a class or a module, and what differs between a script and its workers.
_NOT_STATE = {"_abc_impl", "_field_defaults", "_member_map_", "_value2member_map_", "_hashable_values_"}


class Argument(NamedTuple):
    """Stands for an argument of the function that is cached."""

    name: str
    is_index: bool = False


class Found(NamedTuple):
    value: Any
    label: str
    file: str = ""
    slot: tuple[int, Any] | None = None  # where it was found: the id of the owner, and the key
    in_config: bool = False


Arguments = list[tuple[int | str | None, Found]]


class Scope(NamedTuple):
    function: types.FunctionType
    syntax: syntax.Syntax
    bindings: dict[str, list[Found]]
    file: str
    is_root: bool


class Walk:
    def __init__(self, root: str, ignore: Collection[str], file_digest: Callable[[str], str | None]) -> None:
        self.evidence, self.ignore = Evidence(root), {*ignore, "__name__"}
        self.state = State(self.evidence, self, file_digest)
        self.layers: Collection[Any] = ()
        self.numbers: dict[Any, int] = {}  # of the functions and classes, as they were reached
        self.done: dict[Any, Any] = {}  # holds what its keys have the ids of
        self.keywords: set[str] = set()
        self.written: dict[tuple[int, Any] | None, set[types.CodeType]] = {}
        self.counted: set[tuple[int, Any] | None] = set()
        self.extended: set[int] = set()

    def is_new(self, key: Any, held: object = None) -> bool:
        known = key in self.done
        self.done.setdefault(key, held)
        return not known

    def note(self, label: str, data: object, in_config: bool = False) -> None:
        self.evidence.items.append(Item(label, digest(data), in_config))

    def finish(self) -> Evidence:
        evidence, probes = self.evidence, self.evidence.probes
        # A parameter's name matters only if it is called by that name.
        for function, number in self.numbers.items():
            if is_own_function(function) and function not in self.layers:
                names = _parameters(function.__code__)
                named = [name if {name, "*"} & self.keywords else "" for name in names]
                self.note("", [number, named] if any(named) else None, in_config=True)
        for top in sorted(evidence.libraries):
            evidence.doubts.update(
                {f"the library {name}": text for name, text in library_versions(top).items()}
            )
        for slot in self.counted & self.written.keys():
            evidence.keepers |= self.written[slot]
        probes.foreign -= self.written.keys()
        probes.slots = list(
            {(id(owner), key): (owner, key, value) for owner, key, value in probes.slots}.values()
        )
        probes.contents = [(held, seen) for held, seen in probes.contents if id(held) not in self.extended]
        return evidence

    # What counts whole

    def count(self, found: Found, how: How = "whole") -> None:
        value = found.value
        if isinstance(value, Argument):
            self.evidence.ordered.update([value.name] if how == "whole" else [])
            return
        self.counted.add(found.slot)
        if value is ABSENT or not self.is_new((found.slot or found.label, id(value), how), value):
            return
        objects = self.state.objects
        try:
            if (
                how == "identity"
                and not isinstance(value, bool | type | types.FunctionType)
                and not hasattr(value, "_value_")
            ):
                data: Any = type_name(value)
            else:
                data = self.state.unless_memo(value, found.label, ordered=how != "lookup")
        except Exception as error:  # Any object may raise anything when it is looked at.
            self.evidence.unfollowed.add(f"{found.label} ({type_name(value)}: {type_name(error)})")
            data = type_name(value)
        if isinstance(value, str | os.PathLike):
            self.note_file(os.fsdecode(value))
        # Code has an item of its own, and a library's function counts by its name.
        is_named = is_own_function(value) or (isinstance(value, type) and is_own_class(value))
        is_usual = (
            getattr(value, "__name__", "") == found.label
            if self.is_library_code(value)
            else self.state.objects == objects
        )
        label = "" if is_named else f"{found.file}: {found.label}" if found.file else found.label
        self.note(label, data, found.in_config and is_usual)

    def is_library_code(self, value: object) -> bool:
        return (
            isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
            or type_name(value) == "ufunc"
        )

    def note_file(self, text: str) -> None:
        if ("." in text or "/" in text) and len(text) < 1024 and "\0" not in text and os.path.isfile(text):
            self.evidence.files.add(text)

    def note_library(self, module: object) -> None:
        top = top_name(module)
        self.evidence.is_self_contained &= top == "builtins"
        if top not in sys.stdlib_module_names and top not in (
            "phonocache",
            "None",
            "__main__",
            "__mp_main__",
        ):
            self.evidence.libraries.add(top)

    def count_code(self, value: Any) -> Any:
        watches, in_library = self.state.watches, self.state.in_library
        self.state.watches, self.state.in_library = True, False
        try:
            if isinstance(value, types.ModuleType):
                if is_own_module(value):
                    return self.count_namespace(vars(value), everything=True)
                self.note_library(value.__name__)
                return value.__name__
            if isinstance(value, type) and is_own_class(value):
                return self.count_class(value)
            return self.call_code(value, [])
        finally:
            self.state.watches, self.state.in_library = watches, in_library

    def count_namespace(self, namespace: dict[str, Any], everything: bool) -> list[str]:
        """A script's own namespace also holds its results, so of that only code and constants count."""
        names = []
        for name, value in sorted(list(namespace.items())) if self.is_new(id(namespace), namespace) else []:
            is_submodule = (
                getattr(value, "__name__", "") == f"{namespace.get('__name__')}.{name}"
                if isinstance(value, types.ModuleType)
                else None
            )
            is_wanted = (
                everything
                or name.isupper()
                or inspect.isroutine(value)
                or isinstance(value, type | functools.partial)
            )
            if (
                name.startswith("__")
                or name in self.ignore
                or is_submodule is False
                or not is_wanted
                or self.calls_root(value)
            ):
                continue
            names.append(name)
            self.count(self.variable(namespace, name, name, _file_of(namespace), False))
        return names

    def calls_root(self, value: Any) -> bool:
        """Such as a script's main(), which is no helper of what it calls."""
        roots = {getattr(layer, "__name__", None) for layer in self.layers}
        return is_own_function(value) and bool(roots.intersection(value.__code__.co_names))

    def count_class(self, kind: type) -> int:
        if kind not in self.numbers:
            self.numbers[kind] = len(self.numbers)
            module = sys.modules.get(kind.__module__)
            file = _file_of(vars(module) if module else {})
            bases, names = [self.count_code(base) for base in kind.__bases__], []
            for name, member in sorted(vars(kind).items()):
                parts = (
                    [getattr(member, part, None) for part in ("fget", "fset")]
                    if isinstance(member, property)
                    else [member]
                )
                parts = [
                    part.func
                    if isinstance(part, functools.cached_property | functools.partialmethod)
                    else part
                    for part in parts
                ]
                parts = [
                    part.__func__ if isinstance(part, staticmethod | classmethod) else part for part in parts
                ]
                for part in parts:
                    is_special = name.startswith("__") and name.endswith("__")
                    is_written = (
                        is_own_function(inspect.unwrap(part))
                        and inspect.unwrap(part).__code__.co_filename != "<string>"
                        if is_special and callable(part)
                        else False
                    )
                    if (
                        name in _NOT_STATE
                        or (is_special and not is_written)
                        or part is None
                        or _is_field(part)
                    ):
                        continue
                    if isinstance(part, functools.cached_property) or part is not member:
                        slot = None
                    else:
                        slot = id(kind), name
                        if not hasattr(part, "__get__"):
                            self.evidence.probes.watch_slot(kind, name)
                    names.append(name)
                    self.count(Found(part, f"{kind.__name__}.{name}", file, slot))
            self.note(f"{file}: class {kind.__name__}", [bases, names])
        return self.numbers[kind]

    def watch_config(self, config: object) -> None:
        """Its own spelling counts, but an edit in place has to be noticed."""
        scratch = Walk(self.evidence.root, (), lambda _: None)
        scratch.evidence.probes = self.evidence.probes
        scratch.state.stops_at_models = True
        scratch.count(Found(config, "config"))

    # Calls

    def call(self, callee: Found, arguments: Arguments) -> None:
        value = callee.value
        if (
            isinstance(value, types.MethodType)
            and not isinstance(value.__func__, type)
            and _leads_to_own(value.__func__)
        ):
            owner = callee._replace(
                value=value.__self__, label=callee.label.rpartition(".")[0] or callee.label, slot=None
            )
            self.call(callee._replace(value=value.__func__), _shifted([owner], arguments))
        elif isinstance(value, functools.partial):
            given = [
                callee._replace(value=part, label=f"{callee.label}[{i}]", slot=None)
                for i, part in enumerate(value.args)
            ]
            named: Arguments = [
                (name, callee._replace(value=part, label=f"{callee.label}.{name}", slot=None))
                for name, part in sorted(value.keywords.items())
            ]
            self.keywords.update(value.keywords)
            self.note("", [len(given), sorted(value.keywords)], in_config=True)
            self.call(callee._replace(value=value.func, slot=None), _shifted(given, named + arguments))
        elif _leads_to_own(value):
            self.note("", self.call_code(value, arguments), in_config=True)
        elif is_own_function(
            method := inspect.getattr_static(type(value), "__call__", None)
        ) and not isinstance(value, type):
            self.note("", self.call_code(method, _shifted([callee], arguments)), in_config=True)
        else:
            self.count(callee)
            self.let_escape(arguments)

    def let_escape(self, arguments: Arguments) -> None:
        for _, argument in arguments:
            self.count(argument)

    def call_code(self, value: Any, arguments: Arguments) -> Any:
        """For a function, or a library's wrapper around one."""
        if is_own_function(value):
            return self.enter(value, arguments)
        self.note_library(
            getattr(value, "__module__", None) or type(value).__module__
            if not _leads_to_own(value)
            else "builtins"
        )
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", type_name(value))
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or () if _is_filled(cell)]
        if not _leads_to_own(value):
            self.evidence.is_self_contained &= name != "open"
            self.let_escape(arguments)
            # What a library's factory has made, as against one of its plain functions.
            made = "<locals>" in name and self.is_new(id(value), value)
            return [
                top_name(getattr(value, "__module__", "")),
                name,
                self.state.each(cells, name) if made else None,
            ]
        if hasattr(value, "cache_info"):
            self.evidence.keepers.add(inspect.unwrap(value).__code__)
        for implementation in getattr(value, "registry", {}).values() if hasattr(value, "dispatch") else ():
            self.count(Found(implementation, name))
        if (follow := getattr(type(value), "_follow_settings", None)) and self.is_new(id(value), value):
            follow(value, self)
        self.call(Found(value.__wrapped__, name), arguments)
        return [type_name(value), [cell for cell in cells if type(cell) in (bool, int, float, str)]]

    def enter(self, function: types.FunctionType, arguments: Arguments) -> int:
        code, facts, file = function.__code__, syntax.examine(function), _file_of(function.__globals__)
        is_root = function in self.layers
        if function not in self.numbers:
            self.numbers[function] = len(self.numbers)
            name = code.co_qualname if sys.version_info >= (3, 11) else function.__qualname__
            self.note(f"{file}: {name.rpartition('<locals>.')[2]}()", facts.digest, is_root)
            self.evidence.probes.watch_slot(function, "__code__")
            self.evidence.may_be_random |= facts.draws_at_random
            self.keywords |= facts.keywords
            for text in facts.texts:
                self.note_file(text)
        bindings: dict[str, list[Found]] = {}
        positional = code.co_varnames[: code.co_argcount]
        for place, argument in arguments:
            bound = positional[place] if isinstance(place, int) and place < len(positional) else place
            if isinstance(bound, str) and bound in _parameters(code):
                bindings.setdefault(bound, []).append(argument)
            else:
                self.count(argument)
        given = tuple((name, id(found.value)) for name, each in bindings.items() for found in each)
        if self.is_new((function, given), bindings):
            defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
            for name, value in {**defaults, **(function.__kwdefaults__ or {})}.items():
                if name not in self.ignore:
                    bindings.setdefault(name, []).append(
                        Found(value, f"{function.__name__}.{name}", file, None, is_root)
                    )
            scope = Scope(function, facts, bindings, file, is_root)
            for use in facts.uses:
                self.follow(scope, use)
        return self.numbers[function]

    # Uses

    def follow(self, scope: Scope, use: Use) -> None:
        arguments = [(place, found) for place, chain in use.arguments for found in self.resolve(scope, chain)]
        steps = use.chain.steps
        is_change = use.how in ("call", "change") and bool(steps) and steps[-1].key in _MUTATORS
        owners = list(self.resolve(scope, Chain(use.chain.root, steps[:-1]))) if is_change else []
        if owners and all(
            isinstance(owner.value, _CONTAINERS) and not is_own_class(type(owner.value)) for owner in owners
        ):
            for owner in owners:
                self.write(scope, owner, in_place=True)
                if use.how == "call":
                    self.count(owner, "lookup")
            self.let_escape(arguments)
            return
        ends = list(self.resolve(scope, use.chain, use.how == "write", use.how in ("call", "change")))
        for found in ends:
            if use.how == "write":
                self.write(scope, found, in_place=True)
            elif use.how in ("call", "change"):
                self.call(found, arguments)
            else:
                self.count(found, use.how)
        # A variable may also be given what the walk does not see.
        if not ends or use.chain.root in scope.syntax.stored or (steps and steps[-1].kind == "item"):
            self.let_escape(arguments)

    def write(self, scope: Scope, found: Found, in_place: bool) -> None:
        self.written.setdefault(found.slot, set()).add(scope.function.__code__)
        if in_place and isinstance(found.value, _CONTAINERS):
            self.extended.add(id(found.value))

    def variable(self, owner: Any, key: str, label: str, file: str, in_config: bool) -> Found:
        self.evidence.probes.foreign.add((id(owner), key))
        return Found(self.evidence.probes.watch_slot(owner, key), label, file, (id(owner), key), in_config)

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
            if root in self.ignore or root not in scope.syntax.outside or root == "__file__":
                return
            if root in function.__code__.co_freevars:
                cell = (function.__closure__ or ())[function.__code__.co_freevars.index(root)]
                yield self.variable(cell, "cell_contents", root, scope.file, scope.is_root)
            elif root in function.__globals__ or not hasattr(builtins, root):
                yield self.variable(function.__globals__, root, root, scope.file, scope.is_root)
            else:
                self.evidence.is_self_contained &= root != "open"

    def imported(self, scope: Scope, wanted: Import) -> Iterator[Found]:
        name = self.key_of(scope, wanted.module) if wanted.is_variable else wanted.module
        if not isinstance(name, str):
            return  # The module's file counts once a computation has imported it.
        with contextlib.suppress(Exception):  # The function will raise it, or deal with it.
            name = importlib.util.resolve_name(
                "." * wanted.level + name, scope.function.__globals__.get("__package__")
            )
            top = sys.modules.get(top_name(name))
            spec = None if top else importlib.util.find_spec(top_name(name))
            if (
                is_own_module(top)
                if top
                else spec
                and is_own_file(spec.origin or (spec.submodule_search_locations or [""])[0] + "/")
                and top_name(name) not in sys.stdlib_module_names
            ):
                module = importlib.import_module(name)
                yield Found(
                    sys.modules[top_name(name)] if wanted.gives_top else module, name.rpartition(".")[2]
                )
            elif top or spec:
                self.note_library(name)

    def key_of(self, scope: Scope, name: str) -> Any:
        """The one value that a variable has, or ABSENT."""
        is_fixed = name not in scope.syntax.stored
        found = [found.value for found in self.roots(scope, name)] if is_fixed else []
        is_plain = len(found) == 1 and type(found[0]) in (str, int) and name in scope.syntax.outside
        return found[0] if is_plain or (len(found) == 1 and isinstance(found[0], Argument)) else ABSENT

    def resolve(
        self, scope: Scope, chain: Chain, writing: bool = False, calling: bool = False
    ) -> Iterator[Found]:
        """What the chain leads to. Whatever it cannot be followed through counts whole."""
        for root in self.roots(scope, chain.root):
            found: Found | None = root
            steps = list(chain.steps)
            while found and steps and found.value is not ABSENT:
                step = steps.pop(0)
                # `x.get(key)` has a step for the method, and one for the key.
                if calling and step.key == "get" and len(steps) == 1 and steps[0].kind == "item":
                    step = steps.pop()
                    if isinstance(found.value, dict | Argument | _Globals) and not is_own_function(
                        getattr(type(found.value), "get", None)
                    ):
                        found = self.take(scope, found, step)
                        if found:
                            self.count(found)
                        found = None
                        break
                    step = Step("attribute", "get")
                if writing and step.kind == "item":
                    break
                found = self.take(scope, found, step, writing)
            if found and isinstance(found.value, _Globals):
                self.note("", self.count_namespace(found.value.namespace, everything=False), in_config=True)
            elif found:
                yield found

    def take(self, scope: Scope, owner: Found, step: Step, writing: bool = False) -> Found | None:
        value, key = owner.value, self.key_of(scope, step.key) if step.is_variable else step.key
        self.counted.add(None if writing else owner.slot)
        if isinstance(value, Argument):
            self.evidence.ordered.update([value.name] if key in ("items", "keys", "values") else [])
            return None
        if isinstance(key, Argument) and key.is_index and step.kind == "item" and _holds_rows(value):
            if self.is_new(("rows", id(value)), value):
                self.evidence.rows.append(value)
                for row in value[:1] if isinstance(value, list | tuple) else ():
                    self.state.of(type(row), owner.label)
            return None
        label = f"{owner.label}.{key}" if isinstance(key, str) else f"{owner.label}[{key}]"
        found: Any = NotImplemented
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
        if key is not ABSENT and not isinstance(key, Argument):
            found = (
                self.item(owner, key)
                if step.kind == "item"
                else self.attribute(scope, owner, step._replace(key=key))
            )
        if found is NotImplemented:
            if isinstance(value, types.ModuleType) and vars(value) is scope.function.__globals__:
                return owner._replace(value=_Globals(vars(value)))
            if not writing:
                self.count(owner, "lookup" if step.kind == "item" else "whole")
            return None
        return found and found._replace(label=label, file=found.file or owner.file, in_config=owner.in_config)

    def take_from_library(self, owner: Found, key: Any) -> Found | None:
        module = owner.value
        self.note_library(module.__name__)
        if self.is_new((owner.slot, id(module))):
            self.note("", module.__name__, in_config=True)
        value = vars(module).get(key) if isinstance(key, str) else None
        return Found(value, owner.label, owner.file) if is_own_function(value) or value is sys.argv else None

    def held(self, owner: Any, key: Any) -> Found:
        return Found(self.evidence.probes.watch_slot(owner, key), "", "", (id(owner), key))

    def item(self, owner: Found, key: Any) -> Any:
        value = owner.value
        if is_omegaconf(value):
            return self.setting(value, key)
        is_plain = isinstance(value, dict) and type(value).__getitem__ is dict.__getitem__
        return (
            self.held(value, key)
            if is_plain and (key in value or not hasattr(value, "__missing__"))
            else NotImplemented
        )

    def setting(self, node: Any, key: Any) -> Any:
        content = vars(node).get("_content")
        if not isinstance(content, dict) or key not in content:
            return NotImplemented
        if not is_omegaconf(inner := self.held(content, key).value):
            self.state.watch_omegaconf(inner)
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
            found = self.variable(vars(value), name, name, _file_of(vars(value)), False)
            return NotImplemented if name == "__dict__" else found
        if is_omegaconf(value):
            return self.setting(value, name)
        kind = value if isinstance(value, type) else type(value)
        bases = list(kind.__mro__)
        if step.kind == "super":
            after = next((found.value for found in self.roots(scope, "__class__")), None)
            bases = bases[bases.index(after) + 1 :] if after in bases else []
        base = next((base for base in bases if name in vars(base)), None)
        member = vars(base)[name] if base else ABSENT
        own = {} if step.kind == "super" or isinstance(value, type) else getattr(value, "__dict__", {})
        if isinstance(member, functools.cached_property) and is_own_function(member.func):
            self.evidence.keepers.add(member.func.__code__)
            self.call(Found(member.func, name), [(0, owner)])
            return self.held(own, name) if name in own else None
        if isinstance(member, property):
            if not _leads_to_own(member.fget) or isinstance(value, type):
                return NotImplemented
            self.call(Found(member.fget, name), [(0, owner)])
            return None
        # A torch module keeps its parts in these.
        for holder in (own, *(own.get(part) for part in ("_modules", "_parameters", "_buffers"))):
            if isinstance(holder, dict) and name in holder:
                return self.held(holder, name)
        if _is_field(member) and not isinstance(value, type) and name != "__dict__":
            return self.held(value, name)
        if isinstance(value, dict) and name in value and member is ABSENT and not is_own_class(kind):
            return self.held(value, name)
        if not is_own_class(base or kind) and top_name(kind.__module__) not in ("argparse", "types"):
            return NotImplemented
        if hasattr(value, "__dict__") and not isinstance(value, type):
            absent = self.held(own, name)
            if member is ABSENT:
                return NotImplemented if hasattr(kind, "__getattr__") else absent
        if isinstance(member, staticmethod | classmethod):
            function = member.__func__
            return Found(
                types.MethodType(function, kind) if isinstance(member, classmethod) else function, ""
            )
        if _leads_to_own(member):
            self.evidence.probes.watch_slot(base, name)
            return Found(member if isinstance(value, type) else types.MethodType(member, value), "")
        if member is ABSENT or hasattr(type(member), "__get__"):
            return NotImplemented
        return self.held(kind, name)


class _Globals(NamedTuple):
    namespace: dict[str, Any]


def _parameters(code: types.CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _shifted(first: list[Found], arguments: Arguments) -> Arguments:
    later = [(place + len(first) if isinstance(place, int) else place, found) for place, found in arguments]
    return [*enumerate(first), *later]


def _leads_to_own(value: Any) -> bool:
    """Whether it is the user's function, or a library's wrapper around one."""
    for _ in range(32):
        if is_own_function(value):
            return True
        if isinstance(value, type | types.MethodType) or is_own_class(type(value)):
            return False
        if (value := getattr(value, "__dict__", {}).get("__wrapped__")) is None:
            return False
        if isinstance(value, functools.partial | types.MethodType):
            return True
    return False


def _is_filled(cell: types.CellType) -> bool:
    with contextlib.suppress(ValueError):
        return cell.cell_contents is not ABSENT
    return False


def _is_field(member: object) -> bool:
    """A slot, or a field of a named tuple."""
    return (
        isinstance(member, types.MemberDescriptorType | types.GetSetDescriptorType)
        or type_name(member) == "_tuplegetter"
    )


def _holds_rows(value: object) -> bool:
    return type(value) in (list, tuple, dict) or type_name(value) in ("ndarray", "Tensor")


def _file_of(namespace: dict[str, Any]) -> str:
    return os.path.basename(str(namespace.get("__file__") or ""))
