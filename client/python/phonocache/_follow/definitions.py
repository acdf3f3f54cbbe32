"""Digests of what a source file says of its names, which a reader compares without running the file.

A name is a variable's scopes and then the variable, as in "HOP", "Model.forward" or "main.hop". A lambda goes by
its digest after a "=". An argument of `cache.build` has a name too. A "?" before a name is for the reader.
"""

import ast
import collections
import contextlib
import copy
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._channel import Channel
from .evidence import digest
from .trace import tracing

Scope = tuple[str, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef

# As a member of a class, it stands for all its annotated variables, in their order.
FIELDS = "<fields>"

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def _without(node: ast.AST, *fields: str) -> ast.AST:
    """The head of a compound statement."""
    head = copy.copy(node)
    for field in fields:
        if isinstance(getattr(head, field, None), list):
            setattr(head, field, [])
    return head


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without those in the scopes that it opens."""
    yield node
    opens_scope = isinstance(node, Function | ast.ClassDef | ast.Lambda) or hasattr(node, "generators")
    for child in () if opens_scope else ast.iter_child_nodes(node):
        yield from own_nodes(child)


def bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else getattr(node, "name", None)


def _root(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _changed_by(node: ast.AST, modules: set[str]) -> str | None:
    """A call of a library's function, such as `torch.save(...)`, is no change of the name `torch`."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return _root(node)
    if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute):
        return None if _root(node.value) in modules else _root(node.value)
    return None


def _parameters(function: Function) -> Iterator[tuple[str, ast.AST]]:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(positional[::-1], arguments.defaults[::-1], strict=False))
    defaults |= {
        name: each for name, each in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if each
    }
    for parameter in filter(None, [*positional, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]):
        yield parameter.arg, defaults.get(parameter, ast.Pass())


def given_to_build(call: ast.Call, parameter: str) -> ast.expr | None:
    place = ["name", "rows", "function", "config", "load"].index(parameter)
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    return call.args[place] if place < len(call.args) else named.get(parameter)


def name_of_argument(call: ast.Call, parameter: str) -> str:
    return f"the {parameter} of build({ast.unparse(call.args[0])[:300]})"


class Source:
    def __init__(self, text: bytes) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(node, Function | ast.ClassDef) and ast.get_docstring(node) is not None:
                node.body = node.body[1:]
        # What binds or changes each variable, with the scope that it stands in, and after the heads around it.
        self.statements: dict[Scope, list[tuple[Scope, ast.AST]]] = collections.defaultdict(list)
        self.bound: set[Scope] = set()
        self.classes: set[Scope] = set()
        self.calls: dict[str, list[tuple[Scope, ast.AST]]] = {}  # the arguments, by the function's name
        self.builds: list[tuple[Scope, ast.Call]] = []
        self.modules = {
            name
            for node in ast.walk(tree)
            if isinstance(node, ast.Import)
            for name in map(bound_by, node.names)
            if name
        }
        changes: list[tuple[Scope, str, list[ast.AST]]] = []
        self.read_block((), tree.body, [], set(), changes)
        for scope, name, nodes in changes:
            self.statements[self.resolve(scope, name)] += [(scope, node) for node in nodes]
        # A function that sets a global counts with what it is given.
        for variable, statements in self.statements.items():
            setters = {scope[-1] for scope, _ in statements if len(scope) >= len(variable)}
            statements += [each for setter in sorted(setters) for each in self.calls.get(setter, ())]

    def read_block(
        self,
        scope: Scope,
        block: list[ast.stmt],
        heads: list[ast.AST],
        outer: set[str],
        changes: list[tuple[Scope, str, list[ast.AST]]],
    ) -> None:
        """`outer` are the names that the scope has declared global or nonlocal."""
        for statement in block:
            if isinstance(statement, ast.Global | ast.Nonlocal):
                outer.update(statement.names)
            if isinstance(statement, ast.AnnAssign) and scope in self.classes:
                self.statements[(*scope, FIELDS)].append((scope, statement))
            for part in self.parts_of(statement):
                for node in own_nodes(part):
                    if (name := bound_by(node)) and name not in outer:
                        self.bound.add((*scope, name))
                    if name := name or _changed_by(node, self.modules):
                        changes.append((scope, name, [*heads, part]))
                for node in () if isinstance(part, Function) else ast.walk(part):
                    if isinstance(node, ast.Call):
                        self.note_call(scope, node)
                    if isinstance(node, ast.Lambda):
                        self.statements[(*scope, "=" + digest(ast.unparse(node)))] = [(scope, node)]
            if isinstance(statement, Function | ast.ClassDef):
                inner = (*scope, statement.name)
                if isinstance(statement, ast.ClassDef):
                    self.classes.add(inner)
                for name, default in _parameters(statement) if isinstance(statement, Function) else ():
                    self.bound.add((*inner, name))
                    self.statements[(*inner, name)].append((scope, default))
                self.read_block(inner, statement.body, [], set(), changes)
                continue
            for field in _BLOCKS:
                within = [*heads, _without(statement, *_BLOCKS), ast.Constant(field)]
                self.read_block(scope, getattr(statement, field, []), within, outer, changes)

    def note_call(self, scope: Scope, call: ast.Call) -> None:
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Name) and given:
            self.calls.setdefault(call.func.id, []).append((scope, ast.Tuple(given)))
        if getattr(call.func, "attr", None) == "build" and call.args:
            self.builds.append((scope, call))

    @staticmethod
    def parts_of(statement: ast.AST) -> list[ast.AST]:
        if isinstance(statement, ast.Import):
            return [ast.Import([alias]) for alias in statement.names]
        if isinstance(statement, ast.ImportFrom):
            return [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
        return [statement if isinstance(statement, Function) else _without(statement, *_BLOCKS)]

    def resolve(self, scope: Scope, name: str) -> Scope:
        """The variable that code in this scope means by the name."""
        for size in range(len(scope), 0, -1):
            if (*scope[:size], name) in self.bound and (
                size == len(scope) or scope[:size] not in self.classes
            ):
                return (*scope[:size], name)
        return (name,)

    def digest(self, name: str) -> str:
        """It is "0" for a name that the file lacks."""
        name = name.removeprefix("?")
        texts = [ast.unparse(node) for _, node in self.statements.get(tuple(name.split(".")), ())]
        given = {
            ast.unparse(argument)
            for _, call in self.builds
            for parameter in ("function", "config", "load")
            if name_of_argument(call, parameter) == name and (argument := given_to_build(call, parameter))
        }
        return digest(texts + sorted(given)) if texts or given else "0"


def digests(path: str, names: list[str]) -> list[str] | None:
    """None if the file cannot be read or parsed."""
    with tracing.unseen(), contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
        source = Source(Path(path).read_bytes())
        return list(map(source.digest, names))
    return None


def main() -> None:
    """For client/workers/definitions.c."""
    channel = Channel()
    for names in channel:
        channel.send({"digests": digests(sys.argv[1], json.loads(names))})
