"""The command's reader of manifests, for Python."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from .. import _native
from .._errors import InvalidValueError
from .._log import log
from .wording import in_python, listing

_WHERE_OPTIONS_GO = (
    "; such options belong to phonocache.read_manifest(path, ...), which can stand for the path"
)


@dataclasses.dataclass
class BadRow:
    key: str
    cause: str


@dataclasses.dataclass(frozen=True)
class Manifest:
    path: str | os.PathLike[str]
    layout: str | None = None
    columns: str | None = None
    key: str | None = None
    encoding: str | None = None
    skip_bad: bool = False

    def every_row(self, is_bare_path: bool = False) -> Iterator[dict[str, Any] | BadRow]:
        def respelt(message: str) -> str:
            own = in_python(message)
            return own + _WHERE_OPTIONS_GO if is_bare_path and own != message else own

        name = os.fsdecode(self.path)
        try:
            reader = _native.Manifest(os.fsencode(name), self.layout, self.columns, self.key, self.encoding)
            for note in reader.notes().decode(errors="replace").splitlines():
                log(f"{name}: {respelt(note)}")
            for row in reader:
                if isinstance(row, dict):
                    yield row
                else:
                    line, key, problem = row
                    yield BadRow(key, f"{name}:{line}: {respelt(problem.decode(errors='replace'))}")
        except InvalidValueError as error:
            raise InvalidValueError(respelt(str(error))) from None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        causes = []
        for row in self.every_row():
            if isinstance(row, BadRow):
                causes.append(row.cause)
            else:
                yield row
        if causes and not self.skip_bad:
            raise InvalidValueError(f"fix these rows, or pass skip_bad=True to do without:{listing(causes)}")
        if causes:
            log(f"these rows were left out:{listing(causes)}")


def read_manifest(
    path: str | os.PathLike[str],
    *,
    layout: str | None = None,
    columns: str | None = None,
    key: str | None = None,
    encoding: str | None = None,
    skip_bad: bool = False,
) -> Manifest:
    """Give a manifest's rows as dicts, as `phonocache build` reads them. The options are that command's.

    Each loop reads the file anew. Bad rows raise `InvalidValueError` after the last good one, unless `skip_bad`.
    """
    return Manifest(path, layout, columns, key, encoding, skip_bad)
