"""Which keys make a batch, and which batches a step. A key is its index, and all is drawn from the seed."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidValueError

Indices = NDArray[np.int64]

# Lengths are blurred by this much before they are sorted, so that batches differ between epochs.
_JITTER = 0.05
_JITTERED_ATTEMPTS = 4


class Batches(NamedTuple):
    order: Indices
    bounds: Indices  # where in `order` each begins, and the last ends

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def at(self, number: int) -> Indices:
        return self.order[self.bounds[number] : self.bounds[number + 1]]

    def split_into(self, size: int) -> "Batches":
        """Halves the largest."""
        bounds = self.bounds
        while (lacking := size + 1 - len(bounds)) > 0:
            largest = np.argsort(-np.diff(bounds), kind="stable")[:lacking]
            bounds = np.union1d(bounds, (bounds[largest] + bounds[largest + 1]) // 2)
        return Batches(self.order, bounds)


def check_ranks(num_replicas: int, rank: int) -> None:
    if not 0 <= rank < num_replicas:
        raise InvalidValueError(f"rank {rank} is not one of {num_replicas} replicas")


def check_limits(batch_size: int | None, max_tokens: int | None) -> None:
    if min((limit for limit in (batch_size, max_tokens) if limit is not None), default=0) < 1:
        raise InvalidValueError("give a positive batch_size, max_tokens or both")


def check_lengths(lengths: NDArray[Any], keys: Any, max_tokens: int | None) -> None:
    if lengths.shape != (len(keys),) or not (lengths >= 0).all():
        raise InvalidValueError(f"lengths needs a number of 0 or more for each of the {len(keys)} keys")
    if max_tokens and (longest := lengths.max(initial=0)) > max_tokens:
        key = keys[int(lengths.argmax())]
        raise InvalidValueError(f"key {key!r} has length {longest}; raise max_tokens, or leave the key out")


@dataclasses.dataclass
class Order:
    lengths: NDArray[Any]
    is_bucketed: bool
    batch_size: int | None
    max_tokens: int | None
    shuffle: bool
    drop_last: bool
    seed: int

    def generator(self, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *numbers])

    def draw(self, generator: np.random.Generator, attempt: int = 0) -> Batches:
        """Each later attempt is nearer to being sorted, and so needs fewer batches."""
        kept = np.arange(len(self.lengths))
        surplus = (
            len(kept) % self.batch_size
            if self.drop_last and self.batch_size and not self.max_tokens
            else None
        )
        if not self.is_bucketed:
            kept = (generator.permutation(kept) if self.shuffle else kept)[: len(kept) - (surplus or 0)]
            windows = np.arange(len(kept)) // 4**attempt
            return self.cut(kept[np.lexsort((self.lengths[kept], windows))] if attempt else kept)
        if surplus is not None:
            # At random, or the longest utterances would never be seen.
            kept = np.sort(generator.permutation(kept)[surplus:])
        if attempt:
            kept = generator.permutation(kept)
        lengths = self.lengths[kept].astype(float)
        if self.shuffle and attempt < _JITTERED_ATTEMPTS:
            lengths *= generator.uniform(1 - _JITTER / 2**attempt, 1 + _JITTER / 2**attempt, len(lengths))
        return self.cut(kept[np.argsort(lengths, kind="stable")])

    def cut(self, order: Indices) -> Batches:
        most = self.batch_size or len(order)
        if not self.max_tokens:
            return Batches(order, np.append(np.arange(0, len(order), most), len(order)))
        lengths, bounds = self.lengths[order], [0]
        while (start := bounds[-1]) < len(order):
            window = lengths[
                start : start + min(most, int(self.max_tokens / (float(lengths[start]) or 1e-9)) + 1)
            ]
            steps = np.maximum.accumulate(window) * np.arange(1, len(window) + 1)
            bounds.append(start + max(int(np.searchsorted(steps, self.max_tokens, side="right")), 1))
        return Batches(order, np.array(bounds))

    @functools.cached_property
    def size(self) -> int:
        """The batches of every epoch. Trainers ask once, and would cut a longer epoch short."""
        size = self.draw(self.generator(0)).size
        # With a little to spare, a shuffled epoch rarely needs a second attempt.
        is_loose = self.max_tokens and self.shuffle and not self.is_bucketed
        return min(size + size // 50 + 1, len(self.lengths)) if is_loose else size

    def draw_evenly(self, generator: np.random.Generator) -> Batches:
        if not self.max_tokens:
            return self.draw(generator)
        attempts = (self.draw(generator, attempt) for attempt in itertools.count())
        return next(batches for batches in attempts if batches.size <= self.size).split_into(self.size)

    def step_count(self, ranks: int) -> int:
        return self.size // ranks if self.drop_last else -(-self.size // ranks)

    def steps(self, epoch: int, past: Iterable[Sequence[int]], ranks: int) -> Indices:
        """A row of batch numbers for each step. `past` has the ranks and the steps of the epoch's earlier runs."""
        left, run = np.arange(self.size), 1
        for earlier_ranks, done in past:
            left = np.setdiff1d(left, self.deal(left, earlier_ranks, self.generator(epoch, run))[:done])
            run += 1
        return self.deal(left, ranks, self.generator(epoch, run))

    def deal(self, numbers: Indices, ranks: int, generator: np.random.Generator) -> Indices:
        """Neighbours make a step, as they are of similar length. Repeats fill up the last."""
        places = generator.permutation(len(numbers)) if self.shuffle else np.arange(len(numbers))
        whole = len(numbers) - len(numbers) % ranks
        steps = numbers[np.sort(places[:whole])].reshape(-1, ranks)
        steps = generator.permutation(steps) if self.shuffle else steps
        if self.drop_last or whole == len(numbers):
            return steps
        return np.vstack([steps, np.resize(numbers[np.roll(places, -whole)], ranks)])
