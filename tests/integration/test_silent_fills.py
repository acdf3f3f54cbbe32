"""A FILL without a reply: others find its result once it has been sent, and trouble is still reported."""

import json

import pytest

import phonocache
from support import wire

D = wire.Variant("d")
RECORD = D.int32_record("k", [1], source="text")
SOURCE = RECORD[33:49]
FILL = wire.frame({"op": wire.FILL, "no_reply": True, **D.address}, RECORD)


def acquire(connection, *keys, source=SOURCE):
    return connection.call(
        wire.ACQUIRE, keys=keys, sources=[source] * len(keys), config=D.config, **D.address
    )


@pytest.fixture
def holder(daemon):
    with wire.Connection(daemon.socket) as connection:
        connection.call(wire.CONFIGURE, setting="min-free", value="0")
        connection.put(D, D.int32_record("old", [1]))
        yield connection


@pytest.mark.parametrize(
    ("asked", "finds_it"),
    [
        ({"op": wire.GET, "keys": ["k"]}, lambda reply: reply["attachment"] == RECORD),
        ({"op": wire.ACQUIRE, "keys": ["k"]}, lambda reply: reply["attachment"] == RECORD),
        ({"op": wire.KEYS}, lambda reply: reply["keys"] == ["k", "old"]),
        ({"op": wire.OPEN}, lambda reply: reply["count"] == 2),
        ({"op": wire.STATUS}, lambda reply: json.loads(reply["attachment"])["datasets"][0]["records"] == 2),
    ],
    ids=["get", "acquire", "keys", "count", "status"],
)
def test_a_request_lets_a_result_on_its_way_go_first(daemon, holder, asked, finds_it):
    with wire.Connection(daemon.socket) as reader, wire.Connection(daemon.socket) as bystander:
        assert acquire(holder, "k")["no_reply"]
        assert reader.get(D, "k") == b""
        holder.socket.sendall(FILL[:-1])
        reader.socket.sendall(wire.frame(asked | D.address))
        assert all(bystander.get(D, "old") for _ in range(20))
        holder.socket.sendall(FILL[-1:])
        assert finds_it(reader.receive())
    assert holder.get(D, "k") == RECORD


def test_a_holder_that_stalls_in_its_result_does_not_keep_readers_for_good(daemon, holder):
    acquire(holder, "k")
    holder.socket.sendall(FILL[:-1])
    with wire.Connection(daemon.socket) as reader:
        assert reader.get(D, "k") == b""


def test_a_reply_is_needed_for_a_batch_over_a_record_and_near_a_limit(daemon, holder):
    def may_be_silent(*keys):
        reply = acquire(holder, *keys)
        holder.call(wire.FILL, release=True)
        return "no_reply" in reply

    assert [may_be_silent("k"), may_be_silent("a", "b"), may_be_silent("old")] == [True, False, False]
    with wire.Connection(daemon.socket) as other:
        acquire(other, "contested", source=bytes(16))
        assert not may_be_silent("contested")
    for setting, value in ("max-size", "1M"), ("min-free", "1000T"):
        holder.call(wire.CONFIGURE, setting=setting, value=value)
        assert not may_be_silent("k")
        holder.call(wire.CONFIGURE, setting=setting, value="0")


def test_a_result_that_is_refused_frees_its_lease_and_the_next_reply_says_why(holder):
    acquire(holder, "k")
    holder.socket.sendall(FILL[:-1] + b"\x7f")
    reply = acquire(holder, "k")
    assert (reply["outcomes"], "no_reply" in reply) == (b"\1", False)
    assert holder.call(wire.FILL, RECORD, **D.address)["status"] == wire.CORRUPT


def test_each_computed_result_is_found_at_once_by_another_connection(daemon, holder):
    dataset = phonocache.connect(daemon.socket).dataset("d", None)
    for number in range(2000):
        dataset.get_or_compute(str(number), lambda: 1)
        assert holder.get(D, str(number))
