"""A library counts by its files, and by what the user has patched or loaded into it."""

import base64
import hashlib
import os

import pytest

from staleness.cases.libraries import CHANGES, STAND_IN, UNCHANGED, USE
from staleness.runner import LIBRARIES, ROWS, check_change_that_matters, check_harmless_change

SOURCE = "def convert(text):\n    return text.replace('tomato', 'tomayto')\n"


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_a_library_starts_a_variant(project, name):
    check_change_that_matters(project, CHANGES[name], "memoize")
    assert len(project.variants()) == 2


@pytest.mark.parametrize("front", ["memoize", pytest.param("build", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", UNCHANGED)
def test_what_a_library_does_by_itself_is_no_change(project, name, front):
    # A warming call prints "computing" too.
    check_harmless_change(
        project, UNCHANGED[name], front, allowed_calls=int("=> compute" in UNCHANGED[name][0])
    )


def install(project, name, script_hash="a"):
    """As pip does it: with hashes, and RECORD last."""
    site = project.root / LIBRARIES
    for folder in (name, f"{name}-1.0.dist-info"):
        (site / folder).mkdir(parents=True, exist_ok=True)
    module = site / name / "__init__.py"
    module.write_text(SOURCE)
    hashed = base64.urlsafe_b64encode(hashlib.sha256(SOURCE.encode()).digest()).decode().rstrip("=")
    (site / f"{name}-1.0.dist-info/RECORD").write_text(
        f"../../../bin/{name},sha256={script_hash},9\n{name}/__init__.py,sha256={hashed},{len(SOURCE)}\n"
    )
    return module


def make_newer(file):
    os.utime(file, (file.stat().st_atime, file.stat().st_mtime + 60))


@pytest.mark.parametrize("name", ["g2p", "soxr"])
def test_an_equal_install_hits_and_an_edit_by_hand_does_not(project, name):
    install(project.write(USE.replace("g2p", name)), name)
    assert project.run().calls >= len(ROWS)
    make_newer(module := install(project, name, script_hash="b"))
    assert project.run().calls == 0
    module.write_text(SOURCE.replace("tomayto", "tomahto"))
    make_newer(module)
    assert "Is the tomahto ripe?" in project.run().values
    assert len(project.variants()) == 2


@pytest.mark.parametrize(
    "statement",
    [
        "g2p.LEXICON['ripe'] = 'raip'",
        "g2p.spell = lambda word: word.replace('ripe', 'raip')",
        "g2p.load_phrases({'ripe': 'raip'})",
        "exec('g2p.convert = lambda text: [\"raip\"]')",
    ],
)
def test_a_patch_between_two_calls_is_noticed(project, statement):
    script = (
        "--- train.py\nimport g2p, phonocache\n"
        "cached = phonocache.connect().memoize('$name')(lambda text: g2p.convert(text))\n"
        f"values = [cached('ripe')]\n{statement}\nvalues.append(cached('ripe'))\n"
    )
    assert project.write((script, STAND_IN)).run().values == [["ripe"], ["raip"]]
