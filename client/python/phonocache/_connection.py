"""Reaching a daemon."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import _native
from ._errors import InvalidValueError

StrPath = str | os.PathLike[str]
Self = TypeVar("Self", bound="Connection")

_DAEMON = os.fsencode(Path(__file__).with_name("libexec") / "phonocached")


class Connection(_native.Cache):
    """The part of a `Cache` that its datasets and functions need: the daemon's address, and the connections to it."""

    _timeout: float
    _direct: bool
    _guards: dict[object, Any]  # of the functions that get_or_compute has been given
    _precompute: Callable[..., None]  # `Cache` defines it, as builds lie above the functions that they run

    def __new__(
        cls: type[Self],
        socket: StrPath | None,
        directory: StrPath | None,
        timeout: float,
        direct: bool,
        remote: StrPath | None = None,
    ) -> Self:
        if not timeout > 0:
            raise InvalidValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        python = os.environ.get("PHONOCACHE_PYTHON") or sys.executable or None
        socket_bytes, directory_bytes, remote_bytes, python_bytes = (
            None if path is None else os.fsencode(os.path.expanduser(path))
            for path in (socket, directory, remote, python)
        )
        self = super().__new__(
            cls, socket_bytes, directory_bytes, _DAEMON, timeout, direct, remote_bytes, python_bytes
        )
        self._timeout, self._direct, self._guards = timeout, direct, {}
        return self

    @property
    def socket(self) -> str:
        """The socket's absolute path."""
        return os.fsdecode(self._paths()[0])

    @property
    def directory(self) -> str | None:
        """The data directory of a private daemon, which this cache starts whenever none runs."""
        directory = self._paths()[1]
        return None if directory is None else os.fsdecode(directory)

    @property
    def remote(self) -> str | None:
        """The shared store's URL or absolute path, or None."""
        remote = self._paths()[2]
        return None if remote is None else os.fsdecode(remote)

    def _twin(self: Self) -> Self:
        """With the same connections. A guard holds this, so that no cycle keeps those open once the cache is gone."""
        twin = self._share()
        twin._timeout, twin._direct, twin._guards = self._timeout, self._direct, {}
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        socket = None if self.directory else self.socket
        return type(self), (socket, self.directory, self._timeout, self._direct, self.remote or "")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and (self.socket, self.remote) == (other.socket, other.remote)

    def __hash__(self) -> int:
        return hash(self.socket)

    def __repr__(self) -> str:
        call = f"open({self.directory!r}" if self.directory else f"connect({self.socket!r}"
        return f"phonocache.{call}{f', remote={self.remote!r}' if self.remote else ''})"
