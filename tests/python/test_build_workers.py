"""Where a build's workers run: devices, threads, ranks, notebooks, and being killed."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import time
import types

import pytest
import torch

import phonocache
from phonocache._building import starting
from support.programs import wait_until

ROWS = [{"id": i, "n": i} for i in range(12)]
CPUS = len(os.sched_getaffinity(0))

LIGHTNING = {"CUDA_VISIBLE_DEVICES": "4,5,6,7", "MASTER_PORT": "1", "NODE_RANK": "0", "LOCAL_RANK": "1"}
SRUN = {
    "SLURM_PROCID": "1",
    "SLURM_LOCALID": "1",
    "SLURM_STEP_NUM_TASKS": "2",
    "SLURM_STEP_TASKS_PER_NODE": "2",
}


class Where:
    def __call__(self, n):
        return os.environb.get(b"CUDA_VISIBLE_DEVICES", b"unset").decode()


@pytest.mark.parametrize(
    ("devices", "variables", "expected"),
    [
        ([0, 2], {}, {"0", "2"}),
        (3, {}, {"0", "1", "2"}),
        ("all", {"CUDA_VISIBLE_DEVICES": "5,GPU-ab12, 7"}, {"5", "GPU-ab12", "7"}),
        ("all", {"CUDA_VISIBLE_DEVICES": "5,-1,7"}, {"5"}),
        (["cuda:1"], {"CUDA_VISIBLE_DEVICES": "5,7"}, {"7"}),
        ("all", {"CUDA_VISIBLE_DEVICES": ""}, {""}),
        (None, {"CUDA_VISIBLE_DEVICES": "5,7"}, {"5,7"}),
        ("all", {"CUDA_VISIBLE_DEVICES": "4,5,6,7", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}, {"5", "7"}),
        ("all", {"CUDA_VISIBLE_DEVICES": "4,5", "LOCAL_RANK": "3", "LOCAL_WORLD_SIZE": "4"}, {"5"}),
        (
            "all",
            {
                "CUDA_VISIBLE_DEVICES": "4,5,6",
                "SLURM_PROCID": "10",
                "SLURM_STEP_NUM_TASKS": "11",
                "SLURM_STEP_TASKS_PER_NODE": "4(x2),3",
                "SLURM_NODEID": "2",
                "SLURM_LOCALID": "2",
            },
            {"6"},
        ),
        ("all", {**LIGHTNING, "WORLD_SIZE": "2"}, {"5", "7"}),
        ("all", {**LIGHTNING, "WORLD_SIZE": "8"}, {"5"}),
        ("all", {**LIGHTNING, "WORLD_SIZE": "4", "NODE_RANK": "1"}, {"5", "7"}),
        ("all", {**LIGHTNING, "WORLD_SIZE": "2", "SLURM_GPUS_PER_TASK": "4"}, {"5", "7"}),
        ("all", {**LIGHTNING, **SRUN, "WORLD_SIZE": "8", "SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, {"5"}),
        ("all", LIGHTNING, {"5"}),  # as under ddp_spawn
        ("all", {"CUDA_VISIBLE_DEVICES": "4,5", "LOCAL_RANK": "0"}, {"4", "5"}),
        ("all", {**SRUN, "SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "4,5"}, {"5"}),
        ("all", {**SRUN, "SLURM_GPUS_PER_TASK": "a100:2", "CUDA_VISIBLE_DEVICES": "4,5,6,7"}, {"5", "7"}),
        ("all", {**SRUN, "SLURM_GPUS_PER_TASK": "2", "CUDA_VISIBLE_DEVICES": "6,7"}, {"6", "7"}),
        ("all", {**SRUN, "SLURM_GPUS_PER_TASK": "a100:1,v100:1", "CUDA_VISIBLE_DEVICES": "6,7"}, {"6", "7"}),
    ],
)
def test_each_worker_sees_its_own_gpu(cache, monkeypatch, caplog, devices, variables, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert set(cache.build("d", ROWS, Where, devices=devices).dataset.values()) == expected
    assert ("finds no GPU" in caplog.text) == (expected == {""})
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == variables.get("CUDA_VISIBLE_DEVICES")


def test_lightnings_ranks_on_two_nodes_share_their_own_nodes_cpus(cache, monkeypatch):
    """With 2 GPUs a node has 2 of the 64 ranks."""
    for name, value in {**LIGHTNING, "CUDA_VISIBLE_DEVICES": "4,5", "WORLD_SIZE": "64"}.items():
        monkeypatch.setenv(name, value)
    start, shares = starting.Starter.start, []
    monkeypatch.setattr(starting.Starter, "start", lambda self, n: shares.append(n) or start(self, n))
    cache.build("d", ROWS, Where, devices="all")
    assert shares == [max(CPUS // 2, 1)]


def seen_by_rocm(n):
    """ROCR_VISIBLE_DEVICES hides GPUs first. The first of the other two that is set counts among the rest."""
    gpus = os.environ.get("ROCR_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7").split(",")
    chosen = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    return ",".join(gpus[int(each)] for each in chosen.split(",")) if chosen else ",".join(gpus)


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="NVIDIA's GPUs come first")
@pytest.mark.parametrize(
    ("devices", "variables", "expected"),
    [
        ("all", {"HIP": "2,3"}, {"2", "3"}),
        ([1], {"HIP": "2,3", "CUDA": "0"}, {"3"}),
        ("all", {"HIP": "", "CUDA": "2,3"}, {"2", "3"}),
        ("all", {"ROCR": "4,GPU-ab12"}, {"4", "GPU-ab12"}),
        ("all", {"ROCR": "4,5,6", "HIP": "0,2"}, {"4", "6"}),
    ],
)
def test_each_worker_sees_its_own_gpu_on_rocm(cache, monkeypatch, devices, variables, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert set(cache.build("d", ROWS, seen_by_rocm, devices=devices).dataset.values()) == expected
    assert cache.build("d", ROWS, seen_by_rocm, devices=devices).computed == 0


def test_amds_gpus_are_found_if_they_can_be_opened(corpus):
    """The driver lists a CPU and three GPUs, of which a container has two."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    for node, minor in enumerate([0, 128, 129, 130]):
        (corpus.root / f"class/kfd/kfd/topology/nodes/{node}").mkdir(parents=True)
        corpus.write(f"class/kfd/kfd/topology/nodes/{node}/properties", f"a 1\ndrm_render_minor {minor}\n")
    (corpus.root / "dev/dri").mkdir(parents=True)
    for name in ("null", "urandom", "dri/renderD128", "dri/renderD130", "dri/renderD131"):
        corpus.write(f"dev/{name}", "")
    job = """
        import os, phonocache
        where = lambda n: os.environ.get("HIP_VISIBLE_DEVICES", "none")
        built = phonocache.connect().build("d", [{"id": n, "n": n} for n in range(6)], where, devices="all")
        print(*sorted(set(built.dataset.values())))
    """
    corpus.write("job.py", job)
    script = """
        for name in null urandom; do mount --bind /dev/$name dev/$name; done
        mount --rbind dev /dev; mount --bind class /sys/class; exec "$0" job.py
    """
    variables = {name: value for name, value in corpus.environment.items() if "VISIBLE" not in name}
    variables["PHONOCACHE_SOCKET"] = str(corpus.daemon.socket)
    command = ["unshare", "-rm", "sh", "-ec", script, sys.executable]
    assert subprocess.check_output(command, cwd=corpus.root, env=variables).split() == [b"0", b"1"]


def test_a_gpu_that_the_parent_may_not_see_is_refused(cache, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    with pytest.raises(phonocache.InvalidValueError, match=r"GPU 5, but .* allows 2"):
        cache.build("d", ROWS, Where, devices=[5])


@pytest.mark.parametrize("jobs", [1, 2])
def test_workers_share_the_cpus_even_after_the_parent_has_used_them(cache, jobs):
    import torch

    def threads(n):
        return [torch.get_num_threads(), torch.ones(1 << 20).sum().item(), torch.is_grad_enabled()]

    before = threads(0)[0]
    with torch.no_grad():
        values = cache.build("d", ROWS, threads, jobs=jobs, row_timeout=30).dataset.values()
    assert list(values) == [[min(before, max(CPUS // jobs, 1)), 1 << 20, False]] * 12


def start_job(corpus, **variables):
    environment = {**corpus.environment, "PHONOCACHE_SOCKET": str(corpus.daemon.socket), **variables}
    return subprocess.Popen(
        [sys.executable, "job.py"],
        cwd=corpus.root,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # A shell's background job ignores it.
    )


CELL = """
import functools, phonocache, settings
cache = phonocache.connect()
offset = 1

@functools.cache
def table():
    return [10, 20, 30]

class Model:
    def __call__(self, n):
        return [[table()[each % 3] + offset, settings.HOP, settings.WINDOW[0]] for each in n]

@cache.memoize("m")
def double(n):
    return 2 * n * offset

settings.HOP = 2
result = cache.build("d", [{"id": i, "n": i} for i in range(6)], Model, batch_size=2, jobs=2)
double.precompute(range(5), jobs=2)
print(result.computed, result.dataset["4"][:2], len(double.dataset))
"""

NOTEBOOK = """
import linecache, os, sys, types
cell = open("cell").read()
linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
if os.environ["CUDA"]:
    from phonocache._building import starting
    starting.has_touched_gpu = lambda: True
    os.fork = None
sys.modules["__main__"] = notebook = types.ModuleType("__main__")
exec(compile(cell, "<cell 1>", "exec"), vars(notebook))
"""


def test_a_cells_function_works_and_keeps_its_records_once_cuda_is_in_use(corpus, capfd):
    corpus.write("job.py", NOTEBOOK)
    corpus.write("settings.py", "HOP = 1\nWINDOW = [1]")
    outputs = []
    for cuda, text in [("1", CELL), ("", CELL), ("1", CELL), ("1", CELL.replace("30]", "40]"))]:
        corpus.write("cell", text)
        outputs.append(start_job(corpus, CUDA=cuda).communicate()[0].strip())
    assert outputs == ["6 [21, 2] 5", "0 [21, 2] 5", "0 [21, 2] 5", "6 [21, 2] 5"]
    assert "import your modules anew" not in capfd.readouterr().err
    corpus.write("cell", CELL.replace("settings.HOP = 2", "settings.WINDOW[0] = 2"))
    assert start_job(corpus, CUDA="1").communicate()[0] == ""
    assert "have another settings.py: settings.WINDOW" in capfd.readouterr().err


WARM = """
import os, phonocache, tables
from phonocache._building import starting
starting.has_touched_gpu = lambda: True
SQUARES = {}
def square(n):
    if n not in SQUARES:
        SQUARES[n] = n * n
    return SQUARES[n] + tables.cube(n)
square(9), tables.cube(8)
print(phonocache.connect().build("d", [{"id": "a", "n": 2}], square).dataset["a"])
"""
TABLES = """
CUBES = {}
def cube(n):
    if n not in CUBES:
        CUBES[n] = n**3
    return CUBES[n]
cube(1)
"""


def test_warm_memos_are_no_difference_between_a_fresh_worker_and_its_parent(corpus):
    corpus.write("job.py", WARM)
    corpus.write("tables.py", TABLES)
    assert start_job(corpus).communicate()[0].strip() == "12"


FAULT = "CUDA error: device-side assert triggered"


@pytest.mark.parametrize("options", [{}, {"batch_size": 4}], ids=["rows", "batches"])
@pytest.mark.parametrize(
    "raised", [RuntimeError(FAULT), ValueError("no such token")], ids=["at once", "late"]
)
def test_a_row_that_ruins_its_workers_gpu_is_rejected_with_the_gpus_error(cache, options, raised):
    def synchronize():
        raise RuntimeError(f"{FAULT}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")

    def embed(n):
        if n == 5 or (isinstance(n, list) and 5 in n):
            vars(sys.modules["torch"].cuda).update(is_initialized=lambda: True, synchronize=synchronize)
            raise raised
        return n

    result = cache.build("d", ROWS, embed, skip_bad=True, **options)
    assert (result.computed, list(result.rejected)) == (11, ["5"])
    cause = result.rejected["5"]
    assert cause.startswith(f"the producer exited, as its GPU has failed (RuntimeError: {FAULT}")
    assert str(raised) in cause
    assert "test_build_workers.py:" in cause
    assert "CUDA_LAUNCH_BLOCKING" not in cause


def test_no_worker_is_forked_once_the_rows_have_used_a_gpu(cache, monkeypatch):
    def rows():
        monkeypatch.setattr(starting, "has_touched_gpu", lambda: True)
        monkeypatch.setattr(os, "fork", None)
        yield from ({"id": n, "n": n} for n in range(2))

    assert len(set(cache.build("d", rows(), lambda n: os.getpid(), jobs=2).dataset.values())) == 2


def test_what_cannot_be_sent_to_a_fresh_process_is_named(cache, monkeypatch, caplog):
    import threading

    monkeypatch.setattr(starting, "has_touched_gpu", lambda: True)
    lock = threading.Lock()

    def locked(n):
        with lock:
            return n

    with pytest.raises(phonocache.InvalidValueError, match="pass the class"):
        cache.build("d", ROWS, locked)
    (cached := cache.memoize("m")(locked)).precompute(range(3), jobs=2)
    assert (len(cached.dataset), "in this process alone" in caplog.text) == (3, True)


JOB = """
    import json, os, time, phonocache

    def model(n):
        with open("calls", "a") as log:
            log.write("".join(f"{each}\\n" for each in n) if len(n) > 1 else "")
        time.sleep(0.05)
        return [[each, each * each] for each in n]

    rows = ({"id": i, "n": i} for i in range(int(os.environ["ROWS"])))
    result = phonocache.connect().build("d", rows, model, batch_size=int(os.environ["BATCH"]), progress=False)
    print(json.dumps([result.computed, len(result.dataset)]))
"""


def squares(count):
    return {str(i): [i, i * i] for i in range(count)}


def test_four_ranks_compute_each_row_once_and_each_ends_with_all(corpus):
    corpus.write("job.py", JOB)
    size = {"ROWS": "6000", "BATCH": "100", "LOCAL_WORLD_SIZE": "4"}
    ranks = [start_job(corpus, LOCAL_RANK=str(rank), **size) for rank in range(4)]
    results = [json.loads(rank.communicate()[0]) for rank in ranks]
    calls = corpus.calls()
    assert (sum(computed for computed, _ in results), {stored for _, stored in results}) == (6000, {6000})
    assert (len(calls) == len(set(calls)) > 5990, corpus.records()) == (True, squares(6000))


def test_a_rank_that_builds_alone_does_the_others_parts(corpus):
    corpus.write("job.py", JOB)
    alone = start_job(corpus, ROWS="100", BATCH="50", LOCAL_RANK="0", LOCAL_WORLD_SIZE="4")
    assert json.loads(alone.communicate()[0]) == [100, 100]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("rows_done", [0, 30, 150])
def test_a_killed_build_goes_on_where_it_stopped(corpus, how, rows_done):
    corpus.write("job.py", JOB)
    size = {"ROWS": "400", "BATCH": "5"}
    log = corpus.root / "calls"
    with start_job(corpus, **size) as job:
        wait_until(lambda: log.exists() and len(log.read_text().split()) > rows_done)
        job.send_signal(how)
        assert job.communicate()[0] == ""  # The pipe ends only when the workers have gone too.
    stored, _ = set(corpus.records()), corpus.calls()
    assert len(stored) >= (rows_done - 15 if how == signal.SIGINT else 0)
    assert json.loads(start_job(corpus, **size).communicate()[0]) == [400 - len(stored), 400]
    assert (stored & set(corpus.calls()), corpus.records()) == (set(), squares(400))


MODEL = """
    import os

    def decode(audio):
        return {"wave": open(audio).read()}

    class Units:
        def __init__(self, layer):
            self.layer = layer

        def __call__(self, wave):
            place = [os.environb[name].decode() for name in (b"CUDA_VISIBLE_DEVICES", b"OMP_NUM_THREADS")]
            return [[each, len(wave), self.layer, *place] for each in wave]
"""


def test_the_command_has_the_same_powers(corpus):
    corpus.write("model.py", MODEL)
    corpus.write("c.json", '{"layer": 6}')
    corpus.manifest({f"k{i}": "text" for i in range(1, 6)})
    for i in range(1, 6):
        corpus.write(f"k{i}.wav", "x" * i)
    corpus.environment = {name: value for name, value in corpus.environment.items() if "THREADS" not in name}
    corpus.environment["CUDA_VISIBLE_DEVICES"] = "3,4"
    words = textwrap.dedent("""
        --python model:Units --load model:decode --audio {key}.wav --config c.json
        --max-tokens 8 --length audio --devices all""").split()
    corpus.build(*words)
    threads = str(max(CPUS // 2, 1))
    for _ in range(2):
        values = corpus.cache.dataset("d").get_many(f"k{i}" for i in range(5, 0, -1))
        assert [value[:3] for value in values] == [
            ["x" * (5 - i), size, 6] for i, size in enumerate([1, 2, 2, 2, 2])
        ]
        assert {tuple(value[3:]) for value in values} == {("3", threads), ("4", threads)}
        corpus.cli("rebuild", "d")
    assert corpus.build(*words)["computed"] == 0
    assert "goes with --python" in corpus.build("--exec", "cat", "--batch-size", "2", status=2)["stderr"]


def test_workers_have_their_own_connections_to_a_manager(cache, monkeypatch, scratch):
    monkeypatch.setenv("TMPDIR", str(scratch / "absent"))
    with multiprocessing.Manager() as manager:
        table = manager.dict({n: 10 * n for n in range(300)})
        assert table[1] == 10
        rows = [{"id": n, "n": n} for n in range(300)]
        built = cache.build(
            "d", rows, lambda n: table[n], jobs=2, ignore=["table"], row_timeout=20, progress=False
        )
    assert dict(built.dataset) == {str(n): 10 * n for n in range(300)}


@pytest.mark.parametrize("jobs", [1, 2])
def test_autocast_reaches_every_worker(cache, jobs):
    with torch.autocast("cpu"):
        built = cache.build(
            "d", ROWS, lambda n: torch.ones(1, 1) @ torch.ones(1, 1) * n, jobs=jobs, progress=False
        )
    assert {value.dtype for value in built.dataset.values()} == {torch.bfloat16}


def test_a_rank_that_fails_on_a_row_leaves_what_another_has_stored(corpus):
    """The other rank is played by a put, once the row has failed."""
    job = """
        import phonocache

        def model(text):
            if text == "bad":
                cache = phonocache.connect()
                cache.dataset(f"d@{cache.dataset('d').fingerprint}").put("1", "theirs", text)
                raise MemoryError
            return text

        def build(rows):
            phonocache.connect().build("d", rows, model, skip_bad=True, progress=False)

        build([{"id": 0, "text": "good"}])
        build([{"id": 1, "text": "bad"}])
    """
    corpus.write("job.py", job)
    assert start_job(corpus, LOCAL_RANK="0", LOCAL_WORLD_SIZE="2").wait() == 0
    assert dict(corpus.cache.dataset("d")) == {"0": "good", "1": "theirs"}


def test_with_numba_one_worker_computes_a_row_before_the_others_begin(cache, tally, monkeypatch):
    """Workers that compile at once can damage numba's cache, after which librosa crashes for good."""
    monkeypatch.setitem(sys.modules, "numba", types.ModuleType("numba"))

    def compile_first(n):
        assert n, "a bad row compiles nothing"
        tally.add("begun")
        time.sleep(0.5 if "ended" not in tally.events else 0)
        tally.add("ended")
        return os.getpid()

    result = cache.build("d", ROWS, compile_first, jobs=3, skip_bad=True, ignore=["tally"])
    assert tally.events[:2] == ["begun", "ended"]
    assert (result.computed, len(set(result.dataset.values()))) == (11, 3)
