"""What a walk hands about: values with where they were found, and the function that is being read."""

import ast
import types
from typing import Any, NamedTuple

from .._canonical import type_name
from . import syntax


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
    slot: tuple[int, Any] | None = None  # where it was found: the id of the owner, and the key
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
