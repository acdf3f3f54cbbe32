"""The commands that look at single records and whole datasets."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest

from support.programs import PROGRAMS, flip_bit, has_exited, run

GRID = np.arange(24).reshape(2, 3, 4)


def npy(array, **options):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.asanyarray(array), **options)
    return out.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_put_and_get_keep_every_kind_of_npy(daemon, scratch, version):
    arrays = [GRID.astype(code) for code in ["?", "i1", ">i2", "u8", "f2", ">f4", ">c8", "c16"]]
    arrays += [np.asfortranarray(GRID), np.asfortranarray(GRID.astype(">f8")), np.array(2.5)]
    for array in arrays:
        (scratch / "in.npy").write_bytes(npy(array, version=version))
        daemon.cli("put", "d", "k", scratch / "in.npy")
        daemon.cli("get", "d", "k", "-o", scratch / "out.npy")
        back = np.load(scratch / "out.npy")
        assert (back.dtype, back.shape) == (array.dtype.newbyteorder("="), array.shape)
        assert (back == array).all()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (npy(np.arange(102))[:128], "cut short: 128 of 944 bytes"),
        (npy(GRID)[:40], "cut short"),
        (npy({"mean": 1.0}), "pickled"),
        (npy(["a"]), "dtype"),
        (npy(np.zeros(2, "i4,f4")), "structured"),
        (npy(GRID) * 2, "more bytes follow"),
        (npy(GRID).replace(b"(2,", b"(x,"), "header is damaged"),
        (b"PK\x03\x04", "zip"),
        (b"1 2 3\n", "not a .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_put_names_the_true_cause_and_stores_nothing(daemon, scratch, contents, cause):
    (scratch / "bad.npy").write_bytes(contents)
    message = daemon.cli("put", "d", "k", scratch / "bad.npy", status=1).stderr
    assert cause in message
    assert "bad.npy" in message
    assert daemon.cli("ls").stdout == ""


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        (np.array([5, -6], "i4"), "5 -6\n"),
        ([5, 6], "5 6\n"),
        (np.array([[0.1, 2], [3, 4]], "f4"), "0.1 2\n3 4\n"),
        (
            {"ids": np.eye(2, dtype="u1"), "t": ("\x1b", None)},
            '{"ids": [[1, 0], [0, 1]], "t": ["\\u001b", null]}\n',
        ),
    ],
)
def test_get_prints_values(daemon, cache, value, printed):
    cache.dataset("d")["k"] = value
    assert daemon.cli("get", "d", "k").stdout == printed


def test_get_says_what_is_missing_or_corrupt(daemon, cache):
    cache.dataset("d")["k"] = np.frombuffer(b"some payload" * 400, "u1")
    assert "no such record" in daemon.cli("get", "d", "x", status=1).stderr
    assert "unknown" in daemon.cli("get", "e", "k", status=1).stderr
    flip_bit(daemon.data_file(), b"some payload")
    done = daemon.cli("get", "d", "k", status=1)
    assert (done.stdout, "checksum" in done.stderr) == ("", True)


def test_ls_and_flush_tell_variants_apart(daemon, cache):
    first, second = (cache.dataset("d", {"hop": hop}) for hop in (256, 512))
    first.put_many({"b": 1, "a": 2, "evil\x1b[2J\n": 3})
    second["c"] = cache.dataset("e")["k"] = 4
    names = [f"d@{first.fingerprint[:8]}", f"d@{second.fingerprint[:8]}", "e"]
    assert daemon.cli("ls").stdout.split() == names
    assert "hop: 256 vs 512" in daemon.cli("ls", "d", status=1).stderr
    assert daemon.cli("ls", names[0]).stdout == "a\nb\nevil\\x1b[2J\\n\n"
    daemon.cli("flush", names[0], "a", "b")
    assert len(first) == 1
    daemon.cli("flush", names[0])
    assert daemon.cli("ls", "d").stdout == "c\n"
    assert "unknown" in daemon.cli("flush", "x", status=1).stderr
    daemon.cli("flush", "--all")
    assert list((daemon.directory / "phonocache.data").iterdir()) == []


def test_status_for_programs_and_people(daemon, cache):
    dataset = cache.dataset("d", {"gain": 0.1})
    dataset["k"] = GRID
    status = daemon.status()
    assert (status["pid"], status["socket"]) == (daemon.process.pid, str(daemon.socket))
    assert run("phonocache", "--version").stdout.split()[1] == status["version"]
    (entry,) = status["datasets"]
    assert (entry["fingerprint"], entry["config"], entry["records"]) == (
        dataset.fingerprint,
        {"gain": 0.1},
        1,
    )
    assert entry["bytes"] >= GRID.nbytes
    assert f"d@{dataset.fingerprint[:8]}" in daemon.cli("status").stdout


@pytest.mark.parametrize(
    "words", [[], ["sttaus"], ["get", "d"], ["ls", "--nope"], ["flush"], ["get", "d", "k", "-o"]]
)
def test_mistakes_in_usage_exit_2(daemon, words):
    assert daemon.cli(*words, status=2).stderr.startswith("phonocache: ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["phonocache", "status", "--prom"], "did you mean --prometheus?"),
        (["phonocache", "ls", "--time=3"], "did you mean --timeout?"),
        (["phonocache", "ls", "-json"], "did you mean --json?"),
        (["phonocache", "ls", "--json=1"], "--json takes no value"),
        (["phonocache-espeak", "--voi", "de"], "did you mean --voice?"),
        (["phonocached", "--idle", "1"], "did you mean --idle-exit?"),
    ],
)
def test_an_option_is_taken_only_by_its_whole_name(words, message):
    assert message in run(*words, status=2).stderr


def test_every_patch_that_run_accepts_has_its_module(daemon):
    refusal = daemon.cli("run", "--patch", "none", "--", "true", status=2).stderr
    script = "import sitecustomize; print(*sitecustomize.MODULES)"
    *names, last = daemon.cli("run", "--patch", "coqui", "--", sys.executable, "-c", script).stdout.split()
    assert f"takes {', '.join(names)} or {last}, not" in refusal
    daemon.cli("run", *(f"--patch={name}" for name in [*names, last]), "--", "true")


def test_no_daemon_exits_3_and_names_the_socket(scratch):
    for command in (["status"], ["ls", "d"], ["flush", "d"], ["stop"]):
        assert "gone.sock" in run("phonocache", *command, "--socket", scratch / "gone.sock", status=3).stderr


def test_dir_starts_a_daemon_and_stop_waits_for_it(private_directory):
    pid = json.loads(run("phonocache", "status", "--json", "--dir", private_directory).stdout)["pid"]
    assert not has_exited(pid)
    run("phonocache", "--dir", private_directory, "stop")
    assert has_exited(pid)


def test_a_closed_pipe_is_no_reason_to_complain(daemon, cache):
    cache.dataset("d").put_many((f"{i:0200}", i) for i in range(2000))
    words = [PROGRAMS / "phonocache", "--socket", daemon.socket, "ls", "d"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0" * 200 + b"\n"
        process.stdout.close()
        assert process.stderr.read() == b""
