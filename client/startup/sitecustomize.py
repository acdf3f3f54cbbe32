"""`phonocache run --patch` puts this folder on PYTHONPATH, so every Python of the job runs this as it starts.

Nothing else is imported until a process imports a framework's module that has to be patched.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType, TracebackType
from typing import Any

# Each integration is imported as soon as its framework's module has run, and then installs itself.
MODULES = {
    "coqui": "TTS.tts.datasets.dataset",
    # The package, since one of the two modules that are patched imports the other.
    "espnet": "espnet2.train",
    "lhotse": "lhotse",
    "piper": "piper.train.vits.dataset",
}


class _PatchingLoader:
    def __init__(self, loader: Any, framework: str) -> None:
        self._loader, self._framework = loader, framework

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        importlib.import_module(f"phonocache.integrations.{self._framework}")


class _Finder:
    def __init__(self, frameworks: dict[str, str]) -> None:
        self._frameworks = frameworks

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._frameworks:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec:
            spec.loader = _PatchingLoader(spec.loader, self._frameworks[name])  # type: ignore[assignment]
        return spec


def _advise_on_missing(modules: set[str]) -> None:
    """A job may start Pythons that never need the framework, or ask whether it is there, so only an import may fail."""
    report = sys.excepthook

    def advise(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if (
            isinstance(error, ModuleNotFoundError)
            and error.name in modules
            and importlib.util.find_spec("phonocache")
        ):
            error.msg = importlib.import_module("phonocache._frameworks").missing(error.name).msg
        report(kind, error, traceback)

    sys.excepthook = advise


def _run_the_one_that_this_hides() -> None:
    others = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(os.path.dirname(__file__))
    ]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


_wanted = {
    MODULES[name]: name for name in os.environ.get("PHONOCACHE_PATCH", "").split(",") if name in MODULES
}
sys.meta_path.insert(0, _Finder(_wanted))
_advise_on_missing({module.partition(".")[0] for module in _wanted})
_run_the_one_that_this_hides()
