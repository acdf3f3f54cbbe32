"""Takes back what this process has stored, once a function turns out to be one that must not be cached."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ... import _native
from ..._dataset import Dataset
from ..._errors import CacheError, is_refusal, refusal

_MOST_BYTES = 1 << 28
_END = b"\xff"  # UTF-8 never has it


class Stored:
    """The keys that one function has computed for one variant."""

    def __init__(self) -> None:
        self.keys = bytearray()
        self.refusal = ""  # the latest one's message
        self.refusals = 0

    def retract(self, dataset: Dataset) -> None:
        """Here and in the remote."""
        taken = bytes(self.keys)
        if taken:
            _native.retract(dataset, _native.KeyList(key.decode() for key in taken.split(_END)[:-1]))
        del self.keys[: len(taken)]
        if len(taken) >= _MOST_BYTES:
            raise CacheError("there are too many")

    def noting(
        self, dataset: Dataset, compute: Callable[[list[Any]], Iterable[Any]], wanted: list[Any]
    ) -> Iterator[Any]:
        """Gives the results of a `Request`'s `compute`."""
        refusals = self.refusals
        try:
            for (_, key, _), result in zip(wanted, compute(wanted), strict=False):
                if not isinstance(result, Exception) and len(self.keys) < _MOST_BYTES:
                    self.keys += key.encode() + _END
                yield result
                if self.refusals != refusals:  # on another thread
                    self.keys += key.encode() + _END
                    raise refusal(self.refusal)
        except CacheError as error:
            if not is_refusal(error):
                raise
            self.refusal, self.refusals = str(error), self.refusals + 1
            try:
                self.retract(dataset)
            except CacheError as trouble:
                drop = (
                    f"phonocache flush {dataset._variant()}{' --everywhere' if dataset.cache.remote else ''}"
                )
                raise refusal(f"{error}. Some could not be dropped ({trouble}); run `{drop}`") from None
            raise


_stored: dict[object, Stored] = {}


def stored_by(socket: str, dataset: Dataset, function: str) -> Stored:
    name = socket, dataset._given, function
    return _stored.get(name) or _stored.setdefault(name, Stored())
