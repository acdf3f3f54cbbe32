"""A loader gives the rows of one finished build, or an error."""

import json
import shutil
import subprocess
import sys

import pytest

from staleness.studio import Refusal

TRAIN, VAL = ["t1", "t2", "t3", "t4", "t5"], ["v1", "v2"]
in_python = pytest.mark.parametrize("studio", ["python-node", "python-remote"], indirect=True)
on_one_node = pytest.mark.parametrize("studio", ["python-node"], indirect=True)


@pytest.fixture(autouse=True)
def manifests(studio):
    studio.corpus("train.csv", TRAIN)
    studio.corpus("val.csv", VAL)


def test_two_builds_keep_their_own_rows_even_with_prune(studio):
    studio.build("train.csv", prune=True)
    assert studio.build("val.csv", prune=True, tag="val")["pruned"] == 0
    assert studio.train(tag="train.csv") == studio.truth("train.csv")
    assert studio.train(tag="val") == studio.truth("val.csv")
    with pytest.raises(Refusal, match=r'AmbiguousError.*train\.csv" \(5 rows\), "val" \(2 rows\)'):
        studio.train()
    with pytest.raises(Refusal, match=r'MissingError.*no build with the tag "test"; its builds are'):
        studio.train(tag="test")
    assert studio.job("""
        whole, val = cache.dataset(NAME), cache.dataset(NAME, tag="val")
        values = [len(whole), len(epoch(loader_of(whole, keys=whole))), len(val), list(val), val["t1"]]
    """) == [7, 7, 2, VAL, studio.truth("train.csv")["t1"]]
    assert studio.cli("ls", studio.name, "--tag", "val", node=studio.reader).stdout.split() == VAL
    assert "build val: 2 rows, finished" in studio.cli("status", studio.name, node=studio.reader).stdout


@in_python
def test_each_call_of_a_script_is_a_build(studio):
    body = """
        import features
        rows = [{"key": key, "text": "Some words."} for key in %r]
        def build(part):
            return cache.build(NAME, part, features.mel, audio="raw/{key}.wav", prune=True, progress=False)
        built = [build(rows[:-2]), build(rows[-2:])]
        values = [[each.tag.rpartition("/")[2], each.pruned, sorted(epoch(loader_of(each.dataset)))] for each in built]
    """
    assert studio.job(body % (TRAIN + VAL), studio.builder) == [
        ["train.py:build#1", 0, TRAIN],
        ["train.py:build#2", 0, VAL],
    ]
    assert studio.job(body % (TRAIN[1:] + VAL), studio.builder)[0] == ["train.py:build#1", 1, TRAIN[1:]]
    assert sorted(studio.train(tag="train.py:build#2")) == VAL


def test_a_build_replaces_the_earlier_one_and_only_prune_drops_its_records(studio):
    studio.build("train.csv")
    studio.corpus("train.csv", TRAIN[:3])
    studio.build("train.csv")
    assert studio.train() == studio.truth("train.csv")
    assert studio.job("values = [len(cache.dataset(NAME)), 't5' in cache.dataset(NAME)]") == [3, True]
    assert studio.build("train.csv", prune=True)["pruned"] == 2
    assert studio.job("values = 't5' in cache.dataset(NAME)") is False


def test_a_flushed_build_leaves_the_list(studio):
    studio.build("train.csv")
    studio.build("val.csv")
    studio.cli("flush", studio.name, "--tag", "val.csv", *["--everywhere"] * bool(studio.remote))
    assert studio.train() == studio.truth("train.csv")
    assert studio.build("train.csv", prune=True)["pruned"] == 2


def test_the_last_build_serves_if_it_has_the_rows_of_all(studio):
    studio.corpus("trial.csv", TRAIN[:2])
    studio.build("trial.csv")
    studio.build("train.csv")
    assert studio.train() == studio.truth("train.csv")


def test_a_killed_build_is_an_error_until_it_is_finished(studio):
    studio.corpus("train.csv", TRAIN, t4="fatal")
    assert studio.kill_build("train.csv") is None
    studio.reader, reader = studio.builder, studio.reader
    with pytest.raises(Refusal, match=r"MissingError.*has not finished.*the build has 5 rows.*run "):
        studio.train()
    assert "incomplete" in studio.cli("status", studio.name).stdout
    studio.reader = reader
    with pytest.raises(Refusal, match="MissingError"):
        studio.train()
    studio.build("train.csv")
    assert studio.train() == studio.truth("train.csv")


def test_a_failed_build_is_an_error_unless_its_bad_rows_are_skipped(studio):
    studio.corpus("train.csv", TRAIN, t2="bad")
    with pytest.raises(Refusal, match="no such word"):
        studio.build("train.csv")
    with pytest.raises(Refusal, match=r"MissingError.*has failed on 1 of its 5 rows"):
        studio.train()
    studio.build("train.csv", skip_bad=True)
    assert sorted(studio.train()) == ["t1", "t3", "t4", "t5"]


def test_shards_are_one_build(studio):
    studio.corpus("train.csv", [f"k{n}" for n in range(12)])
    studio.build("train.csv", shard="0/2")
    with pytest.raises(Refusal, match=r"MissingError.*lacks 1 of its 2 shards.*of 12 rows"):
        studio.train()
    studio.builder = studio.reader
    studio.build("train.csv", shard="1/2")
    assert studio.train() == studio.truth("train.csv")
    studio.build("train.csv", shard="0/2")
    assert studio.train(tag="train.csv") == studio.truth("train.csv")


def test_a_finished_build_stays_finished_if_a_shard_of_it_runs_unchanged(studio):
    studio.build("train.csv")
    studio.build("train.csv", shard="1/2")
    assert studio.train() == studio.truth("train.csv")
    studio.corpus("train.csv", [*TRAIN, "t6"])
    studio.build("train.csv", shard="1/2")
    with pytest.raises(Refusal, match=r"MissingError.*lacks 1 of its 2 shards.*--shard 0/2"):
        studio.train()


@in_python
def test_a_call_that_builds_wholly_other_rows_says_so(studio):
    body = "cache.build(NAME, [{'key': %r, 'text': 'a'}], lambda text: text, progress=False)"
    said = []
    for key in ("t1", "t1", "v1"):
        studio.job(body % key)
        said.append("give each a tag=" in studio.said)
    assert said == [False, False, True]


def test_a_split_that_is_left_in_the_old_variant_is_not_passed_over(studio):
    studio.build("train.csv")
    studio.build("val.csv")
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    studio.build("val.csv")
    with pytest.raises(Refusal, match=r"AmbiguousError.*larger build .*train\.csv"):
        studio.train()
    studio.cli("flush", studio.name, "--old")
    assert len(studio.variants()) == 2
    studio.build("train.csv")
    assert studio.train(tag="train.csv") == studio.truth("train.csv")


def test_each_copy_of_a_project_finds_its_own_build(studio):
    studio.build("train.csv")
    first, truth = studio.root, studio.truth("train.csv")
    studio.root = shutil.copytree(first, first.with_name("copy"))
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    studio.build("train.csv")
    studio.root = first
    assert studio.train(tag="train.csv") == truth
    with pytest.raises(Refusal, match=r"StaleError.*(in this copy of the project|again)"):
        studio.train()


def test_a_moved_project_leaves_its_old_build_behind(studio):
    studio.build("train.csv")
    studio.root = studio.root.rename(studio.root.with_name("moved"))
    studio.corpus("train.csv", TRAIN[:3])
    assert studio.build("train.csv")["computed"] == 0
    assert studio.train() == studio.truth("train.csv")


@on_one_node
@pytest.mark.parametrize(
    "function",
    ["lambda path: open(path).read()", "lambda path, align: open(path).read(), files=['align', 'path']"],
)
def test_any_file_of_a_row_tells_another_corpus(studio, function):
    studio.corpus("train.csv", TRAIN, "denoised")
    body = f"""
        rows = [{{"key": key, "align": "val.csv", "path": f"%s/{{key}}.wav"}} for key in {TRAIN}]
        result = cache.build(NAME, rows, {function}, progress=False)
        values = [result.dataset.fingerprint, result.computed]
    """
    raw, denoised, again = (studio.job(body % folder) for folder in ("raw", "denoised", "raw"))
    assert (raw[0] != denoised[0], again) == (True, [raw[0], 0])


@pytest.mark.parametrize("studio", ["python-node", "command-node"], indirect=True)
def test_seeding_takes_all_shards(studio, other_daemon):
    studio.corpus("train.csv", [f"k{n}" for n in range(12)])
    for shard in range(2):
        studio.build("train.csv", shard=f"{shard}/2", output=f"{shard}.pack")
    done = studio.cli("run", "--seed", "0.pack", "--", "echo", "ran", node=other_daemon, status=1)
    assert (done.stdout, "missing shard 1/2" in done.stderr) == ("", True)
    studio.cli("run", "--seed", "0.pack", "1.pack", "--", "true", node=other_daemon)
    studio.reader = other_daemon
    assert studio.train(tag="train.csv") == studio.truth("train.csv")


def test_another_corpus_gets_a_variant_of_its_own(studio):
    studio.corpus("train.csv", TRAIN, "denoised")
    raw = studio.build("train.csv")["dataset"]
    denoised = studio.build("train.csv", "denoised")["dataset"]
    assert raw != denoised
    assert studio.train() == studio.truth("train.csv", "denoised")
    assert studio.job(f"values = dict(cache.dataset(NAME + '@{raw}'))") == studio.truth("train.csv")
    again = studio.build("train.csv")
    assert (again["dataset"], again["computed"], studio.train()) == (raw, 0, studio.truth("train.csv"))
    assert studio.build("train.csv", "denoised")["computed"] == 0


def test_a_moved_corpus_is_the_same_one(studio):
    first = studio.build("train.csv")["dataset"]
    (studio.root / "raw").rename(studio.root / "moved")
    again = studio.build("train.csv", "moved")
    assert (again["dataset"], again["computed"]) == (first, 0)


def test_a_key_of_another_build_is_not_taken_over(studio):
    studio.build("train.csv")
    studio.corpus("val.csv", ["t1", "v1"], t1="other words")
    with pytest.raises(Refusal, match='has the key "t1" from another row'):
        studio.build("val.csv")
    assert studio.train() == studio.truth("train.csv")


def test_a_file_that_two_builds_read_may_be_corrected(studio):
    studio.corpus("val.csv", ["t1", "v1"])
    studio.build("train.csv")
    studio.build("val.csv")
    studio.write("raw/t1.wav", "recorded again")
    assert studio.build("val.csv")["computed"] == 1
    assert studio.train(tag="train.csv") == studio.truth("train.csv")


def test_a_dataset_opens_by_the_settings_of_its_build(studio):
    studio.build("train.csv", settings={"gain": 2})
    studio.build("train.csv", settings={"gain": 3})
    assert studio.train({"gain": 2}, tag="train.csv") == studio.truth("train.csv", gain=2)
    assert studio.train({"gain": 3}) == studio.truth("train.csv", gain=3)
    with pytest.raises(Refusal, match="AmbiguousError"):
        studio.train()
    assert studio.job("""
        import pickle
        dataset = cache.dataset(NAME, {"gain": 2})
        values = [len(pickle.loads(pickle.dumps(dataset)))]
        dataset["put"] = 1
        values += [list(dataset), dataset.config, list(cache.dataset(NAME, {"gain": 2}))]
    """) == [5, ["put"], {"gain": 2}, ["put"]]
    assert studio.train({"gain": 2}, tag="train.csv") == studio.truth("train.csv", gain=2)


def test_a_name_means_the_build_that_was_started_last(studio):
    studio.build("train.csv")
    for old, new in ["23", "32"]:
        studio.edit("features.py", f"HOP = {old}", f"HOP = {new}")
        studio.build("train.csv")
        assert studio.train() == studio.truth("train.csv")


def test_a_dry_run_counts_and_says_why(studio):
    assert studio.build("train.csv", dry_run=True)["reasons"] == {"new": 5}
    studio.build("train.csv")
    studio.corpus("train.csv", [*TRAIN, "t6"], t1="other words")
    studio.write("raw/t2.wav", "recorded again")
    counts = studio.build("train.csv", dry_run=True)
    assert (counts["reasons"], counts["unchanged"]) == ({"new": 1, "changed_row": 2}, 3)
    assert studio.build("train.csv")["computed"] == 3
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    assert studio.build("train.csv", dry_run=True)["reasons"] == {"new_variant": 6}
    assert len(studio.variants()) == 1


@in_python
def test_a_dataset_serves_as_rows(studio):
    studio.build("val.csv")
    studio.build("train.csv")
    body = """
        rows = cache.dataset(NAME, tag="val.csv")
        result = cache.build(NAME + "/upper", rows, lambda value: value.upper(), progress=False)
        values = [result.computed, dict(result.dataset)]
    """
    read = "values = dict(cache.dataset(NAME + '/upper'))"
    assert studio.job(body, script="derive.py") == [
        2,
        {key: mel.upper() for key, mel in studio.truth("val.csv").items()},
    ]
    studio.write("raw/v1.wav", "recorded again")
    for job, script in [(read, "train.py"), (body, "derive.py")]:
        with pytest.raises(Refusal, match=r"StaleError.*v1\.wav"):
            studio.job(job, script=script)
    studio.build("val.csv")
    with pytest.raises(Refusal, match=r"StaleError.*has changed"):
        studio.job(read)
    assert studio.job(body, script="derive.py")[0] == 1
    studio.write("raw/t1.wav", "recorded again")
    studio.build("train.csv")
    assert studio.job(read)["v1"] == studio.truth("val.csv")["v1"].upper()


@in_python
def test_a_state_does_not_resume_on_another_variant(studio):
    studio.build("train.csv")
    state = studio.job("""
        loader = loader_of(cache.dataset(NAME))
        next(iter(loader))
        values = loader.state_dict()
    """)
    resume = (
        f"loader = loader_of(cache.dataset(NAME)); loader.load_state_dict({state}); values = epoch(loader)"
    )
    assert len(studio.job(resume)) in (2, 3)
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    studio.build("train.csv")
    with pytest.raises(
        Refusal, match=f"InvalidValueError.*read {state['variants']['mel']}, and this one reads"
    ):
        studio.job(resume)


@on_one_node
def test_verify_computes_a_scripts_rows_again(studio):
    studio.write(
        "script.py",
        "import os, phonocache, features\n"
        "def noisy(audio, text):\n"
        "    return features.mel(audio, text) + os.popen('cat suffix').read()\n"
        "cache = phonocache.connect()\n"
        f"cache.build({studio.name!r}, 'train.csv', noisy, audio='raw/{{key}}.wav')\n"
        "open('trained', 'a').write('x')\n",
    )
    studio.write("suffix", "a")
    subprocess.run(
        [sys.executable, "script.py"], cwd=studio.root, env=studio.environment(studio.builder), check=True
    )
    assert "3 rows computed again\n" in studio.cli("verify", studio.name, "--recompute", 3).stderr
    studio.write("suffix", "b")
    report = json.loads(studio.cli("verify", studio.name, "--recompute", 9, "--json", status=1).stdout)
    assert (sorted(report["differing"]), (studio.root / "trained").read_text()) == (TRAIN, "x")
    studio.write("raw/t1.wav", "recorded again")
    with pytest.raises(Refusal, match=f"run `cd {studio.root} && python script.py`"):
        studio.train()
