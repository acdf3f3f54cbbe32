"""`Cache.build`."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

from .. import _native
from .._channel import Signature
from .._configs import config_data
from .._connection import Connection
from .._dataset import Dataset
from .._errors import InvalidValueError
from .._follow.own_variant import OwnVariant
from .._follow.walk.start import is_path
from .._memoize import Memoized
from .._options import Options, Tolerance, checked_tolerance
from .._view import View, own_project
from . import corpora
from .job import Job, name_of
from .origin import Origin
from .progress import Progress
from .rounds import Rounds
from .rows import Pick, Planner

if TYPE_CHECKING:
    from .host import Host
    from .starting import Resident


@dataclasses.dataclass(frozen=True)
class BuildResult:
    """What became of the rows of `Cache.build`. Each is computed, unchanged, repeated or rejected."""

    __module__ = "phonocache"
    dataset: Dataset
    computed: int
    unchanged: int
    repeated: int
    pruned: int
    rejected: dict[str, str]
    tag: str | None = None
    reasons: dict[str, int] = dataclasses.field(default_factory=dict)  # after a dry run


@dataclasses.dataclass
class Task:
    """Stands for `tag` in one of several calls whose rows their caller lists as one build."""

    tag: str | None
    origin: dict[str, object]
    witnesses: list[Any]  # the first rows of all
    residents: "list[Resident]" = dataclasses.field(default_factory=list)  # the workers of earlier calls
    host: "Host | None" = None


def several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)


def build(
    cache: Connection,
    /,
    name: str,
    rows: Iterable[Any] | str | os.PathLike[str],
    function: Callable[..., Any],
    config: object = None,
    *,
    tag: str | Task | None = None,
    key: Pick | Planner = None,
    files: Iterable[str] = (),
    audio: str | None = None,
    load: Callable[..., Any] | None = None,
    load_threads: int | None = None,
    batch_size: int | None = None,
    length: Pick = None,
    max_tokens: float | None = None,
    devices: str | int | Iterable[Any] | None = None,
    jobs: int | None = None,
    row_timeout: float | None = None,
    skip_bad: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    check: bool = False,
    shard: str | tuple[int, int] | None = None,
    output: str | os.PathLike[str] | None = None,
    depends: Iterable[object] = (),
    ignore: Iterable[str] = (),
    allow_random: bool = False,
    allow_padding: bool = False,
    allow_empty: bool = False,
    allow_nonfinite: bool = False,
    vocab_size: int | None = None,
    shared: bool = False,
    compress: bool = False,
    tolerance: Tolerance = None,
    progress: bool = True,
) -> BuildResult:
    """Compute, in worker processes, the records of `rows` that the dataset `name` lacks or has stale.

    `function` may be a class, of which each worker makes one instance. Its parameters are filled from the columns
    and from `config` by name; with `batch_size` or `max_tokens` it gets a list for each column, and gives a list.
    `load` adds columns ahead of time. `key` and `length` are a column or a function of the row, and the columns in
    `files` are paths that count by their contents. Bad rows raise `InvalidValueError` once the others are stored,
    unless `skip_bad`. The result's dataset has exactly these rows, which `tag` names for other processes.
    The other options are those of `phonocache build`.
    """
    from .host import Host, device_list, pending_question  # Those who only read need not wait for these.

    if isinstance(function, Memoized):
        own = function._settings.options
        compress = compress or own.compress
        if own.tolerance and tolerance is not None and checked_tolerance(tolerance) != own.tolerance:
            raise InvalidValueError(
                f"the function's tolerance is {own.tolerance}, not {tolerance}; leave the option out"
            )
    options = Options.checked(allow_empty, allow_nonfinite, vocab_size, shared, 600, compress, tolerance)
    Dataset(cache, name, "{}", options, view=None)  # refuses an unfit name
    for label, given in [("function", function), ("load", load or print)]:
        if not callable(given):
            raise TypeError(f"{label} must be a function or a class, not {type(given)}")
    files = several(files) if audio is None else (*several(files), "audio")
    models: list[object] = []
    settings = None if config is None else config_data(name, config, found=models)
    paths = [each for each in several(depends) if is_path(each)]
    objects = [each for each in several(depends) if not is_path(each)]
    job = Job(
        function, name_of(function), load, config, files, cache, settings=settings, allow_random=allow_random
    )
    job.depends, job.ignore = (*objects, *models), several(ignore)
    planner = key if isinstance(key, Planner) else Planner(cache, key, length, files, audio)
    job.answers_calls = planner.is_keyed
    if not isinstance(tag, str | Task | None):
        raise TypeError(f"tag must be a text, not {type(tag)}")
    task = tag if isinstance(tag, Task) else None
    origin, question = Origin(cache, name, rows, job.ignore), pending_question()

    def read(rounds: Rounds, signature: Signature, shard: tuple[int, int]) -> Iterator[bool]:
        for row in task.witnesses if task and cache.remote else ():
            rounds.add(planner.witness(row, signature), is_witness=True)
        witnesses = _native.WITNESSES if cache.remote and not task else 0
        yield from planner.read(corpora.stream(rows), rounds, signature, shard, witnesses)

    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(Progress(name, rows, progress))
        host = Host(name, job, read, bar, stack, task.residents if task else None)
        if task:
            task.host = host
        host.run(
            {
                **(cast("_native.RowOrigin", task.origin) if task else origin.options),
                "python": job.name,
                "tag": tag.tag if isinstance(tag, Task) else tag,
                "is_task": task is not None,
                "dry_run": bool(dry_run),
                "question": question.text if question else None,
                "audio": audio,
                "load_threads": load_threads,
                "batch_size": batch_size,
                "length": length is not None,
                "max_tokens": max_tokens,
                "devices": device_list(devices),
                "jobs": jobs,
                "row_timeout": row_timeout,
                "skip_bad": bool(skip_bad),
                "prune": bool(prune),
                "is_whole": task is not None or not isinstance(key, Planner),
                "check": bool(check),
                "shard": "/".join(map(str, shard)) if isinstance(shard, tuple | list) else shard,
                "output": output,
                "allow_padding": bool(allow_padding),
                "allow_empty": bool(allow_empty),
                "allow_nonfinite": bool(allow_nonfinite),
                "vocab_size": vocab_size,
                "shared": bool(shared),
                "compress": options.compress,
                "tolerance": options.tolerance or None,
            },
            paths,
        )
    OwnVariant.builds += 1
    host.failures.conclude(skip_bad)
    summary = host.summary
    is_listed = summary.head is not None and not task
    if tag is None and (is_listed or question):
        origin.count()
    view = own_view(summary.tag, summary.head) if is_listed else View(project=own_project())
    if dry_run or question:
        view = view._replace(tag=summary.tag, check=not question)
    return BuildResult(
        Dataset(cache, name, summary.config, options, view=None if isinstance(key, Planner) else view),
        summary.computed,
        summary.unchanged,
        summary.repeated,
        summary.pruned,
        host.failures.causes,
        summary.tag,
        {reason: count for reason, count in summary.reasons.items() if count},
    )


def own_view(tag: str | None, head: str | None) -> View:
    """Of a build that this process has just run."""
    return View(tag, project=own_project(), head=head, label=json.loads(head or "{}").get("given"))
