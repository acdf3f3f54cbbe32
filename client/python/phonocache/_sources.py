"""What a value was computed from: its digest, and which key it goes with."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._canonical import Encoder, UnstableError, dumps
from ._errors import InvalidValueError

_END = object()


class Resolved(NamedTuple):
    digest: bytes
    files: list[tuple[Any, bytes]]  # each path with its digest, to tell whether it changes meanwhile


class InputEncoder(Encoder):
    """For inputs, where a tuple may well give another result than a list."""

    def __init__(
        self, cache: _native.Cache, paths_are_files: bool, known: Iterable[tuple[Any, bytes]] = ()
    ) -> None:
        self.cache, self.paths_are_files, self.known = cache, paths_are_files, known
        self.files: list[tuple[Any, bytes]] = []
        self.classes: list[type] = []  # of the dataclasses and named tuples

    def record(self, value: object, fields: Mapping[str, Any], depth: int) -> dict[str, Any]:
        if type(value) not in self.classes:
            self.classes.append(type(value))
        return super().record(value, fields, depth)

    def sequence(self, value: tuple[Any, ...], depth: int) -> Any:
        return {"$tuple": self.items(value, depth + 1)}

    def leaf(self, value: Any, depth: int) -> Any:
        # A narrow scalar gives a narrow result. The wide ones stand for Python's own numbers.
        if isinstance(value, np.number) and value.dtype not in (np.int64, np.float64, np.complex128):
            return {"$scalar": [value.dtype.name, super().leaf(value, depth)]}
        return super().leaf(value, depth)

    def path(self, value: os.PathLike[Any]) -> Any:
        return self.file(value) if self.paths_are_files else super().path(value)

    def file(self, path: Any) -> dict[str, str]:
        for each, digest in self.known:  # noqa: B007
            if each == path:
                break
        else:
            digest = self.cache._file_digest(path)
        self.files.append((path, digest))
        return {"$file": digest.hex()}

    def resolved(self, data: Any) -> Resolved:
        if len(self.files) == 1 and data == {"$file": self.files[0][1].hex()}:
            return Resolved(self.files[0][1], self.files)
        digest = _native.digest(data.encode()) if type(data) is str else _native.digest_inputs(dumps(data))
        return Resolved(digest, self.files)


def resolve(cache: _native.Cache, source: object) -> Resolved:
    """A text or bytes stand for themselves, a path object for its file's contents, and containers hold either."""
    if type(source) is Resolved:
        return source
    if isinstance(source, bytes):
        return Resolved(_native.digest(source), [])
    encoder = InputEncoder(cache, paths_are_files=True)
    try:
        return encoder.resolved(encoder.encode(source, 1))
    except UnstableError as error:
        raise error.refusal(None, "source", "use texts, numbers, arrays and pathlib paths") from None


def files_changed(cache: _native.Cache, files: list[tuple[Any, bytes]]) -> bool:
    try:
        return any(cache._file_digest(path) != digest for path, digest in files)
    except OSError:
        return True


def _source_for(key: str, sources: Mapping[str, Any]) -> Any:
    try:
        return sources[key]
    except KeyError:
        raise InvalidValueError(f"there is no source for the key {key!r}; give one for each key") from None


def in_order(keys: Iterable[str], sources: Mapping[str, Any] | Iterable[Any]) -> Iterable[Any]:
    return [_source_for(key, sources) for key in keys] if isinstance(sources, Mapping) else sources


def with_sources(
    pairs: Iterable[tuple[str, Any]], sources: Mapping[str, Any] | Iterable[Any] | None
) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(sources, str | bytes):
        raise TypeError("sources must be a list, not one string")
    if sources is None or isinstance(sources, Mapping):
        for key, value in pairs:
            yield key, value, None if sources is None else _source_for(key, sources)
        return
    remaining = iter(sources)
    for key, value in pairs:
        source = next(remaining, _END)
        if source is _END:
            raise InvalidValueError(f"the sources end before key {key!r}; give one source for each pair")
        yield key, value, source
    if next(remaining, _END) is not _END:
        raise InvalidValueError("there are more sources than pairs; give one source for each pair")
