"""What the parts of a walk share: its context, values with where they were found, and the function being read."""

import ast
import sys
import types
from collections.abc import Collection
from typing import Any, NamedTuple

from ..._canonical import type_name
from ..._places import top_name
from .. import syntax
from ..evidence import Evidence, Item, digest

Slot = tuple[int, Any]  # where a value was found: the id of the owner, and the key

_NO_LIBRARIES = {*sys.stdlib_module_names, "phonocache", "None", "__main__", "__mp_main__"}


class WalkContext:
    """A walk's settings, what it has met so far, and its evidence."""

    def __init__(self, root: str, ignore: Collection[str], narrows: bool) -> None:
        """Without `narrows`, warm memos, methods that nothing names and whole tables count, as do unread keywords.

        Stored digests of the items of such a walk exist, so those must not change.
        """
        self.evidence, self.ignore, self.narrows = Evidence(root), {*ignore, "__name__"}, narrows
        self.layers: Collection[Any] = ()  # the function at which it has started, and what that wraps
        self.numbers: dict[Any, int] = {}  # of the functions and classes, as they were reached
        self.names: set[str] = set()  # that their code has in it
        self.done: dict[Any, Any] = {}  # holds what its keys have the ids of
        self.counted: set[Slot | None] = set()
        self.written: dict[Slot | None, set[types.CodeType]] = {}  # with the code that writes there
        self.extended: set[int] = set()  # the ids of the containers that are written to

    def is_new(self, key: Any, held: object = None) -> bool:
        """True only the first time. `held` is kept alive, so that no id in the key is used again."""
        known = key in self.done
        self.done.setdefault(key, held)
        return not known

    def note(self, label: str, data: object, in_config: bool = False) -> None:
        self.evidence.items.append(Item(label, digest(data), in_config))

    def note_library(self, module: object) -> None:
        top = top_name(module)
        if top not in _NO_LIBRARIES:
            self.evidence.libraries.add(top)


class Argument(NamedTuple):
    """Stands for an argument of the function that is cached."""

    name: str
    is_index: bool = False
    is_text: bool = False  # so `int()` makes another key of it


class Given:
    """Stands for a value that belongs to one call, so that only the code of its class counts."""

    def __init__(self, kind: type, value: Any) -> None:
        self.kind, self.value = kind, value  # the value only where rows are looked for, or else ABSENT

    def __call__(self) -> None:
        """It may be a partial's function."""


class Found(NamedTuple):
    value: Any
    label: str
    file: str = ""
    slot: Slot | None = None
    in_config: bool = False


Arguments = list[tuple[int | str | None, Found]]


class Scope(NamedTuple):
    function: Any
    syntax: syntax.Syntax
    bindings: dict[str, list[Found]]
    file: str
    is_root: bool


class Site(NamedTuple):
    """A call in the source. It is handed along as its first argument, and so shows what is put before that."""

    scope: Scope
    call: ast.Call


def is_field(member: object) -> bool:
    """A slot, or a field of a named tuple."""
    return isinstance(member, types.MemberDescriptorType) or type_name(member) == "_tuplegetter"
