"""Estimate how text wraps in Arial, so that a handout can be paginated without a browser."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

# Each width, in em, is an upper bound for its characters in Arial, Helvetica and Liberation Sans.
_WIDTH_CLASSES = {
    0.28: " ijlftI.,:;!'‘’/[]\\|",
    0.36: 'r()-"“”',
    0.5: "cksvxyzJ",
    0.56: "abdeghnopquL0123456789?$#_–",
    0.73: "wABCDEFHKNPRSTUVXYZ&+<=>~*^`{}",
    0.84: "mGMOQ",
}
_CHARACTER_WIDTHS = {character: width for width, characters in _WIDTH_CLASSES.items() for character in characters}
DEFAULT_WIDTH, FULL_WIDTH = 1.02, 1.4  # in em, for other characters; the second is for ideographs and emoji


@lru_cache(maxsize=16384)
def measure_word(word: str) -> float:
    """Return an upper estimate of the width of `word`, in em."""
    return sum(
        _CHARACTER_WIDTHS.get(
            character, FULL_WIDTH if unicodedata.east_asian_width(character) == "W" else DEFAULT_WIDTH
        )
        for character in word
    )


def iter_line_counts(word_widths: Iterable[float], line_width: float) -> Iterator[int]:
    """Wrap one paragraph greedily. A word that is wider than a line breaks anywhere.

    Args:
        word_widths: Each word's width, in em.
        line_width: The width of a line, in em.

    Yields:
        The number of lines in use after each word.
    """
    line_count, used_width = 0, math.inf
    for width in word_widths:
        used_width += measure_word(" ") + width
        if used_width > line_width:
            full_line_count, used_width = divmod(width, line_width)
            line_count += 1 + int(full_line_count)
        yield line_count


def count_lines(text: str, line_width: float) -> int:
    """Return the number of lines of `line_width` em that `text` needs, which is 0 if it is empty."""
    return max(iter_line_counts(map(measure_word, text.split()), line_width), default=0)
