"""Turns what a computation was seen to read into the inputs in its record's trace."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ... import _native
from ..._code_digest import all_code
from ..._connection import Connection
from ..._errors import CacheError
from ..._log import log
from ..._sources import Resolved, resolve
from ..evidence import Evidence
from . import tracing
from .bounds import Wholes, bounded
from .lineage import note_read
from .tensor_use import TensorUse
from .tracing import ASKED, DATASET, FILE, LINK, RECORD, UNKNOWN, UPSTREAM, VARIABLE, Signature, Site

Digests = dict[str, int]  # by the names of inputs

_PROJECT = "\0"
# More files than this at one place in the code are each some record's own, such as clips.
_SHARED_FILES = 32
# Where the arguments do not say which of those a computation has taken from a memo, all count. More than this many
# count as their folders.
_LISTED_FILES = 256
_REMEMBERED_WRITES = 1_000_000
# Names by which code shows that it may give work to another thread.
_HANDS_OVER = re.compile(
    r"(?i)thread|pool|executor|parallel|submit|queue|future|async|loader|^(put|put_nowait|start|send\w*|result|i?map\w*)$"
)


class Call(NamedTuple):
    """One record that is wanted."""

    key: str
    source: Any
    run: Callable[[], Any]
    arguments: Any  # a tree in which texts may name files
    row: int = 0  # a digest of what else the value depends on

    @property
    def files(self) -> list[tuple[Any, bytes]]:
        """That the source stands for, with their digests."""
        return self.source.files if type(self.source) is Resolved else []

    def names(self, path: str) -> bool:
        """Whether it is one of `files`, as that was given."""
        return any(each == path for each, _ in self.files)

    def declared(self) -> set[str]:
        return {os.path.abspath(os.fsdecode(path)) for path, _ in self.files}

    def digest(self, cache: Connection) -> int:
        return number_of(_native.digest(f"{self.row} {self.key}".encode() + self.source_digest(cache)))

    def source_digest(self, cache: Connection) -> bytes:
        if type(self.source) is str and self.source.isascii():
            return _native.digest(self.source.encode())
        return b"" if self.source is None else resolve(cache, self.source).digest


def number_of(digest: bytes) -> int:
    """A source's digest as a trace has it."""
    return int.from_bytes(digest[:8], "little")


def of_files(files: list[tuple[Any, bytes]]) -> Digests:
    return {FILE + os.fsdecode(path): number_of(found) for path, found in files}


def _may_be_path(text: str) -> bool:
    """It has a folder or a suffix, as a sentence has not."""
    return "/" in text or text.rfind(" ") < text.rfind(".") < len(text) - 1


def _held_by(value: Any, depth: int) -> list[Any]:
    if isinstance(value, (str, int, os.PathLike)):
        return [str.__str__(os.fsdecode(value) if isinstance(value, os.PathLike) else str(value))]
    is_dataclass = depth < 4 and hasattr(value, "__dataclass_fields__")
    return [getattr(value, "__dict__", None)] if is_dataclass else []


def leaves(value: Any, depth: int = 0) -> list[str]:
    return _native.leaves(value, depth, _held_by)


def _stems(arguments: Any, depth: int = 0) -> Iterator[str]:
    """The files' names that these may stand for: "rec7" for the segment "rec7-12", too."""
    for text in leaves(arguments, depth):
        name = os.path.basename(text[:256])
        yield from (name[: end.start()] for end in re.finditer(r"[-_.#:]|$", name))


def _go_in_order(owners: Iterable[set[int]], count: int) -> bool:
    """Whether these reads can be those of each row in turn. Otherwise a row may have read another's."""
    row, seen = 0, set()
    for each in owners:
        if (row := min((number for number in each if number >= row), default=count)) == count:
            return False
        seen |= each
    return len(seen) == count


def share_out(trace: tracing.Trace, calls: list[Call]) -> list[tracing.Trace]:
    """What a batch has read counts for all of its rows, except where one place in the code has read for each
    the file at one of its paths, one of the same stem, or the record of its key. Variables and the batch's own
    temporary files are no row's, and do not hinder that.
    """
    if not trace.reads:
        return [trace] * len(calls)
    shares = [copy.copy(trace) for _ in calls]
    owners: dict[str, set[int]] = {}
    for number, call in enumerate(calls):
        shares[number].reads = dict(trace.reads)
        paths = [text for text in leaves(call.arguments) if "/" in text or os.path.isfile(text[:4096])]
        for stem in [*_stems([paths, list(call.declared())], -1), tracing.stem_of(RECORD + call.key)]:
            owners.setdefault(stem, set()).add(number)
    for site, names in trace.reads.items():
        common = {name for name in names if name[0] == VARIABLE or os.path.abspath(name[1:]) in trace.written}
        found = {name: owners.get(tracing.stem_of(name), set()) for name in names if name not in common}
        if _go_in_order(found.values(), len(calls)):
            for number, share in enumerate(shares):
                share.reads[site] = {
                    name: seen for name, seen in names.items() if name in common or number in found[name]
                }
    return shares


def file_digest(cache: Connection, path: str) -> str | None:
    try:
        return cache._file_digest(path).hex()
    except (OSError, ValueError, CacheError):
        return None


def _reach_of(evidence: Evidence) -> tracing.Reach:
    codes = {code for _, key, top in evidence.probes.slots if key == "__code__" for code in all_code(top)}
    hands_over = any(_HANDS_OVER.search(name) for code in codes for name in code.co_names)
    return tracing.Reach(hands_over or not codes, bool(evidence.libraries), codes)


class Inputs:
    """Finds the inputs of one function's computations. Paths inside the project count from its folder."""

    def __init__(self, cache: Connection, evidence: Evidence, use: TensorUse) -> None:
        self.cache, self.evidence, self.use = cache, evidence, use
        self.prefix, self.socket = evidence.root.rstrip(os.sep) + os.sep, cache.socket + "\0"
        self.project = os.fsencode(self.prefix)
        self.named = {FILE + path: tracing.signature(FILE + path) for path in evidence.files}
        self.sites: set[Site] = set()
        self.written: set[str] = set()  # by its computations
        # By process too, since a fork may copy one that another thread is filling.
        self.wholes: dict[tuple[int, Site], Wholes] = {}
        self.reach, self.has_warned = _reach_of(evidence), False
        if evidence.reads_records:
            tracing.keepers.extend(evidence.keepers - evidence.roots - {*tracing.keepers})

    def portable(self, name: str) -> str:
        """A NUL stands for the project's folder, or for the cache's own socket."""
        own = self.socket if name[0] in UPSTREAM else self.prefix
        return name[0] + _PROJECT + name[1 + len(own) :] if name.startswith(own, 1) else name

    def local(self, name: str) -> str:
        own = self.socket if name[0] in UPSTREAM else self.prefix
        return name[0] + own + name[2:] if name.startswith(_PROJECT, 1) else name

    def pass_on(self, trace: Digests, files: list[tuple[Any, bytes]]) -> None:
        """To the computation that has called this function."""
        inputs = (name for name in trace if FILE <= name[0] <= DATASET or name[0] == UNKNOWN)
        tracing.inherit({**{self.local(name): trace[name] for name in inputs}, **of_files(files)})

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
            names = [name for stem in _stems(call.arguments) for name in reads.with_stem(stem)]
            if (reads.may_be_joined or not names) and site in kept and site not in trace.reads:
                wholes = self.wholes.setdefault((os.getpid(), site), Wholes(self.cache, reads))
                wholes.catch_up()
                yield from wholes.datasets().items()
                if len(wholes.others) > _LISTED_FILES:
                    yield from wholes.folders().items()
                else:
                    names += wholes.others
            yield from ((name, reads.seen[name]) for name in names if name in reads.seen)

    def look_at_arguments(self, call: Call) -> dict[str, Signature]:
        """For the texts that are paths of files, other than those which the source stands for."""
        found = {}
        for text in leaves(call.arguments):
            if _may_be_path(text) and not call.names(text) and _native.is_file(text):
                found[FILE + text] = tracing.signature(FILE + text)
        return found

    def observe(self, run: Callable[[], Any]) -> tuple[Any, tracing.Trace]:
        trace = tracing.Trace(self.reach)
        is_plain = not self.evidence.datasets and not self.evidence.parameters
        return tracing.run(trace, run if is_plain else lambda: self.run(run)), trace

    def run(self, function: Callable[[], Any]) -> Any:
        for dataset in self.evidence.datasets:
            note_read(dataset, RECORD, None)
        return self.use.run(function)

    def has_read_its_own(self, trace: tracing.Trace, call: Call) -> bool:
        """The usual case of a clip: at the usual place, the file that the source stands for, and nothing else."""
        if len(trace.reads) != 1 or len(self.sites) != 1 or len(files := call.files) != 1:
            return False
        ((site, names),) = trace.reads.items()
        return len(names) == 1 and type(names.get(f"{FILE}{files[0][0]}")) is tuple and site in self.sites

    def of_trace(self, trace: tracing.Trace, call: Call, given: Mapping[str, Signature]) -> Digests:
        """`given` is what `look_at_arguments` gave before the computation."""
        if trace.written and len(self.written) < _REMEMBERED_WRITES:
            self.written |= trace.written
        if not (trace.reads or given or self.named or self.sites or self.evidence.keepers):
            return {}
        if not (given or self.named or self.evidence.keepers) and self.has_read_its_own(trace, call):
            return {}
        seen = {**self.named, **given, **dict(self.read_earlier(trace, call))}
        read: dict[str, Signature] = {}
        for site, names in reversed(list(trace.reads.items())):
            tracing.history[site].may_be_joined |= len(names) > _SHARED_FILES
            read.update(names)
        self.sites = self.sites | trace.reads.keys()
        skipped, inputs = call.declared(), {}
        for name, then in {**seen, **read}.items():
            path = os.path.abspath(name[1:]) if FILE <= name[0] <= LINK else ""
            # A compiled writer goes unseen, but a file that was absent and is then read has been made meanwhile.
            is_made = name[0] == ASKED and then is None and read.get(FILE + name[1:]) is not None
            if is_made or path in (trace.written if name in read else self.written):
                inputs.update(self.judge_written(name, then))
            elif isinstance(then, int):
                inputs[name] = then
            elif path not in skipped:
                inputs.update(self.judge(name, then, trace))
        if (fitting := bounded(self.cache, inputs)) is None and not self.has_warned:
            self.has_warned = True
            log(f"the value of {call.key!r} has too many inputs to list, so it is computed at each call")
        return {UNKNOWN: 0} if fitting is None else {self.portable(name): fitting[name] for name in fitting}

    def judge_written(self, name: str, then: Signature) -> Digests:
        """What the function writes is no input, unless it had found none there: the next call reads that one."""
        name, is_new = FILE + name[1:], then is None and name[0] in (FILE, ASKED)
        found = _native.digest_of_input(self.cache, self.project, name) if is_new else None
        return {name: found} if found else {}

    def judge(self, name: str, then: Signature, trace: tracing.Trace) -> Digests:
        found = _native.digest_of_input(self.cache, self.project, name)
        with tracing.unseen():
            now = tracing.signature(name)
        if now == "unfit" or (now != then and os.path.abspath(name[1:]) in tracing.updatable):
            return {}
        # A temporary file, or what a subprocess has made.
        if (now is None and then is not None) or (
            trace.has_spawned and isinstance(now, tuple) and now[2] >= trace.started
        ):
            return {}
        return {name: found or 0} if now == then else {UNKNOWN: 0}
