"""A user's job on the oldest glibc that the wheel claims. tests/dist/pythons runs it in a root with that alone."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import phonocache


def ramp(text):
    return np.linspace(0, 1, 80 * len(text), dtype="f4").reshape(-1, 80)


def command(directory, *words):
    subprocess.run([Path(sys.executable).with_name("phonocache"), "--dir", directory, *words], check=True)


assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
os.environ["PHONOCACHE_REMOTE"] = os.path.abspath("remote")
texts = {f"a{number}": "ðə " * number + "ɛnd" for number in range(1, 41)}
Path("rows.csv").write_text("id|text\n" + "".join(f"{key}|{text}\n" for key, text in texts.items()), "utf-8")
command("first", "build", "tokens", "rows.csv", "--ipa")
phonocache.open("first").build("ramps", "rows.csv", ramp, jobs=2, tolerance=1 / 64)
command("first", "verify")

for directory in ("first", "second"):
    cache = phonocache.open(directory)
    ramps, tokens = cache.dataset("ramps"), cache.dataset("tokens")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for value, text in zip(pool.map(ramps.get, texts), texts.values(), strict=True):
            assert abs(value - ramp(text)).max() <= 1 / 64
    loader = phonocache.Loader({"ids": tokens, "ramp": ramps}, batch_size=8)
    assert sum(batch["ids_lengths"].sum() for batch in loader) == sum(map(len, texts.values()))
    command(directory, "stop")
print("the wheel works on", os.confstr("CS_GNU_LIBC_VERSION"))
