"""The oneDNN kernels equal torch's, their weight cache is never stale, and missing private APIs are tolerated."""

import subprocess
import sys

import pytest
import tiny
import torch
from torch.nn import functional as F

from essay_tat.checkpoints.loading import Checkpoint
from onednn_tat import OneDnnMode, is_onednn_available

pytestmark = pytest.mark.usefixtures("enable_onednn")
CPU = torch.device("cpu")
ESSAYS = [tiny.generate_essay(sentences=count, seed=count) for count in (2, 30, 5, 11, 1, 7, 3)]

SCORE_WITHOUT_PRIVATE_APIS = """
import sys
import torch
import transformers.pipelines

def raise_attribute_error(*_):
    raise AttributeError("removed")

torch.backends.cpu.get_cpu_capability = lambda: "AVX512"
del torch.cpu._is_amx_tile_supported, torch.cpu._is_avx512_bf16_supported
torch.ops.mkldnn._reorder_linear_weight = torch.ops.mkldnn._linear_pointwise = raise_attribute_error

import essay_tat

print(essay_tat.load(sys.argv[1])(sys.argv[2])["scores"]["Ideas"]["raw"])
"""


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
def test_outputs_and_gradients_equal_torch(require_onednn, dtype, tolerance):
    require_onednn(dtype)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(16, 24), torch.randn(1, 2, 9, 16, requires_grad=True)

    def compute_output_and_gradients():
        states = layer(inputs)
        output = F.scaled_dot_product_attention(states, states, states, scale=0.3).float()
        return output, *torch.autograd.grad(output.square().mean(), [inputs, *layer.parameters()])

    expected_tensors = compute_output_and_gradients()
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16), OneDnnMode(dtype):
        for actual, expected in zip(compute_output_and_gradients(), expected_tensors, strict=True):
            torch.testing.assert_close(actual, expected, atol=tolerance * expected.abs().max().item(), rtol=0)


@pytest.mark.parametrize(
    "modify_weight",
    [
        lambda weight: weight.mul_(2),
        lambda weight: weight.data.add_(0.1),  # as PEFT's merge does, which does not increment the version
        lambda weight: setattr(weight, "data", weight.data.flip(0)),
        lambda weight: weight.data[:, 7].zero_(),
        lambda weight: weight.data[7].zero_(),
        lambda weight: weight.data[3, 5].add_(0.001),
        lambda weight: weight.data[2:4, 5:7].add_(torch.tensor([[1.0, -1], [-1, 1]])),  # keeps row and column sums
        lambda weight: weight.detach().numpy()[4:, 4:].fill(0),
    ],
)
@torch.no_grad()
def test_cache_detects_modified_weight(require_onednn, modify_weight):
    require_onednn(torch.float32)
    layer, inputs = torch.nn.Linear(16, 24), torch.eye(16)
    with OneDnnMode(torch.float32):
        layer(inputs)
        modify_weight(layer.weight)
        actual = layer(inputs)
    torch.testing.assert_close(actual, layer(inputs))


def scale_inner_weights(scorer):
    scorer.model.roberta.encoder.layer[0].output.dense.weight.data[1:, 1:].mul_(30)


def test_cache_detects_weight_modified_between_pipeline_calls(checkpoint, two_threads):
    used_scorer, new_scorer = (Checkpoint.load(checkpoint).create_pipeline() for _ in range(2))
    original_records = used_scorer(ESSAYS)
    scale_inner_weights(used_scorer)
    scale_inner_weights(new_scorer)
    assert used_scorer(ESSAYS) == new_scorer(ESSAYS) != original_records


def test_cache_detects_weight_modified_while_streaming(checkpoint):
    scorer = Checkpoint.load(checkpoint).create_pipeline()
    records = scorer(ESSAYS[0] for _ in range(2))
    original_record = next(records)
    scale_inner_weights(scorer)
    assert next(records) == scorer(ESSAYS[0]) != original_record


def test_scores_are_equal_without_avx512(checkpoint, two_threads, monkeypatch):
    loaded = Checkpoint.load(checkpoint, "fp32")
    inputs = loaded.tokenizer(ESSAYS, padding=True, return_tensors="pt")
    expected = loaded.model(**inputs).scores
    monkeypatch.setattr("onednn_tat.has_avx512", lambda: False)
    with torch.no_grad():
        torch.testing.assert_close(loaded.model(**inputs).scores, expected, atol=1e-4, rtol=0)
    assert not is_onednn_available(CPU, torch.float32)


def test_import_and_scoring_work_without_private_torch_apis(checkpoint):
    command = [sys.executable, "-c", SCORE_WITHOUT_PRIVATE_APIS, checkpoint, ESSAYS[0]]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert process.returncode == 0, process.stderr
    expected = Checkpoint.load(checkpoint, "fp32").create_pipeline()(ESSAYS[0])["scores"]["Ideas"]["raw"]
    assert float(process.stdout) == pytest.approx(expected, abs=1e-3)


def test_second_derivative_equals_analytic_value(require_onednn):
    require_onednn(torch.float32)
    layer, inputs = torch.nn.Linear(4, 3), torch.randn(2, 4, requires_grad=True)
    with OneDnnMode(torch.float32):
        (gradients,) = torch.autograd.grad(layer(inputs).square().sum(), inputs, create_graph=True)
    expected = (2 * layer.weight.T @ layer.weight).sum(0).expand(2, 4)
    torch.testing.assert_close(torch.autograd.grad(gradients.sum(), inputs)[0], expected)


def test_function_transform_equals_autograd(checkpoint):
    model = Checkpoint.load(checkpoint, "fp32").model
    embeddings = model.get_input_embeddings()(torch.arange(10, 30)).detach().requires_grad_()

    def sum_first_feature(inputs_embeds):
        return model.encode_windows([{"inputs_embeds": inputs_embeds}])[0].last_hidden_state[:, 0].sum()

    (expected,) = torch.autograd.grad(sum_first_feature(embeddings), embeddings)
    torch.testing.assert_close(torch.func.grad(sum_first_feature)(embeddings), expected, atol=1e-4, rtol=1e-4)
