"""The tensors that transformers draws anew at each load, because the checkpoint lacks them."""

import pytest
import torch
import transformers

from phonocache._follow.trace.tensor_use import TensorUse
from phonocache._follow.walk.found import Found
from phonocache._follow.walk.start import new_walk

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
IDS = torch.tensor([[0, 5, 6, 2]])
POOLER = {"the tensor m.pooler.dense.weight", "the tensor m.pooler.dense.bias"}


def use_of(model):
    walk = new_walk(None, None, ())
    walk.count(Found(model, "m"))
    return TensorUse(walk.finish())


def test_the_mask_of_wav2vec2_is_unused_until_it_masks(scratch):
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**SMALL, conv_dim=[4] * 7))
    del model.masked_spec_embed
    model.save_pretrained(scratch)
    model = transformers.Wav2Vec2Model.from_pretrained(scratch)
    use, wave = use_of(model), torch.rand(1, 400)
    states = use.run(lambda: model(wave.to(model.device, model.dtype)).last_hidden_state)
    assert torch.equal(states, model(wave).last_hidden_state)
    assert use.unused == {"the tensor m.masked_spec_embed"}
    use.run(lambda: model(wave, mask_time_indices=torch.tensor([[True]])))
    assert not use.unused


@pytest.mark.parametrize(
    ("take", "unused"),
    [
        (lambda output: output.last_hidden_state, POOLER),
        (lambda output: output[0].detach().numpy(), POOLER),
        (lambda output: output, set()),
        (lambda output: output.pooler_output, set()),
        (lambda output: output.pooler_output.tolist(), set()),
        (lambda output: torch.tanh(output[1]), set()),
        (lambda output: torch.cat([output[0][0], output[1]]), set()),
    ],
)
def test_a_new_pooler_is_unused_if_its_output_is_dropped(scratch, take, unused):
    config = transformers.RobertaConfig(**SMALL, vocab_size=9)
    transformers.RobertaModel(config, add_pooling_layer=False).save_pretrained(scratch)
    model = transformers.AutoModel.from_pretrained(scratch)
    use = use_of(model)
    for _ in range(20):
        value = use.run(lambda: take(model(IDS)))
    assert use.unused == unused
    assert type(value) is type(take(model(IDS)))
