"""Cross-validate on the ELLIPSE corpus, then write the validity report of those predictions, by group."""

import argparse
import csv
from pathlib import Path

import numpy as np

import essay_tat
from benchmarks.tables import TableRows, print_table
from essay_tat.builtin.general_corpora import ELLIPSE_TRAITS
from essay_tat.evaluating import Report, assess, save_report
from essay_tat.training.result_files import format_summary_rows
from evaluate_tat.agreement import FloatArray

ELLIPSE_SCALE = "1-5:0.5"
GROUP_COLUMNS = ("gender", "race_ethnicity")
STATUSES = ("pass", "fail", "inconclusive")


def _read_predictions(path: Path, essay_ids: list[str]) -> tuple[FloatArray, FloatArray]:
    """Return the rounded and the raw scores in a predictions.csv, each of shape (essays, traits)."""
    with path.open(encoding="utf-8") as file:
        predictions = {(row["id"], row["trait"]): row for row in csv.DictReader(file)}

    def read_column(column: str) -> FloatArray:
        return np.array(
            [[float(predictions[essay_id, trait][column]) for trait in ELLIPSE_TRAITS] for essay_id in essay_ids]
        )

    return read_column("score"), read_column("raw")


def _format_estimate(estimate: dict[str, float], format_spec: str) -> str:
    if estimate["low"] is None:
        return "too few essays"
    return f"{estimate['value']:{format_spec}} ({estimate['low']:{format_spec}} to {estimate['high']:{format_spec}})"


def _build_group_table(report: Report) -> TableRows:
    rows = [
        ["group", "essays", "QWK, Overall (95% CI)", "SMD, Overall (95% CI)", f"traits: {' / '.join(STATUSES)}"],
    ]
    for column in GROUP_COLUMNS:
        groups_by_trait = (trait["groups"][column]["groups"] for trait in report["traits"].values())
        for trait_results in zip(*groups_by_trait, strict=True):  # one group's result for each trait
            statuses, overall = [result["status"] for result in trait_results], trait_results[0]
            status_counts = " / ".join(str(statuses.count(status)) for status in STATUSES)
            estimates = _format_estimate(overall["qwk"], ".2f"), _format_estimate(overall["smd"], "+.2f")
            rows.append([overall["label"], str(overall["essays"]), *estimates, status_counts])
    return rows


def main() -> None:
    """Run the benchmark with the arguments in `sys.argv`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="ELLIPSE's CSV file")
    parser.add_argument("--output", type=Path, required=True, help="the directory for the predictions and the report")
    parser.add_argument("--cache", help="a directory in which to cache the encoder's hidden states")
    arguments = parser.parse_args()

    essays = essay_tat.load_marks(arguments.data, traits=ELLIPSE_TRAITS, scale=ELLIPSE_SCALE)
    settings = essay_tat.Settings(cache=arguments.cache, overwrite=True)
    crossval_directory = arguments.output / "crossval"
    print_table(format_summary_rows(essay_tat.crossval(essays, crossval_directory, settings)))

    # The groups are loaded only for the report, because cross-validation would keep each group within one fold.
    essays = essay_tat.load_marks(arguments.data, traits=ELLIPSE_TRAITS, scale=ELLIPSE_SCALE, groups=GROUP_COLUMNS)
    scores, raw_scores = _read_predictions(crossval_directory / "predictions.csv", essays.ids)
    report = assess(essays, scores, raw_scores, model="five-fold cross-validation", data="ELLIPSE")
    save_report(report, arguments.output / "report.html")
    print_table(_build_group_table(report))
    print(*report["summary"], sep="\n")


if __name__ == "__main__":
    main()
