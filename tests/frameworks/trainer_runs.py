"""One rank of many small training runs under one framework: trainer_runs.py FUNCTION DIRECTORY.

DIRECTORY/FUNCTION-RANK.json gets, for each run's name, the epoch and the keys of every step. Each function imports
its own framework, which is slow, and so also runs that framework's example.
"""

import collections
import contextlib
import faulthandler
import gc
import itertools
import json
import os
import pickle
import runpy
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import phonocache
from phonocache.torch import BucketBatchSampler, Corpus, Field, Loader

EPOCHS = 3
LIMITS = {"batch_size": 5, "max_tokens": 150}
SOURCES = list(itertools.product(("loader", "sampler"), LIMITS))
MIXER = "mixer", "batch_size"

directory = Path(sys.argv[2])
tokens = phonocache.connect().dataset("tokens")
keys = sorted(tokens)
runs = collections.defaultdict(list)


def collate(some_keys):
    ids, lengths = tokens.get_padded(some_keys)
    return {"ids": torch.as_tensor(ids), "ids_lengths": torch.as_tensor(lengths), "keys": some_keys}


def drawn(batch, generator):
    """Its keys say all that was drawn."""
    draws = zip(batch["keys"], batch["crop_starts"].tolist(), batch["other_lengths"].tolist(), strict=True)
    return {**collate(batch["keys"]), "keys": [f"{key} {rest} {generator.random()}" for key, *rest in draws]}


def make(kind, limit, workers=0, smaller=False):
    limits = {limit: LIMITS[limit] * 3 // 5 if smaller else LIMITS[limit]}
    if kind == "loader":
        return Loader({"ids": tokens}, keys, bucket_by="ids", **limits)
    if kind == "mixer":
        fields = {"ids": Field(tokens, hop=1), "other": Field(tokens, key=lambda _, rng: rng.choice(keys))}
        corpora = [Corpus(fields, weight=2), Corpus(fields, keys[:20], 1)]
        return Loader(corpora, crop=20, steps=7, transform=drawn, **limits)
    sampler = BucketBatchSampler(tokens, keys, **limits)
    return DataLoader(keys, batch_sampler=sampler, collate_fn=collate, num_workers=workers)


def note(name, epoch, batch):
    assert torch.equal(batch["ids"], collate([key.split()[0] for key in batch["keys"]])["ids"])
    runs[name].append((epoch, batch["keys"]))


def run_example(name, *words):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/trainers" / name))["main"]
    main(str(directory / "private"), *words)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(100, 1)

    def forward(self, ids, ids_lengths, keys):
        return {"loss": self.embedding(ids).mean()}


def stop():
    dist.init_process_group("gloo")
    for limit in LIMITS:
        loader = make("loader", limit)
        loader.set_epoch(1)
        for batch in itertools.islice(loader, 2):
            note(limit, 1, batch)
        if dist.get_rank() == 0:
            torch.save(loader.state_dict(), directory / f"{limit}.pt")
    # Ranks 0 and 1 are tensor-parallel peers, and so are 2 and 3.
    groups = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    for batch in Loader({"ids": tokens}, batch_size=5, process_group=groups[dist.get_rank() % 2]):
        note("peers", 0, batch)


def plain():
    early = {source: make(*source) for source in SOURCES}
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model())

    def train(name, epoch, batches):
        for batch in batches:
            model(**batch)["loss"].backward()
            note(name, epoch, batch)

    for kind, limit in SOURCES:
        for way, batches in {"default": make(kind, limit), "early": early[kind, limit]}.items():
            for epoch in range(EPOCHS):
                if kind == "sampler":
                    batches.batch_sampler.set_epoch(epoch)
                train(f"{kind} {limit} {way}", epoch, batches)
    for limit in LIMITS:
        for way in "", ", smaller":
            loader = make("loader", limit, smaller=bool(way))
            loader.load_state_dict(torch.load(directory / f"{limit}.pt"))
            for epoch in (1, 2):
                train(f"{limit} from 4 ranks{way}", epoch, loader)
    rank = dist.get_rank()
    for name, options in {"seeds": {"seed": rank}, "order": {"keys": keys[:: 1 - 2 * rank]}}.items():
        try:
            len(Loader({"ids": tokens}, batch_size=7, **options))
        except phonocache.InvalidValueError as error:
            runs[name].append(str(error))
    share = keys[rank::2]
    if rank == 0:
        list(itertools.islice(Loader({"ids": tokens}, keys[:50], 5), 3))
    dist.barrier()
    if rank == 0:
        time.sleep(0.2)  # so that the other meets what the preview has left
    first, second = (Loader({"ids": tokens}, part, 5) for part in (keys[:30], keys[30:]))
    for name, batches in {
        "in turns": itertools.chain(*(first, second)[:: 1 - 2 * rank]),
        "own share": Loader({"ids": tokens}, share, 5, num_replicas=1),
        "loader's share": Loader({"ids": tokens}, share, 5),
        "sampler's share": BucketBatchSampler(tokens, share, 5),
        "sampler's seeds": BucketBatchSampler(tokens, keys, 11, seed=rank),
        "sampler's order": BucketBatchSampler(tokens, keys[:: 1 - 2 * rank], 12),
    }.items():
        try:
            runs[name].append(len(list(batches)))
        except phonocache.InvalidValueError as error:
            runs[name].append(str(error))


def lightning():
    from lightning import LightningModule, Trainer
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Module(LightningModule):
        def __init__(self, name, source):
            super().__init__()
            self.name, self.source, self.model = name, source, Model()
            self.options = {"smaller": "smaller" in name, "workers": int("workers" in name)}

        def train_dataloader(self):
            return make(*self.source, **self.options)

        def val_dataloader(self):
            return make("loader", "batch_size") if "validating" in self.name else []

        def training_step(self, batch):
            if "failing" in self.name and self.global_step == 3:
                self.trainer.save_checkpoint(directory / "lightning" / self.name / "step=3.ckpt")
                raise InterruptedError
            note(self.name, self.current_epoch, batch)
            return self.model(**batch)

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                note(f"{self.name} validation", self.current_epoch, batch)

        def configure_optimizers(self):
            assert "estimating" not in self.name or self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters())

    def fit(source, way, *batches, devices=2, save=None, resume=None, **options):
        name = " ".join([*source, way])
        saver = save is not None and ModelCheckpoint(
            directory / "lightning" / name, "{step}", save_top_k=-1, **save
        )
        trainer = Trainer(
            accelerator="cpu",
            devices=devices,
            max_epochs=EPOCHS,
            logger=False,
            callbacks=saver or None,
            enable_checkpointing=bool(saver),
            enable_progress_bar=False,
            enable_model_summary=False,
            **options,
        )
        checkpoint = (
            resume and directory / "lightning" / " ".join([*source, resume[0]]) / f"step={resume[1]}.ckpt"
        )
        trainer.fit(Module(name, source), *batches, ckpt_path=checkpoint)

    each_step = {"every_n_train_steps": 1}
    # Lightning starts the second rank, which runs this script from the top, at the first fit on two devices.
    if "LOCAL_RANK" not in os.environ:
        for source in SOURCES:
            fit(source, "alone", devices=1, save=each_step)
            fit(source, "cut short", devices=1, save={}, max_steps=3)
            with contextlib.suppress(InterruptedError):
                fit(source, "failing", devices=1)
            for way in "cut short", "failing":
                fit(source, f"after {way[:4]}", devices=1, resume=(way, 3))
        for source in SOURCES[::2]:
            fit(source, "with one left", devices=1, resume=("alone", len(make(*source)) - 1))
            batches = make(*source)
            fit(source, "in the last epoch", batches, devices=1, resume=("alone", EPOCHS * len(batches) - 3))
            assert len(list(batches)) == len(batches)
            assert len(pickle.dumps(batches)) < 20_000
        fit(MIXER, "alone", devices=1, save=each_step)
        for every in 0, 1:
            fit(
                MIXER,
                f"smaller {every}",
                devices=1,
                resume=("alone", 9),
                reload_dataloaders_every_n_epochs=every,
            )
    early = {source: make(*source) for source in SOURCES}
    for source in SOURCES:
        fit(source, "early", early[source], make(*source), save={})
        fit(source, "default", save=each_step)
        fit(source, "undistributed", use_distributed_sampler=False)
    fit(("sampler", "max_tokens"), "workers", make("sampler", "max_tokens", workers=1))
    fit(MIXER, "early", save={})
    fit(MIXER, "default", save=each_step)
    for source in *SOURCES, MIXER:
        steps = len(make(*source))
        stops = {
            "first epoch": 2,
            "second epoch": steps + 2,
            "last step": 2 * steps,
            "second epoch, estimating": steps + 2,
        }
        for way, step in stops.items():
            fit(source, f"resumed in {way}", resume=("default", step))
        fit(source, "resumed in between", resume=("early", steps))
    fit(("sampler", "max_tokens"), "resumed in first epoch, workers, estimating", resume=("default", 2))
    for source in SOURCES:
        fit(source, "from 1 rank, validating", resume=("alone", 7))
        fit(source, "smaller, estimating, validating", resume=("default", 3))
    run_example("with_lightning.py", str(directory / "lightning-example"))

    dist.destroy_process_group()
    if os.environ["LOCAL_RANK"] == "0":
        for source in SOURCES:
            fit(source, "from 2 ranks, validating", devices=1, resume=("default", 3))
            last = len(runs[" ".join([*source, "default"])]) // EPOCHS
            fit(source, "from the last step of 2 ranks", devices=1, resume=("default", last))


def accelerate():
    from accelerate import Accelerator, DataLoaderConfiguration

    early = {source: make(*source) for source in SOURCES}

    def train(source, way, batches, **options):
        accelerator = Accelerator(dataloader_config=DataLoaderConfiguration(**options))
        model, batches = accelerator.prepare(Model(), batches)
        for epoch in range(EPOCHS):
            steps = 0
            for batch in batches:
                accelerator.backward(model(**batch)["loss"])
                note(" ".join([*source, way]), epoch, batch)
                steps += 1
            assert steps == len(batches)

    for source in SOURCES:
        train(source, "early", early[source])
        train(source, "default", make(*source))
        train(source, "uneven", make(*source), even_batches=False)
    train(("sampler", "max_tokens"), "workers", make("sampler", "max_tokens", workers=1))

    for limit in LIMITS:
        accelerator = Accelerator(dataloader_config=DataLoaderConfiguration(dispatch_batches=True))
        indices = DataLoader(range(len(keys)), batch_sampler=make("sampler", limit).batch_sampler)
        indices = accelerator.prepare(indices)
        for epoch in range(EPOCHS):
            runs[f"sampler {limit} dispatched"] += ((epoch, [keys[i] for i in batch]) for batch in indices)

    train(MIXER, "default", make(*MIXER))
    for (kind, limit), smaller in itertools.product([*SOURCES[:2], MIXER], [False, True]):
        saving, loading = Accelerator(), Accelerator()
        stopped, resumed = make(kind, limit), make(kind, limit, smaller=smaller)
        saving.register_for_checkpointing(stopped)
        loading.register_for_checkpointing(resumed)
        list(itertools.islice(stopped, 2))
        saving.wait_for_everyone()
        saving.save_state(directory / "accelerate" / limit)
        saving.wait_for_everyone()
        loading.load_state(directory / "accelerate" / limit)
        for epoch in range(EPOCHS):
            for batch in (
                resumed if epoch or limit != "max_tokens" else loading.skip_first_batches(resumed, 2)
            ):
                note(f"{kind} {limit} {'smaller' if smaller else 'resumed in first epoch'}", epoch, batch)
    run_example("with_accelerate.py")


def trainer():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    gc.freeze()  # or most of the time goes to the collections that each Trainer asks for

    def train(source, way, is_prepared=False, saves=(), resume=None, **options):
        name = " ".join([*source, way])

        class Noting(Trainer):
            def get_train_dataloader(self):
                batches = make(*source, smaller="smaller" in way)
                return self.accelerator.prepare(batches) if is_prepared else batches

            def training_step(self, model, inputs, *rest):
                note(name, counter.epoch, inputs)
                return super().training_step(model, inputs, *rest)

        class Counter(TrainerCallback):
            def on_epoch_begin(self, args, state, control, **_):
                self.epoch = int(state.epoch or 0)

            def on_step_end(self, args, state, control, **_):
                control.should_save = state.global_step in saves
                make("loader", "batch_size", smaller=True).set_epoch(0)  # as for samples to log

        options = {
            "save_strategy": "no",
            "use_cpu": True,
            "report_to": "none",
            "disable_tqdm": True,
            **options,
        }
        arguments = TrainingArguments(directory / "trainer" / name, num_train_epochs=EPOCHS, **options)
        checkpoint = (
            resume and directory / "trainer" / " ".join([*source, resume[0]]) / f"checkpoint-{resume[1]}"
        )
        Noting(Model(), arguments, callbacks=[counter := Counter()]).train(checkpoint and str(checkpoint))
        dist.barrier()

    def evaluate(source):
        class Counting(Model):
            def forward(self, ids, ids_lengths, keys):
                return {"loss": ids_lengths.double().mean(), "logits": ids_lengths}

        class Evaluating(Trainer):
            def get_eval_dataloader(self, eval_dataset=None):
                return self.accelerator.prepare(make(*source))

        def count(predicted):
            return {"rows": len(predicted.predictions), "sum": int(predicted.label_ids.sum())}

        arguments = TrainingArguments(
            directory / "trainer", use_cpu=True, report_to="none", label_names=["ids_lengths"]
        )
        metrics = Evaluating(Counting(), arguments, eval_dataset=keys, compute_metrics=count).evaluate()
        runs[" ".join([*source, "evaluated"])] += [
            metrics[f"eval_{name}"] for name in ("rows", "sum", "loss")
        ]

    for source in *SOURCES, MIXER:
        train(source, "prepared", True)
        train(source, "accumulating", gradient_accumulation_steps=3)
        steps = len(make(*source))
        stops = {"first epoch": 2, "second epoch": steps + 2, "last step": 2 * steps}
        train(source, "default", saves=stops.values())
        for way, step in stops.items():
            train(source, f"resumed in {way}", resume=("default", step))
        train(source, "resumed in second epoch, prepared", True, resume=("default", steps + 2))
        try:
            train(source, "smaller", resume=("default", 2))
        except phonocache.InvalidValueError as error:
            runs[" ".join([*source, "refused"])].append(str(error))
        train(source, "smaller, afresh", resume=("default", 2), ignore_data_skip=True)
        if source != MIXER:
            evaluate(source)
    run_example("with_hf_trainer.py", str(directory / "trainer-example"))


if __name__ == "__main__":
    # Ranks that take unequal steps wait for each other, and would outlive the test.
    faulthandler.dump_traceback_later(200, exit=True)
    globals()[sys.argv[1]]()
    (directory / f"{sys.argv[1]}-{os.environ['LOCAL_RANK']}.json").write_text(json.dumps(runs))
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
