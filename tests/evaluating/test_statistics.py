"""Each statistic of a report, against an independent implementation or a simulation's known parameters."""

import json

import numpy as np
import pytest
from evaluating.simulated import build_report, compute_statistics, get_rule_statuses, round_to_scale, simulate_ratings
from scipy import stats
from sklearn import metrics

from configuration_tat import Trait

HALF_POINT_TRAIT = Trait("Ideas", 1, 5, 0.5)


def test_agreement_matches_scikit_learn_and_scipy():
    true_scores, (rater_labels, _), raw = simulate_ratings(300, model_std=15)
    raw, labels = raw / 40 + 0.7, round_to_scale(rater_labels / 40 + 0.5, HALF_POINT_TRAIT)
    word_counts = np.rint(true_scores).astype(int)
    labels[:20] = np.nan
    statistics = compute_statistics(
        raw, labels, texts=[f"e{row} " * count for row, count in enumerate(word_counts)], trait=HALF_POINT_TRAIT
    )
    raw, labels, word_counts = raw[20:], labels[20:], word_counts[20:]
    scores = round_to_scale(raw, HALF_POINT_TRAIT)
    label_categories, score_categories = (2 * labels).astype(int), (2 * scores).astype(int)
    categories = np.arange(2, 11)
    expected = {
        "qwk": metrics.cohen_kappa_score(label_categories, score_categories, weights="quadratic", labels=categories),
        "exact": metrics.accuracy_score(label_categories, score_categories),
        "adjacent": np.mean(abs(label_categories - score_categories) <= 1),
        "r": stats.pearsonr(scores, labels).statistic,
        "r2": metrics.r2_score(labels, scores),
        "rmse": metrics.root_mean_squared_error(labels, scores),
        "smd": (scores.mean() - labels.mean()) / labels.std(ddof=1),
    }
    for name, value in expected.items():
        assert statistics[name]["value"] == pytest.approx(value)
        assert statistics[name]["low"] < value < statistics[name]["high"]
    assert statistics["essays"] == 280
    assert statistics["unrounded"]["r2"]["value"] == pytest.approx(metrics.r2_score(labels, raw))
    assert (
        statistics["confusion"]
        == metrics.confusion_matrix(label_categories, score_categories, labels=categories).tolist()
    )
    for key, values in (("marks", labels), ("scores", scores)):
        assert statistics[key]["counts"] == [(values == level).sum() for level in statistics["levels"]]
        assert [statistics[key]["mean"], statistics[key]["sd"]] == pytest.approx([values.mean(), values.std(ddof=1)])
        assert statistics["length"][key]["value"] == pytest.approx(stats.pearsonr(values, word_counts).statistic)
    assert statistics["raters"] is None and list(get_rule_statuses(statistics)) == ["qwk", "r", "smd"]


@pytest.mark.parametrize("double_rated_fraction", [1, 0.3])
@pytest.mark.parametrize("resolved", [False, True])
def test_true_score_statistics_recover_simulated_parameters(double_rated_fraction, resolved):
    true_scores, raters, raw = simulate_ratings(6000, model_std=8)
    raters[1, int(6000 * double_rated_fraction) :] = np.nan
    labels = round_to_scale(np.nanmean(raters, axis=0)) if resolved else raters[0]
    statistics = compute_statistics(raw, labels, raters)["raters"]
    assert statistics["double_marked"] == 6000 * double_rated_fraction
    assert statistics["raters_per_mark"] == pytest.approx(1 + double_rated_fraction * resolved)
    assert statistics["error_variance"]["value"] == pytest.approx(100, rel=0.07)
    assert statistics["true_variance"]["value"] == pytest.approx(true_scores.var(), rel=0.04)
    assert statistics["prmse"]["value"] == pytest.approx(metrics.r2_score(true_scores, raw), abs=0.02)
    assert statistics["ceiling"]["value"] == pytest.approx(stats.pearsonr(true_scores, labels).statistic, abs=0.008)


def test_true_score_statistics_match_one_way_anova():
    _, raters, raw = simulate_ratings(40)
    raters[1, 15:30], raters[0, 30:] = np.nan, np.nan
    essay_ratings = [column[~np.isnan(column)] for column in raters.T]
    rater_counts = np.array([len(ratings) for ratings in essay_ratings])
    error_variance = (
        sum(((ratings - ratings.mean()) ** 2).sum() for ratings in essay_ratings) / (rater_counts - 1).sum()
    )
    effective_rater_count = (rater_counts.sum() - (rater_counts**2).sum() / rater_counts.sum()) / 39
    true_variance = error_variance * (stats.f_oneway(*essay_ratings).statistic - 1) / effective_rater_count
    squared_errors = np.concatenate(
        [(ratings - score) ** 2 for ratings, score in zip(essay_ratings, round_to_scale(raw), strict=True)]
    )
    statistics = compute_statistics(raw, [ratings[0] for ratings in essay_ratings], raters)["raters"]
    values = [statistics[name]["value"] for name in ("error_variance", "true_variance", "prmse")]
    assert values == pytest.approx(
        [error_variance, true_variance, 1 - (squared_errors.mean() - error_variance) / true_variance]
    )


@pytest.mark.parametrize(("model_std", "status"), [(10, "pass"), (20, "fail")])
def test_degradation_compares_model_with_single_raters(model_std, status):
    _, raters, raw = simulate_ratings(3000, model_std=model_std)
    statistics = compute_statistics(raw, round_to_scale(raters.mean(0)), raters)
    assert statistics["raters"]["between_raters"]["r"]["value"] == pytest.approx(stats.pearsonr(*raters).statistic)
    expected = 400 / 500 - 400 / np.sqrt(500 * (400 + model_std**2))
    assert statistics["raters"]["degradation"]["r"]["value"] == pytest.approx(expected, abs=0.015)
    assert get_rule_statuses(statistics)["qwk_degradation"] == get_rule_statuses(statistics)["r_degradation"] == status


def test_summed_labels_are_compared_on_single_rater_scale():
    _, raters, raw = simulate_ratings(500)
    first_labels, second_labels, scores = round_to_scale(np.array([*raters, raw]) / 30 - 1.8, Trait("one", 0, 3))
    statistics = compute_statistics(
        2 * (raw / 30 - 1.8),
        first_labels + second_labels,
        [2 * first_labels, 2 * second_labels],
        trait=Trait("Ideas", 0, 6),
    )["raters"]

    def compute_reference_qwk(a, b):
        return metrics.cohen_kappa_score(a, b, weights="quadratic", labels=range(4))

    assert (statistics["step"], statistics["raters_per_mark"]) == (2, 2)
    assert statistics["between_raters"]["qwk"]["value"] == pytest.approx(
        compute_reference_qwk(first_labels, second_labels)
    )
    assert statistics["between_raters"]["adjacent"]["value"] == pytest.approx(
        np.mean(abs(first_labels - second_labels) <= 1)
    )
    assert statistics["model_with_one_rater"]["qwk"]["value"] == pytest.approx(
        (compute_reference_qwk(scores, first_labels) + compute_reference_qwk(scores, second_labels)) / 2
    )
    r = stats.pearsonr(first_labels, second_labels).statistic
    assert statistics["ceiling"]["value"] == pytest.approx(np.sqrt(2 * r / (1 + r)), abs=0.003)


def test_correlation_above_noise_ceiling_adds_warning():
    _, raters, raw = simulate_ratings(300)
    assert "noise ceiling" in build_report(raters[0], raters[0], raters)["warnings"][0]
    assert not build_report(raw, raters[0], raters)["warnings"]


def test_prmse_and_ceiling_are_undefined_for_anticorrelated_raters():
    labels = np.arange(50, 150)
    statistics = compute_statistics(labels, labels, [labels, labels[::-1]])["raters"]
    assert statistics["prmse"]["value"] is None and statistics["ceiling"]["value"] is None


def test_biased_group_fails_and_its_statistics_match_definitions():
    _, (labels, _), raw = simulate_ratings(2400, rater_std=5)
    group_names = np.array(["a"] * 2000 + ["b"] * 395 + ["c"] * 5)
    scores = round_to_scale(raw - 6 * (group_names == "b") + 40 * (group_names == "c"))
    report = build_report(scores, labels, groups={"class": group_names})
    statistics = report["traits"]["Ideas"]["groups"]["class"]
    assert [(g["label"], g["essays"], g["status"]) for g in statistics["groups"]] == [
        ("a", 2000, "pass"),
        ("b", 395, "fail"),
        ("c", 5, "inconclusive"),
    ]
    z_differences = stats.zscore(scores, ddof=1) - stats.zscore(labels, ddof=1)
    for group in statistics["groups"]:
        row_mask = group_names == group["label"]
        assert group["smd"]["value"] == pytest.approx((scores - labels)[row_mask].mean() / labels.std(ddof=1))
        assert group["dsm"]["value"] == pytest.approx(z_differences[row_mask].mean())
        assert group["r"]["value"] == pytest.approx(stats.pearsonr(scores[row_mask], labels[row_mask]).statistic)
    assert statistics["groups"][2]["smd"]["low"] is None
    assert report["status"] == "fail" and "By class, scores run too low for “b” (Ideas)." in report["summary"]

    def compute_adjusted_r2(values, *factors):
        design = np.hstack([factor[:, None] == np.unique(factor) for factor in factors]).astype(float)
        coefficients, _, rank, _ = np.linalg.lstsq(design, values)
        return 1 - (1 - metrics.r2_score(values, design @ coefficients)) * (len(values) - 1) / (len(values) - rank)

    errors = scores - labels
    assert statistics["variance_explained"] == pytest.approx(
        {
            "accuracy": compute_adjusted_r2(errors**2, group_names),
            "difference": compute_adjusted_r2(errors, group_names),
            "conditional": compute_adjusted_r2(errors, group_names, labels) - compute_adjusted_r2(errors, labels),
        }
    )


def test_group_names_are_normalized_and_long_text_is_redacted():
    long_text = "my summer by the lake " * 4
    cells = ["Year 7", "year  7", "Year 7", " YEAR\xa07", "", " ", "", long_text, long_text.upper(), "x" * 81]
    groups = compute_statistics(range(10), range(10), groups={"year": cells})["groups"]["year"]["groups"]
    expected = [("Year 7", 4), ("(empty)", 3), ("(long text 1)", 2), ("(long text 2)", 1)]
    assert [(group["label"], group["essays"]) for group in groups] == expected


def test_many_unbiased_groups_do_not_fail_and_all_are_counted():
    _, (labels, _), raw = simulate_ratings(9400, model_std=15)
    group_names = [f"school {row % 300}" for row in range(9000)] + [f"pupil {row}" for row in range(400)]
    statistics = compute_statistics(raw, labels, groups={"school": group_names})["groups"]["school"]
    assert statistics["counts"] == {"pass": 0, "fail": 0, "inconclusive": 700}
    assert len(statistics["groups"]) == 500 and statistics["unlisted"] == {"groups": 200, "essays": 200}


@pytest.mark.parametrize("count", [1, 2, 12, 29])
@pytest.mark.parametrize("shift", [0, 60])
@pytest.mark.filterwarnings("error")
def test_small_sample_is_inconclusive_regardless_of_duplicates(count, shift):
    _, raters, _ = simulate_ratings(count)
    for copy_count in (1, 20):
        rater_labels, texts = np.tile(raters, copy_count), [f"e{row}" for row in range(count)] * copy_count
        report = build_report(
            rater_labels[0] + shift, rater_labels[0], rater_labels, {"all": ["one"] * len(texts)}, texts
        )
        assert set(get_rule_statuses(report["traits"]["Ideas"]).values()) == {report["status"]} == {"inconclusive"}
        json.dumps(report, allow_nan=False)


def test_degradation_is_inconclusive_with_few_double_rated_essays():
    _, raters, raw = simulate_ratings(400)
    raters[1, 20:] = np.nan
    statuses = get_rule_statuses(compute_statistics(raw, raters[0], raters))
    assert (statuses["qwk"], statuses["qwk_degradation"]) == ("pass", "inconclusive")


@pytest.mark.filterwarnings("error")
def test_constant_scores_fail_and_constant_labels_are_inconclusive():
    trait, varying_values = Trait("Ideas", 0, 1, 0.1), np.arange(100) % 7 / 10
    constant_scores, constant_labels, both_constant = (
        compute_statistics(scores, labels, trait=trait)
        for scores, labels in (([0.3] * 100, varying_values), (varying_values, [0.3] * 100), ([0.3] * 100, [0.3] * 100))
    )
    assert (constant_scores["qwk"]["value"], constant_scores["r"]["value"], constant_scores["status"]) == (
        0,
        None,
        "fail",
    )
    assert (constant_labels["r2"]["value"], constant_labels["smd"]["value"], constant_labels["status"]) == (
        None,
        None,
        "inconclusive",
    )
    assert (both_constant["qwk"]["value"], both_constant["exact"]["value"], both_constant["status"]) == (
        None,
        1,
        "inconclusive",
    )


def test_unscored_and_unlabeled_essays_are_counted():
    report = build_report([1, 2, np.nan, 4, 5], [1, 2, 3, np.nan, 5], unlabeled_count=2, seen_in_training=4)
    assert report["essays"] == {"rows": 11, "unmarked": 3, "seen_in_training": 4, "not_scored": 1, "evaluated": 3}


def test_assess_raises_on_label_off_scale():
    with pytest.raises(ValueError, match=r"the mark 2\.5 is not on the scale 0 to 200"):
        build_report([1, 2], [1, 2.5])
