"""Manifests that could be read in two ways. They are read rightly, or refused with advice that works."""

import json
import re
import subprocess

import numpy as np
import pytest

import phonocache
from support.manifests import A, B, good, jsonl, read, run_reader
from support.programs import ROOT, TOOLS

FILES = {path.name: path.read_text() for path in (ROOT / "tests/inputs/unclear").iterdir()}
HEADER = "client_id\tpath\tsentence\tup_votes\tlocale\tsegment\n"


def keys_of(data, *words):
    return [row["key"] for row in read(data, "--no-text", *words)[1] if not row["problem"]]


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        (FILES["wav-keys-with-slashes.scp"], [f"clips/harbour-0{number}" for number in (1, 2, 3)]),
        ("ann/u1 u1.flac\nann/u2 u2.flac\n", ["ann/u1", "ann/u2"]),
        ("ann/u1 sox 1.mp3 -t wav - |\nann/u2 sox 2.mp3 -t wav - |\n", ["ann/u1", "ann/u2"]),
        (
            "clips/take 1.wav\nclips/take 2.wav\nclips/take 3.wav\n",
            [f"clips/take {number}.wav" for number in (1, 2, 3)],
        ),
        (FILES["offsets-as-strings.jsonl"], ["talks/quay.wav@0.0", "talks/quay.wav@2.0"]),
        (jsonl({"audio": {"bytes": None, "path": "a.wav"}, "text": A}), ["a.wav"]),
        (jsonl({"id": "a1", "audio": {"path": "a.wav"}, "text": A}), ["a1"]),
    ],
)
def test_the_keys_are_found(data, keys):
    assert keys_of(data) == keys


def three(row):
    return "".join(row.format(number) + "\n" for number in range(3))


# The rows that each piece of advice leads to.
ADVISED = {
    "prompt and target": (
        FILES["prompt-and-target.lst"],
        "column 3 and column 6",
        [("q00", "The tide turned at noon."), ("q04", "The ropes were stiff with salt.")],
    ),
    "a prompt between key and text": (
        f"u1|{B}|p1.wav|{A}\nu2|Fog hid the far shore.|p2.wav|We rowed the last mile.\n",
        "column 2 and column 4",
        [("u1", B), ("u1", A)],
    ),
    "key or track": (
        "a/01 Track01.wav\na/02 Track02.wav\n",
        "one path with a space",
        [("a/01", ""), ("a/01 Track01.wav", "")],
    ),
    "translation": (
        f"a1|{A}|Der Kessel ist an.\na2|{B}|Vorsicht, Stufe!\n",
        "column 2 and column 3",
        [("a1", A), ("a1", "Der Kessel ist an.")],
    ),
    "speaker first": (f"s1|u1|{A}\ns1|u2|{B}\ns1|u3|Yes, sir.\n", "could be the key", [("s1", A), ("u1", A)]),
    "key or path": (
        "ann/01 quay.wav\nann/02 pier.wav\n",
        "one path with a space",
        [("ann/01", ""), ("ann/01 quay.wav", "")],
    ),
    "times": (
        f"a1 0.0 2.5 {A}\na2 2.5 4.0 2.5 million.\n",
        "between the key and the text",
        [("a1", A), ("a1", f"0.0 2.5 {A}")],
    ),
    "speaker and times": (
        f"a1 1 ann 0.0 2.5 {A}\na2 1 bo 2.5 4.0 {B}\n",
        "between the key and the text",
        [("a1", A), ("a1", f"1 ann 0.0 2.5 {A}")],
    ),
    "speakers": (
        "".join(f"a{number}|{['ann', 'bob', 'cy'][number % 3]}\n" for number in range(61)),
        "speakers' names or what is spoken",
        [("a0", "ann"), ("a0", "")],
    ),
    "full names": (three("a{}.wav,Mary Ann"), "speakers' names", [("a0.wav", "Mary Ann"), ("a0.wav", "")]),
    "utt2spk": (three("a{} spk1"), "speakers' names", [("a0", "spk1"), ("a0", "")]),
    "speaker and duration": (three("a{}|2.5|ann"), "column 3 repeats", [("a0", "ann"), ("a0", "")]),
    "speakers after a colon": (three("a{}: ann"), "speakers' names", [("a0", "ann"), ("a0", "")]),
    "speakers by key": ('{"a0": "ann", "a1": "ann"}', "speakers' names", [("a0", "ann")]),
    "ARPAbet": (three("a{}|DH AH0 K AE1 T"), "phones where", [("a0", "DH AH0 K AE1 T"), ("a0", "")]),
    "IPA in Festvox's form": (three('( a{} "ðə kˈæt" )'), "phones where", [("a0", "ðə kˈæt"), ("a0", "")]),
    "numbers": (three("a{}|12 5 9"), "numbers where", [("a0", "12 5 9"), ("a0", "")]),
    "numbers between spaces": (three("a{} 12 5 9"), "numbers where", [("a0", "12 5 9"), ("a0", "")]),
    "numbers after a colon": (three("a{}: 12 5 9"), "numbers where", [("a0", "12 5 9"), ("a0", "")]),
    "numbers after audio": (three("a{} a.flac 2.5 1 5"), "numbers where", [("a0", "1 5"), ("a0", "")]),
    "paths after a colon": (three("a{}: d/a.wav"), "paths where", [("a0", "d/a.wav"), ("a0", "")]),
    "speaker before the text": (
        three("a{} spk_1 Yes, sir."),
        "another column",
        [("a0", "spk_1 Yes, sir."), ("a0", "Yes, sir.")],
    ),
    "name before the text": (
        three("a{} mira Yes, sir."),
        "another column",
        [("a0", "mira Yes, sir."), ("a0", "Yes, sir.")],
    ),
    "Japanese names": (three("a{}|ずんだもん"), "speakers' names", [("a0", "ずんだもん"), ("a0", "")]),
    "speaker between colons": (three("a{}:mira:Yes."), "another column", [("a0", "mira:Yes."), ("a0", "")]),
    "quotes around commas": (f'a1\t"Yes, sir."\na2\t{B}\n', "spreadsheet", [("a1", '"Yes, sir."')]),
}


@pytest.mark.parametrize("name", ADVISED)
def test_a_refusals_advice_works_in_the_command_and_in_python(scratch, name):
    data, cause, wanted = ADVISED[name]
    said = run_reader(data, "--no-text").stderr.decode()
    assert cause in said
    options = re.findall(r"(--columns|--layout) (\S*\w)", said)
    assert [good(read(data, "--no-text", *option)[1])[0] for option in options] == wanted

    (path := scratch / "rows.txt").write_text(data)
    with pytest.raises(phonocache.InvalidValueError, match=cause) as caught:
        list(phonocache.read_manifest(path))
    options = re.findall(r'(columns|layout)="(.*?)"', str(caught.value))
    rows = [next(iter(phonocache.read_manifest(path, **{option: value}))) for option, value in options]
    assert [(row["key"], row.get("text", "")) for row in rows] == wanted


def test_a_build_from_a_path_says_where_the_advice_goes(cache, scratch):
    (path := scratch / "rows.txt").write_text(three("a{}|ann"))
    with pytest.raises(phonocache.InvalidValueError, match=r'columns="key,text".*read_manifest\(path'):
        cache.build("d", path, lambda text: text)
    path.write_text("a1|It rained all day.\na2|今日は雨です。\n", "cp932")
    with pytest.raises(phonocache.InvalidValueError, match=r"encoding=.*cp932.*read_manifest\(path"):
        cache.build("d", path, lambda text: text)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (three("a{}|DH AH0 K AE1 T"), ["--ipa"]),
        (three("a{}|jˈɛs"), ["--ipa"]),
        (three("a{}|turn it on"), []),
        (three("a{}|Yes."), []),
        (three("a{}|今天天气很好。"), []),
        ("a1|yes\na2|no\na3|stop\n", []),
        ("id|text\n" + three("a{}|yes"), []),
        (three("a{} yes"), ["--layout", "kaldi-text"]),
        ('a1\t"Yes, sir."\na2\tNo, sir.\na3\tYes.\n', []),
    ],
)
def test_a_column_that_is_declared_or_plainly_right_is_the_text(data, words):
    assert len(good(read(data, *words)[1])) == 3


def test_a_build_refuses_speakers_for_texts_until_it_is_told(corpus):
    corpus.write("m.csv", three("a{}|ann"))
    corpus.write("echo.py", "def text(text): return text\ndef speaker(speaker): return speaker")
    said = corpus.cli("build", "d", "m.csv", "--python", "echo:text", status=None)
    assert (said.returncode != 0, "--columns key,text" in said.stderr) == (True, True)
    corpus.build("--python", "echo:speaker", "--columns", "key,speaker")
    assert corpus.cache.dataset("d")["a0"] == "ann"


def test_only_a_function_that_may_read_the_text_is_refused(corpus):
    corpus.write("m.csv", three("a{}|ann"))
    corpus.write("echo.py", "def key(key): return key\ndef whole(row): return 1\ndef any(**row): return 1")
    for name in ("whole", "any"):
        assert "--columns key,text" in corpus.build("--python", f"echo:{name}", status=2)["stderr"]
    assert corpus.build("--python", "echo:key")["stored"] == 3


def test_one_row_of_short_words_is_not_taken_for_phones():
    assert good(read("a1|he gave it to us\n")[1]) == [("a1", "he gave it to us")]


def test_phones_are_refused_for_a_producer_of_words():
    assert b"give a file with the text, or use --ipa" in run_reader(three("a{}|ðə kˈæt")).stderr
    assert b"--ipa with the phones' --symbols" in run_reader(three("a{}|DH AH0 K AE1 T")).stderr


def test_a_caller_may_put_off_the_check_until_it_needs_a_text():
    done = run_reader(three("a{}|ann"), "--no-text", "--check-text-last")
    assert (len(done.stdout.splitlines()), done.returncode, b"speakers' names" in done.stderr) == (4, 3, True)


@pytest.mark.parametrize("words", [[], ["--columns", "key,text"]])
def test_a_first_row_like_a_header_is_data_only_with_a_layout_and_a_list(words):
    data = f"take|said\na1|{A}\n"
    assert re.search(b"like a header.* --layout table", run_reader(data, *words).stderr)
    assert good(read(data, "--columns", "key=take,text=said")[1]) == [("a1", A)]
    assert good(read(data, "--layout", "table", "--columns", "key,text")[1]) == [("take", "said"), ("a1", A)]


@pytest.mark.parametrize(
    "data",
    [f"id|text|sentence\na1|x|{A}\n", jsonl({"id": "a1", "text": "x", "sentence": A})],
    ids=["table", "JSON"],
)
def test_two_names_of_texts_are_refused(data):
    assert b'both "text" and "sentence" could be the text' in run_reader(data).stderr
    assert good(read(data, "--columns", "text=sentence")[1]) == [("a1", A)]


@pytest.mark.parametrize(
    "data",
    [
        f"audio_file|text|transcription\na1|{A}|{A.lower()}\na2|{B}|{B}\n",
        f"id|text|words|utterance\na1|{A}|4|u_1\na2|{B}|3|u_2\n",
        jsonl({"id": "a1", "text": A, "sentence": A}, {"id": "a2", "text": B, "sentence": B}),
        f"a1|{A}|The Count of Monte Cristo\na2|{B}|The Count of Monte Cristo\n",
        f"id,text,speaker,age\na1,{A},Mary Ann,30\na2,{B},7,40\n",
    ],
    ids=["raw and normalised", "numbers and ids", "the same", "a title", "words among numbers"],
)
def test_other_columns_that_are_no_second_text_are_no_reason_to_refuse(data):
    assert good(read(data)[1]) == [("a1", A), ("a2", B)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FILES["python-dicts.txt"], "Python's dicts, with single quotes, and not JSON"),
        (str([{"id": "a1", "text": A}]), "Python's dicts"),
        (FILES["words.ctm"], "as in a CTM or STM file; make a file"),
        (f"quay-7 1 ann 0.0 2.5 <o,f0> {A}\nquay-7 1 ann 2.5 4.0 <o,f0> {B}\n", "as in a CTM or STM file"),
    ],
)
def test_another_format_is_named(data, cause):
    done = run_reader(data)
    assert (done.returncode, cause in done.stderr.decode(), b"--columns" in done.stderr) == (3, True, False)


@pytest.mark.parametrize(
    "data",
    [
        FILES["tab-in-short-row.tsv"],
        'path\tsentence\ta\tb\tc\nq1.mp3\t"The tide\tturned\tat noon."\tx\nq2.mp3\tWe cast off.\tx\n',
        "path\tsentence\tdomain\tvotes\tsegment\nq1.mp3\tThe tide\tturned\t\t2\nq2.mp3\tWe cast off.\t\t2\n",
        f"{HEADER}c1\tq1.mp3\tThe tide turned\tat noon.\t2\ten\nc1\tq2.mp3\tWe cast off.\t2\ten\n",
        'path|sentence|locale|note\nq1.mp3|"The tide|turned"|en\nq2.mp3|We cast off.|en\n',
    ],
)
def test_a_separator_in_the_text_of_a_short_row_is_reported(data):
    _, rows = read(data)
    assert (rows[0]["line"], "separator inside its text" in rows[0]["problem"]) == (2, True)
    assert good(rows) == [("q2.mp3", "We cast off.")]


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("", ""),
        (f"a1|{A}\n", ""),
        (f"a1|{A}\na2|{B}\n" * 600, "a3|"),
        (jsonl({"id": "a1", "text": A}) * 1000, "{"),
        ('[{"id": "a1", "text": "Yes."},', " " * 100),
    ],
    ids=["blank", "blank after a row", "bad rows", "bad JSON", "space in JSON"],
)
def test_endless_blank_or_bad_lines_are_refused(scratch, start, line):
    (scratch / "start").write_text(start)
    words = [
        "bash",
        "-c",
        '(cat "$1"; yes "$2") | "$3" > /dev/null',
        "-",
        scratch / "start",
        line,
        TOOLS / "print_manifest",
    ]
    assert (
        "limit of 100000 lines" in subprocess.run(words, capture_output=True, text=True, timeout=100).stderr
    )


def test_put_refuses_an_endless_file(daemon, scratch):
    assert "not a .npy file" in daemon.cli("put", "d", "k", "/dev/zero", status=None).stderr
    np.save(scratch / "a.npy", np.ones(100_000))
    with subprocess.Popen(["cat", scratch / "a.npy", "/dev/zero"], stdout=subprocess.PIPE) as endless:
        said = daemon.cli("put", "d", "k", f"/proc/{endless.pid}/fd/1", status=None).stderr
        endless.kill()
    assert "more bytes follow" in said


def test_control_and_direction_characters_are_not_passed_on(daemon, cache, scratch):
    keys = ["a\u202egnp.exe", "b\x9b2J", "c\u200f", "d\u2028"]
    cache.dataset("d").put_many(dict.fromkeys(keys, np.ones(1)))
    cache.dataset("texts")["k"] = keys
    listed, shown = daemon.cli("ls", "d", "--json").stdout, daemon.cli("get", "texts", "k", "--json").stdout
    assert (json.loads(listed), listed.isascii(), shown.isascii()) == (keys, True, True)
    daemon.cli("export", "d", scratch / "folder")
    assert all(path.name.isascii() for path in (scratch / "folder").iterdir())
    daemon.cli("import", "again", scratch / "folder")
    assert list(cache.dataset("again")) == keys
