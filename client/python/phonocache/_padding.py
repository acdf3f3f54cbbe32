"""The memory that `get_padded` fills."""

import math
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import ARRAY, TENSOR, as_array, restore_array
from ._errors import InvalidValueError


class Padding(NamedTuple):
    pad_value: complex
    axis: int
    multiple_of: int
    as_tensor: bool | None
    out: Any

    def allocate(
        self, first: tuple[int, ...], dtype: str, flavor: int, lengths: NDArray[np.int64]
    ) -> tuple[tuple[Any, Any], NDArray[Any], complex | None]:
        """Give the result, the array in it to fill, and the padding."""
        if self.multiple_of < 1:
            raise InvalidValueError(f"multiple_of must be at least 1, not {self.multiple_of}")
        shape = [len(lengths), *first]
        padded = 1 + self.axis % len(first)
        shape[padded] = -(-max(lengths.tolist()) // self.multiple_of) * self.multiple_of
        if self.out is None:
            is_bfloat16 = dtype == "bfloat16"
            if self.as_tensor is not None:
                flavor = TENSOR if self.as_tensor else ARRAY
            array = np.empty(shape, np.int16 if is_bfloat16 else dtype)
            batch = restore_array(array, flavor, is_bfloat16)
        else:
            batch = _part_to_fill(self.out, dtype, shape, padded)
            array, flavor, _ = as_array(batch)
        return (batch, restore_array(lengths, flavor, False)), array, plain_number(self.pad_value)


def _part_to_fill(out: Any, dtype: str, shape: list[int], padded: int) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(out, torch.Tensor):
        usable = out.is_cpu and out.is_contiguous() and not (out.is_conj() or out.is_neg())
    else:
        usable = isinstance(out, np.ndarray) and out.flags.c_contiguous and out.flags.writeable
        out = out.view(np.ndarray) if usable and type(out) is not np.ndarray else out
    if not usable or str(out.dtype).removeprefix("torch.") != dtype:
        raise InvalidValueError(f"out must be a contiguous, writable array or CPU tensor of {dtype}")
    if out.ndim == 1 and len(out) >= math.prod(shape):
        return out[: math.prod(shape)].reshape(shape)
    if out.ndim == len(shape) and all(
        have >= need if axis in (0, padded) else have == need
        for axis, (have, need) in enumerate(zip(out.shape, shape, strict=True))
    ):
        return out if len(out) == shape[0] else out[: shape[0]]
    raise InvalidValueError(f"out has the shape {tuple(out.shape)}, but this batch needs {tuple(shape)}")


def plain_number(value: Any) -> complex | None:
    """None for zero."""
    number: Any = math.nan if value is None else value.item() if hasattr(value, "item") else value
    if not issubclass(type(number), numbers.Number):
        raise InvalidValueError(f"pad_value has to be a number, not {value!r}")
    is_exact = type(number) in (bool, complex) or (type(number) is int and -(2**63) <= number < 2**64)
    return (number if is_exact else float(number)) or None
