"""Within-prompt statistics, against scikit-learn and against simulations with known true values."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from evaluate_tat.agreement import compute_qwk
from evaluate_tat.folds import compute_fold_agreements
from evaluate_tat.prompts import encode_prompts
from evaluate_tat.resampling import ClusterBootstrap


def simulate_prompts(rng, prompt_count, prompt_size, qwk):
    """Return scores, labels and prompt ids. Prompts differ in mean and scale, and each has the population `qwk`."""
    prompt_ids = np.arange(prompt_count).repeat(prompt_size)
    labels = rng.normal(size=len(prompt_ids))
    scores = qwk * labels + np.sqrt(1 - qwk**2) * rng.normal(size=len(labels))
    offsets, units = 10 * prompt_ids, 1 + prompt_ids % 2
    return offsets + units * scores, offsets + units * labels, prompt_ids


def compute_within_prompt_qwk(scores, labels, prompt_ids):
    return compute_fold_agreements(scores, labels, [len(labels)], prompt_ids)[0]["qwk"]


def test_qwk_is_the_size_weighted_mean_over_prompts_in_which_it_is_defined():
    rng = np.random.default_rng(0)
    prompts = ["a"] * 20 + ["b"] * 60 + ["constant"] * 10 + ["single"] + [""] * 15
    labels = np.r_[rng.integers(0, 4, 20), rng.integers(30, 60, 60), [2] * 10, 0, rng.integers(0, 60, 15)]
    scores = labels + np.r_[rng.integers(0, 3, 20), rng.integers(-5, 6, 60), [0] * 10, 50, [0] * 15]
    prompt_qwks = [
        cohen_kappa_score(labels[rows], scores[rows], weights="quadratic", labels=range(70))
        for rows in (slice(20), slice(20, 80))
    ]
    actual = compute_within_prompt_qwk(1.0 * scores, 1.0 * labels, encode_prompts(prompts))
    assert actual == pytest.approx(np.average(prompt_qwks, weights=[20, 60]))


@pytest.mark.parametrize("prompts", [None, ["a", "a"], ["a", ""]])
def test_fewer_than_two_prompts_have_no_ids(prompts):
    assert encode_prompts(prompts) is None


def test_qwk_is_undefined_if_no_essays_share_a_prompt():
    assert np.isnan(compute_within_prompt_qwk(np.arange(5.0), np.arange(5.0), np.arange(5)))


@pytest.mark.parametrize("qwk", [0, 0.6, 1])
@pytest.mark.parametrize("prompt_size", [2, 6])
def test_qwk_of_small_prompts_is_unbiased(qwk, prompt_size):
    scores, labels, prompt_ids = simulate_prompts(np.random.default_rng(0), 6000 // prompt_size, prompt_size, qwk)
    assert compute_qwk(scores, labels) > 0.99
    assert compute_within_prompt_qwk(scores, labels, prompt_ids) == pytest.approx(qwk, abs=0.04)


@pytest.mark.parametrize(("prompt_count", "prompt_size", "qwk"), [(2, 60, 0), (2, 60, 0.6), (20, 6, 0), (20, 6, 0.6)])
def test_interval_covers_the_population_qwk(prompt_count, prompt_size, qwk):
    rng, covered_count = np.random.default_rng(0), 0
    bootstrap = ClusterBootstrap.from_clusters(np.arange(120), np.arange(prompt_count).repeat(prompt_size))
    for _ in range(100):
        scores, labels, _ = simulate_prompts(rng, prompt_count, prompt_size, qwk)
        estimate = bootstrap.compute_estimate(bootstrap.compute_moments(scores, labels).qwk)
        covered_count += estimate["low"] <= qwk <= estimate["high"]
    assert covered_count >= 88


def test_fold_values_average_to_the_overall_qwk_and_vary_like_independent_folds():
    rng, order = np.random.default_rng(0), np.arange(400).reshape(80, 5).T.ravel()
    overall_qwks, variances = [], []
    for _ in range(200):
        scores, labels, prompt_ids = (values[order] for values in simulate_prompts(rng, 4, 100, 0.6))
        fold_qwks = [fold["qwk"] for fold in compute_fold_agreements(scores, labels, [80] * 5, prompt_ids)]
        overall_qwks.append(compute_within_prompt_qwk(scores, labels, prompt_ids))
        variances.append(np.var(fold_qwks, ddof=1) / 5)
        assert np.mean(fold_qwks) == pytest.approx(overall_qwks[-1])
    assert np.mean(variances) == pytest.approx(np.var(overall_qwks), rel=0.25)
