"""The built-in producer. Phonemes differ between espeak-ng's versions, so these pin only what does not."""

import json

import pytest
import xxhash

from support.programs import run


def espeak(*lines, options=("--ipa",), voice="en-us", status=0):
    text = "".join(line + "\n" for line in lines)
    return run("phonocache-espeak", "--voice", voice, *options, input=text, status=status).stdout.split("\n")[
        :-1
    ]


def symbols():
    return json.loads(espeak(options=["--config"])[0])["symbols"]


def test_punctuation_keeps_its_place():
    cat, dog, mixed = espeak("cat", "dog", '"Cat,"  (dog)… cat!')
    assert cat == "kˈæt"
    assert mixed == f'"{cat}," ({dog})… {cat}!'


def test_marks_inside_numbers_are_read_not_kept():
    digits, words = espeak("3.5 1,000", "three point five one thousand")
    assert digits.replace("ˈ", "") == words.replace("ˈ", "")


def test_ids_spell_the_ipa_in_a_table_that_never_changes():
    table = symbols()
    (ids,), (ipa,) = espeak("Mind the step!", options=()), espeak("Mind the step!")
    assert "".join(table[int(i)] for i in ids.split()) == ipa
    assert len(set(table)) == len(table)
    assert xxhash.xxh3_64_hexdigest("".join(table).encode()) == "044d610a95d875ee"


def test_a_line_without_phonemes_fails_but_keeps_the_lines_aligned():
    assert espeak("…", "", '"()"', "-", "cat", status=1) == ["", "", "", "", "kˈæt"]


@pytest.mark.parametrize("rare", ["\uaa81", "\u13a0", "\ua700", "\x01 9S", "[[k"])
def test_a_rare_character_does_not_change_later_lines(rare):
    before, _, after = espeak("The fox had 21 jumps.", f"a {rare} b", "The fox had 21 jumps.")
    assert before == after


@pytest.mark.parametrize(
    ("voice", "text"), [("en-gb", "Hello"), ("de", "Ich möchte"), ("fr-fr", "un weekend")]
)
def test_other_voices_fit_the_table(voice, text):
    done = run("phonocache-espeak", "--voice", voice, input=text + "\n")
    assert (len(done.stdout.split()) > 3, done.stderr) == (True, "")


def test_an_unknown_voice_is_named():
    assert '"klingon-x"' in run("phonocache-espeak", "--voice", "klingon-x", input="", status=1).stderr


def test_padding_in_a_table_changes_nothing_and_a_comment_is_refused(scratch):
    def spell(text, status=0):
        (scratch / "table").write_text(text)
        done = run(
            "phonocache-espeak",
            "--voice",
            "en-us",
            "--symbols",
            scratch / "table",
            input="cat\n",
            status=status,
        )
        return done.stderr if status else done.stdout

    assert spell("k 5\nt 7\n") == spell("k 5 \n  \nt\t7\t\n") == "5 7\n"
    assert "line 1 has several words" in spell("# my symbols\nk\nt\n", status=1)
