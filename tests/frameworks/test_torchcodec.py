"""`cache.build` on Hugging Face's `Audio`, which torchcodec decodes."""

import io

import datasets
import numpy as np
import pytest
import soundfile
from datasets import Audio, LargeList, List


def clip(samples, level=0.25):
    wave = np.stack([np.full(samples, level), np.zeros(samples)], axis=1)
    soundfile.write(out := io.BytesIO(), wave, 16_000, format="WAV")
    return {"bytes": out.getvalue(), "path": None}


def table_of(cells, feature):
    features = datasets.Features({"id": datasets.Value("string"), "audio": feature})
    return datasets.Dataset.from_dict({"id": list("abc"[: len(cells)]), "audio": cells}, features)


def sound(audio):
    if isinstance(audio, dict):
        return {name: sound(item) for name, item in audio.items()}
    if isinstance(audio, list | np.ndarray):
        return [sound(item) for item in audio]
    if audio is None or isinstance(audio, str):
        return str(audio)
    samples = audio.get_all_samples()
    return f"{list(samples.data.shape)} at {samples.sample_rate} Hz, {samples.data.sum():.3f}"


def sound_of_row(row):
    return sound(row["audio"])


def in_a_loop(rows):
    return {row["id"]: sound(row["audio"]) for row in rows}


def test_an_audio_column_counts_by_its_bytes_and_rate_and_is_decoded_only_to_compute(
    cache, scratch, monkeypatch, tally
):
    def decode_example(self, value, **options):
        tally.add()
        return usual(self, value, **options)

    def build(rate, samples):
        (scratch / "b.wav").write_bytes(clip(samples)["bytes"])
        rows = table.cast_column("audio", Audio(sampling_rate=rate))
        result = cache.build(
            "d", rows, lambda wave: [*map(len, wave)], load=lambda audio: audio["array"], batch_size=1
        )
        return result.computed, result.dataset["b"]

    usual = Audio.decode_example
    monkeypatch.setattr(Audio, "decode_example", decode_example)
    table = table_of([clip(100), {"bytes": None, "path": str(scratch / "b.wav")}], Audio())
    builds = [build(8000, 700), build(8000, 700), build(8000, 900), build(16_000, 900)]
    assert (builds, len(tally.events)) == ([(2, 350), (0, 350), (1, 450), (2, 900)], 5)


STEPS = {
    "filter": lambda rows: rows.filter(lambda row: row["audio"].metadata.num_channels),
    "map": lambda rows: rows.map(lambda row: {"more": 1}),
    "typed map": lambda rows: rows.map(lambda row: row, features=rows.features),
    "batched map": lambda rows: rows.map(lambda batch: batch, batched=True).filter(bool).shuffle(seed=0),
    "format": lambda rows: rows.with_format("torch").filter(bool),
    "threads": lambda rows: rows.decode(num_threads=2),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("feature", [Audio(), Audio(16_000), Audio(8000, num_channels=1)], ids=repr)
def test_a_stream_finds_the_records_of_its_table(cache, scratch, step, feature):
    (scratch / "b.wav").write_bytes(clip(700)["bytes"])
    table = table_of([clip(500), {"bytes": None, "path": str(scratch / "b.wav")}], feature)
    table.to_parquet(scratch / "a.parquet")
    streams = [table.to_iterable_dataset(), datasets.IterableDataset.from_parquet(str(scratch / "a.parquet"))]
    results = [cache.build("d", rows, sound) for rows in [*map(STEPS[step], streams), table]]
    assert ([result.computed for result in results], dict(results[0].dataset)) == (
        [2, 0, 0],
        in_a_loop(table),
    )
    (scratch / "b.wav").write_bytes(clip(700, 0.5)["bytes"])
    result = cache.build("d", STEPS[step](streams[0]), sound)
    assert (result.computed, dict(result.dataset)) == (1, in_a_loop(table))


@pytest.mark.parametrize(
    "rows_of",
    [
        lambda table: [*table],
        lambda table: table.with_transform(lambda batch: batch),
        # `datasets` ignores such a cast, so the features say something else than the cells do.
        lambda table: table.to_iterable_dataset().filter(bool).cast_column("audio", Audio(4000)),
    ],
)
def test_a_decoder_counts_by_the_sound_that_it_gives(cache, rows_of):
    for feature in Audio(), Audio(8000), Audio(8000, num_channels=1):
        rows = rows_of(table_of([clip(500), clip(700)], feature))
        results = [cache.build("d", rows, sound) for _ in range(2)]
        assert ([result.computed for result in results], dict(results[1].dataset)) == (
            [2, 0],
            in_a_loop(rows),
        )


NESTINGS = {
    "list": (List(Audio(8000)), lambda cell: [clip(300), None, cell]),
    "large list": (LargeList(List(Audio())), lambda cell: [[cell], [clip(300)]]),
    "dict": ({"near": Audio(8000), "far": Audio()}, lambda cell: {"near": cell, "far": clip(300)}),
    "turns": (
        List({"who": datasets.Value("string"), "said": Audio()}),
        lambda cell: [{"who": "x", "said": cell}],
    ),
}
FORMS = {
    "table": lambda table: table,
    "numpy": lambda table: table.with_format("numpy"),
    "stream": lambda table: table.to_iterable_dataset(),
    "mapped": lambda table: table.to_iterable_dataset().map(lambda row: row),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("nesting", NESTINGS)
def test_audio_may_be_nested(cache, nesting, form):
    feature, around = NESTINGS[nesting]
    for level, computed in (0.25, 2), (0.25, 0), (0.5, 1):
        rows = FORMS[form](table_of([around(clip(500)), around(clip(700, level))], feature))
        result = cache.build("d", rows, sound_of_row)
        assert (result.computed, dict(result.dataset)) == (computed, in_a_loop(rows))


def test_a_clip_that_cannot_be_decoded_costs_itself_alone(cache):
    table = table_of([[clip(500)], [{"bytes": b"no sound", "path": None}]], List(Audio()))
    assert [*cache.build("d", table, sound, skip_bad=True).rejected] == ["b"]
    stream = table_of([clip(0), clip(500)], Audio()).to_iterable_dataset().map(lambda row: row)
    assert [*cache.build("e", stream, sound, skip_bad=True).rejected] == ["a"]
