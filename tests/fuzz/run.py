"""Run each fuzz target from its seeds: run.py PROGRAMS LIBFUZZER_OPTION..."""

import io
import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np

from support import samples, wire

ROOT = Path(__file__).parents[2]


def seeds():
    np.savez_compressed(npz := io.BytesIO(), a=np.ones(3))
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
    entries = [(wire.FILE, b"lex.txt", 7), (wire.VALUE, b"", 1)]
    packed = wire.Variant("d")
    packed.seed = 0
    traced = [
        packed.traced(record, entries)
        for record in (packed.int32_record("a", [1, 2], "text"), packed.narrow_record("b", range(12)))
    ]
    ark = b"k " + samples.kaldi_matrix(np.ones((3, 2)))
    compressed = struct.pack("<2f2i", 0, 1, 2, 1) + bytes(10)
    fields = {
        "input": [{"name": "i", "feat": "x.ark:2", "shape": [3, 2]}],
        "output": [{"name": "o", "tokenid": "1 2"}],
    }
    legacy = b"TNTIDX\0\0" + struct.pack("<10Q", 1, 4, 4, 1, 1, 0, 1, 0, 2, 2) + b"----" + bytes(8)
    return {
        "zipped": [
            npz.getvalue(),
            b"\x80\2ctorch._utils\n_rebuild_tensor_v2\nq\0((X\7\0\0\0storageq\1ctorch\nFloatStorage\nq\2X\1\0\0\x000q\3"
            b"X\3\0\0\0cpuq\4K\x0ctq\5QK\0K\4K\3\x86q\6K\3K\1\x86q\7\x89ccollections\nOrderedDict\nq\x08)Rq\ttq\nRq\x0b.",
        ],
        "ark": [
            ark + b"i \0B\4\1\0\0\0\4abcd",
            b"m [\n1 2\n3 4 ]\ni 1 2\n",
            b"c \0BCM " + compressed,
            b"c \0BCM2 " + compressed,
        ],
        "scp": [b"a x.ark:2[0:1,1:1]\nb x.ark:2[:]\nc d |\n----" + ark],
        "text_int": [b"a 1 -2\r\nb 3,4\n"],
        "espnet": [json.dumps({"utts": {"a": fields}}).encode() + b"----" + ark],
        "idx": [b"----".join(samples.fairseq_index([[1, 2], [3]])), legacy],
        "labels": [b"a b\nc\n----a 1\nb 2\n"],
        "safetensors": [
            samples.safetensors({"a": {"dtype": "I16", "shape": [1, 2], "data_offsets": [0, 4]}}, bytes(4))
        ],
        "pack": [
            samples.pack("d", {}, {"a": ([1], "text"), "b": ([2], None)}),
            wire.pack(packed, traced, version=2),
        ],
        "commit": [
            json.dumps(
                {
                    "format": 1,
                    "number": 2,
                    "version": 5,
                    "first": 1,
                    "segments": [[1, -2, 3, 4]],
                    "evidence": {"firm": "a"},
                }
            ).encode()
        ],
        "remote_index": [
            b"PHCS" + struct.pack("<3I3Q3Q2IQ2I", 0, 1, 1, 1, 2, 48, 3, 4, 900, 800, 2, 3, 0, 400),
            struct.pack("<2I", 0, 8) + variant.int32_record("k", [1, 2], "text"),
            struct.pack("<2I", 0, 0) + variant.traced(variant.int32_record("k", [1, 2]), entries),
            struct.pack("<2QI", 1, 2, 3) + b"key",
        ],
        "file_name": [b"ZCNh_pitch", b"../a"],
        "frame": [wire.frame(request, b"attached")],
        "coding": [
            b"\x2f\0\0\0" + variant.narrow_record("k", range(12))[-30:],
            *(
                bytes([number, 19, 135, 40]) + np.sin(np.arange(300) / 9).astype(dtype).tobytes()
                for number, dtype in [(99, "f2"), (101, "f4"), (102, "f8"), (93, "i4")]
            ),
        ],
        "record": [
            *traced,
            variant.narrow_record("k", range(12)),
            variant.int32_record("k", [1, 2], "text"),
            variant.record("k", msgpack.packb(tree)),
        ],
        "npy": [samples.npy(np.ones(3, "i2")), samples.npy(np.ones((2, 3), ">c8", order="F"))],
        "hubert": [samples.npy(np.ones((3, 2), ">f4")) + b"----" + sizes for sizes in (b"1\n2\n", b"0\n3\n")],
        "symbols": [b"_ 0\na 1\r\n", b"a\n \nb", b'["_", "a"]', b'{"phoneme_id_map": {"a": [1, 2]}}'],
        "manifest": [
            *(path.read_bytes() for path in (ROOT / "tests/inputs").rglob("*") if path.is_file()),
            b'[{"id": 100000000000000000000, "m": {"t": ["a"]}},\n{"id": "b", "text": "c"}]',
            "Title,1\nid,text,more\na1,雨\na2:雨,アメ\n".encode(),
        ],
    }


def main(programs, *options):
    running = {}
    for name, inputs in seeds().items():
        corpus = Path(programs, f"corpus-{name}").absolute()
        shutil.rmtree(corpus, ignore_errors=True)
        corpus.mkdir()
        for number, data in enumerate(inputs):
            (corpus / str(number)).write_bytes(data)
        with corpus.with_suffix(".log").open("w") as log:
            words = [
                Path(programs, f"fuzz_{name}").absolute(),
                corpus,
                "-seed=1",
                f"-artifact_prefix={corpus}-",
                *options,
            ]
            corpus.with_suffix(".files").mkdir(exist_ok=True)
            running[corpus] = subprocess.Popen(words, stderr=log, cwd=corpus.with_suffix(".files"))
    failed = False
    for corpus, process in running.items():
        failed |= process.wait() != 0
        lines = corpus.with_suffix(".log").read_text(errors="replace").splitlines()
        print(corpus.name, *lines[-40 if process.returncode else -1 :], sep="\n  ")
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
