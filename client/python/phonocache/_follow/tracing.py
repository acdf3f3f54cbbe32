"""Sees which files, folders and environment variables a computation reads.

An input's name is one character for its kind, and then what it is, such as a path. The hooks are installed once a
function is cached, and cannot be removed.
"""

import contextlib
import functools
import importlib
import opcode
import os
import re
import stat
import sys
import threading
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _native
from .places import is_installed, is_own_file

_KINDS = _native.trace_kinds()
FILE, ASKED, FOLDER, LINK = map(_KINDS.__getitem__, ["FILE", "ASKED", "FOLDER", "LINK"])
VARIABLE, PROGRAM = map(_KINDS.__getitem__, ["VARIABLE", "PROGRAM"])
RECORD, ASKED_RECORD, DATASET = map(_KINDS.__getitem__, ["RECORD", "ASKED_RECORD", "DATASET"])
CODE, CALL, UNKNOWN = map(_KINDS.__getitem__, ["CODE", "CALL", "UNKNOWN"])
# Of an input as it was when it was read. None if there was none, and a number if that is its digest already.
Signature = tuple[int, ...] | str | int | None
Site = tuple[tuple[types.CodeType, int], ...]  # the user's frames at a read, from the innermost on

# These open files in compiled code, where no audit hook sees it: the path's name and place, and the mode's place.
_LOADERS = {
    ("soundfile", "SoundFile.__init__"): ("file", 1, 2),
    ("h5py", "File.__init__"): ("name", 1, 2),
    ("torchaudio", "load"): ("uri", 0, None),
    ("torch.jit", "load"): ("f", 0, None),
    ("safetensors", "safe_open"): ("filename", 0, None),
}
_PLACE_VARIABLES = re.compile(
    r"(\w+_)?RANK|(\w+_)?WORLD_SIZE|CUDA_VISIBLE_DEVICES|(SLURM|PHONOCACHE|MASTER)_\w+"
)
# What libraries read to find their way about the machine.
_MACHINE_VARIABLES = re.compile(
    r".*(PATH|HOME|DIR|CACHE|PROXY|THREAD|LOG|DEBUG|VERBOS|TOKEN|OFFLINE|TORCH|CUDA|PYTHON|CERT|COLOR|[a-z]).*"
    r"|(HF|TRANSFORMERS|NUMBA|NCCL|OMP|KMP|MKL|XDG|LC|TQDM|JOBLIB|LOKY|AWS|SSH|CONDA|VIRTUAL|_)_?.*"
    r"|LANG(UAGE)?|TE?MP|USER(NAME)?|TERM|COLUMNS|LINES|SHELL|PWD|HOSTNAME|DISPLAY|TZ|CI|NETRC"
)
_PATH_HELPERS = re.compile(r"(<frozen |.*/)(genericpath|posixpath|pathlib(/\w+)?)(>|\.py)")
_BYSTANDERS = re.compile(
    r"<frozen (importlib|zipimport)|.*/(linecache|tempfile|shutil|warnings|logging/\w+|numba/core/caching)\.py$"
)
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/share/zoneinfo/")
_REMEMBERED = 10_000


class Trace:
    def __init__(self) -> None:
        self.started = time.time_ns()
        self.reads: dict[Site, dict[str, Signature]] = {}
        # The inputs of the cached functions that it called, with their digests.
        self.inherited: dict[str, int] = {}
        self.has_spawned = False

    def absorb(self, other: "Trace") -> None:
        for site, names in other.reads.items():
            self.reads[site] = {**names, **self.reads.get(site, {})}
        self.inherited.update(other.inherited)
        self.has_spawned |= other.has_spawned


def stem_of(name: str) -> str:
    return os.path.basename(name[1:].rpartition("\0")[2]).partition(".")[0]


class Reads:
    """The latest inputs of one site, the oldest first."""

    def __init__(self) -> None:
        self.seen: dict[str, Signature] = {}
        self.by_stem: dict[str, set[str]] = {}

    def add(self, name: str, seen: Signature) -> None:
        self.seen.pop(name, None)
        self.seen[name] = seen
        self.by_stem.setdefault(stem_of(name), set()).add(name)
        if len(self.seen) > _REMEMBERED:
            del self.seen[oldest := next(iter(self.seen))]
            self.by_stem[stem_of(oldest)].discard(oldest)
            if not self.by_stem[stem_of(oldest)]:
                del self.by_stem[stem_of(oldest)]


class _Thread(threading.local):
    is_busy = False

    def __init__(self) -> None:
        self.traces: list[Trace] = []


_thread = _Thread()
active: list[Trace] = []  # of all threads
written: set[str] = set()  # what this process has written is no input
updatable: set[str] = set()  # opened for both reading and writing, which is a read unless it changes
history: dict[Site, "Reads"] = {}  # in case the code has kept what it read
sites_of: dict[types.CodeType, set[Site]] = {}
_wrapped: set[tuple[str, str]] = set()


def signature(name: str) -> Signature:
    what = name[1:]
    if name.startswith(VARIABLE):
        return os.environb.get(os.fsencode(what), b"\0").hex()
    try:
        if name.startswith(LINK):
            return os.readlink(what)
        found = os.stat(what)
    except (OSError, ValueError):
        return None
    is_fit = stat.S_ISREG(found.st_mode) if name.startswith(FILE) else stat.S_ISDIR(found.st_mode)
    return (found.st_ino, found.st_size, found.st_mtime_ns) if is_fit else "unfit"


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    was_busy, _thread.is_busy = _thread.is_busy, True
    try:
        yield
    finally:
        _thread.is_busy = was_busy


def is_unseen() -> bool:
    return _thread.is_busy


def _instruction(frame: types.FrameType) -> int:
    """Once code is warm, Python 3.11 makes a call at the instruction before the usual one."""
    is_early = (
        sys.version_info[:2] == (3, 11) and frame.f_code.co_code[frame.f_lasti] == opcode.opmap["PRECALL"]
    )
    return frame.f_lasti + 4 * is_early


def _site() -> Site | None:
    """None if it is Python's own machinery that reads, as in an import."""
    frames: list[tuple[types.CodeType, int]] = []
    frame: types.FrameType | None = sys._getframe(2)
    while frame and frame.f_code is not run.__code__ and len(frames) < 8:
        if is_own_file(frame.f_code.co_filename):
            frames.append((frame.f_code, _instruction(frame)))
        elif not frames and _BYSTANDERS.match(frame.f_code.co_filename):
            return None
        frame = frame.f_back
    return tuple(frames)


def _note(name: str, site: Site | None = None) -> None:
    if _thread.is_busy or (site is None and (site := _site()) is None) or not (site or active):
        return
    with unseen():
        seen = signature(name)
    if seen != "unfit":
        _add(site, name, seen)


def note_digests(inputs: dict[str, int]) -> None:
    site = _site() or ()
    for name, found in inputs.items():
        _add(site, name, found)
        if name[0] == DATASET:
            inherit({name: found})


def has_read(whole: str) -> bool:
    return all(whole in trace.inherited for trace in _traces())


def _traces() -> list[Trace]:
    """A thread without a trace may be doing some computation's work."""
    return _thread.traces[-1:] or list(active)


def _add(site: Site, name: str, seen: Signature) -> None:
    for trace in _traces():
        trace.reads.setdefault(site, {}).setdefault(name, seen)
    if site not in history:
        history[site] = Reads()
        for code, _ in site[:4]:
            sites_of.setdefault(code, set()).add(site)
    history[site].add(name, seen)


def _note_path(kind: str, path: object, is_written: bool = False) -> None:
    if not isinstance(path, str | bytes | os.PathLike) or (text := os.fsdecode(path)).startswith(_SYSTEM):
        return
    if not is_written:
        if not is_installed(text + os.sep):
            _note(kind + text)
    elif active and len(written) < 100 * _REMEMBERED:
        written.add(os.path.abspath(text))


def _note_update(path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and len(updatable) < 100 * _REMEMBERED:
        updatable.add(os.path.abspath(os.fsdecode(path)))
    _note_path(FILE, path)


def _on_open(path: object, _mode: object, flags: int) -> None:
    if flags & os.O_RDWR and not flags & (os.O_CREAT | os.O_TRUNC):
        _note_update(path)
    else:
        _note_path(FILE, path, bool(flags & (os.O_WRONLY | os.O_RDWR)))


def _on_listing(path: object) -> None:
    _note_path(FOLDER, os.curdir if path is None else path)


def _on_spawn(_program: object, words: object, *_: object) -> None:
    for trace in active:
        trace.has_spawned = True
    for word in words if active and isinstance(words, list | tuple) else ():
        for part in (
            os.fsdecode(word).replace("=", " ").split() if isinstance(word, str | bytes | os.PathLike) else ()
        ):
            if os.path.isfile(part) and not part.startswith(("/bin/", "/usr/")) and part != sys.executable:
                _note_path(FILE, part)


def _on_exec(code: object) -> None:
    """A module of the user's that a computation imports by a name that the walk could not know."""
    if (
        active
        and isinstance(code, types.CodeType)
        and is_own_file(code.co_filename)
        and os.path.isfile(code.co_filename)
    ):
        _note(FILE + code.co_filename, ((code, 0),))


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "os.rename": lambda _old, new, *_: _note_path(FILE, new, True),
    "subprocess.Popen": _on_spawn,
    "os.system": lambda command: _on_spawn(None, [command]),
    "exec": _on_exec,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        with contextlib.suppress(Exception):  # It would end the user's own call.
            _EVENTS[event](*arguments)


def _is_called_by_user() -> bool:
    """Directly, or through `os.path` or `pathlib`."""
    frame: Any = sys._getframe(2)
    while frame.f_back and (
        _PATH_HELPERS.fullmatch(frame.f_code.co_filename)
        or (
            frame.f_code.co_name in ("get", "getenv", "__contains__")
            and not is_own_file(frame.f_code.co_filename)
        )
    ):
        frame = frame.f_back
    return is_own_file(frame.f_code.co_filename)


def _watch_environment() -> None:
    read = os._Environ.__getitem__

    def read_variable(self: Any, key: Any) -> Any:
        if isinstance(key, str) and not _PLACE_VARIABLES.fullmatch(key):
            # A copy of the whole environment, as for a subprocess, reads each through the mapping's own methods.
            is_named = active and sys._getframe(1).f_code.co_name not in ("__iter__", "copy", "update")
            if _is_called_by_user() or (is_named and not _MACHINE_VARIABLES.fullmatch(key)):
                _note(VARIABLE + key)
        return read(self, key)

    os._Environ.__getitem__ = read_variable  # type: ignore[method-assign]


def _watch_inquiry(name: str, kind: str) -> None:
    """No audit event tells of `os.stat`, which is behind `exists` and `getsize`, or of `os.readlink`."""
    inquire = getattr(os, name)

    @functools.wraps(inquire)
    def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
        if active and not _thread.is_busy and _is_called_by_user():
            _note_path(kind, path)
        return inquire(path, *args, **kwargs)

    watched.__module__ = "os"
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([watched] if inquire in able else [])
    setattr(os, name, watched)


def _watched(loader: Any, path_name: str, path_at: int, mode_at: int | None) -> Any:
    @functools.wraps(loader, updated=())
    def load(*args: Any, **kwargs: Any) -> Any:
        path = args[path_at] if len(args) > path_at else kwargs.get(path_name)
        mode = args[mode_at] if mode_at and len(args) > mode_at else kwargs.get("mode")
        if mode in ("r+", "a"):
            _note_update(path)
        else:
            _note_path(FILE, path, mode not in (None, "r"))
        return loader(*args, **kwargs)

    return load


def watch_loaders(libraries: Iterable[str] = ()) -> bool:
    """Those that have been imported, or that are among `libraries`. True if one is new."""
    before = len(_wrapped)
    for module, path in _LOADERS.keys() - _wrapped:
        if module in libraries:
            with contextlib.suppress(ImportError, OSError):
                importlib.import_module(module)
        *steps, name = path.split(".")
        owner = functools.reduce(
            lambda found, step: getattr(found, step, None), steps, sys.modules.get(module)
        )
        if owner is not None and name in vars(owner):
            _wrapped.add((module, path))
            loader = vars(owner)[name]
            watched = _watched(loader, *_LOADERS[module, path])
            # Others may have imported it by name.
            for holder in [owner, *(() if steps else list(sys.modules.values()))]:
                if (holder is owner or type(holder) is types.ModuleType) and vars(holder).get(name) is loader:
                    setattr(holder, name, watched)
    return len(_wrapped) > before


@functools.cache
def install() -> None:
    sys.addaudithook(_audit)
    _watch_environment()
    _watch_inquiry("stat", FILE)
    _watch_inquiry("readlink", LINK)
    os.register_at_fork(after_in_child=lambda: active.__setitem__(slice(None), _thread.traces))


def inherit(inputs: dict[str, int]) -> None:
    """Tell the computation that has called a cached function what that one's value came from."""
    for trace in _traces():
        trace.inherited.update(inputs)


def run(trace: Trace, function: Callable[[], Any]) -> Any:
    was_busy, _thread.is_busy = _thread.is_busy, False
    _thread.traces.append(trace)
    active.append(trace)
    try:
        return function()
    finally:
        active.remove(trace)
        _thread.traces.pop()
        _thread.is_busy = was_busy
