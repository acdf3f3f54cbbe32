"""A corpus folder with a manifest and producers, for tests of `build` and `rebuild`."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap

import phonocache
from support.programs import PROGRAMS

# As a module it has `encode`, and as a script it is a filter. Both give the text's bytes, times the number in the
# file "factor", and log each text. Some texts make them misbehave.
PRODUCER = """
import os, sys, time

def encode(text):
    with open("calls", "a") as log:
        print(text, file=log)
    if text == "crash":
        os.abort()
    if text == "exit":
        os._exit(3)
    while text == "hang" or os.path.exists(f"stop at {text}"):
        time.sleep(0.01)
    if text == "raise":
        raise KeyError("no such word")
    with open("factor") as file:
        factor = int(file.read())
    return [] if text == "nothing" else [factor * byte for byte in text.encode()]

if __name__ == "__main__":
    output = open(1, "w", buffering=1 if sys.argv[1:] == ["flush"] else 1 << 20)
    for line in sys.stdin:
        print(*encode(line[:-1]), file=output)
    output.close()
"""

PYTHON = ("--python", "producer:encode")
EXEC = ("--exec", f"{sys.executable} -S producer.py")
FLUSHING_EXEC = ("--exec", f"{sys.executable} -S producer.py flush")


class Corpus:
    def __init__(self, daemon, root):
        self.daemon, self.root = daemon, root
        self.cache = phonocache.connect(daemon.socket)
        self.environment = {**os.environ, "PHONOCACHE_PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1"}
        root.mkdir()
        self.write("producer.py", PRODUCER)
        self.write("factor", "1")

    def write(self, name, text):
        (self.root / name).write_text(textwrap.dedent(text))

    def manifest(self, rows, name="m.csv"):
        self.write(name, "".join(f"{key}|{text}\n" for key, text in dict(rows).items()))

    def cli(self, *words, **options):
        return self.daemon.cli(*words, **{"cwd": self.root, "env": self.environment, **options})

    def build(self, *words, manifest="m.csv", **options):
        """The summary, with stderr as one more field."""
        done = self.cli("build", "d", manifest, "--json", *words, **options)
        summary = json.loads(done.stdout or "{}")
        assert summary.get("rows", 0) == sum(
            summary.get(n, 0) for n in ("stored", "unchanged", "repeated", "rejected")
        )
        return {**summary, "stderr": done.stderr}

    @contextlib.contextmanager
    def start(self, *words, **options):
        command = [PROGRAMS / "phonocache", "--socket", self.daemon.socket, *words]
        with subprocess.Popen(command, cwd=self.root, env=self.environment, **options) as process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise

    def calls(self):
        """The texts computed since the last look."""
        log = self.root / "calls"
        texts = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return texts

    def has_called(self, text):
        return (self.root / "calls").exists() and text in (self.root / "calls").read_text().splitlines()

    def records(self):
        return {key: list(map(int, value)) for key, value in self.cache.dataset("d", check=False).items()}

    def texts(self):
        return {key: bytes(value).decode() for key, value in self.records().items()}
