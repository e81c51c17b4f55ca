"""The `evaluate` metric, loaded as users load it, against scikit-learn."""

import math

import evaluate
import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score, r2_score

import evaluate_tat


@pytest.fixture(scope="module")
def metric():
    return evaluate.load(evaluate_tat.PATH)


def compute_reference_qwk(scores, labels, low, high, step=1):
    level_indices = [np.rint((np.array(values) - low) / step).astype(int) for values in (scores, labels)]
    return cohen_kappa_score(*level_indices, weights="quadratic", labels=np.arange(round((high - low) / step) + 1))


def test_metric_loads_by_relative_directory_name(request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    assert evaluate.load("evaluate_tat").compute(predictions=[1, 2, 3], references=[1, 2, 3])["qwk"] == 1


@pytest.mark.parametrize(("low", "high", "step"), [(0, 3, 1), (10, 60, 1), (1, 5, 0.5), (-2, 2, 0.25), (0, 1, 0.1)])
def test_metric_matches_scikit_learn(metric, low, high, step):
    rng, step_count = np.random.default_rng(0), round((high - low) / step)
    label_indices = rng.integers(step_count + 1, size=200)
    score_indices = np.clip(label_indices + rng.integers(-2, 4, size=200), 0, step_count)
    scores, labels = low + step * score_indices, low + step * label_indices
    assert metric.compute(predictions=scores, references=labels, step=step) == pytest.approx(
        {
            "qwk": compute_reference_qwk(scores, labels, low, high, step),
            "exact": accuracy_score(label_indices, score_indices),
            "adjacent": np.mean(abs(label_indices - score_indices) <= 1),
            "r2": r2_score(labels, scores),
        }
    )


def test_qwk_weights_include_unobserved_levels(metric):
    scores, labels = [0, 1, 6, 6, 1, 0], [1, 0, 6, 1, 1, 0]
    qwk = metric.compute(predictions=scores, references=labels)["qwk"]
    assert qwk == pytest.approx(compute_reference_qwk(scores, labels, 0, 6))
    assert qwk != pytest.approx(cohen_kappa_score(scores, labels, weights="quadratic"), abs=0.01)


def test_half_points_after_integers_are_not_truncated(metric):
    result = metric.compute(predictions=[1, 2.5, 3.5, 4], references=[1, 2, 3, 4.5])
    assert result["exact"] == 0.25
    assert result["qwk"] == pytest.approx(compute_reference_qwk([1, 2.5, 3.5, 4], [1, 2, 3, 4.5], 1, 5, 0.5))


@pytest.mark.parametrize("constant", [3, 0.1])
def test_qwk_is_nan_for_equal_constants_and_zero_for_constant_scores(metric, constant):
    result = metric.compute(predictions=[constant] * 3, references=[constant] * 3)
    assert math.isnan(result["qwk"]) and math.isnan(result["r2"]) and result["exact"] == 1
    assert metric.compute(predictions=[constant] * 3, references=[1, 2, 4])["qwk"] == pytest.approx(0)


def test_multiple_traits_have_separate_steps_and_missing_labels(metric):
    result = metric.compute(
        predictions=[[1, 1.5], [2, 2], [4, 3], [3, 2.5]],
        references=[[1, None], [3, 2], [4, 2], [math.nan, 3]],
        step=[1, 0.5],
    )
    expected = [
        compute_reference_qwk([1, 2, 4], [1, 3, 4], 1, 4),
        compute_reference_qwk([2, 3, 2.5], [2, 2, 3], 1, 4, 0.5),
    ]
    assert result["qwk"] == pytest.approx(expected)
    assert result["mean_qwk"] == pytest.approx(np.mean(expected))
    assert result["adjacent"] == pytest.approx([1, 2 / 3])


def test_missing_labels_are_skipped(metric):
    result = metric.compute(predictions=[5, 1, 2, 4, 1, 2], references=[None, 1, 3, 4, math.nan, -100])
    assert result == metric.compute(predictions=[1, 2, 4], references=[1, 3, 4])
    assert math.isnan(metric.compute(predictions=[1, 2], references=[None, None])["qwk"])


def test_add_batch_accumulates_inputs(metric):
    metric.add_batch(predictions=[1, 2], references=[1, 3])
    metric.add_batch(predictions=[4.5], references=[4])
    assert metric.compute()["qwk"] == pytest.approx(compute_reference_qwk([1, 2, 4.5], [1, 3, 4], 1, 5, 0.5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [1, None], "references": [1, 2]}, "prediction is missing"),
        ({"predictions": [[1, 2]], "references": [[1, 2, 3]]}, "shape"),
        ({"predictions": [[1, 2]], "references": [[1, 2, 3]], "step": [1, 1]}, "shape"),
        ({"predictions": [[1, 2]], "references": [[1, 2]], "step": [1, 1, 1]}, "step"),
        ({"predictions": [1, 2], "references": [1, 2], "step": 0}, "step"),
        ({"predictions": [1, 2], "references": [1, math.inf]}, "infinite"),
    ],
)
def test_compute_raises_on_invalid_arguments(metric, arguments, message):
    with pytest.raises(ValueError, match=message):
        metric.compute(**arguments)
