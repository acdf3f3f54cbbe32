"""What the integrations share."""

import inspect
import json
import os
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any

from .._cache import Cache, connect
from .._code_digest import names_in
from .._dataset import Dataset
from .._errors import CacheError, InvalidValueError
from .._function_state import FunctionState


def version_of(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "unknown"


def patch_requested(name: str) -> bool:
    """Whether this process runs under `phonocache run --patch NAME`."""
    return name in os.environ.get("PHONOCACHE_PATCH", "").split(",")


class CacheChoice:
    """The cache that an integration's `install` was last given, or else the default one."""

    cache: Cache | None = None
    compress = allow_random = False

    def choose(self, cache: Cache | None, compress: bool = False, allow_random: bool = False) -> None:
        self.cache, self.compress = cache or self.cache, compress or self.compress
        self.allow_random |= allow_random

    def dataset(self, name: str, config: object, **options: Any) -> Dataset:
        return self.current().dataset(
            name, config, compress=self.compress, allow_random=self.allow_random, **options
        )

    def current(self) -> Cache:
        return self.cache or connect()


class Framework:
    """Refuses a release whose hooks have changed, where a patch might silently do nothing."""

    def __init__(self, distribution: str, tested: str) -> None:
        self.distribution, self.tested, self.version = distribution, tested, version_of(distribution)

    def changed(self, what: str) -> CacheError:
        return CacheError(
            f"phonocache cannot hook into {self.distribution} {self.version}: {what}; "
            f"install {self.distribution}=={self.tested}, or upgrade phonocache"
        )

    def require(self, owner: object, name: str, *parameters: str, uses: tuple[str, ...] = ()) -> Any:
        """Give an attribute. If `parameters` are named it has just those, and its code mentions each of `uses`."""
        label = f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"
        if not hasattr(owner, name):
            raise self.changed(f"{label} is gone")
        found = getattr(owner, name)
        if parameters and (actual := tuple(inspect.signature(found).parameters)) != parameters:
            raise self.changed(f"{label} takes ({', '.join(actual)}), not ({', '.join(parameters)})")
        for used in uses:
            if used not in names_in(inspect.unwrap(found).__code__):
                raise self.changed(f"{label} no longer uses {used}")
        return found


def describe_function(function: Callable[..., Any], package: str) -> Any:
    """For a config. The package's own functions go by name, as its version stands for their code."""
    if (getattr(function, "__module__", None) or "").partition(".")[0] == package:
        return f"{function.__module__}.{function.__qualname__}"
    return FunctionState(function, ()).describe()


def require_tokens(ids: Iterable[int], marks: Iterable[int | None], text: str, key: str) -> None:
    """Blanks and the marks of start and end keep an array from being empty, but not from being useless."""
    if not set(ids).difference(marks):
        raise InvalidValueError(
            f"{json.dumps(text, ensure_ascii=False)} gives no tokens; fix or remove the row {key!r}"
        )
