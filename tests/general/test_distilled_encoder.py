"""The command that distills the encoder, and the models that are built on its adapter."""

import json
import sys

import pytest
import tiny
import torch
from safetensors.torch import load_file
from transformers import AutoModel

import essay_tat
from data_tat.errors import InputError
from essay_tat.builtin import encoder_model
from essay_tat.builtin.encoder_pruning import prune_encoder
from essay_tat.builtin.general_head import GENERAL_RUBRIC
from essay_tat.checkpoints import distilled_encoder, encoders
from essay_tat.checkpoints.adapters import merge_adapter
from essay_tat.checkpoints.distilled_encoder import ADAPTER_HASH_KEY, load_distilled_adapter
from essay_tat.checkpoints.loading import Checkpoint, read_built_in
from essay_tat.checkpoints.saving import build_model_archive, save_checkpoint
from essay_tat.training.api import fit_checkpoint
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe

NEURON_COUNT = 8
RELEASED_ADAPTER_HASH = "ebff95c06159"


@pytest.fixture(scope="module")
def adapter_path(tmp_path_factory, encoder, corpus_arguments):
    directory = tmp_path_factory.mktemp("distilled")
    rows = [{"author": f"Author {index}", "text": tiny.generate_essay(seed=index)} for index in range(8)]
    options = dict(zip(corpus_arguments[1::2], corpus_arguments[2::2], strict=True))
    del options["--asap2-test"]
    options |= {"--stories": tiny.write_csv(directory / "stories.csv", rows), "--cache": directory / "cache"}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(encoders, "resolve_model_directory", lambda *_: encoder)
        monkeypatch.setattr(encoder_model, "NEURON_COUNT", NEURON_COUNT)
        monkeypatch.setattr(encoder_model, "OUTPUT_RANK", NEURON_COUNT)
        monkeypatch.setattr(encoder_model, "DISTILLED_ADAPTER_PATH", directory / "adapter.safetensors")
        monkeypatch.setattr(sys, "argv", ["encoder_model", *(f"{name}={value}" for name, value in options.items())])
        encoder_model.main()
    return directory / "adapter.safetensors"


@pytest.fixture
def tiny_adapter(monkeypatch, tiny_general, adapter_path):
    monkeypatch.setattr(distilled_encoder, "DISTILLED_ADAPTER_PATH", adapter_path)


def create_model(**settings):
    pretrained = PretrainedEncoder.from_recipe(Recipe(**settings), GENERAL_RUBRIC, "fp32")
    return pretrained.create_model().requires_grad_(False), pretrained.tokenize


def fit_model(tmp_path, **settings):
    path = tiny.write_csv(tmp_path / "marks.csv", tiny.generate_labeled_rows(20, 0))
    essays = essay_tat.load_marks(path, traits=["Ideas", "Grammar"], scale="1-5")
    return fit_checkpoint(essays, "model", essay_tat.Settings(Recipe(epochs=0, counter_examples=False, **settings)))


def test_pruning_recovers_the_neurons_that_matter(encoder):
    model = AutoModel.from_pretrained(encoder).eval().requires_grad_(False)
    active_indices = torch.arange(1, 32, 4)
    for layer in model.encoder.layer:
        layer.output.dense.weight.mul_(torch.zeros(32).index_fill(0, active_indices, 50))
    windows = list(torch.randint(4, 250, (30, tiny.WINDOW), generator=torch.Generator().manual_seed(0)))
    expected = model(windows[0][None]).last_hidden_state
    adapter = prune_encoder(model, windows, len(active_indices), rank=4)
    merge_adapter(model, adapter)
    assert adapter["encoder.layer.1.neurons"].tolist() == active_indices.tolist()
    torch.testing.assert_close(model(windows[0][None]).last_hidden_state, expected, atol=1e-3, rtol=0)


def test_student_is_closer_to_the_teacher_than_its_neurons_alone(tiny_adapter, adapter_path):
    (student, tokenize), (teacher, _), (selected, _) = (create_model(distilled=flag) for flag in (True, False, False))
    merge_adapter(selected.roberta, {key: value for key, value in load_file(adapter_path).items() if "neurons" in key})
    ids = tokenize(tiny.generate_essay(seed="unseen"))[None]
    student_states, teacher_states, selected_states = (
        model(ids, output_hidden_states=True).hidden_states[-1] for model in (student, teacher, selected)
    )
    assert student.roberta.encoder.layer[0].intermediate.dense.weight.shape == (NEURON_COUNT, 32)
    assert student.roberta.config.intermediate_size == NEURON_COUNT
    assert torch.dist(student_states, teacher_states) < 0.7 * torch.dist(selected_states, teacher_states)


@pytest.mark.parametrize("settings", [{"distilled": False}, {"layers": 1}, {"encoder": "a directory"}])
def test_other_encoders_keep_their_width(tiny_adapter, encoder, settings):
    model, _ = create_model(**({"encoder": str(encoder)} if "encoder" in settings else settings))
    assert model.roberta.config.intermediate_size == 32
    assert ADAPTER_HASH_KEY not in model.config.encoder_config


@pytest.mark.parametrize("is_distilled", [True, False])
def test_archive_and_export_score_as_the_trained_model(tiny_adapter, tat, tmp_path, is_distilled):
    checkpoint, essay = fit_model(tmp_path, distilled=is_distilled), tiny.generate_essay()
    (tmp_path / "model.zip").write_bytes(build_model_archive(checkpoint, "model"))
    tat("export", tmp_path / "model.zip", tmp_path / "export")
    expected = checkpoint.create_pipeline()(essay)
    assert essay_tat.load(tmp_path / "model.zip")(essay) == essay_tat.load(tmp_path / "export")(essay) == expected
    config = json.loads((tmp_path / "export" / "config.json").read_text())
    assert config["encoder_config"]["intermediate_size"] == (NEURON_COUNT if is_distilled else 32)
    assert ("was distilled" in (tmp_path / "export" / "README.md").read_text()) == is_distilled


def test_saved_encoder_of_a_distilled_model_is_not_adapted_again(tiny_adapter, tmp_path):
    save_checkpoint(fit_model(tmp_path), tmp_path / "model")
    checkpoint = Checkpoint.load(tmp_path / "model")
    checkpoint.model.roberta.save_pretrained(tmp_path / "encoder")
    checkpoint.tokenizer.save_pretrained(tmp_path / "encoder")
    model, _ = create_model(encoder=str(tmp_path / "encoder"))
    torch.testing.assert_close(model.roberta.state_dict(), checkpoint.model.roberta.state_dict(), atol=0, rtol=0)


def test_archive_for_another_adapter_is_refused(tiny_adapter, tmp_path):
    checkpoint = fit_model(tmp_path)
    checkpoint.model.config.encoder_config[ADAPTER_HASH_KEY] = "0" * 12
    (tmp_path / "model.zip").write_bytes(build_model_archive(checkpoint, "model"))
    with pytest.raises(InputError, match="needs the distilled encoder 000000000000"):
        Checkpoint.load(tmp_path / "model.zip")


def test_released_adapter_still_loads():
    adapter = load_distilled_adapter(RELEASED_ADAPTER_HASH)
    config = read_built_in("general")[0].encoder_config
    assert config[ADAPTER_HASH_KEY] == RELEASED_ADAPTER_HASH
    assert len(adapter["encoder.layer.5.neurons"]) == config["intermediate_size"]
