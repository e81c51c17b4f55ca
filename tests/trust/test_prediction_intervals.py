"""Conformal margins, and the prediction intervals that they give."""

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import Trait
from essay_tat.training.calibration import compute_conformal_margins
from essay_tat.training.label_prior import LabelPrior
from postprocessing_tat import compute_prediction_interval

TRAIT = Trait("a", 1, 5, 0.5)
VALID_SCORES = [TRAIT.get_score(index) for index in range(TRAIT.step_count + 1)]


def compute_margin(raw_scores, labels):
    return compute_conformal_margins([TRAIT], raw_scores, labels, LabelPrior())["a"]


@given(st.floats(-3, 9), st.floats(0, 5), st.sampled_from(VALID_SCORES))
def test_interval_contains_the_score_and_exactly_the_valid_scores_within_the_margin(raw_score, margin, score):
    center = min(max(raw_score, 1), 5)
    low, high = compute_prediction_interval(TRAIT, score, raw_score, margin)
    assert TRAIT.is_valid_score(low) and TRAIT.is_valid_score(high) and low <= score <= high
    assert all(low <= value <= high for value in VALID_SCORES if abs(value - center) <= margin)
    assert all(bound == score or abs(bound - center) <= margin + 1e-5 for bound in (low, high))


def test_margins_reach_90_percent_coverage_with_90_percent_probability():
    rng = np.random.default_rng(0)
    raw_scores = np.full((100, 1), 3.0)
    # Absolute errors are uniform on [0, 1], so a margin equals its own coverage.
    label_samples = raw_scores + rng.uniform(-1, 1, (300, *raw_scores.shape))
    coverages = np.array([compute_margin(raw_scores, labels) for labels in label_samples])
    assert np.mean(coverages >= 0.9) >= 0.9 and coverages.mean() < 0.95


def test_exact_predictions_narrow_the_margin_only_as_labels_accumulate():
    labels = np.resize([2.0, 3, 4], (300, 1))
    margins = [compute_margin(labels[:count], labels[:count]) for count in (0, 3, 9, 30, 300)]
    assert margins == sorted(margins, reverse=True)
    assert margins[1] > TRAIT.step and margins[-1] == 0


def test_missing_labels_do_not_change_the_margin():
    raw_scores, labels = np.full((28, 1), 3.0), np.array([[2.0], [3.5]] * 4 + [[np.nan]] * 20)
    assert compute_margin(raw_scores, labels) == compute_margin(raw_scores[:8], labels[:8])


@pytest.mark.parametrize("label_count", [10, 30])
def test_margins_from_few_labels_have_about_90_percent_coverage(label_count):
    standard_labels, noise = np.random.default_rng(0).normal(size=(2, 200, 200, 1))
    labels, raw_scores = 3 + 0.7 * standard_labels, 3 + 0.7 * (0.7 * standard_labels + np.sqrt(0.51) * noise)
    margins = np.array(list(map(compute_margin, raw_scores[:, :label_count], labels[:, :label_count], strict=True)))
    assert 0.87 <= np.mean(np.abs(raw_scores - labels)[:, label_count:] <= margins[:, None, None]) <= 0.96


def test_trained_model_covers_unseen_labels_and_rarely_flags_ordinary_essays(scorer):
    rows = tiny.generate_labeled_rows(200, seed=5)
    records = scorer([row["essay"] for row in rows])
    is_covered = []
    for trait in ("Ideas", "Grammar"):
        low, high = (np.array([record["scores"][trait][key] for record in records]) for key in ("low", "high"))
        labels = [row[trait] for row in rows]
        is_covered.append((low <= labels) & (labels <= high))
        assert (high - low).mean() < 2
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.06)  # two standard errors, for margins from 120 essays
    assert np.mean([bool(record["flags"]) for record in records]) <= 0.04
