"""Fine-tunes Whisper for a few steps. It is the usual recipe, with `cached_map` in the place of `map`.

python examples/whisper_finetune.py metadata.csv WAVS [LANGUAGE [CHECKPOINT]]
"""

import sys
import tempfile
from functools import partial
from typing import Any

import datasets
import soundfile
import soxr
from transformers import (
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    WhisperForConditionalGeneration,
    WhisperProcessor,
)

import phonocache
from phonocache.integrations.datasets import cached_map


def features(audio: str, extractor: Any) -> dict[str, Any]:
    wave, rate = soundfile.read(audio, dtype="float32", always_2d=True)
    wave = soxr.resample(wave.mean(axis=1), rate, extractor.sampling_rate)
    return {"input_features": extractor(wave, sampling_rate=extractor.sampling_rate).input_features[0]}


def labels(text: str, tokenizer: Any) -> dict[str, Any]:
    return {"labels": tokenizer(text).input_ids}


def prepare(table: datasets.Dataset, processor: Any) -> datasets.Dataset:
    """In two steps, so that another language or a corrected transcript leaves the features alone."""
    table = cached_map(
        table,
        features,
        "whisper/features",
        input_columns="audio",
        files=["audio"],
        fn_kwargs={"extractor": processor.feature_extractor},
    )
    return cached_map(
        table, labels, "whisper/labels", input_columns="text", fn_kwargs={"tokenizer": processor.tokenizer}
    )


def collate(processor: Any, rows: list[dict[str, Any]]) -> Any:
    inputs = [{"input_features": row["input_features"]} for row in rows]
    batch = processor.feature_extractor.pad(inputs, return_tensors="pt")
    padded = processor.tokenizer.pad([{"input_ids": row["labels"]} for row in rows], return_tensors="pt")
    # The model puts the first token back itself.
    batch["labels"] = padded["input_ids"].masked_fill(padded["attention_mask"] == 0, -100)[:, 1:]
    return batch


def read_table(manifest: str, wavs: str) -> datasets.Dataset:
    rows = phonocache.read_manifest(manifest)
    return datasets.Dataset.from_list(
        [{"audio": f"{wavs}/{row['key']}.wav", "text": row["text"]} for row in rows]
    )


def main(
    manifest: str, wavs: str, language: str = "english", checkpoint: str = "openai/whisper-tiny"
) -> float:
    processor = WhisperProcessor.from_pretrained(checkpoint, language=language, task="transcribe")
    table = prepare(read_table(manifest, wavs), processor)
    with tempfile.TemporaryDirectory() as folder:
        arguments = Seq2SeqTrainingArguments(
            folder, per_device_train_batch_size=2, max_steps=2, save_strategy="no"
        )
        model = WhisperForConditionalGeneration.from_pretrained(checkpoint)
        trainer = Seq2SeqTrainer(model, arguments, partial(collate, processor), table)
        return float(trainer.train().training_loss)


if __name__ == "__main__":
    print(f"loss {main(*sys.argv[1:]):.3f}")
