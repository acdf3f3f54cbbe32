"""A drop-in for `speechbrain.utils.data_pipeline.CachedDynamicItem`."""

import functools
import importlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _native
from .._cache import Cache, connect
from .._canonical import UnstableError, dumps
from .._connection import StrPath
from .._dataset import Dataset
from .._follow.copies import copied
from .._frameworks import needs
from .._options import Tolerance
from .._sources import InputEncoder
from ._support import Framework

with needs("speechbrain"):
    from speechbrain.utils import data_pipeline

__all__ = ["CachedDynamicItem"]

_SPEECHBRAIN = Framework("speechbrain", tested="1.1.2")
_NAME_SIZE = 255
# A record cannot be a bare None, which an item may well give.
_NONE = {"$none": True}


def _check_hooks() -> None:
    require = _SPEECHBRAIN.require
    original = require(data_pipeline, "CachedDynamicItem")
    require(original, "__init__", "self", "cache_location", "args", "kwargs")
    require(original, "__call__", "self", "args", uses=("_is_cached", "_load", "_cache"))
    require(original, "cache", "save_dir")
    require(data_pipeline.DataPipeline, "_compute", uses=("next_takes", "next_provides", "reset"))
    require(data_pipeline.DataPipeline, "_add_dynamic_item_object", uses=("provided_in_order",))


_check_hooks()


class CachedDynamicItem(data_pipeline.CachedDynamicItem):
    """Keeps an item's results by id, and computes one again when the function or its inputs have changed.

    The dataset is called `name`, or else after `cache_location`, and lives in `cache` or the default daemon.
    `config`, `depends`, `allow_random`, `compress` and `tolerance` are as for `memoize`. `ignore` names keys in
    `takes`, and globals, that do not affect the result.
    """

    func: Any

    def __init__(
        self,
        cache_location: StrPath,
        *args: Any,
        config: object = None,
        ignore: Iterable[str] = (),
        depends: Iterable[object] = (),
        allow_random: bool = False,
        compress: bool = False,
        tolerance: Tolerance = None,
        name: str | None = None,
        cache: Cache | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cache_location, *args, **kwargs)
        self._name = _name_for(cache_location) if name is None else name
        self._daemon = connect() if cache is None else cache
        self._config, self._depends, self._allow_random = config, depends, allow_random
        self._compress, self._tolerance = compress, tolerance
        self._ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self._prepare()

    @classmethod
    def cache(cls, save_dir: StrPath, **options: Any) -> Callable[[Any], "CachedDynamicItem"]:
        """Decorate a `DynamicItem`. The options are those of the constructor."""

        def decorate(item: Any) -> "CachedDynamicItem":
            if not isinstance(item, data_pipeline.DynamicItem):
                raise ValueError(
                    "Can only cache a DynamicItem; put @takes and @provides below this decorator"
                )
            return cls(save_dir, takes=item.takes, func=item.func, provides=item.provides, **options)

        return decorate

    @property
    def dataset(self) -> Dataset:
        """The variant for the function as it is now."""
        return self._memoized.dataset

    def _prepare(self) -> None:
        while isinstance(self.func, data_pipeline.DynamicItem):
            self.func = self.func.func
        is_plain = inspect.isroutine(self.func) or isinstance(self.func, functools.partial)
        function = self.func if is_plain else self.func.__call__

        def produce(_key: str, _inputs: str, _files: list[StrPath], _run: Callable[[], Any]) -> Any:
            return _wrap(_run())

        # So that memoize takes its arguments from `produce`, and its fingerprint from the user's function.
        vars(produce).update(__signature__=inspect.signature(produce), __wrapped__=function)
        self._memoized = self._daemon.memoize(
            self._name,
            self._config,
            version=f"speechbrain {_SPEECHBRAIN.version}",
            key="_key",
            files=["_files"],
            ignore=["_run", *self._ignore],
            depends=self._depends,
            allow_random=self._allow_random,
            allow_empty=True,
            allow_nonfinite=True,
            compress=self._compress,
            tolerance=self._tolerance,
        )(produce)
        self._stepper = (
            data_pipeline.GeneratorDynamicItem(func=self._each_yield)
            if inspect.isgeneratorfunction(function)
            else data_pipeline.DynamicItem(func=self._whole_result)
        )

    def _whole_result(self, *args: Any) -> Any:
        return _unwrap(self._memoized(args[0], *self._describe(args), functools.partial(self.func, *args)))

    def _each_yield(self, *args: Any) -> Iterator[Any]:
        """A record for each yield, as a later one may need an encoder that is fitted on the earlier ones."""
        inputs, files = self._describe(args)
        generator = self.func(*args)
        given: list[Any] = []
        untouched: list[Any] = []  # the generator may change its arguments

        def advance_to(step: int) -> Any:
            if step < len(given):  # A check repeats the call, and needs a value that is computed anew.
                return next(itertools.islice(self.func(*copied(untouched)), step, None))
            if not given:
                untouched[:] = copied(args)
            given.extend(itertools.islice(generator, step + 1 - len(given)))
            if step >= len(given):
                raise RuntimeError(f"{args[0]}: the generator ended before it gave {self.provides[step]!r}")
            return given[step]

        try:
            for step in itertools.count():
                run = functools.partial(advance_to, step)
                yield _unwrap(self._memoized(f"{args[0]}#{step}", inputs, files, run))
        finally:
            generator.close()

    def _describe(self, args: tuple[Any, ...]) -> tuple[str, list[StrPath]]:
        encoder = _ArgumentEncoder(self._daemon)
        inputs = []
        for key, value in itertools.zip_longest(self.takes[1:], args[1:]):
            if key not in self._ignore:
                try:
                    inputs.append(encoder.encode(value, 1))
                except UnstableError as error:
                    advice = f"if the id or config= stands for it, pass ignore=[{key!r}]"
                    raise error.refusal(self._name, f"the input {key}", advice) from None
        return dumps(inputs), encoder.paths

    def _steps(self) -> Any:
        # @provides may be applied after this class's own decorator.
        self._stepper.takes, self._stepper.provides = self.takes, self.provides
        return self._stepper

    def __call__(self, *args: Any) -> Any:
        try:
            return self._steps()(*args)
        except BaseException:
            # The pipeline skips its reset on an error, and the next row would meet a finished generator.
            self.reset()
            raise

    def next_takes(self) -> Any:
        return self._steps().next_takes()

    def next_provides(self) -> Any:
        return self._steps().next_provides()

    def provided_in_order(self) -> Any:
        return self._steps().provided_in_order()

    def reset(self) -> None:
        self._stepper.reset()

    def _is_cached(self, uid: str) -> bool:
        return uid in self.dataset

    def _load(self, uid: str) -> Any:
        return _unwrap(self.dataset[uid])

    def _cache(self, result: Any, uid: str) -> None:
        self.dataset[uid] = _wrap(result)

    def __getstate__(self) -> dict[str, Any]:
        state = {
            field: value for field, value in vars(self).items() if field not in ("_memoized", "_stepper")
        }
        # Pickle finds a function by its name, which the decorators have given to an item.
        module, name = getattr(self.func, "__module__", ""), getattr(self.func, "__qualname__", "")
        if getattr(getattr(sys.modules.get(module), name, None), "func", None) is self.func:
            state["func"] = module, name
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(self.func, tuple):
            module, name = self.func
            self.func = getattr(importlib.import_module(module), name)
        self._prepare()


class _ArgumentEncoder(InputEncoder):
    """Sets files aside. Manifests give them as plain strings, alone or as in {"file": ..., "start": ...}."""

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache, paths_are_files=False)
        self.paths: list[StrPath] = []

    def encode(self, value: Any, depth: int = 0) -> Any:
        # Without the suffix, a word in a transcript could be taken for a file in the working directory.
        named = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.splitext(value)[1][1:])
        if named and os.path.isfile(value):
            self.paths.append(value)
            return {"$file": len(self.paths)}
        return super().encode(value, depth)


def _name_for(location: StrPath) -> str:
    """Items that SpeechBrain would keep apart stay apart, whatever their fingerprints miss."""
    path = os.fsencode(os.path.abspath(location))
    name = path.decode(errors="ignore")
    if len(path) <= _NAME_SIZE and name.encode() == path and "@" not in name:
        return name
    return f"{path[-200:].decode(errors='ignore')}-{_native.digest(path).hex()}"


def _wrap(value: Any) -> Any:
    return _NONE if value is None else value


def _unwrap(value: Any) -> Any:
    return None if type(value) is dict and value.keys() == _NONE.keys() else value
