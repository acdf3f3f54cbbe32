"""Computing a value again, to compare it."""

import contextlib
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _native
from .._errors import InvalidValueError
from .._hooks import log
from .copies import copied


def requested_checks() -> int:
    text = os.environ.get("PHONOCACHE_CHECK") or "0"
    if not text.isdecimal():
        raise InvalidValueError(f"PHONOCACHE_CHECK takes a number of records, not {text!r}")
    return int(text)


def _generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    pairs: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [(random.getstate, random.setstate)]
    if "numpy.random" in sys.modules:
        pairs.append((np.random.get_state, np.random.set_state))
    if torch := sys.modules.get("torch"):
        pairs.append((torch.get_rng_state, torch.set_rng_state))
        if torch.cuda.is_initialized():
            pairs.append((torch.cuda.get_rng_state, torch.cuda.set_rng_state))
    return pairs


def _random_state() -> bytes:
    return _native.pack([get() for get, _ in _generators()])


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
        return _native.difference(value, run()) is not None
    return False


class RandomWatch:
    """Warns of a function whose first value cannot be repeated. It is called again only if it may have drawn."""

    def __init__(self, name: str, is_allowed: bool) -> None:
        self.name, self.is_allowed, self.is_done, self.has_warned = name, is_allowed, is_allowed, False

    def run(self, function: Callable[[], Any], is_suspect: bool) -> Any:
        if self.is_done:
            return function()
        self.is_done, before, again = True, _random_state(), copied(function)
        value = function()
        if (is_suspect or before != _random_state()) and is_random(copied(value), again):
            self.has_warned = True
            log(
                f"dataset {self.name!r}: the function is random, and each key keeps the first value that it gave; "
                "move augmentation and dropout out of it, or pass allow_random=True"
            )
        return value
