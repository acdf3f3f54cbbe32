"""What the tests run, each in a process of its own, since CUDA cannot be stopped: jobs.py FUNCTION JSON_ARGUMENTS"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

import phonocache
from phonocache._building import starting
from phonocache.torch import Loader

Result = dict[str, Any]

DEVICE = os.environ["PHONOCACHE_TEST_DEVICE"]
HAS_GPU = DEVICE == "cuda"
WIDTH = 512 if HAS_GPU else 16  # enough for a GPU to choose its TF32 kernels
ROWS = [{"id": n, "n": n} for n in range(48)]
cache = phonocache.connect()


def touch_gpu() -> None:
    torch.cuda.is_available()
    if not HAS_GPU:
        starting.has_touched_gpu = lambda: True


def wave(n: int, size: int = 8000) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(n).standard_normal((1, size), "float32"))


def encoder() -> nn.Module:
    """It gives a frame for each 100 samples, which no padding changes."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv1d(1, WIDTH, 100, 100), nn.GELU(), nn.Conv1d(WIDTH, WIDTH, 1)).eval()


def distance(value: torch.Tensor, wanted: torch.Tensor) -> float:
    value, wanted = value.cpu(), wanted.cpu()
    return (
        float((value.double() - wanted).norm() / wanted.double().norm()) if value.dtype == wanted.dtype else 1
    )


def dressed(model: Any, how: str) -> Any:
    if how in ("ddp", "fsdp", "fsdp2"):
        from torch.distributed import fsdp

        store = f"file://{tempfile.mkdtemp(dir=os.getcwd())}/store"
        torch.distributed.init_process_group("nccl" if HAS_GPU else "gloo", store, world_size=1, rank=0)
        if how == "ddp":
            return nn.parallel.DistributedDataParallel(model)
        if how == "fsdp":
            return fsdp.FullyShardedDataParallel(model, device_id=next(model.parameters()).device)
        fsdp.fully_shard(model)
    elif how in ("eager", "inductor"):
        return torch.compile(model, backend=how)
    elif how == "lstm":
        return nn.LSTM(8000, 8).to(DEVICE).eval()
    elif how == "float8":
        model.register_buffer("scales", torch.ones(4, device=DEVICE).to(torch.float8_e4m3fn))
    elif how == "half":
        model.half()
    elif how == "no tf32":
        torch.backends.cudnn.allow_tf32 = False
    elif how == "autocast":
        torch.autocast(DEVICE, torch.bfloat16).__enter__()
    return model


def memoizing(how: str) -> tuple[Callable[[int], Any], Callable[[int], Any]]:
    """A function, plain and memoized."""
    device, dtype = "cpu" if how == "cpu" else DEVICE, torch.float16 if how == "half" else torch.float32
    model = dressed(encoder().to(device), how)

    def plain(n: int) -> Any:
        with torch.no_grad():
            return model(wave(n)[None].to(device, dtype))[0]

    @cache.memoize("states")
    def states(n: int) -> Any:
        os.write(1, b"called\n")
        return plain(n)

    return plain, states


def memoized(how: str) -> Result:
    plain, states = memoizing(how)
    values = [states(n % 12) for n in range(24)]
    return {
        "devices": sorted({value.device.type for value in values}),
        "error": max(distance(value, plain(n % 12)) for n, value in enumerate(values)),
    }


def switched() -> Result:
    def product(n: int) -> Any:
        matrix = wave(n, 512 * 512).view(512, 512).to(DEVICE)
        return matrix @ matrix

    cached = cache.memoize("product")(product)
    torch.set_float32_matmul_precision("high")
    cached(0)
    torch.set_float32_matmul_precision("highest")
    return {"error": distance(cached(0), product(0))}


def forked_readers(kind: str) -> Result:
    """A worker cannot use CUDA, so it may compute tokens, but only find states."""
    states = memoizing("plain")[1]
    function = states if kind == "states" else cache.memoize("tokens")(lambda n: torch.arange(n + 1))
    wanted = [float((states(n) if kind == "states" else torch.arange(n + 1)).max()) for n in range(12)]
    loader = torch.utils.data.DataLoader(
        range(12), None, collate_fn=lambda n: function(n).max(), num_workers=2, pin_memory=HAS_GPU
    )
    return {"got": list(map(float, loader)), "wanted": wanted}


def unprepared_readers() -> Result:
    """Another process has stored the values, and this one has not looked at the model before it forks."""
    states = memoizing("plain")[1]
    loader = torch.utils.data.DataLoader(range(12), None, collate_fn=states, num_workers=1)
    try:
        return {"error": "", "count": len(list(loader))}
    except Exception as error:
        states(0)
        return {"error": str(error), "count": len(list(loader))}


class Batched:
    def __init__(self, dtype: str, output: str, is_padded: bool) -> None:
        self.model, self.dtype, self.output, self.is_padded = encoder().to(DEVICE), dtype, output, is_padded
        # Attention mixes the frames, so it is only for clips of one length.
        self.top = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True).to(DEVICE).eval()

    def __call__(self, n: list[int]) -> list[Any]:
        frames = [80 + each % 7 * 10 * self.is_padded for each in n]
        waves = [wave(each, 100 * count)[0] for each, count in zip(n, frames, strict=True)]
        with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16, enabled=self.dtype == "bfloat16"):
            states = self.model(nn.utils.rnn.pad_sequence(waves, batch_first=True)[:, None].to(DEVICE)).mT
            states = states if self.is_padded else self.top(states)
        values = states.argmax(-1) if self.output == "codes" else states
        return [value[:count] for value, count in zip(values, frames, strict=True)]


def batched(config: Result, batch_size: int) -> Result:
    built = cache.build("d", ROWS, Batched, config, batch_size=batch_size, devices="all", progress=False)
    return {"computed": built.computed}


def probed(how: str) -> Result:
    if how in ("is_available", "tensor"):
        touch_gpu()
    looks = {
        "nvml": torch.cuda.is_available,
        "device_count": torch.cuda.device_count,
        "manual_seed": lambda: torch.manual_seed(0),
        "tensor": lambda: torch.ones(1, device=DEVICE),
    }
    looks.get(how, int)()

    def rows() -> Iterator[Result]:
        if how == "in the rows":
            touch_gpu()
        yield from ROWS

    def where(n: int) -> list[Any]:
        assert HAS_GPU or not starting.has_touched_gpu(), "CUDA would fail after this fork"
        place = torch.ones(1, device=DEVICE).device
        return [os.getpid(), str(torch.cuda.get_device_properties(place).uuid) if HAS_GPU else "cpu"]

    jobs = max(torch.cuda.device_count(), 2) if how == "in the rows" else None
    built = cache.build(
        "where/" + how.replace(" ", "_"), rows(), where, devices="all", jobs=jobs, progress=False
    )
    gpus = sorted({gpu for _, gpu in built.dataset.values()})
    return {"computed": built.computed, "gpus": gpus, "count": max(torch.cuda.device_count(), 1)}


def inherited(has_started: bool) -> Result:
    """The model is drawn on the GPU in each worker, and then in the parent."""

    class Projection:
        def __init__(self) -> None:
            self.kernels = torch.randn(WIDTH, WIDTH, 3, device=DEVICE)

        def __call__(self, n: int) -> Result:
            signal = wave(n, WIDTH * 400).view(1, WIDTH, 400).to(DEVICE)
            flags = [torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()]
            return {"y": nn.functional.conv1d(signal, self.kernels), "state": [str(signal.device), *flags]}

    touch_gpu()
    torch.manual_seed(7)
    torch.backends.cudnn.allow_tf32 = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    if has_started and HAS_GPU:
        torch.cuda.set_device(torch.cuda.device_count() - 1)
        torch.randn(5, device=DEVICE)
    built, here = cache.build("d", ROWS[:6], Projection, jobs=2, progress=False).dataset, Projection()
    return {
        "error": max(distance(built[key]["y"], here(int(key))["y"]) for key in built),
        "states": [built[key]["state"] for key in built],
        "wanted": here(0)["state"],
    }


def closure() -> Result:
    plain = memoizing("plain")[0]
    touch_gpu()
    built = cache.build("d", ROWS, plain, progress=False)
    return {"computed": built.computed, "error": distance(built.dataset["5"], plain(5))}


def faulty(fault: str) -> Result:
    def look_up(n: list[int]) -> Any:
        ids = torch.tensor([1000 if each == 21 else each for each in n], device=DEVICE)
        return nn.functional.embedding(ids, torch.ones(100, 2, device=DEVICE)).cpu()

    def hoard(n: list[int]) -> Any:
        """Each row takes a fifth of what the process may have."""
        if HAS_GPU:
            torch.cuda.set_per_process_memory_fraction(0.02)
            torch.empty(len(n), torch.cuda.mem_get_info()[1] // 250, dtype=torch.uint8, device=DEVICE)
        elif len(n) > 4:
            raise torch.OutOfMemoryError
        return n

    function = hoard if fault == "memory" else look_up
    built = cache.build("d", ROWS, function, batch_size=16, devices="all", skip_bad=True, progress=False)
    return {"computed": built.computed, "rejected": list(built.rejected)}


def pinned_loader() -> Loader:
    mels, marks = cache.dataset("mels", {}), cache.dataset("marks", {})
    mels.put_many((str(n), torch.full((20 + n, 80), n + 1.0)) for n in range(250))
    marks.put_many((str(n), torch.full((20 + n,), n + 1.0, dtype=torch.bfloat16)) for n in range(250))
    return Loader({"mel": mels, "mark": marks}, batch_size=8, pin_memory=True, threads=4)


def pinned_copies() -> Result:
    """Each copy waits behind other work, while the loader fills its next batches. One pass is left half-way."""
    loader, copies, unpinned = pinned_loader(), [], 0
    busy = torch.ones(8 * WIDTH, 8 * WIDTH, device=DEVICE)
    for steps in (100, 10, 100):
        for _, batch in zip(range(steps), loader, strict=False):
            keys = batch.pop("keys")
            unpinned += sum(HAS_GPU and not tensor.is_pinned() for tensor in batch.values())
            torch.matrix_power(busy, 8)
            copies.append((keys, {name: each.to(DEVICE, non_blocking=True) for name, each in batch.items()}))
    wrong = [
        key
        for keys, batch in copies
        for name in ("mel", "mark")
        for key, row, size in zip(keys, batch[name], batch[f"{name}_lengths"].tolist(), strict=True)
        if size != 20 + int(key) or (row[:size] != int(key) + 1).any() or row[size:].any()
    ]
    return {"batches": len(copies), "unpinned": unpinned, "wrong": wrong}


def fork_after_loader() -> Result:
    """As Lightning's ddp_notebook does."""
    if not HAS_GPU:
        torch.cuda.is_available = lambda: setattr(starting, "has_touched_gpu", lambda: True)
    loader = pinned_loader()

    def train() -> None:
        assert HAS_GPU or not starting.has_touched_gpu(), "CUDA would fail after this fork"
        next(iter(loader))["mel"].to(DEVICE)

    child = torch.multiprocessing.get_context("fork").Process(target=train)
    child.start()
    child.join()
    return {"status": child.exitcode}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
