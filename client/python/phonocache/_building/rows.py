"""Takes from each row its key, its length, what the function needs of it, and the source that stands for that.

A dict of a few texts and numbers is described by client/builder/row_call.c, as a manifest's row is. Any other row is
described here, by the same rules.
"""

import math
import numbers
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .. import _native
from .._canonical import UnstableError, dumps, type_name
from .._channel import Signature
from .._connection import Connection
from .._errors import InvalidValueError
from .._follow.walk.start import class_digest
from .._sources import Resolved
from .binding import KEY_COLUMNS, WHOLE, UsageError, bind, describe
from .manifest import BadRow
from .rounds import Planned, Rounds, utf8
from .row_encoder import RowEncoder
from .shards import ALWAYS, PLACE_COLUMNS, without_place
from .undecoded import Undecoded
from .wording import explain

Pick = str | Callable[[Any], Any] | None

_ABSENT: Any = object()
_MOST_FORMS = 256

# For each argument: its parameter or None, its column, and whether it is a file.
Form = tuple[tuple[str | None, str, bool], ...]


def _size_of(path: Any) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _column(row: Any, name: str) -> Any:
    return (
        row.get(name, _ABSENT)
        if type(row) is dict or isinstance(row, Mapping)
        else getattr(row, name, _ABSENT)
    )


def _names(row: Any) -> list[str]:
    fields = (
        row if isinstance(row, Mapping) else getattr(row, "_fields", None) or getattr(row, "__dict__", ())
    )
    return [name for name in fields if isinstance(name, str)]


def _text_of(row: Any) -> str:
    return found if isinstance(found := _column(row, "text"), str) else ""


def _may_be_path(column: object, value: Any) -> bool:
    if isinstance(value, os.PathLike):
        value = os.path.join(os.curdir, os.fsdecode(value))
    try:
        return type(value) is str and _native.may_be_path(utf8(str(column)), os.fsencode(value))
    except UnicodeEncodeError:
        return False


def _failed(row: Any, key: str, error: Exception) -> Planned:
    return Planned(
        key, _text_of(row), problem=str(error) if type(error) is InvalidValueError else explain(error)
    )


class Planner:
    is_keyed = True  # Otherwise a row is named by its source.

    def __init__(
        self, cache: Connection, key: Pick, length: Pick, files: tuple[str, ...], audio: str | None
    ) -> None:
        self.cache, self.key, self.length, self.files, self.audio = cache, key, length, files, audio
        self.pattern = re.split(r"\{(\w+)\}", audio or "")  # texts and columns' names, by turns
        self.noted: list[tuple[str, bytes]] | None = None  # each row's key, and its source unless it is bad
        self.forms: dict[tuple[Any, ...], Form] = {}  # by the names in a row
        self.bindings: dict[str, str] | None = None  # each parameter's column
        self.stand_ins: list[str] = []  # the parameters that get something else than a column of their name
        self.counts_place = True  # of the rows' shards
        self.classes: dict[type, str] = {}

    def bind(self, row: Any, signature: Signature) -> dict[str, str]:
        """By the first row."""
        if isinstance(row, str | bytes | os.PathLike | numbers.Number) or type(row) in (tuple, list):
            raise UsageError(
                f"each row has to be a dict, or an object with attributes; not a {type_name(row)}"
            )
        has = describe(_names(row))
        if self.key is None:
            self.key = next((name for name in KEY_COLUMNS if _column(row, name) is not _ABSENT), None)
        if self.key is None:
            raise UsageError(f"name the rows' key with key=; {has}")
        for option, name in [
            ("key", self.key),
            ("length", self.length),
            *(("files", each) for each in self.files),
        ]:
            if isinstance(name, str) and not self.has(row, name):
                raise UsageError(f"{option}= names the column {name!r}, but {has}")
        has_text = isinstance(row, Mapping) and "text" in row
        bindings = bind(signature, lambda name: self.has(row, name), _names(row), has_text, bool(self.files))
        self.stand_ins = [name for name, column in bindings.items() if column != name]
        whole = [name for name, column in bindings.items() if column == WHOLE]
        self.counts_place = not {ALWAYS, *whole}.isdisjoint(signature["place_readers"])
        return bindings

    def has(self, row: Any, name: str) -> bool:
        return (
            name == "key" or (name == "audio" and self.audio is not None) or _column(row, name) is not _ABSENT
        )

    def key_of(self, row: Any) -> str:
        key = self.key(row) if callable(self.key) else _column(row, self.key or "key")
        if type(key) is str:
            return key
        if isinstance(key, str | os.PathLike):
            return str(os.fspath(key))
        if isinstance(key, numbers.Integral):
            return str(key)
        raise InvalidValueError(
            "it has no key" if key is _ABSENT or key is None else f"its key is a {type_name(key)}, not a text"
        )

    def value_of(self, row: Any, key: str, name: str) -> Any:
        if name == "audio" and self.audio is not None:
            return "".join(
                [self.in_path(row, key, part) if i % 2 else part for i, part in enumerate(self.pattern)]
            )
        if name == WHOLE:
            return dict(row) if isinstance(row, Mapping) else row
        found = _column(row, name)
        return key if name == "key" and found is _ABSENT else found

    def in_path(self, row: Any, key: str, name: str) -> str:
        value = key if name == "key" else _column(row, name)
        if value is _ABSENT or value is None:
            raise InvalidValueError(f"audio= names the column {name!r}, which this row lacks")
        return str(value)

    def length_of(self, row: Any, key: str) -> float:
        if self.length is None:
            return 0
        value = self.length(row) if callable(self.length) else self.value_of(row, key, self.length)
        if type(value) in (int, float) and 0 <= value < math.inf:
            return float(value)
        if value is _ABSENT or value is None:
            raise InvalidValueError("it has no length")
        if self.length in self.files:
            return _size_of(value)
        if isinstance(value, Undecoded):
            return len(value["bytes"]) if value["bytes"] else _size_of(value["path"])
        if isinstance(value, str):
            return _native.cell_length(
                utf8(self.length) if isinstance(self.length, str) else b"", utf8(value)
            )
        is_scalar = value.ndim == 0 if hasattr(value, "ndim") else not hasattr(value, "__len__")
        length = float(value) if is_scalar else len(value)
        if not 0 <= length < math.inf:
            raise InvalidValueError(f"its length is {length}")
        return length

    def meaning(self, encoder: RowEncoder, column: str, value: Any) -> Any:
        if column in self.files and value is not None:
            return (
                [encoder.file(path) for path in value]
                if isinstance(value, list | tuple)
                else encoder.file(value)
            )
        if column == "text" and isinstance(value, str) and not value.strip():
            raise InvalidValueError("the text is empty")
        try:
            data = encoder.encode(value, 1)
        except UnstableError as error:
            advice = "pass what it is made from, such as a path or bytes, and make it in load="
            raise UsageError(str(error.refusal(None, column, advice))) from None
        is_unsorted = (
            column != WHOLE and type(value) is dict and list(map(str, value)) != sorted(map(str, value))
        )
        return {"$ordered": [data, list(map(str, value))]} if is_unsorted else data

    def source_of(self, row: Any, key: str, text: str, values: dict[str, Any]) -> tuple[Resolved, str]:
        """With its `inputs`."""
        encoder = RowEncoder(self.cache, paths_are_files=False)
        # A file that no parameter takes is read by a path that the function makes itself.
        values = {**{name: self.value_of(row, key, name) for name in self.files}, **values}
        meaning = {
            column: self.meaning(encoder, column, value)
            for column, value in values.items()
            if value is not _ABSENT
            and not (column == "key" and column not in self.files and str(value) == key)
        }
        for kind in encoder.classes:
            if kind not in self.classes:
                self.classes[kind] = class_digest(kind)[0]
        if code := sorted(filter(None, map(self.classes.get, encoder.classes))):
            meaning["$classes"] = code
        if not meaning or (meaning.keys() == {"text"} and meaning["text"] == text):
            return Resolved(_native.digest(utf8(text)), []), ""
        is_lone_file = len(meaning) == 1 and meaning.keys() <= {*self.files}
        source = encoder.resolved(next(iter(meaning.values())) if is_lone_file else meaning)
        return source, dumps(meaning) if source.files and not is_lone_file else ""

    def paths_in(self, values: dict[str, Any]) -> list[tuple[Any, bytes]]:
        """What may be a file that the function opens itself."""
        whole = values.get(WHOLE)
        return [
            (value, b"")
            for column, value in (whole if type(whole) is dict else values).items()
            if column not in self.files and _may_be_path(column, value)
        ]

    def bindings_of(self, row: Any, signature: Signature) -> dict[str, str]:
        assert self.bindings is not None
        if not signature["takes_all"]:
            return self.bindings
        every = ["key", *_names(row)] if self.audio is None else ["key", *_names(row), "audio"]
        return {name: name for name in every} | self.bindings

    def form_of(self, row: dict[Any, Any], signature: Signature) -> Form:
        """Empty if such a row is left to `plan`."""
        if not all(
            type(name) is str and name.isprintable() and name not in (WHOLE, *PLACE_COLUMNS) for name in row
        ):
            return ()
        if self.files and sys.getfilesystemencoding() != "utf-8":
            return ()
        taken = list(self.bindings_of(row, signature).items())
        files = [
            (next((name for name, each in taken if each == column), None), column) for column in self.files
        ]
        return tuple(
            (name, column, column in self.files)
            for name, column in dict.fromkeys([*files, *taken])
            if column == WHOLE or self.has(row, column)
        )

    def read(
        self,
        rows: Iterable[Any],
        rounds: Rounds,
        signature: Signature,
        shard: tuple[int, int],
        witnesses: int,
    ) -> Iterator[bool]:
        """As `Rounds.steps`. The first so many rows are also `witnesses`."""
        index, count = shard
        forms, add_plain, noted, is_keyed = self.forms, rounds.rows.add_plain, self.noted, self.is_keyed
        for number, row in enumerate(rows):
            form = forms.get(tuple(row)) if type(row) is dict else None
            if form is None and not isinstance(row, BadRow):
                form = self.meet(row, signature)
            key, length, audio, source = "", 0.0, None, None
            try:
                if isinstance(row, BadRow):
                    key = row.key
                    raise InvalidValueError(row.cause)
                found = row.get(self.key) if form and type(self.key) is str else None
                key = found if type(found) is str else self.key_of(row)
                is_own = count < 2 or _native.shard_of(utf8(key), count) == index
                if self.length is not None and is_own:
                    length = self.length_of(row, key)
                if self.audio is not None and form and is_own:
                    audio = self.value_of(row, key, "audio")
            except Exception as error:
                planned = _failed(row, key, error)
            else:
                if form and is_own and number >= witnesses:
                    source = add_plain(form, row, key if is_keyed else None, length, audio)
                if source is None and (is_own or number < witnesses):
                    planned = self.plan(row, signature, key, length)
                if number < witnesses:
                    rounds.add(planned, is_witness=True)
                if not is_own:
                    planned = Planned(key, _text_of(row))
            if source is None:
                key = planned.key if is_keyed or not planned.problem else f"row {number}"
                source = planned.source if rounds.add(planned._replace(key=key)) else None
            elif not is_keyed:
                key = source.hex()
            if noted is not None:
                noted.append((key, source or b""))
            yield source is not None

    def meet(self, row: Any, signature: Signature) -> Form:
        """For the first row, and any whose columns may be new."""
        if self.bindings is None:
            self.bindings = self.bind(row, signature)
        if late := [name for name in self.stand_ins if self.has(row, name)]:
            raise UsageError(
                f"the first row lacks the column {late[0]!r}, which a later one has; leave that row out"
            )
        if type(row) is not dict or len(self.forms) >= _MOST_FORMS:
            return ()
        return self.forms.setdefault(tuple(row), self.form_of(row, signature))

    def witness(self, row: Any, signature: Signature) -> Planned:
        self.meet(row, signature)
        try:
            key = self.key_of(row)
        except Exception as error:
            return _failed(row, "", error)
        return self.plan(row, signature, key, 0)

    def plan(self, row: Any, signature: Signature, key: str, length: float) -> Planned:
        text = _text_of(row)
        try:
            bindings = self.bindings_of(row, signature)
            values = {column: self.value_of(row, key, column) for column in bindings.values()}
            counted = values if self.counts_place else without_place(values, WHOLE)
            source, inputs = self.source_of(row, key, text, counted)
            columns = {
                name: values[column] for name, column in bindings.items() if values[column] is not _ABSENT
            }
            files = source.files + self.paths_in(counted)
        except UsageError:
            raise
        except Exception as error:
            return _failed(row, key, error)
        key = key if self.is_keyed else source.digest.hex()
        return Planned(key, text, source.digest, length, None, (columns, source.files), files, inputs)
