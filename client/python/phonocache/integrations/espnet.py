"""ESPnet2: the data type `phonocache`, as in `NAME,speech,phonocache` or `NAME,speech,phonocache:FIELD`."""

import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._cache import Cache, connect
from .._errors import InvalidValueError, MissingError
from .._frameworks import needs
from ._support import Framework, patch_requested

with needs("espnet2"):
    from espnet2.train import dataset as espnet
    from espnet2.train import iterable_dataset

__all__ = ["Reader", "install"]

_ESPNET = Framework("espnet", "202611")

_HELP = """A phonocache dataset. Give its name in place of a path.
'phonocache:FIELD' reads one field of records that are dicts.

   libri/fbank,speech,phonocache
   libri/json,text,phonocache:target1"""


class Reader(Mapping[str, Any]):
    """A dataset's arrays or texts by utterance, in the sorted order of a Kaldi data directory."""

    def __init__(self, name: str, loader_type: str = "phonocache", cache: Cache | None = None) -> None:
        kind, _, self.field = loader_type.partition(":")
        # ESPnet sends every type here that merely starts with our name.
        if kind != "phonocache":
            raise InvalidValueError(
                f"there is no data type {loader_type!r}; use phonocache or phonocache:FIELD"
            )
        self.records = (cache or connect()).dataset(name)
        self._keys = sorted(self.records)
        if not self._keys:
            raise MissingError(
                f'dataset "{name}" has no records in {self.records.cache!r}; fill it with `phonocache import`'
            )

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __getitem__(self, key: str) -> Any:
        value = self._select(key, self.records[key])
        if isinstance(value, str):
            return value
        array = np.array([value]) if isinstance(value, numbers.Number) else np.asarray(value)
        # ESPnet refuses unsigned integers, which is how token IDs are often stored.
        return array.astype(np.int64) if array.dtype.kind == "u" and array.itemsize < 8 else array

    def _select(self, key: str, record: Any) -> Any:
        if isinstance(record, dict):
            if self.field in record:
                return record[self.field]
            advice = f"has the fields {', '.join(map(str, record))}; name one, as in phonocache:FIELD"
        elif self.field:
            advice = f"has no fields, so no {self.field!r}; use the type phonocache alone"
        else:
            return record
        raise InvalidValueError(f'dataset "{self.records.name}": {key!r} {advice}')


class _Unprocessed:
    """Stands in for the ESPnetDataset in which an iterable dataset looks up what it cannot stream.

    That one runs the preprocessor on its share of an utterance, and the iterable dataset then runs it on the whole.
    Our values go round the first run, so that they are processed once, like those of `kaldi_ark` and `npy`.
    """

    def __init__(self, others: Any, readers: dict[str, Reader]) -> None:
        self.others, self.readers = others, readers

    def __iter__(self) -> Iterator[str]:
        return iter(next(iter(self.readers.values())))

    def __getitem__(self, uid: str) -> tuple[str, dict[str, Any]]:
        others = self.others[uid][1] if self.others.loader_dict else {}
        return uid, {**{name: reader[uid] for name, reader in self.readers.items()}, **others}


_Iterable = _ESPNET.require(iterable_dataset, "IterableESPnetDataset")
_native_init = _Iterable.__init__


@functools.wraps(_native_init)
def _init(self: Any, *args: Any, **kwargs: Any) -> None:
    _native_init(self, *args, **kwargs)
    if self.non_iterable_dataset is not None:
        loaders = self.non_iterable_dataset.loader_dict
        if ours := {name: loaders.pop(name) for name in list(loaders) if isinstance(loaders[name], Reader)}:
            self.non_iterable_dataset = _Unprocessed(self.non_iterable_dataset, ours)


def install(cache: Cache | None = None) -> None:
    """Register the data type in this process. The default cache is `connect()`."""
    types = _ESPNET.require(espnet, "DATA_TYPES")
    dataset = _ESPNET.require(espnet, "ESPnetDataset")
    _ESPNET.require(dataset, "_build_loader", uses=("DATA_TYPES", "match"))
    _ESPNET.require(dataset, "__getitem__", uses=("loader_dict",))
    _ESPNET.require(_Iterable, "__iter__", uses=("non_iterable_dataset",))
    if not all(
        isinstance(entry, dict) and set(entry) == {"func", "kwargs", "help"} for entry in types.values()
    ):
        raise _ESPNET.changed("the entries of DATA_TYPES are no longer func, kwargs and help")
    types["phonocache"] = {
        "func": functools.partial(Reader, cache=cache),
        "kwargs": ["loader_type"],
        "help": _HELP,
    }
    _Iterable.__init__ = _init


if patch_requested("espnet"):
    install()
