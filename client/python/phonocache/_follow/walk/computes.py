"""What is code in a `compute` that one call is given, and what belongs to that call."""

import ast
import dis
import functools
import gc
import inspect
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

from ... import _native
from ..._code_digest import all_code, find_definition, parse
from ..._function_state import layers_of
from ..._places import is_own_class, is_own_function, leads_to_own
from .. import mentions, syntax
from ..evidence import ABSENT
from .found import Given

_COMPREHENSION = re.compile(r"<(listcomp|setcomp|dictcomp|genexpr)>\.")


def _stores(node: ast.AST, in_loop: bool) -> Iterator[str]:
    """The globals that the loops of a module's own statements assign."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        if in_loop:
            yield node.name
    elif isinstance(node, ast.Name):
        if in_loop and isinstance(node.ctx, ast.Store):
            yield node.id
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _stores(child, in_loop or isinstance(node, ast.For | ast.While))


def assigned_globals(namespace: dict[str, Any]) -> set[str]:
    """Those that a module's functions assign, and so may differ from call to call."""
    source = mentions.source(str(namespace.get("__file__")))
    if source and "global" not in source:
        return set()
    layers = (layer for value in list(namespace.values()) for layer in _functions_in(value))
    codes = (code for layer in layers if layer.__globals__ is namespace for code in all_code(layer.__code__))
    return {i.argval for code in codes for i in dis.get_instructions(code) if i.opname == "STORE_GLOBAL"}


def _functions_in(value: Any) -> Iterator[Any]:
    members = list(vars(value).values()) if isinstance(value, type) and is_own_class(value) else [value]
    wrapped = (
        getattr(each, "__func__", each) if type(each) in (staticmethod, classmethod) else each
        for each in members
    )
    return (
        layer for each in wrapped if leads_to_own(each) for layer in layers_of(each) if is_own_function(layer)
    )


def loop_globals(namespace: dict[str, Any]) -> set[str]:
    """Those that the loops of a module's own statements assign."""
    try:
        tree = parse(mentions.source(str(namespace.get("__file__"))))
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    names = set(_stores(tree, False))
    # A notebook or `python -c` has only the statements that are running.
    frame = None if tree.body else inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is namespace and not frame.f_code.co_flags & inspect.CO_NEWLOCALS:
            running = list(dis.get_instructions(frame.f_code))
            loops = [range(i.offset, i.argval) for i in running if i.opname == "FOR_ITER"]
            stores = (i for i in running if i.opname in ("STORE_NAME", "STORE_GLOBAL"))
            names |= {i.argval for i in stores if any(i.offset in loop for loop in loops)}
    return names


def _is_shared(value: Any) -> bool:
    """Whether it is code that no call has made: a module, a class, or a function that a module defines."""
    if isinstance(value, types.ModuleType | type):
        return True
    if isinstance(value, types.BuiltinFunctionType):
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    is_function = isinstance(value, types.FunctionType) or leads_to_own(value)
    return is_function and "<" not in getattr(value, "__qualname__", "<") and not _is_redefined(value)


def _is_redefined(function: Any) -> bool:
    inner = list(layers_of(function))[-1]
    return is_own_function(inner) and _is_in_loop(inner.__code__.co_filename, inner.__qualname__)


@functools.lru_cache(maxsize=1024)
def _is_in_loop(file: str, name: str) -> bool:
    return name in loop_globals({"__file__": file})


def _closed_over(function: Any) -> list[Any]:
    """None for an empty cell."""
    return [next(iter(gc.get_referents(cell)), None) for cell in function.__closure__ or ()]


def is_code_or_dataset(value: Any) -> bool:
    """No key or source can stand for these."""
    return callable(value) or isinstance(value, types.ModuleType | _native.Dataset)


def stand_in(value: Any, keeps_values: bool, outer: tuple[Any, ...] = ()) -> Any:
    """A copy that has only code, types and datasets. With `keeps_values`, rows can still be found through it.

    That is for a function that serves all keys, whose bound arguments, defaults and instance are its settings.
    """

    def inner(part: Any) -> Any:
        return stand_in(part, keeps_values, (*outer, value))

    def bound(part: Any) -> Any:
        return part if keeps_values else inner(part)

    if isinstance(value, functools.partial):
        return functools.partial(
            inner(value.func), *map(bound, value.args), **{k: bound(v) for k, v in value.keywords.items()}
        )
    if isinstance(value, types.MethodType):
        return types.MethodType(value.__func__, bound(value.__self__))
    if keeps_values and not outer and is_own_class(type(value)):
        return value.__call__
    if _is_shared(value) or isinstance(value, _native.Dataset):
        return value
    if is_own_function(value) and not any(value is each for each in outer):
        cells = tuple(types.CellType(inner(part)) for part in _closed_over(value))
        defaults = tuple(map(bound, value.__defaults__ or ()))
        copy = types.FunctionType(value.__code__, value.__globals__, value.__name__, defaults, cells)
        copy.__kwdefaults__ = {name: bound(part) for name, part in (value.__kwdefaults__ or {}).items()}
        copy.__qualname__ = value.__qualname__
        return copy
    if leads_to_own(value) and not is_own_function(value):
        return inner(value.__wrapped__)
    return Given(type(value), value if keeps_values else ABSENT)


def copies_in(value: Any) -> Iterator[Any]:
    """The functions and cells that `stand_in` has made, which nothing can change."""
    if isinstance(value, functools.partial):
        parts = [value.func]
    elif isinstance(value, types.FunctionType) and not _is_shared(value):
        yield from (value, *(value.__closure__ or ()))
        parts = _closed_over(value)
    else:
        return
    for part in parts:
        yield from copies_in(part)


def shape_of(value: Any, depth: int = 0) -> object:
    """Hashable, and equal for two values of which `stand_in` makes the same, unless it keeps values."""
    kind = type(value)
    if isinstance(value, _native.Dataset):
        return value._given, value.cache.socket  # type: ignore[attr-defined]
    if not callable(value) or depth > 8:
        return value if isinstance(value, types.ModuleType) else kind
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
        return (*value.keywords, *[shape_of(part, depth + 1) for part in parts])
    if isinstance(value, types.MethodType):
        return value.__func__, shape_of(value.__self__, depth + 1)
    if _is_shared(value):
        return value
    if is_own_function(value):
        parts = [*_closed_over(value), *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return (value.__code__, id(value.__globals__), *[shape_of(part, depth + 1) for part in parts])
    return shape_of(value.__wrapped__, depth + 1) if leads_to_own(value) else kind


def marks(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """What tells a `compute` of this shape. Each is the steps to an object, and that. A step is the name of an
    attribute, or a tuple with the key of an item.
    """
    inner: dict[tuple[Any, ...], Any] = {}
    if isinstance(value, functools.partial):
        inner = {("func",): value.func, **_items("args", value.args), **_items("keywords", value.keywords)}
    elif isinstance(value, types.MethodType):
        inner = {("__func__",): value.__func__, ("__self__",): value.__self__}
    elif is_own_function(value) and not _is_shared(value) and len(path) < 12:
        yield *path, "__code__", value.__code__
        cells = _items("__closure__", _closed_over(value))
        inner = {(*steps, "cell_contents"): part for steps, part in cells.items()}
        inner |= _items("__defaults__", value.__defaults__ or ())
        inner |= _items("__kwdefaults__", value.__kwdefaults__ or {})
    elif _is_shared(value) or leads_to_own(value) or isinstance(value, _native.Dataset):
        yield *path, value
    elif isinstance(value, types.FunctionType):
        yield *path, "__code__", value.__code__
    elif callable(value) or is_own_class(type(value)):
        yield *path, "__class__", type(value)
    for steps, part in inner.items():
        yield from marks(part, (*path, *steps))


def _items(name: str, items: Any) -> dict[tuple[Any, ...], Any]:
    return {
        (name, (key,)): item for key, item in (items.items() if isinstance(items, dict) else enumerate(items))
    }


def _innermost(compute: Any) -> Any:
    inner = list(layers_of(compute))[-1]
    return inner if hasattr(inner, "__qualname__") else type(inner)


def _lambdas(code: types.CodeType, prefix: str) -> Iterator[tuple[str, types.CodeType]]:
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            name = _COMPREHENSION.sub("", f"{prefix}{inner.co_name}.")
            if inner.co_name == "<lambda>":
                yield name[:-1], inner
            yield from _lambdas(inner, name)


@functools.lru_cache(maxsize=256)
def _siblings(file: str, text: str, name: str) -> list[str]:
    """The digests of the lambdas that a file has under one qualified name."""
    try:
        module = compile(parse(text), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return []
    codes = (code for found, code in _lambdas(module, "") if found == name.replace("<locals>.", ""))
    return [syntax.examine_code(code, find_definition(code, {}), True).digest for code in codes]


def identify(compute: Any) -> tuple[str, Callable[[str], bool]]:
    """Its name in a trace, and a test of whether a stored name is that of another function, and not of an edit.

    The name is its qualified one. A lambda's goes on with its digest, and how many lambdas of that name have it.
    """
    function = _innermost(compute)
    name = _COMPREHENSION.sub("", function.__qualname__)
    if not name.endswith("<lambda>"):
        return name, name.__ne__
    own, file = syntax.examine(function, True).digest, function.__code__.co_filename
    siblings = _siblings(file, mentions.source(file), name)

    def is_other(stored_name: str) -> bool:
        other, *stored = stored_name.split(" ")
        if name != other or len(stored) != 2 or own == stored[0]:
            return name != other
        # Where two equal lambdas were, and one is left, the other has been edited.
        return stored[1].isdecimal() and siblings.count(stored[0]) >= int(stored[1])

    return f"{name} {own} {max(siblings.count(own), 1)}", is_other
