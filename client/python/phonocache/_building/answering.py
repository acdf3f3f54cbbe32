"""Answers a worker's requests, for a function that takes one row and has no `load`."""

import itertools
from collections.abc import Iterator

from .. import _native
from .._channel import Compute, Reply, Request, RowRequest, Signature
from .._follow.own_variant import OwnVariant
from .binding import UsageError, bind
from .failing import Replies
from .following import Following, Prepared

# Rows are prepared together, so that one request finds those that memoized calls have stored.
_PREPARED_AT_ONCE = 64


class Answering:
    def __init__(self, following: Following, signature: Signature, replies: Replies) -> None:
        self.following, self.calling = following, following.calling
        self.signature, self.replies = signature, replies

    def serve(self, requests: Iterator[Request]) -> None:
        for request in requests:
            if "compute" in request:
                self.compute_all(request)
            else:
                self.answer(request)

    def guard_for(self, request: Compute) -> OwnVariant | None:
        return self.following.guard_of(request["variant"]) if "variant" in request else None

    def bindings(self, names: list[str]) -> Reply:
        try:
            has_files = self.calling.takes_files
            return {"bindings": bind(self.signature, names.__contains__, names, "text" in names, has_files)}
        except UsageError as error:
            return {"unfit": str(error)}

    def answer(self, request: Request) -> None:
        """For one that has no rows to compute."""
        send = self.replies.channel.send
        try:
            if "choose" in request:
                send(self.following.choose(request))
            elif "bind" in request:
                send(self.bindings(request["bind"]))
            elif "code_for" in request:
                send(self.following.code_for(request["code_for"]))
        except Exception as error:
            send(self.replies.for_error(error))

    def compute_all(self, request: Compute) -> None:
        rows = request["compute"]
        try:
            guard = self.guard_for(request)
        except Exception as error:
            for _ in rows:
                self.replies.channel.send(self.replies.for_error(error))
            return
        for start in range(0, len(rows), _PREPARED_AT_ONCE):
            self.compute(guard, rows[start : start + _PREPARED_AT_ONCE])
        if guard:
            guard.evidence.probes.accept_own_changes()

    def compute(self, guard: OwnVariant | None, rows: list[RowRequest]) -> None:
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
                        prepared = following.prepare(guard, row)
                        stored = following.memoized_already(guard, [prepared])
                    value, inputs = following.compute(guard, prepared, stored)
                    channel.send_value(_native.pack(value), _native.trace_bytes(inputs))
            except Exception as error:
                channel.send(self.replies.for_error(error))
