"""Messages about a build."""

import os
import re
import traceback
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path

from .._errors import CacheError

_PACKAGE = str(Path(__file__).parents[1])
_LISTED = 10
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Unicode sets these aside for a program's own use.
_WORDS = re.compile(
    rf'{_OPEN}(?P<own>[^{_CLOSE}]*){_CLOSE}?|"[^"\n{_OPEN}]*"|`[^`\n{_OPEN}]*`'
    r"|--(?P<named>columns(?= [\w.]*[,=]\w| key\b)|layout(?= (?!takes)\w)|key(?= '))"
    r" (?:'(?P<quoted>[^']*)'|(?P<bare>[\w.,=-]*\w))"
    r"|--(?P<option>skip-bad|row-timeout|batch-size|max-tokens|length|load-threads|devices|jobs|shard|output|prune"
    r"|vocab-size|tolerance|dry-run|tag|audio|depends|columns|layout|encoding|key)\b(?P<space> ?)"
)


def verbatim(text: str) -> str:
    """Marks a text that goes through the builder, and that `in_python` is to leave as it is."""
    return _OPEN + text.encode(errors="backslashreplace").decode() + _CLOSE


def _respelt(found: re.Match[str]) -> str:
    if found["named"]:
        return f'{found["named"]}="{found["quoted"] or found["bare"]}"'
    if found["option"]:
        return f"{found['option'].replace('-', '_')}={found['space']}"
    return found[0] if found["own"] is None else found["own"]


def in_python(message: str) -> str:
    """The engines name their options as the command does. What they quote is the user's text, or a command."""
    return _WORDS.sub(_respelt, message)


def listing(lines: Collection[str]) -> str:
    shown = [line if line.isprintable() else repr(line)[1:-1] for line in islice(lines, _LISTED)]
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "".join(f"\n  {line}" for line in shown + more)


def listing_by_cause(causes: Mapping[str, str]) -> str:
    """One line for each cause, after the first of the keys that have it."""
    keys_of: dict[str, list[str]] = {}
    for key, cause in causes.items():
        keys_of.setdefault(cause, []).append(key)
    return listing([f"{_first_of(keys)}: {cause}" for cause, keys in keys_of.items()])


def _first_of(keys: list[str]) -> str:
    return ", ".join(keys[:_LISTED]) + (f" and {len(keys) - _LISTED} more" if len(keys) > _LISTED else "")


def explain(error: BaseException, message: str = "") -> str:
    """With the innermost place that is not this package's. `message` takes the place of the error's own."""
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_PACKAGE + os.sep) and "importlib" not in frame.filename
    ]
    place = f" ({Path(theirs[-1].filename).name}:{theirs[-1].lineno})" if theirs else ""
    kind = "" if type(error) is CacheError else f"{type(error).__name__}: "
    text = f"{kind}{(message or str(error))[:500]}{place}"
    return text.encode(errors="backslashreplace").decode()
