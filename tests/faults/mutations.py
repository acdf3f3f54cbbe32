"""Take each safeguard of direct reads out of a copy of the source, and require that a test notices."""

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
        [("client/lib/direct.c", r"intact && is_wanted\([^;]*?query\)\)", "intact || is_wanted == NULL)")],
    ),
    "retraction": (
        "test_consistency",
        [("daemon/core/hints.c", r"atomic_store\(&slot->checksum, 0\);", ";")],
    ),
    "the ban on older hints": (
        "test_core",
        [("daemon/core/hints.c", r"if \(transaction < hints", "if (0 && hints")],
    ),
}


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
            subprocess.run(["cmake", "--build", copy / "build", "-t", test], check=True, capture_output=True)
            done = subprocess.run([copy / "build/tests" / test], capture_output=True, text=True)
            figures = "".join(line for line in done.stdout.splitlines() if "stale" in line)
            print(f"without {name}: {test} {'fails' if done.returncode else 'STILL PASSES'}. {figures}")
            survivors += done.returncode == 0
            for file, _, _ in edits:
                (copy / file).write_text((ROOT / file).read_text())
    return survivors


if __name__ == "__main__":
    sys.exit(main())
