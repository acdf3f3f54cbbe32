"""Speak a corpus, build its tokens and mels, time an epoch beside .npy files, and edit a helper.

python examples/demo.py [MANIFEST]
"""

import itertools
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

import phonocache
from phonocache.torch import Loader

CLIPS, BATCH, EPOCHS = 320, 32, 5
EXAMPLES = Path(__file__).parent
PROGRAM = Path(sys.executable).with_name("phonocache")
NAMES = ("tokens", "mels")
BUILD_MELS = "build mels corpus.jsonl --python features:mel --audio 'wavs/{key}.wav'"


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def command(folder: Path, line: str) -> None:
    print(f"$ phonocache {line}", flush=True)
    subprocess.run([PROGRAM, "--dir", "cache", *shlex.split(line)], cwd=folder, check=True)


def speak(folder: Path, texts: list[str]) -> list[str]:
    """A short manifest is spoken again and again, each time at another speed."""

    def record(number: int, text: str) -> dict[str, str]:
        key, speed = f"clip{number:03}", 120 + number // len(texts) % 100
        words = ["espeak-ng", "-v", "en-us", "-s", str(speed), "-w", f"wavs/{key}.wav", "--", text]
        subprocess.run(words, cwd=folder, check=True)
        return {"key": key, "text": text}

    (folder / "wavs").mkdir()
    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(record, range(CLIPS), itertools.cycle(texts)))
    (folder / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [row["key"] for row in rows]


class Files(Dataset[list[torch.Tensor]]):
    def __init__(self, folder: Path, keys: list[str]) -> None:
        self.paths = [[folder / name / f"{key}.npy" for name in NAMES] for key in keys]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return [torch.from_numpy(np.load(path)) for path in self.paths[index]]


def pad(items: list[list[torch.Tensor]]) -> list[torch.Tensor]:
    return [pad_sequence(list(column), batch_first=True) for column in zip(*items, strict=True)]


def epoch_millis(loader: Iterable[Any]) -> float:
    def epoch() -> float:
        start = time.perf_counter()
        for _ in loader:
            pass
        return (time.perf_counter() - start) * 1000

    return statistics.median(epoch() for _ in range(EPOCHS))


def race(folder: Path, keys: list[str]) -> None:
    cache = phonocache.open(folder / "cache")
    ours = epoch_millis(Loader({name: cache.dataset(name) for name in NAMES}, batch_size=BATCH))
    theirs = min(
        epoch_millis(
            DataLoader(
                Files(folder, keys), BATCH, True, num_workers=n, collate_fn=pad, persistent_workers=n > 0
            )
        )
        for n in (0, 2)
    )
    print(f"DataLoader on .npy files, with 0 or 2 workers: {theirs:6.1f} ms")
    print(f"phonocache's Loader, with every byte checked:  {ours:6.1f} ms, {theirs / ours:.1f} times as fast")


def edit_helper(folder: Path, key: str) -> None:
    script = folder / "features.py"
    script.write_text(script.read_text().replace("clamp(min=1e-5)", "clamp(min=0.001)"))
    print("In features.py, to_log() now clamps at 0.001 instead of 1e-5. mel() calls it.")
    command(folder, BUILD_MELS)
    command(folder, "flush mels --old")
    cached = phonocache.open(folder / "cache").dataset("mels")[key].min()
    stale = np.load(folder / "mels" / f"{key}.npy").min()
    print(f"The least value of {key} is now {cached:.2f}. Its .npy file still says {stale:.2f}.")


def show(folder: Path, texts: list[str]) -> None:
    step(f"espeak-ng speaks {CLIPS} clips")
    keys = speak(folder, texts)
    shutil.copy(EXAMPLES / "features.py", folder)

    step("Build tokens and mels")
    command(folder, "build tokens corpus.jsonl --espeak en-us")
    command(folder, BUILD_MELS)
    for name in NAMES:
        command(folder, f"show {name} {keys[0]}")

    step(f"An epoch of padded batches, the median of {EPOCHS}")
    for name in NAMES:
        command(folder, f"export {name} {name}")
    race(folder, keys)

    step("Nothing has changed, so nothing is computed")
    command(folder, BUILD_MELS)

    step("Edit a helper, and the cache notices")
    edit_helper(folder, keys[0])
    command(folder, "status")


def main(manifest: Path) -> None:
    os.environ["PHONOCACHE_REMOTE"] = ""  # nothing of this is for the team
    texts = [row["text"] for row in itertools.islice(phonocache.read_manifest(manifest), CLIPS)]
    with tempfile.TemporaryDirectory() as folder:
        try:
            show(Path(folder), texts)
        finally:
            subprocess.run([PROGRAM, "--dir", "cache", "stop"], cwd=folder, capture_output=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]) if len(sys.argv) > 1 else EXAMPLES / "sentences.csv")
    except (phonocache.CacheError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
