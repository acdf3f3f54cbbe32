"""Crashes and damaged files."""

import os
import struct

import numpy as np
import pytest

import phonocache
from faults import campaigns
from support.building import EXEC
from support.programs import flip_bit

PAGE = os.sysconf("SC_PAGESIZE")


def overwrite(path, at, data):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), data, at)


@pytest.fixture(autouse=True)
def allow_leaks(monkeypatch):
    """A call into LMDB that faults is cut off, and what it had allocated is lost."""
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")


def test_no_acknowledged_write_is_lost_to_a_kill(scratch):
    totals = campaigns.kills(scratch, 20)
    assert (totals["lost"], totals["wrong"], totals["taken for damage"]) == (0, 0, 0)


def test_random_damage_gives_no_wrong_value(scratch):
    totals = campaigns.damage(scratch, 30)
    assert (totals["wrong"], totals["failed"], totals["read"] > 0) == (0, 0, True)


def test_verify_names_a_bad_key_and_after_repair_build_computes_just_that(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    corpus.build(*EXEC)
    corpus.calls()
    assert "2 records checked\n" in corpus.cli("verify").stderr
    flip_bit(corpus.daemon.data_file(), corpus.cache.dataset("d")["b"].tobytes())
    assert corpus.cli("verify", "d", status=1).stdout == "d: b: fails its checksum\n"
    corpus.cli("verify", "--repair")
    corpus.cli("verify", "d")
    corpus.build(*EXEC)
    assert corpus.calls() == ["two"]


@pytest.mark.parametrize("running", [False, True])
def test_a_lost_page_costs_its_own_records_and_status_says_so(daemon, cache, running):
    dataset = cache.dataset("d")
    dataset.put_many((f"k{i:04}", f"value {i:04}" * 10) for i in range(1000))
    data = daemon.data_file()
    if not running:
        daemon.stop()
    overwrite(data, data.read_bytes().index(b"value 0500") // PAGE * PAGE, bytes(PAGE))
    if not running:
        daemon.start()
    assert "could not be saved" in daemon.cli("verify", status=1).stderr
    entry = daemon.restart().dataset("d")
    assert 0 < entry["lost"] == 1000 - entry["records"] < 40
    assert f"lost {entry['lost']} records" in daemon.cli("status").stdout
    assert (dataset["k0000"], dataset["k0999"], dataset.get("k0500")) == (
        "value 0000" * 10,
        "value 0999" * 10,
        None,
    )
    assert daemon.data_file().parent.with_name("damaged").is_dir()


def test_a_file_emptied_under_the_daemon_harms_no_other_dataset(daemon, either_path):
    dataset = either_path.dataset("d")
    dataset["k"] = bytes(5000)
    assert dataset["k"] == dataset["k"] == bytes(5000)
    data = daemon.data_file()
    either_path.dataset("other")["k"] = 2
    os.truncate(data, 0)
    assert (dataset.get("k"), either_path.dataset("other")["k"], daemon.dataset("d")["lost"]) == (None, 2, 1)
    dataset["k"] = 3
    assert dataset["k"] == 3


def test_a_file_that_went_back_a_commit_revives_no_old_value(daemon, cache):
    dataset = cache.dataset("d")
    dataset["k"] = "old"
    earlier = daemon.data_file().read_bytes()
    dataset["k"] = "new"
    daemon.stop()
    daemon.data_file().write_bytes(earlier)
    assert (daemon.start().dataset("d")["lost"], dataset.get("k")) == (1, None)


@pytest.mark.parametrize("page", [0, 1])
@pytest.mark.parametrize(
    ("at", "damage"), [(144, b"\7"), (128, b"\2"), (0, bytes(PAGE))], ids=["id", "root", "wiped"]
)
def test_a_damaged_meta_page_loses_nothing(daemon, cache, page, at, damage):
    dataset = cache.dataset("d")
    dataset["k"] = "old"
    dataset["k"] = "new"
    daemon.stop()
    overwrite(daemon.data_file(), page * PAGE + at, damage)
    assert (daemon.start().dataset("d")["lost"], dataset.get("k")) == (0, "new")


@pytest.mark.parametrize("left", ["new", None], ids=["overwritten", "deleted"])
def test_an_index_that_leads_to_a_freed_page_revives_no_old_value(daemon, either_path, left):
    dataset = either_path.dataset("d")
    dataset.put_many((f"k{i:04}", f"value {i:04}" * 10) for i in range(1000))
    dataset.put("k0500", left) if left else dataset.pop("k0500")
    daemon.stop()
    data = daemon.data_file().read_bytes()
    old, new = data.index(b"value 0500") // PAGE, data.rindex(b"value 0501") // PAGE
    # A branch's node starts with a page number, and ends with that page's first key.
    overwrite(daemon.data_file(), data.rindex(struct.pack("<IHHc", new, 0, 5, b"k")), struct.pack("<I", old))
    daemon.start()
    assert [dataset.get("k0500") for _ in range(3)] == [left] * 3
    assert (daemon.dataset("d")["damaged_at"] > 0, len(dataset)) == (True, 1000 - (left is None))


def test_records_between_two_lost_pages_are_saved_in_their_current_version(daemon, cache):
    dataset = cache.dataset("d")
    dataset.put_many((f"k{i:04}", f"value {i:04}" * 10) for i in range(1000))
    dataset["k0500"] = "new"
    del dataset["k0501"]
    daemon.stop()
    for needle in (b"value 0200", b"value 0800"):
        overwrite(
            daemon.data_file(), daemon.data_file().read_bytes().index(needle) // PAGE * PAGE, bytes(PAGE)
        )
    daemon.start().cli("verify", status=1)
    assert dataset.get_many(["k0499", "k0500", "k0501"]) == ["value 0499" * 10, "new", None]
    assert daemon.dataset("d")["lost"] < 80


def test_a_file_cut_in_half_keeps_the_first_half(daemon, cache):
    dataset = cache.dataset("d")
    for i in range(20):
        dataset[f"k{i:02}"] = np.full(40_000, i)
    daemon.stop()
    os.truncate(daemon.data_file(), daemon.data_file().stat().st_size // 2)
    assert daemon.start().dataset("d")["lost"] in (10, 11)
    assert all((dataset[f"k{i:02}"] == i).all() for i in range(9))


@pytest.mark.parametrize(("names", "left"), [(["variant"], 1), (["variant", "variant.spare"], None)])
def test_a_lost_description(daemon, cache, names, left):
    cache.dataset("d")["k"] = 1
    daemon.stop()
    for name in names:
        (daemon.data_file().parents[1] / name).write_text("x")
    dataset = phonocache.connect(daemon.start().socket).dataset("d")
    assert dataset.get("k") == left
    assert ("Unreadable: 1 dataset" in daemon.cli("status").stdout) == (left is None)
    dataset["again"] = 1


def test_a_dataset_that_cannot_be_loaded_is_counted_and_left_in_place(daemon, cache):
    cache.dataset("d")["k"] = 1
    daemon.stop()
    description = daemon.data_file().parents[1] / "variant"
    description.rename(description.with_name("kept"))
    description.mkdir()
    assert daemon.start().status()["unreadable"] == 1
    assert "1 dataset could not be read" in daemon.cli("verify", status=1).stderr
    description.rmdir()
    description.with_name("kept").rename(description)
    assert (daemon.restart().status()["unreadable"], cache.dataset("d")["k"]) == (0, 1)
