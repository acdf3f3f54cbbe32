"""Calls a function that takes many keys, so that no value depends on the other keys, or is lost with a bad one."""

import functools
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..._dataset import Dataset
from ..._errors import InvalidValueError, OmittedError, is_refusal
from ..._log import log
from ..copies import copied
from . import batch_check, draws
from .repeatable import Watch

_CHECK_EVERY = 32  # calls
_HOPELESS_KEYS = 20  # With not one good key among so many, the function is to blame.
_PADS = re.compile(r"(?i)(^|_)pad(ded|ding)?($|_)|collat")

Compute = Callable[[list[str]], Iterable[Any]]


def _settled(compute: Compute, keys: list[str]) -> Any:
    values = compute(keys)
    return values if isinstance(values, Mapping) else list(values)


def value_alone(compute: Compute, key: str) -> Any:
    values = _settled(compute, [key])
    return values[key] if isinstance(values, Mapping) else values[0]


def _attempt(compute: Compute, keys: list[str]) -> Any:
    """A list of what the function gave, or the exception that it raised."""
    try:
        values = compute(keys.copy())
        if isinstance(values, Mapping):
            return [_look_up(values, key) for key in keys]
        return list(values)
    except Exception as error:
        if is_refusal(error):
            raise
        traceback.clear_frames(error.__traceback__)  # They may hold the memory that it ran out of.
        return error


def _look_up(values: Mapping[str, Any], key: str) -> Any:
    try:
        return values[key]
    except KeyError:
        return OmittedError(
            f"the function gave a mapping without the key {key!r}; it must give a value for each"
        )


def values_for(compute: Compute, keys: list[str]) -> Iterator[Any]:
    """Give exactly one value or exception for each key. A call that raises is split in two, and tried again."""
    pending, failed, has_succeeded = [keys], 0, False
    while pending:
        part = pending.pop()
        values = _attempt(compute, part)
        if isinstance(values, Exception) and len(part) > 1:
            pending += part[len(part) // 2 :], part[: len(part) // 2]
        elif isinstance(values, Exception):
            failed += 1
            yield values
            if failed >= _HOPELESS_KEYS and not has_succeeded:
                return
        # Values that are one short may be shifted, so none of them is stored.
        elif len(values) != len(part):
            raise InvalidValueError(
                f"the function gave {len(values)} values for the {len(part)} keys from {part[0]!r} on; "
                "it must give one for each"
            )
        else:
            has_succeeded = True
            yield from values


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
            return [copied(self.watch.run(functools.partial(value_alone, compute, key))) for key in keys]
        wanted = keys.copy()
        batch = len(keys), lambda at: functools.partial(value_alone, compute, wanted[at])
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
                        value_alone(compute, key), values[key], self.watch.computes_in_half, None
                    )
            except Exception as error:  # It has its value all the same.
                if is_refusal(error):
                    raise
                continue
            if gap:
                return f"the value of {key!r} in a batch differs {gap} from the one that it gets alone"
        return None

    def as_stored(self, dataset: Dataset, key: str, alone: Any, compute: object) -> Any:
        if not self.watch.calls:
            self.watch.survey(compute)
        return (
            batch_check.as_stored(dataset, key, alone, self.watch.computes_in_half) if self.may_pad else alone
        )
