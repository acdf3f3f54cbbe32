"""The `memoize` decorator."""

import functools
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from ._canonical import UnstableError, config_data, dumps
from ._dataset import Dataset
from ._errors import InvalidValueError
from ._function_state import FunctionState
from ._hooks import log
from ._options import Options
from ._sources import InputEncoder, Resolved
from ._watch import Watch

if TYPE_CHECKING:
    from ._cache import Cache

P = ParamSpec("P")
R = TypeVar("R")

# Arguments up to this long are their own key, so that `phonocache ls` can show them. A key holds 4,096 bytes.
_READABLE_KEY_LENGTH = 1000


class Settings(NamedTuple):
    cache: "Cache"
    name: str
    config: dict[str, Any]
    key: str | Callable[..., str] | None
    files: frozenset[str]
    ignore: frozenset[str]
    options: Options

    @classmethod
    def checked(
        cls,
        cache: "Cache",
        name: str,
        config: object,
        version: object,
        key: str | Callable[..., str] | None,
        files: Iterable[str],
        ignore: Iterable[str],
        options: Options,
    ) -> "Settings":
        given = {"config": config, "version": version}
        files, ignore = (frozenset([names] if isinstance(names, str) else names) for names in (files, ignore))
        settings = cls(cache, name, given, key, files, ignore, options)
        settings.config_data()  # refuses an unfit one where it was written
        return settings

    def config_data(self) -> dict[str, Any]:
        given = self.config.items()
        return {field: config_data(self.name, value, field) for field, value in given if value is not None}


class Memoized(Generic[P, R]):
    """A function whose results are cached. Made by `Cache.memoize`."""

    __module__ = "phonocache"
    __qualname__: str

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings = function, settings
        self._state = FunctionState(function, settings.ignore)
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        for name in sorted(settings.files | ({settings.key} if isinstance(settings.key, str) else set())):
            if name not in parameters:
                raise InvalidValueError(
                    f"{name!r} is no parameter of the function; it has {', '.join(parameters)}"
                )
        # A call with just these, by position, needs no binding.
        self._plain = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._required = sum(
            p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            for p in parameters.values()
        )
        self._defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        # The commonest call, for which _identify() would give the text as both key and source.
        self._takes_one_text = (
            self._required == 1 <= len(self._plain)
            and self._plain[0] not in {*settings.ignore, *self._defaults}
            and not settings.files
            and settings.key is None
        )
        self._bound: tuple[Dataset, Watch] | None = None
        self._has_computed = False
        self._running: list[int] = []  # a process id for each computation in progress
        Dataset(settings.cache, settings.name, "{}", settings.options)  # refuses an unfit name now

    @property
    def dataset(self) -> Dataset:
        """The variant for the function as it is now. Globals count from the first call, and whenever they change."""
        bound = self._bound
        if bound is None or (bound[1].changed() and not self._is_own_doing()):
            settings = self._settings
            watch, config = (
                self._state.watch(settings.config),
                dumps({**settings.config_data(), **self._state.describe()}),
            )
            dataset = Dataset(settings.cache, settings.name, config, settings.options)
            bound = self._bound = (bound[0] if bound and bound[0] == dataset else dataset), watch
        return bound[0]

    def _is_own_doing(self) -> bool:
        """While the function runs, as in recursion, what it may change itself does not count."""
        return (
            os.getpid() in self._running
            and self._bound is not None
            and not self._bound[1].after_call().changed()
        )

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        text: Any = args[0] if self._takes_one_text and len(args) == 1 and not kwargs else None
        is_own_key = type(text) is str and 0 < len(text) <= _READABLE_KEY_LENGTH and text.isprintable()
        key, source = (text, text) if is_own_key else self._identify(args, kwargs)
        result: R = self.dataset.get_or_compute(key, lambda: self._compute(args, kwargs), source)
        return result

    def _compute(self, args: Any, kwargs: Any) -> R:
        if not self._has_computed:
            self._has_computed = True
            self._warn_of_blind_spots(args, kwargs)
        self._running.append(os.getpid())
        try:
            return self._function(*args, **kwargs)
        finally:
            if self._bound:
                self._bound = self._bound[0], self._bound[1].after_call()
            self._running.pop()

    def _warn_of_blind_spots(self, args: Any, kwargs: Any) -> None:
        settings = self._settings
        unseen = self._state.unseen() if all(value is None for value in settings.config.values()) else []
        if unseen:
            log(
                f"dataset {settings.name!r}: the function reads {', '.join(unseen)}, whose state does not count, "
                "so a change there would give old values; describe it with config= or version=, or name it in ignore="
            )
        for name, value in self._signature.bind(*args, **kwargs).arguments.items():
            if (
                name not in settings.files | settings.ignore
                and isinstance(value, str | os.PathLike)
                and os.path.isfile(value)
            ):
                log(
                    f"dataset {settings.name!r}: the argument {name} is a file that counts only by its name, "
                    f"so new contents would give old values; pass files=[{name!r}]"
                )

    def _identify(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Resolved | str]:
        settings = self._settings
        if (
            not kwargs
            and len(args) == self._required <= len(self._plain)
            and not settings.files & self._defaults.keys()
        ):
            arguments = dict(zip(self._plain, args, strict=False))
        else:
            arguments = {**self._defaults, **self._signature.bind(*args, **kwargs).arguments}
        encoder = InputEncoder(settings.cache, paths_are_files=False)
        data: Any = {}
        for name, value in arguments.items():
            if name in settings.files and value is not None:
                many = isinstance(value, list | tuple)
                data[name] = [encoder.file(path) for path in value] if many else encoder.file(value)
            elif name not in settings.ignore and not self._is_default(encoder, name, value):
                data[name] = self._encode(encoder, name, value)
        lone = len(data) == 1 == self._required and not data.keys() & self._defaults.keys()
        given = next(iter(data.values())) if lone else data
        is_text = type(given) is str and given
        source = given if is_text else encoder.resolved(given)
        if settings.key is not None:
            key = (
                settings.key(*args, **kwargs)
                if callable(settings.key)
                else {**self._defaults, **arguments}[settings.key]
            )
            return os.fspath(key) if isinstance(key, os.PathLike) else key, source
        key = given if is_text else dumps(data)
        return key if len(key) <= _READABLE_KEY_LENGTH else encoder.resolved(given).digest.hex(), source

    def _encode(self, encoder: InputEncoder, name: str, value: object) -> Any:
        try:
            return encoder.encode(value, 1)
        except UnstableError as error:
            advice = f"if it does not affect the result, or config= describes it, pass ignore=[{name!r}]"
            raise error.refusal(self._settings.name, f"the argument {name}", advice) from None

    def _is_default(self, encoder: InputEncoder, name: str, value: object) -> bool:
        """Defaults are in the fingerprint, so f(x) and f(x, hop=256) share a record."""
        if name not in self._defaults or value is self._defaults[name]:
            return name in self._defaults
        try:
            return dumps(encoder.encode(value, 1)) == dumps(encoder.encode(self._defaults[name], 1))
        except UnstableError:
            return False

    def precompute(self, items: Iterable[Any], jobs: int | None = None, *, progress: bool = True) -> None:
        """Fill the cache in `jobs` processes, by default one for each CPU.

        An item is the argument of a function that needs one, and otherwise a tuple or dict of its arguments.
        """
        from ._precompute import precompute

        precompute(self, self.dataset, items, self._required == 1, jobs, progress)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<phonocache.Memoized {self._settings.name!r} of {self._function!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: object = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        # Without the @ syntax, the name still belongs to the plain function.
        return self.__qualname__ if found is self else (Memoized, (self._function, self._settings))
