"""For a function with batches or a `load`. While it runs, other threads load the next rows and send the last."""

import concurrent.futures
import dataclasses
import functools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import _native
from .._channel import Checked, Reply, Request, RowRequest, Signature
from .._errors import is_refusal
from .._follow.copies import copied
from .._follow.evidence import Evidence
from .._follow.own_variant import OwnVariant
from .._follow.refuse import batch_check, rounding
from .._follow.refuse.repeatable import Watch
from .._follow.refuse.surroundings import Surroundings
from .._follow.trace import tracing
from .._follow.trace.inputs import Inputs, share_out
from .._log import log
from .answering import Answering
from .calling import Columns, CountError
from .failing import DivergedError, Replies
from .following import Following
from .loaders import Loaders
from .padding import Padding
from .wording import explain

_NOTHING = tracing.Trace()


@dataclasses.dataclass
class Row:
    request: RowRequest
    call: Any = None  # a Call, once the request has been read
    given: dict[str, tracing.Signature] = dataclasses.field(default_factory=dict)  # the files that it names
    trace: tracing.Trace | None = None  # of its loading
    share: tracing.Trace = _NOTHING  # of what its batch has read
    columns: Columns = dataclasses.field(default_factory=dict)
    outcome: bytes | Exception | None = None  # the packed value
    is_recalled: bool = False
    batching: int = _native.BATCHING_ALONE


class Pipeline(Answering):
    def __init__(
        self, following: Following, signature: Signature, replies: Replies, load_threads: int
    ) -> None:
        super().__init__(following, signature, replies)
        self.loaders = Loaders[Row](load_threads if self.calling.load else 1)
        self.sender = concurrent.futures.ThreadPoolExecutor(1)
        self.loading: tuple[Inputs, Watch] | None = None
        self.has_said_split = False
        self.padding = Padding(self.calling, replies.recover)

    def serve(self, requests: Iterator[Request]) -> None:
        tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self.read, args=(requests, tasks), daemon=True).start()
        for task in iter(tasks.get, None):
            task()

    # On other threads, before the function

    def read(self, requests: Iterator[Request], tasks: "queue.SimpleQueue[Any]") -> None:
        try:
            for request in requests:
                if "compute" not in request:
                    tasks.put(functools.partial(self.answer, request))
                    continue
                if "checked" in request:
                    tasks.put(functools.partial(self.check, request["compute"], request["checked"]))
                    continue
                try:
                    guard, loads = self.guard_for(request), []
                except DivergedError as error:
                    self.replies.channel.send(self.replies.for_error(error))
                    return
                if "variant" in request:
                    tasks.put(functools.partial(self.padding.restrict, request["variant"]["batching"]))
                rows, load = list(map(Row, request["compute"])), functools.partial(self.load, guard)
                if guard and self.loading is None:
                    # It may import a decoder, whose reads can be seen only from then on.
                    concurrent.futures.wait(loads := self.loaders.submit(load, [rows.pop(0)]))
                loads += self.loaders.submit(load, rows)
                tasks.put(functools.partial(self.run_batch, guard, loads))
        finally:
            tasks.put(None)

    def load(self, guard: OwnVariant | None, row: Row) -> Row:
        try:
            row.call = call = self.following.call(row.request)
            run: Callable[[], Columns] = functools.partial(
                self.calling.loaded, self.following.read(row.request)[0], type(row.request[2]) is dict
            )
            if guard is None:
                row.columns = run()
                return row
            if guard.past and (old := self.following.recall(guard, row.request)):
                row.outcome, row.is_recalled = old, True
                return row
            if self.loading is None:
                watch = Watch(guard.name, Evidence(""), guard.watch.is_allowed or not self.calling.load)
                self.loading = Inputs(guard.cache, guard.evidence, guard.use), watch
            inputs, watch = self.loading
            row.given = inputs.look_at_arguments(call)
            if self.calling.load or type(row.request[2]) is not dict:
                row.columns, row.trace = inputs.observe(
                    functools.partial(watch.run, run, None, self.calling.load)
                )
            else:
                row.columns = run()
        except Exception as error:
            row.outcome = error
        return row

    # On the main thread

    def run_batch(
        self, guard: OwnVariant | None, loads: "list[concurrent.futures.Future[list[Row]]]"
    ) -> None:
        rows = [row for load in loads for row in load.result()]
        loads.clear()
        good = [row for row in rows if row.outcome is None]
        if good and (error := self.attempt(guard, good, [row.columns for row in good])):
            # The failed call may have changed what it was given.
            good = [
                row
                for row in self.loaders.all.map(functools.partial(self.load, guard), good)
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
            self.replies.recover(error)
            if len(rows) > 1 and not is_refusal(error):
                return error
            for row in rows:
                row.outcome = error
        return None

    def run(self, guard: OwnVariant | None, rows: list[Row], columns: list[Columns]) -> list[Any]:
        if guard is None:
            return self.padding.call(columns)
        keys = [row.call.key for row in rows]

        def reload(at: int) -> Columns:
            return self.following.loaded(rows[at].request)

        results, trace = guard.inputs.observe(
            functools.partial(self.padding.values, guard.watch, keys, columns, reload)
        )
        for row, part, (_, batching) in zip(
            rows, share_out(trace, [row.call for row in rows]), results, strict=True
        ):
            row.share, row.batching = part, batching
        return [value for value, _ in results]

    def check(self, rows: list[RowRequest], checked: Checked) -> None:
        """A spot check of a batched function, whose row goes alone."""
        for row in map(Row, rows):
            try:
                columns = self.following.loaded(row.request)
                (value,) = self.padding.call([copied(columns)])
                dataset = self.following.open(checked["address"])
                copies = functools.partial(self.padding.among_copies, columns, checked["batch_size"])
                value = batch_check.as_stored(dataset, row.request[0], value, self.computes_in_half, copies)
                row.outcome = _native.pack(value)
            except Exception as error:
                row.outcome = error
            self.sender.submit(self.send, None, [row])

    @functools.cached_property
    def computes_in_half(self) -> bool:
        return rounding.computes_in_half(Surroundings([("", self.calling.function)]))

    # On another thread, after the function

    def trace_of(self, guard: OwnVariant, row: Row) -> bytes:
        if row.trace:
            row.trace.absorb(row.share)
        inputs = guard.stamped(guard.inputs.of_trace(row.trace or row.share, row.call, row.given))
        return _native.trace_bytes(
            inputs if row.batching == _native.BATCHING_ALONE else guard.of_batch(inputs, row.batching)
        )

    def send(self, guard: OwnVariant | None, rows: list[Row]) -> None:
        channel = self.replies.channel
        with channel.gathered():
            for row in rows:
                try:
                    if isinstance(row.outcome, Exception):
                        raise row.outcome
                    packed = row.outcome or b""
                    trace = self.trace_of(guard, row) if guard and not row.is_recalled else b""
                except Exception as error:
                    channel.send(self.replies.for_error(error))
                    continue
                if row.is_recalled or self.padding.news:
                    news: Reply = {
                        "size": len(packed) + len(trace),
                        "is_unchanged": row.is_recalled,
                        **self.padding.news,
                    }
                    channel.send(news, packed + trace)
                else:
                    channel.send_value(packed, trace)
