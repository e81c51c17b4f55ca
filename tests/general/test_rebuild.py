"""The command that rebuilds `general`, and the files that the package ships."""

import json
import shutil

import numpy as np
import pytest
import tiny
import tiny_corpora
import torch
from safetensors.torch import load_file

import essay_tat
from data_tat.labels import compute_fingerprint
from datasets_asap.corpus import PROMPTS
from essay_tat.builtin.general_head import GENERAL_RUBRIC
from essay_tat.checkpoints.loading import read_built_in
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES, BUILT_IN_FILES
from essay_tat.training.model_config import build_model_config
from essay_tat.training.prior import LANGUAGE_TRAITS, load_compatible_prior
from essay_tat.training.recipes import Recipe
from modeling_tat import RobertaForTraitAwareScoring

# The default encoder's config.json, at its pinned revision.
ROBERTA_BASE_CONFIG = {
    "architectures": ["RobertaForMaskedLM"],
    "attention_probs_dropout_prob": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "hidden_size": 768,
    "initializer_range": 0.02,
    "intermediate_size": 3072,
    "layer_norm_eps": 1e-05,
    "max_position_embeddings": 514,
    "model_type": "roberta",
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "pad_token_id": 1,
    "type_vocab_size": 1,
    "vocab_size": 50265,
}


def test_rebuilt_model_scores_unseen_essays_on_the_scale_of_asap2(tiny_general):
    rows = tiny_corpora.generate_asap2_rows("unseen")
    texts, labels = [row["full_text"] for row in rows], [row["score"] for row in rows]
    records = essay_tat.load("general", expected_length=np.median([len(text.split()) for text in texts]))(texts)
    assert list(records[0]["scores"]) == ["holistic", "ideas", "organization", *LANGUAGE_TRAITS]
    raw_scores = [record["scores"]["holistic"]["raw"] for record in records]
    assert np.corrcoef(raw_scores, labels)[0, 1] > 0.8
    assert np.mean(raw_scores) == pytest.approx(np.mean(labels), abs=0.3)
    assert np.std(raw_scores) == pytest.approx(np.std(labels), rel=0.25)


def test_fingerprints_are_exactly_those_of_the_training_essays(tiny_general):
    texts = [row["essay"] for number in PROMPTS for row in tiny_corpora.generate_asap_rows(number)]
    texts += [row["full_text"] for row in tiny_corpora.generate_asap2_rows("train")]
    texts += [row["full_text"] for row in tiny_corpora.generate_ellipse_rows()]
    config, _, fingerprints = read_built_in("general")
    assert fingerprints == set(map(compute_fingerprint, texts))
    assert config.verdict["training"]["essays"] == len(texts)


def test_card_reports_fairness_and_credits_each_corpus(rebuilt_project, tiny_general):
    fairness_rows = read_built_in("general")[0].verdict["fairness"]
    assert {(row["group"], row["essays"]) for row in fairness_rows if row["column"] == "ell_status"} == {
        ("No", 30),
        ("Yes", 30),
    }
    card = (rebuilt_project / "model_card.md").read_text()
    assert all(name in card for name in ("Hewlett", "ASAP 2.0", "ELLIPSE", "test split"))


def test_interrupted_rebuild_encodes_only_the_missing_texts(
    rebuilt_project, run_rebuild, corpus_arguments, tmp_path, monkeypatch
):
    cache_directory = shutil.copytree(rebuilt_project / "cache", tmp_path / "cache")
    for path in sorted(cache_directory.glob("*.npy"))[:7]:
        path.unlink()
    window_counts, map_encoded = [], RobertaForTraitAwareScoring.map_encoded

    def record_window_counts(model, function, texts):
        return map_encoded(model, function, (window_counts.append(len(text.windows)) or text for text in texts))

    monkeypatch.setattr(RobertaForTraitAwareScoring, "map_encoded", record_window_counts)
    run_rebuild(tmp_path, *corpus_arguments, "--cache", cache_directory)
    assert sum(map(bool, window_counts)) == 7
    assert {path.name for path in (tmp_path / "general").iterdir()} == set(BUILT_IN_FILES)
    torch.testing.assert_close(*(load_file(root / "general/head.safetensors") for root in (tmp_path, rebuilt_project)))


def test_rebuild_requires_every_corpus(run_rebuild, corpus_arguments, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_rebuild(tmp_path, *corpus_arguments[:-2])
    assert "general needs" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_shipped", [False, True])
def test_only_the_language_traits_have_no_length_term(request, is_shipped):
    if not is_shipped:
        request.getfixturevalue("tiny_general")
    config, head, _ = read_built_in("general")
    assert {name for name, row in zip(config.traits, head["length"], strict=True) if not row.any()} == (
        {"word_choice", "sentence_fluency", "conventions"}
    )


def test_expected_length_does_not_change_the_language_scores(tiny_general):
    scorer, essay = essay_tat.load("general"), tiny.generate_essay()
    short_scores, long_scores = (scorer(essay, expected_length=length)["scores"] for length in (40, 80))
    assert {name for name in short_scores if short_scores[name]["raw"] == long_scores[name]["raw"]} == (
        set(LANGUAGE_TRAITS)
    )


def test_shipped_model_is_under_4_mb():
    sizes = {path.name: path.stat().st_size for path in BUILT_IN_DIRECTORIES["general"].iterdir()}
    assert sizes.keys() == set(BUILT_IN_FILES)
    assert sum(sizes.values()) < 4_000_000


@pytest.mark.parametrize(
    ("recipe", "is_compatible"),
    [
        (Recipe(), True),
        (Recipe(encoder="roberta-base"), True),
        (Recipe(tuning="lora"), True),
        (Recipe(prior=False), False),
        (Recipe(encoder="someone/fine-tuned-roberta-base"), False),
        (Recipe(layers=4), False),
        (Recipe(distilled=False), False),
        (Recipe(truncate=True), False),
        (Recipe(neutral_names=False), False),
        (Recipe(pooling="cls"), False),
    ],
)
def test_shipped_model_is_the_prior_only_for_the_same_hidden_states(encoder, tmp_path, recipe, is_compatible):
    shutil.copy(encoder / "tokenizer.json", tmp_path)  # its special token ids are those of roberta-base
    (tmp_path / "config.json").write_text(json.dumps(ROBERTA_BASE_CONFIG))
    prior = load_compatible_prior(recipe, build_model_config(GENERAL_RUBRIC, tmp_path, recipe, "auto"))
    assert (prior is not None) == is_compatible
    if is_compatible:
        assert prior.fingerprints and "ELLIPSE" in prior.terms and 0 < prior.label_prior.mean < 1
