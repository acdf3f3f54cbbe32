"""A dataset as a mapping. Reads and single writes are the extension's own methods."""

import contextlib
import itertools
import json
import multiprocessing.reduction
import os
import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from types import EllipsisType
from typing import Any

from . import _native
from ._connection import Connection
from ._errors import CacheError, InvalidValueError, MissingError, UnavailableError
from ._options import Options
from ._padding import Padding
from ._sources import with_sources
from ._view import View, pass_job_to_workers


class Dataset(_native.Dataset, MutableMapping[str, Any]):
    """One name under one config, as a mutable mapping from strings to values. Made by `Cache.dataset`.

    A value is an array or a tensor, or a tree of dicts, lists and tuples of those and of plain data. A source is what
    it was computed from: a text, a `pathlib.Path` for a file's contents, or a tuple of such. A read that names a
    source misses on a record with another one. The keys of a handle with a tag are the rows of that build.
    `cache` is the `Cache` that holds the dataset.
    """

    __module__ = "phonocache"
    cache: Any  # a Cache, whose module is a layer above this one
    _address: str
    _options: Options
    _built_config: str | None = None  # of the variant that it has found by its settings
    _view: View | None  # None for all the variant's records, as they are stored
    _given: tuple[Any, ...]  # equal for the handles that were asked for in the same way

    def __new__(
        cls,
        cache: Connection,
        address: str,
        config: str | None,
        options: Options,
        read_only: bool = False,
        draft: int = 0,
        version: int = 0,
        view: View | EllipsisType | None = ...,
        built_config: str | None = None,
    ) -> "Dataset":
        _check_name(address)
        if view is ...:
            view = None if draft else View.asked_for(address, None, check=True)
        tag, check = (view.tag, view.check) if view else (None, False)
        self = super().__new__(cls, cache, address, config, options[:-2], read_only, draft, tag, check)
        self.cache, self._address, self._options, self._view = cache, address, options, view
        self._given = address, config, options.tolerance, draft
        if view:
            has_settings = view.settings not in (None, config) and not built_config
            _native.open_builds(self, os.fsencode(view.project), view.is_pinned, has_settings, view.head)
            pass_job_to_workers()
        else:
            _native.ignore_builds(self)
        if built_config:
            self._read_from(built_config)
        _native.remote_version(self, version)
        return self

    def _read_from(self, config: str) -> None:
        options = self._options._replace(tolerance=0.0)
        _native.read_from(self, Dataset(self.cache, self._address, config, options, view=self._view))
        self._built_config = config

    def _find_build(self) -> None:
        """If no variant has this handle's config, it reads the one that was built with those settings."""
        settings = self._view.settings if self._view else None
        with contextlib.suppress(UnavailableError):
            if settings and (built := _native.find_settings(self, settings)):
                self._read_from(built)

    def _attached(self) -> "Dataset":
        """Itself. A handle without a config has then found its variant, if there is one and the daemon answers."""
        with contextlib.suppress(MissingError, UnavailableError):
            self._attach()
        return self

    def _stored_evidence(self) -> dict[str, Any]:
        """Empty for a variant that has none."""
        return json.loads(self._evidence()) or {}

    @property
    def name(self) -> str:
        """The name, without any "@3fa2"."""
        return self._identity()[0]

    @property
    def fingerprint(self) -> str | None:
        """The hash of the config. None until a handle without a config has found its variant."""
        return self._identity()[1]

    @property
    def config(self) -> Any:
        """The config as JSON data, or None."""
        return json.loads(self._identity()[2] or "null")

    @property
    def tolerance(self) -> float | dict[str, float] | None:
        """The most by which a float may be off. None if they are exact, or the handle has yet to find its variant."""
        return self._tolerance() or None

    def put_many(
        self,
        pairs: Mapping[str, Any] | Iterable[tuple[str, Any]],
        sources: Mapping[str, Any] | Iterable[Any] | None = None,
    ) -> None:
        """Store many values with few syncs. If one is refused, those before it are stored.

        `sources` has one source for each pair, in order or by key.
        """
        self._put_all(with_sources(pairs.items() if isinstance(pairs, Mapping) else pairs, sources))

    def get_padded(
        self,
        keys: Iterable[str],
        pad_value: complex = 0,
        axis: int = 0,
        *,
        multiple_of: int = 1,
        as_tensor: bool | None = None,
        out: Any = None,
        field: str | int | None = None,
        sources: Iterable[object] | None = None,
    ) -> tuple[Any, Any]:
        """Give the arrays as one batch, padded along their `axis` to a common length, and their own lengths.

        Both are tensors if the values are, unless `as_tensor` says otherwise. `out` is a contiguous array or
        tensor to fill: one shaped like the batch sets the padded length, and of a flat one the start is used.
        `field` picks the array out of a dict or tuple.
        """
        return self._pad(
            keys, sources, field, axis, Padding(pad_value, axis, multiple_of, as_tensor, out).allocate
        )

    def shapes(
        self, keys: Iterable[str], *, field: str | int | None = None, sources: Iterable[object] | None = None
    ) -> list[tuple[int, ...]]:
        """Give each array's shape without reading its data. A list counts as one dimension."""
        return self._shapes(keys, sources, field)

    def missing(self, keys: Iterable[str], sources: Iterable[object] | None = None) -> list[str]:
        """Give the keys without a record, or with one from another source. No value is read."""
        return self._missing(keys, sources)

    def push(self, *, overwrite: bool = False, replace: bool = False, prune: bool = False) -> int:
        """Publish the records that the remote lacks, as `phonocache push` does, and give their number."""
        return _native.remote_push(self, replace, prune, overwrite)

    def pull(self) -> int:
        """Fetch and check all of the remote's records now, and give the number of those that were not here."""
        return _native.remote_pull(self)

    @contextlib.contextmanager
    def rebuild(self) -> Iterator["Dataset"]:
        """Give an empty dataset that replaces this one on a clean exit, and is dropped on an exception.

        Readers see all the old values until then. Workers may fill it too: it survives a fork and pickling.
        """
        fresh = self._begin_rebuild()
        fresh.cache, fresh._address, fresh._options = self.cache, self._address, self._options
        fresh._view = None
        fresh._given = fresh._identity()
        try:
            yield fresh
        except BaseException:
            # The daemon drops a draft by itself when its connection ends.
            with contextlib.suppress(CacheError):
                fresh._end_rebuild(False)
            raise
        fresh._end_rebuild(True)
        if self._view and self._view.tag:  # The builds have gone with the old records.
            _native.ignore_builds(self)
            self._view = None

    def update(self, other: Any = (), /, **more: Any) -> None:
        """As `dict.update`, in batches."""
        pairs = ((key, other[key]) for key in other.keys()) if hasattr(other, "keys") else other  # noqa: SIM118
        self.put_many(itertools.chain(pairs, more.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, self._arguments(0, self._view and self._view._replace(head=None))

    def _reduce_for_worker(self) -> tuple[Any, ...]:
        """A worker keeps to its job's version of the remote and its build. A pickle in a file must not, as it may be
        read any time."""
        return Dataset, self._arguments(_native.remote_version(self), self._view)

    def _arguments(self, version: int, view: View | None) -> tuple[Any, ...]:
        _, _, config, read_only, draft = self._identity()
        built = config if config == self._built_config else None
        own = self._given[1] if built else config
        return self.cache, self._address, own, self._options, read_only, draft, version, view, built

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dataset) and (self.cache, self._variant()) == (other.cache, other._variant())

    def __hash__(self) -> int:
        # Without the fingerprint, which a handle may learn after it has gone into a set.
        return hash((self.cache, self.name))

    def __repr__(self) -> str:
        return f"<phonocache.Dataset {self._variant()!r} of {self.cache!r}>"

    def _twin(self, view: View | None) -> "Dataset":
        """Another handle on the same variant."""
        return Dataset(*self._arguments(_native.remote_version(self), view))

    def _variant(self) -> str:
        name, fingerprint, _, _, draft = self._identity()
        address = f"{name}@{fingerprint}" if fingerprint else self._address
        return f"{address} draft {draft}" if draft else address


multiprocessing.reduction.register(Dataset, Dataset._reduce_for_worker)


def _check_name(name: object) -> None:
    """Only for what no C string can carry. The library checks the rest."""
    if not isinstance(name, str):
        raise TypeError(f"a dataset's name must be a string, not {type(name)}")
    if re.search(r"[\0\ud800-\udfff]", name):
        raise InvalidValueError(f"the dataset name {name!a} has a NUL or a lone surrogate; choose another")
