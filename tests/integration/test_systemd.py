"""What systemd makes of the unit files without running them. tests/systemd/run boots them."""

import os
import re
import subprocess

import pytest

from support.programs import PROGRAMS, ROOT


def configured_units(source, destination):
    service = (source / "phonocache.service.in").read_text()
    service = service.replace("@CMAKE_INSTALL_FULL_BINDIR@", str(PROGRAMS.absolute()))
    assert not re.search(r"@\w+@", service)
    (destination / "phonocache.service").write_text(service)
    (destination / "phonocache.socket").write_text((source / "phonocache.socket").read_text())
    return destination / "phonocache.service", destination / "phonocache.socket"


def analyze(*words, **variables):
    environment = {**os.environ, **variables}
    done = subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("scope", "source"), [("--system", "systemd"), ("--user", "systemd/user")])
def test_the_units_are_valid(scratch, scope, source):
    units = configured_units(ROOT / source, scratch)
    # Without --recursive-errors a misspelt key is only a warning.
    options = ["--recursive-errors=no", "--man=no"]
    analyze("verify", scope, *options, *units, XDG_RUNTIME_DIR=str(scratch), XDG_CACHE_HOME="/cache")


def test_the_system_service_is_sandboxed(scratch):
    service, _ = configured_units(ROOT / "systemd", scratch)
    report = analyze("security", "--offline=true", service)
    score = re.search(r"Overall exposure level for \S+: (\d+\.\d+)", report)
    assert score, report
    assert float(score[1]) <= 2.0, report
