"""Reads a loader's state of release 0.2.0. That counts batches, so the epoch is drawn again as the release drew it."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .mixing import Mix, Rows
from .order import Batches, Indices, Pool, Rule, Window, cut


def is_state(state: Mapping[str, Any]) -> bool:
    return {"order", "runs", "epoch", "is_over", "seed"} <= state.keys()


def fits(state: Mapping[str, Any], mix: Mix, rule: Rule) -> bool:
    corpus, *others = mix.corpora
    options = [rule.is_bucketed, rule.batch_size, rule.max_tokens, rule.shuffle, rule.drop_last]
    options += [corpus.layout.digest, corpus.window] if corpus.layout else []
    text = repr([option and int(option) for option in options]).encode()
    digest = _native.digest(text + corpus.keys.digest() + _native.digest(corpus.lengths.astype(np.float32)))
    return bool(state["order"] == digest.hex()) and not others and not rule.pack


def _draw(lengths: NDArray[Any], rule: Rule, generator: np.random.Generator, attempt: int = 0) -> Batches:
    kept = np.arange(len(lengths))
    surplus = len(kept) % rule.exact_size if rule.drop_last and rule.exact_size else None
    if not rule.is_bucketed:
        kept = (generator.permutation(kept) if rule.shuffle else kept)[: len(kept) - (surplus or 0)]
        kept = kept[np.lexsort((lengths[kept], np.arange(len(kept)) // 4**attempt))] if attempt else kept
    else:
        kept = kept if surplus is None else np.sort(generator.permutation(kept)[surplus:])
        kept = generator.permutation(kept) if attempt else kept
        jitter = 0.05 / 2**attempt
        blur = generator.uniform(1 - jitter, 1 + jitter, len(kept)) if rule.shuffle and attempt < 4 else 1
        kept = kept[np.argsort(lengths[kept] * blur, kind="stable")]
    return cut(kept, lengths, rule)


def _size(count: int, lengths: NDArray[Any], rule: Rule, seed: int) -> int:
    if rule.exact_size:
        return count // rule.exact_size if rule.drop_last else -(-count // rule.exact_size)
    size = len(_draw(lengths.astype(float), rule, np.random.default_rng([seed, 0])).starts)
    return min(size + size // 50 + 1, count) if rule.shuffle and not rule.is_bucketed else size


def _draw_evenly(lengths: NDArray[Any], rule: Rule, size: int, generator: np.random.Generator) -> Batches:
    attempts = (_draw(lengths, rule, generator, attempt) for attempt in itertools.count())
    batches = next(each for each in attempts if len(each.starts) <= size)
    bounds = np.append(batches.starts, len(batches.places))
    while (lacking := size + 1 - len(bounds)) > 0:
        largest = np.argsort(-np.diff(bounds), kind="stable")[:lacking]
        bounds = np.union1d(bounds, (bounds[largest] + bounds[largest + 1]) // 2)
    return Batches(batches.places, bounds[:-1], bounds[1:])


def _deal(numbers: Indices, ranks: int, rule: Rule, generator: np.random.Generator | None) -> Indices:
    """A row of batch numbers for each step. Streams had no generator."""
    whole = len(numbers) - len(numbers) % ranks
    if generator is None and (rule.drop_last or not len(numbers)):
        return numbers[:whole].reshape(ranks, whole // ranks).T
    if generator is None:
        runs = (run if len(run) else numbers[-1:] for run in np.array_split(numbers, ranks))
        return np.stack(
            [np.pad(run, (0, -(-len(numbers) // ranks) - len(run)), "edge") for run in runs], axis=1
        )
    places = generator.permutation(len(numbers)) if rule.shuffle else np.arange(len(numbers))
    steps = numbers[np.sort(places[:whole])].reshape(-1, ranks)
    steps = generator.permutation(steps) if rule.shuffle else steps
    if rule.drop_last or whole == len(numbers):
        return steps
    return np.vstack([steps, np.resize(numbers[np.roll(places, -whole)], ranks)])


def _numbers_left(size: int, rule: Rule, state: Mapping[str, Any], is_streamed: bool) -> Indices:
    """In the order in which the last run would have given them."""
    left = np.arange(size)
    for run, (ranks, done) in enumerate(state["runs"], 1):
        generator = None if is_streamed else np.random.default_rng([state["seed"], state["epoch"], run])
        steps = _deal(left, ranks, rule, generator)
        left = np.setdiff1d(left, steps[:done])
    if is_streamed:
        return np.intersect1d(left, steps)
    return np.array(list(dict.fromkeys(steps[np.isin(steps, left)].tolist())), np.int64)


def _spans(corpus: Rows, rule: Rule, seed: int, epoch: int) -> list[tuple[Indices, int, int]]:
    """Each window's shards, and its start and stop among their keys."""
    assert corpus.layout
    counts, size = corpus.layout.counts, rule.exact_size

    def shuffled(count: int, *numbers: int) -> Indices:
        return (
            np.random.default_rng([seed, *numbers]).permutation(count) if rule.shuffle else np.arange(count)
        )

    if not size:
        groups = np.array_split(shuffled(len(counts), 0, 0, 1), -(-len(counts) // corpus.window))
        return [(groups[n], 0, int(counts[groups[n]].sum())) for n in shuffled(len(groups), epoch, 0, 2)]
    shards = shuffled(len(counts), epoch, 0, 2)
    ends = np.cumsum(counts[shards])
    bounds = np.unique([0, *ends[corpus.window - 1 : -1 : corpus.window] // size * size, ends[-1]])
    firsts, lasts = np.searchsorted(ends, bounds[:-1], "right"), np.searchsorted(ends, bounds[1:])
    skipped = ends[firsts] - counts[shards[firsts]]
    spans = zip(firsts, lasts, (bounds[:-1] - skipped).tolist(), (bounds[1:] - skipped).tolist(), strict=True)
    return [(shards[first : last + 1], start, stop) for first, last, start, stop in spans]


def windows(mix: Mix, rule: Rule, state: Mapping[str, Any]) -> list[Window]:
    """The batches that are left."""
    (corpus,), seed, epoch = mix.corpora, state["seed"], state["epoch"]
    layout = corpus.layout
    spans = _spans(corpus, rule, seed, epoch) if layout else [(np.arange(0), 0, corpus.count)]

    def indices(number: int) -> Indices:
        shards, start, stop = spans[number]
        return layout.indices(shards)[start:stop] if layout else np.arange(stop)

    sizes = [
        _size(stop - start, corpus.lengths[indices(number) if rule.max_tokens else []], rule, seed)
        for number, (_, start, stop) in enumerate(spans)
    ]

    def pool_of(number: int, wanted: Indices) -> Pool:
        pool = mix.pool_of([[indices(number)]], 0)
        generator = np.random.default_rng([seed, epoch, 0, 3, number] if layout else [seed, epoch])
        batches = _draw_evenly(pool.lengths, rule, sizes[number], generator)
        batches = batches.select(
            generator.permutation(sizes[number])[wanted] if layout and rule.shuffle else wanted
        )
        places = np.concatenate([batches.at(each) for each in range(len(wanted))])
        return pool.select(places, np.cumsum([0, *batches.stops - batches.starts]))

    left, found = _numbers_left(sum(sizes), rule, state, layout is not None), []
    for number, (first, end) in enumerate(itertools.pairwise(np.cumsum([0, *sizes]))):
        if len(wanted := left[(first <= left) & (left < end)] - first):
            pool, (_, start, stop) = functools.partial(pool_of, number, wanted), spans[number]
            count = min(stop - start, sizes[number] * (rule.exact_size or stop))
            found.append(
                Window(count if len(wanted) == sizes[number] else len(pool().rows), pool, len(wanted))
            )
    return found
