"""What it takes to run, resume and evaluate under Lightning, accelerate and Hugging Face's Trainer.

None tells a loader of its count, its checkpoint or its ranks. So the trainer is found among the loader's callers.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch

from .._errors import CacheError, InvalidValueError
from .epochs import Place

_NEAREST_CALLERS = 12


class Batches(Protocol):
    """A loader or a sampler."""

    def __len__(self) -> int: ...

    def _choose_epoch(self, epoch: int) -> None: ...

    def _resumed_place(self) -> Place | None:
        """That of a state which has just been loaded."""

    def _steps_left(self) -> int:
        """Of the epoch that has been chosen."""

    def _order_facts(self) -> dict[str, Any]:
        """All that decides which rows a step has, by the names that a user knows."""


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


# ---- accelerate ----


def _calling_accelerate(kind: str, depth: int) -> Any:
    """The object of that class among so many of the sampler's callers, or None. Its truth would be its length."""
    return calling("accelerate.data_loader", lambda caller, _: type(caller).__name__ == kind, depth + 2)


def supply_accelerates_shard(all_ranks: object, handle: object) -> tuple[int, int] | None:
    """If a `BatchSamplerShard` is being made, gives it every rank's batches, and returns its ranks and rank."""
    shard = _calling_accelerate("BatchSamplerShard", 1)
    if shard is None:
        return None
    shard.batch_sampler, shard.sampler = all_ranks, handle
    return shard.num_processes, shard.process_index


def is_accelerate_dispatching(depth: int) -> bool:
    """With `dispatch_batches`, its first process loads for all."""
    return _calling_accelerate("DataLoaderDispatcher", depth) is not None


# ---- Lightning ----


def lightning_loop(batches: Batches, function: str) -> tuple[Any, Any]:
    """The fit loop whose method of that name is calling, and its loader that is or has these batches. Or two None."""
    loop = calling(".loops.fit_loop", lambda _, name: name == function)
    for loader in getattr(getattr(loop, "_combined_loader", None), "flattened", ()):
        if loader is batches or getattr(loader, "__dict__", {}).get("batch_sampler") is batches:
            return loop, loader
    return None, None


def counts_of_saving_lightning() -> Any:
    """Its counts of batches, if it is saving a checkpoint. Otherwise None."""
    loop = calling(".loops.fit_loop", lambda _, name: name == "on_save_checkpoint")
    return loop and loop.epoch_loop.batch_progress


def _load_what_lightning_skipped(loop: Any) -> None:
    """It skips its loaders' states at an epoch's end, and if `estimated_stepping_batches` has set them up early."""
    states, loop._combined_loader_states_to_load = getattr(loop, "_combined_loader_states_to_load", []), []
    try:
        if states:
            loop._combined_loader._load_state_dicts(states)
    except (CacheError, RuntimeError):
        if loop.restarting:
            raise


def _reopen_epoch(loop: Any, epoch: int) -> None:
    """Lightning counts an epoch as finished if `max_steps` or an early stop has ended it."""
    for counts in loop.epoch_progress.total, loop.epoch_progress.current:
        counts.ready = counts.started = epoch + 1
        counts.processed = counts.completed = epoch
    loop._restarting = loop.epoch_loop._restarting = True
    loop.update_restart_stage()


def _align_count(loop: Any, batches: Batches) -> None:
    """Lightning ends a resumed epoch when its count is a whole epoch's. So the count has to lack just what is left."""
    progress, whole = loop.epoch_loop.batch_progress, len(batches)
    done, counts = whole - batches._steps_left(), progress.current
    if done == 0 and counts.processed >= whole:
        return  # It starts anew by itself.
    shift, progress.is_last_batch = done - counts.processed, done == whole
    for name in "ready", "started", "processed", "completed":
        setattr(counts, name, getattr(counts, name) + shift)


def choose_lightnings_epoch(loop: Any, batches: Batches, epoch: int) -> None:
    _load_what_lightning_skipped(loop)
    gives_length = loop.max_batches == len(batches)
    place = batches._resumed_place() if getattr(loop, "is_resuming", loop.restarting) else None
    if gives_length and place and place.epoch == epoch - 1 and 0 < place.step < place.steps:
        _reopen_epoch(loop, epoch := place.epoch)
    batches._choose_epoch(epoch)
    if gives_length and loop.restarting:
        _align_count(loop, batches)


def replace_lightnings_loader(loop: Any, loader: Any) -> Any:
    """Gives the one that this stands in for, as with `reload_dataloaders_every_n_epochs`, or None."""
    known = vars(loop).setdefault("_phonocache_loaders", {})
    place = next(at for at, each in enumerate(loop._combined_loader.flattened) if each is loader)
    before, known[place] = known.get(place), loader
    return None if before is loader else before


# ---- Hugging Face's Trainer ----


def _differences(saved: Mapping[str, Any], own: Mapping[str, Any]) -> str:
    names = [
        name for name in own if name not in ("keys", "steps in an epoch") and saved.get(name) != own[name]
    ]
    told = ", ".join(f"{name}={saved.get(name)}, not {own[name]}" for name in names)
    return told or "other keys, lengths or steps"


def _skips_rightly(saved: Mapping[str, Any] | None, own: Mapping[str, Any], epoch: float) -> bool:
    if epoch % 1:
        return saved == own
    return not saved or all(
        saved[name] == own[name] for name in ("gradient_accumulation_steps", "steps in an epoch")
    )


def check_hugging_face(batches: Batches) -> None:
    """Trainer finds its place from its count of steps alone. So its checkpoints are made to say what was counted."""
    trainer = calling("transformers.trainer", lambda caller, _: hasattr(caller, "state"))
    if trainer is None or not trainer.is_in_train or hasattr(state := trainer.state, "_phonocache_has_begun"):
        return
    if calling("transformers.trainer", lambda _, name: "eval" in name) or calling(
        ".trainer_callback", lambda *_: True
    ):
        return
    own = batches._order_facts() | {
        "gradient_accumulation_steps": trainer.args.gradient_accumulation_steps,
        "steps in an epoch": len(batches),
    }
    saved = state.stateful_callbacks.get("phonocache")
    if (
        state.global_step
        and not trainer.args.ignore_data_skip
        and not _skips_rightly(saved, own, state.epoch or 0)
    ):
        raise InvalidValueError(
            f"the checkpoint was made with {_differences(saved, own) if saved else 'another loader or release'}, so "
            "Trainer would skip the wrong batches; resume as it was, or pass ignore_data_skip=True to begin the "
            "epoch afresh"
        )
    state.stateful_callbacks["phonocache"], state._phonocache_has_begun = own, True


def _gather_rows(accelerator: Any, values: Any) -> Any:
    """Of all ranks, whose batches may differ in size."""
    from accelerate.utils import recursively_apply

    def gather(rows: torch.Tensor) -> torch.Tensor:
        rows = rows if rows.ndim else rows[None]
        sizes = accelerator.gather(torch.tensor([len(rows)], device=rows.device)).tolist()
        padded = torch.cat([rows, rows.new_zeros(max(sizes) - len(rows), *rows.shape[1:])])
        parts = accelerator.gather(padded).chunk(len(sizes))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    # Trainer repeats a batch's loss as often as its arguments say that a batch has rows.
    loop = sys._getframe(1).f_locals
    if getattr(loop.get("losses"), "ndim", None) == 0 and loop.get("observed_batch_size"):
        values = loop["losses"].repeat(loop["observed_batch_size"])
    return recursively_apply(gather, values)


def prepare_hugging_face_evaluation() -> None:
    """Trainer takes its own way to gather again when the evaluation ends."""
    trainer = calling("transformers.trainer", lambda _, name: name == "evaluation_loop")
    if trainer is not None:
        trainer.gather_function = functools.partial(_gather_rows, trainer.accelerator)
