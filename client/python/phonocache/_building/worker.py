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
from .._channel import Channel
from .._follow import watching
from .._function_state import FunctionState
from .answering import Answering
from .calling import Calling
from .failing import Replies
from .following import Following
from .inheritance import reseed_random
from .job import Job, name_of
from .pipeline import Pipeline
from .place import take_place
from .storing import UnkeptError, call_and_confirm, retract
from .wording import explain, verbatim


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


def _introduce(job: Job, calling: Calling) -> dict[str, Any]:
    given = {"load": job.load and name_of(job.load), "settings": job.settings}
    return {
        "config": {
            "producer": "python",
            "function": job.name,
            **{name: value for name, value in given.items() if value is not None},
            **FunctionState(calling.function, job.ignore).describe(),
        },
        # A parent's own modules are loaded already, whatever becomes of their files.
        "stamp": "" if job.cache else _stamp(),
    }


def _greet(channel: Channel, hello: dict[str, Any]) -> None:
    reseed_random()
    # Processes that compile at once can damage numba's cache, after which librosa crashes for good.
    channel.send({**hello, "compiles": "numba" in sys.modules or "librosa" in sys.modules})


def _precompute(job: Job, requests: Iterator[dict[str, Any]], replies: Replies) -> None:
    memoized: Any = job.function
    _greet(replies.channel, {"config": {"producer": "precompute"}, "stamp": "", "stores_itself": True})
    for request in requests:
        for row in request.get("compute", [None]):
            try:
                if row is None:
                    retract(memoized)
                else:
                    call_and_confirm(memoized, *job.fetch(row[2]))
                replies.channel.send({})
            except UnkeptError as error:
                replies.channel.send({"fatal": str(error), "is_full": error.is_full})
            except Exception as error:
                replies.channel.send(replies.for_error(error))


def serve(
    channel: Channel, find_job: Callable[[dict[str, Any]], Job], hello: dict[str, Any] | None = None
) -> None:
    """`find_job` may put into `hello` what the worker is to say of itself."""
    requests = map(json.loads, channel)
    if (setup := next(requests, None)) is None:
        return
    channel.mark = verbatim if setup["is_hosted"] else str
    try:
        take_place(setup)
        watching.install()
        job = find_job(setup)
        job.allow_random |= setup["allow_random"]
        replies = Replies(channel, has_parent=job.cache is not None)
        if not job.stores_itself:
            if not job.prepared:
                calling = Calling(job, setup["is_batched"])
                greeting = {**calling.describe(job.cache is not None), **(hello or _introduce(job, calling))}
                job.prepared = (job.following or Following)(job, calling), greeting
            _greet(channel, job.prepared[1])
    except (Exception, SystemExit) as error:
        channel.send_error(explain(error))
        return
    if job.stores_itself:
        _precompute(job, requests, replies)
    elif (following := job.prepared[0]).calling.works_ahead:
        Pipeline(following, job.prepared[1], replies, setup["load_threads"]).serve(requests)
    else:
        Answering(following, job.prepared[1], replies).serve(requests)
