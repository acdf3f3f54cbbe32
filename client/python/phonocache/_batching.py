"""Calls a function that takes many keys, so that one bad key costs no other its value."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._errors import InvalidValueError, OmittedError, is_refusal

# With not one good key among so many, the function is to blame.
_HOPELESS_KEYS = 20


def _compute(compute: Callable[[list[str]], Iterable[Any]], keys: list[str]) -> Any:
    """A list of what the function gave, or the exception that it raised."""
    try:
        values = compute(keys.copy())
        if isinstance(values, Mapping):
            return [_look_up(values, key) for key in keys]
        return list(values)
    except Exception as error:
        if is_refusal(error):
            raise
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
        elif len(values) != len(part):
            raise InvalidValueError(
                f"the function gave {len(values)} values for the {len(part)} keys from {part[0]!r} on; "
                "it must give one for each"
            )
        else:
            has_succeeded = True
            yield from values
