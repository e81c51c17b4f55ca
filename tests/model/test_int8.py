"""The int8 back end is close to fp32, deterministic, and selected only for weights that it represents exactly."""

import pytest
import torch
from random_encoders import build_random_encoder
from torch import nn

from backends_tat import INT8_WEIGHTS_KEY, Int8Backend, select_backend, select_compute_dtype
from essay_tat.builtin.encoder_quantization import calibrate_rounding
from essay_tat.checkpoints.adapters import merge_adapter
from int8_tat import (
    ACTIVATION_FORMAT,
    MIN_INT8_TOKENS,
    STATE_FORMAT,
    factorize_weight,
    has_int8_kernel,
    round_weight,
    run_int8_linears,
)

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="The int8 kernel needs an x86 CPU."
)
WIDE_SIZES = {"hidden_size": 256, "intermediate_size": 384}


@pytest.fixture
def rounded_encoder():
    encoder = build_random_encoder(noise_std=0.03, **WIDE_SIZES, **{INT8_WEIGHTS_KEY: True})
    merge_adapter(encoder, calibrate_rounding(encoder, list(torch.randint(3, 50, (4, 60)))))
    return encoder


def build_rounded_layer():
    torch.manual_seed(0)
    layer = nn.Linear(256, 512).requires_grad_(False)
    layer.weight[7] *= 3  # a row with a larger step
    layer.weight.copy_(round_weight(layer.weight, (0.001 + 0.002 * torch.rand(256)).half()))
    return layer


def encode_ids(encoder, ids, precision="int8"):
    backend = select_backend(encoder, select_compute_dtype(encoder, precision))
    return backend.encode_windows([{"input_ids": ids}])[0].last_hidden_state


def test_probe_accepts_this_torch():
    assert has_int8_kernel()


def test_factors_are_recovered_only_from_a_rounded_weight():
    weight = build_rounded_layer().weight
    assert factorize_weight(weight).row_steps[7] == 3
    weight[3, 5] += 1e-6
    assert factorize_weight(weight) is None


@pytest.mark.parametrize("input_format", [STATE_FORMAT, ACTIVATION_FORMAT])
@pytest.mark.parametrize("token_count", [MIN_INT8_TOKENS, 61, 512])
@torch.no_grad()
def test_end_tokens_and_outliers_get_16_bits(input_format, token_count):
    layer, inputs = build_rounded_layer(), torch.randn(token_count, 256) + 10 * torch.randn(256)
    inputs[9, 4] += 40
    errors = (run_int8_linears(inputs, [layer], input_format)[0] - layer(inputs)).square().mean(1).sqrt()
    assert errors.max() < 0.04
    assert errors[[0, 9, -1]].max() < 0.3 * errors.median()


@pytest.mark.parametrize("value", [0.0, 3.0])
@torch.no_grad()
def test_constant_inputs_give_finite_outputs(value):
    layer, inputs = build_rounded_layer(), torch.full((40, 256), value)
    torch.testing.assert_close(run_int8_linears(inputs, [layer], STATE_FORMAT)[0], layer(inputs), atol=1e-3, rtol=0)


def test_states_and_gradients_are_close_to_fp32(rounded_encoder):
    ids, readout = torch.randint(3, 50, (90,)), torch.randn(90, 256)
    weights = rounded_encoder.get_input_embeddings().weight, rounded_encoder.encoder.layer[0].attention.self.key.weight
    actual, expected = (
        [states := encode_ids(rounded_encoder, ids, precision), *torch.autograd.grad((states * readout).sum(), weights)]
        for precision in ("int8", "fp32")
    )
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert 0 < torch.dist(actual_tensor, expected_tensor) < 0.02 * expected_tensor.norm()


def test_states_do_not_depend_on_threads_or_grad_mode(rounded_encoder, two_threads):
    expected = encode_ids(rounded_encoder, ids := torch.randint(3, 50, (200,)))
    for thread_count in (1, 2):
        torch.set_num_threads(thread_count)
        with torch.no_grad():
            assert torch.equal(encode_ids(rounded_encoder, ids), expected)


@torch.no_grad()
def test_short_window_runs_in_fp32(rounded_encoder):
    ids = torch.randint(3, 50, (MIN_INT8_TOKENS - 1,))
    torch.testing.assert_close(encode_ids(rounded_encoder, ids), rounded_encoder(ids[None]).last_hidden_state[0])


@torch.no_grad()
def test_changed_weight_runs_in_fp32(rounded_encoder):
    assert isinstance(select_backend(rounded_encoder, torch.int8), Int8Backend)
    rounded_encoder.encoder.layer[1].attention.self.value.weight.data[2] += 0.01 * torch.randn(256)
    ids = torch.randint(3, 50, (90,))
    assert torch.equal(encode_ids(rounded_encoder, ids), encode_ids(rounded_encoder, ids, "fp32"))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("token_index", [0, 9])
@torch.no_grad()
def test_non_finite_input_gives_a_non_finite_output(value, token_index):
    layer, inputs = build_rounded_layer(), torch.randn(40, 256)
    inputs[token_index, 4] = value
    assert not run_int8_linears(inputs, [layer], STATE_FORMAT)[0][token_index].isfinite().any()


class WindowEncoder(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, ids):
        return encode_ids(self.encoder, ids)


@torch.no_grad()
def test_export_uses_fp32_and_leaves_int8_enabled(rounded_encoder):
    example_ids, ids = torch.randint(3, 50, (2, 60))
    has_int8_kernel.cache_clear()
    exported = torch.export.export(WindowEncoder(rounded_encoder), (example_ids,)).module()
    torch.testing.assert_close(exported(ids), encode_ids(rounded_encoder, ids, "fp32"), atol=1e-4, rtol=0)
    assert select_compute_dtype(rounded_encoder, "int8") == torch.int8


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@torch.no_grad()
def test_traced_graph_has_no_private_operator(rounded_encoder):
    ids = torch.randint(3, 50, (60,))
    graph, states = torch.jit._get_trace_graph(WindowEncoder(rounded_encoder), (ids,))
    assert "dnn::" not in str(graph)
    torch.testing.assert_close(states, encode_ids(rounded_encoder, ids, "fp32"), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("precision", "has_bf16", "expected"),
    [
        ("auto", False, torch.int8),
        ("auto", True, torch.bfloat16),
        ("int8", True, torch.int8),
        ("fp32", False, torch.float32),
    ],
)
def test_precision_selects_the_dtype(monkeypatch, precision, has_bf16, expected):
    monkeypatch.setattr("backends_tat.has_native_bf16", lambda: has_bf16)
    assert select_compute_dtype(build_random_encoder(**{INT8_WEIGHTS_KEY: True}), precision) == expected
    assert select_compute_dtype(build_random_encoder(), precision) != torch.int8
