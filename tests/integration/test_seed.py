"""`run --seed` gives a job its packs' values, whatever has happened to the cache since they were loaded."""

import pytest


@pytest.fixture
def seed(daemon, cache, scratch):
    """Makes the packs 1 and 2. Gives a function that seeds with some, and tells whether it loaded any."""
    dataset = cache.dataset("d", {})
    for number in (1, 2):
        dataset.update({"both": number, f"only {number}": number})
        daemon.cli("export", "d", scratch / f"{number}.pack")
        dataset.clear()
    return lambda *numbers: bool(
        daemon.cli("run", "--seed", *(scratch / f"{n}.pack" for n in numbers), "--", "true").stderr
    )


def test_each_job_sees_its_own_pack(seed, cache):
    assert [(seed(n), cache.dataset("d", {})["both"]) for n in (1, 2, 1, 1)] == [
        (True, 1),
        (True, 2),
        (True, 1),
        (False, 1),
    ]


def test_of_packs_that_overlap_the_last_wins_and_they_are_loaded_once(seed, cache):
    orders = [(1, 2), (1, 2), (2, 1), (2, 1)]
    assert [(seed(*order), cache.dataset("d", {})["both"]) for order in orders] == [
        (True, 2),
        (False, 2),
        (True, 1),
        (False, 1),
    ]


@pytest.mark.parametrize("then", ["nothing", "restart", "kill"])
@pytest.mark.parametrize("change", ["delete", "replace", "rebuild"])
def test_changed_records_come_back(seed, daemon, cache, change, then):
    dataset = cache.dataset("d", {})
    seed(1)
    daemon.restart()
    if change == "rebuild":
        with dataset.rebuild() as fresh:
            fresh["both"] = 9
    elif change == "delete":
        del dataset["both"]
    else:
        dataset["both"] = 9
    if then == "kill":
        daemon.kill()
    if then != "nothing":
        daemon.restart()
    assert (seed(1), dataset["both"]) == (True, 1)


def test_added_records_and_restarts_cause_no_loading(seed, daemon, cache):
    seed(1)
    cache.dataset("d", {})["added"] = 3
    daemon.restart()
    assert not seed(1)
