"""The mean and deviation that f0 and energy are normalised with.

Coqui takes them from the first dataset that it builds on a cache path, which is the training set, and gives the
evaluation set the same. Here a training set always gets the figures of its own rows, and an evaluation set those of
the last training set. `get_data_loader` says which of the two it is building. A dataset that is built without
it never gets the figures of an earlier run's training set: only one of this process can lend them.
"""

import contextlib
import inspect
import logging
import os
import random
from typing import Any, NamedTuple

import numpy as np
import torch
import tqdm

from ... import _native
from ..._cache import Cache
from ..._errors import CacheError

Row = dict[str, Any]
Figures = tuple[Any, Any]  # the mean and the deviation

_log = logging.getLogger("phonocache")


class _Training(NamedTuple):
    rows: list[Row]
    source: bytes
    figures: Figures


# This process's training sets. The daemon may be away, or another job may use the same cache path.
_known: dict[tuple[str | None, str], _Training] = {}


def _compute(dataset: Any, workers: int) -> Figures:
    """Through Coqui's own collate_fn, which cuts values to integers. Checkpoints depend on the resulting figures."""
    # Each rank goes its own way through the rows, so all compute and none waits. No global generator is touched.
    order = random.Random().sample(range(len(dataset)), len(dataset))
    loader = torch.utils.data.DataLoader(
        dataset,
        sampler=order,
        num_workers=workers,
        collate_fn=dataset.collate_fn,
        generator=torch.Generator(),
    )
    batches = tqdm.tqdm(loader, f"phonocache: {dataset.values.name}", disable=None)
    # A tensor from a worker holds a descriptor for as long as it lives.
    rows = {index: batch[dataset.field][0].clone() for index, batch in zip(order, batches, strict=True)}
    mean, std = dataset.compute_statistics([rows[index] for index in range(len(dataset))])
    return mean.astype(np.float32), std.astype(np.float32)


def _is_eval() -> bool | None:
    """What the `get_data_loader` that led here was told. Each model has its own, and none passes that on."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "get_data_loader" and "is_eval" in frame.f_locals:
            return bool(frame.f_locals["is_eval"])
        frame = frame.f_back
    return None


def _origins(rows: list[Row]) -> set[tuple[str, str]]:
    """The corpora's folders, with their speakers. Coqui's split leaves each speaker some training rows."""
    folders = (os.path.abspath(row.get("root_path") or os.path.dirname(row["audio_file"])) for row in rows)
    return {(folder, str(row.get("speaker_name"))) for folder, row in zip(folders, rows, strict=True)}


def _source(cache: Cache, rows: list[Row]) -> bytes:
    texts = (row["audio_unique_name"].encode() + cache._file_digest(row["audio_file"]) for row in rows)
    digests = np.frombuffer(b"".join(_native.digest(text)[:8] for text in texts), np.uint64)
    return _native.digest(np.sort(digests).tobytes())


def _is_held_out(cache: Cache, rows: list[Row], training: _Training) -> bool:
    """Whether they are other clips of the training set's corpus, which is still there."""
    names = {row["audio_unique_name"] for row in training.rows}
    if any(row["audio_unique_name"] in names for row in rows) or _origins(rows) - _origins(training.rows):
        return False
    with contextlib.suppress(OSError):
        return _source(cache, training.rows) == training.source
    return False


def statistics(cache: Cache, dataset: Any, workers: int) -> Figures:
    values, rows, is_eval = dataset.values, dataset.samples, _is_eval()
    stored = cache.dataset(f"{values.name}-statistics", values.config, allow_nonfinite=True)
    path = os.path.abspath(dataset.cache_path or ".").encode(errors="backslashreplace").decode()
    subject = f"{values.name} for {path}: {len(rows)} rows"

    if (training := _known.get((stored.fingerprint, path))) and is_eval is not False:
        if is_eval:
            return training.figures
        if _is_held_out(cache, rows, training):
            _log.warning(
                f"{subject} are taken for an evaluation set, and get the statistics of this run's training set; "
                "for their own, give them another cache path"
            )
            return training.figures

    earlier = None
    with contextlib.suppress(CacheError):
        cache._ping()
        earlier = stored.get(path)
    source = _source(cache, rows)
    is_same = earlier is not None and earlier["source"] == source
    if is_eval and earlier:
        _log.warning(f"{subject} of an evaluation set get the statistics of an earlier run's training set")
    elif is_eval is None and (training or earlier) and not is_same:
        _log.warning(
            f"{subject} are not the last training set, and get statistics of their own; "
            "if they are an evaluation set, build it with get_data_loader(is_eval=True)"
        )
    # Outside the lease, or the other ranks would wait for this one instead of helping it.
    figures: Figures = earlier["figures"] if earlier and (is_same or is_eval) else _compute(dataset, workers)
    if not is_eval:
        stored.get_or_compute(path, lambda: {"figures": figures, "source": source}, source)
        _known[stored.fingerprint, path] = _Training(list(rows), source, figures)
    return figures
