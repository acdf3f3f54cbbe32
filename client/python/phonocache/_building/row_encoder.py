"""What a column's value means for its row's source."""

from collections.abc import Mapping
from typing import Any

from .._canonical import type_name
from .._follow.places import is_own_class
from .._sources import InputEncoder
from .corpora import Undecoded

_UNREAD = bytes(16)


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
        # Lhotse's, inside a cut or a recording.
        if type_name(value) == "AudioSource" and fields.get("type") == "file":
            fields = {**fields, "source": self.file(fields["source"])}
        return super().record(value, fields, depth)
