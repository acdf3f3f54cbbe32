"""The examples in the README, the tutorial and the pages for tasks run as they stand.

A `python` block that starts with `# NAME.py` is saved under that name, and any other is run. A `text` block holds
lines that the block before it prints, with `...` for anything. A command that ends in `# fails` has to. Blocks marked
`py` or `console` are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import PROGRAMS, ROOT, run

TASKS = [f"docs/{name}.md" for name in ("derived", "splits", "batches", "models", "clusters", "operations")]
TEXTS = ["It rained.", "The ferry left.", "Nobody came.", "Bring a lantern, please."]


@pytest.fixture
def corpus(scratch):
    rows = {f"LJ001-000{number}": text for number, text in enumerate(TEXTS, 1)}
    (scratch / "metadata.csv").write_text("".join(f"{key}|{text}\n" for key, text in rows.items()))
    (scratch / "wavs").mkdir()
    for key, text in rows.items():
        subprocess.run(["espeak-ng", "-w", scratch / f"wavs/{key}.wav", text], check=True)
    yield scratch
    for data in scratch.glob("*/phonocache.data"):
        run("phonocache", "--dir", data.parent, "stop", status=None)


@pytest.mark.parametrize("pages", [["README.md"], ["docs/tutorial.md", *TASKS]], ids=["readme", "manual"])
def test_the_examples_run(corpus, pages):
    whole = "".join((ROOT / page).read_text() for page in pages)
    blocks = re.findall(r"^```(sh|python|text)\n(.*?)^```", whole, re.M | re.S)
    script, expected = ["unset PHONOCACHE_SOCKET"], {}
    for number, (language, text) in enumerate(blocks):
        if language == "text":
            expected[number - 1] = text.splitlines()
        elif language == "sh":
            text = re.sub(r"(?m)^(.*)# fails$", r"if \1; then exit 1; fi", text)
            script.append(f"{{\n{text}}} >{number}.out 2>&1")
        elif named := re.match(r"# (\w+\.py)\n", text):
            (corpus / named[1]).write_text(text)
        else:
            (corpus / f"block{number}.py").write_text(text)
            script.append(f"python block{number}.py >{number}.out 2>&1")
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{PROGRAMS}:{os.environ['PATH']}",
        "PHONOCACHE_PYTHON": sys.executable,
    }
    done = subprocess.run(["sh", "-ec", "\n".join(script)], cwd=corpus, env=environment)
    outputs = {int(path.stem): path.read_text() for path in corpus.glob("*.out")}
    assert done.returncode == 0, outputs[max(outputs)]
    for number, lines in expected.items():
        for line in lines:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", outputs[number], re.M), (line, outputs[number])
