"""Computing a value again, to compare it."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from .. import _native
from .._errors import InvalidValueError
from . import draws


def requested_checks() -> int:
    text = os.environ.get("PHONOCACHE_CHECK") or "0"
    if not text.isdecimal():
        raise InvalidValueError(f"PHONOCACHE_CHECK takes a number of records, not {text!r}")
    return int(text)


def is_random(value: Any, run: Callable[[], Any]) -> bool:
    with (
        draws.kept(),
        contextlib.suppress(Exception),
    ):  # A function that runs only once cannot be told.
        return _native.difference(value, run()) is not None
    return False
