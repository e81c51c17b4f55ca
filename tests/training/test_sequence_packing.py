"""The packed back end against a padded batch."""

from dataclasses import replace

import pytest
import tiny
import torch

from backends_tat import PaddedBatchBackend
from configuration_tat import Rubric, Trait
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe
from essay_tat.training.sequence_packing import PackedSequenceBackend, use_sequence_packing


@pytest.fixture(params=["roberta", "bert"])
def model(request, tmp_path):
    recipe = replace(Recipe(), encoder=str(tiny.write_encoder(tmp_path, request.param)), neutral_names=False)
    model = PretrainedEncoder.from_recipe(recipe, Rubric((Trait("Ideas", 1, 5),)), "fp32").create_model()
    torch.manual_seed(0)
    for parameter in model.roberta.parameters():  # large weights make attention to other windows detectable
        torch.nn.init.normal_(parameter, std=0.5)
    return model


@pytest.fixture
def windows():
    generator = torch.Generator().manual_seed(0)
    return [{"input_ids": torch.randint(5, 50, (length,), generator=generator)} for length in (4, 9, 6)]


def test_packing_matches_the_states_and_gradients_of_a_padded_batch(model, windows):
    readout = torch.randn(model.roberta.config.hidden_size)

    def compute_states_and_gradients(backend):
        outputs = backend.encode_windows(windows, output_hidden_states=True)
        states = torch.cat([output.last_hidden_state for output in outputs])
        gradients = torch.autograd.grad((states @ readout).sum(), list(model.roberta.parameters()))
        return states, [output.hidden_states for output in outputs], gradients

    padded_backend = PaddedBatchBackend(model.roberta)
    expected = compute_states_and_gradients(padded_backend)
    with use_sequence_packing(model):
        assert isinstance(model.encoder_backend, PackedSequenceBackend)
        torch.testing.assert_close(compute_states_and_gradients(model), expected, atol=1e-3, rtol=1e-3)
    assert model.encoder_backend is None
    torch.testing.assert_close(compute_states_and_gradients(padded_backend), expected, atol=0, rtol=0)


def test_packed_attention_dropout_is_applied_in_training_and_follows_the_seed(model, windows):
    for name, module in model.roberta.named_modules():
        if isinstance(module, torch.nn.Dropout) and not name.endswith("attention.self.dropout"):
            module.p = 0

    def encode_with_seed(seed):
        torch.manual_seed(seed)
        return torch.cat([output.last_hidden_state for output in model.encode_windows(windows)])

    with use_sequence_packing(model.train()):
        assert encode_with_seed(0).equal(encode_with_seed(0))
        assert not encode_with_seed(0).equal(encode_with_seed(1))
        model.eval()
        assert encode_with_seed(0).equal(encode_with_seed(1))
