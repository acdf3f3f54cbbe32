"""Objects whose state cannot be read, and memos that hold more files than a trace should list."""

import pytest

from staleness.runner import ROWS, check_change_that_matters
from staleness.samples import FRONTS

# A `Struct` has no attributes and cannot be pickled, as a tagger or a resampler has not.
USE = """
    def compute(text):
        print("computing")
        return packer.size
"""
# No spot check of the first rows would find this change.
LAST_ROW = f"""
    def compute(text):
        print("computing")
        return packer.size if text == {list(ROWS.values())[-1]!r} else 0
"""

MADE = {
    "a constant": 'import struct\npacker = struct.Struct("<<i => q>>")\n',
    "another global": 'import struct\nKIND = "<<i => q>>"\npacker = struct.Struct(KIND)\n',
    "a function": 'import struct\ndef make():\n    return struct.Struct("<<i => q>>")\npacker = make()\n',
    "a dict": 'import struct\nPARTS = {"a": struct.Struct("<<i => q>>")}\npacker = PARTS["a"]\n',
}


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("made", MADE)
def test_an_edit_of_what_makes_the_object_is_a_change(project, front, made):
    check_change_that_matters(project, (MADE[made], LAST_ROW), front)
    assert project.run(front).calls <= 3


@pytest.mark.parametrize("front", FRONTS)
def test_a_database_that_was_opened_at_import_counts_by_its_file(project, front):
    case = """
        import sqlite3
        lexicon = sqlite3.connect("lexicon" + ".db", check_same_thread=False)
        lexicon.row_factory = lambda cursor, row: {"word": row[0]}
        def compute(text):
            print("computing")
            return lexicon.execute("select word from words").fetchone()["word"]
        --- prepare.py
        import sqlite3
        with sqlite3.connect("lexicon.db") as made:
            made.executescript("drop table if exists words; create table words as select '<<a => b>>' as word")
    """
    check_change_that_matters(project, case, front)
    assert project.run(front).calls <= 3


DATABASE = """
    --- train.py
    import os, sqlite3, phonocache
    def change(path, word):
        (other := sqlite3.connect(path) if path != ":memory:" else lexicon).executescript(
            f"pragma journal_mode = wal; create table if not exists words (n primary key, word);"
            f"replace into words values (9, '{word}')"
        )
        return other
    lexicon = sqlite3.connect(path := os.environ["LEXICON"])
    @phonocache.connect().memoize("$name")
    def look_up(n):
        return lexicon.execute("select max(word) from words where n = ?", [n]).fetchone()[0] or ""
    values = []
    for word in os.environ["WORDS"]:
        change(path, word).close() if os.environ.get("CLOSE") else change(path, word)
        values.append([look_up(n) for n in range(10)][-1])
"""


def test_a_connection_to_another_database_is_a_change(project):
    project.write(DATABASE)
    runs = [project.run("script", LEXICON=f"{word}.db", WORDS=word, CLOSE="1") for word in "ab"]
    assert [run.values for run in runs] == [["a"], ["b"]]


@pytest.mark.parametrize("path", ["a.db", ":memory:"])
def test_a_change_that_is_not_in_the_databases_file_counts(project, path):
    project.write(DATABASE)
    runs = [project.run("script", LEXICON=path, WORDS=words) for words in ("ab", "c")]
    assert [run.values for run in runs] == [["a", "b"], ["c"]]


LEXICON = """
    --- train.py
    import os, sqlite3, phonocache
    def make(path, word):
        (made := sqlite3.connect(path)).executescript(
            f"create table words as select 9 as n, '{word}' as word; create table steps (n)"
        )
        made.close()
    if not os.path.exists("a.db"):
        make("a.db", "old")
    lexicon = sqlite3.connect("a.db")
    def look_up(n):
        return lexicon.execute("select max(word) from words where n = ?", [n]).fetchone()[0] or ""
    cached = phonocache.connect().memoize("$name")(look_up)
    exec(os.environ["STEPS"])
    values = [[cached(n) for n in range(10)][-1], look_up(9)]
"""
REPLACE = "make('b.db', 'new'); os.replace('b.db', 'a.db')"
UPDATE = "lexicon.execute('update words set word = ?', ['new'])"
NOT_UTF8 = r"lexicon.execute('insert into steps values (cast(? as text))', [b'\xff'])"


@pytest.mark.parametrize(
    ("steps", "during", "after"),
    [
        (REPLACE, "old", "new"),
        (f"cached(0); {REPLACE}", "old", "new"),
        (f"{REPLACE}; other = sqlite3.connect('a.db')", "old", "new"),
        (f"os.rename('a.db', 'c.db'); {REPLACE}", "old", "new"),
        (f"list(map(cached, range(10))); {UPDATE}", "new", "old"),
        (f"{UPDATE}; list(map(cached, range(10))); lexicon.rollback()", "old", "old"),
        (f"{NOT_UTF8}; list(map(cached, range(10))); {UPDATE}", "new", "old"),
        ("lexicon.execute('create temp table words as select 9 as n, 1 as word')", 1, "old"),
    ],
)
def test_a_connection_that_sees_other_rows_than_its_file_holds(project, steps, during, after):
    project.write(LEXICON)
    assert [project.run("script", STEPS=each).values for each in (steps, "")] == [[during] * 2, [after] * 2]


def test_a_function_that_commits_to_its_database_follows_it(project):
    steps = """if True:
        phonocache.connect().memoize("first")(lambda n: n)(0)
        lexicon = sqlite3.connect("a" + ".db")
        @phonocache.connect().memoize("logged")
        def cached(n):
            lexicon.executescript("insert into steps values (1)")
            return look_up(n)
    """
    project.write(LEXICON).run("script", STEPS=steps)
    assert project.run("script", STEPS=f"{UPDATE}; lexicon.commit()\n{steps}").values == ["new"] * 2


def test_commits_between_calls_repeat_no_warning(project):
    steps = "for n in range(5): lexicon.executescript('insert into steps values (1)'); cached(n)"
    run = project.write(LEXICON).run("script", STEPS=steps)
    assert (run.values, len(run.said("cannot be read"))) == (["old"] * 2, 1)


@pytest.mark.parametrize("front", FRONTS)
def test_what_it_was_made_from_gets_a_spot_check_in_each_process(project, front):
    case = """
        import json, struct
        packer = struct.Struct(json.load(open("settings" + ".json")))
        --- settings.json
        "<<i => q>>"
    """
    first = project.write((USE, case)).run(front)
    assert (set(first.values), len(first.said("packer cannot be read")) > 0) == ({4}, True)
    assert set(project.write((USE, case), changed=True).run(front).values) == {8}


def test_a_log_beside_its_settings_is_no_input(project):
    case = """
        import argparse, struct
        parser = argparse.ArgumentParser()
        parser.add_argument("--kind", default="i")
        parser.add_argument("--log", default="train.log")
        args = parser.parse_args([])
        packer = struct.Struct(args.kind)
        print("started", file=open(args.log, "a"), flush=True)
    """
    project.write((USE, case)).run()
    assert project.run().calls == 3


def test_an_object_that_only_copyreg_can_save_counts_by_its_state(project):
    case = """
        import copyreg, os, struct
        copyreg.pickle(struct.Struct, lambda made: (struct.Struct, (made.format,)))
        def start():
            global packer
            packer = struct.Struct(os.environ["KIND"])
        start()
    """
    project.write((case, LAST_ROW))
    runs = [project.ranks([{"KIND": kind}], "memoize")[0] for kind in "iiq"]
    assert ([run.values[-1] for run in runs], runs[1].calls) == ([4, 4, 8], 0)


@pytest.mark.parametrize(("front", "count"), [*((front, 400) for front in FRONTS), ("memoize", 21_000)])
def test_each_of_many_files_behind_a_memo_counts(project, front, count):
    case = """
        import functools
        @functools.cache
        def total():
            return sum(int(open(f"{number // 7000}/{number}.txt").read()) for number in range(COUNT))
        def compute(text):
            print("computing")
            return total() + len(text)
        --- prepare.py
        import os
        for number in <<range(COUNT) => [0]>>:
            os.makedirs(str(number // 7000), exist_ok=True)
            with open(f"{number // 7000}/{number}.txt", "w") as file:
                file.write("<<1 => 2>>")
    """
    check_change_that_matters(project, case.replace("COUNT", str(count)), front)
    assert project.run(front).calls == 0


@pytest.mark.parametrize(("count", "first"), [(400, "true"), (21_000, "true"), (21_000, "mv 0/0.txt .")])
def test_a_file_that_is_edited_after_a_memo_has_read_it_leaves_no_old_value(project, count, first):
    project.write(f"""
        import functools
        @functools.cache
        def total():
            return sum(int(open(f"{{number // 7000}}/{{number}}.txt").read()) for number in range({count}))
        def compute(text):
            return total() + len(text)
        --- prepare.py
        import os
        for number in range({count}):
            os.makedirs(str(number // 7000), exist_ok=True)
            with open(f"{{number // 7000}}/{{number}}.txt", "w") as file:
                file.write("1")
        --- train.py
        import os, phonocache, features
        cached = phonocache.connect().memoize("$name")(features.compute)
        values = [cached("a")]
        if os.path.getsize("0/5.txt") == 1:
            os.system("{first}; echo 11 > 0/5.txt")
        values += [cached("bb"), cached("ccc")]
        os.system("[ ! -e 0.txt ] || mv 0.txt 0")
    """).run("script")
    assert project.run("script").values == [count + 11, count + 12, count + 13]


@pytest.mark.parametrize("threads", [1, 2])
def test_two_objects_that_one_method_uses_in_turn_keep_their_own_values(project, threads):
    project.write(f"""
        --- train.py
        import concurrent.futures, struct, phonocache
        class Packer:
            def __init__(self, kind):
                self.packer = struct.Struct(kind)
            @phonocache.connect().memoize("$name")
            def size(self, number):
                print("computing")
                return self.packer.size * number
        packers = Packer("i"), Packer("q")
        # They agree on 0, which is what each one's first hits ask for.
        with concurrent.futures.ThreadPoolExecutor({threads}) as pool:
            values = list(pool.map(Packer.size, packers, [0, 0]))
        values += [packer.size(number) for number in [0] * 4 + [*range(1, 21)] for packer in packers]
    """)
    wanted = [0] * 10 + [size * number for number in range(1, 21) for size in (4, 8)]
    assert project.run("script").values == wanted
    if threads == 1:
        second = project.run("script")
        assert (second.values, second.calls, len(project.variants())) == (wanted, 6, 2)


def test_an_object_takes_over_the_records_of_an_equal_one_that_is_gone(project):
    project.write("""
        --- train.py
        import sqlite3, phonocache
        class Lexicon:
            def __init__(self):
                self.words = sqlite3.connect(":memory:")
            @phonocache.connect().memoize("$name")
            def look_up(self, number):
                return self.words.execute("select ?", [number]).fetchone()[0]
        values = []
        for number in range(3):
            lexicon = Lexicon()
            values.append(lexicon.look_up(number))
    """)
    assert (project.run("script").values, len(project.variants())) == ([0, 1, 2], 1)


def test_a_fork_while_another_thread_lists_a_memos_files_does_not_hang(project):
    project.write("""
        --- train.py
        import functools, os, signal, phonocache
        @functools.cache
        def total():
            return sum(len(open(f"{number}.txt").read()) for number in range(40))
        for number in range(40):
            print(file=open(f"{number}.txt", "w"), flush=True)
        cached = phonocache.connect().memoize("$name")(lambda text: total() + len(text))
        cached("a"), cached("bb")
        [wholes] = cached._guard.inputs.wholes.values()
        wholes.lock.acquire()
        if not os.fork():
            signal.alarm(20)
            os._exit(cached("ccc"))
        values = os.waitstatus_to_exitcode(os.wait()[1])
    """)
    assert project.run("script").values == 43
