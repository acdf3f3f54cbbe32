"""Takes from each row its key, its length, what the function needs of it, and the source that stands for that.

The rules are those of client/builder/inputs.c, so that the command and `cache.build` find each other's records.
"""

import math
import numbers
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._canonical import UnstableError, dumps, type_name
from .._errors import InvalidValueError
from .._follow.start import class_digest
from .._hooks import log
from .._sources import Resolved
from .corpora import Undecoded
from .manifest import BadRow
from .row_encoder import RowEncoder
from .wording import explain

if TYPE_CHECKING:
    from .._cache import Cache

Pick = str | Callable[[Any], Any] | None

_ABSENT: Any = object()
_PATH = re.compile(r"[^\0\ud800-\udfff]{0,1000}/[^/\0\ud800-\udfff]{1,250}\.\w{1,5}")
_KEY_COLUMNS = ("key", "id", "__key__")
_ROW_NAMES = ("row", "example", "sample", "batch", "cut")


class Planned(NamedTuple):
    key: str
    text: str = ""
    source: bytes = b""
    length: float = 0
    problem: str | None = None
    payload: Any = None  # for the worker; None if no worker is to get the row
    files: Sequence[tuple[Any, bytes]] = ()  # with a digest for each that the source stands for
    inputs: str = ""  # what the source is the digest of, if that is more than one file
    is_witness: bool = False  # see `witnesses` in build.h


class UsageError(InvalidValueError):
    """Not one row is bad, but the call."""


def _size_of(path: Any) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _column(row: Any, name: str) -> Any:
    return row.get(name, _ABSENT) if isinstance(row, Mapping) else getattr(row, name, _ABSENT)


def _names(row: Any) -> list[str]:
    fields = (
        row if isinstance(row, Mapping) else getattr(row, "_fields", None) or getattr(row, "__dict__", ())
    )
    return [name for name in fields if isinstance(name, str)]


class Planner:
    WHOLE = "the row"  # in place of a column's name

    def __init__(
        self, cache: "Cache", key: Pick, length: Pick, files: tuple[str, ...], audio: str | None
    ) -> None:
        self.cache, self.key, self.length, self.files, self.audio = cache, key, length, files, audio
        self.bindings: dict[str, str] | None = None  # each parameter's column
        self.stand_ins: list[str] = []  # the parameters that get something else than a column of their name
        self.classes: dict[type, str] = {}

    def bind(self, row: Any, hello: dict[str, Any]) -> dict[str, str]:
        """By the first row."""
        if isinstance(row, str | bytes | os.PathLike | numbers.Number) or type(row) in (tuple, list):
            raise UsageError(
                f"each row has to be a dict, or an object with attributes; not a {type_name(row)}"
            )
        has = f"the first row has {', '.join(_names(row)) or 'no columns'}"
        if self.key is None:
            self.key = next((name for name in _KEY_COLUMNS if _column(row, name) is not _ABSENT), None)
        if self.key is None:
            raise UsageError(f"name the rows' key with key=; {has}")
        for option, name in [
            ("key", self.key),
            ("length", self.length),
            *(("files", each) for each in self.files),
        ]:
            if isinstance(name, str) and not self.has(row, name):
                raise UsageError(f"{option}= names the column {name!r}, but {has}")
        parameters = {each["name"]: each["required"] for each in hello["parameters"]}
        needed = [name for name in parameters if parameters[name] or len(parameters) == 1]
        needed = [name for name in needed if self.has(row, name) or name not in hello["settings"]]
        bindings = {name: name for name in parameters}
        for name in (name for name in needed if not self.has(row, name)):
            is_lone = len(needed) == 1 and name not in ("audio", "text") and "text" not in parameters
            is_text = name not in _ROW_NAMES and isinstance(row, Mapping) and "text" in row
            if (not is_lone and name not in _ROW_NAMES) or (is_text and self.files):
                raise UsageError(f"nothing fills the parameter {name!r}; {has}")
            if is_text and {*row} - {"text", *_KEY_COLUMNS}:
                log(f"the parameter {name!r} is named after no column, and so gets the text; {has}")
            bindings[name] = "text" if is_text else self.WHOLE
        for name in (name for name in parameters if name in hello["settings"] and self.has(row, name)):
            log(f"{name!r} is both a column and a setting of the config; the function gets the column")
        # The function's own, beside those of `load`.
        bindings |= {
            name: self.WHOLE
            for name in parameters
            if name in _ROW_NAMES and hello["loads"] and name in hello["unfilled"] and not self.has(row, name)
        }
        self.stand_ins = [name for name, column in bindings.items() if column != name]
        taken = [column for column in bindings.values() if column == self.WHOLE or self.has(row, column)]
        if not taken and not hello["takes_all"]:
            raise UsageError(
                f"the function takes nothing from the rows; name its parameters after columns: {has}"
            )
        return bindings

    def has(self, row: Any, name: str) -> bool:
        return (
            name == "key" or (name == "audio" and self.audio is not None) or _column(row, name) is not _ABSENT
        )

    def key_of(self, row: Any) -> str:
        key = self.key(row) if callable(self.key) else _column(row, self.key or "key")
        if isinstance(key, str | os.PathLike):
            return str(os.fspath(key))
        if isinstance(key, numbers.Integral):
            return str(key)
        raise InvalidValueError(
            "it has no key" if key is _ABSENT or key is None else f"its key is a {type_name(key)}, not a text"
        )

    def value_of(self, row: Any, key: str, name: str) -> Any:
        if name == "audio" and self.audio is not None:
            return re.sub(r"\{(\w+)\}", lambda found: self.in_path(row, key, found[1]), self.audio)
        if name == self.WHOLE:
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
        if value is _ABSENT or value is None:
            raise InvalidValueError("it has no length")
        if self.length in self.files:
            return _size_of(value)
        if isinstance(value, Undecoded):
            return len(value["bytes"]) if value["bytes"] else _size_of(value["path"])
        is_number = (
            isinstance(value, str) and self.length != "text" and re.fullmatch(r"\d*\.?\d+(e.?\d+)?", value)
        )
        length = (
            float(value)
            if is_number or getattr(value, "ndim", hasattr(value, "__len__")) == 0
            else len(value)
        )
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
            column != self.WHOLE and type(value) is dict and list(map(str, value)) != sorted(map(str, value))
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
            return Resolved(_native.digest(text.encode(errors="surrogatepass")), []), ""
        is_lone_file = len(meaning) == 1 and meaning.keys() <= {*self.files}
        source = encoder.resolved(next(iter(meaning.values())) if is_lone_file else meaning)
        return source, dumps(meaning) if source.files and not is_lone_file else ""

    def paths_in(self, values: dict[str, Any]) -> list[tuple[Any, bytes]]:
        """What may be a file that the function opens itself. Its folder tells one corpus from another."""
        whole = values.get(self.WHOLE)
        return [
            (value, b"")
            for column, value in (whole if type(whole) is dict else values).items()
            if (isinstance(value, os.PathLike) or (type(value) is str and _PATH.fullmatch(value)))
            and column not in (*self.files, "text", "key")
        ]

    def plan(self, row: Any, hello: dict[str, Any], is_own: Callable[[str], bool]) -> Planned:
        if isinstance(row, BadRow):
            return Planned(row.key, problem=row.cause)
        if self.bindings is None:
            self.bindings = self.bind(row, hello)
        if late := [name for name in self.stand_ins if self.has(row, name)]:
            raise UsageError(
                f"the first row lacks the column {late[0]!r}, which a later one has; leave that row out"
            )
        key, text = "", found if isinstance(found := _column(row, "text"), str) else ""
        try:
            key = self.key_of(row)
            if not is_own(key):
                return Planned(key, text)
            extra = ["key", *_names(row), *["audio"] * (self.audio is not None)] if hello["takes_all"] else []
            bindings = {**{name: name for name in extra}, **self.bindings}
            values = {column: self.value_of(row, key, column) for column in bindings.values()}
            source, inputs = self.source_of(row, key, text, values)
            columns = {
                name: values[column] for name, column in bindings.items() if values[column] is not _ABSENT
            }
            return Planned(
                key,
                text,
                source.digest,
                self.length_of(row, key),
                None,
                (columns, source.files),
                source.files + self.paths_in(values),
                inputs,
            )
        except UsageError:
            raise
        except Exception as error:
            return Planned(
                key, text, problem=str(error) if type(error) is InvalidValueError else explain(error)
            )
