#!/bin/sh
# Usage: PHONOCACHE_REMOTE=URL sbatch build.sbatch MANIFEST
# Phonemizes a manifest in four shards. The remote is s3://BUCKET/PREFIX, or a folder on the shared filesystem.
#SBATCH --array=0-3
set -eu
: "$PHONOCACHE_REMOTE"

# On the node's own disk. With this variable every phonocache command uses that directory's daemon.
export PHONOCACHE_DIR="${LOCAL_SCRATCH:-/var/tmp}/phonocache-$SLURMD_NODENAME-$SLURM_JOB_ID"
trap 'phonocache stop; rm -r "$PHONOCACHE_DIR"' EXIT

phonocache build lj/tokens "$1" --espeak en-us --shard auto
