"""Pieces of projects, and lists of fronts, that several files of tests use."""

import pytest

HELPER = """
    from text import clean
    def compute(text):
        print("computing")
        return clean(text)
    --- text.py
    def clean(text):
        return text.<<lower => upper>>()
"""

# Nothing can see this change: the shell opens the file.
HIDDEN = """
    import subprocess
    def compute(text):
        print("computing")
        return subprocess.check_output("cat voice.*", shell=True, text=True) + text
    --- voice.txt
    <<en-us => en-gb>>
"""

FRONTS = ["memoize", "dataset", "build"]
FRONTS_BUILD_LONG = ["memoize", "dataset", pytest.param("build", marks=pytest.mark.long)]


def memoized(options):
    """A script that gives these options to `memoize`."""
    return f"""
        --- train.py
        from pathlib import Path
        import phonocache
        import features
        from manifest import read_rows
        cached = phonocache.connect().memoize("$name", {options})(features.compute)
        values = [cached(row["text"]) for row in read_rows()]
    """


PACKED = {
    "code": HELPER,
    "state": """
        class Cutter:
            def __init__(self, width):
                self.width = width
            def __call__(self, text):
                return text[: self.width]
        cut = Cutter(<<8 => 9>>)
        def compute(text):
            print("computing")
            return cut(text)
    """,
    "file": """
        def compute(text):
            print("computing")
            with open("lexicon.txt") as file:
                return text.replace(*file.read().split())
        --- lexicon.txt
        cat <<kat => cot>>
    """,
}
