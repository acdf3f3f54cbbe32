"""What stands for the libraries that a function uses: a version for a numeric foundation, and files for any other."""

import functools
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator

from ..._places import is_installed
from ..evidence import Evidence, digest
from . import distributions
from .distributions import Distribution
from .patches import Patches

Library = Distribution | str  # the latter is the place of a module that no distribution owns

_NUMERIC = {
    *("numpy", "scipy", "numba", "llvmlite", "jax", "jaxlib", "onnxruntime", "soundfile", "soxr", "librosa"),
    *("torch", "torchaudio", "torchcodec", "triton"),
}
_NUMERIC_BUILDS = ("nvidia_", "cuda_", "onnxruntime_", "jax_cuda", "pytorch_triton")
# These have no part in a value.
_INERT = {
    *("tqdm", "rich", "colorama", "loguru", "filelock", "packaging", "psutil", "platformdirs"),
    *("typing_extensions", "setuptools", "pip", "wheel", "pytest", "phonocache"),
}
# Nor have these where a library requires them: they fetch its files, or serve its command line.
_PLUMBING = _INERT | {
    *("requests", "urllib3", "certifi", "idna", "httpx", "aiohttp", "fsspec", "huggingface_hub", "pooch"),
    *("boto3", "botocore", "click", "typer", "importlib_metadata", "importlib_resources", "zipp"),
    *("typeguard", "threadpoolctl", "joblib", "tensorboard"),
}
# The extras that bring a language's or a tokenizer's code. Most others are for development or deployment.
_TEXT_EXTRAS = r"[a-z]{2}|languages|.*(sentencepiece|token|phonem|g2p).*"
_FEW_MODULES = 100
_HEAD = 1 << 16  # A module's imports are sought in so many bytes. Longer ones are mostly tables.


def _name(library: Library) -> str:
    return os.path.basename(library).partition(".")[0] if isinstance(library, str) else library.name


def _is_numeric(library: Library) -> bool:
    return _name(library) in _NUMERIC or _name(library).startswith(_NUMERIC_BUILDS)


def _providers(top: str) -> list[Library]:
    found: list[Library] = []
    for place in filter(is_installed, distributions.places_of(top)):
        found += distributions.owners(place) or [place]
    return found


@functools.cache
def _sources(library: Library) -> list[str]:
    return [path for path in distributions.hashes(library) if path.endswith(".py")]


@functools.cache
def _tops(library: Library) -> list[str]:
    return sorted({path.partition("/")[0].partition(".")[0] for path in distributions.hashes(library)})


@functools.cache
def _imports(library: Library) -> list[str]:
    """Of a small library, such as the user's own, which may not declare what it requires."""
    folder = os.path.dirname(library) if isinstance(library, str) else library.folder
    paths = _sources(library)
    names: set[str] = set()
    for path in paths if len(paths) <= _FEW_MODULES else ():
        text = "\n" + distributions.read(f"{folder}/{path}", _HEAD)
        for one, several in re.findall(r"\n[ \t]*(?:from (\w+)[\w.]* import |import ([\w., ]+))", text):
            names.update(
                part.strip().partition(" ")[0].partition(".")[0] for part in (one or several).split(",")
            )
    return sorted(names - sys.stdlib_module_names - {"", "__main__"})


def _required(library: Library, is_exact: bool) -> Iterator[Library]:
    for name, extra in () if isinstance(library, str) else distributions.requirements(library):
        is_wanted = not extra or (is_exact and (name in _NUMERIC or re.fullmatch(_TEXT_EXTRAS, extra)))
        if is_wanted and (found := distributions.named(name)):
            yield found


def _used(tops: Iterable[str]) -> tuple[list[Library], list[Library]]:
    """The libraries that count by their files, and the numeric foundations with what only these require."""
    reached = [library for top in sorted(tops) for library in _providers(top) if _name(library) not in _INERT]
    exact = [library for library in dict.fromkeys(reached) if not _is_numeric(library)]
    numeric = [library for library in dict.fromkeys(reached) if _is_numeric(library)]
    for group in (exact, numeric):
        for library in group:
            required = list(_required(library, group is exact))
            if group is exact and library in reached:
                required += [other for top in _imports(library) for other in _providers(top)]
            for other in required:
                if other not in exact and other not in numeric and _name(other) not in _PLUMBING:
                    (numeric if _is_numeric(other) else group).append(other)
    return exact, numeric


def decisive(tops: Collection[str]) -> set[str]:
    """The names of the distributions, and of those of the modules, whose change starts a new variant."""
    exact = _used(tops)[0]
    return {*map(_name, exact), *(top for top in tops if set(_providers(top)) & set(exact))}


@functools.cache
def _files_digest(library: Library) -> str:
    return digest(distributions.hashes(library))


def _count_numeric(evidence: Evidence, library: Library, patches: Patches) -> None:
    name = _name(library)
    if isinstance(library, str):
        evidence.note_foundation(f"the library {name}", _files_digest(library))
        return
    evidence.note_foundation(f"the library {name}", library.info.rpartition(".")[0])
    if name in _NUMERIC and not distributions.is_large(library):
        evidence.note_foundation(f"the library {name}", _files_digest(library))
    # An edit by hand is no new version. It is sought only in the imported files, as there may be thousands.
    if edits := distributions.edits(library, patches.files(name)):
        evidence.fact(f"the library {name}", digest(sorted(edits.items())))


def count(evidence: Evidence, patches: Patches) -> None:
    tops, counted = set(evidence.libraries), set[Library]()
    while tops:
        exact, numeric = ([library for library in group if library not in counted] for group in _used(tops))
        counted.update(exact, numeric)
        for library in numeric:
            _count_numeric(evidence, library, patches)
            if _is_numeric(library):
                patches.count(_name(library).partition("_")[0], is_numeric=True, is_small=False)
        patches.followed.update(*map(_tops, exact))
        for library in exact:
            evidence.fact(f"the library {_name(library)}", _files_digest(library))
            for top in _tops(library):
                patches.count(top, is_numeric=False, is_small=len(_sources(library)) <= _FEW_MODULES)
        tops, patches.libraries = patches.libraries, set()  # A patch may use further libraries.
