"""Where a walk starts: at a function with its settings."""

import functools
import inspect
import os
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeGuard

from ... import _native
from ..._connection import Connection
from ..._errors import InvalidValueError
from ..._function_state import layers_of
from ..._places import is_own_function, project_root
from ..evidence import Evidence, Probes, digest
from ..trace import tracing, watching
from ..trace.inputs import file_digest
from . import computes
from .found import Argument, Arguments, Found, Given
from .walk import Walk


def new_walk(
    cache: Connection | None, function: object, ignore: Collection[str], narrows: bool = True
) -> Walk:
    layers = list(layers_of(function))
    root = project_root(next((layer.__globals__ for layer in layers[::-1] if is_own_function(layer)), {}))
    # A walk is freed only by the collector, and must not keep a cache's connections open until then.
    held = weakref.ref(cache) if cache else lambda: None
    walk = Walk(root, ignore, lambda path: file_digest(found, path) if (found := held()) else None, narrows)
    walk.layers = layers
    if cache:
        watching.install()  # It replaces functions that the walk may find.
        walk.evidence.socket = cache.socket
    walk.evidence.roots = {layer.__code__ for layer in layers if is_own_function(layer)}
    return walk


def is_path(given: object) -> TypeGuard[str | os.PathLike[str]]:
    """Of what `depends` names."""
    return isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.exists(given))


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """With those behind links, except for a link that leads back to a folder above it."""
    if (real := folder.resolve()) not in above and folder.name != "__pycache__":
        for path in folder.glob("*"):
            yield from _files_in(path, (*above, real)) if path.is_dir() else filter(Path.is_file, [path])


def _tree_digest(cache: Connection, path: Path) -> str:
    """Of a file, or of all in a folder."""
    if not path.is_dir():
        return cache._file_digest(path).hex()
    files = sorted(_files_in(path))
    return digest([[str(file.relative_to(path)), file_digest(cache, str(file))] for file in files])


def count_depends(walk: Walk, cache: Connection, depends: Iterable[object]) -> None:
    for number, given in enumerate(depends):
        if isinstance(given, _native.Dataset):
            walk.evidence.datasets.append(given)
        if is_path(given):
            path = Path(given)
            try:
                walk.note(path.name, _tree_digest(cache, path))
            except OSError as error:
                raise InvalidValueError(
                    f"depends= names {str(path)!r}, which cannot be read: {error.strerror}"
                ) from None
            kind = tracing.FOLDER if path.is_dir() else tracing.FILE
            walk.evidence.probes.watch(functools.partial(tracing.signature, kind + str(path)))
        else:
            walk.choices.keeps_methods = True
            walk.count(Found(given, f"depends[{number}]"))


def follow_call(walk: Walk, function: Callable[..., Any], parameters: Iterable[str]) -> Evidence:
    """`parameters` are those that each call fills."""
    arguments: Arguments = [(name, Found(Argument(name), name)) for name in parameters]
    is_plain_method = inspect.ismethod(function)
    walk.call(Found(function, "self." if is_plain_method else "self"), arguments)
    return walk.finish()


def follow_compute(
    cache: Connection, function: Any, by_key: bool, rebound: frozenset[str] = frozenset()
) -> Evidence:
    """Of the `stand_in` of a `compute`. With `by_key` its parameter is the key, by which it may take rows.

    Without `by_key`, the evidence is the same for each `compute` of one `shape_of`. The globals in `rebound`
    have been found to differ between calls.
    """
    with tracing.unseen():
        is_object = isinstance(function, Given)
        walk = new_walk(
            cache, inspect.getattr_static(function.kind, "__call__", None) if is_object else function, ()
        )
        walk.lookup.rebound, walk.lookup.found_rebound = {}, rebound
        walk.evidence.digest_rows = walk.digest_rows if by_key else None
        key: Arguments = [(0, Found(Argument("key", is_index=True, is_text=True), "key"))]
        walk.call(Found(function, "compute"), key if by_key else [])
        evidence = walk.finish()
    copies = set(map(id, computes.copies_in(function)))
    evidence.probes.slots[:] = [slot for slot in evidence.probes.slots if id(slot[0]) not in copies]
    return evidence


def class_digest(kind: type, narrows: bool = True) -> tuple[str, Probes]:
    """Of the code of an argument's class. Empty if it has only fields."""
    with tracing.unseen():
        walk = new_walk(None, None, (), narrows)
        walk.count_code(kind)
        evidence = walk.finish()
    probes = evidence.probes
    probes.slots[:] = [
        slot for slot in probes.slots if (id(slot[0]), slot[1]) in probes.foreign | probes.attributes
    ]
    found = evidence.code_hash() if narrows else evidence.items_hash()
    return found if any(map(is_own_function, walk.numbers)) else "", probes


def labels_of(value: object, ignore: Collection[str]) -> dict[str, str]:
    """A digest of each named thing that it reaches."""
    with tracing.unseen():
        walk = new_walk(None, None, ignore)
        walk.count(Found(value, ""))
        evidence = walk.finish()
    return {**evidence.labelled(everything=True), **evidence.weights}
