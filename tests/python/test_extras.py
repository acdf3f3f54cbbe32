import subprocess
import sys
from importlib import metadata

import pytest


@pytest.mark.parametrize(("extra", "module"), [("torch", "torch"), ("ray", "integrations.ray")])
def test_a_part_without_its_extra_says_what_to_install(extra, module):
    code = f"import sys; sys.modules[{extra!r}] = None; import phonocache.{module}"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.endswith(f"pip install 'phonocache[{extra}]'\n")
    assert extra in metadata.metadata("phonocache").get_all("Provides-Extra")
