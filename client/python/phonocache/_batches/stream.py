"""The order of a loader that reads a remote's dataset shard by shard.

An epoch is the shards in a random order, cut into *windows*. Each window's keys are shuffled, bucketed and cut into
batches by themselves. The batches are numbered through, and each rank gets a run of those numbers, and so shards of its
own. None of that depends on the number of ranks.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .order import Batches, Indices, Order

WINDOW = 10
# Of a node's room, what one window may take. Another is fetched ahead, and the rest keeps shards for the next epoch.
_WINDOW_SHARE = 0.125


class Layout:
    """A dataset's shards as of one commit, and with `keys` which of those each has."""

    def __init__(self, dataset: Dataset, opened: tuple[Any, ...], keys: _native.KeyList | None) -> None:
        self.dataset, self.keys = dataset, keys
        self.handle, self.commit, self.digest, self.room, (records, sizes) = opened
        self.records, self.bytes = int(records.sum()), int(sizes.sum())
        self.counts: Indices = records
        self.has_all = True
        if keys is not None:
            places = _native.layout_places(self.handle, keys)
            self.has_all = bool((places >= 0).all())
            self.members = np.argsort(places, kind="stable")
            self.counts = np.unique(places, return_counts=True)[1]
            self.starts = np.cumsum(self.counts) - self.counts
        self.shard_bytes = self.bytes / len(sizes)

    @staticmethod
    def of(dataset: Dataset, commit: int = 0, keys: _native.KeyList | None = None) -> "Layout | None":
        opened = _native.layout_open(dataset, commit)
        return Layout(dataset, opened, keys) if opened else None

    def indices(self, shards: Indices) -> Indices:
        """Into `keys`."""
        return np.concatenate(
            [self.members[self.starts[n] : self.starts[n] + self.counts[n]] for n in shards]
        )

    def keys_of(self, shards: Indices) -> _native.KeyList:
        if self.keys is not None:
            return _native.KeyList(map(self.keys.__getitem__, self.indices(shards).tolist()))
        keys = _native.KeyList(())
        _native.layout_keys(self.handle, shards.astype(np.int64).tobytes(), keys)
        return keys

    def fitting_window(self, all_bytes: int) -> int:
        """`all_bytes` is the size of all of the loader's datasets."""
        ranks = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("SLURM_NTASKS_PER_NODE") or "1"
        each = self.shard_bytes * all_bytes / self.bytes * (int(ranks) if ranks.isdecimal() else 1)
        return min(max(int(self.room * _WINDOW_SHARE / max(each, 1)), 1), WINDOW) if self.room else WINDOW

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout.of, (self.dataset, self.commit, self.keys)


class Span(NamedTuple):
    """A window. It may share its first and its last shard with its neighbours, so that its batches are full."""

    shards: Indices
    start: int  # among the keys of those shards
    stop: int
    order: Order | None  # where that is the same in every epoch

    def size(self, stream: Order) -> int:
        if self.order:
            return self.order.size
        whole, rest = divmod(self.stop - self.start, stream.batch_size or 1)
        return whole + (rest > 0 and not stream.drop_last)


@dataclasses.dataclass
class Stream(Order):
    """Its `lengths` are those of the layout's keys. If it has none, `measure` gives each window's."""

    layout: Layout
    window: int
    datasets: Sequence[Dataset]
    measure: Callable[[_native.KeyList], NDArray[Any]]

    def __post_init__(self) -> None:
        self.drawn: tuple[int, list[Span]] = (-1, [])
        self.open: dict[tuple[int, int], _Window] = {}

    def order_of(self, lengths: NDArray[Any]) -> Order:
        return Order(
            lengths,
            self.is_bucketed,
            self.batch_size,
            self.max_tokens,
            self.shuffle,
            self.drop_last,
            self.seed,
        )

    def shuffled(self, count: int, *numbers: int) -> Indices:
        return self.generator(*numbers).permutation(count) if self.shuffle else np.arange(count)

    @functools.cached_property
    def fixed_spans(self) -> list[Span]:
        """With max_tokens the number of batches depends on who shares a window, and every epoch needs the same."""
        shards = self.shuffled(len(self.layout.counts), 0, 0, 1)
        groups = np.array_split(shards, -(-len(shards) // self.window))
        lengths = (self.lengths[self.layout.indices(group)] for group in groups)
        return [
            Span(group, 0, len(each), self.order_of(each))
            for group, each in zip(groups, lengths, strict=True)
        ]

    def draw_spans(self, epoch: int) -> list[Span]:
        if self.max_tokens or not self.batch_size:
            return [self.fixed_spans[n] for n in self.shuffled(len(self.fixed_spans), epoch, 0, 2)]
        shards = self.shuffled(len(self.layout.counts), epoch, 0, 2)
        ends = np.cumsum(self.layout.counts[shards])
        cuts = ends[self.window - 1 : -1 : self.window] // self.batch_size * self.batch_size
        bounds = np.unique([0, *cuts, ends[-1]])
        firsts, lasts = np.searchsorted(ends, bounds[:-1], "right"), np.searchsorted(ends, bounds[1:])
        skipped = ends[firsts] - self.layout.counts[shards[firsts]]
        return [
            Span(shards[first : last + 1], int(start), int(stop), None)
            for first, last, start, stop in zip(
                firsts, lasts, bounds[:-1] - skipped, bounds[1:] - skipped, strict=True
            )
        ]

    def spans(self, epoch: int) -> list[Span]:
        if self.drawn[0] != epoch:
            self.drawn = epoch, self.draw_spans(epoch)
        return self.drawn[1]

    @functools.cached_property
    def size(self) -> int:
        return sum(span.size(self) for span in self.draw_spans(0))

    def deal(self, numbers: Indices, ranks: int, generator: np.random.Generator) -> Indices:
        """A rank that is short of one batch repeats its last."""
        if self.drop_last or not len(numbers):
            return numbers[: len(numbers) - len(numbers) % ranks].reshape(ranks, len(numbers) // ranks).T
        steps = -(-len(numbers) // ranks)
        runs = (run if len(run) else numbers[-1:] for run in np.array_split(numbers, ranks))
        return np.stack([np.pad(run, (0, steps - len(run)), "edge") for run in runs], axis=1)

    def enter(self, epoch: int, number: int) -> "_Window":
        if (epoch, number) not in self.open:
            self.open[epoch, number] = _Window(self, epoch, number)
        return self.open[epoch, number]

    def windows(self, epoch: int, numbers: Indices) -> Iterator[tuple[_native.KeyList, Iterator[Indices]]]:
        """Each window that these batches are in, once it has been fetched: its keys, and its batches among them."""
        firsts = np.cumsum([0, *(span.size(self) for span in self.spans(epoch))])
        places = np.searchsorted(firsts, numbers, "right") - 1
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        wanted = places[starts].tolist()
        for turn, (number, run) in enumerate(zip(wanted, np.split(numbers, starts[1:]), strict=False)):
            self.open = {name: window for name, window in self.open.items() if name == (epoch, number)}
            keys, (batches, order) = self.enter(epoch, number).ready()
            for later in wanted[turn + 1 : turn + 2]:
                self.enter(epoch, later)
            yield keys, map(batches.at, order[run - firsts[number]])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "open": {}}


class _Window:
    """Its shards are fetched and kept for as long as it lives."""

    def __init__(self, stream: Stream, epoch: int, number: int) -> None:
        span = stream.spans(epoch)[number]
        self.keys = stream.layout.keys_of(span.shards)
        self.holds = [_native.hold_open(dataset, self.keys) for dataset in stream.datasets]
        self.draw = functools.cache(
            functools.partial(_draw, stream, span, self.keys, stream.generator(epoch, 0, 3, number))
        )

    def ready(self) -> tuple[_native.KeyList, tuple[Batches, Indices]]:
        drawn = self.draw()
        for hold in self.holds:
            _native.hold_await(hold)
        return self.keys, drawn


def _draw(
    stream: Stream, span: Span, keys: _native.KeyList, generator: np.random.Generator
) -> tuple[Batches, Indices]:
    """A window's batches, and the order in which they come."""
    lengths = (
        stream.measure(keys)
        if stream.layout.keys is None
        else stream.lengths[stream.layout.indices(span.shards)]
    )
    batches = (span.order or stream.order_of(lengths[span.start : span.stop])).draw_evenly(generator)
    order = generator.permutation(batches.size) if stream.shuffle else np.arange(batches.size)
    return Batches(batches.order + span.start, batches.bounds), order
