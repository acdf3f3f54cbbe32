"""The manifest reader: the right rows, or a message that names the cause."""

import json

import pytest

from support.manifests import BOTH, WAVS, A, B, good, jsonl, read, run_reader
from support.programs import ROOT

INPUTS = ROOT / "tests/inputs"
# Repeated keys are for the build to judge.
EXPECTED = json.loads((INPUTS / "expected.json").read_bytes())
del EXPECTED["duplicate_key.csv"]

PLAIN = f"a1|{A}\na2|{B}\n"
LIMIT = 1 << 20


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_file(name):
    _, rows = read(b"", INPUTS / name)
    assert dict(good(rows)) == EXPECTED[name]["records"]
    problems = [f"{name}:{row['line']}: {row['key']}: {row['problem']}" for row in rows if row["problem"]]
    assert len(problems) == EXPECTED[name]["exit"]
    for wanted in EXPECTED[name].get("stderr_names", []):
        assert wanted in problems[0]


READABLE = {
    "lone CR": (PLAIN.replace("\n", "\r"), "", BOTH),
    "CR CR LF": (PLAIN.replace("\n", "\r\r\n"), "", BOTH),
    "UTF-16 without a mark": (PLAIN.encode("utf-16-be"), "--encoding utf-16be", BOTH),
    "UTF-32": (PLAIN.encode("utf-32"), "", BOTH),
    "mark beats option": (PLAIN.encode("utf-16"), "--encoding latin1", BOTH),
    "cp1252": (b"a1|Caf\xe9 \x80", "--encoding cp1252", [("a1", "Café €")]),
    "last letter held back": (b"a1|Xin chao", "--encoding cp1258", [("a1", "Xin chao")]),
    "joined": (f"\ufeffid|text\na1|{A}\n\ufeffID|Text\na2|{B}\n", "", BOTH),
    "header in the middle": (f"a1|{A}\nid|text\na2|{B}\n", "", BOTH),
    "titles": (f"My corpus\nExported:,today\n,\nFile Name,TEXT\na1,{A}\na2,{B}\n", "", BOTH),
    "sep line": (f"sep=;\na1;{A}\na2;{B}\n", "", BOTH),
    "comment": (f"# my corpus\n{PLAIN}", "", BOTH),
    "trailing separators": (f"a1|{A}||\na2|{B}||\n", "", BOTH),
    "first key is a column name": (f"name|{A}\nother|{B}\n", "", [("name", A), ("other", B)]),
    "keys with spaces": (f"take 1.wav,{A}\ntake 2.wav,{B}\n", "", [("take 1.wav", A), ("take 2.wav", B)]),
    "speaker names": (f"a1|Mary Ann|{A}\na2|bob|{B}\n", "", BOTH),
    "speaker last": (f"a1|{A}|ann\na2|{B}|bob\n", "", BOTH),
    "text first": (f"{A}|a1.wav\n{B}|a2.wav\n", "", WAVS),
    "raw text last": ("a1|It is two o'clock.|It is 2 o'clock.", "", [("a1", "It is two o'clock.")]),
    "CSV writer's tabs": ('a1\t"Say ""go""."\n', "", [("a1", 'Say "go".')]),
    "row numbers": (f",path,text\n0,a1.wav,{A}\n1,a2.wav,{B}\n", "", WAVS),
    "Common Voice": (
        f'client_id\tpath\tsentence_id\tsentence\tage\nc\ta1\t9f\t"{A}\t\nc\ta2\t7e\t{B}\t\n',
        "",
        [("a1", f'"{A}'), ("a2", B)],
    ),
    "quoted text in a pipe file": ('a1|"Go."\na2|"Stay."\n', "", [("a1", '"Go."'), ("a2", '"Stay."')]),
    "every cell quoted": (f'"a1"|"{A}"\n"a2"|"{B}"\n', "", BOTH),
    "cell of two lines": (f'id,text\r\na1,"Yes,\r\nno"\r\na2,{B}\r\n', "", [("a1", "Yes,\nno"), ("a2", B)]),
    "Kaldi with commas": ("a1 Yes, sir\na2 No, sir\n", "", [("a1", "Yes, sir"), ("a2", "No, sir")]),
    "Kaldi with both spaces": (f"a1\t{A}\na2   {B}\n", "", BOTH),
    "listed columns": (f"x y|{A}|a1\nz|{B}|a2\n", "--columns _,text,key", BOTH),
    "listed over a header": (f"id|text|other\na1|x|{A}\na2|y|{B}\n", "--columns key,,text", BOTH),
    "named columns": (f"Satz;Datei\n{A};a1\n{B};a2\n", "--columns key=datei,text=satz", BOTH),
    "named fields": (jsonl({"u": 7, "s": A}), "--columns key=u,text=s", [("7", A)]),
    "normalised field": (
        jsonl({"id": "a1", "text": A}, {"id": "a2", "text": "x", "normalized_text": B}),
        "",
        BOTH,
    ),
    "normalised field far down": (
        jsonl(*[{"id": "a1", "text": A}] * 999, {"id": "a2", "text": "x", "normalized_text": B}),
        "",
        [("a1", A)] * 999 + [("a2", B)],
    ),
    "paths alone": ("my a.wav\nmy b.wav\n", "--no-text", [("my a.wav", ""), ("my b.wav", "")]),
    "paths under a header": ("path\na.wav\n", "--no-text", [("a.wav", "")]),
    "line at the limit": ("a1|" + "x" * (LIMIT - 3) + "\r\n", "", [("a1", "x" * (LIMIT - 3))]),
}


@pytest.mark.parametrize("name", READABLE)
def test_readable(name):
    data, options, expected = READABLE[name]
    _, rows = read(data, *options.split())
    assert [row["problem"] for row in rows if row["problem"]] == []
    assert good(rows) == expected


OBJECTS = jsonl({"id": "a1", "text": A}) + "%s\n" + jsonl({"id": "a2", "text": B})
# The row on line 2 is bad, and its neighbours are unharmed.
BAD_ROWS = {
    "no key": (f"a1|{A}\n|Hello.\na2|{B}\n", "", "key is empty"),
    "no separator": (f"a1|{A}\na3\na2|{B}\n", "a3", "1 column, not 2"),
    "unquoted comma": (f"a1,{A}\na3,Yes, sir\na2,{B}\n", "a3", "in quotes"),
    "open quote": (f'a1,{A}\na3,"Wait\na2,"{B}"\n', "a3", "does not close"),
    "stray CR": (f"a1|{A}\na3|Yes\rsir\na2|{B}\n", "a3", "carriage return"),
    "zero byte": (f"a1|{A}\na3|Yes\0\na2|{B}\n", "a3", "zero byte"),
    "colour codes": (f"a1|{A}\na3|\x1b[32mYes.\x1b[0m\na2|{B}\n", "a3", "colour code"),
    "commented out": (f"a1|{A}\n#a3|Yes.\na2|{B}\n", "#a3", "commented out"),
    "joined without a break": (f"a1 {A}\na3 Yes.\ufeffa4 No.\na2 {B}\n", "a3", "byte order mark"),
    "wrapped Kaldi line": (f"a1 {A}\nand so on\na2 {B}\n", "and", "first word"),
    "swapped speaker": (f"a1|0|{A}\na3|Yes.|4\na2|1|{B}\n", "a3", "swapped"),
    "half a surrogate pair": (
        f"a1|{A}\na3|\ud800x\na2|{B}\n".encode("utf-16", "surrogatepass"),
        "a3",
        "UTF-16",
    ),
    "broken JSON": (OBJECTS % '{"id": "a3"', "", "not JSON"),
    "text is a list": (OBJECTS % '{"id": "a3", "text": [1]}', "a3", "not a string"),
    "text is null": (OBJECTS % '{"id": "a3", "text": null}', "a3", "text is empty"),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_bad_row(name):
    data, key, cause = BAD_ROWS[name]
    _, rows = read(data)
    assert good(rows) == BOTH
    assert (rows[1]["line"], rows[1]["key"]) == (2, key)
    assert cause in rows[1]["problem"]


REFUSED = {
    "empty": ("\n \n", [], 3, "is empty"),
    "binary": (bytes(range(256)), [], 3, "is binary"),
    "UTF-16 without a mark": (PLAIN.encode("utf-16-be"), [], 3, "pass its --encoding"),
    "workbook": (b"PK\x03\x04", [], 3, "save the sheet as CSV"),
    "directory": ("", [INPUTS], 3, "is a directory"),
    "missing": ("", [INPUTS / "missing"], 3, "No such file"),
    "sentences alone": (f"{A}\nYes, sir.\n{B}\n", [], 3, "--columns"),
    "numbers are no text": ("a1|4\na2|7\n", [], 3, "no column of text"),
    "unknown header": (f"Datei|Satz\n{PLAIN}", [], 3, "looks like a header"),
    "commas in every text": ("a1,Yes, it is on.\na2,No, it is off.\n", [], 3, "quote texts"),
    "text twice": ("id|text|Text\na1|x|y\n", [], 3, "twice"),
    "joined in another order": (f"id|text\n{PLAIN}text|id\n{A}|a3\n", [], 3, ":4: this header"),
    "unknown fields": (jsonl({"u": 1, "s": A}), [], 3, "key=NAME"),
    "absent name": (f"id|text\n{PLAIN}", ["--columns", "text=satz"], 3, '"satz"'),
    "too few listed": ("a1|0|Yes.\n", ["--columns", "key,text"], 3, "most rows have 3"),
    "no key listed": (PLAIN, ["--columns", "id,text"], 2, "has no key"),
    "unknown encoding": (PLAIN, ["--encoding", "klingon"], 2, "--encoding"),
    "endless line": ("", ["/dev/zero"], 3, ":1: the line is longer than the limit of 1 MiB"),
    "long line": (PLAIN + "a3|" + "x" * LIMIT, [], 3, ":3: the line is longer"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    data, words, status, cause = REFUSED[name]
    done = run_reader(data, *words)
    assert done.returncode == status
    assert done.stderr.startswith(b'"')
    assert cause in done.stderr.decode()


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        (f"a1|4|{A}|en", {"key": "a1", "speaker": "4", "text": A, "column4": "en"}),
        ("a1|Dr. Vale.|Doctor Vale.", {"key": "a1", "raw_text": "Dr. Vale.", "text": "Doctor Vale."}),
        (f"Audio File,Text,Speaker-ID\na1,{A},4", {"audio_file": "a1", "text": A, "speaker_id": "4"}),
        (jsonl({"ID": "a1", "text": A, "F 0": [1.5]}), {"id": "a1", "text": A, "f_0": [1.5]}),
    ],
)
def test_column_names(data, columns):
    assert read(data)[1][0]["columns"] == columns


def test_layout_says_what_was_chosen():
    assert read(b"", INPUTS / "normalised_column.csv")[0] == (
        'layout table, separator "|", no header; '
        "key is column 1, text is column 3 (or column 2 where that is empty)"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_rows_survive_refills(encoding):
    expected = [(f"a{i}", f"é{i}\n" + "🙂 " * 200 + "end") for i in range(9000)]
    data = "".join(f'{key},"{text}"\r\n' for key, text in expected)
    _, rows = read(data.encode(encoding))
    assert good(rows) == expected
    assert rows[-1]["line"] == 17999


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ("w{i}.wav|Speaker {s}|{text}", "今天是第{i}天，天气很好。"),
        ("w{i}.wav|english|English|{text}", "This is sentence {i} of them."),
        ("w{i}.wav|{text}|12 5 {i} 9", "Hello{i}."),
    ],
)
@pytest.mark.parametrize("count", [3, 200])
def test_speakers_languages_and_token_ids_are_not_the_text(row, text, count):
    texts = [text.format(i=i) for i in range(count)]
    _, rows = read("".join(row.format(i=i, s=i % 3, text=texts[i]) + "\n" for i in range(count)))
    assert [found for _, found in good(rows)] == texts
