"""Only a command that says so drops a record."""

import shutil

import pytest

import phonocache
from staleness.studio import Refusal

KEYS = ["a", "b", "c", "d"]
on_one_node = pytest.mark.parametrize("studio", ["python-node", "command-node"], indirect=True)


@pytest.fixture(autouse=True)
def manifest(studio):
    studio.corpus("train.csv", KEYS)


def fingerprints(studio):
    return {each["fingerprint"] for each in studio.variants()}


def build_with_hop(studio, hop, build=None, **options):
    studio.write(
        "features.py", (studio.root / "features.py").read_text().replace("HOP = ", f"HOP = {hop} # ")
    )
    return (build or studio.build)("train.csv", **options)


def test_audio_may_be_deleted_once_it_is_built(studio):
    studio.build("train.csv")
    truth = studio.truth("train.csv")
    shutil.rmtree(studio.root / "raw")
    studio.corpus("new.csv", ["e"])
    studio.write("train.csv", (studio.root / "train.csv").read_text() + "e|Some words.\n")
    studio.builder = studio.reader
    for computed in (1, 0):
        counts = studio.build("train.csv", prune=True)
        assert (counts["computed"], counts["unchanged"], counts["pruned"]) == (computed, 5 - computed, 0)
    assert studio.train() == truth | studio.truth("new.csv")


def test_a_changed_row_without_its_file_is_bad_but_keeps_its_record(studio):
    studio.build("train.csv")
    truth = studio.truth("train.csv")
    (studio.root / "raw/b.wav").unlink()
    studio.edit("train.csv", "b|Some words.", "b|other")
    with pytest.raises(Refusal, match=r"b\.wav.*No such file"):
        studio.build("train.csv")
    studio.edit("train.csv", "b|other", "b|Some words.")
    assert studio.build("train.csv")["computed"] == 0
    assert studio.train() == truth


@pytest.mark.parametrize("studio", ["python-node", "python-remote"], indirect=True)
def test_a_row_that_fails_for_a_file_that_it_opens_keeps_its_record(studio):
    body = """
        result = cache.build(NAME, "train.csv", lambda key, text: open(f"raw/{key}.wav").read() + text, skip_bad=True)
        values = [list(result.rejected), "b" in result.dataset]
    """
    studio.job(body)
    (studio.root / "raw/b.wav").unlink()
    studio.edit("train.csv", "b|Some", "b|Other")
    assert studio.job(body) == [["b"], True]


def test_a_trial_leaves_the_teams_records(studio):
    studio.build("train.csv")
    studio.corpus("trial.csv", KEYS[:2])
    studio.builder = studio.reader
    assert studio.build("trial.csv", prune=True)["pruned"] == 0
    assert studio.train(tag="train.csv") == studio.truth("train.csv")


@on_one_node
def test_flush_old_keeps_the_last_finished_build_of_each_setting(studio):
    old = studio.build("train.csv")["dataset"]
    other = studio.build("train.csv", settings={"gain": 2})["dataset"]
    fresh = build_with_hop(studio, 3)["dataset"]
    studio.job(f"dict(cache.dataset(NAME + '@{old}'))")
    studio.corpus("train.csv", KEYS, d="fatal")
    assert build_with_hop(studio, 4, studio.kill_build) is None
    studio.cli("flush", studio.name, "--old")
    assert fingerprints(studio) & {old, other, fresh} == {other, fresh}


@on_one_node
def test_flush_old_keeps_what_is_open_put_or_imported(studio, other_daemon):
    studio.builder = other_daemon
    imported = studio.build("train.csv")["dataset"]
    studio.cli("export", studio.name, "a.pack")
    studio.builder = studio.reader
    studio.cli("import", studio.name, "a.pack")
    cache = phonocache.connect(studio.builder.socket)
    loader = phonocache.Loader(
        {"mel": cache.dataset(f"{studio.name}@{build_with_hop(studio, 3)['dataset']}")}, batch_size=4
    )
    assert len(list(loader)) == 1
    studio.job("cache.dataset(NAME, {'by': 'hand'})['k'] = 1")
    build_with_hop(studio, 4)
    before = fingerprints(studio)
    studio.cli("flush", studio.name, "--old")
    assert (fingerprints(studio), len(before), imported in before) == (before, 4, True)


@pytest.mark.parametrize("studio", ["command-node", "command-remote"], indirect=True)
def test_rebuild_keeps_what_was_put_and_the_other_builds(studio):
    studio.corpus("val.csv", ["v"])
    studio.build("val.csv", tag="val")
    studio.build("train.csv")
    studio.job("cache.dataset(NAME, cache.dataset(NAME).config)['put'] = 'by hand'", studio.builder)
    studio.write("raw/v.wav", "recorded again")
    studio.cli("rebuild", studio.name)
    assert studio.train(tag="train.csv") == studio.truth("train.csv")
    assert studio.train(tag="val") == studio.truth("val.csv")
    assert studio.job("values = cache.dataset(NAME)['put']") == "by hand"
