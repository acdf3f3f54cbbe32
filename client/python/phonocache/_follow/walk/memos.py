"""Tells a memo, which code fills as it runs, from data, which somebody has put there.

A memo may be warm in one process and cold in another, so it counts as it was before its first use. State is a memo
only if each statement that sets it either empties it, or computes an entry that is missing. Whatever is in doubt
counts as it is.
"""

import ast
import functools
import inspect
import itertools
import linecache
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from ... import _native
from ..._canonical import type_name
from ..._code_digest import all_code, names_in
from ..._function_state import layers_of
from ..._places import is_notebook, is_own_class, is_own_file, is_own_function, is_own_module, top_name
from .. import mentions
from ..evidence import ABSENT
from ..mentions import Mention, origins, words
from ..syntax import MUTATORS, Syntax, last_name
from ..trace import tracing
from .found import WalkContext

# Names and texts by which code shows that it may read something outside the process.
_READS = re.compile(
    r"(?i)open|load|read|pretrained|environ|getenv|glob$|listdir|scandir|file|path|dir$|folder|subprocess|connect"
    r"|request|memmap|txt|^\S*\.[a-z]\w{0,7}$"
)
_DRAWS = re.compile(r"rand|_rng|shuffle|^(choice|sample|normal_?|uniform_?|input|now|today|time)$")
# HiFi-GAN and its descendants keep these under a key that leaves out some of their settings.
_FILTERS = re.compile(r"(?i)window|filter|fbank|basis|dct|resampl")
_OF_PROCESS = {"time", "time_ns", "monotonic", "perf_counter", "now", "getpid", "get_ident", "id", "uuid4"}
_OF_PROCESS |= {"mkdtemp", "mkstemp", "TemporaryDirectory", "NamedTemporaryFile"}
# What fills on use in a way that no one class's source shows.
_NOTES = {
    "phonemizer.backend.espeak.words_mismatch": {"_count_txt", "_count_phn", "_lines", "_nlines"},
    "phonemizer.backend.espeak.wrapper": {"data_path"},
}
# What fills on use and matters, so that its property is asked.
_ASKED = {("phonemizer.backend.espeak.wrapper", "version")}
_IMMUTABLE = {"str", "int", "float", "bool", "bytes", "tuple", "frozenset", "Pattern", "ndarray", "Tensor"}
# The constructors of any other library may load a file.
_READ_NOTHING = {*sys.stdlib_module_names, "numpy", "torch", "torchaudio"}
_SMALL = 16


def _own_files() -> list[str]:
    """Raises LookupError in a notebook, whose statements cannot all be read."""
    files = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
        if isinstance(file, str) and file.endswith(".py") and is_own_file(file):
            files[file] = True
        elif name == "__main__" and is_notebook(module):
            raise LookupError(name)
    return list(files)


@functools.lru_cache(maxsize=512)
def _methods(kind: type) -> dict[str, list[types.FunctionType]]:
    found: dict[str, list[types.FunctionType]] = {}
    for base in kind.__mro__:
        for name, member in vars(base).items():
            parts = [member.fget, member.fset] if isinstance(member, property) else [member]
            parts = [member.func] if isinstance(member, functools.cached_property) else parts
            for part in parts:
                if isinstance(part, types.FunctionType | staticmethod | classmethod):
                    inner = list(layers_of(getattr(part, "__func__", part)))[-1]
                    found.setdefault(name, []).extend([inner] if hasattr(inner, "__code__") else [])
    return found


def _reached(kind: type, names: Iterable[str]) -> set[tuple[str, int]]:
    """The places of the methods with these names, and of those that they name."""
    methods, pending, places = dict(_methods(kind)), list(names), set()
    for name in pending:
        for function in methods.pop(name, ()):
            places.add((function.__code__.co_filename, function.__code__.co_firstlineno))
            pending += names_in(function.__code__)
    return places


def _leads_to_records(values: Iterable[Any], names: set[str], depth: int = 4) -> bool:
    """Whether a dataset or a cached function is among them, their items, or their attributes of these names."""
    for value in values if depth else ():
        if isinstance(value, _native.Dataset | _native.Cache) or hasattr(type(value), "_follow_settings"):
            return True
        parts = (
            list(value.values()) if type(value) is dict else value if isinstance(value, list | tuple) else []
        )
        fields = {} if isinstance(value, types.ModuleType) else getattr(value, "__dict__", {})
        if _leads_to_records(
            [*parts[:_SMALL], *(fields[n] for n in names & fields.keys())], names, depth - 1
        ):
            return True
    return False


def _all_words(function: Any, first: set[str], kind: type, given: Iterable[Any]) -> set[str]:
    """With those of the user's functions that they name. A library's constructor and a dataset count as "open"."""
    found, pending, entered, reached = set(first), [(function, first)], {function}, list(given)
    for function, names in pending:
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        values = [*(function.__globals__.get(name) for name in names), *cells]
        modules = set()
        for value in values:
            if isinstance(value, types.ModuleType):
                if value not in modules:
                    values += [vars(value).get(name) for name in names]
                modules.add(value)
            elif is_own_class(own := value if isinstance(value, type) else type(value)):
                values += (
                    f for name in (*names, "__init__", "__call__") for f in _methods(own).get(name, ())
                )
            elif isinstance(value, type) and top_name(value.__module__) not in _READ_NOTHING:
                found.add("open")
        values += (method for name in names for method in _methods(kind).get(name, ()))
        reached += values
        for layer in (layer for value in values if callable(value) for layer in layers_of(value)):
            if is_own_function(layer) and layer not in entered:
                entered.add(layer)
                pending.append((layer, _words_of(layer)))
                found |= pending[-1][1]
    return found | {"open"} if _leads_to_records(reached, found) else found


def _words_of(function: Any) -> set[str]:
    codes = list(all_code(function.__code__))
    texts = (text for code in codes for text in code.co_consts if type(text) is str and " " not in text)
    return {*names_in(function.__code__), *texts, *(name for code in codes for name in code.co_varnames)}


def _is_accounted_for(function: Any, names: set[str], entries: int, kind: type, given: Iterable[Any]) -> bool:
    """Whether all that went into so many entries is code, state that the walk counts, or a read that was traced.

    `given` has what the function is known to have been called with, such as its `self`.
    """
    found, sites = _all_words(function, names, kind, given), list(tracing.sites_of.get(function.__code__, ()))
    reads = len({name[1:] for site in sites for name in list(tracing.history[site].seen)})
    return not any(map(_DRAWS.search, found)) and (reads >= entries or not any(map(_READS.search, found)))


def _is_refill(fill: Mention, name: str) -> bool:
    """Whether it computes a missing entry from its key."""
    function = fill.function
    if function is None or isinstance(fill.around[0], ast.AugAssign):
        return False
    nodes = list(ast.walk(function))
    tests = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    caught = words(node.type for node in nodes if isinstance(node, ast.ExceptHandler))
    # One test may stand for two tables that are filled together.
    block = [node for outer in fill.around if isinstance(outer, ast.If) for node in ast.walk(outer)]
    filled = words(n.value for n in block if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store))
    is_guarded = (
        {name, *filled} & words(origins(function, tests))
        or caught & {"KeyError", "AttributeError"}
        or last_name(fill.around[0]) == "setdefault"
    )
    conditions = [node.test for node in fill.around if isinstance(node, ast.If)]
    sources = origins(function, [fill.value], but=name)
    used = words(sources)
    variables = words(n for n in sources if isinstance(n, ast.Name) or fill._replace(node=n).is_of_self)
    counters = {last_name(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local -= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    # What a later line takes from the memo can reach the entry only in a loop, or through lasting state.
    is_straight = not any(isinstance(node, ast.For | ast.While) for node in fill.around)
    if is_straight and not variables & mentions.changed_by(function) - local - {name}:
        last = fill.value.end_lineno if fill.value else None
        variables -= {name} - words(n for n in sources if not last or getattr(n, "lineno", 0) <= last)
    given = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - {"self", "cls"}
    given &= used | words(origins(function, conditions, but=name))
    is_filter = fill.key and any(map(_FILTERS.search, [name, *used]))
    return bool(
        is_guarded
        and not variables & {name, *(counters - local)}
        and (is_filter or given <= words(origins(function, [fill.key])))
    )


def _spelling(fill: Mention) -> list[str]:
    """The code that makes an entry, apart from the name of the tensor that lends its dtype and device."""
    statement = next(node for node in fill.around if isinstance(node, ast.stmt))
    steps, used = [statement], words(ast.walk(statement)) - {last_name(fill.node)}
    for inner, outer in itertools.pairwise(fill.around[: fill.around.index(fill.function) + 1]):
        if isinstance(inner, ast.stmt):
            is_plain = isinstance(outer, ast.If | ast.FunctionDef) and inner in outer.body
            for step in reversed(outer.body[: outer.body.index(inner)]) if is_plain else [outer]:
                if not is_plain or used & mentions.changed_by(step):
                    steps.append(step)
                    used |= words(ast.walk(step))
    return [fill.file, *(re.sub(r"\w+(?=\.(dtype|device)\b)", "", ast.unparse(step)) for step in steps)]


def _gives_value(function: Any) -> bool:
    returns = (node.value for node in ast.walk(function) if isinstance(node, ast.Return))
    return any(
        value and not isinstance(value, ast.Constant) and last_name(value) != "self" for value in returns
    )


def _is_local(mention: Mention) -> bool:
    if not isinstance(mention.node, ast.Name) or not mention.function:
        return False
    name, nodes = mention.node.id, list(ast.walk(mention.function))
    return not any(isinstance(node, ast.Global) and name in node.names for node in nodes) and any(
        getattr(node, "arg" if isinstance(node, ast.arg) else "id", None) == name
        and not isinstance(getattr(node, "ctx", None), ast.Load)
        for node in nodes
    )


def _is_of_library(mention: Mention) -> bool:
    """As `torch.hann_window`, beside a global of that name."""
    module = sys.modules.get(getattr(getattr(mention.node, "value", None), "id", ""))
    return module is not None and not is_own_module(module)


def _of_global(namespace: dict[str, Any], name: str) -> Iterator[Mention]:
    for file in _own_files():
        found = [mention for mention in mentions.find(file, name) if not _is_local(mention)]
        is_shared = file == namespace.get("__file__") or "import *" in mentions.source(file)
        is_shared |= any(isinstance(mention.node, ast.alias) for mention in found)
        for mention in found:
            if isinstance(mention.node, ast.Name):
                if is_shared:
                    yield mention
            elif not (mention.is_of_self or _is_of_library(mention)):
                yield mention


def _of_attribute(files: Iterable[str], kind: type, name: str) -> Iterator[Mention]:
    classes = {base.__name__ for base in kind.__mro__}
    for mention in (mention for file in files for mention in mentions.find(file, name)):
        is_inside = any(isinstance(node, ast.ClassDef) and node.name in classes for node in mention.around)
        if isinstance(mention.node, ast.Name):
            if is_inside and not mention.function:
                yield mention
        elif is_inside or not mention.is_of_self:
            yield mention


def _cold(found: list[Mention], value: Any) -> Any:
    """What it is first set to. Raises LookupError if that is not one thing."""
    resets = {ast.unparse(mention.value) for mention in found if mention.kind == "reset" and mention.value}
    if len(resets) > 1 or any(mention.kind == "change" for mention in found):
        raise LookupError
    if not resets:
        return ABSENT
    return type(value)() if (text := resets.pop()).endswith(")") else ast.literal_eval(text)


def _separator(nodes: list[Any]) -> str | None:
    """By which these nodes join a set, or "|" if they only go through one. None if they do neither."""
    found = []
    for node in nodes:
        name = last_name(node.func) if isinstance(node, ast.Call) else ""
        parts = node.args if name in ("join", "list", "tuple", "map") else [getattr(node, "iter", None)]
        if any(
            isinstance(p, ast.Set | ast.SetComp) or last_name(getattr(p, "func", node)) == "set"
            for p in parts
        ):
            found.append("|")
    joins = (node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "join")
    texts = [node.value for node in joins if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return min(texts or found) if found and not words(nodes) & {"sorted", "enumerate"} else None


def _unordered(value: Any, separator: str) -> Any:
    if isinstance(value, re.Pattern):
        return [_unordered(value.pattern, separator), value.flags]
    if isinstance(value, str):
        return sorted(re.split(rf"{re.escape(separator)}|\(\?:|[()]", value) if separator else value)
    return dict(sorted(value.items())) if isinstance(value, dict) else sorted(value)


@functools.lru_cache(maxsize=4096)
def _library_fills(kind: type, name: str) -> list[Mention]:
    """Empty for what only a constructor sets in the usual way. It parses single methods, as modules are large."""
    codes = [f.__code__ for each in _methods(kind).values() for f in each if name in f.__code__.co_names]
    codes = [code for code in codes if _may_set(code, _unmangled(name))]
    if all(code.co_name == "__init__" and not {"set", *_OF_PROCESS} & {*code.co_names} for code in codes):
        return []
    found = (m for code in codes for m in mentions.find(code.co_filename, _unmangled(name), part=_text(code)))
    return [mention for mention in found if mention.kind == "fill" and mention.is_of_self]


def _may_set(code: types.CodeType, name: str) -> bool:
    last = max(line or 0 for _, _, line in code.co_lines())
    text = "".join(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last])
    return any(
        re.match(r"(\[.*\]|:[^=\n]*)? ?[-+]?=[^=]|\.setdefault", rest) for rest in text.split(f".{name}")[1:]
    )


@functools.lru_cache(maxsize=256)
def _text(code: types.CodeType) -> str:
    """A function's source as a module, in which it keeps its lines."""
    lines = inspect.getblock(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :])
    return ("if True:" if lines[0][0].isspace() else "") + "\n" * (code.co_firstlineno - 1) + "".join(lines)


def _unmangled(name: str) -> str:
    return re.sub(r"^_[^_]\w*?(?=__)", "", name)


class Memos:
    """Each method that is given a value gives what counts in its place: itself, its cold value, or ABSENT."""

    def __init__(self, walk: WalkContext) -> None:
        self.walk = walk
        self.entered: dict[tuple[str, int], Any] = {}  # the functions that were reached, by their places
        self.written: set[Any] = set()  # the names of the variables and attributes that they set
        self.known: dict[tuple[int, str], tuple[Any, Any]] = {}

    def enter(self, function: Any, syntax: Syntax) -> None:
        self.entered[function.__code__.co_filename, function.__code__.co_firstlineno] = function
        for use in syntax.uses:
            keys = [use.chain.root, *(step.key for step in use.chain.steps)]
            if use.how == "write" or keys[-1] in MUTATORS:
                self.written.update(keys)

    def of_global(self, namespace: dict[str, Any], name: str, value: Any) -> Any:
        def find() -> Any:
            return self.own(list(_of_global(namespace, name)), name, value, object, None)

        return self.decide(name, value, find, name in self.written)

    def of_attribute(self, owner: Any, name: str, value: Any) -> Any:
        kind = owner if isinstance(owner, type) else type(owner)
        if any(name in _NOTES.get(base.__module__, ()) for base in kind.__mro__) and self.walk.narrows:
            return ABSENT
        if (kind.__module__, name) in _ASKED and self.walk.narrows:
            return getattr(owner, name)
        member = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)

        def find() -> Any:
            if isinstance(member, functools.cached_property):
                return self.lazy(owner, member.func, name, value)
            if is_own_class(kind) and name in self.written:
                plain = _unmangled(name)
                return self.own(list(_of_attribute(_own_files(), kind, plain)), plain, value, kind, owner)
            return self.library(owner, name, value)

        is_open = (
            name in self.written or isinstance(member, functools.cached_property) or not is_own_class(kind)
        )
        return self.decide(name, value, find, is_open, owner)

    def decide(self, name: str, value: Any, find: Any, is_open: bool, owner: object = None) -> Any:
        is_empty = value is None or value is ABSENT or (type(value) in (dict, list, set) and not value)
        if is_empty or not is_open or not self.walk.narrows:
            return value
        if (key := (id(value), f"{id(owner)} {name}")) not in self.known:
            try:
                self.known[key] = value, find()
            except (LookupError, SyntaxError, TypeError, ValueError):
                self.known[key] = value, value
        return self.known[key][1]

    def is_left_alone(self, found: Iterable[Mention], value: Any) -> bool:
        """Whether nothing but the code that the walk has reached can have edited it."""
        may_escape = type_name(value) in _IMMUTABLE
        return all(
            m.kind == "look" or (m.kind == "read" and (may_escape or m.is_of_self or m.place in self.entered))
            for m in found
        )

    def results_are_left_alone(self, name: str, values: Iterable[Any]) -> bool:
        calls = [mention for file in _own_files() for mention in mentions.find(file, name, called=True)]
        return all(self.is_left_alone(calls, value) for value in {type(v): v for v in values}.values())

    def own(self, found: list[Mention], name: str, value: Any, kind: type, owner: object) -> Any:
        fills = [mention for mention in found if mention.kind == "fill"]
        is_table = any(fill.key for fill in fills)
        others = [mention for mention in found if mention.kind not in ("fill", "reset")]
        if not fills or not self.is_left_alone(others, value):
            return value
        if is_table and any(mention.kind == "read" for mention in others):
            return value
        entries = list(value.values()) if is_table and isinstance(value, dict) else [value]
        reached = [fill for fill in fills if fill.place in self.entered]
        # A function that the walk has not reached may have filled it too, so its code must be a copy.
        if any(fill not in reached and _spelling(fill) not in map(_spelling, reached) for fill in fills):
            return value
        for fill in reached:
            function = self.entered[fill.place]
            names = words(origins(fill.function, [fill.value], but=name))
            if not _is_refill(fill, name) or not _is_accounted_for(
                function, names, len(entries), kind, [owner]
            ):
                return value
            results = [node.value for node in ast.walk(fill.function) if isinstance(node, ast.Return)]
            handed = words(getattr(result, "value", None) if is_table else result for result in results)
            if name in handed and not self.results_are_left_alone(function.__name__, entries):
                return value
            self.walk.evidence.keepers.add(function.__code__)
        return _cold(found, value)

    def lazy(self, owner: object, function: Any, name: str, value: Any) -> Any:
        kind = type(owner)
        files = _own_files() if is_own_function(function) else [*_own_files(), function.__code__.co_filename]
        if not self.is_left_alone(_of_attribute(files, kind, name), value):
            return value
        if is_own_function(function):
            self.walk.evidence.keepers.add(function.__code__)
        elif not _names_own_file(owner) and not any(map(_DRAWS.search, _words_of(function))):
            return ABSENT
        return ABSENT if _is_accounted_for(function, _words_of(function), 1, kind, [owner]) else value

    def is_memo(self, function: Any, entries: dict[Any, Any]) -> bool:
        """For the entries of an `lru_cache` around this function."""
        try:
            is_left_alone = self.results_are_left_alone(function.__name__, entries.values())
        except (LookupError, SyntaxError):
            is_left_alone = all(type_name(value) in _IMMUTABLE for value in entries.values())
        return is_left_alone and _is_accounted_for(
            function, _words_of(function), len(entries), object, list(entries)[:_SMALL]
        )

    def library(self, owner: object, name: str, value: Any) -> Any:
        kind: type = type(owner)
        if not (fills := [] if is_own_class(kind) else _library_fills(kind, name)):
            return value
        name = last_name(fills[0].node)
        sources = [origins(fill.function, [fill.value], but=name) for fill in fills]
        names = {word for nodes in sources for word in words(nodes)}
        variables = {last_name(node) for nodes in sources for node in nodes} - {""}
        is_stamp = all(words(nodes) & _OF_PROCESS for nodes in sources)
        if is_stamp and variables <= {*_OF_PROCESS, *sys.stdlib_module_names, "self", "int", "str", "Path"}:
            return ABSENT
        # A pattern is mostly built in steps. Anything else must come straight from a set, wherever it is set.
        is_pattern = isinstance(value, re.Pattern)
        direct = [list(ast.walk(fill.value)) for fill in fills if fill.value]
        separators = [_separator(nodes) for nodes in (sources if is_pattern else direct)]
        is_chosen = None in separators or any(
            isinstance(n, ast.IfExp | ast.BoolOp) for each in direct for n in each
        )
        if (joined := [each for each in separators if each is not None]) and (is_pattern or not is_chosen):
            return _unordered(value, joined[0])
        if any(map(_DRAWS.search, names)) or (any(map(_READS.search, names)) and _names_own_file(owner)):
            return value
        writers = {getattr(fill.function, "name", ""): fill.function for fill in fills}
        if not all(_gives_value(node) or re.match("_[^_]", writer) for writer, node in writers.items()):
            return value
        is_memo = all(_is_refill(fill, name) for fill in fills) or self.is_scratch(
            kind, fills, writers, value
        )
        if not is_memo or not self.is_left_alone(_of_attribute(_own_files(), kind, name), value):
            return value
        files = {function.__code__.co_filename for each in _methods(kind).values() for function in each}
        found = list(_of_attribute(sorted(files), kind, name))
        known = {fill.place for fill in fills}
        is_all = all(mention.place in known for mention in found if mention.kind == "fill")
        return _cold(found, value) if is_all else value

    def is_scratch(self, kind: type, fills: list[Mention], writers: Iterable[str], value: Any) -> bool:
        """Whether it is a counter or a working value, which only the methods that the function calls have set."""
        called = {"__call__", *self.walk.names} - {"__init__"}
        places = _reached(kind, called) - _reached(kind, ["__init__"])
        is_small = type(value) in (int, float, str) or (
            type(value) in (dict, list, tuple) and len(value) < _SMALL
        )
        return (
            is_small
            and all(fill.key is None and fill.place in places for fill in fills)
            and not any(
                f".{name}(" in mentions.source(file) for name in {*writers} - called for file in _own_files()
            )
        )


def _names_own_file(owner: object) -> bool:
    paths = (os.fsdecode(value) for value in vars(owner).values() if isinstance(value, str | os.PathLike))
    return any("\0" not in path and os.path.exists(path) and is_own_file(path) for path in paths)
