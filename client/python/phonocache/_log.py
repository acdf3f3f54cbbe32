"""The package's warnings."""

import logging


def log(message: str) -> None:
    logging.getLogger("phonocache").warning("phonocache: %s", message)
