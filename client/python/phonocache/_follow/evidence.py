"""What a walk from a function has found."""

import contextlib
import dataclasses
import itertools
import json
import threading
import types
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .. import _native

ABSENT: Any = object()
# Edits in place are looked for among this many items. Beyond them only a container's length is watched.
_WATCHED_ITEMS = 2000
_WATCHED_BYTES = 4096
_MOST_LABELS = 1000


def digest(data: object) -> str:
    return _native.digest(json.dumps(data).encode()).hex()[:16]


class Item(NamedTuple):
    label: str
    digest: str
    # The function's own code and the plain data that it reads are in a variant's config anyway.
    in_config: bool


class Probes:
    """Tells quickly, on each call, whether anything that was counted has been replaced or edited."""

    def __init__(self) -> None:
        # A dict and a key, or another object and an attribute; and what was there.
        self.slots: list[tuple[Any, Any, Any]] = []
        # A container, and its items (a dict's with their keys), or what `_outline` gives.
        self.contents: list[tuple[Any, tuple[Any, ...] | list[Any] | int]] = []
        self.looks: list[tuple[Callable[[], Any], Any]] = []
        # For the extension, which holds the three lists, so they are only ever edited in place.
        self.lists = self.slots, self.contents, self.looks, ABSENT
        # The slots that the function cannot have changed itself, as the id of the owner and the key.
        self.foreign: set[tuple[int, Any]] = set()
        self.attributes: set[tuple[int, Any]] = set()  # those that it is only not seen to change
        self.budget = _WATCHED_ITEMS

    def watch_slot(self, owner: Any, key: Any) -> Any:
        self.slots.append(slot := _slot(owner, key))
        return slot[2]

    def watch_contents(self, container: Any) -> bool:
        """False if only its length is watched."""
        fits = len(container) <= self.budget and isinstance(container, dict | list)
        self.budget -= len(container) if fits else 0
        self.contents.append((container, _items(container) if fits else _outline(container)))
        return fits

    def watch_array(self, array: Any) -> None:
        """Of a large one a few elements stand for all, as most edits in place change them all."""
        if array.flags.writeable and array.size:
            few = tuple(slice(None, None, -(-length // 3)) for length in array.shape)
            self.watch((array if array.nbytes <= _WATCHED_BYTES else array[few]).tobytes)

    def watch(self, look: Callable[[], Any]) -> None:
        self.looks.append((look, look()))

    def changed(self) -> bool:
        return not _native.unchanged(self.lists)

    def newly_filled(self) -> list[tuple[dict[Any, Any], Any, Any]]:
        """The variables and attributes that were None or absent, and now hold an array. Each with what it was."""
        return [
            (owner, key, seen)
            for owner, key, seen in list(self.slots)
            if (seen is None or seen is ABSENT)
            and isinstance(owner, dict)
            and hasattr(type(dict.get(owner, key)), "__array__")
        ]

    def accept_own_changes(self) -> None:
        """After a computation. What it has done to a memo or a counter must not start a variant."""
        if not self.changed():
            return
        is_main = threading.current_thread() is threading.main_thread()

        def renewed(slot: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            place = id(slot[0]), slot[1]
            is_foreign = place in self.foreign or (not is_main and place in self.attributes)
            return slot if is_foreign else _slot(*slot[:2])

        def contents(held: Any, seen: Any) -> Any:
            fits = isinstance(seen, tuple) and len(held) <= 2 * len(seen) + 64
            return _items(held) if fits else _outline(held)

        self.slots[:] = map(renewed, list(self.slots))
        self.contents[:] = [(held, contents(held, seen)) for held, seen in self.contents]
        self.looks[:] = [(look, look()) for look, _ in self.looks]


def _slot(owner: Any, key: Any) -> tuple[Any, Any, Any]:
    try:
        return owner, key, dict.get(owner, key, ABSENT) if isinstance(owner, dict) else getattr(owner, key)
    except (AttributeError, ValueError):  # an empty cell gives the second
        return owner, key, ABSENT


def _outline(container: Any) -> list[Any] | int:
    """Its length, and for a list a few items too, which show whether it was sorted or shuffled."""
    if type(container) is not list or not (count := min(len(container), 8)):
        return len(container)
    return [len(container), *container[:: len(container) // count][:count]]


def _items(container: Any) -> tuple[Any, ...]:
    if isinstance(container, dict):
        return tuple(part for pair in list(dict.items(container)) for part in pair)
    return tuple(container)


def _shown(label: str) -> str:
    return label.encode(errors="backslashreplace").decode().replace("\0", "")[:200]


def _merge(values: dict[str, str], label: str, value: str) -> None:
    if values.setdefault(label, value) != value:
        values[label] = digest([values[label], value])


@dataclasses.dataclass
class Evidence:
    root: str  # the project's folder
    # What certainly counts, in the order in which it was reached.
    items: list[Item] = dataclasses.field(default_factory=list)
    # More that certainly counts, by label: libraries' files, and state that no item holds.
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    tensors: dict[str, str] = dataclasses.field(default_factory=dict)  # of models, by label
    parameters: dict[str, Any] = dataclasses.field(default_factory=dict)  # the `Place` of some of those
    tokenizers: list[tuple[str, Any]] = dataclasses.field(default_factory=list)  # with their labels
    # What may not matter, so that a spot check decides: numeric libraries, devices and precision.
    foundation: dict[str, str] = dataclasses.field(default_factory=dict)
    libraries: set[str] = dataclasses.field(default_factory=set)
    weights: dict[str, str] = dataclasses.field(default_factory=dict)  # a digest for each model
    probes: Probes = dataclasses.field(default_factory=Probes)
    # Objects whose state cannot be read, by label. Each has the slot that has led to it, once that is known.
    hidden: dict[str, tuple[int, Any] | None] = dataclasses.field(default_factory=dict)
    growing: set[str] = dataclasses.field(default_factory=set)  # dicts that it both fills and measures
    files: set[str] = dataclasses.field(default_factory=set)  # that its code or its settings name
    keepers: set[types.CodeType] = dataclasses.field(default_factory=set)  # which keep things for later calls
    roots: set[types.CodeType] = dataclasses.field(default_factory=set)  # its own, and its wrappers'
    rows: list[Any] = dataclasses.field(default_factory=list)  # containers that are indexed by an argument
    datasets: list[Any] = dataclasses.field(default_factory=list)  # that `depends` names
    reads_records: bool = False  # it reaches a dataset, a cache or a cached function
    socket: str | None = None  # of the cache that has its own records
    memoized: set[str] = dataclasses.field(default_factory=set)  # the datasets of those that it calls
    digest_rows: Callable[[list[Any]], str] | None = None  # where there may be rows; it holds the whole walk
    ordered: set[str] = dataclasses.field(default_factory=set)  # arguments of which a dict's order may matter
    may_be_random: bool = False

    def code_hash(self, unused: Collection[str] = ()) -> str:
        """Of all that certainly counts, except for the `unused` tensors."""
        tensors = {label: found for label, found in self.tensors.items() if label not in unused}
        return digest([[item.digest for item in self.items], sorted({**self.facts, **tensors}.items())])

    def all_labels(self, unused: Collection[str]) -> dict[str, str]:
        """To say what has changed. A model's tensors have one label for each of its parts."""
        parts: dict[str, list[str]] = {}
        for label, found in sorted(self.tensors.items()):
            if label not in unused:
                parts.setdefault(".".join(label.split(".")[:3]), []).append(found)
        more = {_shown(label): digest(found)[:8] for label, found in {**parts, **self.foundation}.items()}
        return dict(itertools.islice({**self.labelled(everything=True), **more}.items(), _MOST_LABELS))

    def items_hash(self) -> str:
        return digest([item.digest for item in self.items])

    def rows_at(self, index: object) -> list[Any]:
        found = []
        for container in self.rows:
            with contextlib.suppress(LookupError, TypeError):
                found.append(container[index])
        return found

    def fact(self, label: str, value: str) -> None:
        _merge(self.facts, label, value)

    def note_foundation(self, label: str, value: str) -> None:
        _merge(self.foundation, label, value)

    def labelled(self, everything: bool) -> dict[str, str]:
        labels: dict[str, str] = {}
        for item in self.items:
            if item.label and (everything or not item.in_config):
                label = _shown(item.label)
                labels[label] = digest([labels.get(label), item.digest])[:8]
        return labels | {_shown(label): digest(value)[:8] for label, value in self.facts.items()}
