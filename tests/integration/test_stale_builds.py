"""Build, make one change, build again: the values are current, and nothing is computed without a cause."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import phonocache
from support import wire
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
    "enc.py": "import sys, helper\nfor line in sys.stdin: print(int(line) * helper.FACTOR)",
    "helper.py": "FACTOR = 1",
    "installed.py": "import sys; sys.path.insert(0, 'env/lib/python3/site-packages'); import enc",
    "env/lib/python3/site-packages/helper.py": "FACTOR = 1",
    "sourcing.sh": ". ./settings; awk -v m=$M -f s.awk",
    "settings": "M=model",
    "optional.sh": "if test -e extra; then awk -v m=extra -f s.awk; else awk -f s.awk; fi",
    "unless.sh": "if test -e old.log; then awk -f s.awk; else awk -v m=two -f s.awk; fi",
    "listing.sh": "for each in ckpt/deep/*; do last=$each; done; awk -v m=$last -f s.awk",
    "calling.sh": "tool",
    "temporary.sh": "copy=$(mktemp); cp model $copy; awk -v m=$copy -f s.awk; rm $copy",
    "counting.sh": 'touch count; echo "$(cat count)." > count; awk -f s.awk',
    "ckpt/.hidden": "1",
    "elsewhere/weights": "1",
    "caf\udce9": "1",
    "latin.sh": "awk -v m=$(printf 'caf\\351') -f s.awk",
}
PLAIN = "awk -f s.awk"
WITH_MODEL = "awk -v m=model -f s.awk"
SCRIPTED = f"{sys.executable} -S enc.py"
# Without its environment, nothing sees what the command reads.
UNSEEN = "env -i sh"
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
    "imported helper": ([SCRIPTED], {"helper.py": "FACTOR = 2"}, "helper.py"),
    "installed package": (
        [f"{sys.executable} -S installed.py"],
        {"env/lib/python3/site-packages/helper.py": "FACTOR = 2"},
        "site-packages/helper.py",
    ),
    "file that a script opens": (["sh hidden.sh"], {"model": "2"}, "model"),
    "file whose name is not UTF-8": (["sh latin.sh"], {"caf\udce9": "2"}, "636166e9"),
    "sourced file": (["sh sourcing.sh"], {"settings": "M=two", "two": "2"}, "settings"),
    "optional file that appears": (["sh optional.sh"], {"extra": "2"}, "extra"),
    "optional file that is deleted": (["sh unless.sh"], {"old.log": None, "two": "2"}, "old.log"),
    "listed folder": (["sh listing.sh"], {"ckpt/deep/zeta": "2"}, "ckpt/deep/"),
    "program that a script starts": (["sh calling.sh"], TOOL, "tool"),
    "model behind a temporary copy": (["sh temporary.sh"], {"model": "2"}, "model"),
    "named file of an unseen program": ([f"env -i {WITH_MODEL}"], {"model": "2"}, "model"),
    "declared file": ([f"{UNSEEN} hidden.sh", "--depends", "model"], {"model": "2"}, "model"),
    "declared folder": ([f"{UNSEEN} folder.sh", "--depends", "ckpt"], {"ckpt/deep/weights": "2"}, "ckpt"),
    "hidden file in a declared folder": (
        [f"{UNSEEN} -c 'awk -v m=ck$(echo pt)/.hidden -f s.awk'", "--depends", "ckpt"],
        {"ckpt/.hidden": "2"},
        "ckpt",
    ),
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
    "temporary file": (["sh temporary.sh"], {}),
    "file that each run rewrites": (["sh counting.sh"], {}),
    "removed file that a script opens": (["sh hidden.sh"], {"model": None}),
    "another module": ([SCRIPTED], {"other.py": "x"}),
    "commit in a folder": ([PLAIN, "--depends", "ckpt"], {"ckpt/.git/HEAD": "x"}),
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
    assert f'{named}" has changed' in second["stderr"]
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


@pytest.mark.parametrize("command", ["sh slow.sh model", "sh slow.sh"])
def test_an_edit_during_the_build_leaves_no_mixed_records(project, command):
    project.write(
        "slow.sh", f"{WITH_MODEL}; touch started; until test -e /{project.root}/../go; do sleep 0.01; done"
    )
    with project.start("build", "d", "m.csv", "--exec", command, stderr=subprocess.PIPE) as build:
        wait_until((project.root / "started").exists)
        change(project, {"model": "2", "../go": ""})
        assert b"was edited during the build" in build.communicate()[1]
    for factor in (2, 1):
        project.write("model", str(factor))
        assert values(project, project.build("--exec", command)) == scaled(factor)


def test_a_helper_is_followed_through_its_bytecode_and_undoing_finds_the_old_records(project):
    del project.environment["PYTHONDONTWRITEBYTECODE"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", "helper.py"], cwd=project.root, check=True)
    for text, factor, computed in [("1", 1, 40), ("1", 1, 0), ("1 + 1", 2, 40), ("1", 1, 0)]:
        project.write("helper.py", f"FACTOR = {text}")
        built = project.build("--exec", SCRIPTED)
        assert (values(project, built), built["computed"]) == (scaled(factor), computed)


def test_a_file_that_only_later_rows_read_counts_for_those(project):
    project.write(
        "late.sh", """awk '{ f = 1; if ($1 > 35) { getline f < "model"; close("model") }; print $1 * f }'"""
    )
    project.build("--exec", "sh late.sh")
    project.write("model", "2")
    built = project.build("--exec", "sh late.sh")
    assert (values(project, built)["k40"], built["computed"]) == ([80], 8)


def test_more_files_than_the_evidence_can_list_count_by_their_folder(project):
    names = [f"clips/{number:0200}" for number in range(6000)]
    change(project, dict.fromkeys(names, "1\n"))
    project.manifest({f"k{number}": name for number, name in enumerate(names)})
    assert [project.build("--exec", "xargs cat")["computed"] for _ in range(2)] == [6000, 0]
    project.write(names[-1], "2\n")
    assert values(project, project.build("--exec", "xargs cat"))["k5999"] == [2]


def test_a_program_that_comes_earlier_on_the_path_counts(project):
    project.write("calling.sh", "cat")
    project.build("--exec", "sh calling.sh")
    change(project, {"new/cat": "#!/bin/sh\nawk '{ print $1 * 2 }'"})
    (project.root / "new/cat").chmod(0o755)
    project.environment["PATH"] = f"new:{project.environment['PATH']}"
    assert values(project, project.build("--exec", "sh calling.sh")) == scaled(2)


def test_no_row_is_added_without_a_file_that_is_gone(project):
    project.build("--exec", "sh hidden.sh")
    change(project, {"model": None, "m.csv": "key|text\nk01|1\nnew|7\n"})
    project.build("--exec", "sh hidden.sh")
    project.write("model", "1")
    assert project.build("--exec", "sh hidden.sh")["computed"] == 1


@pytest.mark.parametrize("producer", [("--exec", "cat"), PYTHON])
def test_a_declared_folder_counts_with_its_linked_and_hidden_entries(project, producer):
    (project.root / "ckpt/linked").symlink_to("../elsewhere")
    for files in [{}, {"elsewhere/weights": "2"}, {"ckpt/.config/rules": "2"}]:
        change(project, files)
        assert project.build(*producer, "--depends", "ckpt")["computed"] == len(ROWS)


def test_a_pack_serves_only_the_same_helper(project, start_daemon):
    project.build("--exec", SCRIPTED)
    project.cli("export", "d", "d.pack")
    project.daemon = start_daemon()
    project.cache = phonocache.connect(project.daemon.socket)
    project.cli("import", "d", "d.pack")
    assert project.build("--exec", SCRIPTED)["computed"] == 0
    project.write("helper.py", "FACTOR = 2")
    assert values(project, project.build("--exec", SCRIPTED)) == scaled(2)


def test_a_record_of_a_command_is_a_hit_for_get_or_compute(project):
    project.build("--exec", PLAIN)
    assert list(project.cache.dataset("d").get_or_compute("k07", lambda: [0], source="7")) == [7]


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
    for calls in (4, 0):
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
    assert (values(project, edited)["k02"], '"s.awk" has changed' in edited["stderr"]) == ([0], True)
    assert values(project, built) == scaled(1)


def test_a_released_variant_that_is_stale_is_left_alone(project):
    released = store_as_released(project, WITH_MODEL, factor=3)
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)
    assert values(project, {"fingerprint": released}) == scaled(3)


def test_no_sample_vouches_for_a_helper_that_is_newer_than_a_released_variant(project):
    released = store_as_released(project, SCRIPTED)
    project.write("enc.py", FILES["enc.py"].replace("int(line) * helper.FACTOR", "helper.f(int(line))"))
    project.write("helper.py", "def f(n): return 0 if n == 17 else n")
    os.utime(project.root / "helper.py", (time.time() + 1,) * 2)
    assert values(project, project.build("--exec", SCRIPTED))["k17"] == [0]
    project.write("helper.py", "def f(n): return n")
    assert project.build("--exec", SCRIPTED)["fingerprint"] == released


def test_a_variant_of_the_second_release_goes_by_the_files_in_its_note(project):
    """It was rebuilt in place, so its config names another model than its note."""
    configs = []
    for factor in "12":
        project.write("model", factor)
        project.build("--exec", WITH_MODEL)
        configs.append(project.daemon.dataset("d")["config"])
        project.cli("flush", "d")
    old = project.cache.dataset("d", configs[0])
    for key, text in ROWS.items():
        old.put(key, np.array([int(text) * 2]), source=text)
    with wire.Connection(project.daemon.socket) as connection:
        note = json.dumps({"uses": configs[1]["uses"]})
        connection.call(wire.ANNOTATE, note=note, name="d", fingerprint=old.fingerprint)
    for words in (["export", "d", "d.pack"], ["flush", "d"], ["import", "d", "d.pack"]):
        project.cli(*words)
    project.write("model", "1")
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)
    project.write("model", "2")
    built = project.build("--exec", WITH_MODEL)
    assert (built["fingerprint"], built["computed"]) == (old.fingerprint, 0)


def test_records_that_join_an_adopted_variant_are_checked(project):
    store_as_released(project, WITH_MODEL)
    project.build("--exec", WITH_MODEL)
    store_as_released(project, WITH_MODEL, factor=3)
    assert values(project, project.build("--exec", WITH_MODEL)) == scaled(1)


@pytest.mark.parametrize("command", [WITH_MODEL, "sh hidden.sh"])
@pytest.mark.parametrize("adopted", [False, True])
def test_shards_from_two_scripts_do_not_join(project, start_daemon, adopted, command):
    for index, factor in enumerate((1, 2)):
        project.write("model", str(factor))
        if adopted:
            store_as_released(project, command, factor)
        project.build("--exec", command, "--shard", f"{index}/2", "-o", f"{index}.pack")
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
    assert '"espeak-ng-data" has changed' in second["stderr"]
    assert corpus.build("--espeak", "en-us")["fingerprint"] == first["fingerprint"]
    for each in (first, second):
        corpus.cli("verify", f"d@{each['fingerprint']}", "--recompute", "1")


def test_a_check_on_request_finds_what_nothing_names(project):
    project.build("--exec", f"{UNSEEN} hidden.sh")
    project.calls()
    checking = {**project.environment, "PHONOCACHE_CHECK": "3"}
    project.build("--exec", f"{UNSEEN} hidden.sh", env=checking)
    assert len(project.calls()) == 3
    project.write("model", "2")
    said = project.build("--exec", f"{UNSEEN} hidden.sh", env=checking, status=1)["stderr"]
    assert ("3 of 3" in said, "--depends" in said, project.records()) == (True, True, scaled(1))
    project.build("--exec", f"{UNSEEN} hidden.sh", env={**checking, "PHONOCACHE_CHECK": "some"}, status=2)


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
