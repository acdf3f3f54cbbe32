"""The hooks that see which files, folders, variables and programs a computation reads."""

import ast
import builtins
import contextlib
import functools
import importlib
import os
import re
import sys
import types
import urllib.parse
from collections.abc import Callable, Collection, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from ..._code_digest import parse
from ..._places import is_own_file, is_own_module
from .. import mentions
from ..syntax import last_name
from . import tracing
from .programs import Command
from .tracing import ASKED, FILE, FOLDER, LINK, PROGRAM, VARIABLE, Site, active, note, note_path, site_of_read

# These open files in compiled code, where no audit hook sees it. Each has its path's name and place, and its mode or
# the place of that.
_OPENERS: dict[str, dict[str, tuple[str, int, int | str]]] = {
    "av": {"open": ("file", 0, 1)},
    "h5py": {"File.__init__": ("name", 1, 2)},
    "onnxruntime": {"InferenceSession.__init__": ("path_or_bytes", 1, "r")},
    "parselmouth": {"Sound.__init__": ("file_path", 1, "r"), "read": ("file_path", 0, "r")},
    "pyarrow": {"memory_map": ("path", 0, 1)},
    "pyarrow.csv": {"read_csv": ("input_file", 0, "r")},
    "pyarrow.feather": {
        "read_table": ("source", 0, "r"),
        "read_feather": ("source", 0, "r"),
        "write_feather": ("dest", 1, "w"),
    },
    "pyarrow.json": {"read_json": ("input_file", 0, "r")},
    "pyarrow.parquet": {
        "ParquetDataset.__init__": ("path_or_paths", 1, "r"),
        "ParquetFile.__init__": ("source", 1, "r"),
        "ParquetWriter.__init__": ("where", 1, "w"),
    },
    "safetensors": {"safe_open": ("filename", 0, "r"), "serialize_file": ("filename", 1, "w")},
    "sentencepiece": {"SentencePieceProcessor.LoadFromFile": ("filename", 1, "r")},
    "soundfile": {"SoundFile.__init__": ("file", 1, 2)},
    "tokenizers": {"Tokenizer.from_file": ("path", 0, "r")},
    "torch.jit": {"load": ("f", 0, "r"), "save": ("f", 1, "w")},
    "torch.serialization": {"_open_zipfile_writer": ("name_or_buffer", 0, "w")},
    "torchaudio": {"load": ("uri", 0, "r"), "save": ("uri", 0, "w")},
    "torchcodec.decoders": {
        f"{kind}Decoder.__init__": ("source", 1, "r") for kind in ("Audio", "Video", "Wav")
    },
    "torchcodec.encoders": {"AudioEncoder.to_file": ("dest", 1, "w"), "Encoder.open_file": ("dest", 1, "w")},
}
_PLACE_VARIABLES = re.compile(
    r"(\w+_)?RANK|(\w+_)?WORLD_SIZE|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|(SLURM|PHONOCACHE|MASTER)_\w+"
)
# What libraries read to find their way about the machine.
_MACHINE_VARIABLES = re.compile(
    r".*(PATH|HOME|DIR|CACHE|PROXY|THREAD|LOG|DEBUG|VERBOS|TOKEN|OFFLINE|TORCH|CUDA|PYTHON|CERT|COLOR|[a-z]).*"
    r"|(HF|TRANSFORMERS|NUMBA|NCCL|OMP|KMP|MKL|XDG|LC|TQDM|JOBLIB|LOKY|AWS|SSH|CONDA|VIRTUAL|_)_?.*"
    r"|LANG(UAGE)?|TE?MP|USER(NAME)?|TERM|COLUMNS|LINES|SHELL|PWD|HOSTNAME|DISPLAY|TZ|CI|NETRC"
)
_HELPERS = re.compile(
    r"(<frozen |.*/)(os|_collections_abc|genericpath|posixpath|glob|pathlib(/\w+)?)(>|\.py)"
)
# These look at a file on their way, and give the same whether it exists or not.
_NO_INQUIRIES = {"resolve", "realpath", "mkdir", "makedirs"}
_PATH_MAX = 4096
_RARE = 256
_inquiries: dict[types.CodeType, int] = {}
_wrapped: set[tuple[str, str]] = set()


def _text(path: object) -> str | None:
    """None for what is no path, such as the bytes of a model or a clip."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    text = os.fsdecode(given) if isinstance(given, str | bytes) and len(given) < _PATH_MAX else "\0"
    return None if "\0" in text else text


@functools.lru_cache(maxsize=4096)
def _is_helper(file: str) -> bool:
    return bool(_HELPERS.fullmatch(file)) and not is_own_file(file)


def _user_behind(frame: Any, unless: Collection[str] = ()) -> types.CodeType | None:
    """The user's code, if it calls directly or through `os`, `glob` or `pathlib`, but not through `unless`."""
    while frame and _is_helper(frame.f_code.co_filename) and frame.f_code.co_name not in unless:
        frame = frame.f_back
    return frame.f_code if frame and is_own_file(frame.f_code.co_filename) else None


# Files


def _catches_absence(kinds: list[ast.expr]) -> bool:
    """Compiled readers raise a RuntimeError, or a class of their own."""
    named = (part for kind in kinds for part in getattr(kind, "elts", [kind]))
    known = [getattr(builtins, last_name(part), Exception) for part in named]
    return not known or any(
        not isinstance(kind, type) or issubclass(FileNotFoundError, kind) or kind is RuntimeError
        for kind in known
    )


@functools.lru_cache(maxsize=256)
def _lenient_lines(source: str) -> list[range]:
    """Those where the code goes on if a file is missing."""
    bodies = []
    for node in ast.walk(parse(source)):
        caught = [
            [handler.type] if handler.type else []
            for handler in getattr(node, "handlers", ())
            if not isinstance(handler.body[-1], ast.Raise)
        ]
        managers = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
        caught += [m.args for m in managers if isinstance(m, ast.Call) and last_name(m.func) == "suppress"]
        if any(map(_catches_absence, caught)):
            bodies.append(range(vars(node)["lineno"], vars(node)["body"][-1].end_lineno + 1))
    return bodies


@functools.lru_cache(maxsize=4096)
def _is_optional(site: Site) -> bool:
    """Whether to open a file there is a way to ask if it exists."""
    with tracing.unseen(), contextlib.suppress(SyntaxError, ValueError):
        return any(
            place[0] in lines
            for code, place in site
            for lines in _lenient_lines(mentions.source(code.co_filename))
        )
    return False


def _note_read(kind: str, path: str) -> None:
    site = site_of_read()
    is_optional = site and _is_optional(site)
    # The digest of an ASKED file covers its contents, but that of an ASKED folder does not cover its listing.
    if kind == FOLDER or not is_optional:
        note_path(kind, path, site)
    if is_optional:
        note_path(ASKED, path, site)


def _note_opening(given: object, mode: object) -> None:
    if (path := _text(given)) is None:
        return
    if mode in ("r+", "a"):
        tracing.note_update(path, site_of_read())
    elif mode in (None, "r", "rb"):
        _note_read(FILE, path)
    else:
        tracing.note_written(path)


def _on_open(path: object, _mode: object, flags: int) -> None:
    is_update = flags & os.O_RDWR and not flags & (os.O_CREAT | os.O_TRUNC)
    _note_opening(path, "r+" if is_update else "w" if flags & (os.O_WRONLY | os.O_RDWR) else "r")


def _on_listing(given: object) -> None:
    if (path := _text(os.curdir if given is None else given)) is not None:
        _note_read(FOLDER, path)
        # `glob` and `walk` take a missing folder for an empty one.
        frame = sys._getframe(2)
        if _is_helper(frame.f_code.co_filename) and _user_behind(frame, {"iterdir"}):
            note_path(ASKED, path, site_of_read())


def _on_mkdir(path: Any, *_: object) -> None:
    if active and not os.path.exists(path):
        _note_opening(path, "w")


def _on_database(given: object) -> None:
    path = _text(given) or ":memory:"
    path = urllib.parse.unquote(urllib.parse.urlsplit(path).path) if path.startswith("file:") else path
    for suffix in ("", "-wal") if path != ":memory:" else ():
        _note_opening(path + suffix, "r+")


def _is_rare(caller: types.CodeType) -> bool:
    """Outside a computation. A loader of settings may keep the answer; a scan of a corpus must stay quick."""
    _inquiries[caller] = count = _inquiries.get(caller, 0) + 1
    return count <= _RARE


def _watch_inquiry(name: str, kind: str) -> None:
    """No audit event tells of these, which are behind `exists` and `getsize`."""
    inquire, unless = getattr(os, name), _NO_INQUIRIES if kind == ASKED else ()

    @functools.wraps(inquire)
    def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
        caller = _user_behind(sys._getframe().f_back, unless)
        if caller and (active or _is_rare(caller)) and (text := _text(path)) is not None:
            note_path(kind, text, site_of_read())
        return inquire(path, *args, **kwargs)

    watched.__module__ = "os"
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if inquire in able:
            able.add(watched)
    _replace(name, inquire, watched)
    # Python 3.10 and 3.13 have bound them in these classes.
    for module, holder in [("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber")]:
        if getattr(owner := getattr(sys.modules.get(module), holder, None), name, None) is inquire:
            setattr(owner, name, staticmethod(watched))


def _replace(name: str, old: object, new: object) -> None:
    """Also in the modules that have imported it by name. The import system keeps its own."""
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType and vars(module).get(name) is old and module.__name__ != "posix":
            setattr(module, name, new)


# Compiled code


def _watched(opener: Any, path_name: str, path_at: int, mode: int | str) -> Any:
    @functools.wraps(opener, updated=())
    def watched(*args: Any, **kwargs: Any) -> Any:
        given = args[path_at] if len(args) > path_at else kwargs.get(path_name)
        how = mode if isinstance(mode, str) else args[mode] if len(args) > mode else kwargs.get("mode")
        for path in filter(None, map(_text, given if type(given) is list else [given])):
            _note_opening(path, how)
            for folder, _, names in os.walk(path) if how == "r" and os.path.isdir(path) else ():
                for name in names:
                    _note_opening(os.path.join(folder, name), how)
        return opener(*args, **kwargs)

    return watched


def _watch_openers(module: str) -> None:
    for path, how in _OPENERS[module].items():
        holder, _, name = path.rpartition(".")
        owner = getattr(sys.modules.get(module), holder, None) if holder else sys.modules.get(module)
        if (module, path) not in _wrapped and (opener := getattr(owner, "__dict__", {}).get(name)):
            _wrapped.add((module, path))
            watched = _watched(getattr(owner, name), *how)
            for alias in [alias for alias, member in vars(owner).items() if member is opener]:
                with contextlib.suppress(TypeError):  # A compiled class may be closed.
                    setattr(
                        owner, alias, staticmethod(watched) if isinstance(opener, staticmethod) else watched
                    )
            if not holder:
                _replace(name, opener, watched)


class _AfterImport:
    """Watches a module's openers as soon as it is imported, which may be in the middle of a computation."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in (others if name in _OPENERS else ()))
        spec: Any = next(filter(None, specs), None)
        if spec and (execute := getattr(spec.loader, "exec_module", None)):

            def exec_module(module: types.ModuleType) -> None:
                execute(module)
                _watch_openers(name)

            spec.loader.exec_module = exec_module
        found: ModuleSpec | None = spec
        return found


# Programs


def _on_spawn(program: Any, words: Any, folder: Any = None, environment: Any = None) -> None:
    if (site := site_of_read()) is None or not (site or active):
        return
    for trace in tracing.traces_at(site):
        trace.has_spawned = True
    with tracing.unseen():
        search_path = os.pathsep.join(os.get_exec_path(environment))
        is_usual = search_path == os.environ.get("PATH")
        command = Command(_text(folder) or "", None if is_usual else search_path)
        names = list(command.inputs(os.fsdecode(program), list(map(os.fsdecode, words[1:]))))
    for name in names:
        note_path(name[0], name[1:], site)


def _watch_which() -> None:
    @functools.wraps(tracing.find_program)
    def which(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
        found = tracing.find_program(cmd, mode, path)
        site, name = site_of_read(), os.fsdecode(cmd)
        note((FILE if os.sep in name else PROGRAM) + name, site)
        # A program that is gone is no change, unless the code has asked for it.
        if found and _user_behind(sys._getframe().f_back):
            note(ASKED + os.fsdecode(found), site)
        return found

    _replace("which", tracing.find_program, which)


# Modules that the walk could not know of


def _on_exec(code: object) -> None:
    if active and isinstance(code, types.CodeType) and is_own_file(file := code.co_filename):
        site = site_of_read("bystander")
        if site is not None and os.path.isfile(file):
            note(FILE + file, site)


def _own_files(module: Any, seen: set[object]) -> Iterator[str]:
    """Its file, and those of the user's modules that it has imported from."""
    if isinstance(module, types.ModuleType) and module not in seen and is_own_module(module):
        seen.add(module)
        yield from filter(None, [vars(module).get("__file__")])
        for value in list(vars(module).values()):
            home = (
                value.__module__ if isinstance(value, type | types.FunctionType) else type(value).__module__
            )
            yield from _own_files(value if type(value) is types.ModuleType else sys.modules.get(home), seen)


def _watch_imports() -> None:
    """For a library that is given a module's name, as Hydra is. The walk follows the user's own calls."""
    load = importlib.import_module

    @functools.wraps(load)
    def import_module(name: str, package: str | None = None) -> types.ModuleType:
        module = load(name, package)
        if active and not _user_behind(sys._getframe().f_back) and is_own_module(module):
            for file in _own_files(module, {sys.modules.get("__main__")}):
                note(FILE + file, site_of_read())
        return module

    _replace("import_module", load, import_module)


# Variables


def _watch_environment() -> None:
    read = os._Environ.__getitem__

    def read_variable(self: Any, key: Any) -> Any:
        if isinstance(key, str) and not _PLACE_VARIABLES.fullmatch(key):
            # A copy of the whole environment, as for a subprocess, reads each through the mapping's own methods.
            frame = sys._getframe(1)
            is_named = frame.f_code.co_name not in ("__iter__", "copy", "update")
            if (is_named or is_own_file(frame.f_code.co_filename)) and (
                _user_behind(frame) or (active and not _MACHINE_VARIABLES.fullmatch(key))
            ):
                note(VARIABLE + key, site_of_read("dynamo"))
        return read(self, key)

    os._Environ.__getitem__ = read_variable  # type: ignore[method-assign]


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "os.mkdir": _on_mkdir,
    "os.rename": lambda _old, new, *_: _note_opening(new, "w"),
    "sqlite3.connect": _on_database,
    "subprocess.Popen": _on_spawn,
    "os.system": lambda command: _on_spawn("/bin/sh", ["sh", command]),
    "os.posix_spawn": lambda program, words, environment: _on_spawn(program, words, None, environment),
    "exec": _on_exec,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        with contextlib.suppress(Exception):  # It would end the user's own call.
            _EVENTS[event](*arguments)


@functools.cache
def install() -> None:
    """The hooks cannot be removed."""
    sys.addaudithook(_audit)
    _watch_environment()
    _watch_which()
    _watch_imports()
    for name, kind in [("stat", ASKED), ("lstat", ASKED), ("access", ASKED), ("readlink", LINK)]:
        _watch_inquiry(name, kind)
    sys.meta_path.insert(0, _AfterImport)
    for module in _OPENERS:
        _watch_openers(module)
    tracing.follow_forks()
