"""The caches of releases 0.1.0 and 0.2.0 keep their right hits and their names, and lose the wrong hits."""

import json
import os
import signal
import sys

import pytest

import phonocache
from staleness import releases
from staleness.releases import HALF_CHANGED, MIXED, PROJECTS, RARE_CODE, RARE_WEIGHT, RARE_WORD, SENT
from staleness.runner import ROWS, SPOT_CHECK, Project

pytestmark = pytest.mark.sampled

ALL = [(release, name) for release in PROJECTS for name in PROJECTS[release]]
NEW = PROJECTS["0.2.0"]


class OldProject(Project):
    def write(self, case, changed=False):
        """The first state is older than the records and the second newer, whatever this machine's clock says."""
        before = {path: path.stat().st_mtime_ns for path in self.root.rglob("*")}
        super().write(case, changed)
        for path in self.root.rglob("*"):
            if path.stat().st_mtime_ns != before.get(path):
                os.utime(path, (0, 2**32 * changed))
        return self

    def truth(self, front="memoize"):
        if "TRUTH" in self.files.get("train.py", ""):
            return self.run(front, TRUTH="1").values
        return super().truth("memoize" if front == "dataset" else front)


@pytest.fixture
def upgrade(interpreters, start_daemon, scratch):
    def start(name, release="0.2.0", is_empty=False):
        releases.unpack(release, scratch / "old", "" if is_empty else name, scratch / "project")
        daemon = start_daemon(directory=scratch / "old")
        if release == "0.2.0" and not is_empty:
            releases.restore_ledger(daemon, scratch / "ledger.json")
        return OldProject(interpreters, daemon, scratch, name)

    return start


def assert_kept(project, front, **environment):
    first = project.run(front, **environment)
    assert first.calls <= SPOT_CHECK, first.output
    assert first.values == project.truth(front)
    assert project.run(front, **environment).calls == 0


@pytest.mark.parametrize(("release", "name"), ALL)
def test_right_records_stay_in_service_and_are_followed_from_then_on(upgrade, release, name):
    if name == "method" and sys.version_info >= (3, 14):
        pytest.skip("0.2.0 stored these under Python 3.11, where it gave a dataclass other keys")
    case, front = PROJECTS[release][name]
    old = upgrade(name, release).write(case)
    variants = old.variants()
    assert_kept(old, front)
    assert old.variants() == variants
    if name != "in-config":
        assert old.write(case, changed=True).run(front).values == old.truth(front)


@pytest.mark.parametrize(("release", "name"), [each for each in ALL if each[1] != "in-config"])
def test_records_that_were_wrong_at_the_upgrade_are_not_served(upgrade, release, name):
    case, front = PROJECTS[release][name]
    old = upgrade(name, release).write(case).write(case, changed=True)
    assert old.run(front).values == old.run(front).values == old.truth(front)


def test_a_model_in_a_config_still_counts(upgrade):
    assert upgrade("in-config").write(NEW["in-config"][0], changed=True).run("script").values[6] == 0


@pytest.mark.parametrize("name", ["code-build", "word-build"])
def test_a_build_counts_old_rows_as_unchanged_and_answers_memoized_calls(upgrade, name):
    old = upgrade(name).write(NEW[name][0])
    assert_kept(old, "memoize")
    assert sorted(phonocache.connect(old.daemon.socket).dataset(name)) == sorted(ROWS)
    done = old.cli("build", name, "metadata.csv", "--json", "--python", "features:compute")
    assert (json.loads(done.stdout)["unchanged"], done.stderr.count("computing")) == (len(ROWS), 0)


@pytest.mark.parametrize("name", ["word-memoize", "word-dataset", "row-dataset"])
def test_a_record_whose_note_was_evicted_is_computed_again(upgrade, name):
    case, front = NEW[name]
    old = upgrade(name).write(case).write(case, changed=True)
    for path in old.root.rglob("*"):
        os.utime(path, (0, 0))
    releases.ledgers(old.daemon)[1].clear()
    assert old.run(front).values == old.truth(front)


@pytest.mark.parametrize("changed", [False, True])
def test_weights_that_a_sample_let_share_a_variant_start_another(upgrade, changed):
    old = upgrade(MIXED).write(RARE_WEIGHT, changed)
    assert old.run().calls == len(ROWS)


def test_an_edit_during_the_migration_gets_no_old_record(upgrade):
    case = RARE_CODE.replace('text.replace("Jones", "<<jones => dzhonz>>")', "text.lower()<< => [:26]>>")
    case = case, releases.on_demand("text", releases.ONE)
    old = upgrade("one")
    three = "--- metadata.csv\n" + "".join(f"{key}|{ROWS[key]}\n" for key in list(ROWS)[:3])
    assert old.write((*case, three)).run("script").calls == SPOT_CHECK
    old.write(case, changed=True)
    assert old.run("script").values == old.truth("script")


def test_a_value_that_is_put_among_old_results_hits(upgrade):
    old = upgrade("one").write(NEW["one"][0])
    dataset = phonocache.connect(old.daemon.socket).dataset("one", {})
    dataset.put("u1", "by hand", ROWS["u1"])
    assert old.run("script").values == ["by hand", *old.truth("script")[1:]]


def test_get_or_compute_gets_no_record_that_its_note_rejects(upgrade, monkeypatch):
    old = upgrade("clip-memoize").write(NEW["clip-memoize"][0]).write(NEW["clip-memoize"][0], changed=True)
    monkeypatch.chdir(old.root)
    dataset = phonocache.connect(old.daemon.socket).dataset("clip-memoize")
    values = [dataset.get_or_compute(key, lambda: "computed", key) for key in ("u6", "u7")]
    assert values == ["take 1 of 6", "computed"]


@pytest.mark.parametrize("name", ["code-memoize", "word-memoize", "word-dataset", "one"])
def test_eight_ranks_make_one_spot_check(upgrade, name):
    case, front = NEW[name]
    old = upgrade(name).write(case)
    runs = old.ranks([{}] * 8, front)
    assert sum(run.calls for run in runs) == SPOT_CHECK
    assert [run.values for run in runs] == [old.truth(front)] * 8


# It runs before the project, and kills a process at one of the migration's steps.
KILLER = """
    --- killer.py
    import os, runpy, sys
    def count(frame, event, callee):
        global steps
        if event == "c_return" and callee.__name__ in ("_amend", "untraced_record", "with_lock"):
            steps -= 1
            if steps == 0:
                os.kill(int(os.environ["VICTIM"]) or child, 9)
    steps = int(os.environ["STEPS"])
    if (pid := os.fork()) == 0:
        child = os.getpid()
        sys.setprofile(count)
        runpy.run_path("with_memoize.py")
        os._exit(0)
    values = os.waitpid(pid, 0)[1]
"""


@pytest.mark.parametrize("victim", ["client", "daemon"])
@pytest.mark.parametrize("steps", [1, 4, 7, 12])
@pytest.mark.parametrize("name", ["code-memoize", "word-memoize"])
def test_a_crash_during_the_migration_loses_nothing(upgrade, name, steps, victim):
    old = upgrade(name).write((NEW[name][0], KILLER))
    variants, _ = old.variants(), old.truth()
    pid = old.daemon.process.pid if victim == "daemon" else 0
    (run,) = old._fork("killer.py", [{"STEPS": str(steps), "VICTIM": str(pid)}], 1)
    if victim == "daemon":
        assert old.daemon.process.wait(10) == -signal.SIGKILL
        old.daemon.start()
    else:
        assert run.values == signal.SIGKILL
    assert_kept(old, "memoize")
    assert old.variants() == variants


def arrive(old, way):
    """Gives the environment in which the records are there."""
    if way == "pack":
        old.cli("import", old.name, old.scratch / f"{old.name}.pack")
    return {"PHONOCACHE_REMOTE": str(old.scratch / "remote")} if way == "remote" else {}


def values_of(old, front, environment):
    run = old.ranks([environment], front)[0] if front != "build" else None
    if run is None:
        done = old.cli("build", old.name, "metadata.csv", "--python", "features:compute", **environment)
        run = old.run("memoize", **environment)
        run.output = done.stderr
    return run


@pytest.mark.parametrize("way", ["pack", "remote"])
@pytest.mark.parametrize("name", [name for name in SENT if "dataset" not in name])
def test_a_pack_or_a_remote_keeps_its_hits(upgrade, name, way):
    case, front = NEW[name]
    old = upgrade(name, is_empty=True).write(case)
    run = values_of(old, front, arrive(old, way))
    assert run.calls <= SPOT_CHECK, run.output
    assert run.values == old.truth(front)


@pytest.mark.parametrize("way", ["pack", "remote"])
@pytest.mark.parametrize("name", SENT)
def test_a_pack_or_a_remote_serves_nothing_of_other_code_or_files(upgrade, name, way):
    case, front = NEW[name]
    old = upgrade(name, is_empty=True).write(case, changed=True)
    for path in old.root.rglob("*"):
        os.utime(path, (0, 0))
    assert values_of(old, front, arrive(old, way)).values == old.truth(front)


@pytest.mark.parametrize("way", ["none", "pack", "remote"])
def test_nothing_revives_a_record_that_was_known_to_be_stale(upgrade, way):
    old = upgrade(HALF_CHANGED).write(RARE_WORD, changed=True)
    for path in old.root.rglob("*"):
        os.utime(path, (0, 0))
    assert old.run(**arrive(old, way)).values == old.truth()


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("name", ["code-memoize", "word-memoize", "code-dataset"])
def test_old_records_are_no_puts_after_an_export(upgrade, daemon, name, changed, has_run):
    case, front = NEW[name]
    old = upgrade(name).write(case)
    if has_run:
        old.run(front)
    old.cli("export", name, old.scratch / "again.pack")
    old.daemon = daemon
    old.cli("import", name, old.scratch / "again.pack")
    run = old.write(case, changed).run(front)
    assert run.values == old.truth(front)
    if not changed and (has_run or name == "code-memoize"):
        assert run.calls <= SPOT_CHECK
