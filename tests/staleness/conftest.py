import tempfile
from pathlib import Path

import pytest

from staleness.runner import Interpreters, Project
from support.programs import Daemon


@pytest.fixture(scope="session")
def interpreters():
    interpreters = Interpreters()
    yield interpreters
    interpreters.close()


@pytest.fixture(scope="module")
def shared_daemon():
    with tempfile.TemporaryDirectory(prefix="phonocache-") as folder:
        daemon = Daemon(Path(folder) / "cache").start()
        yield daemon
        daemon.stop()


@pytest.fixture
def project(interpreters, shared_daemon, scratch):
    return Project(interpreters, shared_daemon, scratch)
