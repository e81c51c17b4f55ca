"""Reproduce the RoBERTa-TAT paper's tables 1 and 2 and figures 2 to 4 from the raters' labels for ASAP's prompt 7."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.tables import TableRows, print_table
from configuration_tat import Trait
from datasets_asap.corpus import read_labeled_essays
from evaluate_tat.agreement import FloatArray, compute_agreement

RATER_COLORS = ("#0072b2", "#e69f00")
BAR_WIDTH = 0.4


def _build_agreement_table(trait_names: list[str], rater_labels: FloatArray) -> TableRows:
    """Build table 1 from labels of shape (2, traits, essays)."""
    rows = [["trait", "QWK", "exact agreement", "adjacent agreement"]]
    for name, first_labels, second_labels in zip(trait_names, *rater_labels, strict=True):
        agreement = compute_agreement(first_labels, second_labels)
        rows.append([name, *(f"{agreement[key]:.3f}" for key in ("qwk", "exact", "adjacent"))])
    return rows


def _build_descriptive_table(trait_names: list[str], rater_labels: FloatArray) -> TableRows:
    """Build table 2, which describes the two raters' mean, and add the SD of the individual labels."""
    rows = [["trait", "mean", "SD", "min", "max", "SD of single marks"]]
    for name, labels in zip(trait_names, rater_labels.swapaxes(0, 1), strict=True):
        mean_labels = labels.mean(0)
        moments = f"{mean_labels.mean():.2f}", f"{mean_labels.std(ddof=1):.2f}"
        rows.append([name, *moments, f"{mean_labels.min():g}", f"{mean_labels.max():g}", f"{labels.std(ddof=1):.2f}"])
    return rows


def _build_correlation_table(trait_names: list[str], correlations: FloatArray) -> TableRows:
    rows = [["Pearson's r", *trait_names]]
    for name, trait_correlations in zip(trait_names, correlations, strict=True):
        rows.append([name, *(f"{correlation:.2f}" for correlation in trait_correlations)])
    return rows


def _draw_histogram(axes: Axes, trait: Trait, rater_labels: FloatArray) -> None:
    """Draw each rater's label counts for one trait, from labels of shape (2, essays)."""
    levels = np.arange(trait.min / 2, trait.max / 2 + 1)
    for rater_index, labels in enumerate(rater_labels):
        counts = (labels == levels[:, None]).sum(1)
        positions = levels + BAR_WIDTH * rater_index - BAR_WIDTH / 2
        axes.bar(positions, counts, BAR_WIDTH, color=RATER_COLORS[rater_index], label=f"rater {rater_index + 1}")
    axes.set(xticks=levels, xlabel=trait.name)
    axes.spines[["top", "right"]].set_visible(False)


def _plot_label_distributions(traits: tuple[Trait, ...], rater_labels: FloatArray) -> Figure:
    figure = Figure(figsize=(7, 2.6), layout="constrained")
    subplots = figure.subplots(ncols=len(traits), sharey=True, squeeze=False)[0]
    for axes, trait, labels in zip(subplots, traits, rater_labels.swapaxes(0, 1), strict=True):
        _draw_histogram(axes, trait, labels)
    subplots[0].set_ylabel("essays")
    figure.legend(*subplots[0].get_legend_handles_labels(), ncols=2, frameon=False, loc="outside upper center")
    return figure


def _plot_correlations(trait_names: list[str], correlations: FloatArray) -> Figure:
    figure = Figure(figsize=(5.2, 3.8), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(correlations, cmap="Blues", vmin=0, vmax=1), label="Pearson's r")
    for (row, column), correlation in np.ndenumerate(correlations):
        text_color = "white" if correlation > 0.65 else "black"
        axes.text(column, row, f"{correlation:.2f}", ha="center", va="center", color=text_color)
    axes.set_xticks(range(len(trait_names)), trait_names, rotation=30, ha="right")
    axes.set_yticks(range(len(trait_names)), trait_names)
    return figure


def main() -> None:
    """Print the tables and save the figures, with the arguments in `sys.argv`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="ASAP's training_set_rel3.tsv")
    parser.add_argument("--images", type=Path, default=Path("docs/images"), help="the directory for the three figures")
    arguments = parser.parse_args()

    essays = read_labeled_essays(arguments.data, prompt=7)
    trait_names, traits = essays.rubric.names, essays.rubric.traits
    # (2, traits, essays). `raters` is doubled to match the resolved labels, and the paper uses one rater's scale.
    rater_labels = essays.raters.swapaxes(1, 2) / 2
    correlations = np.atleast_2d(np.corrcoef(rater_labels.mean(0)))
    print(f"{len(essays.ids):,} essays\n")
    print_table(_build_agreement_table(trait_names, rater_labels))
    print_table(_build_descriptive_table(trait_names, rater_labels))
    print_table(_build_correlation_table(trait_names, correlations))

    figures = {
        "holistic": _plot_label_distributions(traits[:1], rater_labels[:, :1]),
        "traits": _plot_label_distributions(traits[1:], rater_labels[:, 1:]),
        "correlations": _plot_correlations(trait_names, correlations),
    }
    arguments.images.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(arguments.images / f"asap7-{name}.png", dpi=100)


if __name__ == "__main__":
    main()
