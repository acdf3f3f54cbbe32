"""Runs `Cache.build` on the actors of a Ray cluster. Ray divides the rows, and tries a lost task again."""

import json
import linecache
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._building import starting
from .._building.front import BuildResult, Task, own_view, several
from .._building.host import Failures
from .._building.origin import Origin
from .._building.rows import Planner
from .._cache import Cache, connect
from .._dataset import Dataset
from .._errors import CacheError, InvalidValueError
from .._frameworks import needs

with needs("ray"):
    import ray.data


__all__ = ["build"]

_WITNESSES = 8
_NOT_FOR_TASKS = ("shard", "prune", "output", "devices", "check", "dry_run")


class _Actor:
    def __init__(self, job: bytes, lines: dict[str, Any]) -> None:
        linecache.cache.update(lines)
        cache, remote, self.name, self.function, self.config, self.task, self.options = pickle.loads(job)
        self.cache = cache or connect(remote=remote)

    def __call__(self, table: Any) -> dict[str, list[Any]]:
        options: dict[str, Any] = {**self.options, "skip_bad": True, "progress": False}
        files = several(options.get("files", ())) + (() if options.get("audio") is None else ("audio",))
        planner = Planner(
            self.cache, options.pop("key", None), options.get("length"), files, options.get("audio")
        )
        planner.noted = []
        try:
            # As one shard of a whole, it fails unless its results are published.
            result = self.cache.build(
                self.name,
                table.to_pylist(),
                self.function,
                self.config,
                tag=self.task,
                key=planner,
                shard=(0, 1),
                **options,
            )
            summary = {**vars(result), "dataset": result.dataset.fingerprint}
            listed = self.task.host.summary
            summary |= {"head": listed.head, "handed": listed.handed.hex()}
        except InvalidValueError as error:
            if not (rejected := getattr(error, "rejected", None)):
                raise
            summary = {"rejected": rejected}
        digests = (
            _native.digest(key.encode(errors="surrogatepass"))[:8] + source[:8]
            for key, source in planner.noted
            if source
        )
        return {"summary": [json.dumps(summary)], "digests": [b"".join(digests).hex()]}


def _check_keys(name: str, digests: bytes) -> None:
    keys = np.unique(np.frombuffer(digests, np.uint64).reshape(-1, 2), axis=0)[:, 0]
    if clashes := int((keys[1:] == keys[:-1]).sum()):
        raise InvalidValueError(
            f"dataset {name!r}: {clashes} rows have the key of another row with other inputs, and only one of each is "
            "stored; give every row a key of its own"
        )


def build(
    name: str,
    rows: Any,
    function: Callable[..., Any],
    config: object = None,
    *,
    tag: str | None = None,
    cache: Cache | None = None,
    actors: int | tuple[int, int] | None = None,
    num_cpus: float = 1,
    num_gpus: float = 0,
    rows_per_task: int = 10000,
    skip_bad: bool = False,
    **options: Any,
) -> BuildResult:
    """Compute the records of `rows` that the remote lacks, and return once all are published.

    `rows` is a Ray dataset, or a list of dicts. Each task is one `cache.build` with these `options`. A class
    makes its instance once for each actor. It uses its node's default daemon, or the one that `cache` names there.
    `actors` is their number, or the least and the most; each gets `num_cpus` and `num_gpus`.
    """
    given, cache = cache, cache or connect()
    if not cache.remote:
        raise InvalidValueError(
            "the nodes need a remote to publish to; set PHONOCACHE_REMOTE, or pass a cache with remote="
        )
    if unfit := [option for option in _NOT_FOR_TASKS if option in options]:
        raise InvalidValueError(
            f"{unfit[0]}= does not go with Ray, which divides the rows and the GPUs itself"
        )
    least, most = (actors, actors) if isinstance(actors, int) else actors or (1, None)
    origin = Origin(cache, name, None, ())
    corpus = rows if isinstance(rows, ray.data.Dataset) else ray.data.from_items(list(rows))
    first = corpus.limit(_WITNESSES).iter_batches(batch_size=None, batch_format="pyarrow")
    witnesses = [row for table in first for row in table.to_pylist()]
    task = Task(tag, {option: origin.options.get(option) for option in ("site", "command")}, witnesses)
    job = starting.dumps((given, cache.remote, name, function, config, task, options))
    tasks = corpus.map_batches(
        _Actor,
        fn_constructor_args=(job, starting.cell_sources()),
        batch_size=rows_per_task,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=least, max_size=most, max_tasks_in_flight_per_actor=1),
        num_cpus=num_cpus,
        num_gpus=num_gpus,
    ).take_all()
    summaries = [json.loads(each["summary"]) for each in tasks]
    failures = Failures(
        name, {key: cause for summary in summaries for key, cause in summary["rejected"].items()}
    )
    variants = {summary["dataset"] for summary in summaries if "dataset" in summary}
    if not variants:
        failures.conclude(False)
        raise InvalidValueError(f"dataset {name!r}: there are no rows")
    if len(variants) > 1:
        raise CacheError(
            f"dataset {name!r}: the nodes have filled {len(variants)} variants, so their code, files or libraries give "
            "different values; `phonocache status` lists them"
        )
    _check_keys(name, b"".join(bytes.fromhex(each["digests"]) for each in tasks))
    counts: dict[str, Any] = {
        count: sum(summary.get(count, 0) for summary in summaries)
        for count in ("computed", "unchanged", "repeated", "pruned")
    }
    done = [summary for summary in summaries if "dataset" in summary]
    found = cache.dataset(f"{name}@{variants.pop()}")
    stored = Dataset(cache, name, found._identity()[2], found._options, view=None)
    handed = [bytes.fromhex(summary["handed"]) for summary in done]
    head = _native.end_tasks(
        stored, done[0]["tag"], done[0]["head"], handed, 0 if skip_bad else len(failures.causes)
    )
    failures.conclude(skip_bad)
    if tag is None:
        origin.count()
    dataset = stored._twin(own_view(done[0]["tag"], head))
    return BuildResult(dataset, rejected=failures.causes, tag=done[0]["tag"], **counts)
