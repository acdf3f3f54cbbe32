"""Each rank takes its share of the rows that it is given. So rows are missed unless all are given the same.

Ranks may take turns among loaders, or be ahead of each other. So two differ only if each is reading rows for which
the other has never made a loader of that kind.
"""

import collections
import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from .._errors import InvalidValueError
from .ranks import Ranks, digest_of, distributed, store

# For each kind of loader or sampler, the rows of all that this process has made.
_made: collections.defaultdict[str, set[str]] = collections.defaultdict(set)
# For each kind, the process that has told the others of those. A forked child must not use its connection.
_tellers: dict[str, int] = {}


class SameRows:
    def __init__(self, kind: object, rows: object, what_differs: str) -> None:
        self._kind, self._rows, self._what_differs = digest_of(kind), digest_of(rows), what_differs
        _made[self._kind].add(self._rows)
        if _tellers.get(self._kind) == os.getpid():
            self._tell("made", list(_made[self._kind]))

    @contextlib.contextmanager
    def during_pass(self, ranks: Ranks) -> Iterator[Callable[[], None]]:
        """Gives what to call after each batch. A pass that is abandoned no longer counts, as it may be a preview."""
        process, (count, rank) = os.getpid(), ranks.find()
        is_due = is_shared = count > 1 and ranks.is_whole_job(count)

        def check() -> None:
            nonlocal is_due
            if is_due and process == os.getpid():
                is_due = False
                self._compare(count, rank)

        try:
            yield check
        except GeneratorExit:
            if is_shared and not is_due and process == os.getpid():
                self._tell("reads", None)
            raise

    def _compare(self, count: int, rank: int) -> None:
        made, _tellers[self._kind] = _made[self._kind] | {self._rows}, os.getpid()
        self._tell("made", list(made))
        self._tell("reads", self._rows)
        for neighbour in {(rank - 1) % count, (rank + 1) % count}:
            read = self._ask("reads", neighbour)
            if read and read not in made and self._rows not in (self._ask("made", neighbour) or ()):
                raise InvalidValueError(
                    f"the ranks were given different {self._what_differs}, and each takes only its share, so they "
                    "would miss keys; give all ranks the same, or num_replicas=1 if each is to read all of its own; "
                    "if they read several loaders in different orders, make all before reading any"
                )

    # The store may have gone with a rank that has finished.

    def _tell(self, topic: str, value: object) -> None:
        with contextlib.suppress(RuntimeError):
            if module := distributed():
                store().set(f"{topic} {self._kind} {module.get_rank()}", json.dumps(value))

    def _ask(self, topic: str, rank: int) -> Any:
        with contextlib.suppress(RuntimeError):
            if distributed():
                # `get` would wait for a rank that has said nothing yet.
                return json.loads(store().compare_set(f"{topic} {self._kind} {rank}", "", "null"))
        return None
