"""The mean and deviation that f0 and energy are normalised with.

Coqui takes them from the first dataset that it builds on a cache path, which is the training set, and gives the
evaluation set the same. Here a training set always gets the figures of its own rows, and an evaluation set those of
the last training set. `get_data_loader` says which of the two it is building. For a dataset that is built without
it, rows are the evaluation set if they belong to the training set's corpus and share no row with it.
"""

import inspect
import json
import logging
import os
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tqdm
from numpy.typing import NDArray

from ... import _native
from ..._cache import Cache
from ..._dataset import Dataset
from ..._errors import CacheError

Row = dict[str, Any]

_log = logging.getLogger("phonocache")

# This process's training sets. The daemon may be away, or another job may use the same cache path.
_known: dict[tuple[str | None, str], dict[str, Any]] = {}


def _digests(texts: list[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(_native.digest(text)[:8] for text in texts), np.uint64)


def _compute(dataset: Any, workers: int) -> tuple[Any, Any]:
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


def _keys(rows: list[Row]) -> NDArray[np.uint64]:
    return _digests([row["audio_unique_name"].encode() for row in rows])


def _origin(row: Row) -> str:
    """A corpus's folder, and the speaker. Coqui's split leaves each speaker some training rows."""
    folder = os.path.abspath(row.get("root_path") or os.path.dirname(row["audio_file"]))
    return json.dumps([folder, str(row.get("speaker_name"))])


def _clips(cache: Cache, rows: list[Row]) -> dict[str, tuple[bytes, bytes]]:
    """One clip of each origin with its digest, to tell later whether the folder still holds that corpus."""
    paths = dict(sorted((_origin(row), os.fsencode(os.path.abspath(row["audio_file"]))) for row in rows))
    return {origin: (path, cache._file_digest(os.fsdecode(path))) for origin, path in paths.items()}


def _lie_beside(rows: list[Row], keys: NDArray[np.uint64]) -> bool:
    """Whether a clip beside one of the rows would have one of these keys."""
    files = {row["audio_unique_name"]: Path(row["audio_file"]) for row in rows}
    folders = {(name.removesuffix(file.stem), file.parent) for name, file in files.items()}
    names = [os.fsencode(prefix + file.stem) for prefix, folder in folders for file in folder.glob("*")]
    return bool(np.isin(_digests(names), keys).any())


def _same_corpus(cache: Cache, rows: list[Row], training: dict[str, Any]) -> bool:
    if "clips" not in training:  # stored by release 0.1.0
        return _lie_beside(rows, training["keys"])
    try:
        clips = [training["clips"][origin] for origin in set(map(_origin, rows))]
        return all(cache._file_digest(os.fsdecode(path)) == digest for path, digest in clips)
    except (KeyError, OSError):
        return False


def _evaluates(cache: Cache, rows: list[Row], training: dict[str, Any], here: bool, label: str) -> bool:
    """Whether the rows take the figures of `training`, which this process built if `here`. Warns in any doubt."""
    told = _is_eval()
    if told is False or (told is None and np.isin(_keys(rows), training["keys"]).any()):
        return False
    if told and here:
        return True
    same = _same_corpus(cache, rows, training)
    if not told and not same:
        _log.warning(
            f"{label}: {len(rows)} rows of another corpus than the last training set's get statistics of their own; "
            "if they are an evaluation set, build it with get_data_loader(is_eval=True)"
        )
        return False
    if not here and not (told and same):
        _log.warning(
            f"{label}: {len(rows)} rows are taken for an evaluation set, and get the statistics of an earlier run's "
            "training set; for their own, give them another cache path"
        )
    return True


def _for_training(stored: Dataset, path: str, dataset: Any, workers: int, earlier: Any) -> Any:
    cache, rows = stored.cache, dataset.samples
    digests = _digests(
        [row["audio_unique_name"].encode() + cache._file_digest(row["audio_file"]) for row in rows]
    )
    source, clips = _native.digest(np.sort(digests).tobytes()), _clips(cache, rows)
    # Outside the lease, or the other ranks would wait for this one instead of helping it.
    figures = earlier["figures"] if earlier and earlier["source"] == source else _compute(dataset, workers)
    record = {"figures": figures, "keys": _keys(rows), "source": source, "clips": clips}
    return stored.get_or_compute(path, lambda: record, (source, clips))


def statistics(cache: Cache, dataset: Any, workers: int) -> tuple[Any, Any]:
    values = dataset.values
    stored = cache.dataset(f"{values.name}-statistics", values.config, allow_nonfinite=True)
    path = os.path.abspath(dataset.cache_path or ".").encode(errors="backslashreplace").decode()

    training = _known.get((stored.fingerprint, path))
    here = training is not None
    if not here:
        try:
            cache._ping()
            training = stored.get(path)
        except CacheError:
            pass
    if training is None or not _evaluates(
        cache, dataset.samples, training, here, f"{values.name} for {path}"
    ):
        training = _for_training(stored, path, dataset, workers, training)
    _known[stored.fingerprint, path] = training
    mean, std = training["figures"]
    return mean, std
