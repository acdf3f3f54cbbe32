import collections
import dataclasses
import functools
import importlib.util
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading
import types

import numpy as np
import pytest
import torch

import phonocache
from phonocache import _function_state
from support.values import assert_same

MODULE = """
import argparse, types
import numpy as np
from omegaconf import OmegaConf

hp = types.ModuleType("hp")
hp.rate, hp.unused = 22050, 1
args = argparse.Namespace(gain=2, rank=0)
conf = OmegaConf.create({"mel": {"bands": 80}})
TABLE = {"floor": [1e-5], "window": np.hanning}
BASIS = np.ones(300)
LABEL = "frames"

def make(cache, offset=1):
    @cache.memoize("d", config={"n": 1}, version=1)
    def frames(samples, pad=0):
        '''Count the frames.'''
        count = samples // HOP + pad + offset  # rounds down
        scaled = [count * args.gain * hp.rate for _ in range(1)]
        return [f"{LABEL}{count:>{pad + 1}}", scaled[0] * TABLE["floor"][0] * conf.mel.bands + float(BASIS[-1])]
    return frames

HOP = 256
"""


@pytest.fixture
def load(scratch):
    def load(text):
        path = scratch / f"module{len(list(scratch.glob('module*')))}.py"
        path.write_text(textwrap.dedent(text))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("# rounds down", "# floors\n\n", True),
        ("Count the frames.", "Other words.", True),
        ("samples // HOP + pad", "(samples//HOP  +\n pad)", True),
        ("pad=0", "pad: int = 0", True),
        ("22050, 1", "22050, 2", True),
        ("rank=0", "rank=1", True),
        ("// HOP + pad", "// HOP - pad", False),
        ("HOP = 256", "HOP = 512", False),
        ("HOP = 256", "HOP = 256.0", False),
        ("pad=0", "pad=1", False),
        ("offset=1", "offset=2", False),
        ("22050, 1", "16000, 1", False),
        ("gain=2", "gain=3", False),
        ("[1e-5]", "[1e-6]", False),
        ("np.hanning", "np.hamming", True),
        ("np.ones", "np.zeros", False),
        ('"bands": 80', '"bands": 40', False),
        ('{"n": 1}', '{"n": 2}', False),
        ("version=1", "version=2", False),
    ],
)
def test_which_edits_change_the_fingerprint(cache, load, old, new, same):
    assert old in MODULE
    before, after = (load(text).make(cache) for text in (MODULE, MODULE.replace(old, new)))
    assert (before.dataset == after.dataset) == same
    assert [before(1000), after(1000)] == [before.__wrapped__(1000), after.__wrapped__(1000)]


@pytest.mark.parametrize(
    "edit",
    [
        "HOP = 100",
        "hp.rate = 1",
        "args.gain = 5",
        "TABLE['floor'][0] = 1",
        "conf.mel.bands = 1",
        "BASIS = [7]",
    ],
)
def test_data_that_changes_between_calls_is_noticed(cache, load, edit):
    module = load(MODULE)
    frames = module.make(cache)
    first = frames(1000)
    exec(edit, vars(module))
    assert first != frames(1000) == frames.__wrapped__(1000)


def test_the_code_digest_is_the_same_under_every_python(cache, load):
    assert _function_state.examine(load(MODULE).make(cache).__wrapped__)[0] == "86b9ccc2b531f44e"


def test_a_file_edited_after_its_import_does_not_lend_old_code_its_fingerprint(cache, load, scratch):
    old, new = load("def f(x): return x + 1"), load("def f(x): return x + 2")
    shutil.copy(new.__file__, old.__file__)
    assert [cache.memoize("d")(module.f)(1) for module in (old, new)] == [2, 3]


def test_code_without_a_source_file_and_lambdas_on_one_line(cache):
    for functions in [(eval("lambda x: x + 1"), eval("lambda x: x + 2")), (lambda x: x + 1, lambda x: x + 2)]:
        assert [cache.memoize("d")(function)(1) for function in functions] == [2, 3]


def test_a_functions_own_bookkeeping_starts_no_variants(cache):
    calls, memo, model = [], {}, None

    @cache.memoize("d")
    def f(x):
        nonlocal model
        model = model or object()
        calls.append(x)
        return memo.setdefault(x, x * 2)

    assert ([f(x) for x in (1, 2, 3, 1, 2, 3)], calls) == ([2, 4, 6] * 2, [1, 2, 3])
    assert len(cache.status()["datasets"]) == 1


def test_arguments_are_the_key(cache, tally):
    @cache.memoize("d", ignore=["verbose"])
    def f(x, hop=256, *rest, verbose=False, **more):
        tally.add()
        return repr((x, hop, rest, more))

    distinct = [
        1,
        1.0,
        np.float32(1),
        True,
        "1",
        "",
        [1],
        (1,),
        None,
        "x" * 5000,
        np.ones(3),
        np.ones(4),
        torch.ones(3),
    ]
    for _ in range(2):
        assert [f(x) for x in distinct] == [repr((x, 256, (), {})) for x in distinct]
        assert f(1, 2, 3, a=4) == "(1, 2, (3,), {'a': 4})"
    assert len(tally.events) == len(distinct) + 1
    assert f(1) == f(x=1) == f(1, int("256")) == f(np.int64(1), verbose=object())
    assert len(tally.events) == len(distinct) + 1
    with pytest.raises(phonocache.InvalidValueError, match=r"argument x\[0\] .*ignore=\['x'\]"):
        f([object()])


def test_with_a_key_the_arguments_are_the_source(cache, tally):
    for key in ("name", lambda name, text: name):
        tokens = cache.memoize("d", key=key)(lambda name, text: tally.add() or list(text.encode()))
        assert [tokens("a", "hi"), tokens("a", "hi"), tokens("a", "ho")] == [
            [104, 105],
            [104, 105],
            [104, 111],
        ]
        assert dict(tokens.dataset) == {"a": [104, 111]}
    assert len(tally.events) == 4


def test_a_moved_corpus_hits_and_a_new_recording_misses(cache, scratch, tally):
    @cache.memoize("d", files=["wav"])
    def level(wav):
        tally.add()
        return np.fromfile(wav, "u1")

    (scratch / "old").mkdir()
    (scratch / "old/a.wav").write_bytes(b"\1")
    level(str(scratch / "old/a.wav"))
    clip = shutil.move(scratch / "old", scratch / "new") / "a.wav"
    assert (level(clip).tolist(), len(tally.events)) == ([1], 1)
    clip.write_bytes(b"\2")
    assert (level(clip).tolist(), len(tally.events)) == ([2], 2)
    with pytest.raises(phonocache.InvalidValueError, match="'wave' is no parameter"):
        cache.memoize("d", files=["wave"])(level)


def test_a_hit_and_a_miss_give_the_same(cache):
    f = cache.memoize("d")(
        torch.no_grad()(lambda: {"t": torch.ones(2, 3).T, "a": np.ones(2, ">f4"), "l": (1, [2])})
    )
    assert_same(f(), f())


def test_wrapped_functions_methods_and_recursion(cache):
    @dataclasses.dataclass
    class Scaler:
        gain: int

        @cache.memoize("method")
        def scale(self, x):
            return self.gain * x

    @cache.memoize("fib")
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    assert (Scaler(2).scale(3), Scaler(3).scale(3), fib(40)) == (6, 9, 102334155)
    assert [cache.memoize("p")(functools.partial(pow, exp=n))(2) for n in (2, 3)] == [4, 8]
    with pytest.raises(phonocache.InvalidValueError, match="cannot see"):
        cache.memoize("d")(torch.nn.Identity())


def test_it_pickles_by_name_and_spawned_workers_share_its_records(daemon, scratch, tally):
    (scratch / "train.py").write_text(
        textwrap.dedent(f"""
        import multiprocessing, pickle, phonocache

        @phonocache.connect({str(daemon.socket)!r}).memoize("d")
        def double(x):
            with open({str(tally.path)!r}, "a") as log:
                print(__name__, file=log)
            return 2 * x

        if __name__ == "__main__":
            assert pickle.loads(pickle.dumps(double)) is double and double(1) == 2
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                assert pool.map(double, [1, 2]) == [2, 4]
        """)
    )
    subprocess.run([sys.executable, scratch / "train.py"], check=True)
    assert tally.events == ["__main__", "__mp_main__"]
    assert (
        pickle.loads(pickle.dumps(phonocache.connect(daemon.socket).memoize("e")(textwrap.dedent)))(" a")
        == "a"
    )


@pytest.mark.parametrize("jobs", [1, 3])
def test_precompute_fills_the_cache(cache, tally, jobs):
    add = cache.memoize("d")(lambda a, b: tally.add() or 1 / (a + b))
    add.precompute([*((i, 1) for i in range(99)), {"a": 1, "b": 2}], jobs=jobs)
    assert (len(add.dataset), add(98, 1), len(tally.events)) == (100, 1 / 99, 100)
    with pytest.raises(ZeroDivisionError):
        add.precompute(iter([(0, 0)]), jobs=jobs)


def test_configs_defaults_and_bound_objects_that_are_edited_later(cache):
    config, table = {"hop": 1}, {"hop": 1}

    class Extractor:
        hop = 1

        def frames(self, x):
            return x * self.hop

    def helper(x):
        return x * config["hop"]

    extractor = Extractor()
    functions = [
        cache.memoize("config", config)(lambda x: helper(x)),
        cache.memoize("default")(lambda x, table=table: x * table["hop"]),
        cache.memoize("bound")(extractor.frames),
    ]
    assert [f(3) for f in functions] == [3, 3, 3]
    config["hop"] = table["hop"] = extractor.hop = 2
    assert [f(3) for f in functions] == [6, 6, 6]
    assert cache.memoize("bound")(type("Other", (Extractor,), {"hop": 5})().frames)(3) == 15


def test_a_partial_in_a_closure_counts_by_its_arguments(cache):
    def make(power):
        return cache.memoize("d")(lambda x: power(x))

    assert [make(functools.partial(pow, exp=n))(2) for n in (2, 3)] == [4, 8]


def test_a_variable_that_another_thread_sets_during_a_call_is_noticed(cache):
    hop, inside, changed = 1, threading.Barrier(2), threading.Barrier(2)

    @cache.memoize("d")
    def f(x):
        if x == 0:
            inside.wait(60), changed.wait(60)
        return x * hop

    assert f(3) == 3
    thread = threading.Thread(target=f, args=[0])
    thread.start()
    inside.wait(60)
    hop = 2
    changed.wait(60)
    thread.join()
    assert f(3) == 6


def test_functions_that_share_a_memo_start_no_variants(cache):
    memo = {}
    pair = [cache.memoize(name)(lambda x: memo.setdefault(x, x + 1)) for name in "ab"]
    assert [pair[x % 2](x) for x in range(20)] == list(range(1, 21))
    assert len(cache.status()["datasets"]) == 2


def test_a_function_may_name_numpys_abstract_types(cache):
    is_real = cache.memoize("d")(lambda x: np.issubdtype(x.dtype, np.floating) or isinstance(x, np.integer))
    assert [is_real(np.ones(1)), is_real(np.ones(1, int))] == [True, False]
    assert "globals" not in is_real.dataset.config


def test_a_ufunc_among_settings_counts_by_its_name(cache):
    def make(settings):
        return cache.memoize("d")(lambda x: settings["compress"](x))

    assert [make({"compress": log})(1024) for log in (np.log2, np.sqrt)] == [10, 32]


def test_an_attribute_that_is_set_after_the_first_call_counts(cache):
    hparams = types.ModuleType("hparams")
    frames = cache.memoize("d")(lambda x: x * hparams.hop)
    with pytest.raises(AttributeError):
        frames(3)
    for hop in (1, 2):
        hparams.hop = hop
        assert frames(3) == 3 * hop


@pytest.mark.parametrize("kind", [collections.UserDict, collections.ChainMap, types.MappingProxyType])
def test_an_edit_to_a_mapping_that_is_no_dict_is_noticed(cache, kind):
    plain = {"hop": 1}
    settings = kind(plain)
    frames = cache.memoize("d")(lambda x: x * settings["hop"])
    assert frames(3) == 3
    getattr(settings, "data", plain)["hop"] = 2
    assert frames(3) == 6


def test_an_attribute_counts_for_both_sides_of_a_conditional(cache):
    wide, narrow = types.ModuleType("wide"), types.ModuleType("narrow")
    wide.hop, narrow.hop = 2, 1
    frames = cache.memoize("d")(lambda x: x * (wide if x else narrow).hop)
    assert frames.dataset.config["globals"] == {"narrow.hop": 1, "wide.hop": 2}


class Scale(torch.nn.Module):
    def __init__(self, basis, device):
        super().__init__()
        self.device = device
        self.register_buffer("basis", torch.tensor(basis), persistent=False)

    def forward(self, samples):
        return samples * self.basis


def test_a_transform_counts_by_its_settings_and_buffers(cache):
    def pooled(window, basis, device="cuda:0"):
        transform = torch.nn.Sequential(torch.nn.AvgPool1d(window), Scale(basis, device))
        function = cache.memoize("d")(lambda size: transform(torch.ones(1, size)))
        return function(8).tolist(), function.dataset.fingerprint

    assert [pooled(4, 1)[0], pooled(8, 1)[0], pooled(8, 3)[0]] == [[[1, 1]], [[1]], [[3]]]
    assert pooled(8, 3, "cuda:1") == pooled(8, 3)
    hann, hamming = (window(400)[:, None].tolist() for window in (np.hanning, np.hamming))
    others = [(np.array(hann) * (1 + 1e-6)).tolist(), hamming, np.roll(hann, 5).tolist()]
    assert len({pooled(8, basis)[1] for basis in [hann, *others, hann]}) == 4
