"""Projects that releases 0.1.0 and 0.2.0 have run, and the caches that they left in `archives`.

After an edit, install the release as tests/integration/test_release_data.py says, and write its archive again:

    PYTHONPATH=tests:RELEASE PHONOCACHE_TEST_PROGRAMS=RELEASE/bin python -m staleness.releases NUMBER
"""

import json
import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import xxhash

import phonocache
from staleness.runner import Interpreters, Project
from support.programs import Daemon

ARCHIVES = Path(__file__).with_name("archives")
LEDGERS = [{}, {"holds": "inputs"}]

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

# Each of these changes only the last rows' values, which no spot check of the first three shows.
RARE_WORD = """
    import json
    def compute(text):
        print("computing")
        with open("lexicon.json") as file:
            return json.load(file).get(text, text)
    --- lexicon.json
    {"Printing is an art.": "<<rare => mended>>"}
"""

RARE_CODE = """
    def compute(text):
        print("computing")
        return spell(text)
    def spell(text):
        return text.replace("Jones", "<<jones => dzhonz>>")
"""

RARE_CLIP = """
    def compute(key):
        print("computing")
        with open(f"wavs/{key}.wav") as file:
            return file.read()
    --- prepare.py
    import os
    os.makedirs("wavs", exist_ok=True)
    for number in <<range(1, 9) => [7]>>:
        with open(f"wavs/u{number}.wav", "w") as file:
            file.write(f"take <<1 => 2>> of {number}")
"""

RARE_ROW = (
    RARE_CODE.replace("<<jones => dzhonz>>", "jones"),
    """
    --- metadata.csv
    u1|One.
    u2|Two.
    u3|Three.
    u4|Four.
    u5|<<Five => Six>>.
""",
)

RARE_WEIGHT = """
    import os
    import torch
    class Codebook(torch.nn.Module):
        def __init__(self, codes):
            super().__init__()
            self.codes = torch.nn.Parameter(torch.tensor(codes))
        def forward(self, number):
            return self.codes[number].item()
    model = Codebook(list(map(float, os.environ["CODES"])))
    def compute(key):
        print("computing")
        return model(int(key[1]) - 1)
    --- $environment
    CODES=123456<<7 => 0>>8
"""

RARE_METHOD = """
    --- train.py
    import dataclasses
    import phonocache
    from manifest import read_rows
    @dataclasses.dataclass
    class Line:
        text: str
        def spelt(self):
            return self.text.replace("Jones", "<<jones => dzhonz>>")
    class Voice:
        def __init__(self):
            self.mark = "!"
        @phonocache.connect().memoize("$name")
        def say(self, line):
            print("computing")
            return line.spelt() + self.mark
    voice = Voice()
    values = [voice.say(Line(row["text"])) for row in read_rows()]
"""


def on_demand(column, expression):
    return f"""
        --- train.py
        import os
        import phonocache
        from features import compute
        from manifest import read_rows
        given = {{row["key"]: row["{column}"] for row in read_rows()}}
        dataset = phonocache.connect().dataset("$name", {{}})
        values = [compute(text) for text in given.values()] if "TRUTH" in os.environ else {expression}
    """


ONE = "[dataset.get_or_compute(key, lambda: compute(text), text) for key, text in given.items()]"
MANY = "dataset.get_or_compute_many(given, lambda keys: [compute(given[key]) for key in keys], given)"
FIELD = (
    '[value for batch in phonocache.Loader({"x": phonocache.Field(dataset, compute=compute)}, list(given), '
    'batch_size=2, shuffle=False, threads=0) for value in batch["x"]]'
)

DERIVED = """
    --- train.py
    import phonocache
    from manifest import read_rows
    cache = phonocache.connect()
    texts = cache.dataset("$name-texts", {})
    for row in read_rows():
        text = row["text"].replace("Jones", "<<Jones => Smith>>")
        if texts.get(row["key"]) != text:
            texts[row["key"]] = text
    @cache.memoize("$name")
    def compute(key):
        print("computing")
        return texts[key].lower()
    values = [compute(row["key"]) for row in read_rows()]
"""

NESTED = """
    --- train.py
    import phonocache
    from features import compute
    from manifest import read_rows
    inner = phonocache.connect().memoize("$name-texts")(compute)
    @phonocache.connect().memoize("$name")
    def outer(text):
        print("computing")
        return inner(text).upper()
    values = [outer(row["text"]) for row in read_rows()]
"""

IN_CONFIG = """
    --- train.py
    import phonocache
    from features import compute, model
    dataset = phonocache.connect().dataset("$name", {"model": model})
    if not len(dataset):
        dataset.update({f"u{number}": compute(f"u{number}") for number in range(1, 9)})
    values = [dataset[key] for key in sorted(dataset)]
"""

# Each project with its front.
PROJECTS = {
    "0.1.0": {
        "plain": (PLAIN, "memoize"),
        "files": ((AUDIO, WITH_FILES), "script"),
        "helper": (HELPER, "memoize"),
        "object": (OBJECT, "memoize"),
        "lexicon": (LEXICON, "memoize"),
        "audio": (AUDIO, "memoize"),
        "options": ((HELPER, WITH_OPTIONS), "script"),
        "dataset": (HELPER, "dataset"),
        "built-plain": (PLAIN, "build"),
        "built-helper": (HELPER, "build"),
        "built-audio": (AUDIO, "build"),
    },
    "0.2.0": {
        **{
            f"{kind}-{front}": (case, front)
            for kind, case in {"code": RARE_CODE, "word": RARE_WORD, "clip": RARE_CLIP}.items()
            for front in ("memoize", "dataset", "build")
        },
        "row-dataset": (RARE_ROW, "dataset"),
        "weight-memoize": (RARE_WEIGHT, "memoize"),
        "method": (RARE_METHOD, "script"),
        "derived": (DERIVED, "script"),
        "nested": ((RARE_WORD.replace('print("computing")', "pass"), NESTED), "script"),
        "in-config": ((RARE_WEIGHT, IN_CONFIG), "script"),
        "one": ((HELPER, on_demand("text", ONE)), "script"),
        "many": ((RARE_CLIP, on_demand("key", MANY)), "script"),
        "field": ((RARE_CLIP, on_demand("key", FIELD)), "script"),
    },
}
# Release 0.2.0 has also published these, and exported them.
SENT = ["code-memoize", "word-memoize", "code-dataset", "code-build", "word-build"]
# It has run these before and after the change, but then for the first row only. So it knew the seventh to be stale.
HALF_CHANGED = "word-half"
# And it has let these two sets of weights share a variant, as a spot check agreed.
MIXED = "weight-mixed"
FIRST_ROW = "--- metadata.csv\nu1|Dr. Smith read the report.\n"


def unpack(release, folder, name, root):
    """A project's datasets, as if this user had made them with the project at `root`."""
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    folder.mkdir(mode=0o700)
    for path in [path for path in files if path.endswith("/variant")]:
        description = json.loads(files[path].partition(b"\n")[2])
        if description["name"] not in (name, f"{name}-texts"):
            files = {
                each: data for each, data in files.items() if not each.startswith(path[: -len("variant")])
            }
            continue
        description["owner"] = os.geteuid()
        if "note" in description:
            note = json.loads(description["note"])
            note["recipe"]["directory"] = str(root)
            description.update(note=json.dumps(note), note_author=os.geteuid())
        text = json.dumps(description).encode()
        files[path] = files[f"{path}.spare"] = xxhash.xxh3_64_hexdigest(text).encode() + b"\n" + text
    for path, data in files.items():
        place = (folder if path.startswith("phonocache.") else folder.parent) / path
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(data)


def ledgers(daemon):
    cache = phonocache.connect(daemon.socket)
    return [cache.dataset(cache._private_name(), config) for config in LEDGERS]


def restore_ledger(daemon, file):
    """Its name has the user's number in it, so it cannot be unpacked with the rest."""
    for ledger, records in zip(ledgers(daemon), json.loads(file.read_text()), strict=True):
        ledger.put_many(records)


def run_old(project, front):
    if front != "build":
        return project.run(front)
    audio = ("--audio", "wavs/{key}.wav") if project.column == "audio" else ()
    return project.cli("build", project.name, "metadata.csv", "--python", "features:compute", *audio)


def write_more(interpreters, daemon, scratch, more):
    for name, case in {HALF_CHANGED: RARE_WORD, MIXED: RARE_WEIGHT}.items():
        project = Project(interpreters, daemon, scratch / name, name)
        project.write(case).run()
        project.write((case, FIRST_ROW), changed=True).run()
    for name in [*SENT, HALF_CHANGED]:
        daemon.cli("export", name, more / f"{name}.pack")
        daemon.cli("push", name, "--remote", more / "remote")
    notes = [
        {key: ledger[key] for key in ledger if re.fullmatch(r"evidence .*|\w{32}", key)}
        for ledger in ledgers(daemon)
    ]
    (more / "ledger.json").write_text(json.dumps(notes, default=lambda _: None))


def write_archive(scratch, release):
    interpreters, daemon = Interpreters(), Daemon(scratch / "cache").start()
    (more := scratch / "more").mkdir()
    try:
        for name, (case, front) in PROJECTS[release].items():
            run_old(Project(interpreters, daemon, scratch / name, name).write(case), front)
        if release == "0.2.0":
            write_more(interpreters, daemon, scratch, more)
    finally:
        interpreters.close()
        daemon.stop()
    with tarfile.open(ARCHIVES / f"{release}.tar.xz", "w:xz") as archive:
        for path in [
            daemon.directory / "phonocache.format",
            daemon.directory / "phonocache.data",
            *more.iterdir(),
        ]:
            archive.add(path, path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_archive(Path(temporary), sys.argv[1])
