"""What a worker is to run."""

import dataclasses
import os
import pickle
from collections.abc import Callable
from typing import Any

from .._channel import Greeting
from .._connection import Connection


@dataclasses.dataclass
class Job:
    function: Callable[..., Any]
    name: str  # as MODULE:FUNCTION
    load: Callable[..., Any] | None = None
    config: Any = None
    files: tuple[str, ...] = ()  # the columns that count by their files' contents
    cache: Connection | None = None  # The command's worker sets it once it has connected.
    is_hosted: bool = False  # by a Python program, and not by the command
    greeting: Greeting | None = None  # in place of the usual one
    # The command's workers have none of the following.
    settings: Any = None  # the config as JSON data
    depends: tuple[object, ...] = ()
    ignore: tuple[str, ...] = ()
    allow_random: bool = False
    following: Any = None  # a subclass of Following, to use in its place
    answers_calls: bool = True  # The user could call the function through `memoize` as well.
    stores_itself: bool = False
    spools: tuple[int, ...] = ()  # the descriptors of the files that hold the rows
    prepared: Any = None  # by a worker, which may serve several builds

    def fetch(self, place: list[int]) -> Any:
        """A row that the parent has pickled for its workers. Nothing of it is stored in that form."""
        spool, offset, size = place
        return pickle.loads(os.pread(self.spools[spool], size, offset))


def name_of(function: Any) -> str:
    named = function if hasattr(function, "__qualname__") else getattr(function, "func", type(function))
    return f"{getattr(named, '__module__', None)}:{getattr(named, '__qualname__', 'function')}"
