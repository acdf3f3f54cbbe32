"""What `build` does with rows: counting, skipping, dropping and resuming."""

import json
import os
import pty
import re
import subprocess

import pytest

from support.building import EXEC, PYTHON
from support.programs import PROGRAMS, ROOT, wait_until

EXPECTED = json.loads((ROOT / "tests/inputs/expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_manifests_as_people_write_them(corpus, name):
    case = EXPECTED[name]
    summary = corpus.build(*EXEC, manifest=ROOT / "tests/inputs" / name, status=case["exit"])
    assert corpus.texts() == case["records"]
    assert [part for part in case.get("stderr_names", []) if part not in summary["stderr"]] == []


@pytest.mark.parametrize("producer", [PYTHON, EXEC], ids=["python", "exec"])
def test_only_missing_and_stale_rows_are_computed_and_equal_inputs_once(corpus, producer):
    rows = {"a": "one", "b": "two", "c": "one"}
    corpus.write("m.csv", "key|text\na|one\nb|two\nc|one\nb|two\n")
    assert (corpus.build(*producer)["repeated"], corpus.calls(), corpus.texts()) == (1, ["one", "two"], rows)
    assert (corpus.build(*producer)["unchanged"], corpus.calls()) == (3, [])
    corpus.manifest(rows := {**rows, "b": "edited", "d": "new"})
    assert (corpus.build(*producer)["stored"], corpus.calls(), corpus.texts()) == (2, ["edited", "new"], rows)
    assert list(corpus.cache.dataset("d").get_or_compute("d", lambda: 1 / 0, source="new")) == list(b"new")


def test_a_row_that_turns_bad_loses_its_record_and_status_says_so(corpus):
    corpus.manifest({"a": "one", "b": "two", "c": "three", "d": "four"})
    corpus.build(*PYTHON)
    assert corpus.daemon.dataset("d")["build"]["complete"]
    corpus.write("m.csv", "a|one\nb|nothing\nc|\nd|four\nd|other\n")
    stderr = corpus.build(*PYTHON, status=1)["stderr"]
    for line in (
        "m.csv:2: b: value is an empty list",
        "m.csv:3: c: ",
        "m.csv:4: d: m.csv:5",
        "m.csv:5: d: m.csv:4",
    ):
        assert line in stderr
    assert (corpus.texts(), "incomplete" in corpus.cli("status").stdout) == ({"a": "one"}, True)
    assert corpus.build(*PYTHON, "--skip-bad")["rejected"] == 4
    assert corpus.daemon.restart().dataset("d")["build"]["complete"]
    corpus.cli("flush", "d", "a")
    assert not corpus.daemon.dataset("d")["build"]["complete"]


def test_check_changes_nothing_and_prune_drops_what_left(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    assert corpus.build(*PYTHON, "--check")["stored"] == 2
    assert corpus.daemon.status()["datasets"] == []
    corpus.build(*PYTHON)
    corpus.manifest({"a": "raise", "c": "three"})
    assert corpus.build(*PYTHON, "--check", "--prune", status=1)["pruned"] == 1
    assert corpus.texts() == {"a": "one", "b": "two"}
    corpus.manifest({"c": "three"})
    corpus.build(*PYTHON)
    assert (corpus.texts(), corpus.daemon.dataset("d")["records"]) == ({"c": "three"}, 3)
    corpus.write("empty.csv", "\n")
    corpus.build(*PYTHON, "--prune", manifest="empty.csv", status=1)
    assert (corpus.build(*PYTHON, "--prune")["pruned"], corpus.texts()) == (2, {"c": "three"})


def test_a_mistyped_audio_path_does_not_empty_the_dataset(corpus):
    corpus.manifest({"a": "one"})
    corpus.write("user.py", "def read(audio): return [1]")
    corpus.write("a.wav", "take 1")
    corpus.build("--python", "user:read", "--audio", "{key}.wav")
    stderr = corpus.build("--python", "user:read", "--audio", "{key}.wva", status=1)["stderr"]
    assert (corpus.records(), "every row is bad" in stderr) == ({"a": [1]}, True)


def test_several_manifests_and_stdin(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    stderr = corpus.build("-", *EXEC, input="b\tother\nc\tthree\n", status=1)["stderr"]
    assert "stdin:1: b: m.csv:2" in stderr
    assert corpus.texts() == {"a": "one", "c": "three"}


def test_a_killed_build_resumes(corpus):
    corpus.manifest(rows := {f"k{i}": f"row {i}" for i in range(100)})
    corpus.write("stop at row 50", "")
    with corpus.start("build", "d", "m.csv", *PYTHON) as process:
        wait_until(
            lambda: (
                [(d["records"], bool(d["build"])) for d in corpus.daemon.status()["datasets"]] == [(50, True)]
            )
        )
        process.kill()
    assert not corpus.daemon.dataset("d")["build"]["complete"]
    (corpus.root / "stop at row 50").unlink()
    assert (corpus.build(*PYTHON)["computed"], corpus.texts()) == (50, rows)


def test_a_terminal_gets_a_bar_and_no_control_characters(corpus):
    corpus.write("m.csv", "a|one\nevil\x1b[2J|raise\nb|two\n")
    corpus.write("stop at two", "")
    corpus.environment["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    shown = b""
    with corpus.start("build", "d", "m.csv", *PYTHON, stderr=theirs):
        while not re.search(rb"computing \[#+ +\] 2/3, [\d.]+/s, [\d.]+ s left, \d B", shown):
            shown += os.read(ours, 4096)
        (corpus.root / "stop at two").unlink()
    os.close(ours)
    os.close(theirs)
    assert b"evil\\x1b[2J" in shown


@pytest.mark.slow
def test_ljspeech(corpus, ljspeech):
    def build(name, *options):
        return json.loads(corpus.cli("build", name, ljspeech, "--espeak", "en-us", "--json", *options).stdout)

    def records(name):
        return {key: ids.tobytes() for key, ids in corpus.cache.dataset(name).items()}

    assert build("one", "-j", "1")["stored"] == 13_100
    with corpus.start("build", "two", ljspeech, "--espeak", "en-us", "-j", "2") as process:
        wait_until(lambda: len(corpus.cache.dataset("two")) > 1000)
        process.kill()
    assert build("two", "-j", "2")["unchanged"] > 1000
    assert records("one") == records("two")
    assert build("two")["computed"] == 0
    ljspeech.write_text(ljspeech.read_text().replace("comparatively modern", "comparatively ancient"))
    assert build("two")["computed"] == 1


@pytest.mark.slow
@pytest.mark.long
def test_a_million_rows_fit_in_200_mb(corpus):
    with (corpus.root / "m.csv").open("w") as manifest:
        manifest.writelines(
            f"speaker{i % 900}/utterance{i:07}.wav|{'some words ' * 8}{i}\n" for i in range(10**6)
        )
    # A child starts with its parent's peak, so it gets a limit instead of being measured.
    # One on the address space would count the 64 MiB that glibc reserves for a thread's heap.
    words = ["prlimit", "--data=200000000", PROGRAMS / "phonocache", "--socket", corpus.daemon.socket]
    subprocess.run([*words, "build", "d", "m.csv", "--exec", "cut -c 89-"], cwd=corpus.root, check=True)
    dataset = corpus.cache.dataset("d")
    assert (len(dataset), dataset["speaker99/utterance0999999.wav"].tolist()) == (10**6, [999_999])
