"""The daemon's records lie over one version of the remote, and it knows which of them are unpublished."""

import concurrent.futures
import multiprocessing
import os
import pickle
import shutil
import subprocess
import threading

import numpy as np
import pytest

import phonocache
from support import wire
from support.programs import PROGRAMS, flip_bit, wait_until
from support.team import ALICE, BOB, HAS_USERS, acting_as, is_right, mel, mels

on_directory = pytest.mark.parametrize("store", ["directory"], indirect=True)
on_s3 = pytest.mark.parametrize("store", ["s3"], indirect=True)
needs_root = pytest.mark.skipif(not HAS_USERS, reason="needs other users")


def rebuild(node, records):
    with node.dataset().rebuild() as draft:
        draft.put_many(records)


@pytest.mark.parametrize("change", ["overwrite", "flush"])
def test_a_put_that_restores_an_outdated_value_stays(node, change):
    first, second = node(), node()
    first.publish({"k": 1, "other": 0})
    job = first.dataset()
    if change == "flush":
        second.cli("flush", "d", "k", "--everywhere")
    else:
        second.dataset()["k"] = 2
        second.dataset().push(overwrite=True)
    job["k"] = 1
    assert first.dataset()["k"] == 1
    assert first.dataset().push(overwrite=True) == 1
    assert second.dataset()["k"] == 1


def test_no_put_vanishes_while_another_process_catches_up(node, monkeypatch):
    monkeypatch.delenv("PHONOCACHE_SHARD_SIZE")
    first, second, keys = node(), node(), [f"k{n}" for n in range(20_000)]
    first.publish(dict.fromkeys(keys, 0), sources=["a"] * len(keys))
    job = first.dataset()
    second.publish(dict.fromkeys(keys, 1), sources=["b"] * len(keys))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        catching_up = pool.submit(first.cli, "get", "d", "k1")
        for key in keys[::100]:
            job.put(key, 2, "a")
    assert catching_up.result().stdout == "1\n"
    assert first.dataset().get_many(keys) == [2, *[1] * 99] * 200


@on_s3
@pytest.mark.parametrize("prune", [False, True])
def test_a_replacement_drops_no_key_that_is_pushed_during_its_upload(node, proxy, prune):
    first, second, has_begun = node(), node(), threading.Lock()
    first.publish(mels(range(10)))
    proxy.fault = lambda method, path: (
        (
            method == "PUT"
            and "/data/" in path
            and has_begun.acquire(False)
            and second.publish(mels([99]))
            and None
        )
        or None
    )
    with pytest.raises(phonocache.BusyError, match="another node has published"):
        first.dataset().push(replace=True, prune=prune)
    assert is_right("k99", first.dataset()["k99"])


@on_directory
def test_a_replacement_that_races_with_pushes_drops_none_of_their_keys(node, store):
    first, second = node(), node()
    first.publish(mels(range(3000)))
    pushed, words = [], [PROGRAMS / "phonocache", "push", "d", "--replace"]
    (data,) = store.root.glob("data/*")
    count = len(os.listdir(data))
    with subprocess.Popen(words, env=first.environment, stderr=subprocess.DEVNULL) as replacing:
        wait_until(lambda: len(os.listdir(data)) > count)
        while replacing.poll() is None or not pushed:
            second.dataset()[key := f"new{len(pushed)}"] = 1
            try:
                second.dataset().push()
            except phonocache.BusyError:
                break
            pushed.append(key)
    assert first.dataset().missing(pushed) == []


@needs_root
@on_directory
@pytest.mark.parametrize(
    "words",
    [("flush", "d", "--everywhere"), ("flush", "d", "k1", "--everywhere"), ("push", "d", "--replace")],
)
def test_another_users_refused_command_has_changed_nothing(node, store, scratch, words):
    shared = node()
    store.root.mkdir()
    store.root.chmod(0o777)
    with acting_as(ALICE, scratch):
        shared.publish(mels([1, 2]))
    log = store.names("log")
    with acting_as(BOB, scratch):
        assert f"belongs to uid {ALICE}" in shared.cli(*words, status=1).stderr
    assert store.names("log") == log


@needs_root
@on_directory
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_other_users_build_on_after_a_rebuild(node, store, scratch, is_elsewhere):
    shared = node()
    owners = node() if is_elsewhere else shared
    store.root.mkdir()
    store.root.chmod(0o777)

    def build(user, on, count):
        (scratch / "m.csv").write_text("".join(f"k{n}|{n}\n" for n in range(count)))
        with acting_as(user, scratch):
            return on.json(
                "build", "d", "m.csv", "--columns", "key,text", "--exec", "cat", "--shared", cwd=scratch
            )["computed"]

    assert [build(ALICE, shared, 2), build(BOB, shared, 3), build(ALICE, owners, 3)] == [2, 1, 0]
    with acting_as(ALICE, scratch):
        owners.cli("rebuild", "d", cwd=scratch)
    assert build(BOB, shared, 4) == 1
    assert len(node().dataset()) == 4


@needs_root
@on_directory
def test_a_user_who_may_only_read_gets_unpublished_records_and_no_outdated_ones(node, store, scratch):
    shared, other = node(), node()
    store.root.mkdir()
    store.root.chmod(0o777)
    with acting_as(ALICE, scratch):
        shared.connect(remote="").dataset("d").put_many({"own": 1, "k": 1})
        other.publish({"theirs": 1})
    with acting_as(BOB, scratch):
        assert dict(shared.dataset()) == {"own": 1, "k": 1, "theirs": 1}
    with acting_as(ALICE, scratch):
        shared.dataset().push()
        other.publish({"k": 2}, sources=["new"])
    with acting_as(BOB, scratch):
        assert shared.dataset()["k"] == 2


@pytest.mark.parametrize("is_salvaged", [False, True])
def test_a_damaged_put_is_not_answered_with_the_remotes_older_value(node, is_salvaged):
    worker = node()
    worker.publish({"k": b"old value", "published": b"sound in the remote"})
    worker.dataset()["k"] = b"new value"
    worker.daemon.stop()
    for needle in (b"new value", b"sound in the remote"):
        flip_bit(worker.daemon.data_file(), needle)
    if is_salvaged:
        (worker.daemon.data_file().parent / "suspect").touch()
    worker.daemon.start()
    dataset = worker.dataset()
    assert dataset["published"] == b"sound in the remote"
    with pytest.raises(phonocache.CorruptError):
        dataset["k"]
    worker.cli("flush", "d", "k")
    assert dataset["k"] == b"old value"


def test_a_copy_of_the_records_keeps_their_marks(node, scratch):
    first, second, long_key = node(), node(), "語" * 300
    first.publish({"published": 1, long_key: 1})
    first.dataset().put_many({long_key: 2, **dict.fromkeys(map(str, range(5000)), 2)})
    os.link(first.daemon.data_file(), scratch / "linked")
    first.dataset()["last"] = 2
    second.publish({"published": 3, long_key: 3, "4999": 3}, sources=["b"] * 3)
    assert first.dataset().get_many(["published", long_key, "4999"]) == [3, 2, 2]
    assert first.dataset().push() == 5002


@pytest.mark.parametrize("change", ["rebuild", "overwrite"])
def test_records_from_a_backup_are_brought_up_to_date(node, scratch, change):
    worker = node()
    worker.publish(mels([1]))
    data = worker.daemon.directory / "phonocache.data"
    worker.daemon.stop()
    shutil.copytree(data, scratch / "backup")
    worker.daemon.start()
    if change == "rebuild":
        rebuild(worker, mels([1], version=1))
    else:
        worker.publish(mels([1], version=1), sources=["b"])
    job = worker.dataset()
    worker.daemon.stop()
    shutil.rmtree(data)
    shutil.copytree(scratch / "backup", data)
    worker.daemon.start()
    assert is_right("k1", job["k1"], 1)
    assert is_right("k1", worker.dataset()["k1"], 1)


def first_number(dataset):
    return float(dataset["k1"][0, 0])


def test_a_pool_keeps_to_its_jobs_version_and_a_pickle_does_not(node):
    builder = node()
    builder.publish(mels([1]))
    dataset = node().dataset()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(first_number, [dataset]) == 1
        rebuild(builder, mels([1], version=1))
        assert pool.apply(first_number, [dataset]) == 1
    assert first_number(pickle.loads(pickle.dumps(dataset))) == 1.25


def test_a_forked_worker_has_the_records_that_were_replaced_before_it_began(node):
    first, second = node(), node()
    first.publish(mels([1]))
    dataset = first.dataset()
    assert [first_number(dataset) for _ in range(3)] == [1] * 3
    second.publish(mels([1], version=1), sources=["b"])
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int(4 * first_number(dataset)))
    )
    worker.start()
    worker.join()
    assert worker.exitcode == 5


def test_a_first_rebuild_is_published(node):
    rebuild(node(), mels([1]))
    assert list(node().dataset()) == ["k1"]


def test_a_job_stores_nothing_in_a_version_that_was_flushed_everywhere(node):
    worker = node()
    worker.publish(mels([1]))
    job = worker.dataset()
    worker.cli("flush", "d", "--everywhere")
    with pytest.raises(phonocache.BusyError):
        job["k2"] = mel(2)
    assert worker.publish(mels([3])) == 1


def test_published_puts_do_not_keep_a_node_from_the_next_version(node):
    first, second = node(), node()
    first.publish(mels([1]))
    first.dataset().get_or_compute("k2", lambda: mel(2))
    rebuild(second, mels([1], version=1))
    assert first.publish(mels([3], version=1)) == 1
    assert sorted(first.dataset()) == ["k1", "k3"]


def test_the_shards_of_a_replaced_version_leave_the_node(node):
    writer, reader = node(), node("--max-size", "2M")
    writer.publish(mels(range(600)))
    reader.cli("pull", "d")
    old = set(reader.fetched())
    rebuild(writer, mels(range(600), version=1))
    assert reader.json("pull", "d")["records"] == 600
    assert old
    assert not old & set(reader.fetched())


@on_s3
def test_gc_frees_a_remote_that_is_full(node, store, proxy):
    writer = node()
    writer.publish(mels(range(50)))
    rebuild(writer, mels([1]))
    writer.publish(mels([2]))
    proxy.fault = lambda method, _: 507 if method == "PUT" else None
    assert writer.json("gc", "--older-than", "0s")["bytes"] > 100_000
    assert len(node().dataset()) == 2


@needs_root
@on_directory
def test_gc_frees_a_directory_that_is_full(node, store):
    script = """
        import os, subprocess, numpy, phonocache
        dataset = phonocache.connect().dataset("d")
        dataset["big"] = numpy.ones(100_000)
        dataset.push()
        with dataset.rebuild() as draft:
            draft["a"] = 1
        dataset["b"] = 2
        dataset.push()
        os.system("cat /dev/zero > $PHONOCACHE_REMOTE/filler 2>/dev/null")
    """
    writer = node()
    store.root.mkdir()
    mounted = 'mount -t tmpfs -o size=2M none "$PHONOCACHE_REMOTE" && "$@" && "$0" gc --older-than 0s'
    words = ["unshare", "--mount", "sh", "-c", mounted, PROGRAMS / "phonocache", *writer.command(script)]
    assert "deleted 3 objects" in subprocess.check_output(words, env=writer.environment, text=True)


def test_del_pop_and_clear_say_why_the_remotes_keys_stay(node, caplog):
    node().publish(mels([1, 2]))
    dataset = node().dataset()
    for drop in (dataset.__delitem__, dataset.pop):
        with pytest.raises(KeyError, match=r"only the remote has it.*--everywhere"):
            drop("k1")
    with pytest.raises(KeyError, match="no such record"):
        del dataset["k3"]
    dataset.clear()
    assert "reads will still find the remote's 2" in caplog.text


def test_a_remote_says_that_it_does_not_exist_and_that_it_was_created(node):
    worker = node()
    for words in (["ls"], ["gc"], ["get", "d", "k"]):
        assert "does not exist yet" in worker.cli(*words, status=None).stderr
    worker.connect(remote="").dataset("d")["k"] = np.ones(1)
    assert "created the remote" in worker.cli("push", "d").stderr
    worker.connect(remote="").dataset("e")["k"] = np.ones(1)
    assert "the remote" not in worker.cli("push", "e").stderr + worker.cli("ls").stderr


def test_a_rebuild_drops_no_put_that_was_made_on_its_new_version(daemon):
    variant = wire.Variant("d")
    with wire.Connection(daemon.socket) as rebuilder, wire.Connection(daemon.socket) as other:
        other.put(variant, variant.int32_record("k", [1]), recomputable=True)
        draft = rebuilder.call(wire.DRAFT, resume="r", **variant.address)["generation"]
        rebuilder.put(variant, variant.int32_record("k", [2]), generation=draft, recomputable=True)
        other.call(wire.REBASE, has_remote=True, new_base=7, new_seen=2, discard=True, **variant.address)
        other.put(variant, variant.int32_record("k", [3]), has_remote=True, base=7, seen=2)
        assert "error" not in rebuilder.call(
            wire.SWAP, generation=draft, new_base=7, new_seen=2, **variant.address
        )
        assert other.get(variant, "k") == variant.int32_record("k", [3])
        assert other.call(wire.DRAFT, resume="r", **variant.address)["generation"] != draft


def test_a_job_that_keeps_a_replaced_version_keeps_its_own_puts(node):
    worker, other = node(), node()
    worker.publish({"k": "old", "j": 1})
    dataset = worker.dataset()
    dataset.put_many({"k": "new", "fresh": 1})
    other.dataset()["j"] = 2
    other.dataset().push(overwrite=True)
    rebuild(other, {"k": "rebuilt"})
    assert dict(dataset) == {"k": "new", "fresh": 1, "j": 2}


@on_s3
def test_a_remote_that_refuses_is_not_taken_for_a_conflict(node, proxy):
    worker, other = node(), node()
    worker.publish({"k": "old", "j": 1})
    worker.dataset()["k"] = "mine"
    other.dataset()["j"] = 2
    other.dataset().push(overwrite=True)
    proxy.fault = lambda _, path: 403 if "/data/" in path else None
    assert worker.dataset()["k"] == "mine"


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_push_to_another_remote_does_not_count_for_this_one(node, scratch, is_rebuilt):
    first = node()
    first.publish({"a": 1})
    if is_rebuilt:
        rebuild(first, {"a": 1})
    worker = node()
    worker.dataset().put_many({"a": 2, "b": 2})
    worker.cli("--remote", scratch / "mistyped", "push", "d")
    assert '"a"' in worker.cli("push", "d", status=1).stderr
    assert [dict(each.dataset()) for each in (worker, node())] == [{"a": 2, "b": 2}, {"a": 1, "b": 2}]


def test_a_read_from_another_remote_drops_nothing(node, scratch):
    worker, other = node(), node()
    worker.connect(remote=scratch / "elsewhere").dataset("d").put_many({"mine": 1})
    worker.cli("--remote", scratch / "elsewhere", "push", "d")
    other.publish({"a": 1})
    rebuild(other, {"a": 2})
    assert dict(worker.dataset()) == {"a": 2}
    assert dict(worker.connect(remote="").dataset("d")) == {"mine": 1}
    assert worker.dataset().push(overwrite=True) == 1
    assert dict(other.dataset()) == {"a": 2, "mine": 1}


def test_what_is_pushed_to_a_second_remote_counts_as_published_there(node, scratch):
    worker, other = node(), node()
    worker.connect(remote=scratch / "elsewhere").dataset("d")["a"] = 1
    worker.cli("--remote", scratch / "elsewhere", "push", "d")
    assert worker.dataset().push() == 1
    rebuild(other, {"b": 2})
    assert (dict(worker.dataset()), len(worker.connect(remote="").dataset("d"))) == ({"b": 2}, 0)


def test_overwrite_publishes_just_the_unpushed_puts_of_an_older_version(node):
    worker, other = node(), node()
    worker.publish({"a": 1, "b": 1})
    worker.dataset()["mine"] = 1
    assert '"d" has 1 put' in worker.cli("push").stderr
    rebuild(other, {"a": 2})
    assert "push --overwrite" in worker.cli("push", "d", status=1).stderr
    worker.cli("push", "d", "--overwrite")
    worker.dataset()["later"] = 1
    assert [dict(each.dataset()) for each in (other, worker)] == [
        {"a": 2, "mine": 1},
        {"a": 2, "mine": 1, "later": 1},
    ]
