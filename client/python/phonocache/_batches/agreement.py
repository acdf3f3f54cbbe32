"""One order for all ranks. They may have found the remote at different commits, and their nodes may differ in room."""

from collections.abc import Sequence
from typing import Any

from .._errors import InvalidValueError
from .epochs import Epochs
from .mixing import Mix
from .order import Rule
from .ranks import Ranks
from .source import Source, Streaming, Streams, streams_of
from .stream import WINDOW, fitting_window


class Orders:
    """A loader's epochs, for each way to stream its corpora."""

    def __init__(
        self,
        sources: Sequence[Source],
        weights: list[float] | None,
        steps: int | None,
        rule: Rule,
        ranks: Ranks,
        seed: int,
        stream: bool | None,
        window: int | None,
    ) -> None:
        self._sources, self._weights, self._steps, self._rule = sources, weights, steps, rule
        self._ranks, self._first_seed, self._stream, self._window = ranks, seed, stream, window
        self._agreed: dict[int, Streams] = {}  # by the number of ranks
        self._latest: dict[tuple[Streams, int], Epochs] = {}

    def epochs(self, streams: Streams, seed: int) -> Epochs | None:
        """None if a remote did not have the keys at that commit."""
        if (streams, seed) not in self._latest:
            rows = [source.rows(each) for source, each in zip(self._sources, streams, strict=True)]
            if not all(rows):
                return None
            mix = Mix(
                list(filter(None, rows)), self._weights, seed, self._rule.shuffle, self._rule.is_bucketed
            )
            self._latest = dict(list(self._latest.items())[-1:])
            self._latest[streams, seed] = Epochs(mix, self._steps)
        return self._latest[streams, seed]

    def _propose(self, count: int) -> Streams:
        """What depends on this node can count only if the others will learn of it."""
        can_agree = self._ranks.can_agree(count)
        layouts = [source.layout for source in self._sources]
        if can_agree and not self._stream and self._ranks.are_on_one_node():
            layouts = [None if each and each.is_all_here else each for each in layouts]
        room = min((each.room for each in layouts if each and each.room), default=0)
        shard_bytes = sum(source.shard_bytes for source in self._sources)
        window = self._window or (fitting_window(room, shard_bytes) if can_agree else WINDOW)
        return tuple(
            Streaming(each.commit, window, source.must_list) if each else None
            for each, source in zip(layouts, self._sources, strict=True)
        )

    def _digests(self, streams: Streams, seed: int) -> list[str] | None:
        epochs = self.epochs(streams, seed)
        return list(epochs.digests) if epochs else None

    def agreed(self, count: int, seed: int) -> Streams:
        """How so many ranks stream."""
        if count in self._agreed:
            return self._agreed[count]
        streams = self._propose(count)
        # Groups of ranks that train by themselves may well differ, but a remote they have to read alike.
        is_whole_job = self._ranks.is_whole_job(count)
        if self._ranks.can_tell_others(count) and (
            is_whole_job or any(each.has_remote for each in self._sources)
        ):
            own: list[Any] = [streams, self._digests(streams, seed), self._first_seed]
            kind = [[each.name for each in self._sources], self._rule, self._weights, self._steps]
            lists, digests, first_seed = self._ranks.first_proposal(kind, own, count)
            if is_whole_job and self._rule.shuffle and first_seed != self._first_seed:
                raise InvalidValueError(
                    f"the ranks have different seeds, {first_seed} and {self._first_seed}, so they would miss keys; "
                    "give all the same, as each rank draws its own batches and crops anyway"
                )
            if self._digests(streams := streams_of(lists), seed) != digests:
                raise InvalidValueError(
                    "the ranks have different keys or lengths, or the same in another order, so they would miss keys; "
                    "sort the keys that you give, make the loader after a barrier if the dataset is still being "
                    "built, or run `phonocache push` if some records are on one node alone"
                )
        self._agreed[count] = streams
        return streams
