"""Messages about a build."""

import os
import re
import traceback
from collections.abc import Collection
from itertools import islice
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])
_LISTED = 10
_OPTION = re.compile(
    r"--(skip-bad|row-timeout|batch-size|max-tokens|length|load-threads|devices|jobs|shard|output|prune|vocab-size"
    r"|tolerance|dry-run|tag|audio|depends|columns|layout|encoding|key)\b ?"
)


def in_python(message: str) -> str:
    """The engines name their options as the command does."""
    return _OPTION.sub(
        lambda found: found[1].replace("-", "_") + "=" + found[0][2 + len(found[1]) :], message
    )


def listing(lines: Collection[str]) -> str:
    shown = [line if line.isprintable() else repr(line)[1:-1] for line in islice(lines, _LISTED)]
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "".join(f"\n  {line}" for line in shown + more)


def explain(error: BaseException) -> str:
    """With the innermost place that is not this package's."""
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_PACKAGE + os.sep) and "importlib" not in frame.filename
    ]
    place = f" ({Path(theirs[-1].filename).name}:{theirs[-1].lineno})" if theirs else ""
    text = f"{type(error).__name__}: {str(error)[:500]}{place}"
    return text.encode(errors="backslashreplace").decode()
