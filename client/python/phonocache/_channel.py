"""A worker's end of its connection to the builder, and the messages on it.

client/workers/worker.h has the protocol, and client/builder/freshness/python_worker.h the requests.
"""

import contextlib
import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypedDict, final

from . import _native

_ROOM = 4 << 20  # for replies that the command has yet to read, as far as the system allows
_COPIED = 1 << 15  # To copy so many bytes costs less than a second system call.
_FOR_PEOPLE = {"say", "error", "fatal", "refusal", "finding", "exit_cause"}

# A row's key, its source in hex, and either its arguments and the path and digest of each file, or its place in a
# file of the host's.
RowRequest = list[Any]


class Setup(TypedDict):
    """The builder's first line."""

    number: int
    device: str | None
    threads: int
    load_threads: int
    settings: Any
    load: str | None
    is_hosted: bool
    is_batched: bool
    has_audio: bool
    allow_random: bool


class Greeting(TypedDict, total=False):
    """A worker's first line. The last four are for a producer that brings its own rows."""

    config: dict[str, Any]
    stamp: str
    compiles: bool
    stores_itself: bool
    manifest: str
    audio: str
    part: str
    parts: list[str]


class Signature(TypedDict):
    """What that line also says of a function and its `load`."""

    parameters: dict[str, bool]  # whether each is required
    unfilled: list[str]  # the function's own required ones that no setting fills
    takes_all: bool
    may_take_key: bool
    loads: bool
    place_readers: list[str]
    settings: list[str]
    instance_settings: list[str]  # those of them that a class is made with
    unused_settings: list[str]


class Hello(Greeting, Signature):
    pass


class Variant(TypedDict):
    """The first worker's choice, which the builder hands to all with each request."""

    name: str
    config: dict[str, Any]
    chosen: str  # the variant's own config
    first: dict[str, Any]  # that worker's "code_name", "code" and "labels"
    batching: int
    is_draft: bool
    may_borrow: bool


class Checked(TypedDict):
    address: str
    batch_size: int


class _ComputeOptions(TypedDict, total=False):
    variant: Variant
    checked: Checked


@final
class Compute(_ComputeOptions):
    compute: list[RowRequest]


@final
class Choose(TypedDict):
    choose: list[str]  # each a RowRequest as JSON
    name: str
    config: dict[str, Any]
    replaces: dict[str, Any] | None
    allow_padding: bool


@final
class Bind(TypedDict):
    bind: list[str]


@final
class CodeFor(TypedDict):
    code_for: str


@final
class Retract(TypedDict):
    retract: bool


Request = Compute | Choose | Bind | CodeFor | Retract


class Choice(TypedDict):
    """The reply to `Choose`."""

    config: str
    function: dict[str, Any]
    origin: dict[str, str]
    environment: dict[str, str]
    definitions: list[dict[str, Any]]
    row: str
    checks: int
    variant: Variant


class Reply(TypedDict, total=False):
    """Any other line from a worker."""

    # For a row
    size: int
    is_unchanged: bool
    batching: int
    finding: str
    error: str
    raised: str  # the pickled exception, in hex
    refusal: str
    fatal: str
    is_full: bool
    is_stale: bool
    # For `Bind` and `CodeFor`
    bindings: dict[str, str]
    unfit: str
    code: str | None
    # For a reader that asks about definitions, and for `verify --recompute`
    digests: list[str] | None
    recomputed: int
    differing: dict[str, str]
    # At any time
    say: str
    exit_cause: str


class Channel:
    def __init__(self, fd: int = _native.WORKER_FD) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Users' code may close or reuse low descriptors, and its subprocesses must not inherit this one.
        self._connection = socket.socket(fileno=os.dup(fd))
        os.close(fd)
        self._connection.setblocking(True)  # whatever default the user's code has set
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _ROOM)
        self._requests = self._connection.makefile("rb")
        self._lock, self._pid = threading.Lock(), os.getpid()
        self._gatherer = 0
        self._held: list[bytes] = []
        self.mark: Callable[[str], str] = str  # is applied to each text for people

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._requests)

    def _write(self, line: bytes, value: bytes, trace: bytes = b"") -> None:
        with self._lock:
            if len(value) > _COPIED:
                for part in (b"".join([*self._held, line]), value, trace):
                    self._connection.sendall(part)
                self._held.clear()
            elif self._gatherer and self._gatherer == threading.get_ident():
                self._held += line, value, trace
            else:
                self._connection.sendall(line + value + trace)

    @contextlib.contextmanager
    def gathered(self) -> Iterator[None]:
        """This thread's small replies go together. Others may meanwhile send only what is to be said."""
        self._gatherer = threading.get_ident()
        try:
            yield
        finally:
            self._gatherer, held, self._held = 0, self._held, []
            self._write(b"".join(held), b"")

    def _line(self, message: Reply | Greeting | Choice) -> bytes:
        marked = {
            name: self.mark(str(field).encode(errors="backslashreplace").decode())
            if name in _FOR_PEOPLE
            else field
            for name, field in message.items()
        }
        return json.dumps(marked).encode() + b"\n"

    def send(self, message: Reply | Greeting | Choice, value: bytes = b"") -> None:
        self._write(self._line(message), value)

    def exit(self, cause: str) -> NoReturn:
        """Tells the builder why, and ends this process at once. Replies that are being gathered are lost."""
        with self._lock, contextlib.suppress(OSError):
            self._connection.sendall(self._line({"exit_cause": cause}))
        os._exit(1)

    def _forward(self, record: logging.LogRecord) -> bool:
        if is_own := os.getpid() == self._pid:
            self.send({"say": record.getMessage()})
        return not is_own

    def forward_warnings(self) -> None:
        """To the parent's logger, which a notebook or a test is listening to."""
        logging.getLogger("phonocache").addFilter(self._forward)

    def close(self) -> None:
        logging.getLogger("phonocache").removeFilter(self._forward)
        self._requests.close()
        self._connection.close()

    def send_value(self, value: bytes, trace: bytes = b"") -> None:
        self._write(b"%d\n" % (len(value) + len(trace)), value, trace)

    def send_error(self, text: str) -> None:
        self.send({"error": text})
