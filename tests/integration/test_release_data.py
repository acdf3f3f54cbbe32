"""What each release stored opens whole.

Each archive in `releases` is what `write()` left when that release ran it. 0.1.0 and 0.2.0 were installed from the
commits 0d0e7bb and 82f9285 with `pip install --no-deps --target RELEASE`, and then:

    PYTHONPATH=tests:RELEASE PHONOCACHE_TEST_PROGRAMS=RELEASE/bin python tests/integration/test_release_data.py NUMBER
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import phonocache
from support import wire
from support.programs import Daemon, untar
from support.values import assert_same

ARCHIVES = Path(__file__).with_name("releases")
PLAIN = {
    "ids": np.arange(9, dtype="i4"),
    "語" * 200: np.arange(20_000) % 7,
    "tree": {"pair": (1, None), 2: [b"x", 1.5]},
}
FLOATS = {f"k{i}": (np.arange(900 * i, dtype="f4") % 97 / 8).reshape(-1, 30) for i in range(1, 7)}
ROUNDED = {key: np.round(value + 1 / 16) for key, value in FLOATS.items()}
DRAFTED, ONLY_DRAFT = wire.Variant("drafted"), wire.Variant("only a draft")


def loader(cache):
    return phonocache.Loader({"x": cache.dataset("compressed")}, batch_size=2, seed=5, threads=0)


def write_drafts(daemon):
    with wire.Connection(daemon.socket, greet=False) as connection:
        connection.call(wire.HELLO, version=1)
        connection.put(DRAFTED, DRAFTED.int32_record("k", [1]))
        for variant in DRAFTED, ONLY_DRAFT:
            draft = connection.call(wire.DRAFT, config=variant.config, resume="r", **variant.address)[
                "generation"
            ]
            connection.call(wire.PUT, variant.int32_record("k", [2]), generation=draft, **variant.address)


def write_compressed(daemon, root):
    cache = phonocache.connect(daemon.socket, remote=root / "remote")
    cache.dataset("compressed", compress=True).put_many(FLOATS)
    cache.dataset("rounded", tolerance=0.5).put_many({key: value + 1 / 16 for key, value in FLOATS.items()})
    for name in "plain", "compressed", "rounded":
        cache.dataset(name).push()
        daemon.cli("export", name, root / f"{name}.pack")
    batches = iter(running := loader(phonocache.connect(daemon.socket)))
    next(batches)
    saved = {"state": running.state_dict(), "rest": [batch["keys"] for batch in batches]}
    (root / "loader.json").write_text(json.dumps(saved))


def write(root, release):
    daemon = Daemon(root / "cache").start()
    phonocache.connect(daemon.socket).dataset("plain", {"hop": 256}).put_many(PLAIN, sources=list(PLAIN))
    daemon.cli("export", "plain", root / "plain.pack")
    (root / "rows.csv").write_text("a|one\nb|three\n")
    daemon.cli("build", "built", "rows.csv", "--exec", "tr a-z 7", cwd=root, env={"PATH": "/usr/bin:/bin"})
    if release in ("0.1.0", "0.2.0"):
        write_drafts(daemon)
    if release != "0.1.0":
        write_compressed(daemon, root)
    daemon.stop()

    def needed(member):
        is_left_over = Path(member.name).name in ("cache.log", "phonocache.fetched", "lock.mdb")
        return None if is_left_over else member

    with tarfile.open(ARCHIVES / f"{release}.tar.xz", "w:xz") as archive:
        archive.add(root, ".", filter=needed)


def unpack(release, scratch):
    untar(ARCHIVES / f"0.{release}.0.tar.xz", scratch / "old")
    return scratch / "old"


def assert_whole(cache, release):
    plain = cache.dataset("plain", {"hop": 256})
    assert_same({key: plain.get(key, source=key) for key in PLAIN}, PLAIN)
    assert sorted(plain) == sorted(PLAIN)
    for name, values in [("compressed", FLOATS), ("rounded", ROUNDED)] if release > 1 else []:
        assert_same(dict(sorted(cache.dataset(name).items())), values)


@pytest.mark.parametrize("release", [1, 2, 3])
def test_a_directory_has_its_records_and_notes_and_keeps_its_format(start_daemon, scratch, release):
    daemon = start_daemon(directory=unpack(release, scratch) / "cache")
    for _ in range(2):
        assert_whole(phonocache.connect(daemon.socket), release)
        assert [daemon.cli("get", "built", key).stdout for key in "ab"] == ["777\n", "77777\n"]
        daemon.cli("verify")
        with wire.Connection(daemon.socket) as connection:
            (built,) = connection.describe("built")
        assert (built.get("release", 3), built["build"]["complete"], "tr a-z 7" in str(built["build"])) == (
            release,
            True,
            True,
        )
        daemon.restart()
    assert f"format {release}," in (daemon.directory / "phonocache.format").read_text()


@pytest.mark.parametrize("release", [1, 2])
def test_its_drafts_go_on_and_a_swap_clears_the_release(start_daemon, scratch, release):
    daemon = start_daemon(directory=unpack(release, scratch) / "cache")
    cache = phonocache.connect(daemon.socket)
    assert [cache.dataset(name).get("k") for name in ("drafted", "only a draft")] == [1, None]
    assert "only a draft" not in daemon.cli("ls").stdout
    with wire.Connection(daemon.socket) as connection:
        for variant in DRAFTED, ONLY_DRAFT:
            draft = connection.call(wire.DRAFT, resume="r", **variant.address)["generation"]
            connection.call(wire.SWAP, generation=draft, **variant.address)
        assert "release" not in connection.describe("drafted")[0]
    daemon.kill()
    with wire.Connection(daemon.start().socket) as connection:
        for variant in DRAFTED, ONLY_DRAFT:
            assert connection.get(variant, "k") == variant.int32_record("k", [2])
            assert "release" not in connection.describe(variant.address["name"])[0]


@pytest.mark.parametrize("release", [1, 2, 3])
def test_its_packs_load(daemon, cache, scratch, release):
    for pack in unpack(release, scratch).glob("*.pack"):
        daemon.cli("import", pack.stem, pack)
    assert_whole(cache, release)


@pytest.mark.parametrize("release", [2, 3])
def test_its_remote_is_read_by_a_new_node(daemon, scratch, release):
    assert_whole(phonocache.connect(daemon.socket, remote=unpack(release, scratch) / "remote"), release)


@pytest.mark.parametrize("release", [2, 3])
def test_a_loader_goes_on_from_its_state(start_daemon, scratch, release):
    root = unpack(release, scratch)
    saved = json.loads((root / "loader.json").read_text())
    resumed = loader(phonocache.connect(start_daemon(directory=root / "cache").socket))
    resumed.load_state_dict(saved["state"])
    first, state = next(batches := iter(resumed)), json.dumps(resumed.state_dict())
    assert [batch["keys"] for batch in (first, *batches)] == saved["rest"] != []
    resumed.load_state_dict(json.loads(state))
    assert [batch["keys"] for batch in resumed] == saved["rest"][1:] != []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), sys.argv[1])
