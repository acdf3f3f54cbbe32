"""A stand-in for `map` of Hugging Face `datasets` that caches each row by its contents."""

import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import _native
from .._building import corpora
from .._building.binding import WHOLE
from .._building.calling import CountError
from .._building.job import name_of
from .._building.rows import Planner
from .._building.wording import listing_by_cause
from .._cache import Cache, connect
from .._canonical import type_name
from .._dataset import Dataset
from .._errors import CacheError, InvalidValueError
from .._follow.copies import copied
from .._follow.evidence import digest
from .._frameworks import needs

with needs("datasets"):
    import datasets

__all__ = ["cached_map"]

_INDEX = "$index"
_UNCHANGING = {str, int, float, bool, bytes, type(None)}
_MAP_OPTIONS = {
    "cache_file_name",
    "desc",
    "disable_nullable",
    "features",
    "keep_in_memory",
    "load_from_cache_file",
    "remove_columns",
    "try_original_type",
    "writer_batch_size",
}
_REFUSED = {
    "with_rank": 'with devices="all", each worker sees its own GPU alone',
    "drop_last_batch": "it keeps each row",
    "new_fingerprint": "it makes one from the rows and their records",
}


class _ByContents(Planner):
    """Names each row by its source, so that its place in a table does not matter."""

    is_keyed = False

    def __init__(self, cache: Cache, files: tuple[str, ...]) -> None:
        super().__init__(cache, lambda _: "row", None, files, None)
        self.bindings = {"row": WHOLE}  # A column must not pass for the parameter.
        self.noted = []


def _is_intact(value: Any, copy: Any) -> bool:
    if value is copy:
        return True
    if type(value) is type(copy) is dict:
        return list(value) == list(copy) and all(map(_is_intact, value.values(), copy.values()))
    if type(value) is type(copy) and type(value) in (list, tuple):
        return len(value) == len(copy) and all(map(_is_intact, value, copy))
    try:
        return _native.pack([value]) == _native.pack([copy])
    except (TypeError, CacheError):  # such as an array of strings
        return isinstance(value, np.ndarray) and np.array_equal(value, copy)


def _as_column(values: list[Any]) -> Any:
    """A table with a format gives a batch as one array, where the shapes allow that."""
    if len({getattr(value, "shape", None) for value in values}) > 1:
        return values
    if isinstance(values[0], np.ndarray | np.generic):
        return np.stack(values)
    return sys.modules["torch"].stack(values) if type_name(values[0]) == "Tensor" else values


def _changes(columns: Mapping[str, Any], originals: dict[str, Any], copies: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in columns.items()
        if name not in originals or value is not originals[name] or not _is_intact(value, copies[name])
    }


def _apply(function: Callable[..., Any], inputs: list[str] | None, given: dict[str, Any]) -> dict[str, Any]:
    """What the function did to a row or a batch: the columns that it set, passed on and deleted."""
    extra = [given.pop(_INDEX)] if _INDEX in given else []
    originals = dict(given)
    copies = originals if _UNCHANGING.issuperset(map(type, given.values())) else copied(given)
    result = function(*([given[name] for name in inputs] if inputs else [given]), *extra)
    if type(result) is not dict and result is not None and not isinstance(result, Mapping):
        raise InvalidValueError(
            f"the function gave a {type(result).__name__}; as for map, it has to give a dict"
        )
    other = None if result is given else result
    return {
        "set": _changes(given, originals, copies) if result is not None and not inputs else {},
        "deleted": [name for name in originals if name not in given],
        "returned": result is given if other is None else list(other),
        "new": _changes(other or {}, originals, copies),
    }


def _apply_to_row(function: Callable[..., Any], inputs: list[str] | None, row: dict[str, Any]) -> Any:
    return _apply(function, inputs, row)


def _apply_to_batch(function: Callable[..., Any], inputs: list[str] | None, row: list[dict[str, Any]]) -> Any:
    done = _apply(function, inputs, {name: _as_column([each[name] for each in row]) for name in row[0]})
    for name, column in {**done["set"], **done["new"]}.items():
        if len(column) != len(row):
            raise CountError(
                f"the function gave {len(column)} values of {name!r} for {len(row)} rows; cached_map keeps each row, "
                "so use map or filter to change their number"
            )
    return [
        {
            **done,
            **{part: {name: column[i] for name, column in done[part].items()} for part in ("set", "new")},
        }
        for i in range(len(row))
    ]


def _replay_row(records: Dataset, keys: list[str], row: Any, index: int) -> Any:
    done = records[keys[index]]
    names = done["returned"] if type(done["returned"]) is list else []
    result = {name: done["new"][name] if name in done["new"] else row[name] for name in names}
    row.update(done["set"])
    for name in done["deleted"]:
        del row[name]
    return {True: row, False: None}[done["returned"]] if type(done["returned"]) is bool else result


def _merged(batch: Any, name: str, parts: list[dict[str, Any]]) -> list[Any]:
    """The column, with each row's old value where its part has none. To read that may decode a clip."""
    if all(name in part for part in parts):
        return [part[name] for part in parts]
    old = batch[name] if name in batch else [None] * len(parts)
    return [part[name] if name in part else old[i] for i, part in enumerate(parts)]


def _replay_batch(records: Dataset, keys: list[str], batch: Any, indices: list[int]) -> Any:
    done = records.get_many([keys[i] for i in indices])
    if any(each is None for each in done):
        done = [records[keys[i]] for i in indices]  # says which has gone
    returned = [each["returned"] for each in done]
    names = dict.fromkeys(name for each in returned if type(each) is list for name in each)
    new = [each["new"] for each in done]
    result = {name: _merged(batch, name, new) for name in names}
    changed = [each["set"] for each in done]
    batch.update({name: _merged(batch, name, changed) for name in dict.fromkeys(itertools.chain(*changed))})
    for name in set(done[0]["deleted"]).intersection(*(each["deleted"] for each in done)):
        del batch[name]
    if True in returned:
        batch.update(result)
        return batch
    return result if any(each is not False for each in returned) else None


def _with_all_columns(dataset: Any) -> Any:
    """`map` applies a table's format to each column, also to those that the format leaves out."""
    form = dataset.format
    return dataset.with_format(form["type"], **form["format_kwargs"])


def cached_map(
    dataset: Any,
    function: Callable[..., Any],
    name: str | None = None,
    *,
    cache: Cache | None = None,
    with_indices: bool = False,
    input_columns: str | list[str] | None = None,
    batched: bool = False,
    batch_size: int | None = 1000,
    fn_kwargs: dict[str, Any] | None = None,
    num_proc: int | None = None,
    files: list[str] | None = None,
    **options: Any,
) -> Any:
    """Give what `dataset.map(function, ...)` would, but compute only the rows that the dataset `name` lacks.

    The columns in `files` are paths that count by their contents. Further options are those of `map`, or of
    `Cache.build`, such as `devices` and `depends`.
    """
    if isinstance(dataset, datasets.DatasetDict):
        again = {**locals(), **options}
        del again["dataset"], again["options"]
        return datasets.DatasetDict({split: cached_map(table, **again) for split, table in dataset.items()})
    if not isinstance(dataset, datasets.Dataset):
        raise InvalidValueError(
            f"cached_map takes a Dataset or a DatasetDict; give a {type(dataset).__name__} to cache.build"
        )
    if options.get("skip_bad") or options.get("shard"):
        raise InvalidValueError(
            "cached_map keeps each row; to skip rows or take a shard, use filter or shard first"
        )
    for option, advice in _REFUSED.items():
        if options.pop(option, None):
            raise InvalidValueError(f"cached_map does not take {option}=; {advice}")
    if dataset.format["type"] in ("pandas", "arrow", "polars"):
        raise InvalidValueError(
            "cached_map gives the function dicts, not tables; call with_format(None) first"
        )
    for_map = {option: options.pop(option) for option in _MAP_OPTIONS & options.keys()}
    if not len(dataset):
        return dataset.map(**for_map)
    cache, inputs = cache or connect(), [input_columns] if isinstance(input_columns, str) else input_columns
    planner = _ByContents(cache, tuple(files or ()))
    bound = functools.partial(function, **fn_kwargs) if fn_kwargs else function
    table = _with_all_columns(dataset)
    table = table.select_columns(list(dict.fromkeys([*inputs, *planner.files]))) if inputs else table
    rows = ({**row, _INDEX: i} for i, row in enumerate(corpora.stream(table))) if with_indices else table
    try:
        records = cache.build(
            name or f"hf/{name_of(function).rpartition(':')[2].rpartition('.')[2].strip('<>')}",
            rows,
            functools.partial(_apply_to_batch if batched else _apply_to_row, bound, inputs),
            key=planner,
            batch_size=min(batch_size if batch_size and batch_size > 0 else len(dataset), 1 << 16)
            if batched
            else None,
            jobs=num_proc or None,
            **{"allow_empty": True, "allow_nonfinite": True, **options},
        ).dataset
    except InvalidValueError as error:
        causes = getattr(error, "rejected", {})
        if bad := {
            f"row {i}": causes[key] for i, (key, _) in enumerate(planner.noted or ()) if key in causes
        }:
            error.args = (
                f"cached_map keeps each row, so fix these, or filter them out first:{listing_by_cause(bad)}",
            )
        raise
    keys = [key for key, _ in planner.noted or ()]
    # `map` reuses its own file, and those of later steps, as long as this stays the same.
    state = _native.digest(_native.digests_of_values(records, keys)).hex()
    shaping = {option: repr(value) for option, value in sorted(for_map.items()) if option != "desc"}
    fingerprint = digest([dataset._fingerprint, state, shaping, keys])
    # A format may give a batch other values than it gives each row.
    is_plain = dataset.format["type"] is None
    replay = functools.partial(_replay_batch if is_plain else _replay_row, records, keys)
    size = for_map.get("writer_batch_size") or 1000
    return dataset.map(
        replay, with_indices=True, batched=is_plain, batch_size=size, new_fingerprint=fingerprint, **for_map
    )
