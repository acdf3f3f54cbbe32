"""Small files of other tools' formats, written without those tools. They also seed the fuzzers."""

import io
import json
import struct

import numpy as np

from . import wire


def npy(array, **options):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.asanyarray(array), **options)
    return out.getvalue()


def kaldi_matrix(array):
    return (
        b"\0BFM " + struct.pack("<bibi", 4, array.shape[0], 4, array.shape[1]) + array.astype("<f4").tobytes()
    )


def read_ark(data):
    """Binary, uncompressed archives."""
    file, found = io.BytesIO(data), {}

    def length():
        return struct.unpack("<xi", file.read(5))[0]

    while file.tell() < len(data):
        key = file.read(data.index(b" ", file.tell()) - file.tell()).decode()
        assert file.read(3) == b" \0B"
        if data[file.tell()] == 4:
            found[key] = np.array([length() for _ in range(length())], "i4")
            continue
        token = file.read(3).decode()
        shape, dtype = (
            [length() for _ in range(1 + (token[1] == "M"))],
            np.dtype({"F": "f4", "D": "f8"}[token[0]]),
        )
        found[key] = np.frombuffer(file.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
    return found


def fairseq_index(rows):
    sizes = np.array([len(row) for row in rows], "i4")
    offsets = (np.cumsum(sizes) - sizes).astype("i8") * 2
    index = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, 8, len(rows)) + sizes.tobytes() + offsets.tobytes()
    return index, np.concatenate(rows).astype("u2").tobytes()


def safetensors(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def pack(name, config, rows):
    """Format 1, from docs/internals/storage.md. Never change it: every release has to load this."""
    variant = wire.Variant(name, config)
    variant.seed = 0
    return wire.pack(variant, [variant.int32_record(key, *row) for key, row in rows.items()], version=1)
