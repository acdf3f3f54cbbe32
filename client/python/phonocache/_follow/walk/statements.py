"""The statements in the user's source that may change a library, such as `g2p.VOICE = "de"` or `jieba.add_word(w)`."""

import ast
import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._code_digest import parse

Path = tuple[str, ...]  # a library's top-level name, and attributes from there
# "set": it is assigned to. "hand": it gets another name, or is passed on.
# "run": it is called for its effect. "call": it is called for its result.
How = Literal["set", "hand", "run", "call"]

_SETTERS = ("setattr", "delattr", "patch", "object")  # the last two are unittest.mock's
_READERS = ("print", "len", "sorted", "list", "dict", "set", "tuple", "enumerate", "isinstance", "str", "zip")
_IMPORT = re.compile(r"(?:import|from) ([\w., ]+(?:\([^)]*)?)")
_ASSIGNMENT = re.compile(r"\n[ \t]*(\w+)\.[\w.]+ *=[^=]|(?:setattr|patch|object)\(\W*(\w+)")


class Touch(NamedTuple):
    path: Path
    how: How
    within: str  # the name of the function that has the statement


class _Finder:
    def __init__(self, tree: ast.AST, top: str) -> None:
        self.top = top
        self.names: dict[str, set[Path]] = {top: {(top,)}}
        nodes = list(ast.walk(tree))
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self.bind(node)
        for node in nodes:
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                # The bound keeps `x = x.strip()`, many times over, from doubling the paths each time.
                paths = [path for path in self.paths(node.value) if path.count("()") < 2 and len(path) < 9]
                self.names.setdefault(name.id, set()).update(paths)

    def bind(self, node: ast.Import | ast.ImportFrom) -> None:
        start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            path = tuple((start + alias.name).split("."))
            if path[0] == self.top and (start or alias.asname):
                self.names.setdefault(alias.asname or alias.name, set()).add(path)

    def paths(self, node: ast.AST) -> list[Path]:
        """An item is the step "[]", and the result of a call is "()"."""
        if isinstance(node, ast.Name):
            starred = [(*path[:-1], node.id) for path in self.names.get("*", ())]
            return [*self.names.get(node.id, starred)]
        if isinstance(node, ast.Attribute):
            held = [(self.top,)] if node.attr == self.top else []  # as in `self.jieba`
            return [(*path, node.attr) for path in self.paths(node.value)] or [*held]
        if isinstance(node, ast.Subscript):
            return [(*path, "[]") for path in self.paths(node.value)]
        if isinstance(node, ast.Call):
            if isinstance(node.func, ast.Name) and node.func.id == "vars" and node.args:
                return [(*path, "__dict__") for path in self.paths(node.args[0])]
            return [(*path, "()") for path in self.paths(node.func)]
        return []

    def touches(self, node: ast.AST, within: str, is_statement: bool = False) -> Iterator[Touch]:
        found: list[tuple[list[Path], How]] = []
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            found = [(self.paths(node), "set")]
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found = [(self.paths(node.target), "hand")]
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Return | ast.keyword) and node.value:
            found = (
                [(self.paths(node.value), "hand")] if isinstance(node.value, ast.Attribute | ast.Name) else []
            )
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found = [(self.paths(decorator), "call") for decorator in node.decorator_list]
        elif isinstance(node, ast.Call):
            found = [(self.paths(node.func), "run" if is_statement else "call"), *self.passed(node)]
        for paths, how in found:
            yield from (Touch(path, how, within) for path in paths)
        for child in ast.iter_child_nodes(node):
            inner = node.name if isinstance(node, ast.FunctionDef) else within
            yield from self.touches(child, inner, isinstance(node, ast.Expr))

    def passed(self, call: ast.Call) -> list[tuple[list[Path], How]]:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name in _SETTERS and call.args:
            first, second, *_ = (getattr(node, "value", None) for node in [*call.args, None])
            if isinstance(first, str):
                return [([tuple(first.split("."))] if first.startswith(f"{self.top}.") else [], "set")]
            key = second if isinstance(second, str) else "__dict__"
            return [([(*path, key) for path in self.paths(call.args[0])], "set")]
        plain = [node for node in call.args if isinstance(node, ast.Attribute | ast.Name)]
        return [] if name in _READERS else [(self.paths(node), "hand") for node in plain]


def _may_assign(source: str, top: str) -> bool:
    """Without parsing it, as most of a project's files name torch, and hardly any patches it."""
    names = {top}
    for line in _IMPORT.findall(source):
        if top in line:
            names.update(re.findall(r"\w+", line))
    assigned = _ASSIGNMENT.findall(source)
    return any(first in names or second in names for first, second in assigned)


@functools.lru_cache(maxsize=4096)
def touches(source: str, top: str, only_assignments: bool) -> frozenset[Touch]:
    if top not in source or (only_assignments and not _may_assign(source, top)):
        return frozenset()
    try:
        tree = parse(source.lstrip("\ufeff"))
        found = _Finder(tree, top).touches(tree, "")
        return frozenset(touch for touch in found if touch.how == "set" or not only_assignments)
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
