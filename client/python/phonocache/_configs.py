"""A dataset's config as JSON data. Beside plain settings it may hold a model, which counts by its state."""

import re
import types
from typing import Any

from ._canonical import Encoder, UnstableError, dumps, type_name
from ._follow.migration import old_evidence
from ._follow.trace import tracing
from ._follow.walk.found import Found
from ._follow.walk.start import new_walk

_STATEFUL = re.compile(
    r"^Module$|(Model|Tokenizer|Tokeniser|Phonemizer|Extractor|Processor)(Base|Fast|Mixin)?$"
)


def _state_digest(value: object) -> str:
    """Of an object in the config of a plain dataset. Its library's version is no part of that."""
    with tracing.unseen():
        walk = new_walk(None, None, (), narrows=False)
        walk.count(Found(value, "config"))
        return old_evidence.state_digest(walk.finish())


class ConfigEncoder(Encoder):
    """Also takes a model, a tokenizer or an extractor. With `found` it lists them there, and leaves their state out."""

    def __init__(self, found: list[object] | None) -> None:
        self.found = found

    def unknown(self, value: object, reason: str) -> Any:
        names = [kind.__name__ for kind in type(value).__mro__]
        if not any(_STATEFUL.search(name) for name in names) or isinstance(value, types.ModuleType):
            raise UnstableError(reason)
        if self.found is None:
            return {"$object": [type_name(value), _state_digest(value)]}
        self.found.append(value)
        return {"$object": type_name(value)}


def config_data(dataset: str, config: object, root: str = "config", found: list[object] | None = None) -> Any:
    try:
        return ConfigEncoder(found).encode(config)
    except UnstableError as error:
        raise error.refusal(dataset, root, "put a name or a version for it there instead") from None


def config_json(dataset: str, config: object) -> str:
    return dumps(config_data(dataset, config))
