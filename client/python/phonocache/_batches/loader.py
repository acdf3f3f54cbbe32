"""Epochs of batches, as NumPy arrays."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import _native
from .._errors import CorruptError, InvalidValueError
from .._hooks import log
from . import options, release_0_2
from .epochs import Epochs, Place, refusal
from .fields import Corpus, Fields, corpora_of, weights_of, whole_number
from .mixing import Mix
from .order import Rule
from .ranks import Ranks
from .reading import Memory, Reading, Transform, transformed
from .source import Measuring, Source, Streaming
from .stream import WINDOW, fitting_window

Streams = tuple[Streaming | None, ...]  # how each corpus is read

# After a resume, so many passes that end at their first batch are only a look. A loop of such passes still moves on.
_LOOKS = 8


@contextlib.contextmanager
def _one_look_at_the_remote() -> Iterator[None]:
    was = _native.remote_look_once(True)
    try:
        yield
    finally:
        _native.remote_look_once(was)


class _Pass:
    """One loop over the loader. A loader that has moved on since is no longer told of its steps."""

    def __init__(self, place: Place, before: tuple[Place, Streams | None, bool]) -> None:
        self.place, self.before = place, before
        self.given, self.is_finished = 0, False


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
        corpora = corpora_of(fields, keys)
        batch_size, budget = options.limits_of(batch_size, max_tokens)
        self._weights, self._steps = weights_of(corpora), whole_number("steps", steps)
        self._is_counted = self._weights is not None or steps is not None
        if self._is_counted and not even:
            raise InvalidValueError("even=False gives each key once, so it does not go with steps or weights")
        if transform is not None and not callable(transform):
            raise InvalidValueError(
                f"transform has to be a function of a batch and a generator, not {transform!r}"
            )
        if seed is None or threads is None:
            raise InvalidValueError("threads has to be from 0 to 256, and seed a number of 0 or more")
        self._seed, self._threads = (
            whole_number("seed", seed, 0) or 0,
            whole_number("threads", threads, 0, 256) or 0,
        )
        self._window, self._transform, self._stream = whole_number("window", window), transform, stream
        self._ranks = Ranks(num_replicas, rank, process_group)
        # Counted epochs have no last step that could be dropped.
        flags = bucket_by is not None and not pack, pack, shuffle, drop_last and not self._is_counted, even
        self._rule = Rule(1, batch_size, budget, *map(bool, flags))
        crop = whole_number("crop", crop, 1, 2**31 - 1) or 0
        measuring = Measuring(bucket_by, budget, options.range_of(length_range), crop, bool(pack))
        has_corpora = not isinstance(fields, Mapping)
        if (
            has_corpora
            and lengths is not None
            and (isinstance(lengths, Mapping) or len(lengths) != len(corpora))
        ):
            raise InvalidValueError("with corpora, lengths= is a list that has those of each corpus")
        each_lengths = lengths if has_corpora and lengths is not None else [lengths] * len(corpora)
        for corpus, own in zip(corpora, each_lengths, strict=True):
            options.check_fields(corpus.fields, measuring, own is not None)
        self._sources = [
            Source(corpus, own, measuring, stream if shuffle else bool(stream))
            for corpus, own in zip(corpora, each_lengths, strict=True)
        ]
        self._check_not_empty()
        self._reading = Reading(self._sources, crop, bool(pack), has_corpora, self._threads)
        self._memory = Memory()
        self._agreed: dict[int, Streams] = {}  # by the number of ranks
        self._epochs: dict[tuple[Streams, int], Epochs] = {}
        self._move(Place())

    def _check_not_empty(self) -> None:
        are_empty = [not source.layout and not len(source.keys) for source in self._sources]
        if self._steps and all(are_empty):
            raise InvalidValueError("steps needs at least one key")
        for number, weight in enumerate(self._weights or ()):
            if weight and are_empty[number]:
                raise InvalidValueError(f"corpus {number} has a weight, but no keys")

    # ---- One order for all ranks ----

    def _epochs_of(self, streams: Streams, seed: int) -> Epochs | None:
        """None if a remote did not have the keys at that commit."""
        if (streams, seed) not in self._epochs:
            rows = [source.rows(each) for source, each in zip(self._sources, streams, strict=True)]
            if not all(rows):
                return None
            mix = Mix(
                list(filter(None, rows)), self._weights, seed, self._rule.shuffle, self._rule.is_bucketed
            )
            self._epochs = dict(
                [*list(self._epochs.items())[-1:], ((streams, seed), Epochs(mix, self._steps))]
            )
        return self._epochs[streams, seed]

    def _propose(self, ranks: int) -> Streams:
        """What depends on this node can count only if the others will learn of it."""
        can_agree = self._ranks.can_agree(ranks)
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

    def _own_streams(self, ranks: int) -> Streams:
        """Ranks may have found the remote at different commits, and their nodes may have different room."""
        if ranks in self._agreed:
            return self._agreed[ranks]
        streams = self._propose(ranks)
        if any(column.dataset.cache.remote for source in self._sources for column in source.columns):
            name = json.dumps([[source.name for source in self._sources], self._rule, self._weights])
            first, digest = self._ranks.first_proposal(name, [streams, self._digest(streams)], ranks)
            if self._digest(streams := _streams_of(first)) != digest:
                raise InvalidValueError(
                    "the ranks have different keys, as when the dataset is still being published, or some records are "
                    "on one node alone; make the loader after a barrier, or run `phonocache push`"
                )
        self._agreed[ranks] = streams
        return streams

    def _digest(self, streams: Streams) -> str | None:
        epochs = self._epochs_of(streams, self._seed)
        return " ".join(epochs.digests) if epochs else None

    def _current(self, streams: Streams | None) -> tuple[Epochs, Streams, Rule, int]:
        ranks, rank = self._ranks.find()
        streams = streams or self._own_streams(ranks)
        epochs = self._epochs_of(streams, self._seed)
        assert epochs
        return epochs, streams, self._rule._replace(ranks=ranks), rank

    def __len__(self) -> int:
        """The batches of a whole epoch, for this rank."""
        epochs, _, rule, rank = self._current(self._streams if self._is_counted else None)
        return epochs.length(rule, rank)

    # ---- The place ----

    def _move(
        self, place: Place, streams: Streams | None = None, is_chosen: bool = False, looks: int = 0
    ) -> None:
        """A round goes on with the `streams` that it began with. A chosen epoch is the next, even if it is over."""
        self._start, self._streams = place, streams if place.is_in_round else None
        self._is_chosen, self._looks = is_chosen, looks
        self._pass: _Pass | None = None

    @property
    def _place(self) -> Place:
        return self._pass.place if self._pass else self._start

    def _forget_look(self) -> None:
        if self._pass and self._looks and self._pass.given <= 1 and not self._pass.is_finished:
            self._move(*self._pass.before, self._looks - 1)
        elif self._pass:
            self._looks = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. After `load_state_dict`, the same epoch goes on where it was."""
        epoch = whole_number("epoch", epoch, 0) or 0
        self._forget_look()
        place = self._place
        if self._pass or epoch != place.epoch:
            place = place.moved_to(epoch, self._is_counted)
        self._move(place, self._streams, True, self._looks)

    def _variants(self) -> dict[str, str]:
        return {
            f"{column.name} of corpus {number}" if number else column.name: column.dataset._variant()
            for number, source in enumerate(self._sources)
            for column in source.columns
        }

    def state_dict(self) -> dict[str, Any]:
        """Plain data, the same on every rank, that says which batches the loop has been given."""
        place, streams = self._place, self._streams
        if place.earlier and not place.runs:
            return dict(place.earlier)
        state = {**place.as_state(), "seed": self._seed, "variants": self._variants()}
        if streams:
            state["keys"], state["lengths"] = self._current(streams)[0].digests
        if streams and any(streams):
            state["stream"] = [each and list(each) for each in streams]
        return state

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
        if not place.earlier:
            streams = _streams_of(state.get("stream", [None] * len(self._sources)))
            epochs = self._epochs_of(streams, state["seed"]) if len(streams) == len(self._sources) else None
            if difference := epochs.difference(state) if epochs else "other keys":
                raise refusal(difference, place.epoch)
            return streams
        commit, window, _ = state.get("stream", (0, 0, 0))
        for streaming in (
            [Streaming(commit, window, False), Streaming(commit, window, True)] if commit else [None]
        ):
            is_plain = len(self._sources) == 1 and not self._is_counted
            epochs = self._epochs_of((streaming,), state["seed"]) if is_plain else None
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
        self._move(place if streams else place.without_round(), streams, looks=_LOOKS)

    # ---- A pass ----

    def _steps_left(self) -> int:
        """Of the epoch that has been chosen."""
        epochs, _, rule, _ = self._current(self._streams)
        place = epochs.enter(self._place, rule)
        return place.steps - place.step

    def _begin(self, skipped: int = 0) -> tuple[_Pass, Epochs, int]:
        self._forget_look()
        before = self._place, self._streams, self._is_chosen
        if self._pass or (self._place.is_over and not self._is_chosen):
            self._move(
                self._place.moved_to(self._place.epoch + 1, self._is_counted),
                self._streams,
                looks=self._looks,
            )
        epochs, streams, rule, rank = self._current(self._streams)
        place = epochs.advance(epochs.enter(self._place, rule), skipped)
        if not place.steps:
            log(
                f"an epoch has no batch: {epochs.mix.count} keys are too few for {rule.ranks} ranks"
                + (" with drop_last" if rule.drop_last else "")
            )
        for dataset in {
            id(each.dataset): each.dataset for source in self._sources for each in source.columns
        }.values():
            _native.remote_look(dataset)
        self._move(place, streams, looks=self._looks)
        self._pass = _Pass(place, before)
        return self._pass, epochs, rank

    def _batches(self, skipped: int = 0) -> Iterator[Any]:
        own, epochs, rank = self._begin(skipped)
        process = 0
        # The threads do not come along into a forked child, so it reads on with its own.
        while process != (process := os.getpid()):
            batches = self._reading.batches(epochs.tasks(own.place, rank), self._memory, self._rule.shuffle)
            if self._transform:
                batches = transformed(batches, self._memory.finishing(self._transform), self._threads)
            with contextlib.closing(batches):
                for batch, task in batches:
                    own.place, own.given = task.place, own.given + 1
                    yield batch
                    del batch
                    if process != os.getpid():
                        break
        # Without `even`, this rank may have had no part in the last step.
        own.place, own.is_finished = own.place.after(own.place.steps - own.place.step), True

    def __iter__(self) -> Iterator[Any]:
        return self._batches()


def _streams_of(lists: Sequence[Sequence[Any] | None]) -> Streams:
    return tuple(Streaming(*each) if each else None for each in lists)
