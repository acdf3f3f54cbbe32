"""The pages' links lead somewhere, and every command is described."""

import re

import pytest

from support.programs import ROOT, run

pytestmark = pytest.mark.slow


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
        assert re.search(rf"^\| [^|]*`{command}\b", (ROOT / "docs/reference/commands.md").read_text(), re.M)
        assert re.search(
            rf"^Example: phonocache .*{command}", run("phonocache", command, "--help").stdout, re.M
        )
