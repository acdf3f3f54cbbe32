"""Where a build's rows come from, and how the build is run again. See `struct row_origin` in builder.h."""

import collections
import json
import os
import shlex
import sys
from collections.abc import Collection
from typing import Any

from .. import _native
from .._connection import Connection
from .._dataset import Dataset
from .._follow.trace.lineage import record_name
from .._follow.walk import reached
from .._places import is_own_file
from .._view import calling_frame
from .manifest import Manifest

_finished: collections.Counter[tuple[str, str, str]] = collections.Counter()


class Origin:
    def __init__(self, cache: Connection, name: str, rows: Any, ignore: Collection[str]) -> None:
        frame = calling_frame()
        # A notebook's cells get another name each time that they are run.
        file = frame.f_globals.get("__file__") or frame.f_globals.get("__session__") or "<input>"
        self.call = cache.socket, name, f"{os.path.abspath(file)}:{frame.f_code.co_name}"
        path = rows.path if isinstance(rows, Manifest) else rows
        self.options: _native.RowOrigin = {
            "manifest": path if isinstance(path, str | os.PathLike) else None,
            "site": f"{self.call[2]}#{_finished[self.call] + 1}",
            **_program(),
        }
        has_manifest = self.options["manifest"] is not None or isinstance(rows, Dataset)
        self.options["definitions"] = json.dumps(reached.of_call(cache, frame, ignore, not has_manifest))
        if isinstance(rows, Dataset):
            _native.check_whole(rows)
            traced = os.fsencode(record_name(rows, is_whole=True).removeprefix(cache.socket))
            self.options["rows_from"] = traced, _native.digest_of_dataset(rows)

    def count(self) -> None:
        """Once the build has finished. One that is tried again keeps its ordinal."""
        if self.options["manifest"] is None:
            _finished[self.call] += 1


def _program() -> "_native.RowOrigin":
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if not (script and is_own_file(script) and os.path.isfile(script)):
        return {}
    words = sys.orig_argv[1:]
    # The script may have gone to another folder since it was started.
    given = os.path.normpath(sys.argv[0]) if sys.argv[:1] and sys.argv[0] in words else os.sep
    folder = script.removesuffix(os.sep + given) if script.endswith(os.sep + given) else os.getcwd()
    return {
        "command": f"cd {shlex.quote(folder)} && {shlex.join(['python', *words])}",
        "program": json.dumps(["env", "-C", folder, sys.executable, *words]),
    }
