"""Other ways to feed a trainer. Each stores the corpus, and gives a function that makes its loader."""

import functools
import os

import lmdb
import numpy as np
import torch

BATCH = 32


def collate(items):
    """Gives the padded tokens and mels."""
    fields = zip(*items, strict=True)
    return [
        torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, field)), batch_first=True)
        for field in fields
    ]


def data_loader(dataset, workers, kind=torch.utils.data.DataLoader, **options):
    options = {"shuffle": True, "collate_fn": collate, **options}
    return kind(dataset, batch_size=BATCH, num_workers=workers, persistent_workers=workers > 0, **options)


class Items:
    def __init__(self, keys, read):
        self.keys, self.read = list(keys), read

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        return self.read(self.keys[index])


def npy_items(folder, corpus):
    for key, (ids, mel) in corpus.items():
        np.save(f"{folder}/{key}.ids.npy", ids)
        np.save(f"{folder}/{key}.mel.npy", mel)
    return Items(corpus, lambda key: (np.load(f"{folder}/{key}.ids.npy"), np.load(f"{folder}/{key}.mel.npy")))


def npy_files(folder, corpus):
    return functools.partial(data_loader, npy_items(folder, corpus))


def py_lmdb(folder, corpus):
    with lmdb.open(folder, map_size=1 << 34) as environment, environment.begin(write=True) as transaction:
        for key, (ids, mel) in sorted(corpus.items()):
            transaction.put(f"{key}.ids".encode(), ids.tobytes(), append=True)
            transaction.put(f"{key}.mel".encode(), mel.tobytes(), append=True)

    @functools.cache
    def getter(_process):
        return lmdb.open(folder, readonly=True, lock=False).begin(buffers=True).get

    def read(key):
        # Padding makes the only copy.
        get = getter(os.getpid())
        mel = np.frombuffer(get(f"{key}.mel".encode()), "float32").reshape(-1, 80)
        return np.frombuffer(get(f"{key}.ids".encode()), "int32"), mel

    return functools.partial(data_loader, Items(corpus, read))


def hugging_face(folder, corpus):
    import datasets

    datasets.disable_progress_bars()
    features = datasets.Features(
        ids=datasets.List(datasets.Value("int32")), mel=datasets.Array2D((None, 80), "float32")
    )
    ids, mels = zip(*corpus.values(), strict=True)
    datasets.Dataset.from_dict({"ids": list(ids), "mel": list(mels)}, features).save_to_disk(folder)

    def make(workers):
        rows = datasets.load_from_disk(folder).with_format("numpy")
        return data_loader(
            rows, workers, collate_fn=lambda rows: collate((row["ids"], row["mel"]) for row in rows)
        )

    return make


def lhotse_features(folder, corpus, writer_type=None):
    """By default with its uncompressed storage, which is its fastest."""
    import lhotse
    from lhotse.dataset import PrecomputedFeatures, SimpleCutSampler

    cuts = []
    with (writer_type or lhotse.NumpyFilesWriter)(f"{folder}/features") as writer:
        for key, (ids, mel) in corpus.items():
            duration, stored = (
                len(mel) / 100,
                (writer.name, writer.storage_path, writer.write(key, mel.copy())),
            )
            features = lhotse.Features("fbank", len(mel), 80, 0.01, 16000, 0, duration, *stored)
            cuts.append(lhotse.MonoCut(key, 0, duration, 0, features=features, custom={"ids": ids}))

    class Batches:
        def __getitem__(self, cuts):
            return *collate((cut.ids,) for cut in cuts), PrecomputedFeatures()(cuts)[0]

    def make(workers):
        sampler = SimpleCutSampler(lhotse.CutSet.from_cuts(cuts), max_cuts=BATCH, shuffle=True)
        return torch.utils.data.DataLoader(
            Batches(), None, sampler=sampler, num_workers=workers, persistent_workers=workers > 0
        )

    return make


def lit_data(folder, corpus):
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import litdata

    writer = litdata.streaming.Cache(folder, chunk_bytes="64MB")
    for index, item in enumerate(corpus.values()):
        writer[index] = item
    writer.done()
    writer.merge()

    def make(workers):
        rows = litdata.StreamingDataset(folder, shuffle=True)
        return data_loader(rows, workers, litdata.StreamingDataLoader, shuffle=None)

    return make


class Epochs:
    def __init__(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(self.epoch())


def spdl_on_npy(folder, corpus):
    """A task is a whole batch, which is faster than one for each file."""
    from spdl.pipeline import PipelineBuilder

    items = npy_items(folder, corpus)

    def epoch(threads):
        order = np.random.permutation(len(items)).tolist()
        pipeline = (
            PipelineBuilder()
            .add_source(order[start : start + BATCH] for start in range(0, len(order), BATCH))
            .pipe(lambda indices: collate(map(items.__getitem__, indices)), concurrency=threads)
            .add_sink(4)
            .build(num_threads=threads)
        )
        with pipeline.auto_stop():
            yield from pipeline

    return lambda workers: Epochs(functools.partial(epoch, max(workers, 1)))


def grain_on_array_record(folder, corpus):
    """Its own file format, uncompressed, with groups of one record as for random access."""
    import grain
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(f"{folder}/records", "group_size:1,uncompressed")
    for ids, mel in corpus.values():
        writer.write(np.int32(len(ids)).tobytes() + ids.tobytes() + mel.tobytes())
    writer.close()

    def parse(record):
        words = np.frombuffer(record, "int32")
        return words[1 : 1 + words[0]], words[1 + words[0] :].view("float32").reshape(-1, 80)

    def make(workers):
        rows = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(f"{folder}/records"))
        batches = rows.shuffle(seed=0).map(parse).batch(BATCH, batch_fn=collate)
        return batches.to_iter_dataset(
            grain.ReadOptions(num_threads=workers, prefetch_buffer_size=2 * workers)
        )

    return make


# Each with the speed that is wanted against it.
PEERS = {
    "`DataLoader` on `.npy` files": (npy_files, 15),
    "`DataLoader` on py-lmdb, unchecked": (py_lmdb, 4),
    "SPDL on `.npy` files": (spdl_on_npy, 3),
    "Grain on ArrayRecord": (grain_on_array_record, 3),
    "Hugging Face `datasets`": (hugging_face, 10),
    "Lhotse's precomputed features": (lhotse_features, 10),
    "LitData": (lit_data, 10),
}
