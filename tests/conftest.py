import collections
import os
import shutil
import signal
import tempfile
import zlib
from pathlib import Path

import pytest

import phonocache
from support.building import Corpus
from support.programs import Daemon, run, wait_until
from support.tally import Tally

# A shell starts background jobs with SIGINT ignored, and some tests press Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if (
            item.get_closest_marker("sampled")
            and item.function in seen
            and zlib.crc32(item.name.encode()) % 3
        ):
            item.add_marker(pytest.mark.long)
        seen.add(item.function)
    cases = collections.defaultdict(list)
    for item in items:
        if not item.get_closest_marker("long"):
            cases[item.function].append(item)
    for function, each in cases.items():
        first = zlib.crc32(function.__name__.encode()) % min(len(each), 3)
        for number, item in enumerate(each):
            if number % 3 != first:
                item.add_marker(pytest.mark.further)


@pytest.fixture(autouse=True)
def no_default_daemon(monkeypatch, scratch):
    """No test may reach the developer's own cache."""
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(scratch / "no-default.sock"))
    monkeypatch.delenv("PHONOCACHE_DIR", raising=False)
    monkeypatch.delenv("PHONOCACHE_REMOTE", raising=False)


@pytest.fixture
def scratch():
    """As tmp_path, but short enough for a socket and open to other users."""
    path = Path(tempfile.mkdtemp(prefix="phonocache-"))
    path.chmod(0o755)
    yield path
    # A publisher in the background may be writing its last file.
    wait_until(lambda: shutil.rmtree(path, ignore_errors=True) or not path.exists())


@pytest.fixture
def start_daemon(scratch):
    daemons = []

    def start(*options, directory=None, socket=None, **how):
        daemons.append(Daemon(directory or scratch / f"cache{len(daemons)}", *options, socket=socket))
        return daemons[-1].start(**how)

    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def cache(daemon):
    return phonocache.connect(daemon.socket)


@pytest.fixture(params=["direct", "socket"])
def either_path(request, daemon):
    return phonocache.connect(daemon.socket, direct=request.param == "direct")


@pytest.fixture
def private_directory(scratch):
    yield scratch / "private"
    run("phonocache", "--dir", scratch / "private", "stop", status=None)


@pytest.fixture
def data():
    if not os.environ.get("PHONOCACHE_TEST_DATA"):
        pytest.skip("needs the public data in PHONOCACHE_TEST_DATA")
    return Path(os.environ["PHONOCACHE_TEST_DATA"])


@pytest.fixture
def ljspeech(data, scratch):
    """All 13,100 transcripts as one manifest."""
    path = scratch / "ljspeech.txt"
    path.write_bytes(b"".join(part.read_bytes() for part in sorted(data.glob("ljspeech/ljs_audio_text_*"))))
    return path


@pytest.fixture
def tally(scratch):
    return Tally(scratch / "tally")


@pytest.fixture
def corpus(daemon, scratch):
    return Corpus(daemon, scratch / "corpus")
