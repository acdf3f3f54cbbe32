"""A dataset's options. They decide what a handle accepts, and are no part of the fingerprint."""

import operator
from typing import NamedTuple

from ._errors import InvalidValueError


class Options(NamedTuple):
    allow_empty: bool
    allow_nonfinite: bool
    vocab_size: int  # 0 for no limit
    shared: bool
    lease_timeout: float

    @classmethod
    def checked(
        cls,
        allow_empty: bool,
        allow_nonfinite: bool,
        vocab_size: int | None,
        shared: bool,
        lease_timeout: float,
    ) -> "Options":
        if vocab_size is not None and not 0 < operator.index(vocab_size) < 2**64:
            raise InvalidValueError(f"vocab_size must be a positive integer or None, not {vocab_size}")
        if not lease_timeout > 0:
            raise InvalidValueError(
                f"lease_timeout must be a positive number of seconds, not {lease_timeout}"
            )
        return cls(allow_empty, allow_nonfinite, int(vocab_size or 0), shared, lease_timeout)
