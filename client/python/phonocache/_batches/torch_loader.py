"""The loader for torch: tensors, pinned memory, and what trainers look for in a DataLoader."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_map_only

from .._hooks import log
from . import loader, trainers
from .fields import Corpus, Fields
from .order import Rule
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

    def _current_rule(self) -> Rule:
        return self._current(self._streams)[2]

    def _order_name(self) -> list[Any]:
        return [self._seed, *self._current(None)[0].digests]

    def set_epoch(self, epoch: int) -> None:
        loop, _ = trainers.lightning_loop(self, "on_advance_start")
        if loop:
            trainers.load_what_lightning_skipped(loop)
        super().set_epoch(epoch)
        if loop:
            trainers.align_lightning(loop, self)
        trainers.check_hugging_face(self, self._order_name)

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
        return self.whole._current(None)[0].mix.count

    def __getitems__(self, step: int) -> Any:
        if step != self.next_step:
            self.batches = self.whole._batches(step)
        self.next_step = step + 1
        return next(self.batches)


class _Steps:
    def __init__(self, whole: Loader) -> None:
        self.whole, self.set_epoch = whole, whole.set_epoch

    def __len__(self) -> int:
        return len(self.whole)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.whole)))
