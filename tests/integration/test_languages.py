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
    assert ("warning" in done.stderr) == (voice in ("cmn-latn-pinyin", "da", "et", "fi", "hr"))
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
        ("ur", "کتاب ہے۔ قلم ہے۔", "w w. w w."),
        ("am", "ሰላም ነው። ደህና፣ ነኝ።", "w w. w, w."),
        ("hy", "Բարեւ։", "w."),
    ],
)
def test_marks_stand_between_the_right_words_and_are_never_spoken(voice, text, shape):
    ipa = ours(voice, text).stdout.strip()
    assert re.sub(r'[^\s!"(),.:;?«»]+', "w", ipa) == shape


def test_a_word_after_an_abbreviation_is_no_letter_of_it():
    after, alone = ours("en-us", "At one p.m., a man", "a man").stdout.splitlines()
    assert after.endswith(f"., {alone}")


@pytest.mark.parametrize(
    ("voice", "typed", "plain"),
    [
        ("en-us", "I have ３ cats", "I have 3 cats"),
        ("uk", "мʼясо", "м'ясо"),
        ("yue", "我#2飲茶#4。", "我飲茶。"),
    ],
)
def test_other_forms_of_a_text_give_its_phonemes(voice, typed, plain):
    first, second = ours(voice, typed, plain, options=["--strict"]).stdout.splitlines()
    assert first == second


def test_an_abbreviation_before_a_comma_is_read_as_the_command_does():
    text = "fruit, e.g., apples"
    assert sounds(ours("en-us", text).stdout) == sounds(theirs("en-us", text))


@pytest.mark.parametrize("dash", "—-/")
def test_a_long_run_is_cut_between_its_words(dash):
    assert re.sub("[ˈˌ]", "", ours("en-us", dash.join(["cat"] * 61)).stdout).count("kæt") == 61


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
        ("en-us", "ðə kæt ɪz ɔn ðə mæt", "--ipa"),
        ("en-us", "hh ah0 l ow1 w er1 l d", "--ipa"),
        ("en-us", "caf\ufffd au lait", "wrong encoding"),
        ("en-us", "donâ€™t go", "wrong encoding"),
        ("fr-fr", "le cafÃ© noir", "wrong encoding"),
        ("en-us", "Henry Ⅷ was king", "U+2167"),
        ("en-us", "𝐇𝐢 there", "U+1D407"),
        ("yue", "nei5 hou2 maa3", "no word in this voice's script"),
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
        ("en-us", "THE FERRY LEFT EARLY"),
        ("en-us", "Add ½ of 3 m², on page 12 500 times."),
        ("az", "Mən səni gözləyəcəyəm."),
        ("hi", "मेरे पास ३ किताबें हैं।"),
        ("fr-fr", "Il a 10 000 amis."),
        ("yue-latn-jyutping", "nei5 hou2 maa3"),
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
        ("fi", "Hän tuli 3. toukokuuta.", "ordinal"),
        ("de", "Der 100.  „Geburtstag“ kam.", "ordinal"),
        ("es", "Son 10 000 euros.", "two numbers"),
        ("ru", "Это з+амок.", "markup"),
        ("en-us", "[EN]Hello there.", "markup"),
        ("en-us", "so <unk> there", "markup"),
        ("cmn-latn-pinyin", "广 guang3 州 zhou1", "markup"),
    ],
)
def test_a_known_defect_is_a_warning_unless_strict(voice, text, said):
    assert said in ours(voice, text, options=()).stderr
    assert ours(voice, text, options=["--strict"], status=1).stdout == "\n"
