"""Computing a few records again: after an upgrade, among ranks, and on request."""

import json

import pytest

from staleness.cases import environment
from staleness.runner import ROWS, SPOT_CHECK
from staleness.samples import FRONTS, FRONTS_BUILD_LONG, HELPER, HIDDEN


def foundation(source):
    return environment.library(source, "soxr", "soxr")


def calls(runs):
    return sum(run.calls for run in runs)


ON_A_DEVICE = """
    import os
    import soxr
    DEVICE = f"cuda:{os.environ['LOCAL_RANK']}"
    class Phonemizer:
        def __init__(self, device):
            self.device = device
        def __call__(self, text):
            return soxr.convert(text) if self.device.startswith("cuda") else None
    phonemizer = Phonemizer(DEVICE)
    def compute(text):
        print("computing")
        return phonemizer(text)
"""
RANKS = [{"LOCAL_RANK": str(rank), "RANK": str(rank), "WORLD_SIZE": "8"} for rank in range(8)]


@pytest.mark.parametrize("front", ["memoize", "dataset"])
def test_eight_ranks_make_one_variant_and_one_spot_check(project, front):
    case = (ON_A_DEVICE, foundation("def convert(text):\n    return text.lower()"))
    first = project.write(case).ranks(RANKS, front)
    assert len(ROWS) <= calls(first) <= len(ROWS) + SPOT_CHECK
    assert calls(project.ranks(RANKS, front)) == 0
    upgraded = project.write(case, changed=True).ranks(RANKS, front)
    assert 1 <= calls(upgraded) <= SPOT_CHECK
    assert project.run(front, LOCAL_RANK="0").calls == 0
    assert len(project.variants()) == 1
    assert all(run.values == [text.lower() for text in ROWS.values()] for run in first + upgraded)


def test_eight_ranks_all_leave_a_variant_that_fails_its_spot_check(project):
    case = (ON_A_DEVICE, foundation(environment.CONVERT))
    project.write(case).run(LOCAL_RANK="0")
    upgraded = project.write(case, changed=True).ranks(RANKS)
    assert all(run.values == [text.upper() for text in ROWS.values()] for run in upgraded)
    assert calls(upgraded) <= len(ROWS) + 2 * SPOT_CHECK
    assert len(project.variants()) == 2


IN_TURNS = """
import os, pathlib, time
import phonocache
from features import compute
from manifest import read_rows

def wait_for(name):
    while "WORLD_SIZE" in os.environ and not os.path.exists(name):
        time.sleep(0.01)

cached = phonocache.connect().memoize("$name")(compute)
if os.environ["LOCAL_RANK"] == "1":
    cached.dataset
    pathlib.Path("chosen").touch()
    wait_for("left")
else:
    wait_for("chosen")
values = [cached(row["text"]) for row in read_rows()]
if "WORLD_SIZE" in os.environ:
    pathlib.Path("left").touch()
"""


def test_a_rank_that_chose_the_variant_before_it_failed_its_spot_check_leaves_too(project):
    case = (ON_A_DEVICE, foundation(environment.CONVERT), f"--- train.py{IN_TURNS}")
    project.write(case).run(LOCAL_RANK="0")
    early, late = project.write(case, changed=True).ranks(RANKS[:2])
    assert early.values == late.values == [text.upper() for text in ROWS.values()]
    assert late.calls == 0


def test_ranks_that_read_their_number_in_the_body_share_a_variant(project):
    project.write("""
        import os
        def compute(text):
            print("computing")
            device = "cuda:" + os.environ["LOCAL_RANK"]
            return text if device.startswith("cuda") else None
    """)
    assert calls(project.ranks(RANKS)) <= len(ROWS) + SPOT_CHECK
    assert len(project.variants()) == 1


def test_a_spot_check_never_deletes(project):
    case = environment.CASES["an upgraded library"]
    first = project.write(case).run()
    (old,) = project.variants()
    project.write(case, changed=True).run()
    assert project.records(f"@{old}") == [text.lower() for text in sorted(ROWS.values())]
    assert project.write(case).run().values == first.values
    assert len(project.variants()) == 2


@pytest.mark.parametrize(("error", "variants"), [("1e-6", 1), ("1e-3", 2)])
def test_a_spot_check_forgives_rounding_only(project, error, variants):
    source = (
        f"import numpy as np\ndef convert(text):\n    return np.ones(9) * len(text) * (1 + <<0 => {error}>>)"
    )
    case = (ON_A_DEVICE, foundation(source))
    project.write(case).run(LOCAL_RANK="0")
    project.write(case, changed=True).run(LOCAL_RANK="0")
    assert len(project.variants()) == variants


def test_a_spot_check_leaves_the_random_generators_alone(project):
    project.write("""
        --- train.py
        import random
        import numpy as np
        import phonocache
        import torch
        def draw():
            return [random.random(), np.random.rand(), float(torch.rand(1))]
        @phonocache.connect().memoize("$name")
        def lower(text):
            print("computing")
            draw()
            return text.lower()
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        lower("A"), lower("B")
        values = draw()
    """)
    project.run()
    checked, unchecked = project.run(PHONOCACHE_CHECK="2"), project.run()
    assert (checked.calls, unchecked.calls) == (2, 0)
    assert checked.values == unchecked.values


@pytest.mark.parametrize("front", FRONTS_BUILD_LONG)
def test_a_check_on_request_keeps_right_records(project, front):
    project.write(HELPER).run(front)
    assert project.run(front, PHONOCACHE_CHECK="5").calls == 5
    assert len(project.variants()) == 1
    assert project.run(front).calls == 0


@pytest.mark.parametrize("front", FRONTS)
def test_a_check_on_request_finds_what_nothing_can_see(project, front):
    project.write(HIDDEN).run(front)
    truth = project.write(HIDDEN, changed=True).truth()
    assert project.run(front, PHONOCACHE_CHECK="2").values == truth
    assert project.run(front).values == truth


def test_verify_computes_a_builds_rows_again(project):
    project.write(HIDDEN).build()
    project.cli("verify", project.name, "--recompute", "2")
    project.write(HIDDEN, changed=True)
    done = project.cli("verify", project.name, "--recompute", "2", "--json", status=1)
    assert len(json.loads(done.stdout)["differing"]) == 2


def test_extra_calls_leave_the_callers_arguments_alone(project):
    case = """
        --- train.py
        import numpy as np
        import phonocache
        import soxr
        @phonocache.connect().memoize("$name")
        def scaled(wave, row):
            wave *= row.pop("gain")
            return round(float(wave[0] + np.random.rand() / 10)), soxr.convert("A")
        values = scaled(np.ones(4), {"gain": 3})[0]
    """
    case = (case, foundation(environment.CONVERT))
    assert (project.write(case).run().values, project.write(case, changed=True).run().values) == (3, 3)
