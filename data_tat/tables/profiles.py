"""Summarize the contents of a table's columns in one pass and in bounded memory."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, repeat

from data_tat.tables.cells import has_min_words
from data_tat.tables.columns import MIN_ESSAY_WORDS, SAMPLE_ROW_COUNT, is_file_name
from data_tat.tables.markup import strip_markup

_MIN_SENTENCE_WORDS = 5


def is_sentence(text: str) -> bool:
    """Return whether `text` has at least a short sentence, unlike a name, a status or a date."""
    words = text.split(maxsplit=MIN_ESSAY_WORDS)
    min_word_count = 3 if text.endswith((".", "!", "?")) else _MIN_SENTENCE_WORDS
    return len(words) >= MIN_ESSAY_WORDS or sum(word[0].isalpha() for word in words) >= min_word_count


@dataclass
class ColumnProfile:
    """A fixed-size summary of all the non-blank cells of one column.

    Attributes:
        cells: The first `SAMPLE_ROW_COUNT` cells.
        cell_count: The number of cells.
        text_count: The number of cells that satisfy `is_sentence`, which are called texts.
        word_counts: The length in words of the first `SAMPLE_ROW_COUNT` distinct texts, by hash.
        sampled_text_count: The number of texts, including duplicates, that `word_counts` covers.
        has_blank: Whether the column also has a blank cell.
        has_prose: Whether a cell has at least `MIN_ESSAY_WORDS`.
        has_file_name: Whether a cell is a file name or a URL.
    """

    cells: list[str] = field(default_factory=list)
    cell_count: int = 0
    text_count: int = 0
    word_counts: dict[int, int] = field(default_factory=dict)
    sampled_text_count: int = 0
    has_blank: bool = False
    has_prose: bool = False
    has_file_name: bool = False

    def add_cell(self, cell: str) -> None:
        """Update the profile with the column's next cell."""
        if not cell or cell.isspace():
            self.has_blank = True
            return
        self.cell_count += 1
        if len(self.cells) < SAMPLE_ROW_COUNT:
            self.cells.append(cell)
        if len(cell) < 5:  # shorter than any file name or sentence
            return
        if is_file_name(cell):
            self.has_file_name = True
        elif is_sentence(cell):
            self.text_count += 1
            self.has_prose = self.has_prose or has_min_words(cell, MIN_ESSAY_WORDS)
            if len(self.word_counts) < SAMPLE_ROW_COUNT:
                self.sampled_text_count += 1
                if hash(cell) not in self.word_counts:
                    self.word_counts[hash(cell)] = len(strip_markup(cell).split())

    @property
    def mean_words(self) -> float:
        """The mean length of the distinct texts, in words."""
        return sum(self.word_counts.values()) / max(len(self.word_counts), 1)

    @property
    def total_words(self) -> float:
        """The estimated number of words in the column, with each repeated text counted once."""
        return sum(self.word_counts.values()) * self.text_count / max(self.sampled_text_count, 1)

    @property
    def is_repetitive(self) -> bool:
        """Whether each text occurs twice or more on average, as prompts and stock comments do."""
        return 0 < 2 * len(self.word_counts) <= self.sampled_text_count

    @property
    def is_constant(self) -> bool:
        """Whether the column repeats a single text."""
        return self.is_repetitive and len(self.word_counts) == 1


def profile_columns(rows: Iterable[Collection[str]], min_width: int) -> list[ColumnProfile]:
    """Return a profile for each column of `rows`, which may differ in length, and for at least `min_width` columns."""
    profiles = [ColumnProfile() for _ in range(min_width)]
    for cells in rows:
        while len(profiles) < len(cells):
            profiles.append(ColumnProfile(has_blank=True))
        for profile, cell in zip(profiles, chain(cells, repeat("")), strict=False):
            profile.add_cell(cell)
    return profiles
