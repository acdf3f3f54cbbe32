"""Finds a table that gives out IDs in the order of the calls. A hit gives out none, so they would clash."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from .surroundings import Surroundings

_MOST_TABLES = 64
_TRIALS = 3  # for each table


def _last(table: dict[Any, Any], count: int) -> list[tuple[Any, Any]]:
    return list(itertools.islice(reversed(dict.items(table)), count))[::-1]


class Table:
    def __init__(self, label: str, held: Any, is_measured: bool) -> None:
        self.label, self.held, self.is_measured, self.trials = label, held, is_measured, 0

    def may_have_ids(self) -> bool:
        if self.is_measured or not self.held:
            return True
        if isinstance(self.held, list):
            return type(self.held[-1]) in (str, int)
        return type(_last(self.held, 1)[0][1]) is int

    def counts_up(self) -> bool:
        if self.is_measured or isinstance(self.held, list):
            return True
        *others, last = (number for _, number in _last(self.held, 2))
        return bool(
            last == len(self.held) - 1 or (others and type(others[0]) is int and others[0] == last - 1)
        )

    @contextlib.contextmanager
    def with_others(self, size: int) -> Iterator[Callable[[], bool]]:
        """As if other calls had added all beyond that size. Gives a test of whether those entries came back anew."""
        held = self.held
        if isinstance(held, list):
            added = held[size:]
            held[size:] = [f"\0{each}" for each in added]
            try:
                yield lambda: added[0] in held[size + len(added) :]
            finally:
                held[size:] = added
            return
        saved, added = list(held.items()), _last(held, len(held) - size)
        for key, number in added:
            del held[key]
            held[f"\0{key}"] = number
        try:
            yield lambda: any(key in held and repr(held[key]) != repr(number) for key, number in added)
        finally:
            for key in [key for key, _ in _last(held, len(held) - size)]:
                del held[key]
            for key, number in saved:
                held[key] = number


class Vocabularies:
    def __init__(self, found: Surroundings, measured: set[str]) -> None:
        """`measured` names the dicts that the code both fills and reads whole."""
        kinds = dict | list if "index" in found.words else dict
        tables = (
            Table(label, held, label in measured) for label, held in found.tables if isinstance(held, kinds)
        )
        self.tables = list(itertools.islice(filter(Table.may_have_ids, tables), _MOST_TABLES))

    def sizes(self) -> list[tuple[Table, int]]:
        return [(table, len(table.held)) for table in self.tables]

    def have_grown(self, before: list[tuple[Table, int]]) -> bool:
        return any(len(table.held) > size for table, size in before)

    def culprit(self, before: list[tuple[Table, int]], again: Callable[[], bytes | None]) -> Table | None:
        """After a call. `again` repeats it, and gives None if it cannot."""
        for table, size in before:
            if len(table.held) <= size:
                continue
            if not table.may_have_ids() or table.trials >= _TRIALS:
                self.tables = [each for each in self.tables if each is not table]
            elif table.counts_up():
                with table.with_others(size) as has_new_ids:
                    other = again()
                    is_suspect = has_new_ids()
                if is_suspect and other is not None and again() not in (other, None):
                    return table
                table.trials += 1
        return None
