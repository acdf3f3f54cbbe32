"""The number of hits that each process computes again."""

import os

from .._errors import InvalidValueError

SPOT_CHECKS = 3


def requested_checks(has_hidden_state: bool) -> int:
    text = os.environ.get("PHONOCACHE_CHECK") or "0"
    if not text.isdecimal():
        raise InvalidValueError(f"PHONOCACHE_CHECK takes a number of records, not {text!r}")
    return max(int(text), SPOT_CHECKS if has_hidden_state else 0)
