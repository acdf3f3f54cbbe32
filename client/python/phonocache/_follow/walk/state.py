"""The state of a value that is used whole, as a digest."""

import collections
import copyreg
import dataclasses
import enum
import functools
import io
import json
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._arrays import tensor_digest
from ..._canonical import Encoder, UnstableError, is_instance, is_omegaconf, type_name
from ..._dataset import Dataset
from ..._places import is_own_class, top_name
from ..evidence import ABSENT, Evidence, digest
from ..trace import tensor_use
from ..trace.lineage import identify
from . import declared, models, opened
from .found import Given
from .memos import Memos

_DEVICE = re.compile(r"cpu|(cuda|mps|xpu|xla)(:\d+)?")
_DEVICE_INDEX = re.compile(r'(?<="cuda):\d+(?=")')
_MEMO = re.compile(r"(?i)cache|memo(?!ry)")
# A library's bookkeeping, which differs between equal objects.
_BOOKKEEPING = re.compile(r"(?i)warn|name_or_path|commit_hash|_version$")
_RANK = re.compile(r"(?i)(^|[._\[' ])((local_)?rank|gpu|device)(_id|_index|_idx)?['\]]*$")
_OWN_RANK = re.compile(
    r"(?i)(^|[.\[' ])_*((local|global|node|world|ddp|dist|proc|process|my)_)?rank(_i\w+)?['\]]*$"
)
_OWN_DEVICE = re.compile(r"(?i)(^|[.\[' ])_*((local|cuda|my)_)?(gpu|device)(_i\w+)?['\]]*$")
_RANK_VARIABLES = {"RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "SLURM_PROCID", "SLURM_LOCALID"}
_RANK_VARIABLES |= {"SLURM_NODEID", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"}
_MOST_DEVICES = 16
_HANDLE = re.compile(r"(?i)(^|_)(handle|ptr|pointer|fd|pid)$")
_INERT = {"logging", "loguru", "tqdm", "typing", "weakref"}
_INERT |= {"threading", "_thread", "queue", "_queue", "multiprocessing", "concurrent", "asyncio"}
_GENERATORS = re.compile(r"random|numpy\.random(\..*)?")
_JSON_KINDS = {dict, list, tuple, str, int, float, bool, type(None)}
_LARGE_CONTAINER = 64


class CodeRules(NamedTuple):
    """How the walk treats the code among the values, and what that code fills."""

    narrows: bool
    memos: Memos
    count: Callable[[Any], Any]  # counts a function, a class or a module, and gives what stands for it


def is_code(value: object) -> bool:
    return isinstance(value, type | types.ModuleType | types.FunctionType | np.ufunc)


def is_named_memo(value: object, label: str) -> bool:
    return isinstance(value, dict) and bool(_MEMO.search(label.rpartition(".")[2]))


def _is_place(number: int, label: str) -> bool:
    """Whether it says where this process runs, as against a number such as a LoRA's rank."""
    if _OWN_DEVICE.search(label):
        return 0 <= number < _MOST_DEVICES
    ranks = {os.environ[name] for name in _RANK_VARIABLES if name in os.environ}
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        ranks.add(str(group.get_rank()))
    return (
        bool(_OWN_RANK.search(label))
        and "lora" not in label.lower()
        and str(number) in (ranks or {"0", "-1"})
    )


def _kinds_in(container: Any) -> Iterator[type]:
    """Of its items, and of those inside the first."""
    for _ in range(4):
        items = container.values() if isinstance(container, dict) else container
        yield from set(map(type, items))
        if not isinstance(container := next(iter(items), None), dict | list | tuple):
            return


def array_digest(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return tensor_digest(value)
    return f"{value.dtype} {tuple(value.shape)} {_native.digest(np.ascontiguousarray(value)).hex()}"


def _fields(value: object) -> dict[str, Any]:
    slots = (name for name in copyreg._slotnames(type(value)) if hasattr(value, name))  # type: ignore[attr-defined]
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots}}


class State:
    def __init__(self, evidence: Evidence, code: CodeRules, file_digest: Callable[[str], str | None]) -> None:
        self.evidence, self.code, self.file_digest = evidence, code, file_digest
        self.seen: dict[int, tuple[Any, Any]] = {}
        self.objects = 0  # how many values were more than plain data
        self.watches = self.has_devices = True
        # A library's object with more lists a corpus, whose files each record reads itself.
        self.paths_left = 32
        self.in_library = self.stops_at_models = False

    def of(self, value: Any, label: str, ordered: bool = True) -> Any:
        kind = type(value)
        if kind is str:
            return self.text(value, label)
        if kind is bytes and self.code.narrows:  # The quick way, for a byte-level vocabulary.
            return {"bytes": _native.digest(value).hex()}
        if kind is Given:
            return self.code.count(value.kind) if is_own_class(value.kind) else None
        if kind is int and _RANK.search(label):
            if not (self.has_devices and _is_place(value, label)):
                self.evidence.fact(f"the number in {label}", str(value))
            return "a device"
        if value is None or kind in (bool, float, int):
            return hex(value) if kind is int else value
        if not ordered and isinstance(value, dict) and not is_own_class(kind):
            return digest(self.nested(value, lambda: self.mapping(value, label, ordered)))
        value = models.uncompiled(self.evidence, value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "itself"
            self.seen[id(value)] = value, digest(self.nested(value, lambda: self.other(value, label)))
        return self.seen[id(value)][1]

    def nested(self, value: Any, describe: Callable[[], Any]) -> Any:
        watches, in_library = self.watches, self.in_library
        if watches and isinstance(value, dict | list | set | collections.deque):
            self.watches = self.evidence.probes.watch_contents(value)
        try:
            return describe()
        finally:
            self.watches, self.in_library = watches, in_library

    def text(self, text: str, label: str) -> str:
        if self.has_devices and _DEVICE.fullmatch(text):
            self.evidence.note_foundation(f"the device of {label}", text.partition(":")[0])
            return "a device"
        if (
            self.in_library
            and self.paths_left
            and text.startswith("/")
            and "\0" not in text
            and os.path.exists(text)
        ):
            self.paths_left -= 1
            is_named = self.code.narrows and os.path.isdir(text) and text != self.evidence.root
            folder = os.path.basename(text) if is_named else ""
            self.evidence.fact(f"the file of {label}", self.file_digest(text) or folder)
            return "a path"
        root = self.evidence.root
        return "\0" + text[len(root) :] if text == root or text.startswith(root + os.sep) else text

    def plain(self, value: Any, ordered: bool) -> str | None:
        """Ten times quicker, for a lexicon or a list of rows."""
        if len(value) < _LARGE_CONTAINER:
            return None
        kinds = set(_kinds_in(value))

        def row(item: Any) -> Any:
            if isinstance(item, os.PathLike):
                return os.fsdecode(item)
            if not dataclasses.is_dataclass(type(item)):
                raise TypeError
            kinds.add(type(item))
            return [type(item).__name__, vars(item) if hasattr(item, "__dict__") else _fields(item)]

        try:
            text = json.dumps(value, sort_keys=not ordered, default=row)
        except (TypeError, ValueError):
            return None
        for kind in sorted(kinds - _JSON_KINDS, key=lambda kind: kind.__qualname__):
            text += str(self.of(kind, ""))
        return _DEVICE_INDEX.sub("", text.replace(json.dumps(self.evidence.root + os.sep)[:-1], '"\\u0000/'))

    def mapping(self, value: Mapping[Any, Any], label: str, ordered: bool = True) -> Any:
        factory = (
            self.of(value.default_factory, label) if isinstance(value, collections.defaultdict) else None
        )
        if text := self.plain(value, ordered):
            return [text, factory]
        keys = [(self.of(key, ""), key) for key in list(value)]
        keys = keys if ordered else sorted(keys, key=lambda pair: json.dumps(pair[0]))
        pairs = [
            [data, self.of(value[key], f"{label}.{key}" if type(key) is str else label)] for data, key in keys
        ]
        return [pairs, factory]

    def each(self, values: Iterable[Any], label: str) -> list[Any]:
        return [self.of(value, f"{label}[]") for value in list(values)]

    def other(self, value: Any, label: str) -> Any:
        kind = type(value)
        if is_code(value):
            self.objects += 1
            return self.code.count(value)
        if isinstance(value, os.PathLike):
            return self.text(os.fsdecode(value), label)
        if is_instance(value, "torch", "device"):
            return self.text(value.type, label)
        if isinstance(value, np.ndarray) or is_instance(value, "torch", "Tensor"):
            return self.array(value, label)
        own = [self.code.count(kind)] if is_own_class(kind) else []
        if isinstance(value, enum.Enum):
            return [own, str(value.name), self.of(value.value, label)]
        if isinstance(value, dict | list | tuple | set | frozenset | collections.deque):
            more = self.fields(value, _fields(value), label) if own else getattr(value, "_fields", None)
            return [type_name(value), own, more, self.container(value, label)]
        if is_omegaconf(value):
            self.watch_omegaconf(value)
            return self.of(Encoder().omegaconf(value, 0), label)
        try:
            return [own, type_name(value), Encoder().leaf(value, 0)]
        except UnstableError:
            self.objects += top_name(kind.__module__) not in ("argparse", "types", "collections", "builtins")
            return [own, self.instance(value, label, bool(own))]

    def container(self, value: Any, label: str) -> Any:
        if isinstance(value, dict):
            return self.mapping(value, label)
        if isinstance(value, set | frozenset):
            in_order = sorted(value, key=lambda item: str(getattr(item, "__qualname__", "")))
            return sorted(map(json.dumps, self.each(in_order, label)))
        return self.plain(value, True) or self.each(value, label)

    def array(self, value: Any, label: str) -> Any:
        if not isinstance(value, np.ndarray):
            if self.watches and not value.is_inference():
                self.evidence.probes.watch_slot(value, "_version")
            return array_digest(value)
        if (
            isinstance(value, np.memmap)
            and value.mode == "r"
            and value.filename
            and not isinstance(value.base, np.ndarray)
        ):
            return [self.file_digest(os.fspath(value.filename)), str(value.dtype), value.shape, value.offset]
        if value.dtype.hasobject or isinstance(value, np.ma.MaskedArray):
            return self.of(value.tolist(), label)
        if self.watches:
            self.evidence.probes.watch_array(value)
        return array_digest(value)

    def watch_omegaconf(self, node: Any) -> None:
        content = self.evidence.probes.watch_slot(vars(node), "_content" if is_omegaconf(node) else "_val")
        if isinstance(content, dict | list) and self.evidence.probes.watch_contents(content):
            for inner in content.values() if isinstance(content, dict) else content:
                self.watch_omegaconf(inner)

    def fields(self, owner: object, fields: Mapping[str, Any], label: str) -> Any:
        is_library = (
            not is_own_class(type(owner)) and top_name(type(owner).__module__) not in sys.stdlib_module_names
        )
        self.in_library = is_library
        data = {}
        for name, value in sorted(fields.items(), key=lambda pair: str(pair[0])):
            inner = f"{label}.{name}"
            if is_library and _BOOKKEEPING.search(str(name)):
                continue
            if isinstance(name, str) and (is_library or is_own_class(type(owner))):
                value = self.code.memos.of_attribute(owner, name, value)
            if value is ABSENT:
                continue
            if self.watches and self.evidence.probes.budget > 0 and name in getattr(owner, "__dict__", ()):
                self.evidence.probes.budget -= 1
                self.evidence.probes.watch_slot(vars(owner), name)
            if is_library and _MEMO.search(str(name)):
                # A text of such a name says where the library keeps its downloads.
                if self.code.narrows and not isinstance(value, str | os.PathLike):
                    data[str(name)] = self.of(value, inner, ordered=False)
            elif is_library and str(name).startswith("_") and type(value) in (int, float):
                if not _HANDLE.search(name) and not (_RANK.search(inner) and _is_place(value, inner)):
                    self.evidence.fact(inner, str(value))
            else:
                data[str(name)] = self.of_variable(value, inner)
        return data

    def of_variable(self, value: Any, label: str, ordered: bool = True) -> Any:
        """Without `narrows`, a dict that is named like a memo is a fact, and no part of what holds it."""
        if self.code.narrows or not is_named_memo(value, label):
            return self.of(value, label, ordered)
        self.evidence.fact(label, digest(self.of(value, label, ordered)))
        return "a memo"

    def instance(self, value: Any, label: str, is_own: bool) -> Any:
        kind = type(value)
        if isinstance(value, functools.partial):
            return [
                self.of(value.func, label),
                self.each(value.args, label),
                self.of(value.keywords, label, False),
            ]
        if isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            owner, function = value.__self__, getattr(value, "__func__", None)
            if owner is None or isinstance(owner, types.ModuleType):
                return self.code.count(value)
            return [value.__name__, self.of(function, label), self.of(owner, label)]
        if not is_own and "__wrapped__" in getattr(value, "__dict__", ()):
            return self.code.count(value)
        if isinstance(value, types.MappingProxyType):
            self.evidence.probes.watch(lambda: list(map(id, value.values())))
            return self.mapping(value, label)
        self.evidence.reads_records |= isinstance(value, _native.Dataset | _native.Cache)
        if isinstance(value, Dataset):
            return identify(value, self.evidence.socket) if self.code.narrows else value._identity()[:2]
        if _GENERATORS.fullmatch(kind.__module__) or is_instance(value, "torch", "Generator"):
            self.evidence.may_be_random = True
            return "a random generator"
        if isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
            is_read = getattr(value, "mode", "") in ("r", "rb") and isinstance(getattr(value, "name", 0), str)
            return self.file_digest(value.name) if is_read else "a file"  # type: ignore[attr-defined]
        is_type = self.code.narrows and kind.__module__ == "typing"
        if is_type and (parts := declared.spelled(value, {})) is not value:
            return self.of(parts, label)
        if (
            (top_name(kind.__module__) in _INERT and not is_own)
            or isinstance(value, _native.Cache)
            or value is os.environ
            or kind is object
        ):
            return type_name(value)
        if not is_own:
            self.code.count(kind)
        if is_instance(value, "torch.nn", "Module"):
            return None if self.stops_at_models else self.module_state(value, label)
        return [type_name(value), self.hidden(value, label)]

    def hidden(self, value: Any, label: str) -> Any:
        """Its attributes, or else what pickle would save."""
        if (known := self.library_state(value, label)) is not None:
            return known
        hooks = ("__getstate__", "__reduce__", "__reduce_ex__")
        bases = [base for base in type(value).__mro__[:-1] if not is_own_class(base)]
        is_custom = any(hook in vars(base) for base in bases for hook in hooks)
        reduce: Any = copyreg.dispatch_table.get(type(value)) if self.code.narrows else None
        if not (is_custom or reduce) and (_fields(value) or hasattr(value, "__dict__")):
            return self.fields(value, _fields(value), label)
        try:
            _, arguments, *rest = reduce(value) if reduce else value.__reduce_ex__(2)
        except Exception:  # whatever a library raises for an object that it cannot save
            if not _fields(value):
                self.evidence.hidden.setdefault(label)
            return self.fields(value, _fields(value), label)
        self.in_library = True
        has_fields = rest and type(rest[0]) is dict
        saved = self.fields(value, rest[0], label) if has_fields else self.each(rest[:1], label)
        return [self.each(arguments, label), saved, [self.each(items or (), label) for items in rest[1:3]]]

    def module_state(self, model: Any, label: str) -> Any:
        torch, evidence = sys.modules["torch"], self.evidence
        data, matrices, tensors, modes, shapes = [], [], [], [], []
        self.fields(model, {}, label)
        for full_path, module in model.named_modules():
            if models.uncompiled(evidence, module) is not module:
                continue
            path = ".".join(part for part in full_path.split(".") if part != "_orig_mod")
            name = f"{label}.{path}" if path else label
            fields = {
                models.UUID.sub("", key): value
                for key, value in vars(module).items()
                if key not in models.machinery()
            }
            hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
            if isinstance(module, torch.jit.ScriptModule):
                fields = {"code": getattr(module, "code", "")}
            if models.is_compiled(module) or vars(module).get("_compiled_call_impl"):
                evidence.note_foundation("torch.compile", "used")
                fields = {} if models.is_compiled(module) else fields
            # A hook of the old weight_norm leaves its last result here.
            fields = {key: value for key, value in fields.items() if f"{key}_v" not in module._parameters}
            data.append(
                [path, self.of(type(module), name), self.fields(module, fields, name), self.each(hooks, name)]
            )
            modes.append(module.training)
            for key, tensor in [
                *module.named_parameters(recurse=False),
                *module.named_buffers(recurse=False),
            ]:
                with tensor_use.unnoticed():
                    contents = tensor_digest(tensor)
                tensors.append(tensor)
                shapes.append(contents.partition(")")[0])
                # Stored variants know an embedding as a part of the model's item.
                if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag):
                    data.append([contents])
                else:
                    place = tensor_use.Place(model, module, tensor)
                    models.note_tensor(evidence, f"{models.WEIGHTS}{name}.{key}", contents, place)
                    if not self.code.narrows:
                        evidence.note_foundation(
                            f"{models.WEIGHTS}{name}.{key}", f"{digest(contents)} {models.sketch(tensor)}"
                        )
                if isinstance(tensor, torch.nn.Parameter) and tensor.ndim > 1:
                    matrices.append(contents)
        evidence.fact(f"the training mode of {label}", digest(modes))
        # Code may ask for the dtype or the shape of a tensor that counts as unused.
        evidence.fact(f"the dtypes and shapes in {label}", digest(shapes))
        if matrices:
            evidence.weights[f"the weights of {label}"] = digest(matrices)[:8]
        if self.watches:
            with tensor_use.unnoticed():
                models.watch_model(evidence.probes, model, tensors)
        return data

    def library_state(self, value: Any, label: str) -> Any:
        """None for an object that needs no special treatment."""
        name = f"{type(value).__module__}.{type(value).__qualname__}"
        if name == "tokenizers.Tokenizer" or hasattr(type(value), "set_truncation_and_padding"):
            self.evidence.tokenizers.append((label, value))
        if name == "tokenizers.Tokenizer":
            # The truncation and the padding stand first, and are left to models.note_token_limits.
            rest = value.to_str().partition('"added_tokens"')[2]
            self.evidence.probes.watch(functools.partial(value.id_to_token, value.get_vocab_size()))
            return _native.digest(rest.encode()).hex()
        if name.startswith("pandas.") and "_mgr" in getattr(value, "__dict__", ()) and self.watches:
            models.watch_frame(self.evidence.probes, value)
        if name.startswith("numpy.") and name.endswith(".NpzFile") and value.zip and value.zip.filename:
            return self.file_digest(value.zip.filename)
        if name == "datasets.arrow_dataset.Dataset":
            return [value._fingerprint, self.of(value.format, label)]
        return self.opened_state(value, label) if self.code.narrows else None

    def opened_state(self, value: Any, label: str) -> Any:
        """None leaves the object's state hidden."""
        if is_instance(value, "onnxruntime", "InferenceSession"):
            self.evidence.note_foundation(f"the providers of {label}", " ".join(value.get_providers()))
            if not value._model_path:
                return self.of(value._model_bytes, label)
            return opened.onnx_files(value, self.file_digest)
        if is_instance(value, "sqlite3", "Connection"):
            opened.count_database(value, label, self.evidence, self.file_digest)
        return None
