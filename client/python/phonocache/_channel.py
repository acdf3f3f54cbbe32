"""A worker's end of its connection to the command. client/engine/worker.h has the protocol."""

import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

_CHANNEL_FD = 3


class Channel:
    def __init__(self, fd: int = _CHANNEL_FD) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Users' code may close or reuse low descriptors, and its subprocesses must not inherit this one.
        connection = socket.socket(fileno=os.dup(fd))
        os.close(fd)
        self._requests, self._replies = connection.makefile("rb"), connection.makefile("wb")
        self._lock, self._pid = threading.Lock(), os.getpid()
        connection.close()  # The two files keep it open.

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._requests)

    def send(self, message: dict[str, Any], value: bytes = b"") -> None:
        with self._lock:
            self._replies.write(json.dumps(message).encode() + b"\n")
            self._replies.write(value)
            self._replies.flush()

    def _forward(self, record: logging.LogRecord) -> bool:
        if is_own := os.getpid() == self._pid:
            self.send({"say": record.getMessage().encode(errors="backslashreplace").decode()})
        return not is_own

    def forward_warnings(self) -> None:
        """To the parent's logger, which a notebook or a test is listening to."""
        logging.getLogger("phonocache").addFilter(self._forward)

    def close(self) -> None:
        logging.getLogger("phonocache").removeFilter(self._forward)
        self._requests.close()
        self._replies.close()

    def send_value(self, value: bytes) -> None:
        self.send({"size": len(value)}, value)

    def send_error(self, text: str) -> None:
        self.send({"error": text.encode(errors="backslashreplace").decode()})
