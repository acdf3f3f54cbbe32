"""A remote's dataset, shard by shard."""

import os
from typing import Any

import numpy as np

from .. import _native
from .._dataset import Dataset
from .order import Indices

WINDOW = 10
# Of a node's room, what one window may take. Another is fetched ahead, and the rest keeps shards for the next epoch.
_WINDOW_SHARE = 0.125


class Layout:
    """A dataset's shards as of one commit, and with `keys` which of those each has.

    A key's index is its place in `keys`. Without those, the indices count through one shard after another.
    """

    def __init__(self, dataset: Dataset, opened: tuple[Any, ...], keys: _native.KeyList | None) -> None:
        self.dataset, self.keys = dataset, keys
        self.handle, self.commit, self.digest, self.room, own_records, (records, sizes) = opened
        self.records, self.bytes = int(records.sum()), int(sizes.sum())
        self.is_all_here = own_records >= self.records
        self.counts: Indices = records
        self.has_all = True
        if keys is not None:
            places = _native.layout_places(self.handle, keys)
            self.has_all = len(places) > 0 and bool((places >= 0).all())
            self.members = np.argsort(places, kind="stable")
            self.counts = np.unique(places, return_counts=True)[1]
        self.starts = np.cumsum(self.counts) - self.counts
        self.shard_count = len(sizes)

    @staticmethod
    def of(dataset: Dataset, commit: int = 0, keys: _native.KeyList | None = None) -> "Layout | None":
        opened = _native.layout_open(dataset, commit)
        return Layout(dataset, opened, keys) if opened else None

    def indices(self, shards: Indices) -> Indices:
        places = np.concatenate([np.arange(self.counts[n]) + self.starts[n] for n in shards])
        result: Indices = places if self.keys is None else self.members[places]
        return result

    def _shuffled(self, window: int, generator: np.random.Generator) -> Indices:
        """A window's shards are evenly spaced over the dataset, which may hold one corpus after another."""
        spacing = -(-len(self.counts) // window)
        return np.argsort(
            generator.permutation(spacing)[np.arange(len(self.counts)) % spacing], kind="stable"
        )

    def stretch(self, start: int, stop: int, window: int, generator: np.random.Generator | None) -> Indices:
        """The indices of some rows of a cycle, in which the shards come one after another."""
        shards = self._shuffled(window, generator) if generator else np.arange(len(self.counts))
        ends = np.cumsum(self.counts[shards])
        first, last = np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop)
        skipped = ends[first] - self.counts[shards[first]]
        return self.indices(shards[first : last + 1])[start - skipped : stop - skipped]

    def keys_around(self, indices: Indices) -> tuple[_native.KeyList, Indices]:
        """Without `keys`: all keys of the shards that have these, and where in that list each of these is."""
        shards, homes = np.unique(np.searchsorted(self.starts, indices, "right") - 1, return_inverse=True)
        _native.layout_keys(self.handle, shards.astype(np.int64).tobytes(), keys := _native.KeyList(()))
        moves = np.cumsum(self.counts[shards]) - self.counts[shards] - self.starts[shards]
        return keys, indices + moves[homes]

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout.of, (self.dataset, self.commit, self.keys)


def fitting_window(room: int, shard_bytes: float) -> int:
    """`shard_bytes` is what a rank needs for each shard of a window, with all of the loader's datasets."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("SLURM_NTASKS_PER_NODE") or "1"
    each = shard_bytes * (int(ranks) if ranks.isdecimal() else 1)
    return min(max(int(room * _WINDOW_SHARE / max(each, 1)), 1), WINDOW) if room else WINDOW
