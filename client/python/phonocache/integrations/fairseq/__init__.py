"""fairseq: HuBERT labels and indexed token datasets, through `--user-dir` or `install()`."""

from pathlib import Path

from ..._frameworks import needs

with needs("fairseq"):
    from ._datasets import HubertDataset, TokenDataset, install


__all__ = ["USER_DIR", "HubertDataset", "TokenDataset", "install"]

# fairseq imports this folder under its bare name, and puts the one above it first on sys.path. Neither may hide a
# real package, so it cannot be this folder itself.
USER_DIR = str(Path(__file__).with_name("phonocache_fairseq"))
