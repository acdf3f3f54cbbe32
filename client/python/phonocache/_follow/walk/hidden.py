"""An object whose state is hidden in compiled code, such as a tagger, counts by the statements that make it.

What those were given when they ran is gone by now, so each process also makes a spot check.
"""

import ast
import gc
from collections.abc import Collection

from ..evidence import Evidence, digest
from .reached import Closure


def count(evidence: Evidence, ignore: Collection[str]) -> None:
    """Behind the globals that hold such objects. If anything else holds one, behind all that the function reaches."""
    slots = [(owner, key) for owner, key, _ in list(evidence.probes.slots)]
    holders = [
        (owner, key)
        for owner, key in slots
        if (id(owner), key) in evidence.hidden.values() and type(owner) is dict and "__builtins__" in owner
    ]
    are_all_globals = {(id(owner), key) for owner, key in holders} == {*evidence.hidden.values()}
    closure = Closure(ignore)
    for owner, key in holders if are_all_globals else slots:
        closure.add_slot(owner, key)
    closure.add_members(with_script=False)  # A worker has another script.
    files = list(filter(None, closure.files.values()))
    made_by = sorted(file.source.digest(".".join(variable)) for file in files for variable in file.variables)
    evidence.fact(f"the code that makes {min(evidence.hidden)}", digest(made_by))

    # Other statements may name a log, or settings of which only a part matters.
    for owner, key in holders:
        file = closure.file_of(owner)
        for scope, statement in file.source.statements.get((str(key),), ()) if file else ():
            if file and not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                evidence.files.update(file.files_named_by(scope, statement))


def tell_apart(evidence: Evidence, instance: int, claims: dict[str, int]) -> None:
    """Instances that look alike may differ in what they hide, so each gets a number.

    `claims` has the id of a method's live instance for each hash. One step claims a hash, as threads may race.
    """
    if claims.get(evidence.code_hash(), instance) != instance:
        gc.collect()  # That one may be held only by the remains of its walk.
    number = 1
    while claims.setdefault(evidence.code_hash(), instance) != instance:
        number += 1
        evidence.facts["the number of the instance"] = str(number)
