"""Says what to install when a part of this package lacks the framework that it is for."""

import importlib.util
import sys

# What `pip install` takes, by the framework's top module.
PACKAGES = {
    "TTS": "coqui-tts",
    "botocore": "botocore",
    "datasets": "datasets",
    "espnet2": "espnet",
    "fairseq": "fairseq",
    "lhotse": "lhotse",
    "piper": "'piper-tts[train]'",
    "ray": "'ray[data]'",
    "speechbrain": "speechbrain",
    "torch": "torch",
}


def missing(module: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"No module named {module!r} in {sys.executable}; run `pip install {PACKAGES[module]}`", name=module
    )


def _is_installed(module: str) -> bool:
    return sys.modules.get(module) is not None or importlib.util.find_spec(module) is not None


class needs:
    """Goes around the imports of a framework and of what comes with it, whichever of them fails first.

    If the framework is installed, their errors pass as they are.
    """

    def __init__(self, module: str) -> None:
        self.module = module

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModuleNotFoundError) and (
            error.name == self.module or not _is_installed(self.module)
        ):
            raise missing(self.module) from None
