"""The parts of models, tokenizers and frames that `state` needs: their tensors, modes and limits."""

import contextlib
import functools
import itertools
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..evidence import Evidence, Probes, digest
from ..trace import tensor_use

WEIGHTS = "the tensor "
_SKETCHED = 33
UUID = re.compile(
    r"_[0-9a-f-]{36}$"
)  # `fully_shard` ends its attributes' names with one, drawn in each process
# The operations whose float32 precision can be lowered, with the values that they have at first.
_PRECISIONS = {
    ("cuda", "matmul"): ("none", "ieee"),
    ("cuda", "conv"): ("tf32",),
    ("cuda", "rnn"): ("tf32",),
    ("mkldnn", "matmul"): ("none", "ieee"),
    ("mkldnn", "conv"): ("none", "ieee"),
    ("mkldnn", "rnn"): ("none", "ieee"),
}


@functools.cache
def machinery() -> frozenset[str]:
    left_by_compile = {"_compiled_call_impl", "_is_torch_compile"}
    return frozenset(vars(sys.modules["torch"].nn.Module())) | left_by_compile


def is_compiled(value: object) -> bool:
    return type(value).__name__ == "OptimizedModule" and type(value).__module__.startswith("torch.")


def uncompiled(evidence: Evidence, value: Any) -> Any:
    """The model that `torch.compile` has wrapped, unless the wrapper has hooks of its own. Else the value itself."""
    while is_compiled(value) and not (value._forward_hooks or value._forward_pre_hooks):
        evidence.note_foundation("torch.compile", "used")
        evidence.probes.watch_contents(value._forward_hooks)
        evidence.probes.watch_contents(value._forward_pre_hooks)
        value = value._orig_mod
    return value


def watch_model(probes: Probes, model: Any, tensors: list[Any]) -> None:
    """All of it, whatever its size: an adapter may be all that is trained."""
    torch = sys.modules["torch"]
    for module in model.modules():
        for name in vars(module).keys() - machinery() | {"training"}:
            probes.watch_slot(vars(module), name)
        for name in ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks"):
            held = tensor_use.unwatched(vars(module).get(name))
            if isinstance(held, dict) and (held or name.endswith("hooks")):
                probes.budget += len(held)
                probes.watch_contents(held)
    tensors = [tensor for tensor in tensors if not torch.nn.parameter.is_lazy(tensor)]
    for tensor in tensors:
        if not tensor.is_inference():
            probes.watch_slot(tensor, "_version")
        # A write through `.data` leaves the version alone. To look at a GPU's memory would cost each hit a wait.
        if tensor_use.is_dense(tensor) and tensor.is_cpu and tensor.is_contiguous() and tensor.numel():
            probes.watch(tensor_use.first_bytes(tensor).tobytes)
    for tensor in filter(tensor_use.is_dense, tensors[:1] + tensors[-1:]):
        probes.watch(functools.partial(tensor_use.address, tensor))


def _note_precision(evidence: Evidence, torch: Any) -> None:
    if not (get := getattr(torch._C, "_get_fp32_precision_getter", None)):  # before torch 2.9
        looks = torch.get_float32_matmul_precision, torch._C._get_cudnn_allow_tf32
        for look, usual in zip(looks, ("highest", True), strict=True):
            evidence.probes.watch(look)
            if look() != usual:
                evidence.note_foundation("torch's float32 precision", str(look()))
        return
    for operation, usual_ones in _PRECISIONS.items():
        # Each look costs every hit some time, and torch's usual switches all move one of these two.
        if operation in (("cuda", "matmul"), ("cuda", "conv")):
            evidence.probes.watch(functools.partial(get, *operation))
        if get(*operation) not in usual_ones:
            evidence.note_foundation(f"torch's precision of {' '.join(operation)}", get(*operation))


def note_modes(evidence: Evidence) -> None:
    """torch's settings for the whole process, where they are not the usual ones."""
    if torch := sys.modules.get("torch"):
        evidence.probes.watch(torch.get_default_dtype)
        evidence.probes.watch(torch._C._is_any_autocast_enabled)
        _note_precision(evidence, torch)
        if torch.get_default_dtype() != torch.float32:
            evidence.note_foundation("torch's default dtype", str(torch.get_default_dtype()))
        if torch._C._is_any_autocast_enabled():

            def autocast() -> list[Any]:
                if not hasattr(torch, "get_autocast_dtype"):  # before torch 2.4
                    return [torch.get_autocast_cpu_dtype(), torch.get_autocast_gpu_dtype()]
                kinds = ("cpu", "cuda")
                return [torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in kinds]

            evidence.probes.watch(autocast)
            evidence.note_foundation("torch's autocast", str(autocast()))


def note_tensor(evidence: Evidence, label: str, contents: str, place: tensor_use.Place) -> None:
    if label not in evidence.tensors:
        evidence.tensors[label], evidence.parameters[label] = digest(contents), place
    else:  # The models in a list share a label.
        evidence.tensors[label] = digest([evidence.tensors[label], digest(contents)])
        evidence.parameters.pop(label, None)


def sketch(tensor: Any) -> str:
    """Whether it rises or falls between some of its elements. It is a part of stored digests."""
    if sys.modules["torch"].nn.parameter.is_lazy(tensor) or not tensor_use.is_dense(tensor):
        return ""
    with tensor_use.unnoticed(), contextlib.suppress(RuntimeError):  # Some dtypes cannot be cast.
        flat = tensor.detach().reshape(-1)
        some = flat[:: max(len(flat) // _SKETCHED, 1)][:_SKETCHED]
        numbers = (some.real if some.is_complex() else some).float().tolist()
        return "".join("01"[a < b] for a, b in itertools.pairwise(numbers))
    return ""


def _limits(tokenizer: Any) -> list[Any]:
    return [tokenizer.truncation, tokenizer.padding, getattr(tokenizer, "encode_special_tokens", False)]


def note_token_limits(evidence: Evidence, functions: Iterable[types.FunctionType]) -> None:
    """A wrapper from transformers sets them anew for each call, so they count only if code can get past it."""
    if not evidence.tokenizers:
        return
    probes, codes = evidence.probes, [function.__code__ for function in functions]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    is_named = any({"backend_tokenizer", "_tokenizer"}.intersection(code.co_names) for code in codes)
    wrappers = [value for _, value in evidence.tokenizers if hasattr(value, "set_truncation_and_padding")]
    wrapped = {id(vars(wrapper).get("_tokenizer")) for wrapper in wrappers if not is_named}
    held = [value for _, key, value in probes.slots if key != "_tokenizer"]
    held += [item for _, items in probes.contents if isinstance(items, tuple) for item in items]
    wrapped -= {id(value.__self__ if type(value) is types.BuiltinMethodType else value) for value in held}
    for label, tokenizer in evidence.tokenizers:
        if id(tokenizer) not in wrapped and not hasattr(tokenizer, "set_truncation_and_padding"):
            evidence.fact(f"the truncation or padding of {label}", digest(_limits(tokenizer)))
            probes.watch(functools.partial(_limits, tokenizer))


def watch_frame(probes: Probes, frame: Any) -> None:
    manager = probes.watch_slot(vars(frame), "_mgr")
    probes.watch_contents(manager.axes)
    for block in probes.watch_slot(manager, "blocks"):
        values = probes.watch_slot(block, "values")
        inner = (
            probes.watch_slot(values, name)
            for name in ("_pa_array", "_ndarray", "_data")
            if hasattr(values, name)
        )
        for array in (values, *inner):
            if isinstance(array, np.ndarray):
                probes.watch_array(array)
