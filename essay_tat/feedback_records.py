"""The `feedback` of a record, and its summary for a class. Every offset indexes the essay's original text."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

type Span = tuple[int, int]  # start and end offsets
type ElementType = Literal["lead", "position", "claim", "counterclaim", "rebuttal", "evidence", "conclusion"]

# The display name of each error type.
ERROR_TYPE_NAMES = {
    "spelling": "Spelling",
    "capitalization": "Capital letters",
    "apostrophe": "Apostrophes",
    "punctuation": "Punctuation",
    "agreement": "Agreement",
    "verb_form": "Verb forms",
    "noun_form": "Noun forms",
    "article": "Articles",
    "preposition": "Prepositions",
    "confused_word": "Confused words",
    "run_on": "Run-on sentences",
    "wording": "Missing, extra or misplaced words",
}
# What each discourse type is, in words for a student.
ELEMENT_DESCRIPTIONS: dict[ElementType, str] = {
    "lead": "an opening that draws the reader in",
    "position": "the writer's own view, stated plainly",
    "claim": "a reason for that view",
    "counterclaim": "what the other side would say",
    "rebuttal": "an answer to the other side",
    "evidence": "facts or examples that back up a reason",
    "conclusion": "an ending that sums up the argument",
}


class ErrorRecord(TypedDict):
    """One error. A missing word or comma is reported on the word after the gap.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last character.
        type: A key of `ERROR_TYPE_NAMES`.
        message: A one-line explanation for the student.
        suggestions: Replacements for `text[start:end]`, best first. The list may be empty, and so may a replacement.
    """

    start: int
    end: int
    type: str
    message: str
    suggestions: list[str]


class ElementRecord(TypedDict):
    """One sentence of an argumentative essay, with its discourse type."""

    start: int
    end: int
    type: ElementType


class CommentRecord(TypedDict):
    """A comment for the student, and the sentence or the first instance of a pattern that it is about."""

    kind: Literal["strength", "next_step"]
    trait: str
    text: str
    start: int
    end: int


class Revision(TypedDict):
    """How a draft differs from the previous one.

    Attributes:
        changes: The changed passages, each with its "start" and "end" in this draft and the "previous" text.
        fixed_errors: The previous draft's errors that are gone, each with its "type", "message" and "text".
        new_errors: Indices into the feedback's `errors` of those that the previous draft did not have.
        score_changes: Each trait's "previous" and "current" score.
    """

    changes: list[dict[str, int | str]]
    fixed_errors: list[dict[str, str]]
    new_errors: list[int]
    score_changes: dict[str, dict[str, float]]


class Feedback(TypedDict):
    """The feedback on one essay.

    Attributes:
        errors: The errors, in text order. They do not overlap.
        elements: The sentences' discourse types, in text order. It is empty unless the essay is an argument.
        missing_elements: The types that an argument should have, and that this one clearly lacks.
        comments: Up to two strengths, and then up to three next steps, the most useful first.
        revision: The comparison with a previous draft, if there is one.
    """

    errors: list[ErrorRecord]
    elements: list[ElementRecord]
    missing_elements: list[ElementType]
    comments: list[CommentRecord]
    revision: NotRequired[Revision]


@dataclass(frozen=True)
class ErrorExample:
    """An error in its context, which is `before + text + after`."""

    before: str
    text: str
    after: str
    suggestion: str | None


@dataclass(frozen=True)
class ErrorPattern:
    """One error type's frequency in a class."""

    type: str
    essay_count: int
    error_count: int
    examples: list[ErrorExample]


@dataclass(frozen=True)
class ClassFeedback:
    """What a class has in common.

    Attributes:
        essay_count: The number of essays that have feedback.
        error_patterns: The error types, by the number of essays that have them, highest first.
        argument_count: The number of essays that are arguments.
        missing_elements: For each element type that some of those lack, their ids. The most frequent type is first.
    """

    essay_count: int
    error_patterns: list[ErrorPattern]
    argument_count: int
    missing_elements: dict[ElementType, list[str]]
