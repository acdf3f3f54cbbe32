"""Calls a batched function so that no value depends on its batch. client/builder/padding.h has the other side."""

import functools
import os
from collections.abc import Callable
from typing import Any

from .._channel import Reply
from .._errors import is_refusal
from .._follow.copies import copied
from .._follow.refuse import batch_check, draws
from .._follow.refuse.repeatable import Watch
from .._native import BATCHING_ALONE, BATCHING_EQUAL, BATCHING_PADDED, BATCHING_UNCHECKED
from .calling import Calling, Columns, CountError

_NAMES = {"key", "id"}  # columns that say nothing of a row's length
_CHECK_EVERY = 32  # batches
_MUCH_MORE = 1.5  # padding than has been checked


def _size(value: Any) -> float:
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):
        return os.path.getsize(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, str | bytes | list):
        return len(value)
    if isinstance(value, int | float):
        return abs(value)
    return getattr(value, "nbytes", None) or getattr(value, "num_samples", None) or 0


def _outline(value: Any) -> object:
    """Equal for two rows that need no padding. Texts of one length may have unequal numbers of tokens."""
    if isinstance(value, dict):
        return tuple((name, _outline(each)) for name, each in value.items() if name not in _NAMES) or object()
    if isinstance(value, list | tuple):
        return len(value) if not value or isinstance(value[0], int | float) else tuple(map(_outline, value))
    if getattr(value, "ndim", 0):
        return tuple(value.shape)
    return value if isinstance(value, str | bytes | int | float | None) else object()


def _groups(rows: list[Columns], batching: int) -> list[list[int]]:
    """The indices of the rows that may share a batch."""
    if batching < BATCHING_EQUAL:
        return [list(range(len(rows)))]
    groups: dict[object, list[int]] = {}
    for at, row in enumerate(rows):
        groups.setdefault(_outline(row) if batching == BATCHING_EQUAL else at, []).append(at)
    return list(groups.values())


class Padding:
    def __init__(self, calling: Calling, recover: Callable[[Exception], None]) -> None:
        self.calling, self.recover, self.batching = calling, recover, BATCHING_UNCHECKED
        self.has_run_alone = False
        self.batches = 0  # of several rows, since `batching` has changed
        self.checked: dict[str, float] = {}  # for each column, the most padding so far, as a share of a row
        self.news: Reply = {}  # for the builder, once a value has depended on its batch

    def restrict(self, batching: int) -> None:
        if batching > self.batching:
            self.batching, self.batches = batching, 0

    def call(self, rows: list[Columns]) -> list[Any]:
        return self.calling.values(self.calling.run(rows), len(rows))

    def values(
        self, watch: Watch, keys: list[str], rows: list[Columns], reload: Callable[[int], Columns]
    ) -> list[tuple[Any, int]]:
        """Each with how its batch was made. `reload` gives a row anew, as the function may have changed it."""
        results: dict[int, tuple[Any, int]] = {}
        groups, batching = _groups(rows, self.batching), self.batching
        for group in groups:
            part = [rows[at] for at in group]
            made = BATCHING_ALONE if len(part) == 1 else batching
            made = (
                BATCHING_EQUAL
                if made == BATCHING_PADDED and len(_groups(part, BATCHING_EQUAL)) == 1
                else made
            )
            values, finding = self.attempt(watch, part, lambda at, group=group: reload(group[at]))  # type: ignore[misc]
            if finding:
                self.restrict(made + 1)
                self.news = {
                    "batching": made + 1,
                    "finding": f"the value of {keys[group[finding[0]]]!r} {finding[1]}",
                }
                watch.look_closer()
                return self.values(watch, keys, list(map(reload, range(len(rows)))), reload)
            # The function may write each result into the same buffer.
            values = copied(values) if len(groups) > 1 else values
            results.update((at, (value, made)) for at, value in zip(group, values, strict=True))
        return [results[at] for at in range(len(rows))]

    def attempt(
        self, watch: Watch, rows: list[Columns], reload: Callable[[int], Columns]
    ) -> tuple[list[Any], tuple[int, str] | None]:
        """The values, and a row whose value depends on the batch, with how."""
        if len(rows) == 1:
            return watch.run(functools.partial(self.call, rows), root=self.calling.function), None
        chosen = {at: copied(rows[at]) for at in self.choose(rows)} if self.batching else {}
        is_tuple = False

        def run(rows: list[Columns]) -> list[Any]:
            nonlocal is_tuple
            is_tuple = isinstance(result := self.calling.run(rows), tuple)
            return self.calling.values(result, len(rows))

        def single(at: int) -> Callable[[], Any]:
            return functools.partial(self.call, [reload(at)])

        values = watch.run(functools.partial(run, rows), (len(rows), single), self.calling.function)
        if self.batching:
            chosen |= {at: reload(at) for at in self.shortest("", values) if at not in chosen}
        # As in `return features, lengths`, which only a batch of another size shows up.
        if is_tuple and not self.has_run_alone and not chosen:
            chosen = {0: reload(0)}
        values = copied(values) if chosen else values
        for at, row in chosen.items():
            if how := self.compare(watch, row, values[at], len(rows)):
                return values, (at, how)
        return values, None

    def shortest(self, column: str, values: list[Any]) -> list[int]:
        """The row that gets the most padding, if that is much more than has been checked."""
        sizes = list(map(_size, values))
        share = 1 - min(sizes) / max(sizes) if max(sizes) > 0 else 0
        if share <= _MUCH_MORE * self.checked.get(column, 0):
            return []
        self.checked[column] = share
        return [sizes.index(min(sizes))]

    def choose(self, rows: list[Columns]) -> set[int]:
        names = sorted({name for row in rows for name in row} - _NAMES)
        chosen = {at for name in names for at in self.shortest(name, [row.get(name) for row in rows])}
        self.batches += 1
        is_early = self.batches == 1 or (not names and self.batches.bit_count() == 1)
        if is_early or self.batches % _CHECK_EVERY == 0:
            middle, last = len(rows) // 2, len(rows) - 1
            if chosen:
                chosen.add(middle)
            else:
                chosen = {middle, last} if is_early else {last}
        return chosen

    def compare(self, watch: Watch, row: Columns, batched: Any, size: int) -> str | None:
        with draws.kept():
            try:
                (alone,) = copied(self.call([copied(row)]))
            except Exception as error:
                if isinstance(error, CountError) or is_refusal(error):
                    raise
                self.recover(error)  # It has its value all the same.
                return None
            self.has_run_alone = True
            copies = functools.partial(self.among_copies, row, size)
            gap = self.batching and batch_check.difference(alone, batched, watch.computes_in_half, copies)
        return f"in a batch differs {gap} from the one that it gets alone" if gap else None

    def among_copies(self, row: Columns, size: int) -> Any:
        return self.call([copied(row) for _ in range(size)])[size // 2]
