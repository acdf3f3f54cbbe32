"""Configs and sources: what counts as the same, and what does not."""

import argparse
import dataclasses
import enum
import os
import re
import shutil
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
import xxhash
from omegaconf import OmegaConf

import phonocache
from support import wire


@dataclasses.dataclass
class Audio:
    hop: int = 256
    fmax: float = 8e3


@dataclasses.dataclass
class OtherAudio(Audio):
    pass


class Mode(enum.IntEnum):
    FAST = 1
    GOOD = 2


@pytest.fixture
def fingerprint(cache):
    return lambda config: cache.dataset("d", config).fingerprint


def test_the_same_settings_in_any_container_are_one_config(fingerprint):
    configs = [
        {"hop": 256, "fmax": 8e3},
        {"fmax": np.float32(8e3), "hop": np.int16(256)},
        Audio(),
        argparse.Namespace(fmax=8e3, hop=256),
        OmegaConf.create({"hop": "${oc.decode:'256'}", "fmax": 8e3}),
    ]
    assert set(map(fingerprint, configs)) == {xxhash.xxh3_64_hexdigest(b'{"fmax":8000.0,"hop":256}')}
    assert fingerprint({"root": Path("/a"), "pair": (1, 2)}) == fingerprint({"root": "/a", "pair": [1, 2]})
    assert fingerprint(np.arange(6).reshape(2, 3).T.astype(">i8")) == fingerprint(
        np.array([[0, 3], [1, 4], [2, 5]])
    )


def test_every_difference_is_another_config(cache, fingerprint):
    values = [
        None,
        1,
        1.0,
        True,
        "1",
        b"1",
        [1],
        {1},
        {1: 1},
        {"1": 1},
        2**70,
        float("nan"),
        float("inf"),
        1j,
        {},
        [],
    ]
    values += [
        Mode.FAST,
        Mode.GOOD,
        Audio(),
        Audio(hop=257),
        OtherAudio(),
        "\ud800",
        "\0",
        {"\0": 1},
        range(1),
        0.1,
    ]
    values += [
        np.zeros(2),
        np.zeros((2, 1)),
        np.zeros(2, "f4"),
        np.zeros(2000),
        np.eye(1, 2000, 1000)[0],
        np.float32,
    ]
    values += [torch.zeros(2), torch.zeros(2, dtype=torch.bfloat16), torch.float32, np.float32(0.1)]
    datasets = [cache.dataset("d", {"x": value}) for value in values]
    assert len({dataset.fingerprint for dataset in datasets}) == len(values)
    assert [fingerprint(dataset.config) for dataset in datasets] == [
        dataset.fingerprint for dataset in datasets
    ]


def test_reals_are_spelt_as_python_spells_them(fingerprint):
    reals = [*np.random.default_rng(0).random(200) * 10.0 ** np.arange(-100, 100), 5e-324, 1e16, 1e-4, -0.0]
    assert fingerprint(reals) == wire.Variant("d", list(map(float, reals))).address["fingerprint"]


def test_hash_seeds_do_not_matter():
    script = (
        "import phonocache; letters = set('abcdefgh');"
        "config = [letters, dict.fromkeys(letters), {frozenset(letters): 1}];"
        "print(phonocache.connect().dataset('d', config).fingerprint)"
    )
    environments = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "123")
    assert (
        len({subprocess.check_output([sys.executable, "-c", script], env=env) for env in environments}) == 1
    )


@pytest.mark.parametrize(
    "value", [lambda: 1, weakref.ref(Audio), sys.stdout, object(), Audio, iter([]), os.environ]
)
def test_what_has_no_stable_meaning_is_refused_by_its_path(fingerprint, value):
    with pytest.raises(
        phonocache.InvalidValueError, match=r'dataset "d": config\.audio\.hop\[1\] has the type'
    ):
        fingerprint({"audio": Audio(hop=[0, value])})


def test_cycles_and_unresolved_references_are_refused(fingerprint):
    cycle = {}
    cycle["again"] = cycle
    with pytest.raises(phonocache.InvalidValueError, match="contains itself"):
        fingerprint(cycle)
    with pytest.raises(phonocache.InvalidValueError, match=r"config\.x cannot be resolved"):
        fingerprint({"x": OmegaConf.create({"a": "${nowhere}"})})


def test_a_new_variant_logs_what_differs(cache, caplog):
    cache.dataset("d", {"audio": Audio()})["k"] = 1
    changed = cache.dataset("d", {"audio": Audio(hop=512)})
    assert [changed.get_or_compute(key, lambda: 2) for key in "kl"] == [2, 2]
    (message,) = caplog.messages
    assert message.endswith("audio.hop: 512 vs 256")


def test_a_file_counts_by_its_contents(cache, scratch):
    dataset, clip = cache.dataset("d"), scratch / "clip.wav"
    clip.write_bytes(b"take 1" * 50_000)
    dataset.put("k", 1, source=(clip, "text"))
    dataset.put("alone", 1, source=clip)
    moved = shutil.copy(clip, scratch / "moved.wav")
    assert dataset.get("k", source=(moved, "text")) == dataset.get("alone", source=clip.read_bytes()) == 1
    assert dataset.get("k", source=(clip, "edited")) is dataset.get("k", source=(str(clip), "text")) is None
    with pytest.raises(FileNotFoundError, match="absent"):
        dataset.get("k", source=scratch / "absent")
    with pytest.raises(IsADirectoryError):
        dataset.get("k", source=scratch)
    assert [entry["name"] for entry in cache.status()["datasets"]] == ["d"]


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_rewrite_that_keeps_size_and_mtime_is_noticed(cache, scratch, pause):
    dataset, clip = cache.dataset("d"), scratch / "clip.wav"
    for take in range(10):
        clip.write_bytes(b"take %d" % take)
        os.utime(clip, (1, 1))
        time.sleep(pause)
        assert dataset.get_or_compute("k", clip.read_bytes, source=clip) == b"take %d" % take


def test_a_hit_does_not_read_the_file_again(daemon, scratch):
    clip = scratch / "clip.wav"
    clip.write_bytes(bytes(1 << 22))

    def bytes_read_by_a_new_client():
        dataset = phonocache.connect(daemon.socket).dataset("d")
        before = int(Path("/proc/thread-self/io").read_text().split()[1])
        dataset.get_or_compute("k", lambda: 1, source=clip)
        return int(Path("/proc/thread-self/io").read_text().split()[1]) - before

    time.sleep(
        0.05 if clip.stat().st_ctime_ns % 10**9 else 2.1
    )  # A digest is remembered once its file has settled.
    assert bytes_read_by_a_new_client() >= 1 << 22
    daemon.restart()
    assert bytes_read_by_a_new_client() < 1 << 16


def test_a_value_from_a_file_that_changed_meanwhile_is_not_stored(cache, scratch):
    dataset, clip = cache.dataset("d"), scratch / "clip.wav"
    clip.write_bytes(b"old")
    assert dataset.get_or_compute("k", lambda: clip.write_bytes(b"new") and b"new", source=clip) == b"new"
    assert "k" not in dataset


def test_a_dataclass_counts_with_attributes_that_are_no_fields(fingerprint):
    @dataclasses.dataclass
    class Loose:
        hop = 256

    plain, edited = Loose(), Loose()
    edited.hop = 512
    assert [fingerprint(plain), fingerprint(edited)] == [fingerprint({"hop": 256}), fingerprint({"hop": 512})]


def test_combined_flags_are_spelt_alike_under_every_python(cache):
    assert cache.dataset("d", [re.I, re.I | re.M]).config == [
        {"$enum": ["RegexFlag.IGNORECASE", 2]},
        {"$enum": ["RegexFlag.None", 10]},
    ]
