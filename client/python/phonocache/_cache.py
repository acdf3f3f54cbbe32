"""The ways in: `open` and `connect`, and a cache's datasets, memoized functions and builds."""

import contextlib
import json
import multiprocessing.util
import os
from collections.abc import Callable, Iterable
from typing import Any

from . import _native
from ._building.front import build
from ._configs import config_json
from ._connection import Connection, StrPath
from ._dataset import Dataset
from ._errors import AmbiguousError, CacheError, InvalidValueError
from ._memoize import Memoized, P, R, Settings
from ._options import TOLERANCE_KEY, Options, Tolerance
from ._view import View

DEFAULT_TIMEOUT = 30.0


class Cache(Connection):
    """A daemon's address, and this process's connections to it. Made by `open` and `connect`."""

    __module__ = "phonocache"

    def dataset(
        self,
        name: str,
        config: object = None,
        *,
        tag: str | os.PathLike[str] | None = None,
        check: bool = True,
        allow_random: bool = False,
        allow_padding: bool = False,
        allow_empty: bool = False,
        allow_nonfinite: bool = False,
        vocab_size: int | None = None,
        shared: bool = False,
        lease_timeout: float = 600,
        compress: bool = False,
        tolerance: Tolerance = None,
    ) -> Dataset:
        """Give the variant of `name` that has `config`, or was built with it; without a config, the name's last one.

        With `tag` its keys are the rows of that build. Without `check`, stale records are read as they are stored.

        Empty arrays and lists, NaN, infinity and IDs outside `vocab_size` are refused unless allowed. With
        `shared`, other users may store too. A miss waits `lease_timeout` seconds for someone else's result.
        `compress` stores arrays in less room, and with a `tolerance` each float may come back off by that much.
        """
        options = Options.checked(
            allow_empty, allow_nonfinite, vocab_size, shared, lease_timeout, compress, tolerance
        )._replace(allow_random=bool(allow_random), allow_padding=bool(allow_padding))
        text = None if config is None else config_json(name, config)
        view = View.asked_for(name, tag, check, text)
        if text is None and tolerance is not None:
            return self._with_tolerance(name, options, view)
        dataset = Dataset(self, name, text, options, view=view)
        dataset._find_build()
        return dataset._attached()

    def _with_tolerance(self, name: str, options: Options, view: View) -> Dataset:
        """The name's one variant if that has this tolerance, and otherwise one that has nothing else in its config."""
        found = Dataset(self, name, None, options._replace(tolerance=0.0), view=view)
        with contextlib.suppress(AmbiguousError):
            found._attached()
        if found.name != name:
            if found._tolerance() and not options.tolerance:
                raise InvalidValueError(
                    f"dataset {name!r}: its tolerance is {found.tolerance}, not 0; leave the option out"
                )
            return Dataset(self, name, None, options, view=view)._attached()
        own = Dataset(self, name, "null", options, view=view)
        is_other_variant = found.fingerprint not in (None, own.fingerprint)
        return found if is_other_variant and found._tolerance() == options.tolerance else own

    def memoize(
        self,
        name: str,
        config: object = None,
        *,
        key: str | Callable[..., str] | None = None,
        files: Iterable[str] = (),
        ignore: Iterable[str] = (),
        version: object = None,
        depends: Iterable[object] = (),
        allow_random: bool = False,
        allow_empty: bool = False,
        allow_nonfinite: bool = False,
        vocab_size: int | None = None,
        shared: bool = False,
        lease_timeout: float = 600,
        compress: bool = False,
        tolerance: Tolerance = None,
    ) -> Callable[[Callable[P, R]], Memoized[P, R]]:
        """Cache a function's results in the dataset `name`, under a fingerprint of its code and settings.

        The arguments are the key, and those named in `files` count by their contents. With `key`, a function of
        the same arguments or one argument's name, they are the source instead. `ignore` names arguments and
        globals that do not affect the result. The code, objects and files that the function reaches are followed;
        `depends` names further paths and objects, such as the model file of a program that it runs.
        """
        if not isinstance(name, str):
            raise TypeError('memoize needs a dataset\'s name, as in @cache.memoize("lj/f0")')
        options = Options.checked(
            allow_empty, allow_nonfinite, vocab_size, shared, lease_timeout, compress, tolerance
        )
        files, ignore = (frozenset([names] if isinstance(names, str) else names) for names in (files, ignore))
        depends = tuple(depends) if isinstance(depends, list | tuple | set) else (depends,)
        settings = Settings(
            self,
            name,
            {"config": config, "version": version, TOLERANCE_KEY: options.tolerance or None},
            key,
            files,
            ignore,
            options,
            depends,
            allow_random,
        )
        settings.config_data()  # refuses an unfit one where it was written
        return lambda function: Memoized(function, settings)

    build = build

    @staticmethod
    def _precompute(*arguments: Any) -> None:
        """For `Memoized.precompute`, which is a kind of build."""
        from ._building.precompute import precompute  # Those who only read need not wait for it.

        precompute(*arguments)

    def status(self) -> dict[str, Any]:
        """Give what `phonocache status --json` prints."""
        status: dict[str, Any] = json.loads(self._status(True))
        return status

    def configure(self, setting: str, value: str | int | None) -> None:
        """Store a setting as `phonocache config` does, as in ("max-size", "50G"). None restores the default."""
        self._configure(setting, None if value is None else str(value))


def connect(
    socket_path: StrPath | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    direct: bool = True,
    remote: StrPath | None = None,
) -> Cache:
    """Use the daemon at `socket_path`, or the default one.

    A call waits `timeout` seconds for a silent or absent daemon. `direct=False` turns direct reads off.
    `remote` is the team's shared store: "s3://bucket/prefix", a directory, or "" for none. The default is
    $PHONOCACHE_REMOTE.
    """
    return Cache(socket_path, None, timeout, direct, remote)


def open(  # noqa: A001
    directory: StrPath,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    direct: bool = True,
    remote: StrPath | None = None,
) -> Cache:
    """Join the private daemon of `directory`, starting one if none runs. Options are as for `connect`."""
    cache = Cache(None, os.fspath(directory), timeout, direct, remote)
    # Whatever is wrong will be reported by the first call that needs the daemon.
    with contextlib.suppress(CacheError):
        cache._ping()
    return cache


def _report_hits_at_exit(_: object = None) -> None:
    multiprocessing.util.Finalize(None, _native.report_hits, exitpriority=0)


# Workers leave through os._exit, which skips atexit but not these; and each worker starts with none.
_report_hits_at_exit()
multiprocessing.util.register_after_fork(_native, _report_hits_at_exit)
