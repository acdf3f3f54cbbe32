"""The three producers, and what it costs when they misbehave."""

import json
import shutil

import pytest

from support.building import EXEC, FLUSHING_EXEC, PRODUCER, PYTHON
from support.programs import run


@pytest.mark.parametrize("producer", [PYTHON, EXEC, FLUSHING_EXEC], ids=["python", "exec", "flushing"])
def test_a_crash_or_an_error_costs_one_named_row(corpus, producer):
    good = {f"k{i}": f"row {i}" for i in range(40)}
    rows = list(good.items())
    corpus.manifest(
        [*rows[:5], ("x", "crash"), *rows[5:], ("y", "exit"), ("z", "raise"), ("last", "nothing")]
    )
    summary = corpus.build(*producer, "-j", "2", status=1)
    assert (corpus.texts(), summary["rejected"]) == (good, 4)
    for line in (
        "m.csv:6: x: ",
        "m.csv:42: y: ",
        "status 3",
        "m.csv:43: z: ",
        "no such word",
        "m.csv:44: last: ",
    ):
        assert line in summary["stderr"]


@pytest.mark.parametrize("producer", [PYTHON, EXEC], ids=["python", "exec"])
def test_a_hang_costs_one_named_row(corpus, producer):
    corpus.manifest({"a": "hang", "b": "two"})
    stderr = corpus.build(*producer, "--row-timeout", "2", status=1)["stderr"]
    assert ("m.csv:1: a: " in stderr, "--row-timeout" in stderr, corpus.texts()) == (True, True, {"b": "two"})


def test_a_build_that_is_suspended_does_not_take_that_for_a_hang(corpus):
    corpus.manifest({"a": "one"})
    corpus.write(
        "user.py",
        """
        import os, signal, time

        def suspend(text):
            os.kill(os.getppid(), signal.SIGSTOP)
            time.sleep(0.9)
            os.kill(os.getppid(), signal.SIGCONT)
            time.sleep(0.05)
            return [1]
        """,
    )
    assert corpus.build("--python", "user:suspend", "--row-timeout", "0.8")["stored"] == 1


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("grep -v 22 | cat", "m.csv:3: b: "),
        ("sed /22/p", "m.csv:3: b: "),
        ("echo 0; cat", "printed 4 lines for 3"),
        ("head -n 2", "printed 2 lines for 3"),
        ("yes 1", "exactly one line"),
        ("no-such-program-here", "cannot run"),
    ],
)
def test_a_wrong_number_of_lines_is_an_error_never_a_shift(corpus, command, said):
    corpus.write("m.csv", "key|text\na|11 1\nb|22 2\nc|33 3\n")
    assert said in corpus.build("--exec", command, status=1)["stderr"]
    assert corpus.records() == {}


def test_a_command_that_always_fails_is_not_tried_on_every_row(corpus):
    corpus.manifest((f"k{i}", f"row {i}") for i in range(5000))
    assert "first 20 rows" in corpus.build("--exec", "false", status=1)["stderr"]


def test_text_reaches_a_command_on_stdin_alone(corpus):
    rows = {"a": "$(touch hacked); `touch hacked` 'x\" \\n", "b": "two\nlines"}
    corpus.write(
        "m.jsonl", "".join(json.dumps({"id": key, "text": text}) + "\n" for key, text in rows.items())
    )
    corpus.build(*EXEC, manifest="m.jsonl")
    assert corpus.texts() == {**rows, "b": "two lines"}
    assert not (corpus.root / "hacked").exists()
    assert "not a line of integers" in corpus.build("--exec", "cat", manifest="m.jsonl", status=1)["stderr"]


def test_parameters_are_filled_by_column_and_setting(corpus):
    corpus.write("m.csv", "id|text|Speaker Id\na|one|4\nb|one|5\n")
    corpus.write("settings.json", '\ufeff{"hop": 256, "unused": 0.1}')
    corpus.write(
        "user.py",
        """
        import os, sys
        import numpy as np
        print("loading")

        def features(key, speaker_id: int, text, hop, other=7):
            print("noise", sys.stdin.read()); os.write(1, b"{}\\n"); os.system("echo more")
            return {"all": (key, speaker_id, text, hop, other), "mel": np.ones((80, 900), "f4")}

        lone = lambda sentence: sentence
        """,
    )
    corpus.build("--python", "user:features", "--config", "settings.json")
    dataset = corpus.cache.dataset("d")
    assert (dataset["b"]["all"], dataset["a"]["mel"].sum()) == (("b", 5, "one", 256, 7), 72000)
    assert dataset.config["settings"] == {"hop": 256, "unused": 0.1}
    corpus.cli("build", "lone", "m.csv", "--python", corpus.root / "user.py:lone")
    assert corpus.cache.dataset("lone").get("a", source="one") == "one"
    assert (
        "'hop': the first row has key, text" in corpus.build("--python", "user:features", status=2)["stderr"]
    )


def test_audio_counts_by_its_contents(corpus):
    corpus.manifest({"a": "one", "b": "two", "c": "three"})
    corpus.write("user.py", "def read(audio): return open(audio).read()\ndef both(audio, text): return text")
    (corpus.root / "wavs").mkdir()
    corpus.write("wavs/a.wav", "take 1")
    corpus.write("wavs/b.wav", "other")

    def build(folder, function="read"):
        return corpus.build("--python", f"user:{function}", "--audio", folder + "/{key}.wav", "--skip-bad")

    assert 'm.csv:3: c: cannot read "wavs/c.wav"' in build("wavs")["stderr"]
    shutil.copytree(corpus.root / "wavs", corpus.root / "moved")
    assert build("moved")["computed"] == 0
    corpus.write("moved/a.wav", "take 2")
    clip = corpus.root / "moved/a.wav"
    assert (build("moved")["computed"], corpus.cache.dataset("d").get("a", source=clip)) == (1, "take 2")
    both = corpus.cache.dataset("d@" + build("moved", "both")["fingerprint"])
    assert both.get("a", source={"audio": clip, "text": "one"}) == "one"


def test_an_edited_function_is_a_new_variant_but_an_edited_comment_is_not(corpus):
    corpus.manifest({"a": "one"})
    first = corpus.build(*PYTHON)["fingerprint"]
    corpus.write("producer.py", "# Tokens.\n" + PRODUCER)
    assert corpus.build(*PYTHON)["fingerprint"] == first
    corpus.write("producer.py", PRODUCER.replace("factor * byte", "byte"))
    assert "starts the new variant" in corpus.build(*PYTHON)["stderr"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "name one producer"),
        (["--espeak", "en-us", "--exec", "cat"], 2, "name one producer"),
        (["--exec", "cat", "--bos", "^"], 2, "goes with --espeak"),
        (["--python", "producer"], 2, "MODULE:FUNCTION"),
        ([*PYTHON, "-j", "0"], 2, "--jobs"),
        (["--python", "nowhere:f"], 1, "No module named 'nowhere'"),
        (["--python", "producer:decode"], 1, "no attribute 'decode'"),
        (["--espeak", "klingon-x"], 1, "no voice"),
        (["--espeak", "en-us", "--blank", "<pad>"], 1, 'no "<pad>"'),
        (["--exec", "cat", "--config", "m.csv"], 1, "takes JSON"),
    ],
)
def test_a_producer_that_cannot_work_says_why(corpus, words, status, said):
    corpus.manifest({"a": "one"})
    assert said in corpus.build(*words, status=status)["stderr"]


def test_espeak_with_marks_rejects_rows_that_have_nothing_else(corpus):
    corpus.manifest({"a": "cat", "b": "…", "c": '"()"'})
    stderr = corpus.build("--espeak", "en-us", "--blank", "_", "--bos", "^", "--eos", "$", status=1)["stderr"]
    assert 'm.csv:2: b: "…" gives no phonemes' in stderr
    config = corpus.cache.dataset("d").config
    assert {key: "".join(config["symbols"][i] for i in ids) for key, ids in corpus.records().items()} == {
        "a": "^_k_ˈ_æ_t_$"
    }
    assert config["espeak_ng"].startswith("1.")


@pytest.mark.parametrize(
    "table",
    [
        "_\n \nk\næ\nt\næt\n",
        "\ufeff_\r\n \r\nk \r\næ\r\nt\r\næt\r\n\r\n",
        '["_", " ", "k", "æ", "t", "æt"]',
        '{"æt": 5, "k": 2, " ": 1}',
        "æt 5\nk\t2\n  1\n",
    ],
)
def test_symbol_tables_and_what_they_lack(corpus, table):
    (corpus.root / "symbols").write_bytes(table.encode())
    corpus.manifest({"a": "cat cat", "b": "cat", "c": "oh"})
    stderr = corpus.build("--espeak", "en-us", "--symbols", "symbols", "-j", "1", "--lenient", status=1)[
        "stderr"
    ]
    assert corpus.records() == {"a": [2, 5, 1, 2, 5], "b": [2, 5]}
    assert 'lacks U+02C8 "ˈ", which was left out 3 times, first in "a"' in stderr
    assert "m.csv:3: c: the symbol table has none" in stderr


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("a\n\nb\n", "line 2 is empty"),
        ("a 1\nb\n", "line 2"),
        ('{"a": -1}', '"a"'),
        ('```json\n["a"]\n```\n', "Markdown"),
        ("```\na\nb\n```\n", "Markdown"),
        ("['a', 'b']", "Python"),
    ],
)
def test_an_unclear_symbol_table_is_refused(scratch, table, said):
    (scratch / "symbols").write_text(table)
    assert (
        said
        in run(
            "phonocache-espeak", "--voice", "en", "--symbols", scratch / "symbols", input="", status=1
        ).stderr
    )


def test_a_piper_voice_gives_pipers_layout(data):
    voice = data / "piper/test_voice.onnx.json"
    names = {ids[0]: symbol for symbol, ids in json.loads(voice.read_text())["phoneme_id_map"].items()}
    done = run("phonocache-espeak", "--voice", "de", "--symbols", voice, input="Ich. Ich!\n")
    # Piper splits ç into c and a cedilla, which this voice lacks.
    assert "".join(names[int(i)] for i in done.stdout.split()).replace("ˈ_", "") == "^_ɪ_c_._$^_ɪ_c_!_$"
    assert "U+0327" in done.stderr


def test_modules_are_told_apart_and_an_edited_helper_is_noticed(corpus):
    corpus.manifest({"a": "one"})
    for name in ("en", "de"):
        corpus.write(f"{name}.py", f"from {name}_rules import g\ndef tok(text): return g(text)")
        corpus.write(f"{name}_rules.py", f"def g(text): return {name!r}")
    assert [corpus.build("--python", f"{name}:tok")["computed"] for name in ("en", "de")] == [1, 1]
    corpus.write("de_rules.py", "def g(text): return 'mended'")
    again = corpus.build("--python", "de:tok")
    assert corpus.cache.dataset(f"d@{again['fingerprint']}")["a"] == "mended"
    assert "de_rules.py: g() was edited" in again["stderr"]


def test_an_edited_script_is_noticed_by_a_build_that_does_not_finish(corpus):
    corpus.write("filter.sh", "cat")
    corpus.write("m.csv", "key|text\na|1 1\n")
    corpus.build("--exec", "sh filter.sh")
    corpus.write("filter.sh", "true")
    corpus.write("m.csv", "key|text\na|1 1\nb|2 2\n")
    assert '"filter.sh" has changed' in corpus.build("--exec", "sh filter.sh", status=1)["stderr"]


@pytest.mark.parametrize("function", ["lambda text, lang='en': lang", "lambda **row: row.get('lang', 'en')"])
def test_a_field_that_the_first_json_line_lacks_still_arrives(corpus, function):
    corpus.write("m.jsonl", '{"id": "a", "text": "Hi."}\n{"id": "b", "text": "Hi.", "lang": "de"}\n')
    corpus.write("user.py", f"f = {function}")
    corpus.build("--python", "user:f", manifest="m.jsonl")
    assert dict(corpus.cache.dataset("d")) == {"a": "en", "b": "de"}


def test_a_command_may_leave_something_running(corpus):
    corpus.manifest({"a": "one two"})
    corpus.build("--exec", "sleep 3 2>&- & awk '{print NF}'", "--row-timeout", "2")
    assert corpus.records() == {"a": [2]}


def test_mistakes_that_would_store_the_wrong_values_are_named(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    corpus.manifest({"c": "three"}, "val.csv")
    corpus.write("user.py", "def mel(audio, hop=256): return hop")
    corpus.write("a.wav", "RIFF")
    corpus.write("settings.json", '{"hop_length": 128}')
    for command in (["build", "val.csv", "m.csv", "--exec", "cat"], ["import", "val.csv", "m.csv"]):
        assert "is a file, where the dataset's name belongs" in corpus.cli(*command, status=2).stderr
    assert "{key}" in corpus.build("--python", "user:mel", "--audio", "a.wav", status=2)["stderr"]
    said = corpus.build(
        "--python", "user:mel", "--audio", "{key}.wav", "--config", "settings.json", "--skip-bad"
    )
    assert 'no parameter "hop_length"' in said["stderr"]
