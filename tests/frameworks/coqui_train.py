"""An ordinary Coqui training script, which knows nothing of phonocache: coqui_train.py CONFIG BATCHES"""

import sys

import torch
from trainer import Trainer, TrainerArgs
from TTS.config import load_config
from TTS.tts.datasets import load_tts_samples
from TTS.tts.models import setup_model


def main(config_path, batches_path):
    config = load_config(config_path)
    training, evaluation = load_tts_samples(config, eval_split_size=2)
    model, batches = setup_model(config), []
    format_batch = model.format_batch

    def recording(batch):
        batches.append({name: batch[name].clone() for name in ("token_id", "pitch", "energy", "mel")})
        return format_batch(batch)

    model.format_batch = recording
    # Plots and Griffin-Lim would take longer than the training.
    model.train_log = model.eval_log = lambda *_, **__: None
    options = {"train_samples": training, "eval_samples": evaluation, "parse_command_line_args": False}
    Trainer(TrainerArgs(), model.config, config.output_path, model=model, **options).fit()
    torch.save(batches, batches_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
