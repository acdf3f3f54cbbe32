"""Tensors, NumPy scalars and bfloat16 as plain NumPy arrays, and back; and a digest of any tensor."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import refusal

# The library's pc_flavor.
ARRAY, TENSOR, SCALAR = range(3)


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


def tensor_digest(tensor: Any) -> str:
    """Its dtype, shape and contents, also for the kinds that NumPy cannot hold."""
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return "uninitialized"
    if tensor.is_cuda and torch.cuda._is_in_bad_fork():
        raise refusal(
            "a cached function uses a tensor on a GPU, which a process that was forked after CUDA had started cannot "
            "read; get one of its values before the workers start, or give the DataLoader "
            "multiprocessing_context='spawn'"
        )
    tensor = tensor.detach()
    if tensor.is_nested:
        return str([tensor_digest(part) for part in tensor.unbind()])
    if hasattr(tensor, "__tensor_flatten__"):
        names, settings = tensor.__tensor_flatten__()
        contents = str([settings, *(tensor_digest(getattr(tensor, name)) for name in names)])
    elif tensor.is_meta:
        contents = "meta"
    elif tensor.is_quantized:
        contents = tensor_digest(tensor.int_repr()) + tensor_digest(tensor.dequantize())
    elif tensor.is_mkldnn:
        contents = tensor_digest(tensor.to_dense())
    elif tensor.layout != torch.strided:
        sparse = tensor.to_sparse().coalesce()
        contents = tensor_digest(sparse.indices()) + tensor_digest(sparse.values())
    else:
        dense = tensor.as_subclass(torch.Tensor).cpu().resolve_conj().resolve_neg().contiguous()
        # A dimension of one element may have any stride, which a view as bytes refuses.
        flat = dense.as_strided((dense.numel(),), (1,))
        contents = _native.digest(flat.view(torch.uint8).numpy()).hex()
    return f"{tensor.dtype} {tuple(tensor.shape)} {contents}"
