"""A compiled reader counts by what it has opened."""

import contextlib
import functools
import glob
import mmap
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..evidence import Evidence, digest
from ..trace import tracing

FileDigest = Callable[[str], str | None]

# In a graph's protocol buffer: the key of a tensor that lies in another file, and the length of that file's name.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12(.)", re.DOTALL)
# A column's value, such that Python neither decodes it nor applies a converter, as both can fail.
_UNCONVERTED = "case typeof({0}) when 'text' then cast('text' || {0} as blob) else {0} end as value"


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


def _edits(connection: Any) -> tuple[int, bool] | None:
    with contextlib.suppress(connection.ProgrammingError):  # It is closed.
        return connection.total_changes, connection.in_transaction
    return None


def _is_open_at(path: str) -> bool:
    """False once the file that this process has opened is moved or replaced."""
    held = {os.path.realpath(link) for link in glob.glob("/proc/self/fd/*")}
    return path in held and f"{path} (deleted)" not in held


def _quoted(name: str | bytes) -> str:
    return '"' + os.fsdecode(name).replace('"', '""') + '"'


def _rows(cursor: Any, schema: str) -> Iterator[str]:
    """Digests of each definition and of each table's rows. A virtual table keeps its rows in other tables."""
    query = f"select name, sql, type = 'table' and rootpage from {schema}.sqlite_master"
    for name, definition, has_rows in cursor.execute(query).fetchall():
        yield digest(repr(definition))
        if has_rows:
            columns = cursor.execute(f"pragma {schema}.table_info({_quoted(name)})").fetchall()
            values = ", ".join(_UNCONVERTED.format(_quoted(column[1])) for column in columns)
            cursor.execute(f"select {values} from {schema}.{_quoted(name)}")
            while rows := cursor.fetchmany(256):
                yield digest(repr(rows))


def count_database(connection: Any, label: str, evidence: Evidence, file_digest: FileDigest) -> None:
    """By its files, and by its rows where the files may hold others. Its own functions stay hidden."""
    evidence.probes.watch(functools.partial(_edits, connection))
    cursor = connection.cursor()
    cursor.row_factory = None
    cursor.execute("select count(*) from sqlite_master").fetchall()  # This creates a write-ahead log.
    paths = {schema: os.fsdecode(path) for _, schema, path in cursor.execute("pragma database_list")}
    contents = []
    for file in (path + suffix for path in filter(None, paths.values()) for suffix in ("", "-wal")):
        evidence.probes.watch(functools.partial(tracing.signature, tracing.FILE + file))
        if os.path.isfile(file):
            evidence.files.add(file)
            contents.append(file_digest(file) or "")
    evidence.fact(f"the database of {label}", digest(contents))
    unsaved = (schema for schema, path in paths.items() if connection.in_transaction or not _is_open_at(path))
    if rows := [row for schema in unsaved for row in _rows(cursor, _quoted(schema))]:
        evidence.fact(f"the rows of {label}", digest(rows))
