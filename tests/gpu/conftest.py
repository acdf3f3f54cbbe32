"""With PHONOCACHE_TEST_DEVICE=cpu the tests are rehearsed, which shows only that their own code works."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from support import gpu
from support.programs import Daemon


def pytest_collection_finish() -> None:
    if reason := gpu.why_absent():
        pytest.exit(reason, returncode=2)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if gpu.IS_REHEARSAL:
        terminalreporter.write_line(gpu.REHEARSAL)


@pytest.fixture
def job(daemon: Daemon, scratch: Path) -> Callable[..., dict[str, Any]]:
    """Runs a function of jobs.py in a new process. Gives its result, with its `calls` and its `stderr`."""

    def run(name: str, *arguments: object, **variables: str) -> dict[str, Any]:
        variables = {
            **os.environ,
            "PHONOCACHE_SOCKET": str(daemon.socket),
            "PHONOCACHE_TEST_DEVICE": gpu.DEVICE,
            "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
            "TRITON_CACHE_DIR": str(scratch / "triton"),
            **variables,
        }
        command = [sys.executable, Path(__file__).with_name("jobs.py"), name, json.dumps(arguments)]
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        *lines, result = done.stdout.splitlines()
        return {**json.loads(result), "calls": lines.count("called"), "stderr": done.stderr}

    return run
