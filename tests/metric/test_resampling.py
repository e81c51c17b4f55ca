"""The bootstrap, and the acceptance rules that use its intervals."""

import math

import numpy as np
import pytest
from scipy import stats

from evaluate_tat.acceptance import RULES, combine_statuses
from evaluate_tat.agreement import BivariateMoments, compute_qwk
from evaluate_tat.resampling import ClusterBootstrap


def generate_correlated_sample(rng, count):
    """Return scores and labels whose population QWK is 0.8."""
    labels = rng.normal(size=count)
    return 0.8 * labels + 0.6 * rng.normal(size=count), labels


def test_replicates_match_statistics_of_explicit_resamples():
    scores, labels = (1e4 + column for column in generate_correlated_sample(np.random.default_rng(0), 700))
    bootstrap = ClusterBootstrap.from_clusters(np.arange(700) // 2)
    moments = bootstrap.compute_moments(scores, labels)
    for resample_index in (0, 1, 1000):
        rows = np.arange(700).repeat(bootstrap.weights[bootstrap.cluster_ids, resample_index])
        assert len(rows) == 700
        for name in ("qwk", "r", "r2", "rmse", "smd"):
            assert getattr(moments, name)[resample_index] == pytest.approx(
                getattr(BivariateMoments.from_arrays(scores[rows], labels[rows]), name)
            )


def test_interval_matches_scipy_bootstrap():
    scores, labels = generate_correlated_sample(np.random.default_rng(1), 300)
    expected = stats.bootstrap(
        (scores, labels), compute_qwk, paired=True, method="percentile", n_resamples=3000, random_state=0
    )
    bootstrap = ClusterBootstrap.from_clusters(np.arange(300))
    estimate = bootstrap.compute_estimate(bootstrap.compute_moments(scores, labels).qwk)
    assert [estimate["low"], estimate["high"]] == pytest.approx(list(expected.confidence_interval), abs=0.006)


@pytest.mark.parametrize("count", [30, 200])
def test_interval_coverage_is_near_nominal(count):
    rng, bootstrap = np.random.default_rng(2), ClusterBootstrap.from_clusters(np.arange(count))
    trial_moments = [bootstrap.compute_moments(*generate_correlated_sample(rng, count)) for _ in range(400)]
    for name, true_value in (("qwk", 0.8), ("smd", 0)):
        estimates = [bootstrap.compute_estimate(getattr(moments, name)) for moments in trial_moments]
        assert 0.90 <= np.mean([estimate["low"] <= true_value <= estimate["high"] for estimate in estimates]) <= 0.98


def test_interval_is_undefined_when_variance_depends_on_one_essay():
    labels = np.array([0.1] * 59 + [0.3])
    bootstrap = ClusterBootstrap.from_clusters(np.arange(60))
    estimate = bootstrap.compute_estimate(bootstrap.compute_moments(labels, labels).r)
    assert estimate["value"] == 1 and math.isnan(estimate["low"])
    assert RULES["r"].check_estimate(estimate, 60)["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("rule", "low", "high", "essay_count", "status"),
    [
        ("qwk", 0.70, 0.80, 30, "pass"),
        ("qwk", 0.69, 0.80, 500, "inconclusive"),
        ("qwk", 0.50, 0.69, 30, "fail"),
        ("qwk", 0.99, 1.00, 29, "inconclusive"),
        ("qwk", -0.1, 0.10, 29, "inconclusive"),
        ("smd", -0.15, 0.15, 500, "pass"),
        ("smd", -0.30, -0.16, 500, "fail"),
        ("smd", 0.16, 0.30, 500, "fail"),
        ("smd", -0.30, 0.30, 500, "inconclusive"),
        ("group_smd", 0.11, 0.14, 500, "fail"),
        ("qwk_degradation", -0.40, -0.20, 500, "pass"),
        ("qwk_degradation", 0.11, 0.20, 500, "fail"),
    ],
)
def test_rule_status_depends_on_both_interval_bounds(rule, low, high, essay_count, status):
    assert (
        RULES[rule].check_estimate({"value": (low + high) / 2, "low": low, "high": high}, essay_count)["status"]
        == status
    )


def test_bonferroni_correction_raises_failure_threshold_with_group_count():
    small_bias, large_bias = {"value": 0.3, "low": 0.12, "high": 0.48}, {"value": -0.8, "low": -0.98, "high": -0.62}
    check_estimate = RULES["group_smd"].check_estimate
    assert [check_estimate(small_bias, 50, group_count=count)["status"] for count in (2, 300)] == [
        "fail",
        "inconclusive",
    ]
    assert check_estimate(large_bias, 50, group_count=300)["status"] == "fail"


def test_combined_status_passes_only_if_all_statuses_pass():
    cases = [["pass"], ["pass", "inconclusive"], ["inconclusive", "fail", "pass"], []]
    assert [combine_statuses(case) for case in cases] == ["pass", "inconclusive", "fail", "inconclusive"]
