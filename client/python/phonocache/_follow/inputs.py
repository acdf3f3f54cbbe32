"""The files and variables that each record was computed from, and whether they are still as they were."""

import contextlib
import copy
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .._errors import CacheError
from .._hooks import log
from .._sources import Resolved, resolve
from . import tracing
from .copies import copied
from .evidence import Evidence, digest
from .tracing import FILE, FOLDER, LINK, VARIABLE, Signature, Site

if TYPE_CHECKING:
    from .._cache import Cache

# The digest of an input that was looked for and is not there, and of one that changed after it was read.
MISSING, SPOILT = "missing", "changed"
_PROJECT = "\0"
# More files than this at one place in the code are each some record's own, such as clips.
_SHARED_FILES = 32
# Where the arguments do not say which of those a computation has taken from a memo, the latest so many count.
_GUESSED_FILES = 256


class Call(NamedTuple):
    """One record that is wanted."""

    key: str
    source: Any
    run: Callable[[], Any]
    arguments: Any  # a tree in which texts may name files
    extra: str = ""  # a digest of what else the value depends on

    def declared(self) -> set[str]:
        """The files that the source stands for."""
        files = self.source.files if isinstance(self.source, Resolved) else []
        return {os.path.abspath(os.fsdecode(path)) for path, _ in files}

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


def _stems(arguments: Any, depth: int = 0) -> Iterator[str]:
    """The files' names that these may stand for: "rec7" for the segment "rec7-12", too."""
    for text in leaves(arguments, depth):
        name = os.path.basename(text[:256])
        yield from (name[: end.start()] for end in re.finditer(r"[-_.#:]|$", name))


def share_out(trace: tracing.Trace, calls: list[Call]) -> list[tracing.Trace]:
    """What a batch has read counts for all of its rows, except where one place in the code has read for each
    the file at one of its paths, or one of the same stem.
    """
    shares = [copy.copy(trace) for _ in calls]
    owners: dict[str, set[int]] = {}
    for number, call in enumerate(calls if trace.reads else ()):
        shares[number].reads = dict(trace.reads)
        paths = [text for text in leaves(call.arguments) if "/" in text or os.path.isfile(text[:4096])]
        for stem in _stems([paths, list(call.declared())], -1):
            owners.setdefault(stem, set()).add(number)
    for site, names in trace.reads.items():
        found = {name: owners.get(tracing.stem_of(name), set()) for name in names}
        if all(found.values()) and len(set().union(*found.values())) == len(calls):
            for number, share in enumerate(shares):
                share.reads[site] = {name: seen for name, seen in names.items() if number in found[name]}
    return shares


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

    def __init__(self, cache: "Cache", name: str, evidence: Evidence) -> None:
        self.cache, self.name, self.evidence = cache, name, evidence
        self.prefix = evidence.root.rstrip(os.sep) + os.sep
        self.named = {FILE + path: tracing.signature(FILE + path) for path in evidence.files}
        self.sites: set[Site] = set()
        self.has_run = self.has_warned = self.has_told = False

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
            if name.startswith(FOLDER):
                return digest(sorted(os.listdir(what)))
            return digest(
                self.portable(LINK + os.readlink(what)) if name.startswith(LINK) else os.environ.get(what)
            )
        return None

    def hold(self, inputs: Mapping[str, str]) -> bool:
        changed = next(
            (name for name, then in inputs.items() if then == SPOILT or self.now(name) not in (then, None)),
            None,
        )
        if changed and not self.has_told:
            self.has_told = True
            kind, _, what = self.local(changed).partition(" ")
            log(
                f"dataset {self.name!r}: the {kind} {what!r} has changed, "
                "so each record that read a changed input is computed again"
            )
        return changed is None

    def of_arguments(self, call: Call) -> list[str]:
        texts = (text for text in leaves(call.arguments) if ("." in text or "/" in text) and len(text) < 1024)
        return [FILE + text for text in texts if "\0" not in text and os.path.isfile(text)]

    def read_earlier(self, trace: tracing.Trace, call: Call) -> Iterator[tuple[str, Signature]]:
        """What an earlier call may have loaded for this one, as when a lexicon is read at its first use."""
        keepers, roots = self.evidence.keepers, self.evidence.roots
        kept = {site for code in keepers for site in list(tracing.sites_of.get(code, ()))}
        for site in kept | self.sites:
            if site in trace.reads and not any(code in keepers and code not in roots for code, _ in site):
                continue
            reads = tracing.history[site]
            if len(reads.seen) <= _SHARED_FILES:
                yield from list(reads.seen.items())
                continue
            names = [name for stem in _stems(call.arguments) for name in list(reads.by_stem.get(stem, ()))]
            if not names and site in kept and site not in trace.reads:
                names = list(itertools.islice(reversed(reads.seen), _GUESSED_FILES))
                self.warn_of_guess(site, len(reads.seen))
            yield from ((name, reads.seen[name]) for name in names if name in reads.seen)

    def warn_of_guess(self, site: Site, count: int) -> None:
        if count > _GUESSED_FILES and not self.has_warned:
            self.has_warned = True
            log(
                f"{site[0][0].co_name}() keeps what it has read from {count} files, so it cannot be told which "
                "of them a value comes from, and an edited one may give old values; "
                "pass the file's path as an argument"
            )

    def trace(self, call: Call) -> tuple[Any, dict[str, str]]:
        """Compute the value, and give it with its inputs."""
        given = self.look_at_arguments(call)
        value, trace = self.observe(call.run)
        self.evidence.probes.accept_own_changes()
        return value, self.of_trace(trace, call, given, bool(tracing.active))

    def look_at_arguments(self, call: Call) -> dict[str, Signature]:
        return {name: tracing.signature(name) for name in self.of_arguments(call)}

    def observe(self, run: Callable[[], Any]) -> tuple[Any, tracing.Trace]:
        tracing.watch_loaders(self.evidence.libraries)
        again, self.has_run = None if self.has_run else copied(run), True
        value = tracing.run(trace := tracing.Trace(), run)
        # A library has imported a loader of its own in the middle of the computation, so its reads went unseen.
        if tracing.watch_loaders():
            value = tracing.run(trace, again) if again else value
            trace.inherited.update({} if again else {VARIABLE + "unseen": SPOILT})
        return value, trace

    def of_trace(
        self, trace: tracing.Trace, call: Call, given: Mapping[str, Signature], is_nested: bool = False
    ) -> dict[str, str]:
        """`given` is what `look_at_arguments` gave before the computation."""
        seen = {**self.named, **given, **dict(self.read_earlier(trace, call))}
        for names in trace.reads.values():
            seen.update(names)
        self.sites = self.sites | trace.reads.keys()
        declared = call.source.files if isinstance(call.source, Resolved) else []
        skipped = call.declared()
        inputs = dict(trace.inherited)
        for name, then in seen.items():
            path = os.path.abspath(name.partition(" ")[2])
            if name.startswith(VARIABLE) or not (path in skipped or path in tracing.written):
                inputs.update(self.judge(name, then, trace))
        if is_nested:
            tracing.inherit({**inputs, **{FILE + os.fsdecode(path): found.hex() for path, found in declared}})
        return {self.portable(name): found for name, found in inputs.items()}

    def judge(self, name: str, then: Signature, trace: tracing.Trace) -> dict[str, str]:
        found = self.now(name)
        with tracing.unseen():
            now = tracing.signature(name)
        if now == "unfit" or (now != then and os.path.abspath(name.partition(" ")[2]) in tracing.updatable):
            return {}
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

    def guess(
        self, patterns: list[list[str | int]], call: Call, since: int, shared: Mapping[str, str]
    ) -> dict[str, str] | None:
        """The inputs of a record that came without any, if each is as in `shared`, or else no newer than `since`."""
        texts = list(leaves(call.arguments))
        fitting = (
            parts for parts in patterns if all(isinstance(part, str) or part < len(texts) for part in parts)
        )
        names = [
            "".join(part if isinstance(part, str) else texts[part] for part in parts) for parts in fitting
        ]
        inputs, declared = dict(shared), call.declared()
        for name in [*names, *map(self.portable, self.of_arguments(call))]:
            if name in shared or os.path.abspath(self.local(name).partition(" ")[2]) in declared:
                continue
            seen = tracing.signature(self.local(name))
            if isinstance(seen, tuple) and seen[2] > since:
                return None
            if found := self.now(name):
                inputs[name] = found
        return inputs
