"""Answers a worker's requests. While the function runs on a batch, other threads load the next and send the last."""

import concurrent.futures
import dataclasses
import functools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import _native
from .._follow import checks, tracing
from .._follow.copies import copied
from .._follow.inputs import Inputs, share_out
from .._follow.own_variant import OwnVariant
from .._hooks import log
from . import padding
from .calling import Columns, CountError
from .failing import Replies, recover
from .following import Following
from .wording import explain


@dataclasses.dataclass
class Row:
    request: dict[str, Any]
    call: Any = None  # a Call, once the request has been read
    given: dict[str, tracing.Signature] = dataclasses.field(default_factory=dict)  # the files that it names
    trace: tracing.Trace = dataclasses.field(default_factory=tracing.Trace)
    columns: Columns = dataclasses.field(default_factory=dict)
    outcome: bytes | Exception | None = None  # the packed value
    is_recalled: bool = False


class Pipeline:
    def __init__(self, following: Following, replies: Replies, setup: dict[str, Any]) -> None:
        self.following, self.calling, self.replies = following, following.calling, replies
        self.loaders = concurrent.futures.ThreadPoolExecutor(
            setup["load_threads"] if self.calling.load else 1
        )
        self.sender = concurrent.futures.ThreadPoolExecutor(1)
        self.loading: tuple[Inputs, checks.RandomWatch] | None = None
        self.is_first_worker = setup["number"] == 0
        self.has_run_alone = self.has_said_split = False
        self.checked_padding = 0.0  # the most so far, as a share of a row

    def serve(self, requests: Iterator[dict[str, Any]]) -> None:
        if not self.calling.works_ahead:
            for request in requests:
                self.answer(request)
            return
        tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self.read, args=(requests, tasks), daemon=True).start()
        for task in iter(tasks.get, None):
            task()

    def guard_for(self, request: dict[str, Any]) -> OwnVariant | None:
        return self.following.guard_of(request["variant"]) if "variant" in request else None

    def answer(self, request: dict[str, Any]) -> None:
        following, channel = self.following, self.replies.channel
        try:
            if "compute" not in request:
                channel.send(
                    following.choose(request)
                    if "choose" in request
                    else following.code_for(request["code_for"])
                )
            elif (guard := self.guard_for(request)) and (old := following.recall(guard, *request["compute"])):
                channel.send({"size": len(old), "is_unchanged": True}, old)
            elif guard:
                value, inputs = following.compute(guard, *request["compute"])
                channel.send_value(_native.pack(value, 0, inputs))
            else:
                channel.send_value(_native.pack(following.call(*request["compute"]).run()))
        except Exception as error:
            channel.send(self.replies.for_error(error))

    # On other threads, before the function

    def read(self, requests: Iterator[dict[str, Any]], tasks: "queue.SimpleQueue[Any]") -> None:
        try:
            for request in requests:
                if "compute" not in request:
                    tasks.put(functools.partial(self.answer, request))
                    continue
                guard, loads = self.guard_for(request), []
                for row in map(Row, request["compute"]):
                    is_first = guard and self.loading is None
                    loads.append(self.loaders.submit(self.load, guard, row))
                    # It may import a decoder, whose reads can be seen only from then on.
                    concurrent.futures.wait(loads if is_first else [])
                tasks.put(functools.partial(self.compute, guard, loads))
        finally:
            tasks.put(None)

    def load(self, guard: OwnVariant | None, row: Row) -> Row:
        try:
            # Each gets its own copy of the row, since the function may change it.
            row.call = call = self.following.call(row.request)
            run: Callable[[], Columns] = functools.partial(
                self.calling.loaded, self.following.read(row.request)[0]
            )
            if guard is None:
                row.columns = run()
                return row
            if old := self.following.recall(guard, row.request):
                row.outcome, row.is_recalled = old, True
                return row
            if self.loading is None:
                watch = checks.RandomWatch(guard.name, guard.random.is_allowed or not self.calling.load)
                self.loading = Inputs(guard.cache, guard.evidence, guard.use), watch
            inputs, watch = self.loading
            row.given = inputs.look_at_arguments(call)
            row.columns, row.trace = inputs.observe(functools.partial(watch.run, run, False))
        except Exception as error:
            row.outcome = error
        return row

    # On the main thread

    def compute(self, guard: OwnVariant | None, loads: "list[concurrent.futures.Future[Row]]") -> None:
        rows = [load.result() for load in loads]
        loads.clear()
        good = [row for row in rows if row.outcome is None]
        if good and (error := self.attempt(guard, good, [row.columns for row in good])):
            # The failed call may have changed what it was given.
            good = [
                row
                for row in self.loaders.map(functools.partial(self.load, guard), good)
                if row.outcome is None
            ]
            self.split(guard, good, error)
            if good and not any(isinstance(row.outcome, Exception) for row in good):
                self.blame_the_batch(good, error)
        for row in rows:
            row.columns = {}
        self.sender.submit(self.send, guard, rows)

    def blame_the_batch(self, rows: list[Row], error: Exception) -> None:
        if isinstance(error, CountError):
            # Alone, a wrapper such as `(features,)` passes for the one row's value.
            for row in rows:
                row.outcome = error
        elif not self.has_said_split:
            self.has_said_split = True
            log(f"a batch failed and was computed in smaller parts, which is slower: {explain(error)}")

    def split(self, guard: OwnVariant | None, rows: list[Row], error: Exception) -> None:
        # Two rows could pass for the two parts of a tuple, so after a wrong count each goes alone.
        size = 1 if isinstance(error, CountError) else max(-(-len(rows) // 2), 1)
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            if again := self.attempt(guard, part, copied([row.columns for row in part])):
                self.split(guard, part, again)

    def attempt(self, guard: OwnVariant | None, rows: list[Row], columns: list[Columns]) -> Exception | None:
        """Settles the rows, or gives the error for which they have to be split."""
        try:
            for row, value in zip(rows, self.run(guard, rows, columns), strict=True):
                try:
                    row.outcome = _native.pack(value)
                except Exception as error:
                    row.outcome = error
        except Exception as error:
            recover(error)
            if len(rows) > 1:
                return error
            rows[0].outcome = error
        return None

    def run(self, guard: OwnVariant | None, rows: list[Row], columns: list[Columns]) -> list[Any]:
        calling = self.calling
        if guard is None:
            return calling.values(calling.run(columns), len(rows))
        is_checked = self.is_first_worker and not self.has_run_alone and len(rows) > 1
        # The first batch has the longest rows, and so the least padding. One with much more is checked too.
        share = padding.share(columns)
        is_worse = share > max(3 * self.checked_padding, 0.01)
        chosen = {}
        if is_checked or is_worse:
            self.checked_padding = max(share, self.checked_padding)
            chosen = {i: copied(columns[i]) for i in padding.choose(columns)[: 2 if is_checked else 1]}
        (values, is_tuple), trace = guard.inputs.observe(functools.partial(self.call, guard, columns))
        # As in `return features, lengths`, which only a batch of another size shows up.
        if is_tuple and len(rows) > 1 and not self.has_run_alone and not chosen:
            chosen = {0: self.load(guard, Row(rows[0].request)).columns}
        if chosen:
            values = copied(values)  # The function may write each result into the same buffer.
            self.compare(guard, [(rows[i].call.key, values[i], alone) for i, alone in chosen.items()])
        for row, part in zip(rows, share_out(trace, [row.call for row in rows]), strict=True):
            row.trace.absorb(part)
        return list(values)

    def call(self, guard: OwnVariant, columns: list[Columns]) -> tuple[list[Any], bool]:
        def run(columns: list[Columns]) -> tuple[list[Any], bool]:
            result = self.calling.run(columns)
            return self.calling.values(result, len(columns)), isinstance(result, tuple)

        bound = functools.partial(run, columns)
        # A whole batch is too dear to compute twice.
        result: tuple[list[Any], bool] = (
            guard.random.run(bound, guard.evidence.may_be_random) if len(columns) == 1 else bound()
        )
        return result

    def compare(self, guard: OwnVariant, rows: list[tuple[str, Any, Columns]]) -> None:
        self.has_run_alone = True
        for key, batched, columns in rows:
            try:
                with checks.random_state_kept():
                    (alone,), _ = guard.inputs.observe(functools.partial(self.call, guard, [columns]))[0]
            except CountError:
                self.has_run_alone = False
                raise
            except Exception as error:  # It has its value all the same.
                recover(error)
                continue
            if not (guard.random.has_warned or guard.random.is_allowed) and padding.warn(
                guard.name, key, alone, batched
            ):
                self.checked_padding = 1
                break

    # On another thread, after the function

    def send(self, guard: OwnVariant | None, rows: list[Row]) -> None:
        for row in rows:
            try:
                if isinstance(row.outcome, Exception):
                    raise row.outcome
                packed = row.outcome or b""
                if guard and not row.is_recalled:
                    self.following.check_files(row.call)
                    inputs = guard.stamped(guard.inputs.of_trace(row.trace, row.call, row.given))
                    packed = _native.pack(_native.unpack(packed), 0, inputs) if inputs else packed
            except Exception as error:
                self.replies.channel.send(self.replies.for_error(error))
            else:
                self.replies.channel.send({"size": len(packed), "is_unchanged": row.is_recalled}, packed)
