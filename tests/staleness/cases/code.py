"""Edits to the code that a function reaches. `staleness.runner` explains the notation."""

TEXT = """
    --- text.py
    def clean(text):
        return text.<<lower => upper>>()
"""

CASES = {
    "the function itself": """
        def compute(text):
            return text.<<lower => upper>>()
    """,
    "its default": """
        def compute(text, width=<<10 => 12>>):
            return text[:width]
    """,
    "a helper": """
        def clean(text):
            return text.<<lower => upper>>()
        def compute(text):
            return clean(text)
    """,
    "a helper's default": """
        def cut(text, width=<<10 => 12>>):
            return text[:width]
        def compute(text):
            return cut(text)
    """,
    "a helper's keyword-only default": """
        def join(words, *, gap="<<_ => |>>"):
            return gap.join(words)
        def compute(text):
            return join(text.split())
    """,
    "a helper's default that is a function": """
        import numpy as np
        def weigh(size, window=np.<<hanning => hamming>>):
            return window(size)
        def compute(text):
            return weigh(len(text))
    """,
    "a helper's constant": """
        HOP = <<2 => 3>>
        def frames(text):
            return len(text) // HOP
        def compute(text):
            return frames(text)
    """,
    "a constant that becomes a float": """
        SCALE = <<2 => 2.0>>
        def show(size):
            return str(size * SCALE)
        def compute(text):
            return show(len(text))
    """,
    "a branch that one row takes": """
        def expand(word):
            if word.isdigit():
                return "<<number => twelve>>"
            return word
        def compute(text):
            return [expand(word) for word in text.split()]
    """,
    "a helper imported by name": (
        """
        from text import clean
        def compute(text):
            return clean(text)
        """,
        TEXT,
    ),
    "a helper through its module's alias": (
        """
        import text as tx
        def compute(text):
            return tx.clean(text)
        """,
        TEXT,
    ),
    "a helper imported with a star": (
        """
        from text import *
        def compute(text):
            return clean(text)
        """,
        TEXT,
    ),
    "a helper imported in the body": (
        """
        def compute(text):
            from text import clean
            return clean(text)
        """,
        TEXT,
    ),
    "a module imported in a helper's body": (
        """
        def prepare(line):
            import text
            return text.clean(line)
        def compute(text):
            return prepare(text)
        """,
        TEXT,
    ),
    "a helper passed to map": (
        """
        from text import clean
        def compute(text):
            return list(map(clean, text.split()))
        """,
        TEXT,
    ),
    "a helper in a pool of threads": (
        """
        from concurrent.futures import ThreadPoolExecutor
        from text import clean
        def compute(text):
            with ThreadPoolExecutor(2) as pool:
                return list(pool.map(clean, text.split()))
        """,
        TEXT,
    ),
    "a helper in an f-string": (
        """
        from text import clean
        def compute(text):
            return f"^{clean(text)}$"
        """,
        TEXT,
    ),
    "a helper in a nested function": (
        """
        from text import clean
        def compute(text):
            def each(words):
                yield from (clean(word) for word in words)
            return list(each(text.split()))
        """,
        TEXT,
    ),
    "two calls deep in a package": """
        from tts.text import to_words
        def compute(text):
            return to_words(text)
        --- tts/__init__.py
        --- tts/text/__init__.py
        from .cleaners import english
        def to_words(text):
            return english(text).split()
        --- tts/text/cleaners.py
        from ..numbers import spell
        def english(text):
            return spell(text.lower())
        --- tts/numbers.py
        def spell(text):
            return text.replace("12", "<<twelve => a dozen>>")
    """,
    "a dotted path into a namespace package": """
        import utils.audio
        def compute(text):
            return utils.audio.frames(len(text))
        --- utils/audio.py
        def frames(size):
            return size // 2<< =>  + 1>>
    """,
    "a relative import in a body": """
        from tts.front import tokens
        def compute(text):
            return tokens(text)
        --- tts/__init__.py
        --- tts/front.py
        def tokens(text):
            from . import symbols
            return [symbols.BOS, *text.split()]
        --- tts/symbols.py
        BOS = "<<^ => [s]>>"
    """,
    "a helper in a folder added to the path": """
        import sys
        sys.path.append("../toolkit")
        from shared_text import clean
        def compute(text):
            return clean(text)
        --- ../toolkit/shared_text.py
        def clean(text):
            return text.<<lower => upper>>()
    """,
    "another helper under the same name": """
        from cleaners import <<basic => shout>> as clean
        def compute(text):
            return clean(text)
        --- cleaners.py
        def basic(text):
            return text.lower()
        def shout(text):
            return text.upper()
    """,
    "another library function under the same name": """
        from numpy import <<hanning => hamming>> as window
        def compute(text):
            return window(len(text))
    """,
    "another ufunc": """
        import numpy as np
        compress = np.<<log => log10>>
        def compute(text):
            return float(compress(len(text)))
    """,
    "another module under the same name": """
        import <<english => german>> as language
        def compute(text):
            return text.replace("12", language.TWELVE)
        --- english.py
        TWELVE = "twelve"
        --- german.py
        TWELVE = "zwölf"
    """,
    "two helpers swap their bodies": """
        def first(text):
            return text.<<lower => upper>>()
        def second(text):
            return text.<<upper => lower>>()
        def compute(text):
            return first(text) + second(text)
    """,
    "a module's constant, in a helper": """
        import hparams
        def frames(size):
            return size // hparams.hop
        def compute(text):
            return frames(len(text))
        --- hparams.py
        hop = <<2 => 3>>
    """,
    "a module's constant, set from outside": """
        import audio
        audio.HOP = <<2 => 3>>
        def compute(text):
            return audio.frames(len(text))
        --- audio.py
        HOP = 1
        def frames(size):
            return size // HOP
    """,
    "a module passed whole": """
        import hparams
        def frames(size, hp):
            return size // hp.hop
        def compute(text):
            return frames(len(text), hparams)
        --- hparams.py
        hop = <<2 => 3>>
    """,
    "a helper that is patched": """
        import text as tx
        tx.clean = lambda text: text.<<title => upper>>()
        def compute(text):
            return tx.words(text)
        --- text.py
        def clean(text):
            return text
        def words(text):
            return clean(text).split()
    """,
    "a decorated helper": """
        import functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args):
                return function(*args)
            return wrapper
        @logged
        def clean(text):
            return text.<<lower => upper>>()
        def compute(text):
            return clean(text)
    """,
    "a decorator's own code": """
        import functools
        def padded(function):
            @functools.wraps(function)
            def wrapper(text):
                return function(text) + "<<_ => __>>"
            return wrapper
        @padded
        def compute(text):
            return text.lower()
    """,
    "a decorator's argument": """
        def limited(width):
            return lambda function: lambda text: function(text)[:width]
        @limited(<<8 => 9>>)
        def clean(text):
            return text.lower()
        def compute(text):
            return clean(text)
    """,
    "a helper under lru_cache": """
        import functools
        import numpy as np
        @functools.lru_cache(maxsize=None)
        def window(size):
            return np.<<hanning => hamming>>(size)
        def compute(text):
            return window(len(text))
    """,
    "an overload of singledispatch": """
        import functools
        @functools.singledispatch
        def encode(value):
            return value
        @encode.register
        def _(value: str):
            return value.<<lower => upper>>()
        def compute(text):
            return encode(text)
    """,
    "a context manager": """
        import contextlib
        @contextlib.contextmanager
        def voice():
            yield "<<en-us => en-gb>>"
        def compute(text):
            with voice() as name:
                return f"{name} {text}"
    """,
    "a helper under vectorize": """
        import numpy as np
        code = np.vectorize(lambda letter: ord(letter) + <<0 => 1>>)
        def compute(text):
            return code(list(text))
    """,
    "a helper looked up with getattr": """
        import cleaners
        NAMES = ["english"]
        def compute(text):
            for name in NAMES:
                text = getattr(cleaners, name)(text)
            return text
        --- cleaners.py
        def english(text):
            return text.<<lower => upper>>()
    """,
    "a helper looked up in globals": """
        LANGUAGE = "english"
        def english_cleaner(text):
            return text.<<lower => upper>>()
        def compute(text):
            return globals()[LANGUAGE + "_cleaner"](text)
    """,
    "a helper looked up in its own module": """
        import sys
        def english(text):
            return text.<<lower => upper>>()
        def compute(text, cleaner="english"):
            return getattr(sys.modules[__name__], cleaner)(text)
    """,
    "a helper looked up with eval": """
        CLEANER = "english"
        def english(text):
            return text.<<lower => upper>>()
        def compute(text):
            return eval(CLEANER)(text)
    """,
    "a helper in a registry": """
        CLEANERS = {}
        def register(function):
            CLEANERS[function.__name__] = function
            return function
        @register
        def english(text):
            return text.<<lower => upper>>()
        def compute(text):
            return CLEANERS["english"](text)
    """,
    "a module imported by a computed name": """
        import importlib
        LANGUAGE = "en"
        def compute(text):
            return importlib.import_module(f"languages.{LANGUAGE}").clean(text)
        --- languages/__init__.py
        --- languages/en.py
        def clean(text):
            return text.<<lower => upper>>()
    """,
    "the order of a list of steps": """
        def cut(text):
            return text[:9]
        def mark(text):
            return text + "~"
        STEPS = [<<cut, mark => mark, cut>>]
        def compute(text):
            for step in STEPS:
                text = step(text)
            return text
    """,
    "one of two lambdas on a line": """
        STEPS = [lambda text: text.strip("."), lambda text: text.<<lower => upper>>()]
        def compute(text):
            return STEPS[1](text)
    """,
    "a helper that is memoized itself": """
        import phonocache
        @phonocache.connect().memoize("$name/clean")
        def clean(text):
            return text.<<lower => upper>>()
        def compute(text):
            return clean(text).split()
    """,
    "a helper of a memoized helper": (
        """
        import phonocache
        from text import clean
        @phonocache.connect().memoize("$name/words")
        def words(text):
            return clean(text).split()
        def compute(text):
            return words(text)[:3]
        """,
        TEXT,
    ),
    "a helper behind a partial": """
        from functools import partial
        def cut(text, width):
            return text[<<:width => -width:>>]
        short = partial(cut, width=9)
        def compute(text):
            return short(text)
    """,
    "a partial's argument": """
        from functools import partial
        import numpy as np
        pad = partial(np.pad, pad_width=2, mode="<<reflect => constant>>")
        def compute(text):
            return pad(list(text.encode()))
    """,
    "a partial as the function": """
        from functools import partial
        def cut(text, width):
            return text[:width]
        compute = partial(cut, width=<<8 => 9>>)
    """,
    "a closure over another window": """
        import numpy as np
        def hann(size):
            return np.hanning(size)
        def hamm(size):
            return np.hamming(size)
        def make(window):
            def weigh(text):
                return window(len(text))
            return weigh
        compute = make(<<hann => hamm>>)
    """,
    "a helper's closure": """
        def make(hop):
            return lambda size: size // hop
        frames = make(<<2 => 3>>)
        def compute(text):
            return frames(len(text))
    """,
    "helpers that call each other": """
        def even(words):
            return [words[0].lower(), *odd(words[1:])] if words else []
        def odd(words):
            return [words[0].<<upper => title>>(), *even(words[1:])] if words else []
        def compute(text):
            return even(text.split())
    """,
    "a function's attribute": """
        def cut(text):
            return text[: cut.width]
        cut.width = <<8 => 9>>
        def compute(text):
            return cut(text)
    """,
    "a pattern in a table of abbreviations": """
        import re
        SHORT = [(re.compile(rf"\\b{a}\\.", re.I), b) for a, b in [("dr", "doctor"), ("<<mrs => mr>>", "mister")]]
        def expand(text):
            for pattern, word in SHORT:
                text = pattern.sub(word, text)
            return text
        def compute(text):
            return expand(text)
    """,
    "a pattern's flags": """
        import re
        ARTICLE = re.compile("the"<< => , re.IGNORECASE>>)
        def compute(text):
            return ARTICLE.sub("dh", text)
    """,
    "a bound method of a pattern": """
        import re
        split = re.compile(r"<<[a-z]+ => [A-Za-z]+>>").findall
        def compute(text):
            return split(text)
    """,
    "a print that holds the only side effect": """
        def compute(text):
            words = text.split()
            print("dropped", words.pop(<<0 => 1>>))
            return words
    """,
    "a print into a buffer": """
        import io
        def compute(text):
            buffer = io.StringIO()
            print(*text.split(), sep="<<_ => |>>", file=buffer)
            return buffer.getvalue()
    """,
    "a method named log that is no logging": """
        import numpy as np
        def compute(text):
            energy = np.array([len(text)], float)
            np.log(energy + <<1 => 2>>, out=energy)
            return energy
    """,
    "another local is returned": """
        def compute(text):
            cleaned = text.lower()
            return <<text => cleaned>>
    """,
    "two locals swap their roles": """
        def compute(text):
            <<head, tail => tail, head>> = text[:4], text[4:]
            return [head, tail]
    """,
    "a local's name that locals() shows": """
        def compute(text):
            <<words => tokens>> = text.split()
            return dict(locals())
    """,
    "a helper in the training script": """
        --- train.py
        import phonocache
        from manifest import read_rows
        cache = phonocache.connect()
        @cache.memoize("$name")
        def tokens(text):
            return clean(text).split()
        def clean(text):
            return text.<<lower => upper>>()
        values = [tokens(row["text"]) for row in read_rows()]
    """,
    "a helper beside config and version": (
        """
        --- train.py
        import phonocache
        from manifest import read_rows
        from text import clean
        @phonocache.connect().memoize("$name", config={"hop": 256}, version=2, key="key")
        def tokens(key, text):
            return clean(text).split()
        values = [tokens(row["key"], row["text"]) for row in read_rows()]
        """,
        TEXT,
    ),
    "a helper under precompute": (
        """
        --- train.py
        import phonocache
        from manifest import read_rows
        from text import clean
        @phonocache.connect().memoize("$name")
        def tokens(text):
            return clean(text).split()
        texts = [row["text"] for row in read_rows()]
        if hasattr(tokens, "precompute"):
            tokens.precompute(texts, jobs=2, progress=False)
        values = [tokens(text) for text in texts]
        """,
        TEXT,
    ),
    "a cleaner that calls something named like the function": """
        import cleaners
        def compute(text):
            for name in ["basic"]:
                text = getattr(cleaners, name)(text)
            return text
        --- cleaners.py
        import types
        tools = types.SimpleNamespace(compute=str.lower)
        def basic(text):
            return tools.compute(text) * <<1 => 2>>
    """,
    "a method of many named tuples": """
        from typing import NamedTuple
        class Row(NamedTuple):
            size: int
            def frames(self):
                return self.size * <<2 => 3>>
        ROWS = {size: Row(size) for size in range(100)}
        def compute(text):
            return ROWS[len(text)].frames()
    """,
}
