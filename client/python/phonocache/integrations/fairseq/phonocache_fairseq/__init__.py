"""What fairseq imports for `--user-dir`."""

from phonocache.integrations.fairseq import install

install()
