"""A worker's GPU, and its share of the CPUs."""

import os
import sys
from typing import Any

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def take_place(setup: dict[str, Any]) -> None:
    """Before any of the user's code is imported or run here."""
    if setup["device"] is not None:
        # ROCm's runtime prefers the second. Both count among the GPUs that ROCR_VISIBLE_DEVICES leaves.
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = setup["device"]
    threads = setup["threads"]
    if threads >= len(os.sched_getaffinity(0)):
        return
    # A forked worker with one thread runs on a copy of the parent's, whose OpenMP threads are gone.
    if threads > 1 and any(name in os.environ for name in _THREAD_VARIABLES):
        return
    import threadpoolctl

    os.environ.update({name: os.environ.get(name, str(threads)) for name in _THREAD_VARIABLES})
    threadpoolctl.threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(threads, torch.get_num_threads()))
