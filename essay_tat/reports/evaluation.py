"""Render the validity and fairness report as HTML. Every number on the page comes from the report's JSON."""

import math
from typing import Any

import numpy as np

from essay_tat.reports.rendering import render_template
from evaluate_tat.acceptance import FAIL, MIN_ESSAYS_FOR_VERDICT, RULES
from evaluate_tat.resampling import MIN_CLUSTERS_FOR_INTERVAL, RESAMPLE_COUNT

MAX_BIN_COUNT = 13
MAX_SHOWN_GROUPS = 10  # applies separately to the largest groups and to the failing groups among the others
MAX_PLOTTED_SMD = 0.5

type Statistics = dict[str, Any]


def render_evaluation(report: Statistics) -> str:
    """Render `report`, the content of a JSON report, as a self-contained HTML page."""
    return render_template(
        "evaluation.html",
        report=report,
        rules=RULES,
        max_plotted_smd=MAX_PLOTTED_SMD,
        min_essays_for_verdict=MIN_ESSAYS_FOR_VERDICT,
        min_essays_for_interval=MIN_CLUSTERS_FOR_INTERVAL,
        resample_count=RESAMPLE_COUNT,
        format_number=format_number,
        format_interval=format_interval,
        build_rule_columns=_build_rule_columns,
        bin_confusion_matrix=_bin_confusion_matrix,
        select_shown_groups=_select_shown_groups,
        compute_plot_position=_compute_plot_position,
    )


def format_number(value: float | None, percent: bool = False) -> str:
    """Format a statistic for display.

    Args:
        value: The statistic, or None if it is undefined.
        percent: Whether to show `value`, a fraction, as a percentage.

    Returns:
        Text such as "0.812", "81.2%" or "undefined". Zero never has a minus sign.
    """
    if value is None:
        return "undefined"
    return f"{100 * value:z.1f}%" if percent else f"{value:z.3f}"


def format_interval(estimate: Statistics, percent: bool = False) -> str:
    """Format a confidence interval for display.

    Args:
        estimate: The bounds "low" and "high", which are None if the interval is undefined.
        percent: Whether to show the bounds as percentages.

    Returns:
        Text such as "0.790 to 0.830" or "undefined".
    """
    if estimate["low"] is None:
        return "undefined"
    return f"{format_number(estimate['low'], percent)} to {format_number(estimate['high'], percent)}"


def _build_rule_columns(report: Statistics) -> list[tuple[str, str, list[Statistics | None]]]:
    """Return each rule's title, limit and per-trait outcomes. An outcome is None if the rule was not checked."""
    trait_outcomes = [
        {(outcome["rule"], outcome.get("column")): outcome for outcome in trait["rules"]}
        for trait in report["traits"].values()
    ]
    group_columns = list(next(iter(report["traits"].values()))["groups"]) or [None]
    return [
        (
            rule.title if column is None else f"Groups by {column}",
            rule.limit_text,
            [outcomes.get((name, column)) for outcomes in trait_outcomes],
        )
        for name, rule in RULES.items()
        for column in (group_columns if name == "group_smd" else [None])
    ]


def _bin_confusion_matrix(trait: Statistics) -> Statistics:
    """Return the confusion matrix and its marginals, with adjacent levels merged into at most `MAX_BIN_COUNT` bins."""
    levels = trait["levels"]
    bin_width = math.ceil(len(levels) / MAX_BIN_COUNT)
    bin_starts = range(0, len(levels), bin_width)
    bin_bounds = [(levels[start], levels[start : start + bin_width][-1]) for start in bin_starts]
    confusion = np.add.reduceat(np.add.reduceat(np.array(trait["confusion"]), bin_starts, 0), bin_starts, 1)
    label_counts, score_counts = confusion.sum(1), confusion.sum(0)
    return {
        "width": bin_width,
        "names": [f"{low:g}" if low == high else f"{low:g}–{high:g}" for low, high in bin_bounds],
        "confusion": confusion.tolist(),
        "max_cell_count": int(confusion.max()),
        "label_counts": label_counts.tolist(),
        "score_counts": score_counts.tolist(),
        "max_marginal_count": int(max(label_counts.max(), score_counts.max())),
    }


def _select_shown_groups(fairness: Statistics) -> list[Statistics]:
    """Return the largest groups, then the failing groups among the others by descending absolute SMD."""
    largest_groups, other_groups = fairness["groups"][:MAX_SHOWN_GROUPS], fairness["groups"][MAX_SHOWN_GROUPS:]
    failing_groups = [group for group in other_groups if group["status"] == FAIL]
    failing_groups.sort(key=lambda group: -abs(group["smd"]["value"]))
    return largest_groups + failing_groups[:MAX_SHOWN_GROUPS]


def _compute_plot_position(smd: float) -> float:
    """Return the x coordinate of `smd` as a percentage of the plot's width, clipped to [0, 100]."""
    return round(50 + 50 * min(max(smd / MAX_PLOTTED_SMD, -1), 1), 1)
