"""The daemon, as seen by a client that knows only the documents."""

import mmap
import os
import re
import struct
import subprocess
import sys

import pytest

from support import wire
from support.programs import ROOT, wait_until

TOKENS = wire.Variant("lj/tokens", {"voice": "en-us"})


def vector(page, name):
    block = re.search(
        f"<!-- vector: {name} -->\n```\n(.*?)```", (ROOT / "docs/internals" / page).read_text(), re.S
    )[1]
    return bytes.fromhex(" ".join(line.split("  ")[0] for line in block.splitlines()))


def test_the_documented_bytes_are_what_the_daemon_takes_and_gives(daemon):
    record = vector("storage.md", "record")
    assert record == TOKENS.int32_record("a1", [7, 8, 9], source="Hi.")
    traced = vector("storage.md", "traced")
    assert traced == TOKENS.traced(record, [(wire.FILE, b"lex.txt", 0x1122334455667788)])
    with wire.Connection(daemon.socket) as connection:
        connection.put(TOKENS, traced)
        assert connection.get(TOKENS, "a1") == traced
        assert "status" not in connection.put(TOKENS, record)
        connection.socket.sendall(vector("protocol.md", "get"))
        reply = connection.receive()
    assert (reply["id"], reply["outcomes"], reply["attachment"]) == (2, b"\0\1", record)
    assert daemon.cli("get", "lj/tokens", "a1").stdout == "7 8 9\n"
    assert (daemon.directory / "phonocache.data" / TOKENS.directory / "variant").exists()


@pytest.mark.parametrize("length", [3, 3000], ids=["in the table", "in the file"])
def test_a_direct_read_by_the_book_and_the_death_of_its_table(daemon, length):
    record = TOKENS.int32_record("a1", range(length))
    with wire.Connection(daemon.socket) as connection:
        connection.put(TOKENS, record)
        assert connection.call(wire.OPEN, direct=True, **TOKENS.address)["direct"]
    data_fd, table_fd = connection.fds
    with mmap.mmap(table_fd, 0, prot=mmap.PROT_READ) as table:
        offset, size, checksum = wait_until(lambda: TOKENS.hint(table, "a1"))
        assert offset >> 63 == (length == 3)
        assert os.pread(table_fd if offset >> 63 else data_fd, size, offset % 2**63) == record
        assert struct.pack("<Q", checksum) == record[8:16]
        assert wire.table_is_live(table)
        daemon.kill()
        assert not wire.table_is_live(table)
    os.close(data_fd)
    os.close(table_fd)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "not a phonocache frame"),
        (struct.pack("<4sIQ", b"PHCF", 1 << 30, 0), "1073741824 bytes"),
        (struct.pack("<4sIQ", b"PHCF", 1, 1 << 60), "the limit is"),
        (wire.frame(b"\xdd\xff\xff\xff\xff"), "msgpack"),
        (wire.frame(b"\x91" * 200 + b"\0"), "levels"),
        (wire.frame([1, 2]), "not a map"),
        (wire.frame({"op": "get"}), '"op" has the wrong type'),
        (wire.frame({"op": wire.GET, "keys": ["k"] * 4097}), "the limit is 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_gets_an_error_and_ends_that_connection_alone(daemon, sent, cause):
    with wire.Connection(daemon.socket) as bystander, wire.Connection(daemon.socket) as offender:
        offender.socket.sendall(sent)
        reply = offender.receive()
        assert reply["status"] == wire.PROTOCOL
        assert cause in reply["error"]
        assert offender.is_closed()
        assert "status" not in bystander.call(wire.STATUS)


def test_the_handshake_comes_first_and_names_the_daemons_version(daemon):
    with wire.Connection(daemon.socket, greet=False) as connection:
        assert connection.call(wire.STATUS)["status"] == wire.PROTOCOL
    with wire.Connection(daemon.socket, greet=False) as connection:
        assert connection.call(wire.HELLO, version=9)["version"] == wire.VERSION
        assert connection.call(999)["status"] == wire.UNSUPPORTED
        assert "status" not in connection.call(wire.STATUS)


@pytest.mark.parametrize(
    ("record", "status"),
    [
        (TOKENS.int32_record("bad", [1])[:-1] + b"\x7f", wire.CORRUPT),
        (TOKENS.int32_record("bad", [1])[:-1], wire.CORRUPT),
        (wire.Variant("other").int32_record("bad", [1]), wire.CORRUPT),
        (TOKENS.record("bad", b"\xc0"), wire.BAD_VALUE),
        (TOKENS.record("", b"\x01"), wire.BAD_ARGUMENT),
    ],
    ids=["flipped", "cut", "foreign", "null", "no key"],
)
def test_an_unfit_record_stores_nothing(daemon, record, status):
    with wire.Connection(daemon.socket) as connection:
        assert connection.put(TOKENS, TOKENS.int32_record("good", [1]), record)["status"] == status
    assert daemon.status()["datasets"] == []


def test_a_config_must_be_canonical_and_match_its_fingerprint(daemon):
    with wire.Connection(daemon.socket) as connection:
        for config, cause in [('{"voice": "en-us"}', "canonical"), ("{}", "fingerprint"), ("{", "JSON")]:
            assert cause in connection.call(wire.PUT, config=config, **TOKENS.address)["error"]


def test_a_writer_killed_in_the_middle_of_a_send_stores_nothing(daemon):
    records = TOKENS.int32_record("whole", [1]) + TOKENS.int32_record("cut", range(500_000))
    sent = wire.frame({"op": wire.PUT, "config": TOKENS.config, **TOKENS.address}, records)
    script = (
        "import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
        "s.sendall(sys.stdin.buffer.read()); os.kill(os.getpid(), 9)"
    )
    hello = wire.frame({"op": wire.HELLO, "version": wire.VERSION})
    assert (
        subprocess.run([sys.executable, "-c", script, daemon.socket], input=hello + sent[:-1]).returncode
        == -9
    )
    wait_until(lambda: daemon.status()["connections"] == 1)
    assert daemon.restart().status()["datasets"] == []

    subprocess.run([sys.executable, "-c", script, daemon.socket], input=hello + sent)
    wait_until(lambda: [dataset["records"] for dataset in daemon.status()["datasets"]] == [2])


def test_requests_may_be_pipelined_and_may_arrive_a_byte_at_a_time(daemon):
    requests = b"".join(wire.frame({"id": i, "op": wire.STATUS}) for i in range(1, 51))
    with wire.Connection(daemon.socket) as connection:
        for byte in requests[:40]:
            connection.socket.sendall(bytes([byte]))
        connection.socket.sendall(requests[40:])
        assert [connection.receive()["id"] for _ in range(50)] == list(range(1, 51))
