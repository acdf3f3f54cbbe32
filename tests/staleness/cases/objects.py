"""Changes to the objects that a function reads. `staleness.runner` explains the notation."""

CLEANER = """
    --- text.py
    class Cleaner:
        def __init__(self, width=12):
            self.width = width
        def __call__(self, text):
            return self.fold(text)[: self.width]
        def fold(self, text):
            return text.lower()
"""
EDITED_CLEANER = CLEANER.replace("lower", "<<lower => upper>>")

CORPUS = """
    from manifest import read_rows
    class Corpus:
        def __init__(self, rows, width=12, transform=str.lower):
            self.rows, self.width, self.transform = rows, width, transform
        def __len__(self):
            return len(self.rows)
        def __getitem__(self, index):
            return self.transform(self.rows[index]["text"])[: self.width]
"""

METHOD = """
    --- train.py
    import phonocache
    from manifest import read_rows
    cache = phonocache.connect()
    class Tokenizer:
        def __init__(self, width):
            self.width = width
        def fold(self, text):
            return text.lower()
        @cache.memoize("$name")
        def encode(self, text):
            return self.fold(text)[: self.width]
    tokenizer = Tokenizer(12)
    values = [tokenizer.encode(row["text"]) for row in read_rows()]
"""

CASES = {
    "a global's attribute": (
        """
        from text import Cleaner
        cleaner = Cleaner(<<8 => 9>>)
        def compute(text):
            return cleaner(text)
        """,
        CLEANER,
    ),
    "a global's method": (
        """
        from text import Cleaner
        cleaner = Cleaner()
        def compute(text):
            return cleaner(text)
        """,
        EDITED_CLEANER,
    ),
    "an attribute of an object in a dict": (
        """
        from text import Cleaner
        CLEANERS = {"en": Cleaner(<<8 => 9>>), "de": Cleaner()}
        def compute(text):
            return CLEANERS["en"](text)
        """,
        CLEANER,
    ),
    "a method of an object in a dict": (
        """
        from text import Cleaner
        CLEANERS = {"en": Cleaner()}
        def compute(text):
            return CLEANERS["en"].fold(text)
        """,
        EDITED_CLEANER,
    ),
    "a method of an object made in the body": (
        """
        from text import Cleaner
        def compute(text):
            return Cleaner()(text)
        """,
        EDITED_CLEANER,
    ),
    "a method of an object made lazily": (
        """
        from text import Cleaner
        _cleaner = None
        def get_cleaner():
            global _cleaner
            if _cleaner is None:
                _cleaner = Cleaner()
            return _cleaner
        def compute(text):
            return get_cleaner()(text)
        """,
        EDITED_CLEANER,
    ),
    "a base class's method": (
        """
        from text import Cleaner
        class English(Cleaner):
            def fold(self, text):
                return super().fold(text).replace("12", "twelve")
        cleaner = English()
        def compute(text):
            return cleaner(text)
        """,
        EDITED_CLEANER,
    ),
    "a new override": (
        """
        from text import Cleaner
        class English(Cleaner):
            def <<unused => fold>>(self, text):
                return text.title()
        cleaner = English()
        def compute(text):
            return cleaner(text)
        """,
        CLEANER,
    ),
    "an object in a default": (
        """
        from text import Cleaner
        def compute(text, cleaner=Cleaner(<<8 => 9>>)):
            return cleaner(text)
        """,
        CLEANER,
    ),
    "a bound method as the function": (
        "from text import Cleaner\ncompute = Cleaner().fold\n",
        EDITED_CLEANER,
    ),
    "an attribute of self": METHOD.replace("(12)", "(<<8 => 9>>)"),
    "a method of self": METHOD.replace("lower", "<<lower => upper>>"),
    "an attribute of self, beside ignore": METHOD.replace("(12)", "(<<8 => 9>>)")
    .replace('"$name"', '"$name", ignore=["log"]')
    .replace("encode(self, text)", "encode(self, text, log=None)"),
    "a method memoized in the constructor": """
        --- train.py
        import phonocache
        from manifest import read_rows
        class Tokenizer:
            def __init__(self, width):
                self.width = width
                self.encode = phonocache.connect().memoize("$name")(self._encode)
            def _encode(self, text):
                return text[: self.width]
        tokenizer = Tokenizer(<<8 => 9>>)
        values = [tokenizer.encode(row["text"]) for row in read_rows()]
    """,
    "a memoized __getitem__ over other rows": """
        --- train.py
        import phonocache
        from manifest import read_rows
        class Corpus:
            def __init__(self, rows):
                self.rows = rows
            @phonocache.connect().memoize("$name")
            def __getitem__(self, index):
                return self.rows[index]["text"].lower()
        corpus = Corpus(read_rows()<< => [::-1]>>)
        values = [corpus[index] for index in range(8)]
    """,
    "a property": """
        class Audio:
            rate = 100
            @property
            def hop(self):
                return self.rate // <<50 => 25>>
        audio = Audio()
        def compute(text):
            return len(text) // audio.hop
    """,
    "a setting behind a cached property": """
        import functools
        import numpy as np
        class Audio:
            def __init__(self, size):
                self.size = size
            @functools.cached_property
            def window(self):
                return np.hanning(self.size)
        audio = Audio(<<5 => 7>>)
        def compute(text):
            return audio.window * len(text)
    """,
    "a class's attribute": """
        class Symbols:
            PAD = "<<_ => ~>>"
            @classmethod
            def pad(cls, text):
                return cls.PAD + text
        def compute(text):
            return Symbols.pad(text)
    """,
    "a static method": """
        class Text:
            @staticmethod
            def clean(text):
                return text.<<lower => upper>>()
        def compute(text):
            return Text.clean(text)
    """,
    "an operator": """
        class Vocabulary:
            def __getitem__(self, letter):
                return ord(letter) + <<0 => 1>>
        vocabulary = Vocabulary()
        def compute(text):
            return [vocabulary[letter] for letter in text]
    """,
    "a slot": """
        class Audio:
            __slots__ = ("hop",)
            def __init__(self, hop):
                self.hop = hop
            def frames(self, size):
                return size // self.hop
        audio = Audio(<<2 => 3>>)
        def compute(text):
            return audio.frames(len(text))
    """,
    "a private attribute": """
        class Audio:
            def __init__(self, hop):
                self.__hop = hop
            def frames(self, size):
                return size // self.__hop
        audio = Audio(<<2 => 3>>)
        def compute(text):
            return audio.frames(len(text))
    """,
    "a method chosen by name": """
        class Pitch:
            method = "yin"
            def __call__(self, size):
                return getattr(self, f"_{self.method}")(size)
            def _yin(self, size):
                return size * <<2 => 3>>
        pitch = Pitch()
        def compute(text):
            return pitch(len(text))
    """,
    "a step of a composed transform": """
        class Cut:
            def __init__(self, width):
                self.width = width
            def __call__(self, text):
                return text[: self.width]
        class Compose:
            def __init__(self, *steps):
                self.steps = steps
            def __call__(self, value):
                for step in self.steps:
                    value = step(value)
                return value
        transform = Compose(str.lower, Cut(<<8 => 9>>))
        def compute(text):
            return transform(text)
    """,
    "a dataclass passed whole": """
        import dataclasses
        @dataclasses.dataclass
        class Audio:
            hop: int = <<2 => 3>>
        audio = Audio()
        def frames(size, settings):
            return size // settings.hop
        def compute(text):
            return frames(len(text), audio)
    """,
    "a default of a dataclass made in the body": """
        import dataclasses
        @dataclasses.dataclass
        class Audio:
            bands: list = dataclasses.field(default_factory=lambda: [1, <<2 => 3>>])
        def compute(text):
            return [len(text) * band for band in Audio().bands]
    """,
    "a nested setting under a local name": """
        from types import SimpleNamespace
        hps = SimpleNamespace(data=SimpleNamespace(hop=<<2 => 3>>), train=SimpleNamespace(lr=0.1))
        def compute(text):
            data = hps.data
            return len(text) // data.hop
    """,
    "settings that a helper returns": """
        from types import SimpleNamespace
        _settings = SimpleNamespace(hop=<<2 => 3>>, width=30)
        def settings():
            return _settings
        def compute(text):
            return _settings.width + len(text) // settings().hop
    """,
    "parsed arguments spread into a call": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--hop", type=int, default=1)
        args = parser.parse_args(["--hop", "<<2 => 3>>"])
        def frames(size, hop):
            return size // hop
        def compute(text):
            return frames(len(text), **vars(args))
    """,
    "a dict with attributes": """
        class AttrDict(dict):
            __getattr__ = dict.__getitem__
        h = AttrDict(hop=<<2 => 3>>)
        def compute(text):
            return len(text) // h.hop
    """,
    "settings behind __getattr__": """
        class HParams:
            def __init__(self, **values):
                self._values = values
            def __getattr__(self, name):
                try:
                    return self.__dict__["_values"][name]
                except KeyError:
                    raise AttributeError(name) from None
        hp = HParams(hop=<<2 => 3>>)
        def compute(text):
            return len(text) // hp.hop
    """,
    "an optional setting that appears": """
        from types import SimpleNamespace
        hps = SimpleNamespace(hop=2<< => , add_blank=True>>)
        def compute(text):
            return "_".join(text) if getattr(hps, "add_blank", False) else text[:: hps.hop]
    """,
    "an optional key that appears": """
        CONFIG = {"hop": 2<< => , "add_blank": True>>}
        def compute(text):
            return "_".join(text) if CONFIG.get("add_blank") else text[:: CONFIG["hop"]]
    """,
    "a setting in a format string": """
        from types import SimpleNamespace
        hps = SimpleNamespace(language="<<en => de>>", hop=1)
        def compute(text):
            return "[{0.language}] {1}".format(hps, text[:: hps.hop])
    """,
    "an interpolation of OmegaConf": """
        from omegaconf import OmegaConf
        cfg = OmegaConf.create({"base": <<2 => 3>>, "audio": {"hop": "${base}"}}).audio
        def compute(text):
            return len(text) // cfg.hop
    """,
    "a section of ConfigParser": """
        import configparser
        ini = configparser.ConfigParser()
        ini.read_string("[audio]\\nhop = <<2 => 3>>")
        def compute(text):
            return len(text) // ini.getint("audio", "hop")
    """,
    "a named tuple": """
        import collections
        audio = collections.namedtuple("Audio", "<<hop win => win hop>>")(2, 4)
        def compute(text):
            return len(text) // audio.hop
    """,
    "an enum's value": """
        import enum
        class Special(enum.IntEnum):
            BOS = <<1 => 2>>
        def compute(text):
            return [int(Special.BOS), *text.encode()]
    """,
    "a defaultdict's default": """
        import collections
        IDS = collections.defaultdict(lambda: <<0 => 99>>, a=1, e=2)
        def compute(text):
            return [IDS[letter] for letter in text]
    """,
    "a bound method of a dict": """
        lookup = {"tomato": "<<t ah m ey t ow => t ah m aa t ow>>"}.get
        def compute(text):
            return [lookup(word, word) for word in text.strip("?").split()]
    """,
    "a member of a set": """
        MARKS = {".", ","<< => , "?">>}
        def strip(text):
            return "".join(letter for letter in text if letter not in MARKS)
        def compute(text):
            return strip(text)
    """,
    "one word of a large lexicon": """
        LEXICON = {f"word{number}": [number] for number in range(5000)}
        LEXICON["cat"] = [<<1 => 2>>]
        LEXICON.update({f"more{number}": [number] for number in range(5000)})
        def compute(text):
            return [LEXICON.get(word, [0]) for word in text.split()]
    """,
    "one element of a large array": """
        import numpy as np
        TABLE = np.ones((256, 400))
        TABLE[ord("?"), 123] = <<1.0 => 1.5>>
        def embed(text):
            return TABLE[list(text.encode()), 123]
        def compute(text):
            return embed(text)
    """,
    "a dtype": """
        import numpy as np
        DTYPE = np.<<float32 => float16>>
        def scale(size):
            return np.array([size / 7], DTYPE)
        def compute(text):
            return scale(len(text))
    """,
    "a library object's setting": """
        import textwrap
        wrapper = textwrap.TextWrapper(width=<<10 => 14>>)
        def compute(text):
            return wrapper.wrap(text)
    """,
    "the seed of a projection": """
        import numpy as np
        class Quantizer:
            def __init__(self, seed):
                self.codebook = np.random.default_rng(seed).normal(size=(256, 4))
            def __call__(self, codes):
                return self.codebook[codes].argmax(1)
        quantizer = Quantizer(<<0 => 1>>)
        def compute(text):
            return quantizer(list(text.encode()))
    """,
    "a setting beside a table that fills itself": """
        class G2P:
            def __init__(self, stress):
                self.stress, self.seen = stress, {}
            def __call__(self, word):
                if word not in self.seen:
                    self.seen[word] = self.stress + word
                return self.seen[word]
        g2p = G2P("<<ˈ => ˌ>>")
        def compute(text):
            return [g2p(word) for word in text.split()]
    """,
    "a preset entry of a table that fills itself": """
        PRONOUNCED = {"cat": "<<kat => kæt>>"}
        def compute(text):
            return [PRONOUNCED.setdefault(word, word.lower()) for word in text.split()]
    """,
    "settings in an argument": """
        --- train.py
        import dataclasses
        import phonocache
        from manifest import read_rows
        @dataclasses.dataclass
        class Audio:
            hop: int = 2
            def frames(self, size):
                return size // self.hop<< =>  + 1>>
        @phonocache.connect().memoize("$name")
        def frames(text, audio):
            return audio.frames(len(text))
        values = [frames(row["text"], Audio()) for row in read_rows()]
    """,
    "a dataset's __getitem__": (
        CORPUS.replace("[: self.width]", "[<<: self.width => -self.width :>>]"),
        "dataset = Corpus(read_rows())\n",
    ),
    "a dataset's attribute": (CORPUS, "dataset = Corpus(read_rows(), width=<<8 => 9>>)\n"),
    "a dataset's transform": (CORPUS, "dataset = Corpus(read_rows(), transform=str.<<lower => upper>>)\n"),
    "a dataset's rows, sorted": (
        CORPUS,
        'dataset = Corpus(sorted(read_rows(), key=lambda row: <<row["key"] => len(row["text"])>>))\n',
    ),
    "a dataset's rows, with two swapped": (
        CORPUS,
        "dataset = Corpus([read_rows()[index] for index in (0, 1, 2, 3, <<4, 5 => 5, 4>>, 6, 7)])\n",
    ),
    "a dataset's rows, filtered": (CORPUS, "dataset = Corpus(read_rows()[<<0 => 1>>:])\n"),
    "a dataset's row, corrected": (
        CORPUS,
        """
        rows = read_rows()
        rows[5]["text"] = "We <<met => meet>> there."
        dataset = Corpus(rows)
        """,
    ),
    "a dataset's order in a list of indices": """
        from manifest import read_rows
        class Corpus:
            def __init__(self):
                self.texts = [row["text"] for row in read_rows()]
                self.order = [0, 1, 2, 3, 4, 5, 6, 7]
                self.texts[<<0 => 2>>] = "Silence."
                self.order.reverse()
            def __len__(self):
                return len(self.order)
            def __getitem__(self, index):
                return self.texts[self.order[index]]
        dataset = Corpus()
    """,
    "a dataset that looks at the row before": """
        from manifest import read_rows
        class Corpus:
            def __init__(self):
                self.texts = [row["text"] for row in read_rows()]
                self.texts[3] = "<<Yes. => No.>>"
            def __len__(self):
                return len(self.texts)
            def __getitem__(self, index):
                return {"context": self.texts[index - 1], "text": self.texts[index]}
        dataset = Corpus()
    """,
    "another random split": (
        CORPUS,
        """
        import torch
        generator = torch.Generator().manual_seed(<<0 => 1>>)
        dataset = torch.utils.data.random_split(Corpus(read_rows()), [6, 2], generator)[0]
        """,
    ),
    "a dataset inside a concatenation": (
        CORPUS,
        """
        import torch
        dataset = torch.utils.data.ConcatDataset([Corpus(read_rows()), Corpus(read_rows()[:1], <<8 => 9>>)])
        """,
    ),
    "a dataset with keys, in a loader's workers": (
        CORPUS,
        """
        --- train.py
        import phonocache.torch
        import torch
        from features import Corpus, read_rows
        rows = read_rows()
        cached = phonocache.torch.CachedDataset(
            Corpus(rows, <<8 => 9>>), phonocache.connect().dataset("$name"), keys=[row["key"] for row in rows]
        )
        values = list(torch.utils.data.DataLoader(cached, batch_size=2, num_workers=2, multiprocessing_context="fork"))
        """,
    ),
    "an entry of a table that is named like a memo": """
        PHONEME_CACHE = {"Printing is an art.": "<<rare => mended>>"}
        def compute(text):
            return PHONEME_CACHE[text] if text in PHONEME_CACHE else text
    """,
    "a dict whose attributes are its items": """
        class Settings(dict):
            __getattr__ = dict.__getitem__
        cfg = Settings(hop=<<2 => 3>>)
        def compute(text):
            return text[: cfg.hop * cfg.get("win", 1)]
    """,
}
