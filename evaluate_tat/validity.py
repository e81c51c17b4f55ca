"""All statistics of one trait, and the outcomes of its acceptance rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .acceptance import RULES, combine_statuses
from .agreement import BivariateMoments, FloatArray
from .fairness import Grouping, compute_fairness_statistics
from .raters import compute_rater_statistics
from .resampling import Estimate, round_statistic
from .sample import TraitSample


def compute_trait_statistics(sample: TraitSample, groupings: Mapping[str, Grouping]) -> dict[str, Any]:
    """Compute one trait's agreement, length, rater and fairness statistics, and apply the acceptance rules.

    "length" has Pearson's r with the word count for the scores and for the labels, and the former minus the latter.
    A correlation is NaN if either of its variables is constant.

    Args:
        sample: The trait's scores and labels.
        groupings: The groups of the essays in `sample`, by column name.

    Returns:
        The trait's entry in a report, with NumPy values and with NaN for an undefined statistic. "confusion" has shape
        (levels, levels), with a row per label and a column per score.
    """
    bootstrap, moments = sample.bootstrap, sample.moments
    confusion = np.zeros((len(sample.levels), len(sample.levels)), dtype=int)
    np.add.at(confusion, (sample.get_level_indices(sample.labels), sample.get_level_indices(sample.scores)), 1)
    score_length_r, label_length_r = (
        bootstrap.compute_moments(values, sample.word_counts).r for values in (sample.scores, sample.labels)
    )
    raw_moments = bootstrap.compute_moments(sample.raw_scores, sample.labels)
    statistics = {
        "essays": len(sample.labels),
        "distinct": bootstrap.cluster_count,
        **bootstrap.compute_estimates(
            **_get_moment_statistics(moments),
            **bootstrap.compute_agreement_rates(sample.scores, sample.labels, sample.step),
        ),
        "unrounded": bootstrap.compute_estimates(**_get_moment_statistics(raw_moments)),
        "levels": sample.levels,
        "marks": _describe_distribution(moments.label_mean[0], moments.label_std[0], confusion.sum(1)),
        "scores": _describe_distribution(moments.score_mean[0], moments.score_std[0], confusion.sum(0)),
        "confusion": confusion,
        "length": bootstrap.compute_estimates(
            scores=score_length_r, marks=label_length_r, difference=score_length_r - label_length_r
        ),
        "raters": compute_rater_statistics(sample),
        "groups": {column: compute_fairness_statistics(sample, grouping) for column, grouping in groupings.items()},
    }
    outcomes = _check_rules(statistics)
    return {"status": combine_statuses(outcome["status"] for outcome in outcomes), "rules": outcomes, **statistics}


def _get_moment_statistics(moments: BivariateMoments) -> dict[str, FloatArray]:
    return {"qwk": moments.qwk, "r": moments.r, "r2": moments.r2, "rmse": moments.rmse, "smd": moments.smd}


def _describe_distribution(mean: float, std: float, level_counts: NDArray[np.intp]) -> dict[str, Any]:
    return {"mean": round_statistic(mean), "sd": round_statistic(std), "counts": level_counts}


def _check_rules(statistics: dict[str, Any]) -> list[dict[str, Any]]:
    """Check the rules that the data supports: degradation needs a second rater, and fairness needs a group column."""

    def check_rule(name: str, estimate: Estimate, cluster_count: int) -> dict[str, Any]:
        outcome = RULES[name].check_estimate(estimate, cluster_count, labels_vary=statistics["marks"]["sd"] > 0)
        return {"rule": name, "limit": RULES[name].limit_text, **estimate, **outcome}

    outcomes = [check_rule(name, statistics[name], statistics["distinct"]) for name in ("qwk", "r", "smd")]
    if raters := statistics["raters"]:
        outcomes += [
            check_rule(f"{name}_degradation", raters["degradation"][name], raters["distinct"]) for name in ("qwk", "r")
        ]
    return outcomes + [
        {"rule": "group_smd", "limit": RULES["group_smd"].limit_text, "column": column, "status": fairness["status"]}
        for column, fairness in statistics["groups"].items()
    ]
