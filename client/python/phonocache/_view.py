"""Which of a variant's rows a handle stands for, and how its reads are checked."""

import multiprocessing
import os
import sys
import types
from typing import Any, NamedTuple

from . import _native
from ._places import is_own_file, project_root


class View(NamedTuple):
    tag: str | None = None
    check: bool = True
    project: str = ""  # the reader's
    settings: str | None = None  # the config that the user gave, as JSON
    is_pinned: bool = False
    head: str | None = None  # of the build that this job has made, as JSON
    label: str | None = None  # the tag as the user gave it, if they did

    @classmethod
    def asked_for(
        cls, name: str, tag: str | os.PathLike[str] | None, check: bool, settings: str | None = None
    ) -> "View":
        """For the arguments of `Cache.dataset`."""
        label = None if tag is None else os.fsdecode(tag).encode(errors="backslashreplace").decode()
        return cls(label, bool(check), own_project(), settings, is_pinned="@" in str(name), label=label)


def calling_frame() -> types.FrameType:
    """The innermost one that runs the user's code, or else the outermost."""
    frame = sys._getframe(1)
    while frame.f_back and not is_own_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def own_project() -> str:
    return os.path.join(project_root(calling_frame().f_globals), "")


class _Job:
    """Tells a spawned worker when its job first opened each name. A forked one knows."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (_native.save_job(),)


def _restore(saved: bytes) -> _Job:
    _native.restore_job(saved)
    return _Job()


def pass_job_to_workers() -> None:
    # Each process that multiprocessing starts gets a copy of this, before any of the user's code runs there.
    multiprocessing.current_process()._config.setdefault("phonocache", _Job())  # type: ignore[attr-defined]
