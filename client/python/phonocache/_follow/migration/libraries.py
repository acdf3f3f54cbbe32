"""The texts by which release 0.2.0 noted libraries."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ... import _native
from ..evidence import Evidence
from ..libraries import decisive

_LARGEST_HASHED = 1 << 20


def _plain_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


@functools.cache
def _distributions(folder: str) -> dict[str, str]:
    """Each one's folder of metadata, whose name has its version. importlib.metadata takes a second to list them."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return {
        _plain_name(name.partition("-")[0]): name for name in sorted(names) if name.endswith(".dist-info")
    }


def _requirements(metadata: Path) -> Iterable[str]:
    if metadata.is_file():
        with metadata.open(errors="replace") as lines:
            for line in iter(lines.readline, "\n"):
                if not line:
                    break
                if (found := re.match(r"Requires-Dist: *([\w.-]+)", line)) and "extra" not in line:
                    yield _plain_name(found[1])


@functools.cache
def _versions(top: str) -> dict[str, str]:
    """Of the library with this top-level name, and of those that it requires. It is not imported."""
    module = sys.modules.get(top)
    spec = None if module else importlib.util.find_spec(top)
    origin = vars(module).get("__file__") if module else spec and spec.origin
    if not origin or not os.path.isfile(origin):
        return {}
    file, stat = Path(origin), os.stat(origin)
    folder = file.parents[1] if file.stem == "__init__" else file.parent
    known = _distributions(str(folder))
    contents = _native.digest(file.read_bytes()).hex()[:8] if stat.st_size < _LARGEST_HASHED else stat.st_size
    # Where a distribution has another name than its module, the time of installation stands in.
    versions = {top: f"{known.get(_plain_name(top), stat.st_mtime_ns)} {contents}"}
    pending = [_plain_name(top)] if _plain_name(top) in known else []
    for name in pending:
        for required in _requirements(folder / known[name] / "METADATA"):
            if required in known and required not in pending:
                pending.append(required)
                versions[f"{required}, which {top} uses,"] = known[required]
    return versions


def released_doubts(evidence: Evidence) -> tuple[dict[str, str], set[str]]:
    """The texts by label, and the labels whose change a spot check may settle: numeric foundations and plumbing."""
    exact = {_plain_name(name) for name in decisive(evidence.libraries)}
    texts, numeric = {}, set()
    for top in sorted(evidence.libraries):
        for name, text in _versions(top).items():
            texts[f"the library {name}"] = text
            if _plain_name(name.partition(",")[0]) not in exact:
                numeric.add(f"the library {name}")
    return texts, numeric
