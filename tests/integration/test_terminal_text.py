"""What `status`, last lines and errors say to people."""

import re

import pytest

from phonocache import InvalidValueError
from support.programs import run


@pytest.fixture
def build(daemon, scratch):
    """Gives the variant's short address, and the rest of the last line."""
    (scratch / "train.csv").write_text("a|1 2\nb|3 4\nc|5 6\n")
    (scratch / "val.csv").write_text("v|7 8\n")
    (scratch / "encode.sh").write_text("cat")

    def run_build(manifest, command="sh encode.sh"):
        words = ["d", manifest, "--columns", "key,text", "--layout", "table", "--exec", command]
        return daemon.cli("build", *words, cwd=scratch).stdout.strip().split(": ")

    return run_build


def marks(daemon, *words):
    lines = daemon.cli("status", *words).stdout.splitlines()[3:]
    return dict(line.split()[:2] for line in lines if not line.startswith(" "))


def test_status_marks_the_variant_that_each_set_of_settings_means(daemon, scratch, build):
    first, _ = build("train.csv")
    (scratch / "encode.sh").write_text("cat -")
    second, _ = build("train.csv")
    other, _ = build("train.csv", "cat")
    assert marks(daemon) == {first: "old", second: "current", other: "current"}
    assert marks(daemon, first) == {first: "old"}
    assert daemon.cli("status", first).stdout.endswith("train.csv: 3 rows, stale\n")
    (scratch / "encode.sh").write_text("cat")
    build("train.csv")
    assert marks(daemon) == {first: "current", second: "old", other: "current"}


def test_without_builds_the_variant_that_was_used_last_is_current(daemon, cache):
    for hop in (256, 512):
        cache.dataset("d", {"hop": hop}).get_or_compute("k", lambda: 1)
    for status in (cache.status(), daemon.status()):
        assert {entry["config"]["hop"]: entry["current"] for entry in status["datasets"]} == {
            256: False,
            512: True,
        }


def test_a_variant_that_a_tag_still_leads_to_is_current(cache):
    def build(tag, function):
        cache.build("d", [{"id": tag, "n": 1}], function, tag=tag)
        return sorted(entry["current"] for entry in cache.status()["datasets"])

    assert build("train", lambda n: n) == [True]
    assert build("dev", lambda n: n + 1) == [True, True]
    assert build("train", lambda n: n + 1) == [False, True]


def test_status_lists_builds_under_their_variant(daemon, cache, scratch, build):
    build("train.csv")
    build("val.csv")
    cache.dataset("d").get_many(["a", "b"])
    cache.dataset("e")["k"] = 1
    status = cache.status()
    (scratch / "val.csv").write_text("w|9 10 11\n")
    first, _, heading, row, train, val, following = daemon.cli("status").stdout.splitlines()
    assert first == f"phonocache {status['version']}, cache in {status['dir']}"
    assert ("DIRECT" in heading, "%" in row, following[:2]) == (False, False, "e@")
    assert train == f"  build {scratch}/train.csv: 3 rows, finished"
    assert val.startswith(f"  build {scratch}/val.csv: 1 row, stale: ")
    assert "is stale" not in val


def test_last_lines_leave_out_their_zeros(daemon, scratch, build):
    assert build("train.csv")[1] == "3 rows = 3 stored"
    assert build("train.csv")[1] == "3 rows = 3 unchanged"
    (scratch / "train.csv").write_text("a|1 2\nb|9\nc|9\n")
    assert build("train.csv")[1] == "3 rows = 2 stored + 1 unchanged; 1 computed"
    daemon.cli("export", "d", scratch / "d.pack")
    assert daemon.cli("import", "d", scratch / "d.pack").stdout.endswith(": 3 unchanged\n")
    assert daemon.cli("verify").stderr.endswith(": 3 records checked\n")
    assert daemon.cli("flush", "d", "--old", "--dry-run").stderr.endswith("would drop nothing\n")
    assert daemon.cli("gc", "--remote", scratch / "remote").stdout == "deleted nothing\n"


@pytest.mark.parametrize("words", [["push", "d"], ["pull", "d"], ["gc"]])
def test_an_unreadable_remote_is_named_once(daemon, cache, scratch, words):
    cache.dataset("d")["k"] = 1
    (scratch / "file").touch()
    said = daemon.cli(*words, "--remote", scratch / "file", status=1).stderr
    assert (said.count(str(scratch)), said.count("Not a directory")) == (1, 1)


def test_a_directory_that_cannot_be_made_is_named_once(scratch):
    (scratch / "file").touch()
    said = run("phonocache", "--dir", scratch / "file/cache", "status", status=3).stderr
    assert (said.count(str(scratch)), len(re.findall("phonocached?: ", said))) == (1, 1)


def test_bad_rows_with_one_cause_share_a_line(cache):
    rows = [{"key": f"k{i}", "text": str(i)} for i in range(13)]
    with pytest.raises(InvalidValueError) as raised:
        cache.build("d", rows, lambda text: {}[text] if text == "12" else 1 // 0)
    _, many, one = str(raised.value).splitlines()
    assert re.match(r"  k0, k1, .*, k9 and 2 more: ZeroDivisionError", many)
    assert (one.startswith("  k12: KeyError"), len(raised.value.rejected)) == (True, 13)
