"""Where a loader is, and where its next pass begins.

Each pass is the next epoch. But a pass that ends at its first batch may be a *look*, as with `next(iter(loader))`, and
then it does not count: while another pass is under way, and just after a resume.
"""

import dataclasses
from typing import Any, NamedTuple

from .epochs import Place
from .source import Streams

# After a resume so many passes can be a look. A loop that takes only first batches still moves on.
_LOOKS = 3


class Start(NamedTuple):
    place: Place = Place()
    streams: Streams | None = None  # with which the place's round has begun
    is_chosen: bool = False  # by set_epoch, so the next pass is this epoch even if nothing of it is left
    looks: int = 0  # that are still allowed; more than 0 until a resumed run is under way


@dataclasses.dataclass
class Pass:
    place: Place
    streams: Streams
    before: Start
    outer: "Pass | None"  # which was under way when this one began
    previous: Place  # before the latest batch
    given: int = 0
    is_open: bool = True
    is_finished: bool = False

    @property
    def may_be_look(self) -> bool:
        return self.given <= 1 and not self.is_finished


class Progress:
    def __init__(self, is_counted: bool) -> None:
        self._is_counted = is_counted
        self._start = Start()
        self._pass: Pass | None = None

    def now(self, without_latest: bool = False) -> tuple[Place, Streams | None]:
        if not self._pass:
            return self._start.place, self._start.streams
        return self._pass.previous if without_latest else self._pass.place, self._pass.streams

    def _settled(self) -> tuple[Start, bool]:
        """Where the loader is if a look does not count, and whether a pass has begun that epoch."""
        if not (last := self._pass):
            return self._start, False
        if last.before.looks and last.may_be_look:
            return last.before._replace(looks=last.before.looks - 1), False
        return Start(last.place, last.streams), True

    def _moved(self, start: Start, epoch: int) -> Start:
        place = start.place.moved_to(epoch, self._is_counted)
        return start._replace(place=place, streams=start.streams if place.is_in_round else None)

    def resumed(self) -> Place | None:
        """The place of a state that has been loaded, until it is left."""
        start, _ = self._settled()
        return start.place if start.looks else None

    def load(self, place: Place, streams: Streams | None) -> None:
        self._start, self._pass = Start(place, streams, looks=_LOOKS), None

    def choose(self, epoch: int) -> None:
        start, is_begun = self._settled()
        start = self._moved(start, epoch) if is_begun or epoch != start.place.epoch else start
        self._start, self._pass = start._replace(is_chosen=True), None

    def coming(self) -> Start:
        start, is_begun = self._settled()
        is_left = is_begun or (start.place.is_over and not start.is_chosen)
        return self._moved(start, start.place.epoch + 1) if is_left else start

    def begin(self, place: Place, streams: Streams) -> Pass:
        """Takes what `coming` has given, once it has been entered."""
        outer = self._pass if self._pass and self._pass.is_open else None
        self._pass = Pass(place, streams, self._settled()[0], outer, place)
        return self._pass

    def step(self, own: Pass, place: Place) -> None:
        own.previous, own.place, own.given = own.place, place, own.given + 1
        if self._pass and self._pass.outer is own:
            self._pass = own

    def end(self, own: Pass) -> None:
        own.is_open = False
        if own.is_finished:
            # Without `even`, this rank may have had no part in the last step.
            own.place = own.previous = own.place.after(own.place.steps - own.place.step)
        if self._pass is own and own.may_be_look and own.outer and own.outer.is_open:
            self._pass = own.outer
        own.outer = None

    def __getstate__(self) -> dict[str, Any]:
        """No pass is under way in a copy."""
        return {
            **vars(self),
            "_pass": self._pass and dataclasses.replace(self._pass, is_open=False, outer=None),
        }
