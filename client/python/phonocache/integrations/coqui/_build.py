"""The producer behind `phonocache build --coqui`."""

import json
import os
import sys
from typing import Any

from TTS.config import load_config
from TTS.tts.datasets import load_tts_samples
from TTS.tts.models import setup_model

from ..._building.following import Following, origin_of
from ..._building.job import Job
from ..._follow import on_demand
from . import _datasets


def _dataset(part: str, config: Any, rows: list[_datasets.Row]) -> Any:
    model = setup_model(config)
    if part == "phonemes":
        return _datasets.PhonemeDataset(rows, model.tokenizer, config.phoneme_cache_path)
    if part == "energy":
        return _datasets.EnergyDataset(
            rows, model.ap, config.get("energy_cache_path"), normalize_energy=False
        )
    delightful = type(model).__module__ == _datasets.DELIGHTFUL
    kind = sys.modules[_datasets.DELIGHTFUL].ForwardTTSE2eF0Dataset if delightful else _datasets.F0Dataset
    return kind(samples=rows, ap=model.ap, cache_path=config.get("f0_cache_path"), normalize_f0=False)


def _manifest(rows: list[_datasets.Row]) -> str:
    """The rows as JSON lines, in a file that lasts as long as this process."""
    fd = os.memfd_create("rows")
    with open(fd, "w", closefd=False) as file:
        for row in rows:
            fields = {
                "key": row["audio_unique_name"],
                "text": _datasets.text_source(row),
                "clip": row["audio_file"],
            }
            print(json.dumps(fields), file=file)
    return f"/proc/{os.getpid()}/fd/{fd}"


def load(path: str, part: str, adopt: bool, allow_random: bool) -> tuple[Job, dict[str, Any]]:
    """Give the job for one part, by default the first, and what the command needs to know of it."""
    _datasets.install(adopt=adopt, allow_random=allow_random)
    config = load_config(path)
    wanted = {"phonemes": "use_phonemes", "pitch": "compute_f0", "energy": "compute_energy"}
    parts = [name for name, setting in wanted.items() if config.get(setting, False)]
    if not parts or (part and part not in parts):
        raise ValueError(
            f"the config caches {' and '.join(parts) or 'nothing'}; see its {', '.join(wanted.values())}"
        )
    part = part or parts[0]
    separate = any(each["meta_file_val"] for each in config.datasets)
    training, evaluation = load_tts_samples(
        config, eval_split=separate, eval_split_size=config.eval_split_size
    )
    rows = {row["audio_unique_name"]: row for row in training + evaluation}
    dataset = _dataset(part, config, list(rows.values()))

    def phonemes(key: str, text: str) -> Any:
        return dataset.compute(rows[key])

    def from_audio(key: str, audio: str) -> Any:
        return dataset.compute(rows[key])

    class AsTrainer(Following):
        """The variant is the trainer's, and so is the code that a trace names."""

        def guard_of(self, variant: dict[str, Any]) -> Any:
            return on_demand.guard_of(dataset.values, dataset.computation({}), None)

        def choose(self, request: dict[str, Any]) -> dict[str, Any]:
            guard = self.guard = self.guard_of({})
            return {
                "config": json.dumps(request["config"]),
                "function": guard.facts(),
                **origin_of(guard),
                "checks": guard.requested_checks,
                "variant": {},
            }

    hello = {
        "config": dataset.values.config,
        "stamp": dataset.values.fingerprint,
        "manifest": _manifest(training + evaluation),
        "part": part,
        "parts": parts,
    }
    if part == "phonemes":
        return Job(phonemes, "coqui", following=AsTrainer), hello
    return Job(from_audio, "coqui", files=("audio",), following=AsTrainer), {**hello, "audio": "{clip}"}
