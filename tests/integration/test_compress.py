"""Compressed records in the commands, in packs, on the wire, and after damage."""

import json
import struct
import threading

import msgpack
import numpy as np
import pytest
import xxhash

import phonocache
from support import wire
from support.building import EXEC
from support.features import smooth
from support.programs import ROOT, flip_bit, wait_until

VALUES = {f"k{i:03}": np.arange(i * 40 + 50) // 3 for i in range(300)}


def same(dataset, values):
    return all(map(np.array_equal, dataset.get_many(values), values.values())) and len(dataset) == len(values)


def test_compress_converts_under_readers_and_writers(daemon, cache):
    dataset = cache.dataset("d", {"hop": 1})
    dataset.put_many(VALUES, sources=list(VALUES))
    before, done, wrong, written = daemon.dataset("d"), threading.Event(), [], {}

    def use():
        while not done.is_set():
            for key in list(VALUES)[::29]:
                written[key] = written.get(key, VALUES[key]) + 1
                dataset.put(key, written[key], key)
            if not same(dataset, VALUES | written):
                wrong.append(dict(written))

    thread = threading.Thread(target=use)
    thread.start()
    try:
        result = json.loads(daemon.cli("compress", "d", "--json").stdout)
    finally:
        done.set()
        thread.join()
    assert not wrong
    assert same(dataset, VALUES | written)
    assert dataset.missing(VALUES, list(VALUES)) == []
    assert result["compressed"] >= len(VALUES) - len(written)
    assert result["file_bytes"] < before["file_bytes"] / 5


def test_compress_changes_nothing_but_the_size_even_at_the_cap(daemon, cache):
    cache.dataset("d").get_or_compute_many(list(VALUES), lambda keys: [VALUES[key] for key in keys])
    before = daemon.dataset("d")
    cache.configure("max-size", "1M")
    assert "300 of 300 records compressed" in daemon.cli("compress", "d").stdout
    assert "0 of 300" in daemon.cli("compress", "d").stdout
    after = daemon.restart().dataset("d")
    kept = ["records", "revision", "writes", "precious", "first_generation", "last_used_micros"]
    assert [after[name] for name in kept] == [before[name] for name in kept]
    assert after["uncompressed_bytes"] == pytest.approx(before["bytes"], rel=0.06)
    assert f"({after['uncompressed_bytes'] / after['bytes']:.1f}x)" in daemon.cli("status").stdout
    for key in VALUES:
        del cache.dataset("d")[key]
    assert daemon.dataset("d")["uncompressed_bytes"] == 0


def test_a_new_form_replaces_only_the_record_that_it_was_made_from(daemon, cache):
    variant = wire.Variant("d")
    old, new, coded = (
        variant.int32_record("k", [5] * 99),
        variant.int32_record("k", [6]),
        variant.narrow_record("k", [5] * 99),
    )
    with wire.Connection(daemon.socket) as connection:

        def recode():
            return connection.call(wire.COMPRESS, coded, replaces=old[8:16], **variant.address)["outcomes"]

        connection.put(variant, new)
        assert (recode(), cache.dataset("d")["k"].tolist()) == (b"\1", [6])
        del cache.dataset("d")["k"]
        assert (recode(), len(cache.dataset("d"))) == (b"\1", 0)
        connection.put(variant, old)
        assert (recode(), cache.dataset("d")["k"].tolist()) == (b"\0", [5] * 99)
        assert connection.call(wire.COMPRESS, coded, **variant.address)["status"] == wire.BAD_ARGUMENT


def test_the_manuals_record_is_what_is_stored(daemon, cache):
    numbers, variant = list(range(1000, 1012)), wire.Variant("d")
    cache.dataset("d", compress=True)["a1"] = np.array(numbers, "int32")
    with wire.Connection(daemon.socket) as connection:
        stored = connection.call(wire.GET, keys=["a1"], **variant.address)["attachment"]
    shown = (
        (ROOT / "docs/internals/storage.md")
        .read_text()
        .partition("vector: coded -->\n```\n")[2]
        .partition("```")[0]
    )
    assert stored == variant.narrow_record("a1", numbers)
    assert stored == bytes.fromhex(" ".join(line.partition("  ")[0] for line in shown.splitlines()))


def test_packs_carry_records_as_they_are_stored(daemon, cache, start_daemon, scratch):
    # The product would have used zstd on this one.
    variant, numbers = wire.Variant("d"), [7] * 5000
    with wire.Connection(daemon.socket) as connection:
        connection.put(variant, variant.narrow_record("k", numbers), variant.int32_record("plain", numbers))
    daemon.cli("export", "d", scratch / "d.pack")
    other = start_daemon()
    other.cli("import", "d", scratch / "d.pack")
    assert "2 unchanged" in other.cli("import", "d", scratch / "d.pack", "--compress").stdout
    other.cli("export", "d", scratch / "again.pack")
    other.cli("export", "d", scratch / "plain.pack", "--uncompressed")
    packed, again, plain = ((scratch / f"{name}.pack").read_bytes() for name in ("d", "again", "plain"))
    assert packed == again
    assert (packed[7], plain[7], len(packed) // 1000, len(plain) // 1000) == (3, 3, 25, 40)
    other.cli("import", "smaller", scratch / "plain.pack", "--compress")
    assert other.dataset("smaller")["bytes"] == 4096
    other.cli("export", "smaller", scratch / "folder")
    assert np.load(scratch / "folder/k.npy").tolist() == numbers


def test_import_with_a_tolerance(daemon, cache, scratch):
    np.save(scratch / "a.npy", smooth(300))
    daemon.cli("import", "exact", scratch / "a.npy", "--compress")
    daemon.cli("export", "exact", scratch / "exact.pack")
    for name, path in [("file", "a.npy"), ("pack", "exact.pack")]:
        for outcome in ("1 stored", "1 unchanged"):
            assert outcome in daemon.cli("import", name, scratch / path, "--tolerance", "1/2").stdout
        assert np.array_equal(cache.dataset(name)["a"], np.round(smooth(300)))
        assert cache.dataset(name).tolerance == 0.5
    daemon.cli("export", "pack", scratch / "coarse.pack")
    said = daemon.cli("import", "twice", scratch / "coarse.pack", "--tolerance", "2", status=2).stderr
    assert "tolerance is 0.5, not 2" in said
    assert "--tolerance" in daemon.cli("import", "x", scratch / "a.npy", "--tolerance", "-1", status=2).stderr


def test_build_rebuild_and_shards_keep_the_tolerance(corpus, start_daemon):
    corpus.write(
        "mel.py", "import numpy\ndef mel(text): return numpy.sin(numpy.arange(5000.0) * len(text)) * 9"
    )
    corpus.manifest({"a": "one", "b": "three"})
    expected = {key: np.round(np.sin(np.arange(5000.0) * size) * 9) for key, size in [("a", 3), ("b", 5)]}
    words = ["--python", "mel:mel", "--tolerance", "0.5"]
    assert corpus.build(*words)["stored"] == corpus.build(*words, "--compress")["unchanged"] == 2
    corpus.cli("rebuild", "d")
    corpus.cli("verify", "d", "--recompute", "2")
    assert same(corpus.cache.dataset("d"), expected)
    corpus.build(*words, "--shard", "0/1", "--output", "d.pack")
    assert (corpus.root / "d.pack").stat().st_size < 12_000
    other = start_daemon()
    other.cli("import", "d", corpus.root / "d.pack")
    assert same(phonocache.connect(other.socket).dataset("d", None), expected)
    exact = corpus.build("--python", "mel:mel")
    assert (exact["stored"], "tolerance" in exact["stderr"]) == (2, True)


def test_a_command_keeps_its_variant_with_compress_and_not_with_a_tolerance(corpus):
    corpus.manifest({"a": "word " * 200})
    assert corpus.build(*EXEC, "--compress")["stored"] == corpus.build(*EXEC)["unchanged"] == 1
    assert corpus.daemon.dataset("d")["uncompressed_bytes"] > 2 * corpus.daemon.dataset("d")["bytes"]
    assert (
        corpus.build(*EXEC, "--tolerance", "1")["stored"]
        == corpus.build(*EXEC, "--tolerance", "1")["unchanged"]
        == 1
    )


def test_a_slice_reads_only_its_blocks_and_damage_is_never_decoded(daemon, either_path):
    dataset, mel = either_path.dataset("d", tolerance=1 / 64), np.round(smooth(2000) * 32) / 32
    dataset["k"] = mel
    with wire.Connection(daemon.socket) as connection:
        address = {"name": "d", "fingerprint": dataset.fingerprint}
        stored = connection.call(wire.GET, keys=["k"], **address)["attachment"]
    daemon.stop()
    flip_bit(daemon.data_file(), stored[-100:-70])
    daemon.start()
    assert dataset.shapes(["k"]) == [mel.shape]
    wait_until(lambda: np.array_equal(dataset.get_slice("k", 100, 1500), mel[100:1500]))
    for read in (lambda: dataset["k"], lambda: dataset.get_slice("k", -3, 2000)):
        with pytest.raises(phonocache.CorruptError):
            read()
    with wire.Connection(daemon.socket) as connection:
        assert connection.call(wire.GET, keys=["k"], **address)["outcomes"] == b"\3"
    assert "1 bad" in daemon.cli("verify", status=1).stderr
    assert np.array_equal(dataset.get_or_compute("k", lambda: mel), mel)
    daemon.cli("verify")


def test_bytes_that_cannot_be_decoded_are_corrupt(daemon, either_path):
    variant = wire.Variant("d")
    description = msgpack.packb(msgpack.ExtType(1, struct.pack("<BBQ", 4, 0, 100)))
    with wire.Connection(daemon.socket) as connection:
        assert "status" not in connection.put(
            variant, variant.coded_record("k", description, 400, [b"\4\1" * 20])
        )
    dataset = either_path.dataset("d")
    for read in (lambda: dataset["k"], lambda: list(phonocache.Loader({"x": dataset}, batch_size=1))):
        with pytest.raises(phonocache.CorruptError):
            read()
    daemon.cli("verify", "--repair")
    assert len(dataset) == 0


def test_a_record_that_claims_too_much_is_refused_before_it_is_decoded(daemon, scratch):
    variant, size = wire.Variant("d"), 1 << 30
    description = msgpack.packb(msgpack.ExtType(1, struct.pack("<BBQ", 6, 0, size)))
    with wire.Connection(daemon.socket) as connection:
        reply = connection.put(
            variant, variant.coded_record("k", description, size, [b"?"] * (size // wire.BLOCK))
        )
    assert (reply["status"], "the limit" in reply["error"]) == (wire.BAD_VALUE, True)
    variant.seed = 0
    entry = variant.coded_record("k", description, size, [b"?"] * (size // wire.BLOCK))
    (scratch / "d.pack").write_bytes(wire.pack(variant, [entry], version=2))
    assert "the limit" in daemon.cli("import", "d", scratch / "d.pack", status=1).stderr


@pytest.mark.parametrize("left", [None, b"", b"phonocache format 1, lmdb 0.9\n" * 2])
def test_a_lost_mark_is_made_again(daemon, cache, left):
    cache.dataset("d", compress=True).put_many(VALUES)
    daemon.stop()
    mark = daemon.directory / "phonocache.format"
    mark.unlink()
    if left is not None:
        mark.write_bytes(left)
    daemon.start().status()
    assert mark.read_text() == "phonocache format 2, lmdb 0.9\n" * 2


def test_compress_keeps_a_trace_and_adds_the_digest_of_the_plain_value(daemon, cache):
    variant, numbers, lexicon = wire.Variant("d"), list(range(40_000)), (wire.FILE, b"lexicon.txt", 7)
    traces = {"bare": [], "traced": [lexicon], "noted": [(wire.VALUE, b"", 1), lexicon]}
    plain = {key: variant.int32_record(key, numbers, "text") for key in traces}
    small = variant.traced(variant.int32_record("small", range(3)), [lexicon])
    with wire.Connection(daemon.socket) as connection:
        connection.put(variant, small, *(variant.traced(plain[key], traces[key]) for key in traces))
        assert "3 of 4 records compressed" in daemon.cli("compress", "d").stdout
        stored = {key: connection.get(variant, key) for key in [*traces, "small"]}
    description = msgpack.packb(msgpack.ExtType(1, struct.pack("<BBQ", 4, 0, len(numbers))))
    block_checksums = plain["bare"][: -4 * len(numbers)][-24:]
    value = (
        wire.VALUE,
        b"",
        xxhash.xxh3_64_intdigest(block_checksums, xxhash.xxh3_64_intdigest(description)),
    )
    assert [wire.trace_of(stored[key]) for key in traces] == [[value], [lexicon, value], [lexicon, value]]
    assert stored["small"] == small
    assert cache.dataset("d").get("bare", source="text").tolist() == numbers
    daemon.cli("verify")


def test_compress_leaves_a_value_whose_digest_would_take_it_past_the_limit(start_daemon):
    daemon, variant = start_daemon("--max-value", "64K"), wire.Variant("d")
    with wire.Connection(daemon.socket) as connection:
        connection.put(
            variant, variant.int32_record("full", [0] * 16_380), variant.int32_record("k", [0] * 999)
        )
    assert "1 of 2 records compressed" in daemon.cli("compress", "d").stdout
