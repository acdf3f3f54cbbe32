"""A function may change its arguments, so each call beyond the one that the user has made gets its own."""

import copy
import dataclasses
import functools
import sys
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def copied(value: T, depth: int = 0) -> T:
    """Arrays, containers, dataclasses and a partial's arguments are copied. Models and other objects are shared."""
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
    elif kind in (list, tuple):
        given = kind(copied(item, depth + 1) for item in given)
    elif kind is dict:
        given = {key: copied(item, depth + 1) for key, item in given.items()}
    elif dataclasses.is_dataclass(kind) and hasattr(given, "__dict__"):
        given = copy.copy(given)
        vars(given).update(copied(vars(given), depth + 1))
    result: T = given
    return result
