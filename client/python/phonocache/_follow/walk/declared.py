"""What a class or a function declares beside its code: fields, of which a library makes methods, and annotations."""

import dataclasses
import enum
import inspect
import sys
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ..._places import is_own_class

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # Annotations are evaluated when they are asked for, and may name what only a type checker imports.
    _OF_ANNOTATIONS, _OF_SIGNATURE = {"format": Format.FORWARDREF}, {"annotation_format": Format.FORWARDREF}
else:
    from inspect import get_annotations

    _OF_ANNOTATIONS: dict[str, Any] = {}
    _OF_SIGNATURE: dict[str, Any] = {}

# The names and the libraries through which code reads annotations.
READS_ANNOTATIONS = {"__annotations__", "get_annotations", "get_type_hints", "getfullargspec"}
READS_ANNOTATIONS |= {"annotation", "return_annotation", "pydantic", "msgspec"}

# What a constructor's signature does not show, by the attribute in which a class has its fields.
_FIELD_OPTIONS = {
    "__dataclass_fields__": ("repr", "hash", "compare", "metadata"),
    "__pydantic_fields__": ("default_factory", "validation_alias", "serialization_alias", "exclude"),
    "__private_attributes__": ("default_factory",),
}


def annotations_of(code: Any) -> tuple[Any, ...]:
    return tuple((name, _spelled(each)) for name, each in get_annotations(code, **_OF_ANNOTATIONS).items())


def fields_of(kind: type) -> Iterator[tuple[str, Any]]:
    """Labels and values. The fields of a library's base class count by that library's version instead."""
    members = vars(kind)
    if "__match_args__" in members:
        yield f"the fields of {kind.__name__}", members["__match_args__"]
    if options := members.get("__dataclass_params__"):
        yield (
            f"the options of {kind.__name__}",
            (options.eq, options.order, options.repr, options.unsafe_hash),
        )
    is_made = _has_made_constructor(kind)
    if not is_made and members.keys().isdisjoint(_FIELD_OPTIONS):
        return
    bases = (base for base in kind.__mro__ if not is_own_class(base))
    foreign = {name for base in bases for name in get_annotations(base, **_OF_ANNOTATIONS)}
    yield f"the annotations of {kind.__name__}", annotations_of(kind)
    parameters = inspect.signature(kind, **_OF_SIGNATURE).parameters.values() if is_made else ()
    parameters = [each for each in parameters if each.name not in foreign]
    spelled = tuple((each.name, each.kind.name, _spelled(each.annotation)) for each in parameters)
    yield f"the constructor of {kind.__name__}", spelled
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    for table, names in _FIELD_OPTIONS.items():
        for name, field in members.get(table, {}).items():
            if name not in foreign:
                defaults.setdefault(name, field.default)
                chosen = tuple(_without_help(getattr(field, option, None)) for option in names)
                yield f"the options of {kind.__name__}.{name}", chosen
    for name, default in defaults.items():
        if default is not members.get(name, dataclasses.MISSING):
            yield f"{kind.__name__}.{name}", default


def _has_made_constructor(kind: type) -> bool:
    if issubclass(kind, enum.Enum):
        return False
    methods = (getattr(kind, name) for name in ("__init__", "__new__") if name in vars(kind))
    files = (method.__code__.co_filename for method in methods if inspect.isfunction(method))
    return (
        any(file.startswith(("<string>", "<attrs")) for file in files)
        or inspect.getattr_static(kind, "__signature__", None) is not None
    )


def _spelled(annotation: Any) -> Any:
    """The classes and values in it, since typing's own objects show no state."""
    parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
    if parts:
        return (typing.get_origin(annotation), *map(_spelled, parts))
    return annotation.__forward_arg__ if isinstance(annotation, typing.ForwardRef) else annotation


def _without_help(option: Any) -> Any:
    if not isinstance(option, Mapping):
        return option
    return tuple(pair for pair in option.items() if pair[0] != "help")
