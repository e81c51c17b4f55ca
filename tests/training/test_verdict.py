"""The verdict's findings and sentences, on simulated scores."""

from collections import Counter

import numpy as np
import pytest

from configuration_tat import Rubric, Trait
from data_tat.labels import LabeledEssays
from essay_tat.training.verdict import build_verdict

CAVEAT = "those scores reflect general writing quality until the marks show otherwise"


def simulate_verdict(label_count, correlation, seed=0, trait_name="Ideas", has_prior=True):
    """Return the verdict on scores that have the labels' variance and, before rounding, `correlation` with them."""
    quality, noise = np.random.default_rng(seed).normal(size=(2, label_count, 1))
    raw_scores = 5 + 2 * (correlation * quality + np.sqrt(1 - correlation**2) * noise)
    labels, scores = (values.round().clip(0, 10) for values in (5 + 2 * quality, raw_scores))
    ids = [str(index) for index in range(label_count)]
    essays = LabeledEssays(Rubric((Trait(trait_name, 0, 10),)), ids, ids, labels, labels, np.stack([labels, labels]))
    return build_verdict(essays, np.arange(label_count), scores, np.full_like(scores, 5), raw_scores, "", has_prior)


def count_findings(label_count, correlation):
    verdicts = (simulate_verdict(label_count, correlation, seed) for seed in range(40))
    return Counter(verdict["traits"]["Ideas"]["finding"] for verdict in verdicts)


@pytest.mark.parametrize(("label_count", "min_nothing_count"), [(10, 20), (30, 32), (100, 38)])
def test_unrelated_scores_mostly_give_nothing_and_rarely_a_claim(label_count, min_nothing_count):
    finding_counts = count_findings(label_count, correlation=0)
    assert finding_counts["nothing"] >= min_nothing_count
    assert finding_counts["nothing"] + finding_counts["untested"] >= 38


@pytest.mark.parametrize(("label_count", "max_nothing_count"), [(10, 2), (30, 0)])
def test_typical_model_is_rarely_rejected(label_count, max_nothing_count):
    assert count_findings(label_count, correlation=0.7)["nothing"] <= max_nothing_count


@pytest.mark.parametrize("label_count", [3, 9])
def test_perfect_agreement_on_under_ten_labels_is_untested(label_count):
    verdict = simulate_verdict(label_count, correlation=1)
    assert verdict["traits"]["Ideas"]["finding"] == "untested"
    assert "With 10 marks" in verdict["summary"] and "too few marks" in verdict["warning"]


@pytest.mark.parametrize(
    ("trait_name", "label_count", "has_prior", "has_caveat"),
    [
        ("Factual accuracy", 5, True, True),
        ("Factual accuracy", 200, True, False),
        ("Factual accuracy", 5, False, False),
        ("Spelling", 5, True, False),
    ],
)
def test_caveat_is_only_for_an_unproven_trait_that_the_prior_lacks(trait_name, label_count, has_prior, has_caveat):
    verdict = simulate_verdict(label_count, 0.95, trait_name=trait_name, has_prior=has_prior)
    assert (CAVEAT in verdict["summary"]) == (CAVEAT in (verdict["warning"] or "")) == has_caveat


def test_five_labels_on_a_reversed_scale_give_nothing():
    assert count_findings(5, -0.95)["nothing"] >= 36
