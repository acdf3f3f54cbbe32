"""Run by torchrun: two epochs under each start method, with every array compared to the expected one."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

import phonocache


class Tokens(torch.utils.data.Dataset):
    def __init__(self, tokens, keys):
        self.tokens, self.keys = tokens, keys

    def __len__(self):
        return len(self.keys)

    def __getitem__(self, index):
        return self.keys[index], self.tokens[self.keys[index]]


def counters(cache):
    dist.barrier()
    (entry,) = cache.status()["datasets"]
    dist.barrier()
    return torch.tensor([entry["direct_hits"], entry["socket_hits"]])


def main(socket, expected_file, report_file):
    dist.init_process_group("gloo")
    expected = json.loads(Path(expected_file).read_text())
    cache = phonocache.connect(socket)
    data = Tokens(cache.dataset("lj/tokens"), list(expected))
    sampler = DistributedSampler(data)
    report = {}
    for method in ("fork", "spawn", "forkserver"):
        loader = DataLoader(
            data, 64, sampler=sampler, num_workers=4, collate_fn=list, multiprocessing_context=method
        )
        for epoch in (1, 2):
            sampler.set_epoch(epoch)
            before = counters(cache)
            equal = torch.tensor(
                sum(
                    ids.dtype == "int32" and ids.tolist() == expected[key]
                    for batch in loader
                    for key, ids in batch
                )
            )
            dist.all_reduce(equal)
            direct, through_socket = (counters(cache) - before).tolist()
            report[f"{method} {epoch}"] = {"equal": int(equal), "direct": direct, "socket": through_socket}
    if dist.get_rank() == 0:
        Path(report_file).write_text(json.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.set_forkserver_preload(["torch"])
    main(*sys.argv[1:])
