"""A real MinIO, and a proxy that misbehaves in front of it. Both need tests/support/offline."""

import contextlib
import http.client
import http.server
import os
import re
import socket
import subprocess
import threading
import time

import botocore.config
import botocore.session

from support.programs import ROOT, wait_until

MINIO = ROOT / "build/minio/bin/minio"
KEY, SECRET = "testkey", "testsecret-4f9c1b"


def is_available():
    return MINIO.exists() and bool(os.environ.get("PHONOCACHE_TEST_OFFLINE"))


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "*",
    }


def client(port):
    return botocore.session.get_session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=botocore.config.Config(
            proxies={},
            max_pool_connections=16,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
    )


def _is_ready(port):
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as probe,
    ):
        probe.request("GET", "/minio/health/cluster")
        return probe.getresponse().status == 200


@contextlib.contextmanager
def minio(home):
    """Gives its port. It has the bucket "team"."""
    assert is_available(), "MinIO may start only under tests/support/offline"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"HOME": str(home), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    words = [
        MINIO,
        "server",
        home / "store",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        home / "certs",
        "--quiet",
    ]
    with subprocess.Popen(words, env=settings, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _is_ready(port))
            client(port).create_bucket(Bucket="team")
            yield port
        finally:
            server.kill()


def _with_oldest_commit(listing):
    return re.sub(rb"(/log/\w+/)\w{16}</Key>", rb"\1fffffffffffffffe</Key>", listing)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.fault(self.command, self.path)
        if "Credential=expired/" in self.headers.get("Authorization", ""):
            return self.reply(400, [], b"<Error><Code>ExpiredToken</Code></Error>")
        time.sleep(proxy.delay + (0.2 if fault == "delay" else 0))
        if isinstance(fault, int):
            return self.reply(
                fault, [], f"<Error><Code>Injected</Code><Message>{SECRET}</Message></Error>".encode()
            )
        self.close_connection = fault in ("drop", "lose", "cut", "hang")
        if fault in ("drop", "hang"):
            return proxy.ended.wait(60 * (fault == "hang"))
        if fault == "unconditional":
            return self.reply(200, [], b"")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.upstream)) as upstream:
            upstream.request(
                self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
            )
            answer = upstream.getresponse()
            data = answer.read()
        proxy.log.append((self.command, self.path, self.headers.get("Range"), len(body) + len(data)))
        headers = [
            (k, v)
            for k, v in answer.getheaders()
            if k.lower() not in ("content-length", "transfer-encoding", "connection")
        ]
        if fault == "unordered" and b"<Contents>" in data:
            data = _with_oldest_commit(data)
        if fault == "flip" and data and "/data/" in self.path:
            data = data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]
        if fault != "lose":
            self.reply(answer.status, headers, data, len(data) // 2 if fault == "cut" else len(data))

    def reply(self, status, headers, data, sent=None):
        self.send_response_only(status)
        for name, value in [*headers, ("Content-Length", len(data))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(memoryview(data)[:sent])

    do_GET = do_PUT = do_DELETE = do_HEAD = do_POST = forward

    def log_message(self, *_):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """`fault(method, path)` gives None, a status to answer with, or one of the words in `_Handler.forward`."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.port = upstream, self.server_address[1]
        self.fault, self.delay, self.log, self.ended = lambda *_: None, 0, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass

    def server_close(self):
        self.ended.set()
        self.shutdown()
        super().server_close()
