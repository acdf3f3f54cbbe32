"""Builds under max-size and min-free: they drop no other build, and fail with the step to take."""

import time

import numpy as np
import pytest

import phonocache
from support.programs import wait_until

ROWS = [{"id": f"k{n}", "n": n} for n in range(8)]
NOISE = """
import numpy as np

def encode(text):
    return np.random.default_rng(int(text)).random(32_000)
"""


def noise(n):
    """A quarter of a megabyte."""
    return np.random.default_rng(n).random(32_000)


def records(daemon):
    return {entry["name"]: entry["records"] for entry in daemon.status()["datasets"]}


@pytest.fixture(params=["command", "python"])
def build(request, corpus):
    """Builds 2 MB. Gives the error, if there was no room."""
    corpus.write("noise.py", NOISE)
    corpus.manifest({row["id"]: row["n"] for row in ROWS})

    def run(name, fits=True):
        if request.param == "command":
            words = ["m.csv", "--columns", "key,text", "--python", "noise:encode"]
            return corpus.cli("build", name, *words, status=0 if fits else 1).stderr
        if fits:
            return corpus.cache.build(name, ROWS, noise, progress=False).computed
        with pytest.raises(phonocache.FullError) as raised:
            corpus.cache.build(name, ROWS, noise, progress=False)
        return str(raised.value)

    return run


def test_a_build_that_exceeds_max_size_leaves_the_earlier_one(build, daemon):
    daemon.cli("config", "max-size", "3M")
    build("first")
    daemon.restart()  # A variant that is open is safe in any case.
    said = build("second", fits=False)
    assert ("`phonocache flush NAME`" in said, "`phonocache config max-size SIZE`" in said) == (True, True)
    assert records(daemon)["first"] == len(ROWS)
    daemon.cli("flush", "first")
    build("second")
    assert records(daemon) == {"second": len(ROWS)}


def test_a_build_keeps_to_min_free(build, daemon):
    daemon.cli("config", "min-free", "1000T")
    said = build("d", fits=False)
    assert ("`phonocache config min-free SIZE`" in said, records(daemon).get("d", 0)) == (True, 0)
    daemon.cli("config", "min-free", "0")
    build("d")
    assert records(daemon) == {"d": len(ROWS)}


@pytest.mark.parametrize("build", ["python"], indirect=True)
def test_a_build_takes_the_room_of_computed_values_and_yields_to_nothing(build, daemon):
    daemon.cli("config", "max-size", "3M")
    phonocache.connect(daemon.socket).dataset("computed", {}).get_or_compute(
        "k", lambda: np.ones(2 << 20, "u1")
    )
    daemon.restart()
    build("built")
    daemon.cli("config", "evict-after", "0.1s")
    daemon.restart()
    late = phonocache.connect(daemon.socket).dataset("late", {})
    wait_until(lambda: time.time() > daemon.dataset("built")["last_used_micros"] / 1e6 + 0.2)
    late.get_or_compute("k", lambda: np.ones(2 << 20, "u1"))
    with pytest.raises(phonocache.FullError):
        late["put"] = np.ones(2 << 20, "u1")
    assert records(daemon) == {"built": len(ROWS)}
