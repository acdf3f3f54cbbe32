"""--espeak against espeak-ng's own command, in many languages."""

import re
import subprocess
import unicodedata

import pytest

from support.programs import ROOT, run

SENTENCES = [
    line.split("|") for line in (ROOT / "tests/inputs/phonemes/sentences.txt").read_text().splitlines()
]


def ours(voice, *lines, options=("--ipa",), status=0):
    text = "".join(line + "\n" for line in lines)
    return run("phonocache-espeak", "--voice", voice, *options, input=text, status=status)


def theirs(voice, text):
    command = ["espeak-ng", "-q", "--ipa", "-v", voice, "--stdin"]
    said = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return re.sub(r"\([a-z-]+\)", "", said)


def sounds(ipa):
    return re.sub(r'[\s!"(),.:;?¡¿«»—…“”]', "", ipa)


@pytest.mark.parametrize(("voice", "text"), SENTENCES, ids=[voice for voice, _ in SENTENCES])
def test_a_sentence_gives_the_commands_phonemes_in_any_normal_form(voice, text):
    done = ours(voice, text, unicodedata.normalize("NFD", text))
    typed, decomposed = done.stdout.splitlines()
    assert sounds(typed) == sounds(theirs(voice, text))
    assert typed == decomposed
    assert ("warning" in done.stderr) == (voice in ("cmn-latn-pinyin", "da"))
    assert "lacks" not in ours(voice, text, options=()).stderr


@pytest.mark.parametrize(
    ("voice", "text", "shape"),
    [
        ("en-us", 'I saw the "old" man, to (be) sure.', 'w w w "w" w, w (w) w.'),
        ("en-us", "Wait...what?!No;yes", "w...w?!w;w"),
        ("en-us", ": well, : no !", ": w, : w !"),
        ("fr-fr", "les « amis » sont là !", "w « w » w w !"),
        ("de", "der 3. alte Mann. Ja.", "w w w w. w."),
        ("ru", "Ушёл.Потом", "w.w"),
    ],
)
def test_marks_stand_between_the_right_words_and_are_never_spoken(voice, text, shape):
    ipa = ours(voice, text).stdout.strip()
    assert re.sub(r'[^\s!"(),.:;?«»]+', "w", ipa) == shape


def test_a_word_after_an_abbreviation_is_no_letter_of_it():
    after, alone = ours("en-us", "At one p.m., a man", "a man").stdout.splitlines()
    assert after.endswith(f"., {alone}")


@pytest.mark.parametrize(
    ("voice", "word", "gap"),
    [
        ("en-us", "1984", " "),
        ("en-us", "cat", " "),
        ("en-us", "incomprehensibilities", " "),
        ("de", "77", " "),
        ("ru", "паром", " "),
        ("ko", "닭", " "),
        ("yue", "船", ""),
        ("ja", "きょ", ""),
    ],
)
def test_no_word_of_a_long_clause_is_lost(voice, word, gap):
    counts = range(1, 420, 3)
    lines = ours(voice, *(gap.join([word] * count) for count in counts)).stdout.splitlines()
    one, *sizes = (len(re.sub("[ˈˌ ]", "", line)) for line in lines)
    assert sizes == [one * count for count in counts[1:]]


@pytest.mark.parametrize(
    ("voice", "text", "said"),
    [
        ("en-us", "We took the паром home.", "Cyrillic"),
        ("en-us", "It is called 船 there.", "Chinese"),
        ("en-us", "He wrote καλημέρα.", "Greek"),
        ("en-us", "A \u0441at sat.", "inside a word"),
        ("en-us", "Ask Mr Nguyễn.", "U+1EC5"),
        ("en-us", "DH AH0 F EH1 R IY0", "--ipa"),
        ("de", "das ˈʃɪf", "--ipa"),
        ("de", "Das ist مرحبا", "Arabic"),
        ("ru", "The ferry left early.", "no word in this voice's script"),
        ("ru", "Это п\u0061ром.", "inside a word"),
        ("uk", "Мы були тут.", "U+044B"),
        ("ko", "배는 學校 앞에", "Chinese"),
        ("ja", "ふねは港です", "kanji"),
        ("yue", "我𠮷", "U+20BB7"),
        ("hi", "வணக்கம்", "Tamil"),
    ],
)
def test_a_text_that_the_voice_cannot_read_is_refused(voice, text, said):
    assert said in ours(voice, text, options=(), status=1).stderr


@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("en-us", "The café in Łódź serves Müller's piñata."),
        ("en-us", "Take π times 3 μm, for α and β."),
        ("en-us", "The letter Ж is a long way from A."),
        ("en-us", "OH B"),
        ("en-us", "It ended in 1984. Then it rained on the 3. of May."),
        ("de", "Es war 1984. Dann kam François."),
        ("ru", "Это новый iPhone, и IT-отдел рад."),
        ("vi", "Trường ĐH ở Huế."),
    ],
)
def test_a_foreign_letter_that_is_read_properly_raises_no_alarm(voice, text):
    assert ours(voice, text, options=["--strict"]).stderr == ""


@pytest.mark.parametrize(
    ("voice", "text", "said"),
    [
        ("de", "Er kam am 3. Oktober.", "ordinal"),
        ("pl", "Mieszka na 3. piętrze.", "ordinal"),
        ("ar", "غادرت السفينة مبكرا", "diacritizer"),
        ("he", "הספינה יצאה", "vowels of Hebrew"),
        ("th", "เรือออกแล้ว", "letter by letter"),
    ],
)
def test_a_known_defect_is_a_warning_unless_strict(voice, text, said):
    assert said in ours(voice, text, options=()).stderr
    assert ours(voice, text, options=["--strict"], status=1).stdout == "\n"
