"""Format 3 on the wire: records with traces and their replacement, and a variant's evidence."""

import json
import struct
import time

import pytest
import xxhash

from support import wire
from support.programs import flip_bit, wait_until

OLD, NEW = wire.Variant("d", {"hop": 1}), wire.Variant("d", {"hop": 2})
LEXICON = [(wire.FILE, b"lexicon.txt", 7)]
HIT, STALE, BUSY = b"\0", b"\2", b"\4"


@pytest.fixture
def client(daemon):
    with wire.Connection(daemon.socket) as connection:
        yield connection


def set_evidence(connection, variant, **evidence):
    return connection.call(
        wire.EVIDENCE, evidence=json.dumps(evidence), config=variant.config, **variant.address
    )


def described(daemon, *fields):
    with wire.Connection(daemon.socket) as connection:
        return [tuple(map(entry.get, fields)) for entry in connection.describe("d")]


def directory_format(daemon):
    return int((daemon.directory / "phonocache.format").read_text().split()[2].strip(","))


def acquire(connection, key, replaced=bytes(16), **fields):
    return connection.call(wire.ACQUIRE, keys=[key], replaces=replaced[8:16], **OLD.address, **fields)[
        "outcomes"
    ]


def test_the_directory_and_a_snapshot_have_the_highest_format_stored(daemon, client):
    coded, formats = OLD.narrow_record("coded", range(99)), []
    for record in (
        OLD.int32_record("plain", [1]),
        coded,
        OLD.traced(OLD.int32_record("a", [1]), LEXICON),
        coded,
    ):
        client.put(OLD, record)
        with wire.Connection(daemon.socket) as copier:
            copy = wait_until(lambda: copier.call(wire.SNAPSHOT, wait_ms=1000, **OLD.address).get("format"))
        formats.append((directory_format(daemon), copy))
    assert formats == [(1, 1), (2, 2), (3, 3), (3, 3)]
    assert (daemon.restart().dataset("d")["records"], directory_format(daemon)) == (3, 3)


def test_evidence_marks_the_directory_and_marks_it_again_if_that_is_lost(daemon, client):
    set_evidence(client, OLD, a=1)
    assert directory_format(daemon) == 3
    daemon.stop()
    (daemon.directory / "phonocache.format").unlink()
    daemon.start().status()
    assert directory_format(daemon) == 3


def test_a_trace_counts_against_the_limit_on_a_value(start_daemon):
    record = OLD.int32_record("k", range(10_000))
    with wire.Connection(start_daemon("--max-value", "64K").socket) as connection:
        assert "status" not in connection.put(OLD, OLD.traced(record, LEXICON))
        assert connection.put(OLD, OLD.traced(record, LEXICON * 2000))["status"] == wire.BAD_VALUE


@pytest.mark.parametrize("operation", [wire.PUT, wire.FILL], ids=["stored", "pending"])
def test_a_stale_record_is_replaced_by_one_of_those_that_name_it(daemon, client, operation):
    stale, fresh = (OLD.traced(OLD.int32_record("k", [number]), LEXICON) for number in (1, 2))
    with wire.Connection(daemon.socket) as other:
        client.put(OLD, OLD.int32_record("first", [0]))
        acquire(client, "k")
        client.call(operation, stale, **OLD.address)
        assert [acquire(client, "k", named) for named in (bytes(16), fresh, stale)] == [HIT, HIT, STALE]
        assert acquire(other, "k", stale) == BUSY
        client.call(wire.FILL, fresh, **OLD.address)
        assert (acquire(other, "k", stale), other.get(OLD, "k")) == (HIT, fresh)
    refusal = client.call(wire.ACQUIRE, keys=["a", "b"], replaces=bytes(8), **OLD.address)
    assert refusal["status"] == wire.BAD_ARGUMENT


def test_the_transaction_changes_with_each_change_and_with_nothing_else(daemon, client):
    def state():
        with wire.Connection(daemon.socket) as connection:
            reply = connection.call(wire.OPEN, **OLD.address)
        return reply["generation"], reply["transaction"]

    client.put(OLD, OLD.int32_record("a", [1]))
    states = [state()]
    for operation, record, keys in [
        (wire.PUT, OLD.int32_record("a", [2]), []),
        (wire.FILL, OLD.int32_record("b", [1]), []),
        (wire.FILL, OLD.int32_record("c", [1]), []),
        (wire.DELETE, b"", ["a"]),
    ]:
        client.call(wire.ACQUIRE, keys=["b", "c"], **OLD.address)
        client.call(operation, record, keys=keys, **OLD.address)
        states.append(state())
    assert len(set(states)) == 5
    set_evidence(client, OLD, a=1)
    client.put(NEW, NEW.int32_record("a", [1]))
    daemon.restart()
    assert state() == states[-1]


@pytest.mark.parametrize("revealer", ["record", "note"])
def test_a_variant_with_only_evidence_is_hidden(daemon, client, revealer):
    client.put(OLD, OLD.int32_record("k", [1]))
    set_evidence(client, NEW, code="abc")
    client.call(wire.DELETE, keys=["k"], **NEW.address)
    draft = client.call(wire.DRAFT, **NEW.address)["generation"]
    client.call(wire.SWAP, generation=draft, discard=True, **NEW.address)
    daemon.kill()
    assert described(daemon.start(), "is_hidden", "evidence", "may_store", "release") == [
        (False, None, True, None),
        (True, {"code": "abc"}, True, None),
    ]
    assert (daemon.cli("get", "d", "k").stdout, len(daemon.status()["datasets"])) == ("1\n", 1)
    with wire.Connection(daemon.socket) as connection:
        assert len(connection.describe(**NEW.address)) == 1
        assert connection.describe("other") == []
        if revealer == "record":
            connection.put(NEW, NEW.int32_record("k", [2]))
        else:
            connection.call(wire.ANNOTATE, note="{}", **NEW.address)
    daemon.kill()
    assert ["evidence" in entry for entry in daemon.start().status()["datasets"]] == [False, False]


def test_evidence_outlasts_a_swap_a_compaction_and_a_salvage_but_not_a_flush(daemon, client):
    def generation():
        return described(daemon, "generation")

    set_evidence(client, OLD, a=1)
    set_evidence(client, OLD, a=2)
    draft = client.call(wire.DRAFT, **OLD.address)["generation"]
    records = [OLD.int32_record(key, range(500_000)) for key in "ab"]
    client.call(wire.PUT, b"".join(records), generation=draft, **OLD.address)
    client.call(wire.SWAP, generation=draft, **OLD.address)
    client.call(wire.DELETE, keys=["a"], **OLD.address)
    client.call(wire.COMPRESS, **OLD.address)
    wait_until(lambda: generation() != [(draft,)])
    daemon.stop()
    flip_bit(daemon.data_file(), struct.pack("<I", 0xBEEFC0DE))
    daemon.start()
    wait_until(lambda: daemon.dataset("d")["damaged_at"])
    assert described(daemon.restart(), "evidence") == [({"a": 2},)]
    with wire.Connection(daemon.socket) as connection:
        set_evidence(connection, NEW, a=3)
    daemon.cli("flush", "d")
    assert described(daemon) == described(daemon.restart()) == []


def test_a_hidden_variant_goes_after_a_week_without_use(daemon, client):
    fresh = wire.Variant("d", {"hop": 3})
    client.call(wire.ACQUIRE, keys=["k"], config=OLD.config, **OLD.address)
    client.call(wire.FILL, OLD.int32_record("k", [1]), **OLD.address)
    for variant in OLD, NEW, fresh:
        set_evidence(client, variant, a=1)
    daemon.stop()
    for variant, days in (OLD, 8), (NEW, 8), (fresh, 6):
        path = daemon.directory / "phonocache.data" / variant.directory / "variant"
        then = {"last_used": int(time.time()) - days * 86400, "last_used_micros": 0}
        text = json.dumps(json.loads(path.read_text()[17:]) | then)
        path.write_text(f"{xxhash.xxh3_64_hexdigest(text.encode())}\n{text}")
    daemon.start()
    assert wait_until(lambda: len(left := described(daemon, "config")) < 3 and left) == [
        ({"hop": 1},),
        ({"hop": 3},),
    ]


@pytest.mark.parametrize(("name", "word"), [("lj/mels", "lj/mels@{}"), ("-it's $x", "-- '-it'\\''s $x@{}'")])
def test_the_notice_of_a_new_variant_offers_to_accept_a_sibling_with_evidence(client, name, word):
    first, second, third = (wire.Variant(name, {"hop": hop}) for hop in range(3))
    client.put(first, first.int32_record("k", [1]))
    assert "accept" not in set_evidence(client, second, a=1)["notice"]
    client.put(second, second.int32_record("k", [1]))
    command = "phonocache accept " + word.format(second.address["fingerprint"][:8])
    assert set_evidence(client, third, a=1)["notice"].endswith(f"; if that is harmless, run `{command}`")
    assert "notice" not in set_evidence(client, third, a=2) | client.put(third, third.int32_record("k", [1]))
    assert "accept" not in set_evidence(client, wire.Variant(name, {"settings": {"hop": 1}}), a=1)["notice"]


@pytest.mark.parametrize("evidence", ["", "[]", "{", '{"a": "%s"}' % ("x" * 2**20)], ids=len)
def test_unfit_evidence_creates_nothing(daemon, client, evidence):
    reply = client.call(wire.EVIDENCE, evidence=evidence, config=OLD.config, **OLD.address)
    assert (reply["status"], described(daemon), directory_format(daemon)) == (wire.BAD_ARGUMENT, [], 1)
