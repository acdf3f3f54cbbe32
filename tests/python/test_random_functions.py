"""A function whose value for a key is not always the same is refused, and leaves no record."""

import collections
import functools
import itertools
import random
import subprocess
import threading

import numpy as np
import pytest
import torch

import phonocache
from phonocache import InvalidValueError
from phonocache.torch import CachedDataset
from support.team import Node

TEXTS = [f"w{i} w{i + 1} the" for i in range(24)]


class Items:
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return len(TEXTS)

    def __getitem__(self, index):
        return self.function(TEXTS[index])


def memoize(cache, function, **options):
    return list(map(cache.memoize("d", **options)(function), TEXTS))


def precompute(cache, function, **options):
    cached = cache.memoize("d", **options)(function)
    cached.precompute(TEXTS, jobs=2, progress=False)
    return list(map(cached, TEXTS))


def build(cache, function, **options):
    rows = [{"id": text, "text": text} for text in TEXTS]
    return cache.build("d", rows, function, progress=False, **options).dataset.get_many(TEXTS)


def batches(cache, function, **options):
    return build(cache, lambda text: list(map(function, text)), batch_size=8, **options)


def load(cache, function, **options):
    return build(cache, lambda made: made, load=lambda text: {"made": function(text)}, **options)


def items(cache, function, **options):
    return CachedDataset(Items(function), cache.dataset("d", **options)).__getitems__(range(len(TEXTS)))


def get_or_compute(cache, function, **options):
    dataset = cache.dataset("d", **options)
    return [dataset.get_or_compute(text, functools.partial(function, text)) for text in TEXTS]


def many(cache, function, **options):
    dataset, parts = cache.dataset("d", **options), [TEXTS[at : at + 8] for at in range(0, len(TEXTS), 8)]
    return [v for part in parts for v in dataset.get_or_compute_many(part, lambda keys: map(function, keys))]


def field(cache, function, **options):
    fields = {"x": phonocache.Field(cache.dataset("d", **options), compute=function)}
    return [
        row for batch in phonocache.Loader(fields, TEXTS, batch_size=4, shuffle=False) for row in batch["x"]
    ]


WAYS = [memoize, precompute, build, batches, load, items, get_or_compute, many, field]


def records(cache):
    return sum(entry["records"] for entry in cache.status()["datasets"] if entry["name"] == "d")


def refused(way, cache, function, words):
    with pytest.raises(InvalidValueError, match=words) as caught:
        way(cache, function)
    assert "allow_random=True" in str(caught.value)
    assert records(cache) == 0


def wave(text):
    return np.linspace(1, len(text), 64, dtype=np.float32)


def augments_sometimes(text):
    return wave(text)[::-1].copy() if random.random() < 0.3 else wave(text)


def dithers_late(text):
    is_late = int(text.split()[0][1:]) >= 16
    return wave(text) + np.random.normal(0, 1e-6, 64).astype(np.float32) if is_late else wave(text)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("function", [augments_sometimes, dithers_late])
def test_a_random_function_is_refused_and_nothing_of_it_stays(cache, way, function):
    refused(way, cache, function, "is random")


@pytest.mark.parametrize("way", WAYS)
def test_allow_random_keeps_the_first_values(cache, way):
    first = way(cache, augments_sometimes, allow_random=True)
    assert np.array_equal(way(cache, augments_sometimes, allow_random=True), first)


def unseeded(seed=None):
    return lambda text: np.random.default_rng(seed).random(3)


def private(generator):
    return lambda text: wave(text) + generator.normal(0, 1e-6, 64)


@pytest.mark.parametrize(
    "function",
    [
        unseeded(),
        private(np.random.default_rng(0)),
        lambda text: torch.ones(64) + 1e-6 * torch.randn(64),
        lambda text: np.random.rand(2) if random.random() < 2 and text == TEXTS[-1] else wave(text),
    ],
    ids=["unseeded", "closed over", "torch", "rare"],
)
def test_each_kind_of_generator_is_noticed(cache, function):
    refused(get_or_compute, cache, function, "is random")


def test_chance_in_another_program_is_found_by_a_sample(cache):
    @cache.memoize("d")
    def noise(number):
        return subprocess.run(["head", "-c", "8", "/dev/urandom"], capture_output=True).stdout

    with pytest.raises(InvalidValueError, match="is random"):
        list(map(noise, range(40)))
    assert records(cache) == 0


def seeds_itself(text):
    np.random.seed(len(text))
    return np.random.rand(4) + np.random.RandomState(3).rand(4)


def draws_in_vain(text):
    return wave(text) * (torch.rand([]).item() < 2)


@pytest.mark.parametrize("way", [memoize, batches, field])
@pytest.mark.parametrize("function", [seeds_itself, draws_in_vain])
def test_a_function_that_draws_need_not_be_random(cache, way, function):
    assert np.array_equal(way(cache, function), list(map(function, TEXTS)))


def test_a_check_leaves_the_generators_and_the_arguments_as_one_call_would(cache):
    def scale(samples, draws):
        samples *= 2 + (draws and random.random() > 2)
        return samples + 0

    dataset, cached = cache.dataset("e"), cache.memoize("d")(scale)
    random.seed(1)
    for number in range(4):
        given, held = np.full(3, number + 1.0), np.full(3, number + 1.0)
        assert cached(given, number > 1)[0] == given[0] == 2 * number + 2
        assert dataset.get_or_compute(str(number), lambda: scale(held, number > 1))[0] == held[0] == given[0]  # noqa: B023
    twin = random.Random(1)
    assert random.random() == [twin.random() for _ in range(5)][-1]


def test_few_calls_are_repeated(cache, tally):
    def counted(number, draws):
        tally.add(draws)
        return number + (draws and random.random() > 2)

    cached = cache.memoize("d")(counted)
    for draws, number in itertools.product([False, True], range(200)):
        cached(number, draws)
    assert collections.Counter(tally.events) == {"False": 200, "True": 200 + 16 + 6 + 1}


def test_another_threads_draws_are_not_the_functions(cache):
    def waits(text):
        (thread := threading.Thread(target=random.random)).start()
        thread.join()
        return wave(text)

    assert np.array_equal(memoize(cache, waits), list(map(wave, TEXTS)))


def test_what_was_put_or_stored_by_another_function_stays(cache):
    dataset = cache.dataset("d")
    dataset["put"] = 1
    dataset.get_or_compute("other", lambda: 2)
    with pytest.raises(InvalidValueError):
        get_or_compute(cache, dithers_late)
    assert dict(dataset) == {"put": 1, "other": 2}


def test_a_caller_who_goes_on_gets_the_error_again(cache):
    cached = cache.memoize("d")(augments_sometimes)
    with pytest.raises(InvalidValueError):
        list(map(cached, TEXTS))
    for text in TEXTS[:5]:
        with pytest.raises(InvalidValueError):
            cached(text)
    assert records(cache) == 0


# Models


def network(*layers):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv1d(1, 2, 3), *layers)


def through(model):
    return lambda text: model(torch.from_numpy(wave(text))[None, None])[0].detach().numpy()


@pytest.mark.parametrize("way", [memoize, build, batches, items, get_or_compute, many, field])
def test_batch_normalisation_in_training_mode_is_refused_until_eval(cache, way):
    model = network(torch.nn.BatchNorm1d(2))
    refused(way, cache, through(model), r"batch normalisation.*\.eval\(\)")
    model.eval()
    assert np.allclose(way(cache, through(model)), list(map(through(model), TEXTS)))


def test_dropout_is_refused_until_eval(cache):
    model = network(torch.nn.Dropout(0.1))
    refused(get_or_compute, cache, through(model), r"call \.eval\(\) on model")
    model.eval()
    assert np.allclose(get_or_compute(cache, through(model)), list(map(through(model), TEXTS)))


def test_a_model_that_the_first_call_loads_is_seen(cache):
    loaded = functools.cache(lambda: network(torch.nn.BatchNorm1d(2)))
    refused(memoize, cache, lambda text: through(loaded())(text), "batch normalisation")


def test_a_part_in_training_mode_that_does_not_run_is_no_fault(cache):
    model = network(torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    assert len(memoize(cache, lambda text: through(model[0])(text))) == records(cache)


# Vocabularies


def by_length():
    vocab = {}
    return lambda text: np.array([vocab.setdefault(word, len(vocab)) for word in text.split()])


def by_default():
    vocab = collections.defaultdict(itertools.count(5).__next__)
    return lambda text: np.array([vocab[word] for word in text.split()])


def by_index():
    vocab = ["<pad>"]

    def encode(text):
        vocab.extend(word for word in text.split() if word not in vocab)
        return np.array([vocab.index(word) for word in text.split()])

    return encode


class Tokenizer:
    def __init__(self):
        self.vocab, self.symbols = {"<pad>": 0}, ["<pad>"]

    def encode(self, text):
        for word in text.split():
            if word not in self.vocab:
                self.vocab[word] = len(self.symbols)
                self.symbols.append(word)
        return np.array([self.vocab[word] for word in text.split()])


@pytest.mark.parametrize("way", WAYS)
def test_a_vocabulary_that_grows_is_refused(cache, way):
    refused(way, cache, by_length(), "adds to vocab, and its IDs depend on the order")


@pytest.mark.parametrize("make", [by_default, by_index, lambda: Tokenizer().encode])
def test_a_vocabulary_of_any_make_is_refused(cache, make):
    refused(get_or_compute, cache, make(), r"adds to (self\.)?vocab")


def test_a_vocabulary_that_is_filled_first_is_cached(cache):
    tokenizer = Tokenizer()
    expected = list(map(tokenizer.encode, TEXTS))
    assert np.array_equal(memoize(cache, lambda text: tokenizer.encode(text)), expected)


def test_a_memo_or_a_table_that_loads_late_is_no_vocabulary(cache):
    memo, table = {}, {}

    def encode(text):
        if not table:
            table.update({"w1": 0, "the": 1})
        if len(memo) > 1000:
            memo.clear()
        return [table.get(word, -1) + memo.setdefault(word, len(word)) for word in text.split()]

    assert memoize(cache, encode) == list(map(encode, TEXTS))
    assert list(table) == ["w1", "the"]
    assert set(memo) == set(" ".join(TEXTS).split())


# With a remote, and from the command


@pytest.fixture
def node(daemon, scratch):
    return Node(daemon, str(scratch / "remote"))


def late(function):
    return lambda text: function(text) if text == TEXTS[-1] else wave(text)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: dithers_late, "is random"),
        (lambda: late(through(network(torch.nn.BatchNorm1d(2)))), "batch normalisation"),
        (lambda: late(by_length()), "adds to vocab"),
    ],
)
def test_what_has_been_published_is_taken_back(node, start_daemon, make, words):
    cached = node.cache.memoize("d")(make())
    list(map(cached, TEXTS[:16]))
    node.cli("push")
    other = Node(start_daemon(), node.url)
    assert len(other.dataset()) == 16
    with pytest.raises(InvalidValueError, match=words):
        cached(TEXTS[-1])
    node.cli("push")
    assert records(node.cache) == len(other.dataset()) == 0


FEATURES = """
import random
IDS = {}
def augment(text):
    return [len(text), int(text.startswith("w2") and random.random() < 0.5)]
def encode(text):
    return [IDS.setdefault(word, len(IDS)) for word in text.split()]
"""


@pytest.mark.parametrize(("function", "words"), [("augment", "is random"), ("encode", "adds to IDS")])
def test_the_command_stores_and_publishes_nothing(node, scratch, function, words):
    (scratch / "features.py").write_text(FEATURES)
    (scratch / "rows.csv").write_text("".join(f"k{i}|w{i} and the rest\n" for i in range(300)))
    command = "build", "d", "rows.csv", "--python", f"features:{function}", "-j", "2"
    said = node.cli(*command, "--skip-bad", cwd=scratch, status=1).stderr
    assert words in said
    assert "--allow-random" in said
    assert records(node.cache) == 0
    assert not list(scratch.glob("remote/data/*/*"))
    assert node.json(*command, "--allow-random", cwd=scratch)["stored"] == 300
    node.cli("rebuild", "d", cwd=scratch)


def test_the_command_names_eval(node, scratch):
    (scratch / "model.py").write_text(
        "import torch\nNORM = torch.nn.BatchNorm1d(1)\n"
        "def states(text):\n    return NORM(torch.arange(len(text)).float()[:, None]).detach()\n"
    )
    (scratch / "rows.csv").write_text("a|one text\nb|another text\n")
    said = node.cli(
        "build", "d", "rows.csv", "--python", "model:states", "-j", "1", cwd=scratch, status=1
    ).stderr
    assert "NORM has batch normalisation" in said
    assert ".eval()" in said
    assert records(node.cache) == 0
