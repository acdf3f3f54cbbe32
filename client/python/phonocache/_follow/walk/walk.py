"""Walks from a function to all the code and state that it can reach, without running any of it.

Where the walk can see what is done with a value, only that part counts: `hparams.hop`, and not the learning rate beside
it. Where a value escapes, all of it counts.
"""

import collections
import functools
import inspect
import os
import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ..._canonical import type_name
from ..._code_digest import defaults_of, parameters_of
from ..._errors import is_refusal
from ..._function_state import layers_of
from ..._places import file_of, is_own_class, is_own_function, is_own_module, leads_to_own, top_name
from .. import syntax
from ..definitions import FIELDS
from ..evidence import ABSENT, Evidence, digest
from ..syntax import MUTATORS, Chain, How, Use
from . import declared, hidden, libraries, models, wrappers
from .choices import Choices, Entry, is_optional
from .found import Argument, Arguments, Found, Given, Scope, Site, WalkContext, is_field
from .lookup import Lookup
from .memos import Memos
from .patches import Patches
from .state import CodeRules, State, is_named_memo

_CONTAINERS = (dict, list, set, collections.deque)
# What Python keeps in a class or a module, and what differs between a script and its workers.
_NOT_STATE = {"_abc_impl", "_field_defaults", "_member_map_", "_value2member_map_", "_hashable_values_"}


class Walk(WalkContext):
    """Counts values and follows calls. Its parts call it back for each one that they come upon."""

    def __init__(
        self,
        root: str,
        ignore: Collection[str],
        file_digest: Callable[[str], str | None],
        narrows: bool = True,
    ) -> None:
        super().__init__(root, ignore, narrows)
        self.memos = Memos(self)
        self.state = State(self.evidence, CodeRules(narrows, self.memos, self.count_code), file_digest)
        self.lookup = Lookup(self, self.state, self.count, self.call)
        self.choices = Choices(self, self.lookup)
        self.keywords: set[str] = set()  # of the calls that were reached
        self.read_whole: dict[int, str] = {}  # the labels of dicts, by their ids
        self.looked_up: dict[int, Found | None] = {}  # dicts that are named like memos; None if one escapes

    def finish(self, with_libraries: bool = True) -> Evidence:
        evidence, probes = self.evidence, self.evidence.probes
        if self.narrows:
            self.count_chosen()
        for number, found in self.looked_up.items():
            if found and number not in self.extended:
                data = self.state.of(found.value, found.label, ordered=False)
                self.note(f"{found.file}: {found.label}", data, found.in_config)
        # A parameter's name matters only if it is called by that name.
        for function, number in self.numbers.items():
            if is_own_function(function) and function not in self.layers:
                names = parameters_of(function.__code__)
                named = [name if {name, "*"} & self.keywords else "" for name in names]
                self.note("", [number, named] if any(named) else None, in_config=True)
        if self.narrows and with_libraries:
            evidence.note_foundation("the version of Python", ".".join(map(str, sys.version_info[:3])))
            if evidence.libraries:
                libraries.count(evidence, Patches(self, self.follow_patch))
            if evidence.hidden:
                hidden.count(evidence, self.ignore)
        models.note_token_limits(evidence, filter(is_own_function, self.numbers))
        if "torch" in evidence.libraries or evidence.weights:
            models.note_modes(evidence)
        evidence.growing = {label for number, label in self.read_whole.items() if number in self.extended}
        for slot in self.counted & self.written.keys():
            evidence.keepers |= self.written[slot]
        probes.foreign -= self.written.keys()
        probes.attributes -= self.written.keys()
        probes.slots[:] = list(
            {(id(owner), key): (owner, key, value) for owner, key, value in probes.slots}.values()
        )
        probes.contents[:] = [(held, seen) for held, seen in probes.contents if id(held) not in self.extended]
        return evidence

    # What counts whole

    def count(self, found: Found, how: How = "whole") -> None:
        value = found.value
        if isinstance(value, Argument):
            if how == "whole":
                self.evidence.ordered.add(value.name)
            return
        if isinstance(value, Given) and is_own_class(value.kind):
            self.count(Found(value.kind, value.kind.__name__))
        if isinstance(value, Given) and type(value.value) is dict:
            # The key may be used where the walk cannot see it.
            self.lookup.count_rows(value.value, found.label)
        if isinstance(value, Given | Site):
            return
        self.counted.add(found.slot)
        if value is ABSENT or not self.is_new((found.slot or found.label, id(value), how), value):
            return
        objects, earlier = self.state.objects, len(self.evidence.hidden)
        try:
            if (
                how == "identity"
                and not isinstance(value, bool | type | types.FunctionType)
                and not hasattr(value, "_value_")
            ):
                data: Any = type_name(value)
            else:
                data = self.state.of_variable(value, found.label, ordered=how != "lookup")
        except Exception as error:
            self.give_up(found.label, error)
            data = type_name(value)
        for label in list(self.evidence.hidden)[earlier:]:
            self.evidence.hidden[label] = self.evidence.hidden[label] or found.slot or (0, label)
        if not self.narrows and is_named_memo(value, found.label):
            self.looked_up[id(value)] = self.looked_up.get(id(value), found) if how == "lookup" else None
        elif how == "whole" and isinstance(value, dict) and found.slot:
            self.read_whole[id(value)] = found.label
        if isinstance(value, str | os.PathLike):
            self.note_file(os.fsdecode(value))
        # Code has an item of its own, and a library's function counts by its name.
        is_named = is_own_function(value) or (isinstance(value, type) and is_own_class(value))
        if _is_library_code(value):
            is_usual = getattr(value, "__name__", "") == found.label
        else:
            is_usual = self.state.objects == objects
        label = "" if is_named else f"{found.file}: {found.label}" if found.file else found.label
        self.note(label, data, found.in_config and is_usual)

    def note_file(self, text: str) -> None:
        if ("." in text or "/" in text) and len(text) < 1024 and "\0" not in text and os.path.isfile(text):
            self.evidence.files.add(text)

    def count_code(self, value: Any) -> Any:
        watches, in_library = self.state.watches, self.state.in_library
        self.state.watches, self.state.in_library = True, False
        try:
            if isinstance(value, types.ModuleType):
                if is_own_module(value):
                    return self.lookup.count_namespace(vars(value), everything=True)
                self.note_library(value.__name__)
                return value.__name__
            if isinstance(value, type) and is_own_class(value):
                return self.count_class(value)
            return self.call_code(value, [])
        finally:
            self.state.watches, self.state.in_library = watches, in_library

    def count_class(self, kind: type) -> int:
        if kind not in self.numbers:
            self.numbers[kind] = len(self.numbers)
            module = sys.modules.get(kind.__module__)
            file = file_of(vars(module) if module else {})
            bases, names = [self.count_code(base) for base in kind.__bases__], []
            fields = getattr(kind, "__dataclass_fields__", ())
            for name, member in _members(kind):
                if self.narrows and name == "__annotate_func__":  # From Python 3.14 on; see declared.py.
                    continue
                is_direct = member is vars(kind).get(name)
                if is_direct and not hasattr(member, "__get__"):
                    self.evidence.probes.watch_slot(kind, name)
                slot = (id(kind), name) if is_direct else None
                found = Found(member, f"{kind.__name__}.{name}", file, slot)
                is_method = is_own_function(member) and name not in fields
                if self.narrows and is_method and is_optional(kind, name):
                    self.choices.methods.append((name, found))
                else:
                    names.append(name)
                    self.count(found)
            self.note(f"{file}: class {kind.__name__}", [bases, names])
            if self.narrows:
                self.count_declarations(kind, declared.fields_of(kind), file)
        return self.numbers[kind]

    def count_declarations(self, code: Any, declarations: declared.Declarations, file: str = "") -> None:
        try:
            for label, value in declarations:
                if self.is_new(("declared", code, label)):
                    if isinstance(code, type):
                        self.evidence.probes.watch_slot(code, FIELDS)  # for the readers of a build
                    self.count(Found(value, label, file))
        except Exception as error:
            self.give_up(code.__name__, error)

    def count_chosen(self) -> None:
        """What depends on the names in all the code that was reached. It may lead to more code."""
        before = None
        while before != len(self.numbers):
            self.choices.finish()
            before, names = len(self.numbers), self.names | self.evidence.libraries
            for code in list(self.numbers):
                self.count_declarations(code, declared.read_through(code, names))

    # What is followed apart, and adds no item

    def watch_config(self, config: object) -> None:
        """Its own spelling counts, but an edit in place has to be noticed."""
        scratch = Walk(self.evidence.root, (), lambda _: None)
        scratch.evidence.probes = self.evidence.probes
        scratch.state.stops_at_models = True
        scratch.count(Found(config, "config"))

    def digest_apart(self, value: object, how: How = "whole") -> str:
        scratch = Walk(self.evidence.root, (), lambda _: None, self.narrows)
        scratch.count(Found(value, "value"), how)
        evidence = scratch.finish()
        found = evidence.code_hash() if self.narrows else evidence.items_hash()
        return digest([found, sorted(evidence.weights.values())])

    def follow_patch(self, value: object, how: How) -> Evidence:
        """Its probes are this walk's, and the libraries that it uses are left for this walk to count."""
        apart = Walk(self.evidence.root, self.ignore, self.state.file_digest)
        apart.evidence.probes = self.evidence.probes
        apart.count(Found(value, "value"), how)
        return apart.finish(with_libraries=False)

    def state_for_rows(self) -> State:
        """With an evidence of its own, and no probes. Only the code of the rows' classes counts in this walk."""
        state = State(Evidence(self.evidence.root), self.state.code, lambda _: None)
        state.watches = False
        return state

    def digest_rows(self, rows: list[Any]) -> str:
        """Of what `evidence.rows` hold for one index. All in them is data, even what looks like a device."""
        state = self.state_for_rows()
        state.has_devices = False
        return digest([state.each(rows, "row"), state.evidence.facts, state.evidence.tensors])

    # Calls

    def call(self, callee: Found, arguments: Arguments) -> None:
        value = callee.value
        kind = value.kind if isinstance(value, Given) else type(value)
        method = inspect.getattr_static(kind, "__call__", None)
        if (
            isinstance(value, types.MethodType)
            and not isinstance(value.__func__, type)
            and leads_to_own(value.__func__)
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
        elif leads_to_own(value):
            self.note("", self.call_code(value, arguments), in_config=True)
        elif is_own_function(method) and not isinstance(value, type):
            self.note("", self.call_code(method, _shifted([callee], arguments)), in_config=True)
        else:
            self.count(callee)
            if isinstance(value, Given) and not is_own_class(kind):
                self.note_library(kind.__module__)
            if self.narrows and _is_plainly_made(value) and any(place == "**" for place, _ in arguments):
                self.call_code(value.__init__, _shifted([Found(ABSENT, "self")], arguments))
            else:
                self.let_escape(arguments)

    def let_escape(self, arguments: Arguments) -> None:
        for place, argument in arguments:
            self.count(argument, "lookup" if place == "**" else "whole")

    def call_code(self, value: Any, arguments: Arguments) -> Any:
        """For a function, or a library's wrapper around one."""
        if is_own_function(value):
            return self.enter(value, arguments)
        library = getattr(value, "__module__", None) or type(value).__module__
        self.note_library("builtins" if leads_to_own(value) else library)
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", type_name(value))
        cells = wrappers.closed_over(value)
        if not leads_to_own(value):
            self.let_escape(arguments)
            # What a library's factory has made, as against one of its plain functions.
            made = "<locals>" in name and self.is_new(id(value), value)
            settings = self.state.each(cells, name) if made else None
            return [top_name(getattr(value, "__module__", "")), name, settings]
        decorator = top_name(getattr(value, "__globals__", {}).get("__name__"))
        self.names |= {decorator} & declared.READS_ANNOTATIONS
        if hasattr(value, "cache_info"):
            functions = [layer for layer in layers_of(value) if is_own_function(layer)]
            self.evidence.keepers.update(function.__code__ for function in functions)
            if self.is_new(("kept", id(value)), value):
                kept = wrappers.kept_unseen(value, functions, name, self.memos, self.digest_apart)
                for label, found in kept.items():
                    self.evidence.fact(label, found)
        else:
            wrappers.count_settings(self.evidence, cells, name)
        registry = getattr(value, "registry", {}) if hasattr(value, "dispatch") else {}  # of `singledispatch`
        for kind, implementation in registry.items():
            self.note(f"{name}()", kind.__qualname__)
            self.count(Found(implementation, name))
        if (follow := getattr(type(value), "_follow_settings", None)) and self.is_new(id(value), value):
            follow(value, self)
        self.call(Found(value.__wrapped__, name), arguments)
        return [type_name(value), [cell for cell in cells if type(cell) in (bool, int, float, str)]]

    def enter(self, function: types.FunctionType, arguments: Arguments) -> int:
        code, facts = function.__code__, syntax.examine(function, self.narrows)
        file = file_of(function.__globals__)
        is_root = function in self.layers
        if function not in self.numbers:
            self.numbers[function] = len(self.numbers)
            name = code.co_qualname if sys.version_info >= (3, 11) else function.__qualname__
            self.note(f"{file}: {name.rpartition('<locals>.')[2]}()", facts.digest, is_root)
            self.evidence.probes.watch_slot(function, "__code__")
            self.evidence.may_be_random |= facts.draws_at_random
            self.keywords |= facts.keywords
            self.names |= facts.names
            self.memos.enter(function, facts)
            for text in facts.texts:
                self.note_file(text)
        bindings = self.bind(function, facts, arguments)
        given = tuple((name, id(found.value)) for name, each in bindings.items() for found in each)
        if self.is_new((function, given), bindings):
            for name, value in defaults_of(function).items():
                if name not in self.ignore:
                    default = Found(value, f"{function.__name__}.{name}", file, in_config=is_root)
                    bindings.setdefault(name, []).append(default)
            scope = self.choices.scopes[function] = Scope(function, facts, bindings, file, is_root)
            for use in facts.uses:
                try:
                    self.follow(scope, use)
                except Exception as error:
                    self.give_up(f"{use.chain.root} in {function.__name__}()", error)
        return self.numbers[function]

    def give_up(self, label: str, error: Exception) -> None:
        """Any object may raise anything when it is looked at."""
        if is_refusal(error):
            raise error
        self.evidence.hidden.setdefault(label)

    def bind(self, function: Any, facts: syntax.Syntax, arguments: Arguments) -> dict[str, list[Found]]:
        """What each parameter is given. An argument that has no parameter counts whole, if it can be read."""
        code, parameters = function.__code__, parameters_of(function.__code__)
        rest = _rest(code)
        shows_locals = not facts.names.isdisjoint(("locals", "eval", "exec", "currentframe", "_getframe"))
        reads_rest = not self.narrows or shows_locals or any(_has_root(use, rest) for use in facts.uses)
        reads_rest |= any(chain.root == rest for chains in facts.aliases.values() for chain in chains)
        bindings: dict[str, list[Found]] = {}
        site, offset = None, 0
        for place, argument in arguments:
            value = argument.value
            bound = parameters[place] if isinstance(place, int) and place < code.co_argcount else place
            if isinstance(value, Site):
                site, offset = value, int(place or 0)
            elif place == "**" and type(value) is dict and not shows_locals:
                self.evidence.probes.watch_contents(value)
                self.note("", [name for name in parameters if name in value], in_config=True)
                for name in (name for name in parameters if name in value):
                    held = self.lookup.held(value, name)
                    found = argument._replace(
                        value=held.value, label=f"{argument.label}.{name}", slot=held.slot
                    )
                    bindings.setdefault(name, []).append(found)
                if rest and reads_rest:
                    bindings.setdefault(rest, []).append(argument)
            elif isinstance(bound, str) and bound in parameters:
                bindings.setdefault(bound, []).append(argument)
            elif reads_rest or not isinstance(place, str) or place == "**":
                self.let_escape([(place, argument)])
        entry = Entry({name: list(each) for name, each in bindings.items()}, site, offset)
        self.choices.entries.setdefault(function, []).append(entry)
        return bindings

    # Uses

    def follow(self, scope: Scope, use: Use) -> None:
        arguments = [
            (place, found) for place, chain in use.arguments for found in self.lookup.resolve(scope, chain)
        ]
        arguments += [(0, Found(Site(scope, use.call), ""))] if use.call else []
        steps = use.chain.steps
        is_change = use.how in ("call", "change") and bool(steps) and steps[-1].key in MUTATORS
        owners = list(self.lookup.resolve(scope, Chain(use.chain.root, steps[:-1]))) if is_change else []
        if owners and all(
            isinstance(owner.value, _CONTAINERS) and not is_own_class(type(owner.value)) for owner in owners
        ):
            for owner in owners:
                self.write(scope, use, owner)
                if use.how == "call":
                    self.count(owner, "lookup")
            self.let_escape(arguments)
            return
        ends = list(self.lookup.resolve(scope, use.chain, use.how == "write", use.how in ("call", "change")))
        for found in ends:
            if use.how == "write":
                self.write(scope, use, found)
            elif use.how in ("call", "change"):
                self.call(found, arguments)
            else:
                self.count(found, use.how)
        # A variable may also be given what the walk does not see.
        if not ends or use.chain.root in scope.syntax.stored or (steps and steps[-1].kind == "item"):
            self.let_escape(arguments)

    def write(self, scope: Scope, use: Use, found: Found) -> None:
        if use.chain.root == _rest(scope.function.__code__):
            return  # It is a copy of the dict that the walk has.
        self.written.setdefault(found.slot, set()).add(scope.function.__code__)
        if isinstance(found.value, _CONTAINERS):
            self.extended.add(id(found.value))


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """What the user has written in a class, with the functions in place of their descriptors."""
    for name, member in sorted(vars(kind).items()):
        if isinstance(member, property):
            parts = [member.fget, member.fset]
        elif isinstance(member, functools.cached_property | functools.partialmethod):
            parts = [member.func]
        else:
            parts = [member.__func__ if isinstance(member, staticmethod | classmethod) else member]
        for part in parts:
            is_special = name.startswith("__") and name.endswith("__")
            is_generated = is_special and not (callable(part) and _is_written(inspect.unwrap(part)))
            if not (name in _NOT_STATE or is_generated or part is None or is_field(part)):
                yield name, part
    for name, field in vars(kind).get("__dataclass_fields__", {}).items():
        if callable(field.default_factory):
            yield name, field.default_factory


def _rest(code: types.CodeType) -> str:
    """The name of its `**` parameter, if it has one."""
    place = len(parameters_of(code)) + bool(code.co_flags & inspect.CO_VARARGS)
    return code.co_varnames[place] if code.co_flags & inspect.CO_VARKEYWORDS else ""


def _has_root(use: Use, name: str) -> bool:
    return use.chain.root == name or any(chain.root == name for _, chain in use.arguments)


def _is_plainly_made(kind: Any) -> bool:
    """Whether it is a class whose arguments go to the user's `__init__` alone."""
    return (
        type(kind) is type
        and not any("__new__" in vars(base) for base in kind.__mro__[:-1])
        and _is_written(inspect.getattr_static(kind, "__init__"))
    )


def _is_written(function: Any) -> bool:
    return is_own_function(function) and function.__code__.co_filename != "<string>"


def _is_library_code(value: object) -> bool:
    return (
        isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
        or type_name(value) == "ufunc"
    )


def _shifted(first: list[Found], arguments: Arguments) -> Arguments:
    later = [(place + len(first) if isinstance(place, int) else place, found) for place, found in arguments]
    return [*enumerate(first), *later]
