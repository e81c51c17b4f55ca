"""Every back end equals the encoder's own `forward`, and the fast one is not selected for a modified encoder."""

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from random_encoders import build_random_encoder

from backends_tat import OneDnnBackend, PaddedBatchBackend, TorchBackend, select_backend, supports_direct_backend
from essay_tat.checkpoints.loading import Checkpoint

pytestmark = pytest.mark.usefixtures("enable_onednn")


@pytest.mark.parametrize("has_amx", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize(("family", "shape"), [("roberta", (1, 16)), ("roberta", (3, 3)), ("bert", (2, 21))])
def test_onednn_states_and_gradients_equal_encoder(
    monkeypatch, require_onednn, family, shape, dtype, tolerance, has_amx
):
    require_onednn(dtype)
    monkeypatch.setattr("onednn_tat.has_amx", lambda: has_amx)
    encoder = build_random_encoder(family)
    input_ids, readout = torch.randint(3, 50, shape), torch.randn(*shape, 32)
    backend = select_backend(encoder, dtype)
    assert isinstance(backend, OneDnnBackend)

    def run_backend():
        outputs = backend.encode_windows([{"input_ids": ids} for ids in input_ids])
        return torch.stack([output.last_hidden_state for output in outputs])

    def append_gradients(states):
        weights = encoder.get_input_embeddings().weight, encoder.encoder.layer[0].attention.self.key.weight
        return states, *torch.autograd.grad((states * readout).sum(), weights)

    actual_tensors = append_gradients(run_backend())
    for actual, expected in zip(actual_tensors, append_gradients(encoder(input_ids).last_hidden_state), strict=True):
        torch.testing.assert_close(actual, expected, atol=tolerance * expected.abs().max().item(), rtol=0)
    with torch.no_grad():
        assert torch.equal(run_backend(), actual_tensors[0])


@pytest.mark.parametrize("input_name", ["input_ids", "inputs_embeds"])
@pytest.mark.parametrize("backend_type", [TorchBackend, OneDnnBackend, PaddedBatchBackend])
@torch.no_grad()
def test_every_layer_of_unequal_windows_equals_encoder(require_onednn, backend_type, input_name):
    if backend_type is OneDnnBackend:
        require_onednn(torch.float32)
    encoder = build_random_encoder()
    backend = backend_type(encoder) if backend_type is PaddedBatchBackend else backend_type(encoder, torch.float32)
    windows = [torch.randint(3, 50, (length,)) for length in (5, 19, 8)]
    convert_ids = encoder.get_input_embeddings() if input_name == "inputs_embeds" else torch.clone
    outputs = backend.encode_windows([{input_name: convert_ids(ids)} for ids in windows], output_hidden_states=True)
    for ids, output in zip(windows, outputs, strict=True):
        expected = torch.cat(encoder(ids[None], output_hidden_states=True).hidden_states)
        torch.testing.assert_close(torch.stack(output.hidden_states), expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(output.last_hidden_state, expected[-1], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "modify_layer",
    [
        lambda layer: layer.register_forward_pre_hook(lambda _, inputs: (inputs[0].flip(-1), *inputs[1:])),
        lambda layer: layer.output.dense.register_forward_hook(lambda _, __, output: output + output.sign()),
        lambda layer: setattr(layer.intermediate, "forward", torch.sin),
        lambda layer: setattr(layer.output, "LayerNorm", torch.nn.Tanh()),
        lambda layer: setattr(layer.attention.self, "scaling", 500.0),
        lambda layer: inject_adapter_in_model(
            LoraConfig(target_modules=["value"], lora_alpha=400, init_lora_weights=False), layer
        ).eval(),
    ],
)
@torch.no_grad()
def test_encoder_modification_takes_effect(checkpoint, modify_layer):
    model, input_ids = Checkpoint.load(checkpoint, "fp32").model, torch.arange(10, 30)
    original = model.encode_windows([{"input_ids": input_ids}])[0].last_hidden_state
    modify_layer(model.roberta.encoder.layer[0])
    modified = model.encode_windows([{"input_ids": input_ids}])[0].last_hidden_state
    torch.testing.assert_close(modified, model.roberta(input_ids[None]).last_hidden_state[0], atol=1e-4, rtol=0)
    assert (modified - original).abs().max() > 1e-3


def test_fast_path_rejects_dropout_and_other_attention_types():
    assert not supports_direct_backend(build_random_encoder().train())
    assert not supports_direct_backend(build_random_encoder(is_decoder=True))
    assert not supports_direct_backend(build_random_encoder("bert", position_embedding_type="relative_key"))
    assert not supports_direct_backend(build_random_encoder("deberta-v2"))


def test_fast_path_survives_output_hidden_states():
    encoder = build_random_encoder()
    encoder(torch.arange(5, 15)[None], output_hidden_states=True)
    assert supports_direct_backend(encoder)


@torch.no_grad()
def test_custom_backend_replaces_selected_one(checkpoint):
    model, input_ids = Checkpoint.load(checkpoint, "fp32").model, torch.arange(10, 150)[None]
    expected, batch_sizes = model(input_ids).scores, []
    model.encoder_backend = PaddedBatchBackend(model.roberta)
    model.roberta.register_forward_hook(lambda _, __, output: batch_sizes.append(len(output.last_hidden_state)))
    torch.testing.assert_close(model(input_ids).scores, expected, atol=1e-4, rtol=0)
    assert batch_sizes == [3]
