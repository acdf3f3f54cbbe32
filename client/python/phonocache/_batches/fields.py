"""What users say of a loader's fields and corpora, and the checks that need no record."""

import contextlib
import dataclasses
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._dataset import Dataset
from .._errors import InvalidValueError
from .._padding import plain_number

# In the order of the library's pc_dtype, which counts from 1.
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
_LARGEST = 2**31 - 1

Partner = Mapping[str, str] | Callable[[str, np.random.Generator], str]


@dataclasses.dataclass(frozen=True)
class Field:
    """One entry of a loader's batches: a dataset's values, or with `field` one part of each dict or tuple.

    A mapping of keys to numbers or texts may stand in for the dataset. Arrays are cast to `dtype`, and padded with
    `pad_value` along `axis`, by default the one that varies: to `length`, or to a multiple of `multiple_of`. `mask`
    adds NAME_mask. One step lasts `hop` units of the loader's `crop`. `key` says which record to read for a key, as a
    mapping or as a function of the key and a NumPy generator. `compute(key)` gives the whole value of a key that has no
    record.
    """

    dataset: Dataset | Mapping[str, Any]
    field: str | int | None = None
    _: dataclasses.KW_ONLY
    axis: int | None = None
    pad_value: complex = 0
    compute: Callable[[str], Any] | None = None
    dtype: Any = None
    multiple_of: int | None = None
    length: int | None = None
    mask: bool = False
    hop: int | None = None
    key: Partner | None = None


Fields = Mapping[str, Dataset | Mapping[str, Any] | Field]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Fields and keys that a loader mixes with others. `weight` is its share of the rows."""

    fields: Fields
    keys: Iterable[str] | None = None
    weight: float | None = None


class Shaping(NamedTuple):
    """What becomes of a field's values, in every corpus alike. 0 is for none."""

    dtype: int
    mask: bool
    hop: int
    length: int
    multiple_of: int
    pad_value: complex | None

    @property
    def needs_axis(self) -> bool:
        return bool(self.mask or self.hop or self.length or self.multiple_of)


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int | None:
    """None stays None."""
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most or value % 1 != 0:
        limit = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        raise InvalidValueError(f"{name} has to be a whole number {limit}, and is {value!r}")
    number: Any = value
    return int(number)


def check_function(name: str, function: Any, first: str) -> Any:
    try:
        with contextlib.suppress(ValueError):  # One that is written in C may have no signature.
            inspect.signature(function).bind(first, "rng")
    except TypeError:
        raise InvalidValueError(
            f"{name} has to be a function of ({first}, rng), and is {function!r}"
        ) from None
    return function


def _dtype_code(name: str, dtype: Any) -> int:
    if dtype is None:
        return 0
    text = str(dtype).removeprefix("torch.")
    try:
        return DTYPES.index(text if text in DTYPES else np.dtype(dtype).name) + 1
    except (TypeError, ValueError):
        raise InvalidValueError(
            f"the field {name!r} has dtype={dtype!r}; a batch can hold {', '.join(DTYPES)}"
        ) from None


def shaping_of(name: str, field: Field) -> Shaping:
    hop, length, multiple_of = (
        whole_number(f"{option} of the field {name!r}", getattr(field, option), 1, _LARGEST) or 0
        for option in ("hop", "length", "multiple_of")
    )
    if multiple_of and length % multiple_of:
        raise InvalidValueError(
            f"the field {name!r} has length={length}, which is no multiple_of={multiple_of}"
        )
    return Shaping(
        _dtype_code(name, field.dtype),
        bool(field.mask),
        hop,
        length,
        multiple_of,
        plain_number(field.pad_value),
    )


def _check_field(name: str, field: Field) -> None:
    if not isinstance(field.dataset, Mapping):
        raise InvalidValueError(
            f"the field {name!r} needs a dataset or a dict, not {type(field.dataset).__name__}"
        )
    if field.key is not None and not isinstance(field.key, Mapping):
        check_function(f"key= of the field {name!r}, unless it is a dict,", field.key, "key")
    for_records = ("field", "axis", "compute", "multiple_of", "length", "hop")
    given = [option for option in for_records if getattr(field, option) is not None] + ["mask"] * bool(
        field.mask
    )
    if given and not isinstance(field.dataset, Dataset):
        raise InvalidValueError(
            f"the field {name!r} is a mapping and no dataset, so it cannot have {given[0]}="
        )


def _fields_of(fields: Fields) -> dict[str, Field]:
    if isinstance(fields, Dataset) or not isinstance(fields, Mapping) or not fields:
        raise InvalidValueError(
            'give the fields as a dict, as in {"ids": tokens, "mel": Field(features, "mel")}, or a list of Corpus'
        )
    given = {name: field if isinstance(field, Field) else Field(field) for name, field in fields.items()}
    for name, field in given.items():
        _check_field(name, field)
    if not any(isinstance(field.dataset, Dataset) for field in given.values()):
        raise InvalidValueError("a loader needs a field that is a dataset")
    return given


def _check_alike(first: dict[str, Field], other: dict[str, Field], number: int) -> None:
    if first.keys() != other.keys():
        raise InvalidValueError(
            f"corpus {number} has the fields {list(other)}, but corpus 0 has {list(first)}"
        )
    for name, field in first.items():
        if isinstance(field.dataset, Dataset) != isinstance(other[name].dataset, Dataset):
            raise InvalidValueError(
                f"the field {name!r} is a dataset in one corpus, and a mapping in another"
            )
        pairs = zip(Shaping._fields, shaping_of(name, field), shaping_of(name, other[name]), strict=True)
        for option, one, another in pairs:
            if one != another and repr(one) != repr(another):
                raise InvalidValueError(
                    f"the field {name!r} has another {option} in corpus {number} than in corpus 0; "
                    "they share batches, so give both the same"
                )


def weights_of(corpora: Sequence[Corpus]) -> list[float] | None:
    weights: list[Any] = [corpus.weight for corpus in corpora]
    if all(weight is None for weight in weights):
        return None
    given = [
        float(each) for each in weights if isinstance(each, numbers.Real) and 0 <= float(each) < math.inf
    ]
    if len(given) < len(weights) or not any(given):
        raise InvalidValueError(
            f"every corpus needs a weight of 0 or more, or none any; the weights are {weights}"
        )
    return [weight / sum(given) for weight in given]


def corpora_of(fields: Fields | Corpus | Sequence[Corpus], keys: Iterable[str] | None) -> list[Corpus]:
    """Each one's fields are all a Field, in the first one's order."""
    corpora = [Corpus(fields, keys)] if isinstance(fields, Mapping) else fields
    corpora = [corpora] if isinstance(corpora, Corpus) else corpora
    if (
        not isinstance(corpora, Sequence)
        or not corpora
        or not all(isinstance(each, Corpus) for each in corpora)
    ):
        _fields_of({})
    if keys is not None and not isinstance(fields, Mapping):
        raise InvalidValueError(
            "each Corpus has keys of its own, so the loader takes none; give batch_size= by name"
        )
    given = [_fields_of(corpus.fields) for corpus in corpora]
    for number, corpus in enumerate(corpora):
        if isinstance(corpus.keys, str | bytes | numbers.Number):
            advice = "batch_size" if isinstance(fields, Mapping) else "weight"
            raise InvalidValueError(
                f"keys is {corpus.keys!r}, one text or number; give a list of keys, and {advice}= by name"
            )
        _check_alike(given[0], given[number], number)
    return [
        dataclasses.replace(corpus, fields={name: own[name] for name in given[0]})
        for corpus, own in zip(corpora, given, strict=True)
    ]
