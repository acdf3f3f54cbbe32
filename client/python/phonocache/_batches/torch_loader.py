"""The loader for torch: tensors, pinned memory, and what trainers look for in a DataLoader."""

import collections
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed
from numpy.typing import NDArray

from .._arrays import TENSOR, restore_array
from .._dataset import Dataset
from .._hooks import log
from . import loader
from .fields import Field
from .stream import Stream

# How many loaders of each kind this process has had.
_proposals: collections.Counter[str] = collections.Counter()


def distributed_ranks() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size(), torch.distributed.get_rank()
    return None


class Loader(loader.Loader):
    """As `phonocache.Loader`, with tensors. Ranks come from `torch.distributed`, unless they are given.

    With `pin_memory` the threads fill pinned memory, for `.to(device, non_blocking=True)`.
    """

    __module__ = "phonocache.torch"

    def __init__(
        self,
        fields: Mapping[str, Dataset | Field],
        keys: Iterable[str] | None = None,
        batch_size: int | None = None,
        *,
        pin_memory: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(fields, keys, batch_size, **options)
        self.pin_memory = pin_memory
        self._largest = [0] * len(self._columns)  # of each field's batches so far, in bytes

    def _default_ranks(self) -> tuple[int, int]:
        return distributed_ranks() or super()._default_ranks()

    def _first_proposal(self, own: list[Any], ranks: int) -> list[Any] | None:
        """Through the process group's store, as a collective call would hang where one rank alone asks for len()."""
        if (distributed_ranks() or (0,))[0] != ranks:
            return None
        order = self._order
        name = json.dumps(
            [self._name, self._bucket_by, order.batch_size, order.max_tokens, order.shuffle], default=int
        )
        _proposals[name] += 1
        # The store outlasts a restart by torchrun.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        store = torch.distributed.distributed_c10d._get_default_store()
        first: list[Any] = json.loads(
            store.compare_set(f"phonocache {attempt} {name} {_proposals[name]}", "", json.dumps(own))
        )
        return first

    def _rooms(self, size: int) -> tuple[Any, ...]:
        # torch's allocator uses pinned memory again, and alone knows when a copy to the GPU has finished with it.
        # Only now, since a process that has asked this can no longer fork workers that use CUDA.
        if self.pin_memory and not any(self._largest) and not torch.cuda.is_available():
            self.pin_memory = False
            log("pin_memory is ignored, as there is no CUDA device")
        if not self.pin_memory:
            return super()._rooms(size)
        return tuple(
            torch.empty(most, dtype=torch.uint8, pin_memory=True) if most else None for most in self._largest
        )

    def _array(
        self, array: NDArray[Any], is_bfloat16: bool = False, room: Any = None, number: int | None = None
    ) -> Any:
        tensor = restore_array(array, TENSOR, is_bfloat16)
        if not self.pin_memory:
            return tensor
        if number is not None:
            self._largest[number] = max(self._largest[number], array.nbytes)
        if room is not None and room.data_ptr() == tensor.data_ptr():
            return room[: array.nbytes].view(tensor.dtype).view(tensor.shape)
        return tensor.pin_memory()

    @property
    def sampler(self) -> "Loader":
        """Where Lightning calls `set_epoch`."""
        return self

    # Hugging Face's Trainer resumes by making a DataLoader of the next four, and skipping its first batches.

    prefetch_factor = None  # or accelerate passes 2, which a DataLoader without workers refuses

    @property
    def dataset(self) -> "_Keys":
        return _Keys(self)

    @property
    def batch_sampler(self) -> "_Steps":
        return _Steps(self)

    @staticmethod
    def collate_fn(batch: loader.Batch) -> loader.Batch:
        return batch


class _Keys:
    def __init__(self, whole: Loader) -> None:
        self.whole = whole

    def __len__(self) -> int:
        return self.whole._key_count()

    def __getitems__(self, indices: NDArray[np.int64]) -> loader.Batch:
        whole = self.whole
        if isinstance(whole._order, Stream):
            return next(whole._read(*next(whole._windows(int(indices[0]), indices[1:]))))
        return next(whole._read(whole._keys, iter([indices])))


class _Steps:
    def __init__(self, whole: Loader) -> None:
        self.whole, self.set_epoch = whole, whole.set_epoch

    def __len__(self) -> int:
        return len(self.whole)

    def __iter__(self) -> Iterator[NDArray[np.int64]]:
        """A stream gives the epoch and the batch's number, so that no window is fetched for what is skipped."""
        epoch, numbers, run = self.whole._begin_pass()
        is_stream = isinstance(self.whole._order, Stream)
        for indices in (
            (np.array([epoch, n]) for n in numbers)
            if is_stream
            else next(self.whole._windows(epoch, numbers))[1]
        ):
            run[1] += 1
            yield indices
