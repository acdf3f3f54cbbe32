import tempfile
from pathlib import Path

import pytest

from staleness.forks import ForkServer
from staleness.runner import Interpreters, Project
from staleness.studio import Studio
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
    yield (made := Project(interpreters, shared_daemon, scratch))
    shared_daemon.cli("flush", made.name, status=None)  # A cache holds only so many built variants.


@pytest.fixture(scope="session")
def forks():
    server = ForkServer([], 0)
    yield server
    server.close()


@pytest.fixture(scope="module")
def other_daemon():
    with tempfile.TemporaryDirectory(prefix="phonocache-") as folder:
        daemon = Daemon(Path(folder) / "cache").start()
        yield daemon
        daemon.stop()


@pytest.fixture(params=["python-node", "python-remote", "command-node", "command-remote"])
def studio(request, forks, shared_daemon, other_daemon, scratch):
    front, place = request.param.split("-")
    reader = other_daemon if place == "remote" else shared_daemon
    return Studio(forks, scratch / scratch.name, shared_daemon, reader, front)
