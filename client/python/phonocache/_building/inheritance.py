"""The state of a process that changes what a function computes, and that each worker takes over from its parent.

It is read once, as a build begins. So a worker that starts late, or replaces another, builds the same model as the
first, whatever the parent has drawn meanwhile.
"""

import contextlib
import functools
import importlib
import inspect
import random
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._channel import Setup

# torch._C has a getter and a setter for each flag behind torch.backends.
_FLAG = re.compile(
    r"_get_(.*(?:blas|cudnn|linalg|miopen|mkldnn|nnpack|onednn|precision|qengine|sdp|fill_un).*)"
)
# Each of these sets the default for those after it.
_PRECISIONS = [("generic", "all")] + [
    (backend, operation) for backend in ("cuda", "mkldnn") for operation in ("all", "matmul", "conv", "rnn")
]
_COMPILER = "torch._inductor.config"
_entered = contextlib.ExitStack()  # for as long as the worker lives
_inherited: list[Any] = []  # the state that `random` was given


def _settings(torch: Any) -> Iterator[tuple[str, Callable[[], Any], Callable[..., Any]]]:
    """Each one's name, getter and setter, in the order in which they have to be set."""
    native = vars(torch._C)
    yield "dtype", torch.get_default_dtype, torch.set_default_dtype
    yield "deterministic", torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode
    # torch.use_deterministic_algorithms sets this too. To import its module takes seconds.
    yield (
        "deterministic compiler",
        lambda: getattr(sys.modules.get(_COMPILER), "deterministic", False),
        lambda wanted: setattr(importlib.import_module(_COMPILER), "deterministic", wanted),
    )
    for name in sorted(native):
        if flag := _FLAG.fullmatch(name):
            setter = "_set_" + re.sub(r"(\w+)_sdp_enabled", r"sdp_use_\1", flag[1])
            if setter in native:
                yield name, native[name], native[setter]
    for operation in _PRECISIONS if "_get_fp32_precision_getter" in native else ():  # since torch 2.9
        get, put = native["_get_fp32_precision_getter"], native["_set_fp32_precision_setter"]
        yield " ".join(operation), functools.partial(get, *operation), functools.partial(put, *operation)


def _read(get: Callable[[], Any]) -> Any:
    """None for an older flag of TF32's, where the newer ones say more than it can."""
    try:
        return get()
    except RuntimeError:
        return None


def _default_device(torch: Any) -> Any:
    """`torch.get_default_device` would start CUDA."""
    modes = torch.overrides._get_current_function_mode_stack()
    return next((mode.device for mode in reversed(modes) if type(mode).__name__ == "DeviceContext"), None)


class _Cuda:
    """A worker applies this only once it starts CUDA, so one that needs no GPU takes no memory there."""

    def __init__(self, torch: Any) -> None:
        cuda = torch.cuda
        self.device = cuda.current_device() if cuda.is_initialized() else 0
        self.states = cuda.get_rng_state_all() if cuda.is_initialized() else []
        # Until CUDA starts, its seed is known only to a call that waits for that.
        calls = [call[0] for call in cuda._lazy_seed_tracker.get_calls() if call]
        given = inspect.getclosurevars(calls[-1]).nonlocals if calls else {}
        self.seed = given.get("seed", torch.initial_seed())

    def restore_generators(self, cuda: Any, has_one_gpu: bool) -> None:
        if not self.states:
            cuda.manual_seed_all(self.seed)
            return
        states = [self.states[self.device]] if has_one_gpu else self.states

        def restore() -> None:
            for generator, state in zip(cuda.default_generators, states, strict=False):
                generator.set_state(state)

        # In the place of a seed, so that the later of the two counts.
        cuda._lazy_call(restore, seed_all=True)

    def restore_device(self, cuda: Any) -> None:
        if self.device:
            cuda._lazy_call(functools.partial(cuda.set_device, self.device))


class _Torch:
    def __init__(self, torch: Any) -> None:
        self.generator, self.cuda = torch.get_rng_state(), _Cuda(torch)
        self.settings: dict[str, Any] = {}
        self.threads = 0
        # The rest belongs to a thread.
        self.device = _default_device(torch)
        self.is_inference, self.has_grad = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        self.autocast = {
            device: torch.get_autocast_dtype(device)
            for device in ("cpu", "cuda")
            if hasattr(torch, "get_autocast_dtype") and torch.is_autocast_enabled(device)
        }

    def restore_settings(self, torch: Any, has_one_gpu: bool) -> None:
        for name, get, put in _settings(torch):
            if (wanted := self.settings.get(name)) is not None and _read(get) != wanted:
                put(*(wanted if isinstance(wanted, tuple) else [wanted]))
        if self.threads and self.threads < torch.get_num_threads():
            torch.set_num_threads(self.threads)
        device = self.device
        if has_one_gpu and device is not None and device.type == "cuda":
            device = torch.device("cuda")
        if device != _default_device(torch):
            torch.set_default_device(device)
        if self.is_inference:
            _entered.enter_context(torch.inference_mode())
        torch.set_grad_enabled(self.has_grad)
        for kind, dtype in self.autocast.items():
            torch.set_autocast_enabled(kind, True)
            torch.set_autocast_dtype(kind, dtype)


class Inheritance:
    """Each method takes a worker's setup. A worker that is given a GPU takes it for the parent's current one."""

    def __init__(self) -> None:
        self.python, self.numpy = random.getstate(), np.random.get_state(legacy=False)
        self.numpy_kind = type(np.random.mtrand.get_bit_generator())
        self.torch = _Torch(torch) if (torch := sys.modules.get("torch")) else None

    def add_settings(self) -> None:
        """For workers that start afresh. A fork keeps these, and to read some of them would start ROCm."""
        if self.torch:
            torch = sys.modules["torch"]
            self.torch.settings = {name: _read(get) for name, get, _ in _settings(torch)}
            self.torch.threads = torch.get_num_threads()

    def prepare(self, setup: Setup) -> None:
        """Before a fresh worker imports the user's modules, which may draw numbers or start CUDA."""
        self._restore_generators(setup)
        if self.torch and setup["device"] is None:
            self.torch.cuda.restore_device(sys.modules["torch"].cuda)

    def restore(self, setup: Setup) -> None:
        self._restore_generators(setup)
        if self.torch:
            self.torch.restore_settings(sys.modules["torch"], setup["device"] is not None)

    def _restore_generators(self, setup: Setup) -> None:
        random.setstate(self.python)
        _inherited[:] = [self.python]
        if type(np.random.mtrand.get_bit_generator()) is not self.numpy_kind:
            np.random.mtrand.set_bit_generator(self.numpy_kind())
        np.random.set_state(self.numpy)
        if self.torch:
            torch = importlib.import_module("torch")
            torch.set_rng_state(self.torch.generator)
            self.torch.cuda.restore_generators(torch.cuda, setup["device"] is not None)


def reseed_random() -> None:
    """Once a worker has its model. Code that names a temporary file with `random` counts on a seed for each process.

    Code that has seeded it, or drawn from it, keeps its sequence.
    """
    if random.getstate() in _inherited:
        random.seed()
