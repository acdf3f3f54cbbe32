"""Random combinations of the loader's options, each held against plain NumPy. A failure names its seed."""

import collections
import itertools
import json
import math
import random

import numpy as np
import pytest

import phonocache
from phonocache import Corpus, Field, Loader

SIZES = 60, 35  # of the two corpora, whose keys coincide
HOPS = {"wave": 1, "mel": 96, "codes": 64, "ids": None}
AXES = {"wave": 0, "mel": 0, "codes": 1, "ids": 0}
CASTS = {
    "wave": ["f4", "i4", "f8", "f2"],
    "mel": ["f2", "f8", "i2"],
    "codes": ["i8", "i4", "f4"],
    "ids": ["i2", "f4"],
}


def value_of(corpus, number):
    generator = np.random.default_rng([corpus, number])
    samples = int(generator.integers(500, 60_000 if number % 3 else 4000))
    return {
        "wave": np.cumsum(generator.integers(-9, 10, samples)).astype("i2"),
        "mel": generator.integers(-400, 400, (samples // 96 + number % 2, 20)).astype("f4") / 8,
        "codes": generator.integers(0, 50_000, (3, samples // 64)).astype("u2"),
        "ids": generator.integers(1, 99, 1 + number % 17).tolist(),
    }


VALUES = [
    {f"k{number}": value_of(corpus, number) for number in range(size)} for corpus, size in enumerate(SIZES)
]


def partner(key, generator):
    return f"k{generator.integers(SIZES[1])}"


def transform(batch, generator):
    return {**batch, "drawn": generator.random()}


@pytest.fixture
def stored(cache):
    """By layout, corpus and field: the arguments of a Field."""
    layouts = {}
    for compress, together in itertools.product([False, True], repeat=2):
        layouts[compress, together] = corpora = []
        for number, values in enumerate(VALUES):
            corpora.append({})
            for name in [None] if together else HOPS:
                dataset = cache.dataset(f"{compress}/{number}/{name}", compress=compress)
                dataset.put_many((key, value[name] if name else value) for key, value in values.items())
                corpora[-1] |= {name: (dataset,)} if name else {each: (dataset, each) for each in HOPS}
    return layouts


def draw_options(chance):
    def maybe(*choices):
        return chance.choice([None, chance.choice(choices)])

    pack, crop = chance.random() < 0.4, maybe(1000, 8192)
    fields = {}
    for name in sorted({"mel", *chance.sample(sorted(HOPS), 2)}):
        dtype = maybe(*CASTS[name])
        fields[name] = {
            "dtype": dtype,
            "pad_value": -100 if dtype or name != "codes" else 7,
            "multiple_of": maybe(4, 100),
            "mask": chance.random() < 0.5,
            "hop": HOPS[name] if name == "mel" or chance.random() < 0.7 else None,
        }
    limits = chance.choice([{"batch_size": 6}, {"max_tokens": 2000}, {"batch_size": 4, "max_tokens": 1500}])
    if chance.random() < 0.3 and (not pack or "max_tokens" in limits):
        fields["mel"]["length"] = 2000 if pack else 700
    options = {
        **limits,
        "pack": pack,
        "crop": crop,
        "bucket_by": "mel" if "max_tokens" in limits else maybe("mel"),
        "length_range": maybe((10, 400)),
        "shuffle": chance.random() < 0.8,
        "steps": maybe(3, 11),
        "transform": maybe(transform),
        "threads": chance.randrange(3),
        "seed": chance.randrange(9),
    }
    weights = chance.choice([[None], [None, None], [1, 3]])
    options["even"] = bool(options["steps"] or weights[0]) or chance.random() < 0.7
    return fields, weights, options


def expected(name, field, rows, starts, options):
    """The batch's entries for one field."""
    axis, steps = AXES[name], options["crop"] and field["hop"] and options["crop"] // field["hop"]
    arrays = [np.moveaxis(np.array(row[name]), axis, 0) for row in rows]
    if steps:
        arrays = [each[start // field["hop"] :][:steps] for each, start in zip(arrays, starts, strict=True)]
    arrays = [each.astype(field["dtype"] or each.dtype) for each in arrays]
    lengths = np.array([len(each) for each in arrays])
    needed = lengths.sum() if options["pack"] else steps or lengths.max()
    length = field.get("length") or needed + -needed % (field["multiple_of"] or 1)

    def padded(array, value):
        return np.concatenate([array, np.full((length - len(array), *array.shape[1:]), value, array.dtype)])

    if not options["pack"]:
        batch = np.stack([np.moveaxis(padded(each, field["pad_value"]), 0, axis) for each in arrays])
        return {"": batch, "_lengths": lengths, "_mask": np.arange(length) < lengths[:, None]}
    return {
        "": np.moveaxis(padded(np.concatenate(arrays), field["pad_value"]), 0, axis),
        "_lengths": lengths,
        "_mask": np.arange(length) < needed,
        "_offsets": np.cumsum([0, *lengths]).astype("i4"),
        "_positions": padded(np.concatenate([np.arange(each) for each in lengths]), 0),
    }


def rows_of(batch):
    return list(zip(batch.get("corpus", [0] * len(batch["keys"])), batch["keys"], strict=True))


def check_batch(batch, fields, options):
    rows = [VALUES[corpus][key] for corpus, key in rows_of(batch)]
    starts = batch["crop_starts"].tolist() if options["crop"] else [0] * len(rows)
    hops = {name: field["hop"] for name, field in fields.items() if field["hop"] and options["crop"]}
    for row, start in zip(rows, starts, strict=True):
        spare = [
            (np.shape(row[name])[AXES[name]] - options["crop"] // hop) * hop for name, hop in hops.items()
        ]
        assert (
            start % math.lcm(*hops.values())
            == 0
            <= start
            <= max(min(spare, default=0), 0) * options["shuffle"]
        )
    names = {"keys", "speaker", "other", "other_lengths", "corpus", "crop_starts", "drawn", "other_offsets"}
    for name, field in fields.items():
        for suffix, array in expected(name, field, rows, starts, options).items():
            if suffix != "_mask" or field["mask"]:
                given = batch[name + suffix]
                assert (given.dtype, given.shape, given.tobytes()) == (
                    array.dtype,
                    array.shape,
                    array.tobytes(),
                )
                names.add(name + suffix)
    assert batch.keys() - {"other_positions"} <= names
    assert batch["speaker"].tolist() == [int(key[1:]) % 7 for key in batch["keys"]]
    others = np.split(batch["other"], batch["other_offsets"][1:-1]) if options["pack"] else batch["other"]
    for other, length, (corpus, _) in zip(others, batch["other_lengths"], rows_of(batch), strict=True):
        assert other[:length].tolist() in [value["ids"] for value in VALUES[corpus].values()]
    assert len(rows) <= options.get("batch_size", math.inf)
    taken = batch["mel_lengths"].sum() if options["pack"] else batch["mel"][..., 0].size
    assert taken <= options.get("max_tokens", math.inf)


def as_bytes(batches):
    return [{name: np.asarray(entry).tobytes() for name, entry in batch.items()} for batch in batches]


def check_options(stored, seed):
    chance = random.Random(seed)
    fields, weights, options = draw_options(chance)
    layout, ranks = chance.choice(list(stored.values())), chance.choice([1, 2, 3])
    least, most = options["length_range"] or (0, math.inf)
    wanted = [
        {(number, key) for key, value in VALUES[number].items() if least <= len(value["mel"]) <= most}
        for number in range(len(weights))
    ]
    if options["length_range"]:
        options["bucket_by"] = "mel"

    def loaders(count, state=None, **changes):
        corpora = [
            Corpus(
                {name: Field(*own[name], **field) for name, field in fields.items()}
                | {"other": Field(*own["ids"], key=partner), "speaker": {f"k{n}": n % 7 for n in range(60)}},
                weight=weight,
            )
            for own, weight in zip(layout, weights, strict=False)
        ]
        given = corpora if len(corpora) > 1 else corpora[0].fields
        made = [Loader(given, num_replicas=count, rank=rank, **options | changes) for rank in range(count)]
        for loader in made if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)))
        return made

    def steps_of(made, count=None):
        each = [list(itertools.islice(loader, count)) for loader in made]
        assert len(set(map(len, each))) == 1 or not options["even"]
        return [[batch for batch in step if batch] for step in itertools.zip_longest(*each)]

    def check_rows(steps):
        """At no step has a corpus given one key twice more than another."""
        counts = [collections.Counter(dict.fromkeys(each, 0)) for each in wanted]
        for step in steps:
            for corpus, key in itertools.chain(*map(rows_of, step)):
                counts[corpus][corpus, key] += 1
            assert all(max(each.values()) - min(each.values()) <= 1 for each in counts)
        assert [each.keys() for each in counts] == wanted
        if weights[0]:
            assert abs(counts[1].total() - 3 * counts[0].total()) < 1.2 * len(wanted[1])

    whole = loaders(ranks)
    epochs = [steps_of(whole) for _ in range(2)]
    assert [len(steps) for steps in epochs] == [options["steps"] or len(whole[0])] * 2
    for batch in itertools.chain(*epochs[0], *epochs[1]):
        check_batch(batch, fields, options)
    check_rows(epochs[0] + epochs[1])
    is_whole = not options["steps"] and not weights[0]
    assert not is_whole or sum(len(batch["keys"]) for batch in itertools.chain(*epochs[1])) == sum(
        map(len, wanted)
    )

    stopped, done = loaders(ranks), chance.randrange(1, max(len(epochs[1]), 2))
    for loader in stopped:
        loader.set_epoch(1)
    assert as_bytes(itertools.chain(*steps_of(stopped, done))) == as_bytes(itertools.chain(*epochs[1][:done]))
    state = stopped[0].state_dict()
    if state["is_over"]:
        return
    assert as_bytes(itertools.chain(*steps_of(loaders(ranks, state)))) == as_bytes(
        itertools.chain(*epochs[1][done:])
    )
    other = loaders(1, state, batch_size=3)
    rest = steps_of(other)
    check_rows(epochs[0] + epochs[1][:done] + rest + steps_of(other))
    rows = [row for step in epochs[1][:done] + rest for batch in step for row in rows_of(batch)]
    assert not is_whole or sorted(rows) == sorted(set().union(*wanted))


MORE_SEEDS = [
    pytest.param(range(start, start + 240), marks=pytest.mark.long) for start in range(80, 2000, 240)
]


@pytest.mark.parametrize("seeds", [[*range(80), 717], *MORE_SEEDS])
def test_any_options_give_what_numpy_makes_of_the_records(stored, seeds):
    for seed in seeds:
        try:
            check_options(stored, seed)
        except (AssertionError, phonocache.CacheError) as error:
            raise AssertionError(f"seed {seed}: {draw_options(random.Random(seed))}") from error
