"""Build, make one change, build again: the values are current, and nothing is computed without a cause."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import phonocache
from support.building import PYTHON
from support.programs import PROGRAMS, wait_until

ROWS = {f"k{number:02}": str(number) for number in range(1, 41)}
# Multiplies each number by that in the file `m`, or else by 1, and logs it to the file `to`.
SCRIPT = """BEGIN { factor = 1; if (m) getline factor < m }
{ print $1 * factor; print $1 >> (to ? to : "calls") }
"""
DOUBLING = SCRIPT.replace("* factor", "* factor * 2")
FILES = {
    "s.awk": SCRIPT,
    "model": "1",
    "my model": "1",
    "ckpt/deep/weights": "1",
    "sub/s.awk": SCRIPT.replace('"calls"', '"../calls"'),
    "bin/tool": "#!/bin/sh\nawk -f s.awk",
    "hidden.sh": "awk -v m=model -f s.awk",
    "folder.sh": "awk -v m=ckpt/deep/weights -f s.awk",
    "flag.sh": 'awk -v "m=${1#*=}" -f s.awk',
    "mod.py": "import os; os.system('awk -f s.awk')",
    "old.log": "earlier\n",
}
PLAIN = "awk -f s.awk"
WITH_MODEL = "awk -v m=model -f s.awk"
TOOL = {"bin/tool": FILES["bin/tool"] + " -v m=two", "two": "2"}

# The words after --exec, the files that are then written, and the one that the notice names.
MATTERS = {
    "script": ([PLAIN], {"s.awk": DOUBLING}, "s.awk"),
    "script behind a short flag": (["awk -fs.awk"], {"s.awk": DOUBLING}, "s.awk"),
    "script in a pipeline": (["cat|awk -f ./s.awk|cat"], {"s.awk": DOUBLING}, "s.awk"),
    "script in an inner shell": ([f"sh -c '{PLAIN}'"], {"s.awk": DOUBLING}, "s.awk"),
    "script after cd": ([f"cd sub && {PLAIN}"], {"sub/s.awk": DOUBLING}, "sub/s.awk"),
    "script by a variable": (['awk -f "$PWD/s.awk"'], {"s.awk": DOUBLING}, "s.awk"),
    "script by a pattern": (["awk -f s.a*"], {"s.awk": DOUBLING}, "s.awk"),
    "module": (
        [f"{sys.executable} -S -m mod"],
        {"mod.py": FILES["mod.py"].replace("awk -f", "awk -v m=two -f"), "two": "2"},
        "mod.py",
    ),
    "model": ([WITH_MODEL], {"model": "2"}, "model"),
    "model in a flag": (["sh flag.sh --model=model"], {"model": "2"}, "model"),
    "model with a space": (["sh flag.sh --model='my model'"], {"my model": "2"}, "my model"),
    "model beside a log": ([f"tee -a log | {WITH_MODEL}"], {"model": "2"}, "model"),
    "model folder": (["sh folder.sh ckpt/"], {"ckpt/deep/weights": "2"}, "ckpt"),
    "model that the command fetched": (
        [f"sh -c 'test -e got || cp model got'; {PLAIN} -v m=got"],
        {"got": "2"},
        "got",
    ),
    "program by its path": (["bin/tool"], TOOL, "bin/tool"),
    "program on the PATH": (["tool"], TOOL, "tool"),
    "program behind a wrapper": (["A=1 nice -n 1 tool"], TOOL, "tool"),
    "declared file": (["sh hidden.sh", "--depends", "model", "--depends", "s.awk"], {"model": "2"}, "model"),
    "declared folder": (["sh folder.sh", "--depends", "ckpt"], {"ckpt/deep/weights": "2"}, "ckpt"),
}

# The same, where None removes a file.
HARMLESS = {
    "nothing": ([WITH_MODEL], {}),
    "the same contents": ([WITH_MODEL], {"s.awk": SCRIPT, "model": "1"}),
    "another file": ([WITH_MODEL], {"notes": "2"}),
    "appended log": ([f"echo run >> old.log; {PLAIN} 2>errors"], {"errors": "x"}),
    "tee": ([f"tee -a old.log new.log | {PLAIN}"], {"new.log": "x"}),
    "new log as an argument": ([f"{PLAIN} -v to=new.log"], {}),
    "old log as an argument": ([f"{PLAIN} -v to=old.log"], {}),
    "emptied log": ([f"{PLAIN} -v to=old.log"], {"old.log": ""}),
    "removed log": ([f"{PLAIN} -v to=old.log"], {"old.log": None}),
    "removed model": ([WITH_MODEL], {"model": None}),
    "bytecode in a folder": ([PLAIN, "--depends", "ckpt"], {"ckpt/__pycache__/a.pyc": "x"}),
}


def change(corpus, files):
    for name, text in files.items():
        path = corpus.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)


@pytest.fixture
def project(corpus):
    change(corpus, FILES)
    (corpus.root / "bin/tool").chmod(0o755)
    corpus.environment["PATH"] = f"bin:{corpus.environment['PATH']}"
    corpus.write("m.csv", "key|text\n" + "".join(f"{key}|{text}\n" for key, text in ROWS.items()))
    return corpus


def values(corpus, summary):
    dataset = corpus.cache.dataset(f"d@{summary['fingerprint']}")
    return {key: list(map(int, value)) for key, value in dataset.items()}


def scaled(factor):
    return {key: [int(text) * factor] for key, text in ROWS.items()}


def logs(corpus):
    return {path.name: path.read_text() for path in [*corpus.root.glob("*.log"), *corpus.root.glob("calls")]}


@pytest.mark.parametrize(("words", "files", "named"), MATTERS.values(), ids=MATTERS)
def test_a_change_that_matters_gives_new_values(project, words, files, named):
    first = project.build("--exec", *words)
    change(project, files)
    second = project.build("--exec", *words)
    assert (values(project, first), values(project, second)) == (scaled(1), scaled(2))
    assert f"{named} has changed" in second["stderr"]
    project.calls()
    assert (project.build("--exec", *words)["unchanged"], project.calls()) == (len(ROWS), [])


@pytest.mark.parametrize(("words", "files"), HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_change_computes_nothing(project, words, files):
    first = project.build("--exec", *words)
    change(project, files)
    before = logs(project)
    for _ in range(2):
        second = project.build("--exec", *words)
        assert (second["fingerprint"], second["unchanged"]) == (first["fingerprint"], len(ROWS))
    assert logs(project) == before


@pytest.mark.parametrize("command", [WITH_MODEL, "awk -f {0}/s.awk -v m={0}/model"])
def test_moving_the_project_computes_nothing(project, command):
    for place in ("first", "second", "third"):
        project.root = project.root.rename(project.root.with_name(place))
        project.build("--exec", command.format(project.root), "--depends", project.root / "ckpt")
        assert len(project.calls()) == (len(ROWS) if place == "first" else 0)


def test_undoing_an_edit_finds_the_old_records(project):
    for script, computed in ((SCRIPT, 40), (DOUBLING, 40), (SCRIPT, 0)):
        project.write("s.awk", script)
        assert project.build("--exec", PLAIN)["computed"] == computed


def test_a_command_that_names_no_file_keeps_its_config(project):
    project.build("--exec", "/bin/cat | tee log 2>/dev/null")
    assert set(project.daemon.dataset("d")["config"]) == {"producer", "command"}


def test_an_edit_during_the_build_leaves_no_mixed_records(project):
    project.write("slow.sh", f"touch started; until test -e go; do sleep 0.01; done; {WITH_MODEL}")
    with project.start("build", "d", "m.csv", "--exec", "sh slow.sh model", stderr=subprocess.PIPE) as build:
        wait_until((project.root / "started").exists)
        change(project, {"model": "2", "go": ""})
        assert b'"model" was edited during the build' in build.communicate()[1]
    project.write("model", "1")
    assert values(project, project.build("--exec", "sh slow.sh model")) == scaled(1)


def test_declared_files_count_for_a_function_and_stay_in_the_recipe(project):
    project.build(*PYTHON, "--depends", "factor")
    project.write("factor", "2")
    rebuilt = json.loads(project.cli("rebuild", "d", "--json").stdout)
    assert "factor" in project.cache.dataset(f"d@{rebuilt['fingerprint']}").config["uses"]
    again = project.build(*PYTHON, "--depends", "factor")
    assert (again["fingerprint"], again["computed"]) == (rebuilt["fingerprint"], 0)
    assert '"typo"' in project.build(*PYTHON, "--depends", "typo", status=1)["stderr"]


def test_a_rebuild_replaces_in_place_and_its_pack_names_the_files_that_it_used(project, start_daemon):
    first = project.build("--exec", WITH_MODEL)["fingerprint"]
    project.write("model", "2")
    project.cli("rebuild", "d")
    assert (project.daemon.dataset("d")["fingerprint"], project.records()) == (first, scaled(2))
    assert project.build("--exec", WITH_MODEL)["computed"] == 0
    project.cli("export", "d", "d.pack")
    project.write("model", "1")
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)

    project.daemon = start_daemon()
    project.cache = phonocache.connect(project.daemon.socket)
    project.cli("import", "d", "d.pack")
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)
    project.write("model", "2")
    assert project.build("--exec", WITH_MODEL)["computed"] == 0


def store_as_released(corpus, command, factor=1):
    """As release 0.1.0 left it: only the command's text is in the config, and the note has no `uses`."""
    dataset = corpus.cache.dataset("d", {"producer": "exec", "command": command})
    for key, text in ROWS.items():
        dataset.put(key, np.array([int(text) * factor]), source=text)
    return dataset.fingerprint


def test_a_released_variant_is_adopted_after_one_spot_check(project):
    released = store_as_released(project, WITH_MODEL)
    for calls in (8, 0):
        built = project.build("--exec", WITH_MODEL)
        assert (built["fingerprint"], built["unchanged"], len(project.calls())) == (released, 40, calls)
        project.daemon.restart()
    project.cli("rebuild", "d")
    project.calls()
    project.build("--exec", WITH_MODEL)
    assert (project.records(), project.calls()) == (scaled(1), [])
    # No spot check would see this edit.
    project.write("s.awk", SCRIPT.replace("$1 * factor", "($1 == 2 ? 0 : $1)"))
    edited = project.build("--exec", WITH_MODEL)
    assert (values(project, edited)["k02"], "s.awk has changed" in edited["stderr"]) == ([0], True)
    assert values(project, built) == scaled(1)


def test_a_released_variant_that_is_stale_is_left_alone(project):
    released = store_as_released(project, WITH_MODEL, factor=3)
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)
    assert values(project, {"fingerprint": released}) == scaled(3)


def test_records_that_join_an_adopted_variant_are_checked(project):
    store_as_released(project, WITH_MODEL)
    project.build("--exec", WITH_MODEL)
    store_as_released(project, WITH_MODEL, factor=3)
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)


@pytest.mark.parametrize("adopted", [False, True])
def test_shards_from_two_scripts_do_not_join(project, start_daemon, adopted):
    for index, factor in enumerate((1, 2)):
        project.write("model", str(factor))
        if adopted:
            store_as_released(project, WITH_MODEL, factor)
        project.build("--exec", WITH_MODEL, "--shard", f"{index}/2", "-o", f"{index}.pack")
        project.cli("flush", "d")
    other = start_daemon()
    other.cli("import", "d", "0.pack", "1.pack", cwd=project.root, status=None)
    assert all(each["records"] < len(ROWS) for each in other.status()["datasets"])


def test_other_espeak_dictionaries_give_new_values(corpus, scratch):
    usual = next(Path("/usr").glob("lib/*/espeak-ng-data"), None)
    if not usual or not (PROGRAMS / "phonocache-espeak").exists():
        pytest.skip("needs espeak-ng")
    corpus.manifest({"a": "The weather is fine."})
    first = corpus.build("--espeak", "en-us")
    data = shutil.copytree(usual, scratch / "own/espeak-ng-data")
    own = {**corpus.environment, "ESPEAK_DATA_PATH": str(data.parent)}
    assert corpus.build("--espeak", "en-us", env=own)["unchanged"] == 1
    shutil.copy(data / "de_dict", data / "en_dict")
    second = corpus.build("--espeak", "en-us", env=own)
    assert values(corpus, second) != values(corpus, first)
    assert "espeak-ng-data has changed" in second["stderr"]
    assert corpus.build("--espeak", "en-us")["fingerprint"] == first["fingerprint"]
    for each in (first, second):
        corpus.cli("verify", f"d@{each['fingerprint']}", "--recompute", "1")


def test_a_check_on_request_finds_what_nothing_names(project):
    project.build("--exec", "sh hidden.sh")
    project.calls()
    checking = {**project.environment, "PHONOCACHE_CHECK": "3"}
    project.build("--exec", "sh hidden.sh", env=checking)
    assert len(project.calls()) == 3
    project.write("model", "2")
    said = project.build("--exec", "sh hidden.sh", env=checking, status=1)["stderr"]
    assert ("3 of 3" in said, "--depends" in said, project.records()) == (True, True, scaled(1))
    project.build("--exec", "sh hidden.sh", env={**checking, "PHONOCACHE_CHECK": "some"}, status=2)


def test_verify_computes_rows_again_and_changes_nothing(project):
    project.build("--exec", WITH_MODEL)
    project.calls()
    project.cli("verify", "d", "--recompute", "4", cwd="/")
    assert project.calls() == ["6", "16", "26", "36"]
    project.write("s.awk", SCRIPT.replace("$1 * factor", "($1 == 2 ? 0 : $1)"))
    before = project.daemon.dataset("d")["build"]
    done = project.cli("verify", "d", "--recompute", "1000", status=1)
    assert [line.split(": ")[1] for line in done.stdout.splitlines()] == ["k02"]
    done = project.cli("verify", "d", "--recompute", "1000", "--json", status=1)
    assert (json.loads(done.stdout)["recomputed"], json.loads(done.stdout)["differing"]) == (40, ["k02"])
    assert (project.records(), project.daemon.dataset("d")["build"]) == (scaled(1), before)


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("np.float32([1, 0, np.nan])", "np.float32([1, 5e-5, np.nan])", 0),
        ("np.float32([1, 0])", "np.float32([1, 3e-4])", 1),
        ("np.float32([1, 0])", "np.float32([1, np.nan])", 1),
        ("np.float32([1, 0])", "np.float32([[1, 0]])", 1),
        ("np.int64([10**9])", "np.int64([10**9 + 1])", 1),
        ("{'a': [1.0, 1e-9], 'b': 'x'}", "{'b': 'x', 'a': [1.0, 2e-9]}", 0),
        ("{'a': 1.0, 'b': 'x'}", "{'a': 1.0, 'b': 'y'}", 1),
        ("1", "1 / 0", 1),
        ("np.float32([[9e3, 0.1]] * 99)", "np.float32([[9e3, 0.101]] * 99)", 1),
        ("np.float32([[9e3, 0.1]] * 99).T", "np.float32([[9e3, 0.101]] * 99).T", 1),
        ("np.complex64([[[9e3], [0.1j]]] * 99)", "np.complex64([[[9e3], [0.101j]]] * 99)", 1),
        ("np.float32([[1, 1e-5]] * 99)", "np.float32([[1, 2e-5]] * 99)", 1),
        ("np.float32([[1, 1e-7]] * 99)", "np.float32([[1.00005, 4e-7]] * 99)", 0),
        ("np.float32([9e3, 0.1])", "np.float32([9e3, 0.101])", 1),
        ("[9e3, [0.1]]", "[9e3, [0.101]]", 1),
        ("[9e3, [0.1]]", "[9000.5, [0.10001]]", 0),
    ],
)
def test_verify_compares_floats_by_distance_and_the_rest_exactly(corpus, first, second, status):
    corpus.manifest({"a": "one"})
    corpus.write("user.py", "import numpy as np\ndef f(text): return eval(open('value').read(), {'np': np})")
    corpus.write("value", first)
    corpus.build("--python", "user:f", "--allow-nonfinite")
    corpus.write("value", second)
    done = corpus.cli("verify", "d", "--recompute", "1", status=status)
    assert done.stdout.startswith("d: a: ") == bool(status)


def test_verify_says_which_rows_it_could_not_compare(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    corpus.write("user.py", "def f(text): return text")
    corpus.build("--python", "user:f")
    assert "not compared" not in corpus.cli("verify", "d", "--recompute", "9").stderr
    corpus.manifest({"a": "one", "b": "edited"})
    assert "1 row was not compared" in corpus.cli("verify", "d", "--recompute", "9").stderr


def test_verify_says_what_it_cannot_compute_again(corpus):
    corpus.cache.dataset("d")["k"] = 1
    assert "PHONOCACHE_CHECK=5" in corpus.cli("verify", "d", "--recompute", "5", status=1).stderr
    for words in (["--recompute", "5"], ["d", "--recompute", "0"], ["d", "--recompute", "5", "--repair"]):
        corpus.cli("verify", *words, status=2)
