"""Writing: bulk puts, a cold fill by many workers, and building with espeak-ng."""

import os
import subprocess

import numpy as np

from .harness import Row, micros_each, seconds, take_turns


def puts(setting):
    tokens, dataset = setting.tokens, setting.cache.dataset("written", {})

    def ours():
        dataset.clear()
        os.sync()
        return seconds(lambda: dataset.put_many(tokens)) / len(tokens) * 1e6

    def files():
        directory = str(setting.empty_directory("written"))
        os.sync()
        return micros_each(lambda: lambda key: np.save(f"{directory}/{key}.npy", tokens[key]), list(tokens))

    times = take_turns(setting.rounds, {ours: ours, files: files})
    yield Row("`put_many` of tokens, synced", times[ours], "np.save, not synced", times[files], 5)


def load_or_save(path, compute):
    try:
        return np.load(path)
    except FileNotFoundError:
        array = compute()
        np.save(path, array)
        return array


def fill(setting):
    tokens, dataset = setting.tokens, setting.cache.dataset("filled", {})

    def timed(read):
        os.sync()
        return micros_each(lambda: read, list(tokens), workers=8, share=True)

    def ours():
        dataset.clear()
        return timed(lambda key: dataset.get_or_compute(key, lambda: tokens[key]))

    def files():
        directory = str(setting.empty_directory("filled"))
        return timed(lambda key: load_or_save(f"{directory}/{key}.npy", lambda: tokens[key]))

    times = take_turns(setting.rounds, {ours: ours, files: files})
    yield Row("cold fill by 8 workers", times[ours], "np.load, else np.save", times[files], 1)


def builds(setting):
    def build(jobs):
        setting.daemon.cli("flush", "espeak", status=None)
        words = ["build", "espeak", setting.manifest, "--espeak", "en-us", "-j", jobs]
        return seconds(lambda: setting.daemon.cli(*words)) / len(setting.texts) * 1e6

    def process_per_row():
        sample = list(setting.texts.values())[::100]
        words = ["espeak-ng", "-q", "-v", "en-us", "--ipa", "--"]
        return (
            seconds(
                lambda: [subprocess.run([*words, text], capture_output=True, check=True) for text in sample]
            )
            / len(sample)
            * 1e6
        )

    times = take_turns(
        setting.scaled(3, 1), {1: lambda: build(1), 2: lambda: build(2), "each": process_per_row}
    )
    yield Row("`build --espeak -j 2`", times[2], "an `espeak-ng` for each row", times["each"], 50)
    yield Row("`build --espeak -j 2`", times[2], "`-j 1`", times[1], 1.7)
