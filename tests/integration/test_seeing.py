"""`status`, `show`, and the habits of the command line."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest

from support import wire
from support.programs import PROGRAMS, run
from support.relay import Relay


def on_a_terminal(daemon, *words, **variables):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen(
        [PROGRAMS / "phonocache", "--socket", daemon.socket, *words], stdout=theirs, env=environment
    ):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 65536):
                output += more
    os.close(ours)
    return output.decode()


def test_status_has_the_hit_rate_and_says_how_variants_differ(daemon, cache):
    for hop in (256, 512):
        dataset = cache.dataset("d", {"audio": {"hop": hop}})
        dataset["k"] = 1
    dataset.get_many(["k", "k", "k", "missing"])
    cache.status()
    *_, heading, _, row, note = daemon.cli("status").stdout.splitlines()
    assert row[: heading.index("HIT RATE") + len("HIT RATE")].split()[-2:] == ["3", "75%"]
    assert re.fullmatch(r"  differs from @\w+ in audio.hop: 512 vs 256", note)


def test_status_and_help_fit_the_terminal(daemon, cache):
    cache.dataset("ljspeech/phonemes")["k"] = cache.dataset("other")["k"] = 1
    narrow, wide = (
        on_a_terminal(daemon, "status", COLUMNS=n, NO_COLOR="1").splitlines()[2:] for n in ("80", "120")
    )
    assert max(map(len, narrow)) <= 80 < max(map(len, wide))
    assert all(
        heading in narrow[0] for heading in ("VARIANT", "RECORDS", "SIZE", "HITS", "BUILD", "LAST USE")
    )
    assert max(map(len, on_a_terminal(daemon, "help", "build", COLUMNS="80").splitlines())) <= 80
    assert [
        each["name"] for each in json.loads(daemon.cli("status", "other", "--json").stdout)["datasets"]
    ] == ["other"]


def test_metrics_give_back_odd_names_and_keep_them_apart(daemon, cache):
    exact = ['a"b', "a\nb", "a\\nb", "a\\", "a\\\\", "a\\x1bb", "語"]
    spelled = {"a\x1bb": "a\\x1bb", "a\x9b\\": "a\\u009b\\", "a\u202e\n\r": "a\\u202e\n\\x0d"}
    for name in [*exact, *spelled]:
        cache.dataset(name)["k"] = 1
    text = daemon.cli("status", "--prometheus").stdout
    assert text.replace("\n", "").isprintable()
    assert "# TYPE phonocache_hits_total counter\n" in text
    # The format's three escapes mean what they do in JSON.
    value = r'"(?:[^"\\\n]|\\[\\"n])*"'
    series = re.findall(rf'phonocache_records{{dataset=({value})(?:,dataset_hex="(\w+)")?,fingerprint', text)
    assert sorted((json.loads(name), bytes.fromhex(digits).decode()) for name, digits in series) == sorted(
        [(name, "") for name in exact] + [(shown, name) for name, shown in spelled.items()]
    )


def test_metrics_of_the_disk_are_those_of_the_status(daemon):
    with Relay(daemon, lambda status: status.update(min_free=1, disk_free=2, evicted=3)) as relay:
        lines = relay.cli("status", "--prometheus").stdout.splitlines()
        assert {
            "phonocache_min_free_bytes 1",
            "phonocache_disk_free_bytes 2",
            "phonocache_evicted_datasets_total 3",
            "# TYPE phonocache_evicted_datasets_total counter",
        } <= set(lines)


def test_watch_shows_who_computes_and_ends_in_silence_with_its_reader(daemon):
    variant = wire.Variant("d")
    words = [PROGRAMS / "phonocache", "--socket", daemon.socket, "status", "--watch"]
    with wire.Connection(daemon.socket) as client:
        client.call(wire.ACQUIRE, keys=["a", "b"], config=variant.config, **variant.address)
        with subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, restore_signals=False
        ) as watch:
            row = next(line.split() for line in watch.stdout if line.split()[:1] == [str(os.getpid())])
            watch.stdout.close()
            assert (row[-2:], watch.stderr.read(), watch.wait()) == (["1", "2"], "", -signal.SIGPIPE)


def test_show_finds_the_axis_of_time_and_the_extremes(daemon, cache):
    cache.dataset("d").put_many(
        (f"k{i}", {"speaker": 1, "mel": np.ones((80, 5 + i % 300), "u1")}) for i in range(301)
    )
    found = json.loads(daemon.cli("show", "d", "--json").stdout)
    assert (found["field"], found["axis"], found["lengths"][:2]) == ("mel", 1, [[5, 2], [6, 1]])
    text = daemon.cli("show", "d").stdout
    assert "shortest: k0 (5), k300 (5), k1 (6)\nlongest:  k299 (304), k298 (303), k297 (302)" in text
    assert sum(int(line.split()[-1]) for line in text.splitlines() if " to " in line) == 301


@pytest.mark.parametrize("symbols", [["_", " ", "ə", "\x1b"], {"_": [0], " ": [1], "ə": 2, "\x1b": [3]}])
def test_show_spells_tokens(daemon, cache, symbols):
    cache.dataset("d", {"symbols": symbols})["k"] = np.array([2, 1, 3, 10])
    assert daemon.cli("show", "d", "k").stdout == "k: int64, 4\nə ␣ \\x1b  ?\n2 1    3 10\n"


def test_show_draws_f0_with_its_gaps(daemon, cache):
    cache.dataset("d", allow_nonfinite=True)["k"] = np.array([100, 100, 0, np.nan, 200, 200])
    lines = daemon.cli("show", "d", "k").stdout.splitlines()
    assert (lines[1], lines[8]) == ("     200 ┤  ⠉", "     100 ┤⣀  ")


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_show_draws_a_spectrogram_with_its_low_bands_below(daemon, cache, turn):
    mel = np.zeros((80, 30), "f4")
    mel[:4, :10] = 1
    cache.dataset("d")["k"] = turn(mel)[None]
    rows = [line[10:] for line in daemon.cli("show", "d", "k").stdout.splitlines()[1:21]]
    assert rows == [" " * 30] * 19 + ["█" * 10 + " " * 20]
    assert "\x1b[38;5;" in on_a_terminal(daemon, "show", "d", "k")
    assert "\x1b" not in on_a_terminal(daemon, "show", "d", "k", NO_COLOR="1") + on_a_terminal(
        daemon, "status", TERM="dumb"
    )


ODD = [
    np.zeros((0, 3)),
    np.full(5, np.nan),
    np.full((2, 2), np.inf),
    np.array([-1e308, 1e308]),
    np.ones((2, 2, 2)),
    np.float32(1),
    np.ones(1),
    1j,
    "x",
    [],
    {},
    {"a": [[1], None]},
]


def test_show_takes_any_value(daemon, cache):
    cache.dataset("d", allow_empty=True, allow_nonfinite=True).put_many(
        (str(i), value) for i, value in enumerate(ODD)
    )
    assert f"{len(ODD)} records" in daemon.cli("show", "d").stdout
    for key in range(len(ODD)):
        assert daemon.cli("show", "d", key).stdout.startswith(str(key))


def test_data_is_printed_as_json(daemon, cache):
    cache.dataset("d", allow_nonfinite=True)['a"\n'] = {1: np.array([[np.nan, 2]]), "c": 1j}
    assert [
        json.loads(daemon.cli(*words, "--json").stdout)
        for words in (["ls"], ["ls", "d"], ["get", "d", 'a"\n'])
    ] == [["d"], ['a"\n'], {"1": [[None, 2]], "c": [0, 1]}]
    assert json.loads(daemon.cli("--json", "verify").stdout)["checked"] == 1


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("stauts", "status"),
        ("list", "ls"),
        ("status --jsno", "--json"),
        ("get lj/tokesn k", '"lj/tokens"'),
        ("status lj/token", '"lj/tokens"'),
        ("flush tokens", '"lj/tokens"'),
        ("verify LJ/tokens", '"lj/tokens"'),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(daemon, cache, words, meant):
    cache.dataset("lj/tokens")["k"] = 1
    assert f"did you mean {meant}?" in daemon.cli(*words.split(), status=None).stderr


def test_without_a_daemon_it_says_where_it_looked_and_what_to_type(scratch):
    said = run("phonocache", "--socket", scratch / "none", "status", status=3).stderr
    assert (
        f'cannot connect to "{scratch}/none": No such file or directory; no daemon runs there: start one with `'
        in said
    )


def test_a_directory_given_as_the_socket_is_named_as_one(daemon):
    assert (
        "is a directory; give it to --dir"
        in run("phonocache", "--socket", daemon.directory, "ls", status=3).stderr
    )
