"""Turns tasks into batches: through the library's reader, and then the user's transform."""

import collections
import concurrent.futures
import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import ARRAY, restore_array
from .._errors import InvalidValueError, MissingError, OmittedError
from .._follow.on_demand import EachKey
from .._follow.trace import tracing
from .columns import Column, Table, ask_for_axis, each_key, match_corpora, survey
from .epochs import Task
from .order import Pool
from .source import Source

Batch = dict[str, Any]
Transform = Callable[[Batch, np.random.Generator], Any]

# A cold disk is told of this many batches more than the threads are making.
_QUEUED = 8
# What the reader gives beside a field's array, and the batch has under the field's name and each of these.
_SUFFIXES = ("_lengths", "_mask", "_offsets", "_positions")
# Each user of a task's seed has a generator of its own.
_FOR_TRANSFORM, _FOR_PARTNERS = range(2)


class Memory:
    """Where batches are made, and what they are made of. This one has NumPy's arrays in the reader's own memory."""

    def rooms(self) -> tuple[Any, ...]:
        """Memory for each column of the next batch, or None for the reader's own. It may be empty."""
        return ()

    def column(self, array: NDArray[Any], is_bfloat16: bool, rooms: tuple[Any, ...], number: int) -> Any:
        return restore_array(array, ARRAY, is_bfloat16)

    def array(self, array: NDArray[Any]) -> Any:
        return array

    def finishing(self, transform: Transform) -> Transform:
        return transform


class BatchWithoutLengths(dict[str, Any]):
    """A batch in which a field's axis is not known. It says so to whoever asks for that field's lengths."""

    def __missing__(self, key: object) -> Any:
        name, _, suffix = str(key).rpartition("_")
        if f"_{suffix}" in _SUFFIXES and len(shape := getattr(self.get(name), "shape", ())) > 2:
            raise OmittedError(ask_for_axis(name, tuple(shape[1:])))
        raise KeyError(key)


class _Queued(NamedTuple):
    task: Task
    keys: list[str]
    corpora: bytes  # a uint32 for each row
    rooms: tuple[Any, ...]
    partners: list[list[str]]


def _partners(choosers: Sequence[Any], keys: list[str], corpora: bytes, seed: list[int]) -> list[Any]:
    """The keys to read for these, by each corpus's `key=`."""
    is_drawn = not all(each is None or isinstance(each, Mapping) for each in choosers)
    generator, found = np.random.default_rng(seed) if is_drawn else None, []
    for key, corpus in zip(keys, memoryview(corpora).cast("I"), strict=True):
        chooser = choosers[corpus]
        if chooser is None:
            found.append(key)
        else:
            found.append(chooser[key] if isinstance(chooser, Mapping) else chooser(key, generator))
    return found


def _check_drawn(columns: Sequence[Column], keys: list[Any], queued: _Queued) -> None:
    """A function may give a key whose record was not checked when the loader was made."""

    def blame(row: int) -> str:
        return f"key= of the field {columns[0].name!r} gave {keys[row]!r} for {queued.keys[row]!r}"

    for row, key in enumerate(keys):
        if not isinstance(key, str):
            raise InvalidValueError(f"{blame(row)}; it has to give one key")
    hashes, corpora = _native.KeyList(keys).hashes(), np.frombuffer(queued.corpora, np.uint32)
    for number, column in enumerate(columns):
        if column.surveyed is None or column.compute:
            continue
        near = column.surveyed.take(np.searchsorted(column.surveyed, hashes), mode="clip")
        for row in np.flatnonzero((near != hashes) & (corpora == number)).tolist():
            if keys[row] not in column.dataset:
                raise MissingError(f"{blame(row)}, which dataset {column.dataset.name!r} lacks")
            list(survey([column], _native.KeyList([keys[row]]), False))


class Reading:
    def __init__(
        self, sources: Sequence[Source], crop: int, pack: bool, names_corpus: bool, threads: int
    ) -> None:
        self._sources, self._crop, self._pack = sources, crop, pack
        self._names_corpus, self._threads = names_corpus, threads
        # Each field, once for each corpus.
        self._columns = list(zip(*(source.columns for source in sources), strict=True))
        self._tables = list(zip(*(source.tables for source in sources), strict=True))
        for columns in self._columns:
            match_corpora(columns)
        self._table_dtypes = [_common_dtype(tables) for tables in self._tables]
        # Fields with the same `key=` read the same partner, so each is asked once.
        self._choosers: list[list[Any]] = []
        self._chooser_of = {
            fields[0].name: self._find_chooser(fields) for fields in (*self._columns, *self._tables)
        }
        self._check_names()
        self._idle: dict[int, _native.Reader] = {}  # by process; it keeps its buffers between epochs

    def _find_chooser(self, fields: Sequence[Column] | Sequence[Table]) -> int | None:
        own = [field.key for field in fields]
        if all(each is None for each in own):
            return None
        for number, known in enumerate(self._choosers):
            if all(a is b or (callable(a) and a == b) for a, b in zip(known, own, strict=True)):
                return number
        self._choosers.append(own)
        return len(self._choosers) - 1

    def _check_names(self) -> None:
        own = set(
            itertools.compress(("keys", "corpus", "crop_starts"), (True, self._names_corpus, self._crop))
        )
        for column, *_ in self._columns:
            present = (True, column.shaping.mask, self._pack, self._pack)
            own.update(column.name + suffix for suffix in itertools.compress(_SUFFIXES, present))
        for field, *_ in (*self._columns, *self._tables):
            if field.name in own:
                raise InvalidValueError(
                    f"a batch has its own entry {field.name!r}; give that field another name"
                )

    def _new_reader(self) -> _native.Reader:
        fields, computed = [], []
        shared: dict[Any, Any] = {}
        for source in self._sources:
            # A handle with `compute` knows the rows of this corpus's keys. Others serve all corpora.
            watched = {id(compute.dataset): compute.watched(keys) for compute, keys in _computed_keys(source)}
            for column in source.columns:
                is_computed = column.compute is not None
                dataset = column.dataset
                handle = watched[id(dataset)] if is_computed else shared.setdefault(dataset, dataset)
                fields.append(column.native(handle))
                computed.append(is_computed)
        shapings = tuple(
            (dtype, mask, self._pack and not column.only_shape, hop, length, multiple_of)
            for column, *_ in self._columns
            for dtype, mask, hop, length, multiple_of, _ in [column.shaping]
        )
        return _native.Reader(tuple(fields), tuple(computed), shapings, self._crop, self._threads)

    def _note_reads(self) -> None:
        for source in self._sources if tracing.follows_records() else ():
            # Only a checked read tells an outer computation what these records were computed from.
            for compute, keys in _computed_keys(source):
                for start in range(0, len(keys), 256):
                    compute.fill([keys[at] for at in range(start, min(start + 256, len(keys)))])
            source.note_reads()

    def _submit(
        self, reader: _native.Reader, pool: Pool, task: Task, memory: Memory, shuffle: bool
    ) -> _Queued | Exception:
        """An error of a `key=` waits until its batch is due."""
        keys, corpora = _native.take_keys(pool.keys(), task.rows)
        queued, others = _Queued(task, keys, corpora, memory.rooms(), []), []
        try:
            for number, choosers in enumerate(self._choosers):
                queued.partners.append(_partners(choosers, keys, corpora, [task.seed, _FOR_PARTNERS, number]))
            for columns in self._columns if self._choosers else ():
                chooser = self._chooser_of[columns[0].name]
                others.append(None if chooser is None else queued.partners[chooser])
                if chooser is not None and any(column.is_drawn for column in columns):
                    _check_drawn(columns, queued.partners[chooser], queued)
        except Exception as error:
            return error
        rooms = tuple([room if room is None else np.asarray(room) for room in queued.rooms])
        reader.submit(keys, corpora, tuple(others), rooms, task.seed if shuffle else 0)
        return queued

    def batches(
        self, windows: Iterator[tuple[Pool, Iterator[Task]]], memory: Memory, shuffle: bool
    ) -> Generator[tuple[Batch, Task]]:
        computes = tuple(
            column.compute and column.compute.plan for source in self._sources for column in source.columns
        )
        # A reader that checks records knows their code and rows as they were when it was made.
        idle, process = {} if any(computes) else self._idle, os.getpid()
        self._note_reads()
        for pool, tasks in windows:
            reader = idle.pop(process, None) or self._new_reader()
            queue = collections.deque(
                self._submit(reader, pool, task, memory, shuffle)
                for task in itertools.islice(tasks, self._threads + _QUEUED)
            )
            while queue:
                if isinstance(queued := queue.popleft(), Exception):
                    raise queued
                read = reader.next(computes, len(queued.keys))
                if task := next(tasks, None):
                    queue.append(self._submit(reader, pool, task, memory, shuffle))
                # Now, as a trainer that counts its steps never asks for more.
                if not queue:
                    idle[process] = reader
                yield self._batch(queued, read, memory), queued.task

    def _batch(self, queued: _Queued, read: list[Any], memory: Memory) -> Batch:
        batch: Batch = {}
        crop_starts = None
        for number, (column, *_) in enumerate(self._columns):
            if isinstance(read[number], list):
                batch[column.name] = read[number]
                continue
            array, is_bfloat16, starts, *notes = read[number]
            crop_starts = crop_starts if starts is None else starts
            batch[column.name] = memory.column(array, is_bfloat16, queued.rooms, number)
            if column.only_shape:
                batch = batch if isinstance(batch, BatchWithoutLengths) else BatchWithoutLengths(batch)
                continue
            for suffix, note in zip(_SUFFIXES, notes, strict=True):
                if note is not None:
                    batch[column.name + suffix] = memory.array(note)
        read.clear()
        for tables, dtype in zip(self._tables, self._table_dtypes, strict=True):
            chooser = self._chooser_of[tables[0].name]
            values = _values(
                tables, queued.keys if chooser is None else queued.partners[chooser], queued.corpora
            )
            batch[tables[0].name] = values if dtype is None else memory.array(np.array(values).astype(dtype))
        if crop_starts is not None:
            batch["crop_starts"] = memory.array(crop_starts)
        if self._names_corpus:
            batch["corpus"] = memory.array(np.frombuffer(queued.corpora, np.uint32).astype(np.int64))
        batch["keys"] = queued.keys
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": {}}


def _computed_keys(source: Source) -> Iterator[tuple[EachKey, _native.KeyList]]:
    """Each `compute`, with the keys that its fields are known to read."""
    for compute in dict.fromkeys(column.compute for column in source.columns if column.compute):
        lists = {
            source.keys if column.key is None else column.keys: None
            for column in source.columns
            if column.compute is compute
        }
        first, *others = [each for each in lists if each is not None] or [source.keys]
        yield compute, _native.KeyList(itertools.chain(*map(each_key, (first, *others)))) if others else first


def _common_dtype(tables: Sequence[Table]) -> np.dtype[Any] | None:
    tables = [table for table in tables if not table.is_empty] or tables
    dtypes = [table.dtype for table in tables if table.dtype is not None]
    return np.result_type(*dtypes) if len(dtypes) == len(tables) else None


def _values(tables: Sequence[Table], keys: list[str], corpora: bytes) -> list[Any]:
    try:
        return [tables[at].mapping[key] for key, at in zip(keys, memoryview(corpora).cast("I"), strict=True)]
    except KeyError as error:
        raise MissingError(f"the mapping of the field {tables[0].name!r} lacks the key {error}") from None


def transformed(
    batches: Generator[tuple[Batch, Task]], transform: Transform, threads: int
) -> Generator[tuple[Any, Task]]:
    """So many threads work ahead. An error comes when its batch is due."""

    def apply(batch: Batch, task: Task) -> tuple[Any, Task]:
        keys = batch["keys"]
        if (result := transform(batch, np.random.default_rng([task.seed, _FOR_TRANSFORM]))) is None:
            raise InvalidValueError(
                f"transform gave None for the keys {keys[:3]}; it has to return the batch"
            )
        return result, task

    if not threads:
        with contextlib.closing(batches):
            yield from itertools.starmap(apply, batches)
        return
    pool, process = concurrent.futures.ThreadPoolExecutor(threads, "phonocache-transform"), os.getpid()
    ahead: collections.deque[concurrent.futures.Future[tuple[Any, Task]]] = collections.deque()
    try:
        while True:
            try:
                ahead.extend(
                    pool.submit(apply, *each) for each in itertools.islice(batches, threads + 1 - len(ahead))
                )
            except Exception as error:
                ahead.append(concurrent.futures.Future())
                ahead[-1].set_exception(error)
            if not ahead:
                return
            yield ahead.popleft().result()
    finally:
        batches.close()
        # In a forked child the pool's locks may be held by threads that are no more.
        if process == os.getpid():
            pool.shutdown(wait=False, cancel_futures=True)
