"""A dataset's options. They say what a handle accepts and how it stores. Only the tolerance is in the fingerprint."""

import math
import operator
from typing import NamedTuple

from ._errors import InvalidValueError

# In a config. proto/record/tolerance.h has the same.
TOLERANCE_KEY = "$tolerance"


class Options(NamedTuple):
    allow_empty: bool
    allow_nonfinite: bool
    vocab_size: int  # 0 for no limit
    shared: bool
    lease_timeout: float
    compress: bool = False
    tolerance: float = 0.0  # 0 for none

    @classmethod
    def checked(
        cls,
        allow_empty: bool,
        allow_nonfinite: bool,
        vocab_size: int | None,
        shared: bool,
        lease_timeout: float,
        compress: bool,
        tolerance: float | None,
    ) -> "Options":
        if vocab_size is not None and not 0 < operator.index(vocab_size) < 2**64:
            raise InvalidValueError(f"vocab_size must be a positive integer or None, not {vocab_size}")
        if not lease_timeout > 0:
            raise InvalidValueError(
                f"lease_timeout must be a positive number of seconds, not {lease_timeout}"
            )
        is_number = hasattr(tolerance, "__float__") and not isinstance(tolerance, bool)
        if tolerance is not None and not (is_number and 0 <= tolerance < math.inf):
            raise InvalidValueError(
                f"tolerance must be the largest error in a float, as in 1/64; not {tolerance!r}"
            )
        if compress not in (True, False, None):
            raise InvalidValueError(
                f"compress is True or False, not {compress!r}; an error goes in tolerance="
            )
        storing = bool(compress) or tolerance is not None, float(tolerance or 0)
        return cls(allow_empty, allow_nonfinite, int(vocab_size or 0), shared, lease_timeout, *storing)
