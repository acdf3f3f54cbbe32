"""Each value is computed once, whatever becomes of whoever computes it."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent import futures

import numpy as np
import pytest

import phonocache
from support.programs import flip_bit, wait_until

FORK = multiprocessing.get_context("fork")


def never(*_):
    raise AssertionError("this should have been a hit")


def fork(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def lease_waits(daemon):
    return daemon.dataset("d")["lease_waits"]


@pytest.fixture
def dataset(cache):
    dataset = cache.dataset("d", {})
    dataset["listed"] = 1
    return dataset


@pytest.fixture
def threads():
    with futures.ThreadPoolExecutor(8) as pool:
        yield pool


class Holder:
    """A thread that has the lease on "k", and computes until it is told how to end."""

    def __init__(self, threads, dataset):
        self.started, self.released = threading.Event(), threading.Event()
        self.future = threads.submit(dataset.get_or_compute, "k", self.compute)
        assert self.started.wait(60)

    def compute(self):
        self.started.set()
        assert self.released.wait(60)
        return self.ending()

    def end(self, ending):
        self.ending = ending
        self.released.set()
        return self.future


@pytest.mark.parametrize("batch", [1, pytest.param(32, id="batched")])
@pytest.mark.parametrize("count", [500, pytest.param(12_500, marks=pytest.mark.slow)])
def test_eight_workers_in_the_same_order_compute_each_key_once(daemon, cache, tally, count, batch):
    dataset = cache.dataset("d", {})

    def compute(key):
        tally.add(key)
        return np.full(100, int(key))

    def walk():
        for start in range(0, count, batch):
            keys = [str(i) for i in range(start, min(start + batch, count))]
            if batch == 1:
                values = [dataset.get_or_compute(keys[0], lambda: compute(keys[0]), source="s")]  # noqa: B023
            else:
                values = dataset.get_or_compute_many(keys, lambda keys: map(compute, keys), ["s"] * len(keys))
            assert [str(value[-1]) for value in values] == keys
        os._exit(0)

    for _ in range(2):
        for worker in [fork(walk) for _ in range(8)]:
            worker.join()
            assert worker.exitcode == 0
        assert sorted(map(int, tally.events)) == list(range(count))
        assert daemon.restart().dataset("d")["records"] == count


def test_a_process_sees_its_own_result_at_once(either_path):
    dataset = either_path.dataset("d")
    for i in range(1, 100):
        assert dataset.get_or_compute("k", lambda i=i: i, source=str(i)) == dataset["k"] == dataset["k"] == i
        dataset.get_or_compute(f"new{i}", lambda: 1)
        assert (len(dataset) if i % 2 else len(list(dataset))) == i + 1


def test_a_slow_holder_is_waited_for_past_the_timeout(daemon, dataset, threads):
    holder = Holder(threads, dataset)
    impatient = phonocache.connect(daemon.socket, timeout=2).dataset("d", {})
    waiter = threads.submit(impatient.get_or_compute, "k", never)
    wait_until(lambda: lease_waits(daemon) == 1)
    with pytest.raises(futures.TimeoutError):
        waiter.exception(3)
    assert holder.end(lambda: 7).result() == waiter.result() == 7
    counters = daemon.dataset("d")
    assert (counters["lease_waits"], counters["computed"], counters["hits"], counters["misses"]) == (
        1,
        1,
        1,
        1,
    )
    assert counters["seconds_saved"] >= 3


@pytest.mark.parametrize(
    ("ending", "error"), [(lambda: 1 / 0, ZeroDivisionError), (list, phonocache.InvalidValueError)]
)
def test_a_holder_that_fails_hands_the_lease_to_one_waiter(daemon, dataset, threads, tally, ending, error):
    holder = Holder(threads, dataset)
    waiters = [threads.submit(dataset.get_or_compute, "k", lambda: tally.add() or 2) for _ in range(3)]
    wait_until(lambda: lease_waits(daemon) == 3)
    assert isinstance(holder.end(ending).exception(), error)
    assert ([waiter.result(60) for waiter in waiters], tally.events) == ([2, 2, 2], ["x"])


def test_a_killed_holder_frees_its_waiters_though_its_child_lives(dataset, tally):
    def compute():
        if not (child := os.fork()):
            time.sleep(300)
            os._exit(0)
        tally.add(child)
        time.sleep(300)

    holder = fork(dataset.get_or_compute, "k", compute)
    (child,) = wait_until(lambda: tally.events)
    try:
        holder.kill()
        assert dataset.get_or_compute("k", lambda: 2) == 2
        assert os.path.exists(f"/proc/{child}")
    finally:
        os.kill(int(child), signal.SIGKILL)


def test_a_hung_holder_is_passed_over_at_the_lease_timeout(cache, dataset, threads):
    holder = Holder(threads, dataset)
    assert cache.dataset("d", {}, lease_timeout=0.2).get_or_compute("k", lambda: 2) == 2
    assert (holder.end(lambda: 1).result(), dataset["k"]) == (1, 2)


@pytest.mark.parametrize(
    ("interfere", "left"),
    [(lambda d: d.put("k", 2), 2), (lambda d: d.put("other", 2), 1), (lambda d: d.clear(), None)],
    ids=["put", "put of another key", "flush"],
)
def test_a_write_voids_the_lease(dataset, threads, interfere, left):
    holder = Holder(threads, dataset)
    interfere(dataset)
    assert (holder.end(lambda: 1).result(), dataset.get("k")) == (1, left)


def test_a_delete_voids_the_lease(daemon, dataset, threads):
    holder = Holder(threads, dataset)
    daemon.cli("flush", "d", "k")
    assert (holder.end(lambda: 1).result(), dataset.get("k")) == (1, None)


def test_a_newer_source_neither_waits_nor_is_overwritten(dataset, threads):
    holder = Holder(threads, dataset)
    assert dataset.get_or_compute("k", lambda: 2, source="edited") == 2
    assert (holder.end(lambda: 1).result(), dataset["k"]) == (1, 2)


def test_nested_calls_cannot_deadlock(dataset, threads):
    assert dataset.get_or_compute("same", lambda: dataset.get_or_compute("same", lambda: 1)) == 1
    both_hold = threading.Barrier(2)

    def cross(first, second):
        def compute():
            both_hold.wait(60)
            return dataset.get_or_compute(second, lambda: 1)

        return dataset.get_or_compute(first, compute)

    assert [call.result(60) for call in [threads.submit(cross, *"ab"), threads.submit(cross, *"ba")]] == [
        1,
        1,
    ]


def test_a_batch_stores_its_own_keys_before_it_waits(dataset, threads):
    holder = Holder(threads, dataset)
    batch = threads.submit(dataset.get_or_compute_many, ["k", "a", "listed", "b", "a"], lambda keys: keys)
    wait_until(lambda: dataset.get("b"))
    holder.end(lambda: 7)
    assert batch.result(60) == [7, "a", 1, "b", "a"]


@pytest.mark.parametrize("values", [[1], [1, 2, 3]])
@pytest.mark.parametrize("kind", [list, iter])
def test_a_batch_of_the_wrong_length_stores_nothing(dataset, values, kind):
    with pytest.raises(phonocache.InvalidValueError, match=f"{len(values)} values for the 2 keys"):
        dataset.get_or_compute_many(["a", "b"], lambda keys: kind(values))
    assert list(dataset) == ["listed"]


def test_waiting_yields_to_ctrl_c(daemon, dataset, threads):
    holder = Holder(threads, dataset)
    threads.submit(lambda: wait_until(lambda: lease_waits(daemon)) and os.kill(os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        dataset.get_or_compute("k", never)
    signal.signal(signal.SIGINT, previous)
    holder.end(lambda: 7)
    assert dataset.get_or_compute("k", never) == 7


def test_stale_and_corrupt_records_are_replaced_and_counted(daemon, cache):
    dataset = cache.dataset("d")
    dataset.put_many({"a": b"first value", "b": b"some payload"}, ["text", "text"])
    flip_bit(daemon.data_file(), b"some payload")
    assert dataset.get_or_compute_many(["a", "b"], lambda keys: keys, ["edited", "text"]) == ["a", "b"]
    assert (dataset["a"], dataset["b"]) == ("a", "b")
    assert (daemon.dataset("d")["stale"], daemon.dataset("d")["corrupt"]) == (1, 1)


def test_a_failed_computation_creates_no_dataset(cache):
    with pytest.raises(ZeroDivisionError):
        cache.dataset("d", {}).get_or_compute("k", lambda: 1 / 0)
    assert cache.status()["datasets"] == []
