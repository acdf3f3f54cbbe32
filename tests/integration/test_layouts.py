"""The named layouts, and what tells each from files that only resemble it."""

import gzip
import io
import json
import re
import tarfile

import pytest

from support.manifests import BOTH, WAVS, A, B, good, jsonl, read, run_reader
from support.programs import ROOT

INPUTS = ROOT / "tests/inputs/layouts"
EXPECTED = json.loads((INPUTS / "expected.json").read_bytes())
ROWS = [{"id": "a1", "text": A}, {"id": "a2", "text": B}]
KEYS = [("a1", ""), ("a2", "")]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_build_stores_each_samples_records(corpus, name):
    case = EXPECTED[name]
    corpus.write("echo.py", "def text(text): return text\ndef key(key): return key")
    has_text = None not in case["records"].values()
    words = [INPUTS / word if word.endswith(".json") else word for word in case.get("args", [])]
    said = corpus.build("--python", "echo:text" if has_text else "echo:key", *words, manifest=INPUTS / name)
    assert dict(corpus.cache.dataset("d").items()) == {
        key: text or key for key, text in case["records"].items()
    }
    assert f'the first row has key "{next(iter(case["records"]))}"' in said["stderr"]
    assert "could be" not in said["stderr"]


SAVED = {
    "Windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "no last line break": lambda text: text.rstrip("\n").encode(),
    "blank lines and padding": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two parts": lambda text: gzip.compress(text.encode()[:9]) + gzip.compress(text.encode()[9:]),
}


@pytest.mark.parametrize("saved", SAVED)
def test_samples_as_people_save_them(saved):
    for name, case in EXPECTED.items():
        data = (INPUTS / name).read_bytes()
        text = (gzip.decompress(data) if name.endswith(".gz") else data).decode()
        words = case["args"] if "--columns" in case.get("args", []) else []
        _, rows = read(SAVED[saved](text), "--no-text", *words)
        assert {row["key"]: row["text"] or None for row in rows} == case["records"], name


def cut(key, *texts):
    return {"id": key, "supervisions": [{"id": "s", "text": text} for text in texts], "type": "MonoCut"}


def segment(offset, text, path="a.wav"):
    return {"audio_filepath": path, "offset": offset, "text": text}


READABLE = {
    "colon with spaces": (f"a1 : {A}\na2: {B}\n", "", "colon", BOTH),
    "wide colon": ("a1：雨だ。\na2：3時だ。\n", "", "colon", [("a1", "雨だ。"), ("a2", "3時だ。")]),
    "colon in the text": (
        "a1:Yes, at 10:30.\na2:No: never.",
        "",
        "colon",
        [("a1", "Yes, at 10:30."), ("a2", "No: never.")],
    ),
    "colon after plain words": (f"one:{A}\ntwo:{B}\n", "--layout colon", "colon", [("one", A), ("two", B)]),
    "colon in Kaldi's keys": (f"s1:u1 {A}\ns1:u2 {B}\n", "", "kaldi-text", [("s1:u1", A), ("s1:u2", B)]),
    "colon before a channel": (f"s1:A {A}\ns1:B {B}\n", "", "kaldi-text", [("s1:A", A), ("s1:B", B)]),
    "colon in a URL": (
        f"s3://a.wav,{A}\ns4://b.wav,{B}\n",
        "",
        "table",
        [("s3://a.wav", A), ("s4://b.wav", B)],
    ),
    "reading after a comma": ("a1:雨だ。,アメダ。\n", "", "ita", [("a1", "雨だ。")]),
    "escaped quotes": (';; mine\n(a1 "Say \\"go\\" (now).")\n', "", "festvox", [("a1", 'Say "go" (now).')]),
    "baker with spaces": ("01 雨#4\nyu3\n02 船#4\nchuan2\n", "", "baker", [("01", "雨#4"), ("02", "船#4")]),
    "paths by key": ("a1 /d/my a.wav\na2 b.flac\n", "--no-text", "wav.scp", KEYS),
    "commands with pipes": (
        "a1 sox a.wav -t wav - | sox - b |\na2 cat d/b.wav|\n",
        "--no-text",
        "wav.scp",
        KEYS,
    ),
    "segments with channels": ("a1 r 0 2.5 1\na2 r 2.5 -1 1\n", "--no-text", "segments", KEYS),
    "listed between spaces": (
        f"a1 ann 3 {A}\na2  bob  4  {B}\n",
        "--columns key,speaker,_,text",
        "spaces",
        BOTH,
    ),
    "header between spaces": (f"id speaker text\na1 ann {A}\na2 bob {B}\n", "", "spaces", BOTH),
    "a layout's other column": (
        "a1|s|{AH0 B}|x\n",
        "--columns text=phones",
        "fastspeech2",
        [("a1", "{AH0 B}")],
    ),
    "language before the text": (f"a1.wav|ann|EN|{A}\na2.wav|bob|en|{B}\n", "", "gpt-sovits", WAVS),
    "language after the text": (f"a1.wav|{A}|en|ann\na2.wav|{B}|en|ann\n", "", "table", WAVS),
    "a name after the language": (
        "a1.wav|turn it on|en|José\na2.wav|今天天气很好|zh|José\n",
        "",
        "table",
        [("a1.wav", "turn it on"), ("a2.wav", "今天天气很好")],
    ),
    "ARPAbet for --ipa": ("a1|good day|g uh1 d d ey1\n", "--ipa", "table", [("a1", "g uh1 d d ey1")]),
    "pinyin for --ipa": ("01 雨#4\nyu3\n", "--ipa", "baker", [("01", "yu3")]),
    "a year for a text": (
        f"a1|s|{{B}}|{A}\na2|s|{{B}}|1999\n",
        "",
        "fastspeech2",
        [("a1", A), ("a2", "1999")],
    ),
    "a text beside supervisions": (jsonl({**cut("a1", B), "transcript": A}), "", "jsonl", BOTH[:1]),
    "paths on request": ("a1: d/a.wav\n", "--columns text=text", "colon", [("a1", "d/a.wav")]),
    "phones before the text": (
        "a1\tx ia4 y v3 .\t[2, 2, 1]\t下雨.\na2\tch uan2 l e5 .\t[2, 2]\t船了.",
        "",
        "table",
        [("a1", "下雨."), ("a2", "船了.")],
    ),
    "IPA beside the text": (f"a1|{A}|ðə kˈɛɾəl ɪz ˈɔn.\na2|{B}|mˈaɪnd ðə stˈɛp.\n", "", "table", BOTH),
    "IPA for --ipa": (f"a1|{A}|ðə kˈɛɾəl.\n", "--ipa", "table", [("a1", "ðə kˈɛɾəl.")]),
    "named IPA for --ipa": (f"id|text|phonemes\na1|{A}|kæt\n", "--ipa", "table", [("a1", "kæt")]),
    "features beside the text": (f"a1|d/a1.npy|{A}\na2|d/a2.npy|{B}\n", "", "table", BOTH),
    "array on one line": (json.dumps(ROWS), "", "json-array", BOTH),
    "array with indents": (json.dumps(ROWS, indent=2), "", "json-array", BOTH),
    "objects with indents": ("\n".join(json.dumps(row, indent=2) for row in ROWS), "", "json-objects", BOTH),
    "texts by key": (json.dumps(dict(BOTH)), "", "json-by-key", BOTH),
    "objects by plain key": (json.dumps({"one": {"text": A}}), "", "json-by-key", [("one", A)]),
    "brackets in a string": (
        json.dumps([{"id": "a1", "text": '"}]\\'}]),
        "",
        "json-array",
        [("a1", '"}]\\')],
    ),
    "cuts in an array": (json.dumps([cut("a1", A), cut("a2", B)]), "", "lhotse-cuts", BOTH),
    "first of several supervisions": (
        jsonl(cut("a1", A, B)),
        "--columns text=supervisions.0.text",
        "lhotse-cuts",
        BOTH[:1],
    ),
    "cuts for a producer without text": (jsonl(cut("a1", A, B), cut("a2")), "--no-text", "lhotse-cuts", KEYS),
    "nested key and text": (
        jsonl({"audio": {"path": "a1"}, "m": {"t": [A]}}),
        "--columns key=audio.path,text=m.t.0",
        "jsonl",
        BOTH[:1],
    ),
    "offsets as written": (
        jsonl(segment(0, A), segment(0.1, B)),
        "",
        "nemo-segments",
        [("a.wav@0", A), ("a.wav@0.1", B)],
    ),
    "offsets of whole files": (jsonl(segment(0, A, "a1.wav"), segment(0, B, "a2.wav")), "", "jsonl", WAVS),
    "offsets on request": (
        jsonl(segment(1.5, A)),
        "--layout nemo-segments",
        "nemo-segments",
        [("a.wav@1.5", A)],
    ),
    "key of fields": (
        jsonl(segment(0, A), segment(0.1, B)),
        "--key {audio_filepath}:{offset}",
        "jsonl",
        [("a.wav:0", A), ("a.wav:0.1", B)],
    ),
    "key of unknown columns": (f"Book,No,text\na,1,{A}\na,2,{B}\n", "--key {Book}{no}", "table", BOTH),
    "key of listed columns": (
        f"a|1|{A}\na|2|{B}\n",
        "--columns book,no,text --key {book}{no}",
        "table",
        BOTH,
    ),
    "large key": (
        jsonl({"id": -(10**25), "text": A, "f": float("-inf")}),
        "",
        "jsonl",
        [(str(-(10**25)), A)],
    ),
    "NaN for no text": (
        jsonl({"id": "a1", "text": A, "normalized_text": float("nan")}),
        "",
        "jsonl",
        BOTH[:1],
    ),
    "short row": (f"id,text,note\na1,{A}\na2,{B},loud\n", "", "table", BOTH),
    "short row without a header": (
        f"a1|{A}\na2|Mind the stp.|{B}\na3|Yes.|Yes.\n",
        "",
        "table",
        [*BOTH, ("a3", "Yes.")],
    ),
}


@pytest.mark.parametrize("name", READABLE)
def test_readable(name):
    data, options, layout, expected = READABLE[name]
    line, rows = read(data, *options.split())
    assert [(row["key"], row["problem"] or row["text"]) for row in rows] == expected
    assert re.match(r"layout ([^,;]+)", line)[1] == layout
    assert run_reader(data, *options.split()).stderr == b""


def test_the_manual_has_an_example_of_each_layout_and_each_is_read_as_that():
    names = re.search(r"one of (.*); not", run_reader("", "--layout", "?").stderr.decode())[1].split(", ")
    table = re.findall(
        r"(?m)^\| `([a-z0-9.-]+)` \| [^|]+ \| (`.*?`) \|", (ROOT / "docs/reference/manifests.md").read_text()
    )
    assert {name for name, _ in table} == set(names)
    for name, example in table:
        text = "".join(line.replace("\\|", "|") + "\n" for line in re.findall("`(.*?)`", example))
        assert re.match(r"layout ([^,;]+)", read(text, "--no-text")[0])[1] == name
        assert good(read(text, "--no-text", "--layout", name)[1]) == good(read(text, "--no-text")[1]) != []


SHORT = f"id|speaker|text|lang\na1|ann|{A}|en\n%s\na2|bob|{B}|en\n"
BAD_ROWS = {
    "no colon": (f"a1:{A}\na3 Yes.\na2:{B}\n", "", "no colon"),
    "wrapped at a colon": (f"a1:{A}\nsaid: yes\na2:{B}\n", "", "unlike the other keys"),
    "open prompt": (f'( a1 "{A}" )\n( a3 "Yes\n( a2 "{B}" )\n', "", "( key"),
    "no duration": (f"a1 a.wav 3 {A}\na3 c.wav Yes, sir.\na2 b.wav 4 {B}\n", "", "key path duration text"),
    "no listed number": (f"a1 3 {A}\na3 Yes, sir.\na2 4 {B}\n", "--columns key,_,text", "lacks"),
    "phones and text swapped": (f"a1|s|{{B}}|{A}\na3|s|yes|{{Y}}\na2|s|{{B}}|{B}\n", "", "{phones}"),
    "cell missing before the text": (SHORT % "a3|Yes, sir.|en", "", "3 columns, not 4"),
    "rest of a wrapped line": (SHORT % "and so|on|for ever", "", "3 columns, not 4"),
    "short of its text": (SHORT % "a3|ann", "", "2 columns, not 4"),
    "speaker without a text": (f"a1|{A}|ann\na3|bob\na2|{B}|bob\n", "", "2 columns, not 3"),
    "row in a spreadsheet's quotes": (f'a1|{A}\n"a3|Yes, sir."\na2|{B}\n', "", "spreadsheet"),
    "row with a spreadsheet's commas": (f"a1|{A}\na3|Yes.,,\na2|{B}\n", "", "spreadsheet"),
    "several supervisions": (jsonl(cut("a1", A), cut("a3", A, B), cut("a2", B)), "", "2 supervisions"),
    "item that is no object": (json.dumps([ROWS[0], "a3", ROWS[1]], indent=1), "", "no JSON object"),
    "broken after NaN": (jsonl(ROWS[0]) + '{"f": NaN, oops}\n' + jsonl(ROWS[1]), "", "oops"),
    "empty part of a key": (f"b,n,text\na,1,{A}\na,,Yes.\na,2,{B}\n", "--key {b}{n}", '"n", which is empty'),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_bad_row(name):
    data, options, cause = BAD_ROWS[name]
    _, rows = read(data, *options.split())
    assert (good(rows), cause in rows[1]["problem"]) == (BOTH, True)


def test_a_text_between_spaces_is_never_cut_to_one_word():
    _, rows = read("a1 yes ann\na2 no sir bob\n", "--columns", "key,text,speaker")
    assert (good(rows), "only the last column" in rows[1]["problem"]) == ([("a1", "yes")], True)


def test_a_short_last_row_without_a_line_break_may_be_cut_off():
    assert "2 columns, not 3" in read(f"id|text|speaker\na1|{A}|ann\na2|Mind th")[1][1]["problem"]


NOTED = {
    "title with a separator": (
        f"LJ-1.1,exported today\nid,text\na1,{A}\na2,{B}\n",
        'line 1, "LJ-1.1,exported today", is skipped',
    ),
    "title of words": (f"My corpus|read by Ann, in May.\nid|text\na1|{A}\na2|{B}\n", "skipped as a title"),
    "title with a date": (f"Sheet1,2024-01-05\nid,text\na1,{A}\na2,{B}\n", "skipped as a title"),
}


@pytest.mark.parametrize("name", NOTED)
def test_what_is_skipped_or_in_doubt_is_said(name):
    data, note = NOTED[name]
    assert [(row["key"], row["text"]) for row in read(data)[1]] == BOTH
    assert note in run_reader(data).stderr.decode()


def test_a_sentence_above_the_header_is_not_skipped_as_a_title():
    _, rows = read(f"LJ001-0001,Yes.\nid,text\na1,{A}\na2,{B}\n")
    assert (good(rows), "above the header" in rows[0]["problem"]) == (BOTH, True)


def archive(mode):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as tar:
        tar.addfile(tarfile.TarInfo("a1.txt"))
    return out.getvalue()


REFUSED = {
    "tar": (archive("w"), "", "a tar archive; read its rows in Python, and give them to cache.build"),
    "tar.gz": (archive("w:gz"), "", "a tar archive"),
    "Parquet": (b"PAR1\x15\x04", "", "cache.build"),
    "cut gzip": (gzip.compress(jsonl(*ROWS).encode())[:-9], "", "gzip data is cut short"),
    "damaged gzip": (gzip.compress(jsonl(*ROWS).encode())[:-8] + bytes(8), "", "gzip data is damaged"),
    "cut array": (json.dumps(ROWS)[:-9], "", "cut short"),
    "array without its end": (json.dumps(ROWS)[:-1], "", "cut short"),
    "joined arrays": (json.dumps(ROWS) * 2, "", "more text follows"),
    "JSON in a fence": (f"```json\n{json.dumps(ROWS, indent=1)}\n```\n", "--no-text", "before its JSON"),
    "JSON after a comment": ("// mine\n\n" + json.dumps(dict(BOTH), indent=1), "", '"// mine" stands before'),
    "empty array": ("[]", "", "no rows"),
    "arrays in an array": (json.dumps(BOTH), "", "no JSON object"),
    "columns of pandas": (
        json.dumps({"spk": {"0": "s"}, "id": {"0": "a1"}, "text": {"0": A}}),
        "--no-text",
        "not a string",
    ),
    "rows in an outer object": (json.dumps({"data": ROWS}), "", "key=NAME"),
    "endless row": (json.dumps([{"id": "a1", "text": "x" * (3 << 20)}]), "", "limit of 1 MiB"),
    "paths are no text": ("a1|d/a1.npy\na2|d/a2.npy\n", "", "no column of text"),
    "wav.scp has no text": ("a1 d/a1.wav\na2 d/a2.wav\n", "", "its layout, wav.scp, has key,wav"),
    "unlisted times": (f"a1 0.0 2.5 {A}\na2 2.5 4.0 {B}\n", "", "--columns key,_,_,text"),
    "paths after a colon": ("a1: d/a1.wav\na2: d/a2.wav\n", "", "paths where the texts"),
    "paths by key": (json.dumps({"a1": "d/a1.wav"}), "", "paths where the texts"),
    "a duration after a speaker": (f"a1 ann 2.5 {A}\na2 bob 4.0 {B}\n", "", "--columns key,_,_,text"),
    "spaces without columns": (f"a1 ann {A}\n", "--layout spaces", "list its columns"),
    "unknown layout": ("", "--layout csv", "one of festvox, "),
    "key without a column": ("", "--key path", "names no column"),
    "key of a missing column": (
        f"a1|{A}\n",
        "--key {key}{nr}",
        '"nr", which the row lacks; it has "key, text"',
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    data, options, cause = REFUSED[name]
    done = run_reader(data, *options.split())
    problems = [json.loads(row)["problem"] or "" for row in done.stdout.splitlines()[1:]]
    assert done.returncode != 0
    assert cause in done.stderr.decode() + "".join(problems)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("by_key", [False, True])
def test_one_json_value_may_be_far_larger_than_a_row(indent, by_key):
    expected = [(f"a{i}", f"é{i} " + "🙂 " * 90 + "end") for i in range(9000)]
    rows = (
        {key: {"text": text} for key, text in expected}
        if by_key
        else [{"id": k, "text": t} for k, t in expected]
    )
    _, found = read(json.dumps(rows, indent=indent))
    assert good(found) == expected
    assert found[-1]["line"] == (1 if indent is None else 2 + 8999 * (3 if by_key else 4))


def test_pythons_numbers_reach_the_function_and_name_the_variant_as_in_python(corpus):
    settings = {"limit": float("inf"), "seed": 2**70}
    corpus.write("c.json", json.dumps(settings))
    corpus.write("m.jsonl", jsonl({"id": "a1", "snr": float("nan"), "more": [-(10**30), -1e999]}))
    corpus.write("show.py", "def f(snr, more, limit, seed): return repr((snr, more, limit, seed))")
    corpus.build("--python", "show:f", "--config", "c.json", manifest="m.jsonl")
    assert corpus.cache.dataset("d")["a1"] == f"(nan, [{-(10**30)}, -inf], inf, {2**70})"
    assert corpus.cache.dataset("d").config["settings"] == corpus.cache.dataset("e", settings).config


def test_a_rebuild_keeps_the_layout_and_the_key(corpus):
    corpus.write("m.csv", "one:a b\ntwo:c d\n")
    corpus.write("show.py", "def f(raw_key, text): return raw_key + text")
    corpus.build("--python", "show:f", "--layout", "colon", "--key", "x/{key}")
    corpus.cli("rebuild", "d")
    assert dict(corpus.cache.dataset("d").items()) == {"x/one": "onea b", "x/two": "twoc d"}


def test_columns_keep_the_names_of_the_first_release():
    assert read("a1 d/a1.wav\n", "--no-text")[1][0]["columns"]["column2"] == "d/a1.wav"
    assert read(f"a1.wav|ann|EN|{A}\n")[1][0]["columns"]["column3"] == "EN"
