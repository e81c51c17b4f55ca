"""An essay's words, with what the whole essay shows about its names and quotations."""

import re
from collections import Counter
from collections.abc import Sequence

from essay_tat.feedback_generation.errors.words import (
    Word,
    find_quotations,
    get_word,
    may_start_sentence,
    split_words,
)
from essay_tat.feedback_records import ErrorRecord

DIALECT_PATTERN = re.compile(
    r"\b(ain't|y'all|gonna|wanna|gotta|gimme|lemme|dunno|innit|nah|naw|yer|ya|yo|outta|kinda|dat|dem|nae|wee)\b"
    r"|\win'(?!\w)|(?<!\w)'(em|cause|bout|til|tis|twas)\b"
)


class EssayContext:
    """What the rules and the tagger's corrections need to know about one essay.

    Args:
        text: The essay.

    Attributes:
        text: The essay.
        words: Its words.
        word_counts: The number of times that each word occurs, in lowercase.
        name_counts: The number of times that each word has a capital in mid-sentence, keyed in lowercase.
        quoted_indices: The indices of the words that are in quotation marks.
        dialect_indices: Those of them whose quotation has a marker of dialect, such as "ain't" or "nothin'".
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = words = split_words(text)
        self.word_counts = Counter(word.text.lower() for word in words)
        self.name_counts = Counter(
            word.text.lower().removesuffix("'s")
            for index, word in enumerate(words)
            if word.text[0].isupper() and not may_start_sentence(words, index)
        )
        quotations = find_quotations(words)
        self.quoted_indices = {index for quotation in quotations for index in quotation}
        self.dialect_indices = {
            index
            for quotation in quotations
            if DIALECT_PATTERN.search("".join(words[i].separator + words[i].text.lower() for i in quotation))
            for index in quotation
        }

    def get_word(self, index: int) -> Word:
        """Return the word at `index`, or `PARAGRAPH_BOUNDARY` if there is none."""
        return get_word(self.words, index)

    def is_repeated(self, index: int) -> bool:
        """Return whether the word at `index` is the same as one of its neighbors."""
        previous_text, text, next_text = (self.get_word(index + offset).text.lower() for offset in (-1, 0, 1))
        return bool(text) and text in (previous_text, next_text)

    def get_original_text(self, index: int) -> str:
        """Return the word at `index` as it was typed."""
        return self.text[self.words[index].start : self.words[index].end]

    def create_error(
        self,
        index: int,
        error_type: str,
        message: str,
        suggestions: Sequence[str] = (),
        word_count: int = 1,
        include_space: bool = False,
    ) -> ErrorRecord:
        """Build the record of an error.

        Args:
            index: The index of its first word.
            error_type: A key of `ERROR_TYPE_NAMES`.
            message: The explanation.
            suggestions: Replacements for its span.
            word_count: The number of words in its span.
            include_space: Whether the span starts with the space before the word, for a correction that removes it.
        """
        start = self.words[index - 1].end if include_space else self.words[index].start
        end = self.words[index + word_count - 1].end
        return ErrorRecord(start=start, end=end, type=error_type, message=message, suggestions=list(suggestions))
