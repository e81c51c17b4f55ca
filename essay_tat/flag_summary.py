"""Aggregate the flags of a class of essays, to tell a model that does not fit from individual unusual essays."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median_low

from data_tat.errors import Message, Parameter
from essay_tat.formatting import format_count, format_expected_length, format_identity
from essay_tat.resources import GENERAL_MODEL
from flags_tat import (
    LENGTH_FLAG_REASONS,
    SENSITIVE_FLAG,
    SENSITIVE_PREFIX,
    UNRELATED_FLAG,
    get_flag_reason,
    get_scoring_flags,
)
from pipeline_tat import Record

MIN_ESSAYS_FOR_MISMATCH = 3
EXCERPT_WORD_COUNT = 6  # from each end of an unrelated passage
MAX_EXCERPT_CHARACTERS = 120
MAX_EXCERPT_COUNT = 3
DOMAIN_MISMATCH_WARNING = Message(
    t"This model does not fit this assignment: most of these essays are on another topic than the one it learned, so "
    t"every score is a rough guide and has no range. Score them with {Parameter('model', GENERAL_MODEL)}, or mark a "
    t"few and train a model on them: three are enough to start, and `tat select` picks them."
)
SENSITIVE_HEADING = SENSITIVE_PREFIX.capitalize()
SENSITIVE_ADVICE = (
    "The writer may be describing self-harm, abuse, neglect or a plan to hurt someone. If so, follow your school's "
    "safeguarding procedure. This check misses cases, and is no substitute for reading every essay."
)


@dataclass
class FlagSummary:
    """Running counts over the records of one class.

    A mismatch is a flag on more than half of the scored essays whose cause is the model and not the students.

    Attributes:
        scored_count: Essays that have scores.
        failed_count: Essays that could not be scored.
        flagged_count: Essays with at least one scoring flag.
        sensitive_identities: The id and name of each essay with `SENSITIVE_FLAG`, scored or not.
        off_topic_count: Essays with the `off_topic` flag.
        length_outlier_count: Essays that are `too_short` or `too_long` for `expected_length`.
        expected_length: The records' expected length in words, or None if the model takes none.
        word_count_histogram: The number of scored essays of each length in words, if there is an `expected_length`.
    """

    scored_count: int = 0
    failed_count: int = 0
    flagged_count: int = 0
    sensitive_identities: list[str] = field(default_factory=list)
    off_topic_count: int = 0
    length_outlier_count: int = 0
    expected_length: float | None = None
    word_count_histogram: Counter[int] = field(default_factory=Counter)

    def add_record(self, record: Record, text: str | None) -> None:
        """Add one essay to the counts, given its `record` and its `text`, which is None if it was unreadable."""
        self.scored_count += record["scores"] is not None
        self.failed_count += record["scores"] is None
        self.flagged_count += bool(get_scoring_flags(record["flags"]))
        if SENSITIVE_FLAG in record["flags"]:
            self.sensitive_identities.append(format_identity(record))
        self.off_topic_count += "off_topic" in record["flags"]
        self.expected_length = record.get("expected_length")
        if self.expected_length and record["scores"] and text:
            self.length_outlier_count += any(flag in LENGTH_FLAG_REASONS for flag in record["flags"])
            self.word_count_histogram[len(text.split())] += 1

    @property
    def essay_count(self) -> int:
        """The number of essays, scored or not."""
        return self.scored_count + self.failed_count

    @property
    def sensitive_warning(self) -> str | None:
        """The closing line that names the essays with `SENSITIVE_FLAG`, or None if there are none."""
        if not (identities := self.sensitive_identities):
            return None
        subject = f"{format_count(len(identities), 'essay')} flagged {SENSITIVE_FLAG}"
        return f"{SENSITIVE_PREFIX}, {subject}: {', '.join(identities)}. {SENSITIVE_ADVICE}"

    @property
    def mismatch_flags(self) -> set[str]:
        """The flags that are a mismatch in this class. The set is empty if the model fits."""
        flags = set(LENGTH_FLAG_REASONS) if self._is_majority(self.length_outlier_count) else set()
        return flags | {"off_topic"} if self._is_majority(self.off_topic_count) else flags

    def _is_majority(self, essay_count: int) -> bool:
        return self.scored_count >= MIN_ESSAYS_FOR_MISMATCH and 2 * essay_count > self.scored_count

    @property
    def mismatch_warnings(self) -> list[Message]:
        """The class's warning about each mismatch, with its remedy."""
        warnings = [DOMAIN_MISMATCH_WARNING] if self._is_majority(self.off_topic_count) else []
        return [*warnings, warning] if (warning := self.length_mismatch_warning) else warnings

    @property
    def length_mismatch_warning(self) -> Message | None:
        """The warning if `expected_length` does not fit the class, and otherwise None."""
        if not self._is_majority(self.length_outlier_count):
            return None
        remedy = Parameter("expected_length", median_low(self.word_count_histogram.elements()))
        return Message(
            t"The expected length of {self.expected_length:,g} words does not fit this class: most of these essays "
            t"are far from it, so every score is a rough guide and has no range. If they are about as long as you "
            t"asked for, score them again with {remedy}, which is their median."
        )

    def get_default_length_hint(self, reference_length: float | None) -> Message | None:
        """Return how to set the expected length if it is the model's `reference_length`, unless a warning says so."""
        if reference_length is None or self.expected_length != reference_length or self.length_mismatch_warning:
            return None
        return format_expected_length(reference_length, reference_length)

    def get_essay_flags(self, record: Record, text: str | None = None) -> dict[str, str]:
        """Return the flags to show for one essay.

        Args:
            record: The essay's record.
            text: The essay, if the reason for `UNRELATED_FLAG` should quote the ends of its passages. A sensitive essay
                is never quoted.

        Returns:
            Each flag's reason, by flag name, without `mismatch_flags`.
        """
        omitted_flags, expected_length = self.mismatch_flags, record.get("expected_length")
        flags = {flag: get_flag_reason(flag, expected_length) for flag in record["flags"] if flag not in omitted_flags}
        if text and SENSITIVE_FLAG not in flags:
            for passage in record.get("unrelated_passages", [])[:MAX_EXCERPT_COUNT]:
                flags[UNRELATED_FLAG] += f" Left out: “{_abbreviate_passage(text[passage['start'] : passage['end']])}”"
        return flags


def _abbreviate_passage(passage: str) -> str:
    """Return the first and the last words of `passage`, on one line."""
    words = passage.split()
    if len(words) > 2 * EXCERPT_WORD_COUNT:
        words[EXCERPT_WORD_COUNT:-EXCERPT_WORD_COUNT] = ["…"]
    excerpt = " ".join(words)
    return excerpt if len(excerpt) <= MAX_EXCERPT_CHARACTERS else f"{excerpt[:MAX_EXCERPT_CHARACTERS]}…"
