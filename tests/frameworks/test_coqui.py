"""Coqui TTS's real classes and trainer. Whatever installs the patch does so in a process of its own."""

import itertools
import multiprocessing
import os
import runpy
import shutil
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from trainer import Trainer, TrainerArgs
from TTS.config import BaseAudioConfig, BaseDatasetConfig
from TTS.tts.configs.fastspeech2_config import Fastspeech2Config
from TTS.tts.datasets import add_extra_keys, load_tts_samples
from TTS.tts.datasets import dataset as native
from TTS.tts.models import delightful_tts, setup_model
from TTS.tts.utils.text.tokenizer import TTSTokenizer
from TTS.utils.audio import AudioProcessor

import phonocache
from phonocache.integrations import coqui
from support.programs import flip_bit

FORK = multiprocessing.get_context("fork")
SCRIPT = Path(__file__).with_name("coqui_train.py")
AUDIO = {"pitch_fmin": 120.0, "pitch_fmax": 400.0, "do_trim_silence": False, "signal_norm": False}


@pytest.fixture(autouse=True)
def default_daemon(daemon, monkeypatch):
    monkeypatch.setenv("PHONOCACHE_SOCKET", str(daemon.socket))
    monkeypatch.setenv("PHONOCACHE_PYTHON", sys.executable)
    monkeypatch.setenv("TRAINER_TELEMETRY", "0")
    monkeypatch.setattr(coqui._datasets._CHOICE, "cache", None)
    torch.set_num_threads(1)


@pytest.fixture
def config(data, scratch):
    shutil.copytree(data / "ljspeech/wavs", scratch / "lj/wavs", copy_function=shutil.copyfile)
    shutil.copyfile(data / "ljspeech/metadata.csv", scratch / "lj/metadata.csv")
    corpus = BaseDatasetConfig(
        formatter="ljspeech", dataset_name="lj", path=str(scratch / "lj"), meta_file_train="metadata.csv"
    )
    folders = {f"{kind}_cache_path": str(scratch / "files" / kind) for kind in ("phoneme", "f0", "energy")}
    config = Fastspeech2Config(
        datasets=[corpus],
        audio=BaseAudioConfig(**AUDIO),
        output_path=str(scratch / "runs"),
        use_phonemes=True,
        phonemizer="espeak",
        phoneme_language="en-us",
        text_cleaner="basic_cleaners",
        batch_size=3,
        eval_batch_size=2,
        epochs=1,
        num_loader_workers=2,
        test_delay_epochs=9,
        save_checkpoints=False,
        **folders,
    )
    small = {"hidden_channels_ffn": 16, "num_heads": 1, "num_layers": 1, "dropout_p": 0.0}
    config.model_args.update(
        {"hidden_channels": 16, "encoder_params": small, "decoder_params": small, "use_energy": True}
    )
    return config


def rows_of(config):
    return load_tts_samples(config, eval_split=False)[0]


def shortest(config):
    return [row for row in rows_of(config) if row["audio_unique_name"][-1] in "28"]


def in_own_processes(function, *arguments):
    """One for each argument, forked."""
    results = FORK.SimpleQueue()
    processes = [FORK.Process(target=lambda each=each: results.put(function(each))) for each in arguments]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(processes)
    return [results.get() for _ in processes]


def computed(cache):
    return {entry["name"]: entry["computed"] for entry in cache.status()["datasets"]}


def test_coquis_failures_and_their_cure(config, daemon, cache, scratch, tally):
    def both(text, add_blank=False):
        """What Coqui's class and ours give, or raise, and then what is right."""
        config.add_blank = add_blank
        tokenizer, rows = (
            TTSTokenizer.init_from_config(config)[0],
            [{"audio_unique_name": f"lj#{text[0]}", "text": text, "language": "", "audio_file": "a.wav"}],
        )
        for kind in (native.PhonemeDataset, coqui.PhonemeDataset):
            try:
                yield list(kind(rows, tokenizer, config.phoneme_cache_path)[0]["token_ids"])
            except (ValueError, EOFError) as error:
                yield error
        yield tokenizer.text_to_ids(text)

    theirs, ours, first = both("A cat.")
    assert theirs == ours == first
    for change in ({"text": "A dog barks."}, {"text": "A cat.", "add_blank": True}):
        theirs, ours, right = both(**change)
        assert theirs == first != right == ours

    theirs, ours, _ = both("…", add_blank=True)
    assert (len(theirs), type(ours), "lj#…" in str(ours)) == (1, phonocache.InvalidValueError, True)

    *_, right = both("Both are damaged.")
    os.truncate(Path(config.phoneme_cache_path, native.string2filename("lj#B") + "_phoneme.npy"), 3)
    daemon.stop()
    for data_file in daemon.data_files():
        if np.int64(right).tobytes() in data_file.read_bytes():
            flip_bit(data_file, np.int64(right).tobytes())
    daemon.start()
    theirs, ours, _ = both("Both are damaged.")
    assert ("pickle" in str(theirs), ours) == (True, right)

    tokenizer = TTSTokenizer.init_from_config(config)[0]
    rows = [
        {"audio_unique_name": f"lj#{i}", "text": f"row {i}", "language": "", "audio_file": "a.wav"}
        for i in range(6)
    ]
    text_to_ids = tokenizer.text_to_ids
    for kind in (native.PhonemeDataset, coqui.PhonemeDataset):
        dataset, together = kind(rows, tokenizer, config.phoneme_cache_path), FORK.Barrier(8)

        def counted(text, language, kind=kind, together=together):
            tally.add(kind.__module__)
            if kind is native.PhonemeDataset and text == "row 0":
                together.wait()  # All eight have missed, as they do when they start together.
            return text_to_ids(text, language)

        def epoch(_, dataset=dataset):
            try:
                return [list(dataset[i]["token_ids"]) for i in range(6)]
            except (ValueError, EOFError):
                return None

        tokenizer.text_to_ids = counted
        epochs = in_own_processes(epoch, *range(8))
    assert epochs == [[text_to_ids(row["text"]) for row in rows]] * 8
    assert (
        tally.events.count(coqui.PhonemeDataset.__module__) == 6 < 13 <= tally.events.count(native.__name__)
    )


def test_the_trainer_gets_the_same_batches_and_a_second_run_computes_nothing(config, daemon, cache, scratch):
    config.shuffle = False
    config.save_json(str(scratch / "config.json"))
    words = [scratch / "config.json", scratch / "batches.pt"]

    def train(patched):
        if patched:
            coqui.install()
        runpy.run_path(str(SCRIPT))["main"](*map(str, words))

    daemon.cli("run", "--patch", "coqui", "--", sys.executable, SCRIPT, *words, cwd=scratch)
    runs, first = [torch.load(words[1])], computed(cache)
    assert not list(scratch.rglob("*.npy"))
    assert first["coqui/phonemes"] == first["coqui/pitch"] == 8
    for patched in (True, False):
        in_own_processes(train, patched)
        runs.append(torch.load(words[1]))
    assert computed(cache) == first
    assert (scratch / "files/f0/pitch_stats.npy").exists()
    assert len(runs[0]) == 3
    for run in runs[:2]:
        torch.testing.assert_close(run, runs[2], rtol=0, atol=0)


@pytest.mark.parametrize(("name", "field"), [("F0Dataset", "f0"), ("EnergyDataset", "energy")])
def test_values_follow_the_audio_and_its_settings(config, cache, scratch, name, field):
    rows = shortest(config)

    def check(turn):
        theirs, ours = (
            getattr(module, name)(rows, AudioProcessor(config.audio), cache_path=str(scratch / f"{turn}"))
            for module in (native, coqui)
        )
        for index in range(2):
            np.testing.assert_array_equal(ours[index][field], theirs[index][field], strict=True)

    check(0)
    audio, rate = soundfile.read(rows[0]["audio_file"])
    soundfile.write(rows[0]["audio_file"], audio[:20_000], rate)
    check(1)
    config.audio.hop_length = 200
    check(2)


def speaker(folder: Path, hertz: int, names: str, **more: str) -> list[dict[str, str]]:
    """Rows as Coqui's formatters give them. A higher voice is louder too, so that energy tells them apart."""
    (folder / "wavs").mkdir(parents=True, exist_ok=True)
    rows = []
    for index, name in enumerate(names):
        path = str(folder / f"wavs/{name}.wav")
        tone = np.sin(np.arange(6000) * 2 * np.pi * (hertz + 5 * index) / 22050)
        soundfile.write(path, tone * (hertz + 20 * index) / 500, 22050)
        rows.append(
            {"text": "a cat", "audio_file": path, "root_path": str(folder), "speaker_name": "s", **more}
        )
    return add_extra_keys(rows, "", "")


@pytest.fixture
def new_run(monkeypatch):
    """Forget what only a process knows."""
    return lambda: monkeypatch.setattr(coqui._statistics, "_known", {})


@pytest.fixture
def energy(config, scratch):
    """The mean and deviation that rows get: ours under one cache path, or Coqui's own under a new one."""

    def energy(rows, module=coqui):
        path = config.energy_cache_path if module is coqui else f"{tempfile.mkdtemp(dir=scratch)}/new"
        dataset = module.EnergyDataset(rows, AudioProcessor(config.audio), path)
        return dataset.mean, dataset.std

    return energy


def test_the_trainers_word_decides_which_rows_give_the_statistics(config, scratch):
    config.use_phonemes = False
    old, new = speaker(scratch / "c", 130, "abc"), speaker(scratch / "c", 265, "def")

    def run(turn):
        patched, folder, *loaders = turn
        if patched:
            coqui.install()
        config.f0_cache_path, config.energy_cache_path = (str(scratch / folder / kind) for kind in "fe")
        model = setup_model(config)
        sets = [model.get_data_loader(config, is_eval=flag, samples=rows).dataset for rows, flag in loaders]
        return [(float(each.f0_dataset.mean), float(each.energy_dataset.mean)) for each in sets]

    # Once here, or each process would compile pyin.
    AudioProcessor(config.audio).compute_f0(np.ones(6000))
    training = (new[:2], False), (new[2:], True), (new[1:], True)
    (right,) = in_own_processes(run, (False, "theirs", *training))
    assert in_own_processes(run, (True, "ours", (old, False)))[0][0][0] < 150 < right[0][0]
    assert in_own_processes(run, (True, "ours", *training)) == [right]
    assert in_own_processes(run, (True, "ours", (new[2:], True))) == [right[:1]]


def test_the_evaluation_set_gets_the_statistics_of_this_runs_training_set(scratch, energy, new_run, caplog):
    rows = speaker(scratch / "c", 130, "abcd")
    for _ in range(2):
        assert energy(rows[:2]) == energy(rows[2:]) == energy(rows[:2], native)
        new_run()
    assert caplog.text.count("are taken for an evaluation set") == 2
    assert energy(rows[:2]) != energy(rows[1:]) == energy(rows[1:], native)


@pytest.mark.parametrize(
    ("change", "same_process"),
    [("clips", False), *itertools.product(["folder", "speaker", "replaced"], [True, False])],
)
def test_a_new_corpus_gets_its_own_statistics(scratch, energy, new_run, caplog, change, same_process):
    first = energy(speaker(scratch / "old", 130, "ab"))
    if change == "replaced":
        shutil.rmtree(scratch / "old")
    folder, name = "new" if change == "folder" else "old", "other" if change == "speaker" else "s"
    rows = speaker(scratch / folder, 265, "cde", speaker_name=name)
    if not same_process:
        new_run()
    assert energy(rows[:2]) == energy(rows[2:]) == energy(rows[:2], native) != first
    assert caplog.text.count("get statistics of their own") == 1


@pytest.mark.parametrize("more", [{}, {"clips": {}}], ids=["0.1.0", "0.2.0"])
def test_statistics_of_earlier_releases_serve_their_rows_alone(config, cache, scratch, energy, new_run, more):
    rows = speaker(scratch / "c", 130, "abcd")
    energy(rows[:2])
    name = next(each for each in cache.status()["datasets"] if each["name"] == "coqui/energy-statistics")
    stored = cache.dataset(f"{name['name']}@{name['fingerprint']}")
    # Figures that no computation would give.
    record = {**stored[config.energy_cache_path], "figures": (np.float32(1), np.float32(2)), **more}
    for some, right in [(rows[:2], (1, 2)), (rows[2:], energy(rows[2:], native))]:
        stored.put(config.energy_cache_path, record, (record["source"], {}) if more else record["source"])
        new_run()
        assert energy(some) == right


@pytest.mark.parametrize("adopt", [False, True])
@pytest.mark.parametrize("more", [{}, {"audio_file": None}])
def test_phonemes_need_no_audio(config, monkeypatch, adopt, more):
    monkeypatch.setattr(coqui._datasets._CHOICE, "adopt", adopt)
    tokenizer = TTSTokenizer.init_from_config(config)[0]
    rows = [{"audio_unique_name": "lj#a", "text": "A cat.", "language": "", **more}]
    theirs, ours = (
        module.PhonemeDataset(rows, tokenizer, config.phoneme_cache_path)[0] for module in (native, coqui)
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("model_name", ["xtts", "characters", "phonemes"])
def test_a_trainer_that_uses_no_cached_dataset_is_told_so(config, scratch, caplog, monkeypatch, model_name):
    monkeypatch.setattr(coqui._datasets._CHOICE, "used", False)
    config.use_phonemes, config.compute_f0, config.compute_energy = model_name == "phonemes", False, False
    rows = rows_of(config)

    def warnings(_):
        coqui.install()
        coqui.install()
        model = setup_model(config)
        trainer = Trainer(
            TrainerArgs(), config, config.output_path, model=model, parse_command_line_args=False
        )
        if model_name == "xtts":
            from TTS.tts.layers.xtts.trainer.gpt_trainer import GPTArgs, GPTTrainer, GPTTrainerConfig

            # Its constructor needs the published checkpoints, and its loader does not.
            trainer.model = model = GPTTrainer.__new__(GPTTrainer)
            torch.nn.Module.__init__(model)
            trainer.config = model.config = GPTTrainerConfig(model_args=GPTArgs(), batch_size=2)
            model.xtts = types.SimpleNamespace(tokenizer=None)
        assert len(trainer.get_train_dataloader(rows))
        return [record.getMessage() for record in caplog.records if record.name == "phonocache"]

    (said,) = in_own_processes(warnings, None)
    names = {"xtts": ["GPTTrainer"], "characters": ["ForwardTTS"], "phonemes": []}[model_name]
    assert len(said) == len(names)
    assert all(f"caches nothing for {name}" in text for name, text in zip(names, said, strict=True))


@pytest.mark.long
def test_two_ranks_share_the_work(config, cache, scratch):
    rows = rows_of(config)

    def rank(number):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", f"file://{scratch}/ranks", rank=number, world_size=2)
        coqui.install()
        loader = setup_model(config).get_data_loader(config, samples=rows)
        return float(loader.dataset.f0_dataset.mean), sum(len(batch["pitch"]) for batch in loader)

    first, second = in_own_processes(rank, 0, 1)
    assert (first, first[1], computed(cache)["coqui/pitch"]) == (second, 4, 8)


def test_delightful_tts(config, cache, scratch, monkeypatch):
    def load_audio(path):
        audio, rate = soundfile.read(path, dtype="float32")
        return torch.from_numpy(audio)[None], rate

    # PyPI's decoder for torchaudio needs CUDA.
    monkeypatch.setattr(delightful_tts, "load_audio", load_audio)

    def items(patched):
        if patched:
            coqui.install()
        folders = {
            f"{kind}_cache_path": str(scratch / str(patched) / kind)
            for kind in ("phoneme", "f0", "attn_prior")
        }
        dataset = delightful_tts.ForwardTTSE2eDataset(
            samples=shortest(config),
            ap=AudioProcessor(config.audio),
            tokenizer=TTSTokenizer.init_from_config(config)[0],
            compute_f0=True,
            precompute_num_workers=0,
            **folders,
        )
        return [
            (str(dataset[1][name].dtype), dataset[1][name].sum(), dataset[1][name].shape)
            for name in ("token_ids", "pitch", "attn_prior")
        ]

    assert in_own_processes(items, True) == in_own_processes(items, False)
    assert not list((scratch / "True").rglob("*.npy"))
    assert computed(cache)["coqui/attention-priors"] == 1


@pytest.mark.long
def test_spawned_workers_keep_the_patch(config, cache, scratch):
    def epoch(_):
        coqui.install()
        config.compute_f0 = False
        dataset = setup_model(config).get_data_loader(config, samples=shortest(config)).dataset
        return len(
            list(
                torch.utils.data.DataLoader(
                    dataset, num_workers=1, collate_fn=dataset.collate_fn, multiprocessing_context="spawn"
                )
            )
        )

    assert (in_own_processes(epoch, None), computed(cache)["coqui/phonemes"]) == ([2], 2)
    assert not list(scratch.rglob("*.npy"))


@pytest.mark.long
def test_build_names_a_row_without_tokens_and_training_computes_no_other(config, daemon, cache, scratch):
    config.compute_f0, config.add_blank = False, True
    good = rows_of(config)
    with (scratch / "lj/metadata.csv").open("a") as manifest:
        manifest.write("LJ001-0009|…|…\n")
    config.save_json(str(scratch / "config.json"))
    done = daemon.cli("build", "--coqui", "config.json", "--part", "phonemes", cwd=scratch, status=1)
    assert 'config.json: lj#wavs/LJ001-0009: InvalidValueError: "…\\n" gives no tokens' in done.stderr
    dataset = coqui.PhonemeDataset(good, TTSTokenizer.init_from_config(config)[0], None)
    assert all(dataset[index]["token_ids_len"] for index in range(8))
    dataset.values.cache.status()  # reports the hits
    assert (daemon.dataset("coqui/phonemes")["computed"], daemon.dataset("coqui/phonemes")["hits"]) == (8, 8)


@pytest.mark.long
def test_a_cache_folder_is_adopted_on_request_and_rebuild_computes_it(config, daemon, cache, scratch):
    rows = rows_of(config)
    Path(config.f0_cache_path).mkdir(parents=True)
    for row in rows:
        np.save(
            f"{config.f0_cache_path}/{native.string2filename(row['audio_unique_name'])}_pitch.npy", [200.0]
        )
    os.truncate(
        f"{config.f0_cache_path}/{native.string2filename(rows[1]['audio_unique_name'])}_pitch.npy", 130
    )
    config.save_json(str(scratch / "config.json"))
    daemon.cli("build", "--coqui", "config.json", "--adopt", cwd=scratch)
    dataset = coqui.F0Dataset(rows, AudioProcessor(config.audio), normalize_f0=False)
    assert [len(dataset[index]["f0"]) == 1 for index in range(3)] == [True, False, True]
    assert (computed(cache)["coqui/phonemes"], computed(cache)["coqui/pitch"]) == (8, 8)
    np.save(
        f"{config.f0_cache_path}/{native.string2filename(rows[2]['audio_unique_name'])}_pitch.npy", [99.0]
    )
    daemon.cli("build", "--coqui", "config.json", "--adopt", "--part", "pitch", cwd=scratch)
    assert (computed(cache)["coqui/pitch"], list(dataset[2]["f0"])) == (9, [99.0])
    daemon.cli("rebuild", "coqui/pitch")
    assert (len(dataset[0]["f0"]) > 1, computed(cache)["coqui/pitch"]) == (True, 17)


def test_a_random_cleaner_is_refused_unless_allowed(config):
    tokenizer = TTSTokenizer.init_from_config(config)[0]
    tokenizer.text_cleaner = lambda text, lang: f"{text} {np.random.randint(10**9)}"
    rows = [{"audio_unique_name": "lj#a", "text": "A cat.", "language": ""}]

    def read(allow_random):
        coqui.install(allow_random=allow_random)
        return list(coqui.PhonemeDataset(rows, tokenizer, config.phoneme_cache_path)[0]["token_ids"])

    def both(_):
        with pytest.raises(phonocache.InvalidValueError, match="is random"):
            read(False)
        return read(True) == read(True)

    assert in_own_processes(both, None) == [True]


def test_a_changed_hook_is_an_error(monkeypatch):
    monkeypatch.setattr(native.PhonemeDataset, "compute_or_load", lambda self, item: None)
    with pytest.raises(
        phonocache.CacheError, match=r"coqui-tts .* PhonemeDataset.compute_or_load takes \(self, item\)"
    ):
        coqui.install()
