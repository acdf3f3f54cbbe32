"""Rows that espeak-ng is known to get wrong, symbols that the table lacks, and rows in capitals."""

import pytest

from support.programs import run

ESPEAK = ("--espeak", "en-us")
GOOD, SHOUTED = "The ferry left.", "HE GAVE IT TO US"
DOUBTS = {
    "a defect": (ESPEAK, GOOD, "so <unk> there", "markup"),
    "a symbol": (("--ipa",), "ðə fˈɛɹi", "ðə Q", 'U+0051 "Q"'),
}
each_doubt = pytest.mark.parametrize(("producer", "good", "doubtful", "cause"), DOUBTS.values(), ids=DOUBTS)


def ids(text, *options, voice="en-us"):
    return [int(i) for i in run("phonocache-espeak", "--voice", voice, *options, input=text).stdout.split()]


def stored(corpus, said):
    return {key: value.tolist() for key, value in corpus.cache.dataset(f"d@{said['fingerprint']}").items()}


@each_doubt
def test_a_doubtful_row_is_bad_unless_lenient(corpus, producer, good, doubtful, cause):
    corpus.manifest({"a": good, "b": doubtful})
    said = corpus.build(*producer, status=1)
    (line,) = [line for line in said["stderr"].splitlines() if line.count("m.csv:2: b: ")]
    assert (cause in line, "--lenient" in line, list(corpus.records())) == (True, True, ["a"])
    corpus.build(*producer, "--skip-bad")
    corpus.cli("rebuild", "d")
    assert list(corpus.records()) == ["a"]
    said = corpus.build(*producer, "--lenient")
    assert (said["stored"], cause in said["stderr"], list(corpus.records())) == (1, True, ["a", "b"])


@each_doubt
def test_a_doubtful_record_stays_unless_strict(corpus, producer, good, doubtful, cause):
    corpus.manifest({"a": good, "b": doubtful})
    corpus.build(*producer, "--lenient")
    before = corpus.records()
    assert corpus.build(*producer)["unchanged"] == 2
    corpus.cli("verify", "d", "--recompute", "2")
    assert cause in corpus.cli("rebuild", "d").stderr
    corpus.manifest({"a": good, "b": doubtful, "twin": doubtful})
    assert (corpus.build(*producer, status=1)["rejected"], corpus.records()) == (1, before)
    assert corpus.build(*producer, "--strict", status=1)["rejected"] == 2
    assert list(corpus.records()) == ["a"]
    corpus.cli("rebuild", "d", "--lenient")
    assert list(corpus.records()) == ["a", "b", "twin"]


def test_lenient_contradicts_strict_and_needs_phonemes(corpus):
    corpus.manifest({"a": GOOD})
    assert "not both" in corpus.build(*ESPEAK, "--strict", "--lenient", status=2)["stderr"]
    assert "--lenient goes with" in corpus.build("--exec", "cat", "--lenient", status=2)["stderr"]


def test_capitals_are_read_in_lower_case_in_a_variant_of_their_own(corpus):
    corpus.manifest({"a": GOOD, "b": SHOUTED, "c": "IT IS", "d": "He is in the US.", "e": "US"})
    old = corpus.build(*ESPEAK, "--lenient")
    as_typed = stored(corpus, old)
    assert as_typed["b"] == ids(SHOUTED, "--lenient") != ids(SHOUTED.lower()) == ids(SHOUTED)
    corpus.cli("rebuild", "d")
    new = corpus.build(*ESPEAK)
    assert (new["fingerprint"] != old["fingerprint"], "warning" in new["stderr"]) == (True, False)
    assert stored(corpus, new) == {**as_typed, "b": ids(SHOUTED.lower()), "c": ids("it is")}
    assert stored(corpus, old) == as_typed
    assert corpus.build(*ESPEAK, "--strict")["unchanged"] == 5
    corpus.manifest({"v": "Mind the step."}, "val.csv")
    assert corpus.build(*ESPEAK, manifest="val.csv")["fingerprint"] == new["fingerprint"]


def test_a_corpus_that_lower_case_would_not_change_keeps_its_variant(corpus):
    corpus.manifest({"a": GOOD, "b": "THE FERRY LEFT EARLY"})
    old, new = corpus.build(*ESPEAK, "--lenient"), corpus.build(*ESPEAK)
    assert (new["fingerprint"], new["unchanged"]) == (old["fingerprint"], 2)


def test_a_rebuild_leaves_records_in_capitals_to_their_variant(corpus):
    corpus.manifest({"a": GOOD, "b": SHOUTED})
    old = corpus.build(*ESPEAK, "--lenient")
    before = stored(corpus, old)
    assert "new variant" in corpus.cli("rebuild", "d", "--strict").stderr
    assert stored(corpus, old) == before


def test_shards_agree_on_the_variant_though_one_has_all_the_capitals(corpus):
    corpus.manifest({"a": SHOUTED, **{f"k{n}": GOOD for n in range(8)}})
    shards = [corpus.build(*ESPEAK, "--shard", f"{n}/2", "--check")["fingerprint"] for n in range(2)]
    assert shards[0] == shards[1] != corpus.build(*ESPEAK, "--lenient")["fingerprint"]


def test_turkish_capitals_keep_their_dots_apart():
    assert ids("IŞIK İÇİN KIZ", voice="tr") == ids("ışık için kız", voice="tr")


@pytest.mark.parametrize(
    ("text", "cause"), [("[EN] HE GAVE IT", "markup"), ("HH AH0 L OW1 W ER1 L D", "--ipa")]
)
def test_lower_case_hides_no_other_fault(text, cause):
    assert cause in run("phonocache-espeak", "--voice", "en-us", "--strict", input=text, status=1).stderr
