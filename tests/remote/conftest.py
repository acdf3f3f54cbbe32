"""Each test with a `store` runs on a directory and on MinIO. `make test-remote` gives that its own network."""

import uuid

import pytest

from support import s3
from support.team import DirectoryStore, Node, S3Store


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not s3.is_available():
        pytest.skip("needs MinIO, which `make test-remote` installs with micromamba")
    with s3.minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "64K")
    for name, value in s3.environment(9).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["directory", "s3"])
def store(request, scratch, monkeypatch):
    if request.param == "directory":
        return DirectoryStore(scratch / "remote")
    port = request.getfixturevalue("minio")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    return S3Store(port, f"a b@ü+/{uuid.uuid4().hex}")


@pytest.fixture
def proxy(store, minio, monkeypatch):
    with s3.Proxy(minio) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        yield proxy


@pytest.fixture
def node(start_daemon, store):
    return lambda *options: Node(start_daemon(*options), store.url)
