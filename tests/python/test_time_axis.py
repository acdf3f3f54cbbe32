"""Arrays that all have one shape do not show which axis is time."""

import numpy as np
import pytest

import phonocache
from phonocache import Field, Loader


@pytest.fixture
def mels(cache):
    """Of 80 bands and 50 frames, so the longest axis is not time."""
    dataset = cache.dataset("mels")
    dataset.update({key: np.ones((80, 50), "float32") for key in "abcd"})
    return dataset


@pytest.mark.parametrize("limits", [{"max_tokens": 200}, {"batch_size": 4, "bucket_by": "mel"}])
def test_batches_by_length_need_the_axis(mels, limits):
    with pytest.raises(phonocache.InvalidValueError, match=r"'mel'.*\(80, 50\).*axis="):
        Loader({"mel": mels}, **limits)
    (batch,) = Loader({"mel": Field(mels, axis=1)}, shuffle=False, **limits)
    assert batch["mel_lengths"].tolist() == [50] * 4


def test_other_batches_come_without_guessed_lengths(cache, mels, caplog):
    tokens = cache.dataset("tokens")
    tokens.update({key: np.ones(n + 1, int) for n, key in enumerate("abcd")})
    for limits in (
        {"batch_size": 4},
        {"max_tokens": 16},
        {"max_tokens": 4, "lengths": dict.fromkeys("abcd", 1)},
    ):
        (batch,) = Loader({"mel": mels, "ids": tokens}, shuffle=False, **limits)
        assert (batch["mel"].shape, list(batch)) == ((4, 80, 50), ["mel", "ids", "ids_lengths", "keys"])
        with pytest.raises(KeyError, match=r"'mel'.*axis="):
            batch["mel_lengths"]
    assert not caplog.messages


def test_one_long_axis_or_another_record_settles_it(cache, mels):
    waves = cache.dataset("waves")
    waves["a"], mels["other"] = np.ones((1, 300)), np.ones((80, 7), "float32")
    (batch,) = Loader({"mel": mels, "wave": waves}, ["a"], max_tokens=300)
    assert (batch["mel_lengths"].tolist(), batch["wave_lengths"].tolist()) == ([50], [300])


@pytest.mark.parametrize(("axis", "lengths"), [(0, [50, 7]), (-1, [50, 7]), (-2, [80, 80])])
def test_the_sampler_takes_the_axis_that_varies(mels, axis, lengths):
    from phonocache.torch import BucketBatchSampler

    mels["short"] = np.ones((80, 7), "float32")
    assert BucketBatchSampler(mels, ["a", "short"], 2, axis=axis).lengths == lengths
