"""Other tools' files, read by `import`."""

import base64
import collections
import gzip
import json
import pickle
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from support import samples
from support.programs import ROOT

MATRIX = np.arange(12, dtype="f4").reshape(4, 3)
FIRST, SECOND = "AMI_ES2011a_H00_FEE041_0003427_0003714", "AMI_ES2011a_H00_FEE041_0003714_0003915"


@pytest.fixture
def load(daemon, cache, scratch, monkeypatch):
    """Write files, import one path into an empty dataset, and give its records. `load.said` is stderr."""
    monkeypatch.setenv("PHONOCACHE_PYTHON", sys.executable)

    def load(path, *words, files=(), **options):
        for name, contents in dict(files).items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        cache.dataset("d").clear()
        load.said = daemon.cli("import", "d", path, *words, **{"cwd": scratch, **options}).stderr
        return dict(cache.dataset("d"))

    return load


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, key, strict=True)


def as_lists(records):
    return {key: array.tolist() for key, array in records.items()}


def test_a_folder_of_npy_in_every_layout(load):
    files = {
        "f/a.npy": samples.npy(np.asfortranarray(MATRIX), version=(2, 0)),
        "f/sub/b.1.NPY": samples.npy(MATRIX.astype(">f4"), version=(3, 0)),
        "f/._a.npy": b"a resource fork",
        "f/README": b"no record",
    }
    for path in ("f", "f/", "./f//"):
        assert_same(load(path, files=files), {"a": MATRIX, "sub/b.1": MATRIX})
    assert_same(load("f/a.npy"), {"a": MATRIX})


def test_coquis_names_are_decoded(load):
    def name(key):
        return base64.urlsafe_b64encode(key.encode()).decode()

    ids = samples.npy([1, 2])
    files = {f"c/{name(key)}_phoneme.npy": ids for key in ("lj#wavs/a", "#語/ab", "lj#wavs/abc")} | {
        "c/LJ001-0001_phoneme.npy": ids
    }
    assert set(load("c", files=files)) == {"lj#wavs/a", "#語/ab", "lj#wavs/abc", "LJ001-0001"}
    assert "LJ001-0001_phoneme" in load("c", "--format", "plain")
    assert set(load("m", files={f"m/{name('d#a')}_{kind}.npy": ids for kind in ("pitch", "energy")})) == {
        "d#a_pitch",
        "d#a_energy",
    }


@pytest.mark.parametrize("kind", ["pitch", "energy"])
def test_coquis_statistics_are_left_out_and_are_no_fault(load, scratch, kind):
    statistics = samples.npy(np.array({"mean": Bomb(scratch / "ran")}), allow_pickle=True)
    files = {f"c/a_{kind}.npy": samples.npy([1.0]), f"c/{kind}_stats.npy": statistics}
    assert list(load("c", files=files)) == ["a"]
    assert (f"{kind}_stats.npy: left out" in load.said, (scratch / "ran").exists()) == (True, False)
    assert list(load("n", files={f"n/{kind}_stats.npy": samples.npy([1.0])})) == [f"{kind}_stats"]


def test_each_bad_file_is_named_with_its_cause_and_the_rest_is_stored(load, daemon, scratch):
    good = samples.npy(np.arange(102))
    causes = {
        "zero": (b"", "empty (0 bytes)"),
        "cut": (good[:128], "cut short: 128 of 944 bytes"),
        "headless": (good[:20], "cut short"),
        "objects": (samples.npy(np.array([{}]), allow_pickle=True), "pickled objects"),
        "pickle": (pickle.dumps([1]), "a pickle"),
        "empty": (samples.npy(np.zeros(0)), "empty array"),
        "nan": (samples.npy([np.nan]), "NaN"),
    }
    files = {"f/good.npy": good, **{f"f/{name}.npy": contents for name, (contents, _) in causes.items()}}
    assert list(load("f", files=files, status=1)) == ["good"]
    daemon.stop()
    checked = daemon.cli("import", "--check", "f", cwd=scratch, status=1)
    assert checked.stdout.startswith("1 good")
    for said in (load.said, checked.stderr):
        lines = dict(line.split(": ", 1) for line in said.splitlines())
        assert all(cause in lines[f"f/{name}.npy"] for name, (_, cause) in causes.items())


def test_a_second_import_writes_only_what_changed(load, daemon, scratch):
    load("f", files={f"f/{i}.npy": samples.npy([i]) for i in range(1500)})
    (scratch / "f/7.npy").write_bytes(samples.npy([-1]))
    (scratch / "f/new.npy").write_bytes(samples.npy([-2]))
    summary = json.loads(daemon.cli("import", "d", scratch / "f", "--json").stdout)
    assert (summary["stored"], summary["unchanged"], daemon.cli("get", "d", "7").stdout) == (2, 1499, "-1\n")
    assert daemon.dataset("d")["precious"]


def test_a_config_names_the_variant(load, cache):
    load("a.npy", "--config", "c.json", files={"a.npy": samples.npy([1]), "c.json": '{"hop": 256}'})
    assert list(cache.dataset("d", {"hop": 256})) == ["a"]


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_npz_and_pt_files_are_read_without_running_anything(load, scratch):
    folder = scratch / "f"
    folder.mkdir()
    np.savez_compressed(folder / "z.npz", mel=MATRIX)
    np.savez(folder / "objects.npz", bomb=np.array([Bomb(scratch / "ran")]))
    torch.save(collections.OrderedDict(ids=torch.arange(3), words=["a"]), folder / "t.pt")
    torch.save(torch.ones(2), folder / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(Bomb(scratch / "ran"), folder / "bomb.pt")
    whole = (folder / "t.pt").read_bytes()
    flipped = whole.replace(torch.arange(3).numpy().tobytes(), torch.ones(3).long().numpy().tobytes())
    found = load("f", files={"f/cut.pt": whole[:300], "f/zero.pt": b"", "f/flipped.pt": flipped}, status=1)
    assert sorted(found) == ["old", "t", "z"]
    assert_same(found["z"], {"mel": MATRIX})
    assert (found["t"]["ids"].equal(torch.arange(3)), found["t"]["words"]) == (True, ["a"])
    for said in (
        "bomb.pt: it holds pickled",
        "objects.npz: it holds pickled",
        "cut.pt: cut short",
        "zero.pt: it is empty",
        "flipped.pt: it is damaged",
    ):
        assert said in load.said
    assert not (scratch / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_scp_with_ranges_and_npy_files(load, encoding, newline):
    lines = [
        "all x.ark:2",
        "",
        "rows\tx.ark:2[1:2] ",
        "both x.ark:2[2:5,1:1]",
        "cols x.ark:2[:,0:1]",
        "n my dir/n.npy[0:0]",
        "all x.ark:2",
    ]
    files = {
        "l/list": newline.join(lines).encode(encoding),
        "r/x.ark": b"k " + samples.kaldi_matrix(MATRIX),
        "r/my dir/n.npy": samples.npy(MATRIX),
    }
    expected = {
        "all": MATRIX,
        "rows": MATRIX[1:3],
        "both": MATRIX[2:, 1:2],
        "cols": MATRIX[:, :2],
        "n": MATRIX[:1],
    }
    assert_same(load("l/list", "--root", "r", files=files), expected)


def test_an_scp_runs_no_command_and_names_each_bad_line(load, scratch):
    causes = {
        "touch ran |": "never run",
        "gone.ark:2": "--root",
        "x.ark:999": "cut short",
        "x.ark:2[9:9]": "range",
        "p.ark:2": "pickle",
        "x.ark:3": "no matrix",
    }
    lines = [f"k{i} {reference}" for i, reference in enumerate(causes)] + [
        "good x.ark:2",
        "good x.ark:2[0:0]",
    ]
    files = {
        "l.scp": "\n".join(lines),
        "x.ark": b"k " + samples.kaldi_matrix(MATRIX),
        "p.ark": b"k PKL" + pickle.dumps(Bomb(scratch / "ran")),
    }
    assert_same(load("l.scp", files=files, status=1), {"good": MATRIX})
    assert all(
        cause in line
        for cause, line in zip([*causes.values(), "another value"], load.said.splitlines()[:-1], strict=True)
    )
    assert not (scratch / "ran").exists()


def test_an_ark_that_is_cut_keeps_its_whole_entries(load):
    ark = b"a " + samples.kaldi_matrix(MATRIX) + b"b " + samples.kaldi_matrix(MATRIX)[:-8]
    assert_same(
        load("-", "--format", "ark", input=ark.decode("utf-8", "surrogateescape"), status=1), {"a": MATRIX}
    )
    assert '"b": cut short: 40 of 48 bytes' in load.said


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_text_ark(load, newline):
    found = load("t", files={"t": "m  [; 1 2 ; 3 4 ];v [ 1e-3 -2 ];i 7 8 ;row [; 5 ];".replace(";", newline)})
    assert_same(
        found,
        {
            "m": np.float32([[1, 2], [3, 4]]),
            "v": np.float32([1e-3, -2]),
            "row": np.float32([[5]]),
            "i": np.int32([7, 8]),
        },
    )


def test_labels_need_as_many_lines_as_their_list(load):
    files = {
        "train.ltr": "A | Z\nB\n",
        "dict.ltr.txt": "| 9\nA 5\nB 1\n",
        "train.tsv": "/root\na b.flac\t9\nc.flac\t9\n",
    }
    assert as_lists(load("train.ltr", files=files)) == {"a b.flac": [5, 4, 3], "c.flac": [6]}
    assert "1 symbols are not in the dictionary" in load.said
    assert load("train.ltr", files={"train.ltr": "A\n"}, status=1) == {}
    assert "do not line up" in load.said


def test_a_cut_bin_loses_only_its_last_entries(load):
    index, data = samples.fairseq_index([[1, 2], [3], [4, 5]])
    assert as_lists(load("x.idx", files={"x.idx": index, "x.bin": data[:-1]}, status=1)) == {
        "0": [1, 2],
        "1": [3],
    }


def test_a_long_data_json_is_streamed_and_checked(load):
    def utterance(length):
        return {
            "input": [],
            "output": [{"name": "target1", "text": "語" * 50, "tokenid": "3 4", "shape": [length, 9]}],
        }

    text = json.dumps(
        {"about": [1], "utts": {str(i): utterance(2 + (i == 5)) for i in range(3000)}}, ensure_ascii=False
    )
    found = load("data.json", files={"data.json": text}, status=1)
    assert (len(found), found["2999"]["target1"].tolist(), '"5": "target1": its axis 0' in load.said) == (
        2999,
        [3, 4],
        True,
    )
    assert 1000 < len(load("data.json", files={"data.json": text[: len(text) // 2]}, status=1)) < 2000
    assert "cut short" in load.said


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"some words\n", "--format"),
        (gzip.compress(b"a [ 1 2 ]\n", mtime=0), "compressed"),
        (b"\x28\xb5\x2f\xfd\0", "compressed"),
        (bytes(range(256)), "not recognised"),
    ],
)
def test_a_file_of_no_known_format(load, contents, cause):
    assert load("x", files={"x": contents}, status=1) == {}
    assert (cause in load.said, "manifest" in load.said) == (True, False)


@pytest.mark.parametrize("suffix", ["ark", "scp"])
@pytest.mark.parametrize("name", ["fm", "dm", "cm", "cm2", "cm3", "int32", "cm_empty_first"])
def test_kaldis_own_archives(load, data, name, suffix):
    folder = data / "kaldi/generated"
    found = load(folder / f"{name}.{suffix}", "--allow-empty")
    if name == "cm_empty_first":
        assert_same(found, {"empty": np.zeros((0, 0), "f4"), "next": np.float32([[1, 2], [3, 4]])})
    else:
        assert_same(
            found, samples.read_ark((folder / f"{name}{'.decoded' * ('cm' in name)}.ark").read_bytes())
        )


def test_kaldi_ios_archives(load, data):
    root = data / "kaldi/kaldi_io"
    folder = root / "tests/data"
    binary = {
        name: samples.read_ark((folder / f"{name}.ark").read_bytes()) for name in ("ali", "conf", "feats")
    }
    for name, expected in binary.items():
        assert_same(load(folder / f"{name}.ark"), expected)
        text = load(folder / f"{name}_ascii.ark")
        assert len(text) >= 2
        for key, array in text.items():
            np.testing.assert_allclose(array, expected[key], rtol=1e-6, strict=True)
    assert_same(load(folder / "conf.scp", cwd=root), binary["conf"])
    for key, array in load(folder / "feats_compressed.ark").items():
        np.testing.assert_allclose(array, binary["feats"][key], atol=1)
    # Two lines of this list ask for a column past the last, which Kaldi refuses too.
    sliced = load(folder / "feats_ascii.scp", "--root", root, status=1)
    assert [sliced[f"{SECOND}_slice{i}"].tolist() for i in (1, 2)] == [
        sliced[SECOND].tolist(),
        sliced[SECOND][:6].tolist(),
    ]
    assert (len(sliced), load.said.count("does not fit")) == (4, 2)


def test_espnets_files(load, data):
    features = samples.read_ark((data / "kaldi/generated/fm.ark").read_bytes())
    ids = {FIRST: np.int64([3, 4, 5, 2, 3, 4, 5]), SECOND: np.int64([4, 5, 2, 4, 5])}
    assert_same(load(data / "espnet2/feats.scp"), features)
    assert_same(load(data / "espnet2/token_int"), ids)
    assert as_lists(load(data / "espnet2/speech_shape")) == {FIRST: [285, 13], SECOND: [199, 13]}
    for key, record in load(data / "espnet1/data.json").items():
        assert_same(record, {"input1": features[key], "target1": ids.pop(key)})
    assert not ids


def test_fairseqs_files(load, data):
    folder, labels = data / "fairseq/generated", data / "fairseq/sample.base.L9.km500.km"
    expected = {str(i): row for i, row in enumerate(json.loads((folder / "expected.json").read_text()))}
    for name in ("legacy.idx", "mmap_u16.idx", "mmap_u32.bin"):
        assert as_lists(load(folder / name, "--allow-empty")) == expected
    clusters = list(map(int, labels.read_text().split()))
    assert as_lists(load(labels)) == {"0": clusters}
    found = load(labels, "--tsv", folder / "sample.tsv", "--dict", folder / "dict.km.txt")
    assert as_lists(found) == {"6313-76958-0021.flac": [cluster + 4 for cluster in clusters]}


def test_numpys_and_safetensors_files(load, data):
    found = load(data / "npy", status=1)
    assert_same(
        found,
        {
            str(path.relative_to(data / "npy"))[:-4]: np.load(path)
            for path in data.glob("npy/speechbrain/**/*.npy")
        },
    )
    assert load.said.count("pickled objects") == 6
    found = load(data / "safetensors/mixed.safetensors", "--allow-empty")
    expected = safetensors.torch.load_file(data / "safetensors/mixed.safetensors")
    assert {key: (str(array.dtype), array.shape, array.tolist()) for key, array in found.items()} == {
        key: (str(tensor.dtype).removeprefix("torch."), tensor.shape, tensor.tolist())
        for key, tensor in expected.items()
    }


@pytest.mark.parametrize("name", ["npy", "idx", "labels", "safetensors"])
def test_a_format_that_needs_a_file_says_so_of_a_pipe(load, name):
    load("-", "--format", name, input="1 2\n", status=1)
    assert "from a pipe" in load.said


def test_a_check_does_not_pass_over_a_mistyped_path_in_silence(daemon, scratch):
    (scratch / "a.npy").write_bytes(samples.npy([1]))
    assert 'no file "tpyo"' in daemon.cli("import", "--check", "tpyo", "a.npy", cwd=scratch).stderr


def test_a_hubert_shard_is_split_by_its_lengths(load):
    folder = ROOT / "tests/inputs/layouts/hubert"
    frames = np.split(np.load(folder / "train_0_1.npy"), [3, 8])
    expected = dict(zip(["f1.flac", "f2.flac", "f3.flac"], frames, strict=True))
    assert_same(load(folder / "train_0_1.npy", "--tsv", folder / "train.tsv"), expected)
    assert_same(load(folder), expected)


def test_hubert_shards_share_their_list_as_fairseq_deals_it(load):
    files = {"list.tsv": "/root\n" + "".join(f"{i}.wav\t9\n" for i in range(10))}
    for rank in range(4):
        share = range(round(10 / 4 * rank), round(10 / 4 * (rank + 1)))
        files[f"f/train_{rank}_4.npy"] = samples.npy(np.concatenate([MATRIX[: i % 3 + 1] + i for i in share]))
        files[f"f/train_{rank}_4.len"] = "".join(f"{i % 3 + 1}\r\n" for i in share)
    expected = {f"{i}.wav": MATRIX[: i % 3 + 1] + i for i in range(10)}
    assert_same(load("f", "--tsv", "list.tsv", files=files), expected)
    assert sorted(load("f/train_0_4.npy")) == ["train_0_4/0", "train_0_4/1"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"t_0_1.len": "1\n2\n"}, "4 frames, but those in its .len add up to 3"),
        ({"t_0_1.len": "4\n"}, "gives this shard 2 files, but its .len has 1"),
        ({"t_0_1.len": "1\nthree\n"}, "line 2 is not a number"),
        ({}, "t_0_1.len"),
    ],
)
def test_a_hubert_shard_that_does_not_line_up_is_refused(load, files, cause):
    files = {"t_0_1.npy": samples.npy(MATRIX), "t.tsv": "/root\na\t1\nb\t1\n", **files}
    assert (load("t_0_1.npy", "--tsv", "t.tsv", files=files, status=1), cause in load.said) == ({}, True)
