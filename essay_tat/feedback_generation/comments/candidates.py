"""The output of a comment rule, and the wording that the rules share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_records import Span

EMPTY_SPAN: Span = 0, 0  # of a comment on the essay in general

type Rule = Callable[[EssayAnalysis], Iterator[Candidate]]


@dataclass(frozen=True)
class Candidate:
    """A comment that is true of an essay, before the most useful ones are selected.

    Attributes:
        topic: What it is about. An essay gets at most one comment per topic, and a trait whose name has the topic's
            first five letters is preferred, as "Spelling" is for "spelling".
        aspect: The trait of the model `general` that it belongs to.
        priority: Its usefulness, from 0 to about 10.
        text: The comment.
        span: The sentence that it is about, or that has the first instance of its pattern.
        quotes_essay: Whether `text` has words that the student chose, or makes sense only beside its sentence.
    """

    topic: str
    aspect: str
    priority: float
    text: str
    span: Span = EMPTY_SPAN
    quotes_essay: bool = False


def format_quoted_list(words: Sequence[str]) -> str:
    """Return one or more `words` in quotation marks, as in `“a”, “b” and “c”`."""
    *others, last = (f"“{' '.join(word.split())}”" for word in words)
    return f"{', '.join(others)} and {last}" if others else last
