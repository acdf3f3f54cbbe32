"""The loader for torch: tensors, pinned memory, and what trainers look for in a DataLoader."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_map_only

from .._errors import CacheError
from .._log import log
from . import loader, trainers
from .epochs import Place
from .fields import Corpus, Fields
from .reading import Batch, Memory, Transform


class _Tensors(Memory):
    def column(self, array: NDArray[Any], is_bfloat16: bool, rooms: tuple[Any, ...], number: int) -> Any:
        tensor = torch.from_numpy(array)
        return tensor.view(torch.bfloat16) if is_bfloat16 else tensor

    def array(self, array: NDArray[Any]) -> Any:
        return torch.from_numpy(array)


class _PinnedTensors(_Tensors):
    """torch's allocator uses pinned memory again, and alone knows when a copy to the GPU has finished with it."""

    def __init__(self, columns: int) -> None:
        self._largest = [0] * columns  # of each one's batches so far, in bytes

    def rooms(self) -> tuple[Any, ...]:
        return tuple(
            torch.empty(most, dtype=torch.uint8, pin_memory=True) if most else None for most in self._largest
        )

    def column(self, array: NDArray[Any], is_bfloat16: bool, rooms: tuple[Any, ...], number: int) -> Any:
        tensor, room = super().column(array, is_bfloat16, rooms, number), rooms[number]
        self._largest[number] = max(self._largest[number], array.nbytes)
        if room is not None and room.data_ptr() == tensor.data_ptr():
            return room[: array.nbytes].view(tensor.dtype).view(tensor.shape)
        return tensor.pin_memory()

    def array(self, array: NDArray[Any]) -> Any:
        return torch.from_numpy(array).pin_memory()

    def finishing(self, transform: Transform) -> Transform:
        return functools.partial(_transform_and_pin, transform, torch.cuda.current_device())


def _transform_and_pin(
    transform: Transform, device: int, batch: Batch, generator: np.random.Generator
) -> Any:
    # A new thread would open a context on the first GPU.
    with torch.cuda.device(device):
        made = transform(batch, generator)
        return tree_map_only(torch.Tensor, lambda each: each.pin_memory() if each.is_cpu else each, made)


class Loader(loader.Loader):
    """As `phonocache.Loader`, with tensors.

    With `pin_memory` the threads fill pinned memory, for `.to(device, non_blocking=True)`.
    """

    __module__ = "phonocache.torch"

    def __init__(
        self,
        fields: Fields | Corpus | Sequence[Corpus],
        keys: Iterable[str] | None = None,
        batch_size: int | None = None,
        *,
        pin_memory: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(fields, keys, batch_size, **options)
        self.pin_memory, self._memory = pin_memory, _Tensors()

    def _batches(self, skipped: int = 0) -> Iterator[Any]:
        # Only now, since a process that has asked for CUDA can no longer fork workers that use it.
        if self.pin_memory and not isinstance(self._memory, _PinnedTensors):
            self.pin_memory = torch.cuda.is_available()
            if self.pin_memory:
                self._memory = _PinnedTensors(len(self._sources[0].columns))
            else:
                log("pin_memory is ignored, as there is no CUDA device")
        return super()._batches(skipped)

    def __iter__(self) -> Iterator[Any]:
        trainers.prepare_hugging_face_evaluation()
        return self._batches()

    def _choose_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)

    def _resumed_place(self) -> Place | None:
        return self._progress.resumed()

    def _steps_left(self) -> int:
        start = self._progress.coming()
        epochs, _, rule, _ = self._order(start.streams)
        place = epochs.enter(start.place, rule)
        return place.steps - place.step

    def _order_facts(self) -> dict[str, Any]:
        epochs, _, rule, _ = self._order(None)
        return {**rule._asdict(), "seed": self._seed, "keys": list(epochs.digests)}

    def set_epoch(self, epoch: int) -> None:
        loop, _ = trainers.lightning_loop(self, "on_advance_start")
        if loop is None:
            self._choose_epoch(epoch)
            trainers.check_hugging_face(self)
            return
        before = trainers.replace_lightnings_loader(loop, self)
        if before is not None and before._is_counted and before._progress.now()[0].epoch == epoch - 1:
            with contextlib.suppress(CacheError):
                self.load_state_dict({**before.state_dict(), "seed": self._seed})
        trainers.choose_lightnings_epoch(loop, self, epoch)

    def state_dict(self) -> dict[str, Any]:
        # A checkpoint after an exception comes in the middle of a step, whose batch has to come again.
        counts = trainers.counts_of_saving_lightning()
        is_in_step = bool(counts) and counts.current.ready > counts.current.processed
        return self._state_at(*self._progress.now(is_in_step))

    @property
    def sampler(self) -> "Loader":
        """Where Lightning calls `set_epoch`."""
        return self

    # Hugging Face's Trainer resumes by making a DataLoader of the next four, and skipping its first batches.

    prefetch_factor = None  # or accelerate passes 2, which a DataLoader without workers refuses

    @property
    def dataset(self) -> "_Batches":
        return _Batches(self)

    @property
    def batch_sampler(self) -> "_Steps":
        return _Steps(self)

    @staticmethod
    def collate_fn(batch: Batch) -> Batch:
        return batch


class _Batches:
    """Begins a pass at the first step that it is asked for."""

    def __init__(self, whole: Loader) -> None:
        self.whole, self.next_step = whole, -1

    def __len__(self) -> int:
        return self.whole._order(None)[0].mix.count

    def __getitems__(self, step: int) -> Any:
        if step != self.next_step:
            # A state that has been loaded knows better what to skip.
            if place := step and self.whole._resumed_place():
                self.whole._choose_epoch(place.epoch)
            self.batches = self.whole._batches(0 if place else step)
        self.next_step = step + 1
        return next(self.batches)


class _Steps:
    def __init__(self, whole: Loader) -> None:
        self.whole, self.set_epoch = whole, whole.set_epoch

    def __len__(self) -> int:
        return len(self.whole)

    def __iter__(self) -> Iterator[int]:
        """The pass ends it, as a resumed one may have any number of steps left."""
        return itertools.count()
