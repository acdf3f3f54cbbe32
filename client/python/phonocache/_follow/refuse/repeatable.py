"""Refuses a function whose value for a key is not always the same, so that a hit could not stand for a call."""

import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any

from ... import _native
from ..._errors import InvalidValueError, is_refusal, refusal
from ..copies import copied
from ..evidence import ABSENT, Evidence
from ..trace import tensor_use, tracing
from ..walk import libraries
from . import draws, rounding
from .surroundings import Surroundings
from .vocabularies import Table, Vocabularies

# Of the calls that draw, so many are repeated at first, and then one in so many.
_FIRST_CHECKS, _CHECK_EVERY = 16, 32
_SEEDS = 8  # that are tried before a slight difference is put down to rounding
_PROGRAMS = {"subprocess", "system", "popen"}

Run = Callable[[], Any]
# Its size, and for each row a call that computes it alone. Those are repeated in its place, which is cheaper.
Batch = tuple[int, Callable[[int], Run]]
Trial = tuple[bytes | None, Run]  # a packed value, and a call that has to give it again
_seeds = itertools.count(0x5EED)


def _packed(value: Any) -> bytes | None:
    try:
        return _native.pack(value)
    except Exception:
        return None


def _outcome(run: Run, seed: int | None = None) -> bytes | None:
    """None for a function that runs only once, or whose value cannot be compared."""
    try:
        with draws.kept():
            draws.seed(next(_seeds) if seed is None else seed)
            return _packed(run())
    except Exception as error:
        if is_refusal(error):
            raise
        return None


def _trial(value: Any, run: Run, is_untouched: bool) -> Trial:
    """A call that changes its arguments has to be compared with another on the changed ones."""
    first = _packed(value)
    if is_untouched or (second := _outcome(used := copied(run), 0)) == first:
        return first, run
    return first if _outcome(used, 0) == second else second, run


def _varies(first: bytes | None, run: Run, has_drawn: bool, is_private: bool) -> bool:
    """Whether it is chance that gives other values than `first`. However slight, as dither is, that counts.

    Rounding differs too: on a GPU, and after the first call of compiled code. But it does not follow the seed.
    """
    seed = next(_seeds)
    if first is None or (second := _outcome(copied(run), seed)) in (first, None):
        return False
    assert second
    values, has_gpu = (_native.unpack(first), _native.unpack(second)), rounding.uses_gpu()
    if not rounding.between(*values).is_rounding(has_gpu):
        return True
    if _outcome(copied(run), seed) == second:
        return any(_outcome(copied(run)) not in (second, None) for _ in range(_SEEDS))
    if is_private or has_gpu:
        return is_private
    if _native.difference(*values):
        return True
    # On a CPU, rounding has few outcomes, by where the arrays happen to lie.
    is_unseeded = has_drawn and not draws.can_seed()
    return is_unseeded and len({_outcome(copied(run)) for _ in range(2 * _SEEDS)}) > _SEEDS


def _tracked(norm: Any) -> int | None:
    with tensor_use.unnoticed():
        return int(norm.num_batches_tracked) if norm is not None and norm.training else None


class Watch:
    """Runs the computations of one function, and repeats a few of those that give cause to."""

    def __init__(self, name: str, evidence: Evidence, is_allowed: bool) -> None:
        self.name, self.evidence, self.is_allowed = name, evidence, is_allowed
        self.found = Surroundings()
        self.vocabularies = Vocabularies(self.found, set())
        self.refused_table: tuple[Table, int] | None = None  # with its size
        self.norms: list[tuple[str, weakref.ref[Any]]] = []  # by the name of their model
        self.calls = self.draws = self.checks_owed = 0
        self.ways: set[tuple[bool, ...]] = set()  # each says which generators a call has drawn from
        self.has_drawn = False  # in the last call
        self.was_refused = False  # It may have been repaired since.
        self.is_continuous = False  # Nothing but the function draws, so one look serves two calls.
        self.last_look: tuple[Any, ...] | None = None

    def survey(self, root: object) -> None:
        models = {id(place.model): place.model for place in self.evidence.parameters.values()}
        with tracing.unseen():
            self.found = found = Surroundings([("", root)])
            found.add_models(models.values())
            self.vocabularies = Vocabularies(found, self.evidence.growing)
            found.tables.clear()  # They may hold a model, which the user must be able to free.
            self.norms = [
                (label, weakref.ref(module))
                for label, module in found.modules()
                if "num_batches_tracked" in module._buffers and module.num_batches_tracked is not None
            ]

    @property
    def computes_in_half(self) -> bool:
        return rounding.computes_in_half(self.found)

    def refuse(self, cause: str, advice: str) -> InvalidValueError:
        return refusal(
            f"dataset {self.name!r}: {cause}, so none of the values that this process has computed are kept; "
            f"{advice}, or pass allow_random=True (--allow-random)"
        )

    def run(self, function: Run, batch: Batch | None = None, root: Any = None) -> Any:
        """`root` is the user's function, if `function` does not lead to it."""
        if is_first := not self.calls:
            self.survey(root or function)
        if self.is_allowed:
            self.calls = 1
            return function()
        is_sampled = self.is_sampled
        is_expected = is_first or is_sampled or (self.has_drawn and self.is_due)
        spare = copied(function) if is_expected and not batch else None  # The call may change its arguments.
        norms = [_tracked(held()) for _, held in self.norms] if self.norms else []
        sizes = self.vocabularies.sizes() if self.vocabularies.tables else []
        before, self.last_look = self.last_look or draws.look(self.found.generators), None
        value = function()
        after = draws.look(self.found.generators)
        if norms:
            self.check_norms(norms)
        self.calls += 1
        self.has_drawn = before != after or self.evidence.may_be_random
        way = tuple(map(operator.ne, before, after)) if self.has_drawn else ()
        is_checked = (self.has_drawn and self.note_draw(way)) or is_sampled
        has_grown = bool(sizes) and self.vocabularies.have_grown(sizes)
        if is_checked or has_grown:
            value = copied(value)  # The next call may write into the same buffer.
        if is_checked:
            trials = self.rows_of(batch) if batch else [_trial(value, spare or function, spare is not None)]
            self.check_draws(trials, way)
            if self.has_drawn and trials and (filled := self.evidence.probes.newly_filled()):
                self.check_kept_draws(filled, trials[0], way)
        if has_grown or self.refused_table:
            self.check_tables(sizes, spare or function)
        if is_first:
            return self.survey_again(root or function, value, spare or function)
        if self.is_continuous and not (is_checked or has_grown or batch):
            self.last_look = after
        return value

    # Models and tables

    def check_norms(self, before: list[int | None]) -> None:
        for (label, held), count in zip(self.norms, before, strict=False):
            if count is not None and _tracked(held()) not in (count, None):
                raise self.refuse(
                    f"{label} has batch normalisation in training mode, which gives other values than it should",
                    "call .eval() on it",
                )

    def survey_again(self, root: object, value: Any, again: Run) -> Any:
        """The first call may have loaded a model."""
        known = len(self.norms)
        self.survey(root)
        norms = [_tracked(held()) for _, held in self.norms]
        if len(norms) > known and any(count is not None for count in norms):
            value = copied(value)
            _outcome(copied(again))
            self.check_norms(norms)
        return value

    def check_tables(self, sizes: list[tuple[Table, int]], again: Run) -> None:
        table = self.vocabularies.culprit(sizes, lambda: _outcome(copied(again), 0))
        # Its IDs are as wrong for a call that adds none, until someone has filled it.
        if not table and self.refused_table and len(self.refused_table[0].held) == self.refused_table[1]:
            table = self.refused_table[0]
        self.refused_table = (table, len(table.held)) if table else None
        if table:
            raise self.refuse(
                f"the function adds to {table.label}, and its IDs depend on the order of the calls",
                f"fill {table.label} before the first call",
            )

    # Chance

    @property
    def is_due(self) -> bool:
        return self.checks_owed > 0 or self.was_refused or self.draws % _CHECK_EVERY == _CHECK_EVERY - 1

    @property
    def is_sampled(self) -> bool:
        """A library's compiled code or another program draws unseen. So calls 32, 64, 128 and so on are repeated."""
        number = self.calls + 1
        if number < _CHECK_EVERY or number & self.calls:
            return False
        with tracing.unseen():
            return bool(self.found.words & _PROGRAMS or libraries.decisive(self.evidence.libraries))

    def note_draw(self, way: tuple[bool, ...]) -> bool:
        """Whether to check. A rare augmentation often gives itself away by drawing from one more generator."""
        if way not in self.ways:
            self.ways.add(way)
            self.checks_owed = _FIRST_CHECKS
        is_due = self.is_due
        self.draws += 1
        return is_due

    def look_closer(self) -> None:
        self.checks_owed = _FIRST_CHECKS

    def rows_of(self, batch: Batch) -> list[Trial]:
        size, single = batch
        runs = (single((self.draws + at) % size) for at in range(min(max(self.checks_owed, 1), size)))
        return [(_outcome(copied(run)), run) for run in runs]

    def is_private(self, way: tuple[bool, ...]) -> bool:
        """Whether it may have drawn from a generator that a check cannot seed."""
        return self.evidence.may_be_random or any(way[draws.SHARED :])

    def check_draws(self, trials: list[Trial], way: tuple[bool, ...]) -> None:
        is_private = self.is_private(way)
        self.checks_owed = max(self.checks_owed - len(trials), 0)
        for first, run in trials * (_FIRST_CHECKS if self.was_refused else 1):
            if _varies(first, run, self.has_drawn, is_private):
                self.was_refused = True
                raise self.refuse("the function is random", self.advice())
        self.was_refused = False

    def check_kept_draws(
        self, filled: list[tuple[dict[Any, Any], Any, Any]], trial: Trial, way: tuple[bool, ...]
    ) -> None:
        """A projection that the first call draws is the same for each call, but not for another process."""
        kept = [owner[key] for owner, key, _ in filled]

        def empty() -> None:
            for owner, key, seen in filled:
                if seen is ABSENT:
                    owner.pop(key, None)
                else:
                    owner[key] = seen

        def afresh() -> Any:
            empty()
            return copied(trial[1])()

        if _varies(trial[0], afresh, True, self.is_private(way)):
            empty()  # so that the next call is refused too
            self.was_refused = True
            raise self.refuse(
                f"the function draws {filled[0][1]} at random, and keeps it", "draw that from a seed"
            )
        for (owner, key, _), value in zip(filled, kept, strict=True):
            owner[key] = value

    def advice(self) -> str:
        for label, module in self.found.modules():
            if module.training and "drop" in type(module).__name__.lower():
                return f"call .eval() on {label}, which has dropout in training mode"
        return "move augmentation, dropout and dither out of it"
