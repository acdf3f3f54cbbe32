"""Whether imported labels hold the IDs that the task's dictionary would give them.

`import` makes a dictionary's symbols the source of each record, and keeps them in the dataset NAME.dictionaries.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._dataset import Dataset
from ..._errors import InvalidValueError, MissingError
from ..._sources import Resolved, resolve

KEYS_PER_CALL = 4096


def _differences(symbols: bytes, dictionary: Any) -> dict[int, str]:
    """The IDs of an import's symbols that the task's dictionary might not give, each with the cause."""
    theirs = symbols.decode(errors="replace").split("\n")[:-1]
    differences = {
        index: f"{symbol!r} is {index} there and {dictionary.index(symbol)} in the task's"
        for index, symbol in enumerate(theirs)
        if dictionary.index(symbol) != index
    }
    if not set(dictionary.symbols).issubset(theirs):
        differences[theirs.index("<unk>")] = "it lacks symbols that the task's has, and the clip has <unk>"
    return differences


def _from_other_sources(records: Dataset, keys: Sequence[str], source: Resolved) -> list[str]:
    """Reads no labels where all have the source."""
    others: list[str] = []
    for start in range(0, len(keys), KEYS_PER_CALL):
        part = keys[start : start + KEYS_PER_CALL]
        try:
            records.shapes(part, sources=[source] * len(part))
        except MissingError:
            found = records.get_many(part, [source] * len(part))
            others += [key for key, ids in zip(part, found, strict=True) if ids is None]
    return others


def _refuse_other_ids(records: Dataset, keys: Sequence[str], symbols: bytes, dictionary: Any) -> list[str]:
    """Check the records that were imported with `symbols`, and give the keys of the rest."""
    source, differences = resolve(records.cache, symbols), _differences(symbols, dictionary)
    rest = []
    for key in keys:
        ids = records.get(key, source=source)
        if ids is None:
            rest.append(key)
        elif unfit := differences.keys() & np.unique(ids).tolist():
            raise InvalidValueError(
                f'dataset "{records.name}": {key!r} was imported with another dictionary: '
                f"{differences[min(unfit)]}; import it again with the task's dictionary as --dict"
            )
    return rest


def check_dictionary(records: Dataset, keys: Sequence[str], dictionary: Any) -> Resolved | None:
    """Refuse IDs of another dictionary, and warn of an unknown one. Give the source if all have this one."""
    own = "".join(f"{symbol}\n" for symbol in dictionary.symbols).encode()
    source = resolve(records.cache, own)
    others = _from_other_sources(records, keys, source)
    if not others:
        return source
    # A variant by its config, as listing a bare name warns where there is no such dataset.
    kept = records.cache.dataset(f"{records.name}.dictionaries", {})
    for symbols in kept.values():
        if symbols != own:
            others = _refuse_other_ids(records, others, symbols, dictionary)
    if others:
        logging.getLogger("phonocache").warning(
            f'dataset "{records.name}": cannot confirm that {len(others)} clips, first {others[0]}, hold the IDs '
            "of the task's dictionary; import them again with that dictionary as --dict"
        )
    return None
