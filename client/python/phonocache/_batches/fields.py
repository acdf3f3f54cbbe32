"""What a loader takes from its datasets, and what it learns of them when it is made."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._dataset import Dataset
from .._errors import InvalidValueError, MissingError
from .._hooks import Aligned
from .._padding import plain_number

_NAMED_KEYS = 5
# Of an empty dataset, so many values are computed to see which axis varies.
_FIRST_VALUES = 4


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
class _EachKey:
    compute: Callable[[str], Any]

    def __call__(self, keys: list[str]) -> Aligned:
        return Aligned(self.values(keys))

    def values(self, keys: list[str]) -> Iterator[Any]:
        for key in keys:
            try:
                yield self.compute(key)
            except Exception as error:
                if hasattr(error, "add_note"):
                    error.add_note(f"while computing the key {key!r}")
                raise


@dataclasses.dataclass
class Column:
    name: str
    dataset: Dataset
    part: str | int | None
    axis: int | None
    padding: complex | None
    compute: _EachKey | None
    is_listed: bool = False

    def native(self) -> tuple[Any, ...]:
        return self.dataset, self.part, self.axis, self.is_listed, self.padding

    def survey(self, keys: _native.KeyList, needs_lengths: bool) -> NDArray[np.int32]:
        """Settles the axis, and gives each key's length."""
        lengths, axis, is_listed = _native.survey(self.native(), keys)
        missing = np.flatnonzero(lengths < 0)
        if len(missing) and not self.compute:
            named = ", ".join(repr(keys[index]) for index in missing[:_NAMED_KEYS])
            raise MissingError(
                f"dataset {self.dataset.name!r} lacks {len(missing)} of the {len(keys)} keys: {named}"
                f"{' and more' * (len(missing) > _NAMED_KEYS)}; build them, leave them out, or give compute="
            )
        wanted = missing if needs_lengths else missing[: max(_FIRST_VALUES - len(keys) + len(missing), 0)]
        if len(wanted) and self.compute:
            for start in range(0, len(wanted), 16):
                self.dataset.get_or_compute_many(
                    [keys[index] for index in wanted[start : start + 16]], self.compute
                )
            lengths, axis, is_listed = _native.survey(self.native(), keys)
        if needs_lengths and lengths.min() < 0:
            raise MissingError(
                f"dataset {self.dataset.name!r} did not keep all that was computed, so its lengths are unknown; "
                "make room in the cache, or give lengths="
            )
        # A few values may be of one length by chance.
        if self.axis is None and (not len(missing) or len(np.unique(lengths[lengths >= 0])) > 1):
            self.axis = axis
        self.is_listed = is_listed
        surveyed: NDArray[np.int32] = lengths
        return surveyed


def columns_of(fields: Mapping[str, Dataset | Field]) -> list[Column]:
    """Equal datasets get one handle, so that their fields come from one read."""
    if isinstance(fields, Dataset) or not isinstance(fields, Mapping) or not fields:
        raise InvalidValueError(
            'give the fields as a dict, as in {"ids": tokens, "mel": Field(features, "mel")}'
        )
    given = {name: field if isinstance(field, Field) else Field(field) for name, field in fields.items()}
    columns = []
    for name, field in given.items():
        if not isinstance(field.dataset, Dataset):
            raise InvalidValueError(f"the field {name!r} needs a dataset, not {type(field.dataset).__name__}")
        if name == "keys" or f"{name}_lengths" in given:
            clash = name if name == "keys" else f"{name}_lengths"
            raise InvalidValueError(f"a batch has its own entry {clash!r}; give that field another name")
        "?" in field.dataset  # noqa: B015, as a handle without a config learns its variant by any read
    for name, field in given.items():
        alike = [other for other in given.values() if other.dataset == field.dataset]
        # A handle that has the config may store.
        computing = [other for other in alike if other.compute]
        if any(other.compute != computing[0].compute for other in computing):
            raise InvalidValueError(
                f"dataset {field.dataset.name!r} has two compute= functions; one gives the whole value"
            )
        first = (computing or alike)[0]
        compute = _EachKey(first.compute) if first.compute else None
        columns.append(
            Column(name, first.dataset, field.field, field.axis, plain_number(field.pad_value), compute)
        )
    return columns
