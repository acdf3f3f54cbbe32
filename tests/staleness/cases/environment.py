"""Changes to libraries, variables and orders. `staleness.runner` explains the notation."""


def library(source, module="g2p", distribution="g2p", version="<<1.0 => 1.1>>"):
    """A distribution as pip leaves it."""
    info = f"{distribution}-{version}.dist-info"
    return (
        f"--- $lib/{module}/__init__.py\n{source}\n"
        f"--- $lib/{info}/METADATA\nMetadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n"
        f"--- $lib/{info}/RECORD\n{module}/__init__.py,,\n{info}/METADATA,,\n"
    )


CONVERT = "def convert(text):\n    return text.<<lower => upper>>()"

CASES = {
    "an upgraded library": (
        """
        import g2p
        def compute(text):
            return g2p.convert(text)
        """,
        library('__version__ = "<<1.0 => 1.1>>"\n' + CONVERT),
    ),
    "an upgraded library without __version__": (
        """
        from g2p import convert
        def compute(text):
            return convert(text)
        """,
        library(CONVERT),
    ),
    "an upgraded library with another name on PyPI": (
        """
        from g2p import convert
        def compute(text):
            return convert(text)
        """,
        library(CONVERT, distribution="python_phonemes"),
    ),
    "an upgraded library imported in a helper": (
        """
        def phonemes(text):
            import g2p
            return g2p.convert(text)
        def compute(text):
            return phonemes(text)
        """,
        library(CONVERT),
    ),
    "an upgraded library behind an object": (
        """
        from g2p import G2p
        g2p = G2p()
        def compute(text):
            return g2p(text)
        """,
        library("class G2p:\n    def __call__(self, text):\n        return text.<<lower => upper>>()"),
    ),
    "an upgraded library behind a base class": (
        """
        import g2p
        class English(g2p.Base):
            pass
        def compute(text):
            return English().convert(text)
        """,
        library("class Base:\n    def convert(self, text):\n        return text.<<lower => upper>>()"),
    ),
    "an upgraded library that another one uses": (
        """
        import frontend
        def compute(text):
            return frontend.words(text)
        """,
        library(CONVERT),
        library(
            "import g2p\ndef words(text):\n    return g2p.convert(text).split()",
            "frontend",
            "frontend",
            "2.0",
        ).replace("Version: 2.0\n", "Version: 2.0\nRequires-Dist: g2p\n"),
    ),
    "an optional library that gets installed": """
        try:
            from fast_g2p import convert
        except ImportError:
            convert = str.lower
        def compute(text):
            return convert(text)
        --- << => $lib/fast_g2p.py>>
        def convert(text):
            return text.upper()
    """,
    "a variable read in the body": """
        import os
        def compute(text):
            return os.environ["VOICE"] + text
        --- $environment
        VOICE=<<en-us => en-gb>>
    """,
    "a variable read in a helper": """
        from os import getenv
        def voice():
            return getenv("VOICE", "en")
        def compute(text):
            return voice() + text
        --- $environment
        VOICE=<<en-us => en-gb>>
    """,
    "a variable read at import": """
        import os
        HOP = int(os.environ["HOP"])
        def frames(size):
            return size // HOP
        def compute(text):
            return frames(len(text))
        --- $environment
        HOP=<<2 => 3>>
    """,
    "a variable that gets set": """
        import os
        def compute(text):
            return text.lower() if "LOWERCASE" in os.environ else text
        --- $environment
        << => LOWERCASE=1>>
    """,
    "a variable that gets unset": """
        import os
        def compute(text):
            return os.environ.get("VOICE", "en") + text
        --- $environment
        <<VOICE=de => >>
    """,
    "a variable with a computed name": """
        import os
        def setting(name):
            return os.environ[f"TTS_{name.upper()}"]
        def compute(text):
            return setting("voice") + text
        --- $environment
        TTS_VOICE=<<en-us => en-gb>>
    """,
    "a variable that only one row reads": """
        import os
        def compute(text):
            return text.replace("12", os.environ["TWELVE"]) if "12" in text else text
        --- $environment
        TWELVE=<<twelve => dozen>>
    """,
    "a variable in an expanded path": """
        import os
        def compute(text):
            with open(os.path.expandvars("$CORPUS/speaker")) as file:
                return file.read() + text
        --- lj/speaker
        Linda
        --- vctk/speaker
        p225
        --- $environment
        CORPUS=<<lj => vctk>>
    """,
    "a variable that a library reads": (
        """
        import g2p
        def compute(text):
            return g2p.convert(text)
        --- $environment
        G2P_VOICE=<<en-us => en-gb>>
        """,
        library('import os\ndef convert(text):\n    return os.getenv("G2P_VOICE") + text', version="1.0"),
    ),
    "a variable that the project sets": """
        import os
        os.environ["VOICE"] = "<<en-us => en-gb>>"
        def compute(text):
            return os.environ["VOICE"] + text
    """,
    "the order of a symbol dict": """
        SYMBOLS = {<<"a": "vowel", "t": "stop" => "t": "stop", "a": "vowel">>}
        def compute(text):
            return [list(SYMBOLS).index(letter) for letter in text if letter in SYMBOLS]
    """,
    "the order of replacements, in a helper": """
        RULES = {<<"sh": "ʃ", "s": "z" => "s": "z", "sh": "ʃ">>}
        def apply(text):
            for old, new in RULES.items():
                text = text.replace(old, new)
            return text
        def compute(text):
            return apply(text)
    """,
    "the order of a dict in an object": """
        class Vocabulary:
            def __init__(self, counts):
                self.counts = counts
            def encode(self, text):
                ids = {letter: number for number, letter in enumerate(self.counts)}
                return [ids.get(letter, -1) for letter in text]
        vocabulary = Vocabulary({<<"a": 9, "t": 7 => "t": 7, "a": 9>>})
        def compute(text):
            return vocabulary.encode(text)
    """,
    "the order of a dict in an argument": """
        --- train.py
        import phonocache
        from manifest import read_rows
        @phonocache.connect().memoize("$name")
        def encode(text, symbols):
            return [list(symbols).index(letter) for letter in text if letter in symbols]
        values = [encode(row["text"], {<<"a": 9, "t": 7 => "t": 7, "a": 9>>}) for row in read_rows()]
    """,
    "torch's default dtype": """
        import torch
        torch.set_default_dtype(torch.<<float32 => float16>>)
        def compute(text):
            return torch.tensor([len(text) / 7])
    """,
}
