"""Where a module's source names a variable or an attribute, and what it does with it there."""

import ast
import functools
import linecache
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from .._code_digest import parse
from .syntax import MUTATORS, is_noise, last_name

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_EMPTY = re.compile(r"\{\}|\[\]|(dict|list|set|(collections\.)?OrderedDict)\(\)")
_EVICTIONS = {"pop", "popitem", "clear", "move_to_end"}


class Mention(NamedTuple):
    # "reset": it is set to a constant or an empty container. "fill": it, or an item, is set to something else.
    # "change": any other edit. "look": an item is taken, or it is tested or printed. "read": any other use.
    kind: Literal["reset", "fill", "change", "look", "read"]
    node: Any
    around: list[Any]  # the nodes that hold it, from the innermost on
    file: str
    value: ast.expr | None = None
    key: ast.expr | None = None

    @property
    def function(self) -> Any:
        return next((node for node in self.around if isinstance(node, Function)), None)

    @property
    def place(self) -> tuple[str, int]:
        """The file and first line of its function, as a code object has them."""
        parts = [self.function, *getattr(self.function, "decorator_list", ())] if self.function else []
        return self.file, min((part.lineno for part in parts), default=0)

    @property
    def is_of_self(self) -> bool:
        return isinstance(self.node, ast.Attribute) and last_name(self.node.value) in ("self", "cls")


def source(file: str) -> str:
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=32)
def _parents(text: str) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(parse(text)) for child in ast.iter_child_nodes(node)}


def find(file: str, name: str, called: bool = False, part: str = "") -> Iterator[Mention]:
    """With `called`, of what a function of this name returns. `part` is searched in place of the whole file."""
    text = part or source(file)
    parents = _parents(text) if name in text else {}
    for node in parents:
        if isinstance(node, ast.Call) if called else isinstance(node, ast.Name | ast.Attribute):
            is_named = last_name(getattr(node, "func", node)) == name
        else:
            is_text = isinstance(node, ast.Constant) and node.value == name
            is_named = not called and (is_text or (isinstance(node, ast.alias) and node.name == name))
        if is_named:
            around = [parents[node]]
            while around[-1] in parents:
                around.append(parents[around[-1]])
            yield Mention("read", node, around, file)._replace(**_use(node, around))


def _is_blank(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) or bool(_EMPTY.fullmatch(ast.unparse(value)))


def _use(node: Any, around: list[Any]) -> dict[str, Any]:
    parent, above = around[0], around[min(1, len(around) - 1)]
    if isinstance(node, ast.alias):
        return {"kind": "change" if node.asname else "look"}
    if isinstance(node, ast.Constant):  # as in setattr(), or an item of vars()
        is_set = last_name(getattr(parent, "func", node)) in ("setattr", "__setattr__") or (
            isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)
        )
        return {"kind": "change" if is_set else "look"}
    if isinstance(getattr(node, "ctx", None), ast.Store):
        if not isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return {"kind": "change"}
        if not parent.value:
            return {"kind": "look"}
        is_reset = _is_blank(parent.value) and not isinstance(parent, ast.AugAssign)
        return {"kind": "reset" if is_reset else "fill", "value": parent.value}
    is_item = isinstance(parent, ast.Subscript) and parent.value is node
    method = getattr(parent, "attr", "") if getattr(above, "func", None) is parent else ""
    if is_item and isinstance(parent.ctx, ast.Store) and isinstance(above, ast.Assign):
        return {"kind": "fill", "value": above.value, "key": parent.slice}
    if method in _EVICTIONS:
        return {"kind": "look"}
    end = node
    for outer in around:
        if getattr(outer, "func" if isinstance(outer, ast.Call) else "value", None) is not end:
            break
        if not isinstance(outer, ast.Attribute | ast.Subscript | ast.Call):
            break
        end = outer
    if method == "setdefault" and len(above.args) == 2 and end is above:
        return {"kind": "fill", "value": above.args[1], "key": above.args[0]}
    statement = next(outer for outer in around if isinstance(outer, ast.stmt))
    is_alone = isinstance(statement, ast.Expr) and statement.value is end
    is_command = isinstance(end, ast.Call) and isinstance(end.func, ast.Attribute) and end.func is not node
    if end is not node and (
        isinstance(getattr(end, "ctx", None), ast.Store | ast.Del)
        or (is_command and (is_alone or last_name(end.func) in MUTATORS))
    ):
        return {"kind": "change"}
    if (
        isinstance(parent, ast.Call)
        and node in parent.args
        and last_name(parent.func) not in ("len", "print")
    ):
        return {"kind": "read"}
    is_test = isinstance(statement, ast.If | ast.While | ast.Assert) or isinstance(parent, ast.Compare)
    is_dropped = is_alone or is_noise(statement) or last_name(getattr(statement, "targets", [node])[0]) == "_"
    return {"kind": "look" if is_item or method == "get" or is_test or is_dropped else "read"}


def _assignments(function: Any) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each target, with an expression that goes into it."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and node.value:
            yield from ((target, node.value) for target in getattr(node, "targets", None) or [node.target])  # type: ignore[union-attr]
        elif isinstance(node, ast.For | ast.comprehension):
            yield node.target, node.iter
        elif isinstance(node, ast.withitem) and node.optional_vars:
            yield node.optional_vars, node.context_expr
        elif isinstance(node, ast.Call) and last_name(node.func) in MUTATORS:
            yield getattr(node.func, "value", node.func), ast.Tuple(node.args)


def _variables(target: ast.AST) -> Iterator[str]:
    if isinstance(target, ast.Tuple | ast.List):
        yield from (name for part in target.elts for name in _variables(part))
    elif isinstance(target, ast.Subscript | ast.Starred):
        yield from _variables(target.value)
    else:
        yield last_name(target)


def changed_by(statement: ast.AST) -> set[str]:
    """The variables that it assigns, or may edit by a call whose result it drops."""
    names = {name for target, _ in _assignments(statement) for name in _variables(target)}
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Expr) and not is_noise(node))
    return names | words(part for call in calls for part in ast.walk(call))


def origins(function: Any, expressions: Iterable[Any], but: str = "") -> list[Any]:
    """The nodes of all that goes into these expressions within a function, except through the variable `but`."""
    sources: dict[str, list[ast.AST]] = {}
    for target, value in _assignments(function):
        taken = value.func if isinstance(value, ast.Call) and last_name(value.func) == "get" else value
        if not (but and isinstance(taken, ast.Subscript | ast.Attribute) and last_name(taken.value) == but):
            for name in {*_variables(target)} - {but, ""}:
                sources.setdefault(name, []).append(value)
    nodes = [node for expression in expressions if expression for node in ast.walk(expression)]
    for node in nodes:
        nodes += (inner for value in sources.pop(last_name(node), ()) for inner in ast.walk(value))
    return nodes


def words(nodes: Iterable[Any]) -> set[str]:
    """Their names and string constants."""
    found = (node.value if isinstance(node, ast.Constant) else last_name(node) for node in nodes)
    return {word for word in found if word and isinstance(word, str)}
