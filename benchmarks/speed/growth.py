"""How time scales with an essay's length, and how memory scales with the number of essays."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice

import numpy as np

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.timing import time_call
from benchmarks.tables import TableRows

SCALE_FACTOR = 10
BASE_WORD_COUNT = 750
BASE_ROW_COUNT = 500
FULL_ESSAY_COUNT = 100
TIMED_PASS_COUNT = 2
PREFIX_WORD_COUNT = 8


def measure_growth(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the time and the peak memory for a base input, and for one that is `SCALE_FACTOR` times as large."""
    rows = [["measurement", "base size", f"{SCALE_FACTOR}× the size", "ratio"]]
    for method in (None, "evidence"):
        label = f"{method or 'scoring'} of {BASE_WORD_COUNT} words, seconds"
        rows.append(_format_row(label, *_time_essay_lengths(context, method), ".2f"))
    row_count = context.scale_count(BASE_ROW_COUNT)
    base_peak, scaled_peak = (_measure_peak_megabytes(context, scale * row_count) for scale in (1, SCALE_FACTOR))
    rows.append(_format_row(f"`tat score` of {row_count:,} rows, peak memory, MB", base_peak, scaled_peak, ",.0f"))
    yield rows


def _format_row(label: str, base_value: float, scaled_value: float, format_spec: str) -> list[str]:
    return [label, f"{base_value:{format_spec}}", f"{scaled_value:{format_spec}}", f"{scaled_value / base_value:.2f}"]


def _time_essay_lengths(context: BenchmarkContext, method: str | None) -> tuple[float, float]:
    """Return the mean seconds for a text of `BASE_WORD_COUNT` words, and for `SCALE_FACTOR` such texts joined."""
    words, score_text = " ".join(context.long_texts[:40]).split(), partial(context.scorer, method=method)
    offsets = range(0, SCALE_FACTOR * BASE_WORD_COUNT, BASE_WORD_COUNT)
    texts = [" ".join(words[offset : offset + BASE_WORD_COUNT]) for offset in offsets]
    score_text(texts[0])  # warm-up
    passes = [
        (np.mean([time_call(score_text, text) for text in texts]), time_call(score_text, " ".join(texts)))
        for _ in range(context.scale_count(TIMED_PASS_COUNT))
    ]
    base_seconds, scaled_seconds = np.mean(passes, 0)
    return base_seconds, scaled_seconds


def _measure_peak_megabytes(context: BenchmarkContext, row_count: int) -> float:
    """Return the peak memory of `tat score` for a table of `row_count` essays."""
    # To save time, only a prefix is scored after `full_count` rows. Every row still contains its full essay.
    full_count = context.scale_count(FULL_ESSAY_COUNT)
    rows = (
        (index, text if index < full_count else " ".join(text.split()[:PREFIX_WORD_COUNT]), text)
        for index, text in enumerate(islice(cycle(context.short_texts), row_count))
    )
    input_path = context.write_csv("large.csv", ["id", "scored_text", "full_text"], rows)
    options = "--text-column", "scored_text", "--output", context.directory / "scores.csv"
    return context.time_model_command("score", input_path, *options).peak_megabytes
