"""A checksummed, pickle-free cache for speech training, shared by all workers on a machine."""

from . import _hooks
from ._batches.fields import Corpus, Field
from ._batches.loader import Loader
from ._building.front import BuildResult
from ._building.manifest import read_manifest
from ._cache import Cache, connect, open  # noqa: A004
from ._dataset import Dataset
from ._errors import (
    AmbiguousError,
    BusyError,
    CacheError,
    CorruptError,
    DeniedError,
    FullError,
    InvalidValueError,
    MissingError,
    StaleError,
    UnavailableError,
)
from ._memoize import Memoized
from ._native import version as __version__

__all__ = [
    "AmbiguousError",
    "BuildResult",
    "BusyError",
    "Cache",
    "CacheError",
    "Corpus",
    "CorruptError",
    "Dataset",
    "DeniedError",
    "Field",
    "FullError",
    "InvalidValueError",
    "Loader",
    "Memoized",
    "MissingError",
    "StaleError",
    "UnavailableError",
    "__version__",
    "connect",
    "open",
    "read_manifest",
]

_hooks.install()
