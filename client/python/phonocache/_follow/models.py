"""The state of models, and of the few libraries' objects that their attributes do not describe."""

import functools
import itertools
import operator
import sys
from typing import TYPE_CHECKING, Any

from .. import _native
from .evidence import digest
from .places import is_own_class

if TYPE_CHECKING:
    from .state import State

# These start the labels of doubts. A loose one stops counting once a spot check has found that it does not matter.
LOOSE, WEIGHTS = "the number in ", "the tensor "
_SKETCHED = 33
_WATCHED_TENSORS = 6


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
        watches, state.watches = state.watches, state.watches and (not path or is_own_class(type(module)))
        data.append(
            [path, state.of(type(module), name), state.fields(module, fields, name), state.each(hooks, name)]
        )
        state.watches = watches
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
    evidence.probes.watch_slot(vars(model), "training")
    if type(model._modules) is dict:
        evidence.probes.watch_contents(model._modules)
    for tensor in [*tensors[:: max(len(tensors) // _WATCHED_TENSORS, 1)], *tensors[-1:]]:
        if not tensor.is_inference():
            evidence.probes.watch_slot(tensor, "_version")
    return data


def library_state(state: "State", value: Any, label: str) -> Any:
    """None for an object that needs no special treatment."""
    name = f"{type(value).__module__}.{type(value).__qualname__}"
    if name == "tokenizers.Tokenizer":
        # Its wrapper sets the padding and the truncation, which stand first, anew for each call.
        settings, _, rest = value.to_str().partition('"added_tokens"')
        state.evidence.doubt(f"the padding of {label}", digest(settings))
        state.evidence.probes.watch(functools.partial(value.id_to_token, value.get_vocab_size()))
        return _native.digest(rest.encode()).hex()
    if name == "datasets.arrow_dataset.Dataset":
        return [value._fingerprint, state.of(value.format, label)]
    return None
