"""A small project on two nodes, the things that may happen to it, and each way in to its values.

Every input takes one of three values, so that old states come back.
"""

import contextlib
import importlib.util
import json
import os
import random
import sys

import phonocache
import phonocache.torch

KEYS = ["k0", "k1", "k2", "k3"]

CODE = """
import phonocache

UPSTREAM = phonocache.connect({socket!r}, remote={remote!r}).dataset({upstream!r}, {{}})
VOICE = {{"pitch": {setting}}}
calls = []

def read(path):
    with open({folder!r} + "/" + path) as file:
        return file.read()

def version():
    return {version}

def compute(key, text):
    calls.append(key)
    return str([{upstream!r}, key, text, version(), VOICE["pitch"], {inputs}])

class Corpus:
    def __init__(self, rows):
        self.rows = rows
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return compute(self.rows[index]["key"], self.rows[index]["text"])

def in_batch(key, text):
    return list(map(compute, key, text))

def mapped(row):
    return {{"value": compute(row["key"], row["text"])}}
"""
INPUTS = ['read("lexicon")', "read(key)", "UPSTREAM.get(key)", "sum(UPSTREAM.values())"]


# Each way in takes a history and some of its rows, and gives their values.


def memoize(history, rows):
    cached = history.kept("memoize", lambda: history.cache.memoize(history.name)(history.code.compute))
    return [cached(row["key"], row["text"]) for row in rows]


def get_or_compute(history, rows):
    dataset, compute = history.dataset("single"), history.code.compute
    return [
        dataset.get_or_compute(row["key"], lambda row=row: compute(row["key"], row["text"]), row["text"])
        for row in rows
    ]


def get_or_compute_many(history, rows):
    texts, compute = {row["key"]: row["text"] for row in rows}, history.code.compute
    return history.dataset("many").get_or_compute_many(
        list(texts), lambda keys: [compute(key, texts[key]) for key in keys], texts
    )


def cached_dataset(history, rows):
    cached = history.kept(
        "corpus",
        lambda: phonocache.torch.CachedDataset(history.code.Corpus(history.rows), history.dataset("items")),
    )
    indices = [KEYS.index(row["key"]) for row in rows]
    return cached.__getitems__(indices) if len(rows) > 2 else [cached[index] for index in indices]


def field(history, rows):
    def make():
        table, compute = history.table, history.code.compute
        given = phonocache.Field(
            history.dataset("field"), compute=lambda key: compute(key, table[key]["text"])
        )
        return phonocache.Loader({"value": given}, keys=KEYS, batch_size=2, shuffle=False)

    values = dict(
        zip(KEYS, (value for batch in history.kept("loader", make) for value in batch["value"]), strict=True)
    )
    return [values[row["key"]] for row in rows]


def built(history, rows, function, name, **options):
    result = history.cache.build(name, rows, function, key="key", jobs=1, progress=False, **options)
    history.code.calls += [None] * result.computed
    return [result.dataset[row["key"]] for row in rows]


def cache_build(history, rows):
    return built(history, rows, history.code.compute, history.name)


def batched_build(history, rows):
    return built(history, rows, history.code.in_batch, f"{history.name}/batched", batch_size=3)


def command(history, rows):
    (history.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    name, function = f"{history.name}/command", f"{history.module}:compute"
    summary = json.loads(
        history.cli("build", name, "rows.jsonl", "--python", function, "--jobs", 1, "--json").stdout
    )
    history.code.calls += [None] * summary["computed"]
    cache = phonocache.connect(history.daemon.socket, remote=history.remote)
    return cache.dataset(f"{name}@{summary['fingerprint']}").get_many([row["key"] for row in rows])


# With how often each is drawn. A build starts processes.
WAYS = {
    memoize: 10,
    get_or_compute: 8,
    get_or_compute_many: 4,
    cached_dataset: 10,
    field: 6,
    cache_build: 0.6,
    batched_build: 0.3,
    command: 0.05,
}


class History:
    def __init__(self, seed, daemons, scratch, ways):
        self.random = draw = random.Random(seed)
        self.daemons, self.daemon = daemons, daemons[0]
        self.name, self.module, self.folder = f"h{seed}", f"project{seed}", scratch / f"h{seed}"
        self.remote = str(self.folder / "remote") if draw.random() < 0.2 else ""
        self.ways = draw.choices(list(ways), list(ways.values()), k=2)
        self.inputs = [each for each in INPUTS if draw.random() < 0.5]
        self.rows = [{"key": key, "text": "a"} for key in KEYS]
        self.table = {row["key"]: row for row in self.rows}
        self.version = self.setting = 0
        self.steps, self.source = [], ""
        self.folder.mkdir()
        for name in ["lexicon", *KEYS]:
            (self.folder / name).write_text("0")
        self.restart()
        self.code.UPSTREAM.update(dict.fromkeys(KEYS, 0))

    def kept(self, name, make):
        """What a process makes once."""
        return self.made[name] if name in self.made else self.made.setdefault(name, make())

    def dataset(self, name):
        return self.kept(name, lambda: self.cache.dataset(f"{self.name}/{name}", {}))

    def cli(self, *words, daemon=None, status=0):
        environment = {**os.environ, "PHONOCACHE_PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1"}
        return (daemon or self.daemon).cli(
            "--remote", self.remote, *words, cwd=self.folder, env=environment, status=status
        )

    def variants(self):
        listed = phonocache.connect(self.daemon.socket, remote="").status()["datasets"]
        own = [each for each in listed if each["name"].partition("/")[0] == self.name]
        return [self.cache.dataset(each["name"], each["config"]) for each in own]

    def some_variant(self):
        return self.random.choice(self.variants() or [self.dataset("single")])

    # What may happen

    def read(self):
        way = self.random.choice(self.ways)
        rows = self.random.sample(self.rows, self.random.randint(1, len(KEYS)))
        self.steps[-1] += f" {[row['key'] for row in rows]} by {way.__name__}"
        truth = [self.code.compute(**row) for row in rows]
        assert way(self, rows) == truth
        if self.random.random() < 0.3:
            self.restart()
            assert way(self, rows) == truth
            # The other node's publisher may just have put a record of other code in the place of this node's.
            if self.remote and self.code.calls:
                self.restart()
                assert way(self, rows) == truth
            assert self.code.calls == []

    def restart(self):
        """As a new process would, it imports the code and connects anew."""
        path = self.folder / f"{self.module}.py"
        source = CODE.format(
            socket=str(self.daemon.socket),
            remote=self.remote,
            upstream=f"up-{self.name}",
            folder=str(self.folder),
            inputs=", ".join(self.inputs),
            version=self.version,
            setting=self.setting,
        )
        if source != self.source:
            # Python tells an edit by the size, where the time is the same.
            path.write_text(source + "#" * len(self.steps) + "\n")
            self.source = source
        self.code = sys.modules[self.module] = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location(self.module, path)
        )
        exec(compile(path.read_text(), path, "exec"), vars(self.code))
        self.cache, self.made = self.code.UPSTREAM.cache, {}

    def restart_daemon(self):
        self.daemon.restart()

    def change_node(self):
        self.daemon = self.daemons[self.daemon is self.daemons[0]]
        self.restart()
        if not len(self.code.UPSTREAM):
            self.code.UPSTREAM.update(dict.fromkeys(KEYS, 0))

    def edit_code(self):
        self.version = self.random.randrange(3)
        self.restart()

    def edit_setting(self):
        self.setting = self.code.VOICE["pitch"] = self.random.randrange(3)
        if command in self.ways:
            self.restart()

    def edit_file(self):
        (self.folder / self.random.choice(["lexicon", *KEYS])).write_text(str(self.random.randrange(3)))

    def edit_row(self):
        self.random.choice(self.rows)["text"] = self.random.choice("abc")

    def edit_upstream(self):
        self.code.UPSTREAM[self.random.choice(KEYS)] = self.random.randrange(3)

    def rebuild_upstream(self):
        with self.code.UPSTREAM.rebuild() as fresh:
            fresh.update({key: self.random.randrange(2) for key in self.random.sample(KEYS, 3)})

    def evict(self):
        dataset = self.some_variant()
        if self.random.random() < 0.3:
            dataset.clear()
        for key in list(dataset)[:: self.random.randint(2, 3)]:
            with contextlib.suppress(KeyError):  # Only the remote has it.
                del dataset[key]

    def export(self):
        dataset, pack = self.some_variant(), self.folder / f"{len(self.steps)}.pack"
        if len(dataset):
            self.cli("export", f"{dataset.name}@{dataset.fingerprint}", pack)
            pack.with_suffix(".name").write_text(dataset.name)

    def load_pack(self):
        """Any earlier one, from either node."""
        if not list(self.folder.glob("*.pack")):
            self.export()
        for pack in self.random.choices(packs := sorted(self.folder.glob("*.pack")), k=bool(packs)):
            self.cli("import", pack.with_suffix(".name").read_text(), pack)

    def push(self):
        if self.remote and len(dataset := self.some_variant()):
            dataset.push(overwrite=True)

    def rebuild(self):
        if command in self.ways:
            self.cli("rebuild", f"{self.name}/command", status=None)
            return
        with self.dataset("single").rebuild() as fresh:
            self.made["single"] = fresh
            get_or_compute(self, self.rows[:3])
        del self.made["single"]

    def run(self, length):
        for step in ["read", *self.random.choices(list(STEPS), list(STEPS.values()), k=length), "read"]:
            self.steps.append(step)
            getattr(self, step)()


STEPS = {
    "read": 14,
    "edit_code": 2,
    "edit_setting": 1,
    "edit_file": 3,
    "edit_row": 2,
    "edit_upstream": 2,
    "rebuild_upstream": 0.5,
    "evict": 1.5,
    "export": 0.7,
    "load_pack": 1,
    "push": 1.5,
    "rebuild": 0.5,
    "restart": 1,
    "restart_daemon": 0.15,
    "change_node": 1.5,
}


def check_histories(seeds, daemons, scratch, ways):
    for seed in seeds:
        history = History(seed, daemons, scratch, ways)
        try:
            history.run(12)
        except Exception as error:
            facts = [f"history {seed}, which reads {history.inputs} and has the remote {history.remote!r}"]
            raise AssertionError("\n".join(facts + history.steps)) from error
        del sys.modules[history.module]
