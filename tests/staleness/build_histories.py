"""Builds, kills, edits and flushes in a random order. Each step is a process of its own."""

import random
import re

from staleness.studio import Refusal

KEYS = ["k0", "k1", "k2", "k3", "k4"]
MANIFESTS = ["train.csv", "val.csv"]


class BuildHistory:
    def __init__(self, seed, studio):
        self.random, self.studio, self.steps = random.Random(seed), studio, []
        self.nodes = [studio.builder, studio.reader]
        self.texts = dict.fromkeys(KEYS, "Some words.")
        self.rows = {"train.csv": KEYS[:3], "val.csv": KEYS[3:]}
        self.folders = {}  # of each manifest's last build that was started
        self.finished = set()  # (manifest, folder)
        self.current = set()  # the manifests whose loader has to work
        studio.corpus("train.csv", KEYS, "denoised")
        studio.corpus("train.csv", KEYS)
        self.write_manifests()

    def write_manifests(self):
        for name, keys in self.rows.items():
            self.studio.corpus(name, keys, **self.texts)

    def build(self, kills=False):
        studio, manifest = self.studio, self.random.choice(MANIFESTS)
        folder = self.random.choices(["raw", "denoised"], [5, 1])[0]
        studio.builder, prune = self.random.choice(self.nodes), self.random.random() < 0.3
        self.steps[-1] += f" {manifest} {folder} prune={prune} on {self.nodes.index(studio.builder)}"
        before = self.folders.get(manifest)
        self.current -= {manifest}
        if not (studio.kill_build if kills else studio.build)(
            manifest, folder=folder, **{"prune": True} if prune else {}
        ):
            self.folders[manifest] = folder if before == folder else None
            return
        self.folders[manifest] = folder
        self.finished.add((manifest, folder))
        self.current.add(manifest)
        assert studio.build(manifest, folder)["computed"] == 0

    def kill_build(self):
        self.texts[self.random.choice(KEYS)] = "fatal"
        self.write_manifests()
        self.build(kills=True)
        self.current.clear()

    def read(self):
        studio, tag = self.studio, self.random.choice([*MANIFESTS, None])
        studio.reader = self.random.choice(self.nodes)
        self.steps[-1] += f" {tag} on {self.nodes.index(studio.reader)}"
        try:
            values = studio.train(tag=tag)
        except Refusal as error:
            if tag in self.current or not re.match("(Stale|Missing|Ambiguous)Error", str(error)):
                raise
            return
        assert values in [
            studio.truth(manifest, folder)
            for manifest, folder in self.finished
            if tag is None or (tag == manifest and self.folders.get(tag) in (None, folder))
        ]

    def edit_code(self):
        self.studio.write(
            "features.py",
            re.sub(
                r"HOP = \d",
                f"HOP = {self.random.randint(1, 3)}",
                (self.studio.root / "features.py").read_text(),
            ),
        )
        self.current.clear()

    def edit_rate(self):
        self.studio.edit("features.py", "LEARNING_RATE = 0.", "LEARNING_RATE = 0.0")

    def edit_clip(self):
        self.studio.write(f"raw/{self.random.choice(KEYS)}.wav", self.random.choice("abc") * 9)
        self.current.clear()

    def edit_text(self):
        self.texts[self.random.choice(KEYS)] = self.random.choice(["Some words.", "Others.", "More."])
        self.write_manifests()
        self.current.clear()

    def edit_rows(self):
        self.rows[self.random.choice(MANIFESTS)] = self.random.sample(KEYS, self.random.randint(1, 4))
        self.write_manifests()
        self.current.clear()

    def flush_old(self):
        self.studio.cli("flush", self.studio.name, "--old", node=self.random.choice(self.nodes), status=None)

    def flush_build(self):
        manifest, everywhere = self.random.choice(MANIFESTS), ["--everywhere"] * bool(self.studio.remote)
        self.studio.cli("flush", self.studio.name, "--tag", manifest, *everywhere, status=None)
        self.current -= {manifest}
        self.folders.pop(manifest, None)

    def rebuild(self):
        if self.studio.front == "command":
            self.studio.cli("rebuild", self.studio.name, status=None)
            self.folders.clear()

    def restart_daemon(self):
        self.random.choice(self.nodes).restart()

    def run(self, length):
        for step in [
            "build",
            *self.random.choices(list(STEPS), list(STEPS.values()), k=length),
            "build",
            "read",
        ]:
            self.steps.append(step)
            getattr(self, step)()


STEPS = {
    "read": 10,
    "build": 5,
    "kill_build": 0.7,
    "edit_code": 1,
    "edit_rate": 0.5,
    "edit_clip": 1,
    "edit_text": 1,
    "edit_rows": 1.5,
    "flush_old": 0.7,
    "flush_build": 0.5,
    "rebuild": 0.5,
    "restart_daemon": 0.1,
}
