"""What an installer has left in site-packages. importlib.metadata takes a second to list the same."""

import base64
import contextlib
import csv
import functools
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._places import is_installed

# What Python, numba or the library itself writes beside the installed files.
_WRITTEN = (".pyc", ".nbi", ".nbc", ".log", ".lock", ".tmp", ".cache", "~")
_REQUIREMENT = re.compile(r" *([\w.-]+)(?:.*;.*extra\W+([\w.-]+))?")
_NOT_CODE = {"..", "", "__pycache__", "bin", "doc", "docs", "examples", "test", "tests"}


class Distribution(NamedTuple):
    name: str
    folder: str  # site-packages
    info: str  # the name of its .dist-info or .egg-info, which has its version

    def path(self, file: str) -> str:
        return f"{self.folder}/{self.info}/{file}"

    def read(self, file: str) -> str:
        return read(self.path(file))


def read(path: str, limit: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode(errors="replace").replace("\r\n", "\n")
    except OSError:
        return ""


def plain_name(name: str) -> str:
    return name.replace("-", "_").replace(".", "_").lower()


@functools.cache
def _listed(folder: str) -> dict[str, Distribution]:
    found = {}
    with contextlib.suppress(OSError):
        for info in sorted(os.listdir(folder)):
            if info.endswith((".dist-info", ".egg-info")):
                name = plain_name(info.rpartition(".")[0].partition("-")[0])
                found[name] = Distribution(name, folder, info)
    return found


def named(name: str) -> Distribution | None:
    folders = (folder for folder in map(str, sys.path) if is_installed(folder + os.sep))
    return next(filter(None, (_listed(folder).get(name) for folder in folders)), None)


@functools.cache
def requirements(distribution: Distribution) -> list[tuple[str, str]]:
    """Each with the name of its extra, or an empty one."""
    head = (distribution.read("METADATA") or distribution.read("PKG-INFO")).partition("\n\n")[0]
    lines = [line[14:] for line in head.split("\n") if line.startswith("Requires-Dist:")]
    lines += distribution.read("requires.txt").partition("\n[")[0].split("\n")
    found = (_REQUIREMENT.match(line) for line in lines)
    return [(plain_name(match[1]), match[2] or "") for match in found if match]


def places_of(top: str) -> list[str]:
    """The file or the folders of a top-level module. It is not imported."""
    fields = getattr(sys.modules.get(top), "__dict__", {})
    file, folders = fields.get("__file__"), fields.get("__path__")
    if not (file or folders):
        with contextlib.suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(top):
                file, folders = spec.origin, spec.submodule_search_locations
    if file and os.path.basename(file).startswith("__init__."):
        return [os.path.dirname(file)]
    return [file] if file else list(folders or ())


@functools.cache
def owners(place: str) -> list[Distribution]:
    """Those that have installed a top-level module. A namespace package has several."""
    folder, entry = os.path.split(place)
    top, listed = entry.partition(".")[0], _listed(folder)
    if (namesake := listed.get(plain_name(top))) and (top != entry or os.path.exists(f"{place}/__init__.py")):
        record = namesake.read("RECORD")
        if not record or f"{entry}/" in record or f"{entry}," in record:
            return [namesake]
    starts = (f"\n{entry}/", f"\n{entry},")
    return [
        distribution
        for distribution in listed.values()
        if any(map(f"\n{distribution.read('RECORD')}".__contains__, starts))
        or top in distribution.read("top_level.txt").split()
    ]


def is_large(distribution: Distribution) -> bool:
    """Whether it has more than a few hundred files."""
    path = distribution.path("RECORD")
    return not os.path.exists(path) or os.path.getsize(path) > 30_000


@functools.cache
def _record(distribution: Distribution) -> dict[str, list[str]]:
    """The hash and the size of each file."""
    lines = (line for line in distribution.read("RECORD").split("\n") if ".pyc," not in line)
    return {row[0]: row[1:] for row in csv.reader(lines) if len(row) == 3}


@functools.cache
def entries(distribution: Distribution) -> list[str]:
    """Its modules and packages, as paths from site-packages. Of a namespace package only its own part."""
    record, found = _record(distribution), set()
    for path in record:
        first, *rest = path.split("/", 2)
        if first not in _NOT_CODE and not first.endswith(("-info", ".pth")) and "__editable__" not in first:
            found.add(f"{first}/{rest[0]}" if rest and f"{first}/__init__.py" not in record else first)
    if not record:
        tops = distribution.read("top_level.txt").split() or [distribution.name]
        found = {entry for entry in os.listdir(distribution.folder) if entry.partition(".")[0] in tops}
    return sorted(found - {distribution.info})


def _files(folder: str, entry: str) -> Iterator[str]:
    if os.path.isfile(f"{folder}/{entry}"):
        yield entry
    for inner, folders, names in os.walk(f"{folder}/{entry}"):
        folders[:] = [name for name in folders if name != "__pycache__" and name[0] != "."]
        start = inner[len(folder) + 1 :]
        yield from (f"{start}/{name}" for name in names if name[0] != "." and not name.endswith(_WRITTEN))


def _hash(path: str) -> str:
    """As RECORD spells it."""
    state = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return "sha256=" + base64.urlsafe_b64encode(state.digest()).decode().rstrip("=")


def _installed_at(distribution: Distribution) -> int:
    """An installer writes RECORD last, so a newer file may have been edited by hand."""
    path = distribution.path("RECORD")
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


@functools.cache
def hashes(library: Distribution | str) -> dict[str, str]:
    """Of the files of a distribution, or of the module at a place that none owns, by path from site-packages."""
    if isinstance(library, str):
        folder, *tops = os.path.split(library)
        record, installed = {}, 0
    else:
        folder, tops = library.folder, entries(library)
        record, installed = _record(library), _installed_at(library)
    found = {}
    for path in sorted(path for top in tops for path in _files(folder, top)):
        with contextlib.suppress(OSError):
            noted, size = record.get(path, ("", ""))
            stat = os.stat(f"{folder}/{path}")
            is_intact = noted and size == str(stat.st_size) and stat.st_mtime_ns <= installed
            found[path] = noted if is_intact else _hash(f"{folder}/{path}")
    return found


def edits(distribution: Distribution, files: Iterable[str]) -> dict[str, str]:
    """The hashes of those of the files that are not as its RECORD says."""
    found, installed = {}, _installed_at(distribution)
    for file in files:
        with contextlib.suppress(OSError):
            if os.stat(file).st_mtime_ns > installed:
                path = file[len(distribution.folder) + 1 :]
                noted = _record(distribution).get(path, [""])[0]
                if noted and noted != (actual := _hash(file)):
                    found[path] = actual
    return found
