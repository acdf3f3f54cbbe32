"""Whatever has happened, each way in gives what the function gives without a cache, and a loader one
finished build's current values or an error.

PHONOCACHE_TEST_HISTORIES=0-10000 runs those seeds in place of the first few.
"""

import os

import pytest

pytest.register_assert_rewrite("staleness.histories", "staleness.build_histories")
from staleness import build_histories, histories  # noqa: E402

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


@pytest.mark.parametrize("seed", range(FIRST // 50, END // 50))
def test_random_builds_give_a_loader_one_current_build_or_an_error(studio, seed):
    history = build_histories.BuildHistory(f"{seed} {studio.front} {bool(studio.remote)}", studio)
    try:
        history.run(16)
    except Exception as error:
        raise AssertionError("\n".join(history.steps)) from error
