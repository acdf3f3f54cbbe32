"""Where a row's shard lies is no part of its source, unless the code that gets the row may read that.

WebDataset and Lhotse's Shar put the place into each row. The code is trusted to ignore it only if every use of the
row takes another column by name. Any other use, such as a loop over the row or a call of a library, may read it.
"""

import ast
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._code_digest import find_definition
from .._follow.mentions import source
from .._follow.syntax import is_noise, last_name
from .._places import top_name

PLACE_COLUMNS = frozenset(["__url__", "__local_path__"])
_CUSTOM_FIELDS = frozenset(["shard_origin", "shar_epoch", "dataloading_info"])
_TELLING = PLACE_COLUMNS | _CUSTOM_FIELDS | {"custom", "tracks"}
# A cut's other attributes may lead to a cut again.
_DATA = frozenset(
    "id start end duration channel supervisions recording recording_id features sampling_rate num_samples num_frames"  # noqa: SIM905
    " num_features num_channels frame_shift has_recording has_features".split()
)
_REFLECTION = frozenset(["locals", "vars", "eval", "exec", "_getframe", "currentframe"])
_MOST_CALLS = 8  # in depth

ALWAYS = "*"


def without_place(values: dict[str, Any], whole: str) -> dict[str, Any]:
    """Of the columns that a function gets, among which `whole` is the whole row."""
    return {
        name: _row_without_place(value) if name == whole else value
        for name, value in values.items()
        if name not in PLACE_COLUMNS
    }


def _row_without_place(row: Any) -> Any:
    if type(row) is dict:
        return {name: value for name, value in row.items() if name not in PLACE_COLUMNS}
    if not type(row).__module__.startswith("lhotse.cut."):
        return row
    if "tracks" in vars(row):
        tracks = [dataclasses.replace(track, cut=_row_without_place(track.cut)) for track in row.tracks]
        return dataclasses.replace(row, tracks=tracks)
    if _CUSTOM_FIELDS.isdisjoint(row.custom or ()):
        return row
    custom = {name: value for name, value in row.custom.items() if name not in _CUSTOM_FIELDS}
    return dataclasses.replace(row, custom=custom or None)


def place_readers(function: Callable[..., Any], is_batched: bool) -> list[str]:
    """The parameters through which it may read the place if they get the row; ALWAYS if it may in any case."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return [ALWAYS]
    found = []
    for each in parameters:
        takes_rest = each.kind is each.VAR_KEYWORD
        if each.name in PLACE_COLUMNS or _may_read(function, each.name, is_batched and not takes_rest, 0):
            found.append(ALWAYS if takes_rest or each.name in PLACE_COLUMNS else each.name)
    return found


def _may_read(function: Any, parameter: str, is_list: bool, depth: int) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    owner, function = getattr(function, "__self__", None), getattr(function, "__func__", function)
    # no_grad and autocast hand their arguments on.
    while top_name(getattr(function, "__globals__", {}).get("__name__")) == "torch" and hasattr(
        function, "__wrapped__"
    ):
        function = function.__wrapped__
    if (
        not isinstance(function, types.FunctionType)
        or hasattr(function, "__wrapped__")
        or depth > _MOST_CALLS
    ):
        return True
    definition = find_definition(function.__code__, function.__globals__)
    if definition is None or not _REFLECTION.isdisjoint(map(last_name, ast.walk(definition))):
        return True
    return _Uses(function, owner, definition, depth).may_read(ast.Name(parameter, ast.Store()), is_list)


class _Uses:
    """Follows a row, or a batch's list of rows, through one function."""

    def __init__(self, function: types.FunctionType, owner: Any, definition: Any, depth: int) -> None:
        self.depth = depth
        # Then any variable may come to hold that name.
        self.file_names_place = any(name in source(function.__code__.co_filename) for name in PLACE_COLUMNS)
        self.parents = dict(_edges(definition))
        self.followed: set[tuple[str, bool]] = set()
        nodes = [*ast.walk(definition)]
        self.shared = {
            name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        # What a name or an attribute stands for is known only if the function binds none like it.
        bound = [node.arg for node in nodes if isinstance(node, ast.arg)]
        bound += [last_name(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        bound += [getattr(node, field, "") for node in nodes[1:] for field in ("name", "asname", "rest")]
        self.known = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.known[name] = cell.cell_contents
            except ValueError:
                bound.append(name)
        if owner is not None and function.__code__.co_argcount:
            bound.remove(first := function.__code__.co_varnames[0])
            self.known[first] = owner
        self.bound = {*bound}

    def value_of(self, node: ast.AST) -> Any:
        """None if it is unknown. No property is run."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id not in self.bound:
            return self.known.get(node.id)
        if (
            isinstance(node, ast.Attribute)
            and node.attr not in self.bound
            and (owner := self.value_of(node.value)) is not None
        ):
            found = inspect.getattr_static(owner, node.attr, None)
            return (
                getattr(owner, node.attr) if isinstance(found, types.FunctionType | staticmethod) else found
            )
        return None

    def is_other_column(self, node: ast.AST) -> bool:
        is_fixed = isinstance(node, ast.Constant) or not self.file_names_place
        return is_fixed and isinstance(name := self.value_of(node), str) and name not in _TELLING

    def is_builtin(self, node: ast.AST, *names: str) -> bool:
        return (
            isinstance(node, ast.Name) and node.id in names and node.id not in self.bound | self.known.keys()
        )

    def may_read(self, target: ast.AST, is_list: bool) -> bool:
        """Once it is assigned to `target`."""
        if not isinstance(target, ast.Name) or target.id in self.shared:
            return True
        if (target.id, is_list) in self.followed:
            return False
        self.followed.add((target.id, is_list))
        return any(
            self.tells(node, is_list)
            for node, parent in self.parents.items()
            if isinstance(node, ast.Name)
            and node.id == target.id
            and (isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign))
        )

    def tells(self, node: ast.AST, is_list: bool) -> bool:
        """Whether the place may get further from this expression, whose value is the row or the list."""
        parent = self.parents[node]
        call = self.parents[parent] if isinstance(parent, ast.keyword) else parent
        if isinstance(parent, ast.Assign):
            return any(self.may_read(target, is_list) for target in parent.targets)
        if isinstance(call, ast.Call) and call.func is not node:
            return self.call_tells(call, node, is_list)
        if is_list:
            if isinstance(parent, ast.Subscript) and parent.value is node:
                return not isinstance(parent.slice, ast.Constant) or self.tells(parent, False)
            return self.loop_tells(node, None)
        if isinstance(parent, ast.Subscript):
            return parent.value is not node or not self.is_other_column(parent.slice)
        if isinstance(parent, ast.Compare):
            return not (
                isinstance(parent.ops[-1], ast.In | ast.NotIn)
                and parent.comparators == [node]
                and self.is_other_column(parent.left)
            )
        return not isinstance(parent, ast.Attribute) or self.attribute_tells(parent)

    def attribute_tells(self, node: ast.Attribute) -> bool:
        call = self.parents[node]
        if node.attr in _TELLING or node.attr.startswith("_"):
            return True
        if not isinstance(call, ast.Call) or call.func is not node:
            return node.attr not in _DATA
        if hasattr(dict, node.attr) or node.attr in ("has_custom", "load_custom"):
            return not (node.attr in ("get", "pop") and call.args and self.is_other_column(call.args[0]))
        # A cut's other methods give another cut.
        return not node.attr.startswith(("load_", "compute_features")) and self.tells(call, False)

    def loop_tells(self, node: ast.AST, position: int | None) -> bool:
        """`position` is that of the row in each item, where those are tuples."""
        loop = self.parents[node]
        if not isinstance(loop, ast.For | ast.comprehension) or loop.iter is not node:
            return True
        if position is None:
            return self.may_read(loop.target, False)
        parts = getattr(loop.target, "elts", [])
        is_plain = position < len(parts) and not any(isinstance(part, ast.Starred) for part in parts)
        return not is_plain or self.may_read(parts[position], False)

    def call_tells(self, call: ast.Call, node: ast.AST, is_list: bool) -> bool:
        if any(isinstance(each, ast.Starred) for each in call.args) or any(
            not each.arg for each in call.keywords
        ):
            return True
        position = next((i for i, each in enumerate(call.args) if each is node), None)
        if is_list and position is not None:
            if self.is_builtin(call.func, "len"):
                return False
            if self.is_builtin(call.func, "zip", "enumerate"):
                return self.loop_tells(call, position if last_name(call.func) == "zip" else 1)
            if self.is_builtin(call.func, "map") and position:
                return self.callee_tells(call.args[0], call.args[1:], {}, node, False)
        return self.callee_tells(
            call.func, call.args, {each.arg: each.value for each in call.keywords}, node, is_list
        )

    def callee_tells(
        self, name: ast.AST, args: list[Any], kwargs: dict[Any, Any], node: ast.AST, is_list: bool
    ) -> bool:
        callee = self.value_of(name)
        if not isinstance(callee, types.FunctionType | types.MethodType | functools.partial):
            return True
        try:
            given = inspect.signature(callee).bind(*args, **kwargs).arguments
        except (TypeError, ValueError):
            return True
        parameter = next((name for name, value in given.items() if value is node), None)
        return parameter is None or _may_read(callee, parameter, is_list, self.depth + 1)


def _edges(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each node with its parent, except in statements that only tell people something."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.stmt) and is_noise(child)):
            yield child, node
            yield from _edges(child)
