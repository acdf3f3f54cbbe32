"""Whatever has happened, each way in gives what the function gives without a cache.

PHONOCACHE_TEST_HISTORIES=0-10000 runs those seeds in place of the first few.
"""

import os

import pytest

pytest.register_assert_rewrite("staleness.histories")
from staleness import histories  # noqa: E402

FIRST, END = map(int, os.environ.get("PHONOCACHE_TEST_HISTORIES", "0-100").split("-"))


@pytest.fixture
def nodes(start_daemon):
    return [start_daemon(), start_daemon()]


@pytest.mark.parametrize("first", range(FIRST, END, 25))
def test_random_histories_give_the_uncached_values(nodes, scratch, first):
    histories.check_histories(range(first, min(first + 25, END)), nodes, scratch, histories.WAYS)


@pytest.mark.parametrize("way", [histories.cache_build, histories.batched_build, histories.command])
def test_so_do_those_of_the_ways_that_are_seldom_drawn(nodes, scratch, way):
    histories.check_histories(range(2), nodes, scratch, {way: 1, histories.memoize: 0.01})
