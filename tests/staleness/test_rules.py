"""Which runs share a variant and its records, and how a user names what else counts."""

import pytest

from staleness.cases import models
from staleness.runner import ROWS, check_change_that_matters
from staleness.samples import FRONTS_BUILD_LONG, HELPER, HIDDEN, memoized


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


def test_annotations_that_nothing_reads_count_under_no_python(project):
    case = """
        class Style:
            mark: <<str => object>> = "!"
        def compute(text):
            print("computing")
            return text + vars(Style)["mark"]
    """
    project.write(case).run()
    assert project.write(case, changed=True).run().calls == 0
