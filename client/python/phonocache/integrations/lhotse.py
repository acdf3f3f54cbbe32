"""Lhotse's storage backend `phonocache`, at `phonocache://NAME`. Importing this module registers it."""

import contextlib
import contextvars
import functools
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._cache import Cache, connect
from .._connection import StrPath
from .._dataset import Dataset
from .._errors import AmbiguousError, InvalidValueError
from .._frameworks import needs
from .._options import TOLERANCE_KEY
from ._support import Framework

with needs("lhotse"):
    from lhotse.features import base, io

__all__ = ["PhonocacheReader", "PhonocacheWriter", "install"]

_LHOTSE = Framework("lhotse", tested="1.33.0")
# Lhotse may pass the URL through pathlib, which drops a slash, and with_path_prefix puts a folder before it.
# Parallel extraction appends /feats-N.
_URL = re.compile(r"(?:.*?/)??phonocache://?(?P<name>.+?)/*(?:/(?P<job>feats-\d+))?")
_READABLE_KEY_LENGTH = 1000
# The key of a chunky archive: an offset, and the size of each chunk.
_PLACE = re.compile(r"\d+(?:,\d+)+")
_copying = contextvars.ContextVar("copying", default=False)


def _check_hooks() -> None:
    require = _LHOTSE.require
    require(io, "register_reader", "cls")
    require(io, "register_writer", "cls")
    require(require(io, "FeaturesReader"), "read", "self", "key", "left_offset_frames", "right_offset_frames")
    require(require(io, "FeaturesWriter"), "write", "self", "key", "value")


_check_hooks()
_native_copy_feats = _LHOTSE.require(base.Features, "copy_feats", "self", "writer", uses=("write",))


class PhonocacheReader(io.FeaturesReader):
    """Reads arrays, or just the frames that a cut needs."""

    name = "phonocache"

    def __init__(self, storage_path: StrPath, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.dataset, _ = _locate(storage_path)

    def read(
        self, key: str, left_offset_frames: int = 0, right_offset_frames: int | None = None
    ) -> NDArray[Any]:
        if left_offset_frames == 0 and right_offset_frames is None:
            return np.asarray(self.dataset[key])
        return np.asarray(self.dataset.get_slice(key, left_offset_frames, right_offset_frames))


class PhonocacheWriter(io.FeaturesWriter):
    """Stores arrays. Mode "a" keeps what the dataset holds, and "w" drops it first.

    `compress` and `tolerance` are as for `Cache.dataset`. lilcom's own tolerance is 1/64.
    """

    name = "phonocache"

    def __init__(
        self,
        storage_path: StrPath,
        mode: str = "a",
        *args: Any,
        compress: bool = False,
        tolerance: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if mode not in ("a", "ab", "w", "wb"):
            raise InvalidValueError(f'{storage_path}: no mode {mode!r}; use "a" to add, or "w" to start anew')
        self.dataset, self._prefix = _locate(storage_path, compress, tolerance)
        self._storage_path = os.fspath(storage_path)
        if tolerance:  # The name may come to have variants with others.
            self._storage_path = f"phonocache://{self.dataset._variant()}/{self._prefix}".rstrip("/")
        if mode.startswith("w"):
            self._drop_own_records()

    @classmethod
    def with_options(cls, *, compress: bool = False, tolerance: float | None = None) -> Any:
        """A `storage_type` that makes writers with these options."""
        return _WriterType(cls, compress=compress, tolerance=tolerance)

    @property
    def storage_path(self) -> str:
        return self._storage_path

    def write(self, key: str, value: NDArray[Any]) -> str:
        array = np.asarray(value)
        key = self._prefix + _fit_key(key) + (f"#{_digest(array)}" if _is_borrowed(key) else "")
        # Not batched: Lhotse may flush a manifest that names the record as soon as this returns.
        # A plain put also keeps the dataset from eviction, and nothing could compute a lost record again.
        self.dataset.put(key, array)
        return key

    def close(self) -> None:
        """Nothing is pending. Callers of Lhotse's archive writers expect this method."""

    def _drop_own_records(self) -> None:
        # The writes that follow would be refused, but only after the records were gone.
        address = self.dataset._address
        tolerance = self.dataset._options.tolerance or None
        config = _dataset.__wrapped__(self.dataset.cache, address, False, tolerance).config
        if address == self.dataset.name and config not in (None, {TOLERANCE_KEY: tolerance}):
            raise AmbiguousError(
                f"{self._storage_path}: the dataset was built with a config, and is not Lhotse's to overwrite; "
                "choose another name"
            )
        if not self._prefix:
            self.dataset.clear()
            return
        for key in [key for key in self.dataset if key.startswith(self._prefix)]:
            with contextlib.suppress(KeyError):  # It may be the remote's alone.
                del self.dataset[key]


class _WriterType(functools.partial[PhonocacheWriter]):
    name = PhonocacheWriter.name


def install(worker_id: int | None = None) -> None:
    """Register the backend. As a `worker_init_fn`, this brings it to spawned workers that never import it."""
    io.register_reader(PhonocacheReader)
    io.register_writer(PhonocacheWriter)
    found = _LHOTSE.require(io, "get_reader")("phonocache"), _LHOTSE.require(io, "get_writer")("phonocache")
    if found != (PhonocacheReader, PhonocacheWriter):
        raise _LHOTSE.changed("a registered backend is not found by its name")
    base.Features.copy_feats = _copy_feats


@functools.wraps(_native_copy_feats)
def _copy_feats(self: Any, writer: Any) -> Any:
    """Every `copy_feats` of Lhotse ends here. Its call of `write` looks like any other."""
    token = _copying.set(True)
    try:
        return _native_copy_feats(self, writer)
    finally:
        _copying.reset(token)


def _is_borrowed(key: str | bytes) -> bool:
    """Whether the key is another storage's. It is unique only there, so it must not replace an array here."""
    return _copying.get() or (isinstance(key, str) and _PLACE.fullmatch(key) is not None)


def _digest(array: NDArray[Any]) -> str:
    return _native.digest(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).hex()


def _locate(
    storage_path: StrPath, compress: bool = False, tolerance: float | None = None
) -> tuple[Dataset, str]:
    """Give the dataset, which all jobs of an extraction share, and the prefix that keeps their keys apart."""
    match = _URL.fullmatch(os.fspath(storage_path))
    if not match:
        raise InvalidValueError(
            f"the storage path {str(storage_path)!r} names no dataset; use phonocache://NAME"
        )
    cache = _default_cache(os.environ.get("PHONOCACHE_SOCKET"), os.environ.get("PHONOCACHE_DIR"))
    return _dataset(cache, match["name"], compress, tolerance), f"{match['job']}/" if match["job"] else ""


# Lhotse makes a reader for every load, so connections and handles are kept here.
@functools.lru_cache(maxsize=8)
def _default_cache(*environment: str | None) -> Cache:
    return connect()


@functools.lru_cache(maxsize=1024)
def _dataset(cache: Cache, name: str, compress: bool, tolerance: float | None) -> Dataset:
    options: dict[str, Any] = {"allow_empty": True, "allow_nonfinite": True, "compress": compress}
    # Manifests of exact features have the bare name, which a variant with a tolerance must not take from them.
    try:
        found = cache.dataset(name, tolerance=tolerance, **options)
    except AmbiguousError:
        listed = [entry["config"] for entry in cache.status()["datasets"] if entry["name"] == name]
        if not all(config is None or _is_only_rounded(config) for config in listed):
            raise
    else:
        if tolerance or found.name != name or not _is_only_rounded(found.config):
            return found
    return cache.dataset(name, tolerance=0, **options)


def _is_only_rounded(config: object) -> bool:
    return isinstance(config, dict) and config.keys() == {TOLERANCE_KEY}


def _fit_key(key: str | bytes) -> str:
    """copy_feats passes on another backend's key, which may be a long list of offsets or the data itself."""
    if isinstance(key, str) and 0 < len(key) <= _READABLE_KEY_LENGTH and key.isprintable():
        return key
    return _native.digest(key.encode(errors="surrogatepass") if isinstance(key, str) else key).hex()


install()
