"""Computing a value again, to compare it."""

import contextlib
import math
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._errors import InvalidValueError
from .._hooks import log
from .copies import copied

# Another number of threads moves a model's output by half of this, and another window by nine times as much.
_NOISE = 1e-4
SPOT_CHECKS = 3


def requested_checks() -> int:
    text = os.environ.get("PHONOCACHE_CHECK") or "0"
    if not text.isdecimal():
        raise InvalidValueError(f"PHONOCACHE_CHECK takes a number of records, not {text!r}")
    return int(text)


def _numbers(value: Any) -> Any:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).resolve_conj().numpy()
    return np.asarray(value)


def distance(first: Any, second: Any, rounding: float = 0) -> float:
    """The largest relative L2 distance between their floats. Infinity if anything else differs.

    In arrays, only what exceeds `rounding` counts of each difference.
    """
    if isinstance(first, dict) and isinstance(second, dict):
        if first.keys() != second.keys():
            return math.inf
        return max((distance(first[key], second[key], rounding) for key in first), default=0)
    if isinstance(first, list | tuple) and type(first) is type(second):
        if first and all(type(item) is float for item in [*first, *second]):
            return distance(np.array(first), np.array(second))
        each = (distance(*pair, rounding) for pair in zip(first, second, strict=True))
        return max(each, default=0) if len(first) == len(second) else math.inf
    if type(first) is not type(second) and not (hasattr(first, "dtype") and hasattr(second, "dtype")):
        return math.inf
    if not hasattr(first, "dtype") and not isinstance(first, float | complex):
        return 0 if first == second else math.inf
    a, b = _numbers(first), _numbers(second)
    dtypes = {str(getattr(value, "dtype", "")).lstrip("<>") for value in (first, second)}
    if a.shape != b.shape or len(dtypes) > 1:
        return math.inf
    if a.dtype.kind not in "fc":
        return 0 if np.array_equal(a, b) else math.inf
    finite = np.isfinite(a)
    wide = a[finite].astype(np.result_type(a.dtype, np.float64))
    excess = np.maximum(np.abs(wide - b[finite]) - (rounding if a.ndim else 0), 0)
    gap, size = float(np.linalg.norm(excess)), float(np.linalg.norm(wide))
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True) or math.isnan(gap) or (gap and not size):
        return math.inf
    return gap and gap / size


def agree(first: Any, second: Any, rounding: float = 0) -> bool:
    return distance(first, second, rounding) <= _NOISE


def _generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    pairs: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [(random.getstate, random.setstate)]
    if "numpy.random" in sys.modules:
        pairs.append((np.random.get_state, np.random.set_state))
    if torch := sys.modules.get("torch"):
        pairs.append((torch.get_rng_state, torch.set_rng_state))
        if torch.cuda.is_initialized():
            pairs.append((torch.cuda.get_rng_state, torch.cuda.set_rng_state))
    return pairs


def random_state() -> list[Any]:
    return [get() for get, _ in _generators()]


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """A check must not change what the rest of a seeded run draws."""
    saved = [(put, get()) for get, put in _generators()]
    try:
        yield
    finally:
        for put, state in saved:
            put(state)


def is_random(value: Any, run: Callable[[], Any]) -> bool:
    with (
        random_state_kept(),
        contextlib.suppress(Exception),
    ):  # A function that runs only once cannot be told.
        return not agree(value, run())
    return False


class RandomWatch:
    """Warns of a function whose first value cannot be repeated. It is called again only if it may have drawn."""

    def __init__(self, name: str, is_allowed: bool) -> None:
        self.name, self.is_done, self.has_warned = name, is_allowed, False

    def run(self, function: Callable[[], Any], is_suspect: bool) -> Any:
        if self.is_done:
            return function()
        self.is_done, before, again = True, random_state(), copied(function)
        value = function()
        if (is_suspect or not agree(before, random_state())) and is_random(copied(value), again):
            self.has_warned = True
            log(
                f"dataset {self.name!r}: the function is random, and each key keeps the first value that it gave; "
                "move augmentation and dropout out of it, or pass allow_random=True"
            )
        return value
