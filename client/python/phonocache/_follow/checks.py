"""The number of records that $PHONOCACHE_CHECK asks to have computed again."""

import os

from .._errors import InvalidValueError


def requested_checks() -> int:
    text = os.environ.get("PHONOCACHE_CHECK") or "0"
    if not text.isdecimal():
        raise InvalidValueError(f"PHONOCACHE_CHECK takes a number of records, not {text!r}")
    return int(text)
