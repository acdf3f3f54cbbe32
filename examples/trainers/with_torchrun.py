"""A plain loop that learns to guess the next letter. Run it again, on any number of ranks, and it resumes.

torchrun --nproc-per-node=2 examples/trainers/with_torchrun.py CACHE_DIR RUN_DIR STEPS
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy

import phonocache
from phonocache.torch import Field, Loader


def make_loader(cache_dir: str) -> Loader:
    rows = Path(__file__).parents[1].joinpath("sentences.csv").read_text().splitlines()
    texts = dict(row.split("|") for row in rows)
    tokens = phonocache.open(cache_dir).dataset("example/letters", {"encoding": "utf-8"})
    ids = Field(tokens, compute=lambda key: torch.tensor(list(texts[key].encode())))
    return Loader({"ids": ids}, list(texts), batch_size=2, bucket_by="ids")


def main(cache_dir: str, run_dir: Path, steps: int) -> None:
    dist.init_process_group("gloo")
    loader = make_loader(cache_dir)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(256, 256))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    parts: dict[str, Loader | torch.nn.Module | torch.optim.Optimizer]
    parts = {"loader": loader, "model": model, "optimizer": optimizer}

    step, checkpoint = 0, run_dir / "checkpoint.pt"
    run_dir.mkdir(parents=True, exist_ok=True)
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    while step < steps:
        for batch in loader:  # each pass is the next epoch
            ids = batch["ids"]
            loss = cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:], ignore_index=0)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            if dist.get_rank() == 0:
                print(f"step {step}: loss {loss:.2f}")
                saved = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"step": step, **saved}, run_dir / "unfinished.pt")
                (run_dir / "unfinished.pt").replace(checkpoint)
            if step == steps:
                break
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
