"""The device of `make test-gpu` and `make bench-gpu`."""

import os
import subprocess
import sys

DEVICE = os.environ.get("PHONOCACHE_TEST_DEVICE") or "cuda"
IS_REHEARSAL = DEVICE == "cpu"
REHEARSAL = "This was a rehearsal on the CPU. It says nothing about a GPU."


def why_absent() -> str | None:
    """It asks another process, since this one could not fork users of CUDA afterwards."""
    asking = [sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]
    if IS_REHEARSAL or subprocess.run(asking).returncode == 0:
        return None
    return f"The torch of {sys.executable} finds no GPU, so nothing was run. REHEARSE=1 runs the code on the CPU."
