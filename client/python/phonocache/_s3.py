"""The helper that speaks S3 for all of one user's processes on a node. client/remote/store/s3.c starts and asks it.

Workers fork, and S3 clients do not survive that, so no worker holds one. No reply quotes the server or botocore,
whose messages may hold credentials.
"""

import contextlib
import functools
import json
import os
import random
import socket
import sys
import threading
import time
import urllib.parse
from typing import Any

from ._frameworks import needs

with needs("botocore"):
    import botocore
    import botocore.config
    import botocore.parsers
    import botocore.session
    import urllib3.exceptions
    from botocore import exceptions


# The library's status codes.
_MISS, _UNAVAILABLE, _FULL, _DENIED, _BUSY, _UNSUPPORTED, _IO = 1, 5, 6, 7, 9, 12, 13

_IDLE_SECONDS = 60
_CHUNK = 1 << 20
_PASSING = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    botocore.parsers.ResponseParserError,
    urllib3.exceptions.HTTPError,
)
_client_lock = threading.Lock()


class _RefusalError(Exception):
    def __init__(self, status: int, text: str, may_pass: bool = False) -> None:
        self.status, self.text, self.may_pass = status, text, may_pass


@functools.cache
def _client(seconds: float) -> tuple[Any, Any]:
    """With its credentials, which may be None."""
    session = botocore.session.get_session()
    config = botocore.config.Config(
        connect_timeout=seconds / 2,
        read_timeout=seconds / 2,
        retries={"total_max_attempts": 1},
        max_pool_connections=64,
        # Each record has checksums of its own, and not every server knows S3's.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,
    )
    return session.create_client("s3", config=config), session.get_credentials()


def _keys(credentials: Any) -> Any:
    return credentials and credentials.get_frozen_credentials()


class _Request:
    def __init__(self, fields: dict[str, Any], fd: int) -> None:
        self.fields, self.fd = fields, fd
        self.bucket, _, self.key = fields["url"].removeprefix("s3://").partition("/")
        self.is_wanted = True
        self.moved_at = time.monotonic()
        self.done = self.sent = 0
        self.objects: list[dict[str, Any]] = []
        self.page: dict[str, str] = {}
        self.folder = self.key[: self.key.rfind("/") + 1]
        self.prefix = self.key

    def get(self, client: Any) -> None:
        start, size = self.fields["offset"] + self.done, self.fields["size"]
        last = self.fields["offset"] + size - 1 if size else ""
        part = {"Range": f"bytes={start}-{last}"} if size or start else {}
        reply = client.get_object(Bucket=self.bucket, Key=self.key, **part)
        with contextlib.closing(reply["Body"]) as body:
            if part and not reply.get("ContentRange", "").startswith(f"bytes {start}-"):
                raise _RefusalError(_UNSUPPORTED, "it does not serve ranges of an object")
            while self.is_wanted and (chunk := body.read(_CHUNK)):
                self.done += os.pwrite(self.fd, chunk, self.done)
                self.moved_at = time.monotonic()

    def put(self, client: Any, **condition: str) -> None:
        with open(self.fd, "rb", closefd=False) as file:
            file.seek(0)
            # A file would cost a round trip more, for its "Expect: 100-continue".
            body = file if os.fstat(self.fd).st_size > _CHUNK else file.read()
            try:
                client.put_object(Bucket=self.bucket, Key=self.key, Body=body, **condition)
            finally:
                # The time of a long upload is not that of a server's silence.
                if body is file and file.tell() > self.sent:
                    self.sent, self.moved_at = file.tell(), time.monotonic()

    def create(self, client: Any) -> None:
        self.put(client, IfNoneMatch="*")

    def list(self, client: Any) -> None:
        most = 1 if self.fields["only_first"] else 1000
        while self.is_wanted:
            reply = client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=most, **self.page)
            if "IsTruncated" not in reply:
                raise _RefusalError(_UNAVAILABLE, "its answer is no listing of S3", may_pass=True)
            self.objects += (
                {
                    "name": each["Key"].removeprefix(self.folder),
                    "size": each["Size"],
                    "modified": int(each["LastModified"].timestamp()),
                }
                for each in reply.get("Contents", ())
                if each["Key"].startswith(self.key)
            )
            # A stray file, such as .DS_Store, may sort before ours.
            is_found = most == 1 and any(
                not each["name"].strip("0123456789abcdef") and each["name"] for each in self.objects
            )
            if is_found or not reply["IsTruncated"]:
                return
            self.page, self.moved_at = {"ContinuationToken": reply["NextContinuationToken"]}, time.monotonic()

    def delete(self, client: Any) -> None:
        client.delete_object(Bucket=self.bucket, Key=self.key)

    def has_new_keys(self, used: Any) -> bool:
        with _client_lock, contextlib.suppress(Exception):
            _client.cache_clear()
            return bool(_keys(_client(self.fields["seconds"])[1]) != used)
        return False

    def judge(self, error: Any, keys: Any) -> _RefusalError | None:
        number = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
        code = "".join(filter(str.isalnum, str(error.response.get("Error", {}).get("Code", ""))))[:40]
        text = f"it answered {number} {code if code != str(number) else ''}".rstrip()
        if number == 416:
            return None
        if code == "NoSuchKey" or number == 412:
            return _RefusalError(_BUSY if number == 412 else _MISS, text)
        if number in (401, 403, 405) or "Token" in code:
            return _RefusalError(
                _DENIED,
                f"{text} to a {self.fields['operation']}; check the AWS credentials, and what they allow",
                self.has_new_keys(keys),
            )
        # A directory bucket lists only whole folders.
        if number == 400 and self.fields["operation"] == "list" and self.prefix != self.folder:
            self.prefix = self.folder
            return _RefusalError(_UNAVAILABLE, text, may_pass=True)
        may_pass = (
            number in (408, 409, 429)
            or (number >= 500 and number not in (501, 507))
            or code in ("RequestTimeout", "IncompleteBody", "404")
        )
        return _RefusalError({501: _UNSUPPORTED, 507: _FULL}.get(number, _UNAVAILABLE), text, may_pass)

    def attempt(self) -> _RefusalError | None:
        host, keys = "S3", None
        try:
            with _client_lock:
                client, credentials = _client(self.fields["seconds"])
            keys = _keys(credentials)
            host = urllib.parse.urlsplit(client.meta.endpoint_url).netloc.rpartition("@")[2]
            getattr(self, self.fields["operation"])(client)
        except _RefusalError as refusal:
            return refusal
        except exceptions.ClientError as error:
            return self.judge(error, keys)
        except _PASSING as error:
            return _RefusalError(
                _UNAVAILABLE, f"no good answer from {host} ({type(error).__name__})", may_pass=True
            )
        except OSError as error:
            return _RefusalError(_IO, f"the S3 helper failed: {error.strerror}")
        except Exception as error:
            return _RefusalError(
                _UNAVAILABLE, f"botocore raised {type(error).__name__}; check the URL and the AWS settings"
            )
        return None

    def answer(self) -> dict[str, Any]:
        """Tries again until nothing has moved for the request's seconds."""
        pause = 0.02
        while (refusal := self.attempt()) and refusal.may_pass and self.is_wanted:
            if time.monotonic() + pause - self.moved_at > self.fields["seconds"] and pause > 0.02:
                break
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(1.5 * pause, 1)
        if self.fd >= 0 and self.is_wanted:
            os.lseek(self.fd, self.done, os.SEEK_SET)
        return {"status": refusal.status, "error": refusal.text} if refusal else {"objects": self.objects}


class _Server:
    def __init__(self, path: str) -> None:
        self.path, self.lock = path, threading.Lock()
        self.running: dict[socket.socket, _Request] = {}
        self.used_at = time.monotonic()
        self.listener = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        # A socket's path holds only 107 bytes.
        folder = os.open(os.path.dirname(path), os.O_PATH)
        self.listener.bind(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
        os.close(folder)
        self.listener.listen(1024)

    def serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            line, fds, _, _ = socket.recv_fds(connection, 65536, 1)
            for fd in fds:
                stack.callback(os.close, fd)
            request = _Request(json.loads(line), fds[0] if fds else -1)
            with self.lock:
                self.running[connection] = request
            reply = request.answer()
            with self.lock:
                del self.running[connection]
                self.used_at = time.monotonic()
            stack.close()
            connection.sendall(json.dumps(reply).encode() + b"\n")

    def accept(self) -> None:
        while True:
            try:
                threading.Thread(target=self.serve, args=(self.listener.accept()[0],), daemon=True).start()
            except (OSError, RuntimeError):
                time.sleep(0.1)

    def run(self) -> None:
        threading.Thread(target=self.accept, daemon=True).start()
        while os.path.exists(self.path) and (self.running or time.monotonic() - self.used_at < _IDLE_SECONDS):
            time.sleep(0.5)
            with self.lock:
                for connection, request in self.running.items():
                    try:
                        connection.send(b"\n", socket.MSG_DONTWAIT)
                    except OSError as error:
                        request.is_wanted = isinstance(error, BlockingIOError)


def main() -> None:
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    server = _Server(sys.argv[1])
    if os.fork() == 0:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for fd in range(3):
            os.dup2(nothing, fd)
        server.run()
    os._exit(0)
