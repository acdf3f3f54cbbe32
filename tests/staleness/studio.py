"""A project that is built by one process and trained on by another, on one node or through a remote."""

import json
import os
import re
import sys
import textwrap

from staleness.forks import ONE_THREAD
from support.programs import run

FEATURES = """
import os, signal, time

HOP = 2
LEARNING_RATE = 0.1

def frames(data):
    return data[::HOP]

def mel(audio, text, gain=1):
    data = open(audio).read()
    if text == "fatal" and os.system("test -e is-fatal") == 0:
        time.sleep(0.3)
        os.kill(os.getppid(), signal.SIGKILL)
    if text == "bad":
        raise ValueError("no such word")
    return f"{frames(data) * gain} {text}"
"""

HEAD = """
import json, pathlib, phonocache
from phonocache import Loader
cache = phonocache.connect()

def epoch(loader):
    return {key: value for batch in loader for key, value in zip(batch["keys"], batch["mel"])}

def loader_of(dataset, **options):
    return Loader({"mel": dataset}, batch_size=3, **options)

def main():
    global values
"""
TAIL = """
try:
    main()
except phonocache.CacheError as error:
    values = {"error": type(error).__name__, "message": str(error)}
"""


class Refusal(Exception):
    """A job's CacheError, as "Class: message"."""


class Studio:
    def __init__(self, server, root, builder, reader, front):
        """The nodes are daemons. With two, a remote lies between them."""
        self.server, self.root, self.builder, self.reader, self.front = server, root, builder, reader, front
        self.remote = "" if builder is reader else str(root.with_name(f"{root.name}-remote"))
        self.name = root.name
        self.write("features.py", FEATURES)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def corpus(self, manifest, keys, folder="raw", **texts):
        for key in keys:
            if not (self.root / folder / f"{key}.wav").exists():
                self.write(f"{folder}/{key}.wav", f"{folder}-{key}-samples")
        self.write(manifest, "".join(f"{key}|{texts.get(key, 'Some words.')}\n" for key in keys))

    def truth(self, manifest, folder="raw", gain=1):
        hop = int(re.search(r"HOP = (\d)", (self.root / "features.py").read_text())[1])
        rows = (line.split("|") for line in (self.root / manifest).read_text().splitlines())
        return {
            key: f"{(self.root / folder / f'{key}.wav').read_text()[::hop] * gain} {text}"
            for key, text in rows
        }

    def environment(self, node):
        names = {"SOCKET": str(node.socket), "REMOTE": self.remote, "PYTHON": sys.executable}
        own = {f"PHONOCACHE_{name}": value for name, value in names.items()}
        return {**os.environ, **ONE_THREAD, **own, "PYTHONDONTWRITEBYTECODE": "1"}

    def cli(self, *words, node=None, **options):
        return run("phonocache", *words, cwd=self.root, env=self.environment(node or self.builder), **options)

    def job(self, body, node=None, script="train.py"):
        """Gives what the body assigns to `values`, or None if the process was killed."""
        self.write(
            script,
            f"{HEAD}{textwrap.indent(textwrap.dedent(body), '    ')}\n{TAIL}".replace(
                "NAME", repr(self.name)
            ),
        )
        log, result = self.root / "log", self.root / "result"
        job = {
            "script": script,
            "folder": str(self.root),
            "libraries": "",
            "log": str(log),
            "result": str(result),
        }
        (status,) = self.server.run(
            [{**job, "environment": self.environment(node or self.reader), "cached": True}]
        )
        self.said = log.read_text()
        if status == -9:
            return None
        assert status == 0, self.said
        values = json.loads(result.read_text())
        if isinstance(values, dict) and "error" in values:
            raise Refusal(f"{values['error']}: {values['message']}")
        return values

    def train(self, *arguments, **options):
        """One epoch of `cache.dataset(NAME, ...)` in a new process."""
        return self.job(f"values = epoch(loader_of(cache.dataset(NAME, *{arguments}, **{options})))")

    def build(self, manifest, folder="raw", settings=None, **options):
        """Gives the counts, or None if it was killed."""
        options = {"audio": folder + "/{key}.wav", "jobs": 1, **options}
        if self.front == "python":
            body = f"""
                import features
                result = cache.build(NAME, {manifest!r}, features.mel, {settings}, progress=False, **{options})
                values = {{**vars(result), "dataset": result.dataset.fingerprint}}
            """
            return self.job(body, self.builder, "build.py")
        words = [
            f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
            for name, value in options.items()
        ]
        if settings:
            self.write(name := f"settings{settings['gain']}.json", json.dumps(settings))
            words += ["--config", name]
        if "shard" in options and not self.remote and "output" not in options:
            words += ["--output", self.root]
        done = self.cli(
            "build", self.name, manifest, "--python", "features:mel", "--json", *words, status=None
        )
        self.said = done.stderr
        if done.returncode > 0:
            raise Refusal(done.stderr)
        counts = json.loads(done.stdout or "null")
        return counts and {**counts, "computed": counts["stored"], "dataset": counts["fingerprint"]}

    def kill_build(self, manifest, **options):
        """At the row whose text is "fatal"."""
        self.write("is-fatal", "")
        try:
            return self.build(manifest, **options)
        finally:
            (self.root / "is-fatal").unlink()

    def variants(self, node=None):
        return json.loads(self.cli("status", self.name, "--json", node=node).stdout)["datasets"]
