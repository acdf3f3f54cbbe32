"""Pieces for `torch.utils.data.DataLoader`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch.distributed
import torch.utils.data

from ._dataset import Dataset
from ._errors import InvalidValueError
from ._follow.items import Items, locate

__all__ = ["BucketBatchSampler", "CachedDataset"]

# Lengths are blurred by this much before they are sorted, so that batches differ between epochs.
_LENGTH_JITTER = 0.05


class CachedDataset(torch.utils.data.Dataset[Any]):
    """Any map-style dataset, with each item computed once and a batch fetched in one call.

    An item is computed again when the dataset's code or state, its row, or a file that it read has changed. `keys`
    and `sources` are sequences, or functions of the index. Keep random augmentation outside.
    """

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
        return {**vars(self), "_items": {}}

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[Any]) -> list[Any]:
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
            found = self._items_of(part).get(
                [keys[i] for i in own], [places[i][1] for i in own], [sources[i] for i in own]
            )
            values.update(zip(own, found, strict=True))
        return [values[i] for i in range(len(keys))]

    def _items_of(self, part: Any) -> Items:
        items = self._items.get(id(part))
        if not items or items.cached is not self.cached or items.evidence.probes.changed():
            items = self._items[id(part)] = Items(part, self.cached, self.allow_random)
        return items

    def _plain_index(self, index: Any) -> Any:
        """So that 3, np.int64(3), tensor(3) and 3 - len(self) are one key."""
        if not hasattr(index, "__index__"):
            return index
        return int(index) + len(self) if index < 0 <= index + len(self) else int(index)


def _for_each(table: Sequence[Any] | Callable[[Any], Any], indices: list[Any]) -> list[Any]:
    return list(map(table if callable(table) else table.__getitem__, indices))


class BucketBatchSampler(torch.utils.data.Sampler[list[int]]):
    """Batches of indices into `keys`, of similar length, for one rank. Use it as a DataLoader's `batch_sampler`.

    A batch has up to `batch_size` items, and up to `max_tokens` steps once padded. The lengths are those of the
    stored arrays along `axis`. All ranks get the same number of batches, and at each step batches of similar length;
    a few batches are repeated for that, or with `drop_last` left out. Call `set_epoch` before each epoch.
    """

    def __init__(
        self,
        cached: Dataset,
        keys: Iterable[str],
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        axis: int = 0,
        field: str | int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if num_replicas is None:
            num_replicas = torch.distributed.get_world_size() if distributed else 1
        if rank is None:
            rank = torch.distributed.get_rank() if distributed else 0
        if not 0 <= rank < num_replicas:
            raise InvalidValueError(f"rank {rank} is not one of {num_replicas} replicas")
        if min((limit for limit in (batch_size, max_tokens) if limit is not None), default=0) < 1:
            raise InvalidValueError("give a positive batch_size, max_tokens or both")
        keys = list(keys)
        self.lengths: list[int] = []
        for start in range(0, len(keys), 4096):
            self.lengths += (shape[axis] for shape in cached.shapes(keys[start : start + 4096], field=field))
        if max_tokens and (longest := max(self.lengths, default=0)) > max_tokens:
            key = keys[self.lengths.index(longest)]
            raise InvalidValueError(
                f"key {key!r} has length {longest}; raise max_tokens, or leave the key out"
            )
        self.batch_size, self.max_tokens, self.shuffle, self.drop_last = (
            batch_size,
            max_tokens,
            shuffle,
            drop_last,
        )
        self.seed, self.num_replicas, self.rank = seed, num_replicas, rank
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Draw this epoch's batches. Every rank must give the same number."""
        generator = np.random.default_rng([self.seed, epoch])
        batches = self._cut(self._order(generator))
        surplus = len(batches) % self.num_replicas
        if self.drop_last:
            # At random, or the longest utterances would never be seen.
            for _ in range(surplus):
                del batches[generator.integers(len(batches))]
        elif surplus:
            batches[:0] = (batches[i % len(batches)] for i in range(self.num_replicas - surplus))
        own = batches[self.rank :: self.num_replicas]
        self._batches = [own[i] for i in generator.permutation(len(own))] if self.shuffle else own

    def _order(self, generator: np.random.Generator) -> list[int]:
        kept = np.arange(len(self.lengths))
        if self.drop_last and self.batch_size and not self.max_tokens:
            kept = np.sort(generator.permutation(kept)[len(kept) % self.batch_size :])
        lengths = np.array(self.lengths, float)[kept]
        if self.shuffle:
            lengths *= generator.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(lengths))
        order: list[int] = kept[np.argsort(lengths, kind="stable")].tolist()
        return order

    def _cut(self, order: list[int]) -> list[list[int]]:
        batches: list[list[int]] = []
        longest = 0
        for index in order:
            longest = max(longest, self.lengths[index])
            size = len(batches[-1]) + 1 if batches else 0
            if (
                not size
                or size > (self.batch_size or size)
                or (self.max_tokens and size * longest > self.max_tokens)
            ):
                batches.append([])
                longest = self.lengths[index]
            batches[-1].append(index)
        return batches

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.copy() for batch in self._batches)

    def __len__(self) -> int:
        return len(self._batches)
