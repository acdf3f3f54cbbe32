"""Answers a worker's requests, for a function that takes one row and has no `load`."""

import itertools
from collections.abc import Iterator
from typing import Any

from .. import _native
from .._follow.own_variant import OwnVariant
from .binding import UsageError, bind
from .failing import Replies
from .following import Following, Prepared, Request

# Rows are prepared together, so that one request finds those that memoized calls have stored.
_PREPARED_AT_ONCE = 64


class Answering:
    def __init__(self, following: Following, hello: dict[str, Any], replies: Replies) -> None:
        self.following, self.calling, self.hello, self.replies = following, following.calling, hello, replies

    def serve(self, requests: Iterator[dict[str, Any]]) -> None:
        for request in requests:
            self.answer(request)

    def guard_for(self, request: dict[str, Any]) -> OwnVariant | None:
        return self.following.guard_of(request["variant"]) if "variant" in request else None

    def bindings(self, names: list[str]) -> dict[str, Any]:
        try:
            has_files = self.calling.takes_files
            return {"bindings": bind(self.hello, names.__contains__, names, "text" in names, has_files)}
        except UsageError as error:
            return {"unfit": str(error)}

    def answer(self, request: dict[str, Any]) -> None:
        send, guard = self.replies.channel.send, None
        try:
            if "choose" in request:
                send(self.following.choose(request))
            elif "bind" in request:
                send(self.bindings(request["bind"]))
            elif "code_for" in request:
                send(self.following.code_for(request["code_for"]))
            else:
                guard = self.guard_for(request)
        except Exception as error:
            for _ in request.get("compute", [None]):
                send(self.replies.for_error(error))
            return
        for start in range(0, len(rows := request.get("compute", ())), _PREPARED_AT_ONCE):
            self.compute(guard, rows[start : start + _PREPARED_AT_ONCE])
        if guard:
            guard.evidence.probes.accept_own_changes()

    def compute(self, guard: OwnVariant | None, rows: list[Request]) -> None:
        """Each reply goes at once, so that a row which hangs or crashes holds no other back."""
        following, channel = self.following, self.replies.channel
        ready: list[Prepared] = []
        stored: set[str] = set()
        if guard and not guard.past and all(type(row[2]) is dict for row in rows):
            try:
                ready = [following.prepare(guard, row) for row in rows]
                stored = following.memoized_already(guard, ready)
            except Exception:  # A bad row fails again in its turn.
                ready = []
        for row, prepared in itertools.zip_longest(rows, ready):
            try:
                if not guard:
                    channel.send_value(_native.pack(following.call(row).run()))
                elif guard.past and (old := following.recall(guard, row)):
                    channel.send({"size": len(old), "is_unchanged": True}, old)
                else:
                    if not prepared:
                        stored = following.memoized_already(
                            guard, [prepared := following.prepare(guard, row)]
                        )
                    value, inputs = following.compute(guard, prepared, stored)
                    channel.send_value(_native.pack(value), _native.trace_bytes(inputs))
            except Exception as error:
                channel.send(self.replies.for_error(error))
