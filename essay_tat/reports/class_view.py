"""The view model of a report's class overview: score distributions and the weakest traits."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from configuration_tat import Trait

MAX_HISTOGRAM_BINS = 11


class ScoreDistribution(NamedTuple):
    """The distribution of one trait's scores in a class.

    Attributes:
        trait: The trait.
        mean: The mean score, in points.
        percent_of_scale: The mean's position on the scale, from 0 at its minimum to 100 at its maximum.
        bins: The label and essay count of each histogram bin, highest scores first.
    """

    trait: Trait
    mean: float
    percent_of_scale: int
    bins: list[tuple[str, int]]


class WeakestTraits(NamedTuple):
    """The traits with the lowest `percent_of_scale`.

    Attributes:
        lowest: The traits tied for the lowest value.
        second_lowest: The traits tied for the next value. Empty if all traits are tied.
    """

    lowest: list[ScoreDistribution]
    second_lowest: list[ScoreDistribution]


def compute_distribution(scores: Sequence[float], trait: Trait) -> ScoreDistribution:
    """Compute the mean and histogram of one trait's scores.

    Args:
        scores: One rounded score per essay. It must not be empty.
        trait: The trait, whose scale is divided into at most `MAX_HISTOGRAM_BINS` bins.

    Returns:
        The distribution.
    """
    steps_per_bin = math.ceil((trait.step_count + 1) / MAX_HISTOGRAM_BINS)
    bin_counts = Counter(round((score - trait.min) / trait.step) // steps_per_bin for score in scores)
    bins = []
    for first_step in reversed(range(0, trait.step_count + 1, steps_per_bin)):
        last_step = min(first_step + steps_per_bin - 1, trait.step_count)
        low, high = trait.get_score(first_step), trait.get_score(last_step)
        label = f"{low:g} {trait.get_level_label(low) or ''}".strip() if low == high else f"{low:g} to {high:g}"
        bins.append((label, bin_counts[first_step // steps_per_bin]))
    mean = fmean(scores)
    return ScoreDistribution(trait, mean, round(100 * (mean - trait.min) / trait.span), bins)


def find_weakest_traits(
    distributions: Sequence[ScoreDistribution], excluded_traits: Collection[str]
) -> WeakestTraits | None:
    """Find the traits whose mean is lowest relative to their scale.

    Args:
        distributions: One distribution per trait.
        excluded_traits: The names of traits to leave out of the ranking.

    Returns:
        The two lowest ranks, or None if fewer than two traits remain.
    """
    candidates = [distribution for distribution in distributions if distribution.trait.name not in excluded_traits]
    if len(candidates) < 2:
        return None
    get_percent = attrgetter("percent_of_scale")
    ranks = [list(tied) for _, tied in groupby(sorted(candidates, key=get_percent), get_percent)]
    return WeakestTraits(ranks[0], ranks[1] if len(ranks) > 1 else [])
