"""A batch sampler for torch's DataLoader, and its dealings with the trainers that wrap or rebuild one."""

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch.utils.data

from .._dataset import Dataset
from .._hooks import log
from .order import Order, check_lengths, check_limits, check_ranks
from .torch_loader import distributed_ranks

_KEYS_AT_ONCE = 4096


def _calling_accelerate(kind: str, depth: int) -> Any:
    """The object of that class which is among the nearest callers, or None. Its truth would be its length."""
    frame: Any = sys._getframe(2)
    for _ in range(depth):
        if frame and frame.f_globals.get("__name__") == "accelerate.data_loader":
            caller = frame.f_locals.get("self")
            if type(caller).__name__ == kind:
                return caller
        frame = frame and frame.f_back
    return None


def _stored_lengths(cached: Dataset, keys: list[str], field: str | int | None, axis: int) -> list[int]:
    lengths: list[int] = []
    first, varying = None, None
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        for shape in cached.shapes(keys[start : start + _KEYS_AT_ONCE], field=field):
            lengths.append(shape[axis])
            first = first or shape
            if varying is None and shape != first:
                varying = next(
                    (i for i, pair in enumerate(zip(first, shape, strict=False)) if pair[0] != pair[1]), None
                )
    if varying is not None and min(lengths) == max(lengths):
        log(
            f"dataset {cached.name!r}: axis {axis} has the length {lengths[0]} in every array, while axis {varying} "
            f"varies, so batches are neither bucketed nor limited by their real lengths; pass axis={varying}"
        )
    return lengths


class BucketBatchSampler(torch.utils.data.Sampler[list[int]]):
    """Batches of indices into `keys`, of similar length, for one rank. Use it as a DataLoader's `batch_sampler`.

    A batch has up to `batch_size` items, and up to `max_tokens` steps once padded. The lengths are those of the
    stored arrays along `axis`, or `lengths`. All ranks get the same number of batches, and at each step batches of
    similar length; a few batches are repeated for that, or with `drop_last` left out. Call `set_epoch` before each
    epoch, unless Lightning, accelerate or Hugging Face's Trainer runs the loop.
    """

    __module__ = "phonocache.torch"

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
        lengths: Iterable[int] | None = None,
        sampler: Any = None,
    ) -> None:
        # Under DDP, Lightning makes it again from the arguments that are saved below, with a DistributedSampler.
        if sampler is not None and hasattr(sampler, "num_replicas"):
            num_replicas, rank = sampler.num_replicas, sampler.rank
        self._num_replicas, self._rank = num_replicas, rank
        check_ranks(self.num_replicas, self.rank)
        check_limits(batch_size, max_tokens)
        keys = list(keys)
        self.lengths = (
            _stored_lengths(cached, keys, field, axis)
            if lengths is None
            else np.asarray(list(lengths)).tolist()
        )
        check_lengths(np.array(self.lengths), keys, max_tokens)
        self._batch_size, self.max_tokens = batch_size, max_tokens
        self.shuffle, self.drop_last, self.seed = shuffle, drop_last, seed
        self._is_driven = False  # by a trainer, which needs epochs of one length
        self.set_epoch(0)
        options = {"max_tokens": max_tokens, "shuffle": shuffle, "drop_last": drop_last, "seed": seed}
        saved = {
            "args": (cached, range(len(keys)), batch_size),
            "arg_names": ("cached", "keys", "batch_size"),
            "kwargs": {**options, "lengths": self.lengths},
            "default_kwargs": {"sampler": None},
        }
        vars(self).update({f"__pl_saved_{name}": value for name, value in saved.items()})

    @property
    def num_replicas(self) -> int:
        return (distributed_ranks() or (1, 0))[0] if self._num_replicas is None else self._num_replicas

    @num_replicas.setter
    def num_replicas(self, number: int) -> None:
        self._num_replicas = number

    @property
    def rank(self) -> int:
        return (distributed_ranks() or (1, 0))[1] if self._rank is None else self._rank

    @rank.setter
    def rank(self, number: int) -> None:
        self._rank = number

    @property
    def batch_size(self) -> int | None:
        # accelerate asks this as it wraps a sampler. It divides the batches itself, and would drop short ones.
        if (shard := _calling_accelerate("BatchSamplerShard", 1)) is not None:
            self._num_replicas, self._rank = shard.num_processes, shard.process_index
            shard.batch_sampler, shard.sampler = _AllRanks(self), self.sampler
            return None
        return self._batch_size

    @batch_size.setter
    def batch_size(self, size: int | None) -> None:
        self._batch_size = size

    @functools.cached_property
    def sampler(self) -> "_TrainersHandle":
        """Where Lightning and accelerate call `set_epoch`."""
        return _TrainersHandle(self)

    @functools.cached_property
    def batch_sampler(self) -> "_TrainersHandle":
        """And where Hugging Face's Trainer does."""
        return _TrainersHandle(self)

    def set_epoch(self, epoch: int) -> None:
        """Draw this epoch's batches. Every rank must give the same number."""
        # As it resumes, Hugging Face's Trainer has a wrapper more, and so comes here instead of to the handle.
        if sys._getframe(1).f_globals.get("__name__") == "transformers.trainer":
            self._is_driven = True
        self._epoch = epoch
        self._drawn: tuple[int, list[list[list[int]]]] | None = None

    def _steps(self) -> list[list[list[int]]]:
        """For each step, every rank's batch."""
        ranks = self.num_replicas
        if self._drawn and self._drawn[0] == ranks:
            return self._drawn[1]
        order = Order(
            np.array(self.lengths),
            True,
            self._batch_size,
            self.max_tokens,
            self.shuffle,
            self.drop_last,
            self.seed,
        )
        generator = order.generator(self._epoch)
        drawn = order.draw_evenly(generator) if self._is_driven else order.draw(generator)
        batches = [drawn.at(number).tolist() for number in range(drawn.size)]
        surplus = len(batches) % ranks
        if self.drop_last:
            # At random, or the longest utterances would never be seen.
            for _ in range(surplus):
                del batches[generator.integers(len(batches))]
        elif surplus:
            batches[:0] = (batches[i % len(batches)] for i in range(ranks - surplus))
        steps = [batches[start : start + ranks] for start in range(0, len(batches), ranks)]
        self._drawn = ranks, [steps[i] for i in generator.permutation(len(steps))] if self.shuffle else steps
        return self._drawn[1]

    def __iter__(self) -> Iterator[list[int]]:
        # With dispatch_batches, accelerate's first process loads for all.
        if _calling_accelerate("DataLoaderDispatcher", 6) is not None:
            return self._dispatched()
        return self._of_this_rank(self._steps())

    def _of_this_rank(self, steps: list[list[list[int]]]) -> Iterator[list[int]]:
        # Lightning makes its first iterator before it says which epoch it resumes.
        for step in self._steps() if self._is_driven else steps:
            yield step[self.rank].copy()

    def _dispatched(self) -> Iterator[list[int]]:
        """accelerate joins a step's batches, cuts them into equal parts, and would drop what is left over."""
        for step in self._steps():
            items = [index for batch in step for index in batch]
            yield from (batch.copy() for batch in step[:-1])
            yield step[-1] + items[: -len(items) % len(step)]

    def __len__(self) -> int:
        is_dispatched = _calling_accelerate("DataLoaderDispatcher", 3) is not None
        return len(_AllRanks(self) if is_dispatched else self._steps())


class _TrainersHandle:
    def __init__(self, whole: BucketBatchSampler) -> None:
        self.whole = whole

    def set_epoch(self, epoch: int) -> None:
        self.whole._is_driven = True
        self.whole.set_epoch(epoch)


class _AllRanks(_TrainersHandle):
    def __iter__(self) -> Iterator[list[int]]:
        return (batch.copy() for step in self.whole._steps() for batch in step)

    def __len__(self) -> int:
        return len(self.whole._steps()) * self.whole.num_replicas
