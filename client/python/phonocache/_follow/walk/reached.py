"""Lists the definitions that a function has reached, and the statements that set what it reads, for its build."""

import ast
import contextlib
import functools
import importlib.util
import os
import sys
import time
import types
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ... import _native
from ..._code_digest import all_code
from ..._connection import Connection
from ..._places import is_own_file
from ..definitions import (
    FIELDS,
    Function,
    Scope,
    Source,
    bound_by,
    given_to_build,
    name_of_argument,
    own_nodes,
)
from ..evidence import Evidence
from ..trace import tracing
from ..trace.inputs import file_digest

# As `enum note_kind` in client/include/builds.h.
_MANIFEST, _SETTINGS, _CODE = 8, 9, 10
_MOST_DATA_FILES = 32
# Calls whose result only names a file, or keeps it open.
_NAMERS = {"Path", "PurePath", "open", "join", "abspath", "resolve", "str", "connect", "add_argument"}


def _free(node: ast.AST) -> set[str]:
    """The names that it takes from the scope around it."""
    if isinstance(node, ast.Name):
        return {node.id}
    names = set().union(*map(_free, ast.iter_child_nodes(node)))
    if not (isinstance(node, Function | ast.Lambda) or hasattr(node, "generators")):
        return names
    inner = [each for child in ast.iter_child_nodes(node) for each in own_nodes(child)]
    outer = {name for each in inner if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    arguments = getattr(node, "args", None)
    for default in filter(None, [*arguments.defaults, *arguments.kw_defaults]) if arguments else ():
        outer |= _free(default)
    return names - (set(map(bound_by, inner)) - outer)


def _taken_whole(node: ast.AST) -> Iterator[ast.Name | ast.Attribute]:
    """Without the names of which it takes a part, as of `config["hop"]`."""
    if isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)):
        yield node
    elif not isinstance(node, ast.Subscript | ast.Attribute | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _taken_whole(child)


def _may_read(statement: ast.AST) -> bool:
    called = (each.func for each in ast.walk(statement) if isinstance(each, ast.Call))
    names = {getattr(each, "attr", None) or getattr(each, "id", None) for each in called}
    return not isinstance(statement, Function) and (isinstance(statement, ast.With) or bool(names - _NAMERS))


def _shape(code: types.CodeType) -> object:
    """Without its lines."""
    return (
        code.co_name,
        code.co_code,
        code.co_names,
        [each for each in code.co_consts if type(each) in (int, float, str)],
    )


def _start_of(pid: int) -> float:
    """At the latest."""
    ticks = 1 + int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


_parse = functools.lru_cache(maxsize=8)(Source)


class _SourceFile:
    def __init__(self, path: str, namespace: dict[str, Any]) -> None:
        self.path, self.namespace, self.text = path, namespace, Path(path).read_bytes()
        self.source = _parse(self.text)
        self.variables: set[Scope] = set()
        self.codes: dict[Scope, types.CodeType] = {}

    def outdated(self) -> Iterator[Scope]:
        """What this process has otherwise than the file, which has been saved since it was imported."""
        shapes = list(map(_shape, all_code(compile(self.text, self.path, "exec", dont_inherit=True))))
        yield from (variable for variable, code in self.codes.items() if _shape(code) not in shapes)
        for variable in self.variables:
            match self.source.statements.get(variable):
                case [((), ast.Assign(targets=[ast.Name(name)], value=ast.Constant(value)))]:
                    now = self.namespace.get(name)
                    if type(now) is type(value) and now != value:
                        yield variable

    def describe(self, started: float, kind: int, mark: str) -> dict[str, Any]:
        names = [mark + ".".join(variable) for variable in sorted(self.variables)]
        is_newer = os.stat(self.path).st_ctime > started
        outdated = {mark + ".".join(each): "1" for each in self.outdated()} if is_newer else {}
        return {
            "kind": kind,
            "path": os.fsencode(self.path).hex(),
            "digest": _native.digest(self.text + b"\n" * len(outdated)).hex(),
            "names": {name: self.source.digest(name) for name in names} | outdated,
        }

    def texts_in(self, scope: Scope, statement: ast.AST) -> Iterator[object]:
        """What it may take for a path: its constants, and those of the variables that it names."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant):
                yield node.value
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                yield getattr(self.namespace.get(node.value.id), "__dict__", {}).get(node.attr)
            elif isinstance(node, ast.Name):
                yield self.namespace.get(node.id)
                for _, setting in self.source.statements.get(self.source.resolve(scope, node.id), ()):
                    yield getattr(getattr(setting, "value", None), "value", None)

    def files_named_by(self, scope: Scope, statement: ast.AST) -> Iterator[str]:
        for text in self.texts_in(scope, statement):
            if isinstance(text, str | Path) and "." in (text := str(text)) and not text.endswith(".py"):
                yield from filter(_native.is_file, [text, os.path.join(os.path.dirname(self.path), text)])

    def files_read_by(self, scope: Scope, statement: ast.AST) -> Iterator[str]:
        return self.files_named_by(scope, statement) if _may_read(statement) else iter(())


class Closure:
    def __init__(self, ignore: Collection[str]) -> None:
        self.ignore = ignore
        self.files: dict[str, _SourceFile | None] = {}
        # Of a class or a module, those members count that any counted code names.
        self.attributes: set[str] = set()
        self.holders: set[tuple[_SourceFile, Scope]] = set()
        self.data: set[str] = set()  # the files that those statements have read

    def file_of(self, namespace: dict[str, Any]) -> _SourceFile | None:
        path = namespace.get("__file__")
        if not isinstance(path, str) or not is_own_file(path):
            return None
        if (path := os.path.abspath(path)) not in self.files:
            self.files[path] = None
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                self.files[path] = _SourceFile(path, namespace)
        return self.files[path]

    def file_of_module(self, value: object) -> _SourceFile | None:
        return self.file_of(vars(value)) if isinstance(value, types.ModuleType) else None

    def need(self, file: _SourceFile, variable: Scope) -> None:
        if variable in file.variables or variable[-1] in self.ignore:
            return
        if len(variable) == 1 and isinstance(file.namespace.get(variable[0]), _native.Cache):
            return
        file.variables.add(variable)
        source = file.source
        if variable in source.classes:
            self.holders.add((file, variable))
        if variable[:-1] in source.classes:
            self.need(file, variable[:-1])
        for scope, statement in source.statements.get(variable, ()):
            self.data.update(file.files_read_by(scope, statement))
            for name in _free(statement):
                self.need(file, source.resolve(scope, name))
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute):
                    self.attributes.add(node.attr)
                elif isinstance(node, ast.Import | ast.ImportFrom):
                    self.follow_import(file, node, None)
        for _, star in source.statements.get(("*",), ()) if variable not in source.bound else ():
            if isinstance(star, ast.ImportFrom):
                self.follow_import(file, star, variable[-1])

    def need_argument(self, file: _SourceFile, scope: Scope, node: ast.AST) -> None:
        """Only the statements that lead straight to it. What a function does with it is the walk's to find."""
        self.data.update(file.files_read_by(scope, node))
        for name in _taken_whole(node):
            if isinstance(name, ast.Attribute):
                held = file.namespace.get(getattr(name.value, "id", ""))
                self.need_variable(self.file_of_module(held), (name.attr,))
            elif isinstance(name.ctx, ast.Load):
                self.need_variable(file, file.source.resolve(scope, name.id))

    def need_variable(self, file: _SourceFile | None, variable: Scope) -> None:
        if not file or variable in file.variables or variable[-1] in self.ignore:
            return
        statements = file.source.statements.get(variable, [])
        if variable in file.source.classes or any(
            isinstance(node, Function | ast.Import) for _, node in statements
        ):
            return
        if statements and not isinstance(file.namespace.get(variable[-1]), _native.Cache):
            file.variables.add(variable)
            for scope, node in statements:
                if isinstance(node, ast.ImportFrom):
                    self.need_variable(self.open_module(self.imported(file, node)), (node.names[0].name,))
                else:
                    self.need_argument(file, scope, node)

    def open_module(self, name: str) -> _SourceFile | None:
        return self.file_of(getattr(sys.modules.get(name), "__dict__", {}))

    @staticmethod
    def imported(file: _SourceFile, node: ast.Import | ast.ImportFrom) -> str:
        with contextlib.suppress(ImportError, ValueError):
            if isinstance(node, ast.ImportFrom):
                return importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), file.namespace.get("__package__")
                )
        return ""

    def follow_import(
        self, file: _SourceFile, node: ast.Import | ast.ImportFrom, starred: str | None
    ) -> None:
        start = self.imported(file, node)
        for name in [starred] if starred else [alias.name for alias in node.names]:
            if module := self.open_module(f"{start}.{name}" if start else name):
                self.holders.add((module, ()))
            elif start and (module := self.open_module(start)) and name in module.namespace:
                self.need(module, (name,))

    def add_function(self, function: Any) -> None:
        code, file = function.__code__, self.file_of(function.__globals__)
        if not file:
            return
        parts = [
            part
            for part in getattr(code, "co_qualname", function.__qualname__).split(".")
            if part != "<locals>"
        ]
        scope = tuple(parts[: next((at for at, part in enumerate(parts) if part[0] == "<"), None)])
        if code.co_name != "<lambda>":
            self.need(file, scope)
            file.codes[scope] = code
            return
        for variable, [(_, node), *_] in list(file.source.statements.items()):
            if variable[:-1] == scope and variable[-1][0] == "=" and node.lineno == code.co_firstlineno:  # type: ignore[attr-defined]
                self.need(file, variable)

    def add_arguments(self, frame: types.FrameType, parameters: list[str]) -> None:
        """Of the call of `build` that is running in the frame."""
        if not (file := self.file_of(frame.f_globals)):
            return
        for scope, call in file.source.builds:
            is_running = call.lineno <= frame.f_lineno <= (call.end_lineno or 0)
            for parameter in parameters:
                if is_running and (argument := given_to_build(call, parameter)):
                    file.variables.add((name_of_argument(call, parameter),))
                    self.need_argument(file, scope, argument)

    def add_slot(self, owner: Any, key: object) -> None:
        if key == "__code__":
            self.add_function(owner)
        elif isinstance(owner, type) and (file := self.open_module(owner.__module__)):
            self.need(file, (*owner.__qualname__.replace(".<locals>", "").split("."), str(key)))
        elif type(owner) is dict and "__builtins__" in owner and (file := self.file_of(owner)):
            self.need(file, (str(key),))

    def count(self) -> int:
        return sum(len(file.variables) for file in self.files.values() if file)

    def add_members(self, with_script: bool = True) -> None:
        before = -1
        while before < self.count():
            before = self.count()
            # A method may also be added, to override one that counts.
            methods = {
                each[-1]
                for file, holder in self.holders
                if holder
                for each in file.variables
                if each[:-1] == holder and each[-1] != FIELDS
            }
            for file, holder in list(self.holders):
                members = {each[-1] for each in file.source.bound if each[:-1] == holder}
                special = {name for name in members if holder and name.startswith("__")}
                for name in members & self.attributes | special | (methods if holder else set()):
                    self.need(file, (*holder, name))
            if with_script and (script := self.open_module("__main__")):
                self.add_overrides(script)

    def add_overrides(self, script: _SourceFile) -> None:
        """As with `hparams.hop = 256` in the script."""
        for variable, statements in list(script.source.statements.items()):
            module = self.file_of_module(script.namespace.get(variable[-1]))
            if module and module.variables and any(isinstance(node, ast.Assign) for _, node in statements):
                self.need(script, variable)

    def describe(self, cache: Connection, importer: int, kind: int, mark: str = "") -> list[dict[str, Any]]:
        """As the builder's python_worker.h has them. A data file that this process has written is no input."""
        started = _start_of(importer)
        files = [
            file for _, file in sorted(self.files.items()) if file and file.variables and kind != _MANIFEST
        ]
        paths = sorted({os.path.abspath(path) for path in self.data if os.stat(path).st_ctime <= started})
        return [file.describe(started, kind, mark) for file in files] + [
            {"kind": kind, "path": os.fsencode(path).hex(), "digest": found}
            for path in paths[:_MOST_DATA_FILES]
            if (found := file_digest(cache, path))
        ]


def of_function(
    cache: Connection, evidence: Evidence, ignore: Collection[str], importer: int
) -> list[dict[str, Any]]:
    """`importer` is the process that has imported the code."""
    with tracing.unseen():
        closure = Closure(ignore)
        for owner, key, _ in list(evidence.probes.slots):
            closure.add_slot(owner, key)
        closure.add_members()
        return closure.describe(cache, importer, _CODE)


def of_call(
    cache: Connection, frame: types.FrameType, ignore: Collection[str], with_rows: bool
) -> list[dict[str, Any]]:
    """What the arguments of the `cache.build` that is running there were made from."""
    found = []
    arguments = {_CODE: ["function", "load"], _SETTINGS: ["config"]} | (
        {_MANIFEST: ["rows"]} if with_rows else {}
    )
    with tracing.unseen():
        for kind, parameters in arguments.items():
            closure = Closure(ignore)
            closure.add_arguments(frame, parameters)
            found += closure.describe(cache, os.getpid(), kind, "?")
    return found
