"""What the extension leaves to Python: errors, and values that are rare or belong to other packages."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _errors

if TYPE_CHECKING:
    from . import _sources
    from ._cache import Cache

ARRAY, TENSOR, SCALAR = range(3)

# By the library's status codes.
_ERRORS: dict[int, type[Exception]] = {
    1: _errors.MissingError,
    2: _errors.InvalidValueError,
    3: _errors.InvalidValueError,
    4: _errors.CorruptError,
    5: _errors.UnavailableError,
    6: _errors.FullError,
    7: _errors.DeniedError,
    8: _errors.AmbiguousError,
    9: _errors.BusyError,
    10: _errors.MissingError,
}


def error_for(status: int, message: str) -> Exception:
    return _ERRORS.get(status, _errors.CacheError)(message)


def as_array(value: Any) -> tuple[NDArray[Any], int, bool]:
    """Give a value's array, its flavor, and whether the array holds the bits of bfloat16."""
    kind = type(value)
    # A tensor can exist only if torch is loaded already.
    torch = sys.modules.get("torch")
    if torch and kind is torch.Tensor:
        if value.layout != torch.strided or value.is_meta or value.is_quantized or value.is_nested:
            raise TypeError("only dense tensors that hold their data can be stored")
        tensor = value.detach().cpu().resolve_conj().resolve_neg()
        is_bfloat16 = tensor.dtype == torch.bfloat16
        return (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy(), TENSOR, is_bfloat16
    if kind is np.ndarray or (isinstance(value, np.generic) and kind is value.dtype.type):
        array = np.asarray(value)
        is_bfloat16 = array.dtype.name == "bfloat16"
        return (
            array.view(np.int16) if is_bfloat16 else array,
            ARRAY if kind is np.ndarray else SCALAR,
            is_bfloat16,
        )
    raise TypeError(
        f"{kind.__module__}.{kind.__qualname__} cannot be stored; convert it to a plain array, tensor, "
        "dict, list, tuple, str, bytes or number (a subclass would not come back as itself)"
    )


def restore_array(array: NDArray[Any], flavor: int, is_bfloat16: bool) -> Any:
    if flavor != TENSOR:
        try:
            if is_bfloat16:
                import ml_dtypes

                array = array.view(ml_dtypes.bfloat16)
        except ImportError:
            pass  # Without ml_dtypes only torch has the type.
        else:
            return array[()] if flavor == SCALAR else array

    import torch

    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if is_bfloat16 else tensor


def integer_to_bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)


def integer_from_bytes(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def resolve_source(cache: "Cache", source: object) -> "_sources.Resolved":
    return cache._resolve_source(source)


def files_changed(cache: "Cache", files: list[tuple[Any, bytes]]) -> bool:
    try:
        return any(cache._file_digest(path) != digest for path, digest in files)
    except OSError:
        return True


class Aligned:
    """Values that are known to be one for each key, and so can be stored as they come."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = values

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)


def values_for(compute: Callable[[list[str]], Iterable[Any]], keys: list[str]) -> Iterator[Any]:
    """Give exactly one value for each key."""
    wanted = keys.copy()
    values = compute(keys)
    if isinstance(values, Aligned):
        return iter(values)
    # Values that are one short may be shifted, so none is stored before all are there.
    values = [values[key] for key in wanted] if isinstance(values, Mapping) else list(values)
    if len(values) != len(wanted):
        raise _errors.InvalidValueError(
            f"the function gave {len(values)} values for the {len(wanted)} keys from {wanted[0]!r} on; "
            "it must give one for each"
        )
    return iter(values)


def log(message: str) -> None:
    logging.getLogger("phonocache").warning("phonocache: %s", message)
