"""The files and variables that each record was computed from, and whether they are still as they were."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .._errors import CacheError
from .._sources import Resolved, resolve
from . import tracing
from .evidence import Evidence, digest
from .tracing import FILE, FOLDER, VARIABLE, Signature, Site

if TYPE_CHECKING:
    from .._cache import Cache

# The digest of an input that was looked for and is not there, and of one that changed after it was read.
MISSING, SPOILT = "missing", "changed"
_PROJECT = "\0"
# More files than this at one place in the code are each some record's own, such as clips.
_SHARED_FILES = 32


class Call(NamedTuple):
    """One record that is wanted."""

    key: str
    source: Any
    run: Callable[[], Any]
    arguments: Any  # a tree in which texts may name files
    extra: str = ""  # a digest of what else the value depends on

    def source_digest(self, cache: "Cache") -> bytes:
        return b"" if self.source is None else resolve(cache, self.source).digest


def leaves(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str | int | os.PathLike):
        yield os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    elif depth < 4 and isinstance(value, dict | list | tuple) and len(value) <= 256:
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item, depth + 1)
    elif depth < 4 and hasattr(value, "__dataclass_fields__"):
        yield from leaves(getattr(value, "__dict__", None), depth + 1)


def listed_files(inputs: Mapping[str, str]) -> list[bytes] | None:
    """Each one's digest and path, or None if some input is no file that was there."""
    if not all(name.startswith(FILE) and found not in (MISSING, SPOILT) for name, found in inputs.items()):
        return None
    return [bytes.fromhex(found) + os.fsencode(name[len(FILE) :]) for name, found in inputs.items()]


def file_digest(cache: "Cache", path: str) -> str | None:
    try:
        return cache._file_digest(path).hex()
    except (OSError, ValueError, CacheError):
        return None


def tree_digest(cache: "Cache", path: Path) -> str:
    """Of a file, or of all in a folder."""
    if not path.is_dir():
        return cache._file_digest(path).hex()
    files = sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return digest([[str(file.relative_to(path)), file_digest(cache, str(file))] for file in files])


class Inputs:
    """Finds the inputs of one function's computations. Paths inside the project count from its folder."""

    def __init__(self, cache: "Cache", evidence: Evidence) -> None:
        self.cache, self.evidence = cache, evidence
        self.prefix = evidence.root.rstrip(os.sep) + os.sep
        self.named = {FILE + path: tracing.signature(FILE + path) for path in evidence.files}
        self.sites: dict[Site, dict[str, Signature]] = {}

    def portable(self, name: str) -> str:
        kind, _, what = name.partition(" ")
        return f"{kind} {_PROJECT}{what[len(self.prefix) :]}" if what.startswith(self.prefix) else name

    def local(self, name: str) -> str:
        return name.replace(_PROJECT, self.prefix, 1)

    def now(self, name: str) -> str | None:
        """None for what is gone, and so cannot be checked."""
        what = self.local(name).partition(" ")[2]
        if name.startswith(FILE):
            return file_digest(self.cache, what)
        with tracing.unseen(), contextlib.suppress(OSError):
            return digest(sorted(os.listdir(what)) if name.startswith(FOLDER) else os.environ.get(what))
        return None

    def hold(self, inputs: Mapping[str, str]) -> bool:
        return all(self.now(name) in (then, None) and then != SPOILT for name, then in inputs.items())

    def of_arguments(self, call: Call) -> list[str]:
        texts = (text for text in leaves(call.arguments) if ("." in text or "/" in text) and len(text) < 1024)
        return [FILE + text for text in texts if "\0" not in text and os.path.isfile(text)]

    def read_earlier(self, trace: tracing.Trace, call: Call) -> Iterator[tuple[str, Signature]]:
        """What an earlier call may have loaded for this one, as when a lexicon is read at its first use."""
        keepers = self.evidence.keepers
        groups = [
            names
            for site, names in self.sites.items()
            if site not in trace.reads
            or any(code in keepers and code not in self.evidence.roots for code, _ in site)
        ]
        for code in keepers:
            groups.append(
                {
                    name: seen
                    for name, (seen, owner) in list(tracing.kept.get(code, {}).items())
                    if owner is not self
                }
            )
        own = [text for text in leaves(call.arguments) if text] if groups else []
        for names in groups:
            is_shared = len(names) <= _SHARED_FILES
            yield from (
                pair for pair in list(names.items()) if is_shared or any(text in pair[0] for text in own)
            )

    def trace(self, call: Call) -> tuple[Any, dict[str, str]]:
        """Compute the value, and give it with its inputs."""
        tracing.watch_loaders(self.evidence.libraries)
        given = {name: tracing.signature(name) for name in self.of_arguments(call)}
        value = tracing.run(trace := tracing.Trace(self), call.run)
        # A library has imported a loader of its own in the middle of the computation.
        if tracing.watch_loaders():
            value = tracing.run(trace, call.run)
        self.evidence.probes.accept_own_changes()
        seen = {**self.named, **given, **dict(self.read_earlier(trace, call))}
        for site, names in trace.reads.items():
            seen.update(names)
            if len(known := self.sites.setdefault(site, {})) < tracing.REMEMBERED:
                known.update(names)
        declared = call.source.files if isinstance(call.source, Resolved) else []
        skipped = {os.path.abspath(path) for path, _ in declared}
        inputs = dict(trace.inherited)
        for name, then in seen.items():
            path = os.path.abspath(name.partition(" ")[2])
            if name.startswith(VARIABLE) or not (path in skipped or path in tracing.written):
                inputs.update(self.judge(name, then, trace))
        if tracing.active:
            tracing.inherit({**inputs, **{FILE + os.fsdecode(path): found.hex() for path, found in declared}})
        return value, {self.portable(name): found for name, found in inputs.items()}

    def judge(self, name: str, then: Signature, trace: tracing.Trace) -> dict[str, str]:
        found = self.now(name)
        with tracing.unseen():
            now = tracing.signature(name)
        # A temporary file, or what a subprocess has made.
        if (now is None and then is not None) or (
            trace.has_spawned and isinstance(now, tuple) and now[2] >= trace.started
        ):
            return {}
        return {name: found or MISSING if now == then else SPOILT}

    def patterns(self, inputs: Iterable[str], call: Call) -> list[list[str | int]]:
        """Each name in parts, where a number stands for that leaf of the arguments: ["file wavs/", 0, ".wav"]."""
        texts = sorted(enumerate(leaves(call.arguments)), key=lambda pair: -len(pair[1]))
        patterns: list[list[str | int]] = []
        for name in inputs:
            stem = Path(name.replace(_PROJECT, "/")).stem
            fitting = (
                (i, text)
                for i, text in texts
                if text in name[len(FILE) :] and (len(text) > 2 or text == stem)
            )
            index, text = next(fitting, (0, "")) if name.startswith(FILE) else (0, "")
            before, _, after = name.rpartition(text) if text else ("", "", "")
            patterns.append([before, index, after] if text else [name])
        return patterns

    def guess(self, patterns: list[list[str | int]], call: Call, since: int) -> dict[str, str] | None:
        """The inputs of a record that came without any, if none is newer than `since`."""
        texts = list(leaves(call.arguments))
        fitting = (
            parts for parts in patterns if all(isinstance(part, str) or part < len(texts) for part in parts)
        )
        names = [
            "".join(part if isinstance(part, str) else texts[part] for part in parts) for parts in fitting
        ]
        inputs = {}
        for name in [*names, *map(self.portable, self.of_arguments(call))]:
            seen = tracing.signature(self.local(name))
            if isinstance(seen, tuple) and seen[2] > since:
                return None
            if found := self.now(name):
                inputs[name] = found
        return inputs
