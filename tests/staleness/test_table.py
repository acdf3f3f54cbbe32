"""Run, make one everyday change, run again: the values are current, and nothing is computed without a cause."""

import zlib

import pytest

from staleness.cases import choices, code, declarations, environment, files, harmless, memos, models, objects
from staleness.runner import check_change_that_matters, check_harmless_change, files_of, fronts_of

# Every case takes its usual front, and one in so many takes each other. The rest of those are marked as long.
ONE_IN = {"dataset": 16, "build": 24, "cache_build": 19, "get_or_compute": 11, "field": 17}
LONG = {"a traced model at the same path"}


def table(**themes):
    for theme, cases in themes.items():
        for name, case in cases.items():
            usual, *others = fronts_of(case)
            marks = [pytest.mark.long] if name in LONG else []
            yield pytest.param(case, usual, id=f"{theme}: {name}, {usual}", marks=marks)
            for front in others:
                is_drawn = zlib.crc32(name.encode()) % ONE_IN[front] == 0
                # A build's worker is no fork, and takes seconds to import torch.
                is_slow = name in LONG or (front == "build" and "torch" in str(files_of(case)))
                marks = [] if is_drawn and not is_slow else [pytest.mark.long]
                yield pytest.param(case, front, id=f"{theme}: {name}, {front}", marks=marks)


MATTERS = table(
    code=code.CASES,
    declarations=declarations.CASES,
    objects=objects.CASES,
    memos=memos.CASES,
    choices=choices.CASES,
    models=models.CASES,
    files=files.CASES,
    environment=environment.CASES,
)


@pytest.mark.parametrize(("case", "front"), list(MATTERS))
def test_a_change_that_matters_gives_the_new_values(project, case, front):
    check_change_that_matters(project, case, front)


@pytest.mark.parametrize(
    ("case", "front"), list(table(harmless=harmless.CASES, declarations=declarations.HARMLESS))
)
def test_a_harmless_change_keeps_the_records(project, case, front):
    check_harmless_change(project, case, front)


@pytest.mark.parametrize(
    ("case", "front"), list(table(unchanged=harmless.UNCHANGED, warm=memos.HARMLESS, unused=choices.HARMLESS))
)
def test_without_a_change_nothing_is_called(project, case, front):
    check_harmless_change(project, case, front, allowed_calls=0)
