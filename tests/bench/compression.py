"""Compressed features, on LJSpeech's clips where the test data has them and otherwise on espeak-ng's speech."""

import functools
import os
from pathlib import Path

import numpy as np
import soundfile

import phonocache
from phonocache.torch import Loader

from . import epoch_peers, loading, peers
from .harness import Row, take_turns
from .reads import compare

TOLERANCE = 1 / 64


@functools.cache
def waves(setting):
    real = sorted(Path(os.environ.get("PHONOCACHE_TEST_DATA", "/nonexistent")).glob("ljspeech/wavs/*.wav"))
    return [
        soundfile.read(path, dtype="float32")[0]
        for path in (real or setting.clips(8))[: setting.scaled(8, 1)]
    ]


def repeated(setting, arrays):
    """Each record is coded alone, so copies gain nothing from each other."""
    return {key: arrays[number % len(arrays)] for number, key in enumerate(setting.mels)}


@functools.cache
def log_mels(setting):
    """As for HiFi-GAN, frames first."""
    from transformers import audio_utils

    bands = audio_utils.mel_filter_bank(513, 80, 0, 8000, 22050, norm="slaney", mel_scale="slaney")
    window = audio_utils.window_function(1024)
    spectra = (
        audio_utils.spectrogram(wave, window, 1024, 256, mel_filters=bands, mel_floor=1e-5, log_mel="log")
        for wave in waves(setting)
    )
    return repeated(setting, [np.ascontiguousarray(each.T) for each in spectra])


def stored(setting, name, arrays, **options):
    """Gives a function that opens the dataset in a worker."""
    dataset = setting.cache.dataset(name, **options)
    dataset.put_many(arrays)
    peers.await_hints(dataset, list(arrays))
    return lambda: phonocache.connect(setting.daemon.socket).dataset(name)


def file_size(setting, name):
    return [setting.daemon.dataset(name)["file_bytes"] / 1e6]


def plain_size(arrays):
    return [sum(array.nbytes for array in arrays.values()) / 1e6]


@functools.cache
def stored_mels(setting):
    return stored(setting, "rounded", log_mels(setting), tolerance=TOLERANCE)


@functools.cache
def lilcom_mels(setting):
    import lilcom

    once = {
        id(mel): lilcom.compress(mel.copy(), tick_power=-5)
        for mel in {id(m): m for m in log_mels(setting).values()}.values()
    }
    return {key: once[id(mel)] for key, mel in log_mels(setting).items()}


def compressed_sizes(setting):
    import soxr
    import transformers

    mels, work = log_mels(setting), "disk use, log-mels at `tolerance=1/64`"
    stored_mels(setting)
    stored(setting, "bands first", {key: mel.T for key, mel in mels.items()}, tolerance=TOLERANCE)
    for order, name in [("frames", "rounded"), ("bands", "bands first")]:
        yield Row(
            f"{work}, {order} first",
            file_size(setting, name),
            "the arrays' bytes",
            plain_size(mels),
            4.5,
            "MB",
        )
    packed = [sum(map(len, lilcom_mels(setting).values())) / 1e6]
    yield Row(f"{work}, frames first", file_size(setting, "rounded"), "lilcom's bytes", packed, 1, "MB")
    stored(setting, "lossless", mels, compress=True)
    yield Row(
        "disk use, log-mels without loss",
        file_size(setting, "lossless"),
        "the arrays' bytes",
        plain_size(mels),
        0,
        "MB",
    )

    extractor = transformers.WhisperFeatureExtractor()
    inputs = [
        extractor(soxr.resample(wave, 22050, 16000), sampling_rate=16000).input_features[0]
        for wave in waves(setting)
    ]
    inputs = dict(list(repeated(setting, inputs).items())[:400])
    stored(setting, "whisper", inputs, compress=True)
    work = "disk use, Whisper's padded inputs without loss"
    yield Row(work, file_size(setting, "whisper"), "the arrays' bytes", plain_size(inputs), 6, "MB")

    for name, compress in [("plain ids", False), ("narrow ids", True)]:
        stored(setting, name, setting.tokens, compress=compress)
    sizes = file_size(setting, "narrow ids"), "uncompressed", file_size(setting, "plain ids")
    yield Row("disk use, tokens without loss", *sizes, 2, "MB")


def compressed_reads(setting):
    import lilcom

    mels, packed, generator = stored_mels(setting), lilcom_mels(setting), np.random.default_rng(0)
    noise = {key: generator.integers(0, 256, mel.nbytes, "uint8") for key, mel in setting.mels.items()}
    plain, tried = stored(setting, "noise", noise), stored(setting, "tried noise", noise, compress=True)
    readers = {
        "ours": lambda: mels().__getitem__,
        "lilcom": lambda: lambda key: lilcom.decompress(packed[key]),
        "plain": lambda: plain().__getitem__,
        "tried": lambda: tried().__getitem__,
    }
    times = compare(setting, packed, readers)
    yield Row("`mels[key]` at `tolerance=1/64`", times["ours"], "lilcom, from memory", times["lilcom"], 3)
    yield Row("a read of random bytes, with `compress`", times["tried"], "without", times["plain"], 1 / 1.05)


def compressed_loader(setting):
    import lhotse

    corpus = {key: (setting.tokens[key], mel) for key, mel in log_mels(setting).items()}
    ids = stored(setting, "few ids", {key: setting.tokens[key] for key in corpus}, compress=True)
    mels = stored_mels(setting)
    on_lilcom = functools.partial(epoch_peers.lhotse_features, writer_type=lhotse.LilcomChunkyWriter)
    others = {loading.NPY: (epoch_peers.npy_files, 4), "Lhotse on lilcom": (on_lilcom, 5)}

    def timer(mels):
        def make():
            return Loader(
                {"ids": ids(), "mel": mels()}, batch_size=epoch_peers.BATCH, threads=loading.THREADS
            )

        return functools.partial(loading.micros_each, setting, make)

    contenders = {"ours": timer(mels), "plain": timer(stored(setting, "unrounded", log_mels(setting)))}
    for name, (store, target) in others.items():
        make_peer = store(str(setting.empty_directory(f"compressed {target}")), corpus)
        for workers in (0, 2):
            contenders[name, workers] = functools.partial(
                loading.micros_each, setting, functools.partial(make_peer, workers)
            )
    times = take_turns(setting.scaled(3, 1), contenders)
    yield Row("`Loader` at `tolerance=1/64`", times["ours"], "uncompressed", times["plain"], 1 / 2)
    for name, (_, target) in others.items():
        yield Row("`Loader` at `tolerance=1/64`", times["ours"], *loading.better(times, name), target)
