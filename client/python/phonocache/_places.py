"""Whose code is whose: the user's own, which counts by its text, and libraries, which count by their files."""

import functools
import importlib.util
import os
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parent) + os.sep, "<frozen ")
_IS_WORKER = "__phonocache_worker__"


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


def disown_main() -> None:
    """For a worker, whose `__main__` has no file and would pass for a notebook."""
    vars(sys.modules["__main__"])[_IS_WORKER] = True


def is_notebook(main: types.ModuleType) -> bool:
    """Or any other `__main__` whose statements cannot be read."""
    file = vars(main).get("__file__")
    return _IS_WORKER not in vars(main) and (not file or is_own_file(file))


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
    while os.path.exists(folder / "__init__.py") and folder.parent != folder:
        folder = folder.parent
    return str(folder)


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
