"""Epochs of batches, as NumPy arrays."""

import contextlib
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import _native
from .._errors import CorruptError, InvalidValueError
from .._log import log
from . import options, release_0_2
from .agreement import Orders
from .epochs import Epochs, Place, refusal
from .fields import Corpus, Fields, check_function, corpora_of, weights_of, whole_number
from .order import Rule
from .passes import Progress
from .ranks import Ranks
from .reading import Memory, Reading, Transform, transformed
from .same_rows import SameRows
from .source import Measuring, Source, Streaming, Streams, streams_of


@contextlib.contextmanager
def _one_look_at_the_remote() -> Iterator[None]:
    was = _native.remote_look_once(True)
    try:
        yield
    finally:
        _native.remote_look_once(was)


class Loader:
    """Gives a dict for each batch: every field padded, its lengths under NAME_lengths, and the "keys".

    Threads read and check the records ahead of the loop. A batch has up to `batch_size` keys, and up to `max_tokens`
    steps once padded. `bucket_by` names the field by whose lengths similar keys are put together; `lengths` stands in
    for those, and `length_range` leaves keys out by them. Each pass is the next epoch, and with `even` all ranks get
    the same number of batches.

    `crop` takes a random stretch of each field that has a hop, and `pack` joins arrays in place of padding them. A list
    of Corpus in place of the fields mixes several. With `steps` an epoch has so many batches, and the next goes on from
    there. `transform(batch, rng)` gives the batch that the loop gets.

    A remote's dataset of more than 10 shards is streamed: each rank reads shards of its own, `window` at a time, and
    shuffles and buckets among those. `stream` turns that on or off.
    """

    __module__ = "phonocache"

    @_one_look_at_the_remote()
    def __init__(
        self,
        fields: Fields | Corpus | Sequence[Corpus],
        keys: Iterable[str] | None = None,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        bucket_by: str | None = None,
        lengths: Any = None,
        length_range: tuple[float | None, float | None] | None = None,
        crop: int | None = None,
        pack: bool = False,
        transform: Transform | None = None,
        steps: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        even: bool = True,
        threads: int = 2,
        num_replicas: int | None = None,
        rank: int | None = None,
        process_group: Any = None,
        stream: bool | None = None,
        window: int | None = None,
    ) -> None:
        corpora, has_corpora = corpora_of(fields, keys), not isinstance(fields, Mapping)
        weights, steps = weights_of(corpora), whole_number("steps", steps)
        self._is_counted = weights is not None or steps is not None
        if self._is_counted and not even:
            raise InvalidValueError("even=False gives each key once, so it does not go with steps or weights")
        self._seed = options.required_number("seed", seed)
        self._threads = options.required_number("threads", threads, 256)
        self._transform = transform and check_function("transform", transform, "batch")
        self._ranks, window = Ranks(num_replicas, rank, process_group), whole_number("window", window)
        batch_size, budget = options.limits_of(batch_size, max_tokens)
        # Counted epochs have no last step that could be dropped.
        drop_last = bool(drop_last) and not self._is_counted
        is_bucketed = bucket_by is not None and not pack
        self._rule = Rule(
            1, batch_size, budget, is_bucketed, bool(pack), bool(shuffle), drop_last, bool(even)
        )
        crop = whole_number("crop", crop, 1, 2**31 - 1) or 0
        measuring = Measuring(bucket_by, budget, options.range_of(length_range), crop, bool(pack))
        each_lengths = options.lengths_of_corpora(lengths, len(corpora)) if has_corpora else [lengths]
        for corpus, own in zip(corpora, each_lengths, strict=True):
            options.check_fields(corpus.fields, measuring, own is not None)

        self._sources = [
            Source(corpus, own, measuring, stream if shuffle else bool(stream))
            for corpus, own in zip(corpora, each_lengths, strict=True)
        ]
        options.check_not_empty(self._sources, weights, steps)
        self._reading = Reading(self._sources, crop, bool(pack), has_corpora, self._threads)
        self._memory = Memory()
        self._orders = Orders(
            self._sources, weights, steps, self._rule, self._ranks, self._seed, stream, window
        )
        self._progress = Progress(self._is_counted)
        kind, key_sets = [list(corpora[0].fields), self._rule], [source.key_set for source in self._sources]
        self._same_rows = SameRows(kind, key_sets, "keys or datasets")

    def _order(self, streams: Streams | None) -> tuple[Epochs, Streams, Rule, int]:
        """For the present ranks, with this process's. Without `streams`, those that the ranks agree on."""
        ranks, rank = self._ranks.find()
        streams = streams or self._orders.agreed(ranks, self._seed)
        epochs = self._orders.epochs(streams, self._seed)
        assert epochs
        return epochs, streams, self._rule._replace(ranks=ranks), rank

    def __len__(self) -> int:
        """The batches of a whole epoch, for this rank."""
        epochs, _, rule, rank = self._order(self._progress.now()[1] if self._is_counted else None)
        return epochs.length(rule, rank)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. After `load_state_dict`, the same epoch goes on where it was."""
        self._progress.choose(options.required_number("epoch", operator.index(epoch)))

    # ---- The state ----

    def _variants(self) -> dict[str, str]:
        return {
            f"{column.name} of corpus {number}" if number else column.name: column.dataset._variant()
            for number, source in enumerate(self._sources)
            for column in source.columns
        }

    def _state_at(self, place: Place, streams: Streams | None) -> dict[str, Any]:
        if place.earlier and not place.runs:
            return dict(place.earlier)
        state = {**place.as_state(), "seed": self._seed, "variants": self._variants()}
        if streams:
            state["keys"], state["lengths"] = self._order(streams)[0].digests
        if streams and any(streams):
            state["stream"] = [each and list(each) for each in streams]
        return state

    def state_dict(self) -> dict[str, Any]:
        """Plain data, the same on every rank, that says which batches the loop has been given."""
        return self._state_at(*self._progress.now())

    def _compare_variants(self, state: Mapping[str, Any], is_under_way: bool) -> None:
        own = self._variants()
        for name, variant in state.get("variants", {}).items():
            if own.get(name, variant) == variant:
                continue
            change = f"this state is of a loader whose field {name!r} read {variant}, and this one reads {own[name]}"
            if is_under_way:
                raise InvalidValueError(
                    f"{change}; open the first by that name, or call set_epoch to begin an epoch afresh"
                )
            log(change)

    def _streams_for(self, state: Mapping[str, Any], place: Place) -> Streams:
        """Those with which the state's round can go on."""
        if place.runs:
            streams = streams_of(state.get("stream", [None] * len(self._sources)))
            epochs = (
                self._orders.epochs(streams, state["seed"]) if len(streams) == len(self._sources) else None
            )
            if difference := epochs.difference(state) if epochs else "other keys":
                raise refusal(difference, place.epoch)
            return streams
        commit, window, _ = state.get("stream", (0, 0, 0))
        for streaming in (
            [Streaming(commit, window, False), Streaming(commit, window, True)] if commit else [None]
        ):
            is_plain = len(self._sources) == 1 and not self._is_counted
            epochs = self._orders.epochs((streaming,), state["seed"]) if is_plain else None
            if epochs and release_0_2.fits(state, epochs.mix, self._rule):
                return (streaming,)
        raise refusal("other keys, lengths or batch options", place.epoch)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, on any number of ranks and with any size of batch."""
        if isinstance(state, Mapping) and release_0_2.is_state(state):
            over = int(state["is_over"])
            place = Place(
                state["epoch"], over, over, earlier=dict(state) if state["runs"] and not over else None
            )
        else:
            place = Place.of_state(state)
        is_under_way = place.is_in_round and not place.is_over and place.step >= 0
        self._compare_variants(state, is_under_way)
        streams = None
        try:
            if is_under_way or (place.runs and self._is_counted):
                streams = self._streams_for(state, place)
        except CorruptError as error:
            if is_under_way:
                raise CorruptError(
                    f"{error}; if `gc` has deleted what this state was streaming, "
                    "call set_epoch to begin an epoch afresh"
                ) from None
        except InvalidValueError:
            if is_under_way:
                raise
        self._seed = state["seed"]
        self._progress.load(place if streams else place.without_round(), streams)

    # ---- A pass ----

    def _batches(self, skipped: int = 0) -> Iterator[Any]:
        start = self._progress.coming()
        epochs, streams, rule, rank = self._order(start.streams)
        place = epochs.enter(start.place, rule)
        if not place.steps:
            log(
                f"an epoch has no batch: {epochs.mix.count} keys are too few for {rule.ranks} ranks"
                + (" with drop_last" if rule.drop_last else "")
            )
        for source in self._sources:
            source.look_at_remote()
        own = self._progress.begin(epochs.advance(place, min(skipped, place.steps - place.step)), streams)
        process = 0
        try:
            # The threads do not come along into a forked child, so it reads on with its own.
            while process != (process := os.getpid()):
                batches = self._reading.batches(epochs.tasks(own.place, rank), self._memory, rule.shuffle)
                if self._transform:
                    batches = transformed(batches, self._memory.finishing(self._transform), self._threads)
                with contextlib.closing(batches), self._same_rows.during_pass(self._ranks) as check:
                    for batch, task in batches:
                        self._progress.step(own, task.place)
                        yield batch
                        del batch
                        check()
                        if process != os.getpid():
                            break
            own.is_finished = True
        finally:
            self._progress.end(own)

    def __iter__(self) -> Iterator[Any]:
        return self._batches()
