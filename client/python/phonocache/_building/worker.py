"""The worker behind `cache.build`, `precompute`, and `phonocache build` with `--python` or `--coqui`.

client/builder/freshness/python_worker.h has the protocol.
"""

import inspect
import json
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import _native
from .._channel import Channel, Greeting, Hello, Request, RowRequest, Setup
from .._follow.trace import watching
from .._function_state import FunctionState
from .answering import Answering
from .calling import Calling
from .failing import Replies
from .following import Following
from .inheritance import reseed_random
from .job import Job, name_of
from .pipeline import Pipeline
from .storing import UnkeptError, call_and_confirm, retract
from .wording import explain, verbatim

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def _take_share(setup: Setup) -> None:
    """Its GPU and its share of the CPUs, before any of the user's code is imported or run here."""
    if setup["device"] is not None:
        # ROCm's runtime prefers the second. Both count among the GPUs that ROCR_VISIBLE_DEVICES leaves.
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = setup["device"]
    threads = setup["threads"]
    if threads >= len(os.sched_getaffinity(0)):
        return
    # A forked worker with one thread runs on a copy of the parent's, whose OpenMP threads are gone.
    if threads > 1 and any(name in os.environ for name in _THREAD_VARIABLES):
        return
    import threadpoolctl

    os.environ.update({name: os.environ.get(name, str(threads)) for name in _THREAD_VARIABLES})
    threadpoolctl.threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(threads, torch.get_num_threads()))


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


def _introduce(job: Job, calling: Calling) -> Greeting:
    given = {"load": job.load and name_of(job.load), "settings": job.settings}
    return {
        "config": {
            "producer": "python",
            "function": job.name,
            **{name: value for name, value in given.items() if value is not None},
            **FunctionState(calling.function, job.ignore).describe(),
        },
        # A parent's own modules are loaded already, whatever becomes of their files.
        "stamp": "" if job.is_hosted else _stamp(),
    }


def _greet(channel: Channel, hello: Greeting) -> None:
    reseed_random()
    # Processes that compile at once can damage numba's cache, after which librosa crashes for good.
    line: Greeting = {**hello, "compiles": "numba" in sys.modules or "librosa" in sys.modules}
    channel.send(line)


def _precompute(job: Job, requests: Iterator[Request], replies: Replies) -> None:
    memoized: Any = job.function

    def store(row: RowRequest) -> None:
        call_and_confirm(memoized, *job.fetch(row[2]))

    def answer(work: Callable[[Any], None], argument: object) -> None:
        try:
            work(argument)
            replies.channel.send({})
        except UnkeptError as error:
            replies.channel.send({"fatal": str(error), "is_full": error.is_full})
        except Exception as error:
            replies.channel.send(replies.for_error(error))

    _greet(replies.channel, {"config": {"producer": "precompute"}, "stamp": "", "stores_itself": True})
    for request in requests:
        if "compute" in request:
            for row in request["compute"]:
                answer(store, row)
        else:
            answer(retract, memoized)


def _prepare(job: Job, is_batched: bool) -> tuple[Following, Hello]:
    calling = Calling(job, is_batched)
    hello: Hello = {**calling.describe(job.is_hosted), **(job.greeting or _introduce(job, calling))}
    return (job.following or Following)(job, calling), hello


def serve(channel: Channel, find_job: Callable[[Setup], Job]) -> None:
    requests = map(json.loads, channel)
    setup: Setup | None = next(requests, None)
    if setup is None:
        return
    channel.mark = verbatim if setup["is_hosted"] else str
    replies = Replies(channel, has_parent=setup["is_hosted"])
    try:
        _take_share(setup)
        watching.install()
        job = find_job(setup)
        job.is_hosted = setup["is_hosted"]
        job.allow_random |= setup["allow_random"]
        if not job.stores_itself:
            following, hello = job.prepared = job.prepared or _prepare(job, setup["is_batched"])
            _greet(channel, hello)
    except (Exception, SystemExit) as error:
        channel.send_error(explain(error))
        return
    if job.stores_itself:
        _precompute(job, requests, replies)
    elif following.calling.works_ahead:
        Pipeline(following, hello, replies, setup["load_threads"]).serve(requests)
    else:
        Answering(following, hello, replies).serve(requests)
