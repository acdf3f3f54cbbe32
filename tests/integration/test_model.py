"""Random operations from several clients, held against a dict."""

import random

import numpy as np
import pytest

import phonocache


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_behaves_as_a_dict_does(daemon, seed):
    generator, model = random.Random(seed), {}
    handles = [phonocache.connect(daemon.socket, direct=i > 0).dataset("d", {}) for i in range(3)]

    def expected(key, source):
        number, stored_source = model.get(key, (None, None))
        return number if source in (None, stored_source) else None

    for step in range(600):
        dataset, key = generator.choice(handles), f"k{generator.randrange(30)}"
        source, value = generator.choice([None, "a", "b"]), np.full(generator.choice([3, 3, 3, 20_000]), step)
        roll = generator.random()
        if roll < 0.25:
            dataset.put(key, value, source)
            model[key] = step, source
        elif roll < 0.5:
            if expected(key, source) is None:
                model[key] = step, source
            assert dataset.get_or_compute(key, lambda value=value: value, source)[-1] == model[key][0]
        elif roll < 0.6:
            assert (dataset.pop(key, None) is None) == (model.pop(key, None) is None)
        elif roll < 0.61:
            dataset.clear()
            model.clear()
        elif roll < 0.62:
            with dataset.rebuild() as fresh:
                fresh[key] = value
            model = {key: (step, None)}
        elif roll < 0.63:
            daemon.restart()
        elif roll < 0.7:
            assert (list(dataset), len(dataset)) == (sorted(model), len(model))
        keys = [key, *(f"k{generator.randrange(30)}" for _ in range(3))]
        found = generator.choice(handles).get_many(keys, [source] * 4)
        assert [None if array is None else array[-1] for array in found] == [
            expected(key, source) for key in keys
        ]
