"""Every worker of a build starts with its parent's generators and settings, whether it is forked or not."""

import json
import multiprocessing
import pickle
import random
import subprocess
import sys

import pytest
import torch

from phonocache._building import inheritance, starting

JOB = """
    import json, os, random, numpy as np, torch, phonocache, drawn
    from phonocache._building import starting
    from torch.backends import cudnn

    def state():
        queued = [call[0].__closure__ for call in torch.cuda._lazy_seed_tracker.get_calls() if call]
        return {
            "draws": [random.random(), np.random.rand(), torch.rand(1, device="cpu").item()],
            "CUDA's seed": [cells[0].cell_contents for cells in queued][-1:],
            "new tensors": [str(torch.ones(1).dtype), str(torch.ones(1).device)],
            "precision": [torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32],
            "cudnn": [cudnn.benchmark, cudnn.deterministic],
            "attention": torch.backends.cuda.flash_sdp_enabled(),
            "sums": torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
            "deterministic": torch.get_deterministic_debug_mode(),
            "inference": torch.is_inference_mode_enabled(),
        }

    class Model:
        def __init__(self):
            self.state = json.dumps(state())

        def __call__(self, n):
            return [self.state, drawn.WEIGHTS, os.getpid()]

    def seed():
        random.seed(1), np.random.seed(2), torch.manual_seed(3), torch.cuda.manual_seed_all(4)

    def rows():
        state()  # It draws between the starts of the first worker and the second.
        yield from ({"id": n, "n": n} for n in range(4))

    torch.set_default_dtype(torch.float64)
    torch.set_default_device("meta")
    torch.set_float32_matmul_precision("medium")
    torch.set_deterministic_debug_mode("warn")
    cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic = False, True, True
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    starting.has_touched_gpu = lambda: bool(os.environ["AFRESH"])
    with torch.inference_mode():
        seed()
        # Fresh workers draw the weights anew. All draw the same, but not what the parent has.
        built = phonocache.connect().build("d", rows(), Model, jobs=2, progress=False, ignore=["drawn.WEIGHTS"])
        seed()
        print(json.dumps([state(), list(built.dataset.values())]))
"""


@pytest.mark.parametrize("afresh", ["", "1"], ids=["forked", "afresh"])
def test_workers_start_with_what_the_parent_had_as_the_build_began(corpus, afresh):
    corpus.write("job.py", JOB)
    corpus.write("drawn.py", "import numpy\nWEIGHTS = numpy.random.rand(2).tolist()")
    variables = {**corpus.environment, "PHONOCACHE_SOCKET": str(corpus.daemon.socket), "AFRESH": afresh}
    output = subprocess.check_output([sys.executable, "job.py"], cwd=corpus.root, env=variables)
    wanted, values = json.loads(output)
    states, weights, pids = zip(*values, strict=True)
    assert list(map(json.loads, states)) == [wanted] * 4
    assert (len(set(map(tuple, weights))), len(set(pids))) == (1, 2)


@pytest.mark.parametrize("name", ["backends", "backends.cudnn", "backends.mkldnn", "ops", "_VF"])
def test_a_module_that_is_of_a_class_of_its_own_is_sent_by_name(name):
    module = sys.modules[f"torch.{name}"]
    assert pickle.loads(starting.dumps(lambda: module))() is module


def to_send():
    (sent := inheritance.Inheritance()).add_settings()
    return sent


def in_a_child(function):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send_bytes(pickle.dumps(function()))
    )
    child.start()
    theirs.close()
    result = ours.recv_bytes()
    child.join()
    return pickle.loads(result)


@pytest.mark.parametrize(
    "statement",
    [
        "cuda.matmul.allow_tf32 = True",
        "cuda.matmul.fp32_precision = 'tf32'; cudnn.conv.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'tf32'; cudnn.rnn.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'ieee'",
        "torch.backends.mkldnn.enabled = cudnn.enabled = False",
        "cuda.enable_math_sdp(False); torch.utils.deterministic.fill_uninitialized_memory = False",
    ],
)
def test_torchs_older_and_newer_flags_arrive_as_they_were(statement):
    def parent():
        exec(statement, {"torch": torch, "cuda": torch.backends.cuda, "cudnn": torch.backends.cudnn})
        return to_send()

    def worker():
        sent.restore({"device": None})
        return to_send().torch.settings

    sent = in_a_child(parent)
    assert in_a_child(worker) == sent.torch.settings != to_send().torch.settings


@pytest.mark.parametrize(("device", "expected"), [(None, [1, [10, 11], "cuda:1"]), ("5", [0, [11], "cuda"])])
def test_the_current_gpu_and_its_generator_arrive_once_cuda_starts(device, expected):
    """The CPU's generators stand for those of two GPUs."""
    cuda = torch.cuda

    def parent():
        cuda.is_initialized, cuda.current_device = lambda: True, lambda: 1
        cuda.get_rng_state_all = lambda: [torch.Generator().manual_seed(n).get_state() for n in (10, 11)]
        with torch.device("cuda:1"):
            return to_send()

    def worker():
        current = [0]
        cuda.set_device, cuda._queued_calls = current.append, []
        cuda.default_generators = [torch.Generator() for _ in expected[1]]
        sent.prepare({"device": device})
        sent.restore({"device": device})
        assert current == [0]
        for call, _ in filter(None, [*cuda._queued_calls, *cuda._lazy_seed_tracker.get_calls()]):
            call()
        seeds = [generator.initial_seed() for generator in cuda.default_generators]
        return [current[-1], seeds, str(inheritance._default_device(torch))]

    sent = in_a_child(parent)
    assert in_a_child(worker) == expected


def test_workers_do_not_draw_the_same_names_for_their_files(cache):
    rows = [{"id": n, "n": n} for n in range(2)]
    built = cache.build("d", rows, lambda n: random.random(), jobs=2, allow_random=True, progress=False)
    assert len(set(built.dataset.values())) == 2
