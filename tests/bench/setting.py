"""What every part of the benchmark works with: a scratch directory, a daemon, and LJSpeech's values."""

import contextlib
import functools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import phonocache
from support.programs import ROOT, Daemon

LJSPEECH_ROWS = 13_100
FRAMES_PER_CHARACTER = 5.66  # LJSpeech has 24 hours for its text, and a frame is 256 samples at 22,050 Hz.


def transcripts():
    """LJSpeech's, from a metadata.csv in $LJSPEECH or from the test data. Otherwise the sample sentences, repeated."""
    data = Path(os.environ.get("PHONOCACHE_TEST_DATA", "/nonexistent"), "ljspeech")
    files = (
        [Path(os.environ["LJSPEECH"])] if "LJSPEECH" in os.environ else sorted(data.glob("ljs_audio_text_*"))
    )
    if not files:
        print("No LJSpeech transcripts: set LJSPEECH to its metadata.csv. Using the sample sentences.")
        sample = (ROOT / "examples/sentences.csv").read_text().splitlines()
        return {f"LJ{i:08}": sample[i % len(sample)].split("|")[-1] for i in range(LJSPEECH_ROWS)}
    rows = (line.split("|") for file in files for line in file.read_text().splitlines())
    return {Path(row[0]).stem: row[-1] for row in rows}


class Setting(contextlib.ExitStack):
    def __init__(self, root, quick):
        super().__init__()
        self.root, self.quick = root, quick
        self.rounds = self.scaled(7, 1)
        self.texts = dict(list(transcripts().items())[: self.scaled(None, 64)])
        self.daemon = self.new_daemon("cache")
        self.cache = phonocache.connect(self.daemon.socket)

    def scaled(self, full, quick):
        return quick if self.quick else full

    def new_daemon(self, name, *options):
        daemon = Daemon(self.root / name, *options).start()
        self.callback(daemon.stop)
        return daemon

    def empty_directory(self, name):
        shutil.rmtree(self.root / name, ignore_errors=True)
        (self.root / name).mkdir()
        return self.root / name

    def clips(self, count):
        """The first transcripts, as espeak-ng speaks them."""
        wavs = {self.root / f"{key}.wav": text for key, text in list(self.texts.items())[:count]}
        for wav, text in wavs.items():
            if not wav.exists():
                subprocess.run(["espeak-ng", "-w", wav, "--", text], check=True)
        return list(wavs)

    @functools.cached_property
    def manifest(self):
        path = self.root / "metadata.csv"
        path.write_text("".join(f"{key}|{text}\n" for key, text in self.texts.items()))
        return path

    @functools.cached_property
    def tokens(self):
        self.daemon.cli("build", "built", self.manifest, "--espeak", "en-us")
        return dict(zip(self.texts, self.cache.dataset("built").get_many(self.texts), strict=True))

    @functools.cached_property
    def mels(self):
        """A sample of the rows, so that a copy for every peer fits in memory."""
        generator = np.random.default_rng(0)
        return {
            key: generator.random((round(len(text) * FRAMES_PER_CHARACTER), 80), "float32")
            for key, text in list(self.texts.items())[: self.scaled(2000, 32)]
        }
