"""A loader's options, and which of them go together."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .._dataset import Dataset
from .._errors import InvalidValueError
from .fields import Field, shaping_of, whole_number
from .source import Measuring, Source


def required_number(name: str, value: Any, most: float = math.inf) -> int:
    if (number := whole_number(name, value, 0, most)) is None:
        raise InvalidValueError(f"{name} has to be a whole number of 0 or more, and is None")
    return number


def limits_of(batch_size: Any, max_tokens: Any) -> tuple[int | None, float | None]:
    """As Python's own numbers, for the state."""
    given = [limit for limit in (batch_size, max_tokens) if limit is not None]
    if not given or not all(
        isinstance(limit, numbers.Real) and 0 < float(limit) < math.inf for limit in given
    ):
        raise InvalidValueError("give a positive batch_size, max_tokens or both")
    return whole_number("batch_size", batch_size), None if max_tokens is None else float(max_tokens)


def range_of(length_range: Any) -> tuple[float, float] | None:
    if length_range is None:
        return None
    try:
        least, most = length_range
        least, most = float(least or 0), math.inf if most is None else float(most)
        if least <= most:
            return least, most
    except (TypeError, ValueError):
        pass
    raise InvalidValueError(f"length_range is {length_range!r}; give (least, most)")


def lengths_of_corpora(lengths: Any, count: int) -> Sequence[Any]:
    if lengths is None:
        return [None] * count
    if not isinstance(lengths, list | tuple) or len(lengths) != count:
        raise InvalidValueError("with corpora, lengths= is a list that has those of each corpus")
    return lengths


def check_not_empty(sources: Sequence[Source], weights: list[float] | None, steps: int | None) -> None:
    are_empty = [not source.layout and not len(source.keys) for source in sources]
    if steps and all(are_empty):
        raise InvalidValueError("steps needs at least one key")
    for number, weight in enumerate(weights or ()):
        if weight and are_empty[number]:
            raise InvalidValueError(f"corpus {number} has a weight, but no keys")


def _check_bucket_by(name: str, fields: Mapping[str, Field], has_lengths: bool) -> None:
    if name not in fields:
        raise InvalidValueError(f"bucket_by is {name!r}, but the fields are {', '.join(map(repr, fields))}")
    field = fields[name]
    if not has_lengths and not isinstance(field.dataset, Dataset):
        raise InvalidValueError(
            f"bucket_by is {name!r}, a mapping, whose values have no length; give lengths="
        )
    if not has_lengths and field.key is not None and not isinstance(field.key, Mapping):
        raise InvalidValueError(
            f"bucket_by is {name!r}, but a function as key= leaves its lengths unknown; bucket by another field"
        )


def _check_crop(crop: int, hops: Mapping[str, int]) -> None:
    if not hops:
        raise InvalidValueError("crop needs a field with a hop, as in Field(waves, hop=1)")
    if (hop := max(hops.values())) > crop:
        name = max(hops, key=hops.__getitem__)
        raise InvalidValueError(
            f"crop={crop} is less than one step of the field {name!r}, which has hop={hop}"
        )
    if math.lcm(*hops.values()) >= 2**31:
        raise InvalidValueError(
            f"the fields' hops, {dict(hops)}, have no common multiple at which a crop could start"
        )


def check_fields(fields: Mapping[str, Any], measuring: Measuring, has_lengths: bool) -> None:
    bucket_by, max_tokens, _, crop, pack = measuring
    shapings = {name: shaping_of(name, field) for name, field in fields.items()}
    if bucket_by is not None:
        _check_bucket_by(bucket_by, fields, has_lengths)
    if crop:
        _check_crop(crop, {name: shaping.hop for name, shaping in shapings.items() if shaping.hop})
    for name, shaping in shapings.items():
        if pack and shaping.length:
            is_limited = bucket_by in (None, name) and not has_lengths and not callable(fields[name].key)
            if not (is_limited and max_tokens and max_tokens <= shaping.length):
                raise InvalidValueError(
                    f"with pack, length={shaping.length} of the field {name!r} is that of a whole batch; it needs "
                    f"a max_tokens of at most that, bucket_by={name!r}, and no lengths="
                )
