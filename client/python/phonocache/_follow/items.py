"""Keeps the items of a map-style dataset current.

They stay in the variant that the user has named, where samplers look for them. Each one's trace has its code and row.
"""

import bisect
import functools
import sys
import types
from typing import Any

from .. import _native
from .._dataset import Dataset
from .guard import Code, Query
from .migration import named
from .named_variant import NamedVariant, source_of
from .trace import tracing
from .trace.inputs import Call
from .walk import start
from .walk.found import Argument, Found
from .walk.walk import Walk


def locate(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The dataset that has an item, and its index there. So another split or mix keeps each row's evidence."""
    data = sys.modules["torch"].utils.data
    while type(dataset) in (data.Subset, data.ConcatDataset) and 0 <= index < len(dataset):
        if type(dataset) is data.Subset:
            dataset, index = dataset.dataset, dataset.indices[index]
            index = int(index) if hasattr(index, "__index__") else index
        else:
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            index = index - (dataset.cumulative_sizes[part - 1] if part else 0)
            dataset = dataset.datasets[part]
    return dataset, index


def follow_items(dataset: Any, cached: Dataset, narrows: bool = True) -> Walk:
    with tracing.unseen():
        getters = [getattr(type(dataset), name, None) for name in ("__getitem__", "__getitems__")]
        walk = start.new_walk(cached.cache, getters[0], (), narrows)
        walk.evidence.digest_rows = walk.digest_rows
        if type(dataset) in (list, tuple, dict):
            walk.evidence.rows.append(dataset)
            getters = [None, None]
        for getter, index in zip(
            getters, (Argument("index", is_index=True), Argument("indices")), strict=True
        ):
            if getter:
                method = Found(types.MethodType(getter, dataset), "dataset.__getitem__")
                walk.call(method, [(0, Found(index, "index"))])
        walk.finish()
        return walk


class Items(NamedVariant):
    def __init__(self, dataset: Any, cached: Dataset, allow_random: bool) -> None:
        _native.turn_to_own(cached)
        allow_random = allow_random or cached._options.allow_random
        super().__init__(
            cached.cache, cached.name, Code(follow_items(dataset, cached).evidence), allow_random
        )
        self.dataset, self.cached = dataset, cached
        self.store = cached._twin(None) if cached.cache.remote else cached
        # An index means nothing on another node, unless the item's trace has its row.
        if self.store is not cached:
            _native.remote_only_traced(self.store)
        self.fetch_many = getattr(dataset, "__getitems__", None)
        follow = functools.partial(follow_items, dataset, cached, narrows=False)
        self.recall_from(named.of_items(self, cached, type(dataset), follow))

    def get_items(self, keys: list[str], indices: list[Any], sources: list[object] | None) -> list[Any]:
        rows = list(map(self.row, indices))

        def call(query: Query) -> Call:
            at, key, _ = query
            return self.row_call(self.dataset.__getitem__, indices[at], key, source_of(query), rows[at])

        together = None
        if fetch_many := self.fetch_many:
            index_of = dict(zip(keys, indices, strict=True))

            def together(part: list[str]) -> Any:
                return fetch_many([index_of[key] for key in part])

        return self.get_many(self.request_many(self.store, keys, sources, rows, call, together, indices))
