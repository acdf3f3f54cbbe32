"""What only a real GPU shows: its rounding, its faults, forks after CUDA has started, and pinned memory."""

from collections.abc import Callable
from typing import Any

import pytest

from support import gpu

Job = Callable[..., dict[str, Any]]

SPOT_CHECK = 3  # calls
CLOSE = 2e-4  # A spot check allows 1e-4 for the records that it tries.


@pytest.mark.parametrize(
    "how",
    ["plain", "lstm", "float8", "eager", "inductor", "ddp", "fsdp", "fsdp2"],
)
def test_a_memoized_model_hits_in_the_next_process(job: Job, how: str) -> None:
    first, second = job("memoized", how), job("memoized", how)
    assert (first["calls"] <= 13, second["calls"]) == (True, 0), second["stderr"]
    assert max(first["error"], second["error"]) < CLOSE
    assert first["devices"] == second["devices"] == first["devices"][:1]


def test_a_check_accepts_the_gpus_own_values(job: Job) -> None:
    job("memoized", "plain")
    assert job("memoized", "plain", PHONOCACHE_CHECK="5")["calls"] == 5


@pytest.mark.parametrize("how", ["no tf32", "half", "autocast", "cpu"])
def test_values_of_another_precision_or_device_are_not_served(job: Job, how: str) -> None:
    job("memoized", "plain")
    assert job("memoized", how)["error"] < CLOSE
    again = job("memoized", "plain")
    assert (again["error"] < CLOSE, again["calls"] <= SPOT_CHECK) == (True, True)


def test_tf32_is_noticed_when_it_is_switched_off(job: Job) -> None:
    assert job("switched")["error"] < 1e-4


@pytest.mark.parametrize("kind", ["tokens", "states"])
def test_a_dataloaders_workers_use_the_cache_after_cuda_has_started(job: Job, kind: str) -> None:
    result = job("forked_readers", kind)
    assert result["got"] == result["wanted"]


def test_a_worker_that_cannot_read_the_weights_gives_advice_that_works(job: Job) -> None:
    job("memoized", "plain")
    result = job("unprepared_readers")
    assert gpu.IS_REHEARSAL or "get one of its values before the workers start" in result["error"]
    assert (result["count"], result["calls"]) == (12, 0)


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("output", ["states", "codes"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_batchs_rounding_is_neither_padding_nor_a_change(
    job: Job, dtype: str, output: str, is_padded: bool
) -> None:
    config = {"dtype": dtype, "output": output, "is_padded": is_padded}
    runs = [job("batched", config, 16), job("batched", config, 4, PHONOCACHE_CHECK="3")]
    assert [run["computed"] for run in runs] == [48, 0]
    assert not any("padding" in run["stderr"] for run in runs)


@pytest.mark.parametrize(
    "how",
    [
        "nothing",
        "is_available",
        "nvml",
        "device_count",
        "manual_seed",
        "tensor",
        "in the rows",
    ],
)
def test_each_gpu_gets_a_worker_however_the_parent_has_looked_at_them(job: Job, how: str) -> None:
    result = job("probed", how, PYTORCH_NVML_BASED_CUDA_CHECK=str(int(how == "nvml")))
    assert (result["computed"], len(result["gpus"])) == (48, result["count"])
    assert gpu.IS_REHEARSAL or "finds no GPU" not in result["stderr"]


def test_a_gpu_can_be_named_by_its_uuid(job: Job) -> None:
    last = job("probed", "nothing")["gpus"][-1]
    assert job("probed", "uuid", CUDA_VISIBLE_DEVICES=f"GPU-{last}")["gpus"] == [last]


@pytest.mark.parametrize("has_started", [False, True])
def test_fresh_workers_have_the_parents_seed_flags_and_gpu(job: Job, has_started: bool) -> None:
    result = job("inherited", has_started)
    assert result["states"] == [result["wanted"]] * 6
    assert result["error"] < 1e-5


def test_a_model_on_the_parents_gpu_is_sent_to_the_worker(job: Job) -> None:
    first, second = job("closure"), job("closure")
    assert (first["computed"], second["computed"], first["error"] < CLOSE) == (48, 0, True)


@pytest.mark.parametrize(("fault", "rejected"), [("assertion", ["21"]), ("memory", [])])
def test_a_fault_on_the_gpu_costs_only_its_row(job: Job, fault: str, rejected: list[str]) -> None:
    result = job("faulty", fault)
    assert (result["computed"], result["rejected"]) == (48 - len(rejected), rejected)


def test_pinned_memory_is_not_filled_again_before_it_is_copied(job: Job) -> None:
    result = job("pinned_copies")
    assert (result["batches"], result["unpinned"], result["wrong"]) == (74, 0, [])


def test_a_process_can_fork_after_making_a_pinning_loader(job: Job) -> None:
    assert job("fork_after_loader")["status"] == 0
