"""What a library's decorator holds beside the user's function."""

import gc
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..._canonical import type_name
from ..._places import is_own_function
from ..evidence import ABSENT, Evidence, digest
from .memos import Memos

KEPT = "what is kept by "
_NAMED_ENTRIES = 8
_PRECISION = {"autocast", "device", "DeviceContext"}

_first_sight: dict[tuple[Any, bool], dict[str, str]] = {}


def _entries(cached: Any) -> Iterable[tuple[Any, Any]]:
    """Of an `lru_cache`, which shows them only to the garbage collector: as a dict, or each key before its value."""
    held, info = gc.get_referents(cached), cached.cache_info()
    for table in reversed(held):
        if type(table) is dict and table is not vars(cached) and len(table) == info.currsize:
            following = {id(key): value for key, value in zip(held[::-1][1:], held[::-1], strict=False)}
            return table.items() if info.maxsize is None else [(key, following.get(id(key))) for key in table]
    return []


def closed_over(function: Any) -> list[Any]:
    """Without its empty cells."""
    cells = getattr(function, "__closure__", None) or ()
    return [held for cell in cells for held in gc.get_referents(cell) if held is not ABSENT]


def kept_unseen(
    cached: Any, functions: list[Any], name: str, memos: Memos, digest_apart: Callable[..., str]
) -> dict[str, str]:
    """Facts for the values that it was filled with before any read could be seen, as at a module's import."""
    if (key := (cached, memos.walk.narrows)) in _first_sight:
        return _first_sight[key]
    facts = _first_sight[key] = {}
    entries = dict(_entries(cached)) if cached.cache_info().currsize else {}
    if not entries or (functions and memos.is_memo(functions[-1], entries)):
        return facts
    if len(entries) > _NAMED_ENTRIES:
        facts[f"{KEPT}{name}()"] = digest_apart(entries, "lookup")
    else:
        facts |= {f"{KEPT}{name}() for {digest_apart(k)}": digest_apart(v) for k, v in entries.items()}
    return facts


def count_settings(evidence: Evidence, cells: Iterable[Any], name: str) -> None:
    """The plain settings of a context manager that decorates, such as `torch.autocast`."""
    for manager in _managers(cells):
        fields = sorted(getattr(manager, "__dict__", {}).items())
        plain = ("bool", "int", "float", "str", "dtype")
        settings = [
            f"{key} {held}" for key, held in fields if type_name(held) in plain and not key.startswith("prev")
        ]
        if settings:
            note = evidence.note_foundation if type_name(manager) in _PRECISION else evidence.fact
            note(f"the decorator of {name}", digest(settings))


def _managers(cells: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for value in cells if depth < 3 else ():
        if isinstance(value, types.MethodType):
            yield from _managers([value.__self__], depth + 1)
        elif isinstance(value, types.FunctionType) and not is_own_function(value):
            yield from _managers(closed_over(value), depth + 1)
        elif hasattr(type(value), "__enter__"):
            yield value
