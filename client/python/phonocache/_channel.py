"""A worker's end of its connection to the command. client/engine/worker.h has the protocol."""

import json
import os
import signal
import socket
from collections.abc import Iterator
from typing import Any

_CHANNEL_FD = 3


class Channel:
    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Users' code may close or reuse low descriptors, and its subprocesses must not inherit this one.
        connection = socket.socket(fileno=os.dup(_CHANNEL_FD))
        os.close(_CHANNEL_FD)
        self._requests, self._replies = connection.makefile("rb"), connection.makefile("wb")

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._requests)

    def send(self, message: dict[str, Any], value: bytes = b"") -> None:
        self._replies.write(json.dumps(message).encode() + b"\n")
        self._replies.write(value)
        self._replies.flush()

    def send_value(self, value: bytes) -> None:
        self.send({"size": len(value)}, value)

    def send_error(self, text: str) -> None:
        self.send({"error": text.encode(errors="backslashreplace").decode()})
