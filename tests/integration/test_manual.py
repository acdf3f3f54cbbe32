"""The examples in the README and the guide run as they stand, and the pages' links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from support.programs import PROGRAMS, ROOT, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_examples_run(scratch, page):
    (scratch / "metadata.csv").write_text("".join(f"LJ001-000{i}|{'Once more. ' * i}\n" for i in range(1, 7)))
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert {language for language, _ in blocks} == {"sh", "python"}
    script = ["unset PHONOCACHE_SOCKET"]
    for number, (language, text) in enumerate(blocks):
        (scratch / f"{number}.py").write_text(text)
        script.append(text if language == "sh" else f"{shlex.quote(sys.executable)} {number}.py")
    environment = {**os.environ, "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", "\n".join(script)], cwd=scratch, env=environment, capture_output=True, text=True
    )
    run("phonocache", "--dir", scratch / "cache", "stop", status=None)
    assert done.returncode == 0, done.stderr


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ], (page, anchor)


def test_the_reference_names_every_command_and_its_help_has_an_example():
    commands = re.findall(r"^  ([a-z]+) ", run("phonocache", "--help").stdout, re.M)
    assert len(commands) >= 13
    for command in commands:
        assert f"| `{command}" in (ROOT / "docs/commands.md").read_text()
        assert re.search(
            rf"^Example: phonocache .*{command}", run("phonocache", command, "--help").stdout, re.M
        )
