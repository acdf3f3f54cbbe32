"""Code and settings that a function chooses by name. `staleness.runner` explains the notation."""

from staleness.cases.environment import library
from staleness.runner import edited

CLEANERS = """
    from types import SimpleNamespace
    from text import to_sequence
    hps = SimpleNamespace(data=SimpleNamespace(cleaners=["english"]))
    def compute(text):
        print("computing")
        return to_sequence(text, hps.data.cleaners)
    --- text/__init__.py
    from text import cleaners
    def to_sequence(text, cleaner_names=("basic",)):
        return list(_clean(text, cleaner_names))
    def _clean(text, cleaner_names):
        for name in cleaner_names:
            cleaner = getattr(cleaners, name)
            if not cleaner:
                raise Exception("Unknown cleaner: %s" % name)
            text = cleaner(text)
        return text
    --- text/cleaners.py
    def english(text):
        return text.lower()
    def basic(text):
        return text.upper()
"""
ENGLISH, BASIC = edited(CLEANERS, "lower", "title"), edited(CLEANERS, "upper", "title")

STEPS = """
    class Fold:
        def __call__(self, text):
            return self.fold(text)
        def fold(self, text):
            return text.lower()
        def restore(self, text):
            return text.upper()
    STEPS = [Fold()]
    def compute(text):
        print("computing")
        for step in STEPS:
            text = step(text)
        return text
"""
RESTORE = edited(STEPS, "upper", "title")

SETTINGS = """
    import argparse
    args = argparse.Namespace(hop=2, width=20, run="first")
    def cut(text, width, **others):
        return text[:width]
    def frames(text, hop, **others):
        return cut(text, **others)[::hop]
    def compute(text):
        print("computing")
        return frames(text, **vars(args))
"""
RUN = edited(SETTINGS, "first", "second")

LANGUAGES = """
    import importlib, sys
    import languages.en
    LANGUAGE = "en"
    def compute(text):
        return MODULE.clean(text)
    --- languages/__init__.py
    --- languages/en.py
    def clean(text):
        return text.<<lower => upper>>()
"""


def given(case, names):
    return case.replace("text, hps.data.cleaners", names)


CASES = {
    "the cleaner that a setting names": ENGLISH,
    "another cleaner's name": edited(CLEANERS, '"english"', '"basic"'),
    "the cleaner that a default names": given(BASIC, "text"),
    "a cleaner that a second call names": given(BASIC, 'text, ["english"]) + to_sequence(text, ["basic"]'),
    "a cleaner that the text names": given(BASIC, 'text, [["basic", "english"][len(text) % 2]]'),
    "a cleaner whose name is appended": BASIC.replace(
        "        for name in",
        '        cleaner_names = [*cleaner_names]\n        cleaner_names.append("basic")\n        for name in',
    ),
    "a cleaner that is named through map": BASIC.replace(
        "return to_sequence(", 'return [*map(to_sequence, [text], [["basic"]])] + to_sequence('
    ),
    "an item whose key is converted": """
        KEY, HOPS = "1", {1: <<2 => 3>>}
        def frames(text):
            return text[:: HOPS[int(KEY)]]
        def compute(text):
            return frames(text)
    """,
    "a method of an object in a list": edited(STEPS, "lower", "title"),
    "a method that is named by a text": RESTORE.replace("step(text)", 'getattr(step, "re" + "store")(text)'),
    "a method that the text names": RESTORE.replace(
        "step(text)", 'getattr(step, ["fold", "restore"][len(text) % 2])(text)'
    ),
    "a method that a library calls": (
        RESTORE.replace("step(text)", "g2p.run(step, text)"),
        "import g2p\n",
        library("def run(step, text):\n    return step.restore(text)", version="1.0"),
    ),
    "a setting that is handed on in keywords": edited(SETTINGS, "20", "10"),
    "a setting that is taken from the other keywords": RUN.replace("text[:width]", 'text + others["run"]'),
    "keywords that are read whole": RUN.replace("text[:width]", '"{run}".format(**others)'),
    "a keyword that takes a default's place": edited(SETTINGS, "width=20", "width=20, end=5")
    .replace("width, **", "width, end=None, **")
    .replace("[:width]", "[:end]"),
    **{
        f"a module that is imported already, by {name}": LANGUAGES.replace("MODULE", module)
        for name, module in {
            "a computed name": 'importlib.import_module(f"languages.{LANGUAGE}")',
            "a relative name": 'importlib.import_module(".en", package="languages")',
            "a name from the text": 'importlib.import_module("languages." + ["en"][len(text) * 0])',
            "sys.modules": 'sys.modules["languages." + LANGUAGE]',
            "__import__": '__import__("languages.en", fromlist=["clean"])',
        }.items()
    },
}

HARMLESS = {
    "a cleaner that no setting names": BASIC,
    "a cleaner that no call names": given(BASIC, 'text, ["english"]'),
    "a cleaner that is not in a text of names": given(
        BASIC, 'text, [n.strip() for n in "english ".split(",")]'
    ),
    "a function of a table that is not chosen": """
        NAMES = ["lower"]
        CLEANERS = {"lower": lambda text: text.lower(),
                    "upper": lambda text: text.<<upper => title>>()}
        def compute(text):
            print("computing")
            return [CLEANERS[name](text) for name in NAMES]
    """,
    "a method that nothing names": RESTORE,
    "a new method": edited(
        STEPS, "def restore(", "def plot(self):\n            return 1\n        def restore("
    ),
    "a method of an object made in the body": RESTORE.replace("in STEPS", "in [Fold()]"),
    "a run's name among keywords": RUN,
    "a new setting among keywords": edited(SETTINGS, "hop=2", "hop=2, seed=1"),
    "a run's name among a constructor's keywords": """
        import argparse
        args = argparse.Namespace(hop=2, run="<<first => second>>")
        class Frames:
            def __init__(self, hop, **others):
                self.hop = hop
        def compute(text):
            print("computing")
            return text[:: Frames(**vars(args)).hop]
    """,
}
