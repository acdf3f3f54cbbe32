"""What a loader takes from its datasets, and what it learns of them when it is made."""

import contextlib
import dataclasses
import difflib
import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .._errors import CacheError, InvalidValueError, MissingError, OmittedError
from .._follow.on_demand import EachKey
from .._padding import plain_number

_NAMED_KEYS = 5
# Of an empty dataset, so many values are computed at once, to see which axis varies.
_FIRST_VALUES = 8


@dataclasses.dataclass(frozen=True)
class Field:
    """One entry of a loader's batches: a dataset's values, or with `field` one part of each dict or tuple.

    Arrays are padded with `pad_value` along `axis`, by default the one that varies. `compute(key)` gives the whole
    value of a key that has no record.
    """

    dataset: Dataset
    field: str | int | None = None
    _: dataclasses.KW_ONLY
    axis: int | None = None
    pad_value: complex = 0
    compute: Callable[[str], Any] | None = None


@dataclasses.dataclass
class Column:
    name: str
    dataset: Dataset
    part: str | int | None
    axis: int | None
    padding: complex | None
    compute: EachKey | None
    is_listed: bool = False
    dtype: int = 0
    only_shape: tuple[int, ...] | None = None  # of all its arrays, if that leaves open which axis is time

    def handle(self, keys: _native.KeyList) -> Dataset:
        return self.compute.watched(keys) if self.compute else self.dataset

    def native(self, handle: Dataset) -> tuple[Any, ...]:
        return handle, self.part, self.axis, self.is_listed, self.dtype, self.padding

    def survey(self, keys: _native.KeyList, needs_lengths: bool) -> NDArray[np.int32]:
        """Settles the axis and the dtype, and gives each key's length."""
        handle = self.handle(keys)
        lengths, axis, is_listed, dtype = _native.survey(self.native(handle), keys)
        missing = np.flatnonzero(lengths < 0)
        if len(missing) and not self.compute:
            named = ", ".join(repr(keys[index]) for index in missing[:_NAMED_KEYS])
            raise MissingError(
                f"dataset {self.dataset.name!r} lacks {len(missing)} of the {len(keys)} keys: {named}"
                f"{' and more' * (len(missing) > _NAMED_KEYS)}; build them, leave them out, or give compute="
                + (explain_emptiness(self.dataset) if len(missing) == len(keys) else "")
            )
        if not needs_lengths:
            missing = (
                missing[:: len(missing) // _FIRST_VALUES + 1]
                if len(keys) - len(missing) < _FIRST_VALUES
                else missing[:0]
            )
        if len(missing) and self.compute:
            for start in range(0, len(missing), _FIRST_VALUES):
                self.compute.fill([keys[index] for index in missing[start : start + _FIRST_VALUES]])
            lengths, axis, is_listed, dtype = _native.survey(self.native(handle), keys)
        if needs_lengths and lengths.min() < 0:
            raise MissingError(
                f"dataset {self.dataset.name!r} did not keep all that was computed, so its lengths are unknown; "
                "make room in the cache, or give lengths="
            )
        if self.axis is None and axis is not None and lengths[lengths >= 0].min() == lengths.max():
            self.axis = self.choose_axis(keys[int(lengths.argmax())], axis)
            lengths, axis, is_listed, dtype = _native.survey(self.native(handle), keys)
        elif self.only_shape and (lengths[lengths >= 0] != self.only_shape[self.axis or 0]).any():
            self.only_shape = None
        self.axis, self.is_listed, self.dtype = axis, is_listed, dtype
        surveyed: NDArray[np.int32] = lengths
        return surveyed

    def choose_axis(self, key: str, longest: int) -> int:
        """For keys whose arrays are all alike, as a single clip's are. The dataset's other records may tell.

        If they do not, any axis serves to stack the arrays, but the field has no lengths.
        """
        (shape,) = self.dataset.shapes([key], field=self.part)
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
            self.only_shape = tuple(shape)
        return longest

    def require_axis(self) -> None:
        if self.only_shape:
            raise InvalidValueError(_ask_for_axis(self.name, self.only_shape))


class BatchWithoutLengths(dict[str, Any]):
    """A batch in which a field's axis is not known. It says so to whoever asks for that field's lengths."""

    def __missing__(self, key: object) -> Any:
        name = str(key).removesuffix("_lengths")
        if len(shape := getattr(self.get(name), "shape", ())) > 2:
            raise OmittedError(_ask_for_axis(name, tuple(shape[1:])))
        raise KeyError(key)


def _ask_for_axis(name: str, shape: tuple[int, ...]) -> str:
    return (
        f"every array of the field {name!r} has the shape {shape}, so nothing shows which axis has its lengths; "
        "say which is time, as in Field(dataset, axis=0)"
    )


def explain_emptiness(dataset: Dataset) -> str:
    """To follow a message about missing keys."""
    status = json.loads(dataset.cache._status(False))
    everywhere = status["datasets"] + status.get("remote", {}).get("datasets", [])
    listed = [entry for entry in everywhere if entry.get("records")]
    if any(entry["name"] == dataset.name and entry["fingerprint"] != dataset.fingerprint for entry in listed):
        return ". The name has records under another config, which `phonocache status --json` shows"
    near = difflib.get_close_matches(dataset.name, {entry["name"] for entry in listed} - {dataset.name}, 1)
    return f". Did you mean {near[0]!r}?" if near else ""


def columns_of(fields: Mapping[str, Dataset | Field]) -> list[Column]:
    """Equal datasets get one handle, so that their fields come from one read."""
    if isinstance(fields, Dataset) or not isinstance(fields, Mapping) or not fields:
        raise InvalidValueError(
            'give the fields as a dict, as in {"ids": tokens, "mel": Field(features, "mel")}'
        )
    given = {name: field if isinstance(field, Field) else Field(field) for name, field in fields.items()}
    columns = []
    computes: dict[Dataset, EachKey] = {}
    for name, field in given.items():
        if not isinstance(field.dataset, Dataset):
            raise InvalidValueError(f"the field {name!r} needs a dataset, not {type(field.dataset).__name__}")
        if name == "keys" or f"{name}_lengths" in given:
            clash = name if name == "keys" else f"{name}_lengths"
            raise InvalidValueError(f"a batch has its own entry {clash!r}; give that field another name")
        if any(other.compute and other.dataset is field.dataset for other in given.values()):
            _native.turn_to_own(field.dataset)
        field.dataset._find_build()
        if field.dataset.fingerprint is None:
            len(field.dataset)  # A handle without a config learns its variant by any call.
    for name, field in given.items():
        alike = [other for other in given.values() if other.dataset == field.dataset]
        # A handle that has the config may store.
        computing = [other for other in alike if other.compute]
        if any(other.compute != computing[0].compute for other in computing):
            raise InvalidValueError(
                f"dataset {field.dataset.name!r} has two compute= functions; one gives the whole value"
            )
        first = (computing or alike)[0]
        compute = (
            computes.setdefault(first.dataset, EachKey(first.dataset, first.compute))
            if first.compute
            else None
        )
        columns.append(
            Column(name, first.dataset, field.field, field.axis, plain_number(field.pad_value), compute)
        )
    return columns


def giver_of_keys(fields: Mapping[str, Dataset | Field]) -> Dataset:
    """The first field that names a build, or else the first."""
    datasets = [field.dataset if isinstance(field, Field) else field for field in fields.values()]
    return next((each for each in datasets if each._view and each._view.tag), datasets[0])
