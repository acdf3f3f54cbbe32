"""Whether a row's value depends on the rows that share its batch, as it does through padding."""

from collections.abc import Callable
from typing import Any

from ... import _native
from ..._dataset import Dataset
from ..._errors import CacheError
from ..copies import copied
from . import rounding


def difference(
    alone: Any, batched: Any, is_half: bool, unpadded: Callable[[], Any] | None, slack: float = 0
) -> rounding.Gap | None:
    """None for what the batch's size alone does, such as rounding.

    `unpadded` gives the row's value in a batch of copies of itself.
    """
    gap = rounding.between(alone, batched, slack)
    if gap.is_even_rounding(is_half):
        return None
    if unpadded is None:
        return gap
    try:
        twin = unpadded()
    except Exception:  # It may not fit into memory.
        return gap
    is_the_size = rounding.between(twin, batched).is_even_rounding(is_half)
    return None if is_the_size or gap.is_like(rounding.between(alone, twin), is_half) else gap


def as_stored(
    dataset: Dataset, key: str, alone: Any, is_half: bool, unpadded: Callable[[], Any] | None = None
) -> Any:
    """For a spot check of a batched function: the stored value, if it differs only as a batch's rounding does."""
    try:
        stored, alone = dataset[key], _native.unpack(_native.pack(alone))
    except (CacheError, TypeError):
        return alone
    slack = dataset._tolerance()
    gap = rounding.between(alone, stored, slack)
    # Where the batch's size moves nothing, floats are held to the spot check's own, stricter limits.
    is_coarse = is_half or gap.is_half or rounding.uses_gpu() or not gap.floats
    if is_coarse and gap.is_rounding(is_half):
        return stored
    if unpadded is None or _native.difference(stored, alone, slack) is None:
        return alone
    alone = copied(alone)
    try:
        noise = rounding.between(alone, unpadded())
    except Exception:
        return alone
    return stored if any(noise[:2]) and gap.is_like(noise, is_half) else alone
