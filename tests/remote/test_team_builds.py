import subprocess
import sys
import textwrap
import time

import pytest

import phonocache
from support.building import EXEC, PYTHON, Corpus
from support.programs import wait_until

on_directory = pytest.mark.parametrize("store", ["directory"], indirect=True)
ROWS = {f"k{n}": f"text {n}" for n in range(30)}


@pytest.fixture
def member(node, scratch):
    """A node with its own checkout of the project."""

    def make():
        made = node()
        corpus = Corpus(made.daemon, scratch / f"project of {made.daemon.directory.name}")
        corpus.environment, corpus.node = made.environment, made
        corpus.manifest(ROWS)
        return corpus

    return make


def texts(corpus, factor=1):
    return {
        key: bytes(int(n) // factor for n in value).decode() for key, value in corpus.node.dataset().items()
    }


@pytest.mark.parametrize(
    ("store", "producer"), [("directory", EXEC), ("directory", PYTHON), ("s3", PYTHON)], indirect=["store"]
)
def test_shards_on_several_nodes_compute_each_row_once_and_need_no_packs(member, producer):
    first, second, third = member(), member(), member()
    producer = [*producer, "--tag", "all"]  # The checkouts have their manifests in different places.
    for number, corpus in enumerate([first, second]):
        corpus.build(*producer, "--shard", f"{number}/2")
        assert not list(corpus.root.glob("*.pack"))
    assert sorted(first.calls() + second.calls()) == sorted(ROWS.values())
    assert texts(third) == ROWS
    assert third.build(*producer)["unchanged"] == 30
    assert third.calls() == []

    edited = {**ROWS, "k1": "edited", "k2": "edited too"}
    del edited["k3"], edited["k4"]
    third.manifest(edited)
    assert third.build(*producer, "--prune")["pruned"] == 2
    assert sorted(third.calls()) == ["edited", "edited too"]
    assert texts(first) == texts(second) == edited


@on_directory
def test_a_rebuild_needs_a_recipe_of_this_node_and_reaches_all(member):
    first, second = member(), member()
    first.build(*EXEC)
    assert "no recipe on this node" in second.cli("rebuild", "d", status=1).stderr
    second.build(*EXEC)
    assert "in the remote" in second.cli("status").stdout
    second.write("factor", "2")
    second.cli("rebuild", "d")
    assert texts(first, 2) == texts(second, 2) == ROWS


@on_directory
def test_a_file_that_a_command_reads_sets_nodes_apart(member):
    first, second, third = member(), member(), member()
    first.build(*EXEC)
    for corpus, computed in [(second, 30), (third, 0)]:
        corpus.write("factor", "2")
        built = corpus.build(*EXEC)
        value = corpus.node.dataset(f"d@{built['fingerprint']}")["k1"]
        assert (built["computed"], bytes(int(n) // 2 for n in value)) == (computed, b"text 1")


@on_directory
def test_a_file_that_differs_on_another_node_is_no_hit_there(member):
    first, second, third = member(), member(), member()
    first.build(*PYTHON)
    second.write("factor", "2")
    assert second.build(*PYTHON)["stored"] == 30
    assert texts(second, 2) == ROWS
    third.write("factor", "2")
    assert third.build(*PYTHON)["unchanged"] == 30


@on_directory
@pytest.mark.parametrize("producer", [EXEC, PYTHON])
def test_other_code_gets_other_records_even_after_a_rebuild(member, producer):
    first, second = member(), member()
    first.build(*producer)
    first.write("producer.py", (first.root / "producer.py").read_text().replace("factor * byte", "3 * byte"))
    first.cli("rebuild", "d")
    built = second.build(*producer)
    dataset = second.node.dataset(f"d@{built['fingerprint']}")
    assert bytes(map(int, dataset["k1"])).decode() == "text 1"
    assert len(member().node.json("ls")) == 2


@on_directory
def test_phonemes_from_the_remote_are_not_computed_again(member):
    first, second = member(), member()
    first.build("--espeak", "en-us")
    built = second.build("--espeak", "en-us")
    assert (built["unchanged"], built["computed"]) == (30, 0)


@on_directory
def test_a_build_that_cannot_publish_says_so_and_keeps_its_results(member, store):
    corpus = member()
    store.root.mkdir()
    (store.root / "incoming").write_text("in the way")
    assert "stored on this node, but not published" in corpus.build(*EXEC, status=1)["stderr"]
    (store.root / "incoming").unlink()
    assert corpus.build(*EXEC)["unchanged"] == 30
    assert texts(member()) == ROWS


JOB = """
import phonocache

def scale():
    return {scale}

@phonocache.connect().memoize("m")
def feature(name):
    with open("calls", "a") as log:
        print(name, file=log)
    return scale() * {value}

if __name__ == "__main__":
    print(feature("a"), feature("b"), feature("a"))
"""


def run_job(corpus, scale=1, value="ord(name)"):
    corpus.write("job.py", JOB.format(scale=scale, value=value))
    done = subprocess.run(
        [sys.executable, "job.py"], cwd=corpus.root, env=corpus.environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    corpus.cli("push")
    return done.stdout.split(), corpus.calls()


@on_directory
def test_memoized_values_reach_the_nodes_with_the_same_code_alone(member):
    assert run_job(member()) == (["97", "98", "97"], ["a", "b"])
    assert run_job(member()) == (["97", "98", "97"], [])
    assert run_job(member(), scale=2) == (["194", "196", "194"], ["a", "b"])
    assert run_job(member(), scale=2) == (["194", "196", "194"], [])


@on_directory
def test_a_memoized_value_travels_with_the_files_that_it_read(member):
    value = 'int(open(name + ".txt").read())'
    first, second = member(), member()
    for corpus, b in [(second, "3"), (first, "2")]:
        corpus.write("a.txt", "1")
        corpus.write("b.txt", b)
    assert run_job(first, value=value) == (["1", "2", "1"], ["a", "b"])
    assert run_job(second, value=value) == (["1", "3", "1"], ["b"])
    assert run_job(second, value=value) == (["1", "3", "1"], [])
    second.write("a.txt", "4")
    assert run_job(second, value=value) == (["4", "3", "4"], ["a"])
    assert run_job(first, value=value)[0] == ["1", "2", "1"]


@on_directory
def test_a_build_in_python_returns_once_its_share_is_published(member):
    script = """
        import sys, phonocache
        def length(text):
            return [len(text)]
        rows = [{"id": f"k{n}", "text": "x" * n} for n in range(1, 21)]
        result = phonocache.connect().build("d", rows, length, shard=sys.argv[1], progress=False)
        print(result.computed, len(result.dataset))
    """
    counts = []
    for shard in ["0/2", "1/2", "0/1"]:
        corpus = member()
        corpus.write("job.py", textwrap.dedent(script))
        said = subprocess.check_output(
            [sys.executable, "job.py", shard], cwd=corpus.root, env=corpus.environment
        )
        counts.append(tuple(map(int, said.split())))
    share = counts[0][0]
    assert counts == [(share, share), (20 - share, 20), (0, 20)]


def run_script(corpus, script, *words):
    corpus.write("job.py", script)
    done = subprocess.run(
        [sys.executable, "job.py", *words],
        cwd=corpus.root,
        env=corpus.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    corpus.cli("push")
    return done


@on_directory
def test_a_cached_dataset_takes_no_item_without_a_trace_from_the_remote(member):
    script = """
        import sys, phonocache
        from phonocache.torch import CachedDataset
        print(*CachedDataset(sys.argv[1:], phonocache.connect().dataset("items", {})).__getitems__([0, 1]))
    """
    corpus = member()
    corpus.node.publish({"0": "old", "1": "b"}, "items", {})
    corpus.cli("flush", "items")
    assert run_script(corpus, script, "new", "b").stdout == "new b\n"


@on_directory
def test_a_node_that_lacks_files_takes_no_record_from_the_team(member):
    script = """
        import phonocache
        rows = [{"id": name, "path": name} for name in "abc"]
        result = phonocache.connect().build("d", rows, lambda path: [1], files="path", skip_bad=True, progress=False)
        print(len(result.dataset))
    """
    first, second = member(), member()
    for corpus, names in [(first, "abc"), (second, "a")]:
        for name in names:
            corpus.write(name, name)
        assert run_script(corpus, script).stdout == "3\n"
    assert sorted(member().node.dataset()) == ["a", "b", "c"]


@on_directory
def test_a_stale_record_of_a_row_that_now_fails_leaves_the_remote(member):
    corpus = member()
    corpus.write(
        "words.py", "def encode(text):\n    return [int(open('factor').read().split()[len(text) - 1])]"
    )
    corpus.manifest({"a": "x", "b": "xx", "c": "xxx"})
    corpus.write("factor", "1 2 3")
    corpus.build("--python", "words:encode")
    corpus.write("factor", "10 two 30")
    corpus.build("--python", "words:encode", "--skip-bad")
    assert dict(member().node.dataset()) == {"a": [10], "c": [30]}


@on_directory
def test_the_teams_record_of_a_row_that_fails_here_is_not_said_to_have_no_row(member):
    first, second = member(), member()
    first.build(*PYTHON)
    second.manifest({**ROWS, "k1": "raise"})
    assert "no row here" not in second.build(*PYTHON, status=1)["stderr"]


PRECISION = """
    import sys, phonocache, torch
    torch.set_default_dtype(getattr(torch, sys.argv[1]))
    @phonocache.connect(remote=None if sys.argv[2] == "shared" else "").memoize("m")
    def third(n):
        return torch.ones(1) * n / 3
    print(*(third(int(n)).dtype for n in sys.argv[3:]))
"""


@on_directory
def test_a_node_with_records_of_its_own_is_checked_against_the_remote_too(member):
    first, second = member(), member()
    run_script(second, PRECISION, "float64", "alone", "1")
    run_script(first, PRECISION, "float32", "shared", "2")
    assert run_script(second, PRECISION, "float64", "shared", "2").stdout == "torch.float64\n"


@on_directory
def test_tasks_whose_models_draw_an_unused_weight_fill_one_variant(member):
    script = """
        import sys, phonocache, torch
        class Units:
            def __init__(self):
                self.model = torch.nn.Linear(1, 1)
                torch.nn.init.ones_(self.model.weight), torch.nn.init.ones_(self.model.bias)
                self.model.unused = torch.nn.Parameter(torch.rand(4))
            def __call__(self, n):
                return self.model(torch.tensor([float(n)])).detach()
        rows = [{"id": n, "n": n} for n in range(10)]
        print(len(phonocache.connect().build("d", rows, Units, shard=sys.argv[1], progress=False).dataset))
    """
    assert [run_script(member(), script, shard).stdout for shard in ("0/2", "1/2")][1] == "10\n"


def test_a_node_keeps_its_recipe_through_anothers_rebuild(member):
    first, second = member(), member()
    for corpus in (first, second):
        corpus.build(*EXEC)
    second.cli("rebuild", "d")
    assert texts(first) == ROWS
    first.write("factor", "2")
    first.cli("rebuild", "d")
    assert texts(second, 2) == ROWS


def test_the_finished_rows_of_a_killed_build_are_published(member):
    first, second = member(), member()
    first.write("stop at text 20", "")
    with first.start("build", "d", "m.csv", *PYTHON, "-j", "1", "--tag", "all") as build:
        wait_until(lambda: sum(each["records"] for each in first.daemon.status()["datasets"]) == 20)
        build.kill()
    wait_until(lambda: time.sleep(0.1) or second.node.json("ls"), 20)
    with pytest.raises(phonocache.MissingError, match=r"unfinished|killed|not finished"):
        phonocache.Loader({"x": second.node.dataset()}, batch_size=1)
    assert second.build(*PYTHON, "--tag", "all")["computed"] == 10


ITEMS = """
    import sys, phonocache
    from phonocache.torch import CachedDataset
    class Words:
        def __init__(self):
            self.rows = sys.argv[1:]
        def __len__(self):
            return len(self.rows)
        def __getitem__(self, index):
            print("computing", file=sys.stderr)
            return self.rows[index].upper()
    items = CachedDataset(Words(), phonocache.connect().dataset("items", {}))
    print(items[0], items[1])
"""


def test_a_cached_dataset_takes_the_items_of_equal_rows_from_the_remote(member):
    runs = [run_script(member(), ITEMS, *words) for words in ("ab", "ab", "cb")]
    assert [done.stdout for done in runs] == ["A B\n", "A B\n", "C B\n"]
    assert [done.stderr.count("computing") for done in runs[1:]] == [0, 1]


LENGTHS = """
    import sys, phonocache
    def length(text):
        with open("calls", "a") as log:
            print(text, file=log)
        return [len(text) * int(open("factor").read())]
    cache = phonocache.connect()
    if sys.argv[1] == "build":
        cache.build("d", [{"id": "a", "text": "one"}, {"id": "b", "text": "three"}], length, progress=False)
    else:
        print(cache.memoize("d")(length)("three"))
"""


def test_memoize_finds_the_rows_that_another_node_has_built(member):
    first, second = member(), member()
    run_script(first, LENGTHS, "build")
    assert (run_script(second, LENGTHS, "call").stdout, second.calls()) == ("[5]\n", [])


def test_records_that_came_in_a_pack_keep_their_inputs(member, scratch):
    first, second, third = member(), member(), member()
    first.environment["PHONOCACHE_REMOTE"] = ""
    first.build(*PYTHON)
    first.cli("export", "d", scratch / "d.pack")
    second.cli("import", "d", scratch / "d.pack")
    second.cli("push", "d")
    assert third.build(*PYTHON)["computed"] == 0
    third.write("factor", "2")
    assert third.build(*PYTHON)["computed"] == 30


OTHER_LIBRARIES = """
    import os, sys, time, phonocache, torch
    torch.set_default_dtype(getattr(torch, sys.argv[1]))
    DIFFERS = sys.argv[3] == "differs"
    def third(n):
        while n > 30 and os.path.exists("wait"):
            open("started", "w").close()
            time.sleep(0.02)
        return (torch.ones(1) * n / 3).numpy() if DIFFERS else [n]
    rows = [{"id": n, "n": n} for n in range(1, 41)]
    built = phonocache.connect().build("d", rows, third, shard=sys.argv[2] or None, progress=False, jobs=1)
    print(built.dataset.fingerprint)
"""


@on_directory
@pytest.mark.parametrize("values", ["differs", "agrees"])
def test_nodes_that_begin_a_variant_together_are_checked_against_each_other(member, values):
    first, second = member(), member()
    second.write("job.py", OTHER_LIBRARIES)
    second.write("wait", "")
    words = [sys.executable, "job.py", "float64", "1/2", values]
    with subprocess.Popen(
        words,
        cwd=second.root,
        env=second.environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as late:
        try:
            wait_until((second.root / "started").exists)
            variant = run_script(
                first, OTHER_LIBRARIES, "float32", "0/2" * (values == "agrees"), values
            ).stdout
        finally:
            (second.root / "wait").unlink()
        out, said = late.communicate()
    records = member().node.dataset(f"d@{variant.strip()}", check=False)
    if values == "agrees":
        assert (out, len(records)) == (variant, 40)
        return
    assert "its libraries or device give other values" in said
    assert [str(value.dtype) for value in records.values()] == ["float32"] * 40
    assert run_script(second, OTHER_LIBRARIES, "float64", "1/2", values).stdout != variant


@on_directory
def test_the_tasks_of_one_actor_share_a_model(member):
    script = """
        import os, resource, phonocache
        from phonocache._building.front import Task
        resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
        held = [os.dup(0) for _ in range(1024)]
        class Model:
            def __init__(self):
                print("loading", flush=True)
            def __call__(self, text):
                assert text != "bad"
                return [len(text)]
        task, cache = Task("all", {}, []), phonocache.connect()
        for texts in (["a", "bb"], ["bad", "ccc"], ["dddd"]):
            rows = [{"id": text, "text": text} for text in texts]
            cache.build("d", rows, Model, tag=task, shard=(0, 1), skip_bad=True, progress=False)
        print(dict(cache.dataset("d", check=False)))
    """
    assert run_script(member(), script).stdout == "loading\n{'a': [1], 'bb': [2], 'ccc': [3], 'dddd': [4]}\n"
