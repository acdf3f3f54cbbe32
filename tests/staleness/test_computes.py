"""What counts of the `compute` that a single call is given."""

import os
import subprocess
import sys
import textwrap

import pytest

from phonocache._follow.walk import computes, start
from staleness.runner import ROWS, files_of

CODE = """
    import functools
    HOP = 2
    def frames(text, width=None):
        return text[:width:HOP]
    class Corpus:
        def __init__(self, text):
            self.text = text
        def __call__(self):
            return self.compute(self.text)
        def compute(self, row):
            return frames(row)
        def closure(self, row):
            return lambda: self.compute(row)
        def plot(self):
            return "figure"
    def closure(function, row):
        return lambda: function(row)
    def logged(function):
        return lambda row: function(row)
"""

COMPUTES = [
    "compute = closure(frames, ROW)",
    "compute = closure(logged(frames), ROW)",
    "compute = closure(functools.cache(lambda row: frames(row)), ROW)",
    "text = ROW\ncompute = lambda row=text: frames(row)",
    "compute = functools.partial(frames, ROW, width=len(ROW))",
    "compute = functools.partial(Corpus(ROW).compute, ROW)",
    "compute = Corpus(ROW).closure(ROW)",
    "compute = Corpus(ROW)",
    "for row in [ROW]:\n    compute = lambda: frames(row)",
    "for row in [ROW]:\n    def compute(text=row):\n        return frames(text)",
    "while 'row' not in globals():\n    row = ROW\ncompute = lambda: frames(row)",
]


@pytest.fixture
def load(tmp_path):
    """Gives a script's globals. Each script has a folder of its own."""

    def load(text):
        path = tmp_path / str(len(os.listdir(tmp_path))) / "job.py"
        path.parent.mkdir()
        path.write_text(textwrap.dedent(text))
        namespace = {"__name__": "job", "__file__": str(path)}
        exec(compile(path.read_text(), str(path), "exec"), namespace)
        return namespace

    return load


def follow(namespace, by_key=False):
    return start.follow_compute(None, computes.stand_in(namespace["compute"], by_key), by_key)


@pytest.mark.parametrize("compute", COMPUTES)
def test_code_and_globals_count_but_not_what_belongs_to_the_call(load, compute):
    def code_hash(old="", new="", row="'abc'"):
        evidence = follow(load(textwrap.dedent(CODE).replace(old, new) + compute.replace("ROW", row)))
        assert not evidence.hidden
        return evidence.code_hash()

    assert code_hash() == code_hash(row="'longer'") == code_hash("figure", "picture")
    assert len({code_hash(), code_hash("HOP = 2", "HOP = 3"), code_hash("[:width:", "[1:width:")}) == 3


def test_only_what_counts_is_probed(load):
    namespace = load(textwrap.dedent(CODE) + "for row in ['a']:\n    compute = lambda: frames(row)")
    evidence = follow(namespace)
    namespace["row"] = "b"
    assert not evidence.probes.changed()
    namespace["HOP"] = 3
    assert evidence.probes.changed()


def test_the_shape_tells_code_apart_and_not_values(load):
    namespace = load(CODE)
    closure, logged, frames = (namespace[name] for name in ("closure", "logged", "frames"))
    first, second = (computes.shape_of(closure(logged(frames), row)) for row in "ab")
    assert len({first, second}) == 1
    assert first != computes.shape_of(closure(logged(logged), "a"))


def test_a_loop_without_a_file():
    script = """
import sys
from phonocache._follow.walk import computes, start
hop = int(sys.argv[1])
for row in sys.argv[2:]:
    text = row.upper()
    print(start.follow_compute(None, computes.stand_in(lambda: text[::hop] + row, False), False).code_hash())
"""
    first, second = (
        set(subprocess.check_output([sys.executable, "-c", script, hop, "a", "b"]).split()) for hop in "12"
    )
    assert len(first) == len(second) == 1
    assert first != second


@pytest.mark.parametrize(
    "compute",
    [
        "compute = lambda key: TEXTS[key].lower()",
        "compute = (lambda texts: lambda key: texts.get(key))(TEXTS)",
        "def close(texts):\n    return lambda key: texts.get(key)\ncompute = close(TEXTS)",
        "compute = functools.partial(lambda texts, key: texts[key], TEXTS)",
        "class Rows:\n    def read(self, key):\n        return self.texts[key]\n"
        "rows = Rows()\nrows.texts = TEXTS\ncompute = rows.read",
    ],
)
def test_what_the_key_indexes_counts_by_its_rows(load, compute):
    first, second = (
        follow(load(f"import functools\nTEXTS = {{'u1': {text!r}}}\n{compute}"), by_key=True) for text in "ab"
    )
    assert first.code_hash() == second.code_hash()
    assert [rows["u1"] for rows in first.rows + second.rows] == ["a", "b"]


def test_a_table_that_a_converted_key_indexes_counts_whole(load):
    source = "TEXTS = [{!r}]\ncompute = lambda key: TEXTS[int(key)]"
    first, second = (follow(load(source.format(text)), by_key=True) for text in "ab")
    assert first.code_hash() != second.code_hash()


def test_all_in_a_row_is_data():
    walk = start.new_walk(None, None, ())
    rows = [{"device_id": 0, "text": "cpu"}, {"device_id": 1, "text": "cpu"}, {"device_id": 0, "text": "mps"}]
    assert len({walk.digest_rows([row]) for row in rows}) == 3


def test_a_name_has_no_module_and_no_wrapper(load):
    names = [
        computes.identify(load(textwrap.dedent(CODE) + text.replace("ROW", "''"))["compute"])[0]
        for text in COMPUTES[4:8]
    ]
    assert [name.split()[0] for name in names] == [
        "frames",
        "Corpus.compute",
        "Corpus.closure.<locals>.<lambda>",
        "Corpus",
    ]


@pytest.mark.parametrize(
    ("source", "is_other"),
    [
        ("def stored(): return <<1 => 2>>\ncompute = stored", False),
        ("def stored(): return 1\ndef compute(): return 1", True),
        ("stored = compute = lambda: <<1 => 2>>", False),
        ("stored = lambda: 1\ncompute = lambda: 2", True),
        ("stored, compute = lambda: 1, lambda: 2", True),
        ("def make():\n    a = lambda: 1\n    return a, lambda: 2\nstored, compute = make()", True),
        ("twin = lambda: 1\nstored = compute = lambda: <<1 => 2>>", False),
        ("def make():\n    return lambda: 1\nstored = compute = lambda: <<1 => 2>>", False),
    ],
)
def test_an_edited_function_is_no_other_function(load, source, is_other):
    before, after = (load(files_of(source, changed)["features.py"]) for changed in (False, True))
    assert computes.identify(after["compute"])[1](computes.identify(before["stored"])[0]) is is_other


SET_BY_FUNCTIONS = """
    --- train.py
    import phonocache
    from manifest import read_rows
    dataset = phonocache.connect().dataset("$name")
    def start(width):
        global WIDTH
        WIDTH = width
    class Trainer:
        def step(self, row):
            global text
            text = row["text"]
            return dataset.get_or_compute(row["key"], lambda: print("computing") or text[:WIDTH])
    start(<<5 => 6>>)
    values = [Trainer().step(row) for _ in range(2) for row in read_rows()]
"""


def test_a_global_that_a_function_sets_counts_unless_it_differs_between_calls(project):
    assert project.write(SET_BY_FUNCTIONS).run().calls == len(ROWS)
    assert project.run().calls == 0
    changed = project.write(SET_BY_FUNCTIONS, changed=True).run()
    assert (changed.values, changed.calls) == ([text[:6] for text in ROWS.values()] * 2, len(ROWS))
