"""Prints what to give fairseq as `--user-dir`."""

from . import USER_DIR

print(USER_DIR)
