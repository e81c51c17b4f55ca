"""Split a text into words and punctuation marks, with their offsets."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from essay_tat.feedback_generation.sentences import split_paragraphs

SENTENCE_END_MARKS = frozenset(".!?")
ABBREVIATION_PATTERN = re.compile(
    "mr|mrs|ms|dr|prof|st|jr|sr|mt|vs|etc|ex|eg|ie|no|approx|dept|inc|co|ltd|gov|sen|rep|ave|rd|ft|lb|lbs|oz|min|hr|hrs"
    "|pg|pp|par|para|fig|vol|ed|al|am|pm|jan|feb|aug|sept|oct|nov|dec"
)
_INVISIBLE_CHARACTERS = "\u00ad\u200b\u200c\u200d\u2060\ufeff"
_LETTERS = rf"\w[\w\u0300-\u036f{_INVISIBLE_CHARACTERS}]*"
WORD_PATTERN = re.compile(
    r"(?:https?://|www\.)\S*[\w/]"
    r"|[\w.+-]{1,64}@[\w-]+\.[\w.]*\w"
    r"|[\w.-]{1,64}\.(?:com|org|net|edu|gov)\b(?:/\S*\w)?"
    r"|\d+(?:[.,:]\d+)+\w*"
    rf"|[@#]?{_LETTERS}(?:['’‘ʼ´`]{_LETTERS})*"  # "@" starts ASAP's anonymization tags
    rf"|\.{{2,}}|[^\s{_INVISIBLE_CHARACTERS}]"
)
_CHARACTER_TABLE = str.maketrans("’‘ʼ´`“”„«»", "'''''\"\"\"\"\"", _INVISIBLE_CHARACTERS)


class Word(NamedTuple):
    """A word, a number, an address or a punctuation mark.

    Attributes:
        text: Its characters in NFKC, with straight quotes, and with "?" for a lone surrogate.
        separator: The whitespace before it: "", " ", or "\\n" at the start of a paragraph.
        start: The offset of its first character in the original text.
        end: The offset after its last character.
    """

    text: str
    separator: str = " "
    start: int = 0
    end: int = 0

    @property
    def is_alphabetic(self) -> bool:
        """Whether it consists of ASCII letters and interior apostrophes."""
        return self.text.isascii() and self.text.replace("'", "").isalpha()


PARAGRAPH_BOUNDARY = Word("", "\n")


def split_words(text: str) -> list[Word]:
    """Return the words of `text`, in order."""
    words: list[Word] = []
    for paragraph_start, paragraph_end in split_paragraphs(text):
        previous_end = None
        for match in WORD_PATTERN.finditer(text, paragraph_start, paragraph_end):
            separator = "\n" if previous_end is None else " " if match.start() > previous_end else ""
            word_text = unicodedata.normalize("NFKC", match[0].translate(_CHARACTER_TABLE))
            words.append(Word(word_text.encode(errors="replace").decode(), separator, *match.span()))
            previous_end = match.end()
    return words


def join_words(words: Sequence[Word]) -> str:
    """Return the text of `words`, with a blank line between paragraphs."""
    return "".join(word.separator.replace("\n", "\n\n") + word.text for word in words).strip()


def get_word(words: Sequence[Word], index: int) -> Word:
    """Return `words[index]`, or `PARAGRAPH_BOUNDARY` if `index` is negative or past the end."""
    return words[index] if 0 <= index < len(words) else PARAGRAPH_BOUNDARY


def is_sentence_end(words: Sequence[Word], index: int) -> bool:
    """Return whether `words[index]` is a mark that ends a sentence, and not the period of an abbreviation."""
    if (mark := get_word(words, index).text) not in SENTENCE_END_MARKS:
        return False
    previous_text = get_word(words, index - 1).text
    is_abbreviation = ABBREVIATION_PATTERN.fullmatch(previous_text.lower())
    is_initial = len(previous_text) == 1 and previous_text.isalnum()
    return not (mark == "." and (is_initial or is_abbreviation))


def may_start_sentence(words: Sequence[Word], index: int) -> bool:
    """Return whether the position of `words[index]` could explain a capital letter."""
    previous_text = get_word(words, index - 1).text
    return words[index].separator == "\n" or not (previous_text[-1:].isalnum() or previous_text in (",", ";"))


def find_quotations(words: Sequence[Word]) -> list[range]:
    """Return the word indices inside each pair of double or single quotation marks within a paragraph."""
    quotations, opening_index = [], None
    for index, word in enumerate(words):
        if word.separator == "\n":
            opening_index = None
        if word.text not in ('"', "'"):
            continue
        next_word = get_word(words, index + 1)
        if opening_index is None:
            if not next_word.separator and (word.separator or word.text == '"') and next_word.text[-1:].isalnum():
                opening_index = index
        elif word.text == words[opening_index].text and (word.text == '"' or not words[index - 1].is_alphabetic):
            quotations.append(range(opening_index + 1, index))
            opening_index = None
    return quotations


def capitalize_first(text: str) -> str:
    """Return `text` with its first letter in uppercase, and the others unchanged."""
    return text[:1].upper() + text[1:]


def match_case(replacement: str, original: str) -> str:
    """Return the lowercase `replacement` with the capitals of `original`. The pronoun "I" always has one."""
    if len(original) > 1 and original.isupper():
        return replacement.upper()
    return capitalize_first(replacement) if original[0].isupper() or re.match(r"i\b", replacement) else replacement
