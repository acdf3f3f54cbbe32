"""The `memoize` decorator."""

import functools
import inspect
import os
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from ._canonical import UnstableError, dumps, type_name
from ._configs import config_data
from ._connection import Connection
from ._dataset import Dataset
from ._errors import CacheError, InvalidValueError
from ._follow.evidence import Evidence, Probes, digest
from ._follow.migration.own import Origin
from ._follow.own_variant import OwnVariant
from ._follow.trace import tracing, watching
from ._follow.trace.inputs import Call
from ._follow.walk import hidden, start
from ._follow.walk.found import Found
from ._follow.walk.walk import Walk
from ._function_state import FunctionState, layers_of
from ._options import Options
from ._sources import InputEncoder, Resolved
from ._view import View

P = ParamSpec("P")
R = TypeVar("R")

# Arguments up to this long are their own key, so that `phonocache ls` can show them. A key holds 4,096 bytes.
_READABLE_KEY_LENGTH = 1000


class Settings(NamedTuple):
    cache: Connection
    name: str
    config: dict[str, Any]
    key: str | Callable[..., str] | None
    files: frozenset[str]
    ignore: frozenset[str]
    options: Options
    depends: tuple[object, ...] = ()
    allow_random: bool = False

    def config_data(self, models: list[object] | None = None) -> dict[str, Any]:
        given, found = self.config.items(), [] if models is None else models
        return {
            field: config_data(self.name, value, field, found) for field, value in given if value is not None
        }

    def show_to(self, walk: Walk) -> None:
        models: list[object] = []
        walk.ignore |= self.ignore - {"self"}
        walk.note("", dumps(self.config_data(models)), in_config=True)
        for model in models:
            walk.count(Found(model, f"config= ({type_name(model)})"))
        walk.watch_config(self.config)
        start.count_depends(walk, self.cache, self.depends)


class Memoized(Generic[P, R]):
    """A function whose results are cached. Made by `Cache.memoize`."""

    __module__ = "phonocache"
    __qualname__: str

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._settings = function, settings
        if not inspect.isroutine(innermost := list(layers_of(function))[-1]):
            raise InvalidValueError(
                f"memoize cannot see what a {type_name(innermost)} depends on; call it from a function"
            )
        watching.install()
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
        is_named = all(p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters.values())
        self._keywords = set(parameters) if is_named else None  # A call that names all needs no binding.
        # The commonest call, for which _identify() would give the text as both key and source.
        self._takes_one_text = (
            self._required == 1 <= len(self._plain)
            and self._plain[0] not in {*settings.ignore, *self._defaults}
            and not settings.files
            and settings.key is None
        )
        self._owner = self._plain[0] if self._plain[:1] in (["self"], ["cls"]) else None
        self._takes_one_text &= not self._owner
        self._guard: OwnVariant | None = None  # the last one that was used
        # A method has a guard for each instance, by its id; with what keeps that id from being used again.
        self._guards: dict[int, tuple[object, OwnVariant | None]] = {}
        self._claims: dict[str, int] = {}
        self._shown: Dataset | None = None
        self._classes: dict[type, tuple[str, Probes]] = {}
        Dataset(settings.cache, settings.name, "{}", settings.options, view=None)  # refuses an unfit name now

    @property
    def dataset(self) -> Dataset:
        """The variant for the function as it is now. For a method, that of the instance which was used last."""
        guard = self._guard = (
            self._guard if self._guards and self._guard else self._current(self._guard, None)
        )
        try:
            own = guard.dataset or guard.choose(guard.knows_tensors)
        except CacheError:
            own = guard.open(dumps(guard.natural()))
        if self._shown is None or self._shown != own:
            self._shown = own._twin(View(project=guard.inputs.prefix))
        return self._shown

    def _follow_settings(self, walk: Walk) -> None:
        """For a walk that has come here from another function."""
        ignored, walk.evidence.reads_records = set(walk.ignore), True
        walk.evidence.memoized.add(self._settings.name)
        self._settings.show_to(walk)
        walk.call(Found(self._function, self._settings.name), [])
        walk.ignore = ignored

    def _evidence(
        self,
        function: Callable[..., Any],
        more: object = None,
        depends: Iterable[object] = (),
        narrows: bool = True,
    ) -> Evidence:
        with tracing.unseen():
            walk = start.new_walk(self._settings.cache, function, (), narrows)
            self._settings.show_to(walk)
            if more:
                walk.note("", more, in_config=True)
            start.count_depends(walk, self._settings.cache, depends)
            names = [
                name
                for name, p in self._signature.parameters.items()
                if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            ]
            return start.follow_call(walk, function, [name for name in names if name != self._owner])

    def _current(self, guard: OwnVariant | None, instance: object) -> OwnVariant:
        if guard and guard.is_current():
            return guard
        settings, plain = self._settings, self._function

        def config() -> dict[str, Any]:
            return {**settings.config_data(), **FunctionState(plain, settings.ignore).describe()}

        owner = _weak(instance)

        def follow(narrows: bool = False) -> Evidence:
            return self._evidence(
                plain if owner() is None else types.MethodType(plain, owner()), narrows=narrows
            )

        evidence = follow(True)
        if evidence.hidden and instance is not None:
            hidden.tell_apart(evidence, id(instance), self._claims)
        return OwnVariant(
            settings.cache,
            settings.name,
            evidence,
            settings.options,
            settings.allow_random,
            config,
            Origin(follow, self),
        )

    def _is_argument(self, instance: object) -> bool:
        """A dataclass is part of the key, as any argument is. Any other instance counts by its state."""
        if self._owner in self._settings.ignore:
            return False
        try:
            InputEncoder(self._settings.cache, paths_are_files=False).encode(instance, 1)
        except UnstableError:
            return False
        return True

    def _guard_of(self, instance: object) -> OwnVariant | None:
        """None if the instance is an argument."""
        number = id(instance)
        held, guard = self._guards.get(number, (None, None))
        if guard is None and self._is_argument(instance):
            return None
        if held is None:
            held = _weak(instance, functools.partial(_forget, self._guards, self._claims, number))
        self._guards[number] = held, (guard := self._current(guard, instance))
        return guard

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        guard, text = self._guard, args[0] if self._takes_one_text and len(args) == 1 and not kwargs else None
        value: R
        if guard and type(text) is str and 0 < len(text) <= _READABLE_KEY_LENGTH and text.isprintable():
            if (value := guard.checker.hit(guard.dataset, text, text, 0)) is not None:
                return value
            guard = self._guard = self._current(guard, None)
            key, source, row, given = text, text, 0, args
        else:
            guard, given, key, source, row = self._prepare(args, kwargs)
            if (value := guard.checker.hit(guard.dataset, key, source, row)) is not None:
                return value
        value = guard.call(
            Call(key, source, functools.partial(self._function, *args, **kwargs), (given, kwargs), row)
        )
        return value

    def _prepare(self, args: Any, kwargs: Any) -> tuple[OwnVariant, Any, str, Any, int]:
        own = self._guard_of(args[0]) if self._owner and args else None
        if own is None:
            shared = None if self._guards else self._guard
            guard = self._current(self._guards.get(0, (None, shared))[1], None)
            if self._guards:
                self._guards[0] = True, guard
        self._guard = guard = own or guard
        return guard, args[own is not None :], *self._identify(args, kwargs, guard.evidence, own is not None)

    def _class_digest(self, kind: type) -> str:
        if kind not in self._classes or self._classes[kind][1].changed():
            self._classes[kind] = start.class_digest(kind)
        return self._classes[kind][0]

    def _identify(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        evidence: Evidence,
        has_owner: bool = False,
        known: Iterable[tuple[Any, bytes]] = (),
    ) -> tuple[str, Resolved | str, int]:
        """The key, the source, and a digest of what they leave out: the arguments' classes, and dicts' order.

        `known` has the digests of some files.
        """
        settings = self._settings
        if self._takes_one_text and len(args) + len(kwargs) == 1:
            text = args[0] if args else kwargs.get(self._plain[0])
            if type(text) is str and 0 < len(text) <= _READABLE_KEY_LENGTH and text.isprintable():
                return text, text, 0
        if (
            not kwargs
            and len(args) == self._required <= len(self._plain)
            and not settings.files & self._defaults.keys()
        ):
            arguments = dict(zip(self._plain, args, strict=False))
        elif not args and kwargs.keys() == self._keywords:
            arguments = {**self._defaults, **{name: kwargs[name] for name in self._signature.parameters}}
        else:
            arguments = {**self._defaults, **self._signature.bind(*args, **kwargs).arguments}
        encoder = InputEncoder(settings.cache, paths_are_files=False, known=known)
        data: Any = {}
        for name, value in arguments.items():
            if name in settings.files and value is not None:
                many = isinstance(value, list | tuple)
                data[name] = [encoder.file(path) for path in value] if many else encoder.file(value)
            elif (
                name not in settings.ignore
                and not (has_owner and name == self._owner)
                and not self._is_default(encoder, name, value)
            ):
                data[name] = self._encode(encoder, name, value)
        lone = len(data) == 1 == self._required and not data.keys() & self._defaults.keys()
        given = next(iter(data.values())) if lone else data
        is_text = type(given) is str and given
        source = given if is_text else encoder.resolved(given)
        unsaid: list[Any] = list(filter(None, map(self._class_digest, encoder.classes)))
        for name in evidence.ordered:
            if (
                type(value := arguments.get(name)) is dict
                and name in data
                and (order := list(map(str, value))) != sorted(order)
            ):
                unsaid.append([name, order])
        row = int(digest(sorted(unsaid, key=str)), 16) if unsaid else 0
        if settings.key is not None:
            key = (
                settings.key(*args, **kwargs)
                if callable(settings.key)
                else {**self._defaults, **arguments}[settings.key]
            )
            return os.fspath(key) if isinstance(key, os.PathLike) else key, source, row
        key = given if is_text else dumps(data)
        return (
            key if len(key) <= _READABLE_KEY_LENGTH else encoder.resolved(given).digest.hex(),
            source,
            row,
        )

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

    def precompute(
        self,
        items: Iterable[Any],
        jobs: int | None = None,
        *,
        progress: bool = True,
        devices: str | int | Iterable[Any] | None = None,
        skip_bad: bool = False,
    ) -> None:
        """Fill the cache in `jobs` processes, by default one for each CPU, or for each of `devices`.

        An item is the argument of a function that needs one, and otherwise a tuple or dict of its arguments.
        Bad items raise `InvalidValueError` once the others are stored, unless `skip_bad`.
        """
        self._settings.cache._precompute(self, items, jobs, devices, skip_bad, progress)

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


def _forget(guards: dict[int, Any], claims: dict[str, int], instance: int, _: object) -> None:
    guards.pop(instance, None)
    for claimed in [claimed for claimed, owner in claims.copy().items() if owner == instance]:
        del claims[claimed]


def _weak(instance: object, forget: Callable[[Any], Any] | None = None) -> Callable[[], Any]:
    try:
        return weakref.ref(instance, forget)
    except TypeError:
        return lambda: instance
