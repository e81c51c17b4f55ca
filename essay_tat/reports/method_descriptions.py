"""The name and description that a teacher sees for each explanation method."""

from typing import NamedTuple


class MethodDescription(NamedTuple):
    """How an explanation method is presented.

    Attributes:
        label: The display name.
        is_signed: Whether its values are signed points, as opposed to non-negative weights.
        description: The rest of a sentence that starts with `label`.
    """

    label: str
    is_signed: bool
    description: str


METHOD_DESCRIPTIONS = {
    "evidence": MethodDescription(
        "Evidence",
        True,
        "splits the score exactly between the words and the length, "
        "measured against the average essay that the model was trained on.",
    ),
    "attention": MethodDescription(
        "Attention",
        False,
        "shows how much weight the model gave each word. It does not say whether the word was good or bad.",
    ),
    "ig": MethodDescription(
        "Integrated gradients",
        True,
        "estimates each word's part in the score, measured against the same essay with its words hidden.",
    ),
    "shap": MethodDescription(
        "SHAP",
        True,
        "estimates each word's part in the score by hiding groups of words and scoring again. "
        "Neighbouring words may share one value.",
    ),
}
