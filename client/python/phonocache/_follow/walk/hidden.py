"""An object whose state is hidden in compiled code, such as a tagger, counts by how it was made."""

import ast
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import Any

from ..evidence import Evidence, digest
from .reached import Closure, SourceFile
from .state import State

_PLAIN = (str, int, float, bool, PurePath)


def _global_at(closure: Closure, owner: Any, key: object) -> SourceFile | None:
    """The file of a global that only statements outside all functions set."""
    file = closure.file_of(owner) if type(owner) is dict and "__builtins__" in owner else None
    statements = file.source.statements.get((str(key),)) if file else None
    return file if statements and not any(scope for scope, _ in statements) else None


def _values_in(file: SourceFile, statement: ast.AST) -> Iterator[object]:
    """What it has read, which may have come from the command line or the environment."""
    for value in file.texts_in((), statement):
        if isinstance(value, _PLAIN):
            yield value
        if isinstance(value, str) and value.isidentifier():
            yield os.environ.get(value)
    for node in ast.walk(statement):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) in ("sys.argv", "argv"):
            yield sys.argv[1:]


def count(evidence: Evidence, state: State, ignore: Collection[str]) -> None:
    """By the statements behind the globals that hold such objects, and the values and files that those name.

    What a local variable has given to one is gone by now. Then the statements behind all that the function reaches
    count, and `evidence.has_unseen_state` asks for a spot check in each process.
    """
    closure, wanted = Closure(ignore), set(evidence.hidden.values())
    for owner, key, _ in list(evidence.probes.slots):
        if (id(owner), key) in wanted and _global_at(closure, owner, key):
            closure.add_slot(owner, key)
            wanted.remove((id(owner), key))
    evidence.has_unseen_state = bool(wanted)
    for owner, key, _ in list(evidence.probes.slots) if wanted else ():
        closure.add_slot(owner, key)
    closure.add_members()

    made_by, state.watches = [], False
    for file in filter(None, closure.files.values()):
        for variable in file.variables:
            name, values = ".".join(variable), []
            for scope, statement in file.source.statements.get(variable, ()):
                evidence.files.update(file.files_named_by(scope, statement))
                if not scope and not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    values += [state.of(value, name) for value in _values_in(file, statement)]
            made_by.append(digest([name, file.source.digest(name), values]))
    evidence.fact(f"what has made {min(evidence.hidden)}", digest(sorted(made_by)))
