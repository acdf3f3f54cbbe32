"""A dataset's options. They say what a handle accepts and how it stores. Only the tolerance is in the fingerprint."""

import json
import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from ._errors import InvalidValueError

# In a config. proto/record/tolerance.h has the same.
TOLERANCE_KEY = "$tolerance"

# The largest error in any float, or in those of each field that is named by its key or index.
Tolerance = float | Mapping[Any, float] | None


class FieldTolerances(dict[str, float]):
    """Never changed once it is made. Its text is what `--tolerance` takes."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __str__(self) -> str:
        return json.dumps(self)


def _is_error(number: Any) -> bool:
    return hasattr(number, "__float__") and not isinstance(number, bool) and 0 <= number < math.inf


def checked_tolerance(tolerance: Tolerance) -> float | FieldTolerances:
    if not isinstance(tolerance, Mapping):
        if tolerance is None or _is_error(tolerance):
            return float(tolerance or 0)
    elif tolerance and all(type(name) in (str, int) and _is_error(each) for name, each in tolerance.items()):
        return (
            FieldTolerances(sorted((str(name), float(each)) for name, each in tolerance.items() if each))
            or 0.0
        )
    raise InvalidValueError(
        f'tolerance must be the largest error in a float, as in 1/64 or {{"mel": 1/64}}; not {tolerance!r}'
    )


class Options(NamedTuple):
    allow_empty: bool = False
    allow_nonfinite: bool = False
    vocab_size: int = 0  # 0 for no limit
    shared: bool = False
    lease_timeout: float = 600
    compress: bool = False
    tolerance: float | dict[str, float] = 0.0  # 0 for none
    # The library takes the above. These are for the functions that compute for a handle.
    allow_random: bool = False
    allow_padding: bool = False

    @classmethod
    def checked(
        cls,
        allow_empty: bool,
        allow_nonfinite: bool,
        vocab_size: int | None,
        shared: bool,
        lease_timeout: float,
        compress: bool,
        tolerance: Tolerance,
    ) -> "Options":
        if vocab_size is not None and not 0 < operator.index(vocab_size) < 2**64:
            raise InvalidValueError(f"vocab_size must be a positive integer or None, not {vocab_size}")
        if not lease_timeout > 0:
            raise InvalidValueError(
                f"lease_timeout must be a positive number of seconds, not {lease_timeout}"
            )
        if compress not in (True, False, None):
            raise InvalidValueError(
                f"compress is True or False, not {compress!r}; an error goes in tolerance="
            )
        storing = bool(compress) or tolerance is not None, checked_tolerance(tolerance)
        return cls(allow_empty, allow_nonfinite, int(vocab_size or 0), shared, lease_timeout, *storing)
