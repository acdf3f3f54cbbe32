import concurrent.futures
import multiprocessing
import os
import random
import shutil
import subprocess
import threading
import time

import pytest

import phonocache
from support.programs import wait_until
from support.team import is_right, mel, mels, shards_of

on_directory = pytest.mark.parametrize("store", ["directory"], indirect=True)


def write_rounds(node, number, tally, barrier):
    dataset = node.dataset()
    barrier.wait()
    for turn in range(3):
        # Its own keys, and some that every writer offers.
        numbers = [
            *range(1000 + 30 * number + 10 * turn, 1010 + 30 * number + 10 * turn),
            *range(5 * turn, 5 * turn + 5),
        ]
        dataset.put_many(mels(numbers))
        dataset.push()
        tally.add(" ".join(mels(numbers)))


def test_sixteen_writers_of_which_some_are_killed_lose_and_double_nothing(node, store, tally, monkeypatch):
    context = multiprocessing.get_context("fork")
    nodes = [node() for _ in range(16)]
    if store.url.startswith("s3"):
        # One helper for all, as sixteen take long to start.
        nodes[0].cli("ls")
        (helper,) = nodes[0].daemon.directory.glob("phonocache.fetched/s3-*.sock")
        for each in nodes[1:]:
            (each.daemon.directory / "phonocache.fetched").mkdir()
            (each.daemon.directory / "phonocache.fetched" / helper.name).symlink_to(helper)
    barrier = context.Barrier(16)
    writers = [
        context.Process(target=write_rounds, args=(each, n, tally, barrier)) for n, each in enumerate(nodes)
    ]
    for writer in writers:
        writer.start()
    for number in range(5):
        wait_until(lambda: len(tally.events) > 3 * number)  # noqa: B023
        time.sleep(random.random() / 50)
        writers[number].kill()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers[5:]] == [0] * 11

    reader = node()
    acknowledged = {key for line in tally.events for key in line.split()}
    dataset = reader.dataset()
    keys = list(dataset)
    assert acknowledged <= set(keys)
    assert len(dataset) == len(keys)
    streamed = [
        key
        for batch in phonocache.Loader({"mel": dataset}, batch_size=1, stream=True)
        for key in batch["keys"]
    ]
    assert sorted(streamed) == keys

    for each in nodes[:5]:
        each.dataset().push()
    everything = {key for each in nodes for key in each.connect(remote="").dataset("d")}
    before = len(shards_of(store))
    monkeypatch.setenv("PHONOCACHE_SHARD_SIZE", "512K")
    assert reader.json("gc", "--older-than", "0s")["joined_shards"]
    # The joined shards were still in use when that run began.
    reader.cli("gc", "--older-than", "0s")
    assert len(shards_of(store)) < before / 2
    dataset = node().dataset()
    assert len(dataset) == len(everything)
    assert {key for key, value in dataset.items() if is_right(key, value)} == everything


def versions_in(batch):
    return {float(mel[0, 0]) % 1 * 4 for mel in batch["mel"]}


def test_running_jobs_keep_their_version_through_a_rebuild_and_a_gc(node):
    builder, fresh, stale = node(), node(), node()
    builder.publish(mels(range(300)))
    stale.publish(mels(range(300)))
    loaders = [phonocache.Loader({"mel": each.dataset()}, batch_size=10) for each in (builder, fresh, stale)]
    passes = list(map(iter, loaders))
    assert all(versions_in(next(each)) == {0} for each in passes)

    seen, ends = [], threading.Event()

    def train(loader):
        while not ends.is_set():
            seen.append([(len(batch["keys"]), versions_in(batch)) for batch in loader])

    threads = [threading.Thread(target=train, args=[loader]) for loader in loaders]
    for thread in threads:
        thread.start()
    try:
        with builder.dataset().rebuild() as draft:
            draft.put_many(mels(range(100, 250), version=1))
        builder.cli("gc")
        for each in (builder, fresh, stale):
            dataset = each.dataset()
            assert len(dataset) == 150
            assert all(is_right(key, value, 1) for key, value in dataset.items())
        fresh.cli("flush", "d")
        count = len(seen)
        wait_until(lambda: len(seen) > count + 6 or not all(thread.is_alive() for thread in threads))
        assert all(thread.is_alive() for thread in threads)
    finally:
        ends.set()
        for thread in threads:
            thread.join()
    assert all(epoch == [(10, {0})] * 30 for epoch in seen)


@on_directory
def test_a_job_of_a_replaced_version_stores_nothing_in_the_new_one(node):
    builder = node()
    builder.publish(mels([1]))
    old = builder.dataset()
    assert is_right("k1", old["k1"])
    with builder.dataset().rebuild() as draft:
        draft.put_many(mels([1, 2], version=1))
    assert is_right("k1", old["k1"])
    assert is_right("k2", old.get_or_compute("k2", lambda: mel(2)))
    assert is_right("k3", old.get_or_compute("k3", lambda: mel(3)))
    with pytest.raises(phonocache.BusyError, match="open the cache again"):
        old["k4"] = mel(4)
    assert list(builder.dataset()) == ["k1", "k2"]

    context = multiprocessing.get_context("spawn")
    queue = context.SimpleQueue()
    worker = context.Process(
        target=exec, args=("queue.put(float(dataset['k1'][0, 0]))", {"dataset": old, "queue": queue})
    )
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    assert queue.get() == 1


@on_directory
def test_records_that_were_never_pushed_are_neither_dropped_nor_served_after_a_rebuild(node, caplog):
    first, second = node(), node()
    first.publish(mels([1]))
    second.dataset().put_many(mels([1, 2]))
    with first.dataset().rebuild() as draft:
        draft.put_many(mels([1], version=1))
    dataset = second.dataset()
    assert list(dataset) == ["k1"]
    assert is_right("k1", dataset["k1"], 1)
    assert "never pushed" in caplog.text
    assert "push --overwrite" in second.cli("push", "d", status=1).stderr
    first.publish(mels([3]))
    assert "add --prune" in second.cli("push", "d", "--replace", status=1).stderr
    second.cli("push", "d", "--replace", "--prune")
    assert all(is_right(key, first.dataset()[key]) for key in ["k1", "k2"])


@on_directory
def test_a_node_stops_serving_its_copy_of_a_record_that_another_has_replaced(node):
    first, second = node(), node()
    first.publish(mels(range(3)), sources=["a"] * 3)
    for version, source in [(1, "b"), (2, "a")]:
        second.publish(mels([1], version), sources=[source])
        second.publish(mels([10 + version]))
        second.cli("gc", "--older-than", "0s")
        assert is_right("k1", first.dataset()["k1"], version)
    second.cli("flush", "d", "k2", "--everywhere")
    assert list(first.dataset()) == ["k0", "k1", "k11", "k12"]


def test_flush_is_local_unless_everywhere_and_gc_then_frees_the_room(node, store):
    first, second = node(), node()
    first.publish(mels(range(50)))
    second.publish(mels(range(50)))
    second.cli("flush", "d")
    assert len(second.dataset()) == 50
    assert "would drop" in second.cli("flush", "d", "--everywhere", "--dry-run").stdout
    second.cli("flush", "d", "--everywhere")
    assert len(first.dataset()) == 0
    assert second.json("ls") == []
    assert second.json("gc")["objects"] == 0
    count = len(store.names("data"))
    assert (
        second.json("gc", "--older-than", "0s", "--dry-run")["objects"] == count == len(store.names("data"))
    )
    second.cli("gc", "--older-than", "0s")
    assert store.names("data") == []
    assert second.json("gc")["objects"] == 0
    assert len(store.names("log")) == 2
    assert first.publish(mels([1])) == 1


@on_directory
def test_gc_counts_the_days_from_when_an_object_was_last_named(node, store):
    writer = node()
    writer.publish(mels(range(50)))
    month_ago = time.time() - 30 * 86400
    for name in [*store.names("data"), *store.names("log")]:
        os.utime(store.root / name, (month_ago, month_ago))
    running = node().dataset()
    writer.cli("flush", "d", "--everywhere")
    assert writer.json("gc")["objects"] == 0
    assert sum(is_right(key, value) for key, value in running.items()) == 50
    os.utime(store.root / store.names("log")[0], (month_ago, month_ago))
    assert writer.json("gc")["objects"] > 0


def test_what_workers_compute_is_published_after_they_are_gone(node):
    first, second = node(), node()
    script = """
        import os, phonocache
        phonocache.connect().dataset("d", {}).get_or_compute_many(["a", "b"], lambda keys: [1, 2], ["x", "y"])
        os._exit(0)
    """
    subprocess.run(first.command(script), env=first.environment, check=True, capture_output=True)
    wait_until(lambda: time.sleep(0.1) or len(second.dataset("d", {})) == 2)
    assert second.dataset("d", {}).get_or_compute_many(["a", "b"], pytest.fail, ["x", "y"]) == [1, 2]


@on_directory
def test_many_commits_keep_the_index_small_and_right(node, store):
    writer, model = node(), {}
    dataset, generator = writer.dataset(), random.Random(1)
    for turn in range(40):
        changed = {f"k{generator.randrange(60)}": turn for _ in range(5)}
        dataset.put_many(changed, [str(turn)] * len(changed))
        dataset.push()
        model |= changed
        if turn % 9 == 8:
            writer.cli("flush", "d", key := generator.choice(sorted(model)), "--everywhere")
            del model[key]
    reader = node()
    dataset = reader.dataset()
    assert dataset.get_many(model) == list(model.values())
    assert len(reader.fetched("*.index")) <= 16
    assert (len(dataset), dict(dataset)) == (len(model), model)


@on_directory
def test_a_value_that_is_put_after_its_key_was_dropped_everywhere_is_published(node):
    first, second = node(), node()
    first.publish(mels([1, 2]), sources=["a", "a"])
    dataset = second.dataset()
    first.cli("flush", "d", "k1", "--everywhere")
    dataset.put("k1", mel(1, 1), "a")
    assert dataset.push() == 1
    assert is_right("k1", first.dataset()["k1"], 1)


@on_directory
def test_a_node_that_has_compressed_its_records_still_follows_the_remote(node):
    first, second = node(), node()
    first.publish(mels([1, 2, 3]))
    first.cli("compress", "d")
    second.dataset().put_many(mels([1], version=1))
    second.cli("push", "d", "--overwrite")
    assert is_right("k1", first.dataset()["k1"], 1)
    second.cli("flush", "d", "k2", "--everywhere")
    assert list(first.dataset()) == ["k1", "k3"]


@on_directory
def test_of_two_pushes_of_different_values_at_once_one_fails(node):
    nodes = [node(), node()]
    for version, each in enumerate(nodes):
        each.dataset().put_many(mels(range(300), version))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pushes = list(pool.map(lambda each: each.cli("push", "d", status=None), nodes))
    assert sorted(push.returncode for push in pushes) == [0, 1]


@on_directory
def test_a_remote_that_vanishes_is_not_taken_for_an_empty_one_nor_for_a_rebuild(node, store, caplog):
    first, second, reader = node(), node(), node()
    first.publish(mels(range(10)))
    second.publish(mels(range(10, 20)))
    for each in (first, reader):
        each.cli("pull", "d")
    shutil.rmtree(store.root)
    for each in (first, reader):
        assert sum(is_right(key, value) for key, value in each.dataset().items()) == 20
    assert "may not be mounted" in caplog.text
    with pytest.raises(phonocache.UnavailableError):
        reader.dataset().get("other")
    assert second.json("push", "d")["records"] == first.json("push", "d")["records"] == 10
    assert len(node().dataset()) == 20


@on_directory
@pytest.mark.parametrize("is_published", [True, False])
def test_a_job_keeps_its_version_through_a_rebuild_by_a_job_with_other_fetched_files(
    node, scratch, is_published
):
    """As another user's, on the system's daemon."""
    worker = node()
    worker.dataset().put_many(mels([1, 2]))
    if is_published:
        worker.dataset().push()
    job = worker.dataset()
    assert is_right("k1", job["k1"])
    (worker.daemon.directory / "phonocache.fetched").rename(scratch / "of the job")
    worker.dataset().push()
    with worker.dataset().rebuild() as draft:
        draft.put_many(mels([1], version=1))
    assert list(map(is_right, ["k1", "k2"], job.get_many(["k1", "k2"]))) == [True, True]


@on_directory
@pytest.mark.parametrize("first_key", ["k1", "absent", None])
def test_a_job_without_direct_reads_neither_reads_nor_fills_another_users_rebuild(node, scratch, first_key):
    worker = node()
    worker.publish(mels([1, 2]))
    job = worker.connect(direct=False).dataset("d")
    job.get(first_key) if first_key else len(job)
    (worker.daemon.directory / "phonocache.fetched").rename(scratch / "of the job")
    with worker.dataset().rebuild() as draft:
        draft.put_many(mels([1], version=1))
    assert is_right("k3", job.get_or_compute("k3", lambda: mel(3)))
    with pytest.raises(phonocache.BusyError):
        job["k4"] = mel(4)
    assert is_right("k1", job["k1"])
    assert list(worker.dataset()) == ["k1"]
