"""Take each safeguard out of a copy of the source, and require that a test notices."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]

# What is taken out: the test that must fail, and (file, pattern, replacement) for each edit.
MUTATIONS = {
    "verification": (
        "test_consistency",
        [
            (
                "client/lib/handle/direct.c",
                r"intact && is_wanted\([^;]*?query\)\)",
                "intact || is_wanted == NULL)",
            )
        ],
    ),
    "retraction": (
        "test_consistency",
        [("daemon/core/hints/hints.c", r"atomic_store\(&slot->checksum, 0\);", ";")],
    ),
    "the ban on older hints": (
        "test_core",
        [("daemon/core/hints/hints.c", r"if \(transaction < hints", "if (0 && hints")],
    ),
    "the table of changes": (
        "test_damage.py::test_an_index_that_leads_to_a_freed_page_revives_no_old_value",
        [("daemon/store/read_txn.c", r"if \(!txn->totals.changes", "if (1")],
    ),
    "the check of what a compressed record replaces": (
        "test_compress.py::test_a_new_form_replaces_only_the_record_that_it_was_made_from",
        [("daemon/store/write_txn.c", r"record.checksum == edit->replaced", "1")],
    ),
    "the check of what a lease replaces": (
        "test_traces_and_evidence.py::test_a_stale_record_is_replaced_by_one_of_those_that_name_it",
        [("daemon/operations/lookup.c", r"record->checksum != unwanted", "0")],
    ),
    "the wait for a result that gets no reply": (
        "test_silent_fills.py::test_a_request_lets_a_result_on_its_way_go_first",
        [("daemon/net/connection.c", r"return connection->awaiting_reply \|\|[^;]*;", "return false;")],
    ),
    "the sync of a commit": (
        "test_syncs.py::test_each_step_is_whole_or_absent_wherever_the_power_fails",
        [("daemon/store/environment.c", "MDB_NOTLS", "MDB_NOTLS | MDB_NOSYNC")],
    ),
    "the sync of a directory": (
        "test_syncs.py::test_each_step_is_whole_or_absent_wherever_the_power_fails",
        [("daemon/store/durable.c", r"return fsync\(folder\) == 0", "return 1")],
    ),
}


def run_test(build, test):
    in_python = ".py" in test
    targets = ["phonocached", "phonocache", "disk_faults"] if in_python else [test]
    subprocess.run(["cmake", "--build", build, "-t", *targets], check=True, capture_output=True)
    words = (
        [sys.executable, "-m", "pytest", "-x", f"tests/integration/{test}"]
        if in_python
        else [build / "tests" / test]
    )
    programs = dict.fromkeys(["PHONOCACHE_TEST_PROGRAMS", "PHONOCACHE_TEST_TOOLS"], str(build / "bin"))
    return subprocess.run(words, capture_output=True, text=True, cwd=ROOT, env={**os.environ, **programs})


def main():
    survivors = 0
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, "source")
        shutil.copytree(
            ROOT, copy, ignore=lambda at, _: [".git", ".venv", "build"] if at == str(ROOT) else []
        )
        configure = ["cmake", "-S", copy, "-B", copy / "build", "-G", "Ninja", "-DPHONOCACHE_TESTS=ON"]
        subprocess.run(configure, check=True, capture_output=True)
        for name, (test, edits) in MUTATIONS.items():
            for file, pattern, replacement in edits:
                mutated, count = re.subn(pattern, replacement, (ROOT / file).read_text())
                assert count, f"{file} no longer matches {pattern}"
                (copy / file).write_text(mutated)
            done = run_test(copy / "build", test)
            figures = "".join(line for line in done.stdout.splitlines() if "stale" in line)
            print(f"without {name}: {test} {'fails' if done.returncode else 'STILL PASSES'}. {figures}")
            survivors += done.returncode == 0
            for file, _, _ in edits:
                (copy / file).write_text((ROOT / file).read_text())
    return survivors


if __name__ == "__main__":
    sys.exit(main())
