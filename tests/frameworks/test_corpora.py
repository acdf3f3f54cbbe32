"""`cache.build` on the field's containers, and `cached_map`."""

import dataclasses
import datetime
import io
import tarfile

import datasets
import lhotse
import numpy as np
import pandas
import pyarrow
import pyarrow.dataset
import pyarrow.parquet
import pytest
import soundfile
import torch
import webdataset

import phonocache
from phonocache._building.corpora import stream
from phonocache._building.undecoded import Undecoded
from phonocache.integrations.datasets import cached_map


def wav_bytes(samples):
    soundfile.write(out := io.BytesIO(), np.zeros(samples), 16_000, format="WAV")
    return out.getvalue()


ROWS = [{"id": f"k{i}", "wav": wav_bytes(100 * i)} for i in range(1, 6)]
LENGTHS = {f"k{i}": 100 * i for i in range(1, 6)}


def decode(wav):
    return {"wave": soundfile.read(io.BytesIO(wav))[0]}


def lengths(wave):
    return list(map(len, wave))


def shard_in(folder):
    folder.mkdir(exist_ok=True)
    with tarfile.open(folder / "a.tar", "w") as tar:
        for row in ROWS:
            member = tarfile.TarInfo(f"{row['id']}.wav")
            member.size = len(row["wav"])
            tar.addfile(member, io.BytesIO(row["wav"]))
    return webdataset.WebDataset(str(folder / "a.tar"), shardshuffle=False)


def test_every_container_of_the_same_bytes_gives_the_same_records(cache, scratch):
    table = pyarrow.Table.from_pylist(ROWS)
    pyarrow.parquet.write_table(table, parquet := scratch / "a.parquet")
    containers = [
        shard_in(scratch),
        table,
        pyarrow.parquet.ParquetFile(parquet),
        pyarrow.parquet.ParquetFile(parquet).iter_batches(2),
        pyarrow.dataset.dataset(parquet),
        pandas.DataFrame(ROWS),
        datasets.Dataset.from_list(ROWS),
        datasets.Dataset.from_list(ROWS).to_iterable_dataset(),
    ]
    results = [
        cache.build("d", rows, lengths, load=decode, batch_size=2, length="wav") for rows in containers
    ]
    assert [(result.computed, result.unchanged) for result in results] == [(5, 0)] + [(0, 5)] * 7
    assert dict(results[-1].dataset) == LENGTHS


def size_of(sample):
    return len(sample["wav"])


def sizes_of(batch):
    return [size_of(sample) for sample in batch]


class Hooked(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_forward_hook(
            lambda _, args, kwargs, value: language_of(kwargs["sample"]), with_kwargs=True
        )

    def forward(self, sample):
        return size_of(sample)


def language_of(sample):
    return sample["__url__"].split("/")[-2]


@pytest.mark.parametrize(
    ("function", "options", "last"),
    [
        (torch.no_grad()(sizes_of), {"batch_size": 2}, 1044),
        (lambda size: size, {"load": size_of}, 1044),
        (lambda wav, **rest: len(wav), {}, 1044),
        (lambda size: size, {"load": language_of}, "de"),
        (Hooked, {}, "de"),
        (lambda wav, **rest: language_of(rest), {}, "de"),
        (lambda sample, __url__: __url__.split("/")[-2], {}, "de"),
    ],
)
def test_moved_shards_are_computed_again_only_by_code_that_reads_their_place(
    cache, scratch, function, options, last
):
    assert cache.build("d", shard_in(scratch / "en"), function, **options).computed == 5
    result = cache.build("d", shard_in(scratch / "de"), function, **options)
    assert (result.computed, result.dataset["k5"]) == (5 if last == "de" else 0, last)


def test_moved_shar_files_are_computed_again_only_by_code_that_reads_their_place(cache, scratch):
    def samples(cut):
        return cut.resample(8000).load_audio().size

    def language(cut):
        return str(cut.shard_origin).split("/")[-2]

    (scratch / "en").mkdir()
    lhotse.CutSet([noise(scratch, "a").to_cut().with_id("a")]).to_shar(scratch / "en", {"recording": "wav"})
    cuts = lhotse.CutSet.from_shar(in_dir=scratch / "en")
    assert [cache.build(each.__name__, cuts, each).computed for each in (samples, samples, language)] == [
        1,
        0,
        1,
    ]
    cuts = lhotse.CutSet.from_shar(in_dir=(scratch / "en").rename(scratch / "de"))
    assert cache.build("samples", cuts, samples).computed == 0
    assert cache.build("language", cuts, language).dataset["a"] == "de"


def test_a_cut_counts_by_its_audio_and_its_place_in_it(cache, scratch):
    for row in ROWS:
        (scratch / f"{row['id']}.wav").write_bytes(row["wav"])
    lhotse.CutSet.from_manifests(lhotse.RecordingSet.from_dir(scratch, "*.wav")).to_file(
        scratch / "cuts.jsonl.gz"
    )

    def build(cuts):
        return cache.build(
            "d",
            cuts,
            lambda wave: [[each.size, float(each.max())] for each in wave],
            load=lambda cut: cut.load_audio(),
            key="recording_id",
            length="duration",
            max_tokens=0.05,
        )

    cuts = lhotse.load_manifest_lazy(scratch / "cuts.jsonl.gz")
    assert [build(cuts).computed for _ in range(2)] == [5, 0]
    soundfile.write(scratch / "k2.wav", np.full(200, 0.5), 16_000)
    result = build(
        cut.truncate(duration=0.01, preserve_id=True) if cut.recording_id == "k5" else cut for cut in cuts
    )
    assert (result.computed, result.dataset["k2"], result.dataset["k5"]) == (2, [200, 0.5], [160, 0])


def noise(scratch, name, seed=0, channels=1):
    wave = np.random.default_rng(seed).uniform(-0.5, 0.5, (4000, channels))
    soundfile.write(scratch / f"{name}.wav", wave, 16_000)
    return lhotse.Recording.from_file(scratch / f"{name}.wav")


@dataclasses.dataclass
class Offset(lhotse.augmentation.AudioTransform):
    by: float

    def __call__(self, samples, sampling_rate):
        return samples + self.by

    def reverse_timestamps(self, offset, duration, sampling_rate):
        return offset, duration


def test_a_changed_cut_counts_by_what_makes_its_audio(cache, scratch):
    def cuts(n, seed):
        cut, both = noise(scratch, "a").to_cut(), noise(scratch, "both", channels=2).to_cut()
        other = noise(scratch, "other", seed)
        own = dataclasses.replace(cut.recording, transforms=[Offset(n / 8)])
        made = {
            "resample": cut.resample(4000 * n),
            "speed": cut.perturb_speed(1 + n / 4),
            "volume": both.perturb_volume(n / 4),
            "clipping": cut.clip_amplitude(gain_db=3.0 * n, oversampling=None),
            "codec": cut.compress("mp3", compression_level=n / 4),
            "own": own.to_cut(),
            "pad": cut.resample(8000).pad(n, direction="both"),
            "room": cut.perturb_volume(n).reverb_rir(other.perturb_volume(2)),
            "mix": cut.mix(other.to_cut().truncate(duration=0.1), snr=n).pad(1).reverb_rir(other),
        }
        return [cut.with_id(name) for name, cut in made.items()]

    def build(cuts):
        result = cache.build("d", cuts, lambda cut: cut.load_audio())
        for cut in cuts:
            np.testing.assert_allclose(result.dataset[cut.id], cut.load_audio(), atol=1e-5)
        return result.computed

    lhotse.CutSet(cuts(1, 0)).to_file(scratch / "cuts.jsonl")
    assert [build(cuts(1, 0)), build(cuts(1, 0)), build([*lhotse.load_manifest(scratch / "cuts.jsonl")])] == [
        9,
        0,
        0,
    ]
    assert [build(cuts(1, 1)), build(cuts(2, 1))] == [2, 9]


@pytest.mark.long
def test_a_cut_in_a_random_room_is_refused_as_random(cache, scratch):
    cuts = [noise(scratch, "a").to_cut().reverb_rir(room_rng_seed=1, source_rng_seed=1)]
    with pytest.raises(phonocache.InvalidValueError, match="is random"):
        cache.build("d", cuts, lambda cut: cut.load_audio())
    results = [cache.build("d", cuts, lambda cut: cut.load_audio(), allow_random=True) for _ in range(2)]
    assert [result.computed for result in results] == [1, 0]


def test_audio_stays_encoded_and_its_table_unchanged():
    """test_torchcodec.py decodes it."""
    cell, audio = {"bytes": ROWS[0]["wav"], "path": None}, datasets.Audio(8000)
    features = datasets.Features({"one": audio, "turns": datasets.List({"said": audio})})
    table = datasets.Dataset(pyarrow.table({"one": [cell], "turns": [[{"said": cell}, None]]})).cast(features)
    for rows in table, table.to_iterable_dataset():
        expected = Undecoded(datasets.Audio(8000), cell)
        assert [*stream(rows)] == [{"one": expected, "turns": [{"said": expected}, None]}]
        assert rows.features["one"].decode


def test_tables_give_the_rows_of_a_loop_over_them():
    count = 1500
    columns = {
        "n": [None if i % 7 == 0 else i for i in range(count)],
        "text": [None if i % 5 == 0 else f"row {i}" for i in range(count)],
        "more": [{"ids": [i] * (i % 3), "day": datetime.date(2020, 1, 1 + i % 9)} for i in range(count)],
        "grid": [[[i, 0.5]] * (1 + i % 2) for i in range(count)],
    }
    table = datasets.Dataset.from_dict(columns)
    table = datasets.Dataset.from_dict(
        columns, datasets.Features({**table.features, "grid": datasets.Array2D((None, 2), "float32")})
    )
    parts = datasets.concatenate_datasets([table.select(range(600)), table.select(range(900, count))])
    for rows in table, parts, parts.shuffle(0), parts.select([5, 700, 5]), table.select([]):
        assert repr([*stream(rows)]) == repr([*rows])
        assert repr([*stream(rows := rows.with_format(columns=["grid", "n"]))]) == repr([*rows])
    frame = pandas.DataFrame(columns)
    frame = frame.assign(
        **{kind: frame["n"].astype(kind) for kind in ("float32", "Float32", "Int64", "category", "string")},
        at=pandas.to_datetime(frame["n"]),
    )
    for rows in frame, frame[::-2], frame[["n", "n"]], frame[:0]:
        usual = [dict(zip(rows.columns, row, strict=True)) for row in rows.itertuples(index=False)]
        assert repr([*stream(rows)]) == repr(usual)


TABLE = {"text": [f"row {i}" for i in range(8)], "ids": [[i] for i in range(8)], "n": list(range(8))}


def edit_in_place(row):
    row["ids"].append(9)
    row["size"] = len(row["text"])
    del row["n"]
    return row


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda row: {"wave": np.ones((2, row["n"] + 1), np.float32), "none": []}, {}),
        (edit_in_place, {}),
        (edit_in_place, {"remove_columns": ["text"]}),
        (lambda row: {**row, "text": row["text"].upper()}, {"remove_columns": ["ids"]}),
        (lambda row: None, {}),
        (lambda row: {"text": row["text"] if row["n"] % 3 else "other"}, {"writer_batch_size": 3}),
        (
            lambda text, i, end: {"both": f"{text} {i}{end}"},
            {"input_columns": "text", "with_indices": True, "fn_kwargs": {"end": "!"}},
        ),
        (
            lambda batch: {"twice": [2 * n for n in batch["n"]]},
            {"batched": True, "batch_size": 3, "num_proc": 2},
        ),
        (lambda n, i: {"sum": np.add(n, i)}, {"batched": True, "input_columns": ["n"], "with_indices": True}),
    ],
)
def test_cached_map_gives_what_map_does(cache, function, options):
    table = datasets.Dataset.from_dict(TABLE)
    usual = table.map(function, **options)
    for _ in range(2):
        ours = cached_map(table, function, cache=cache, **options)
        assert (ours.to_dict(), ours.features) == (usual.to_dict(), usual.features)


@pytest.mark.parametrize("kind", [None, "numpy"])
def test_cached_map_passes_the_columns_that_a_format_leaves_out(cache, kind):
    table = datasets.Dataset.from_dict(TABLE).with_format(kind, columns=["ids"])

    def twice(row):
        return {"twice": 2 * row.get("n", 0), "kind": type(row["ids"]).__name__}

    ours, usual = cached_map(table, twice, cache=cache), table.map(twice)
    assert (ours.with_format(None).to_dict(), ours.format) == (
        usual.with_format(None).to_dict(),
        usual.format,
    )


def test_cached_map_formats_each_row_by_itself(cache):
    def longest(batch):
        return {"f": batch["f"], "most": [max(batch["f"])] * len(batch["f"])}

    table = datasets.Dataset.from_dict({"f": [123456.789, 0.2]})
    for given in (table.with_format("numpy"), table.with_transform(longest)):
        ours, usual = cached_map(given, lambda row: row, cache=cache), given.map(lambda row: row)
        assert ours.with_format(None).to_dict() == usual.with_format(None).to_dict()


def test_cached_map_computes_only_new_rows_and_never_reuses_a_stale_table(cache, scratch, tally):
    def weigh(row):
        tally.add(row["text"])
        return {"weight": row["n"] * int((scratch / "factor").read_text())}

    def weights(table, **options):
        return list(
            cached_map(table, weigh, cache=cache, **options).map(lambda row: {"w": row["weight"]})["w"]
        )

    (scratch / "factor").write_text("1")
    datasets.Dataset.from_dict(TABLE).save_to_disk(scratch / "table")
    table = datasets.load_from_disk(scratch / "table")
    assert weights(table) == weights(table, num_proc=2) == TABLE["n"]
    assert weights(table.filter(lambda row: row["n"] % 2).select([3, 0, 0])) == [7, 1, 1]
    splits = cached_map(
        table.add_item({"text": "new", "ids": [], "n": 8}).train_test_split(3), weigh, cache=cache
    )
    assert (sorted([*splits["train"]["weight"], *splits["test"]["weight"]]), tally.events[8:]) == (
        [*range(9)],
        ["new"],
    )
    (scratch / "factor").write_text("10")
    assert weights(table) == [10 * n for n in TABLE["n"]]


def test_cached_map_refuses_a_random_function_unless_allowed(cache):
    def dither(row):
        return {"n": row["n"] + np.random.normal(0, 1e-6)}

    table = datasets.Dataset.from_dict(TABLE)
    with pytest.raises(phonocache.InvalidValueError, match="is random"):
        cached_map(table, dither, cache=cache)
    first, second = (cached_map(table, dither, cache=cache, allow_random=True) for _ in range(2))
    assert first.to_dict() == second.to_dict()


def test_cached_map_drops_no_row(cache):
    table = datasets.Dataset.from_dict(TABLE)
    with pytest.raises(phonocache.InvalidValueError, match="keeps each row"):
        cached_map(table, lambda batch: {"n": batch["n"][1:]}, cache=cache, batched=True)
    with pytest.raises(phonocache.InvalidValueError, match="row 0: ZeroDivisionError"):
        cached_map(table, lambda row: {"n": 1 / row["n"]}, cache=cache)


def test_cached_map_sees_an_edit_beside_what_cannot_be_stored_and_gives_formatted_batches(cache):
    def count(row):
        row["meta"]["n"] += 1
        return row

    table = datasets.Dataset.from_list(
        [{"meta": {"day": datetime.date(2020, 1, 1), "n": 1}, "a": [1, 2]}] * 2
    )
    with pytest.raises(phonocache.InvalidValueError, match="date"):
        cached_map(table, count, cache=cache)
    arrays = table.remove_columns("meta").with_format("numpy")
    assert cached_map(arrays, lambda batch: {"b": batch["a"] * 2}, batched=True, cache=cache)[0][
        "b"
    ].tolist() == [2, 4]


def test_a_batch_may_give_a_data_frame(cache):
    rows = [{"id": n, "n": n} for n in range(5)]
    built = cache.build("d", rows, lambda n: pandas.DataFrame({"score": n}), batch_size=4, progress=False)
    assert built.dataset.get_many(["3", "4"]) == [{"score": 3}, {"score": 4}]


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (
            lambda batch: {"all": [" ".join(batch["text"])]},
            {"batched": True},
            "row 0, .* 1 values of 'all' for 8 rows",
        ),
        (lambda row: {"x": 1 / (row["n"] - 5)}, {}, "row 5: ZeroDivisionError"),
        (lambda row, rank: row, {"with_rank": True}, "devices="),
    ],
)
def test_cached_map_names_what_it_cannot_do(cache, function, options, cause):
    with pytest.raises(phonocache.InvalidValueError, match=cause):
        cached_map(datasets.Dataset.from_dict(TABLE), function, cache=cache, **options)


def test_cached_map_on_a_second_node_computes_nothing(start_daemon, scratch, tally):
    def length(row):
        tally.add(row["text"])
        return {"length": len(row["text"])}

    for _ in range(2):
        cache = phonocache.connect(start_daemon().socket, remote=scratch / "remote")
        table = datasets.Dataset.from_dict({"text": ["a", "bb"]})
        assert list(cached_map(table, length, cache=cache, ignore=["tally"])["length"]) == [1, 2]
    assert sorted(tally.events) == ["a", "bb"]
