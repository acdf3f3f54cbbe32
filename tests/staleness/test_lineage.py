"""A value that was computed from other records is computed again when those change, and only then."""

import textwrap

import numpy as np
import pytest

import phonocache
from staleness.runner import ROWS, Project

FEATURES = """
import functools
import phonocache
cache = phonocache.connect()
mels = {opening}
{helpers}
def compute(key):
    print("computing", flush=True)
    return [int({expression})]
"""
START = """
import phonocache
from features import cache, compute, mels
from manifest import read_rows
keys = [row["key"] for row in read_rows()]
"""
FRONTS = {
    "memoize": 'values = list(map(cache.memoize("$name", depends=DEPENDS)(compute), keys))',
    "cache.build": """
        built = cache.build("$name", read_rows(), compute, jobs=1, progress=False, depends=DEPENDS)
        values = built.dataset.get_many(keys)
    """,
    "batched build": """
        from batches import batch, load
        built = cache.build("$name", read_rows(), batch, load=load, batch_size=4, jobs=1, depends=DEPENDS)
        values = built.dataset.get_many(keys)
    """,
    "command": "",
    "CachedDataset": """
        from phonocache.torch import CachedDataset
        class Corpus:
            def __len__(self):
                return len(keys)
            def __getitem__(self, index):
                return compute(keys[index])
        cached = CachedDataset(Corpus(), cache.dataset("$name"))
        values = [cached[index] for index in range(len(keys))]
    """,
    "get_or_compute": """
        derived = cache.dataset("$name")
        values = [derived.get_or_compute(key, lambda: compute(key)) for key in keys]
    """,
    "get_or_compute_many": """
        values = cache.dataset("$name").get_or_compute_many(keys, lambda part: [compute(key) for key in part])
    """,
    "Field": """
        field = phonocache.Field(cache.dataset("$name"), compute=compute)
        values = next(iter(phonocache.Loader({"value": field}, keys, 8, shuffle=False)))["value"]
    """,
}
BATCHES = """
from features import compute
def load(key):
    return {"loaded": compute(key)}
def batch(loaded):
    return loaded
"""
SUM = "mels[key].sum()"
OLD = [[number * number] for number in range(1, 9)]
NEW = [*OLD[:5], [90], *OLD[6:]]


class Lineage:
    """The upstream record "u3" has three times the number 3."""

    def __init__(self, project):
        self.project, self.cache = project, phonocache.connect(project.daemon.socket)
        self.name = "mels/" + project.name
        self.mels = self.cache.dataset(self.name, {"hop": 1})

    def fill(self, mels=None):
        (mels or self.mels).put_many({key: np.full(int(key[1]), int(key[1])) for key in ROWS})
        return self

    def record_again(self, mels=None):
        (mels or self.mels)["u6"] = np.full(9, 10)

    def write(self, expression=SUM, front="memoize", helpers="", before="", depends="[]", opening=None):
        self.front = front
        opening = opening or 'cache.dataset("mels/$name", {"hop": 1})'
        features = FEATURES.format(opening=opening, helpers=textwrap.dedent(helpers), expression=expression)
        script = START + before + "\n" + textwrap.dedent(FRONTS[front]).replace("DEPENDS", depends)
        script = script.replace("import phonocache\n", "import phonocache, features\n")
        self.project.write(f"{features}\n--- batches.py\n{BATCHES}\n--- train.py\n{script}")
        return self

    def run(self):
        return self.project.build() if self.front == "command" else self.project.run()

    def outcome(self):
        run = self.run()
        return run.values, run.calls


@pytest.fixture
def lineage(project):
    return Lineage(project).fill()


@pytest.mark.parametrize("front", FRONTS)
def test_only_the_record_whose_upstream_has_changed_is_computed_again(lineage, front):
    assert lineage.write(front=front).run().values == OLD
    with lineage.mels.rebuild() as fresh:
        lineage.fill(fresh)
    assert lineage.outcome() == (OLD, 0)
    lineage.record_again()
    assert lineage.outcome() == (NEW, 1)
    assert len(lineage.project.variants()) == 1


def test_a_clip_that_is_recorded_again_goes_down_a_chain_of_builds(project):
    case = """
        --- train.py
        import functools
        import phonocache
        from manifest import read_rows
        import steps
        cache, rows = phonocache.connect(), [{"key": row["key"], "clip": row["key"] + ".txt"} for row in read_rows()]
        results = [cache.build("mels/$name", rows, steps.mel, files="clip", jobs=1, progress=False)]
        for name, step in [("frames/$name", steps.frames), ("$name", steps.seconds)]:
            results.append(cache.build(name, rows, functools.partial(step, results[-1].dataset), jobs=1))
        values = [[result.computed for result in results], results[-1].dataset.get_many(["u5", "u6"])]
        --- steps.py
        def mel(clip):
            return list(open(clip, "rb").read())
        def frames(mels, key):
            return len(mels[key])
        def seconds(frames, key):
            return frames[key] / 2
        --- prepare.py
        for number in range(1, 9):
            open(f"u{number}.txt", "w").write(<<"ab" => {5: "cd", 6: "abcd"}.get(number, "ab")>>)
    """
    assert project.write(case).run().values == [[8, 8, 8], [1, 1]]
    assert project.write(case, changed=True).run().values == [[2, 2, 1], [1, 2]]


LOADER = 'phonocache.Loader({"mel": mels}, KEYS, 8)'
READS = {
    "mels.get(key).sum()": 1,
    "mels.get_many([key])[0].sum()": 1,
    "mels.shapes([key])[0][0]": 1,
    "mels.get_slice(key, 0, 2).sum()": 1,
    "mels.get_padded([key])[0].sum()": 1,
    'cache.dataset("mels/$name")[key].sum()': 1,
    'key + "b" in mels': 1,
    'len(mels.missing([key + "b"]))': 1,
    "len(mels)": 8,
    "len(list(mels))": 8,
    "sum(mel.sum() for _, mel in mels.items())": 8,
    f'sum(batch["mel"].sum() for batch in {LOADER.replace("KEYS", "None")})': 8,
    f'sum(batch["mel"].sum() for batch in {LOADER.replace("KEYS", "[key]")})': 8,
    'len(phonocache.Loader({"mel": mels}, batch_size=1))': 8,
    'len(phonocache.Loader({"mel": mels}, ["u5", "u6"], max_tokens=16, shuffle=False))': 8,
    'len(__import__("phonocache.torch").torch.BucketBatchSampler(mels, ["u5", "u6"], max_tokens=16))': 8,
}


@pytest.mark.parametrize(("expression", "calls"), READS.items())
def test_each_way_to_read_counts(lineage, expression, calls):
    first = lineage.write(expression).run()
    assert lineage.outcome() == (first.values, 0)
    lineage.record_again()
    lineage.mels["u6b"] = np.ones(1, int)
    second = lineage.run()
    assert first.values != second.values == lineage.project.truth()
    assert calls <= second.calls <= calls + (calls > 1)  # One more may tell whether the function is random.


def test_more_calls_than_python_needs_to_specialise_keep_their_inputs_apart(lineage):
    before = "keys = [str(number) for number in range(100)]"
    lineage.mels.put_many({str(number): np.ones(1) for number in range(100)})
    lineage.write("mels.get(key).sum()", before=before).run()
    lineage.mels["0"] = np.ones(2)
    assert lineage.run().calls == 1


@pytest.mark.parametrize("front", ["memoize", "cache.build", "batched build"])
def test_a_dataset_in_depends_is_an_input_of_each_record(lineage, front):
    lineage.write("key[1]", front, depends="[mels]").run()
    assert lineage.run().calls == 0
    lineage.record_again()
    assert lineage.run().calls >= len(ROWS)
    assert len(lineage.project.variants()) == 1
    lineage.mels.clear()
    assert lineage.run().calls == 0


def test_a_handle_without_a_config_follows_its_name_to_a_new_variant(lineage):
    lineage.write(opening='cache.dataset("mels/$name")').run()
    lineage.project.cli("flush", lineage.name)
    assert lineage.outcome() == (OLD, 0)
    lineage.fill(newer := lineage.cache.dataset(lineage.name, {"hop": 2})).record_again(newer)
    assert lineage.outcome() == (NEW, 1)


def test_another_config_upstream_gives_its_values(lineage):
    lineage.write().run()
    lineage.fill(newer := lineage.cache.dataset(lineage.name, {"hop": 2})).record_again(newer)
    assert lineage.write(opening='cache.dataset("mels/$name", {"hop": 2})').run().values == NEW


def test_an_upstream_in_another_cache(lineage, daemon):
    lineage.write().run()
    other = phonocache.connect(daemon.socket).dataset(lineage.name, {"hop": 1})
    lineage.fill(other).record_again(other)
    lineage.write(opening=f'phonocache.connect("{daemon.socket}").dataset("mels/$name", {{"hop": 1}})')
    assert lineage.run().values == NEW
    lineage.fill(other)
    assert lineage.outcome() == (OLD, 1)


def test_a_deleted_upstream_record_is_an_error_but_a_dropped_dataset_is_no_change(lineage):
    lineage.write().run()
    del lineage.mels["u6"]
    with pytest.raises(AssertionError, match="MissingError"):
        lineage.run()
    lineage.project.cli("flush", lineage.name)
    assert lineage.outcome() == (OLD, 0)


KEPT = {
    "lru_cache": """
        @functools.cache
        def total(key):
            return int(SOURCE)
    """,
    "dict": """
        TOTALS = {}
        def total(key):
            if key not in TOTALS:
                TOTALS[key] = int(SOURCE)
            return TOTALS[key]
    """,
    "attribute": """
        class Totals:
            def __init__(self, mels):
                self.mels, self.known = mels, {}
            def __call__(self, key):
                if key not in self.known:
                    self.known[key] = int(self.mels[key].sum())
                return self.known[key]
        total = Totals(mels)
    """,
    "method": """
        class Totals:
            def __init__(self, mels):
                self.mels = mels
            @functools.cache
            def of(self, key):
                return int(self.mels[key].sum())
        total = Totals(mels).of
    """,
    "lru_cache around a memoized function": """
        @cache.memoize("inner/$name")
        def inner(key):
            return int(SOURCE)
        @functools.cache
        def total(key):
            return inner(key)
    """,
}
FILLED = {
    "by the first call": "",
    "before the first call": 'features.total("u6")',
    "between calls": 'keys = (key for key in keys if key < "u2" or features.total("u6"))',
}


@pytest.mark.parametrize("filled", FILLED)
@pytest.mark.parametrize("keeper", KEPT)
def test_a_record_that_the_code_has_kept_counts(lineage, keeper, filled):
    expression = 'key > "u1" and total("u6")'
    lineage.write(expression, helpers=KEPT[keeper].replace("SOURCE", SUM), before=FILLED[filled])
    assert lineage.run().values == [[0], *[[36]] * 7]
    assert lineage.run().calls == 0
    lineage.record_again()
    assert lineage.run().values == [[0], *[[90]] * 7]


INNER = {
    "memoize": """
        @cache.memoize("inner/$name")
        def inner(key):
            return int(mels[key].sum())
    """,
    "get_or_compute": """
        totals = cache.dataset("inner/$name")
        def inner(key):
            return totals.get_or_compute(key, lambda: int(mels[key].sum()), key)
    """,
    "get_or_compute_many": """
        totals = cache.dataset("inner/$name")
        def inner(key):
            return totals.get_or_compute_many([key], lambda part: [int(mels[k].sum()) for k in part], [key])[0]
    """,
}


@pytest.mark.parametrize("before", ["", "list(map(features.inner, keys))"], ids=["miss", "hit"])
@pytest.mark.parametrize("inner", INNER)
def test_an_outer_function_rests_on_the_inner_record_and_on_its_inputs(lineage, inner, before):
    assert lineage.write("inner(key)", helpers=INNER[inner], before=before).run().values == OLD
    lineage.write("inner(key)", helpers=INNER[inner]).record_again()
    assert lineage.outcome() == (NEW, 1)
    name = "inner/" + lineage.project.name
    lineage.cache.dataset(f"{name}@{lineage.cache.dataset(name).fingerprint}").put("u1", 7, source="u1")
    assert lineage.outcome() == ([[7], *NEW[1:]], 1)
    lineage.project.cli("flush", name)
    assert lineage.outcome() == ([[7], *NEW[1:]], 0)


@pytest.mark.parametrize("opening", [None, 'cache.dataset("mels/$name")'])
def test_a_pack_of_derived_records_is_held_against_the_upstream_where_it_arrives(
    lineage, interpreters, daemon, scratch, opening
):
    lineage.write(opening=opening).run()
    lineage.project.cli("export", lineage.project.name, scratch / "derived.pack")
    there = Lineage(Project(interpreters, daemon, scratch / "there", lineage.project.name))
    there.write(opening=opening).project.cli("import", there.project.name, scratch / "derived.pack")
    assert there.outcome() == (OLD, 0)
    assert there.fill().outcome() == (OLD, 0)
    there.record_again()
    assert there.outcome() == (NEW, 1)


def test_more_records_than_a_trace_can_name_count_as_their_dataset(lineage):
    lineage.mels.put_many({f"clip {number}": 1 for number in range(100_000)})
    lineage.write('sum(mels[f"clip {number}"] for number in range(100_000))', before='keys = ["u1"]')
    assert lineage.run().values == [[100_000]]
    assert lineage.run().calls == 0
    lineage.mels["clip 77777"] = 2
    assert lineage.run().values == [[100_001]]


@pytest.mark.parametrize("filled", ["by the first call", "between calls"])
def test_statistics_that_the_code_has_kept_count_for_each_record(lineage, filled):
    helpers = """
        @functools.cache
        def total():
            return sum(mels[f"u{number}"].sum() for number in range(1, 400))
    """
    lineage.mels.put_many({f"u{number}": np.zeros(1, int) for number in range(9, 400)})
    lineage.write('key > "u1" and total()', helpers=helpers, before=FILLED[filled].replace('"u6"', ""))
    assert lineage.run().values == [[0], *[[204]] * 7]
    assert lineage.run().calls == 0
    lineage.record_again()
    assert lineage.run().values == [[0], *[[258]] * 7]
