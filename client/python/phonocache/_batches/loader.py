"""Epochs of padded batches, as NumPy arrays."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import ARRAY, restore_array
from .._dataset import Dataset
from .._errors import InvalidValueError, MissingError
from .._hooks import log
from .fields import Field, columns_of, explain_emptiness
from .order import Indices, Order, check_lengths, check_limits, check_ranks

Batch = dict[str, Any]

# A cold disk is told of this many batches more than the threads are making.
_QUEUED = 8


@dataclasses.dataclass
class _Position:
    epoch: int = 0
    runs: list[list[int]] = dataclasses.field(default_factory=list)  # each one's ranks, and its steps so far
    is_begun: bool = False  # by a pass of this process, so the next pass is the next epoch
    is_chosen: bool = False  # by set_epoch, so the next pass is this epoch even if nothing of it is left


class Loader:
    """Gives a dict for each batch: every field padded, its lengths under NAME_lengths, and the "keys".

    Threads read and check the records ahead of the loop. A batch has up to `batch_size` keys, and up to `max_tokens`
    steps once padded. `bucket_by` names the field by whose lengths similar keys are put together; `lengths` stands in
    for those. Each pass is the next epoch, and all ranks get the same number of batches.
    """

    __module__ = "phonocache"

    def __init__(
        self,
        fields: Mapping[str, Dataset | Field],
        keys: Iterable[str] | None = None,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        bucket_by: str | None = None,
        lengths: Sequence[float] | Mapping[str, float] | NDArray[Any] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        threads: int = 2,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        if isinstance(keys, str | bytes | int):
            raise InvalidValueError(
                f"keys is {keys!r}, one text or number; give a list of keys, and batch_size= by name"
            )
        check_limits(batch_size, max_tokens)
        self._columns = columns_of(fields)
        if bucket_by is not None and bucket_by not in fields:
            raise InvalidValueError(
                f"bucket_by is {bucket_by!r}, but the fields are {', '.join(map(repr, fields))}"
            )
        if not 0 <= threads <= 256 or seed is None or seed < 0:
            raise InvalidValueError("threads has to be from 0 to 256, and seed a number of 0 or more")
        self._threads, self._num_replicas, self._rank = threads, num_replicas, rank
        if num_replicas is not None and rank is not None:
            check_ranks(num_replicas, rank)
        # A set's order differs between ranks.
        keys = sorted(keys) if isinstance(keys, set | frozenset) else keys
        self._keys = _native.KeyList(self._columns[0].dataset if keys is None else keys)
        if keys is None and not len(self._keys):
            raise MissingError(
                f"dataset {self._columns[0].dataset.name!r} has no keys"
                + explain_emptiness(self._columns[0].dataset)
            )
        surveyed = self._survey(bucket_by, lengths is None and bool(bucket_by or max_tokens))
        if isinstance(lengths, Mapping):
            lengths = np.fromiter((lengths[self._keys[index]] for index in range(len(self._keys))), float)
        elif lengths is not None and keys is None:
            raise InvalidValueError(
                "a list of lengths needs the keys in the same order; or give a dict by key"
            )
        known = surveyed if lengths is None else np.asarray(lengths, float)
        check_lengths(known, self._keys, max_tokens)
        self._order = Order(known, bucket_by is not None, batch_size, max_tokens, shuffle, drop_last, seed)
        self._position = _Position()
        self._idle: dict[int, _native.Reader] = {}  # by process; it keeps its buffers between epochs

    def _survey(self, bucket_by: str | None, needs_lengths: bool) -> NDArray[np.int32]:
        """Without `bucket_by`, max_tokens holds for each field whose length varies."""
        longest = np.zeros(len(self._keys), np.int32)
        fixed = 0
        for column in self._columns if len(self._keys) else ():
            counts = needs_lengths and bucket_by in (None, column.name)
            lengths = column.survey(self._keys, counts)
            if counts and bucket_by and not lengths.any():
                raise InvalidValueError(
                    f"bucket_by is {bucket_by!r}, whose values have no length; give lengths="
                )
            if counts and lengths.min() < lengths.max():
                np.maximum(longest, lengths, out=longest)
            fixed = max(fixed, lengths[0] * counts)
        return longest if longest.any() else longest + np.int32(fixed)

    def _ranks(self) -> tuple[int, int]:
        """Asked at each pass, as a trainer may start its processes after the loader is made."""
        ranks, rank = self._default_ranks()
        ranks, rank = (
            ranks if self._num_replicas is None else self._num_replicas,
            rank if self._rank is None else self._rank,
        )
        check_ranks(ranks, rank)
        return ranks, rank

    def _default_ranks(self) -> tuple[int, int]:
        if (self._num_replicas or 1) > 1 and self._rank is None:
            raise InvalidValueError("num_replicas needs a rank")
        return 1, 0

    def __len__(self) -> int:
        """The batches of a whole epoch, for each rank."""
        position, (ranks, _) = self._position, self._ranks()
        whole = self._order.step_count(ranks)
        if position.is_begun or not position.runs or self._is_over():
            return whole
        # A trainer that resumes counts on from its earlier steps, which may have been smaller ones.
        left = len(self._order.steps(position.epoch, position.runs, ranks))
        return max(whole, left and left + sum(done for _, done in position.runs))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. After `load_state_dict`, the same epoch goes on where it was."""
        if epoch != self._position.epoch or self._position.is_begun:
            self._move_to(int(epoch))
        self._position.is_chosen = True

    def _move_to(self, epoch: int) -> _Position:
        old = self._position
        if len(old.runs) > 1 and (left := len(self._order.steps(old.epoch, old.runs, old.runs[-1][0]))):
            log(
                f"epoch {old.epoch} was resumed on another number of ranks, and ends with {left} steps of its keys "
                "unseen; a trainer that counts steps, as Lightning does, needs the same ranks for a whole epoch"
            )
        self._position = _Position(epoch)
        return self._position

    def _identity(self) -> str:
        order = self._order
        options = [order.is_bucketed, order.batch_size, order.max_tokens, order.shuffle, order.drop_last]
        text = repr([option and int(option) for option in options]).encode()
        return _native.digest(
            text + self._keys.digest() + _native.digest(order.lengths.astype(np.float32))
        ).hex()

    def _is_over(self) -> bool:
        epoch, runs = self._position.epoch, self._position.runs
        return bool(runs) and not len(self._order.steps(epoch, runs, runs[-1][0]))

    def state_dict(self) -> dict[str, Any]:
        """Plain data, the same on every rank, that says which batches the loop has been given."""
        runs = [run.copy() for run in self._position.runs]
        return {
            "epoch": self._position.epoch,
            "runs": runs,
            "is_over": self._is_over(),
            "seed": int(self._order.seed),
            "order": self._identity(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, on any number of ranks."""
        if "runs" not in state:
            raise InvalidValueError("this is no state of a loader; pass what its state_dict() gave")
        is_other = state["order"] != self._identity()
        if is_other and state["is_over"]:
            state = {**state, "epoch": state["epoch"] + 1, "runs": []}
        if is_other and state["runs"]:
            raise InvalidValueError(
                "this state is of a loader with other keys, lengths or batch options, so it cannot be told what "
                f"is left of epoch {state['epoch']}; to begin an epoch afresh, call set_epoch instead"
            )
        self._order = dataclasses.replace(self._order, seed=state["seed"])
        self._position = _Position(state["epoch"], [list(run) for run in state["runs"]])

    def _begin_pass(self) -> Iterator[tuple[Indices, list[int]]]:
        """Each of this rank's batches, with the run whose steps are to be counted."""
        position, (ranks, rank) = self._position, self._ranks()
        if not self._order.step_count(ranks):
            log(
                f"an epoch has no batch: {len(self._keys)} keys are too few for {ranks} ranks"
                + " with drop_last" * self._order.drop_last
            )
        if position.is_begun or (self._is_over() and not position.is_chosen):
            position = self._move_to(position.epoch + 1)
        position.is_begun = True
        if not position.runs or position.runs[-1][0] != ranks:
            position.runs.append([ranks, 0])
        *past, run = position.runs
        batches = self._order.draw_evenly(self._order.generator(position.epoch))
        numbers = self._order.steps(position.epoch, past, ranks)[run[1] :, rank]
        return ((batches.at(number), run) for number in numbers)

    def __iter__(self) -> Iterator[Batch]:
        for batch, run in self._read(self._begin_pass()):
            run[1] += 1
            yield batch
            del batch

    def _read(self, wanted: Iterator[tuple[Indices, Any]]) -> Iterator[tuple[Batch, Any]]:
        queued: collections.deque[tuple[Indices, Any, tuple[Any, ...]]] = collections.deque()
        computes = tuple(column.compute for column in self._columns)
        reader, process = None, 0
        while True:
            if process != os.getpid():
                # The threads have not come along into a forked child.
                wanted = itertools.chain([(indices, tag) for indices, tag, _ in queued], wanted)
                queued.clear()
                reader = self._idle.pop(process := os.getpid(), None) or self._new_reader()
            assert reader
            for indices, tag in itertools.islice(wanted, self._threads + _QUEUED - len(queued)):
                queued.append((indices, tag, rooms := self._rooms(len(indices))))
                reader.submit(indices, tuple(room if room is None else np.asarray(room) for room in rooms))
            if not queued:
                return
            columns = reader.next(computes)
            indices, tag, rooms = queued.popleft()
            # Now, as a trainer that counts its steps never asks for more.
            if not queued:
                self._idle[process] = reader
            yield self._batch(indices, columns, rooms), tag

    def _new_reader(self) -> _native.Reader:
        fields = tuple(column.native() for column in self._columns)
        return _native.Reader(
            fields, tuple(bool(column.compute) for column in self._columns), self._keys, self._threads
        )

    def _rooms(self, size: int) -> tuple[Any, ...]:
        """Memory for each field of a batch of so many keys, or None for the reader's own."""
        return (None,) * len(self._columns)

    def _array(
        self, array: NDArray[Any], is_bfloat16: bool = False, room: Any = None, number: int | None = None
    ) -> Any:
        return restore_array(array, ARRAY, is_bfloat16)

    def _batch(self, indices: Indices, columns: list[Any], rooms: tuple[Any, ...]) -> Batch:
        batch: Batch = {}
        for number, (column, read) in enumerate(zip(self._columns, columns, strict=True)):
            if isinstance(read, list):
                batch[column.name] = read
                continue
            array, is_bfloat16, lengths = read
            batch[column.name] = self._array(array, is_bfloat16, rooms[number], number)
            if lengths is not None:
                batch[f"{column.name}_lengths"] = self._array(lengths)
        columns.clear()
        batch["keys"] = list(map(self._keys.__getitem__, indices.tolist()))
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}
