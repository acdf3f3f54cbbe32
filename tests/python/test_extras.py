"""A part of the package whose framework is missing says what to install."""

import os
import subprocess
import sys
from importlib import metadata

import pytest

PARTS = {
    "torch": ("torch", "torch"),
    "_s3": ("botocore", "botocore"),
    "integrations.coqui": ("TTS", "coqui-tts"),
    "integrations.datasets": ("datasets", "datasets"),
    "integrations.espnet": ("espnet2", "espnet"),
    "integrations.fairseq": ("fairseq", "fairseq"),
    "integrations.lhotse": ("lhotse", "lhotse"),
    "integrations.piper": ("piper", "'piper-tts[train]'"),
    "integrations.ray": ("ray", "'ray[data]'"),
    "integrations.speechbrain": ("speechbrain", "speechbrain"),
}


def error_of(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options).stderr


@pytest.mark.parametrize("part", PARTS)
def test_a_part_without_its_framework_says_what_to_install(part):
    module, package = PARTS[part]
    said = error_of(
        f"import sys; sys.modules[{module!r}] = sys.modules['torch'] = None; import phonocache.{part}"
    )
    assert said.endswith(f"; run `pip install {package}`\n")
    assert said.count("Traceback") == 1


def test_the_extras_are_declared():
    assert {"torch", "ray", "s3"} <= set(metadata.metadata("phonocache").get_all("Provides-Extra"))


@pytest.mark.parametrize(
    ("contents", "absent"), [("import a_dependency", "a_dependency"), ("", "lhotse.features")]
)
def test_an_error_inside_an_installed_framework_is_not_disguised(scratch, contents, absent):
    (scratch / "lhotse").mkdir()
    (scratch / "lhotse/__init__.py").write_text(contents)
    said = error_of("import phonocache.integrations.lhotse", cwd=scratch)
    assert said.endswith(f"ModuleNotFoundError: No module named {absent!r}\n")


@pytest.mark.parametrize("module", ["lhotse.features", "phonocache.integrations.lhotse"])
def test_a_patched_job_without_its_framework_says_what_to_install(daemon, scratch, module):
    job = ["run", "--patch", "lhotse", "--", sys.executable, "-c", f"import {module}"]
    assert daemon.cli(*job, status=1).stderr.count("run `pip install lhotse`") == 1
    daemon.cli(*job[:-1], "import importlib.util; assert not importlib.util.find_spec('lhotse')")
    (scratch / "lhotse.py").write_text("import a_dependency")
    said = daemon.cli(*job, env={**os.environ, "PYTHONPATH": str(scratch)}, status=1).stderr
    assert said.endswith("No module named 'a_dependency'\n")


def test_a_build_for_coqui_without_it_says_what_to_install(daemon, scratch):
    (scratch / "config.json").write_text("{}")
    (said,) = daemon.cli("build", "--coqui", scratch / "config.json", status=1).stderr.splitlines()
    assert said.endswith("run `pip install coqui-tts`")
