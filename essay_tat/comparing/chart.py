"""Plot each run's QWK as a bar chart grouped by trait. This module needs matplotlib."""

import io
import textwrap
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from essay_tat.comparing.comparison import Comparison
from essay_tat.comparing.summary import group_results_by_trait
from essay_tat.formatting import format_trait_name
from essay_tat.reports.evaluation import format_number

# Gray for the reference run, then the colorblind-safe palette of Okabe and Ito.
COLORS = ("#8a939e", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
HATCHES = ("", "//", "..", "xx")
RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is literal text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "essay-tat",  # makes SVG element ids, and so the file, deterministic
}


def render_chart(comparison: Comparison, image_format: str) -> bytes:
    """Render the bar chart of a comparison.

    Args:
        comparison: The result of `compare_runs`.
        image_format: "png" or "svg".

    Returns:
        The content of the image file.
    """
    buffer = io.BytesIO()
    with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():
        if image_format == "svg":  # the viewer renders SVG text with its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _build_figure(comparison)
        metadata = {"Date": None, "Creator": "essay-tat"}  # by which `check_replaceable` recognizes the file
        figure.savefig(buffer, format=image_format, dpi=110, metadata=metadata, bbox_inches="tight")
    return buffer.getvalue()


def _build_figure(comparison: Comparison) -> Figure:
    traits, trait_results = zip(*group_results_by_trait(comparison), strict=True)
    run_names = [run["name"] for run in comparison["runs"]]
    run_count = len(run_names)
    figure = Figure(figsize=(max(6, len(traits) * max(1.4, 0.3 * run_count)), 3.6))
    axes = figure.subplots()
    bar_spacing, bars = 0.8 / run_count, []
    for run_index in range(run_count):
        qwks = [results[run_index]["qwk"] for results in trait_results]
        hatch_index, color_index = divmod(run_index, len(COLORS))
        centers = np.arange(len(traits)) + (run_index + 0.5) * bar_spacing - 0.4
        bar_style: dict[str, Any] = {"color": COLORS[color_index], "hatch": HATCHES[hatch_index % len(HATCHES)]}
        bars.append(axes.bar(centers, [qwk or 0 for qwk in qwks], 0.92 * bar_spacing, **bar_style))
        axes.bar_label(bars[-1], [format_number(qwk) for qwk in qwks], rotation=90, padding=3, fontsize=8)
    min_qwk = min(result["qwk"] or 0 for results in trait_results for result in results)
    title = "Within-prompt QWK" if comparison["prompts"] > 1 else "QWK"
    axes.set(ylabel=f"{title} on test essays", ylim=(min_qwk - 0.25 if min_qwk < 0 else 0, 1.15))
    axes.set_yticks([tick for tick in np.arange(-10, 11, 2) / 10 if tick >= axes.get_ylim()[0]])
    axes.set_xticks(range(len(traits)), [_wrap_name(format_trait_name(trait), 16) for trait in traits])
    axes.spines[["top", "right"]].set_visible(False)
    legend = axes.legend(
        bars, ["run"] * run_count, ncols=min(run_count, 4), frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1)
    )
    for text, name in zip(legend.get_texts(), run_names, strict=True):
        text.set_text(_wrap_name(name, 28))  # set afterwards, because a legend may skip a label that starts with _
    return figure


def _wrap_name(name: str, width: int) -> str:
    """Replace unprintable characters with spaces, and wrap to `width` columns."""
    return textwrap.fill("".join(character if character.isprintable() else " " for character in name), width)
