"""Build a trait from a scale string, or infer its scale from the observed labels."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from configuration_tat import Trait
from data_tat.errors import InputError, Parameter
from data_tat.tables.cells import is_number, normalize_key, parse_number
from data_tat.trait_vocabulary import guess_kind

STANDARD_STEPS = (1, 0.5, 0.25, 0.1)  # the steps that can be inferred, largest first
MAX_SMALL_SAMPLE_SIZE = 10  # labels; this few usually leave gaps in their scale, and miss its ends
LETTER_SCALE = "F,D,C,B,A"
SIGNED_LETTER_SCALE = "F,D-,D,D+,C-,C,C+,B-,B,B+,A-,A,A+"

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_RANGE_PATTERN = re.compile(f"{_NUMBER}(?:-|–|to){_NUMBER}(?::{_NUMBER})?")
_LOW_LEVEL_PATTERN = re.compile(
    r"\b(fail|poor|weak|low|below|beginning|beginner|emerging|novice|unsatisfactory|inadequate|insufficient|incomplete"
    r"|limited|minimal|bad|needs|not|bronze)\b"
)
_HIGH_LEVEL_PATTERN = re.compile(
    r"\b(pass|good|strong|high|above|excellent|outstanding|exemplary|exceptional|advanced|proficient|exceeds|exceeding"
    r"|distinction|distinguished|mastery|expert|superior|complete|gold)\b"
)


def normalize_level_name(name: str) -> str:
    """Return a comparison key for a level's name, in which "A−", "a -" and "A-" are equal."""
    return re.sub(r" (?=[+-]$)", "", re.sub("[‐‑–—−]", "-", normalize_key(name)))


def rank_letter_grade(name: str) -> int | None:
    """Return a number that increases with the letter grade `name`, from G- to A*, or None if it is not one."""
    if not (match := re.fullmatch(r"([a-g])([-+*]?)", normalize_level_name(name))):
        return None
    return 4 * "gfedcba".index(match[1]) + ["-", "", "+", "*"].index(match[2])


def build_trait_from_scale(name: str, scale: str, labels: Collection[float] = ()) -> Trait:
    """Build a trait from a scale string.

    Args:
        name: The trait's name.
        scale: A range such as "1-5", a range and a step such as "1-5:0.5", or a list from lowest to highest such as
            "F,D,C,B,A". Listed names become levels that are numbered from 1. Listed numbers keep their values.
        labels: The observed labels. A range's default step is 0.5 if a label or a bound ends in .5, and otherwise 1.

    Returns:
        The trait. `labels` are not validated against it.

    Raises:
        InputError: If `scale` cannot be parsed, repeats a level, or is evidently not in ascending order.
        ConfigError: If its range is empty or is not a multiple of its step.
    """
    if match := _RANGE_PATTERN.fullmatch(scale.replace(",", ".")):
        minimum, maximum = float(match[1]), float(match[2])
        has_half_points = any(label % 1 == 0.5 for label in (*labels, minimum, maximum))
        return Trait(name, minimum, maximum, float(match[3] or (0.5 if has_half_points else 1)), guess_kind(name))
    level_names = [level.strip() for level in scale.split(";" if ";" in scale else ",")]
    if len(level_names) < 2 or not all(level_names):
        raise InputError(
            f"Cannot read the scale {scale!r}. Write it like 1-5, or 1-5:0.5 for half points, "
            f"or list its levels from lowest to highest, like {LETTER_SCALE}."
        )
    _validate_level_order(level_names, scale)
    numbers = {index: parse_number(level) for index, level in enumerate(level_names) if is_number(level)}
    if len(numbers) == len(level_names):
        step = math.gcd(*(round(1e6 * (high - low)) for low, high in pairwise(numbers.values()))) / 1e6
        return Trait(name, min(numbers.values()), max(numbers.values()), step, guess_kind(name))
    # In a list such as U,1,2,3, a level that is named by a number has that value.
    offsets = {number - index for index, number in numbers.items()}
    start = offsets.pop() if len(offsets) == 1 else 1
    levels = {level: start + index for index, level in enumerate(level_names)}
    return Trait(name, start, start + len(levels) - 1, 1, guess_kind(name), levels)


def _validate_level_order(level_names: Sequence[str], scale: str) -> None:
    """Raise `InputError` if a level is repeated, or if the names show that they are not in ascending order."""
    keys = [normalize_level_name(level) for level in level_names]
    if duplicates := [level for level, key in zip(level_names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(t"{Parameter('scale', scale)} lists {duplicates[0]!r} twice. List each level once.")
    numbers = [parse_number(level) for level in level_names if is_number(level)]
    letter_ranks = [rank for level in level_names if (rank := rank_letter_grade(level)) is not None]
    first_polarity, last_polarity = (
        -1 if _LOW_LEVEL_PATTERN.search(key) else int(bool(_HIGH_LEVEL_PATTERN.search(key)))
        for key in (keys[0], keys[-1])
    )
    # Initials such as B,D,P,A (Beginning to Advanced) include letter grades by coincidence, in no particular order.
    has_unordered_letters = letter_ranks != sorted(letter_ranks) and (
        len(letter_ranks) == len(keys) or (len(letter_ranks) > 2 and letter_ranks == sorted(letter_ranks, reverse=True))
    )
    if numbers != sorted(set(numbers)) or has_unordered_letters or first_polarity > last_polarity:
        raise InputError(
            t"{Parameter('scale', scale)} does not seem to run from the lowest level to the highest, and a model would "
            t"take weak essays for strong ones. List the lowest first, as in {LETTER_SCALE} or 1,2,3,4. "
            t"If {level_names[0]!r} really is the lowest, give each level its value in {Parameter('rubric')}."
        )


def _find_step(labels: Collection[float]) -> float | None:
    """Return the largest standard step that divides every label, if any."""
    for step in STANDARD_STEPS:
        if all(abs(label / step - round(label / step)) < 1e-6 for label in labels):
            return step
    return None


def validate_no_outlier(label_locations: Mapping[float, str], label_count: int) -> None:
    """Check that no typo, such as 44 for 4, would become a bound of an inferred scale.

    Args:
        label_locations: For each distinct label of one prompt, the location of its first occurrence.
        label_count: The number of labels, including repeated ones.

    Raises:
        InputError: If a gap between the labels is over twice the range of the labels on its more populous side. In a
            small sample, the label above the gap must also exceed both 10 and five times the label below it.
    """
    labels = sorted(label_locations)
    for gap_index in range(1, len(labels)):
        lower, upper = labels[:gap_index], labels[gap_index:]
        outlier, inliers = (upper[0], lower) if len(lower) > len(upper) else (lower[-1], upper)
        if label_count <= MAX_SMALL_SAMPLE_SIZE and upper[0] <= max(10, 5 * lower[-1]):
            continue
        if len(inliers) > 1 and upper[0] - lower[-1] > 2 * max(inliers[-1] - inliers[0], 1):
            raise InputError(
                t"{label_locations[outlier]}: the mark {outlier:g} is far from the others "
                t"({inliers[0]:g} to {inliers[-1]:g}). Correct it, or set the range with {Parameter('scale')}."
            )


def infer_trait(name: str, label_locations: Mapping[float, str], denominator: float | None = None) -> Trait:
    """Infer a trait's scale from its labels.

    Args:
        name: The trait's name.
        label_locations: For each distinct label, the location of its first occurrence, for error messages.
        denominator: The maximum that the labels state, such as 10 for "4 / 10", or None.

    Returns:
        A trait that ranges from 0 to `denominator`, or else from the lowest label to the highest, with the largest
        standard step that fits.

    Raises:
        InputError: If the range cannot be determined, or a label fits no standard step.
    """
    labels = sorted(label_locations)
    if len(labels) < 2 and not denominator:
        cause = f"every mark is {labels[0]:g}" if labels else "there are no marks"
        raise InputError(t"Cannot infer the scale of {name!r}: {cause}. Set it with {Parameter('scale')}, such as 1-5.")
    if invalid_labels := [label for label in labels if _find_step([label]) is None]:
        raise InputError(
            t"{label_locations[invalid_labels[0]]}: the mark {invalid_labels[0]:g} fits no standard step. "
            t"Correct it, or set a range and a step with {Parameter('scale')}, in the form 1-5:STEP."
        )
    minimum, maximum = (0, denominator) if denominator else (labels[0], labels[-1])
    # Quarters together with tenths have no common standard step, and are all multiples of 0.05.
    return Trait(name, minimum, maximum, _find_step([*labels, maximum]) or 0.05, guess_kind(name))
