"""The random generators: whether a computation has drawn from one, and what it does with other draws."""

import contextlib
import ctypes
import functools
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

SHARED = 4  # so many places in what `look` gives are for the process's own generators
_TWISTER_BYTES = 625 * 4
_requests = [0]  # for entropy, by which an unseeded generator of NumPy's starts


def _memory(address: int, size: int) -> Callable[[], bytes]:
    """To ask a Mersenne Twister for its state takes fifty times as long, and each miss would pay that twice."""
    return memoryview((ctypes.c_char * size).from_address(address)).tobytes


@functools.cache
def _of_python() -> Callable[[], bytes]:
    members = vars(random)
    read = members["_urandom"]

    @functools.wraps(read)
    def counted(size: int) -> Any:
        _requests[0] += 1
        return read(size)

    members["_urandom"] = counted
    return _memory(id(members["_inst"]) + object.__basicsize__, _TWISTER_BYTES)


@functools.lru_cache(maxsize=1)
def _of_numpy(bits: Any) -> Callable[[], Any]:
    if type(bits) is np.random.MT19937:
        return _memory(bits.ctypes.state_address, _TWISTER_BYTES)
    return functools.partial(_state_of, bits)


def _is_out_of_reach(generator: Any) -> bool:
    """A process that was forked after CUDA had started can neither read a GPU's generator nor draw from it."""
    return bool(generator.device.type == "cuda" and sys.modules["torch"].cuda._is_in_bad_fork())


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if type(generator).__module__.startswith("torch"):
        return None if _is_out_of_reach(generator) else generator.get_state().numpy().tobytes()
    bits = getattr(generator, "bit_generator", None) or getattr(generator, "_bit_generator", generator)
    return [part.tobytes() if isinstance(part, np.ndarray) else part for part in bits.state["state"].values()]


def is_generator(value: object) -> bool:
    kind = type(value)
    if kind.__module__.startswith("numpy.random"):
        return issubclass(kind, np.random.Generator | np.random.RandomState) and value is not _numpy()
    if kind is random.Random:
        return value is not vars(random)["_inst"]
    return kind.__name__ == "Generator" and kind.__module__.startswith("torch")


def _numpy() -> Any:
    return getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)


def _of_torch() -> list[Any]:
    torch = sys.modules.get("torch")
    if not (first := getattr(torch, "default_generator", None)):
        return []
    on_gpus = getattr(sys.modules.get("torch.cuda"), "default_generators", ())
    return [first, *(generator for generator in on_gpus if not _is_out_of_reach(generator))]


def look(private: list[Any]) -> tuple[Any, ...]:
    """Each place differs from an earlier look's if its generator has drawn since, or has been imported."""
    numpy, torch = _numpy(), _of_torch() if "torch" in sys.modules else ()
    return (
        _of_python()(),
        numpy and _of_numpy(numpy._bit_generator)(),
        _state_of(torch[0]) if torch else None,
        list(map(_state_of, torch[1:])) if len(torch) > 1 else [],
        _requests[0],
        *(private and map(_state_of, private)),
    )


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """A check must not change what the rest of a seeded run draws. Nor may it take back the main thread's draws."""
    saved: list[tuple[Callable[[Any], Any], Any]] = []
    if can_seed():
        saved = [(random.setstate, random.getstate()), *((g.set_state, g.get_state()) for g in _of_torch())]
        saved += [(np.random.set_state, np.random.get_state(legacy=False))] if _numpy() else []
    try:
        yield
    finally:
        for put, state in saved:
            put(state)


def can_seed() -> bool:
    return threading.current_thread() is threading.main_thread()


def seed(number: int) -> None:
    """Only inside `kept`."""
    if can_seed():
        random.seed(number)
        if _numpy():
            np.random.seed(number)
        for generator in _of_torch():
            generator.manual_seed(number)
