"""Stands between a client and a daemon, to list the requests and to change the status or the protocol's version."""

import contextlib
import json
import socketserver
import threading

from support import wire
from support.programs import run


class _Client(wire.Connection):
    def __init__(self, accepted):
        self.socket, self.fds = accepted, []


class Relay(socketserver.UnixStreamServer):
    def __init__(self, daemon, edit_status=lambda status: None, version=wire.VERSION):
        super().__init__(str(daemon.socket.with_suffix(".relay")), None)
        self.daemon, self.edit_status, self.operations = daemon, edit_status, []
        self.version = version

    def finish_request(self, request, client_address):
        client = _Client(request)
        with (
            wire.Connection(self.daemon.socket, greet=False) as upstream,
            contextlib.suppress(EOFError, BrokenPipeError),
        ):
            while True:
                message = client.receive()
                self.operations.append(message["op"])
                identifier = message.pop("id", 0)
                reply = {**upstream.call(**message), "id": identifier}
                attachment = reply.pop("attachment")
                if message["op"] == wire.HELLO:
                    reply["version"] = self.version
                if message["op"] == wire.STATUS:
                    status = json.loads(attachment)
                    self.edit_status(status)
                    attachment = json.dumps(status).encode()
                request.sendall(wire.frame(reply, attachment))

    @contextlib.contextmanager
    def serving(self):
        thread = threading.Thread(target=self.serve_forever, args=[0.01])
        thread.start()
        try:
            yield self.server_address
        finally:
            self.shutdown()
            thread.join()

    def cli(self, *words, **options):
        with self.serving() as address:
            return run("phonocache", "--socket", address, *words, **options)
