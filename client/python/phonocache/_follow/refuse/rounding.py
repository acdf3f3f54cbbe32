"""Tells rounding, which differs with a batch's size, from a change of a value."""

import itertools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from .surroundings import Surroundings

# In relative L2 distance. On a CPU, float32 stays below 1e-4; a GPU may multiply in TF32.
_FLOAT32, _ON_A_GPU, _HALF = 1e-3, 1e-2, 5e-2
_FLIPPED_CODES = 0.05
# Padding may change no more than the last frame, while rounding is spread over all.
_EDGE_WEIGHT = 0.25
_HALF_WORDS = {"autocast", "bfloat16", "float16", "half"}


class Gap(NamedTuple):
    """How far two values are apart. Infinity if anything but numbers differs."""

    floats: float = 0  # their relative L2 distance
    codes: float = 0  # the share of integers that differ
    last_floats: float = 0  # the same two, at an array's end
    last_codes: float = 0
    is_half: bool = False

    def is_rounding(self, is_half: bool) -> bool:
        return self.floats <= _limit(is_half or self.is_half) and self.codes <= _FLIPPED_CODES

    def is_even_rounding(self, is_half: bool) -> bool:
        is_even = self.last_floats * _EDGE_WEIGHT <= _limit(is_half or self.is_half) and self.last_codes < 0.5
        return is_even and self.is_rounding(is_half)

    def is_like(self, noise: "Gap", is_half: bool) -> bool:
        """`noise` is what the batch's size does without any padding. Too much of that is no rounding either."""
        beyond = Gap._make(max(own - 3 * other, 0) for own, other in zip(self, noise, strict=True))
        is_slight = noise.floats <= 2 * _HALF and noise.codes <= 3 * _FLIPPED_CODES
        return is_slight and beyond.is_even_rounding(is_half or self.is_half)

    def __str__(self) -> str:
        if math.inf in self:
            return "in its shape or its type"
        if self.codes:
            return f"in {self.codes:.0%} of its integers"
        return f"by {self.floats:.2g} (relative L2)"


_UNLIKE = Gap(math.inf, math.inf)


def uses_gpu() -> bool:
    return bool((torch := sys.modules.get("torch")) and torch.cuda.is_initialized())


def _limit(is_half: bool) -> float:
    return _HALF if is_half else _ON_A_GPU if uses_gpu() else _FLOAT32


def computes_in_half(found: Surroundings) -> bool:
    """Its values may have been cast to float32 since."""
    held = (each for _, module in found.modules() for each in module.parameters(recurse=False))
    is_cast = (torch := sys.modules.get("torch")) and torch._C._is_any_autocast_enabled()
    return bool(found.words & _HALF_WORDS or is_cast) or any(
        str(each.dtype).endswith("float16") for each in held
    )


def _numbers(value: Any) -> Any:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return (value.float() if value.dtype == torch.bfloat16 else value).resolve_conj().numpy()
    return np.asarray(value)


def _plain_kind(items: Any) -> type | None:
    """For numbers of one type, in lists that may be nested."""
    kinds = {_plain_kind(each) if type(each) is list else type(each) for each in items}
    return kinds.pop() if kinds == {int} or kinds == {float} else None


def _of_codes(a: Any, b: Any) -> Gap:
    differs = a != b
    last = differs.take(-1, int(np.argmax(a.shape))) if a.ndim else differs
    return Gap(codes=float(differs.mean()), last_codes=float(last.mean()))


def _of_floats(a: Any, b: Any, slack: float, is_half: bool) -> Gap:
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return _UNLIKE
    a, b = (np.where(finite, each, 0).astype(np.result_type(each.dtype, np.float64)) for each in (a, b))
    errors, squares = np.maximum(np.abs(a - b) - slack, 0) ** 2, np.abs(a) ** 2
    if not (size := float(squares.mean())):
        return _UNLIKE if errors.any() else Gap()
    ends = (errors.take(-1, axis).mean() / max(squares.take(-1, axis).mean(), size) for axis in range(a.ndim))
    return Gap(math.sqrt(errors.mean() / size), 0, math.sqrt(max(ends, default=0)), 0, is_half)


def between(first: Any, second: Any, slack: float | dict[str, float] = 0) -> Gap:
    """Each float may be off by `slack` anyway, or by that of its field."""
    fields = list(first) if isinstance(first, dict) else itertools.count()
    if isinstance(first, dict) and isinstance(second, dict):
        if first.keys() != second.keys():
            return _UNLIKE
        first, second = tuple(first.values()), tuple(second[key] for key in first)
    elif type(first) is type(second) is list and (kind := _plain_kind(first)) and kind is _plain_kind(second):
        try:
            first, second = np.array(first), np.array(second)
        except ValueError:  # They are ragged.
            first, second = tuple(first), tuple(second)
    if isinstance(first, list | tuple) and type(first) is type(second):
        if len(first) != len(second):
            return _UNLIKE
        slacks = (slack.get(str(field), 0) if isinstance(slack, dict) else slack for field in fields)
        return Gap(*map(max, zip(*map(between, first, second, slacks), strict=True)))
    slack = 0 if isinstance(slack, dict) else slack
    if type(first) is not type(second) and not (hasattr(first, "dtype") and hasattr(second, "dtype")):
        return _UNLIKE
    if not hasattr(first, "dtype") and not isinstance(first, float | complex):
        return Gap() if first == second else _UNLIKE
    a, b = _numbers(first), _numbers(second)
    dtypes = {str(getattr(each, "dtype", "")).lstrip("<>").removeprefix("torch.") for each in (first, second)}
    if a.shape != b.shape or len(dtypes) > 1:
        return _UNLIKE
    if np.array_equal(a, b):
        return Gap()
    if a.dtype.kind not in "fc":
        return _of_codes(a, b) if a.dtype.kind in "iub" else _UNLIKE
    return _of_floats(a, b, slack, dtypes.pop().endswith("float16"))
