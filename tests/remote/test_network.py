"""S3 through a proxy that counts and misbehaves."""

import concurrent.futures
import itertools
import multiprocessing
import os
import random
import sys
import urllib.parse
from pathlib import Path

import pytest

import phonocache
from support import s3
from support.programs import run, wait_until
from support.team import is_right, mel, mels, shards_of

pytestmark = pytest.mark.parametrize("store", ["s3"], indirect=True)


def read_all(dataset, seed):
    keys = list(mels(range(600)))
    random.Random(seed).shuffle(keys)
    assert all(is_right(key, dataset[key]) for key in keys)


def test_a_sparse_read_fetches_a_range_and_many_workers_fetch_a_shard_once(node, store, proxy, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "400K")
    node().publish(mels(range(600)))
    shards = [name.rpartition("/")[2] for name in shards_of(store)]

    def fetched():
        return [
            (path[-16:], size)
            for method, path, _, size in proxy.log
            if method == "GET" and path[-16:] in shards
        ]

    dataset = node().dataset()
    assert is_right("k1", dataset["k1"])
    assert [size < 2 * mel(1).nbytes for _, size in fetched()] == [True]
    workers = [
        multiprocessing.get_context("fork").Process(target=read_all, args=(dataset, n)) for n in range(6)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    assert sorted(name for name, size in fetched() if size > 100_000) == shards


def test_making_a_loader_looks_at_the_log_once_and_sees_what_was_pushed_before(node, proxy):
    writer, dataset = node(), node().dataset()
    writer.publish(mels(range(5)))
    assert len(dataset) == 5
    writer.publish(mels(range(6)))
    for _ in range(2):
        proxy.log.clear()
        assert len(phonocache.Loader({"mel": dataset}, batch_size=1, bucket_by="mel")) == 6
    # A look asks for the known commit and for the next.
    assert sum("/log/" in path for _, path, *_ in proxy.log) == 2
    writer.publish(mels(range(7)))
    assert len(dataset) == 7


def test_no_passing_fault_changes_a_value_or_a_count(node, proxy):
    faults = ["delay", "drop", "lose", "cut", 409, 500, 503]
    turns = itertools.cycle([each for fault in faults for each in (fault, None, None)])
    proxy.fault = lambda *_: next(turns)
    writers = [node(), node()]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for turn in range(3):
            list(
                pool.map(
                    lambda each, n: each.publish(mels(range(n, n + 60))),
                    writers,
                    [100 * turn, 100 * turn + 40],
                )
            )
    reader = node()
    dataset = reader.dataset()
    assert len(dataset) == 300
    assert sum(is_right(key, value) for key, value in dataset.items()) == 300
    assert len(proxy.log) > 6 * len(faults)

    reader.cli("flush", "d")
    turns = itertools.cycle(["flip", 403, None])
    for key in mels(range(0, 300, 5)):
        assert is_right(key, dataset.get_or_compute(key, lambda: mel(int(key[1:]))))  # noqa: B023
    raised = 0
    for key in mels(range(1, 300, 5)):
        try:
            assert is_right(key, dataset[key])
        except (phonocache.CorruptError, phonocache.DeniedError):
            raised += 1
    assert raised


def test_a_commit_whose_reply_is_lost_is_made_once(node, store, proxy):
    lost = iter(["lose"])
    proxy.fault = lambda method, path: next(lost, None) if method == "PUT" and "/log/" in path else None
    writer = node()
    writer.dataset().put_many(mels(range(5)))
    writer.cli("push", "d", "--replace")
    assert next(lost, "used") == "used"
    assert len(store.names("log")) == 1


def test_an_interrupted_push_goes_on_where_it_was(node, proxy, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "8K")
    writer = node()
    writer.dataset().put_many(mels(range(150)))
    proxy.fault = lambda method, _: (
        403
        if method == "PUT" and any("/log/" in path for verb, path, *_ in proxy.log if verb == "PUT")
        else None
    )
    first = writer.json("push", "d", status=1)["records"]
    proxy.fault = lambda *_: None
    assert 0 < first == 150 - writer.json("push", "d")["records"] < 150


@pytest.mark.parametrize("fault", ["hang", 503, 403])
def test_a_remote_that_is_down_costs_one_deadline_and_one_warning(node, proxy, caplog, fault):
    node().publish(mels(range(100)), config={})
    worker = node()
    worker.dataset("d", {})["own"] = 1
    assert is_right("k1", worker.dataset()["k1"])
    asked = []
    proxy.fault = lambda *request: asked.append(request) or fault
    dataset = worker.connect(timeout=2).dataset("d", {})
    assert worker.connect(timeout=2).dataset("d").config == {}
    del caplog.records[:2], caplog.records[-1]  # those of the new remote, and of this second job
    count = len(asked)
    assert (dataset["own"], len(dataset)) == (1, 101)
    assert is_right("k1", dataset["k1"])
    assert next(iter(phonocache.Loader({"n": dataset}, ["own"], 1, stream=False)))["n"] == [1]
    assert len(asked) == count
    assert [dataset.get_or_compute(f"new{n}", lambda: 5) for n in range(20)] == [5] * 20
    assert len(caplog.records) == 1

    error = phonocache.DeniedError if fault == 403 else phonocache.UnavailableError
    with pytest.raises(error, match="the remote") as raised:
        dataset.get("absent")
    with pytest.raises(error):
        list(phonocache.Loader({"mel": dataset}, list(mels(range(100))), 10))
    assert s3.SECRET not in f"{raised.value} {caplog.text}"

    proxy.fault = lambda *_: None
    proxy.ended.set()
    worker.cli("push")
    assert len(node().dataset()) == 120


def test_a_403_on_a_fresh_node_is_no_empty_dataset(node, proxy):
    node().publish(mels([1]), config={})
    proxy.fault = lambda *_: 403
    reader = node()
    for call in (len, list, lambda dataset: "k1" in dataset):
        with pytest.raises(phonocache.DeniedError, match="403"):
            call(reader.dataset("d", {}))
    assert "403" in reader.cli("ls", status=1).stderr


def test_a_bucket_that_may_only_be_read_works(node, proxy, caplog):
    node().publish(mels([1]), config={})
    caplog.clear()
    proxy.fault = lambda method, _: None if method == "GET" else 403
    dataset = node().dataset("d", {})
    assert is_right("k1", dataset["k1"])
    numbers = iter(range(10**6))
    wait_until(
        lambda: dataset.get_or_compute(f"n{next(numbers)}", lambda: 1) and "not published" in caplog.text
    )
    assert len(caplog.records) == 1


def test_a_server_that_ignores_the_condition_is_not_written_to(node, store, proxy):
    proxy.fault = lambda method, _: "unconditional" if method == "PUT" else None
    writer = node()
    writer.dataset()["k"] = 1
    assert "ignores If-None-Match" in writer.cli("push", "d", status=1).stderr


@pytest.mark.parametrize("orphans", [3, pytest.param(1001, marks=pytest.mark.long)])
def test_listings_of_several_pages_are_read(node, store, orphans):
    writer = node()
    writer.publish(mels([1]))
    named = store.names("data")
    folder = named[0].rpartition("/")[0]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.write(f"{folder}/{n:016x}", b"orphan"), range(orphans)))
    store.write(store.names("log")[0].rpartition("/")[0] + "/.DS_Store", b"")
    assert writer.json("gc", "--older-than", "0s", "--dry-run")["objects"] == orphans
    assert len(node().dataset()) == 1


def test_credentials_reach_no_daemon_no_file_and_no_other_user(store, private_directory):
    cache = phonocache.open(private_directory, remote=store.url)
    cache.dataset("d")["k"] = 1
    cache.dataset("d").push()
    assert s3.SECRET.encode() not in Path(f"/proc/{cache.status()['pid']}/environ").read_bytes()
    assert not any(
        s3.SECRET.encode() in path.read_bytes() for path in private_directory.rglob("*") if path.is_file()
    )
    assert (private_directory / "phonocache.fetched").stat().st_mode & 0o077 == 0
    wrong = {**os.environ, "AWS_SECRET_ACCESS_KEY": "wrong-secret", "PHONOCACHE_PYTHON": sys.executable}
    refused = run(
        "phonocache", "--dir", private_directory, "--remote", store.url, "ls", env=wrong, status=1
    ).stderr
    assert "403 SignatureDoesNotMatch" in refused
    assert "wrong-secret" not in refused


def test_without_botocore_the_message_says_what_to_install(node, scratch):
    (scratch / "botocore.py").write_text("raise ModuleNotFoundError(name='botocore')")
    reader = node()
    said = reader.cli("ls", env={**reader.environment, "PYTHONPATH": str(scratch)}, status=1).stderr
    assert "pip install botocore" in said
    assert said.count("\n") == 1


def test_a_new_job_does_not_begin_with_old_news_after_an_outage(node, proxy):
    writer, reader = node(), node()
    writer.publish(mels([1]))
    assert is_right("k1", reader.dataset()["k1"])
    proxy.fault = lambda *_: 403
    assert is_right("k1", reader.dataset()["k1"])
    proxy.fault = lambda *_: None
    with writer.dataset().rebuild() as draft:
        draft.put_many(mels([1], version=1))
    assert is_right("k1", reader.dataset()["k1"], 1)


def test_a_directory_bucket_lists_in_no_order_and_only_whole_folders(node, proxy):
    def as_directory_bucket(_, path):
        prefix = urllib.parse.parse_qs(urllib.parse.urlsplit(path).query).get("prefix", ["/"])[0]
        return ("unordered" if "max-keys=1&" in f"{path}&" else None) if prefix.endswith("/") else 400

    proxy.fault = as_directory_bucket
    for number in range(6):
        assert node().publish(mels([number]), config={}) == 1
    assert len(node().dataset()) == 6


def test_a_request_with_an_expired_token_goes_on_with_the_new_one(node, proxy, scratch, monkeypatch):
    node().publish(mels([1]), config={})
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(scratch / "credentials"))

    def issue(key):
        (scratch / "credentials").write_text(
            f"[default]\naws_access_key_id = {key}\naws_secret_access_key = {s3.SECRET}\n"
        )

    issue("expired")
    proxy.fault = lambda *_: issue(s3.KEY) and None
    assert node().json("ls") == ["d"]


def test_the_helper_does_not_close_each_descriptor_that_it_could_have(node, scratch):
    (scratch / "sitecustomize.py").write_text(
        "import os\n"
        "sysconf = os.sysconf\n"
        "os.sysconf = lambda name: 2**30 if name == 'SC_OPEN_MAX' else sysconf(name)\n"
        "os.closerange = lambda low, high, close=os.closerange: close(low, high) if high < 2**20 else os._exit(1)\n"
    )
    reader = node()
    assert reader.json("ls", env={**reader.environment, "PYTHONPATH": str(scratch)}) == []
