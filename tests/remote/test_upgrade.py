"""A node of release 0.2.0 keeps what it has not published, and follows what the remote has replaced.

The archive is what `write()` left when that release ran it, as tests/integration/test_release_data.py describes.
"""

import contextlib
import fcntl
import tarfile
import tempfile
from pathlib import Path

import pytest
import xxhash

import phonocache
from support.programs import Daemon, untar
from support.team import Node

ARCHIVE = Path(__file__).parents[1] / "integration/releases/0.2.0-node.tar.xz"
NAMES = ["pushed", "unpushed", "overwritten", "replaced", "conflicting"]


def write(root):
    daemons = [Daemon(root / name).start() for name in ("cache", "other")]
    node, other = (Node(daemon, str(root / "remote")) for daemon in daemons)
    for name in NAMES:
        node.publish({"a": 1, "b": 2}, name)
    for name in "unpushed", "conflicting":
        node.dataset(name)["c"] = 3
    for name in "overwritten", "replaced", "conflicting":
        other.dataset(name)["a"] = 10
        other.dataset(name).push(
            overwrite=True, **{} if name == "overwritten" else {"replace": True, "prune": True}
        )
    computed = node.dataset("computed")
    computed.get("a")
    with contextlib.ExitStack() as stack:
        for folder in root.glob("cache/phonocache.fetched/*/"):
            fcntl.flock(stack.enter_context((folder / "publisher.lock").open("a")), fcntl.LOCK_EX)
        computed.get_or_compute("a", lambda: 4)
        assert len(computed) == 1
        for daemon in daemons:
            daemon.stop()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in "cache", "remote":
            archive.add(
                root / name, name, filter=lambda each: None if "lock" in Path(each.name).name else each
            )


@pytest.fixture
def team(start_daemon, scratch):
    """The old node and a new one. The names of the fetched folders end with a digest of the remote's path."""
    untar(ARCHIVE, scratch)
    url = str(scratch.resolve() / "remote")
    for folder in list(scratch.glob("cache/phonocache.fetched/*-*/")):
        folder.rename(folder.with_name(folder.name[:-16] + xxhash.xxh3_64_hexdigest(url.encode())))
    return Node(start_daemon(directory=scratch / "cache"), url), Node(
        start_daemon(directory=scratch / "new"), url
    )


def test_its_unpublished_puts_and_results_are_published(team):
    old, new = team
    old.cli("push")
    assert [dict(new.dataset(name)) for name in ("computed", "unpushed")] == [{"a": 4}, {"a": 1, "b": 2}]
    assert old.dataset("unpushed").push() == 1
    assert dict(new.dataset("unpushed")) == {"a": 1, "b": 2, "c": 3}


def test_it_follows_what_was_replaced_before_the_upgrade(team):
    old, _ = team
    assert [dict(old.dataset(name)) for name in ("overwritten", "replaced")] == [{"a": 10, "b": 2}, {"a": 10}]


def test_only_its_unpushed_puts_outlast_a_new_version(team):
    old, new = team
    for name in "pushed", "unpushed":
        with new.dataset(name).rebuild() as draft:
            draft["a"] = 10
    assert [dict(old.dataset(name)) for name in ("pushed", "unpushed", "conflicting")] == [{"a": 10}] * 3
    local = old.connect(remote="")
    assert [local.dataset(name).get("c") for name in ("unpushed", "conflicting")] == [3, 3]
    assert len(local.dataset("pushed")) == 0
    with pytest.raises(phonocache.BusyError, match="never pushed"):
        old.dataset("conflicting")["d"] = 4


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
