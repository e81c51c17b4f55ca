"""The calls that users of transformers and PEFT expect of a sequence classification model."""

import accelerate
import pytest
import tiny
import torch
from peft import AutoPeftModelForSequenceClassification, LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel, AutoModelForSequenceClassification

import essay_tat
from configuration_tat import TATConfig
from essay_tat.checkpoints.loading import Checkpoint

ESSAYS = [tiny.generate_essay(5, 1, sentences=2), tiny.generate_essay(1, 5, sentences=20)]


@pytest.fixture
def loaded(checkpoint):
    return Checkpoint.load(checkpoint, "fp32")


@pytest.fixture
def model(loaded):
    return loaded.model


@pytest.fixture
def inputs(loaded):
    """A padded batch of a one-window essay and a multi-window essay."""
    return loaded.tokenizer(ESSAYS, padding=True, return_tensors="pt")


def test_logits_equal_scores_and_are_not_a_second_tuple_item(model, inputs):
    output = model(**inputs)
    assert output.logits is output["logits"] is output.scores is output[0]
    assert len(output) == 1


def test_return_dict_none_follows_config(model, inputs):
    scores = model(**inputs, return_dict=None).scores
    model.config.return_dict = False
    for output in model(**inputs, return_dict=None), model(**inputs, return_dict=False):
        assert type(output) is tuple and torch.equal(output[0], scores)


@pytest.mark.parametrize("pass_input_ids", [False, True])
def test_inputs_embeds_gives_scores_of_input_ids_and_receives_gradients(model, inputs, pass_input_ids):
    embeddings = model.get_input_embeddings()(inputs.input_ids).detach().requires_grad_()
    input_ids = inputs.input_ids if pass_input_ids else None
    actual = model(input_ids, inputs.attention_mask, inputs_embeds=embeddings, output_evidence=True)
    expected = model(**inputs, output_evidence=True)
    torch.testing.assert_close(dict(actual), dict(expected), atol=1e-4, rtol=0)
    actual.scores.sum().backward()
    assert torch.equal(embeddings.grad.any(-1), model.windower.get_content_mask(inputs.input_ids))


def test_zero_inputs_embeds_has_finite_scores(model):
    assert model(inputs_embeds=torch.zeros(1, 9, 32)).scores.isfinite().all()


def test_forward_without_inputs_raises(model):
    with pytest.raises(ValueError, match="input_ids or inputs_embeds"):
        model()


def test_token_type_ids_reach_encoder(model, inputs):
    expected, zeros = model(**inputs).scores, torch.zeros_like(inputs.input_ids)
    assert torch.equal(model(**inputs, token_type_ids=zeros).scores, expected)
    with pytest.raises(ValueError, match="token_type_ids must be below 1"):
        model(**inputs, token_type_ids=zeros + 1)

    embeddings = model.roberta.embeddings
    two_types = torch.cat([embeddings.token_type_embeddings.weight, torch.linspace(-1, 1, 32)[None]])
    embeddings.token_type_embeddings = torch.nn.Embedding.from_pretrained(two_types)
    model.roberta.config.type_vocab_size = 2
    zeros[1] = 1
    scores = model(**inputs, token_type_ids=zeros).scores
    assert torch.equal(scores[0], expected[0]) and not torch.allclose(scores[1], expected[1])


def test_hidden_states_align_with_input_ids(model, inputs):
    output, token_count = model(**inputs, output_hidden_states=True), inputs.attention_mask[0].sum()
    torch.testing.assert_close(output.scores, model(**inputs).scores)
    expected = model.roberta(inputs.input_ids[:1, :token_count], output_hidden_states=True).hidden_states
    assert len(output.hidden_states) == len(expected) == 3
    for actual_layer, expected_layer in zip(output.hidden_states, expected, strict=True):
        assert torch.equal(actual_layer.any(-1), inputs.attention_mask.bool())
        torch.testing.assert_close(actual_layer[0, :token_count], expected_layer[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("convert_model", [torch.nn.Module.half, lambda model: model.to(torch.bfloat16)])
def test_half_precision_model_keeps_fp32_head(model, inputs, convert_model):
    expected = model(**inputs).scores
    convert_model(model)
    assert model.roberta.dtype != torch.float32
    assert {tensor.dtype for tensor in model.head.state_dict().values()} == {torch.float32}
    assert ((model(**inputs).scores - expected).abs() <= 0.01 * model.head.score_spans).all()


@pytest.mark.parametrize("modules_to_save", [None, ["head"]])
def test_peft_sequence_classification_trains_and_reloads(checkpoint, model, inputs, tmp_path, modules_to_save):
    config = LoraConfig(task_type="SEQ_CLS", target_modules=["query", "value"], modules_to_save=modules_to_save)
    peft_model, labels = get_peft_model(model, config), torch.tensor([[6.0, 3, 3], [6, 3, 3]])
    optimizer = torch.optim.Adam([weight for weight in peft_model.parameters() if weight.requires_grad], 0.003)
    initial_loss = peft_model(**inputs, labels=labels).loss.item()
    for _ in range(10):
        peft_model.train()(**inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    output = peft_model.eval()(**inputs, labels=labels)
    assert output.loss.item() < initial_loss

    peft_model.save_pretrained(tmp_path)
    reloaded = PeftModel.from_pretrained(Checkpoint.load(checkpoint, "fp32").model, tmp_path)
    torch.testing.assert_close(reloaded(**inputs).logits, output.logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(reloaded.merge_and_unload()(**inputs).logits, output.logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_save_keeps_verdict_until_weights_change(model, tmp_path, dtype):
    expected = model.config.model_name, model.config.verdict, model.config.margins
    model.to(dtype).save_pretrained(tmp_path)
    config = TATConfig.from_pretrained(tmp_path)
    assert (config.model_name, config.verdict, config.margins) == expected and all(expected)

    model.head.base.data += 1e-4  # less than either dtype can represent
    model.save_pretrained(tmp_path)
    assert TATConfig.from_pretrained(tmp_path).verdict is None


def test_sequence_classification_auto_class_loads_and_saves(checkpoint, model, inputs, tmp_path):
    options = {"trust_remote_code": True, "precision": "fp32"}
    AutoModelForSequenceClassification.from_pretrained(checkpoint, **options).save_pretrained(tmp_path)
    for auto_class in AutoModel, AutoModelForSequenceClassification:
        assert torch.equal(auto_class.from_pretrained(tmp_path, **options)(**inputs).logits, model(**inputs).logits)


def test_adapter_directory_loads_without_base_model_verdict(checkpoint, inputs, tmp_path):
    config = LoraConfig(task_type="SEQ_CLS", target_modules=["value"], init_lora_weights=False)
    peft_model = get_peft_model(AutoModel.from_pretrained(checkpoint, trust_remote_code=True), config).eval()
    peft_model.save_pretrained(tmp_path)
    expected = peft_model(**inputs).logits
    reloaded = AutoPeftModelForSequenceClassification.from_pretrained(tmp_path, trust_remote_code=True)
    torch.testing.assert_close(reloaded(**inputs).logits, expected)

    adapted_model = AutoModel.from_pretrained(tmp_path, trust_remote_code=True)
    torch.testing.assert_close(adapted_model(**inputs).logits, expected)
    assert adapted_model.config.verdict is adapted_model.config.margins is None
    assert adapted_model.config.model_name == ""


def test_verdict_is_cleared_by_backward_pass_only(model, inputs):
    loss = model.train()(**inputs, labels=torch.ones(2, 3)).loss
    assert model.config.verdict and model.config.margins
    loss.backward()
    assert model.config.verdict is model.config.margins is None


def test_pipeline_accepts_iterable_dataset_with_length(scorer):
    class EssayStream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(ESSAYS)

        def __len__(self):
            return len(ESSAYS)

    records = scorer(EssayStream())
    assert len(records) == 2 and list(records) == scorer(ESSAYS)


@torch.no_grad()
def test_compiled_model_gives_the_same_scores(checkpoint):
    model, input_ids = Checkpoint.load(checkpoint, "fp32").model, torch.arange(10, 30).view(2, -1)
    scores = torch.compile(model, backend="eager")(input_ids).scores
    torch.testing.assert_close(scores, model(input_ids).scores)


def test_tracing_is_refused(model, inputs):
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit._get_trace_graph(model, (inputs["input_ids"],))  # `torch.jit.trace` is missing on Python 3.15


def test_offloaded_model_gives_the_same_scores_and_revision(checkpoint):
    scorer = essay_tat.load(checkpoint, "fp32", device="cpu")
    expected_records = scorer(ESSAYS)
    accelerate.cpu_offload(scorer.model, execution_device="cpu")
    assert scorer.model.device.type == "meta"
    for record, expected in zip(scorer(ESSAYS), expected_records, strict=True):
        assert record["revision"] == expected["revision"]
        for name, entry in expected["scores"].items():
            assert record["scores"][name] == pytest.approx(entry, abs=2e-4)
