"""What a loader learns of a corpus's fields when it is made."""

import contextlib
import dataclasses
import difflib
import itertools
import json
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError, InvalidValueError, MissingError
from .._follow.on_demand import EachKey
from .fields import DTYPES, Field, Partner, Shaping, shaping_of

_NAMED_KEYS = 5
# Of an empty dataset, so many values are computed at once, to see which axis varies.
_FIRST_VALUES = 8
_LENGTHS_AT_ONCE = 1 << 24
_FLOAT64 = DTYPES.index("float64") + 1

Lengths = NDArray[np.int32]


@dataclasses.dataclass(eq=False)
class Column:
    """A field of a dataset."""

    name: str
    dataset: Dataset
    part: str | int | None
    axis: int | None
    shaping: Shaping
    compute: EachKey | None
    key: Partner | None
    is_listed: bool = False
    dtype: int = 0
    is_open: bool = False  # a further value may change the dtype
    shape: tuple[int, ...] = ()  # the largest
    only_shape: tuple[int, ...] | None = None  # of all its arrays, if that leaves open which axis is time
    keys: _native.KeyList | None = None  # with `compute`, those that it is known to read
    # With a function as `key`, the sorted hashes of the keys that have been surveyed.
    surveyed: NDArray[np.uint64] | None = None

    @property
    def is_drawn(self) -> bool:
        """Whether a function says which records it reads."""
        return self.key is not None and not isinstance(self.key, Mapping)

    def native(self, handle: Dataset) -> tuple[Any, ...]:
        return handle, self.part, self.axis, self.is_listed, self.dtype, self.shaping.pad_value

    def settle(self, found: tuple[Any, ...]) -> Lengths:
        lengths: Lengths = found[0]
        axis, self.is_listed, self.dtype, self.is_open, self.shape = found[1:]
        present = lengths[lengths >= 0]
        if self.axis is None and axis is not None and present.min() == present.max():
            axis = self._choose_axis(axis)
            lengths[lengths >= 0] = self.shape[axis]
        elif self.only_shape and (present != self.only_shape[self.axis or 0]).any():
            self.only_shape = None
        self.axis = axis
        if self.shaping.needs_axis and len(present) and not self.shape:
            raise InvalidValueError(
                f"the field {self.name!r} has no arrays, so it cannot have hop, mask, length or multiple_of"
            )
        return lengths

    def _choose_axis(self, longest: int) -> int:
        """For keys whose arrays are all alike, as a single clip's are. The dataset's other records may tell.

        If they do not, any axis serves to stack the arrays, but the field has no lengths.
        """
        shape = self.shape
        if len(shape) == 1:
            return 0
        with contextlib.suppress(CacheError):
            others = self.dataset.shapes(list(itertools.islice(self.dataset, 64)), field=self.part)
            varying = {
                axis
                for other in others
                if len(other) == len(shape)
                for axis in range(len(shape))
                if other[axis] != shape[axis]
            }
            if len(varying) == 1:
                return varying.pop()
        if sum(length != 1 for length in shape) > 1:
            self.only_shape = shape
        return longest

    def require_axis(self) -> None:
        if self.only_shape:
            raise InvalidValueError(ask_for_axis(self.name, self.only_shape))

    def describe(self) -> str:
        shape = ", ".join("T" if axis == self.axis else str(size) for axis, size in enumerate(self.shape))
        return (
            "neither arrays nor numbers" if self.is_listed else f"{DTYPES[self.dtype - 1]} of shape ({shape})"
        )


def ask_for_axis(name: str, shape: tuple[int, ...]) -> str:
    return (
        f"every array of the field {name!r} has the shape {shape}, so nothing shows which axis has its lengths; "
        "say which is time, as in Field(dataset, axis=0) for (T, 80) or axis=1 for (80, T)"
    )


def _lacks(what: str, missing: Sequence[Any], count: int, total: int) -> str:
    named = ", ".join(map(repr, missing[:_NAMED_KEYS])) + (" and more" if count > _NAMED_KEYS else "")
    return f"{what} lacks {count} of the {total} keys: {named}"


def each_key(keys: _native.KeyList) -> Iterator[str]:
    return map(keys.__getitem__, range(len(keys)))


def look_up(what: str, mapping: Mapping[Any, Any], keys: Iterator[Any]) -> Iterator[Any]:
    for done, key in enumerate(keys):
        try:
            yield mapping[key]
        except KeyError:
            rest = list(keys)
            missing = [key, *(other for other in rest if other not in mapping)]
            raise MissingError(_lacks(what, missing, len(missing), done + 1 + len(rest))) from None


def _survey_some(
    columns: Sequence[Column], keys: _native.KeyList, needs_lengths: bool
) -> list[tuple[Any, ...]]:
    dataset, compute = columns[0].dataset, columns[0].compute
    handle = compute.watched(keys) if compute else dataset
    fields = tuple((column.native(handle), column.shaping.dtype) for column in columns)
    found = _native.survey(fields, keys)
    missing = np.flatnonzero(found[0][0] < 0)
    if len(missing) and not compute:
        named = [keys[index] for index in missing[:_NAMED_KEYS]]
        raise MissingError(
            _lacks(f"dataset {dataset.name!r}", named, len(missing), len(keys))
            + "; build them, leave them out, or give compute="
            + (explain_emptiness(dataset) if len(missing) == len(keys) else "")
        )
    if not needs_lengths:
        has_enough = len(keys) - len(missing) >= _FIRST_VALUES
        missing = missing[:0] if has_enough else missing[:: len(missing) // _FIRST_VALUES + 1]
    if len(missing) and compute:
        for start in range(0, len(missing), _FIRST_VALUES):
            compute.fill([keys[index] for index in missing[start : start + _FIRST_VALUES]])
        found = _native.survey(fields, keys)
    if needs_lengths and found[0][0].min() < 0:
        raise MissingError(
            f"dataset {dataset.name!r} did not keep all that was computed, so its lengths are unknown; "
            "make room in the cache, or give lengths="
        )
    return found


def survey(
    columns: Sequence[Column], keys: _native.KeyList, needs_lengths: bool
) -> Iterator[tuple[Column, Lengths]]:
    """Settles the axes and dtypes of columns of one dataset, and gives each one's lengths."""
    at_once = _LENGTHS_AT_ONCE // max(len(keys), 1) + 1
    for start in range(0, len(columns) if len(keys) else 0, at_once):
        some = columns[start : start + at_once]
        for column, found in zip(some, _survey_some(some, keys, needs_lengths), strict=True):
            yield column, column.settle(found)


def match_corpora(columns: Sequence[Column]) -> None:
    """Makes one field's columns of all corpora alike, as they share batches."""
    known = [column for column in columns if column.dtype or column.is_listed]
    model = min(known, key=lambda column: (bool(column.only_shape), column.is_open), default=columns[0])
    for number, column in enumerate(columns):
        if column not in known:
            column.axis, column.is_listed, column.dtype = model.axis, model.is_listed, model.dtype
            continue
        if column.only_shape and not model.only_shape and len(column.shape) == len(model.shape):
            column.axis, column.only_shape = model.axis, None
        if column.is_open and model.dtype == _FLOAT64:
            column.dtype = _FLOAT64
        if column.describe() != model.describe() or column.only_shape != model.only_shape:
            raise InvalidValueError(
                f"the field {column.name!r} has {column.describe()} in corpus {number}, but {model.describe()} in "
                f"corpus {columns.index(model)}; dtype= casts them, and axis= says which axis may differ"
            )
    for column in columns:
        if column.shaping.needs_axis:
            column.require_axis()


@dataclasses.dataclass
class Table:
    """A field of a mapping."""

    name: str
    mapping: Mapping[str, Any]
    cast: int
    key: Partner | None
    dtype: np.dtype[Any] | None = None  # None if its values are listed
    is_empty: bool = False

    def survey(self, keys: _native.KeyList) -> None:
        read = each_key(keys)
        if isinstance(self.key, Mapping):
            read = look_up(f"key= of the field {self.name!r}", self.key, read)
        elif self.key is not None:
            read = iter(self.mapping)
        values = list(look_up(f"the mapping of the field {self.name!r}", self.mapping, read))
        are_numbers = all(issubclass(kind, numbers.Number | np.bool_) for kind in set(map(type, values)))
        array = np.array(values if are_numbers else [None])
        self.dtype, self.is_empty = None if array.dtype == object else array.dtype, not values
        if not self.cast:
            return
        wanted = DTYPES[self.cast - 1]
        if (
            self.dtype is None
            or wanted == "bfloat16"
            or (array.dtype.kind == "c") != wanted.startswith("complex")
        ):
            raise InvalidValueError(
                f"the mapping of the field {self.name!r} cannot be cast to dtype={wanted}"
            )
        with np.errstate(all="ignore"):
            cast = array.astype(wanted)
            fits = (
                cast == np.trunc(array * 1)
                if cast.dtype.kind in "iu"
                else np.isfinite(cast) >= np.isfinite(array)
            )
        if not fits.all():
            raise InvalidValueError(
                f"the field {self.name!r} has the value {values[fits.argmin()]!r}, which dtype={wanted} cannot hold"
            )
        self.dtype = cast.dtype


def explain_emptiness(dataset: Dataset) -> str:
    """To follow a message about missing keys."""
    status = json.loads(dataset.cache._status(False))
    everywhere = status["datasets"] + status.get("remote", {}).get("datasets", [])
    listed = [entry for entry in everywhere if entry.get("records")]
    if any(entry["name"] == dataset.name and entry["fingerprint"] != dataset.fingerprint for entry in listed):
        return ". The name has records under another config, which `phonocache status --json` shows"
    near = difflib.get_close_matches(dataset.name, {entry["name"] for entry in listed} - {dataset.name}, 1)
    return f". Did you mean {near[0]!r}?" if near else ""


def columns_of(fields: Mapping[str, Any]) -> tuple[list[Column], list[Table]]:
    """Takes a Field for each name. Equal datasets get one handle, so that their fields come from one read."""
    stored: dict[str, tuple[Dataset, Field]] = {
        name: (field.dataset, field) for name, field in fields.items() if isinstance(field.dataset, Dataset)
    }
    for dataset in {id(dataset): dataset for dataset, field in stored.values() if field.compute}.values():
        _native.turn_to_own(dataset)
    for dataset in {id(dataset): dataset for dataset, _ in stored.values()}.values():
        dataset._find_build()
        if dataset.fingerprint is None:
            len(dataset)  # A handle without a config learns its variant by any call.
    handles: dict[Dataset, tuple[Dataset, EachKey | None]] = {}
    for dataset, field in stored.values():
        compute = handles.setdefault(dataset, (dataset, None))[1]
        if field.compute and compute and field.compute != compute.compute:
            raise InvalidValueError(
                f"dataset {dataset.name!r} has two compute= functions; one gives the whole value"
            )
        if field.compute and not compute:
            handles[dataset] = (
                dataset,
                EachKey(dataset, field.compute),
            )  # A handle that has the config may store.
    columns = []
    for name, (dataset, field) in stored.items():
        handle, compute = handles[dataset]
        columns.append(
            Column(name, handle, field.field, field.axis, shaping_of(name, field), compute, field.key)
        )
    tables = [
        Table(name, field.dataset, shaping_of(name, field).dtype, field.key)
        for name, field in fields.items()
        if name not in stored
    ]
    return columns, tables
