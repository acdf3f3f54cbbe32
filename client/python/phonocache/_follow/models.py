"""The state of models, and of the few libraries' objects that their attributes do not describe."""

import functools
import itertools
import operator
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .evidence import Evidence, Probes, digest

if TYPE_CHECKING:
    from .state import State

# These start the labels of doubts. A loose one stops counting once a spot check has found that it does not matter.
LOOSE, WEIGHTS = "the number in ", "the tensor "
_SKETCHED = 33


def _sketch(tensor: Any) -> str:
    """Whether it rises or falls between some of its elements. Rounding leaves that alone, and a new draw does not."""
    flat = tensor.detach().reshape(-1)
    some = flat[:: max(len(flat) // _SKETCHED, 1)][:_SKETCHED]
    numbers = (some.real if some.is_complex() else some).float().tolist()
    return "".join("01"[a < b] for a, b in itertools.pairwise(numbers))


def is_redrawn(first: str, second: str) -> bool:
    """Whether two values of a tensor's doubt have nothing to do with each other."""
    return sum(map(operator.ne, first.rpartition(" ")[2], second.rpartition(" ")[2])) >= 6


@functools.cache
def _machinery() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch"].nn.Module()))


def _watch_model(probes: Probes, model: Any, tensors: list[Any]) -> None:
    """All of it, whatever its size: an adapter may be all that is trained."""
    for module in model.modules():
        for name in vars(module).keys() - _machinery() | {"training"}:
            probes.watch_slot(vars(module), name)
        for name in ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks"):
            if isinstance(held := vars(module).get(name), dict) and (held or name.endswith("hooks")):
                probes.budget += len(held)
                probes.watch_contents(held)
    for tensor in tensors:
        if not tensor.is_inference():
            probes.watch_slot(tensor, "_version")
        # A write through `.data` leaves the version alone. To look at a GPU's memory would cost each hit a wait.
        if tensor.is_cpu and tensor.is_contiguous() and not tensor.is_quantized:
            probes.watch(tensor.detach().reshape(-1)[:4].view(sys.modules["torch"].uint8).numpy().tobytes)
    for tensor in tensors[:1] + tensors[-1:]:
        probes.watch(tensor.data_ptr)


def note_modes(evidence: Evidence) -> None:
    """torch's settings for the whole process, where they are not the usual ones."""
    if torch := sys.modules.get("torch"):
        evidence.probes.watch(torch.get_default_dtype)
        evidence.probes.watch(torch._C._is_any_autocast_enabled)
        if torch.get_default_dtype() != torch.float32:
            evidence.doubt("torch's default dtype", str(torch.get_default_dtype()))
        if torch._C._is_any_autocast_enabled():
            kinds = map(getattr(torch, "get_autocast_dtype", str), ("cpu", "cuda"))
            evidence.doubt("torch's autocast", str(list(kinds)))


def module_state(state: "State", model: Any, label: str) -> Any:
    from .state import array_digest

    torch, evidence = sys.modules["torch"], state.evidence
    data, matrices, tensors = [], [], []
    state.fields(model, {}, label)
    for path, module in model.named_modules():
        name = f"{label}.{path}" if path else label
        fields = {key: value for key, value in vars(module).items() if key not in _machinery()}
        hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
        if isinstance(module, torch.jit.ScriptModule):
            fields = {"code": getattr(module, "code", "")}
        # A hook of the old weight_norm leaves its last result here.
        fields = {key: value for key, value in fields.items() if f"{key}_v" not in module._parameters}
        data.append(
            [path, state.of(type(module), name), state.fields(module, fields, name), state.each(hooks, name)]
        )
        for key, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            contents = array_digest(tensor)
            tensors.append(tensor)
            # Each input takes its own rows of an embedding, so a few records say nothing of the others.
            if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag):
                data.append([contents])
            else:
                evidence.doubt(f"{WEIGHTS}{name}.{key}", f"{digest(contents)} {_sketch(tensor)}")
            if isinstance(tensor, torch.nn.Parameter) and tensor.ndim > 1:
                matrices.append(contents)
    modes = [module.training for module in model.modules()]
    evidence.doubt(f"the training mode of {label}", digest(modes))
    evidence.may_be_random |= any(
        isinstance(module, torch.nn.Dropout) and module.training and module.p for module in model.modules()
    )
    if matrices:
        evidence.weights[f"the weights of {label}"] = digest(matrices)[:8]
    if state.watches:
        _watch_model(evidence.probes, model, tensors)
    return data


def _watch_frame(probes: Probes, frame: Any) -> None:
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


def library_state(state: "State", value: Any, label: str) -> Any:
    """None for an object that needs no special treatment."""
    name = f"{type(value).__module__}.{type(value).__qualname__}"
    if name == "tokenizers.Tokenizer":
        # Its wrapper sets the padding and the truncation, which stand first, anew for each call.
        settings, _, rest = value.to_str().partition('"added_tokens"')
        state.evidence.doubt(f"the padding of {label}", digest(settings))
        state.evidence.probes.watch(functools.partial(value.id_to_token, value.get_vocab_size()))
        return _native.digest(rest.encode()).hex()
    if name.startswith("pandas.") and "_mgr" in getattr(value, "__dict__", ()) and state.watches:
        _watch_frame(state.evidence.probes, value)
    if name.startswith("numpy.") and name.endswith(".NpzFile") and value.zip and value.zip.filename:
        return state.file_digest(value.zip.filename)
    if name == "datasets.arrow_dataset.Dataset":
        return [value._fingerprint, state.of(value.format, label)]
    return None
