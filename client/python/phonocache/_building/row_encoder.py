"""What a column's value means for its row's source."""

import dataclasses
import re
import sys
from collections.abc import Mapping
from typing import Any

from .._canonical import type_name
from .._places import is_own_class
from .._sources import InputEncoder
from .corpora import is_a
from .undecoded import Undecoded

_UNREAD = bytes(16)
_DRAWN_ID = re.compile(r"[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12}")


class RowEncoder(InputEncoder):
    def file(self, path: Any) -> dict[str, str]:
        """Whether a row can do without its file is for the builder to say."""
        try:
            return super().file(path)
        except OSError:
            self.files.append((path, _UNREAD))
            return {"$file": _UNREAD.hex()}

    def leaf(self, value: Any, depth: int) -> Any:
        if (
            is_own_class(type(value))
            and hasattr(value, "__dict__")
            and not isinstance(value, str | int | float)
        ):
            return self.record(value, vars(value), depth)
        return super().leaf(value, depth)

    def other(self, value: Any, depth: int) -> Any:
        if not isinstance(value, Undecoded):
            return super().other(value, depth)
        data, path = value.stored["bytes"], value.stored["path"]
        is_file = data is None and "://" not in path
        return {"$audio": [repr(value.feature), self.file(path) if is_file else self.encode(data or path)]}

    def record(self, value: object, fields: Mapping[str, Any], depth: int) -> dict[str, Any]:
        module = type(value).__module__
        if module.startswith("lhotse.augmentation."):
            return self.mapping(_described(value), depth)
        if type_name(value) == "AudioSource" and fields.get("type") == "file":
            fields = {**fields, "source": self.file(fields["source"])}
        elif module == "lhotse.cut.mixed" and "cut" in fields and _DRAWN_ID.fullmatch(fields["cut"].id):
            # Padding, mixing and truncating name the tracks of a cut at random.
            fields = {**fields, "cut": dataclasses.replace(fields["cut"], id="")}
        elif is_a(value, "lhotse.augmentation", "AudioTransform"):
            fields = {name: item for name, item in fields.items() if name != "KNOWN_TRANSFORMS"}
        return super().record(value, fields, depth)


def _described(transform: Any) -> dict[str, Any]:
    """One of Lhotse's own, as its manifests have it. The other attributes are tools that follow from these."""
    fields = {field.name: getattr(transform, field.name) for field in dataclasses.fields(transform)}
    fields = {name: list(item) if type(item) is tuple else item for name, item in fields.items()}
    backends = sys.modules.get("lhotse.audio.resampling_backend")
    if type_name(transform) == "Resample" and backends:
        fields["backend"] = backends.get_current_resampling_backend()
    return {"name": type_name(transform), "kwargs": fields}
