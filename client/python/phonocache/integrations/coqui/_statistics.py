"""The mean and deviation that f0 and energy are normalised with.

Coqui takes them from the first dataset that it builds on a cache path, which is the training set, and gives the
evaluation set the same. So stored figures serve the rows that they came from, and any rows apart from those. Rows
that overlap with them but differ are a changed training set, and get new ones.
"""

import os
import random
from typing import Any

import numpy as np
import torch
import tqdm
from numpy.typing import NDArray

from ... import _native
from ..._cache import Cache
from ..._errors import CacheError

# For when the daemon is away, as the evaluation set must not get figures of its own.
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


def statistics(cache: Cache, dataset: Any, workers: int) -> tuple[Any, Any]:
    values = dataset.values
    stored = cache.dataset(f"{values.name}-statistics", values.config, allow_nonfinite=True)
    path = os.path.abspath(dataset.cache_path or ".").encode(errors="backslashreplace").decode()
    keys = _digests([row["audio_unique_name"].encode() for row in dataset.samples])

    earlier = _known.get((stored.fingerprint, path))
    if earlier is None:
        try:
            cache._ping()
            earlier = stored.get(path)
        except CacheError:
            pass
    if earlier is None or np.isin(keys, earlier["keys"]).any():
        rows = _digests(
            [
                row["audio_unique_name"].encode() + cache._file_digest(row["audio_file"])
                for row in dataset.samples
            ]
        )
        source = _native.digest(np.sort(rows).tobytes())
        if earlier is None or earlier["source"] != source:
            # Outside the lease, or the other ranks would wait for this one instead of helping it.
            figures = {"figures": _compute(dataset, workers), "keys": keys, "source": source}
            earlier = stored.get_or_compute(path, lambda: figures, source)
    _known[stored.fingerprint, path] = earlier
    mean, std = earlier["figures"]
    return mean, std
