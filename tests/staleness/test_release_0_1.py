"""A directory that release 0.1.0 wrote keeps its right hits and its names, and loses the wrong hits.

`release_0_1.tar.xz` is that directory. After an edit to `PROJECTS`, write it again with that release's Python:

    PYTHONPATH=tests PYTHON_OF_0.1.0 tests/staleness/test_release_0_1.py
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import pytest
import xxhash

from staleness.runner import ROWS, SPOT_CHECK, Interpreters, Project
from support.programs import Daemon

ARCHIVE = Path(__file__).with_name("release_0_1.tar.xz")

PLAIN = """
    WIDTH = <<8 => 9>>
    def compute(text):
        print("computing")
        return text[:WIDTH]
"""

HELPER = """
    from text import clean
    def compute(text):
        print("computing")
        return clean(text)
    --- text.py
    def clean(text):
        return text.<<lower => upper>>()
"""

OBJECT = """
    class Cutter:
        def __init__(self, width):
            self.width = width
        def __call__(self, text):
            return text[: self.width]
    cut = Cutter(<<8 => 9>>)
    def compute(text):
        print("computing")
        return cut(text)
"""

LEXICON = """
    def compute(text):
        print("computing")
        with open("voice.txt") as file:
            return file.read() + text
    --- voice.txt
    <<en-us => en-gb>>
"""

AUDIO = """
    def compute(audio):
        print("computing")
        with open(audio) as file:
            return file.read()
    --- prepare.py
    import os
    os.makedirs("wavs", exist_ok=True)
    for number in range(1, 9):
        with open(f"wavs/u{number}.wav", "w") as file:
            file.write(f"take <<1 => 2>> of {number}")
"""

WITH_OPTIONS = """
    --- train.py
    import phonocache
    from features import compute
    from manifest import read_rows
    @phonocache.connect().memoize("$name", config={"hop": 256}, version=2, key="key")
    def cached(key, text):
        return compute(text)
    values = [cached(row["key"], row["text"]) for row in read_rows()]
"""

WITH_FILES = """
    --- train.py
    import phonocache
    from features import compute
    from manifest import read_rows
    cached = phonocache.connect().memoize("$name", files=["audio"])(compute)
    values = [cached(row["audio"]) for row in read_rows()]
"""

# The project, its front, and whether its code shows that 0.1.0 saw all that it depends on.
PROJECTS = {
    "plain": (PLAIN, "memoize", True),
    "files": ((AUDIO, WITH_FILES), "script", False),
    "helper": (HELPER, "memoize", False),
    "object": (OBJECT, "memoize", False),
    "lexicon": (LEXICON, "memoize", False),
    "audio": (AUDIO, "memoize", False),
    "options": ((HELPER, WITH_OPTIONS), "script", False),
    "dataset": (HELPER, "dataset", False),
    "built-plain": (PLAIN, "build", True),
    "built-helper": (HELPER, "build", False),
    "built-audio": (AUDIO, "build", False),
}


def unpack(directory, name, root):
    """One dataset of the archive, as if this user had made it with the project at `root`."""
    with tarfile.open(ARCHIVE) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    directory.mkdir(mode=0o700)
    (directory / "phonocache.format").write_bytes(files["phonocache.format"])
    for path in (path for path in files if path.endswith("/variant")):
        description = json.loads(files[path].partition(b"\n")[2])
        if description["name"] != name:
            continue
        description["owner"] = os.geteuid()
        if "note" in description:
            note = json.loads(description["note"])
            note["recipe"]["directory"] = str(root)
            description.update(note=json.dumps(note), note_author=os.geteuid())
        text = json.dumps(description).encode()
        files[path] = files[f"{path}.spare"] = xxhash.xxh3_64_hexdigest(text).encode() + b"\n" + text
        for member in (member for member in files if member.startswith(path.removesuffix("variant"))):
            (directory / member).parent.mkdir(parents=True, exist_ok=True)
            (directory / member).write_bytes(files[member])


@pytest.fixture
def old(interpreters, start_daemon, scratch, name):
    unpack(scratch / "old", name, scratch / "project")
    return Project(interpreters, start_daemon(directory=scratch / "old"), scratch, name)


@pytest.mark.parametrize("name", PROJECTS)
def test_right_records_stay_in_service_under_their_name(old, name):
    case, front, saw_all = PROJECTS[name]
    variants = old.write(case).variants()
    for path in old.root.rglob("*"):
        os.utime(path, (0, 0))  # as they were there before the records
    first = old.run(front)
    assert first.values == old.truth(front)
    assert first.calls <= (0 if saw_all else SPOT_CHECK), first.output
    assert old.run(front).calls == 0
    assert old.variants() == variants
    assert len(old.records()) == len(ROWS)


@pytest.mark.parametrize("name", PROJECTS)
def test_records_that_were_wrong_at_the_upgrade_are_not_served(old, name):
    case, front, _ = PROJECTS[name]
    truth = old.write(case, changed=True).truth(front)
    assert old.run(front).values == truth
    assert old.run(front).values == truth


@pytest.mark.parametrize("name", ["helper", "object", "lexicon", "dataset", "built-helper"])
def test_adopted_records_are_followed_from_then_on(old, name):
    case, front, _ = PROJECTS[name]
    old.write(case).run(front)
    assert old.write(case, changed=True).run(front).values == old.truth(front)


@pytest.mark.parametrize("name", ["helper"])
def test_eight_ranks_adopt_a_variant_with_one_spot_check(old):
    variants = old.write(HELPER).variants()
    assert sum(run.calls for run in old.ranks([{}] * 8)) <= SPOT_CHECK
    assert old.variants() == variants


def write_archive(scratch):
    interpreters, daemon = Interpreters(), Daemon(scratch / "cache").start()
    try:
        for name, (case, front, _) in PROJECTS.items():
            Project(interpreters, daemon, scratch / name, name).write(case).run(front)
    finally:
        interpreters.close()
        daemon.stop()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for part in ("phonocache.format", "phonocache.data"):
            archive.add(daemon.directory / part, part)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_archive(Path(temporary))
