"""Select the words of an explanation that are highlighted, for both the terminal and the HTML report."""

import math
from typing import TypedDict

from configuration_tat import Trait
from essay_tat.reports.method_descriptions import METHOD_DESCRIPTIONS
from records_tat import Explanation

HIGHLIGHTED_WORD_FRACTION = 0.1  # per sign
MIN_HIGHLIGHTED_WORDS = 5  # per sign
NOISE_FRACTION = 1e-5  # of a trait's range; if no word's value exceeds it, no word is highlighted


class QuantizedValues(TypedDict):
    """Per-word values in fixed point, which keeps a page small.

    Attributes:
        decimals: The scale: word `i` has the value `units[i] / 10**decimals`.
        units: One integer per word.
        thresholds: A negative and a positive number of units. A word that reaches either is highlighted.
    """

    decimals: int
    units: list[int]
    thresholds: tuple[int, int]


def quantize_explanation(explanation: Explanation, method: str, trait: Trait) -> QuantizedValues:
    """Round an explanation's values so that the largest magnitude is 30 to 300 units, and set the thresholds.

    Args:
        explanation: One trait's explanation, of at least one word.
        method: The method that gave it.
        trait: The trait.

    Returns:
        The values and the thresholds for highlighting.
    """
    values, is_signed = [span["value"] for span in explanation["spans"]], METHOD_DESCRIPTIONS[method].is_signed
    max_magnitude = max(map(abs, values))
    if max_magnitude <= (trait.span * NOISE_FRACTION if is_signed else 0):
        return {"decimals": 2, "units": [0] * len(values), "thresholds": (-1, 1)}
    decimals = max(math.floor(math.log10(300 / max_magnitude)), 0)
    units = [round(value * 10**decimals) for value in values]
    ranked_units = sorted(units)
    word_count = min(max(math.ceil(len(units) * HIGHLIGHTED_WORD_FRACTION), MIN_HIGHLIGHTED_WORDS), len(units))
    # A signed value must reach a tenth of the largest. A weight must exceed the smallest, in case they are uniform.
    min_units = math.ceil(max(map(abs, units)) / 10) if is_signed else ranked_units[0] + 1
    thresholds = min(ranked_units[word_count - 1], -min_units), max(ranked_units[-word_count], min_units)
    return {"decimals": decimals, "units": units, "thresholds": thresholds}


def compute_highlight_mask(values: QuantizedValues) -> list[bool]:
    """Return whether each word of `values` is highlighted."""
    negative_threshold, positive_threshold = values["thresholds"]
    return [not negative_threshold < units < positive_threshold for units in values["units"]]
