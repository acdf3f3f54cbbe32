"""State that code fills as it runs, and data that only looks like it. `staleness.runner` explains the notation."""

from staleness.cases.environment import library
from staleness.runner import ROWS, edited

MEL = """
    import numpy as np
    import torch
    mel_basis = {}
    hann_window = {}
    def spectrogram(y, size, fmax):
        global mel_basis, hann_window
        if f"{fmax}_{y.dtype}" not in mel_basis:
            mel = np.linspace(0, fmax, size)
            mel_basis[str(fmax) + "_" + str(y.dtype)] = mel.astype(y.dtype)
            hann_window[str(y.dtype)] = torch.hann_window(size).numpy()
        return y[:size] * hann_window[str(y.dtype)] * mel_basis[str(fmax) + "_" + str(y.dtype)]
    def compute(text):
        print("computing")
        return spectrogram(np.array(list(text.encode()), float), 8, 8000)
"""

# Two functions fill one table, and `compute` calls only the first.
TWO_FILLERS = """
    import numpy as np
    windows = {}
    def weigh(y, size):
        key = f"{size}_{y.dtype}"
        if key not in windows:
            curve = np.hanning(size)
            windows[key] = curve.astype(y.dtype)
        y = y[:size]
        return y * windows[key]
    def energy(frame, size):
        key = f"{size}_{frame.dtype}"
        if key not in windows:
            curve = np.hanning(size)  # the copy
            windows[key] = curve.astype(frame.dtype)
        return frame @ windows[key]
    def compute(text):
        print("computing")
        return weigh(np.array(list(text.encode()), float), 8)
"""
COPY = "curve = np.hanning(size)  # the copy"

TABLE = """
    SPOKEN = {}
    def speak(word):
        if word not in SPOKEN:
            SPOKEN[word] = word.lower()
        return SPOKEN[word]
    def compute(text):
        print("computing")
        return [speak(word) for word in text.split()]
"""

PROPERTY = """
    import functools
    class Speller:
        @functools.cached_property
        def table(self):
            return {letter: letter.upper() for letter in "aeiou"}
        def spell(self, text):
            return [self.table.get(letter, letter) for letter in text]
    speller = Speller()
    def compute(text):
        print("computing")
        return speller.spell(text)
"""

LAZY = """
    _table = None
    def table():
        global _table
        if _table is None:
            _table = {letter: letter.upper() for letter in "aeiou"}
        return _table
    def compute(text):
        print("computing")
        return [table().get(letter, letter) for letter in text]
"""

BACKEND = (
    """
    import g2p
    backend = g2p.Backend()
    def compute(text):
        print("computing")
        return backend.convert(text)
    """,
    library(
        """
import functools, re, time
class Backend:
    def __init__(self, marks=".,!?;:", width=9, lexicon=()):
        self._marks = "".join(set(marks))
        self._pattern = re.compile(f"[{re.escape(self._marks)}]")
        self._width, self.lexicon_cache = width, dict(lexicon)
        self._started = time.time()
        self._cache = {}
        self.calls = 0
        self.case = None
    @functools.cached_property
    def vowels(self):
        return {"a": "AH"}
    def shout(self, case):
        self.case = case
        return case
    def word(self, word):
        if word not in self._cache:
            self._cache[word] = self.vowels.get(word, word)[: self._width]
        return self.lexicon_cache.get(word) or self._cache[word]
    def convert(self, text):
        self.calls += 1
        return [self.word(word) for word in self._pattern.sub("", text.upper() if self.case else text).split()]
""",
        version="1.0",
    ),
)

LOADER = """
    import functools
    @functools.lru_cache(SIZE)
    def entry(number):
        with open("entries") as file:
            return file.read().split()[number]
    for number in range(12):
        entry(number)
    def compute(text):
        return entry(11) if "ripe" in text else text
    --- entries
    a b c d e f g h i j k <<l => m>>
"""

# Only the fifth row has this word, so that a sample of the first three does not show it.
RIPE = '"<<raip => rype>>"'


def backend(arguments):
    return BACKEND[0].replace("Backend()", f"Backend({arguments})"), BACKEND[1]


CASES = {
    **{
        f"a table that another function has filled with {name}": (
            TWO_FILLERS.replace(COPY, other),
            "<< => energy(np.zeros(8), 8)>>\n",
        )
        for name, other in {
            "another window": "curve = np.hamming(size)",
            "a scaled window": "curve = np.hanning(size); curve *= 2",
            "a sorted window": "curve = np.hanning(size); curve.sort()",
        }.items()
    },
    "a lexicon with memo in its name, which escapes": f"""
        MEMO_LEXICON = {{"tomato": {RIPE}}}
        def compute(text):
            return [dict(MEMO_LEXICON).get(word, word) for word in text.split()]
    """,
    "a lexicon named like a cache, which the function adds to": edited(
        TABLE.replace("SPOKEN", "word_cache").replace("{}", '{"tomato": "raip"}'), "raip", "rype"
    ),
    "a memo with an entry that the module has set": (TABLE, f'SPOKEN["tomato"] = {RIPE}\n'),
    "a memo that another module has filled": (
        "import table\ncompute = table.compute\n",
        f"table.SPOKEN.update(tomato={RIPE})\n",
        TABLE.replace("    SPOKEN = {}", "    --- table.py\n    SPOKEN = {}"),
    ),
    "a memo that is filled under another name": (TABLE, f'known = SPOKEN\nknown["tomato"] = {RIPE}\n'),
    "a memo that a loader is handed": (TABLE, f"_ = dict.update(SPOKEN, tomato={RIPE})\n"),
    "a memo that was given an entry through its own function": (
        TABLE.replace("speak(word):", "speak(word, sound=None):").replace(
            "= word.lower()", "= sound or word"
        ),
        f'speak("tomato", {RIPE})\n',
    ),
    "a memo that was filled from a file": (
        TABLE.replace("word.lower()", 'open("sound").read() if word == "tomato" else word'),
        f'speak("tomato")\n--- sound\n{RIPE}\n',
    ),
    "a vocabulary that earlier calls have grown": (
        TABLE.replace("word.lower()", "len(SPOKEN)"),
        f'speak("<<tomato => ripe?>>")\nlist(map(speak, {" ".join(ROWS.values()).split()}))\n',
    ),
    "a cached property that was edited": (PROPERTY, f'speller.table["?"] = {RIPE}\n'),
    "a cached property that was set": (PROPERTY, f'speller.table = {{"?": {RIPE}}}\n'),
    "a lazy table that was edited": (LAZY, f'table()["?"] = {RIPE}\n'),
    "a lazy table that was drawn at random": (
        LAZY.replace("letter.upper()", "random.random()"),
        "import random\nrandom.seed(<<1 => 2>>)\ntable()\n",
    ),
    "the value of an lru_cache, edited": f"""
        import functools
        @functools.cache
        def table():
            return {{}}
        table()["?"] = {RIPE}
        def compute(text):
            return table().get(text[-1], text)
    """,
    "a large lru_cache that was filled before": LOADER.replace("SIZE", "None"),
    "a bounded lru_cache that was filled before": LOADER.replace("SIZE", "64"),
    "a library's lexicon named like a cache": backend(f'lexicon={{"tomato": {RIPE}}}'),
    "a library's memo with an entry of the user's": (*BACKEND, f'backend._cache["tomato"] = {RIPE}\n'),
    "a library's private number": backend("width=<<9 => 7>>"),
    "a library's joined set": backend('marks="<<.,!? => .,!;>>"'),
    "the order of a library's symbols, beside a set": (
        """
        import g2p
        symbols = g2p.Symbols("<<at? => a?t>>")
        def compute(text):
            return symbols.encode(text)
        """,
        library(
            """
class Symbols:
    def __init__(self, letters):
        self.letters = "".join(letter for letter in letters if letter not in set(" "))
    def encode(self, text):
        return [self.letters.find(letter) for letter in text]
""",
            version="1.0",
        ),
    ),
    "what a library's method has set": (*BACKEND, "backend.shout(<<0 => 1>>)\n"),
    "a file that a library's object names": (
        """
        import os, g2p
        backend = g2p.Backend(os.path.abspath("sound"))
        def compute(text):
            return backend.convert(text)
        """,
        f"--- sound\n{RIPE}\n",
        library(
            """
class Backend:
    def __init__(self, path):
        self.path = path
        sound = open(path).read()
        globals()["say"] = lambda text: text.replace("tomato", sound)
    def convert(self, text):
        return say(text)
""",
            version="1.0",
        ),
    ),
    "a LoRA's rank": """
        rank = <<4 => 8>>
        def cut(text):
            return text[:rank] if "ripe" in text else text
        def compute(text):
            return cut(text)
        --- $environment
        RANK=1
    """,
}

HARMLESS = {
    "a table that is applied to the variable which lent its dtype": (
        TWO_FILLERS.replace("return y * windows[key]", "y = y * windows[key]\n        return y"),
        "<< => weigh(np.zeros(8), 8)>>\n",
    ),
    "a table that two functions fill alike": (TWO_FILLERS, "<< => weigh(np.zeros(8), 8)>>\n"),
    "a table that the other of two functions has filled": (TWO_FILLERS, "<< => energy(np.zeros(8), 8)>>\n"),
    "a mel basis and a window": (MEL, "<< => spectrogram(np.zeros(8), 8, 8000)>>\n"),
    "a table of words": (TABLE, '<< => print(speak("Hello"), len(SPOKEN))>>\n'),
    "a table named like a cache": (TABLE.replace("SPOKEN", "_cache"), '<< => speak("Hello")>>\n'),
    "a table in an object": """
        class G2P:
            def __init__(self):
                self.seen = {}
            def __call__(self, word):
                if (sound := self.seen.get(word)) is None:
                    sound = self.seen[word] = word.lower()
                return sound
        g2p = G2P()
        << => g2p("Hello")>>
        def compute(text):
            print("computing")
            return [g2p(text), *map(g2p, text.split())]
    """,
    "a cached property": (PROPERTY, '<< => speller.spell("Hello")>>\n'),
    "a cached property of an object in a list": (
        PROPERTY.replace("speller.spell(text)", "[each.spell(text) for each in [speller]]"),
        "<< => speller.table>>\n",
    ),
    "a lazy table": (LAZY, "<< => table()>>\n"),
    "an lru_cache": """
        import functools
        import numpy as np
        @functools.lru_cache
        def window(size):
            return np.hanning(size)
        << => first = window(5)>>
        def compute(text):
            print("computing")
            return window(len(text))
    """,
    "a library's object that was used": (*BACKEND, '<< => backend.convert("a cat")>>\n'),
    "a library's object under another hash seed": BACKEND,
    "the rank of the process": """
        import os
        rank, gpu = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
        def place():
            return rank >= gpu
        def compute(text):
            print("computing")
            return [text, place()]
        --- $environment
        <<RANK=0 LOCAL_RANK=0 => RANK=11 LOCAL_RANK=3>>
    """,
}
