"""What a walk finds in torch models."""

import pytest
import torch
from torch import nn

from phonocache._follow.walk.found import Found
from phonocache._follow.walk.start import new_walk

pytestmark = pytest.mark.filterwarnings("ignore")

ODD = {
    "float8": lambda dense: dense.to(torch.float8_e4m3fn),
    "bits": lambda dense: dense.to(torch.uint8).view(torch.bits8),
    "complex32": lambda dense: dense.to(torch.complex32),
    "conjugate": lambda dense: (dense * 1j).conj(),
    "quantized": lambda dense: torch.quantize_per_tensor(dense, 0.5, 0, torch.qint8),
    "scale": lambda dense: torch.quantize_per_tensor(dense.max(), float(dense.max()), 0, torch.qint8),
    "coo": lambda dense: dense.to_sparse(),
    "csr": lambda dense: dense.to_sparse_csr(),
    "mkldnn": lambda dense: dense.to_mkldnn(),
    "nested": lambda dense: torch.nested.nested_tensor(list(dense)),
    "jagged": lambda dense: torch.nested.nested_tensor(list(dense), layout=torch.jagged),
    "meta": lambda dense: torch.empty(int(dense.max()), device="meta"),
    "strided": lambda dense: dense[1:, 1],
}


def evidence_of(value):
    walk = new_walk(None, None, ())
    walk.count(Found(value, "model"))
    evidence = walk.finish()
    assert not evidence.hidden
    assert not evidence.probes.changed()
    return evidence


def held(tensor, how):
    model = nn.Module()
    if how == "buffer":
        model.register_buffer("odd", tensor)
    elif how == "parameter":
        model.odd = nn.Parameter(tensor, requires_grad=False)
    return tensor if how == "alone" else model


@pytest.mark.parametrize("how", ["buffer", "parameter", "alone"])
@pytest.mark.parametrize("kind", ODD)
def test_a_tensor_of_any_kind_counts(kind, how):
    first, again, other = (
        evidence_of(held(ODD[kind](torch.tensor([[1.0, 0], [0, last]])), how)).code_hash()
        for last in (2, 2, 4)
    )
    assert first == again != other


def test_lazy_and_quantized_layers_are_followed():
    def code_hash(seed):
        torch.manual_seed(seed)
        quantized = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2)))
        return evidence_of(quantized).code_hash()

    assert code_hash(1) == code_hash(1) != code_hash(2)
    assert len(evidence_of(nn.LazyLinear(2)).tensors) == 2


def test_precision_is_a_doubt_and_the_training_mode_a_fact():
    model = nn.Linear(2, 2)
    first = evidence_of(model)
    torch.set_float32_matmul_precision("high")
    try:
        assert first.probes.changed()
        second = evidence_of(model)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (second.code_hash(), second.foundation != first.foundation) == (first.code_hash(), True)
    third = evidence_of(model.eval())
    assert (third.code_hash() != first.code_hash(), third.foundation) == (True, first.foundation)
