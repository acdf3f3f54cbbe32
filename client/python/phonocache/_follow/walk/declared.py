"""What a class or a function declares beside its code: fields, of which a library makes methods, and annotations."""

import dataclasses
import enum
import inspect
import re
import sys
import typing
from collections.abc import Collection, Iterator, Mapping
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
READS_ANNOTATIONS = {"__annotations__", "get_annotations", "get_type_hints", "getfullargspec", "annotation"}
READS_ANNOTATIONS |= {"return_annotation", "get_args", "__args__", "pydantic", "msgspec"}

# What a constructor's signature does not show, by the attribute in which a class has its fields.
_FIELD_OPTIONS = {
    "__dataclass_fields__": ("repr", "hash", "compare"),
    "__private_attributes__": ("default_factory",),
    "__pydantic_fields__": (
        *("default_factory", "validate_default", "exclude", "repr", "discriminator"),
        *("validation_alias", "serialization_alias"),
    ),
}

Declarations = Iterator[tuple[str, Any]]  # labels and values


def fields_of(kind: type) -> Declarations:
    """The fields of a library's base class count by that library's version instead."""
    members, title = vars(kind), kind.__name__
    if "__match_args__" in members:
        yield f"the fields of {title}", members["__match_args__"]
    if options := members.get("__dataclass_params__"):
        yield f"the options of {title}", (options.eq, options.order, options.repr, options.unsafe_hash)
    if decorators := members.get("__pydantic_decorators__"):
        tables = (getattr(decorators, field.name) for field in dataclasses.fields(decorators))
        yield f"the validators of {title}", tuple((name, each[name].info) for each in tables for name in each)
    is_made = _has_made_constructor(kind)
    if not is_made and members.keys().isdisjoint(_FIELD_OPTIONS):
        return
    bases = (base for base in kind.__mro__ if not is_own_class(base))
    foreign = {name for base in bases for name in get_annotations(base, **_OF_ANNOTATIONS)}
    yield f"the types of {title}", _annotations_of(kind, ordered=False)
    signature = inspect.signature(kind, **_OF_SIGNATURE).parameters.values() if is_made else ()
    parameters = [each for each in signature if each.name not in foreign]
    types = spelled([each.annotation for each in parameters], _namespace_of(kind), ordered=False)
    yield f"the constructor of {title}", (types, *((each.name, each.kind.name) for each in parameters))
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    for table, names in _FIELD_OPTIONS.items():
        for name, field in members.get(table, {}).items():
            if name not in foreign:
                defaults.setdefault(name, field.default)
                yield f"the options of {title}.{name}", tuple(getattr(field, each, None) for each in names)
    for name, default in defaults.items():
        if default is not members.get(name, dataclasses.MISSING):
            yield f"{title}.{name}", default


def read_through(code: Any, names: Collection[str]) -> Declarations:
    """What matters only to code that asks for it, if that code has these names and libraries."""
    if not READS_ANNOTATIONS.isdisjoint(names) and (annotations := _annotations_of(code, ordered=True)):
        yield f"the annotations of {code.__name__}", annotations
    if "metadata" in names:
        members = vars(code)
        for field in (*members.get("__dataclass_fields__", {}).values(), *members.get("__attrs_attrs__", ())):
            yield f"the metadata of {code.__name__}.{field.name}", tuple(field.metadata.items())


def spelled(annotation: Any, namespace: Mapping[str, Any], ordered: bool = True) -> Any:
    """The classes and values in it, since typing's own objects show no state. Anything else stays as it is."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        # What it names is not looked up again inside itself.
        paths = [path.split(".") for path in re.findall(r"[\w.]+", annotation)]
        rest = {name: namespace[name] for name in namespace.keys() - {path[0] for path in paths}}
        return (annotation, *(spelled(_type_at(path, namespace), rest, ordered) for path in paths))
    if isinstance(annotation, typing.NewType):
        return spelled([annotation.__supertype__], namespace, ordered)
    if type(annotation).__name__ == "TypeAliasType":  # of a `type` statement, which may name itself
        return (annotation.__value__,)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return parts if ordered else frozenset(parts)  # Choices are often made of a set.
    if inner := annotation if isinstance(annotation, list) else parts:
        return (origin, *(spelled(part, namespace, ordered) for part in inner))
    return annotation


def _type_at(path: list[str], namespace: Mapping[str, Any]) -> Any:
    found = namespace.get(path[0])
    for name in path[1:]:
        found = inspect.getattr_static(found, name, None)
    return found if isinstance(found, type | typing.NewType) or typing.get_origin(found) else None


def _namespace_of(code: Any) -> Mapping[str, Any]:
    return getattr(sys.modules.get(code.__module__), "__dict__", {})


def _annotations_of(code: Any, ordered: bool) -> tuple[Any, ...]:
    annotations = get_annotations(code, **_OF_ANNOTATIONS).items()
    return tuple((name, spelled(each, _namespace_of(code), ordered)) for name, each in annotations)


def _has_made_constructor(kind: type) -> bool:
    if issubclass(kind, enum.Enum):
        return False
    methods = (getattr(kind, name) for name in ("__init__", "__new__") if name in vars(kind))
    files = (method.__code__.co_filename for method in methods if inspect.isfunction(method))
    signature = inspect.getattr_static(kind, "__signature__", None)
    return any(file.startswith(("<string>", "<attrs")) for file in files) or not (
        signature is None or isinstance(signature, property)
    )
