"""Crashes and damaged files."""

import os

import pytest

import phonocache
from faults import campaigns
from support.building import EXEC
from support.programs import flip_bit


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
    assert "2 records checked, 0 bad" in corpus.cli("verify").stderr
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
    with data.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(4096), file.read().index(b"value 0500") // 4096 * 4096)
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
    dataset["k"] = 1
    assert dataset["k"] == dataset["k"] == 1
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


def test_an_older_meta_page_with_a_raised_id_revives_no_old_value(daemon, cache):
    dataset = cache.dataset("d")
    dataset["k"] = "old"
    dataset["k"] = "new"
    daemon.stop()
    with daemon.data_file().open("r+b") as file:
        at = os.sysconf("SC_PAGESIZE") + 144  # the first commit's id, in the second meta page
        assert os.pread(file.fileno(), 1, at) == b"\1"
        os.pwrite(file.fileno(), b"\3", at)
    assert (daemon.start().dataset("d")["lost"], dataset.get("k")) == (1, None)


@pytest.mark.parametrize(("names", "left"), [(["variant"], 1), (["variant", "variant.spare"], None)])
def test_a_lost_description(daemon, cache, names, left):
    cache.dataset("d")["k"] = 1
    daemon.stop()
    for name in names:
        (daemon.data_file().parents[1] / name).write_text("x")
    dataset = phonocache.connect(daemon.start().socket).dataset("d")
    assert dataset.get("k") == left
    dataset["again"] = 1
