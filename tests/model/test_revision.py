"""The hash of the weights that every record carries."""

import copy
import csv
import json
import re
from unittest.mock import ANY, Mock, call

import pytest
import tiny
import torch
from peft import LoraConfig, get_peft_model
from transformers import pipeline

import essay_tat
import hub_tat
from data_tat.gradebook import find_result_columns, write_gradebook
from essay_tat.checkpoints.adapters import merge_adapter
from essay_tat.reports.replacement import check_replaceable
from handler import EndpointHandler
from revision_tat import hash_weights

ESSAY = tiny.generate_essay()


@pytest.fixture
def revision(scorer):
    return scorer(ESSAY)["revision"]


def test_hash_is_a_fixed_function_of_names_shapes_and_values():
    weights = {"a": torch.arange(30_000.0).view(300, 100), "b": torch.arange(9001).byte()[1:], "c": torch.tensor(1.0)}
    assert hash_weights(weights).revision == "d3f45a394d4a"
    assert hash_weights(dict(reversed(weights.items()))) == hash_weights(weights)
    assert hash_weights(weights | {"a": weights["a"].double().T.contiguous().T}) == hash_weights(weights)
    assert hash_weights(weights | {"a": weights["a"].view(100, 300)}).revision != hash_weights(weights).revision


def test_hash_detects_every_single_bit_change_and_exchange():
    weight = torch.randn(10_000, generator=torch.Generator().manual_seed(0))
    variants = [weight, -weight]
    for index in (0, 1, 2048, 8191, 8192, 9999):
        for bit in range(32):
            variants.append(variant := weight.clone())
            variant.view(torch.uint8)[4 * index + bit // 8] ^= 1 << bit % 8
        variants.append(variant := weight.clone())
        variant[[index, 4096]] = weight[[4096, index]]
    hashes = {hash_weights({"weight": variant}).revision for variant in variants}
    assert len(hashes) == len(variants)
    assert all(re.fullmatch("[a-f][0-9a-f]{11}", value) for value in hashes)


def test_every_interface_and_precision_gives_the_same_revision(checkpoint, revision, tmp_path):
    essay_tat.export(checkpoint, tmp_path / "export")
    records = [
        *essay_tat.load(tmp_path / "export", "bf16")([ESSAY, ""]),
        essay_tat.explain(ESSAY, checkpoint),
        EndpointHandler(checkpoint)({"inputs": ESSAY, "parameters": {"record": True}}),
    ]
    for dtype in (torch.float16, "bfloat16"):
        half_scorer = pipeline(model=str(checkpoint), trust_remote_code=True, dtype=dtype)
        assert half_scorer.model.roberta.dtype.itemsize == 2
        records.append(half_scorer(ESSAY))
    assert {record["revision"] for record in records} == {revision}


@pytest.mark.parametrize("extension", [".jsonl", ".csv", ".html", ""])
def test_outputs_name_the_revision(tat, checkpoint, revision, tmp_path, extension):
    table = tiny.write_csv(tmp_path / "in.csv", [{"id": "a", "essay": ESSAY}, {"id": "b", "essay": ""}])
    output = tmp_path / f"out{extension}"
    result = tat("score", table, "--model", checkpoint, *(["--output", output] if extension else []))
    text = output.read_text("utf-8-sig") if extension else result.out
    if extension in (".jsonl", ".csv"):
        rows = map(json.loads, text.splitlines()) if extension == ".jsonl" else csv.DictReader(text.splitlines())
        assert [row["revision"] for row in rows] == [revision] * 2
    else:
        assert revision in text


def test_revision_follows_every_weight_through_writes_that_skip_the_version_counter(checkpoint, revision):
    scorer = essay_tat.load(checkpoint)
    revisions, tensors = [scorer("")["revision"]], scorer.model.state_dict().values()
    for tensor in tensors:
        tensor.numpy().reshape(-1).view("uint8")[tensor.nbytes // 2] ^= 1
        revisions.append(scorer("")["revision"])
    assert revisions[0] == revision and len(set(revisions)) == len(tensors) + 1


def test_cast_keeps_the_revision_until_a_weight_changes(scorer, revision):
    model = copy.deepcopy(scorer.model)
    assert model.half().compute_revision() == model.float().compute_revision() == revision
    model.get_input_embeddings().weight.data[5, 5] += 1
    assert model.compute_revision() == model.bfloat16().compute_revision() != revision


def test_peft_adapter_changes_the_revision_before_and_after_its_merge(scorer, revision):
    model = copy.deepcopy(scorer.model)
    peft_model = get_peft_model(model, LoraConfig(target_modules=["value"], init_lora_weights=False))
    assert revision not in (model.compute_revision(), peft_model.merge_and_unload().compute_revision())


def test_weights_are_hashed_once_for_a_list_of_essays(scorer, monkeypatch):
    scorer(ESSAY)
    spy = Mock(wraps=hash_weights)
    monkeypatch.setattr(hub_tat, "hash_weights", spy)
    scorer([ESSAY, "", ESSAY])
    spy.assert_called_once_with(ANY, sum_columns=False)


def test_first_revision_reads_the_weights_once(scorer, revision, monkeypatch):
    model, spy = copy.deepcopy(scorer.model), Mock(wraps=hash_weights)
    monkeypatch.setattr(hub_tat, "hash_weights", spy)
    assert model.compute_revision() == model.compute_revision() == revision
    assert spy.call_args_list == [call(ANY), call(ANY, sum_columns=False)]


def test_merged_adapter_does_not_depend_on_the_order_of_addition():
    up, down = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    weights = []
    for order in (torch.arange(256), torch.arange(256).flip(0)):
        encoder = torch.nn.ModuleDict({"layer": torch.nn.Linear(256, 256)}).requires_grad_(False)
        weights.append(encoder["layer"].weight.zero_())
        merge_adapter(encoder, {"layer.up": up[:, order], "layer.down": down[order]})
    assert torch.equal(*weights)
    torch.testing.assert_close(weights[0], up @ down, atol=2e-4, rtol=0)


@pytest.mark.parametrize("input_columns", [["essay"], ["essay", "revision"]])
@pytest.mark.parametrize("revision_columns", [[], ["revision"]])
def test_gradebook_is_recognized_with_or_without_the_column(tmp_path, input_columns, revision_columns):
    added_columns = ["id", "Ideas_score", "Ideas_raw", "model", *revision_columns, "flags", "note"]
    write_gradebook(path := tmp_path / "scores.csv", input_columns, added_columns, [])
    check_replaceable(path)
    header = next(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert [column for column in header if column not in find_result_columns(header)] == [*input_columns, "id"]
