"""The program that `phonocache build` starts for `--python` and `--coqui`."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from ._building.job import Job
from ._building.worker import serve
from ._cache import connect
from ._canonical import restore_numbers
from ._channel import Channel, Greeting, Setup
from ._places import disown_main


def _import(target: str) -> tuple[Callable[..., Any], str]:
    """Give the function, and its name with its module's."""
    module_name, _, function_name = target.rpartition(":")
    if module_name.endswith(".py"):
        sys.path.insert(0, str(Path(module_name).absolute().parent))
        module_name = Path(module_name).stem
    module: Any = importlib.import_module(module_name)
    return functools.reduce(getattr, function_name.split("."), module), f"{module_name}:{function_name}"


def _job_of_command(words: list[str], setup: Setup) -> Job:
    """From `MODULE:FUNCTION`, or from Coqui's config, the part and whether to adopt."""
    sys.path.insert(0, os.getcwd())
    if len(words) > 1:
        from .integrations.coqui._build import load

        job, greeting = load(words[0], words[1], bool(words[2]), setup["allow_random"])
        job.greeting = cast(Greeting, greeting)
    else:
        function, name = _import(words[0])
        loader = None if setup["load"] is None else _import(setup["load"])[0]
        files = ("audio",) if setup["has_audio"] else ()
        job = Job(function, name, loader, restore_numbers(setup["settings"]), files)
    job.cache = connect()
    return job


def main() -> None:
    disown_main()
    words, sys.argv[1:] = sys.argv[1:], []  # A module that parses its arguments on import finds none.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    # The user's modules may have put Python's own handler back. The command reports a Ctrl-C itself.
    with contextlib.suppress(KeyboardInterrupt):
        serve(Channel(), functools.partial(_job_of_command, words))
