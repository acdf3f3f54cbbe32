"""The inputs of an old record: those in its note, and those that a spot check shows such records to have."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ... import _native
from ..._connection import Connection
from ..._dataset import Dataset
from ..._options import Options
from ..evidence import digest
from ..trace.inputs import Call, Digests, Inputs, file_digest, leaves
from ..trace.tracing import ASKED, FILE, FOLDER, LINK, PROGRAM, RECORD, VARIABLE

# An input's name, where a number stands for that leaf of the arguments: [FILE + "wavs/", 0, ".wav"].
Pattern = list[Any]

_KINDS = {"file": FILE, "folder": FOLDER, "link": LINK, "variable": VARIABLE}
_OPTIONS = Options(allow_empty=True, allow_nonfinite=True)


def open_variant(cache: Connection, name: str, config: str | None, options: Options = _OPTIONS) -> Dataset:
    return Dataset(cache, name, config, options, view=None)


def variants_of(cache: Connection, name: str, with_remote: bool) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = json.loads(_native.list_variants(cache, name, with_remote))
    return listed


class Ledger:
    def __init__(self, cache: Connection) -> None:
        self.cache = cache
        self.entries = open_variant(cache, cache._private_name(), "{}")
        self.notes = open_variant(cache, cache._private_name(), '{"holds":"inputs"}')

    def read(self, key: str) -> Any:
        found = _native.untraced_record(self.entries, key, None)
        return found and json.loads(found[0])

    def samples(self, address: str) -> Any:
        found = _native.untraced_record(self.notes, f"samples of {address}", None)
        return found[0] if found else ()

    def note(self, scope: str, call: Call) -> Any:
        is_text = type(call.source) is str
        source = _native.digest(call.source.encode(errors="surrogatepass")) if is_text else None
        name = f"{scope} {call.key}".encode(errors="surrogatepass") + (
            source or call.source_digest(self.cache)
        )
        found = _native.untraced_record(self.notes, _native.digest(name).hex(), None)
        return found and json.loads(found[0][0])


def renamed(name: str) -> str:
    kind, _, what = name.partition(" ")
    return _KINDS[kind] + what


def _noted_digest(inputs: Inputs, name: str) -> str | None:
    """None for what is gone."""
    what = inputs.local(name)[1:]
    try:
        if name[0] == FILE:
            return file_digest(inputs.cache, what)
        if name[0] == LINK:
            return digest("link " + inputs.portable(LINK + os.readlink(what))[1:])
        return digest(sorted(os.listdir(what)) if name[0] == FOLDER else os.environ.get(what))
    except OSError:
        return None


def translated(inputs: Inputs, noted: Mapping[str, str]) -> Digests | None:
    """None if one has changed."""
    found = {}
    for name, then in zip(map(renamed, noted), noted.values(), strict=True):
        now = _native.digest_of_input(inputs.cache, inputs.project, name)
        if then == "changed" or _noted_digest(inputs, name) not in (then, None):
            return None
        is_gone = now is None and name[0] == FILE and then != "missing"
        found[name] = int.from_bytes(bytes.fromhex(then)[:8], "little") if is_gone else now or 0
    return found


def patterns_of(names: Iterable[str], call: Call) -> Iterator[Pattern]:
    texts = sorted(enumerate([*leaves(call.arguments), call.key]), key=lambda pair: -len(pair[1]))
    for name in names:
        stem = Path(name[1:].replace("\0", "/")).stem
        fitting = (pair for pair in texts if pair[1] in name[1:] and (len(pair[1]) > 2 or pair[1] == stem))
        index, text = next(fitting, (0, ""))
        if text and name[0] not in (VARIABLE, PROGRAM):
            before, _, after = name.rpartition(text)
            yield [before, -1 if index == len(texts) - 1 else index, after]
        else:
            yield [name]


def names_of(patterns: Iterable[Pattern], call: Call) -> Iterator[str]:
    texts = [*leaves(call.arguments), call.key]
    for parts in patterns:
        if len(parts) == 1 or parts[1] < len(texts):
            yield parts[0] if len(parts) == 1 else parts[0] + texts[parts[1]] + parts[2]


def _upstream_digest(inputs: Inputs, name: str, since: int) -> int | None:
    """A variant's revision is the last time that one of its records was replaced or deleted."""
    socket, address, key = name[1:].split("\0", 2)
    if socket or inputs.cache.remote:
        return None
    upstream = open_variant(inputs.cache, address, None)
    (found,) = _native.digests_of_values(upstream, [key]).tolist()
    listed = variants_of(inputs.cache, upstream.name, with_remote=False)
    is_older = any(v["fingerprint"] == upstream.fingerprint and v["revision"] * 1000 <= since for v in listed)
    return int(found) if is_older and found else None


def unchanged_since(inputs: Inputs, name: str, since: int, noted: Digests) -> int | None:
    """The digest of an input that no note has, if it is no newer than that time, in ns."""
    if name[0] == RECORD:
        return _upstream_digest(inputs, name, since)
    if name[0] not in (FILE, ASKED, FOLDER, LINK, VARIABLE, PROGRAM):
        return None
    now = _native.digest_of_input(inputs.cache, inputs.project, name) or 0
    if name[0] == ASKED and FILE + name[1:] in noted:
        return now if now == noted[FILE + name[1:]] else None
    path = {PROGRAM: shutil.which(name[1:]), VARIABLE: None}.get(name[0], inputs.local(name)[1:])
    looks = (os.stat, os.lstat) if path and os.path.exists(path) else ()
    is_asked_folder = name[0] == ASKED and path and os.path.isdir(path)
    is_newer = not is_asked_folder and any(look(path or "").st_mtime_ns > since for look in looks)
    return None if is_newer else now
