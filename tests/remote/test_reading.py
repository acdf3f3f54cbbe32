import json
import subprocess

import numpy as np
import pytest

import phonocache
from support.programs import run
from support.team import is_right, mel, mels, shards_of

on_directory = pytest.mark.parametrize("store", ["directory"], indirect=True)


def test_a_fresh_node_reads_by_name_with_every_call(node, scratch):
    writer, reader = node(), node()
    big = np.arange(300_000, dtype=np.float32).reshape(-1, 100)
    records = {**mels(range(200)), "big": big, "tree": {"ids": [1, 2], "text": "é"}}
    assert (
        writer.publish(
            records, config={"hop": 256}, sources={key: f"of {key}" for key in records}, compress=True
        )
        == 202
    )
    assert writer.json("push", "d")["records"] == 0

    dataset = reader.dataset()
    assert dataset.config == {"hop": 256}
    assert len(dataset) == 202
    assert list(dataset) == sorted(records)
    assert dataset.shapes(["k5", "big"]) == [mel(5).shape, big.shape]
    assert dataset.missing(["k1", "none", "k2"], ["of k1", None, "other"]) == ["none", "k2"]
    assert not reader.fetched()
    assert np.array_equal(dataset.get_slice("big", 1000, 2900), big[1000:2900])
    assert dataset["tree"] == records["tree"]
    assert dataset.get("k7", None, "other") is None
    assert is_right("k7", dataset.get_or_compute("k7", pytest.fail, "of k7"))
    assert all(map(is_right, mels(range(200)), dataset.get_many(mels(range(200)))))
    assert dataset.get_padded(["k1", "k2"])[1].tolist() == [21, 22]
    with pytest.raises(KeyError):
        dataset["none"]

    assert reader.json("ls") == ["d"]
    (listed,) = reader.json("status", "d")["remote"]["datasets"]
    assert listed["records"] == 202
    assert listed["bytes"] < big.nbytes
    assert reader.cache.status()["remote"]["datasets"] == [listed]
    assert "202" in reader.cli("status").stdout
    reader.cli("export", "d", scratch / "d.pack")
    alone = node()
    alone.cli("--remote", "", "import", "d", scratch / "d.pack")
    copy = alone.connect(remote="").dataset("d")
    assert len(copy) == 202
    assert np.array_equal(copy.get("big", None, "of big"), big)


def test_pull_moves_only_what_is_missing_and_then_needs_no_remote(node, store):
    writer, reader = node(), node()
    writer.publish(mels(range(200)))
    assert reader.json("pull", "d")["records"] == 200
    reader.fetched()[0].unlink()
    reader.fetched()[0].write_bytes(b"damaged")
    again = reader.json("pull", "d")
    assert 0 < again["records"] == 200 - again["unchanged"] < 100
    for name in store.names("data"):
        store.delete(name)
    assert all(is_right(key, value) for key, value in reader.dataset().items())
    reader.cli("flush", "d")
    assert not reader.fetched("*")


@on_directory
def test_local_and_remote_records_make_one_dataset(node, caplog):
    first, second = node(), node()
    first.publish(mels(range(10)))
    dataset = second.dataset()
    dataset.put_many(mels(range(5, 15)))
    assert len(dataset) == 15
    assert list(dataset) == sorted(mels(range(15)))
    assert len(first.dataset()) == 10, "what is put waits for push"
    del dataset["k5"]
    assert "reads will still find it" in caplog.text

    early = first.dataset()
    assert "k14" not in early
    assert dataset.push() == 5
    assert "k14" in early


@on_directory
def test_a_value_that_was_put_never_loses_in_silence(node):
    first, second = node(), node()
    first.publish(mels(range(3)))
    second.dataset(compress=True).put_many({**mels([0, 3]), **mels([1], version=1)})
    assert 'such as that of key "k1"' in second.cli("push", "d", status=1).stderr
    assert len(first.dataset()) == 4
    assert second.json("push", "d", "--overwrite")["records"] == 1
    assert is_right("k1", first.dataset()["k1"], version=1)


@on_directory
def test_a_bare_name_with_another_variant_in_the_remote_is_ambiguous(node):
    first, second = node(), node()
    first.publish(mels([1]), config={"hop": 1})
    second.dataset("d", {"hop": 2})["k1"] = mel(1, 1)
    with pytest.raises(phonocache.AmbiguousError):
        second.dataset("d")
    assert second.json("push", "d")["records"] == 1
    assert len(first.json("ls")) == 2


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_a_harmed_shard_is_a_named_error_or_computed_and_never_a_value(node, store, harm):
    node().publish(mels(range(100)))
    name = shards_of(store)[0]
    data = store.read(name)
    if harm == "delete":
        store.delete(name)
    else:
        store.write(name, data[:5000] if harm == "cut" else data[:900] + bytes([data[900] ^ 1]) + data[901:])
    reader = node()
    dataset, errors = reader.dataset(), {}
    for key in mels(range(100)):
        try:
            assert is_right(key, dataset[key])
        except phonocache.CorruptError as error:
            errors[key] = str(error)
    assert 0 < len(errors) < 50
    assert all(name in text for text in errors.values())
    assert name in reader.cli("pull", "d", status=1).stderr
    key = next(iter(errors))
    assert dataset.get_or_compute(key, lambda: "computed") == "computed"


@on_directory
def test_damage_to_any_index_or_commit_gives_no_wrong_answer(node, store):
    node().publish(mels(range(40)))
    reader = node()
    for name in [*store.names("log"), *store.names("names"), *store.names("data")]:
        data = store.read(name)
        at = len(data) - 9
        store.write(name, data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        subprocess.run(["rm", "-rf", reader.daemon.directory / "phonocache.fetched"], check=True)
        with pytest.raises(phonocache.CorruptError):  # noqa: PT012
            dataset = reader.dataset()
            assert all(map(is_right, mels(range(40)), dataset.get_many(mels(range(40)))))
            assert len(list(dataset)) == 40
        store.write(name, data)


@on_directory
def test_a_damaged_copy_on_this_node_is_fetched_again(node):
    node().publish(mels(range(100)))
    reader = node()
    reader.cli("pull", "d")
    for path in reader.fetched("*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert sum(is_right(key, value) for key, value in reader.dataset().items()) == 100


@on_directory
def test_fetched_data_gives_way_to_the_daemons_own(node):
    node().publish(mels(range(1200)))
    reader = node()
    reader.cli("pull", "d")
    assert reader.disk_use() > 2 << 20
    reader.cache.configure("max-size", "2M")
    assert 1 << 20 < reader.disk_use() <= 2 << 20
    assert "max-size" in reader.cli("pull", "d", status=1).stderr
    reader.connect(remote="").dataset("own")["big"] = np.ones(350_000, np.float32)
    assert reader.disk_use() <= 2.1 * 2**20
    assert sum(is_right(key, value) for key, value in reader.dataset().items()) == 1200
    assert reader.disk_use() <= 2.1 * 2**20


@on_directory
def test_a_remote_on_a_read_only_mount_can_be_read(node, store):
    node().publish(mels(range(5)))
    reader = node()
    script = """
        import phonocache
        dataset = phonocache.connect().dataset("d")
        print(len(dataset), dataset["k3"][0, 0], dataset.get_or_compute("new", lambda: 7), flush=True)
        dataset.push()
    """
    mount = 'mount --bind -o ro "$PHONOCACHE_REMOTE" "$PHONOCACHE_REMOTE" && exec "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *reader.command(script)]
    done = subprocess.run(words, env=reader.environment, capture_output=True, text=True)
    assert done.stdout == "5 3.0 7\n"
    assert "DeniedError" in done.stderr
    assert "Read-only" in done.stderr


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("gs://bucket/x", "neither a directory nor s3://"),
        ("s3:/bucket", "neither a directory nor s3://"),
        ("s3://", "neither a directory nor s3://"),
        ("s3://key:hunter2@bucket/x", "has a user or a password"),
        ("/no/such/parent/remote", 'no directory "/no/such/parent"'),
    ],
)
def test_an_unfit_remote_is_named(daemon, url, message):
    done = daemon.cli("--remote", url, "ls", status=None)
    assert done.returncode
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def test_commands_say_when_no_remote_is_set(daemon):
    for words in (["push", "d"], ["pull", "d"], ["gc"], ["flush", "d", "--everywhere"]):
        assert "no remote is set" in daemon.cli(*words, status=2).stderr
    assert "remote" not in json.loads(run("phonocache", "--socket", daemon.socket, "status", "--json").stdout)
