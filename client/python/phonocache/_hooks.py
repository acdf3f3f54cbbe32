"""What the extension leaves to Python: errors, and values that are rare or belong to other packages."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from . import _native, _sources
from ._arrays import as_array, restore_array
from ._errors import InvalidValueError, OmittedError, error_for

# With not one good key among so many, the function is to blame.
_HOPELESS_KEYS = 20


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


def _compute(compute: Callable[[list[str]], Iterable[Any]], keys: list[str]) -> Any:
    """A list of what the function gave, or the exception that it raised."""
    try:
        values = compute(keys.copy())
        if isinstance(values, Mapping):
            return [_look_up(values, key) for key in keys]
        return values if isinstance(values, Aligned) else list(values)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # They may hold the memory that it ran out of.
        return error


def _look_up(values: Mapping[str, Any], key: str) -> Any:
    try:
        return values[key]
    except KeyError:
        return OmittedError(
            f"the function gave a mapping without the key {key!r}; it must give a value for each"
        )


def values_for(compute: Callable[[list[str]], Iterable[Any]], keys: list[str]) -> Iterator[Any]:
    """Give exactly one value or exception for each key. A call that raises is split in two, and tried again."""
    pending, failed, has_succeeded = [keys], 0, False
    while pending:
        part = pending.pop()
        values = _compute(compute, part)
        if isinstance(values, Exception) and len(part) > 1:
            pending += part[len(part) // 2 :], part[: len(part) // 2]
        elif isinstance(values, Exception):
            failed += 1
            yield values
            if failed >= _HOPELESS_KEYS and not has_succeeded:
                return
        # Values that are one short may be shifted, so none of them is stored.
        elif not isinstance(values, Aligned) and len(values) != len(part):
            raise InvalidValueError(
                f"the function gave {len(values)} values for the {len(part)} keys from {part[0]!r} on; "
                "it must give one for each"
            )
        else:
            has_succeeded = True
            yield from values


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
