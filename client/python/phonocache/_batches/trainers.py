"""What it takes to resume under Lightning and Hugging Face's Trainer, which count steps by themselves.

Neither tells a loader of its count or its checkpoint. Both call `set_epoch`, so the trainer is found among the callers.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .._errors import CacheError, InvalidValueError
from .order import Rule

_NEAREST_CALLERS = 8


class Batches(Protocol):
    """A loader or a sampler."""

    def __len__(self) -> int: ...
    def _steps_left(self) -> int: ...
    def _current_rule(self) -> Rule: ...


def calling(module: str, test: Callable[[Any, str], bool], depth: int = _NEAREST_CALLERS) -> Any:
    """The `self` of the nearest caller in that module which passes the test, with its function's name. Or None."""
    frame: Any = sys._getframe(2)
    for _ in range(depth):
        if frame and frame.f_globals.get("__name__", "").endswith(module):
            caller = frame.f_locals.get("self")
            if test(caller, frame.f_code.co_name):
                return caller
        frame = frame and frame.f_back
    return None


def lightning_loop(batches: Batches, function: str) -> tuple[Any, Any]:
    """The fit loop whose method of that name is calling, and its loader that is or has these batches. Or two None."""
    loop = calling(".loops.fit_loop", lambda _, name: name == function)
    for loader in getattr(getattr(loop, "_combined_loader", None), "flattened", ()):
        if loader is batches or vars(loader).get("batch_sampler") is batches:
            return loop, loader
    return None, None


def load_what_lightning_skipped(loop: Any) -> None:
    """It skips its loaders' states at an epoch's end, and if `estimated_stepping_batches` has set them up early."""
    states, loop._combined_loader_states_to_load = getattr(loop, "_combined_loader_states_to_load", []), []
    try:
        if states:
            loop._combined_loader._load_state_dicts(states)
    except (CacheError, RuntimeError):
        if loop.restarting:
            raise


def align_lightning(loop: Any, batches: Batches) -> None:
    """It ends a resumed epoch when its count reaches a whole epoch's. So that count has to lack just what is left."""
    progress, whole = loop.epoch_loop.batch_progress, len(batches)
    if not loop.restarting or loop.max_batches != whole:
        return
    done, counts = whole - batches._steps_left(), progress.current
    starts_anew_by_itself = done == 0 and counts.processed >= whole
    if (shift := done - counts.processed) and not starts_anew_by_itself:
        for name in "ready", "started", "processed", "completed":
            setattr(counts, name, getattr(counts, name) + shift)
        progress.is_last_batch = done == whole


def _describe(rule: Mapping[str, Any], steps: int) -> str:
    limits = [f"{name}={rule[name]:g}" for name in ("batch_size", "max_tokens") if rule[name]]
    return f"{rule['ranks']} ranks, {', '.join(limits)} and {steps} steps in an epoch"


def check_hugging_face(batches: Batches, order: Callable[[], list[Any]]) -> None:
    """Trainer finds its place from its count of steps alone. So its checkpoints are made to say what was counted."""
    trainer = calling("transformers.trainer", lambda caller, _: hasattr(caller, "state"))
    if (
        trainer is None
        or not trainer.is_in_train
        or calling("transformers.trainer", lambda _, name: "eval" in name)
    ):
        return
    own: dict[str, Any] = {"rule": batches._current_rule()._asdict(), "steps": len(batches), "order": order()}
    saved = trainer.state.stateful_callbacks.get("phonocache", own)
    is_resuming = not getattr(trainer.state, "_has_phonocache_begun", False)
    if is_resuming and saved != own and not trainer.args.ignore_data_skip:
        before, now = (_describe(each["rule"], each["steps"]) for each in (saved, own))
        raise InvalidValueError(
            f"the checkpoint was made with {before}, and this run has "
            + ("other keys or options" if before == now else now)
            + ", so Trainer would skip the wrong batches; resume as it was, or pass ignore_data_skip=True to "
            "begin the epoch afresh"
        )
    trainer.state.stateful_callbacks["phonocache"] = own
    trainer.state._has_phonocache_begun = True
