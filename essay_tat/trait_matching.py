"""Match a trait of a user's rubric to a trait of the built-in model `general`."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from data_tat.trait_vocabulary import find_constructs, normalize_terms

if TYPE_CHECKING:
    from configuration_tat import Trait

HOLISTIC_TRAIT = "holistic"
MIN_HOLISTIC_ASPECTS = 3  # a description that covers this many aspects, with no majority, is holistic

_TRAITS_BY_KIND = {"structure": "organization", "mechanics": "conventions"}  # "content" may be subject knowledge
_OVERALL_PATTERN = re.compile(r"\b(holistic|overall|total|composite|global)\b")
_GENERIC_WORD = (
    r"(score|grade|mark|point|pt|result|rating|band|level|percent|percentage|quality|essay|writing|composition|story"
    r"|assignment|paper|draft|impression|sum|average|mean|final|general|resolved|raw|letter|teacher|human|rater|domain"
    r"|label|my|out|of)s?"
)
# Every word must be generic, so that "Q4 score" and "Lab grade" do not match.
_GENERIC_NAME_PATTERN = re.compile(rf"{_GENERIC_WORD}( ({_GENERIC_WORD}|\d+))*")


def match_general_trait(trait: Trait) -> str | None:
    """Find the trait of the model `general` that corresponds to a user's trait.

    The name decides if it has a known term, and the first term wins in a name such as "Content and Organisation".
    Otherwise the description decides, then the levels' descriptions, and last the trait's `kind`.

    Args:
        trait: The user's trait.

    Returns:
        "holistic", "ideas", "organization", "word_choice", "sentence_fluency" or "conventions". None means that the
        trait is unknown, or that it does not measure the quality of the writing, such as factual accuracy or effort.
    """
    if constructs := find_constructs(trait.name):
        return constructs[0].aspect
    name = normalize_terms(trait.name)
    if _OVERALL_PATTERN.search(name) or _GENERIC_NAME_PATTERN.fullmatch(name):
        return HOLISTIC_TRAIT
    for description in (trait.description, "\n".join(trait.level_descriptions.values())):
        if aspect_counts := Counter(construct.aspect for construct in find_constructs(description)):
            aspect, count = aspect_counts.most_common(1)[0]
            if 2 * aspect_counts[None] >= aspect_counts.total():
                return None
            is_broad = len(aspect_counts.keys() - {None}) >= MIN_HOLISTIC_ASPECTS and 2 * count <= aspect_counts.total()
            return HOLISTIC_TRAIT if is_broad else aspect
        if _OVERALL_PATTERN.search(normalize_terms(description)):
            return HOLISTIC_TRAIT
    return _TRAITS_BY_KIND.get(trait.kind or "")
