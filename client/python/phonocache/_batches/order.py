"""Which rows make each batch, and which rank gets it. All of it is a function of the seed and the rows.

A *round* is one go through a run of rows. Its rows come in *windows*, and each window is cut into batches by itself.
Local data are one window, whose batches are dealt to the ranks in turn. Of streamed data each rank gets a run of the
batches, and so windows of its own.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native

Indices = NDArray[np.int64]

# Lengths are blurred by this much before they are sorted, so that batches differ between epochs.
_JITTER = 0.05
# A key that a batch has already is put off by about so many rows.
_PUT_OFF = 128


class Rule(NamedTuple):
    """How rows are cut and dealt. It may change when a run is resumed."""

    ranks: int
    batch_size: int | None
    max_tokens: float | None
    is_bucketed: bool
    pack: bool
    shuffle: bool
    drop_last: bool
    even: bool

    @property
    def exact_size(self) -> int | None:
        """The rows of every full batch, if that does not depend on their lengths."""
        return None if self.max_tokens else self.batch_size


@dataclasses.dataclass(frozen=True)
class Pool:
    """A window's rows, in *groups*. A group has no key twice, and its batches come before the next group's."""

    rows: Indices  # these count through the lists that `keys` gives
    lengths: NDArray[np.float64]  # of each row
    identities: Indices  # equal for rows of the same key and corpus
    group_ends: Indices
    keys: Callable[[], tuple[_native.KeyList, ...]]
    hold: Callable[[], list[object]]  # begins to fetch the rows' shards, which stay while the result lives
    bounds: Indices | None = None  # of its batches, if it is cut already

    def select(self, places: Indices, bounds: Indices | None = None) -> "Pool":
        """Without `bounds` the places have to be ascending."""
        ends = np.searchsorted(places, self.group_ends) if bounds is None else bounds[-1:]
        return Pool(
            self.rows[places],
            self.lengths[places],
            self.identities[places],
            ends,
            self.keys,
            self.hold,
            bounds,
        )


class Window(NamedTuple):
    row_count: int
    pool: Callable[[], Pool]
    batch_count: int | None = None  # if its pool's `bounds` are to be kept


class Batches(NamedTuple):
    places: Indices  # in the pool
    starts: Indices  # where in `places` each batch begins
    stops: Indices

    def at(self, number: int) -> Indices:
        return self.places[self.starts[number] : self.stops[number]]

    def select(self, numbers: Indices) -> "Batches":
        return Batches(self.places, self.starts[numbers], self.stops[numbers])

    def split_into(self, count: int) -> "Batches":
        """Halves the largest, and of equal ones the latest."""
        starts, stops = self.starts, self.stops
        while (lacking := count - len(starts)) > 0:
            largest = np.argsort(stops - starts, kind="stable")[-lacking:]
            largest = np.sort(largest[stops[largest] - starts[largest] > 1])
            middles = (starts[largest] + stops[largest]) // 2
            starts, stops = np.insert(starts, largest + 1, middles), np.insert(stops, largest, middles)
        return Batches(self.places, starts, stops)


def cut(places: Indices, lengths: NDArray[np.float64], rule: Rule, begun: int = 0) -> Batches:
    """Goes through the places in turn. To pack, it may reorder them, but for the first `begun`."""
    most, budget = min(rule.batch_size or len(places), len(places)), rule.max_tokens or math.inf
    bounds = np.frombuffer(_native.cut_batches(places, lengths, most, begun, budget, rule.pack), np.int64)
    return Batches(places, bounds[:-1], bounds[1:])


def _draw(pool: Pool, rule: Rule, kept: int, generator: np.random.Generator) -> Batches:
    """Of the first `kept` rows. A group's last batch is filled up from the next group."""
    places, starts, begun = np.arange(kept), [], 0
    for start, end in itertools.pairwise(np.unique([0, *np.minimum(pool.group_ends, kept)]).tolist()):
        if rule.is_bucketed:
            blurred = generator.uniform(1 - _JITTER, 1 + _JITTER, end - start) if rule.shuffle else 1.0
            blurred *= pool.lengths[start:end]
            np.add(np.argsort(blurred, kind="stable"), start, out=places[start:end])
        if start:
            first = places[start:end][: 2 * (start - begun) + (rule.batch_size or 0) + _PUT_OFF]
            is_repeat = np.isin(pool.identities[first], pool.identities[places[begun:start]])
            first[:] = first[np.argsort(is_repeat, kind="stable")]
        own = cut(places[begun:end], pool.lengths, rule, start - begun).starts + begun
        starts.append(own[:-1])
        begun = int(own[-1])
    bounds = np.concatenate([*starts, [begun, kept]]) if kept else np.zeros(1, np.int64)
    return Batches(places, bounds[:-1], bounds[1:])


def _shuffle_steps(batches: Batches, pool: Pool, stride: int, generator: np.random.Generator) -> Batches:
    """Within each group. So many neighbours make a step, as they are of similar length."""
    numbers = np.arange(len(batches.starts))
    whole = len(numbers) - len(numbers) % stride
    steps = numbers[:whole].reshape(-1, stride)
    # A step that spans two groups comes between them.
    first = np.searchsorted(pool.group_ends, batches.starts[steps[:, 0]], "right")
    last = np.searchsorted(pool.group_ends, batches.stops[steps[:, -1]])
    steps = steps[np.lexsort((generator.random(len(steps)), first + last))]
    return batches.select(np.append(steps, numbers[whole:]))


class Round:
    """It has at least `size` batches, if it has so many rows.

    `cut_seed` decides which rows share a batch, and `seed` all else.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        rule: Rule,
        size: int,
        is_streamed: bool,
        cut_seed: Sequence[int],
        seed: Sequence[int],
    ) -> None:
        self.windows, self.rule, self.is_streamed = windows, rule, is_streamed
        self._cut_seed, self._seed = cut_seed, seed
        self._only: tuple[Pool, Batches] | None = None
        counts = [self._count_batches(number) for number in range(len(windows))]
        self.least = sum(counts)
        slots = max(self.least, size)
        if rule.even:
            slots = slots - slots % rule.ranks if rule.drop_last else slots + -slots % rule.ranks
        self._slots, self.steps = slots, -(-slots // rule.ranks)
        self._firsts = np.cumsum([0, *self._fit(counts, slots)])

    def _count_batches(self, number: int) -> int:
        window, size = self.windows[number], self.rule.exact_size
        if window.batch_count is not None:
            return window.batch_count
        if size:
            return window.row_count // size if self.rule.drop_last else -(-window.row_count // size)
        drawn = self._cut(number, window.row_count)
        self._only = drawn if len(self.windows) == 1 else None
        return len(drawn[1].starts)

    def _fit(self, counts: list[int], wanted: int) -> list[int]:
        """The batches that are lacking come from splitting, spread over the windows."""
        lacking = wanted - sum(counts)
        for is_spread in True, False:
            for number in reversed(range(len(counts))):
                share = -(-lacking // (number + 1)) if is_spread else lacking
                change = min(max(share, -counts[number]), self.windows[number].row_count - counts[number])
                counts[number] += change
                lacking -= change
        return counts

    def _cut(self, number: int, kept: int) -> tuple[Pool, Batches]:
        pool = self.windows[number].pool()
        if self.windows[number].batch_count is not None and pool.bounds is not None:
            return pool, Batches(np.arange(len(pool.rows)), pool.bounds[:-1], pool.bounds[1:])
        return pool, _draw(pool, self.rule, kept, np.random.default_rng([*self._cut_seed, number]))

    def _open(self, number: int) -> tuple[Pool, Batches]:
        """A window's batches, in the order in which they are given."""
        window, rule = self.windows[number], self.rule
        count = int(self._firsts[number + 1] - self._firsts[number])
        kept = min(count * rule.exact_size, window.row_count) if rule.exact_size else window.row_count
        pool, batches = self._only or self._cut(number, kept)
        self._only = (pool, batches) if len(self.windows) == 1 else None
        generator = np.random.default_rng([*self._seed, number])
        is_drawn = window.batch_count is None
        if len(batches.starts) > count:
            # At random, or the longest utterances would never be seen.
            is_random = is_drawn and (rule.shuffle or rule.is_bucketed)
            numbers = (generator.permutation if is_random else np.arange)(len(batches.starts))
            batches = batches.select(np.sort(numbers[:count]))
        batches = batches.split_into(count)
        if is_drawn and rule.shuffle and (rule.is_bucketed or rule.max_tokens):
            batches = _shuffle_steps(batches, pool, 1 if self.is_streamed else rule.ranks, generator)
        return pool, batches

    def _slots_of(self, rank: int) -> range:
        if not self.is_streamed:
            return range(rank, self._slots, self.rule.ranks)
        each, more = divmod(self._slots, self.rule.ranks)
        return range(rank * each + min(rank, more), (rank + 1) * each + min(rank + 1, more))

    def _numbers(self, slots: range) -> Indices:
        """Where no batch could be split, the last ones are repeated."""
        numbers, count = np.arange(slots.start, slots.stop, slots.step), max(int(self._firsts[-1]), 1)
        return np.where(numbers < count, numbers, (-1 - numbers) % count)

    def steps_of(self, rank: int) -> int:
        return len(self._slots_of(rank))

    def batches(
        self, rank: int, start: int, stop: int
    ) -> Iterator[tuple[Pool, Iterator[tuple[Indices, int]]]]:
        """Each window of these steps, once it has been fetched, and each of its batches' rows and seed."""
        slots = self._slots_of(rank)[start:stop]
        numbers = self._numbers(slots)
        homes = np.searchsorted(self._firsts, numbers, "right") - 1
        turns = [*np.flatnonzero(np.diff(homes, prepend=-1)).tolist(), len(numbers)]
        base = int(np.random.default_rng(self._seed).integers(1, 2**62))

        def fetch(turn: int) -> tuple[Pool, Batches, list[object]]:
            pool, batches = self._open(int(homes[turn]))
            return pool, batches, pool.hold()

        coming = fetch(0) if slots else None
        for first, end in itertools.pairwise(turns):
            assert coming
            pool, batches, holds = coming
            for hold in holds:
                _native.hold_await(hold)
            coming = fetch(end) if end < len(numbers) else None
            chosen = batches.select(numbers[first:end] - self._firsts[homes[first]])
            seeds = range(base + slots.start, base + slots.stop, slots.step)[first:end]
            yield pool, zip(_rows_of(pool, chosen), seeds, strict=True)

    def rest(self, steps: int) -> list[Window]:
        """The rows that so many steps have not given."""
        is_given = np.zeros(self._firsts[-1], bool)
        for rank in range(self.rule.ranks):
            is_given[self._numbers(self._slots_of(rank)[:steps])] = True
        windows = []
        for number, window in enumerate(self.windows):
            given = np.flatnonzero(is_given[self._firsts[number] : self._firsts[number + 1]])
            if not len(given):
                windows.append(Window(window.row_count, window.pool))
            elif len(given) < self._firsts[number + 1] - self._firsts[number]:
                pool, batches = self._open(number)
                left = np.delete(
                    np.arange(len(pool.rows)), np.concatenate([batches.at(each) for each in given.tolist()])
                )
                windows.append(Window(len(left), functools.partial(_select, window.pool, left)))
        return windows


def _rows_of(pool: Pool, batches: Batches) -> Iterator[Indices]:
    rows, places = pool.rows, batches.places
    return (rows[places[start:stop]] for start, stop in zip(batches.starts, batches.stops, strict=True))


def _select(pool: Callable[[], Pool], places: Indices) -> Pool:
    return pool().select(places)
