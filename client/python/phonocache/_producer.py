"""The worker behind `phonocache build --python` and `--coqui`."""

import contextlib
import functools
import importlib
import inspect
import json
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _native
from ._canonical import restore_numbers
from ._channel import Channel
from ._follow import tracing
from ._follow.building import Building
from ._function_state import FunctionState
from ._memoize import Memoized

_NUMBERS: dict[object, Callable[[str], Any]] = {int: int, "int": int, float: float, "float": float}


def _load(target: str) -> tuple[Callable[..., Any], Any, str]:
    """Give the function, what has memoized it if anything has, and its name with its module's."""
    module_name, _, function_name = target.rpartition(":")
    sys.path.insert(0, os.getcwd())
    if module_name.endswith(".py"):
        sys.path.insert(0, str(Path(module_name).absolute().parent))
        module_name = Path(module_name).stem
    module = importlib.import_module(module_name)
    function: Any = module
    for name in function_name.split("."):
        function = getattr(function, name)
    memoized = function if isinstance(function, Memoized) else None
    return memoized._function if memoized else function, memoized, f"{module_name}:{function_name}"


def _stamp() -> str:
    """A digest of the user's own modules that are loaded by now, helpers included."""
    installed = tuple({sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()})
    files = {
        vars(module).get("__file__") for module in list(sys.modules.values()) if inspect.ismodule(module)
    }
    own = sorted(file for file in files if isinstance(file, str) and not file.startswith(installed))
    digests = (
        _native.digest(Path(file).read_bytes())
        for file in own
        if file.endswith(".py") and os.path.isfile(file)
    )
    return _native.digest(b"".join(digests)).hex()


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a compiled function that does not tell
        return [inspect.Parameter("text", inspect.Parameter.POSITIONAL_ONLY)]


def _introduce(function: Callable[..., Any], name: str) -> dict[str, Any]:
    state = FunctionState(function, ())
    named = [p for p in _parameters(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {
        "config": {"producer": "python", "function": name, **state.describe()},
        "stamp": _stamp(),
        "parameters": [{"name": p.name, "required": p.default is p.empty} for p in named],
        "takes_all": any(p.kind is p.VAR_KEYWORD for p in _parameters(function)),
    }


def _prepare(words: list[str]) -> tuple[Building, dict[str, Any]]:
    """From `MODULE:FUNCTION`, or from Coqui's config, the part and whether to adopt."""
    memoized = None
    if len(words) == 1:
        tracing.install()
        function, memoized, name = _load(words[0])
        # A callable object counts by its __call__ and its attributes.
        if not inspect.isroutine(inspect.unwrap(function)) and inspect.ismethod(function.__call__):  # type: ignore[operator]
            function = function.__call__  # type: ignore[operator]
        hello = _introduce(function, name)
    else:
        sys.path.insert(0, os.getcwd())
        from .integrations.coqui._build import load

        function, hello = load(words[0], words[1], bool(words[2]))
        hello = {"parameters": [{"name": p.name, "required": True} for p in _parameters(function)], **hello}
    return Building(function, memoized, functools.partial(_bind, _parameters(function))), hello


def _bind(
    parameters: list[inspect.Parameter], given: dict[str, Any]
) -> tuple[list[Any], dict[str, Any], list[str]]:
    positional, arguments, converted = [], restore_numbers(given), []
    for parameter in parameters:
        value = arguments.get(parameter.name)
        if (
            isinstance(value, str)
            and isinstance(parameter.annotation, type | str)
            and parameter.annotation in _NUMBERS
        ):
            arguments[parameter.name] = _NUMBERS[parameter.annotation](value)
            converted.append(f"{parameter.name} {_NUMBERS[parameter.annotation].__name__}")
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(arguments.pop(parameter.name, parameter.default))
    return positional, arguments, converted


def _answer(building: Building, request: dict[str, Any], channel: Channel) -> None:
    if "$choose" in request:
        channel.send(building.choose(request["$choose"]))
    elif "$stale" in request:
        channel.send(building.find_stale(request["$stale"]))
    elif "$row" in request:
        channel.send_value(_native.pack(building.compute(request["$row"])))
    else:
        args, kwargs, _ = building.bind(request)
        channel.send_value(_native.pack(building.function(*args, **kwargs)))


def _explain(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        frame
        for frame in frames
        if not frame.filename.startswith(os.path.dirname(__file__)) and "importlib" not in frame.filename
    ]
    place = f" ({Path(theirs[-1].filename).name}:{theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"


def _serve(channel: Channel) -> None:
    words, sys.argv[1:] = sys.argv[1:], []  # A module that parses its arguments on import finds none.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        building, hello = _prepare(words)
        channel.send(hello)
    except (Exception, SystemExit) as error:
        channel.send_error(_explain(error))
        return
    for line in channel:
        try:
            _answer(building, json.loads(line), channel)
        except Exception as error:
            channel.send_error(_explain(error))


def main() -> None:
    # The user's modules may have put Python's own handler back. The command reports a Ctrl-C itself.
    with contextlib.suppress(KeyboardInterrupt):
        _serve(Channel())
