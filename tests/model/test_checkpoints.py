"""Checkpoints: released formats, the manifest, export, the built-in models, and loading as remote code."""

import configparser
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, pipeline

import essay_tat
from configuration_tat import ENCODERS, TATConfig
from data_tat.errors import InputError
from data_tat.rubrics import read_rubric
from datasets_asap.corpus import PROMPTS
from essay_tat.checkpoints.adapters import merge_adapter
from essay_tat.checkpoints.loading import Checkpoint, read_built_in
from essay_tat.checkpoints.manifest import (
    ADAPTER_FILE,
    BUILT_IN_DIRECTORIES,
    BUILT_IN_FILES,
    CURRENT_CHECKPOINT_FILES,
    HEAD_FILE,
    REMOTE_CODE_FILES,
)
from essay_tat.checkpoints.saving import save_built_in
from essay_tat.resources import DEFAULT_ENCODER

ROOT = Path(__file__).parents[2]
RELEASED_CHECKPOINTS_DIRECTORY = ROOT / "tests" / "checkpoints"


def get_raw_scores(record):
    return [score["raw"] for score in record["scores"].values()]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_released_checkpoint_loads_and_gives_expected_scores(version):
    directory = RELEASED_CHECKPOINTS_DIRECTORY / f"format-{version}"
    loaded_checkpoint = Checkpoint.load(directory / "model", "fp32")
    assert loaded_checkpoint.model.config.rubric == read_rubric(directory / "rubric.yaml")
    assert loaded_checkpoint.model.config.verdict["traits"]["Ideas"]["marks"] == 60
    assert len(loaded_checkpoint.fingerprints) == 60
    scorer = loaded_checkpoint.create_pipeline()
    for case in json.loads((directory / "expected.json").read_bytes()):
        record = scorer(case["essay"], expected_length=case.get("expected_length"))
        assert record["flags"] == case.get("flags", [])
        for name, score in record["scores"].items():
            assert score == pytest.approx(case["scores"][name], abs=1e-3)


def assert_remote_code_matches_library(tat, directory, *models):
    essays = ["\ufeff“It’s short,”\r\nshe <s> said &amp; [SEP] left. ", tiny.generate_essay(sentences=60)]
    paths = [directory / f"essay-{index}.txt" for index in range(len(essays))]  # a table's cell would lose its "&amp;"
    for path, essay in zip(paths, essays, strict=True):
        path.write_bytes(essay.encode())
    command = [sys.executable, "-I", Path(__file__).with_name("remote_code_scoring.py"), *models]
    process = subprocess.run(
        command, input=json.dumps(essays), stdout=subprocess.PIPE, text=True, cwd=directory, check=True
    )
    for model, remote_result in zip(models, json.loads(process.stdout), strict=True):
        expected_records = [
            json.loads(line) for line in tat("score", *paths, "--model", model, "--output", "-").out.splitlines()
        ]
        assert remote_result["module"].startswith("transformers_modules.")
        for record, forward_scores, remote_record in zip(
            expected_records, remote_result["forward_scores"], remote_result["records"], strict=True
        ):
            assert forward_scores == pytest.approx(get_raw_scores(record), abs=1e-3)
            assert {"id": record["id"], **remote_record} == record
        assert remote_result["explained_record"] == essay_tat.explain(
            essays[0], model, remote_result["explained_record"]["method"]
        )


def test_every_encoder_family_trains_saves_and_runs_as_remote_code(tat, marks_csv, tmp_path):
    cases = [(family, "fast", "--layers", 1) for family in ENCODERS] + [("bert", "multitrait-bert", "--epochs", 1)]
    for family, recipe, *options in cases:
        encoder, output_directory = tmp_path / family, tmp_path / f"{family}-{recipe}"
        data_options = "--data", marks_csv, "--traits", "Ideas,Grammar", "--epochs", 0, "--output", output_directory
        tiny.write_encoder(encoder, family)
        assert tat("train", *data_options, "--encoder", encoder, "--recipe", recipe, *options).status == 0
        model = Checkpoint.load(output_directory).model
        assert model.roberta.config.model_type == family
        if recipe == "fast":
            assert model.config.verdict["traits"]["Ideas"]["finding"] == "good"
            weights = load_file(encoder / "model.safetensors")
            embeddings = next(value for key, value in weights.items() if "_embeddings.w" in key and len(value) > 100)
            assert torch.equal(model.get_input_embeddings().weight, embeddings)
    assert_remote_code_matches_library(
        tat, tmp_path, *(tmp_path / f"{family}-{recipe}" for family, recipe, *_ in cases)
    )


def test_export_scores_identically_and_contains_no_essay_or_pickle(tat, checkpoint, scorer, tmp_path):
    assert tat("export", checkpoint, tmp_path / "copy").status == 0
    assert essay_tat.load(tmp_path / "copy")(tiny.generate_essay()) == scorer(tiny.generate_essay())
    paths = list((tmp_path / "copy").iterdir())
    assert {path.suffix for path in paths} == {".json", ".md", ".py", ".safetensors"}
    essay_prefix = tiny.generate_labeled_rows(1)[0]["essay"][:30].encode()
    assert not any(essay_prefix in path.read_bytes() for path in paths)


def test_load_does_not_execute_checkpoint_code(checkpoint, scorer, tmp_path):
    copy_directory = shutil.copytree(checkpoint, tmp_path / "copy")
    for path in copy_directory.glob("*.py"):
        path.write_text("raise SystemExit")
    assert essay_tat.load(copy_directory)(tiny.generate_essay()) == scorer(tiny.generate_essay())


@pytest.mark.parametrize("defect", ["missing", "wrong_shape"])
@pytest.mark.parametrize("key", ["head.readout", "head.typical_length", "roberta.embeddings.LayerNorm.bias"])
def test_load_raises_on_missing_or_mismatched_weight(checkpoint, tmp_path, key, defect):
    path = shutil.copytree(checkpoint, tmp_path / "copy") / "model.safetensors"
    weights = {name: value.clone() for name, value in load_file(checkpoint / path.name).items() if name != key}
    save_file(weights if defect == "missing" else weights | {key: torch.zeros(7, 11)}, path)
    with pytest.raises(InputError, match=key):
        essay_tat.load(path.parent)
    with pytest.raises(ValueError, match=key):
        AutoModel.from_pretrained(path.parent, trust_remote_code=True)


def copy_with_config_changes(checkpoint, directory, **config_changes):
    path = shutil.copytree(checkpoint, directory) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | config_changes))
    return directory


def test_load_raises_on_newer_format_version(tat, checkpoint, tmp_path):
    result = tat("export", copy_with_config_changes(checkpoint, tmp_path / "new", format_version=99), tmp_path / "copy")
    assert result.status == 2
    assert "format 99" in result.err


def test_load_ignores_config_keys_that_select_other_code_or_weights(checkpoint, scorer, tmp_path):
    config_changes = {
        "attn_implementation": "someone/kernel",
        "auto_map": {"AutoTokenizer": ["someone/repo--x.Y", None]},
    }
    encoder_config = scorer.model.config.encoder_config | config_changes
    copy_directory = copy_with_config_changes(
        checkpoint, tmp_path / "copy", **config_changes, encoder_config=encoder_config, transformers_weights="other.bin"
    )
    assert essay_tat.load(copy_directory)(tiny.generate_essay()) == scorer(tiny.generate_essay())
    essay_tat.export(copy_directory, tmp_path / "export")
    assert "someone" not in (tmp_path / "export" / "config.json").read_text()


def test_loaders_do_not_request_hub_kernels(checkpoint, monkeypatch):
    kernelize_calls = []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *args, **_: kernelize_calls.append(args))
    for scorer in essay_tat.load(checkpoint), pipeline(model=str(checkpoint), trust_remote_code=True):
        scorer.model.train().eval()  # each change of mode would download kernels, if the model were on a GPU
        assert not kernelize_calls and not scorer.model.use_kernels


def test_load_raises_on_pickled_weights_and_peft_adapters(checkpoint, tmp_path):
    copy_directory = copy_with_config_changes(checkpoint, tmp_path / "copy")
    (copy_directory / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="PEFT adapter"):
        essay_tat.load(copy_directory)
    (copy_directory / "adapter_config.json").unlink()
    torch.save(load_file(checkpoint / "model.safetensors"), copy_directory / "pytorch_model.bin")
    (copy_directory / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        essay_tat.load(copy_directory)


@pytest.mark.parametrize("prompt", [7, 8])
def test_built_in_models_are_small_and_have_trained_attention(prompt):
    directory = BUILT_IN_DIRECTORIES[f"asap{prompt}"]
    assert sum(path.stat().st_size for path in directory.iterdir()) < 4e6
    assert TATConfig.from_pretrained(directory).rubric == PROMPTS[prompt].rubric
    attention = load_file(directory / HEAD_FILE)["attention"]
    assert attention.norm(dim=1).min() > 0.1
    assert torch.pdist(attention).min() > 0.1
    assert not load_file(directory / ADAPTER_FILE)  # the encoder is unchanged


def test_saved_built_in_model_loads_with_same_scores(checkpoint, encoder, scorer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(encoder, DEFAULT_ENCODER)  # a local directory takes precedence over a Hub id
    original, layer_name = Checkpoint.load(checkpoint), "encoder.layer.0.attention.self.value"
    hidden_size = original.model.roberta.config.hidden_size
    down, up = torch.randn(2, 2, hidden_size, generator=torch.Generator().manual_seed(0)) / 4
    original.adapter = {f"{layer_name}.down": down.clone(), f"{layer_name}.up": up.T.contiguous()}
    merge_adapter(original.model.roberta, original.adapter)
    directory = shutil.copytree(BUILT_IN_DIRECTORIES["asap7"], tmp_path / "built-in")
    save_built_in(original, directory)
    assert {path.name for path in directory.iterdir()} == set(BUILT_IN_FILES)

    monkeypatch.setitem(BUILT_IN_DIRECTORIES, "asap7", directory)
    reloaded, essay = Checkpoint.load("asap7"), tiny.generate_essay()
    assert reloaded.fingerprints == original.fingerprints
    assert reloaded.create_pipeline()(essay) == original.create_pipeline()(essay) != scorer(essay)
    config, head_weights, fingerprints = read_built_in("asap7")
    assert (config.rubric, fingerprints) == (original.model.config.rubric, original.fingerprints)
    torch.testing.assert_close(head_weights, dict(original.model.head.state_dict()))


def test_manifest_matches_setup_cfg_and_saved_files(checkpoint, scorer, tmp_path):
    (setup_config := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    assert {f"{name}.py" for name in setup_config["options"]["py_modules"].split()} == set(REMOTE_CODE_FILES)
    scorer.model.save_pretrained(tmp_path)
    assert {path.name for path in tmp_path.glob("*.py")} == set(REMOTE_CODE_FILES)
    assert {path.name for path in checkpoint.iterdir() if path.is_file()} == set(CURRENT_CHECKPOINT_FILES)


@pytest.mark.parametrize("command", ["export", "train"])
@pytest.mark.parametrize(
    ("format_version", "modules"),
    [
        (1, ["configuration", "modeling", "pipeline", "scoring"]),
        (
            2,
            [
                "configuration",
                "flags",
                "head",
                "hub",
                "kernels",
                "layers",
                "modeling",
                "pipeline",
                "scoring",
                "threads",
            ],
        ),
    ],
    ids=["0.1.0", "0.4.0"],
)
def test_overwrite_replaces_checkpoint_of_earlier_release(
    tat, checkpoint, encoder, marks_csv, tmp_path, command, format_version, modules
):
    released_directory = RELEASED_CHECKPOINTS_DIRECTORY / f"format-{format_version}" / "model"
    output_directory = shutil.copytree(released_directory, tmp_path / "model")
    for module in modules:
        (output_directory / f"{module}_tat.py").touch()
    train_options = ["--data", marks_csv, "--traits", "Ideas", "--encoder", encoder, "--epochs", 0, "--output"]
    arguments = [command, *(train_options if command == "train" else [checkpoint]), output_directory]
    assert "--overwrite" in tat(*arguments).err
    result = tat(*arguments, "--overwrite")
    assert result.status == 0, result.err
    assert {path.name for path in output_directory.iterdir()} == set(CURRENT_CHECKPOINT_FILES)
