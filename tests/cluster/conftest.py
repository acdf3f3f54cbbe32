import pytest

from support import s3


@pytest.fixture
def team(scratch, monkeypatch):
    """Makes a bucket of a real MinIO the remote."""
    with s3.minio(scratch / "minio") as port:
        for name, value in {**s3.environment(port), "PHONOCACHE_REMOTE": "s3://team/cache"}.items():
            monkeypatch.setenv(name, value)
        yield
