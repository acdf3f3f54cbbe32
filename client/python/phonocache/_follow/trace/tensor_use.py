"""Finds the few parameters of a model that no computation has used.

Some are drawn anew at each load, such as wav2vec2's `masked_spec_embed`. If they counted, no record would ever hit.

While a computation runs, a watched parameter counts as used in two ways:

1. Its module is asked for it by name. That covers whatever it is then handed to, compiled extensions included.
2. An operation of torch takes it. That covers `model.parameters()`, and lets `model.device` pass. For this it
   has another class. The first use gives it its own class back, before torch chooses between its fast and slow paths.

A use by any thread counts for every computation that is running. When the last one ends, all is put back.
"""

import collections
import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from ..evidence import Evidence

T = TypeVar("T")

_MOST_UNUSED = 8
# These tell nothing about a tensor's contents.
_HARMLESS = {"device", "dtype", "shape", "ndim", "is_cuda", "is_floating_point", "requires_grad", "_version"}


class Place(NamedTuple):
    model: Any
    module: Any
    tensor: Any


_lock = threading.RLock()  # for the next four, and for each TensorUse
_running: list[tuple["TensorUse", int]] = []  # with their threads
_places: dict[tuple[int, int], Place] = {}  # all that has to be put back
_poolers: set[int] = set()  # the ids of those parameters that may be computed with
# What was computed from watched parameters, by its id: the tensor, those parameters, and the thread.
_results: dict[int, tuple["weakref.ref[Any]", list[Any], int]] = {}
_probed: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()


def unnoticed() -> Any:
    """A context in which operations on watched parameters are no use of them."""
    return sys.modules["torch"]._C.DisableTorchFunctionSubclass() if _running else contextlib.nullcontext()


def address(tensor: Any) -> Any:
    """For probes, which are no use of it."""
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        return tensor.data_ptr()


def is_dense(tensor: Any) -> bool:
    is_odd = tensor.is_quantized or tensor.is_nested or tensor.is_meta or tensor.is_conj() or tensor.is_neg()
    is_strided = tensor.layout == sys.modules["torch"].strided
    return is_strided and not is_odd and not hasattr(tensor, "__tensor_flatten__")


def first_bytes(tensor: Any) -> Any:
    """A view for probes. They all share one, so that it can be told from the views that a user has made."""
    key = id(tensor), tensor.data_ptr()
    if (view := _probed.get(key)) is None:
        flat = tensor.detach().as_strided((min(tensor.numel(), 4),), (1,))
        view = _probed[key] = flat.view(sys.modules["torch"].uint8).numpy()
    return view


def _has_alias(tensor: Any) -> bool:
    """Whether a view, an array or compiled code holds it too, through which it could be read unseen."""
    count = getattr(sys.modules["torch"]._C, "_storage_Use_Count", None)
    if not count or not hasattr(tensor, "_use_count") or not is_dense(tensor):
        return True
    storage = tensor.untyped_storage()
    ours = 2 + ((id(tensor), tensor.data_ptr()) in _probed)  # the tensor, `storage`, and the probes' view
    return bool(tensor._use_count() > 1 or count(storage._cdata) > ours)


def _compiles() -> bool:
    """Whether this process has called `torch.compile`, whose code may take any model's parameters unseen."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    return bool(frames) and any(list(getattr(frames, "cached_backends", {0: True}).values()))


def _is_being_compiled() -> bool:
    """The compiler must not meet our lock. Nothing is lost, as all counts as used once `_compiles()`."""
    return bool(sys.modules["torch"].compiler.is_dynamo_compiling())


def _is_from_checkpoint(place: Place) -> bool:
    return bool(getattr(place.tensor, "_is_hf_initialized", False))


def is_drawn(place: Place) -> bool:
    """transformers marks each module that it has set up, and each tensor that it has found in the checkpoint."""
    return bool(vars(place.module).get("_is_hf_initialized")) and not _is_from_checkpoint(place)


def _is_pooler(label: str, place: Place) -> bool:
    """BERT and its kin always run their pooler, so its parameters are used only if its output is."""
    return label.rpartition(".")[0].endswith(".pooler.dense") and is_drawn(place)


def _note_use(tensors: Iterable[Any]) -> None:
    with _lock:
        for tensor in tensors:
            if type(tensor) in _classes():
                tensor.__class__ = type(tensor).__bases__[-1]
                if result := _results.pop(id(tensor), None):
                    _note_use(result[1])
                for use, _ in _running:
                    use._watched.pop(id(tensor), None)


def _note_use_of_all() -> None:
    if _places:
        results = [reference() for reference, _, _ in list(_results.values())]
        _note_use([*results, *(place.tensor for place in list(_places.values()))])


def note_hit(evidence: Evidence, unused: Collection[str]) -> None:
    """For a hit inside another function's computation, which then rests on the tensors that the record has used."""
    if _places:
        _note_use(place.tensor for label, place in evidence.parameters.items() if label not in unused)


class _Parameters(collections.UserDict[str, Any]):
    """Stands in for a module's `_parameters`."""

    def __getitem__(self, name: str) -> Any:
        if not _is_being_compiled():
            _note_use([self.data[name]])
        return self.data[name]

    def items(self) -> Any:
        return self.data.items()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.data), (), None, None, iter(self.data.items())


def unwatched(held: Any) -> Any:
    return held.data if type(held) is _Parameters else held


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", "") if name == "__get__" else name


def _operate(kind: type, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
    torch, kwargs = sys.modules["torch"], kwargs or {}
    if _is_being_compiled() or _name_of(function) in _HARMLESS:
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)
    taken = [each for each in torch.utils._pytree.tree_flatten((args, kwargs))[0] if type(each) in _classes()]
    is_pooling = function in (torch.nn.functional.linear, torch.tanh) and set(kinds) <= set(_classes())
    if is_pooling and not kwargs and all(id(each) in _poolers or id(each) in _results for each in taken):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args)
        with _lock:
            result.__class__ = _classes()[1]
            _results.pop(id(result), None)  # of a dead one, which would hold its place in the order
            _results[id(result)] = weakref.ref(result), taken, threading.get_ident()
        return result
    if taken:
        _note_use(taken)
    else:  # It is inside a container of an unknown kind.
        _note_use_of_all()
    return function(*args, **kwargs)


@functools.cache
def _classes() -> tuple[type, ...]:
    """Of a watched parameter, and of what was computed from one. A copy gets the usual class."""
    torch = sys.modules["torch"]
    members = {
        "__torch_function__": classmethod(_operate),
        "__new__": lambda kind, *args, **kwargs: kind.__bases__[-1](*args, **kwargs),
    }
    return tuple(type(base.__name__, (base,), members) for base in (torch.nn.Parameter, torch.Tensor))


class TensorUse:
    """Watches computations. `unused` has the labels in `evidence.tensors` that none of them has used, and only shrinks.

    Given `unused`, it watches only those. Otherwise the first computation decides, and `unused` is empty until then.
    """

    def __init__(self, evidence: Evidence, unused: Collection[str] | None = None) -> None:
        self._is_decided = unused is not None
        self._watched: dict[int, dict[str, Place]] = {}  # by the id of the tensor, which may be tied
        for label, place in evidence.parameters.items():
            is_wanted = not _is_from_checkpoint(place) if unused is None else label in unused
            is_parameter = type(place.tensor) in (sys.modules["torch"].nn.Parameter, _classes()[0])
            if is_wanted and is_parameter and isinstance(unwatched(place.module._parameters), dict):
                self._watched.setdefault(id(place.tensor), {})[label] = place
        self._at_first = self._unused()

    def _unused(self) -> dict[str, Place]:
        return {label: place for places in list(self._watched.values()) for label, place in places.items()}

    @property
    def unused(self) -> frozenset[str]:
        return frozenset(self._unused() if self._is_decided else ())

    def run(self, function: Callable[[], T]) -> T:
        if not self._watched:
            return function()
        entry = self, threading.get_ident()
        try:
            with _lock:
                _running.append(entry)
                self._start()
            result = function()
        finally:
            with _lock:
                _end(entry)
        with _lock:
            self._decide()
        return result

    def _start(self) -> None:
        is_blind = _compiles()
        for label, place in self._unused().items():
            with unnoticed():
                is_hidden = is_blind or _has_alias(place.tensor)
            if is_hidden:
                self._watched.pop(id(place.tensor), None)
                continue
            _places[id(place.module), id(place.tensor)] = place
            place.tensor.__class__ = _classes()[0]
            fields = vars(place.module)
            if _is_pooler(label, place):
                _poolers.add(id(place.tensor))
            elif type(fields["_parameters"]) is not _Parameters:
                stand_in = _Parameters()
                stand_in.data = fields["_parameters"]
                fields["_parameters"] = stand_in

    def _decide(self) -> None:
        if self._is_decided:
            return
        unused = self._unused()
        # A model that was not seen to run may have run elsewhere, as in a pool of processes.
        ran = {id(place.model) for label, place in self._at_first.items() if label not in unused}
        kept = [place for place in unused.values() if is_drawn(place) or id(place.model) in ran]
        if len(kept) > _MOST_UNUSED:
            kept = list(filter(is_drawn, kept))
        ids = [id(place.tensor) for place in kept if len(kept) <= _MOST_UNUSED]
        self._watched, self._is_decided = {number: self._watched[number] for number in ids}, True


def _end(entry: tuple[TensorUse, int]) -> None:
    if _compiles():
        _note_use_of_all()
    # A result that has outlived its computation may be in the value. Later ones hold the earlier ones, so go first.
    others = {thread for _, thread in _running} - {entry[1]}
    for number in reversed(list(_results)):
        if number in _results and _results[number][2] not in others:
            _note_use([_results[number][0]()])
            _results.pop(number, None)
    _running.remove(entry)
    if not _running:
        _note_use_of_all()
        for place in _places.values():
            vars(place.module)["_parameters"] = unwatched(place.module._parameters)
        _places.clear()
        _poolers.clear()


def _before_fork() -> None:
    _lock.acquire()
    _note_use_of_all()  # What the child uses cannot be seen.


os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
