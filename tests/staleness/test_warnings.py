"""What a run says of why it computes again."""

import pytest

from staleness.cases import environment, models
from staleness.runner import ROWS
from staleness.samples import FRONTS, HELPER, PACKED, memoized

DITHER = """
    import numpy as np
    def compute(text):
        print("computing")
        return len(text) + np.random.normal(size=4)
"""


def test_allow_random_keeps_the_values_without_a_word(project):
    first = project.write((DITHER, memoized("allow_random=True"))).run()
    assert (first.said("phonocache"), first.calls) == ([], len(ROWS))
    assert project.run().values == first.values


@pytest.mark.parametrize("front", ["memoize", "dataset"])
def test_an_ordinary_function_gets_no_warning(project, front):
    assert project.write(HELPER).run(front).said("phonocache") == []


def test_an_object_that_raises_when_looked_at_is_no_error(project):
    project.write("""
        class Remote:
            def __getattr__(self, name):
                raise ConnectionError(name)
            def __repr__(self):
                raise ConnectionError
            def __reduce__(self):
                raise ConnectionError
            def lower(self, text):
                return text.lower()
        remote = Remote()
        def ask(server, text):
            return [server][0].lower(text)
        def compute(text):
            return ask(remote, text)
    """)
    assert project.run().values == project.truth()


@pytest.mark.parametrize("front", FRONTS)
def test_the_notice_and_status_name_an_edited_helper(project, front):
    project.write(HELPER).run(front)
    assert len(project.write(HELPER, changed=True).run(front).said("text.py: clean() was edited")) == 1
    # A CachedDataset keeps its one variant.
    for words in [] if front == "dataset" else [(), (project.name,)]:
        assert "text.py: clean() was edited" in project.cli("status", *words).stdout


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (PACKED["state"], "cut"),
        (environment.CASES["an upgraded library"], "g2p"),
        (models.CASES["eval"], "model"),
    ],
    ids=["object", "library", "model"],
)
def test_the_notice_and_status_name_other_causes(project, case, cause):
    project.write(case).run()
    assert project.write(case, changed=True).run().said(cause)
    assert cause in project.cli("status", project.name).stdout
