"""A script's side of `phonocache verify --recompute`, which runs it up to the build in question."""

import functools
import os
import sys
from typing import NamedTuple, NoReturn

from .._channel import Channel


class Question(NamedTuple):
    channel: Channel
    text: str  # as `asked` in builder.h
    differing: dict[str, str]

    def answer(self, recomputed: int) -> NoReturn:
        """Whatever the script would do after the build is left undone."""
        sys.stdout.flush()
        self.channel.send({"recomputed": recomputed, "differing": self.differing})
        os._exit(0)


@functools.cache
def question() -> Question | None:
    if not os.environ.pop("PHONOCACHE_RECOMPUTE", None):
        return None
    channel = Channel()
    return Question(channel, next(iter(channel)).decode(), {})
