"""Fail the first sync or rename of a workload, then the second, and so on until none is left to fail."""

import contextlib
import itertools
import os

import pytest

import phonocache
from support.programs import TOOLS, Daemon


def rebuild(dataset):
    with dataset.rebuild() as fresh:
        fresh.put_many({"c": 3, "d": 4})


# Each step, and the records after it.
STEPS = [
    (lambda d: d.put("a", 1), {"a": 1}),
    (lambda d: d.put_many({"a": 2, "b": 2}), {"a": 2, "b": 2}),
    (rebuild, {"c": 3, "d": 4}),
    (lambda d: d.__delitem__("c"), {"d": 4}),
    (lambda d: d.clear(), {}),
]


def work(dataset):
    """The records after the last step that was acknowledged, and after the one that was not."""
    before = {}
    for step, after in STEPS:
        try:
            step(dataset)
        except phonocache.CacheError:
            return before, after
        before = after
    return before, before


@pytest.mark.slow
@pytest.mark.parametrize("how", [{}, {"FAIL_BY_DYING": "1"}], ids=["error", "crash"])
def test_each_step_is_whole_or_absent_whichever_sync_fails(scratch, how):
    for n in itertools.count(1):
        daemon, mark = Daemon(scratch / f"cache{n}").start(), scratch / f"failed{n}"
        daemon.stop()
        faults = {
            "LD_PRELOAD": str(TOOLS / "libfailing_sync.so"),
            "FAIL_AT": str(n + 1),
            "FAILED_MARK": str(mark),
            **how,
        }
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(daemon.kill)
            # Start-up has one sync of its own.
            allowed = work(
                phonocache.connect(daemon.start(env={**os.environ, **faults}).socket, timeout=0.3).dataset(
                    "d", {}
                )
            )
            daemon.kill()
            cache = phonocache.connect(daemon.start().socket)
            assert dict(cache.dataset("d", {})) in allowed, n
            assert not any(entry["damaged_at"] for entry in cache.status()["datasets"]), n
        # On a busy machine a step may time out before the fault's turn has come.
        if not mark.exists() and allowed[0] is allowed[1]:
            break
    assert n > 20
