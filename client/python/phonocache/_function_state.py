"""The part of a config that names a function: its own code, its defaults and the plain data that it reads.

Fingerprints are released, so this must not change. `_follow` sees the rest.
"""

import ast
import collections
import functools
import inspect
import sys
import types
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from . import _native
from ._canonical import Encoder, attributes, dumps, type_name
from ._code_digest import body_of, bytecode_digest, defaults_of, digest_of, find_definition, outline, reads

# A longer value stands in the config as its digest.
_SHOWN_SIZE = 200
# A smaller tensor of a transform is more likely typed than computed, and counts exactly.
_EXACT_SIZE = 64
# The parts of its norm in which a larger one is measured.
_STEPS = 200
_COLLECTING_METHODS = {"add", "append", "extend", "insert", "update"}
_ABSENT = object()


def _only_written(body: Sequence[ast.stmt]) -> set[str]:
    """Names that appear only as `calls.append(x)` or `counts[x] += 1`, and so cannot affect the result."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    uses = collections.Counter(node.id for node in nodes if isinstance(node, ast.Name))
    for node in nodes:
        target: ast.expr | None = None
        if isinstance(node, ast.AugAssign):
            target = node.target
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            method = node.value.func
            target = (
                method if isinstance(method, ast.Attribute) and method.attr in _COLLECTING_METHODS else None
            )
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            uses[target.id] -= 1
    return {name for name, count in uses.items() if count == 0}


def examine(function: types.FunctionType) -> tuple[str, list[tuple[str, ...]]]:
    """The digest of its code, and those of its `reads` that can affect the result."""
    code = function.__code__
    chains = sorted(reads(code, frozenset(code.co_freevars)))
    if (definition := find_definition(code, function.__globals__)) is None:
        return bytecode_digest(code), chains
    body = body_of(definition)
    only_written = _only_written(body)
    digest = digest_of([outline(definition.args), outline(body)])
    return digest, [chain for chain in chains if chain[0] not in only_written]


def _attribute(owner: Any, name: str) -> Any:
    """Runs no property, and finds no method."""
    if isinstance(owner, types.ModuleType):
        is_standard = owner.__name__.partition(".")[0] in sys.stdlib_module_names
        return _ABSENT if is_standard else vars(owner).get(name, _ABSENT)
    found = inspect.getattr_static(owner, name, _ABSENT)
    if isinstance(found, types.MemberDescriptorType) and not isinstance(owner, type):
        return getattr(owner, name, _ABSENT)
    return _ABSENT if hasattr(type(found), "__get__") else found


def _read(function: types.FunctionType, chain: tuple[str, ...]) -> tuple[str, Any]:
    """The name and value of a variable, such as `HOP` or `hparams.hop`, as far as its attributes are plain ones."""
    name, *rest = chain
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    try:
        value = cells[name].cell_contents if name in cells else function.__globals__.get(name, _ABSENT)
    except ValueError:  # not assigned yet
        value = _ABSENT
    for step in rest:
        if value is _ABSENT or (inner := _attribute(value, step)) is _ABSENT:
            break
        name, value = f"{name}.{step}", inner
    return name, value


def _is_transform(value: Any) -> bool:
    """A torch module without weights, such as MelSpectrogram. Weights may be huge, random, or in training."""
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.nn.Module) and next(value.parameters(), None) is None)


def _transform_state(transform: Any) -> dict[str, Any]:
    """Flat, so that its depth is no limit. Each rank has another device, which is left out."""
    state = dict(transform.named_buffers())
    for path, module in transform.named_modules():
        state[path] = type(module).__name__
        for name, value in vars(module).items():
            if not name.startswith("_") and name not in ("training", "device"):
                state[f"{path}.{name}"] = value
    return {name: _coarse(value) for name, value in state.items()}


def _coarse(value: Any) -> Any:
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


class _LenientEncoder(Encoder):
    """A table of settings still counts when one of its entries is a function or a model."""

    def __init__(self) -> None:
        self.open: set[int] = set()

    def child(self, value: Any, step: object, depth: int) -> Any:
        if id(value) in self.open:
            return {"$opaque": "cycle"}
        self.open.add(id(value))
        try:
            return super().child(value, step, depth)
        finally:
            self.open.remove(id(value))

    def unknown(self, value: object, reason: str) -> Any:
        if isinstance(value, functools.partial) and len(self.open) < 8:
            return {"$partial": self.items([value.func, value.args, value.keywords], len(self.open) + 6)}
        if isinstance(value, np.ufunc):
            return {"$opaque": value.__name__}
        if _is_transform(value) and len(self.open) < 8:
            state = self.child(_transform_state(value), None, len(self.open) + 6)
            return {"$module": [type_name(value), state]}
        named = inspect.isroutine(value) or inspect.isclass(value)
        return {"$opaque": getattr(value, "__qualname__", "") if named else type_name(value)}


def _is_opaque(data: Any) -> bool:
    return isinstance(data, dict) and "$opaque" in data


def _lenient_data(value: object) -> Any:
    data = _LenientEncoder().encode(value, 4)
    text = dumps(data)
    return data if len(text) <= _SHOWN_SIZE else {"$digest": _native.digest(text.encode()).hex()}


def layers_of(function: Any) -> Iterator[Any]:
    """The function, and whatever it wraps."""
    while function is not None:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        else:
            function = (
                function.__func__ if inspect.ismethod(function) else getattr(function, "__wrapped__", None)
            )


class FunctionState:
    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        self.layers = list(layers_of(function))
        self.ignore = ignore
        self.code: list[str] = []
        self.reads: list[tuple[types.FunctionType, tuple[str, ...]]] = []
        for layer in self.layers:
            if isinstance(layer, types.FunctionType):
                digest, chains = examine(layer)
                self.code.append(digest)
                # __name__ differs between a script and its workers, and __file__ between checkouts.
                left_out = *ignore, "__name__", "__file__"
                self.reads += ((layer, chain) for chain in chains if chain[0] not in left_out)
            elif layer is self.layers[-1]:
                self.code.append(f"{getattr(layer, '__module__', None)}.{layer.__qualname__}")

    def _settings(self) -> Iterator[tuple[str, str, Any]]:
        for function, chain in self.reads:
            yield "globals", *_read(function, chain)
        for layer in self.layers:
            if isinstance(layer, types.FunctionType):
                for name, value in defaults_of(layer).items():
                    yield "defaults", name, value
            elif isinstance(layer, functools.partial):
                for name, value in [*enumerate(layer.args), *layer.keywords.items()]:  # type: ignore[assignment]
                    yield "bound", str(name), value
            elif inspect.ismethod(layer):
                own = {**attributes(layer.__self__), **getattr(layer.__self__, "__dict__", {})}
                yield "bound", "self", {name: own[name] for name in own if f"self.{name}" not in self.ignore}

    def describe(self) -> dict[str, Any]:
        """The part of a memoized function's config that comes from the function."""
        description: dict[str, Any] = {"code": " ".join(self.code)}
        for group, name, value in self._settings():
            data = None if name in self.ignore else _lenient_data(value)
            # None is what a lazily loaded model is at first, so it counts as little as the model does.
            if data is None or (group == "globals" and _is_opaque(data)):
                continue
            entries = description.setdefault(group, {})
            while entries.setdefault(name, data) != data:
                name += "'"  # a wrapper's variable of the same name
        return description
