"""The significance tests, against SciPy, worked examples and simulations."""

import numpy as np
import pytest
from scipy import stats

from evaluate_tat.agreement import compute_qwk
from evaluate_tat.significance import (
    apply_holm_correction,
    create_stratified_bootstrap,
    run_paired_bootstrap_test,
    run_paired_t_test,
)


def test_t_test_matches_scipy_and_ignores_repeated_partitions():
    first_qwks, second_qwks = np.random.default_rng(0).normal(size=(2, 5))
    expected = stats.ttest_rel(first_qwks, second_qwks)
    for repeat_count in (1, 3):
        assert run_paired_t_test([first_qwks - second_qwks] * repeat_count) == pytest.approx(
            {"t": expected.statistic, "df": 4, "p": expected.pvalue}
        )


@pytest.mark.filterwarnings("error")
def test_t_test_p_is_one_for_zero_differences_and_nan_for_degenerate_inputs():
    assert run_paired_t_test([np.zeros(5)])["p"] == 1
    for differences in ([[0.1]], [[0.1], [0.2], [0.3]], [[0.1, 0.1, 0.1]], [[0.1, np.nan, 0.3]]):
        assert np.isnan(run_paired_t_test(np.array(differences))["p"])


def test_holm_correction_steps_down_and_skips_nan():
    np.testing.assert_allclose(
        apply_holm_correction([0.01, 0.04, np.nan, 0.03, 0.005]), [0.03, 0.06, np.nan, 0.06, 0.02]
    )
    assert apply_holm_correction([0.6, 0.9]).tolist() == [1, 1]


def test_stratified_bootstrap_preserves_stratum_sizes():
    strata = np.array([7, 2, 7, 7, 2, 5])
    weights = create_stratified_bootstrap(strata).weights
    assert [set(weights[strata == stratum].sum(0)) for stratum in (2, 5, 7)] == [{2}, {1}, {3}]
    assert (weights[:, 0] == 1).all() and weights[0].std() > 0


def simulate_equivalent_systems(rng, count):
    labels = rng.integers(0, 7, count).astype(float)
    return *np.round(labels + rng.normal(size=count) + rng.normal(0, 0.6, (2, count))), labels


def run_qwk_test(bootstrap, first_scores, second_scores, labels):
    return run_paired_bootstrap_test(
        bootstrap.compute_moments(first_scores, labels).qwk - bootstrap.compute_moments(second_scores, labels).qwk,
        bootstrap,
    )


def test_paired_interval_matches_scipy_bootstrap():
    data = simulate_equivalent_systems(np.random.default_rng(0), 300)
    outcome = run_qwk_test(create_stratified_bootstrap(np.zeros(300)), *data)
    expected = stats.bootstrap(
        data,
        lambda first_scores, second_scores, labels, axis: (
            compute_qwk(first_scores, labels) - compute_qwk(second_scores, labels)
        ),
        paired=True,
        method="percentile",
        random_state=0,
    )
    assert (outcome["low"], outcome["high"]) == pytest.approx(
        expected.confidence_interval, abs=0.3 * expected.standard_error
    )


def test_bootstrap_false_positive_rate_is_near_five_percent():
    rng, bootstrap = np.random.default_rng(0), create_stratified_bootstrap(np.zeros(150))
    p_values = np.array([run_qwk_test(bootstrap, *simulate_equivalent_systems(rng, 150))["p"] for _ in range(600)])
    assert 0.025 < (p_values < 0.05).mean() < 0.075


def test_bootstrap_test_is_undefined_for_small_sample():
    outcome = run_qwk_test(
        create_stratified_bootstrap(np.zeros(6)), *simulate_equivalent_systems(np.random.default_rng(0), 6)
    )
    assert np.isnan(list(outcome.values())).all()


def test_per_seed_partitions_do_not_inflate_false_positive_rate():
    rng, rejections, naive_rejections = np.random.default_rng(0), [], []
    for _ in range(300):
        first_scores, second_scores, labels = simulate_equivalent_systems(rng, 300)
        rows = np.array([rng.permutation(300).reshape(5, 60) for _ in range(5)])  # (seeds, folds, essays)
        differences = compute_qwk(first_scores[rows], labels[rows]) - compute_qwk(second_scores[rows], labels[rows])
        rejections.append(run_paired_t_test(differences)["p"] < 0.05)
        naive_rejections.append(run_paired_t_test([differences.mean(0)])["p"] < 0.05)
    assert np.mean(rejections) < 0.05 and np.mean(naive_rejections) > 0.2
