"""`cache.build` with a model: against a loop written by hand, and on a million rows."""

import importlib
import os
import subprocess
import sys

import soundfile
import torch

from support.programs import ROOT

from .harness import Row, in_workers, seconds, take_turns

MILLION = """
import pathlib, sys, phonocache
def size(text): return [len(each) for each in text]
count = int(sys.argv[2])
rows = ({"id": f"speaker{i % 900}/clip{i}", "text": f"Sentence {i} of the corpus."} for i in range(count))
assert phonocache.connect(sys.argv[1]).build("million", rows, size, batch_size=256, progress=False).computed == count
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def example():
    sys.path.append(str(ROOT / "examples"))
    return importlib.import_module("hidden_states")


def clip_rows(setting, count):
    return [
        {"id": wav.stem, "audio": str(wav), "seconds": soundfile.info(wav).duration}
        for wav in setting.clips(count)
    ]


def model_build(setting):
    """Both load the model, and make the same batches. There is one round, as it takes minutes."""
    states, rows = example(), clip_rows(setting, setting.scaled(150, 2))
    config = {**states.CONFIG, "layer": setting.scaled(6, 1)}

    def by_hand():
        model, rest = states.HiddenStates(**config), sorted(rows, key=lambda row: -row["seconds"])
        while rest:
            size = int(60 // rest[0]["seconds"])
            model([states.decode(row["audio"])["wave"] for row in rest[:size]])
            rest = rest[size:]

    def ours():
        options = {"files": ["audio"], "load": states.decode, "length": "seconds", "max_tokens": 60}
        result = setting.cache.build("states", rows, states.HiddenStates, config, **options, progress=False)
        assert result.computed == len(rows)

    def timed(work):
        setting.daemon.cli("flush", "states", status=None)

        def prepare(_):
            torch.set_num_threads(len(os.sched_getaffinity(0)))
            return lambda: seconds(work)

        return in_workers(1, prepare)[0]

    times = take_turns(1, {work: lambda work=work: timed(work) for work in (ours, by_hand)})
    work = "`cache.build` with 6 layers of wav2vec2-base"
    yield Row(work, times[ours], "a batched loop that stores nothing", times[by_hand], 1 / 1.05, "s")


def million_rows(setting):
    count = setting.scaled(1_000_000, 100)
    peak = [
        int(subprocess.check_output([sys.executable, "-c", MILLION, setting.daemon.socket, str(count)])) / 1e3
    ]
    yield Row(f"`cache.build` of {count:,} rows: peak memory", peak, "limit", [300], 1, "MB")
