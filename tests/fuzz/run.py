"""Run each fuzz target from its seeds: run.py PROGRAMS LIBFUZZER_OPTION..."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np

from support import wire

ROOT = Path(__file__).parents[2]


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def seeds():
    variant = wire.Variant("d", {"a": [1.5, "é", None]})
    tree = {"a": [1, -2.5, None, b"x"], 3: [msgpack.ExtType(2, b"\0"), msgpack.ExtType(3, b"\1" * 9)]}
    request = {
        "id": 1,
        "op": 3,
        "keys": ["k"],
        "sources": [bytes(16)],
        "config": variant.config,
        **variant.address,
    }
    return {
        "frame": [wire.frame(request, b"attached")],
        "record": [variant.int32_record("k", [1, 2], "text"), variant.record("k", msgpack.packb(tree))],
        "npy": [npy(np.ones(3, "i2")), npy(np.ones((2, 3), ">c8", order="F"))],
        "symbols": [b"_ 0\na 1\r\n", b"a\n \nb", b'["_", "a"]', b'{"phoneme_id_map": {"a": [1, 2]}}'],
        "manifest": [
            path.read_bytes() for path in (ROOT / "tests/inputs").iterdir() if path.suffix != ".json"
        ],
    }


def main(programs, *options):
    running = {}
    for name, inputs in seeds().items():
        corpus = Path(programs, f"corpus-{name}")
        shutil.rmtree(corpus, ignore_errors=True)
        corpus.mkdir()
        for number, data in enumerate(inputs):
            (corpus / str(number)).write_bytes(data)
        with corpus.with_suffix(".log").open("w") as log:
            words = [
                Path(programs, f"fuzz_{name}"),
                corpus,
                "-seed=1",
                f"-artifact_prefix={corpus}-",
                *options,
            ]
            running[corpus] = subprocess.Popen(words, stderr=log)
    failed = False
    for corpus, process in running.items():
        failed |= process.wait() != 0
        lines = corpus.with_suffix(".log").read_text(errors="replace").splitlines()
        print(corpus.name, *lines[-40 if process.returncode else -1 :], sep="\n  ")
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
