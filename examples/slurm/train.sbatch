#!/bin/sh
# Usage: PHONOCACHE_REMOTE=URL sbatch train.sbatch MANIFEST
# Trains on two nodes. Each has a daemon of its own, and fetches from the remote what it reads.
#SBATCH --nodes=2 --ntasks-per-node=1
set -eu

export MASTER_ADDR="${MASTER_ADDR:-$(scontrol show hostnames | head -n 1)}"

# shellcheck disable=SC2016  # The variables are expanded on each node.
srun sh -c '
    phonocache --dir "${LOCAL_SCRATCH:-/var/tmp}/phonocache-$SLURMD_NODENAME-$(id -u)" run -- \
        torchrun --nnodes "$SLURM_NNODES" --node-rank "$SLURM_NODEID" --master-addr "$MASTER_ADDR" train.py "$1"
' sh "$1"
