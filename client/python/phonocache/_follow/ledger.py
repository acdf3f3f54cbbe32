"""What the daemon remembers for a user beside the records, in datasets that no listing shows."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _native
from .._dataset import Dataset
from .._errors import CorruptError, DeniedError, FullError
from .._options import Options
from .inputs import Call, listed_files

if TYPE_CHECKING:
    from .._cache import Cache

T = TypeVar("T")

_OPTIONS = Options(allow_empty=True, allow_nonfinite=True, vocab_size=0, shared=False, lease_timeout=600)


class UnstoredError(Exception):
    """Carries a value out of `get_or_compute`, which is not to store it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def as_if_read(value: Any, tolerance: float) -> Any:
    return _native.unpack(_native.pack(value, tolerance))


def hurried(cache: "Cache", address: str, config: str | None, options: Options = _OPTIONS) -> Dataset:
    """A handle that waits no longer for the daemon than `get_or_compute` does."""
    dataset = Dataset(cache, address, config, options)
    dataset._hurry()
    return dataset


class Ledger:
    def __init__(self, cache: "Cache") -> None:
        self.cache = cache
        name = cache._private_name()
        # The first is synced and never evicted. Whatever is lost from the second is only computed or checked again.
        self.lasting = hurried(cache, name, "{}")
        self.notes = hurried(cache, name, '{"holds":"inputs"}')

    def in_turn(self, name: str, work: Callable[[], T]) -> T:
        """One process at a time. Nothing is ever stored under the key, so each gets its lease."""

        def run() -> None:
            raise UnstoredError(work())

        try:
            self.lasting.get_or_compute(f"turn for the evidence of {name}", run)
        except UnstoredError as done:
            result: T = done.value
        return result

    def read(self, key: str) -> Any:
        try:
            return json.loads(self.lasting.get(key, "null"))
        except CorruptError:
            return None

    def write(self, key: str, data: object) -> bool:
        try:
            self.lasting[key] = json.dumps(data)
        except (FullError, DeniedError):
            return False
        return True

    def note(self, key: str, data: object, files: list[bytes] | None = None) -> None:
        """Replaces any other note under the key, without waiting for a sync. `files` is for `noted_hit`."""
        text = json.dumps(data)
        self.notes.get_or_compute(key, lambda: [text, files], text)

    def note_inputs(self, key: str, call: Call, inputs: dict[str, str]) -> None:
        self.note(key, [call.extra, inputs], None if call.extra else listed_files(inputs))

    def read_notes(self, keys: Sequence[str]) -> list[Any]:
        with contextlib.suppress(CorruptError):
            return [note and json.loads(note[0]) for note in self.notes.get_many(keys)]
        return [None] * len(keys)

    def key_for(self, scope: str, call: Call) -> str:
        is_text = type(call.source) is str
        source = (
            _native.digest(call.source.encode(errors="surrogatepass"))
            if is_text
            else call.source_digest(self.cache)
        )
        return _native.digest(f"{scope} {call.key}".encode(errors="surrogatepass") + source).hex()


def drop_stale(
    records: Dataset, calls: Sequence[Call], find_stale: Callable[[Sequence[Call]], list[Call]]
) -> None:
    """A record's note is written before the record, and only once the old record is gone."""
    present = [call for call in find_stale(calls) if call.key in records]
    # Another worker may just have computed it.
    for call in find_stale(present) if present else ():
        with contextlib.suppress(KeyError):
            del records[call.key]
