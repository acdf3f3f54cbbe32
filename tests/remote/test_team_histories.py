"""PHONOCACHE_TEST_HISTORIES=0-10000 runs those seeds in place of the first few."""

import os

import pytest

pytest.register_assert_rewrite("remote.team_histories")
from remote.team_histories import History  # noqa: E402

FIRST, END = map(int, os.environ.get("PHONOCACHE_TEST_HISTORIES", "0-40").split("-"))


@pytest.mark.parametrize("first", range(FIRST, END, 20))
def test_no_acknowledged_put_is_lost_and_no_outdated_value_is_read(start_daemon, scratch, first):
    daemons = [start_daemon() for _ in range(3)]
    for seed in range(first, min(first + 20, END)):
        History(seed, daemons, scratch).run()
