"""Keeps a trace small enough for a record's head: many inputs count as the dataset or the folder that has them."""

import os
import threading

from ... import _native
from ..._connection import Connection
from .lineage import digest_for_all
from .tracing import (
    ASKED,
    ASKED_RECORD,
    DATASET,
    FILE,
    RECORD,
    UNKNOWN,
    UPSTREAM,
    Reads,
    Signature,
    holder_of,
    signature,
    unseen,
)

_MOST_BYTES = 512 * 1024  # half of MAX_RECORD_OVERHEAD
_ENTRY_BYTES = 11


def _size(inputs: dict[str, int]) -> int:
    return len(os.fsencode("".join(inputs))) + _ENTRY_BYTES * len(inputs)


def _cover(cache: Connection, holder: str, inputs: dict[str, int]) -> dict[str, int] | None:
    """None if one of them has changed meanwhile."""
    is_asked = any(name[0] in (ASKED, ASKED_RECORD, DATASET) for name in inputs)
    if holder[0] == RECORD:
        found = digest_for_all(cache, holder[1:], inputs)
        return None if found is None else {(DATASET if is_asked else RECORD) + holder[1:]: found}
    names = [holder, *([ASKED + holder[1:-1]] if is_asked else [])]
    cover = {name: _native.digest_of_input(cache, b"", name) or 0 for name in names}
    is_same = all((_native.digest_of_input(cache, b"", name) or 0) == then for name, then in inputs.items())
    return cover if is_same else None


class Wholes:
    """The datasets and the folders that hold what one place in the code has read."""

    def __init__(self, cache: Connection, reads: Reads) -> None:
        self.cache, self.reads, self.lock = cache, reads, threading.Lock()
        self.known: set[str] = set()
        self.of_records: set[str] = set()  # their datasets, as inputs
        self.others: dict[str, Signature] = {}
        self.unplaced: list[str] = []  # of the others, those that `digests` does not cover yet
        self.digests: dict[str, int] = {}

    def catch_up(self) -> None:
        self.add(self.reads.seen)
        self.add({old.name: old.seen for old in list(self.reads.forgotten.values())})

    def add(self, seen: dict[str, Signature]) -> None:
        with self.lock:
            for name in seen.keys() - self.known:
                self.known.add(name)
                if name[0] in UPSTREAM:
                    self.of_records.add((RECORD if name[0] == RECORD else DATASET) + holder_of(name)[1:])
                else:
                    self.others[name] = seen.get(name)
                    self.unplaced.append(name)

    def datasets(self) -> dict[str, int]:
        """As they are now."""
        found = {name: digest_for_all(self.cache, name[1:], {}) for name in list(self.of_records)}
        return {UNKNOWN if digest is None else name: digest or 0 for name, digest in found.items()}

    def folders(self) -> dict[str, int]:
        """Each as it was when it first counted. A file that had changed since it was read leaves nothing to go by."""
        with self.lock, unseen():
            while self.unplaced:
                name = self.unplaced.pop()
                holder, now = holder_of(name) or name, signature(name)
                old = self.reads.forgotten.get((FILE, holder))
                is_gone = now is None and self.others[name] is not None  # such as a temporary file
                if holder not in self.digests and (old or not is_gone):
                    self.digests[holder] = _native.digest_of_input(self.cache, b"", holder) or 0
                    if old and old.has_changed():
                        self.digests[UNKNOWN] = 0
                if now != self.others[name] and not is_gone:
                    self.digests[UNKNOWN] = 0
            return dict(self.digests)


def bounded(cache: Connection, inputs: dict[str, int]) -> dict[str, int] | None:
    """None if they cannot be made to fit."""
    if (size := _size(inputs)) <= _MOST_BYTES:
        return inputs
    groups: dict[str, dict[str, int]] = {}
    for name, found in inputs.items():
        groups.setdefault(holder_of(name), {})[name] = found
    kept = groups.pop("", {})
    for holder, group in sorted(groups.items(), key=lambda pair: -len(pair[1])):
        cover = _cover(cache, holder, group) if size > _MOST_BYTES and len(group) > 1 else group
        if cover is None:
            return {UNKNOWN: 0}
        size += _size(cover) - _size(group)
        kept |= cover
    return kept if size <= _MOST_BYTES else None
