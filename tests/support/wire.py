"""A second client, written from protocol.md and storage.md in docs/internals. It shares no code with the product."""

import contextlib
import itertools
import json
import socket
import struct

import msgpack
import xxhash

HELLO, OPEN, GET, PUT, DELETE, KEYS, FLUSH, STATUS, STOP, REPORT = range(1, 11)
ACQUIRE, FILL, DRAFT, SWAP, ANNOTATE, VERIFY, SNAPSHOT, CONFIGURE, COMPRESS = range(11, 20)
DESCRIBE, EVIDENCE, LOCK, UNLOCK, PIECE, MARKS, UNMARK, OUTDATE, REBASE = range(20, 29)
BAD_ARGUMENT, BAD_VALUE, CORRUPT, UNAVAILABLE, FULL, DENIED = range(2, 8)
NO_DATASET, PROTOCOL, UNSUPPORTED = range(10, 13)
FILE, VALUE = 4, 14
BLOCK = 65536
VERSION = 2


def frame(message, attachment=b""):
    packed = message if isinstance(message, bytes) else msgpack.packb(message)
    return struct.pack("<4sIQ", b"PHCF", len(packed), len(attachment)) + packed + attachment


class Variant:
    def __init__(self, name, config=None):
        self.config = json.dumps(config, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        self.address = {"name": name, "fingerprint": xxhash.xxh3_64_hexdigest(self.config.encode())}
        text = f"{name}@{self.address['fingerprint']}".encode()
        self.seed = xxhash.xxh3_64_intdigest(text)
        self.directory = xxhash.xxh3_128_hexdigest(text)

    def record(self, key, description, payload=b"", source=None):
        key = key.encode()
        source = b"" if source is None else xxhash.xxh3_128_digest(source.encode())
        head = struct.pack("<QIHH", len(payload), len(description), len(key), len(source))
        head += key + source + description
        blocks = [payload[at : at + BLOCK] for at in range(0, len(payload), BLOCK)]
        sums = b"".join(struct.pack("<Q", xxhash.xxh3_64_intdigest(block)) for block in blocks)
        head += bytes(-(len(head) + len(sums)) % 16) + sums
        return struct.pack("<4sIQ", b"PHCR", 1, xxhash.xxh3_64_intdigest(head, self.seed)) + head + payload

    def int32_record(self, key, numbers, source=None):
        description = msgpack.packb(msgpack.ExtType(1, struct.pack("<BBQ", 4, 0, len(numbers))))
        return self.record(key, description, struct.pack(f"<{len(numbers)}i", *numbers), source)

    def coded_record(self, key, description, plain_size, blocks):
        """Format 2. Never change it: every release has to read this."""
        key, payload = key.encode(), b"".join(blocks)
        head = (
            struct.pack("<IIIHH", len(payload), plain_size, len(description), len(key), 0) + key + description
        )
        head += struct.pack(f"<{len(blocks)}I", *itertools.accumulate(map(len, blocks)))
        head += struct.pack(f"<{len(blocks)}Q", *map(xxhash.xxh3_64_intdigest, blocks))
        checksum = xxhash.xxh3_64_intdigest(head, self.seed ^ 2**64 - 1)
        return struct.pack("<4sIQ", b"PHCR", 2, checksum) + head + payload

    def narrow_record(self, key, numbers):
        """Of int32 numbers that lie close together."""
        description = msgpack.packb(msgpack.ExtType(1, struct.pack("<BBQ", 4, 0, len(numbers))))
        segment = struct.pack("<BBHHHqH", 4, 1, len(numbers) - 1, 0, 0, min(numbers), 0)
        segment += bytes(number - min(numbers) for number in numbers)
        return self.coded_record(key, description, 4 * len(numbers), [segment])

    def traced(self, record, entries):
        """Format 3: a record of format 1 or 2 with entries of (kind, name, digest). Never change it."""
        if not entries:
            return record
        trace = b"".join(
            struct.pack("<BHQ", kind, len(name), digest) + name for kind, name, digest in entries
        )
        trace += bytes(-len(trace) % 8)
        is_coded = record[4] == 2
        stored, _, described, key, source = struct.unpack_from("<IIIHH", record, 16)
        named, payload_at = 32 + key + source, len(record) - stored
        head = (
            record[16:31] + bytes([is_coded]) + record[32:named] + trace + record[named : named + described]
        )
        if is_coded:
            head += record[named + described : payload_at]
        else:
            sums = record[payload_at - 8 * -(-stored // BLOCK) : payload_at]
            head += bytes(-(len(head) + len(sums)) % 16) + sums
        word = 3 | len(trace) // 8 << 8
        checksum = xxhash.xxh3_64_intdigest(head, self.seed ^ word)
        return struct.pack("<4sIQ", b"PHCR", word, checksum) + head + record[payload_at:]

    def hint(self, table, key):
        """Offset, size and checksum, or None."""
        (slots,) = struct.unpack_from("<Q", table, 8)
        digest = xxhash.xxh3_64_intdigest(key.encode(), self.seed)
        home = (digest >> 32) * slots >> 32
        for slot in range(home, home + 64):
            tag, size, offset, checksum = struct.unpack_from("<IIQQ", table, 128 + 24 * slot)
            if tag in (0, digest & 0xFFFFFFFF | 1):
                return (offset, size, checksum) if checksum else None
        return None


def trace_of(record):
    size = struct.unpack_from("<I", record, 4)[0] >> 8 << 3
    rest, entries = record[32 + sum(struct.unpack_from("<HB", record, 28)) :][:size], []
    while rest and rest[0]:
        kind, length, digest = struct.unpack_from("<BHQ", rest)
        entries.append((kind, rest[11 : 11 + length], digest))
        rest = rest[11 + length :]
    return entries


def pack(variant, records, version):
    header = json.dumps({"name": variant.address["name"], "config": variant.config}).encode()
    chain = xxhash.xxh3_64_intdigest(header)
    start = struct.pack("<7sBQQ", b"PHCPACK", version, len(header), chain) + header
    for record in records:
        chain = xxhash.xxh3_64_intdigest(record[8:16], chain)
    return start + b"".join(records) + struct.pack("<16sQQ", b"PHCPACK END", len(records), chain)


def table_is_live(table):
    return struct.unpack_from("<I", table, 64)[0] & 0x3FFFFFFF != 0


class Connection:
    def __init__(self, path, greet=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(60)
        self.fds = []
        if greet:
            self.greeting = self.call(HELLO, version=VERSION)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def _read(self, size):
        data = b""
        while len(data) < size:
            try:
                more, fds, _, _ = socket.recv_fds(self.socket, size - len(data), 2)
            except ConnectionResetError:
                more, fds = b"", []
            if not more:
                raise EOFError
            self.fds += fds
            data += more
        return data

    def receive(self):
        magic, message_size, attachment_size = struct.unpack("<4sIQ", self._read(16))
        assert magic == b"PHCF"
        return {**msgpack.unpackb(self._read(message_size)), "attachment": self._read(attachment_size)}

    def call(self, op, attachment=b"", **fields):
        with contextlib.suppress(BrokenPipeError):  # The daemon may have said why it hung up.
            self.socket.sendall(frame({"id": 5, "op": op, **fields}, attachment))
        reply = self.receive()
        assert reply.get("id") == 5 or "status" in reply
        return reply

    def put(self, variant, *records, **fields):
        return self.call(PUT, b"".join(records), config=variant.config, **variant.address, **fields)

    def get(self, variant, key):
        return self.call(GET, keys=[key], **variant.address)["attachment"]

    def describe(self, name, **fields):
        return json.loads(self.call(DESCRIBE, name=name, **fields)["attachment"])

    def is_closed(self):
        try:
            self._read(1)
        except EOFError:
            return True
        return False
