"""Which of a model's tensors no computation has used."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

from phonocache._follow.trace import tensor_use
from phonocache._follow.trace.tensor_use import TensorUse
from phonocache._follow.walk.found import Found
from phonocache._follow.walk.start import new_walk

X = torch.ones(2)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = nn.Parameter(torch.rand(2))
        self.heads = nn.ModuleDict({name: nn.Linear(2, 2, bias=False) for name in ("en", "de")})
        self.gains = nn.ParameterDict({name: torch.rand(2) for name in ("en", "de")})

    def forward(self, language="en"):
        return self.heads[language](X.to(next(self.parameters()).device)) * self.gains[language]


def evidence_of(model):
    walk = new_walk(None, None, ())
    walk.count(Found(model, "m"))
    return walk.finish()


def names(use):
    return {label.removeprefix("the tensor m.") for label in use.unused}


def is_as_it_was(model):
    kinds = {type(each) for each in model.parameters()} | {type(each._parameters) for each in model.modules()}
    return kinds == {nn.Parameter, type(nn.Module()._parameters)}


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def use(model):
    use = TensorUse(evidence_of(model))
    assert not use.unused
    use.run(model)
    assert names(use) == {"mask", "heads.de.weight", "gains.de"}
    return use


def test_a_head_counts_from_its_first_use(model, use):
    assert torch.equal(use.run(lambda: model("de")), model("de"))
    use.run(model)
    assert names(use) == {"mask"}
    assert is_as_it_was(model)


def test_given_labels_are_the_only_ones(model):
    use = TensorUse(evidence_of(model), ["the tensor m.mask", "the tensor m.gains.en"])
    assert names(use) == {"mask", "gains.en"}
    use.run(model)
    assert names(use) == {"mask"}


def in_thread(function):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function).result()


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()


USES = {
    "by name, without an operation": lambda model: id(model.mask),
    "among the parameters": lambda model: torch.stack([next(model.parameters())]),
    "as a keyword": lambda model: torch.add(X, other=next(model.parameters())),
    "in a state dict": lambda model: model.state_dict(),
    "in a thread": lambda model: in_thread(lambda: model.mask),
    "in a child": lambda model: in_child(lambda: model.mask),
    "in an outer function's hit": lambda model: tensor_use.note_hit(evidence_of(model), ()),
}


@pytest.mark.parametrize("how", USES)
def test_each_kind_of_use_is_seen(model, use, how):
    use.run(lambda: USES[how](model))
    assert "mask" not in names(use)
    assert is_as_it_was(model)


@pytest.mark.parametrize("alias", [lambda mask: mask[1:], lambda mask: mask.detach().numpy()])
def test_a_tensor_with_an_alias_counts(model, use, alias):
    made = alias(model.mask)
    use.run(made.sum)
    assert names(use) == {"heads.de.weight", "gains.de"}


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_that_torchscript_holds_counts(model, use):
    traced = torch.jit.trace(model.heads["de"], X)
    use.run(lambda: traced(X))
    assert names(use) == {"mask", "gains.de"}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_an_ordinary_model(model, use, copied):
    assert is_as_it_was(use.run(lambda: copied(model)))
    assert not use.unused


def test_a_walk_and_its_probes_are_no_use(model, use):
    before = evidence_of(model)
    inside, changed = use.run(lambda: (evidence_of(model), before.probes.changed()))
    assert (inside.code_hash(), changed, inside.probes.changed(), len(use.unused)) == (
        before.code_hash(),
        False,
        False,
        3,
    )
    model.mask = nn.Parameter(X)
    assert inside.probes.changed()


def test_an_error_decides_nothing_and_leaves_the_model_as_it_was(model):
    use = TensorUse(evidence_of(model))
    with pytest.raises(KeyError):
        use.run(lambda: model("fr"))
    assert (use.unused, is_as_it_was(model)) == (frozenset(), True)


def test_watching_goes_on_when_another_thread_ends(model, use):
    started, ended = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        late = pool.submit(use.run, lambda: (started.set(), ended.wait(), model("de")))
        started.wait()
        use.run(model)
        ended.set()
        late.result()
    assert (names(use), is_as_it_was(model)) == ({"mask"}, True)


def test_nothing_is_left_out_of_many_or_of_a_model_that_did_not_run(model):
    idle = TensorUse(evidence_of(model))
    idle.run(lambda: None)
    model.decoder = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)))
    many = TensorUse(evidence_of(model))
    many.run(model)
    assert idle.unused == many.unused == frozenset()


@torch.no_grad()
def test_attention_keeps_its_fast_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    layer.mask = nn.Parameter(torch.rand(2))
    use, given = TensorUse(evidence_of(layer)), torch.rand(2, 9, 8)
    with torch.profiler.profile() as profile:
        value = use.run(lambda: layer(given))
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profile.events()}
    assert (torch.equal(value, layer(given)), names(use)) == (True, {"mask"})


COMPILED = """
from test_tensor_use import *
def double(x):
    return 2 * x
def seen(value):
    evidence = evidence_of(value)
    return evidence.code_hash(), evidence.foundation
torch.manual_seed(0)
model = Model()
plain = evidence_of(model)
early = TensorUse(plain)
early.run(lambda: torch.compile(model, backend="eager", fullgraph=True)())
compiled = torch.compile(model, backend="eager")
function = torch.compile(double, backend="eager")
assert seen(compiled)[0] == plain.code_hash()
model.heads["en"] = torch.compile(model.heads["en"], backend="eager")
cold = seen([compiled, function])
assert seen(compiled)[0] == plain.code_hash()
late = TensorUse(evidence_of(compiled))
late.run(compiled), function(X)
assert seen([compiled, function]) == cold and not early.unused and not late.unused
print(cold)
"""


@pytest.mark.long
def test_a_compiled_model_counts_as_the_one_it_wraps_with_all_its_tensors():
    runs = [
        subprocess.check_output([sys.executable, "-c", COMPILED], cwd=Path(__file__).parent) for _ in "ab"
    ]
    assert runs[0] == runs[1]
