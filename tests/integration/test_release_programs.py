"""The programs of release 0.1.0 beside today's. `make test` builds them from their commit."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import phonocache
from support.features import smooth
from support.programs import ROOT, Daemon

OLD = ROOT / "build/release-0.1.0/installed"
VALUES = {"mel": np.round(smooth(900)), "ids": np.arange(300) % 50, "flat": np.zeros((4000, 80), "float32")}

pytestmark = pytest.mark.skipif(not OLD.exists(), reason="needs the commit of release 0.1.0, and `make test`")


class OldDaemon(Daemon):
    programs = OLD / "bin"


def old_python(daemon, scratch, code):
    np.savez(scratch / "values", **VALUES)
    start = (
        "import sys, numpy as np, phonocache\n"
        "assert 'release-0.1.0' in phonocache.__file__\n"
        "cache, values = phonocache.connect(sys.argv[1]), dict(np.load(sys.argv[2]))\n"
    )
    words = [sys.executable, "-c", start + code, daemon.socket, scratch / "values.npz"]
    done = subprocess.run(words, env={**os.environ, "PYTHONPATH": str(OLD)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def old_cli(daemon, *words):
    words = [OLD / "bin/phonocache", "--socket", daemon.socket, *words]
    return subprocess.run(words, capture_output=True, text=True)


def holds_values(dataset):
    return all(map(np.array_equal, dataset.get_many(VALUES), VALUES.values()))


@pytest.fixture
def old_daemon(scratch):
    daemon = OldDaemon(scratch / "old").start()
    yield daemon
    daemon.stop()


def test_its_directory_and_packs_open_and_go_back_until_they_are_compressed(
    old_daemon, start_daemon, scratch
):
    old_python(old_daemon, scratch, "cache.dataset('d', {'hop': 1}).put_many(values, sources=list(values))")
    assert old_cli(old_daemon, "export", "d", scratch / "old.pack").returncode == 0
    old_daemon.stop()
    new = start_daemon(directory=old_daemon.directory)
    new.cli("import", "packed", scratch / "old.pack")
    new.cli("export", "packed", scratch / "new.pack")
    cache = phonocache.connect(new.socket)
    assert holds_values(cache.dataset("d", {"hop": 1}))
    assert holds_values(cache.dataset("packed"))
    new.stop()

    assert old_cli(old_daemon.start(), "import", "back", scratch / "new.pack").returncode == 0
    assert all(holds_values(cache.dataset(name)) for name in ("d", "packed", "back"))
    old_daemon.stop()
    new.start().cli("compress", "d")
    new.stop()

    def contents():
        return {path: path.read_bytes() for path in new.directory.rglob("*") if path.is_file()}

    before = contents()
    old_daemon.spawn()
    assert old_daemon.process.wait(60) != 0
    assert "phonocache format 2" in old_daemon.log.read_text()
    assert contents() == before
    new.start()
    assert holds_values(cache.dataset("d"))
    assert cache.dataset("d").missing(VALUES, list(VALUES)) == []


def test_its_clients_get_compressed_records_decoded(daemon, cache, scratch):
    cache.dataset("d", tolerance=0.5).put_many(VALUES)
    cache.dataset("small", compress=True).put_many(VALUES)
    old_python(
        daemon,
        scratch,
        """
for dataset in [cache.dataset(name) for name in ("d", "small")] * 20:
    for key, value in values.items():
        assert np.array_equal(dataset[key], value) and key in dataset
        assert np.array_equal(dataset.get_slice(key, 250, 700), value[250:700])
    assert dataset.shapes(values) == [value.shape for value in values.values()]
assert np.array_equal(dataset.get_or_compute("mel", list), values["mel"])
""",
    )
    assert old_cli(daemon, "export", "d", scratch / "d.pack").returncode == 0
    assert old_cli(daemon, "import", "copy", scratch / "d.pack").returncode == 0
    assert holds_values(cache.dataset("copy"))
    assert old_cli(daemon, "verify").returncode == old_cli(daemon, "status").returncode == 0
    daemon.cli("export", "d", scratch / "new.pack")
    assert "upgrade" in old_cli(daemon, "import", "x", scratch / "new.pack").stderr
    daemon.cli("export", "d", scratch / "plain.pack", "--uncompressed")
    assert old_cli(daemon, "import", "x", scratch / "plain.pack").returncode == 0


def test_its_daemon_gets_the_same_values_uncompressed_with_a_warning(old_daemon, daemon, scratch, caplog):
    cache = phonocache.connect(old_daemon.socket)
    dataset = cache.dataset("d", tolerance=0.5)
    dataset.put_many({**VALUES, "mel": smooth(900), **{str(i): VALUES["flat"] for i in range(250)}})
    computed = dataset.get_or_compute("computed", lambda: smooth(900))
    assert holds_values(dataset)
    assert np.array_equal(computed, VALUES["mel"])
    assert np.array_equal(dataset["computed"], computed)
    assert len(dataset) == 254
    (warning,) = (record.message for record in caplog.records if record.levelno == logging.WARNING)
    assert "uncompressed" in warning
    assert "0.1.0" in old_daemon.cli("compress", "d", status=1).stderr

    phonocache.connect(daemon.socket).dataset("p", compress=True).put_many(VALUES)
    daemon.cli("export", "p", scratch / "p.pack")
    assert "uncompressed" in old_daemon.cli("import", "p", scratch / "p.pack").stderr
    assert holds_values(cache.dataset("p"))
    assert old_cli(old_daemon, "verify").returncode == 0
    assert "p@" in old_daemon.cli("status").stdout
