"""A compiled reader counts by what it has opened."""

import contextlib
import functools
import mmap
import os
import re
from collections.abc import Callable
from typing import Any

from ..evidence import Evidence, digest
from ..trace import tracing

FileDigest = Callable[[str], str | None]

# In a graph's protocol buffer: the key of a tensor that lies in another file, and the length of that file's name.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12(.)", re.DOTALL)


def onnx_files(session: Any, file_digest: FileDigest) -> list[str] | None:
    """The digests of its graph and its weights. None if they cannot be found."""
    try:
        path = os.fsdecode(session._model_path)
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as graph:
            names = {graph[at.end() : at.end() + at[1][0]] for at in _EXTERNAL_DATA.finditer(graph)}
    except (OSError, ValueError):
        return None
    weights = [os.path.join(os.path.dirname(path), os.fsdecode(name)) for name in sorted(names)]
    found = list(filter(None, map(file_digest, [path, *weights])))
    return found if len(found) == 1 + len(weights) else None


def _changes(connection: Any) -> int | None:
    with contextlib.suppress(connection.ProgrammingError):  # It is closed.
        return int(connection.total_changes)
    return None


def count_database(connection: Any, label: str, evidence: Evidence, file_digest: FileDigest) -> None:
    """Its rows. The connection's own functions, temporary tables and open transaction stay hidden."""
    evidence.probes.watch(functools.partial(_changes, connection))
    cursor = connection.cursor()
    cursor.row_factory = None
    cursor.execute("select count(*) from sqlite_master").fetchall()  # This creates a write-ahead log.
    paths = [os.fsdecode(path) for _, _, path in cursor.execute("pragma database_list")]
    contents = [] if paths[0] else [digest(list(connection.iterdump()))]
    for file in (path + suffix for path in filter(None, paths) for suffix in ("", "-wal")):
        evidence.probes.watch(functools.partial(tracing.signature, tracing.FILE + file))
        if os.path.isfile(file):
            evidence.files.add(file)
            contents.append(file_digest(file) or "")
    evidence.fact(f"the database of {label}", digest(contents))
