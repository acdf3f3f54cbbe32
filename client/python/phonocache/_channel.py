"""A worker's end of its connection to the command. client/workers/worker.h has the protocol."""

import contextlib
import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

_CHANNEL_FD = 3
_ROOM = 4 << 20  # for replies that the command has yet to read, as far as the system allows
_COPIED = 1 << 15  # To copy so many bytes costs less than a second system call.
_FOR_PEOPLE = {"say", "error", "fatal", "refusal", "finding"}


class Channel:
    def __init__(self, fd: int = _CHANNEL_FD) -> None:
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

    def send(self, message: dict[str, Any], value: bytes = b"") -> None:
        texts = {
            name: self.mark(message[name].encode(errors="backslashreplace").decode())
            for name in _FOR_PEOPLE & message.keys()
        }
        self._write(json.dumps({**message, **texts}).encode() + b"\n", value)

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
