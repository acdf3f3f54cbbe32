"""What the table of changes cannot show: spot checks, warnings, notices, and records from elsewhere."""

import json

import pytest

from staleness.cases import environment, models
from staleness.runner import ROWS, SPOT_CHECK, Project, check_change_that_matters

HELPER = """
    from text import clean
    def compute(text):
        print("computing")
        return clean(text)
    --- text.py
    def clean(text):
        return text.<<lower => upper>>()
"""

# Nothing can see this change: the shell opens the file.
HIDDEN = """
    import subprocess
    def compute(text):
        print("computing")
        return subprocess.check_output("cat voice.*", shell=True, text=True) + text
    --- voice.txt
    <<en-us => en-gb>>
"""

DATABASE = """
    import sqlite3
    lexicon_db = sqlite3.connect(":memory:")
    def compute(text):
        return lexicon_db.execute("select lower(?)", [text]).fetchone()[0]
"""

FRONTS = ["memoize", "dataset", "build"]
FRONTS_BUILD_LONG = ["memoize", "dataset", pytest.param("build", marks=pytest.mark.long)]


def memoized(options):
    """A script that gives these options to `memoize`."""
    return f"""
        --- train.py
        from pathlib import Path
        import phonocache
        import features
        from manifest import read_rows
        cached = phonocache.connect().memoize("$name", {options})(features.compute)
        values = [cached(row["text"]) for row in read_rows()]
    """


def calls(runs):
    return sum(run.calls for run in runs)


ON_A_DEVICE = """
    import os
    import g2p
    DEVICE = f"cuda:{os.environ['LOCAL_RANK']}"
    class Phonemizer:
        def __init__(self, device):
            self.device = device
        def __call__(self, text):
            return g2p.convert(text) if self.device.startswith("cuda") else None
    phonemizer = Phonemizer(DEVICE)
    def compute(text):
        print("computing")
        return phonemizer(text)
"""
RANKS = [{"LOCAL_RANK": str(rank), "RANK": str(rank), "WORLD_SIZE": "8"} for rank in range(8)]


@pytest.mark.parametrize("front", ["memoize", "dataset"])
def test_eight_ranks_make_one_variant_and_one_spot_check(project, front):
    case = (ON_A_DEVICE, environment.library("def convert(text):\n    return text.lower()"))
    first = project.write(case).ranks(RANKS, front)
    assert len(ROWS) <= calls(first) <= len(ROWS) + SPOT_CHECK
    assert calls(project.ranks(RANKS, front)) == 0
    upgraded = project.write(case, changed=True).ranks(RANKS, front)
    assert 1 <= calls(upgraded) <= SPOT_CHECK
    assert project.run(front, LOCAL_RANK="0").calls == 0
    assert len(project.variants()) == 1
    assert all(run.values == [text.lower() for text in ROWS.values()] for run in first + upgraded)


def test_eight_ranks_all_leave_a_variant_that_fails_its_spot_check(project):
    case = (ON_A_DEVICE, environment.library(environment.CONVERT))
    project.write(case).run(LOCAL_RANK="0")
    upgraded = project.write(case, changed=True).ranks(RANKS)
    assert all(run.values == [text.upper() for text in ROWS.values()] for run in upgraded)
    assert calls(upgraded) <= len(ROWS) + 2 * SPOT_CHECK
    assert len(project.variants()) == 2


def test_ranks_that_read_their_number_in_the_body_share_a_variant(project):
    project.write("""
        import os
        def compute(text):
            print("computing")
            device = "cuda:" + os.environ["LOCAL_RANK"]
            return text if device.startswith("cuda") else None
    """)
    assert calls(project.ranks(RANKS)) <= len(ROWS) + SPOT_CHECK
    assert len(project.variants()) == 1


def test_a_spot_check_never_deletes(project):
    case = environment.CASES["an upgraded library"]
    first = project.write(case).run()
    (old,) = project.variants()
    project.write(case, changed=True).run()
    assert project.records(f"@{old}") == [text.lower() for text in sorted(ROWS.values())]
    assert project.write(case).run().values == first.values
    assert len(project.variants()) == 2


@pytest.mark.parametrize(("error", "variants"), [("1e-6", 1), ("1e-3", 2)])
def test_a_spot_check_forgives_rounding_only(project, error, variants):
    source = (
        f"import numpy as np\ndef convert(text):\n    return np.ones(9) * len(text) * (1 + <<0 => {error}>>)"
    )
    case = (ON_A_DEVICE, environment.library(source))
    project.write(case).run(LOCAL_RANK="0")
    project.write(case, changed=True).run(LOCAL_RANK="0")
    assert len(project.variants()) == variants


def test_a_spot_check_leaves_the_random_generators_alone(project):
    project.write("""
        --- train.py
        import random
        import numpy as np
        import phonocache
        import torch
        def draw():
            return [random.random(), np.random.rand(), float(torch.rand(1))]
        @phonocache.connect().memoize("$name")
        def lower(text):
            print("computing")
            draw()
            return text.lower()
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        lower("A"), lower("B")
        values = draw()
    """)
    project.run()
    checked, unchecked = project.run(PHONOCACHE_CHECK="2"), project.run()
    assert (checked.calls, unchecked.calls) == (2, 0)
    assert checked.values == unchecked.values


@pytest.mark.parametrize("front", ["memoize", "build"])
def test_undoing_an_edit_leads_back_to_the_old_records(project, front):
    first = project.write(HELPER).run(front)
    project.write(HELPER, changed=True).run(front)
    again = project.write(HELPER).run(front)
    assert (again.values, again.calls) == (first.values, 0)


@pytest.mark.parametrize("front", FRONTS_BUILD_LONG)
def test_one_new_recording_costs_one_record(project, front):
    case = """
        def compute(key):
            print("computing")
            with open(f"{key}.lab") as file:
                return file.read()
        --- prepare.py
        for number in <<range(1, 9) => [6]>>:
            with open(f"u{number}.lab", "w") as file:
                file.write("take <<1 => 2>>")
    """
    project.write(case).run(front)
    second = project.write(case, changed=True).run(front)
    assert (second.values.count("take 2"), len(project.variants())) == (1, 1)
    assert second.calls <= 2  # The second call tells whether the function is random.


DITHER = """
    import numpy as np
    def compute(text):
        print("computing")
        return len(text) + np.random.normal(size=4)
"""


@pytest.mark.parametrize("front", FRONTS)
def test_a_random_function_is_cached_with_one_warning(project, front):
    first = project.write(DITHER).run(front)
    (warning,) = first.said("random")
    assert "allow_random=True" in warning
    second = project.run(front)
    assert (second.values, second.calls, len(project.variants())) == (first.values, 0, 1)


def test_allow_random_silences_the_warning(project):
    first = project.write((DITHER, memoized("allow_random=True"))).run()
    assert (first.said("phonocache"), first.calls) == ([], len(ROWS))
    assert project.run().values == first.values


@pytest.mark.parametrize("front", ["memoize", "dataset"])
def test_an_ordinary_function_gets_no_warning(project, front):
    assert project.write(HELPER).run(front).said("phonocache") == []


@pytest.mark.parametrize("named", ['Path("voice.txt")', 'Path("voice.txt").read_text()'])
def test_depends_names_what_nothing_can_see(project, named):
    case = HIDDEN, memoized(f"depends=[{named}]")
    check_change_that_matters(project, case, "script")
    assert project.run().calls == 0


def test_depends_is_honoured_by_a_build(project):
    project.write(HIDDEN).build("--depends", "voice.txt")
    assert project.write(HIDDEN, changed=True).build("--depends", "voice.txt").values == project.truth()


@pytest.mark.parametrize("changed", ["script", "model"])
def test_the_files_of_a_command_are_followed(project, changed):
    case = f"""
        --- encode.awk
        BEGIN {{ getline factor < model }} {{ print NF * factor + {"<<0 => 1>>" if changed == "script" else 0} }}
        --- bpe.model
        {"<<1 => 2>>" if changed == "model" else 1}
    """
    producer = "--exec", "awk -v model=bpe.model -f encode.awk"
    assert project.write(case).build(producer=producer).values[0] == [5]
    assert project.write(case, changed=True).build(producer=producer).values[0] == [
        6 if changed == "script" else 10
    ]


@pytest.mark.parametrize("option", ["config=model", 'config={"ssl": model, "layer": 6}', "depends=[model]"])
def test_a_model_in_config_or_depends_counts_by_its_weights(project, option):
    # The function never touches the model, as when a server runs it.
    model = "from model import Encoder\nmodel = Encoder(<<1 => 2>>).eval()\n"
    case = HIDDEN, model, models.MODEL, memoized(option.replace("model", "features.model"))
    check_change_that_matters(project, case, "script")
    assert project.run().calls == 0


@pytest.mark.parametrize("front", FRONTS_BUILD_LONG)
def test_a_check_on_request_keeps_right_records(project, front):
    project.write(HELPER).run(front)
    assert project.run(front, PHONOCACHE_CHECK="5").calls == 5
    assert len(project.variants()) == 1
    assert project.run(front).calls == 0


@pytest.mark.parametrize("front", FRONTS)
def test_a_check_on_request_finds_what_nothing_can_see(project, front):
    project.write(HIDDEN).run(front)
    truth = project.write(HIDDEN, changed=True).truth()
    assert project.run(front, PHONOCACHE_CHECK="2").values == truth
    assert project.run(front).values == truth


def test_verify_computes_a_builds_rows_again(project):
    project.write(HIDDEN).build()
    project.cli("verify", project.name, "--recompute", "2")
    project.write(HIDDEN, changed=True)
    done = project.cli("verify", project.name, "--recompute", "2", "--json", status=1)
    assert len(json.loads(done.stdout)["differing"]) == 2


@pytest.mark.parametrize("options", ["", 'config={"voice": "en"}', "version=2"])
def test_an_object_that_cannot_be_followed_is_named_in_every_run(project, options):
    project.write((DATABASE, memoized(options)))
    for _ in range(2):
        assert len(project.run().said("lexicon_db")) == 1


@pytest.mark.parametrize("front", ["dataset", "build"])
def test_the_other_fronts_name_it_too(project, front):
    project.write(DATABASE)
    for _ in range(2):
        assert project.run(front).said("lexicon_db")


def test_an_object_that_raises_when_looked_at_is_no_error(project):
    project.write("""
        class Remote:
            def __getattr__(self, name):
                raise ConnectionError(name)
            def __repr__(self):
                raise ConnectionError
            def __reduce__(self):
                raise ConnectionError
            def lower(self, text):
                return text.lower()
        remote = Remote()
        def ask(server, text):
            return [server][0].lower(text)
        def compute(text):
            return ask(remote, text)
    """)
    assert project.run().values == project.truth()


TWO_TOKENIZERS = """
    --- train.py
    import phonocache
    class Tokenizer:
        def __init__(self, width):
            self.width = width
        @phonocache.connect().memoize("$name"OPTIONS)
        def encode(self, text):
            print("computing")
            return text[: self.width]
    short, long, short_too = Tokenizer(1), Tokenizer(2), Tokenizer(1)
    values = [each.encode(text) for text in ("abc", "xyz") for each in (short, long, short_too)]
"""


@pytest.mark.parametrize("options", ["", ', key="text"', ', ignore=["self"]'])
def test_each_instance_has_its_own_values(project, options):
    project.write(TWO_TOKENIZERS.replace("OPTIONS", options))
    first, second = project.run(), project.run()
    assert first.values == second.values == ["a", "ab", "a", "x", "xy", "x"]
    assert second.calls == 0


IN_ONE_PROCESS = {
    "an attribute": (
        """
        class Cutter:
            width = 3
            def cut(self, text):
                return text[: self.width]
        cutter = Cutter()
        def compute(text):
            return cutter.cut(text)
        def change():
            cutter.width = 4
        """,
    ),
    "a helper, defined again as in a notebook": (
        """
        def clean(text):
            return text.lower()
        def compute(text):
            return clean(text)
        def change():
            exec("def clean(text): return text.upper()", globals())
        """,
    ),
    "a module, reloaded": (
        """
        import importlib, pathlib
        import text as tx
        def compute(text):
            return tx.clean(text)
        def change():
            pathlib.Path("text.py").write_text("def clean(text): return text.upper()")
            importlib.reload(tx)
        --- text.py
        def clean(text):
            return text.lower()
        """,
    ),
    "a variable": (
        """
        import os
        def compute(text):
            return os.getenv("VOICE", "en") + text
        def change():
            os.environ["VOICE"] = "de"
        """,
    ),
    "a file": (
        """
        from pathlib import Path
        def compute(text):
            return Path("voice").read_text() + text
        def change():
            Path("voice").write_text("de")
        --- voice
        en
        """,
    ),
    "one layer, through data": (
        models.FEATURES,
        "def change():\n    list(model.parameters())[1].data.mul_(2)\n",
        models.MODEL,
    ),
    "a hook on a layer": (
        models.FEATURES,
        "def change():\n    list(model.modules())[1].register_forward_hook(lambda _, __, out: 2 * out)\n",
        models.MODEL,
    ),
    "autocast": (models.FEATURES, "def change():\n    torch.autocast('cpu').__enter__()\n", models.MODEL),
    "an interpolated setting": (
        """
        from omegaconf import OmegaConf
        cfg = OmegaConf.create({"width": 3, "text": {"width": "${width}"}})
        def compute(text):
            return text[: cfg.text.width]
        def change():
            cfg.width = 4
        """,
    ),
    "a long list, reversed": (
        """
        WORDS = [str(number) for number in range(5000)]
        def compute(text):
            return WORDS[len(text)]
        def change():
            WORDS.reverse()
        """,
    ),
    "train": (models.FEATURES, "def change():\n    model.train()\n", models.MODEL),
    "load_state_dict": (
        models.FEATURES,
        "def change():\n    model.load_state_dict(Encoder(1).state_dict())\n",
        models.MODEL,
    ),
}


@pytest.mark.parametrize("change", IN_ONE_PROCESS)
def test_a_change_between_two_calls_of_one_process_is_noticed(project, change):
    script = """
        --- train.py
        import phonocache
        from features import change, compute
        cached = phonocache.connect().memoize("$name")(compute)
        cached("The cat")
        before = cached("The cat")
        change()
        values = before, cached("The cat"), compute("The cat")
    """
    before, after, truth = project.write((*IN_ONE_PROCESS[change], script)).run().values
    assert after == truth != before


def decorated(options):
    return f"""
        import phonocache
        @phonocache.connect().memoize("$name", {options})
        def compute(key, text):
            print("computing")
            return text.lower()
        --- train.py
        from features import compute
        from manifest import read_rows
        values = [compute(row["key"], row["text"]) for row in read_rows()]
    """


@pytest.mark.parametrize("fronts", [("build", "memoize"), ("memoize", "build")])
@pytest.mark.parametrize("settings", ["", 'config={"hop": 256}, version=2'])
def test_build_and_memoize_share_a_variant_and_its_records(project, fronts, settings):
    project.write(decorated(f'key="key", {settings}'))
    first, second = map(project.run, fronts)
    assert (second.values, second.calls) == (first.values, 0)
    assert len(project.variants()) == 1
    assert project.records() == first.values


@pytest.mark.parametrize("fronts", [("build", "memoize"), ("memoize", "build")])
def test_they_share_them_for_a_function_of_the_text_alone(project, fronts):
    project.write(HELPER)
    _, second = map(project.run, fronts)
    assert len(project.variants()) == 1
    assert project.records()
    assert second.calls == 0


@pytest.mark.parametrize("setting", ['config={"hop": <<256 => 128>>}', "version=<<1 => 2>>"])
def test_a_build_honours_the_decorators_settings(project, setting):
    case = decorated(f'key="key", {setting}')
    project.write(case).build()
    assert project.write(case, changed=True).build().calls >= len(ROWS)
    assert len(project.variants()) == 2


def test_an_annotation_that_converts_a_column_counts_in_a_build(project):
    case = """
        def compute(speaker<< => : int>>):
            return speaker * 2
        --- metadata.csv
        key|speaker|text
        a|3|Hi.
    """
    assert project.write(case).build().values == ["33"]
    assert project.write(case, changed=True).build().values == [6]


@pytest.fixture
def elsewhere(interpreters, daemon, scratch, project):
    """The same project on another machine."""
    return Project(interpreters, daemon, scratch / "elsewhere", project.name)


def send(source, target, status=0):
    pack = source.scratch / "values.pack"
    source.cli("export", source.name, pack)
    target.cli("import", target.name, pack, status=status)


PACKED = {
    "code": HELPER,
    "state": """
        class Cutter:
            def __init__(self, width):
                self.width = width
            def __call__(self, text):
                return text[: self.width]
        cut = Cutter(<<8 => 9>>)
        def compute(text):
            print("computing")
            return cut(text)
    """,
    "file": """
        def compute(text):
            print("computing")
            with open("lexicon.txt") as file:
                return text.replace(*file.read().split())
        --- lexicon.txt
        cat <<kat => cot>>
    """,
}


@pytest.mark.parametrize("front", FRONTS_BUILD_LONG)
@pytest.mark.parametrize("kind", ["code", "file"])
def test_a_pack_of_the_same_project_is_used(project, elsewhere, kind, front):
    made = elsewhere.write(PACKED[kind]).run(front)
    send(elsewhere, project.write(PACKED[kind]))
    here = project.run(front)
    assert here.values == made.values
    assert here.calls <= SPOT_CHECK
    assert len(project.variants()) == 1


@pytest.mark.parametrize("has_its_own", [False, True])
@pytest.mark.parametrize("kind", PACKED)
def test_a_pack_of_other_code_or_state_is_not_used(project, elsewhere, kind, has_its_own):
    elsewhere.write(PACKED[kind], changed=True).run()
    project.write(PACKED[kind])
    if has_its_own:
        project.run()
    send(elsewhere, project, status=None)
    assert project.run().values == project.truth()


def test_a_pack_serves_no_record_of_another_lexicon(project, elsewhere):
    case = """
        import json
        def compute(text):
            with open("lexicon.json") as file:
                return [json.load(file).get(text, text)]
        --- lexicon.json
        {"Printing is an art.": "<<rare => mended>>"}
    """
    elsewhere.write(case).run()
    send(elsewhere, project.write(case, changed=True))
    assert project.run().values == project.truth()


def test_extra_calls_leave_the_callers_arguments_alone(project):
    case = """
        --- train.py
        import numpy as np
        import phonocache
        import g2p
        @phonocache.connect().memoize("$name")
        def scaled(wave, row):
            wave *= row.pop("gain")
            return round(float(wave[0] + np.random.rand() / 10)), g2p.convert("A")
        values = scaled(np.ones(4), {"gain": 3})[0]
    """
    case = (case, environment.library(environment.CONVERT))
    assert (project.write(case).run().values, project.write(case, changed=True).run().values) == (3, 3)


@pytest.mark.parametrize("front", ["memoize", "dataset"])
def test_two_jobs_with_other_variables_each_get_their_own_values(project, front):
    project.write("""
        import os, time
        def compute(text):
            time.sleep(0.02)
            return os.environ["VOICE"] + text
    """)
    voices = ["en", "de"]
    for voice, run in zip(voices, project.ranks([{"VOICE": voice} for voice in voices], front), strict=True):
        assert run.values == [voice + text for text in ROWS.values()]


def test_a_vocabulary_that_grows_is_warned_of(project):
    project.write("IDS = {}\ndef compute(text):\n    return IDS.setdefault(text, len(IDS))")
    assert len(project.run().said("adds to IDS")) == 1


def test_a_shard_of_other_code_does_not_join_a_build(project, elsewhere):
    project.write(HELPER).build()
    (own,) = project.variants()
    pack = elsewhere.scratch / "shard.pack"
    words = "metadata.csv", "--python", "features:compute", "--shard", "0/2", "-o", pack
    elsewhere.write(HELPER, changed=True).cli("build", project.name, *words)
    project.cli("import", project.name, pack, status=None)
    assert project.records(f"@{own}") == project.build().values == project.truth()


@pytest.mark.parametrize("front", FRONTS)
def test_the_notice_and_status_name_an_edited_helper(project, front):
    project.write(HELPER).run(front)
    assert len(project.write(HELPER, changed=True).run(front).said("text.py: clean() was edited")) == 1
    # A CachedDataset keeps its one variant.
    for words in [] if front == "dataset" else [(), (project.name,)]:
        assert "text.py: clean() was edited" in project.cli("status", *words).stdout


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (PACKED["state"], "cut"),
        (environment.CASES["an upgraded library"], "g2p"),
        (models.CASES["eval"], "model"),
    ],
    ids=["object", "library", "model"],
)
def test_the_notice_and_status_name_other_causes(project, case, cause):
    project.write(case).run()
    assert project.write(case, changed=True).run().said(cause)
    assert cause in project.cli("status", project.name).stdout
