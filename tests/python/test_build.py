"""`cache.build`: rows, identity, batches and bad rows."""

import dataclasses
import itertools
import os
import signal
import threading
import time
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import phonocache
from phonocache import InvalidValueError

ROWS = [{"id": f"k{i}", "text": "ab" * (i % 7) + str(i), "n": i} for i in range(20)]
CODES = {row["id"]: list(row["text"].encode()) for row in ROWS}


def codes(text):
    return list(text.encode())


def many_codes(text):
    return [codes(each) for each in text]


@pytest.fixture
def build(cache):
    return lambda *args, **options: cache.build("d", *args, progress=False, **options)


def counts(result):
    return result.computed, result.unchanged, len(result.rejected)


def test_a_result_has_its_own_rows_until_it_is_cleared_or_rebuilt(build):
    build(ROWS, codes)
    some = build(ROWS[:5], codes).dataset
    assert len(some) == 5
    with some.rebuild() as fresh:
        fresh["put"] = 1
    assert list(some) == ["put"]
    (again := build(ROWS[:5], codes).dataset).clear()
    assert len(again) == 0


def test_only_new_and_edited_rows_are_computed(build, tally):
    def encode(text):
        tally.add(text)
        return codes(text)

    first = build(ROWS, encode, tag="all")
    assert (counts(first), dict(first.dataset)) == ((20, 0, 0), CODES)
    rows = [{**ROWS[0], "text": "edited"}, {**ROWS[1], "n": -1}, {"id": "new", "text": "more"}, ROWS[1]]
    second = build(iter(rows), encode, tag="all", prune=True)
    assert (counts(second), second.repeated, second.pruned, tally.events[20:]) == (
        (2, 1, 0),
        1,
        18,
        ["edited", "more"],
    )
    assert second.dataset == first.dataset
    assert second.dataset.missing(["k0", "k1", "k2"], ["0", ROWS[1]["text"], "x"]) == ["k0", "k2"]
    assert second.dataset.missing(iter(["k2", "new"])) == ["k2"]


def test_the_command_and_memoize_find_the_records(corpus, monkeypatch):
    corpus.write(
        "shared_features.py", "def size(audio, gain: float, hop): return [len(open(audio).read()), gain, hop]"
    )
    corpus.write("m.csv", "id,text,gain\na,x,1.5\nb,y,2\n")
    corpus.write("c.json", '{"hop": 3}')
    for key in "ab":
        corpus.write(f"{key}.wav", key * ord(key))
    monkeypatch.chdir(corpus.root)
    monkeypatch.syspath_prepend(corpus.root)
    import shared_features

    rows = phonocache.read_manifest("m.csv")
    result = corpus.cache.build("d", rows, shared_features.size, {"hop": 3}, audio="{key}.wav")
    assert dict(result.dataset) == {"a": [97, 1.5, 3], "b": [98, 2.0, 3]}
    said = corpus.build("--python", "shared_features:size", "--audio", "{key}.wav", "--config", "c.json")
    assert (said["fingerprint"], said["unchanged"]) == (result.dataset.fingerprint, 2)
    corpus.cache.build("d", rows, shared_features.size, {"hop": 3}, audio="{key}.wav")
    corpus.cli("rebuild", "d")  # The command's recipe is still there.


def test_a_memoized_function_finds_what_was_built(cache, build, tally):
    encode = cache.memoize("d")(lambda text: tally.add() or codes(text))
    build(ROWS, encode)
    assert (encode(ROWS[3]["text"]), len(tally.events)) == (CODES["k3"], 20)


def test_bytes_and_files_count_by_their_contents(build, scratch):
    def size(data, path):
        return [len(data), len(Path(path).read_bytes())]

    def rows(data, name, contents):
        (scratch / name).write_bytes(contents)
        return [{"id": 7, "data": data, "path": scratch / name}]

    assert dict(build(rows(b"x" * 99, "a", b"1"), size, files=["path"]).dataset) == {"7": [99, 1]}
    assert build(rows(b"x" * 99, "moved", b"1"), size, files="path").unchanged == 1
    assert build(rows(b"x" * 98 + b"y", "a", b"1"), size, files=["path"]).computed == 1
    assert build(rows(b"x" * 98 + b"y", "a", b"22"), size, files=["path"]).dataset["7"] == [99, 2]


def test_rows_may_be_objects_whose_code_counts(build):
    @dataclasses.dataclass
    class Clip:
        id: str
        text: str

        def shout(self):
            return self.text.upper()

    assert build([Clip("a", "hi")], lambda row: row.shout()).dataset["a"] == "HI"
    Clip.shout = lambda self: self.text + "!"
    assert build([Clip("a", "hi")], lambda row: row.shout()).dataset["a"] == "hi!"
    pair = namedtuple("Pair", "name text")("a", "hi")
    assert build([pair], codes, key=lambda row: row.name * 2).dataset["aa"] == [104, 105]


def test_a_class_is_made_once_in_each_worker_from_the_config(build, tally):
    class Scale:
        def __init__(self, factor):
            tally.add(os.getpid())
            self.factor = factor

        def __call__(self, n, offset=0):
            return [each * self.factor + offset for each in n]

    results = [
        build(ROWS, Scale, config, batch_size=4, jobs=2)
        for config in ({"factor": 2}, {"factor": 2, "offset": 1}, {"factor": 2})
    ]
    assert [(result.dataset["k5"], result.computed) for result in results] == [(10, 20), (11, 20), (10, 0)]
    assert len(tally.events) == len(set(tally.events)) == 5


def test_a_torch_module_is_called_by_the_names_of_its_forward_and_counts_by_its_weights(build):
    import torch

    class Double(torch.nn.Linear):
        def forward(self, n):
            return super().forward(torch.tensor(n, dtype=torch.float32)[:, None])

    model = Double(1, 1, bias=False).requires_grad_(False)
    for weight, computed in [(2, 20), (3, 20), (2, 0)]:
        model.weight.fill_(weight)
        result = build(ROWS, model, batch_size=8)
        assert (result.dataset["k5"].tolist(), result.computed) == ([5 * weight], computed)


def batch_sizes(build, rows, **options):
    dataset = build(
        rows, lambda n: [[len(n), max(n), each] for each in n], allow_padding=True, **options
    ).dataset
    return sorted({tuple(value[:2]) for value in dataset.values()}, key=lambda batch: -batch[1])


def test_batches_go_by_count_and_by_padded_length(build, cache):
    rows = [{"id": i, "n": n} for i, n in enumerate([3, 50, 8, 1, 10, 7, 2, 9])]
    assert batch_sizes(build, rows, batch_size=3) == [(3, 50), (3, 10), (2, 9)]
    for options, expected in [
        ({"batch_size": 3, "length": "n"}, [(3, 50), (3, 8), (2, 2)]),
        ({"max_tokens": 21, "length": lambda row: row["n"]}, [(1, 50), (2, 10), (2, 8), (3, 3)]),
        ({"max_tokens": 21, "length": "n", "batch_size": 2}, [(1, 50), (2, 10), (2, 8), (2, 3), (1, 1)]),
    ]:
        cache.dataset("d").clear()
        assert batch_sizes(build, rows, **options) == expected


def test_a_batch_may_give_an_array_or_a_dict_and_reuse_its_buffer(build):
    room = np.zeros((4, 1))

    def fill(n):
        room[: len(n), 0] = n
        return {"copy": room[: len(n)], "name": list(map(str, n))}

    dataset = build(ROWS, fill, batch_size=4, ignore=["room"]).dataset
    assert [(value["copy"][0], value["name"]) for value in dataset.get_many(CODES)] == [
        (i, str(i)) for i in range(20)
    ]


def test_load_runs_ahead_on_other_threads_and_only_for_rows_that_are_computed(build, tally):
    next_batch = threading.Event()

    def load(text, n):
        tally.add(f"{n} {threading.current_thread() is threading.main_thread()}")
        if n == 7:
            next_batch.set()
        return {"wave": codes(text), "unused": 1}

    def model(wave, n):
        assert 0 not in n or next_batch.wait(20)
        return wave

    options = {"load": load, "batch_size": 4, "ignore": ["next_batch"]}
    build(ROWS[:12], model, **options)
    assert dict(build(ROWS, model, **options).dataset) == CODES
    assert sorted(tally.events) == sorted(f"{i} False" for i in range(20))


def test_load_counts_by_its_code_and_by_each_rows_own_files(build, scratch, tally):
    def load(id):  # noqa: A002
        tally.add(id)
        return (scratch / f"{id}.txt").read_text()

    def in_batch(id):  # noqa: A002
        return [(scratch / f"{each}.txt").read_text() for each in id]

    for key in CODES:
        (scratch / f"{key}.txt").write_text(key)
    ways = [(lambda words: words, {"load": load}), (in_batch, {"batch_size": 8})]
    assert [build(ROWS, function, **options).computed for function, options in ways] == [20, 20]
    (scratch / "k3.txt").write_text("edited")
    for function, options in ways:
        result = build(ROWS, function, **options)
        assert (result.computed, result.dataset["k3"]) == (1, "edited")
    assert tally.events[20:] == ["k3"]
    assert build(ROWS, ways[0][0], load=lambda id: id * 2).dataset["k3"] == "k3k3"  # noqa: A006


def test_a_file_that_a_batch_reads_once_counts_for_all_its_rows(build, scratch):
    def prefixed(text):
        prefix = (scratch / "k0.txt").read_text()
        return [prefix + each for each in text]

    for prefix in ("a", "bb"):
        (scratch / "k0.txt").write_text(prefix)
        assert build(ROWS, prefixed, batch_size=8).dataset["k1"] == prefix + "ab1"


def misbehave(text):
    for each in text:
        if each == "raise":
            raise ZeroDivisionError("corrupt clip")
        if each == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if each == "hang":
            time.sleep(1000)
    return [[float("nan")] if each == "nan" else codes(each) for each in text if each != "omit"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("raise", "ZeroDivisionError: corrupt clip (test_build.py:"),
        ("nan", "NaN"),
        ("omit", "0 values for a batch of 1"),
        ("crash", "signal 9"),
        ("hang", "row_timeout="),
        ("", "the text is empty"),
    ],
)
def test_a_bad_row_costs_itself_alone(build, cache, text, cause):
    rows = [*ROWS[:3], {"id": "bad", "text": text}, *ROWS[3:]]
    options = {"batch_size": 8, "row_timeout": 2 if text == "hang" else None}
    with pytest.raises(InvalidValueError, match="1 bad row") as raised:
        build(rows, misbehave, **options)
    assert (cause in str(raised.value), dict(cache.dataset("d"))) == (True, CODES)
    assert isinstance(raised.value.__cause__, ZeroDivisionError) == (text == "raise")
    result = build(rows, misbehave, skip_bad=True, **options)
    assert (result.unchanged, list(result.rejected), cause in result.rejected["bad"]) == (20, ["bad"], True)


@pytest.mark.parametrize("how", ["raises", "dies"])
def test_a_batch_that_is_too_large_is_split_and_gets_fresh_arguments(build, how):
    def model(wave):
        for each in wave:
            each += 1
        if len(wave) > 2 and how == "raises":
            raise MemoryError
        if len(wave) > 2:
            os._exit(1)
        return wave

    result = build(ROWS, model, load=lambda n: {"wave": np.array([n])}, batch_size=8)
    assert [value[0] for value in result.dataset.get_many(CODES)] == list(range(1, 21))


@pytest.mark.parametrize("crashes", [False, True])
def test_a_row_that_fails_to_load_costs_itself_alone(build, crashes):
    def load(text, n):
        if n == 5 and crashes:
            os._exit(2)
        return {"wave": codes(text) if n != 5 else 1 / 0}

    result = build(ROWS, lambda wave: wave, load=load, batch_size=4, skip_bad=True)
    assert (list(result.rejected), result.computed) == (["k5"], 19)


@pytest.mark.parametrize("jobs", [1, 2])
def test_two_results_are_not_taken_for_two_rows(build, jobs):
    result = build(
        ROWS[:4],
        lambda text: (many_codes(text), list(map(len, text))),
        batch_size=2,
        jobs=jobs,
        skip_bad=True,
    )
    assert counts(result) == (0, 0, 4)
    assert build(ROWS[:4], lambda text: tuple(many_codes(text)), batch_size=2, jobs=jobs).computed == 4


def test_a_tensor_that_is_drawn_anew_and_never_used_computes_nothing(build, tally):
    import torch

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.unused = torch.nn.Parameter(torch.tensor(np.random.default_rng().random(40)))
            self.gain = torch.nn.Parameter(torch.ones(1))

        def forward(self, n):
            return [[each * self.gain.item()] for each in n]

    assert [build(ROWS[1:], Model, batch_size=8).computed for _ in range(2)] == [19, 0]


def test_a_cache_that_cannot_store_says_so(start_daemon):
    cache = phonocache.connect(start_daemon("--max-size", "2M").socket)

    def noise(n):
        return np.random.default_rng(n).random(20_000)

    with pytest.raises(phonocache.FullError):
        cache.build("d", ROWS, noise)
    for jobs in (1, 2):
        with pytest.raises(phonocache.FullError, match="could not be stored"):
            cache.memoize(f"m{jobs}")(noise).precompute(range(100), jobs)


def test_records_that_are_flushed_during_a_build_are_missed(build, cache):
    def rows():
        yield from ({"id": i, "n": i} for i in range(4096))
        yield {"id": "last", "n": -1}

    def flush(n):
        if -1 in n:
            cache.dataset("d").clear()
        return n

    with pytest.raises(phonocache.CacheError, match="dropped during the build"):
        build(rows(), flush, batch_size=512, ignore=["cache"])


def test_rows_are_streamed_and_their_keys_compared_across_rounds(build, cache):
    stored_by_the_end = []

    def rows():
        yield from ({"id": i, "n": i} for i in range(13_000))
        stored_by_the_end.append(len(cache.dataset("d")))
        yield from [{"id": 1, "n": 1}, {"id": 2, "n": -2}]

    result = build(rows(), lambda n: n, batch_size=256, skip_bad=True)
    assert (result.computed, result.repeated, list(result.rejected)) == (12_999, 1, ["2"])
    assert (stored_by_the_end[0] >= 4096, len(result.dataset), result.dataset["12999"]) == (
        True,
        12_999,
        12_999,
    )


def test_what_came_before_a_broken_corpus_is_stored_and_nothing_is_pruned(build, cache):
    build(ROWS[10:], codes)
    with pytest.raises(ZeroDivisionError):
        build(itertools.chain(ROWS[:10], (1 / 0 for _ in "x")), codes, prune=True)
    assert dict(cache.dataset("d")) == CODES


@pytest.mark.parametrize(
    ("rows", "function", "options", "cause"),
    [
        ([], codes, {}, "no rows"),
        (["text"], codes, {}, "has to be a dict"),
        ({"train": ROWS}, codes, {}, "one of its splits"),
        ([{"text": "a"}], codes, {}, "key=; the first row has text"),
        (ROWS, codes, {"key": "name"}, "key= names the column 'name'"),
        (ROWS, codes, {"files": ["wav"]}, "files= names the column 'wav'"),
        (ROWS, codes, {"files": ["text"]}, "every row is bad"),
        (ROWS, lambda text, wave: 1, {}, "nothing fills the parameter 'wave'"),
        (ROWS, lambda: 1, {}, "takes nothing"),
        ([{"id": 1, "text": threading.Lock()}], codes, {}, "no stable meaning"),
        (ROWS, codes, {"max_tokens": 5}, "max_tokens= needs length="),
        (ROWS, codes, {"batch_size": 0}, "batch_size="),
        (ROWS, codes, {"devices": "gpu"}, "devices= takes"),
        (ROWS, codes, {"devices": 0}, r"pass \[0\]"),
        (ROWS, codes, {"shard": "0/2", "prune": True}, "other shards"),
    ],
)
def test_a_mistake_in_the_call_is_named(build, cache, rows, function, options, cause):
    with pytest.raises(InvalidValueError, match=cause):
        build(rows, function, **options)
    assert len(cache.dataset("d")) == 0


def test_shards_divide_the_rows_and_their_packs_join(build, scratch, start_daemon):
    results = [build(ROWS, codes, shard=(i, 3), output=scratch / "packs") for i in range(3)]
    assert (sum(result.computed for result in results), max(result.computed for result in results) < 20) == (
        20,
        True,
    )
    other = start_daemon()
    other.cli("import", "d", *(scratch / "packs").iterdir())
    assert phonocache.connect(other.socket).build("d", ROWS, codes).unchanged == 20


def test_read_manifest_gives_the_commands_rows_and_names_bad_ones(build, scratch):
    (scratch / "m.jsonl").write_text(
        '{"id": "a", "text": " hi", "Gain": NaN, "f": [1]}\n{oops\n{"id": "b", "text": "x"}\n'
    )
    rows = phonocache.read_manifest(scratch / "m.jsonl", skip_bad=True)
    assert str(next(iter(rows))) == "{'key': 'a', 'text': 'hi', 'id': 'a', 'gain': nan, 'f': [1]}"
    seen = []
    with pytest.raises(InvalidValueError, match=r"m\.jsonl:2: the row is not JSON"):
        seen.extend(row["key"] for row in phonocache.read_manifest(scratch / "m.jsonl"))
    result = build(scratch / "m.jsonl", codes, skip_bad=True)
    assert (seen, result.computed, list(result.rejected)) == (["a", "b"], 2, ["row 2"])


@pytest.mark.parametrize("jobs", [1, 2])
def test_precompute_goes_on_after_a_bad_item(cache, jobs):
    def invert(n):
        if n == 5 and jobs > 1:
            os._exit(1)
        return 1 / n

    cached = cache.memoize("d")(invert)
    with pytest.raises(InvalidValueError, match="item 0: ZeroDivisionError"):
        cached.precompute(range(10), jobs)
    assert len(cached.dataset) == (9 if jobs == 1 else 8)
    cached.precompute(range(10), jobs, skip_bad=True)
    cached.precompute([], jobs)


@pytest.mark.parametrize(
    ("compute", "error"),
    [
        (lambda keys: [float("nan") if key == "4" else 1.0 for key in keys], InvalidValueError),
        (lambda keys: [1 / (int(key) - 4) for key in keys], ZeroDivisionError),
        (lambda keys: {key: 1 for key in keys if key != "4"}, InvalidValueError),
        (lambda keys: {key: 1 for key in keys if key != "4"}, KeyError),
    ],
)
def test_get_or_compute_many_stores_all_but_the_bad_key(cache, compute, error):
    dataset, keys = cache.dataset("d", {}), list("12345678")
    with pytest.raises(error):
        dataset.get_or_compute_many(keys, compute)
    assert dataset.missing(keys) == ["4"]


def test_get_or_compute_many_splits_what_is_too_large_and_gives_up_on_a_broken_function(cache):
    dataset, keys, calls = cache.dataset("d", {}), list(map(str, range(1000))), []

    def fits(keys):
        if len(keys) > 100:
            raise MemoryError
        return keys

    with pytest.raises(ZeroDivisionError):
        dataset.get_or_compute_many(keys, lambda keys: calls.append(keys) or 1 / 0)
    assert (len(calls) < 60, dataset.get_or_compute_many(keys, fits)) == (True, keys)


def test_a_wrapper_around_a_batch_is_not_taken_for_one_rows_value(build):
    result = build(ROWS, lambda n: (np.ones((len(n), 3)),), batch_size=4, skip_bad=True)
    assert (counts(result), "1 values for a batch of 4" in result.rejected["k0"]) == ((0, 0, 20), True)


def test_rows_with_equal_files_may_read_different_ones_beside_them(build, scratch):
    for name in "ab":
        (scratch / f"{name}.wav").write_text("silence")
        (scratch / f"{name}.lab").write_text(name)
    rows = [{"id": name, "audio": str(scratch / f"{name}.wav")} for name in "ab"]
    built = build(rows, lambda audio: Path(audio).with_suffix(".lab").read_text(), files=["audio"])
    assert dict(built.dataset) == {"a": "a", "b": "b"}


def test_a_file_that_is_named_like_another_row_counts_for_the_row_that_read_it(build, scratch):
    def partners(n):
        return [(scratch / f"{each ^ 1}.txt").read_text() for each in n]

    for text in ("old", "newer"):
        (scratch / "0.txt").write_text("zero")
        (scratch / "1.txt").write_text(text)
        assert build(ROWS[:2], partners, batch_size=2).dataset["k0"] == text


def test_a_first_row_without_a_column_does_not_decide_for_the_others(build):
    with pytest.raises(phonocache.CacheError, match="first row lacks the column 'spoken'"):
        build(
            [{"id": "a", "text": "Dr."}, {"id": "b", "text": "St.", "spoken": "saint"}], lambda spoken: spoken
        )


def test_the_function_may_take_the_row_beside_what_load_gives(build):
    assert build(ROWS, lambda row, wave: row["n"] + wave, load=lambda n: {"wave": n}).dataset["k4"] == 8


def test_padding_is_checked_again_where_a_batch_has_much_more(build, caplog):
    rows = [{"id": i, "n": n} for i, n in enumerate([100] * 4 + [90, 50, 20, 10])]
    build(rows, lambda n: [np.full(each, each / max(n)) for each in n], length="n", batch_size=4)
    assert caplog.text.count("through padding") == 1


def test_a_setting_with_the_name_of_a_column_is_refused_unless_an_instance_takes_it(build):
    class Scale:
        def __init__(self, n):
            self.factor = n

        def __call__(self, n):
            return self.factor * n

    with pytest.raises(phonocache.InvalidValueError, match="'n' is both a column and a setting"):
        build(ROWS, lambda text, n: n, {"n": 1})
    assert build(ROWS, Scale, {"n": 10}).dataset["k4"] == 40


def test_what_a_user_may_not_have_meant_gets_a_warning(build, caplog):
    build(ROWS, lambda n: list(np.stack([np.ones(each + 1) for each in n])), batch_size=8)
    build(ROWS, lambda txt: txt)
    warnings = ["computed in smaller parts", "'txt' is named after no column"]
    assert [caplog.text.count(each) for each in warnings] == [1, 1]
    with pytest.raises(phonocache.CacheError, match="nothing fills the parameter 'path'"):
        build([{"id": "a", "text": "b", "audio": __file__}], lambda path: path, files=["audio"])
