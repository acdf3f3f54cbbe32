"""A function may change its arguments, so each call beyond the one that the user has made gets its own."""

import copy
import dataclasses
import functools
import gc
import operator
import sys
import types
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def _with_own_arrays(function: Any, kinds: tuple[Any, ...]) -> Any:
    cells = tuple(
        types.CellType(copied(held[0]))
        if (held := gc.get_referents(cell)) and type(held[0]) in kinds
        else cell
        for cell in function.__closure__
    )
    twin = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return function if all(map(operator.is_, cells, function.__closure__)) else twin


def copied(value: T, depth: int = 0) -> T:
    """Arrays, containers, dataclasses, a partial's arguments and the arrays that a function closes over are copied.

    Models and other objects are shared.
    """
    given: Any = value
    kind, torch = type(given), sys.modules.get("torch")
    if kind in (np.ndarray, bytearray, set):
        given = copy.copy(given)
    elif torch and kind is torch.Tensor:
        given = given.clone()
    elif depth > 12:
        pass
    elif kind is functools.partial:
        given = functools.partial(
            given.func, *copied(given.args, depth + 1), **copied(given.keywords, depth + 1)
        )
    elif kind is types.FunctionType and given.__closure__:
        given = _with_own_arrays(given, (np.ndarray, torch and torch.Tensor))
    elif kind in (list, tuple):
        given = kind(copied(item, depth + 1) for item in given)
    elif kind is dict:
        given = {key: copied(item, depth + 1) for key, item in given.items()}
    elif dataclasses.is_dataclass(kind) and hasattr(given, "__dict__"):
        given = copy.copy(given)
        vars(given).update(copied(vars(given), depth + 1))
    result: T = given
    return result
