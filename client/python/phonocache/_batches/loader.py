"""Epochs of padded batches, as NumPy arrays."""

import collections
import contextlib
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
from .._errors import CorruptError, DeniedError, InvalidValueError, MissingError, StaleError, UnavailableError
from .._follow import tracing
from .._follow.lineage import note_read
from .._hooks import log
from .fields import BatchWithoutLengths, Column, Field, columns_of, explain_emptiness, giver_of_keys
from .order import Indices, Order, check_lengths, check_limits, check_ranks
from .stream import WINDOW, Layout, Stream

Batch = dict[str, Any]

# A cold disk is told of this many batches more than the threads are making.
_QUEUED = 8
# Of a dataset that is streamed, so many rows are checked.
_SAMPLED_ROWS = 64


@dataclasses.dataclass
class _Position:
    epoch: int = 0
    runs: list[list[int]] = dataclasses.field(default_factory=list)  # each one's ranks, and its steps so far
    is_begun: bool = False  # by a pass of this process, so the next pass is the next epoch
    is_chosen: bool = False  # by set_epoch, so the next pass is this epoch even if nothing of it is left


@contextlib.contextmanager
def _one_look_at_the_remote() -> Iterator[None]:
    was = _native.remote_look_once(True)
    try:
        yield
    finally:
        _native.remote_look_once(was)


class Loader:
    """Gives a dict for each batch: every field padded, its lengths under NAME_lengths, and the "keys".

    Threads read and check the records ahead of the loop. A batch has up to `batch_size` keys, and up to `max_tokens`
    steps once padded. `bucket_by` names the field by whose lengths similar keys are put together; `lengths` stands in
    for those. Each pass is the next epoch, and all ranks get the same number of batches.

    A remote's dataset of more than 10 shards is streamed: each rank reads shards of its own, `window` at a time, and
    shuffles and buckets among those. `stream` turns that on or off.
    """

    __module__ = "phonocache"

    @_one_look_at_the_remote()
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
        stream: bool | None = None,
        window: int | None = None,
    ) -> None:
        if isinstance(keys, str | bytes | int):
            raise InvalidValueError(
                f"keys is {keys!r}, one text or number; give a list of keys, and batch_size= by name"
            )
        check_limits(batch_size, max_tokens)
        self._columns, self._lists_keys = columns_of(fields), keys is None
        self._giver = giver_of_keys(fields)
        self._note_reads()
        if bucket_by is not None and bucket_by not in fields:
            raise InvalidValueError(
                f"bucket_by is {bucket_by!r}, but the fields are {', '.join(map(repr, fields))}"
            )
        if not 0 <= threads <= 256 or seed is None or seed < 0:
            raise InvalidValueError("threads has to be from 0 to 256, and seed a number of 0 or more")
        self._threads, self._num_replicas, self._rank = threads, num_replicas, rank
        if num_replicas is not None and rank is not None:
            check_ranks(num_replicas, rank)
        if window is not None and window < 1:
            raise InvalidValueError(f"window is a number of shards, and cannot be {window}")
        self._bucket_by, self._window = bucket_by, window
        self._position = _Position()
        self._idle: dict[int, _native.Reader] = {}  # by process; it keeps its buffers between epochs
        self._must_agree = any(column.dataset.cache.remote for column in self._columns)
        self._agreed_ranks = 0
        self._own: tuple[Order, _native.KeyList] | None = None  # while it finishes an epoch in another order
        datasets = list({column.dataset: None for column in self._columns})
        layouts = []
        # The reads will tell, if they need a remote that is down.
        with contextlib.suppress(*() if stream else (UnavailableError, DeniedError)):
            layouts = [Layout.of(each) for each in datasets if stream or (stream is None and shuffle)]
        self._all_bytes = sum(layout.bytes for layout in layouts if layout)
        lead = max(filter(None, layouts), key=lambda layout: layout.bytes, default=None)
        lead = lead if lead and (stream or len(lead.counts) > WINDOW) else None
        # To list and measure millions of keys would hold up the first batch.
        if (
            lead
            and keys is None
            and lengths is None
            and not max_tokens
            and all(len(each) == lead.records for each in datasets)
        ):
            self._keys, known = _native.KeyList(()), np.zeros(0)
            self._check_by_sample()
            self._survey(lead.keys_of(np.arange(1)), False)
        else:
            known = self._list_keys(keys, lengths, max_tokens)
            lead = lead and Layout.of(lead.dataset, lead.commit, self._keys)
        self._name = [each._variant() for each in datasets], keys is not None and self._keys.digest().hex()
        options = known, bucket_by is not None, batch_size, max_tokens, shuffle, drop_last, seed
        self._order = Order(*options)
        if lead and lead.has_all and len(lead.counts):
            self._order = Stream(*options, lead, window or WINDOW, datasets, self._measure)
        elif stream:
            raise MissingError(
                "stream=True needs the records of all keys in the remote; publish them with `phonocache push`"
            )

    def _note_reads(self) -> None:
        for column in self._columns if tracing.follows_records() else ():
            # One with `compute` counts by the records that are read, unless it also gives the keys.
            if not column.compute or (column.dataset == self._giver and self._lists_keys):
                note_read(column.dataset, tracing.DATASET, None)

    def _check_by_sample(self) -> None:
        _native.check_whole(self._giver)
        for dataset in {column.dataset: None for column in self._columns if not column.compute}:
            _native.check_sample(dataset, _SAMPLED_ROWS)
            unchecked = dataset._twin(dataset._view and dataset._view._replace(check=False))
            for column in self._columns:
                column.dataset = unchecked if column.dataset == dataset else column.dataset

    def _default_keys(self, without_stale: bool) -> _native.KeyList:
        _native.default_keys(self._giver, without_stale, keys := _native.KeyList(()))
        return keys

    def _list_keys(self, keys: Iterable[str] | None, lengths: Any, max_tokens: int | None) -> NDArray[Any]:
        """Gives their lengths."""
        # A set's order differs between ranks.
        keys = sorted(keys) if isinstance(keys, set | frozenset) else keys
        self._keys = self._default_keys(False) if keys is None else _native.KeyList(keys)
        if keys is None and not len(self._keys):
            raise MissingError(f"dataset {self._giver.name!r} has no keys" + explain_emptiness(self._giver))
        needs_lengths = lengths is None and bool(self._bucket_by or max_tokens)
        try:
            surveyed = self._survey(self._keys, needs_lengths)
        except StaleError:
            if keys is not None or len(fresh := self._default_keys(True)) in (0, len(self._keys)):
                raise
            log(
                f"dataset {self._giver.name!r}: {len(self._keys) - len(fresh)} stale records of no build are left out"
            )
            self._keys = fresh
            surveyed = self._survey(fresh, needs_lengths)
        if isinstance(lengths, Mapping):
            lengths = np.fromiter((lengths[self._keys[index]] for index in range(len(self._keys))), float)
        elif lengths is not None and keys is None:
            raise InvalidValueError(
                "a list of lengths needs the keys in the same order; or give a dict by key"
            )
        known = surveyed if lengths is None else np.asarray(lengths, float)
        check_lengths(known, self._keys, max_tokens)
        return known

    def _measure(self, keys: _native.KeyList) -> NDArray[np.int32]:
        return self._survey(
            keys, True, [column for column in self._columns if column.name == self._bucket_by]
        )

    def _survey(
        self, keys: _native.KeyList, needs_lengths: bool, columns: list[Column] | None = None
    ) -> NDArray[np.int32]:
        """Without `bucket_by`, max_tokens holds for each field whose length varies."""
        longest, fixed, bucket_by = np.zeros(len(keys), np.int32), 0, self._bucket_by
        for column in (self._columns if columns is None else columns) if len(keys) else ():
            counts = needs_lengths and bucket_by in (None, column.name)
            lengths = column.survey(keys, counts)
            if counts and bucket_by and not lengths.any():
                raise InvalidValueError(
                    f"bucket_by is {bucket_by!r}, whose values have no length; give lengths="
                )
            if counts and lengths.min() < lengths.max():
                np.maximum(longest, lengths, out=longest)
            fixed = max(fixed, lengths[0] * counts)
        for column in self._columns if needs_lengths and len(keys) and not longest.any() else ():
            if bucket_by in (None, column.name):
                column.require_axis()
        return longest if longest.any() else longest + np.int32(fixed)

    def _ranks(self) -> tuple[int, int]:
        """Asked at each pass, as a trainer may start its processes after the loader is made."""
        ranks, rank = self._default_ranks()
        ranks, rank = (
            ranks if self._num_replicas is None else self._num_replicas,
            rank if self._rank is None else self._rank,
        )
        check_ranks(ranks, rank)
        if self._must_agree and self._agreed_ranks != ranks:
            self._agree(ranks)
            self._agreed_ranks = ranks
        return ranks, rank

    def _agree(self, ranks: int) -> None:
        """Ranks may have found the remote at different commits, and their nodes may have different room."""
        order = self._order
        own: list[Any] = [self._identity()]
        if isinstance(order, Stream):
            own = [order.layout.commit, self._window or order.layout.fitting_window(self._all_bytes)]
        agreed = self._first_proposal(own, ranks) if ranks > 1 else own
        if agreed and agreed != own and not len(agreed) == len(own) == 2:
            raise InvalidValueError(
                "the ranks have different keys, as when the dataset is still being published, or some records are on "
                "one node alone; make the loader after a barrier, or run `phonocache push`"
            )
        if isinstance(order, Stream):
            self._restream(order, *agreed or (order.layout.commit, self._window or WINDOW))

    def _first_proposal(self, own: list[Any], ranks: int) -> list[Any] | None:
        """That of the rank which came first. None if the ranks have no way to tell each other."""
        return None

    def _restream(self, order: Stream, commit: int, window: int) -> None:
        layout: Layout | None = order.layout
        if commit != order.layout.commit:
            layout = Layout.of(order.layout.dataset, commit, order.layout.keys)
        if not layout or not layout.has_all or not len(layout.counts):
            raise MissingError(
                f"dataset {order.layout.dataset.name!r} lacked some of the keys at the remote's commit {commit}"
            )
        if (layout, window) != (order.layout, order.window):
            self._order = dataclasses.replace(order, layout=layout, window=window)

    def _stop_streaming(self, order: Stream) -> None:
        """For an epoch that began before the dataset was published."""
        self._order = order.order_of(order.lengths if len(self._keys) else self._list_keys(None, None, None))

    def _start_streaming(self, commit: int, window: int, identity: str) -> None:
        """For an epoch that began before `gc` had joined the shards, or with stream=True."""
        order, keys = self._order, self._keys
        datasets = list({column.dataset: None for column in self._columns})
        newest = max(filter(None, map(Layout.of, datasets)), key=lambda layout: layout.bytes, default=None)
        options = [getattr(order, field.name) for field in dataclasses.fields(Order)][1:]
        for listed in (keys, None) if newest else ():
            assert newest
            if (layout := Layout.of(newest.dataset, commit, listed)) and layout.has_all:
                lengths, self._keys = (order.lengths, keys) if listed else (np.zeros(0), _native.KeyList(()))
                self._order = Stream(lengths, *options, layout, window, datasets, self._measure)  # type: ignore[call-arg]
                if self._identity() == identity and (listed or self._lists_keys):
                    return
        self._order, self._keys = order, keys

    def _take_order_of(self, state: Mapping[str, Any]) -> None:
        commit, window, count = state.get("stream", (0, 0, -1))
        order = self._order
        self._own = order, self._keys
        if isinstance(order, Stream) and count == self._key_count():
            self._order, self._must_agree = dataclasses.replace(order, window=window), False
            if state["order"] == self._identity():
                return
        try:
            if isinstance(order, Stream) and count < 0:
                self._stop_streaming(order)
            elif isinstance(order, Stream) and count == self._key_count():
                self._restream(order, commit, window)
            elif count == self._key_count():
                self._start_streaming(commit, window, state["order"])
                self._must_agree = False
        except CorruptError as error:
            self._return_to_own_order()
            raise CorruptError(
                f"{error}; if `gc` has deleted what this state was streaming, call set_epoch to begin an epoch afresh"
            ) from None

    def _return_to_own_order(self) -> None:
        if self._own:
            (order, self._keys), self._own = self._own, None
            self._order = dataclasses.replace(order, seed=self._order.seed)
            self._must_agree = any(column.dataset.cache.remote for column in self._columns)
            self._agreed_ranks = 0

    def _key_count(self) -> int:
        return int(self._order.layout.counts.sum()) if isinstance(self._order, Stream) else len(self._keys)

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
        self._return_to_own_order()
        return self._position

    def _identity(self) -> str:
        order = self._order
        options = [order.is_bucketed, order.batch_size, order.max_tokens, order.shuffle, order.drop_last]
        if isinstance(order, Stream):
            options += [order.layout.digest, order.window]
        text = repr([option and int(option) for option in options]).encode()
        return _native.digest(
            text + self._keys.digest() + _native.digest(order.lengths.astype(np.float32))
        ).hex()

    def _is_over(self) -> bool:
        epoch, runs = self._position.epoch, self._position.runs
        return bool(runs) and not len(self._order.steps(epoch, runs, runs[-1][0]))

    def state_dict(self) -> dict[str, Any]:
        """Plain data, the same on every rank, that says which batches the loop has been given."""
        runs, order = [run.copy() for run in self._position.runs], self._order
        stream = [order.layout.commit, order.window, self._key_count()] if isinstance(order, Stream) else None
        return {
            **({"stream": stream} if stream else {}),
            "epoch": self._position.epoch,
            "runs": runs,
            "is_over": self._is_over(),
            "seed": int(self._order.seed),
            "order": self._identity(),
            "variants": self._variants(),
        }

    def _variants(self) -> dict[str, str]:
        return {column.name: column.dataset._variant() for column in self._columns}

    def _compare_variants(self, state: Mapping[str, Any], is_under_way: bool) -> None:
        own = self._variants()
        for name, variant in state.get("variants", {}).items():
            if own.get(name, variant) == variant:
                continue
            change = f"this state is of a loader whose field {name!r} read {variant}, and this one reads {own[name]}"
            if is_under_way:
                raise InvalidValueError(
                    f"{change}; open the first by that name, or call set_epoch to begin an epoch afresh"
                )
            log(change)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, on any number of ranks."""
        if "runs" not in state:
            raise InvalidValueError("this is no state of a loader; pass what its state_dict() gave")
        count = state.get("stream", (0, 0, -1))[2]
        is_under_way = state["runs"] and not state["is_over"]
        self._compare_variants(state, bool(is_under_way))
        self._return_to_own_order()
        if is_under_way and (count >= 0 or isinstance(self._order, Stream)):
            self._take_order_of(state)
        elif state["is_over"] and count == self._key_count():
            # However the next epoch is cut, nothing is left of this one.
            state = {**state, "runs": [[1, count]], "order": self._identity()}
        is_other = state["order"] != self._identity()
        if is_other and state["is_over"]:
            state = {**state, "epoch": state["epoch"] + 1, "runs": []}
        if is_other and state["runs"]:
            self._return_to_own_order()
            raise InvalidValueError(
                "this state is of a loader with other keys, lengths or batch options, so it cannot be told what "
                f"is left of epoch {state['epoch']}; to begin an epoch afresh, call set_epoch instead"
            )
        self._order = dataclasses.replace(self._order, seed=state["seed"])
        self._position = _Position(state["epoch"], [list(run) for run in state["runs"]])

    def _begin_pass(self) -> tuple[int, Indices, list[int]]:
        """The epoch, the numbers of this rank's batches, and the run whose steps are to be counted."""
        position, (ranks, rank) = self._position, self._ranks()
        if not self._order.step_count(ranks):
            log(
                f"an epoch has no batch: {self._key_count()} keys are too few for {ranks} ranks"
                + " with drop_last" * self._order.drop_last
            )
        if position.is_begun or (self._is_over() and not position.is_chosen):
            position = self._move_to(position.epoch + 1)
            self._ranks()
        for column in self._columns:
            _native.remote_look(column.dataset)
        position.is_begun = True
        if not position.runs or position.runs[-1][0] != ranks:
            position.runs.append([ranks, 0])
        *past, run = position.runs
        return position.epoch, self._order.steps(position.epoch, past, ranks)[run[1] :, rank], run

    def _windows(self, epoch: int, numbers: Indices) -> Iterator[tuple[_native.KeyList, Iterator[Indices]]]:
        order = self._order
        if isinstance(order, Stream):
            return order.windows(epoch, numbers)
        return iter([(self._keys, map(order.draw_evenly(order.generator(epoch)).at, numbers))])

    def __iter__(self) -> Iterator[Batch]:
        epoch, numbers, run = self._begin_pass()
        try:
            for keys, wanted in self._windows(epoch, numbers):
                for batch in self._read(keys, wanted):
                    run[1] += 1
                    yield batch
                    del batch
        finally:
            if isinstance(self._order, Stream):
                self._order.open.clear()

    def _read(self, keys: _native.KeyList, wanted: Iterator[Indices]) -> Iterator[Batch]:
        queued: collections.deque[tuple[Indices, tuple[Any, ...]]] = collections.deque()
        computes = tuple(column.compute and column.compute.plan for column in self._columns)
        # A reader that checks records knows their code and rows as they were when it was made.
        idle = self._idle if keys is self._keys and not any(computes) else {}
        # Only a checked read tells an outer computation what these records were computed from.
        for compute in {column.compute for column in self._columns if tracing.follows_records()}:
            for start in range(0, len(keys) if compute else 0, 256):
                assert compute
                compute.fill([keys[at] for at in range(start, min(start + 256, len(keys)))])
        self._note_reads()
        reader, process = None, 0
        while True:
            if process != os.getpid():
                # The threads have not come along into a forked child.
                wanted = itertools.chain([indices for indices, _ in queued], wanted)
                queued.clear()
                reader = idle.pop(process := os.getpid(), None) or self._new_reader(keys)
            assert reader
            for indices in itertools.islice(wanted, self._threads + _QUEUED - len(queued)):
                queued.append((indices, rooms := self._rooms(len(indices))))
                reader.submit(indices, tuple(room if room is None else np.asarray(room) for room in rooms))
            if not queued:
                return
            columns = reader.next(computes)
            indices, rooms = queued.popleft()
            # Now, as a trainer that counts its steps never asks for more.
            if not queued:
                idle[process] = reader
            yield self._batch(list(map(keys.__getitem__, indices.tolist())), columns, rooms)

    def _new_reader(self, keys: _native.KeyList) -> _native.Reader:
        handles = {
            dataset: column.handle(keys) for dataset, column in {c.dataset: c for c in self._columns}.items()
        }
        fields = tuple(column.native(handles[column.dataset]) for column in self._columns)
        return _native.Reader(
            fields, tuple(bool(column.compute) for column in self._columns), keys, self._threads
        )

    def _rooms(self, size: int) -> tuple[Any, ...]:
        """Memory for each field of a batch of so many keys, or None for the reader's own."""
        return (None,) * len(self._columns)

    def _array(
        self, array: NDArray[Any], is_bfloat16: bool = False, room: Any = None, number: int | None = None
    ) -> Any:
        return restore_array(array, ARRAY, is_bfloat16)

    def _batch(self, keys: list[str], columns: list[Any], rooms: tuple[Any, ...]) -> Batch:
        batch: Batch = BatchWithoutLengths() if any(column.only_shape for column in self._columns) else {}
        for number, (column, read) in enumerate(zip(self._columns, columns, strict=True)):
            if isinstance(read, list):
                batch[column.name] = read
                continue
            array, is_bfloat16, lengths = read
            batch[column.name] = self._array(array, is_bfloat16, rooms[number], number)
            if lengths is not None and not column.only_shape:
                batch[f"{column.name}_lengths"] = self._array(lengths)
        columns.clear()
        batch["keys"] = keys
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}
