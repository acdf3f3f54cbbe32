"""The endless run of rows from which rounds are taken.

Each corpus goes through its keys in one *cycle* after another, and has its share of every stretch of the run.
"""

import dataclasses
import fractions
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .order import Indices, Pool, Window
from .stream import Layout


class Selection(NamedTuple):
    """Some rows of a corpus, as indices into a list of `key_count` keys."""

    rows: Indices
    lengths: NDArray[Any]
    key_count: int
    keys: Callable[[], _native.KeyList]


@dataclasses.dataclass(frozen=True)
class Rows:
    """What the order knows of one corpus. With a layout without keys it has none, and `measure` gives lengths."""

    keys: _native.KeyList
    lengths: NDArray[Any]
    firsts: Indices | None = None  # for each key the index of its first occurrence, if some are repeated
    layout: Layout | None = None  # if it is streamed
    window: int = 0  # in shards
    datasets: Sequence[Dataset] = ()  # whose shards are fetched ahead
    measure: Callable[[_native.KeyList], NDArray[Any]] | None = None
    measured_by: str = ""  # all that `measure` depends on, beside the records

    @property
    def count(self) -> int:
        return int(self.layout.counts.sum()) if self.layout else len(self.lengths)

    def select(self, indices: Indices, has_own_list: bool) -> Selection:
        if self.layout and self.layout.keys is None:
            assert self.measure
            keys, rows = self.layout.keys_around(indices)
            return Selection(rows, self.measure(keys)[rows], len(keys), lambda: keys)
        if not has_own_list:
            return Selection(indices, self.lengths[indices], self.count, lambda: self.keys)
        used, rows = np.unique(indices, return_inverse=True)
        return Selection(
            rows, self.lengths[indices], len(used), functools.partial(some_keys, self.keys, used)
        )


def some_keys(keys: _native.KeyList, indices: Indices) -> _native.KeyList:
    """A few at a time, as there may be millions."""
    pieces = np.array_split(indices, len(indices) // 4096 + 1)
    return _native.KeyList(
        itertools.chain.from_iterable(_native.take_keys((keys,), each)[0] for each in pieces)
    )


def find_repeats(keys: _native.KeyList) -> Indices | None:
    """For `Rows.firsts`."""
    hashes = keys.hashes()
    if np.diff(np.sort(hashes)).all():
        return None
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    result: Indices = firsts[inverse]
    return result


def _spread(indices: Indices, firsts: Indices, generator: np.random.Generator) -> list[Indices]:
    """Into as many pieces as the most frequent key occurs. Each key's occurrences are evenly apart."""
    _, key, counts = np.unique(firsts[indices], return_inverse=True, return_counts=True)
    turn = np.empty(len(indices))
    turn[np.argsort(key, kind="stable")] = np.arange(len(indices)) - np.repeat(
        np.cumsum(counts) - counts, counts
    )
    most = counts.max()
    piece = (turn * most // counts[key] + generator.integers(most, size=len(counts))[key]).astype(
        np.int64
    ) % most
    return np.split(indices[np.argsort(piece, kind="stable")], np.cumsum(np.bincount(piece))[:-1])


class Mix:
    def __init__(
        self,
        corpora: Sequence[Rows],
        weights: Sequence[float] | None,
        seed: int,
        shuffle: bool,
        is_sorted: bool,
    ) -> None:
        """`is_sorted` says that the rows do not keep their order anyway."""
        self.corpora, self.seed, self.shuffle = corpora, seed, shuffle
        self.is_weighted, self._spreads = weights is not None, shuffle or is_sorted
        self._counts = [each.count for each in corpora]
        self._weights = [
            fractions.Fraction(each).limit_denominator(10**12) for each in weights or self._counts
        ]
        self.count = sum(count for count, weight in zip(self._counts, self._weights, strict=True) if weight)
        self.is_streamed = any(each.layout for each in corpora)
        self._shuffled: dict[int, tuple[int, Indices]] = {}  # each local corpus's latest cycle

    def _shares(self, rows: int) -> list[int]:
        """How many of the run's first rows are each corpus's."""
        shares, rest = [], sum(self._weights)
        for weight in self._weights:
            shares.append(math.floor(rows * weight / rest) if weight else 0)
            rows, rest = rows - shares[-1], rest - weight
        return shares

    def windows(self, start: int, stop: int, multiple: int) -> list[Window]:
        """All but the last have a multiple of so many rows, so that their batches are full."""
        size, total = stop - start, sum(self._weights)
        for corpus, count, weight in zip(self.corpora, self._counts, self._weights, strict=True):
            if corpus.layout and weight:
                size = min(
                    size, math.ceil(corpus.window * count * total / weight / len(corpus.layout.counts))
                )
        pieces = -(-(stop - start) // max(size, multiple))
        cuts = {start + (stop - start) * number // pieces // multiple * multiple for number in range(pieces)}
        return [
            Window(last - first, functools.partial(self._pool, first, last))
            for first, last in itertools.pairwise([*sorted(cuts), stop])
        ]

    def _piece(self, number: int, cycle: int, start: int, stop: int) -> list[Indices]:
        """Some rows of one cycle, in pieces that have no key twice."""
        corpus, of_cycle = self.corpora[number], np.random.default_rng([self.seed, 0, number, cycle])
        of_piece = functools.partial(np.random.default_rng, [self.seed, 1, number, cycle, start])
        if corpus.layout:
            indices = corpus.layout.stretch(start, stop, corpus.window, of_cycle if self.shuffle else None)
            indices = of_piece().permutation(indices) if self.shuffle else indices
        elif self.shuffle:
            if self._shuffled.get(number, (None,))[0] != cycle:
                self._shuffled[number] = cycle, of_cycle.permutation(corpus.count)
            indices = self._shuffled[number][1][start:stop]
        else:
            indices = np.arange(start, stop)
        if corpus.firsts is None or not self._spreads:
            return [indices]
        return _spread(indices, corpus.firsts, of_piece())

    def _pieces(self, number: int, start: int, stop: int) -> list[Indices]:
        count = self._counts[number]
        cycles = range(start // count, -(-stop // count)) if stop > start else ()
        return [
            piece
            for cycle in cycles
            for piece in self._piece(
                number, cycle, max(start - cycle * count, 0), min(stop - cycle * count, count)
            )
        ]

    def _pool(self, start: int, stop: int) -> Pool:
        spans = enumerate(zip(self._shares(start), self._shares(stop), strict=True))
        return self.pool_of([self._pieces(number, *span) for number, span in spans], start)

    def pool_of(self, pieces: list[list[Indices]], start: int) -> Pool:
        """Takes each corpus's pieces. A new group begins wherever a piece does."""
        selections, identities, ends, offset = [], [], [], 0
        for corpus, own in zip(self.corpora, pieces, strict=True):
            ends.append(np.cumsum([len(piece) for piece in own], dtype=np.int64))
            indices = _joined(own)
            selections.append(corpus.select(indices, self.is_streamed))
            identity = indices if corpus.firsts is None else corpus.firsts[indices]
            identities.append(identity + offset if offset else identity)
            offset += corpus.count
        offsets = np.cumsum([0, *(each.key_count for each in selections)])
        rows = _joined(
            [each.rows + at if at else each.rows for each, at in zip(selections, offsets, strict=False)]
        )
        lengths = _joined([each.lengths for each in selections]).astype(float, copy=False)
        keys = functools.cache(lambda: tuple(each.keys() for each in selections))
        hold = functools.partial(self._hold, keys)
        if len(selections) == 1:
            return Pool(rows, lengths, identities[0], ends[0], keys, hold)
        times = self._times([len(each.rows) for each in selections], start)
        breaks = _joined([own[at[:-1]] for own, at in zip(times, ends, strict=True)])
        joined = _joined(times)
        order = np.argsort(joined, kind="stable")
        group_ends = np.append(np.unique(np.searchsorted(joined[order], breaks)), len(order))
        return Pool(rows[order], lengths[order], _joined(identities)[order], group_ends, keys, hold)

    def _times(self, counts: list[int], start: int) -> list[NDArray[np.float64]]:
        """When each corpus's rows are due. They are spread evenly, unless the keys are to keep their order."""
        if not self.shuffle and not self.is_weighted:
            return [number + np.arange(count) / max(count, 1) for number, count in enumerate(counts)]
        generator = np.random.default_rng([self.seed, 2, start])
        return [
            (np.arange(count) + (generator.random(count) if self.shuffle else 0.5)) / max(count, 1)
            for count in counts
        ]

    def _hold(self, keys: Callable[[], tuple[_native.KeyList, ...]]) -> list[object]:
        return [
            _native.hold_open(dataset, keys()[number])
            for number, corpus in enumerate(self.corpora)
            for dataset in corpus.datasets
        ]

    def digests(self) -> tuple[str, str]:
        """Of the rows, and of their lengths."""
        facts: list[Any] = [
            self.shuffle,
            self.is_weighted and [str(each / sum(self._weights)) for each in self._weights],
        ]
        for each in self.corpora:
            facts += [each.keys.digest(), each.layout and each.layout.digest, each.window]
            facts += [each.firsts is not None and self._spreads]
        lengths = b"".join(
            _native.digest(each.lengths.astype(np.float32)) + each.measured_by.encode()
            for each in self.corpora
        )
        return _native.digest(repr(facts).encode()).hex(), _native.digest(lengths).hex()


def _joined(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.zeros(0, np.int64)])
