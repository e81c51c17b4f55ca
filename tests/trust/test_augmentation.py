"""Perturbed examples, their score constraints, and the prose gate that they train."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
import tiny
import torch

import essay_tat
from configuration_tat import Rubric, Total, Trait
from essay_tat.training.augmentation import PERTURBATIONS, PairwiseConstraints, sample_perturbed_examples
from essay_tat.training.outlier_detection import fit_prose_gate
from essay_tat.training.ridge import IntervalConstraints, fit_ridge
from head_tat import TraitScoringHead

TRAIT_KINDS = {"ideas": "content", "order": "structure", "spelling": "mechanics", "voice": None}
RUBRIC = Rubric(
    (Trait("total", 0, 16), *(Trait(name, 0, 4, kind=kind) for name, kind in TRAIT_KINDS.items())),
    Total("total", dict.fromkeys(TRAIT_KINDS, 1)),
)
GIBBERISH = "xq zvkj qqpw zxcv jkqx vzzk qwxz kjvq zzxq pqkv xjzq wqzk vkxj qzpx jjkq zqvw xkqz vvqj kzxp qjwz " * 2


def test_misspellings_must_lower_only_mechanics_and_the_total():
    lower_bounds, upper_bounds = PERTURBATIONS["misspellings"].compute_change_bounds(RUBRIC, np.ones(5))
    assert lower_bounds.tolist() == [-np.inf, 0, 0, -np.inf, -np.inf]
    assert upper_bounds.tolist() == pytest.approx([-0.28, 0, 0, -0.28, 0])  # 7% of the scale


def test_required_drop_is_limited_by_the_spread_of_the_labels():
    _, upper_bounds = PERTURBATIONS["misspellings"].compute_change_bounds(RUBRIC, np.full(5, 0.1))
    assert upper_bounds.tolist() == pytest.approx([-0.06, 0, 0, -0.06, 0])


def test_perturbed_examples_do_not_depend_on_the_order_of_the_essays(marks_csv):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"]).select_rows(range(12))
    reversed_essays = essays.select_rows(range(11, -1, -1))
    assert sample_perturbed_examples(essays, 0).texts == sample_perturbed_examples(reversed_essays, 0).texts


def test_fit_uses_exactly_the_perturbed_examples_of_its_training_essays(marks_csv):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"])
    examples, train = sample_perturbed_examples(essays, seed=0), np.arange(60)
    assert set(examples.perturbation_names) == set(PERTURBATIONS) and examples.source_indices.max() >= 60
    weak_prose_texts, non_prose_texts = examples.select_gate_texts(train)
    used_texts = [*examples.build_constraints(essays, train).texts, *weak_prose_texts, *non_prose_texts]
    assert sorted(used_texts) == sorted(compress(examples.texts, examples.source_indices < 60))


def test_ridge_enforces_an_active_constraint_and_ignores_an_inactive_one():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 3))
    features[:, 2] = features[:, 0] + rng.normal(0, 0.1, 200)  # nearly collinear, so feature 0 can replace it
    targets = features.sum(axis=1, keepdims=True) + rng.normal(0, 0.3, (200, 1))

    def fit_with_last_coefficient_below(upper_bound):
        bounds = np.array([[[-np.inf]], [[upper_bound]]])
        constraints = IntervalConstraints(np.array([[0.0, 0, 1]]), bounds, weights=np.array([50.0]))
        return fit_ridge(features, targets, constraints)[0]

    unconstrained = fit_ridge(features, targets)[0]
    assert unconstrained[2] > 0.7
    assert fit_with_last_coefficient_below(5) == pytest.approx(unconstrained, abs=1e-6)
    constrained = fit_with_last_coefficient_below(0)
    assert constrained[2] < 0.15
    assert [constrained[0] + constrained[2], constrained[1]] == pytest.approx([2, 1], abs=0.15)


def test_constraint_loss_counts_only_violations_of_pairs_in_the_batch():
    perturbed_scores = {"in the batch": [1.0, 4.5], "in another batch": [9.0, 9.0]}
    constraints = PairwiseConstraints(
        texts=list(perturbed_scores),
        source_indices=np.array([1, 2]),
        bounds=np.array([[[-np.inf, 0]] * 2, [[-1, 0]] * 2]),
        weights=np.array([3.0, 9]),
    )
    loss = constraints.compute_loss(
        batch_indices=np.array([0, 1]),
        batch_scores=torch.tensor([[0.0, 0], [4, 4]]),
        compute_scores=lambda texts: torch.tensor([perturbed_scores[text] for text in texts]),
        error_scale=torch.ones(2),
    )
    assert loss == pytest.approx(3 * 0.5**2)


@pytest.mark.parametrize(("non_prose_mean", "expected_gate"), [(5, 0), (0, 1)])
def test_gate_rejects_non_prose_only_if_it_is_separable_from_essays(non_prose_mean, expected_gate):
    rng, head = np.random.default_rng(0), TraitScoringHead(8, RUBRIC.traits, has_prose_gate=True)

    def compute_mean_gate(mean_states):
        single_token_states = torch.tensor(mean_states)[:, None]
        return head(single_token_states, torch.ones(len(mean_states), 2)).prose_gate.mean().item()

    # Two of the training essays are not prose either.
    essay_states = np.vstack([rng.normal(size=(60, 8)), rng.normal(non_prose_mean, size=(2, 8))])
    fit_prose_gate(head, essay_states, rng.normal(size=(10, 8)), rng.normal(non_prose_mean, size=(30, 8)))
    assert compute_mean_gate(rng.normal(size=(300, 8))) > 0.995
    assert compute_mean_gate(rng.normal(non_prose_mean, size=(300, 8))) == pytest.approx(expected_gate, abs=0.02)


@pytest.mark.parametrize("method", ["evidence", "ig"])
def test_gated_score_is_flagged_and_equals_the_sum_of_its_explanation(checkpoint, method):
    scorer, essay = essay_tat.load(checkpoint, "fp32"), tiny.generate_essay(5, 5, 20)
    ungated_score = scorer(essay)["scores"]["Ideas"]["raw"]
    scorer.model.head.set_prose_gate(torch.zeros(scorer.model.roberta.config.hidden_size), bias=0.75)
    record = essay_tat.explain(essay, scorer, method)
    score, explanation = record["scores"]["Ideas"], record["explanations"]["Ideas"]
    assert "not_prose" in record["flags"]
    assert score["raw"] == pytest.approx(1 + (ungated_score - 1) / 4, abs=1e-3)
    assert (score["low"], score["high"]) == (1, 5)
    total = explanation["base"] + explanation["length"] + sum(span["value"] for span in explanation["spans"])
    assert total - explanation.get("completeness_error", 0) == pytest.approx(score["raw"], abs=1e-3)


def test_finetuned_model_has_a_gate_intervals_flags_and_checks(encoder, marks_csv, tmp_path):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"]).select_rows(range(60))
    settings = essay_tat.Settings(encoder=str(encoder))
    settings = replace(settings, recipe=replace(settings.recipe, tuning="lora", epochs=1))
    verdict = essay_tat.train(essays, tmp_path / "model", settings)
    scorer = essay_tat.load(tmp_path / "model")
    assert scorer.model.head.gate.any() and "low" in scorer(tiny.generate_essay())["scores"]["Ideas"]
    assert "not_english" in scorer(GIBBERISH)["flags"]
    assert any(check["input"].startswith("Misspellings") for check in verdict["checks"])
