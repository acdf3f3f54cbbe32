"""Which share of the batches is this process's, and how the ranks come to one order."""

import collections
import dataclasses
import json
import operator
import os
import sys
from typing import Any

from .. import _native
from .._errors import InvalidValueError
from .._follow.trace import tracing

# How many loaders of each kind this process has used. All ranks use them in the same order.
_proposals: collections.Counter[str] = collections.Counter()


def digest_of(data: object) -> str:
    return _native.digest(repr(data).encode()).hex()


def distributed() -> Any:
    """`torch.distributed`, if it has a process group."""
    module: Any = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def store() -> Any:
    """Where ranks leave word for each other. A collective call would hang if one rank alone asked for len()."""
    # The store outlasts a restart by torchrun.
    prefix = f"phonocache {os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
    return distributed().PrefixStore(prefix, distributed().distributed_c10d._get_default_store())


def _of_launcher() -> tuple[int, int] | None:
    if module := distributed():
        return module.get_world_size(), module.get_rank()
    count, rank = os.environ.get("WORLD_SIZE", ""), os.environ.get("RANK", "")
    return (int(count), int(rank)) if count.isdecimal() and rank.isdecimal() else None


@dataclasses.dataclass
class Ranks:
    count: int | None
    rank: int | None
    group: Any = None

    def __post_init__(self) -> None:
        if self.group is not None and (self.count, self.rank) != (None, None):
            raise InvalidValueError("give process_group, or num_replicas and rank, but not both")
        if self.group is not None and not all(
            callable(getattr(self.group, name, 0)) for name in ("size", "rank")
        ):
            raise InvalidValueError(
                f"process_group is {self.group!r}; give a group that this process is a member of"
            )
        if self.count is not None and self.rank is not None:
            self.find()

    def find(self) -> tuple[int, int]:
        """Ask at each pass, as a trainer may start its processes after the loader is made."""
        if self.group is not None:
            return self.group.size(), self.group.rank()
        # One process computes a cached value for all ranks.
        launched = None if self.count is None and tracing.own_traces() else _of_launcher()
        count, rank = launched or (1, 0)
        count = count if self.count is None else operator.index(self.count)
        if self.rank is None and count > 1 and not launched:
            raise InvalidValueError("num_replicas needs a rank")
        rank = operator.index(self.rank) if self.rank is not None else rank if count > 1 else 0
        if not 0 <= rank < count:
            raise InvalidValueError(f"rank {rank} is not one of {count} replicas")
        return count, rank

    def can_agree(self, count: int) -> bool:
        return (count == 1 and self.group is None) or bool(distributed())

    def are_on_one_node(self) -> bool:
        count = (_of_launcher() or (1, 0))[0]
        return count == 1 or os.environ.get("LOCAL_WORLD_SIZE") == str(count)

    def is_whole_job(self, count: int) -> bool:
        return self.group is None and count == (_of_launcher() or (1, 0))[0]

    def can_tell_others(self, count: int) -> bool:
        return bool(distributed()) and (count > 1 or self.group is not None)

    def first_proposal(self, kind: object, own: Any, count: int) -> Any:
        """That of the process which came first."""
        _proposals[name := f"{count} {digest_of(kind)}"] += 1
        return json.loads(store().compare_set(f"{name} {_proposals[name]}", "", json.dumps(own)))
