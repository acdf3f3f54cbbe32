"""Calls a function that takes many keys, so that no value depends on the other keys."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._errors import is_refusal
from .._log import log
from . import batch_check, draws
from .copies import copied
from .repeatable import Watch

if TYPE_CHECKING:
    from .._dataset import Dataset

_CHECK_EVERY = 32  # calls
_PADS = re.compile(r"(?i)(^|_)pad(ded|ding)?($|_)|collat")

Compute = Callable[[list[str]], Iterable[Any]]


def _settled(compute: Compute, keys: list[str]) -> Any:
    values = compute(keys)
    return values if isinstance(values, Mapping) else list(values)


def _alone(compute: Compute, key: str) -> Any:
    values = _settled(compute, [key])
    return values[key] if isinstance(values, Mapping) else values[0]


class Many:
    """Only the function knows its rows' lengths. So a few keys of the first calls are computed alone too, and then one
    now and then, if it has a model or speaks of padding.
    """

    def __init__(self, watch: Watch) -> None:
        self.watch, self.calls = watch, 0
        self.is_allowed = self.goes_alone = False

    @property
    def may_pad(self) -> bool:
        return bool(self.watch.found.models) or any(map(_PADS.search, self.watch.found.words))

    def values(self, compute: Compute, keys: list[str], retract: Callable[[], None]) -> Any:
        """In order or by key. `retract` drops what earlier calls have stored."""
        if self.goes_alone and not self.is_allowed:
            return [copied(self.watch.run(functools.partial(_alone, compute, key))) for key in keys]
        wanted = keys.copy()
        batch = len(keys), lambda at: functools.partial(_alone, compute, wanted[at])
        values = self.watch.run(functools.partial(_settled, compute, keys), batch if len(keys) > 1 else None)
        if self.is_allowed or len(wanted) < 2:
            return values
        self.calls += 1
        if (self.calls.bit_count() > 1 and self.calls % _CHECK_EVERY) or not self.may_pad:
            return values
        values = copied(values)  # The function may write each result into the same buffer.
        by_key = values if isinstance(values, Mapping) else dict(zip(wanted, values, strict=False))
        if len(by_key) < len(wanted) or not (finding := self.find(compute, wanted, by_key)):
            return values
        log(
            f"dataset {self.watch.name!r}: {finding}, most likely through padding; mask the padding and cut it off "
            "each value, or open the dataset with allow_padding=True. What this process has computed is dropped, "
            "and each key goes alone, which is slower"
        )
        self.goes_alone = True
        self.watch.look_closer()
        retract()
        return self.values(compute, wanted, retract)

    def find(self, compute: Compute, keys: list[str], values: Mapping[str, Any]) -> str | None:
        shortest = min(keys, key=lambda key: getattr(values.get(key), "nbytes", 0))
        for key in dict.fromkeys([shortest, keys[-1], keys[len(keys) // 2]]):
            try:
                with draws.kept():
                    gap = batch_check.difference(
                        _alone(compute, key), values[key], self.watch.computes_in_half, None
                    )
            except Exception as error:  # It has its value all the same.
                if is_refusal(error):
                    raise
                continue
            if gap:
                return f"the value of {key!r} in a batch differs {gap} from the one that it gets alone"
        return None

    def as_stored(self, dataset: "Dataset", key: str, alone: Any, compute: object) -> Any:
        if not self.watch.calls:
            self.watch.survey(compute)
        return (
            batch_check.as_stored(dataset, key, alone, self.watch.computes_in_half) if self.may_pad else alone
        )
