"""Detect the essay column from the contents of every column. A column's name is only supporting evidence."""

import re
from collections.abc import Collection, Mapping

from data_tat.tables.cells import is_number, normalize_key
from data_tat.tables.columns import (
    could_be_heading,
    get_column_key,
    is_essay_column_name,
    is_file_name_column,
    is_header,
    matches_most_cells,
)
from data_tat.tables.profiles import ColumnProfile

MAX_COMPARABLE_RATIO = 1.75  # between the lengths of two columns that are both plausible essay columns
MIN_OVERRIDING_RATIO = 4  # from this ratio of lengths, contents outweigh a column's name
MIN_PARAGRAPH_WORDS = 30

# Unlike "Submission" or "Response", these names rarely head anything but essays.
_SPECIFIC_NAME_PATTERN = re.compile(r"essay|fulltext|composition")
_VERSION_NAME_PATTERN = re.compile(r"essay|draft|revis|rewrit")
_SERIES_NAME_PATTERN = re.compile(r"(first|second|rough|final|revised)?(draft|version)\d*|part\d+")
# These match whole names, so that a question which contains one of the words does not match.
_ANNOTATION_NAME_PATTERN = re.compile(
    r"(?!.*\b(?:write|response|answer)\b)(?:\w+ ){0,3}"
    r"(?:(?:comment|feedback|note|remark)s?(?: \d+| (?:to|on|for|from)(?: \w+){1,2})?"
    r"|prompt(?: text)?|instructions?|directions|criteri(?:a|on)|descriptors?|rubric|passage|source(?: text)?)"
    r"|(?:teacher|instructor|grader|marker)(?: \w+){1,2}"
)
_PART_NAME_PATTERN = re.compile(r"(intro(duction)?|(main)?body|conclusion)(paragraph)?\d*|para(graph)?\d+")
_CONTINUATION_NAME_PATTERN = re.compile(r"(column|unnamed)\d+|.*(continued|contd)")


def is_continuation_column(column: str) -> bool:
    """Return whether `column` has no name or one such as "Essay (continued)", so that an essay may run on into it."""
    return bool(_CONTINUATION_NAME_PATTERN.fullmatch(get_column_key(column)))


def find_part_columns(profiles: Mapping[str, ColumnProfile]) -> list[str]:
    """Return the text columns that are named as parts of one essay, such as "Paragraph 1" or "Conclusion"."""
    return [
        column
        for column, profile in profiles.items()
        if profile.text_count and _PART_NAME_PATTERN.fullmatch(get_column_key(column))
    ]


def find_essay_columns(profiles: Mapping[str, ColumnProfile], file_columns: Collection[str] = ()) -> list[str]:
    """Find the columns that may contain essays or the names of essay files.

    Args:
        profiles: Each column's profile, in column order.
        file_columns: Columns that are known to name files, although their cells have no file extension.

    Returns:
        The plausible columns, in column order. The essay column is unambiguous only if there is exactly one. There is
        none if the header appears to be a student's row, whose essay would be lost.
    """
    named_columns = [column for column, profile in profiles.items() if _is_named_for_essays(column, profile)]
    file_columns = [
        column
        for column, profile in profiles.items()
        if column in file_columns or (profile.cells and is_file_name_column(column, profile.cells))
    ]
    texts: dict[str, ColumnProfile] = {}
    for column, profile in profiles.items():
        is_text = profile.has_prose or 2 * profile.text_count >= profile.cell_count > 0
        is_overflow = is_continuation_column(column) and any(not _is_annotation_name(other) for other in texts)
        if is_text and not (is_overflow or column in file_columns or _is_answered_question(column, profiles)):
            texts[column] = profile
    candidates = _select_text_columns(texts, named_columns)
    prose_columns = [column for column in candidates if profiles[column].has_prose]
    if named_contents := [column for column in file_columns + prose_columns if column in named_columns]:
        candidates = named_contents + (candidates if set(named_contents) & set(candidates) else [])
    elif prose_columns:
        candidates += file_columns + _find_sparse_named_columns(profiles, named_columns, prose_columns)
    elif file_columns:
        candidates = file_columns
    elif named_columns:
        candidates = [column for column in candidates if column in named_columns] or named_columns
    candidates += _find_sibling_columns(texts, candidates)
    has_header = is_header(list(profiles)) or any(
        could_be_heading(column) and len(column.split()) < profiles[column].mean_words for column in candidates
    )
    return [column for column in profiles if column in candidates and has_header]


def _select_text_columns(texts: Mapping[str, ColumnProfile], named_columns: list[str]) -> list[str]:
    """Return the plausible essay columns among columns of text."""
    student_texts = {column: profile for column, profile in texts.items() if not _is_annotation_name(column)}
    if any(profile.text_count > 1 and not profile.is_repetitive for profile in student_texts.values()):
        student_texts = {column: profile for column, profile in student_texts.items() if not profile.is_constant}
    if not student_texts:
        return []
    columns = sorted(student_texts, key=lambda column: -texts[column].total_words)
    if candidates := _select_by_name(texts, columns, named_columns):
        return candidates
    longest = texts[columns[0]]

    def is_plausible(column: str, profile: ColumnProfile) -> bool:
        has_paragraphs = profile.mean_words >= MIN_PARAGRAPH_WORDS
        if column in student_texts:
            is_displaced = longest.is_repetitive and has_paragraphs and not profile.is_repetitive
            return is_displaced or _is_comparable(profile, longest)
        # This column looks like the teacher's, which is doubtful if the others hold much less text.
        if column in named_columns and _has_specific_name(column):
            return True
        if longest.mean_words < MIN_PARAGRAPH_WORDS and has_paragraphs:
            return not (profile.is_repetitive and _is_annotation_name(column))
        return not profile.is_repetitive and profile.mean_words >= MIN_OVERRIDING_RATIO * longest.mean_words

    return [column for column, profile in texts.items() if is_plausible(column, profile)]


def _select_by_name(texts: Mapping[str, ColumnProfile], columns: list[str], named_columns: list[str]) -> list[str]:
    """Return the plausible ones of `columns`, which are sorted longest first, or none if contents outweigh names."""
    named_texts = [column for column in columns if column in named_columns]
    if not named_texts:
        return []
    named_column = max(named_texts, key=lambda column: _has_specific_name(column) and texts[column].has_prose)
    named, longest = texts[named_column], texts[columns[0]]
    is_specific = _has_specific_name(named_column)
    is_credible = named.has_prose and longest.mean_words < MIN_OVERRIDING_RATIO * named.mean_words
    if _is_comparable(named, longest) or (is_specific and (is_credible or named.mean_words >= MIN_PARAGRAPH_WORDS)):
        versions = [column for column in columns if _VERSION_NAME_PATTERN.search(get_column_key(column))]
        return [column for column in named_texts + versions if _is_comparable(texts[column], named)]
    return [named_column, columns[0]] if is_specific or is_credible else []


def _find_sparse_named_columns(
    profiles: Mapping[str, ColumnProfile], named_columns: list[str], prose_columns: list[str]
) -> list[str]:
    """Return the named columns that may lack text only because no student wrote an essay."""
    if all(profiles[column].mean_words < MIN_PARAGRAPH_WORDS for column in prose_columns):
        return [column for column in named_columns if not profiles[column].text_count]
    return [column for column in named_columns if _has_specific_name(column) and not profiles[column].cells]


def _find_sibling_columns(texts: Mapping[str, ColumnProfile], candidates: list[str]) -> list[str]:
    """Return the other drafts or parts of an essay in `candidates`. Being shorter does not exclude them."""
    columns = [column for column in texts if not _is_annotation_name(column)]
    series_columns = [column for column in columns if _SERIES_NAME_PATTERN.fullmatch(get_column_key(column))]
    part_indices = [columns.index(column) for column in find_part_columns(texts) if column in columns]
    part_columns = columns[part_indices[0] : part_indices[-1] + 1] if part_indices else []
    return [column for group in (series_columns, part_columns) if set(group) & set(candidates) for column in group]


def _is_comparable(profile: ColumnProfile, reference: ColumnProfile) -> bool:
    """Return whether `profile` has about as much text as `reference` or more, in total or per cell."""
    is_common = 10 * profile.text_count >= reference.text_count and profile.is_repetitive <= reference.is_repetitive
    return MAX_COMPARABLE_RATIO * profile.total_words >= reference.total_words or (
        is_common and MAX_COMPARABLE_RATIO * profile.mean_words >= reference.mean_words
    )


def _has_specific_name(column: str) -> bool:
    return bool(_SPECIFIC_NAME_PATTERN.search(get_column_key(column)))


def _is_named_for_essays(column: str, profile: ColumnProfile) -> bool:
    """Return whether `column` has an essay column's name, and holds neither labels nor a few repeated statuses."""
    is_status = not (profile.text_count or profile.has_file_name) and len(set(profile.cells)) < len(profile.cells)
    return (
        is_essay_column_name(column)
        and not matches_most_cells(is_number, profile.cells)
        and (_has_specific_name(column) or not is_status)
    )


def _is_answered_question(column: str, columns: Collection[str]) -> bool:
    """Return whether `column` is "Question N" beside "Answer N" or "Response N", as in Blackboard and Moodle."""
    match = re.fullmatch(r"question(\d*)", get_column_key(column))
    return bool(match and {f"answer{match[1]}", f"response{match[1]}"} & set(map(get_column_key, columns)))


def _is_annotation_name(column: str) -> bool:
    """Return whether `column` is named for the teacher's text. Microsoft Forms uses "Feedback - QUESTION"."""
    key = normalize_key(column)
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"['’]s\b", "", key)))
    return key.startswith("feedback - ") or ("?" not in key and bool(_ANNOTATION_NAME_PATTERN.fullmatch(words)))
