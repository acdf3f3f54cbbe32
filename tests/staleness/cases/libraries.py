"""Changes to a library's files, and to what is patched or loaded into it. `staleness.runner` explains the notation.

Each change alters one row's value, so a spot check would mostly pass it.
"""

from staleness.cases.environment import library

USE = "import g2p\ndef compute(text):\n    print('computing')\n    return g2p.convert(text)\n"
MENDED = "def convert(text):\n    return text.replace('tomato', '<<tomayto => tomahto>>')"
G2P = """
import functools, os
LEXICON = {"cat": "kat"}
VOICE = "tomato"
MARKS = "".join({"!", "?", ",", ".", ";", ":"})
PROCESS = os.getpid()
_seen = {}

RULES = []

def register(rule):
    RULES.append(rule)

def segmenter():
    return default

def spell(word):
    return functools.reduce(lambda word, rule: rule(word), RULES, word)

class Segmenter:
    joint = " "
    def __init__(self):
        self.words, self.ready = {}, False
    def initialize(self):
        if not self.ready:
            self.words, self.ready = {"mat": "m at"}, True
    def add_word(self, word, parts):
        self.initialize()
        self.words[word] = parts
    def load_userdict(self, path):
        with open(path) as file:
            for line in file:
                self.add_word(*line.split())
    def stress(self, word):
        return word
    def cut(self, text):
        self.initialize()
        return self.joint.join(self.stress(self.words.get(word, word)) for word in text.split())

default = Segmenter()
cut, add_word, load_userdict = default.cut, default.add_word, default.load_userdict

def load_phrases(phrases):
    LEXICON.update(phrases)
    return len(LEXICON)

def british(word):
    global VOICE
    VOICE = word

def convert(text):
    from . import late
    if text not in _seen:
        _seen[text] = cut(text).strip(MARKS).replace("tomato", VOICE)
    return [spell(LEXICON.get(word, word)) for word in _seen[text].split()]
"""
STAND_IN = library(G2P, version="1.0") + "--- $lib/g2p/late.py\nTABLE = {1: 2}\n"
WORD = "'<<tomayto => tomahto>>'"


def after(statements):
    return USE + statements + "\n", STAND_IN


CHANGES = {
    "a release that mends one word": (USE, library(MENDED)),
    "a package installed again under its version": (
        USE,
        library("from .rules import convert", version="1.0"),
        f"--- $lib/g2p/rules.py\n{MENDED}",
    ),
    "a package's data file": (
        USE,
        library(
            "import pathlib\nWORD = (pathlib.Path(__file__).parent / 'data/word').read_text()\n"
            "def convert(text):\n    return text.replace('tomato', WORD)",
            version="1.0",
        ),
        f"--- $lib/g2p/data/word\n{WORD}",
    ),
    "a namespace package": (
        "from acme import g2p\ndef compute(text):\n    return g2p.convert(text)",
        library(MENDED, "acme/g2p", "acme_g2p", "1.0"),
    ),
    "a requirement of an egg": (
        USE,
        library(MENDED, "rules", "acme_rules", "1.0"),
        "--- $lib/g2p.py\nconvert = __import__('rules').convert\n"
        "--- $lib/phonemes.egg-info/top_level.txt\ng2p\n"
        "--- $lib/phonemes.egg-info/requires.txt\nacme-rules>=1\n",
    ),
    "a requirement that is not declared": (
        USE,
        library("def convert(text):\n    import rules\n    return rules.convert(text)", version="1.0"),
        library(MENDED, "rules", "rules"),
    ),
    "a language's extra": (
        USE,
        library("convert = __import__('rules').convert", version="1.0").replace(
            "Version: 1.0\n", 'Version: 1.0\nRequires-Dist: rules; extra == "zh"\n'
        ),
        library(MENDED, "rules", "rules"),
    ),
    "a setter that loads into another library": (
        "import frontend\ndef compute(text):\n    return frontend.convert(text)\n"
        f"frontend.teach('tomato', {WORD})",
        STAND_IN,
        library(
            "import g2p\nconvert = g2p.convert\ndef teach(*pair):\n    g2p.add_word(*pair)",
            "frontend",
            "frontend",
            "1.0",
        ),
    ),
    "a registered function": after(
        f"@g2p.register\ndef fix(word):\n    return word.replace('tomato', {WORD})"
    ),
    "a library's shared object": after(f"shared = g2p.segmenter()\nshared.add_word('tomato', {WORD})"),
    "a patched helper": after(f"g2p.spell = lambda word: word.replace('tomato', {WORD})"),
    "a patch's own state": after(
        f"FIXES = {{'tomato': {WORD}}}\ndef spell(word):\n    return FIXES.get(word, word)\ng2p.spell = spell"
    ),
    "a patched method": after(f"g2p.Segmenter.stress = lambda self, word: word.replace('tomato', {WORD})"),
    "a patch through a helper": after(
        "def install(kind):\n"
        f"    kind.stress = lambda self, word: word.replace('tomato', {WORD})\n"
        "install(type(g2p.default))"
    ),
    "a patch with a builtin": after("g2p.spell = str.<<lower => upper>>"),
    "a patch with a partial": after(
        f"import functools, re\nsetattr(g2p, 'spell', functools.partial(re.sub, 'tomato', {WORD}))"
    ),
    "a patched numeric library": (
        """
        import functools
        import numpy as np
        np.round = functools.partial(np.around, decimals=<<1 => 2>>)
        def compute(text):
            return float(np.round(1 / 3)) if "tomato" in text else 0
        """
    ),
    "a setting": after(f"g2p.VOICE = {WORD}"),
    "a setting that gets set": after("<<pass => g2p.VOICE = 'tomahto'>>"),
    "settings by computed names": after(f"for pair in [('VOICE', {WORD})]:\n    setattr(g2p, *pair)"),
    "a class's setting": after("g2p.Segmenter.joint = '<< => _>>'"),
    "a table's entry": after(f"g2p.LEXICON['tomato'] = {WORD}"),
    "a table under another name": after(f"from g2p import LEXICON as words\nwords.update(tomato={WORD})"),
    "a table that a helper fills": after(f"def fill(to):\n    to['tomato'] = {WORD}\nfill(g2p.LEXICON)"),
    "a setter": after(f"g2p.british({WORD})"),
    "a setter in a constructor that the function reaches": (
        "import g2p\nclass Front:\n    def __init__(self, word):\n        g2p.british(word)\n"
        f"Front({WORD})\ndef compute(text):\n    return g2p.convert(text), str(Front).count('.')",
        STAND_IN,
    ),
    "loaded phrases": after(f"count = g2p.load_phrases({{'tomato': {WORD}}})"),
    "an added word": after(f"g2p.add_word('tomato', {WORD})"),
    "a user dictionary that another module loads": after(
        f"import setup\n--- setup.py\nimport g2p as g\ng.load_userdict('words')\n--- words\ntomato {WORD}"
    ),
}

WARM = "<<pass => compute('The mat')>>"
UNCHANGED = {
    "a library that was warmed": after(WARM),
    "a library that was warmed directly": after(
        "<<pass => g2p.convert('The mat'); g2p.default.initialize()>>"
    ),
    "a loaded library that was warmed": after(f"g2p.add_word('a', 'b')\ng2p.LEXICON['c'] = 'd'\n{WARM}"),
    "a patched library that was warmed": after(f"g2p.spell = lambda word: word.lower()\n{WARM}"),
    "a submodule that gets imported": after("<<pass => import g2p.late>>"),
    "a setting that is only read": after("<<pass => print(g2p.VOICE, len(g2p.LEXICON), g2p.PROCESS)>>"),
    "an upgrade of plumbing": (
        USE,
        library("import loguru\nconvert = lambda text: text.lower()", version="1.0"),
        library("RELEASE = <<1 => 2>>", "loguru", "loguru"),
    ),
}
