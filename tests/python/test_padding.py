"""No value that padding has changed is kept, and rounding is not taken for padding."""

import signal
import subprocess

import numpy as np
import pytest
import torch

from phonocache import InvalidValueError
from support.team import Node

# Longest first, so that the first batches need little padding or none.
LENGTHS = [4000] * 8 + [3999, 3999, 3998, 3998] + [3000] * 4 + [2000, 900, 800, 500] + [300] * 4
ROWS = [{"id": f"k{i}", "n": n} for i, n in enumerate(LENGTHS)]


def samples(key, n):
    return {"wave": 1 + np.sin(np.arange(n, dtype=np.float32) + int(key[1:]))}


def centred(wave):
    longest = max(map(len, wave))
    return [each - each.sum() / np.float32(longest) for each in wave]


def is_right(dataset, function=centred, rows=ROWS):
    return all(
        np.array_equal(dataset[row["id"]], function([samples(row["id"], row["n"])["wave"]])[0])
        for row in rows
    )


@pytest.fixture
def build(cache):
    def build(function, rows=ROWS, cache=cache, **options):
        options = {"load": samples, "batch_size": 4, "length": "n", "progress": False, **options}
        return cache.build("d", rows, function, **options)

    return build


@pytest.fixture
def sizes(tally):
    """Wraps a function. Then gives the sizes of its batches since the last look."""

    def sizes(function=None):
        if function is None:
            found = list(map(int, tally.events))
            tally.path.write_text("")
            return found
        return lambda wave: tally.add(len(wave)) or function(wave)

    return sizes


@pytest.mark.parametrize("jobs", [1, 2])
def test_what_padding_has_changed_is_computed_again(build, caplog, jobs):
    result = build(centred, jobs=jobs)
    assert is_right(result.dataset)
    assert (result.computed, result.unchanged) == (len(ROWS), 0)
    assert caplog.text.count("allow_padding=True") == 1
    assert build(centred, jobs=jobs).computed == 0


def test_a_later_build_pads_nothing_and_batches_equal_shapes(build, sizes):
    function = sizes(centred)
    build(function)
    sizes()
    more = [{"id": f"m{i}", "n": n} for i, n in enumerate([700, 700, 700, 699])]
    assert is_right(build(function, ROWS + more).dataset, rows=more)
    assert [size for size in sizes() if size > 1] == [3]


def test_rows_go_alone_where_equal_shapes_do_not_help(build):
    def shared(wave):
        return [each - np.mean([other[0] for other in wave]) for each in wave]

    assert is_right(build(shared).dataset, shared)


def test_a_change_of_the_last_frame_is_padding(build):
    def frames(wave):
        return [np.append(each[:-1], 1 + 0.02 * (len(each) < max(map(len, wave)))) for each in wave]

    assert is_right(build(frames).dataset, frames)


def test_a_function_that_finds_its_own_input_is_checked_too(build):
    lengths = {row["id"]: row["n"] for row in ROWS}

    def mean(key):
        return [np.float32([lengths[each] / max(map(lengths.get, key))]) for each in key]

    dataset = build(mean, load=None, length=None, batch_size=5).dataset
    assert {value[0] for value in dataset.values()} == {1}


def test_allow_padding_keeps_such_values_for_those_who_ask(build, caplog):
    assert not is_right(build(centred, allow_padding=True).dataset)
    assert build(centred, allow_padding=True).computed == 0
    assert "padding" not in caplog.text
    assert is_right(build(centred).dataset)


def in_bfloat16(wave):
    """Rounds in another way for each shape of a batch."""
    noise = np.random.default_rng(len(wave) * max(map(len, wave))).normal(0, 0.015, 4000)
    return [torch.from_numpy(each * (1 + noise[: len(each)])).bfloat16().float() for each in wave]


def by_batch_size(wave):
    return [each * np.float32(1 + 0.02 * (len(wave) > 1)) for each in wave]


def flips_codes(wave):
    codes = [(each * 100).astype(np.int64) for each in wave]
    for each in codes:
        each[7 : len(each) - 1 : 50] += max(map(len, wave)) > len(each) or len(wave) > 1
    return codes


@pytest.mark.parametrize("function", [in_bfloat16, by_batch_size, flips_codes])
def test_rounding_is_no_padding_in_a_build_or_a_check(build, sizes, caplog, monkeypatch, function):
    counted = sizes(function)
    first = build(counted)
    assert sizes().count(1) < len(ROWS) * (2 if function is in_bfloat16 else 0.5)
    monkeypatch.setenv("PHONOCACHE_CHECK", "5")
    again = build(counted)
    assert (again.computed, again.dataset, sizes().count(1)) == (0, first.dataset, 5)
    assert not caplog.text


def test_a_check_of_a_batched_function_still_finds_a_slight_change(build, monkeypatch):
    def scaled(wave):
        gain = float(subprocess.run("echo $GAIN", shell=True, capture_output=True).stdout)
        return [each * np.float32(gain) for each in wave]

    monkeypatch.setenv("GAIN", "1")
    build(scaled)
    monkeypatch.setenv("GAIN", "1.0005")
    monkeypatch.setenv("PHONOCACHE_CHECK", "1")
    assert build(scaled).computed == len(ROWS)


def test_rows_of_an_earlier_round_are_dropped_and_asked_for_again(build, cache):
    def shares(n):
        return [[each / max(n)] for each in n]

    rows = [{"id": i, "n": 1e6 + i} for i in range(4096)] + [{"id": "a", "n": 1}, {"id": "b", "n": 9}]
    with pytest.raises(InvalidValueError, match="build again"):
        build(shares, rows, load=None, batch_size=512)
    assert dict(cache.dataset("d")) == {"a": [1], "b": [1]}
    assert {value for (value,) in build(shares, rows, load=None, batch_size=512).dataset.values()} == {1}


@pytest.mark.parametrize("allowed", [False, True])
def test_a_function_of_many_keys_goes_on_one_by_one(cache, allowed):
    waves = {row["id"]: samples(row["id"], row["n"])["wave"] for row in ROWS}

    def compute(keys):
        padded = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(waves[key]) for key in keys], True)
        return [each[: len(waves[key])] - each.mean() for key, each in zip(keys, padded, strict=True)]

    dataset, keys = cache.dataset("d", allow_padding=allowed), list(waves)
    for _ in range(2):
        values = [
            *dataset.get_or_compute_many(keys[:12], compute),
            *dataset.get_or_compute_many(keys[12:], compute),
        ]
    assert all(map(torch.equal, values, (compute([key])[0] for key in keys))) != allowed


# With a remote, and from the command


@pytest.fixture
def nodes(start_daemon, scratch):
    return [Node(start_daemon(), str(scratch / "remote")) for _ in range(2)]


def test_what_an_earlier_build_has_published_is_replaced(build, nodes):
    assert not is_right(build(centred, ROWS[:12], nodes[0].cache).dataset, rows=ROWS[:12])
    assert is_right(build(centred, ROWS, nodes[1].cache).dataset)
    assert is_right(nodes[0].dataset())


FEATURES = """
import os, time
import numpy as np
def centred(text):
    if len(text[0]) < int(os.popen("cat stop").read()):
        time.sleep(0.7)
        os.kill(os.getppid(), 9)
    longest = max(map(len, text))
    return [np.float32([len(each) / longest]) for each in text]
def rounded(text):
    return [np.float16([len(each), 1]) * np.float16(1.02 if len(text) > 1 else 1) for each in text]
"""


@pytest.fixture
def command(scratch):
    (scratch / "features.py").write_text(FEATURES)
    (scratch / "rows.csv").write_text("".join(f"k{i}|{i:0{n}}\n" for i, n in enumerate(LENGTHS)))
    (scratch / "stop").write_text("0")
    return (
        "build",
        "d",
        "rows.csv",
        "--columns",
        "key,text",
        "--batch-size",
        "4",
        "--length",
        "text",
        "--python",
    )


def test_a_killed_build_leaves_nothing_padded_for_the_next(nodes, scratch, command):
    (scratch / "stop").write_text("3500")
    nodes[0].cli(*command, "features:centred", cwd=scratch, status=-signal.SIGKILL)
    assert any(value != 1 for value in nodes[0].dataset().values())
    (scratch / "stop").write_text("0")
    assert "--allow-padding" in nodes[0].cli(*command, "features:centred", cwd=scratch).stderr
    assert [value[0] for value in nodes[1].dataset().values()] == [1] * len(ROWS)


def test_a_rebuild_and_the_commands_option(nodes, scratch, command):
    node = nodes[0]
    node.cli(*command, "features:centred", "--allow-padding", cwd=scratch)
    assert any(value != 1 for value in node.dataset().values())
    node.cli(*command, "features:centred", cwd=scratch)
    node.cli("rebuild", "d", cwd=scratch)
    assert [value[0] for value in nodes[1].dataset().values()] == [1] * len(ROWS)


def test_verify_takes_rounding_for_no_change(nodes, scratch, command):
    assert "padding" not in nodes[0].cli(*command, "features:rounded", cwd=scratch).stderr
    nodes[0].cli("verify", "d", "--recompute", "5", cwd=scratch)
