"""Records and evidence that other nodes have published.

A record whose computation read files or variables travels with its note of them. No handle here gives such a record by
itself: it is held against this node's files first.
"""

import json
from typing import TYPE_CHECKING, Any

from .. import _native
from .._dataset import Dataset
from . import tracing
from .inputs import Call, Inputs
from .ledger import hurried

if TYPE_CHECKING:
    from .._cache import Cache

# As `enum reach` in sharing.h.
ALL, UNNOTED, NONE = range(3)


def published(cache: "Cache", name: str) -> list[dict[str, Any]]:
    variants: list[dict[str, Any]] = json.loads(_native.remote_list(cache, name))
    return [variant for variant in variants if "damage" not in variant]


def local_only(cache: "Cache", address: str, config: str | None) -> Dataset:
    dataset = hurried(cache, address, config)
    _native.remote_limit(dataset, NONE, NONE)
    return dataset


def find(
    records: Dataset, inputs: Inputs, call: Call, needs_note: bool, wants_value: bool
) -> tuple[dict[str, str], Any] | None:
    """The inputs and the value of the remote's record, if they are this node's too."""
    found = _native.remote_get(records, call.key, call.source, False)
    if found is None or (not found[0] and needs_note):
        return None
    extra, read = json.loads(found[0]) if found[0] else ("", {})
    if extra != call.extra or not inputs.hold(read):
        return None
    again = _native.remote_get(records, call.key, call.source, True) if wants_value else found
    if again is None or again[0] != found[0]:
        return None
    if tracing.active:
        tracing.inherit({inputs.local(name): digest for name, digest in read.items()})
    return read, again[1]
