"""The measurements of one essay that the comment rules share."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from essay_tat.feedback_generation.sentences import split_paragraph_sentences, split_paragraphs
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_generation.structure.labeler import EssayStructure
from essay_tat.feedback_records import ErrorRecord, Span
from flags_tat import SENSITIVE_FLAG, compute_flag_signals, split_words

MIN_PRAISED_SENTENCE_WORDS, MAX_PRAISED_SENTENCE_WORDS = 5, 32
MAX_UNPUNCTUATED_WORDS = 20  # a longer sentence without a comma is often a run-on
MAX_QUOTED_SENTENCE_WORDS = 45
CONTEXT_WORDS = 5  # quoted on each side of an error in a longer sentence
MAX_REPEATED_FRACTION = 0.3  # of word 4-grams; it applies even to a model without flag thresholds
MAX_MISSPELLED_FRACTION = 0.25
MIN_PAST_VERB_FRACTION = 0.05  # of the words of a story
INVALID_PROSE_FLAGS = frozenset({"not_prose", "not_english", "repetitive", "unrelated_text"})

_WORD = re.compile(r"\S*[^\W_]\S*")
_FIRST_WORD = re.compile(r"[\"“‘'(]?([^\W\d_]+(?:['’][^\W\d_]+)?)")
_QUOTATION = re.compile(r"[\"“][^\"“”\n]*[\"”]|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w))+['’](?!\w)")
_TERMINAL_PUNCTUATION = re.compile(r"[.!?…][\"'”’)\]]*$")
_COMPLETE_SENTENCE = re.compile(r"[\"“‘']?[A-Z].*[\w%)\"”’'][.!?][\"”’']?", re.DOTALL)
# Signs of a typing error, a placeholder or a sentence that is cut short, which the detector does not report.
_DEFECT = re.compile(
    r"""\s[,.;:!?] | [,;][^\s\d"”’'] | [a-z][.!?]\s*[A-Za-z] | \.\. | \bi\b | \b(\w+)\s+\1\b | [@_\[\]\ufffd&/*]
    | ;\s[A-Z] | ^Dear\b | ^(?:For\s(?:example|instance)|In\s[Cc]onclusion|However|Therefore|Also|Well|First\sof\sall)\s
    | [a-z]\s(?:for\sexample|however)\b | [.!?]["”][.,] | \breasons?\b.*\b(?:is|was)\sbecause\b
    | \w\( | (?:n['’]t|\bnever)\s(?:\w+\s)?(?:no|nothing|nobody|none|nowhere)\b | \bain['’]?t\b
    | \b(?:a|an|the|and|but|or|because|of|my|your|their)\W*$""",
    re.VERBOSE,
)
# A subordinate clause with no main clause after it, or a sentence that continues the previous one.
_FRAGMENT = re.compile(
    r"(?:\w+, )?(?i:because|although|though|even though|while|when|if|since|unless)\b[^,]*$"
    r"|(?:Which|Like|Such as|And|Or)\b"
)
# A comma before a second main clause, unless the sentence opens with a subordinate clause.
_COMMA_SPLICE = re.compile(
    r"(?!(?:If|When|While|Although|Though|Even|Because|Since|As|After|Before|Once|Unless|(?:\w+ ){1,2}time)\b)"
    r"(?:\S+ ){4,}\S+, (?:I|it|he|she|we|they|you|this|that|there)\b"
)
_PAST_TENSE_VERB = re.compile(r"\b(?:was|were|had|went|said|got|came|saw|took|did|felt|made|[a-z]{2,}[a-df-z]ed)\b")
_SOURCE_REFERENCE = re.compile(
    r"\b(?:(?:the|this) (?:author|article|passage|text|excerpt|memoir|narrator|source|quote)|paragraphs? \d"
    r"|(?:in|of|from|throughout) the (?:story|essay)|this shows)",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(r"\b(?:I|me|my|we|our)\b", re.IGNORECASE)
_PERSONAL_TOPIC = re.compile(
    r"\b(?:bipolar|depress\w+|anxiety|autis\w+|adhd|dyslexi\w|disorder|disabilit\w+|diagnos\w+|cancer|therapist|foster"
    r"|divorc\w+|jail|prison|homeless|died|funeral|passed away|suicide|killed (?:him|her)self|miscarriage)\b",
    re.IGNORECASE,
)


def count_words(text: str) -> int:
    """Return the number of runs without white space in `text` that have a letter or a digit."""
    return len(_WORD.findall(text))


@dataclass(frozen=True)
class Sentence:
    """One sentence of an essay.

    Attributes:
        span: Its offsets in the essay.
        text: Its text.
    """

    span: Span
    text: str

    @cached_property
    def word_count(self) -> int:
        """The number of words."""
        return count_words(self.text)

    @cached_property
    def first_word(self) -> str:
        """The first word as written, or "" if the sentence starts with a number or a symbol."""
        return match[1] if (match := _FIRST_WORD.match(self.text)) else ""

    @property
    def is_fragment(self) -> bool:
        """Whether it is a subordinate clause alone, or continues the previous sentence."""
        return _FRAGMENT.match(self.text) is not None

    @property
    def is_terminated(self) -> bool:
        """Whether it ends with a full stop, a question mark, an exclamation mark or an ellipsis."""
        return _TERMINAL_PUNCTUATION.search(self.text) is not None


@dataclass(frozen=True)
class EssayAnalysis:
    """An essay, and what was measured in it.

    Attributes:
        text: The essay.
        errors: Its errors, in text order.
        suspect_spans: The words that may be errors, at a lower threshold than `errors`.
        structure: Its discourse elements.
        flags: Its record's flags.
        expected_length: The length in words that the user set, or None.
    """

    text: str
    errors: Sequence[ErrorRecord]
    suspect_spans: Sequence[Span]
    structure: EssayStructure
    flags: Sequence[str] = ()
    expected_length: float | None = None

    @cached_property
    def word_count(self) -> int:
        """The number of words."""
        return count_words(self.text)

    @cached_property
    def paragraphs(self) -> list[list[Sentence]]:
        """The sentences of each paragraph. A title or a greeting is a paragraph too."""
        return [
            [Sentence(span, self.text[slice(*span)]) for span in split_paragraph_sentences(self.text, paragraph)]
            for paragraph in split_paragraphs(self.text)
        ]

    @cached_property
    def sentences(self) -> list[Sentence]:
        """The sentences, without short unpunctuated lines such as titles and signatures."""
        return [
            sentence
            for paragraph in self.paragraphs
            for sentence in paragraph
            if len(paragraph) > 1 or sentence.is_terminated or sentence.word_count > 10
        ]

    @cached_property
    def opening_counts(self) -> Counter[str]:
        """The number of sentences that start with each lower-cased word."""
        return Counter(sentence.first_word.lower() for sentence in self.sentences if sentence.first_word)

    @cached_property
    def clean_sentences(self) -> list[Sentence]:
        """The sentences that praise may quote: complete, of moderate length, and with no error or suspect word."""
        doubtful_spans = [*map(get_span, self.errors), *self.suspect_spans]
        return [
            sentence
            for sentence in self.sentences
            if MIN_PRAISED_SENTENCE_WORDS <= sentence.word_count <= MAX_PRAISED_SENTENCE_WORDS
            and not self.is_sensitive
            and not self.is_personal(sentence.span)
            and _is_well_formed(sentence.text)
            and not overlaps_any(sentence.span, doubtful_spans)
        ]

    @property
    def is_sensitive(self) -> bool:
        """Whether comments must quote nothing. A disclosure can extend beyond the sentences that were detected."""
        return SENSITIVE_FLAG in self.flags

    @property
    def is_argument(self) -> bool:
        """Whether the discourse labeler classified the essay as an argument."""
        return bool(self.structure.elements)

    @cached_property
    def is_story(self) -> bool:
        """Whether the essay is neither an argument nor about a source, and has past-tense verbs throughout."""
        past_verb_fraction = len(_PAST_TENSE_VERB.findall(self.text)) / max(self.word_count, 1)
        return not self.is_argument and not self.has_source and past_verb_fraction >= MIN_PAST_VERB_FRACTION

    @cached_property
    def has_source(self) -> bool:
        """Whether the essay refers to a source text, whose words it may have copied."""
        return _SOURCE_REFERENCE.search(self.text) is not None

    @cached_property
    def repeated_fraction(self) -> float:
        """The fraction of word 4-grams that repeat an earlier one."""
        return compute_flag_signals(split_words(self.text)).get("repetitive", 0)

    @cached_property
    def is_valid_prose(self) -> bool:
        """Whether the essay is English sentences, and not nonsense or a repeated passage."""
        misspelled_count = sum(error["type"] == "spelling" for error in self.errors)
        return (
            INVALID_PROSE_FLAGS.isdisjoint(self.flags)
            and self.repeated_fraction <= MAX_REPEATED_FRACTION
            and misspelled_count <= MAX_MISSPELLED_FRACTION * self.word_count
        )

    @cached_property
    def quotation_spans(self) -> list[Span]:
        """The passages between quotation marks."""
        return [match.span() for match in _QUOTATION.finditer(self.text)]

    def find_unquoted(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        """Return the matches of `pattern` that are outside quotation marks, and so are the student's own words."""
        return [match for match in pattern.finditer(self.text) if not overlaps_any(match.span(), self.quotation_spans)]

    def is_personal(self, span: Span) -> bool:
        """Return whether `span` is in a first-person sentence about health, bereavement or family hardship."""
        sentence = self.find_sentence(span)
        return bool(sentence and _FIRST_PERSON.search(sentence.text) and _PERSONAL_TOPIC.search(sentence.text))

    def find_sentence(self, span: Span) -> Sentence | None:
        """Return the first sentence that overlaps `span`, or None if it is outside `sentences`."""
        return next((sentence for sentence in self.sentences if overlaps_any(span, [sentence.span])), None)

    def expand_to_sentence(self, span: Span) -> Span:
        """Return the span of the sentence that contains `span`, or of the nearby words if it is too long to quote."""
        sentence = self.find_sentence(span)
        if sentence is None or sentence.word_count <= MAX_QUOTED_SENTENCE_WORDS:
            return sentence.span if sentence else span
        words = list(_WORD.finditer(self.text, *sentence.span))
        index = sum(word.end() <= span[0] for word in words)
        context = words[max(index - CONTEXT_WORDS, 0) : index + CONTEXT_WORDS + 1]
        return context[0].start(), context[-1].end()


def _is_well_formed(text: str) -> bool:
    quotation_mark_count = sum(map(text.count, '"“”'))
    is_balanced = quotation_mark_count % 2 == 0 and text.count("(") == text.count(")")
    is_complete = _COMPLETE_SENTENCE.fullmatch(text) and not _FRAGMENT.match(text)
    may_run_on = _COMMA_SPLICE.match(text) or ("," not in text and count_words(text) > MAX_UNPUNCTUATED_WORDS)
    return bool(is_balanced and is_complete and not may_run_on and not _DEFECT.search(text))
