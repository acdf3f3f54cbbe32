"""Which column fills each parameter of a build's function, for the command and for `cache.build` alike."""

from collections.abc import Callable, Collection

from .. import _native
from .._channel import Signature
from .._errors import InvalidValueError
from .._log import log

WHOLE = _native.WHOLE_ROW  # in place of a column's name
KEY_COLUMNS = ("key", "id", "__key__")
_ROW_NAMES = ("row", "example", "sample", "batch", "cut")


class UsageError(InvalidValueError):
    """Not one row is bad, but the call."""


def describe(names: Collection[str]) -> str:
    return f"the first row has {', '.join(dict.fromkeys(names)) or 'no columns'}"


def bind(
    signature: Signature, has: Callable[[str], bool], names: Collection[str], has_text: bool, has_files: bool
) -> dict[str, str]:
    """By the first row, which has at least these `names`."""
    parameters = signature["parameters"]
    needed = [name for name in parameters if parameters[name] or len(parameters) == 1]
    needed = [name for name in needed if has(name) or name not in signature["settings"]]
    bindings = {name: name for name in parameters}
    for name in (name for name in needed if not has(name)):
        is_lone = len(needed) == 1 and name not in ("audio", "text") and "text" not in parameters
        is_text = name not in _ROW_NAMES and has_text
        if (not is_lone and name not in _ROW_NAMES) or (is_text and has_files):
            raise UsageError(f"nothing fills the parameter {name!r}: {describe(names)}")
        if is_text and {*names} - {"text", *KEY_COLUMNS}:
            log(f"the parameter {name!r} is named after no column, and so gets the text; {describe(names)}")
        bindings[name] = "text" if is_text else WHOLE
    # An instance may be made with a setting, and then be called with the column.
    for name in parameters:
        if name in signature["settings"] and name not in signature["instance_settings"] and has(name):
            raise UsageError(
                f"{name!r} is both a column and a setting of the config, so the parameter could mean either; "
                "rename the setting, or leave it out"
            )
    # The function's own, beside those of `load`.
    bindings |= {
        name: WHOLE
        for name in parameters
        if name in _ROW_NAMES and signature["loads"] and name in signature["unfilled"] and not has(name)
    }
    if not signature["takes_all"] and not any(column == WHOLE or has(column) for column in bindings.values()):
        raise UsageError(
            f"the function takes nothing from the rows; name its parameters after columns: {describe(names)}"
        )
    return bindings
