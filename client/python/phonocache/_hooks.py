"""What the extension leaves to Python: errors, and values that are rare or belong to other packages."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from . import _native, _sources
from ._arrays import as_array, restore_array
from ._errors import InvalidValueError, error_for


def integer_to_bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)


def integer_from_bytes(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


class Aligned:
    """Values that are known to be one for each key, and so can be stored as they come."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = values

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)


def values_for(compute: Callable[[list[str]], Iterable[Any]], keys: list[str]) -> Iterator[Any]:
    """Give exactly one value for each key."""
    wanted = keys.copy()
    values = compute(keys)
    if isinstance(values, Aligned):
        return iter(values)
    # Values that are one short may be shifted, so none is stored before all are there.
    values = [values[key] for key in wanted] if isinstance(values, Mapping) else list(values)
    if len(values) != len(wanted):
        raise InvalidValueError(
            f"the function gave {len(values)} values for the {len(wanted)} keys from {wanted[0]!r} on; "
            "it must give one for each"
        )
    return iter(values)


def log(message: str) -> None:
    logging.getLogger("phonocache").warning("phonocache: %s", message)


def install() -> None:
    _native.set_hooks(
        error_for=error_for,
        as_array=as_array,
        restore_array=restore_array,
        integer_to_bytes=integer_to_bytes,
        integer_from_bytes=integer_from_bytes,
        resolve_source=_sources.resolve,
        sources_in_order=_sources.in_order,
        files_changed=_sources.files_changed,
        values_for=values_for,
        log=log,
    )
