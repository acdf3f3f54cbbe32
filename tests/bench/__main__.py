"""Measure phonocache beside its peers, and print the figures of docs/internals/performance.md with our targets."""

import argparse
import tempfile
from pathlib import Path

import torch

from . import (
    build_speed,
    building,
    chart,
    checking,
    compression,
    following,
    growth,
    loading,
    packs,
    peers,
    reads,
    scale,
    shaping,
    sharing,
    training,
    ways,
    writes,
)
from .harness import spread
from .setting import Setting

PARTS = {
    part.__name__: part
    for part in (
        *(loading.loader, loading.cold_loader, training.epochs),
        *(shaping.crops, shaping.packing, shaping.mixing),
        *(reads.singles, reads.batches, reads.hits, reads.slices, reads.cold, reads.disk),
        *(compression.compressed_sizes, compression.compressed_reads, compression.compressed_loader),
        *(following.first_calls, following.file_hits, following.ways_in, checking.checked_rows),
        *(writes.puts, writes.fill, writes.builds),
        *(build_speed.token_builds, build_speed.clip_builds, build_speed.large_values),
        *(build_speed.busy_model, building.model_build, building.million_rows),
        *(scale.workers, scale.beside_writes, scale.millions),
        *(growth.result_cost, growth.heap_at_rest, growth.small_records),
        *(packs.pack, packs.large_pack, ways.ways_in_and_out),
        *(sharing.remote_epoch, sharing.remote_delay, sharing.transfers, sharing.over_the_cap),
        *(sharing.remote_millions, sharing.remote_growth, sharing.hits_with_remote),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"only some of: {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--chart", type=Path, help="draw the single reads into this .svg")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="bench-") as root, Setting(Path(root), options.quick) as setting:
        print("| work | phonocache | against | its figure | ratio | wanted |", "| --- " * 6 + "|", sep="\n")
        for name in options.parts or PARTS:
            for row in PARTS[name](setting):
                print(row.markdown(), flush=True)
        if "singles" in (options.parts or PARTS):
            workloads = {name: reads.single_reads(setting, name) for name in ("tokens", "mels")}
            print("\n| store | tokens | mels |", "| --- " * 3 + "|", sep="\n")
            for peer in peers.STORES:
                print(f"| {peer} |", *(f"{spread(times[peer], 'µs')} |" for times in workloads.values()))
            print(f"\nValkey's rows were served by {Path(peers.valkey_program()).name}.")
            if options.chart:
                chart.draw(workloads, options.chart)


main()
