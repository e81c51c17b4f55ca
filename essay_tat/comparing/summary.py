"""Format a comparison as tables of text, which the terminal and the HTML page share."""

from typing import Any, NamedTuple

from essay_tat.comparing.comparison import SIGNIFICANCE_TESTS, STATISTICS, Comparison
from essay_tat.formatting import format_count, format_within_prompts
from essay_tat.reports.evaluation import format_interval, format_number

SIGNIFICANCE_LEVEL = 0.05


class Section(NamedTuple):
    """One table of a comparison.

    Attributes:
        rows: The header row, then the data rows.
        title: The heading above the table.
        footnote: The text below the table.
    """

    rows: list[list[str]]
    title: str
    footnote: str


def group_results_by_trait(comparison: Comparison) -> list[tuple[str, list[dict[str, Any]]]]:
    """Regroup a comparison's results by trait.

    Args:
        comparison: The result of `compare_runs`.

    Returns:
        Each trait's name with one result per run, and then the same for "mean".
    """
    runs = comparison["runs"]
    trait_results = [(trait, [run["traits"][trait] for run in runs]) for trait in runs[0]["traits"]]
    return [*trait_results, ("mean", [run["mean"] for run in runs])]


def build_sections(comparison: Comparison) -> list[Section]:
    """Build the tables that present a comparison.

    Args:
        comparison: The result of `compare_runs`.

    Returns:
        The table of agreement statistics, then the table of significance tests.
    """
    agreement_rows = [["Trait", "Run", "QWK", "Exact", "Adjacent"]]
    test_rows = [["Trait", "Run", "Difference", "95% interval", "t-test p", "Bootstrap p"]]
    for trait, results in group_results_by_trait(comparison):
        for run_index, (run, result) in enumerate(zip(comparison["runs"], results, strict=True)):
            statistics = (format_number(result[name]) for name in STATISTICS)
            agreement_rows.append(["" if run_index else trait, run["name"], *statistics])
            if run_index:
                difference, interval = format_number(result["difference"]["qwk"]), format_interval(result["bootstrap"])
                p_values = (_format_p_value(result[test]["p_holm"]) for test in SIGNIFICANCE_TESTS)
                test_rows.append(["" if run_index > 1 else trait, run["name"], difference, interval, *p_values])
    fold_count = format_count(comparison["folds"], "fold")
    seed_counts = ", ".join(f"{run['name']} {len(run['seeds'])}" for run in comparison["runs"])
    method = "Each figure is computed within a fold, then averaged over seeds and folds."
    if comparison["prompts"] > 1:
        method = (
            f"QWK is {format_within_prompts(comparison['prompts'])}, from all of a seed's folds together. "
            "The other figures are computed within a fold. All are then averaged over seeds."
        )
    return [
        Section(
            agreement_rows,
            f"Agreement with the human marks: {comparison['essays']:,} test essays in {fold_count}",
            f"{method} Seeds: {seed_counts}.",
        ),
        Section(test_rows, f"QWK against {comparison['reference']}", " ".join(_build_test_notes(comparison))),
    ]


def _format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return "undefined"
    return ("<0.001" if p_value < 0.001 else f"{p_value:.3f}") + " *" * (p_value < SIGNIFICANCE_LEVEL)


def _build_test_notes(comparison: Comparison) -> list[str]:
    """Return the sentences that explain the table of significance tests and its undefined entries."""
    tested_results = [result for _, results in group_results_by_trait(comparison) for result in results[1:]]
    notes = [
        "A positive difference favours the run in that row. Each column of p-values has Holm's correction over its "
        f"rows, and * marks p below {SIGNIFICANCE_LEVEL}. The intervals are the bootstrap's, without correction."
    ]
    if comparison["folds"] == 1:
        notes.append("The t-test is undefined: it needs two folds or more, and seeds do not count as folds.")
    elif any(result["t_test"]["p"] is None for result in tested_results):
        notes.append("A t-test is undefined where a fold has no QWK, or where every fold has the same difference.")
    if any(result["bootstrap"]["p"] is None for result in tested_results):
        notes.append("A bootstrap is undefined where a fold has too few essays or too little variety in its marks.")
    if comparison["divisions"] > 1:
        notes.append(
            f"The seeds divide the essays in {comparison['divisions']} different ways. These reuse the same essays, so "
            "neither test counts them as more data. With a folds file, all seeds share their folds, as in the paper's "
            "test."
        )
    return notes
