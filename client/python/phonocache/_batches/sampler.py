"""A batch sampler for torch's DataLoader, and its dealings with the trainers that wrap or rebuild one."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch.utils.data

from .. import _native
from .._dataset import Dataset
from . import trainers
from .epochs import Epochs, Place, refusal
from .mixing import Mix, Rows, find_repeats
from .options import limits_of
from .order import Rule
from .ranks import Ranks
from .same_rows import SameRows
from .source import check_lengths

_KEYS_AT_ONCE = 4096


def _stored_lengths(cached: Dataset, keys: list[str], field: str | int | None, axis: int) -> list[int]:
    shapes: list[tuple[int, ...]] = []
    alike: dict[tuple[int, ...], tuple[int, ...]] = {}  # so that each shape is in memory once
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        found = cached.shapes(keys[start : start + _KEYS_AT_ONCE], field=field)
        shapes += (alike.setdefault(shape, shape) for shape in found)
    if axis == 0:
        axis = next((at for at, sizes in enumerate(zip(*alike, strict=False)) if len({*sizes}) > 1), 0)
    return [shape[axis] for shape in shapes]


class BucketBatchSampler(torch.utils.data.Sampler[list[int]]):
    """Batches of indices into `keys`, of similar length, for one rank. Use it as a DataLoader's `batch_sampler`.

    A batch has up to `batch_size` items, and up to `max_tokens` steps once padded. The lengths are those of the
    stored arrays along `axis`, where 0 means the first that varies, or `lengths`. All ranks get the same number of
    batches, and at each step batches of similar length; a few batches are split for that, or with `drop_last` left
    out. Call `set_epoch` before each epoch, unless Lightning, accelerate or Hugging Face's Trainer runs the loop.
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
        process_group: Any = None,
        sampler: Any = None,
    ) -> None:
        # Under DDP, Lightning makes it again from the arguments that are saved below, with a DistributedSampler.
        if process_group is None and hasattr(sampler, "num_replicas"):
            num_replicas, rank = sampler.num_replicas, sampler.rank
        self._ranks = Ranks(num_replicas, rank, process_group)
        limits_of(batch_size, max_tokens)
        keys = list(keys)
        self._keys = _native.KeyList(map(str, keys))
        self.lengths = (
            _stored_lengths(cached, keys, field, axis)
            if lengths is None
            else np.asarray(list(lengths)).tolist()
        )
        check_lengths(np.array(self.lengths), keys, max_tokens)
        self._batch_size, self.max_tokens = batch_size, max_tokens
        self.shuffle, self.drop_last, self.seed = shuffle, drop_last, seed
        rows = self._keys.digest(), _native.digest(np.array(self.lengths, float)), bool(shuffle) and int(seed)
        kind = batch_size, max_tokens, shuffle, drop_last
        self._same_rows = SameRows(kind, rows, "keys, orders of keys, lengths or seeds")
        self._place, self._is_resumed = Place(), False  # where the epoch has begun
        self._next_pass = self._place  # Those after the first of a resumed epoch give all of it.
        self._made: tuple[object, Epochs] | None = None
        self._lightning_base = 0  # its count of all steps when the epoch was chosen
        self._has_met_lightning = False
        options = {"max_tokens": max_tokens, "shuffle": shuffle, "drop_last": drop_last, "seed": seed}
        saved = {
            "args": (cached, self._keys, batch_size),
            "arg_names": ("cached", "keys", "batch_size"),
            "kwargs": {**options, "lengths": self.lengths, "process_group": process_group},
            "default_kwargs": {"sampler": None},
        }
        vars(self).update({f"__pl_saved_{name}": value for name, value in saved.items()})

    @property
    def num_replicas(self) -> int:
        return self._ranks.find()[0]

    @num_replicas.setter
    def num_replicas(self, number: int) -> None:
        self._ranks.count = number

    @property
    def rank(self) -> int:
        return self._ranks.find()[1]

    @rank.setter
    def rank(self, number: int) -> None:
        self._ranks.rank = number

    @property
    def batch_size(self) -> int | None:
        """None for accelerate, which would drop short batches. Only its asking shows that it is wrapping this."""
        if ranks := trainers.supply_accelerates_shard(_AllRanks(self), self.sampler):
            self._ranks = Ranks(*ranks)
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

    def _current_rule(self) -> Rule:
        limits = limits_of(self._batch_size, self.max_tokens)
        return Rule(self.num_replicas, *limits, True, False, bool(self.shuffle), bool(self.drop_last), True)

    @property
    def _epochs(self) -> Epochs:
        options = int(self.seed), bool(self.shuffle)
        if not self._made or self._made[0] != options:
            rows = Rows(self._keys, np.array(self.lengths, float), find_repeats(self._keys))
            self._made = options, Epochs(Mix([rows], None, *options, True), None)
        return self._made[1]

    def _entered(self) -> Place:
        return self._epochs.enter(self._place, self._current_rule())

    def _steps_left(self) -> int:
        place = self._entered()
        return place.steps - place.step

    def _state(self) -> dict[str, Any]:
        """By Lightning's count, as a DataLoader's workers run ahead of it."""
        counts = trainers.counts_of_saving_lightning()
        given = counts.total.processed - self._lightning_base if counts else 0
        place = self._entered().after(min(max(given, 0), self._steps_left()))
        keys, lengths = self._epochs.digests
        return {**place.as_state(), "seed": int(self.seed), "keys": keys, "lengths": lengths}

    def _load_state(self, state: Mapping[str, Any]) -> None:
        place, self.seed = Place.of_state(state), state["seed"]
        if not place.is_over and (difference := self._epochs.difference(state)):
            raise refusal(difference, place.epoch)
        self._place, self._is_resumed = place.without_round() if place.is_over else place, True

    def _resumed_place(self) -> Place | None:
        return self._place if self._is_resumed else None

    def _choose_epoch(self, epoch: int) -> None:
        if not self._is_resumed or epoch != self._place.epoch:
            self._place = Place(int(epoch))
        self._is_resumed, self._next_pass = False, self._place

    def _order_facts(self) -> dict[str, Any]:
        return {**self._current_rule()._asdict(), "seed": int(self.seed), "keys": list(self._epochs.digests)}

    def _lend_state_to_lightning(self) -> None:
        """It saves and loads the state of a DataLoader that has these two methods."""
        loop, loader = trainers.lightning_loop(self, "setup_data")
        if loop and not hasattr(type(loader), "state_dict"):
            loader.state_dict, loader.load_state_dict = self._state, self._load_state
            self._has_met_lightning = False

    def set_epoch(self, epoch: int) -> None:
        """Draw this epoch's batches. Every rank must give the same number."""
        loop, loader = trainers.lightning_loop(self, "on_advance_start")
        if loop is None or "state_dict" not in vars(loader):
            self._choose_epoch(epoch)
            trainers.check_hugging_face(self)
            return
        trainers.choose_lightnings_epoch(loop, self, epoch)
        self._lightning_base = loop.epoch_loop.batch_progress.total.processed
        # It has begun to iterate before it said which epoch it resumes.
        if not self._has_met_lightning and (epoch or loop.restarting):
            iter(loop._data_fetcher)
        self._has_met_lightning = True

    def _begin_pass(self) -> Place:
        place, self._next_pass = self._next_pass, Place(self._place.epoch)
        return self._epochs.enter(place, self._current_rule())

    def _of_rank(self, rank: int, place: Place | None = None) -> Iterator[list[int]]:
        with self._same_rows.during_pass(self._ranks) as check:
            for _, tasks in self._epochs.tasks(place or self._begin_pass(), rank):
                for task in tasks:
                    yield task.rows.tolist()
                    check()

    def _steps(self) -> Iterator[tuple[list[int], ...]]:
        """For each step, every rank's batch."""
        place = self._begin_pass()
        return zip(*(self._of_rank(rank, place) for rank in range(self.num_replicas)), strict=True)

    def __iter__(self) -> Iterator[list[int]]:
        trainers.prepare_hugging_face_evaluation()
        return self._dispatched() if trainers.is_accelerate_dispatching(6) else self._of_rank(self.rank)

    def _dispatched(self) -> Iterator[list[int]]:
        """accelerate joins a step's batches, cuts them into equal parts, and would drop what is left over."""
        for step in self._steps():
            items = [index for batch in step for index in batch]
            yield from step[:-1]
            yield step[-1] + items[: -len(items) % len(step)]

    def _step_count(self) -> int:
        return self._epochs.length(self._current_rule())

    def __len__(self) -> int:
        self._lend_state_to_lightning()
        return len(_AllRanks(self)) if trainers.is_accelerate_dispatching(3) else self._step_count()


class _TrainersHandle:
    def __init__(self, whole: BucketBatchSampler) -> None:
        self.whole = whole

    def set_epoch(self, epoch: int) -> None:
        self.whole.set_epoch(epoch)


class _AllRanks(_TrainersHandle):
    def __iter__(self) -> Iterator[list[int]]:
        trainers.prepare_hugging_face_evaluation()
        return (batch for step in self.whole._steps() for batch in step)

    def __len__(self) -> int:
        return self.whole._step_count() * self.whole.num_replicas
