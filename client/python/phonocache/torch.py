"""The loader for torch, and pieces for `torch.utils.data.DataLoader`."""

import contextvars
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._frameworks import needs

with needs("torch"):
    import torch.utils.data

from ._batches.fields import Corpus, Field
from ._batches.sampler import BucketBatchSampler
from ._batches.torch_loader import Loader
from ._dataset import Dataset
from ._errors import InvalidValueError
from ._follow.items import Items, locate

__all__ = ["BucketBatchSampler", "CachedDataset", "Corpus", "Field", "Loader"]

# The ids of the datasets whose subclass's __getitem__ is running.
_getting: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("getting", default=())


class CachedDataset(torch.utils.data.Dataset[Any]):
    """Any map-style dataset, with each item computed once and a batch fetched in one call.

    An item is computed again when the dataset's code or state, its row, or a file that it read has changed. `keys`
    and `sources` are sequences, or functions of the index. Keep random augmentation outside.
    """

    _goes_by_item = _has_own_batches = False
    _last: Items | None = None

    def __init__(
        self,
        dataset: Any,
        cached: Dataset,
        *,
        keys: Sequence[str] | Callable[[Any], str] = str,
        sources: Sequence[object] | Callable[[Any], object] | None = None,
        allow_random: bool = False,
    ) -> None:
        for name, given in (("keys", keys), ("sources", sources)):
            if isinstance(given, Sequence) and len(given) != len(dataset):
                raise InvalidValueError(f"{len(given)} {name} for {len(dataset)} items; give one for each")
        self.dataset, self.cached, self.keys, self.sources = dataset, cached, keys, sources
        self.allow_random = allow_random
        self._items: dict[int, Items] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_items": {}, "_last": None}

    def __len__(self) -> int:
        return len(self.dataset)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        getter = cls.__getitem__
        nearest = next(
            vars(kind) for kind in cls.__mro__ if {"__getitem__", "__getitems__"} & vars(kind).keys()
        )
        cls._goes_by_item = "__getitems__" not in nearest
        cls._has_own_batches = cls.__getitems__ is not CachedDataset.__getitems__
        if not cls._goes_by_item:
            return

        @functools.wraps(getter)
        def get_item(self: CachedDataset, index: Any) -> Any:
            token = _getting.set((*_getting.get(), id(self)))
            try:
                return getter(self, index)
            finally:
                _getting.reset(token)

        cls.__getitem__ = get_item  # type: ignore[method-assign]

    def __getitem__(self, index: Any) -> Any:
        items, keys, sources = self._last, self.keys, self.sources
        if not items or type(index) is not int or index < 0 or self._has_own_batches:
            return self.__getitems__([index])[0]
        part, at = (self.dataset, index) if items.dataset is self.dataset else locate(self.dataset, index)
        if items.dataset is not part or items.cached is not self.cached:
            items = self._items_of(part)
        key = keys(index) if callable(keys) else keys[index]
        source = None if sources is None else sources(index) if callable(sources) else sources[index]
        value = items.checker.hit(items.store, key, source, items.row(at))
        return self._items_of(part).get_items([key], [at], [source])[0] if value is None else value

    def __getitems__(self, indices: Iterable[Any]) -> list[Any]:
        # A DataLoader prefers this method, and would pass a subclass's own __getitem__ by.
        if self._goes_by_item and id(self) not in _getting.get():
            return [self[index] for index in indices]
        plain = list(map(self._plain_index, indices))
        keys = _for_each(self.keys, plain)
        index_of = dict(zip(keys, plain, strict=True))
        if len(index_of) != len(set(plain)):
            twice = next(key for key, index in zip(keys, plain, strict=True) if index_of[key] != index)
            raise InvalidValueError(f"two items have the key {twice!r}; give each its own")

        sources = [None] * len(keys) if self.sources is None else _for_each(self.sources, plain)
        places = [locate(self.dataset, index) for index in plain]
        values: dict[int, Any] = {}
        for part in {id(part): part for part, _ in places}.values():
            own = [i for i, place in enumerate(places) if place[0] is part]
            found = self._items_of(part).get_items(
                [keys[i] for i in own], [places[i][1] for i in own], [sources[i] for i in own]
            )
            values.update(zip(own, found, strict=True))
        return [values[i] for i in range(len(keys))]

    def _items_of(self, part: Any) -> Items:
        items = self._items.get(id(part))
        if not items or items.cached is not self.cached or not items.is_current():
            items = self._items[id(part)] = Items(part, self.cached, self.allow_random)
        self._last = items
        return items

    def _plain_index(self, index: Any) -> Any:
        """So that 3, np.int64(3), tensor(3) and 3 - len(self) are one key."""
        if not hasattr(index, "__index__"):
            return index
        return int(index) + len(self) if index < 0 <= index + len(self) else int(index)


def _for_each(table: Sequence[Any] | Callable[[Any], Any], indices: list[Any]) -> list[Any]:
    return list(map(table if callable(table) else table.__getitem__, indices))
