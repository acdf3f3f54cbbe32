"""What `build --espeak` and `build --ipa` store, refuse and correct."""

import json
import unicodedata

import numpy as np
import pytest

from support.programs import ROOT, run

INPUTS = ROOT / "tests/inputs/phonemes"


def build(corpus, name, voice, *words, **options):
    return corpus.build("--espeak", voice, *words, manifest=INPUTS / f"{name}.csv", **options)


def spelt(corpus):
    symbols = corpus.cache.dataset("d").config["symbols"]
    return {key: "".join(symbols[i] for i in ids) for key, ids in corpus.records().items()}


@pytest.mark.parametrize("name", ["decomposed", "ordinal"])
def test_two_spellings_give_one_record(corpus, name):
    assert "warning" not in build(corpus, name, "de")["stderr"]
    assert corpus.records()["a1"] == corpus.records()["a2"]


def test_a_long_clause_keeps_all_its_words(corpus):
    build(corpus, "long-clause", "en-us", "--columns", "key,text")
    assert spelt(corpus)["a1"].split() == spelt(corpus)["a2"].split() * 100


def test_the_german_vowel_without_a_symbol_gets_one(corpus):
    assert "warning" not in build(corpus, "de-question-marks", "de")["stderr"]
    assert ("?" in spelt(corpus)["a1"], spelt(corpus)["a1"].count("ʊɐ")) == (False, 3)


@pytest.mark.parametrize(
    ("name", "voice", "rows", "remedy"),
    [("cmn", "cmn", 3, "--ipa"), ("cmn-tones", "cmn-latn-pinyin", 2, "tones 1 and 4")],
)
def test_a_defect_is_told_once_and_strict_rejects_even_stored_rows(corpus, name, voice, rows, remedy):
    said = build(corpus, name, voice, "--lenient")
    (warning,) = [line for line in said["stderr"].splitlines() if "warning" in line]
    assert (said["stored"], f'in {rows} rows, first in "a1"' in warning, remedy in warning) == (
        rows,
        True,
        True,
    )
    strict = build(corpus, name, voice, "--strict", status=1)
    assert (strict["fingerprint"], strict["rejected"], corpus.records()) == (said["fingerprint"], rows, {})


@pytest.mark.parametrize(
    ("name", "voice", "stored", "cause"),
    [
        ("ja-kanji", "ja", ["a4"], "read kanji"),
        ("wrong-script", "en-us", ["a2"], "Cyrillic"),
        ("already-ipa", "en-us", [], "use --ipa"),
    ],
)
def test_rows_that_the_voice_cannot_read_are_bad(corpus, name, voice, stored, cause):
    said = build(corpus, name, voice, "--columns", "key,text", status=1)
    assert (said["stored"], said["stderr"].count(cause)) == (len(stored), said["rejected"])
    assert not stored or list(corpus.records()) == stored


def test_ljspeech_raises_no_alarm(corpus, ljspeech):
    said = corpus.build("--espeak", "en-us", "--strict", manifest=ljspeech)
    assert (said["stored"], "warning" in said["stderr"]) == (13_100, False)


def test_ipa_is_stored_as_it_stands_with_the_options_for_symbols(corpus):
    corpus.build("--ipa", "--bos", "^", "--eos", "$", manifest=INPUTS / "already-ipa.csv")
    assert spelt(corpus) == {"a1": "^ðə fˈɛɹi lˈɛft.$", "a2": "^ɪt ɹˈeɪnd ˈɔːl dˈeɪ.$"}
    assert corpus.cache.dataset("d")["a1"].dtype == np.int32
    before = corpus.records()
    corpus.cli("rebuild", "d")
    assert corpus.records() == before


def test_ipa_of_espeak_gives_the_ids_of_espeak(corpus):
    text = "Não são (bem) três, põe!\n"
    shown = run("phonocache-espeak", "--voice", "pt", "--ipa", input=text).stdout.strip()
    ids = run("phonocache-espeak", "--voice", "pt", "--blank", "_", input=text).stdout
    corpus.manifest({"a": shown, "b": unicodedata.normalize("NFC", shown).replace(" ", " \u00a0")})
    assert "warning" not in corpus.build("--ipa", "--blank", "_")["stderr"]
    assert corpus.records() == {key: [int(i) for i in ids.split()] for key in "ab"}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_table_matches_in_either_normal_form(corpus, form):
    corpus.write("symbols", unicodedata.normalize(form, "a\nã\nãː\n"))
    corpus.manifest({"a": "ãːaã", "b": "a\u0303ːaa\u0303"})
    corpus.build("--ipa", "--symbols", "symbols", "--strict")
    assert corpus.records() == {"a": [2, 0, 1], "b": [2, 0, 1]}


def test_ipa_takes_the_column_of_phonemes_and_doubts_plain_words(corpus):
    corpus.write(
        "m.csv", "a.wav|It rained all day.|ɪt ɹˈeɪnd ˈɔːl dˈeɪ.\nb.wav|The ferry left.|ðə fˈɛɹi lˈɛft.\n"
    )
    corpus.build("--ipa")
    assert spelt(corpus)["b.wav"] == "ðə fˈɛɹi lˈɛft."
    corpus.manifest({"a": "the ferry left early", "b": "ðə Q"})
    said = corpus.build("--ipa", "--lenient")["stderr"]
    assert ("use --espeak" in said, "U+0051" in said) == (True, True)
    assert corpus.build("--ipa", "--strict", status=1)["rejected"] == 2


def piper_voice(corpus, **fields):
    symbols = [*"_^$ aɪɡˈˌoʊn", "aɪ", "aʊ", "oʊ"]
    table = {symbol: [i] for i, symbol in enumerate(symbols)}
    corpus.write("voice.json", json.dumps({"phoneme_id_map": table, **fields}))
    return symbols


def test_piper_merges_only_the_voices_clusters(corpus):
    corpus.manifest({"a": "I go now"})
    seen = []
    for fields in ({}, {"vowel_clusters": [["a", "ɪ"], ["o", "ʊ"]]}, {"vowel_clusters": None}):
        symbols = piper_voice(corpus, **fields)
        said = corpus.build("--espeak", "en-us", "--symbols", "voice.json")
        ids = corpus.cache.dataset(f"d@{said['fingerprint']}")["a"]
        seen.append(([symbols[i] for i in ids if len(symbols[i]) > 1], said["computed"]))
    assert seen == [([], 1), (["aɪ", "oʊ"], 1), ([], 0)]
    piper_voice(corpus, vowel_clusters=[["e", "ɪ"]])
    assert "vowel_clusters" in corpus.build("--ipa", "--symbols", "voice.json", status=1)["stderr"]


OLD_ROWS = {"a": "Das ist der 3. große Hafen.", "b": "Es regnete.", "c": "Паром ушёл.", "d": "Die Burg."}


def store_as_released(corpus, rows=OLD_ROWS):
    """Release 0.1.0's config, and other IDs than today's for all rows but "b"."""
    now = json.loads(run("phonocache-espeak", "--voice", "de", "--config").stdout)
    config = {
        "producer": "espeak",
        "rules": 1,
        "voice": "de",
        **{k: now[k] for k in ("espeak_ng", "symbols")},
    }
    dataset = corpus.cache.dataset("d", config)
    for key, text in rows.items():
        ids = run("phonocache-espeak", "--voice", "de", input=text if key == "b" else "drei").stdout
        dataset.put(key, np.array(ids.split(), "i4"), source=text)
    return dataset.fingerprint


def test_a_released_dataset_is_corrected_in_place_once(corpus):
    released = store_as_released(corpus)
    corpus.manifest(OLD_ROWS)
    before = corpus.records()
    assert corpus.build("--espeak", "de", "--check", status=1)["computed"] == 4
    assert corpus.records() == before
    said = corpus.build("--espeak", "de", status=1)
    assert (said["fingerprint"], said["stored"], said["unchanged"], said["rejected"]) == (released, 3, 0, 1)
    assert "dɾˈɪtə" in spelt(corpus)["a"]
    assert sorted(corpus.records()) == ["a", "b", "d"]
    for command in (["build", "d", "m.csv", "--espeak", "de", "--skip-bad"], ["rebuild", "d"]):
        corpus.cli(*command)
        hits = corpus.daemon.dataset("d")["hits"]
        assert corpus.build("--espeak", "de", "--skip-bad")["unchanged"] == 3
        assert corpus.daemon.dataset("d")["hits"] == hits
    store_as_released(corpus, {"a": OLD_ROWS["a"]})
    assert corpus.build("--espeak", "de", "--skip-bad")["stored"] == 1
    assert "dɾˈɪtə" in spelt(corpus)["a"]


def test_a_released_dataset_of_two_manifests_is_corrected_by_each(corpus):
    store_as_released(corpus, {key: OLD_ROWS[key] for key in "abd"})
    for key in "abd":
        corpus.manifest({key: OLD_ROWS[key]}, f"{key}.csv")
    assert [corpus.build("--espeak", "de", manifest=f"{key}.csv")["stored"] for key in "bada"] == [1, 1, 1, 0]
    assert "dɾˈɪtə" in spelt(corpus)["a"]
