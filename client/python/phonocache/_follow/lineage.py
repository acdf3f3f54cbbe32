"""Records and datasets as the inputs of a computation. Their names are as in client/lib/follow/upstream.h."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .. import _native
from .._errors import CacheError
from . import tracing
from .tracing import DATASET

if TYPE_CHECKING:
    from .._dataset import Dataset


def record_name(dataset: "Dataset", key: str = "") -> str:
    """Without its kind. A handle that was given no config follows whichever variant its name has."""
    name, fingerprint, _, is_found, _ = dataset._identity()
    address = f"{name}@{fingerprint}" if fingerprint and not is_found else dataset._address
    return f"{dataset.cache.socket}\0" + os.fsdecode(f"{address}\0{key}".encode())


def note_read(dataset: "Dataset", kind: str, keys: Iterable[str] | None) -> None:
    """Comes before the read, so that a change in between makes the value stale."""
    if tracing.is_unseen() or tracing.has_read(whole := DATASET + record_name(dataset)):
        return
    try:
        if keys is None:
            found = {whole: _native.digest_of_dataset(dataset)}
        else:
            digests = _native.digests_of_values(dataset, keys).tolist()
            found = dict(zip((kind + record_name(dataset, key) for key in keys), digests, strict=True))
    except CacheError:
        tracing.inherit({tracing.UNKNOWN: 0})
        raise
    tracing.note_digests(found)
