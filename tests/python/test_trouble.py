"""Trouble in the cache never stops training."""

import os
import pickle
import resource
import signal
import threading
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import phonocache
from support.programs import has_exited, wait_until
from support.workloads import Raising, Troubled, expected_item

ERRORS = [getattr(phonocache, name) for name in phonocache.__all__ if name.endswith("Error")]


def wait_until_it_stores(dataset):
    wait_until(lambda: dataset.get_or_compute("later", lambda: 1) and "later" in dataset)


def test_a_dead_daemon_warns_once_and_is_used_again_when_it_returns(daemon, caplog):
    daemon.kill()
    dataset = phonocache.connect(daemon.socket).dataset("d")
    assert [dataset.get_or_compute(str(i), lambda i=i: [i]) for i in range(50)] == [[i] for i in range(50)]
    with pytest.raises(phonocache.InvalidValueError):
        dataset.get_or_compute("k", lambda: float("nan"))
    (warning,) = caplog.messages
    assert str(daemon.socket) in warning
    daemon.start()
    wait_until_it_stores(dataset)


def test_a_frozen_daemon_costs_one_timeout_and_its_late_reply_is_never_used(daemon, caplog):
    dataset = phonocache.connect(daemon.socket, timeout=1).dataset("d")
    dataset.put_many({"a": "A", "b": "B"})
    wait_until(lambda: dataset["a"] and dataset.cache.status()["datasets"][0]["direct_hits"])
    through_socket = phonocache.connect(daemon.socket, timeout=1, direct=False).dataset("d")
    assert dataset.get_or_compute("b", str) == "B"
    daemon.process.send_signal(signal.SIGSTOP)
    with pytest.raises(phonocache.UnavailableError, match="no answer within 1 s"):
        through_socket["a"]
    # A timeout for each of these would outlast the test's own.
    assert [dataset.get_or_compute(str(i), lambda i=i: i) for i in range(2000)] == list(range(2000))
    assert dataset.get_or_compute("a", str) == "A"
    assert len(caplog.messages) == 1
    daemon.process.send_signal(signal.SIGCONT)
    assert through_socket["b"] == "B"
    wait_until_it_stores(dataset)


def test_a_full_daemon_warns_once(start_daemon, caplog):
    daemon = start_daemon()
    dataset = phonocache.connect(daemon.socket).dataset("d")
    dataset["small"] = 1
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (daemon.data_file().stat().st_size, -1))
    for i in range(30):
        assert dataset.get_or_compute(str(i), lambda i=i: np.full(50_000, i))[0] == i
        assert len(dataset) == 1
    assert len(caplog.messages) == 1
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    wait_until_it_stores(dataset)


def test_get_or_compute_restarts_a_private_daemon(private_directory):
    dataset = phonocache.open(private_directory).dataset("d")
    pid = dataset.cache.status()["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_exited(pid))
    dataset.get_or_compute("k", lambda: 1)
    assert phonocache.connect(dataset.cache.socket, timeout=1).dataset("d")["k"] == 1


def test_a_plain_read_rides_out_a_restart(daemon, cache):
    dataset = cache.dataset("d")
    dataset["k"] = 1
    daemon.kill()
    restart = threading.Thread(target=lambda: time.sleep(0.3) or daemon.start())
    restart.start()
    assert dataset["k"] == 1
    restart.join()


def test_a_handle_without_the_config_reads_but_does_not_store(cache, caplog):
    cache.dataset("d", {"a": 1})["old"] = 1
    by_name = phonocache.connect(cache.socket, direct=False).dataset("d")
    assert (by_name.get_or_compute("old", lambda: 2), caplog.messages) == (1, [])
    assert [by_name.get_or_compute(key, lambda: 2) for key in "ab"] == [2, 2]
    assert (list(by_name), len(caplog.messages)) == (["old"], 1)


@pytest.mark.parametrize(
    ("method", "persistent"),
    [("fork", False), ("fork", True), ("spawn", True), pytest.param("spawn", False, marks=pytest.mark.long)],
)
def test_a_dataloader_finishes_its_epochs_through_each_trouble(daemon, tally, method, persistent):
    cached = phonocache.connect(daemon.socket, timeout=1).dataset("d", {})
    data = Troubled(cached, tally)
    options = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": persistent}
    loader = DataLoader(data, batch_size=None, **options)

    def epoch(trouble, at=5):
        seen = 0
        for index, item in enumerate(loader):
            assert torch.equal(item, torch.from_numpy(expected_item(index)))
            seen += 1
            if index == at:
                trouble()
        assert seen == len(data)

    def kill_the_holder():
        wait_until(lambda: daemon.dataset("d")["lease_waits"])
        os.kill(holder, signal.SIGKILL)

    if not (holder := os.fork()):
        cached.get_or_compute("8", lambda: tally.add("held") or time.sleep(300))
        os._exit(0)
    wait_until(lambda: tally.events)
    epoch(kill_the_holder)
    os.waitpid(holder, 0)
    assert len(cached) == len(data)

    epoch(daemon.kill)
    daemon.start()
    cached.clear()
    epoch(lambda: daemon.process.send_signal(signal.SIGSTOP))
    daemon.process.send_signal(signal.SIGCONT)
    epoch(cached.clear)

    wait_until(lambda: epoch(None, at=None) or len(cached) == len(data))
    computed = len(tally.events)
    epoch(None, at=None)
    assert len(tally.events) == computed


def test_every_error_in_a_worker_reaches_the_main_process_whole():
    message = 'dataset "d", key "k\\n": it\'s a "long" story'
    batches = iter(DataLoader(Raising([error(message) for error in ERRORS]), num_workers=1))
    assert len(ERRORS) == 10
    for error in ERRORS:
        with pytest.raises(error) as raised:
            next(batches)
        assert type(raised.value) is error
        assert f"phonocache.{error.__name__}: {message}\n" in str(raised.value)
        copy = pickle.loads(pickle.dumps(error(message)))
        assert (type(copy), str(copy)) == (error, message)
    assert list(batches) == []
