"""The settings of a torch module without weights, such as MelSpectrogram, for a function's fingerprint."""

import sys
from typing import Any

import numpy as np

# A smaller tensor is more likely typed than computed, and counts exactly.
_EXACT_SIZE = 64
# The parts of its norm in which a larger one is measured.
_STEPS = 200


def is_transform(value: Any) -> bool:
    """Weights rule a module out, as they may be huge, random, or in training."""
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.nn.Module) and next(value.parameters(), None) is None)


def state_of(transform: Any) -> dict[str, Any]:
    """Flat, so that its depth is no limit. Each rank has another device, which is left out."""
    state = dict(transform.named_buffers())
    for path, module in transform.named_modules():
        state[path] = type(module).__name__
        for name, value in vars(module).items():
            if not name.startswith("_") and name not in ("training", "device"):
                state[f"{path}.{name}"] = value
    return {name: _outline(value) for name, value in state.items()}


def _outline(value: Any) -> Any:
    """The last bits of a computed window or filter bank differ between CPUs, and even between runs.

    So it counts by its norm and a few coarse projections, on chirps that no signal resembles.
    """
    torch = sys.modules["torch"]
    is_computed = type(value) is torch.Tensor and value.is_floating_point() and value.numel() > _EXACT_SIZE
    if not is_computed or value.layout != torch.strided or value.is_meta:
        return value
    numbers = value.detach().cpu().double().numpy().ravel()
    norm = np.linalg.norm(numbers)
    if not 0 < norm < np.inf:
        return value
    squares = np.arange(len(numbers), dtype=float) ** 2
    projections = [round(_STEPS * float(numbers @ np.cos(k * squares) / norm)) for k in (1, 2, 3, 4)]
    return [list(value.shape), str(value.dtype), f"{norm:.3g}", projections]
