"""Writes a data directory in format 1, without the product. Never change it: every release has to open this whole."""

import ctypes
import json
import os
import struct

import msgpack
import numpy as np
import xxhash

from . import wire

VARIANT = wire.Variant("format/1", {"hop": 256, "gain": 0.5})
MDB_CREATE = 0x40000
LONG_KEY = "語" * 200
EXPECTED = {
    "ids": np.array([7, 8, 9], "i4"),
    LONG_KEY: np.arange(40_000, dtype="i4"),
    "tree": {"pair": (1, None), 2: [b"x", 1.5, "é", True, 2**64, 1j], "scalar": np.float32(2)},
}


class Value(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_char_p))


def write_lmdb(directory, records):
    lmdb = ctypes.CDLL("liblmdb.so.0")
    environment, transaction, table = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint()
    assert lmdb.mdb_env_create(ctypes.byref(environment)) == 0
    assert lmdb.mdb_env_set_maxdbs(environment, 2) == 0
    assert lmdb.mdb_env_open(environment, os.fsencode(directory), 0, 0o600) == 0
    assert lmdb.mdb_txn_begin(environment, None, 0, ctypes.byref(transaction)) == 0
    keys = {text.encode(): record for text, record in records.items()}
    keys = {key if len(key) <= 400 else key[:400] + xxhash.xxh3_128_digest(key): keys[key] for key in keys}
    checksums = {b"ids": int.from_bytes(keys[b"ids"][8:16], "little"), b"deleted": 0}
    changes = {
        key: struct.pack("<QQ", sum_, xxhash.xxh3_64_intdigest(key, sum_)) for key, sum_ in checksums.items()
    }
    for name, entries in {b"records": keys, b"changes": changes}.items():
        assert lmdb.mdb_dbi_open(transaction, name, MDB_CREATE, ctypes.byref(table)) == 0
        for entry in entries.items():
            assert lmdb.mdb_put(transaction, table, *(ctypes.byref(Value(len(b), b)) for b in entry), 0) == 0
    assert lmdb.mdb_txn_commit(transaction) == 0
    lmdb.mdb_env_close(environment)


def write(root):
    variant = root / "phonocache.data" / VARIANT.directory
    (variant / f"{1:016x}").mkdir(parents=True)
    (root / "phonocache.format").write_text("phonocache format 1, lmdb 0.9\n" * 2)
    description = json.dumps(
        {"name": "format/1", "config": VARIANT.config, "generation": 1, "owner": os.geteuid()}
    )
    (variant / "variant").write_text(f"{xxhash.xxh3_64_hexdigest(description.encode())}\n{description}")
    ext = msgpack.ExtType
    tree = {
        "pair": [ext(2, b"\0"), 1, None],
        2: [b"x", 1.5, "é", True, ext(3, bytes(8) + b"\1"), ext(4, struct.pack("<2d", 0, 1))],
        "scalar": ext(1, bytes([12, 2])),
    }
    records = {
        "ids": VARIANT.int32_record("ids", [7, 8, 9], source="Hi."),
        LONG_KEY: VARIANT.int32_record(LONG_KEY, range(40_000)),
        "tree": VARIANT.record("tree", msgpack.packb(tree), struct.pack("<f", 2)),
    }
    write_lmdb(variant / f"{1:016x}", records)
