"""One corpus of a loader: its keys, their lengths, and whether it is streamed."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .._errors import DeniedError, InvalidValueError, MissingError, StaleError, UnavailableError
from .._follow.trace import tracing
from .._follow.trace.lineage import note_read
from .._log import log
from .columns import Column, Lengths, columns_of, each_key, explain_emptiness, look_up, survey
from .fields import Corpus
from .mixing import Rows, find_repeats, some_keys
from .stream import WINDOW, Layout

# Of a dataset that is streamed, so many rows are checked.
_SAMPLED_ROWS = 64


class Measuring(NamedTuple):
    """The loader's options that concern lengths."""

    bucket_by: str | None
    max_tokens: float | None
    length_range: tuple[float, float] | None
    crop: int
    pack: bool

    def in_batch(self, column: Column, lengths: Lengths) -> Lengths:
        """The steps that values of these lengths take."""
        _, _, hop, length, multiple_of, _ = column.shaping
        if self.crop and hop:
            lengths = np.clip(lengths, 0 if self.pack else self.crop // hop, self.crop // hop)
        if self.pack or not (length or multiple_of):
            return lengths
        return np.maximum(lengths, length) if length else lengths + -lengths % multiple_of


class Streaming(NamedTuple):
    commit: int
    window: int
    lists_keys: bool


Streams = tuple[Streaming | None, ...]  # how each corpus of a loader is read


def streams_of(lists: Sequence[Sequence[Any] | None]) -> Streams:
    """From plain data."""
    return tuple(Streaming(*each) if each else None for each in lists)


def check_lengths(lengths: NDArray[Any], keys: Any, max_tokens: float | None) -> None:
    if lengths.shape != (len(keys),) or not (lengths >= 0).all():
        raise InvalidValueError(f"lengths needs a number of 0 or more for each of the {len(keys)} keys")
    if max_tokens and (longest := lengths.max(initial=0)) > max_tokens:
        key = keys[int(lengths.argmax())]
        raise InvalidValueError(
            f"key {key!r} has length {longest}; raise max_tokens, or leave such keys out, as with length_range"
        )


def _check_hops(extents: Mapping[Column, float]) -> None:
    """Takes each cropped field's mean length, in the units of the crop."""
    ends = sorted(extents, key=extents.__getitem__)
    if ends and extents[ends[-1]] > 1.5 * extents[ends[0]] + 2 * max(each.shaping.hop for each in ends):
        first, last = (
            f"{each.name!r} lasts {extents[each]:.0f} at hop={each.shaping.hop}"
            for each in (ends[0], ends[-1])
        )
        log(f"crops may not be aligned: on average the field {first}, but {last}")


def _default_keys(dataset: Dataset, without_stale: bool) -> _native.KeyList:
    _native.default_keys(dataset, without_stale, keys := _native.KeyList(()))
    return keys


class Source:
    def __init__(self, corpus: Corpus, lengths: Any, measuring: Measuring, stream: bool | None) -> None:
        """With `stream` None, it is streamed if it has many shards."""
        self.columns, self.tables = columns_of(corpus.fields)
        self._measuring, self._lengths = measuring, lengths
        own = [column.dataset for column in self.columns if column.key is None]
        self._datasets = list(dict.fromkeys(own))
        # The first field that names a build gives the keys, or else the first.
        self._giver = next((each for each in own if each._view and each._view.tag), own[0] if own else None)
        # A set's order differs between ranks.
        keys = sorted(corpus.keys) if isinstance(corpus.keys, set | frozenset) else corpus.keys
        if keys is None and self._giver is None:
            raise InvalidValueError(
                "every dataset is read through key=, so none can give the keys; give keys="
            )
        self._given_keys = None if keys is None else _native.KeyList(keys)
        self.note_reads()
        self.layout, self.shard_bytes = self._find_layout(stream)
        self._listed: Rows | None = None
        self._may_skip_listing = (
            all(each is None for each in (keys, lengths, measuring.max_tokens, measuring.length_range))
            and not any(
                column.key is not None or column.compute or column.shaping.length for column in self.columns
            )
            and not self.tables
        )
        self.must_list = not (self.layout and self._settle_by_sample(self.layout))
        if self.must_list:
            listed = self._list().keys
            self.layout = self.layout and Layout.of(self.layout.dataset, self.layout.commit, listed)
        self.layout = self.layout if self.layout and self.layout.has_all else None
        if stream and not self.layout:
            raise MissingError(
                "stream=True needs the records of all keys in the remote; publish them with `phonocache push`"
            )

    @functools.cached_property
    def key_set(self) -> int | list[str]:
        """Stands for the keys that were asked for, in whatever order."""
        if self._given_keys is None:
            return [dataset.name for dataset in self._datasets]
        return int(self._given_keys.hashes().sum())

    @property
    def name(self) -> list[Any]:
        """The same on all ranks, even if they have the keys in different orders."""
        return [
            [[each.name, each.dataset._variant()] for each in self.columns],
            self.key_set,
            self._measuring,
        ]

    @property
    def has_remote(self) -> bool:
        return any(column.dataset.cache.remote for column in self.columns)

    def look_at_remote(self) -> None:
        for dataset in {id(column.dataset): column.dataset for column in self.columns}.values():
            _native.remote_look(dataset)

    @property
    def keys(self) -> _native.KeyList:
        """Empty while they are not listed."""
        return self._listed.keys if self._listed else _native.KeyList(())

    def note_reads(self) -> None:
        for column in self.columns if tracing.follows_records() else ():
            # One with `compute` counts by the records that are read, if those are known and it does not give the keys.
            gives_keys = column.dataset == self._giver and self._given_keys is None
            if not column.compute or column.is_drawn or gives_keys:
                note_read(column.dataset, tracing.DATASET, None)

    # ---- Streaming ----

    def _find_layout(self, stream: bool | None) -> tuple[Layout | None, float]:
        """That of the largest dataset, and the bytes of all datasets for each of its shards."""
        layouts = []
        # The reads will tell, if they need a remote that is down.
        with contextlib.suppress(*() if stream else (UnavailableError, DeniedError)):
            layouts = [] if stream is False else list(filter(None, map(Layout.of, self._datasets)))
        lead = max(layouts, key=lambda layout: layout.bytes, default=None)
        if not lead or lead.shard_count <= (0 if stream else WINDOW):
            return None, 0
        return lead, sum(layout.bytes for layout in layouts) / lead.shard_count

    def _settle_by_sample(self, layout: Layout) -> bool:
        """To list and measure millions of keys would hold up the first batch. False if a sample is not enough."""
        if not (self._may_skip_listing and all(len(each) == layout.records for each in self._datasets)):
            return False
        assert self._giver is not None
        _native.check_whole(self._giver)
        checked = [column.dataset for column in self.columns]
        for dataset in self._datasets:
            _native.check_sample(dataset, _SAMPLED_ROWS)
        unchecked = {
            each: each._twin(each._view and each._view._replace(check=False)) for each in self._datasets
        }
        for column in self.columns:
            column.dataset = unchecked[column.dataset]
        self._survey(layout.keys_around(np.arange(1))[0], self.columns, False)
        # After Python's integers a float may come, and then all batches need to have floats.
        is_enough = not any(column.is_open for column in self.columns)
        if not is_enough or layout.is_all_here:
            for column, dataset in zip(self.columns, checked, strict=True):
                column.dataset = dataset
            self._list()
        return is_enough

    def rows(self, streaming: Streaming | None) -> Rows | None:
        """None if the remote did not have the keys then."""
        if streaming is None:
            return self._list()
        commit, window, lists_keys = streaming
        if not lists_keys and not self._may_skip_listing:
            return None
        rows = self._list() if lists_keys else self._unlisted()
        layout = self.layout or self._find_layout(True)[0]
        keys = rows.keys if lists_keys else None
        if layout and (layout.commit != commit or layout.keys is not keys):
            layout = Layout.of(layout.dataset, commit, keys)
        datasets = list(dict.fromkeys(column.dataset for column in self.columns if column.key is None))
        is_whole = layout and layout.has_all
        return (
            dataclasses.replace(rows, layout=layout, window=window, datasets=datasets) if is_whole else None
        )

    def _unlisted(self) -> Rows:
        bucket_by, _, _, crop, pack = self._measuring
        basis = [
            (each.name, each.part, each.axis, each.shaping[2:5])
            for each in self.columns
            if each.name == bucket_by
        ]
        return Rows(
            _native.KeyList(()), np.zeros(0), measure=self._measure, measured_by=repr([basis, crop, pack])
        )

    def _measure(self, keys: _native.KeyList) -> NDArray[Any]:
        columns = [column for column in self.columns if column.name == self._measuring.bucket_by]
        return self._survey(keys, columns, True)[1]

    # ---- Listing ----

    def _list(self) -> Rows:
        if self._listed:
            return self._listed
        giver, given = self._giver, self._given_keys
        if given is not None or giver is None:
            assert given is not None
            self._listed = self._rows_of(given)
            return self._listed
        if not len(keys := _default_keys(giver, False)):
            raise MissingError(f"dataset {giver.name!r} has no keys" + explain_emptiness(giver))
        try:
            self._listed = self._rows_of(keys)
        except StaleError:
            if len(fresh := _default_keys(giver, True)) in (0, len(keys)):
                raise
            log(f"dataset {giver.name!r}: {len(keys) - len(fresh)} stale records of no build are left out")
            self._listed = self._rows_of(fresh)
        return self._listed

    def _given_lengths(self, keys: _native.KeyList) -> NDArray[np.float64]:
        if isinstance(self._lengths, Mapping):
            lengths = np.fromiter(look_up("lengths=", self._lengths, each_key(keys)), float)
        elif self._given_keys is None:
            raise InvalidValueError("a list of lengths needs keys= in the same order; or give a dict by key")
        else:
            lengths = np.array(self._lengths, float)
        check_lengths(lengths, keys, None)
        return lengths

    def _rows_of(self, keys: _native.KeyList) -> Rows:
        bucket_by, max_tokens, length_range, _, _ = self._measuring
        lengths: NDArray[Any]
        if self._lengths is not None:
            lengths = self._given_lengths(keys)
            keys, kept = self._within_range(keys, lengths)
            self._survey(keys, self.columns, False, checks_fit=True)
        elif length_range:
            stored, lengths = self._survey(keys, self.columns, True)
            keys, kept = self._within_range(keys, stored)
            self._survey(
                keys, [column for column in self.columns if column.shaping.length], False, checks_fit=True
            )
        else:
            kept = slice(None)
            lengths = self._survey(keys, self.columns, bool(bucket_by or max_tokens), checks_fit=True)[1]
        check_lengths(lengths[kept], keys, max_tokens)
        for table in self.tables:
            table.survey(keys)
        return Rows(keys, lengths[kept], None if self._given_keys is None else find_repeats(keys))

    def _within_range(self, keys: _native.KeyList, lengths: NDArray[Any]) -> tuple[_native.KeyList, Any]:
        """The keys that stay, and their index."""
        least, most = self._measuring.length_range or (0, np.inf)
        kept = np.flatnonzero((least <= lengths) & (lengths <= most))
        if len(kept) == len(keys):
            return keys, slice(None)
        name, shorter = self.columns[0].dataset.name, int((lengths < least).sum())
        if not len(kept):
            raise InvalidValueError(
                f"length_range leaves out all {len(keys)} keys of dataset {name!r}, "
                f"whose lengths are from {lengths.min():g} to {lengths.max():g}"
            )
        log(
            f"dataset {name!r}: length_range leaves out {len(keys) - len(kept)} of {len(keys)} keys, "
            f"{shorter} too short and {len(keys) - len(kept) - shorter} too long"
        )
        return some_keys(keys, kept), kept

    def _keys_read(self, field: Column, keys: _native.KeyList) -> _native.KeyList:
        """For a function as `key`, those that it is likely to give."""
        if isinstance(field.key, Mapping):
            return _native.KeyList(look_up(f"key= of the field {field.name!r}", field.key, each_key(keys)))
        if field.key is None or field.dataset in self._datasets:
            return keys
        if field.compute:
            generator, some = np.random.default_rng(0), range(0, len(keys), len(keys) // _SAMPLED_ROWS + 1)
            return _native.KeyList(dict.fromkeys(field.key(keys[at], generator) for at in some))
        if not len(all_keys := _default_keys(field.dataset, True)):
            raise MissingError(
                f"dataset {field.dataset.name!r} has no keys" + explain_emptiness(field.dataset)
            )
        return all_keys

    def _surveys(
        self, keys: _native.KeyList, columns: Sequence[Column], counted: Sequence[Column]
    ) -> Iterator[tuple[Column, _native.KeyList, Lengths]]:
        groups: dict[tuple[int, int], list[Column]] = {}
        for column in columns:
            groups.setdefault((id(column.dataset), id(column.key)), []).append(column)
        names = {column.name for column in counted}
        for group in groups.values():
            read = self._keys_read(group[0], keys)
            for column, lengths in survey(group, read, any(column.name in names for column in group)):
                column.keys = read if column.compute else None
                if column.is_drawn:
                    column.surveyed = np.sort(read.hashes())
                yield column, read, lengths

    def _survey(
        self, keys: _native.KeyList, columns: Sequence[Column], needs_lengths: bool, checks_fit: bool = False
    ) -> tuple[Lengths, Lengths]:
        """Each key's length, as it is stored and as it is in a batch.

        Without `bucket_by` it is the greatest among the fields whose length varies, or if none does among all.
        """
        measuring, bucket_by = self._measuring, self._measuring.bucket_by
        counted = [
            each for each in columns if needs_lengths and bucket_by in (None, each.name) and not each.is_drawn
        ]
        varying = np.zeros(len(keys), np.int32), np.zeros(len(keys), np.int32)
        fixed, names = (0, 0), {column.name for column in counted}
        extents = {}
        for column, read, lengths in self._surveys(keys, columns, counted):
            if measuring.crop and column.shaping.hop and read is keys and not column.compute:
                extents[column] = float(lengths.mean()) * column.shaping.hop
            if checks_fit:
                self._check_fit(column, read, lengths)
            if column.name not in names:
                continue
            if bucket_by and not lengths.any():
                raise InvalidValueError(
                    f"bucket_by is {bucket_by!r}, whose values have no length; give lengths="
                )
            taken = measuring.in_batch(column, lengths)
            if lengths.min() < lengths.max() or column.shaping.length:
                np.maximum(varying[0], lengths, out=varying[0])
                np.maximum(varying[1], taken, out=varying[1])
            fixed = max(fixed[0], lengths[0]), max(fixed[1], taken[0])
        _check_hops(extents)
        if varying[0].any() or not len(keys):
            return varying
        for column in counted:
            column.require_axis()
        if needs_lengths and not bucket_by and not fixed[0] and measuring.length_range:
            raise InvalidValueError("length_range needs a field whose values have a length, or lengths=")
        return varying[0] + np.int32(fixed[0]), np.full(len(keys), fixed[1], np.int32)

    def _check_fit(self, column: Column, keys: _native.KeyList, lengths: Lengths) -> None:
        limit = column.shaping.length
        if limit and (longest := self._measuring.in_batch(column, lengths).max()) > limit:
            raise InvalidValueError(
                f"the field {column.name!r} has length={limit}, but key {keys[int(lengths.argmax())]!r} has length "
                f"{longest}; raise length, or leave such keys out with length_range"
            )
