"""Whose code is whose: the user's own, which counts by its text, and libraries, which count by their versions."""

import functools
import importlib.util
import os
import re
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import _native

_INSTALLED = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep, "<frozen ")
_LARGEST_HASHED = 1 << 20


def is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or "/site-packages/" in path or "/dist-packages/" in path


@functools.lru_cache(maxsize=4096)
def is_own_file(path: str) -> bool:
    return not is_installed(path)


def is_own_function(value: object) -> bool:
    return isinstance(value, types.FunctionType) and is_own_file(value.__code__.co_filename)


def is_own_module(module: types.ModuleType) -> bool:
    """Also one without a file, such as a notebook or a module of settings that was made by hand."""
    fields = vars(module)
    if path := fields.get("__file__") or next(iter(fields.get("__path__") or ()), None):
        return is_own_file(path)
    top = sys.modules.get(top_name(module.__name__), module)
    return top_name(module.__name__) not in sys.stdlib_module_names and (top is module or is_own_module(top))


def is_own_package(top: str) -> bool | None:
    """None if there is no module of this name. It is not imported."""
    if module := sys.modules.get(top):
        return is_own_module(module)
    if not (spec := importlib.util.find_spec(top)):
        return None
    place = spec.origin or (spec.submodule_search_locations or [""])[0] + os.sep
    return top not in sys.stdlib_module_names and is_own_file(place)


def is_own_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return is_own_module(module) if module else any(map(is_own_function, vars(kind).values()))


def top_name(module: object) -> str:
    return str(module).partition(".")[0]


def project_root(namespace: dict[str, object]) -> str:
    """The folder that holds a module, or its outermost package. Paths inside it count from there."""
    file = namespace.get("__file__")
    folder = Path(os.path.abspath(file)).parent if isinstance(file, str) else Path.cwd()
    while (folder / "__init__.py").exists() and folder.parent != folder:
        folder = folder.parent
    return str(folder)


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
def library_versions(top: str) -> dict[str, str]:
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


def leads_to_own(value: Any) -> bool:
    """Whether it is the user's function, or a library's wrapper around one."""
    for _ in range(32):
        if is_own_function(value):
            return True
        if isinstance(value, type | types.MethodType) or is_own_class(type(value)):
            return False
        if (value := getattr(value, "__dict__", {}).get("__wrapped__")) is None:
            return False
        if isinstance(value, functools.partial | types.MethodType):
            return True
    return False


def file_of(namespace: dict[str, Any]) -> str:
    return os.path.basename(str(namespace.get("__file__") or ""))
