"""Records and datasets as the inputs of a computation. Their names are as in client/lib/builds/upstream.h."""

import functools
import os
import re
import threading
from collections.abc import Iterable

from ... import _native
from ..._connection import Connection
from ..._dataset import Dataset
from ..._errors import CacheError
from ..._options import Options
from ..._view import View
from . import tracing
from .tracing import DATASET, RECORD


def identify(dataset: Dataset, own_socket: str | None) -> tuple[str | None, ...]:
    """As state. A handle without a config counts by its name, whichever variant it has found."""
    name, fingerprint, config, is_found, draft = dataset._identity()
    is_named = is_found or config in (None, "null") or "@" in dataset._address
    elsewhere = [] if own_socket in (None, dataset.cache.socket) else [dataset.cache.socket]
    place = (dataset._address, None) if is_named else (name, fingerprint)
    label = [dataset._view.label] if dataset._view and dataset._view.label else []
    return *place, *label, *elsewhere, *([str(draft)] if draft else [])


def record_name(dataset: Dataset, key: str = "", is_whole: bool = False) -> str:
    """Without its kind."""
    name, fingerprint, _, is_found, _ = dataset._identity()
    address = f"{name}@{fingerprint}" if fingerprint and not is_found else dataset._address
    if (view := dataset._view) and (view.is_pinned or not view.check):
        address += "!" if "@" in address else "@!"
    if view and view.tag and is_whole:
        address += f"\x1f{view.label or view.tag}"
    return f"{dataset.cache.socket}\0" + os.fsdecode(f"{address}\0{key}".encode())


def note_read(dataset: Dataset, kind: str, keys: Iterable[str] | None) -> None:
    """Comes before the read, so that a change in between makes the value stale. Without `keys` all are read.

    All records as a RECORD, unlike a DATASET, are no change once the dataset is gone.
    """
    site = tracing.site_of_read("bystander", "dynamo")
    # The main thread reads batches while others compute, and hardly does their work.
    is_main = threading.current_thread() is threading.main_thread()
    traces = [] if site is None else tracing.own_traces() if is_main else tracing.traces_at(site)
    if site is None or not (traces or tracing.is_in_keeper()):
        return
    whole = record_name(dataset, is_whole=keys is None)
    known = traces[0].wholes.get(whole) if len(traces) == 1 else None
    try:
        if keys is None or known is not None:
            known = _native.digest_of_dataset(dataset) if known is None else known
            found = {(RECORD if kind == RECORD else DATASET) + whole: known}
            for trace in traces:
                trace.wholes[whole] = known
        else:
            digests = _native.digests_of_values(dataset, keys).tolist()
            names = (kind + whole + os.fsdecode(key.encode()) for key in keys)
            found = dict(zip(names, digests, strict=True))
    except CacheError:
        found = {tracing.UNKNOWN: 0}
    # A trace names the variant, and not its draft.
    found = {tracing.UNKNOWN: 0} if dataset._identity()[4] else found
    tracing.add(site, found, traces)
    tracing.history[site].may_be_joined |= not traces


@functools.lru_cache(maxsize=16)
def _handle(cache: Connection, whole: str) -> Dataset:
    """It is kept because it remembers its dataset's digest. Another cache is reached as in upstream.c."""
    socket, address, _ = whole.split("\0")
    holder = cache if socket == cache.socket else type(cache)(socket, None, cache._timeout, True, "")
    address, _, tag = address.partition("\x1f")
    name = re.sub(r"@!$|(@\w+)!$", r"\1", address)
    return Dataset(
        holder, name, None, Options(), view=View.asked_for(name, tag or None, check=False)
    )._attached()


def digest_for_all(cache: Connection, whole: str, inputs: dict[str, int]) -> int | None:
    """That of the dataset that has all these inputs. None if one of them has changed since it was read."""
    try:
        dataset = _handle(cache, whole)
        found = _native.digest_of_dataset(dataset)
        keys = {name: os.fsencode(name[1 + len(whole) :]).decode() for name in inputs}
        now = iter(_native.digests_of_values(dataset, list(filter(None, keys.values()))).tolist())
    except CacheError:
        return None
    return found if all(inputs[name] == (next(now) if key else found) for name, key in keys.items()) else None
