"""Epochs, and a place in them.

An epoch is one round with every key. Or it is *counted*: it has a number of steps, and the rounds go on beneath it.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import InvalidValueError
from . import release_0_2
from .mixing import Mix
from .order import Indices, Pool, Round, Rule

# With max_tokens an epoch takes the first of so many cycles that needs no more batches than any epoch has.
_ATTEMPTS = 16
_SIZING_ATTEMPTS = 3


class Run(NamedTuple):
    """The steps of a round that were taken under one rule. A later run has the rows that are left."""

    rule: Rule
    size: int = 0  # as for Round
    done: int = 0


class Place(NamedTuple):
    """Without runs, the start of the epoch, or its end if `step` says so."""

    epoch: int = 0
    step: int = 0  # below 0, so many steps of earlier epochs are still to be passed over
    steps: int = 0
    start: int = 0  # the round's rows, in the mix
    stop: int = 0
    runs: tuple[Run, ...] = ()
    earlier: Mapping[str, Any] | None = (
        None  # a state of release 0.2.0, whose remaining batches are the round
    )

    @property
    def is_over(self) -> bool:
        return 0 < self.steps <= self.step

    @property
    def is_in_round(self) -> bool:
        return bool(self.runs or self.earlier)

    def after(self, steps: int) -> "Place":
        if not steps:
            return self
        rule, size, done = self.runs[-1]
        runs = (*self.runs[:-1], Run(rule, size, done + steps))
        return Place(self.epoch, self.step + steps, self.steps, self.start, self.stop, runs, self.earlier)

    def moved_to(self, epoch: int, is_counted: bool) -> "Place":
        if is_counted and self.runs and epoch > self.epoch:
            return self._replace(epoch=epoch, step=self.step - (epoch - self.epoch) * self.steps)
        return Place(epoch)

    def without_round(self) -> "Place":
        """At the start or the end of an epoch."""
        return Place(self.epoch, 1, 1) if self.is_over else Place(self.epoch)

    def as_state(self) -> dict[str, Any]:
        runs = [{**run.rule._asdict(), "size": run.size, "done": run.done} for run in self.runs]
        return {**self._asdict(), "runs": runs, "is_over": self.is_over}

    @staticmethod
    def of_state(state: Mapping[str, Any]) -> "Place":
        try:
            runs = [
                Run(Rule(*map(run.__getitem__, Rule._fields)), run["size"], run["done"])
                for run in state["runs"]
            ]
            return Place(*map(state.__getitem__, Place._fields))._replace(runs=tuple(runs))
        except (KeyError, TypeError, AttributeError):
            raise InvalidValueError("this is no state of a loader; pass what its state_dict() gave") from None


class Task(NamedTuple):
    """A batch to read."""

    rows: Indices
    seed: int
    place: Place  # once it has been given


class Epochs:
    def __init__(self, mix: Mix, steps: int | None) -> None:
        self.mix, self._steps = mix, steps
        self.is_counted = steps is not None or mix.is_weighted
        self._sizes: dict[Rule, int] = {}
        self._lengths: dict[tuple[Rule, int], int] = {}
        self._latest: tuple[object, Round] | None = None

    def _round(self, place: Place) -> Round:
        name = place._replace(step=0, steps=0, runs=(*place.runs[:-1], place.runs[-1]._replace(done=0)))
        name = name._replace(epoch=0) if self.is_counted else name
        if self._latest and self._latest[0] == name:
            return self._latest[1]
        self._latest, first = None, place.runs[0].rule
        if place.earlier:
            windows = release_0_2.windows(self.mix, first, place.earlier)
        else:
            windows = self.mix.windows(place.start, place.stop, first.exact_size or 1)
        for number, run in enumerate(place.runs):
            cut_seed = [self.mix.seed, 3, place.start, number]
            made = Round(
                windows, run.rule, run.size, self.mix.is_streamed, cut_seed, [*cut_seed, 1, name.epoch]
            )
            windows = made.rest(run.done) if number + 1 < len(place.runs) else []
        self._latest = name, made
        return made

    def _cycle(self, epoch: int, cycle: int, rule: Rule, size: int = 0) -> Place:
        count = self.mix.count
        return Place(epoch, 0, 0, cycle * count, (cycle + 1) * count, (Run(rule, size),))

    def _size(self, rule: Rule) -> int:
        """The batches of every epoch. Trainers ask once, and would cut a longer epoch short."""
        if rule.exact_size or not rule.shuffle:
            return 0
        if rule not in self._sizes:
            most = max(self._round(self._cycle(0, cycle, rule)).least for cycle in range(_SIZING_ATTEMPTS))
            self._sizes[rule] = min(most + most // 400, self.mix.count)
        return self._sizes[rule]

    def _whole(self, epoch: int, rule: Rule) -> Place:
        size = self._size(rule)
        places = (self._cycle(epoch, epoch * _ATTEMPTS + attempt, rule, size) for attempt in range(_ATTEMPTS))
        fitting = (place for place in places if not size or self._round(place).least <= size)
        return next(fitting, self._cycle(epoch, 0, rule, size))

    def _next_round(self, place: Place, rule: Rule) -> Place:
        """Of counted epochs. It has some rows more than the mix has keys, if that fills its last step."""
        count = self.mix.count + -self.mix.count % (rule.exact_size * rule.ranks if rule.exact_size else 1)
        return place._replace(start=place.stop, stop=place.stop + count, runs=(Run(rule),))

    def length(self, rule: Rule, rank: int = 0) -> int:
        """The steps of a whole epoch. Rank 0 has the most."""
        if self._steps is not None:
            return self._steps
        if (rule, rank) not in self._lengths:
            first = self._next_round(Place(), rule) if self.is_counted else self._whole(0, rule)
            self._lengths[rule, rank] = self._round(first).steps_of(rank)
        return self._lengths[rule, rank]

    def enter(self, place: Place, rule: Rule) -> Place:
        """The same place, from which steps can be taken under this rule."""
        if place.is_over:
            return place
        if place.earlier and not place.runs:
            place = place._replace(runs=(Run(rule),))
        elif place.runs and place.runs[-1].rule != rule:
            place = place._replace(runs=(*place.runs, Run(rule)))
        if not self.is_counted:
            place = place if place.runs else self._whole(place.epoch, rule)
            return place._replace(steps=place.step + self._steps_left_in_round(place))
        steps = self.length(rule)
        if place.runs:
            place = place._replace(step=place.step * steps // place.steps, steps=steps)
        else:
            place = self._next_round(Place(place.epoch, -place.epoch * steps, steps), rule)
        return self.advance(place, max(-place.step, 0))

    def _steps_left_in_round(self, place: Place) -> int:
        return self._round(place).steps - place.runs[-1].done

    def advance(self, place: Place, steps: int) -> Place:
        while steps and self.is_counted and steps > (left := self._steps_left_in_round(place)):
            rule, steps = place.runs[-1].rule, steps - left
            place = self._next_round(place.after(left), rule)
            if rule.exact_size:
                # All rounds are alike, so none has to be drawn.
                each = (place.stop - place.start) // (rule.exact_size * rule.ranks)
                rounds = (steps - 1) // each
                rows, steps = rounds * (place.stop - place.start), steps - rounds * each
                place = place._replace(
                    step=place.step + rounds * each, start=place.start + rows, stop=place.stop + rows
                )
        return place.after(steps)

    def tasks(self, place: Place, rank: int) -> Iterator[tuple[Pool, Iterator[Task]]]:
        """What is left of the epoch, window by window."""
        while place.step < place.steps:
            if not self._steps_left_in_round(place):
                place = self._next_round(place, place.runs[-1].rule)
            done, count = place.runs[-1].done, min(self._steps_left_in_round(place), place.steps - place.step)
            places = map(place.after, range(1, count + 1))
            for pool, batches in self._round(place).batches(rank, done, done + count):
                yield pool, (Task(*batch, after) for batch, after in zip(batches, places, strict=False))
            place = place.after(count)

    @functools.cached_property
    def digests(self) -> tuple[str, str]:
        keys, lengths = self.mix.digests()
        return f"{keys} counted" if self.is_counted else keys, lengths

    def difference(self, state: Mapping[str, Any]) -> str | None:
        """Why the rows that the state's runs have given cannot be told."""
        keys, lengths = self.digests
        if state["keys"] != keys:
            return "other keys, weights, shuffle or steps"
        uses_lengths = any(run["max_tokens"] or run["is_bucketed"] for run in state["runs"])
        return "other lengths" if uses_lengths and state["lengths"] != lengths else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": None}


def refusal(difference: str, epoch: int) -> InvalidValueError:
    return InvalidValueError(
        f"this state is of a loader with {difference}, so it cannot be told what is left of epoch {epoch}; "
        "to begin an epoch afresh, call set_epoch instead"
    )
