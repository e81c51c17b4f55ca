"""Detect a table's header row, and recognize its columns by name."""

import re
from collections.abc import Callable, Iterable, Sequence

from data_tat.file_validation import DOCUMENT_TYPES
from data_tat.tables.cells import has_min_words, is_number, normalize_key

SAMPLE_ROW_COUNT = 200  # rows that header and column detection inspect
MIN_ESSAY_WORDS = 15  # a cell counts as prose from this length
_MAX_QUESTION_WORDS = 80

# In order of preference. Names are compared without case, spaces or punctuation.
_NAME_COLUMN_KEYS = ("student", "studentname", "name", "fullname", "pupil", "candidate")
_ID_COLUMN_KEYS = (
    *("id", "essayid", "textid", "responseid", "submissionid", "studentid", "pupilid", "candidateid"),
    *("studentnumber", "candidatenumber", "username", "userid", "sisuserid", "sisid", "idnumber"),
    *_NAME_COLUMN_KEYS,
    *("emailaddress", "email"),  # the only identifier in some form exports
)
_NAME_PREFIX = r"(please)?(whatis|whats|enter|type|write)?(your|students?|pupils?|recipient)?"
_FULL_NAME_PATTERN = re.compile(
    rf"{_NAME_PREFIX}(full|first(name)?(and)?last|lastnamefirst)?name(firstandlast|firstlast|lastfirst)?\d?"
)
_FIRST_NAME_PATTERN = re.compile(rf"{_NAME_PREFIX}((first|given|fore)names?|first)")
_LAST_NAME_PATTERN = re.compile(rf"{_NAME_PREFIX}((last|family|sur)name|last)")
_TIME_COLUMN_KEYS = ("timestamp", "starttime", "startdate")  # the first column of a form export
_ESSAY_COLUMN_PATTERN = re.compile(
    r"(student|full)?(essay|text|response|answer|writing|submission|composition|story|body)s?(text|body)?\d*"
)
_QUESTION_PATTERN = re.compile(
    r"(\d+[:.)] *)?(please )?(write|describe|tell|explain|discuss|paste|type|compare|in your)\b.*|.*\?"
)
_PHRASE_PATTERN = re.compile(r'[A-Z][^.!;"\t\r\n]*')
_FILE_COLUMN_PATTERN = re.compile(r"(essay)?(file|document)(name|path)?|path")
_URL_PATTERN = re.compile(r"https?://\S+", re.IGNORECASE)
_UNSUPPORTED_SUFFIXES = (
    *(".doc", ".docm", ".dotx", ".pages", ".gdoc", ".wps", ".tex", ".zip"),
    *(".jpg", ".jpeg", ".png", ".heic", ".tif", ".tiff"),
)
_FILE_SUFFIXES = (*DOCUMENT_TYPES, *_UNSUPPORTED_SUFFIXES)


def get_column_key(name: str) -> str:
    """Return `name` normalized, without spaces, punctuation or the suffix that `deduplicate_names` adds."""
    return re.sub(r" \(\d+\)$|[\W_]", "", normalize_key(name))


def matches_most_cells(predicate: Callable[[str], bool], cells: Iterable[str]) -> bool:
    """Return whether there are non-blank cells and at least half of them satisfy `predicate`."""
    matches = [predicate(cell) for cell in cells if cell.strip()]
    return bool(matches) and 2 * sum(matches) >= len(matches)


def _could_be_column_name(cell: str) -> bool:
    return not (has_min_words(cell, 6) or is_number(cell) or is_file_name(cell))


def _is_recognized_key(key: str) -> bool:
    patterns = _ESSAY_COLUMN_PATTERN, _FULL_NAME_PATTERN, _FIRST_NAME_PATTERN, _LAST_NAME_PATTERN
    return key in _ID_COLUMN_KEYS or key in _TIME_COLUMN_KEYS or any(pattern.fullmatch(key) for pattern in patterns)


def _is_prose_column(cells: Sequence[str]) -> bool:
    return matches_most_cells(lambda cell: has_min_words(cell, MIN_ESSAY_WORDS), cells)


def is_essay_column_name(column: str) -> bool:
    """Return whether `column` is a common name for an essay column, such as "essay", "Full text" or "Answer 1"."""
    return bool(_ESSAY_COLUMN_PATTERN.fullmatch(get_column_key(column)))


def _is_question(cell: str) -> bool:
    """Return whether `cell` is a question or an instruction, which a form export uses as a column name."""
    return not has_min_words(cell, _MAX_QUESTION_WORDS + 1) and bool(_QUESTION_PATTERN.fullmatch(normalize_key(cell)))


def could_be_heading(cell: str) -> bool:
    """Return whether `cell` could be a column name, including a question or a phrase without a full stop."""
    is_phrase = _PHRASE_PATTERN.fullmatch(cell.strip()) and not has_min_words(cell, MIN_ESSAY_WORDS)
    return _could_be_column_name(cell) or _is_question(cell) or bool(is_phrase)


def is_header(cells: Sequence[str]) -> bool:
    """Return whether a row has a recognized column name, or only cells that could be column names."""
    return any(_is_recognized_key(get_column_key(cell)) for cell in cells) or all(map(_could_be_column_name, cells))


def is_file_name(cell: str) -> bool:
    """Return whether `cell` is a file name or a URL, which must never be scored as an essay."""
    name = cell.strip()
    if not (name[-10:].lower().endswith(_FILE_SUFFIXES) or _URL_PATTERN.fullmatch(name)):
        return False
    return "\n" not in name and not has_min_words(name, MIN_ESSAY_WORDS)


def is_file_name_column(column: str, cells: Sequence[str]) -> bool:
    """Detect a column of file names.

    Args:
        column: The column's name.
        cells: A sample of its cells.

    Returns:
        True if most cells are file names, or if the column has a name such as "file" and does not contain prose.
    """
    return matches_most_cells(is_file_name, cells) or (
        bool(_FILE_COLUMN_PATTERN.fullmatch(get_column_key(column))) and not _is_prose_column(cells)
    )


def find_header(rows: Sequence[Sequence[str]], expected_columns: Sequence[str]) -> tuple[int, tuple[int, int]]:
    """Find the header among a table's first rows.

    Rows above the header are discarded, so a row after the first is a candidate only if those rows look like a title.
    Either each of them is narrower or is a "Label:" line, or else the candidate follows an empty row and contains only
    column names, at least one of them recognized.

    Args:
        rows: The first rows, including empty ones.
        expected_columns: Column names to recognize, in addition to the common id and essay column names.

    Returns:
        The header's index in `rows`, and a rank for comparing parses of one file, where higher is better. The rank is
        (recognized name count, count of cells that could be names), or (-1, -1) if every row is empty.
    """
    expected_keys = {normalize_key(name) for name in expected_columns}
    best_index, best_rank = 0, (-1, -1)
    max_width, has_prose_above, follows_empty_row = 0, False, False
    for index, row in enumerate(rows):
        cells = [cell for cell in row if cell.strip()]
        if cells:
            width = len(cells)
            name_count = sum(map(could_be_heading, cells))
            keys = [get_column_key(cell) for cell in cells if len(cell) < 40]
            recognized_count = sum(normalize_key(cell) in expected_keys for cell in cells if len(cell) < 2000)
            recognized_count += sum(map(_is_recognized_key, keys))
            has_only_names = name_count == width
            is_below_title = width > max_width and (recognized_count or (has_only_names and not has_prose_above))
            starts_new_block = (
                follows_empty_row
                and recognized_count
                and all(_could_be_column_name(cell) or _is_question(cell) for cell in cells)
                and not (has_prose_above and max_width >= width)
            )
            rank = recognized_count, name_count
            if (best_rank[0] < 0 or is_below_title or starts_new_block) and rank > best_rank:
                best_index, best_rank = index, rank
            is_metadata_row = width <= 2 and (cells[0].rstrip().endswith(":") or cells[0].startswith("#"))
            if not is_metadata_row:
                max_width = max(max_width, width)
            has_prose_above = has_prose_above or any(
                has_min_words(cell, MIN_ESSAY_WORDS) and not _is_question(cell) for cell in cells
            )
        follows_empty_row = not cells
    return best_index, best_rank


def find_id_column(columns: Sequence[str]) -> str | None:
    """Find the id column by its name.

    Args:
        columns: The column names, in order.

    Returns:
        The column with the most preferred id name, else the first column if its name has the word "id" (such as
        "Entry ID"), else None.
    """
    column_by_key = {get_column_key(column): column for column in reversed(columns)}
    fallback = next((column for column in columns[:1] if "id" in re.split(r"[\W_]", normalize_key(column))), None)
    return next((column_by_key[key] for key in _ID_COLUMN_KEYS if key in column_by_key), fallback)


def find_name_columns(columns: Sequence[str]) -> list[str]:
    """Find the columns that hold the student's name.

    Args:
        columns: The column names, in order.

    Returns:
        The first name and last name columns, else one column of full or partial names, else an empty list.
    """

    def filter_columns(pattern: re.Pattern[str]) -> list[str]:
        return [column for column in columns if pattern.fullmatch(get_column_key(column))][:1]

    first_name, last_name = filter_columns(_FIRST_NAME_PATTERN), filter_columns(_LAST_NAME_PATTERN)
    full_name = filter_columns(_FULL_NAME_PATTERN) or filter_columns(re.compile("|".join(_NAME_COLUMN_KEYS)))
    if last_name and not first_name:  # beside "Surname", "Name" is the first name
        first_name = filter_columns(re.compile("name"))
    return first_name + last_name if first_name and last_name else full_name or first_name or last_name
