"""Ctrl-C, which a terminal sends to the command and all its workers."""

import os
import select
import signal
import socket
import subprocess
import sys
import time

import pytest

from support import samples
from support.building import EXEC, PRODUCER, PYTHON
from support.programs import has_exited, wait_until

ROWS = {f"k{i}": f"row {i}" for i in range(100)}


def interrupt(corpus, words, ready, *, handler=signal.SIG_DFL, then=lambda: None):
    """Give the exit status and stderr, which ends only once the last worker has."""
    with corpus.start(
        *words,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, handler),
    ) as process:
        wait_until(ready)
        os.killpg(process.pid, signal.SIGINT)
        then()
        said = process.communicate(timeout=60)[1]
    assert "Traceback" not in said
    return process.returncode, said


def interrupt_at_row_50(corpus, *words):
    corpus.write("stop at row 50", "")
    status, said = interrupt(corpus, words, lambda: corpus.has_called("row 50"))
    assert (status, said.count("resumes"), "k50" in said) == (-signal.SIGINT, 1, False), said
    (corpus.root / "stop at row 50").unlink()
    corpus.calls()
    return said


@pytest.mark.parametrize(("producer", "kept"), [(PYTHON, 50), (EXEC, 32)], ids=["python", "exec"])
def test_a_build_keeps_every_answer_and_says_that_it_resumes(corpus, producer, kept):
    corpus.manifest(ROWS)
    interrupt_at_row_50(corpus, "build", "d", "m.csv", *producer)
    assert not corpus.daemon.dataset("d")["build"]["complete"]
    assert (corpus.build(*producer)["unchanged"], corpus.texts()) == (kept, ROWS)


@pytest.mark.parametrize("words", [[], ["--restart"]])
def test_a_rebuild_keeps_its_draft_and_the_old_records(corpus, words):
    corpus.manifest(ROWS)
    corpus.build(*PYTHON)
    corpus.calls()
    assert ("without --restart" in interrupt_at_row_50(corpus, "rebuild", "d", *words)) == bool(words)
    assert corpus.texts() == ROWS
    corpus.cli("rebuild", "d")
    assert len(corpus.calls()) == 50


def test_a_producer_that_handles_the_signal_as_python_does_prints_no_traceback(corpus):
    corpus.manifest(ROWS)
    corpus.write(
        "producer.py",
        "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n" + PRODUCER,
    )
    interrupt_at_row_50(corpus, "build", "d", "m.csv", *PYTHON)


def test_a_worker_that_is_still_starting_prints_no_traceback(corpus):
    corpus.manifest(ROWS)
    corpus.write("stop at row 50", "")
    corpus.write(
        "sitecustomize.py",
        """\
        import os, signal, time
        if os.path.exists("first"):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.mkdir("second")
            time.sleep(60)
        os.mkdir("first")
        """,
    )
    corpus.environment["PYTHONPATH"] = os.pathsep.join([str(corpus.root), *sys.path])
    words = ["build", "d", "m.csv", *PYTHON, "-j", "2"]
    status, said = interrupt(corpus, words, (corpus.root / "second").exists)
    assert (status, "resumes" in said) == (-signal.SIGINT, True)


def test_a_background_build_goes_on(corpus):
    corpus.manifest(ROWS)
    corpus.write("stop at row 50", "")
    status, said = interrupt(
        corpus,
        ["build", "d", "m.csv", *PYTHON],
        lambda: corpus.has_called("row 50"),
        handler=signal.SIG_IGN,
        then=(corpus.root / "stop at row 50").unlink,
    )
    assert (status, corpus.texts()) == (0, ROWS), said


def test_a_second_one_ends_a_build_whose_daemon_is_frozen(corpus):
    corpus.manifest(ROWS)
    corpus.write("stop at row 5", "")
    words = ["build", "d", "m.csv", *PYTHON, "--timeout", "1000", "-j", "1"]
    with corpus.start(*words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until(lambda: corpus.has_called("row 5"))
        corpus.daemon.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: os.kill(process.pid, signal.SIGINT) or has_exited(process.pid))
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["import", "d", "a.npy", "pipe.ark"], "resumes the import"),
        (["build", "d", "pipe.ark", *EXEC], "resumes the build"),
        (["build", "d", "pipe.ark", *EXEC, "--check"], ""),
    ],
)
def test_a_command_that_waits_for_its_input_ends_at_once(corpus, words, advice):
    (corpus.root / "a.npy").write_bytes(samples.npy([1]))
    os.mkfifo(pipe := corpus.root / "pipe.ark")
    ends = []
    status, said = interrupt(corpus, words, lambda: ends.append(pipe.open("w")) or True)
    ends[0].close()
    assert (status, advice in said, "interrupted" in said) == (-signal.SIGINT, True, bool(advice))


def test_an_import_of_packs_promises_no_kept_records(corpus):
    corpus.manifest(ROWS)
    corpus.build(*EXEC, "--shard", "0/1")
    with socket.create_server(str(corpus.root / "mute"), family=socket.AF_UNIX) as mute:
        words = ["import", "e", "d.0-of-1.pack", "--socket", "mute"]
        status, said = interrupt(corpus, words, lambda: select.select([mute], [], [], 0)[0])
    assert (status, "packs again" in said, "kept" in said) == (-signal.SIGINT, True, False)


def test_a_daemon_that_restarts_costs_a_python_build_no_row(corpus):
    corpus.manifest(rows := {f"k{number}": f"text {number}" for number in range(20)})
    corpus.write("stop at text 5", "")
    with corpus.start("build", "d", "m.csv", *PYTHON, "-j", "1") as build:
        wait_until(lambda: corpus.has_called("text 5"))
        corpus.daemon.stop()
        (corpus.root / "stop at text 5").unlink()
        time.sleep(0.5)  # for the worker to find the daemon gone
        corpus.daemon.start()
        assert build.wait() == 0
    assert corpus.texts() == rows
