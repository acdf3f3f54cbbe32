"""Starts the workers of a build that runs inside a Python program.

A fork needs no pickling, so any function works. But CUDA cannot be used after one, so a process that has touched a GPU
sends its function to fresh interpreters instead.
"""

import concurrent.futures
import contextlib
import functools
import gc
import importlib
import io
import linecache
import marshal
import multiprocessing.util
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import traceback
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _native
from .._channel import Channel, Setup
from .._errors import InvalidValueError
from .._follow.trace import tracing
from .._follow.walk.start import labels_of
from .._memoize import Memoized
from .._places import disown_main, file_of, is_own_module
from . import worker
from .inheritance import Inheritance
from .job import Job
from .rounds import scratch_file
from .wording import explain

_GPU_FILES = ("/dev/nvidia", "/dev/kfd", "/dev/dxg")
_COMMAND = (
    "import pickle, sys; sys.path = pickle.loads(bytes.fromhex(sys.argv[1])); import {0}; {0}.run_spawned()"
)


def has_touched_gpu() -> bool:
    """Even `torch.cuda.is_available()` does."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return True
    with tracing.unseen():
        return any(
            os.path.realpath(f"/proc/self/fd/{fd}").startswith(_GPU_FILES)
            for fd in os.listdir("/proc/self/fd")
        )


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _initialize(memoized: Memoized[..., Any], state: tuple[Any, Any]) -> None:
    Memoized.__init__(memoized, *state)


def dumps(value: object) -> bytes:
    """What a script or a notebook has defined goes by value."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, given: Any) -> Any:
            # cloudpickle would drop the file's name, by which the code's source is found.
            if isinstance(given, types.CodeType):
                return marshal.loads, (marshal.dumps(given),)
            # It knows a module only by the exact class, which torch.backends.cudnn, for one, does not have.
            if issubclass(type(given), types.ModuleType) and type(given) is not types.ModuleType:
                for name, module in list(sys.modules.items()):
                    if module is given:
                        return importlib.import_module, (name,)
            is_lru = type(given).__name__ == "_lru_cache_wrapper"
            if not (is_lru or type(given) is Memoized) or given.__module__ != "__main__":
                return super().reducer_override(given)
            if is_lru:
                return _cached, (given.__wrapped__, given.cache_parameters())
            return object.__new__, (Memoized,), (given._function, given._settings), None, None, _initialize

    Pickler(out := io.BytesIO()).dump(value)
    return out.getvalue()


def cell_sources() -> dict[str, Any]:
    """For another interpreter's `linecache`."""
    return {name: entry for name, entry in list(linecache.cache.items()) if entry[1:2] == (None,)}


def _surroundings(job: Job) -> dict[str, Any]:
    """What a fresh interpreter would lack: the cells' source, and settings that were changed after their import."""
    modules = [module for module in list(sys.modules.values()) if type(module) is types.ModuleType]
    labels, script = (
        labels_of([job.function, job.load], job.ignore),
        file_of(vars(sys.modules["__main__"])) + ": ",
    )
    return {
        "lines": cell_sources(),
        "settings": {
            module.__name__: {
                name: value
                for name, value in vars(module).items()
                if type(value) in (bool, int, float, str) and not name.startswith("_")
            }
            for module in modules
            if module.__name__ != "__main__" and getattr(module, "__file__", None) and is_own_module(module)
        },
        # What the script holds is sent as it is.
        "labels": {label: found for label, found in labels.items() if not label.startswith(script)},
    }


def _has_news(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


class Resident(NamedTuple):
    """A worker that keeps its model between builds. It stops itself where another would exit."""

    pid: int
    control: socket.socket

    def is_alive(self) -> bool:
        return not _has_news(self.control)

    def is_idle(self) -> bool:
        with open(f"/proc/{self.pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] == "T"


class Starter:
    def __init__(self, job: Job, stack: contextlib.ExitStack, residents: list[Resident] | None) -> None:
        """With `residents`, the workers are those, and stay for the next build of the same job."""
        self.job, self.stack, self.residents = job, stack, residents
        self.sent: int | None = None  # the file that holds the job, if the workers are not forked
        self.inheritance = Inheritance()
        if residents is not None or has_touched_gpu():
            self.send_job()

    def send_job(self) -> None:
        job = self.job
        self.inheritance.add_settings()
        try:
            pickled = dumps(job)
        except Exception as error:
            raise UnsendableError(
                f"this process has used a GPU, so the function has to be sent to fresh ones, which failed with "
                f"{explain(error)}; make that object in the __init__ of a class, and pass the class"
            ) from None
        self.sent = scratch_file(self.stack)
        with open(self.sent, "wb", closefd=False) as file:
            pickle.dump((_surroundings(job), self.inheritance, pickled), file)

    def start(self, threads: int) -> tuple[int, int]:
        """Give the worker's process id, and this end of its connection."""
        # The rows' own code may have used a GPU since the last worker was forked.
        if self.sent is None and has_touched_gpu():
            self.send_job()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if self.sent is None:
                pid = self.fork(theirs, threads)
            else:
                pid = (
                    self.spawn(theirs, self.sent) if self.residents is None else self.wake(theirs, self.sent)
                )
            return pid, ours.detach()

    def wake(self, connection: socket.socket, sent: int) -> int:
        assert self.residents is not None
        self.residents[:] = filter(Resident.is_alive, self.residents)
        resident = next(filter(Resident.is_idle, self.residents), None)
        if resident is None:
            ours, theirs = socket.socketpair()
            with theirs:
                self.residents.append(resident := Resident(self.spawn(theirs, -1), ours))
        socket.send_fds(resident.control, [b"."], [connection.fileno(), sent, *self.job.spools])
        os.kill(resident.pid, signal.SIGCONT)
        return resident.pid

    def spawn(self, connection: socket.socket, sent: int) -> int:
        words = [pickle.dumps(sys.path).hex(), str(connection.fileno()), str(sent)]
        process = subprocess.Popen(
            [sys.executable, "-c", _COMMAND.format(__name__), *words],
            stdin=subprocess.DEVNULL,
            pass_fds=[connection.fileno(), *([sent, *self.job.spools] if sent >= 0 else [])],
        )
        process.returncode = 0  # The builder waits for it.
        return process.pid

    @functools.cached_property
    def fresh_thread(self) -> concurrent.futures.Executor:
        """It lasts as long as the build, since a worker dies with the thread that has forked it."""
        return self.stack.enter_context(concurrent.futures.ThreadPoolExecutor(1))

    def fork(self, connection: socket.socket, threads: int) -> int:
        import threadpoolctl

        run = functools.partial(_fork, self.job, connection, self.inheritance)
        # OpenMP's threads belong to the thread that has used them, and a copy of that one would wait for them for ever.
        has_openmp = any(pool["user_api"] == "openmp" for pool in threadpoolctl.threadpool_info())
        return self.fresh_thread.submit(run).result() if has_openmp and threads > 1 else run()


class UnsendableError(InvalidValueError):
    """The job cannot be pickled."""


def _become_worker(fd: int) -> Channel:
    _native.die_with_parent()
    channel = Channel(fd)
    # The parent decides what Ctrl-C means, and its other handlers are not for here.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    channel.forward_warnings()
    return channel


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _fork(job: Job, connection: socket.socket, inheritance: Inheritance) -> int:
    def find_job(setup: Setup) -> Job:
        inheritance.restore(setup)
        return job

    _flush()
    # A child drops what other threads keep in a threading.local, as phonemizer does its backends. Nothing of the
    # parent's may be finalized there, since espeak, for one, would wait for a thread that is gone.
    kinds: list[type] = [threading.local]
    for kind in kinds:
        kinds += kind.__subclasses__()
    stores = [each for each in gc.get_referrers(*kinds) if type(each) in kinds]
    _held = gc.get_referents(*gc.get_referents(*stores))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside other threads
        if pid := os.fork():
            return pid
    gc.freeze()  # Likewise for the parent's garbage.
    status = 1
    hooks: Any = multiprocessing.util
    try:
        # As in multiprocessing's own children. A manager's proxy would otherwise share the parent's connection.
        hooks._finalizer_registry.clear()
        hooks._run_after_forkers()
        worker.serve(_become_worker(connection.detach()), find_job)
        status = 0
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        hooks._run_finalizers()
        _flush()
        os._exit(status)


def _receive(sent: int, setup: Setup) -> Job:
    # All workers share the descriptor's position.
    with open(f"/proc/self/fd/{sent}", "rb") as file:
        surroundings, inheritance, pickled = pickle.load(file)
    linecache.cache.update(surroundings["lines"])
    inheritance.prepare(setup)
    job: Job = pickle.loads(pickled)
    for name in surroundings["settings"].keys() & sys.modules.keys():
        vars(sys.modules[name]).update(surroundings["settings"][name])
    inheritance.restore(setup)
    here = labels_of([job.function, job.load], job.ignore) if setup["number"] == 0 else {}
    if differing := [
        label for label, found in here.items() if surroundings["labels"].get(label, found) != found
    ]:
        raise InvalidValueError(
            f"the workers import your modules anew, as this process has used a GPU, and so have another "
            f"{', '.join(differing[:5])} than it has; set that up in the __init__ of a class that you pass, or "
            "at import without an unseeded draw, or name it in ignore= if it does not affect the values"
        )
    return job


def _reside(control: socket.socket) -> None:
    kept: list[Job] = []

    def find_job(setup: Setup) -> Job:
        if not kept:
            kept.append(_receive(fds[1], setup))
        kept[0].spools = tuple(fds[2:])
        return kept[0]

    while fds := socket.recv_fds(control, 1, 16)[1]:
        with contextlib.closing(_become_worker(fds[0])) as channel:
            worker.serve(channel, find_job)
        for fd in fds[1:]:
            os.close(fd)
        _flush()
        # Nobody would wake an orphan.
        if not _has_news(control):
            os.kill(os.getpid(), signal.SIGSTOP)


def run_spawned() -> None:
    disown_main()
    fd, sent = map(int, sys.argv[2:])
    del sys.argv[1:]
    if sent < 0:
        os.set_inheritable(fd, False)
        _reside(socket.socket(fileno=fd))
    else:
        worker.serve(_become_worker(fd), functools.partial(_receive, sent))
