"""Settings and arguments as JSON data that means the same in every process.

What JSON lacks becomes an object with one key that starts with "$". Nothing here falls back on repr, pickle or
identity: what has no stable meaning is refused.
"""

import dataclasses
import datetime
import enum
import json
import math
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from . import _native
from ._arrays import as_array
from ._errors import InvalidValueError

# A tag can add three levels, and the library takes 32 in all.
_MAX_DEPTH = 28
# Without the abstract types, such as np.floating, which are no dtypes.
_NUMPY_NUMBERS = tuple(
    np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]
)
_SPELT_OUT = [("decimal", "Decimal"), ("fractions", "Fraction"), ("torch", "dtype"), ("torch", "device")]

dumps: Callable[[object], str] = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False
).encode


def restore_numbers(data: Any) -> Any:
    """Undo the encoding of NaN, the infinities and large integers, in JSON data that came from a user's file."""
    if isinstance(data, list):
        return [restore_numbers(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() == {"$float"}:
        return float(data["$float"])
    if data.keys() == {"$int"}:
        return int(data["$int"], 16)
    return {name: restore_numbers(item) for name, item in data.items()}


def type_name(value: object) -> str:
    # Without the module, which is __main__ in a script and __mp_main__ in its workers.
    return type(value).__qualname__


def is_instance(value: object, module: str, name: str) -> bool:
    """Of that module's class. The module is not imported: only if it has been can there be an instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_omegaconf(value: object) -> bool:
    return is_instance(value, "omegaconf", "Container")


def attributes(value: object) -> dict[str, Any]:
    """An object's public data, whether it was set on the object or on its class. No property is run."""
    inherited = {name: item for kind in type(value).__mro__[::-1] for name, item in vars(kind).items()}
    found = {}
    for name, item in {**inherited, **getattr(value, "__dict__", {})}.items():
        on_class = inherited.get(name)
        if isinstance(on_class, types.MemberDescriptorType):
            item = getattr(value, name, None)
        elif hasattr(type(on_class), "__get__") or (item is on_class and callable(item)):
            continue
        if not name.startswith("_"):
            found[name] = item
    return found


class UnstableError(Exception):
    """Carries the path to the offending field, which grows as the error passes each container."""

    def __init__(self, reason: str) -> None:
        self.reason, self.path = reason, ""

    def refusal(self, dataset: str | None, root: str, advice: str) -> InvalidValueError:
        where = "" if dataset is None else f"dataset {json.dumps(dataset, ensure_ascii=False)}: "
        return InvalidValueError(f"{where}{root}{self.path} {self.reason}; {advice}")


class Encoder:
    """Encodes a config. Subclasses treat tuples, paths and unknown objects differently."""

    def encode(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else _text(value)
        if kind is int:
            return value if -(2**63) <= value < 2**63 else {"$int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"$float": str(value)}
        if value is None or kind is bool:
            return value
        if depth > _MAX_DEPTH:
            return self.unknown(value, f"is nested more than {_MAX_DEPTH} levels deep, or contains itself")
        if kind is list:
            return self.items(value, depth)
        if kind is dict:
            return self.mapping(value, depth)
        return self.other(value, depth)

    def other(self, value: Any, depth: int) -> Any:
        if isinstance(value, os.PathLike):
            return self.path(value)
        if isinstance(value, enum.Enum):
            # A combination of flags has a name only from Python 3.11 on.
            name = value.name if value.name in type(value).__members__ else None
            return {"$enum": [f"{type_name(value)}.{name}", self.encode(value.value, depth + 2)]}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
            return self.record(
                value, {**attributes(value), **{name: getattr(value, name) for name in names}}, depth
            )
        if isinstance(value, tuple):
            if hasattr(value, "_asdict"):
                return self.record(value, value._asdict(), depth)
            return self.sequence(value, depth)
        if isinstance(value, types.SimpleNamespace) or is_instance(value, "argparse", "Namespace"):
            return self.mapping(vars(value), depth)
        if is_omegaconf(value):
            return self.omegaconf(value, depth)
        # The environment is a mapping too, but differs between any two processes.
        if isinstance(value, Mapping) and value is not os.environ and not isinstance(value, _native.Dataset):
            return self.mapping(value, depth)
        if isinstance(value, list):
            return self.items(value, depth)
        if isinstance(value, Set):
            return {"$set": sorted(self.items(value, depth + 1), key=dumps)}
        return self.leaf(value, depth)

    def leaf(self, value: Any, depth: int) -> Any:
        if (
            isinstance(value, np.generic)
            and value.dtype.kind in "biufcSU"
            and type(value.item()) is not type(value)
        ):
            return self.encode(value.item(), depth)
        if isinstance(value, np.ndarray) or is_instance(value, "torch", "Tensor"):
            return self.array(value, depth)
        for base in (str, int, float):
            if isinstance(value, base):
                return self.encode(str.__str__(value) if base is str else base(value), depth)
        if isinstance(value, bytes | bytearray):
            return {
                "$bytes": value.hex() if len(value) <= 32 else f"xxh3:{_native.digest(bytes(value)).hex()}"
            }
        if isinstance(value, complex):
            return {"$complex": self.items((value.real, value.imag), depth + 1)}
        if isinstance(value, range | slice):
            return {f"${type_name(value)}": self.items((value.start, value.stop, value.step), depth + 1)}
        if isinstance(value, re.Pattern):
            return {"$regex": self.items((value.pattern, value.flags), depth + 1)}
        if isinstance(value, type) and issubclass(value, _NUMPY_NUMBERS):
            value = np.dtype(value)
        if isinstance(value, np.dtype | datetime.date | datetime.timedelta) or any(
            is_instance(value, *kind) for kind in _SPELT_OUT
        ):
            return {"$dtype" if isinstance(value, np.dtype) else f"${type_name(value)}": str(value)}
        return self.unknown(value, f"has the type {type_name(value)}, which has no stable meaning")

    def child(self, value: Any, step: object, depth: int) -> Any:
        try:
            return self.encode(value, depth + 1)
        except UnstableError as error:
            is_name = isinstance(step, str) and step.isidentifier()
            error.path = (f".{step}" if is_name else f"[{step!r}]") + error.path
            raise

    def items(self, values: Iterable[Any], depth: int) -> list[Any]:
        return [self.child(item, index, depth) for index, item in enumerate(values)]

    def mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        if all(type(key) is str and "\0" not in key and _text(key) is key for key in value):
            return {key: self.child(item, key, depth) for key, item in value.items()}
        pairs = [
            [self.child(key, key, depth + 2), self.child(item, key, depth + 2)] for key, item in value.items()
        ]
        return {"$items": sorted(pairs, key=dumps)}

    def record(self, value: object, fields: Mapping[str, Any], depth: int) -> dict[str, Any]:
        # Inside a config the class is often the choice itself, as between two vocoders with no fields.
        return self.mapping({**fields, "$type": type_name(value)} if depth else fields, depth)

    def omegaconf(self, value: Any, depth: int) -> Any:
        omegaconf = sys.modules["omegaconf"]
        try:
            plain = omegaconf.OmegaConf.to_container(value, resolve=True)
        except omegaconf.errors.OmegaConfBaseException as error:
            return self.unknown(value, f"cannot be resolved ({' '.join(str(error).split())})")
        return self.encode(plain, depth)

    def array(self, value: Any, depth: int) -> Any:
        if isinstance(value, np.ndarray) and (value.dtype.hasobject or isinstance(value, np.ma.MaskedArray)):
            return self.encode(value.tolist(), depth)
        try:
            array, _, _ = as_array(np.asarray(value) if isinstance(value, np.ndarray) else value.detach())
        except TypeError as error:
            return self.unknown(value, f"cannot be read ({error})")
        if array.dtype.char in "gG":
            return self.unknown(value, "is a long double, whose padding bytes are arbitrary")
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        dtype = str(array.dtype if isinstance(value, np.ndarray) else value.dtype)
        return {"$array": [dtype, list(array.shape), _native.digest(array.tobytes()).hex()]}

    def sequence(self, value: tuple[Any, ...], depth: int) -> Any:
        return self.items(value, depth)

    def path(self, value: os.PathLike[Any]) -> Any:
        return _text(os.fsdecode(value))

    def unknown(self, value: object, reason: str) -> Any:
        raise UnstableError(reason)


def _text(value: str) -> Any:
    try:
        value.encode()
    except UnicodeEncodeError:
        return {"$text": value.encode(errors="surrogatepass").hex()}
    return value
