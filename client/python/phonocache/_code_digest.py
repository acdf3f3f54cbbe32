"""Reads a function's code, for digests that ignore comments, layout and the version of Python.

A digest comes from the syntax tree. Where the source is missing, or is not what was compiled, it comes from the
bytecode: that can cost a recomputation under another Python, but never gives a stale value.
"""

import ast
import collections
import dis
import functools
import hashlib
import itertools
import json
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_MEANINGLESS_FIELDS = {"annotation", "ctx", "kind", "returns", "type_comment", "type_params"}


def digest_of(parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8).hexdigest()


def bytecode_digest(code: types.CodeType) -> str:
    return digest_of([sys.implementation.cache_tag, _compiled(code)])


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, types.CodeType))


def all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in _nested(code):
        yield from all_code(inner)


def names_in(code: types.CodeType) -> set[str]:
    """Of the globals and attributes that it names, also in its inner functions and comprehensions."""
    return {name for part in all_code(code) for name in part.co_names}


def parameters_of(code: types.CodeType) -> tuple[str, ...]:
    """Without those that take the rest, as `*args` does."""
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def defaults_of(function: types.FunctionType) -> dict[str, Any]:
    """By the parameters' names."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    return defaults | (function.__kwdefaults__ or {})


def body_of(definition: _Definition) -> list[ast.stmt]:
    return definition.body if isinstance(definition.body, list) else [ast.Return(definition.body)]


@functools.lru_cache(maxsize=64)
def parse(source: str) -> ast.Module:
    """The tree is shared, so nobody may change it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The import has shown them.
        return ast.parse(source)


@functools.lru_cache(maxsize=64)
def _index(
    source: str,
) -> tuple[dict[tuple[str, int], list[_Definition]], dict[tuple[str, int], list[types.CodeType]]]:
    """A file's definitions, and what they compile to, by their names and first lines."""
    tree = parse(source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = compile(tree, "", "exec", dont_inherit=True)
    definitions, codes = collections.defaultdict(list), collections.defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, _Definition):
            line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            definitions[getattr(node, "name", "<lambda>"), line].append(node)
    for code in all_code(module):
        codes[code.co_name, code.co_firstlineno].append(code)
    return definitions, codes


def find_definition(code: types.CodeType, namespace: dict[str, Any]) -> _Definition | None:
    linecache.checkcache(code.co_filename)
    try:
        definitions, codes = _index("".join(linecache.getlines(code.co_filename, namespace)))
    except (SyntaxError, ValueError):
        return None
    place = code.co_name, code.co_firstlineno
    # The file may have been edited since it was imported.
    is_current = any(_compiled(twin) == _compiled(code) for twin in codes.get(place, ()))
    return definitions[place][0] if is_current and len(definitions.get(place, ())) == 1 else None


def _constant(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        return _compiled(value)
    if isinstance(value, tuple):
        return ["tuple", *map(_constant, value)]
    if isinstance(value, frozenset):
        return ["set", *sorted(map(_constant, value), key=json.dumps)]
    # Only literals are left, which ascii() spells exactly, and alike in every version.
    return hex(value) if type(value) is int else ascii(value)


def _compiled(code: types.CodeType) -> list[Any]:
    counts = [code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount]
    names = [code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars]
    handlers = getattr(code, "co_exceptiontable", b"")
    return [code.co_code.hex(), handlers.hex(), counts, names, _constant(code.co_consts)]


def _is_comment(node: object) -> bool:
    """A docstring, or any other string that stands as a statement."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def outline(node: Any) -> Any:
    if isinstance(node, list):
        return [outline(item) for item in node if not _is_comment(item)]
    if isinstance(node, ast.Constant):
        return _constant(node.value)
    if isinstance(node, ast.JoinedStr):
        # Versions differ in how they split the text of an f-string.
        parts = (
            [*str(part.value)] if isinstance(part, ast.Constant) else [outline(part)] for part in node.values
        )
        return ["JoinedStr", [piece for part in parts for piece in part]]
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.Assign([node.target], node.value)
    if not isinstance(node, ast.AST):
        return node
    # Later versions add fields, which stay empty unless new syntax is used.
    fields = {
        name: outline(value) for name, value in ast.iter_fields(node) if name not in _MEANINGLESS_FIELDS
    }
    return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]


def _attributes_taken(instructions: list[dis.Instruction], start: int) -> Iterator[str]:
    """From the value that is loaded just before `start`."""
    resume = 0
    for instruction in itertools.islice(instructions, start, None):
        if instruction.offset < resume or instruction.opname == "EXTENDED_ARG":
            continue
        if instruction.opname == "JUMP_FORWARD":  # over the other side of `(a if x else b).hop`
            resume = instruction.argval
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.argval
        else:
            return


def reads(code: types.CodeType, closure: frozenset[str]) -> set[tuple[str, ...]]:
    """Each global or closure variable that it reads, with the attributes that it then takes: ("hp", "hop")."""
    instructions = list(dis.get_instructions(code))
    chains = {
        (load.argval, *_attributes_taken(instructions, after))
        for after, load in enumerate(instructions, 1)
        if load.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        or (load.opname.startswith("LOAD") and load.opname.endswith("DEREF") and load.argval in closure)
    }
    return chains.union(*(reads(inner, closure & set(inner.co_freevars)) for inner in _nested(code)))
