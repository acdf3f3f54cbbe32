"""One pipeline for the command and `cache.build`: sources, chunks, options, messages and the progress bar."""

import contextlib
import fcntl
import itertools
import json
import locale
import logging
import os
import pty
import random
import re
import signal
import struct
import subprocess
import sys
import termios
import threading
import time

import numpy as np
import pytest

import phonocache
from phonocache import CacheError, InvalidValueError
from support.programs import wait_until

VALUES = [
    *("plain", "née 你好 \u00a0", 'a "b" \\', "two\nlines", "\x7f\x85", "dir/a.wav", "", " ", "\u3000"),
    *("x" * 5000, "\ud800", 0, -7, 2**63, 0.1, 1e22, -0.0, float("nan"), True, None, [1, "a"]),
]


class Unusual(dict):
    """Is described in Python, as the extension takes only a dict itself."""


def shown(*values):
    return ascii(values)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda text: shown(text), {}),
        (lambda words: shown(words), {}),
        (lambda key, text, other=1: shown(key, text, other), {}),
        (lambda other=1: shown(other), {}),
        (lambda row: shown(row), {"files": ["path"]}),
        (lambda **columns: shown(columns), {"audio": "{path}"}),
        (lambda path: shown(open(path).read()), {"files": ["path"], "key": lambda row: f"#{row['id']}"}),  # noqa: SIM115
    ],
)
def test_a_plain_row_has_the_source_and_the_call_of_any_other(cache, scratch, function, options):
    draw, rows = random.Random(0), []
    for number in range(300):
        (path := scratch / f"é{number % 3}.wav").write_text(f"take {number % 3}")
        row = {"id": number, "text": draw.choice(VALUES), "other": draw.choice(VALUES), "path": str(path)}
        rows.append({name: row[name] for name in row if name != "other" or number % 5 != 4})
    options = {"skip_bad": True, "tag": "all", **options}
    plain = cache.build("plain", rows, function, **options)
    other = cache.build("other", map(Unusual, rows), function, **options)
    assert (dict(plain.dataset), plain.rejected) == (dict(other.dataset), other.rejected)
    assert plain.computed > 150
    assert cache.build("other", rows, function, **options).computed == 0


@pytest.mark.parametrize("parameters", ["row", "sample", "words", "key, speaker", "**columns", "row, text"])
def test_the_command_and_the_call_bind_alike(corpus, monkeypatch, parameters):
    lines = [{"id": f"k{i}", "text": f"text {i}", "speaker": [i, {"a": 0.5}]} for i in range(3)]
    corpus.write("m.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    module = "bound_" + re.sub(r"\W", "", parameters)
    corpus.write(f"{module}.py", f"def f({parameters}): return repr(({parameters.strip('*')},))")
    assert corpus.build("--python", f"{module}:f", manifest="m.jsonl")["computed"] == 3
    monkeypatch.chdir(corpus.root)
    monkeypatch.syspath_prepend(corpus.root)
    function = __import__(module).f
    assert corpus.cache.build("d", "m.jsonl", function).computed == 0
    fresh = corpus.cache.build("fresh", "m.jsonl", function).dataset
    assert dict(fresh) == dict(corpus.cache.dataset("d"))


def test_rows_before_a_stuck_one_are_stored_and_a_crash_costs_one_row(cache, scratch, tally):
    def size(text):
        tally.add(text)
        while text == "5000" and not (scratch / "go").exists():
            threading.Event().wait(0.01)
        return os._exit(1) if text == "7000" else len(text)

    def release():
        with contextlib.suppress(AssertionError):
            wait_until(lambda: any(each["records"] == 5000 for each in cache.status()["datasets"]))
            tally.add("stored")
        (scratch / "go").touch()

    (watcher := threading.Thread(target=release)).start()
    result = cache.build("d", [{"id": i, "text": str(i)} for i in range(9000)], size, skip_bad=True)
    watcher.join()
    assert (result.computed, list(result.rejected)) == (8999, ["7000"])
    assert sorted(tally.events) == sorted([*map(str, range(9000)), "stored"])


def test_the_command_rejects_a_row_whose_file_changes_under_it(corpus):
    corpus.manifest({"a": "one", "b": "two"})
    for key in "ab":
        corpus.write(f"{key}.wav", "take 1")
    corpus.write(
        "user.py",
        """
        import subprocess
        def read(audio):
            subprocess.run("echo take 2 > b.wav", shell=True)
            return open(audio).read()
        """,
    )
    done = corpus.build("--python", "user:read", "--audio", "{key}.wav", status=1)
    assert (done["stored"], "b: its file changed during the build" in done["stderr"]) == (1, True)


@pytest.mark.parametrize("batch_size", [None, 2])
def test_workers_whose_state_differs_fill_no_dataset_together(cache, batch_size):
    class Projected:
        def __init__(self):
            self.projection = np.random.default_rng().random(4)

        def __call__(self, n):
            return self.projection * np.array(n)[..., None]

    rows = [{"id": n, "n": n + 1} for n in range(8)]
    with pytest.raises(CacheError, match=r"the workers differ in .*projection.*seed what"):
        cache.build("d", rows, Projected, jobs=2, batch_size=batch_size)


def test_workers_may_differ_in_an_attribute_that_is_ignored(cache, scratch):
    class Timed:
        def __init__(self):
            self.began, self.factor = time.time(), 2

        def __call__(self, n):
            return n * self.factor if self.began else 0

    rows = [{"id": n, "n": n} for n in range(8)]
    assert [cache.build("d", rows, Timed, jobs=2, ignore=["self.began"]).computed for _ in "12"] == [8, 0]


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_model_that_the_first_call_draws_needs_a_seed(cache, batch_size):
    class Lazy:
        def __init__(self, seed):
            self.seed, self.projection = seed, None

        def __call__(self, n):
            if self.projection is None:
                self.projection = np.random.default_rng(self.seed).random(4) + 0 * np.random.random()
            return self.projection * np.array(n)[..., None]

    rows = [{"id": n, "n": n + 1} for n in range(8)]
    with pytest.raises(InvalidValueError, match="draws projection at random, and keeps it"):
        cache.build("d", rows, Lazy, {"seed": None}, batch_size=batch_size)
    built = cache.build("d", rows, Lazy, {"seed": 1}, batch_size=batch_size, jobs=2)
    assert built.dataset["7"].tolist() == Lazy(1)(8).tolist()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rows_key_and_length_are_asked_for_once(daemon, scratch, is_shared):
    cache = phonocache.connect(daemon.socket, remote=scratch / "remote" if is_shared else None)
    keys, lengths = itertools.count(), itertools.count()
    options = {"key": lambda _: next(keys), "length": lambda _: next(lengths), "batch_size": 1}
    built = cache.build(
        "d", [{"v": [i] if i % 2 else i} for i in range(70)], lambda v: np.ravel(v), **options
    )
    assert (dict(built.dataset), next(lengths)) == ({str(i): i for i in range(70)}, 70)


def test_ctrl_c_ends_a_build_that_waits_for_a_files_digest(cache, daemon, scratch):
    def rows():
        for n in range(6):
            if n == 3:
                daemon.process.send_signal(signal.SIGSTOP)
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                threading.Timer(0.6, daemon.process.send_signal, (signal.SIGCONT,)).start()
            (path := scratch / f"{n}.wav").write_text(str(n))
            yield {"id": n, "audio": str(path)}

    with pytest.raises(KeyboardInterrupt):
        cache.build("d", rows(), lambda audio: len(audio), files=["audio"])


def test_the_later_of_two_values_wins_though_their_batches_go_side_by_side(cache):
    dataset, large = cache.dataset("d", {}), np.zeros(3 << 20, np.uint8)
    dataset.put_many((f"k{i % 3 if i % 2 else i}", (i, large)) for i in range(24))
    assert [dataset[f"k{i}"][0] for i in (0, 1, 2, 22)] == [21, 19, 23, 22]


@pytest.fixture
def decimal_comma(scratch, monkeypatch):
    (scratch / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    subprocess.run(["localedef", "-c", "-i", scratch / "source", scratch / "comma"], capture_output=True)
    monkeypatch.setenv("LOCPATH", str(scratch))
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, "C")


def test_options_do_not_depend_on_the_locale(cache, decimal_comma):
    rows = [{"id": n, "n": n + 0.26} for n in range(4)]
    options = {"tolerance": 0.125, "length": "n", "max_tokens": 7.5, "row_timeout": 20.5}
    built = cache.build("d", rows, lambda n: [np.full(3, each) for each in n], **options)
    assert (built.computed, built.dataset.config["$tolerance"]) == (4, 0.125)
    (half := cache.memoize("half")(lambda n: n / 2)).precompute(range(4), jobs=2)
    assert len(half.dataset) == 4


def test_only_the_builders_own_words_are_put_into_pythons_terms(cache, caplog):
    def key(row):
        if row["id"] == "b":
            raise ValueError("no --key here")
        return row["id"]

    def run(text):
        logging.getLogger("phonocache").warning("see --jobs 2")
        if text == "hang":
            threading.Event().wait()
        raise ValueError('unknown " flag --length 3')

    rows = [{"id": "--tag a", "text": "x"}, {"id": "b", "text": "y"}, {"id": "c", "text": "hang"}]
    with pytest.raises(InvalidValueError, match=r'--tag a: ValueError: unknown " flag --length 3') as caught:
        cache.build("d", rows, run, key=key, row_timeout=0.3)
    assert "no --key here" in caught.value.rejected["row 2"]
    assert caught.value.rejected["c"].endswith("(row_timeout=)")
    assert "phonocache: see --jobs 2" in caplog.messages


BAR = """
import logging, sys, time, phonocache
cache = phonocache.connect(sys.argv[1])
def size(text):
    time.sleep(0.03)
    if text == "9":
        logging.getLogger("phonocache").warning("mind this")
    return len(text)
for turn in ("first", "again"):
    print(turn, file=sys.stderr)
    cache.build("d", ({"id": i, "text": str(i)} for i in range(12)), size, tag="all")
print("memoized", file=sys.stderr)
cache.memoize("m")(lambda n: n).precompute(range(1, 8), jobs=1)
"""


def test_the_bar_is_for_a_terminal_and_a_build_that_computes(start_daemon, scratch):
    (scratch / "bar.py").write_text(BAR)
    command = [sys.executable, scratch / "bar.py"]
    logged = subprocess.run([*command, start_daemon().socket], capture_output=True, text=True, check=True)
    assert logged.stderr == "first\nphonocache: mind this\nagain\nmemoized\n"
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with subprocess.Popen([*command, start_daemon().socket], stderr=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        text = b""
        with contextlib.suppress(OSError):
            while part := screen.read(4096):
                text += part
    lines = [line.rpartition("\r")[2] for line in text.decode().split("\r\n")]
    assert [re.sub(r": 100%.* (\d+/\d+) .*", r" \1", line) for line in lines] == (
        ["first", "phonocache: mind this", "d 12/12", "again", "memoized", "m 7/7", ""]
    )


def test_a_known_number_of_rows_is_the_bars_total():
    from phonocache._building.progress import count

    class Stream:
        def __len__(self):
            raise TypeError

    given = [{"a": {}}.values(), Stream(), "m.csv", phonocache.read_manifest("m.csv"), iter([])]
    assert list(map(count, given)) == [1, None, None, None, None]


def test_one_thread_loads_only_while_rows_are_quick(monkeypatch):
    from phonocache._building import loaders

    pool, parts = loaders.Loaders(4), []
    for limit in (1e3, 1e3, 1e3, 0, 1e3, 1e3):
        monkeypatch.setattr(loaders, "_QUICK_SECONDS", limit)
        loaded = [each.result() for each in pool.submit(str, list(range(400)))]
        assert [*itertools.chain(*loaded)] == list(map(str, range(400)))
        parts.append(len(loaded))
    assert parts == [4, 1, 1, 4, 4, 4]
