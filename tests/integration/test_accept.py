"""`phonocache accept` lets a variant serve changed code, through every way in, if a spot check agrees."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.programs import PROGRAMS

pytestmark = pytest.mark.sampled

TEXTS = ["x" * size for size in range(1, 11)]
SPOT_CHECKS = 3
WORK = """
import sys
import helper

def encode(text):
    with open("calls", "a") as log:
        print(text, file=log)
    return [helper.size(text)]

if __name__ == "__main__":
    for line in sys.stdin:
        print(*encode(line[:-1]))
"""
JOBS = {
    "memoize": """
        cached = cache.memoize("d")(encode)
        values = [cached(text) for text in TEXTS]
    """,
    "CachedDataset": """
        from phonocache.torch import CachedDataset
        class Items:
            def __len__(self):
                return len(TEXTS)
            def __getitem__(self, index):
                return encode(TEXTS[index])
        items = CachedDataset(Items(), cache.dataset("d", {}))
        values = [items[index] for index in range(len(TEXTS))]
    """,
    "get_or_compute": """
        dataset = cache.dataset("d", {})
        def value_of(text):
            return dataset.get_or_compute(text, lambda: encode(text), source=text)
        values = [value_of(text) for text in TEXTS]
    """,
}
BUILDS = {"python": ("--python", "work:encode"), "exec": ("--exec", f"{sys.executable} -S work.py")}
OWN_VARIANT = ["memoize", *BUILDS]
ALL = [*JOBS, *BUILDS]
SAME, HARMLESS, ALSO_HARMLESS, HARMFUL = "len(text)", "len(text) + 0", "len(text) * 1", "len(text) * 2"


@pytest.fixture
def project(corpus):
    corpus.write("work.py", WORK)
    corpus.manifest({f"k{len(text):02}": text for text in TEXTS})
    return corpus


def run(project, way, body):
    """Check the values against the truth, and give the number of calls."""
    project.write("helper.py", f"def size(text):\n    return {body}\n")
    if way in BUILDS:
        built = project.build(*BUILDS[way])
        dataset = project.cache.dataset(f"d@{built['fingerprint']}")
        values, project.said = [int(dataset[key][0]) for key in sorted(dataset)], built["stderr"]
    else:
        head = f"""
        import phonocache
        from work import encode
        TEXTS = {TEXTS}
        cache = phonocache.connect({str(project.daemon.socket)!r})"""
        project.write("job.py", f"{head}{JOBS[way]}    print([int(value[0]) for value in values])")
        done = subprocess.run(
            [sys.executable, "job.py"],
            cwd=project.root,
            env=project.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        values, project.said = json.loads(done.stdout), done.stderr
    assert values == [len(text) * (2 if body == HARMFUL else 1) for text in TEXTS]
    return len(project.calls())


def start(project, way):
    assert run(project, way, SAME) == len(TEXTS)
    return f"d@{project.daemon.dataset('d')['fingerprint'][:4]}"


@pytest.mark.parametrize("way", ALL)
def test_the_next_run_that_differs_is_let_in_and_no_later_one(project, way):
    assert "the next run that differs" in project.cli("accept", start(project, way)).stdout
    calls = [run(project, way, body) for body in (SAME, HARMLESS, HARMLESS, SAME, ALSO_HARMLESS)]
    assert calls == [0, SPOT_CHECKS, 0, 0, len(TEXTS)]


def test_an_acceptance_shows_while_it_waits_and_when_it_is_used(project):
    project.cli("accept", start(project, "memoize"))
    assert "will serve the next run that differs" in project.cli("status").stdout
    run(project, "memoize", HARMLESS)
    assert project.said.count("serves it after `phonocache accept`") == 1
    assert "will serve" not in project.cli("status").stdout


@pytest.mark.parametrize("way", ALL)
def test_a_run_that_disagrees_gets_its_own_values_and_spends_it(project, way):
    project.cli("accept", start(project, way))
    assert [run(project, way, HARMFUL) for _ in range(2)] == [1 + len(TEXTS), 0]
    assert run(project, way, HARMLESS) == len(TEXTS)


@pytest.mark.parametrize("way", OWN_VARIANT)
def test_the_command_in_the_notice_lets_in_the_newer_variants_code(project, way):
    old = start(project, way)
    run(project, way, HARMLESS)
    new, named = re.search(r"new variant @(\w+).*run `phonocache accept (\S+)`", project.said).groups()
    assert f"the code of @{new}" in project.cli("accept", named).stdout
    project.cli("flush", f"d@{new}")
    assert [run(project, way, HARMLESS) for _ in range(2)] == [SPOT_CHECKS, 0]
    assert project.daemon.dataset("d")["fingerprint"].startswith(old[2:])
    assert run(project, way, ALSO_HARMLESS) == len(TEXTS)


@pytest.mark.parametrize("way", OWN_VARIANT)
def test_a_newer_variant_that_disagrees_stays_in_service(project, way):
    old = start(project, way)
    run(project, way, HARMFUL)
    project.cli("accept", old)
    assert [run(project, way, body) for body in (HARMFUL, HARMFUL, SAME)] == [1, 0, 0]


def test_a_module_that_the_accepted_code_brings_in_is_followed(project):
    project.cli("accept", start(project, "exec"))
    project.write("more.py", "FACTOR = 1")
    assert run(project, "exec", "len(text) * __import__('more').FACTOR") == SPOT_CHECKS
    project.write("more.py", "FACTOR = 2")
    built = project.build(*BUILDS["exec"])
    assert list(project.cache.dataset(f"d@{built['fingerprint']}")["k10"]) == [20]


def test_bad_input_is_named(project):
    project.cache.dataset("put")["k"] = 1
    assert "no change to accept" in project.cli("accept", "put", status=1).stderr
    assert "typo" in project.cli("accept", "typo", status=1).stderr
    start(project, "exec")
    run(project, "exec", HARMLESS)
    for words in (["d@00000000"], ["d@"], ["d@xyz"], [], ["d", "d"]):
        done = project.cli("accept", *words, status=None)
        assert (done.returncode in (1, 2), done.stdout, bool(done.stderr)) == (True, "", True)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_user_cannot_accept_a_change(project, scratch):
    old = start(project, "exec")
    project.daemon.socket.chmod(0o666)
    # The build may lie where other users cannot reach it.
    copy = shutil.copy(PROGRAMS / "phonocache", scratch)
    done = project.cli("accept", old, status=1, executable=copy, user=65534, cwd="/")
    assert (done.stdout, "uid" in done.stderr) == ("", True), done.stderr
    assert run(project, "exec", HARMLESS) == len(TEXTS)
