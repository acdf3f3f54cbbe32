"""Run a little project, make one change, and run it again.

A case is a text, or a tuple of texts, with the project's files. It starts with `features.py`, and a line
`--- PATH` starts another file. `<<old => new>>` is the change, in a file or in its path; a file with an empty path
is absent. `$name` is a dataset's name that no other test has, and `$lib` is a site-packages folder.

    features.py   has `compute(text)`, `compute(key)` or `compute(audio)` for any front to cache, or a `dataset`
    train.py      if there is one, caches by itself instead, and leaves its results in `values`
    prepare.py    writes data files; it runs first, and again if it was changed
    $environment  has lines of NAME=VALUE
    $folder       names the project's folder

A function prints "computing" where its calls are to be counted.
"""

import dataclasses
import itertools
import json
import os
import re
import sys
import textwrap

import pytest

import phonocache
from staleness.forks import ONE_THREAD, ForkServer, plain

ROWS = {
    "u1": "Dr. Smith read the report.",
    "u2": "The cat sat on the mat.",
    "u3": "It costs 12 dollars, or so.",
    "u4": "She sells sea shells!",
    "u5": "Is the tomato ripe?",
    "u6": "We met at the Café Royal.",
    "u7": "Printing is an art.",
    "u8": "Mr. Jones won't come today.",
}
SPOT_CHECK = 3
LIBRARIES = ".venv/lib/python3/site-packages"

COMMON = {
    "metadata.csv": "".join(f"{key}|{text}\n" for key, text in ROWS.items()),
    "manifest.py": """
def read_rows():
    with open("metadata.csv", encoding="utf-8") as file:
        pairs = [line.rstrip("\\n").split("|") for line in file]
    return [{"key": key, "text": text, "audio": f"wavs/{key}.wav"} for key, text in pairs]
""",
}

MEMOIZE = """
import phonocache
from features import compute
from manifest import read_rows

cached = phonocache.connect().memoize("$name")(compute)
values = [cached(row["$column"]) for row in read_rows()]
"""

DATASET = """
import phonocache.torch
import torch

import features
from manifest import read_rows

class Corpus(torch.utils.data.Dataset):
    def __init__(self):
        self.rows = read_rows()

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return features.compute(self.rows[index]["$column"])

dataset = features.dataset if hasattr(features, "dataset") else Corpus()
cached = phonocache.torch.CachedDataset(dataset, phonocache.connect().dataset("$name"))
values = [cached[index] for index in range(len(cached))]
"""

SPEECHBRAIN = """
from phonocache.integrations.speechbrain import CachedDynamicItem
from speechbrain.dataio.dataset import DynamicItemDataset
from speechbrain.utils.data_pipeline import provides, takes

from features import compute
from manifest import read_rows

@CachedDynamicItem.cache("items", name="$name")
@takes("id", "$column")
@provides("value")
def pipeline(uid, given):
    return compute(given)

dataset = DynamicItemDataset({row["key"]: row for row in read_rows()}, [pipeline], ["value"])
values = [dataset[index]["value"] for index in range(len(dataset))]
"""

GET_OR_COMPUTE = """
import phonocache
from features import compute
from manifest import read_rows

def value_of(dataset, row):
    return dataset.get_or_compute(row["key"], lambda: compute(row["$column"]), row["$column"])

dataset = phonocache.connect().dataset("$name")
values = [value_of(dataset, row) for row in read_rows()]
"""

FIELD = """
import json
import phonocache
from features import compute
from manifest import read_rows

ROWS = {row["key"]: row for row in read_rows()}

def as_text(key):
    return json.dumps(compute(ROWS[key]["$column"]), default=lambda array: array.tolist())

field = phonocache.Field(phonocache.connect().dataset("$name"), compute=as_text)
loader = phonocache.Loader({"text": field}, keys=list(ROWS), batch_size=3, shuffle=False)
values = [json.loads(text) for batch in loader for text in batch["text"]]
"""

CACHE_BUILD = """
import phonocache
from features import compute
from manifest import read_rows

built = phonocache.connect().build("$name", read_rows(), compute, key="key", jobs=1, progress=False).dataset
values = [built[row["key"]] for row in read_rows()]
"""

SCRIPTS = {
    "memoize": MEMOIZE,
    "build": MEMOIZE,
    "cache_build": CACHE_BUILD,
    "dataset": DATASET,
    "field": FIELD,
    "get_or_compute": GET_OR_COMPUTE,
    "speechbrain": SPEECHBRAIN,
}


def edited(case, old, new):
    assert case.count(old) == 1, old
    return case.replace(old, f"<<{old} => {new}>>")


def files_of(case, changed=False):
    files = {}
    for part in [case] if isinstance(case, str) else case:
        text = re.sub(r"<<(.*?) => (.*?)>>", r"\2" if changed else r"\1", textwrap.dedent(part), flags=re.S)
        first, *rest = re.split(r"^--- (.*)\n", text.lstrip("\n"), flags=re.M)
        if first.strip():
            files["features.py"] = files.get("features.py", "") + first
        files.update((path, content) for path, content in zip(rest[::2], rest[1::2], strict=True) if path)
    return files


def fronts_of(case):
    """The fronts that can run a case, with its usual one first."""
    files = files_of(case)
    if "train.py" in files:
        return ["script"]
    if re.search(r"^dataset = ", files["features.py"], re.M):
        return ["dataset"]
    return ["memoize", "dataset", "build", "cache_build", "get_or_compute", "field"]


@dataclasses.dataclass
class Run:
    values: list
    output: str

    @property
    def calls(self):
        return self.output.count("computing")

    def said(self, words):
        return [line for line in self.output.splitlines() if words in line]


class Interpreters:
    """Fork servers, started on demand. Those with other seeds differ in their hashes and addresses."""

    def __init__(self, *always):
        self.always, self.servers = always, {}

    def get(self, seed, torch):
        modules = self.always or (("phonocache.torch",) if torch else ())
        if (modules, seed) not in self.servers:
            self.servers[modules, seed] = ForkServer(modules, seed)
        return self.servers[modules, seed]

    def close(self):
        for server in self.servers.values():
            server.close()


class Project:
    numbers = itertools.count()

    def __init__(self, interpreters, daemon, scratch, name=None):
        self.interpreters, self.daemon, self.scratch = interpreters, daemon, scratch
        self.name = name or f"lj/values{next(self.numbers)}"
        self.root = scratch / "project"
        self.root.mkdir(parents=True)
        self.files = {}
        self.seeds = itertools.cycle([1, 2])

    def write(self, case, changed=False):
        """Bring the project to a case's first or second state, and touch only what differs."""
        before, self.files = self.files, {**COMMON, **files_of(case, changed)}
        self.root = self.root.rename(self.scratch / self.files.get("$folder", "project").strip())
        for path in before.keys() - self.files.keys():
            self._place(path).unlink()
        for path, text in self.files.items() - before.items():
            self._write_file(path, text)
        if self.files.get("prepare.py") not in (None, before.get("prepare.py")):
            self._fork("prepare.py", [{}], seed=1)
        return self

    def _place(self, path):
        return self.scratch / path if path in ("$folder", "$environment") else self.root / self._fill(path)

    def _fill(self, text):
        return text.replace("$name", self.name).replace("$lib", LIBRARIES)

    def _write_file(self, path, text):
        self._place(path).parent.mkdir(parents=True, exist_ok=True)
        self._place(path).write_text(self._fill(text), encoding="utf-8")

    @property
    def column(self):
        found = re.search(r"def compute\((key|audio)\b", self.files.get("features.py", ""))
        return found[1] if found else "text"

    def _environment(self, more):
        return {
            **os.environ,
            **ONE_THREAD,
            "PHONOCACHE_SOCKET": str(self.daemon.socket),
            **dict(line.split("=", 1) for line in self.files.get("$environment", "").split()),
            **more,
        }

    def _fork(self, script, environments, seed, cached=True):
        jobs = [
            {
                "script": script,
                "folder": str(self.root),
                "environment": self._environment(environment),
                "libraries": str(self.root / LIBRARIES),
                "log": str(self.scratch / f"{rank}.log"),
                "result": str(self.scratch / f"{rank}.json"),
                "cached": cached,
            }
            for rank, environment in enumerate(environments)
        ]
        torch = any("torch" in text for text in [*self.files.values(), (self.root / script).read_text()])
        runs = []
        for rank, status in enumerate(self.interpreters.get(seed, torch).run(jobs)):
            output = (self.scratch / f"{rank}.log").read_text()
            assert status == 0, output
            runs.append(Run(json.loads((self.scratch / f"{rank}.json").read_text()), output))
        return runs

    def _script(self, front):
        if "train.py" in self.files:
            return "train.py"
        if not (self.root / f"with_{front}.py").exists():
            self._write_file(f"with_{front}.py", SCRIPTS[front].replace("$column", self.column))
        return f"with_{front}.py"

    def run(self, front="memoize", **environment):
        return self.build(**environment) if front == "build" else self.ranks([environment], front)[0]

    def ranks(self, environments, front="memoize"):
        return self._fork(self._script(front), environments, next(self.seeds))

    def truth(self, front="memoize"):
        """What the project gives without a cache."""
        return self._fork(self._script(front), [{}], seed=2, cached=False)[0].values

    def cli(self, *words, status=0, **environment):
        paths = [*filter(None, [os.environ.get("PYTHONPATH")]), str(self.root / LIBRARIES)]
        python = {
            "PHONOCACHE_PYTHON": sys.executable,
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": os.pathsep.join(paths),
        }
        environment = self._environment({**python, **environment})
        return self.daemon.cli(*words, cwd=self.root, env=environment, status=status)

    def build(self, *words, producer=("--python", "features:compute"), **environment):
        audio = ("--audio", "wavs/{key}.wav") if self.column == "audio" else ()
        done = self.cli(
            "build", self.name, "metadata.csv", "--json", *producer, *audio, *words, **environment
        )
        return Run(self.records(f"@{json.loads(done.stdout)['fingerprint']}"), done.stderr)

    def records(self, variant=""):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.root)  # A reader checks relative paths from its own folder.
            dataset = phonocache.connect(self.daemon.socket).dataset(self.name + variant)
            return json.loads(json.dumps([dataset[key] for key in sorted(dataset)], default=plain))

    def variants(self):
        datasets = json.loads(self.daemon.cli("status", self.name, "--json").stdout)["datasets"]
        return sorted(dataset["fingerprint"] for dataset in datasets if dataset["name"] == self.name)


def check_change_that_matters(project, case, front):
    first = project.write(case).run(front)
    second = project.write(case, changed=True).run(front)
    # Most datasets only wrap `compute`, and a process without torch is cheaper.
    truth = project.truth(fronts_of(case)[0])
    assert truth != first.values, "the case proves nothing"
    assert second.values == truth, f"stale, with this output:\n{second.output}"


def check_harmless_change(project, case, front, allowed_calls=SPOT_CHECK):
    first = project.write(case).run(front)
    variants = project.variants()
    assert first.calls >= len(ROWS), "the case proves nothing"
    second = project.write(case, changed=True).run(front)
    assert second.values == first.values
    assert project.variants() == variants, second.output
    assert second.calls <= allowed_calls, second.output
