"""What a library's decorator holds beside the user's function."""

import gc
import types
from collections.abc import Callable, Iterable
from typing import Any

from .._canonical import type_name
from . import tracing
from .places import is_own_function

# Starts the label of a doubt that no spot check can settle, as a few records say nothing of a whole lexicon.
KEPT = "what is kept by "
_FEW = 8

_first_sight: dict[Any, dict[str, str]] = {}


def _entries(cached: Any) -> Iterable[tuple[Any, Any]]:
    """Of an `lru_cache`, which shows them only to the garbage collector: as a dict, or each key before its value."""
    held, info = gc.get_referents(cached), cached.cache_info()
    for table in reversed(held):
        if type(table) is dict and table is not vars(cached) and len(table) == info.currsize:
            following = {id(key): value for key, value in zip(held[::-1][1:], held[::-1], strict=False)}
            return table.items() if info.maxsize is None else [(key, following.get(id(key))) for key in table]
    return []


def kept_unseen(
    cached: Any, codes: list[types.CodeType], name: str, digest: Callable[[Any], str]
) -> dict[str, str]:
    """Doubts for the values that it was filled with before any read could be seen, as at a module's import."""
    if cached not in _first_sight:
        _first_sight[cached] = {}
        if 0 < cached.cache_info().currsize <= _FEW and not any(code in tracing.sites_of for code in codes):
            _first_sight[cached] = {
                f"{KEPT}{name}() for {digest(key)}": digest(value) for key, value in _entries(cached)
            }
    return _first_sight[cached]


def settings_of(cells: Iterable[Any], depth: int = 0) -> list[Any]:
    """The plain settings of a context manager that decorates, such as `torch.autocast`."""
    found: list[Any] = []
    for value in cells if depth < 3 else ():
        if isinstance(value, types.MethodType):
            found += settings_of([value.__self__], depth + 1)
        elif isinstance(value, types.FunctionType) and not is_own_function(value):
            inner = (held for cell in value.__closure__ or () for held in gc.get_referents(cell))
            found += settings_of(inner, depth + 1)
        elif hasattr(type(value), "__enter__"):
            fields = sorted(getattr(value, "__dict__", {}).items())
            plain = ("bool", "int", "float", "str", "dtype")
            found += [
                f"{name} {held}"
                for name, held in fields
                if type_name(held) in plain and not name.startswith("prev")
            ]
    return found
