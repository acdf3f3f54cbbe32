"""What the extension leaves to Python: errors, and values that are rare or belong to other packages."""

import json
import os

from . import _native, _sources
from ._arrays import as_array, restore_array
from ._errors import error_for
from ._follow import definitions, on_demand
from ._follow.trace import lineage, tracing
from ._log import log


def integer_to_bytes(number: int) -> bytes:
    return number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)


def integer_from_bytes(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def read_definitions(path: bytes, names: str) -> str:
    return json.dumps(definitions.digests(os.fsdecode(path), json.loads(names)))


def install() -> None:
    _native.set_hooks(
        error_for=error_for,
        as_array=as_array,
        restore_array=restore_array,
        integer_to_bytes=integer_to_bytes,
        integer_from_bytes=integer_from_bytes,
        resolve_source=_sources.resolve,
        sources_in_order=_sources.in_order,
        get_or_compute=on_demand.get_or_compute,
        get_or_compute_many=on_demand.get_or_compute_many,
        note_read=lineage.note_read,
        traces=tracing.active,
        keepers=tracing.keepers,
        is_in_keeper=tracing.is_in_keeper,
        read_definitions=read_definitions,
        log=log,
    )
