"""Reads a manifest with the product's reader alone, without a build."""

import json
import subprocess

from support.programs import TOOLS

A, B = "The kettle is on.", "Mind the step."
BOTH = [("a1", A), ("a2", B)]
WAVS = [("a1.wav", A), ("a2.wav", B)]


def run_reader(data, *words):
    data = data.encode() if isinstance(data, str) else data
    done = subprocess.run([TOOLS / "print_manifest", *words], input=data, capture_output=True, timeout=120)
    assert b"Sanitizer" not in done.stderr, done.stderr
    assert b"runtime error:" not in done.stderr, done.stderr
    return done


def read(data, *words):
    done = run_reader(data, *words)
    assert done.returncode in (0, 1), done.stderr
    layout, *rows = done.stdout.splitlines()
    return layout.decode(), [json.loads(row) for row in rows]


def good(rows):
    return [(row["key"], row["text"]) for row in rows if not row["problem"]]


def jsonl(*objects):
    return "".join(json.dumps(item) + "\n" for item in objects)
