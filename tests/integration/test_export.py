"""What `export` writes, read by the tools that own the formats."""

import itertools
import json
import multiprocessing
import subprocess

import numpy as np
import pytest
import safetensors.numpy

import phonocache
from support import samples, wire
from support.programs import PROGRAMS, ROOT, flip_bit, wait_until

KALDI = ROOT / "build/kaldi/bin"
ARRAYS = {
    "ids": np.arange(5),
    "mel": np.linspace(0, 1, 12, dtype="f4").reshape(4, 3),
    "語": np.float16([1.5]),
    "flag": np.array(True),
}


def described(arrays):
    return {key: (array.dtype, array.shape, array.tolist()) for key, array in arrays.items()}


@pytest.fixture
def out(scratch):
    (scratch / "out").mkdir()
    return scratch / "out"


def test_numpy_and_safetensors_read_the_same_arrays(daemon, cache, out):
    cache.dataset("d").put_many(ARRAYS)
    daemon.cli("export", "d", out / "folder")
    daemon.cli("export", "d", out / "d.safetensors")
    assert described({path.stem: np.load(path) for path in (out / "folder").iterdir()}) == described(ARRAYS)
    assert described(safetensors.numpy.load_file(out / "d.safetensors")) == described(ARRAYS)


@pytest.mark.skipif(not KALDI.exists(), reason="needs Kaldi, which `make test` installs with micromamba")
@pytest.mark.parametrize(
    ("program", "array"),
    [
        ("copy-feats", ARRAYS["mel"]),
        ("copy-vector", np.float32([1, 2.5])),
        ("copy-int-vector", np.int32([7, -1])),
    ],
)
def test_kaldi_reads_the_same_arrays(daemon, cache, out, program, array):
    arrays = {"a": array, "b": array[::-1]}
    cache.dataset("d").put_many(arrays)
    daemon.cli("export", "d", "x.ark", cwd=out)
    for table in (f"ark:{out}/x.ark", f"scp:{out}/x.scp"):
        assert described(
            samples.read_ark(subprocess.check_output([KALDI / program, table, "ark:-"]))
        ) == described(arrays)


def test_no_key_leaves_the_folder_and_each_comes_back(daemon, cache, out):
    keys = [
        "../up",
        "/root",
        "..",
        ".hidden",
        "a/b",
        "a_b",
        "x" * 4096,
        "nul\0",
        "line\n",
        "k_pitch",
        "50%",
        "a~b",
    ]
    cache.dataset("d").put_many((key, np.array([i])) for i, key in enumerate(keys))
    daemon.cli("export", "d", out / "f")
    assert [path.name for path in out.iterdir()] == ["f"]
    assert len(list((out / "f").glob("*.npy"))) == len(keys)
    daemon.cli("import", "e", out / "f")
    assert described(cache.dataset("e")) == described(cache.dataset("d"))


@pytest.mark.parametrize("name", ["folder", "x.ark", "x.safetensors"])
def test_an_export_that_fails_leaves_nothing(daemon, cache, out, name):
    cache.dataset("d").put_many({"a": {"ids": [1, 2]}, "b": {"ids": [3], "text": "x"}})
    assert (
        'key "a": the value is a dict, so choose an array in it, as with --field "ids"'
        in daemon.cli("export", "d", out / name, status=1).stderr
    )
    assert not any(out.iterdir())
    daemon.cli("export", "d", out / name, "--field", "ids")
    daemon.cli("import", "e", out / name)
    assert {key: ids.tolist() for key, ids in cache.dataset("e").items()} == {"a": [1, 2], "b": [3]}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [("a b", [1], "white space"), ("a", [2**31], "32 bits"), ("a", np.ones((1, 1, 1)), "no type")],
)
def test_what_kaldi_cannot_hold(daemon, cache, out, key, value, cause):
    cache.dataset("d")[key] = value
    assert cause in daemon.cli("export", "d", out / "x.ark", status=1).stderr


def test_a_folder_with_files_in_it_is_left_alone(daemon, cache, out):
    cache.dataset("d")["k"] = 1
    (out / "mine").touch()
    assert "no empty folder" in daemon.cli("export", "d", out, status=1).stderr


def test_an_export_that_is_ended_leaves_no_hidden_folder(daemon, cache, out):
    cache.dataset("d").put_many((str(i), 1) for i in range(5000))
    words = [PROGRAMS / "phonocache", "--socket", daemon.socket, "export", "d", out / "f"]
    with subprocess.Popen(words) as process:
        while process.poll() is None and not any(out.iterdir()):
            pass
        process.terminate()
    assert [path.name for path in out.iterdir()] in ([], ["f"])


@pytest.mark.parametrize("name", ["pt", "npz"])
def test_a_format_that_cannot_be_written_is_not_replaced_by_another(daemon, cache, out, name):
    cache.dataset("d")["k"] = 1
    assert "--format takes" in daemon.cli("export", "d", out / "x", "--format", name, status=2).stderr


def test_a_bad_record_is_not_left_out_in_silence(daemon, cache, out):
    cache.dataset("d").put_many({"a": 1, "b": b"some payload"})
    flip_bit(daemon.data_file(), b"some payload")
    assert 'key "b" fails its checksum' in daemon.cli("export", "d", out / "d.pack", status=1).stderr
    assert not any(out.iterdir())


def test_an_export_is_of_one_moment(daemon, cache, out):
    """The writer goes through the keys in order, so at any moment the versions fall by one at most, once."""
    dataset, keys = cache.dataset("d"), [f"{i:03}" for i in range(200)]

    def write():
        for version in itertools.count():
            for at in range(0, 200, 20):
                dataset.put_many((key, np.full(8000, version)) for key in keys[at : at + 20])

    writer = multiprocessing.get_context("fork").Process(target=write)
    writer.start()
    try:
        wait_until(lambda: len(dataset) == 200)
        for _ in range(5):
            daemon.cli("export", "d", out / "d.safetensors")
            arrays = safetensors.numpy.load_file(out / "d.safetensors")
            versions = [arrays[key][0] for key in keys]
            assert versions == sorted(versions, reverse=True)
            assert versions[0] - versions[-1] <= 1
    finally:
        writer.kill()
        writer.join()


def test_a_snapshot_outlasts_a_flush_and_ends_with_its_connection(daemon, cache):
    variant = wire.Variant("d")
    record = variant.int32_record("k", [1])
    with wire.Connection(daemon.socket) as connection:
        connection.put(variant, record)
        wait_until(lambda: connection.call(wire.SNAPSHOT, wait_ms=100, **variant.address).get("direct"))
        phonocache.connect(daemon.socket).dataset("d").clear()
        with open(connection.fds[0], "rb") as copy:
            assert copy.read() == record
            connection.socket.close()
            wait_until(lambda: copy.seek(0, 2) == 0)


def test_integers_past_64_bits_are_printed_with_their_sign(daemon, cache):
    cache.dataset("d")["k"] = numbers = [2**63, -(2**63) - 1, -(2**71), -(3**50) << 8]
    assert [int(text, 16) for text in json.loads(daemon.cli("get", "d", "k", "--json").stdout)] == numbers


def test_an_empty_folder_is_filled_and_not_replaced(daemon, cache, out):
    cache.dataset("d").put_many(ARRAYS)
    out.chmod(0o2750)
    before = out.stat()
    daemon.cli("export", "d", ".", cwd=out)
    assert (out.stat().st_ino, out.stat().st_mode) == (before.st_ino, before.st_mode)
    assert described({path.stem: np.load(path) for path in out.iterdir()}) == described(ARRAYS)


def test_a_folder_with_packs_and_arrays_has_to_be_told_apart(daemon, cache, out):
    cache.dataset("d")["packed"] = 1
    daemon.cli("export", "d", out / "d.pack")
    np.save(out / "loose.npy", np.ones(2))
    assert "--format pack or --format npy" in daemon.cli("import", "e", out, status=1).stderr
    for kind in ("pack", "npy"):
        daemon.cli("import", kind, out, "--format", kind)
    assert (list(cache.dataset("pack")), list(cache.dataset("npy"))) == (["packed"], ["loose"])


@pytest.mark.parametrize(("name", "warns"), [("x.parquet", True), ("x.tar.gz", True), ("v1.2", False)])
def test_a_folder_with_the_name_of_another_format_is_called_a_folder(daemon, cache, out, name, warns):
    cache.dataset("d")["k"] = np.ones(2)
    said = daemon.cli("export", "d", out / name).stderr
    assert ("is a folder of .npy files" in said, (out / name / "k.npy").exists()) == (warns, True)
