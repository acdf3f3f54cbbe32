"""Keeps what each running computation has read, and where in the user's code. `watching` tells it of the reads.

An input's name is one character for its kind, and then what it is, such as a path.
"""

import array
import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import threading
import time
import types
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any, NamedTuple

from ... import _native
from ..._places import is_installed, is_own_file

_KINDS = _native.trace_kinds()
FILE, ASKED, FOLDER, LINK = map(_KINDS.__getitem__, ["FILE", "ASKED", "FOLDER", "LINK"])
VARIABLE, PROGRAM = map(_KINDS.__getitem__, ["VARIABLE", "PROGRAM"])
RECORD, ASKED_RECORD, DATASET = map(_KINDS.__getitem__, ["RECORD", "ASKED_RECORD", "DATASET"])
UPSTREAM = RECORD, ASKED_RECORD, DATASET
CODE, CALL, UNKNOWN = map(_KINDS.__getitem__, ["CODE", "CALL", "UNKNOWN"])
# Of an input as it was when it was read. None if there was none, and a number if that is its digest already.
Signature = tuple[int, ...] | str | int | None
# The user's frames at a read, from the innermost on: each one's code, and its line with a place in that.
Site = tuple[tuple[types.CodeType, tuple[Any, ...]], ...]

# What these read and run is no input: Python's own machinery, and compilers.
_BYSTANDERS = re.compile(
    r"<frozen (importlib|zipimport)|.*/(linecache|tempfile|warnings|platform|ctypes/util|logging/\w+)\.py$"
    r"|.*/numba/core/caching\.py$"
)
_COMPILERS = re.compile(r".*/(torch/_inductor|triton|torchinductor_[^/]*)[/.]")
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/share/zoneinfo/")
_REMEMBERED = 10_000
_DEPTH = 8


class Reach(NamedTuple):
    """Says which other threads may be doing a function's work."""

    hands_over: bool = True  # any, as its code names a queue, a pool or the like
    uses_libraries: bool = True  # those of libraries
    codes: Collection[types.CodeType] = ()  # those in which a library has called one of these

    def includes(self, site: Site, is_cached_call: bool) -> bool:
        if (
            self.hands_over
            or not self.uses_libraries
            or threading.current_thread() is threading.main_thread()
        ):
            return self.hands_over
        return len(site) == _DEPTH or site[-1][0] in self.codes if site else not is_cached_call


class Trace:
    def __init__(self, reach: Reach = Reach()) -> None:  # noqa: B008
        self.started, self.reach = time.time_ns(), reach
        self.reads: dict[Site, dict[str, Signature]] = {}
        self.wholes: dict[str, int] = {}  # the digests of the datasets that it has read whole
        self.written: set[str] = set()
        self.has_spawned = False
        self.report: IO[bytes] | None = None  # to which its forked workers append what they read

    def absorb(self, other: "Trace") -> None:
        for site, names in other.reads.items():
            self.reads[site] = {**names, **self.reads.get(site, {})}
        self.written |= other.written
        self.has_spawned |= other.has_spawned


def stem_of(name: str) -> str:
    return os.path.basename(name[1:].rpartition("\0")[2]).partition(".")[0]


def holder_of(name: str) -> str:
    """The input that covers it: a record's name without its key, or a folder's with a NUL at its end."""
    if name[0] in UPSTREAM:
        return RECORD + "\0".join(name[1:].split("\0", 2)[:2]) + "\0"
    return FOLDER + (os.path.dirname(name[1:]) or os.curdir) + "\0" if name[0] in (FILE, ASKED) else ""


class Forgotten:
    """Inputs of one kind from one folder or dataset. A corpus has millions, so only the first is kept whole."""

    def __init__(self, name: str, seen: Signature) -> None:
        self.name, self.seen = name, seen
        self.hashes = array.array("q")  # of each file's name and of its signature, in turn

    def has_changed(self) -> bool:
        then = dict(zip(self.hashes[::2], self.hashes[1::2], strict=False))
        folder = os.path.dirname(self.name[1:])
        try:
            names = [FILE + os.path.join(folder, entry) for entry in os.listdir(folder or os.curdir)]
        except OSError:
            return False
        return any(then[hash(name)] != hash(signature(name)) for name in names if hash(name) in then)


class Reads:
    """The latest inputs of one site, the oldest first."""

    def __init__(self) -> None:
        self.seen: dict[str, Signature] = {}
        self.forgotten: dict[tuple[str, str], Forgotten] = {}  # the older ones, by kind and holder
        self.by_stem: dict[str, set[str]] = {}
        self.unsorted: dict[str, None] = {}  # not yet in `by_stem`, which most functions never need
        self.may_be_joined = False  # into one value, such as a mean, and not kept each for its own key

    def add(self, name: str, seen: Signature) -> None:
        self.seen.pop(name, None)
        self.seen[name] = seen
        self.unsorted[name] = None
        if len(self.seen) > 2 * _REMEMBERED:
            items = list(self.seen.items())
            for old, then in items[:-_REMEMBERED]:
                if (place := (old[0], holder_of(old) or old)) not in self.forgotten:
                    self.forgotten[place] = Forgotten(old, then)
                if old[0] == FILE:
                    self.forgotten[place].hashes.extend((hash(old), hash(then)))
            self.seen = dict(items[-_REMEMBERED:])
            self.by_stem, self.unsorted = {}, dict.fromkeys(self.seen)

    def with_stem(self, stem: str) -> list[str]:
        """Another thread may be doing the same, so a name leaves the list only once it can be found."""
        by_stem, unsorted = self.by_stem, self.unsorted
        for name in list(unsorted):
            by_stem.setdefault(stem_of(name), set()).add(name)
            unsorted.pop(name, None)
        return list(by_stem.get(stem, ()))


class _Thread(threading.local):
    def __init__(self) -> None:
        self.is_busy = False
        self.traces: list[Trace] = []


_thread = _Thread()
active: list[Trace] = []  # of all threads
_inherited: list[Trace] = []  # those that a parent process is running
keepers: list[types.CodeType] = []  # these may keep a record for a later computation
updatable: set[str] = set()  # opened for both reading and writing, which is a read unless it changes
history: dict[Site, "Reads"] = {}  # in case the code has kept what it read
sites_of: dict[types.CodeType, set[Site]] = {}
find_program, _status_of = shutil.which, os.stat  # without the hooks


def signature(name: str) -> Signature:
    kind, what = name[0], name[1:]
    if kind == VARIABLE:
        return os.environb.get(os.fsencode(what), b"\0").hex()
    try:
        if kind == LINK:
            return os.readlink(what)
        found = _status_of((find_program(what) or "") if kind == PROGRAM else what)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode) if kind == FOLDER else stat.S_ISREG(found.st_mode):
        return found.st_ino, found.st_size, found.st_mtime_ns
    return "no file" if kind == ASKED else "unfit"


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    was_busy, _thread.is_busy = _thread.is_busy, True
    try:
        yield
    finally:
        _thread.is_busy = was_busy


def is_inside(reach: Reach) -> bool:
    """Whether this thread is computing for the function that has this reach."""
    return any(trace.reach is reach for trace in _thread.traces)


def is_in_keeper() -> bool:
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_code not in keepers:
        frame = frame.f_back
    return frame is not None


def follows_records() -> bool:
    """As is_tracing() in the extension."""
    return bool(active or (keepers and is_in_keeper()))


@functools.lru_cache(maxsize=4096)
def _place(code: types.CodeType, offset: int) -> tuple[Any, ...]:
    """The offset alone will not do, since Python 3.11 makes a call from another instruction once it is warm."""
    if sys.version_info >= (3, 11):
        return next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None), offset


@functools.lru_cache(maxsize=4096)
def _role(file: str) -> str:
    if _COMPILERS.match(file):
        return "compiler"
    if file.endswith("/torch/_dynamo/convert_frame.py"):
        return "dynamo"  # It reads the user's source, but also variables on that code's behalf.
    return "own" if is_own_file(file) else "bystander" if _BYSTANDERS.match(file) else "library"


def site_of_read(*passed: str) -> Site | None:
    """None if Python's machinery or a compiler reads, unless its `_role` is among those to be `passed`."""
    if _thread.is_busy:
        return None
    frames: list[tuple[types.CodeType, tuple[Any, ...]]] = []
    frame: types.FrameType | None = sys._getframe(1)
    while frame and (code := frame.f_code) is not run.__code__ and len(frames) < _DEPTH:
        if (role := _role(code.co_filename)) == "own":
            frames.append((code, _place(code, frame.f_lasti)))
        elif not frames and role != "library" and role not in passed:
            return None
        frame = frame.f_back
    return tuple(frames)


def own_traces() -> list[Trace]:
    return _thread.traces[-1:]


def traces_at(site: Site, is_cached_call: bool = False) -> list[Trace]:
    """The computations for which this thread reads."""
    return own_traces() or [each for each in list(active) if each.reach.includes(site, is_cached_call)]


def note(name: str, site: Site | None) -> None:
    if site is not None and (site or active):
        with unseen():
            seen = signature(name)
        if seen != "unfit":
            add(site, {name: seen}, traces_at(site))


def note_path(kind: str, path: str, site: Site | None) -> None:
    if not path.startswith(_SYSTEM) and not is_installed(path + os.sep):
        note(kind + path, site)


def note_written(path: str) -> None:
    for trace in (_thread.traces or traces_at(site_of_read() or ())) if active else ():
        trace.written.add(os.path.abspath(path))
        if trace in _inherited:
            _report(trace, {}, [os.path.abspath(path)])


def note_update(path: str, site: Site | None) -> None:
    if len(updatable) < 100 * _REMEMBERED:
        updatable.add(os.path.abspath(path))
    note_path(FILE, path, site)


def inherit(inputs: dict[str, int]) -> None:
    """Tell the computation that has called a cached function what that one's value came from."""
    if (site := site_of_read("bystander", "dynamo")) is not None:
        add(site, inputs, traces_at(site, is_cached_call=True))


def add(site: Site, inputs: dict[str, Any], traces: list[Trace]) -> None:
    for trace in traces:
        names = trace.reads.setdefault(site, {})
        names.update(new := {name: seen for name, seen in inputs.items() if name not in names})
        if new and trace in _inherited:
            _report(trace, new, [])
    if (reads := history.get(site)) is None:
        reads = history[site] = Reads()
        for code, _ in site[:4]:
            sites_of.setdefault(code, set()).add(site)
    for name, seen in inputs.items() if site or traces else ():
        reads.add(name, seen)


def _before_fork() -> None:
    for trace in _thread.traces[-1:]:
        with unseen():
            trace.report = trace.report or tempfile.TemporaryFile("a+b", 0)  # noqa: SIM115


def _in_child() -> None:
    active[:], _inherited[:] = _thread.traces, _thread.traces


def _report(trace: Trace, inputs: dict[str, Signature], written: list[str]) -> None:
    # A worker may outlive the computation, which takes the file's permissions away as it ends.
    if trace.report and os.fstat(trace.report.fileno()).st_mode & stat.S_IWUSR:
        trace.report.write(json.dumps([inputs, written]).encode() + b"\n")


def _take_report(trace: Trace, report: IO[bytes]) -> None:
    with report:
        os.fchmod(report.fileno(), 0)
        report.seek(0)
        lines = report.read().split(b"\n")[:-1]
    trace.report = None
    for inputs, written in map(json.loads, lines):
        add((), {name: tuple(seen) if type(seen) is list else seen for name, seen in inputs.items()}, [trace])
        trace.written.update(written)


def follow_forks() -> None:
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def run(trace: Trace, function: Callable[[], Any]) -> Any:
    was_busy, _thread.is_busy = _thread.is_busy, False
    _thread.traces.append(trace)
    active.append(trace)
    try:
        return function()
    finally:
        active.remove(trace)
        _thread.traces.pop()
        if trace.report and trace not in _inherited:
            _take_report(trace, trace.report)
        _thread.is_busy = was_busy
