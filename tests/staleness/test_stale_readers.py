"""A reader who cannot compute gets an error for what has changed, and a running job never does."""

import re
import shutil
import subprocess
import sys

import pytest

from staleness.studio import Refusal

KEYS = ["a", "b", "c", "d"]
EDITS = {
    "clip": ("raw/b.wav", "samples", "noises", r'b\.wav" has changed'),
    "transcript": ("train.csv", "b|Some words.", "b|other", r'train\.csv" has changed'),
    "global": ("features.py", "HOP = 2", "HOP = 3", r'"HOP" in ".*features\.py" has changed'),
    "helper": ("features.py", "data[::HOP]", "data[0::HOP]", r'"frames" in ".*features\.py" has changed'),
}
in_python = pytest.mark.parametrize("studio", ["python-node", "python-remote"], indirect=True)
on_one_node = pytest.mark.parametrize("studio", ["python-node"], indirect=True)


@pytest.fixture
def built(studio):
    studio.corpus("train.csv", KEYS)
    return studio.build("train.csv")["dataset"]


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_is_an_error_until_the_build_has_run(studio, built, edit):
    old = studio.truth("train.csv")
    *change, cause = EDITS[edit]
    studio.edit(*change)
    with pytest.raises(Refusal, match=f"StaleError.*{cause}.*; run .*check=False"):
        studio.train()
    with pytest.raises(Refusal, match=f"StaleError.*{cause}"):
        studio.job("values = cache.dataset(NAME)['b']")
    assert studio.train(check=False) == old
    assert re.search(f" stale .*stale: .*{cause}", studio.cli("status", studio.name).stdout, re.DOTALL)
    assert re.search(f"stale: .*{cause}", studio.cli("verify", studio.name).stderr)
    assert old["b"] in studio.cli("get", studio.name, "b").stdout
    studio.build("train.csv")
    assert studio.train() == studio.truth("train.csv")
    assert (
        "stale:" not in studio.cli("status", f"{studio.name}@{studio.build('train.csv')['dataset']}").stdout
    )


@on_one_node
def test_a_handle_that_0_2_0_has_pickled_is_checked_too(studio, built):
    # That release's pickles have the first seven arguments.
    read = "make, given = cache.dataset(NAME).__reduce__(); values = make(*given[:7])['b']"
    assert studio.job(read) == studio.truth("train.csv")["b"]
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    with pytest.raises(Refusal, match="StaleError"):
        studio.job(read)


@on_one_node
@pytest.mark.parametrize(
    "fields", ["size: int = 1; hop: int = 2", "hop: int = 2; size: int = 3"], ids=["order", "default"]
)
def test_a_change_to_the_fields_of_a_class_is_an_error(studio, fields):
    declared = "import typing\nclass Window(typing.NamedTuple): hop: int = 2; size: int = 1"
    studio.edit("features.py", "HOP = 2", declared)
    studio.edit("features.py", "data[::HOP]", "data[Window()[1] :: Window()[0]]")
    studio.corpus("train.csv", KEYS)
    studio.build("train.csv")
    old = studio.train()
    studio.edit("features.py", "hop: int = 2; size: int = 1", fields)
    with pytest.raises(Refusal, match=r"StaleError.*Window"):
        studio.train()
    studio.build("train.csv")
    assert studio.train() != old


def test_what_the_function_does_not_reach_is_no_change(studio, built):
    studio.edit("features.py", "LEARNING_RATE = 0.1", "# Faster.\nLEARNING_RATE = 0.2\ndef train(): pass")
    studio.write("raw/a.wav", (studio.root / "raw/a.wav").read_text())
    assert studio.train() == studio.truth("train.csv")
    assert [build["state"] for build in studio.variants()[0]["builds"]] == ["finished"]


def test_a_fingerprint_pins_the_code_but_not_the_files(studio, built):
    old, read = studio.truth("train.csv"), f"values = epoch(loader_of(cache.dataset(NAME + '@{built[:6]}')))"
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    assert studio.job(read) == old
    studio.write("raw/a.wav", "recorded again")
    with pytest.raises(Refusal, match="StaleError"):
        studio.job(read)


def test_a_copy_of_the_project_is_checked_in_its_own_place(studio, built):
    first = studio.root
    studio.root = shutil.copytree(first, first.with_name("copy"))
    (first / "raw/a.wav").write_text("changed in the original")
    assert studio.train(tag="train.csv") == studio.truth("train.csv")
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    with pytest.raises(Refusal, match=r"StaleError.*copy/features\.py"):
        studio.train()


def test_a_node_without_the_project_says_so_once(studio, built):
    truth = studio.truth("train.csv")
    shutil.rmtree(studio.root)
    assert studio.job("epoch(loader_of(cache.dataset(NAME))); values = dict(cache.dataset(NAME))") == truth
    assert studio.said.count("nothing could be checked") == 1


@in_python
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_edit_never_stops_a_running_job_or_its_workers(studio, built, method):
    truth = studio.truth("train.csv")
    studio.write(
        "reading.py",
        f"import phonocache\ndef read():\n    return dict(phonocache.connect().dataset({studio.name!r}))",
    )
    assert (
        studio.job(f"""
        import multiprocessing, reading, sys
        dataset = cache.dataset(NAME)
        for path in ["raw/a.wav", "train.csv", "features.py"]:
            pathlib.Path(path).write_text("edited")
        del sys.modules["__main__"].__file__
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            values = [pool.apply(reading.read), epoch(loader_of(dataset)), dict(cache.dataset(NAME))]
    """)
        == [truth] * 3
    )


@in_python
def test_other_builds_never_stop_a_running_job(studio, built):
    studio.corpus("val.csv", ["v"])
    studio.corpus("train.csv", KEYS, "denoised")
    truth = studio.truth("train.csv")
    assert (
        studio.job("""
        import subprocess, sys
        loader = loader_of(cache.dataset(NAME))
        values = [epoch(loader)]
        for manifest, folder in [("val.csv", "raw"), ("train.csv", "denoised")]:
            words = ["build", NAME, manifest, "--python", "features:mel", "--audio", folder + "/{key}.wav"]
            subprocess.run([pathlib.Path(sys.executable).with_name("phonocache"), *words], check=True)
            values += [epoch(loader)]
        values += [epoch(loader_of(loader._sources[0].columns[0].dataset))]
    """)
        == [truth] * 4
    )


@in_python
def test_nor_do_they_change_what_its_workers_open(studio, built):
    truth = studio.truth("train.csv")
    assert (
        studio.job("""
        import multiprocessing, subprocess, sys
        cache.dataset(NAME)
        def build(*more):
            words = ["build", NAME, "train.csv", "--python", "features:mel", "--audio", "raw/{key}.wav", *more]
            subprocess.run([pathlib.Path(sys.executable).with_name("phonocache"), *words], check=True)
        def in_a_worker():
            results = multiprocessing.SimpleQueue()
            fork = multiprocessing.get_context("fork")
            worker = fork.Process(target=lambda: results.put(epoch(loader_of(cache.dataset(NAME)))))
            worker.start()
            worker.join()
            assert worker.exitcode == 0
            return results.get()
        path = pathlib.Path("features.py")
        path.write_text(path.read_text().replace("HOP = 2", "HOP = 3"))
        build()
        values = in_a_worker()
    """)
        == truth
    )


@in_python
def test_nor_does_a_build_that_is_under_way(studio, built):
    truth = studio.truth("train.csv")
    assert (
        studio.job("""
        import subprocess, sys
        cache.dataset(NAME)
        open("train.csv", "a").write("e|More words.\\n")
        pathlib.Path("raw/e.wav").write_text("more")
        words = ["build", NAME, "train.csv", "--python", "features:mel", "--audio", "raw/{key}.wav", "--shard", "0/2"]
        subprocess.run([pathlib.Path(sys.executable).with_name("phonocache"), *words], check=True)
        values = epoch(loader_of(cache.dataset(NAME, tag="train.csv")))
    """)
        == truth
    )


@on_one_node
def test_an_unrelated_file_of_the_same_name_is_no_change(studio, built):
    truth = studio.truth("train.csv")
    studio.root = studio.root.with_name("trainer")
    studio.write("features.py", "import os\nBATCH = 32")
    assert studio.train() == truth


@in_python
def test_a_stale_upstream_ends_a_build_and_makes_its_results_stale(studio, built):
    derive = """
        mels = cache.dataset(NAME)
        result = cache.build(NAME + "/upper", "train.csv", lambda key: mels[key].upper(), skip_bad=True, progress=False)
        values = result.computed
    """
    read = "values = epoch(loader_of(cache.dataset(NAME + '/upper')))"
    assert studio.job(derive, script="derive.py") == 4
    studio.edit("features.py", "HOP = 2", "HOP = 3")
    with pytest.raises(Refusal, match=r'StaleError.*computed from the dataset.*"HOP"'):
        studio.job(read)
    with pytest.raises(Refusal, match=r'StaleError.*"HOP"'):
        studio.job(derive.replace("/upper", "/other"), script="other.py")
    studio.build("train.csv")
    with pytest.raises(Refusal, match="StaleError"):
        studio.job(read)
    studio.job(derive, script="derive.py")
    assert studio.job(read) == {key: mel.upper() for key, mel in studio.truth("train.csv").items()}


@on_one_node
def test_stale_records_of_no_build_are_left_out_or_computed_again(studio):
    studio.corpus("train.csv", KEYS)
    compute = """
        dataset = cache.dataset(NAME, {})
        values = [dataset.get_or_compute(key, lambda: open(f"raw/{key}.wav").read()) for key in "abcd"]
    """
    studio.job(compute, script="compute.py")
    studio.write("raw/b.wav", "recorded again")
    assert sorted(studio.train({})) == ["a", "c", "d"]
    with pytest.raises(Refusal, match="StaleError"):
        studio.job("values = cache.dataset(NAME, {}).get('b')")
    assert studio.job(compute, script="compute.py")[1] == studio.train({})["b"] == "recorded again"


@pytest.mark.parametrize("studio", ["python-remote"], indirect=True)
def test_a_streaming_loader_checks_the_build_and_a_sample(studio, built):
    stream = "values = epoch(loader_of(cache.dataset(NAME), stream=True))"
    assert studio.job(stream) == studio.truth("train.csv")
    studio.write("raw/b.wav", "recorded again")
    with pytest.raises(Refusal, match=r"StaleError.*b\.wav"):
        studio.job(stream)


@pytest.mark.parametrize("studio", ["python-remote"], indirect=True)
def test_a_fresh_node_opens_no_audio(studio, built):
    for key in KEYS:
        # Other contents, with the size and the time that were noted.
        shutil.copystat(path := studio.root / f"raw/{key}.wav", studio.root / "log")
        path.write_text(path.read_text().upper())
        shutil.copystat(studio.root / "log", path)
    assert sorted(studio.train()) == KEYS


SCRIPT = '''
import functools, math
import hparams
from dataclasses import dataclass
from text import clean, unused
from symbols import *

RATE = 100
HOP = RATE // 50
LEARNING_RATE = 0.1
TABLE = {"a": 1}
TABLE["b"] = 2
hparams.power = 2

@dataclass
class Config:
    gain: int = 3
    epochs: int = 10

class Base:
    def scale(self):
        return 4

class Model(Base):
    def encode(self, text):
        return len(text) * self.scale()

    def training_step(self):
        return 5

config, model = Config(), Model()
if RATE > 10:
    MODE = "wide"

def make():
    offset = 6
    def compute(text):
        """Features."""
        size = model.encode(clean(text))
        return [HOP, len(TABLE), config.gain, size, hparams.mels, hparams.power, len(MODE), PAD, offset]
    return compute

math.sqrt(LEARNING_RATE)
'''
OTHERS = {
    "hparams.py": "mels = 80\npower = 1\nbatch = 32\n",
    "text.py": "LOWER = True\ndef clean(text):\n    return text.lower() if LOWER else text\ndef unused(): return 7\n",
    "symbols.py": "PAD = 0\nEOS = 1\n",
}
CHANGES = [
    ("script.py", "RATE = 100", "RATE = 200"),
    ("script.py", 'TABLE["b"] = 2', 'TABLE["b"] = 2\nTABLE.update(c=3)'),
    ("script.py", "gain: int = 3", "gain: int = 4"),
    ("script.py", "return 4", "return 5"),
    ("script.py", "    def training_step", "    def scale(self): return 1\n    def training_step"),
    ("script.py", "RATE > 10", "RATE > 11"),
    ("script.py", "offset = 6", "offset = 7"),
    ("script.py", "hparams.power = 2", "hparams.power = 3"),
    ("script.py", "from text import clean,", "from string import capwords as clean\nfrom text import"),
    ("script.py", "def make():", "len = str\ndef make():"),
    ("script.py", "def make():", "def make(:"),
    ("hparams.py", "80", "128"),
    ("text.py", "True", "False"),
    ("symbols.py", "PAD = 0", "PAD = 2"),
]
HARMLESS = [
    ("script.py", "LEARNING_RATE = 0.1", "LEARNING_RATE = 0.2"),
    ("script.py", "epochs: int = 10", "epochs: int = 20"),
    ("script.py", "return 5", "return 6"),
    ("script.py", '"""Features."""', '"""The features."""  # of a text'),
    ("script.py", "import functools, math", "import math, os"),
    ("script.py", "clean, unused", "clean"),
    ("script.py", '{"a": 1}', "{\n'a': 1,\n}"),
    ("hparams.py", "32", "64"),
    ("text.py", "return 7", "return 8"),
    ("symbols.py", "EOS = 1", "EOS = 2"),
]


def find_stale(studio, edits):
    stale = []
    for name, old, new in edits:
        text = (studio.root / name).read_text()
        studio.edit(name, old, new)
        try:
            studio.train()
        except Refusal:
            stale.append((name, old, new))
        studio.write(name, text)
    return stale


@on_one_node
def test_a_build_counts_the_definitions_that_it_has_reached(studio):
    for name, text in {"script.py": SCRIPT, **OTHERS}.items():
        studio.write(name, text)
    studio.corpus("train.csv", KEYS)
    studio.job(
        "import script; cache.build(NAME, 'train.csv', script.make(), progress=False)", script="build.py"
    )
    assert find_stale(studio, CHANGES + HARMLESS) == CHANGES


PREPARE = """
import functools, json, phonocache
import settings

STRIDE, GAIN, LEARNING_RATE = 2, 3, 0.1
WIDTH = 4
TABLE = json.load(open("table.json"))
OPTIONS = {"size": 5, "epochs": 10}
settings.POWER = 6

def setup(depth):
    global DEPTH
    DEPTH = depth

def compute(text, width, size, extra, gain):
    return [len(text), width, size, extra, gain, TABLE["a"], DEPTH, settings.power()]

setup(7)
BANDS = 8
rows = list(phonocache.read_manifest("train.csv"))
bound = functools.partial(compute, width=WIDTH, size=OPTIONS["size"])
phonocache.connect().build(%r, rows, functools.partial(bound, extra=9), {"gain": BANDS}, jobs=1)
"""
AT_THE_CALL = [
    ("prepare.py", "WIDTH = 4", "WIDTH = 5"),
    ("prepare.py", "extra=9", "extra=8"),
    ("prepare.py", "BANDS = 8", "BANDS = 9"),
    ("prepare.py", "setup(7)", "setup(8)"),
    ("prepare.py", "POWER = 6", "POWER = 7"),
    ("table.json", "1", "2"),
    ("train.csv", "b|Some", "b|Other"),
]
BESIDE_THE_CALL = [
    ("prepare.py", "0.1", "0.2"),
    ("prepare.py", "10}", "20}"),
    ("prepare.py", "jobs=1", "jobs=2"),
]


@on_one_node
def test_a_build_counts_what_its_arguments_were_made_from(studio):
    studio.corpus("train.csv", KEYS)
    studio.write("prepare.py", PREPARE % studio.name)
    studio.write("settings.py", "POWER = 1\ndef power():\n    return POWER")
    studio.write("table.json", '{"a": 1}')
    subprocess.run(
        [sys.executable, "prepare.py"], cwd=studio.root, env=studio.environment(studio.builder), check=True
    )
    assert find_stale(studio, AT_THE_CALL + BESIDE_THE_CALL) == AT_THE_CALL
    studio.edit("prepare.py", "BANDS = 8", "BANDS = 9")
    assert sorted(studio.train({"gain": 8})) == KEYS


@on_one_node
@pytest.mark.parametrize("edit", ["global", "helper"])
def test_a_build_of_code_that_was_edited_since_its_import_is_stale(studio, edit):
    studio.corpus("train.csv", KEYS)
    _, old, new, cause = EDITS[edit]
    studio.job(
        f"""
        import features, time
        time.sleep(0.05)
        path = pathlib.Path("features.py")
        path.write_text(path.read_text().replace({old!r}, {new!r}))
        dict(cache.build(NAME, "train.csv", features.mel, audio="raw/{{key}}.wav", progress=False).dataset)
    """,
        script="build.py",
    )
    with pytest.raises(Refusal, match=cause):
        studio.train()
