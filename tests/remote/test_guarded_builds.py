"""Doubtful rows, rounded fields and full nodes, in a team."""

import numpy as np
import pytest

import phonocache
from support.building import Corpus
from support.team import mels

pytestmark = pytest.mark.parametrize("store", ["directory"], indirect=True)
ESPEAK = ("--espeak", "en-us")


def project(node):
    corpus = Corpus(node.daemon, node.daemon.directory.with_suffix(".project"))
    corpus.environment = node.environment
    return corpus


def test_a_doubtful_record_that_was_published_stays(node):
    first, second = project(node()), project(node())
    first.manifest({"a": "The ferry left.", "b": "so <unk> there"})
    first.build(*ESPEAK, "--lenient")
    second.manifest({"a": "The ferry left.", "b": "so <unk> there", "c": "and <unk> here"})
    said = second.build(*ESPEAK, status=1)
    assert (said["unchanged"], said["rejected"], sorted(node().dataset())) == (2, 1, ["a", "b"])


def test_nodes_agree_on_the_variant_for_capitals(node):
    first, second = project(node()), project(node())
    first.manifest({"a": "HE GAVE IT TO US"})
    second.manifest({"b": "he gave it to us"})
    assert first.build(*ESPEAK)["fingerprint"] == second.build(*ESPEAK)["fingerprint"]
    dataset = node().dataset()
    assert dataset["a"].tolist() == dataset["b"].tolist()


def test_the_rounded_fields_travel_with_the_variant(node):
    value = dict(zip(["mel", "wave"], np.random.default_rng(0).normal(0, 0.1, (2, 500)), strict=True))
    node().publish({"a": value}, config={}, tolerance={"mel": 1 / 64})
    other = node().dataset(f"d@{node().dataset().fingerprint}")
    other["b"] = value
    for key in "ab":
        assert np.array_equal(other[key]["mel"], np.round(value["mel"] * 32) / 32)
        assert np.array_equal(other[key]["wave"], value["wave"])


def test_a_full_node_keeps_what_it_has_built(node):
    def noise(n):
        return np.random.default_rng(n).random(32_000)

    full, rows = node("--max-size", "3M"), [{"id": n, "n": n} for n in range(8)]
    full.cache.build("first", rows, noise, progress=False)
    full.daemon.restart()
    with pytest.raises(phonocache.FullError, match="phonocache flush"):
        full.connect().build("second", rows, noise, progress=False)
    assert full.daemon.dataset("first")["records"] == 8


def test_a_stream_of_equal_shapes_asks_for_the_axis(node):
    node().publish(mels(range(0, 130, 13)))
    with pytest.raises(phonocache.InvalidValueError, match="axis="):
        list(phonocache.Loader({"mel": node().dataset()}, batch_size=2, bucket_by="mel", stream=True))
