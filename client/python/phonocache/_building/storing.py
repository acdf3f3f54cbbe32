"""One item of `precompute`."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from .._errors import CacheError, InvalidValueError
from .._follow.refuse.retraction import stored_by
from .._follow.trace.inputs import Call
from .._memoize import Memoized
from .._sources import Resolved, files_changed


class UnkeptError(Exception):
    """The cache does not take the values, so there is no use in going on."""

    def __init__(self, message: str, is_full: bool) -> None:
        super().__init__(message)
        self.is_full = is_full


def _arguments(memoized: Memoized[..., Any], item: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if memoized._required != 1 and isinstance(item, Mapping):
        return (), dict(item)
    return (tuple(item) if memoized._required != 1 and isinstance(item, tuple | list) else (item,)), {}


def retract(memoized: Memoized[..., Any]) -> None:
    """Another worker has found that the function must not be cached."""
    if (guard := memoized._guard) and guard.dataset is not None:
        stored_by(guard.socket, guard.dataset, guard.code.name).retract(guard.dataset)


def call_and_confirm(memoized: Memoized[..., Any], item: Any) -> None:
    """A memoized call goes on without a cache that is in trouble, which is no use here."""
    args, kwargs = _arguments(memoized, item)
    guard, given, key, source, row = memoized._prepare(args, kwargs)
    call = Call(key, source, functools.partial(memoized._function, *args, **kwargs), (given, kwargs), row)
    cache = memoized._settings.cache
    # What was computed while the daemon restarted is not stored.
    for _ in range(2):
        memoized(*args, **kwargs)
        guard = memoized._guard or guard
        try:
            dataset = guard.dataset
            if dataset and (guard.borrow(dataset, call) or guard.stored(guard.request(dataset, call))):
                return
            status = json.loads(cache._status(True))
        except CacheError as error:
            raise UnkeptError(str(error), False) from None
        if isinstance(source, Resolved) and files_changed(cache, source.files):
            raise InvalidValueError("its file changed while it was computed")
    cause = status["last_refusal"] if status["refused_writes"] else "see the warning above"
    raise UnkeptError(
        f"dataset {memoized._settings.name!r}: a value could not be stored, so the rest were not computed: {cause}",
        bool(status["refused_writes"]),
    )
