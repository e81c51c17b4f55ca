"""The model, called directly and under `transformers.Trainer`."""

import pytest
import tiny
import torch
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments

from essay_tat.checkpoints.loading import Checkpoint

NAN = float("nan")


@pytest.fixture
def loaded(checkpoint):
    return Checkpoint.load(checkpoint, "fp32")


def tokenize_batch(loaded, *texts):
    return loaded.tokenizer(list(texts), padding=True, return_tensors="pt")


def test_scores_and_evidence_follow_the_documented_formula(loaded):
    model, head = loaded.model, loaded.model.head
    ids = tokenize_batch(loaded, tiny.generate_essay(sentences=2))["input_ids"]
    states = model.roberta(ids).last_hidden_state[0]
    features = model.preprocessor.compute_length_features(ids[0, 1:-1])
    attention, shrinkage = (states.tanh() @ head.attention.T).softmax(0), head.compute_length_shrinkage(features)
    content = (attention.T @ states * head.readout).sum(1) - head.readout_center
    evidence = shrinkage * attention * (states @ head.readout.T - head.readout_center)
    output = model(ids, output_evidence=True)
    for actual, expected in (
        (output.scores, head.base + features @ head.length.T - head.length_center + shrinkage * content),
        (output.evidence[:, 1:-1], evidence[1:-1]),
        (output.base, head.base + evidence[0] + evidence[-1]),
    ):
        torch.testing.assert_close(actual[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("side", ["left", "right"])
def test_scores_are_independent_of_padding_and_batch(loaded, side):
    loaded.tokenizer.padding_side = side
    texts = ["One.", tiny.generate_essay(sentences=3), tiny.generate_essay(5, 1, sentences=40)]
    batched = loaded.model(**tokenize_batch(loaded, *texts)).scores
    assert torch.equal(batched, torch.cat([loaded.model(**tokenize_batch(loaded, text)).scores for text in texts]))


@pytest.mark.parametrize("count", [1, tiny.WINDOW, tiny.WINDOW + 1, 1000])
def test_windows_hold_every_token_once_and_are_equal(loaded, count):
    tokens = torch.arange(count) + 5
    windows = [window[1:-1] for window in loaded.model.windower.split_windows(tokens)]
    assert torch.equal(torch.cat(windows), tokens)
    assert len(windows[0]) <= min(tiny.WINDOW, len(windows[-1]) + 1)


def test_loss_skips_missing_labels(loaded):
    inputs = tokenize_batch(loaded, tiny.generate_essay(1, 1), tiny.generate_essay(5, 5))
    output = loaded.model(**inputs, labels=torch.tensor([[4, NAN, NAN], [-100, 2, NAN]]))
    assert output.loss.item() == pytest.approx(((output.scores[0, 0] - 4) ** 2 + (output.scores[1, 1] - 2) ** 2).item())
    output.loss.backward()
    assert all(weight.grad.isfinite().all() for weight in loaded.model.parameters())
    assert loaded.model.head.attention.grad.any(1).tolist() == [True, True, False]


def test_forward_raises_on_wrong_label_shape(loaded):
    with pytest.raises(ValueError, match=r"\(1, 3\)"):
        loaded.model(**tokenize_batch(loaded, "One."), labels=torch.zeros(1))


def test_an_empty_essay_has_no_score(loaded):
    assert loaded.model(**tokenize_batch(loaded, " ")).scores.isnan().all()


def test_trainer_reduces_loss_and_saves_checkpoint(loaded, tmp_path):
    rows = [{**loaded.tokenizer(row["essay"]), "labels": [10.0, NAN, 5.0]} for row in tiny.generate_labeled_rows(8)]
    arguments = TrainingArguments(tmp_path, max_steps=60, learning_rate=1e-2, report_to=[], use_cpu=True)
    collator = DataCollatorWithPadding(loaded.tokenizer)
    trainer = Trainer(loaded.model, arguments, collator, rows, rows, processing_class=loaded.tokenizer)
    initial_loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < initial_loss / 2
    trainer.save_model(tmp_path / "tuned")
    record = Checkpoint.load(tmp_path / "tuned").create_pipeline()(
        "\ufeff" + tiny.generate_labeled_rows(1)[0]["essay"] + "\r\n"
    )
    assert (record["model"], loaded.model.config.verdict) == ("tuned", None)
    raw = [score["raw"] for score in record["scores"].values()]
    assert raw == pytest.approx(trainer.predict(rows).predictions[0].tolist(), abs=1e-3)


def test_a_model_that_has_scored_is_saved_with_unrounded_weights(checkpoint, tmp_path):
    scorer = Checkpoint.load(checkpoint, "bf16").create_pipeline()
    scorer(tiny.generate_essay())
    scorer.model.save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()


def test_from_pretrained_accepts_float16(loaded, checkpoint):
    half = type(loaded.model).from_pretrained(checkpoint, dtype=torch.float16, precision="bf16")
    inputs = tokenize_batch(loaded, tiny.generate_essay())
    torch.testing.assert_close(half(**inputs).scores, loaded.model(**inputs).scores, atol=0.04, rtol=0)
