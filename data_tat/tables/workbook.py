"""Select the sheets of a workbook that contain essays, and combine them into one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data_tat.errors import InputError, Message
from data_tat.tables.cells import deduplicate_names, has_min_words, normalize_key
from data_tat.tables.columns import (
    MIN_ESSAY_WORDS,
    SAMPLE_ROW_COUNT,
    find_header,
    find_id_column,
    find_name_columns,
    is_essay_column_name,
    is_header,
)
from data_tat.tables.essay_columns import (
    MAX_COMPARABLE_RATIO,
    MIN_OVERRIDING_RATIO,
    MIN_PARAGRAPH_WORDS,
    find_essay_columns,
)
from data_tat.tables.sheets import Sheet
from data_tat.tables.table import Row, Table, build_table, format_names

OVERFLOW_SHEET_TITLE = "Long cells"  # in an XLSX gradebook

# A title such as "Prompt B" is not a reference sheet's, because it often names the students who answered that prompt.
_REFERENCE_TITLE_PATTERN = re.compile(r"rubric|criteria|instruction|direction|prompt(?! \w)|read ?me|notes", re.I)


def combine_sheets(path: Path, sheets: Sequence[Sheet], expected_columns: Sequence[str]) -> Table:
    """Build one table from a workbook.

    Args:
        path: The workbook's file.
        sheets: Its non-empty sheets.
        expected_columns: Column names that help to select the sheets and to detect their headers.

    Returns:
        The rows of every visible sheet with essays, else of the sheet with the most `expected_columns`, else of the
        largest. With several sheets, the columns are their union, after `Table.sheet_column`. A note names each other
        sheet.

    Raises:
        InputError: If no visible sheet has a cell.
    """
    visible_sheets = [sheet for sheet in sheets if not sheet.is_hidden]
    hidden_titles = [sheet.title for sheet in sheets if sheet.is_hidden]
    if not visible_sheets:
        hidden_clause = f", apart from the hidden {format_names(hidden_titles)}" * bool(hidden_titles)
        raise InputError(f"{path} is empty{hidden_clause}. Give a table with a header and a row for each essay.")
    tables: dict[str, Table] = {}
    for sheet in visible_sheets:
        name = f"{path}, sheet {sheet.title!r}" if len(sheets) > 1 else str(path)
        tables[sheet.title] = _build_sheet_table(name, path, sheet, expected_columns)
    if len(tables) > 1:
        tables |= {sheet.title: _restore_header(path, sheet, tables) for sheet in visible_sheets}
    titles = _select_titles(tables, expected_columns) if len(tables) > 1 else list(tables)
    notes = [note for title in titles for note in tables[title].notes]
    for omitted_titles, reason in (
        ([title for title in tables if title not in titles], "no column of essays was detected"),
        (hidden_titles, "hidden"),
    ):
        if omitted_titles:
            noun = "sheets" if len(omitted_titles) > 1 else "sheet"
            notes.append(Message(f"{path}: left out the {noun} {format_names(omitted_titles)} ({reason})."))
    if len(titles) == 1:
        return replace(tables[titles[0]], name=str(path), sheets={titles[0]: tables[titles[0]]}, notes=notes)
    return replace(_concatenate_tables(path, {title: tables[title] for title in titles}), notes=notes)


def _build_sheet_table(name: str, path: Path, sheet: Sheet, expected_columns: Sequence[str]) -> Table:
    rows = sorted(sheet.rows.items())
    first_rows = [sheet.rows.get(rows[0][0] + offset, []) for offset in range(SAMPLE_ROW_COUNT)]
    header_number = rows[0][0] + find_header(first_rows, expected_columns)[0]
    title_rows = [row for row in rows if row[0] < header_number]
    body_rows = rows[len(title_rows) + 1 :]
    return build_table(name, path, title_rows, sheet.rows[header_number], lambda: body_rows)


def _restore_header(path: Path, sheet: Sheet, tables: dict[str, Table]) -> Table:
    """Return the table of `sheet`. If it starts with an essay, use the header of a sheet with the same layout."""
    table = tables[sheet.title]
    prose_indices = [index for index, name in enumerate(table.columns) if has_min_words(name, MIN_ESSAY_WORDS)]
    if not prose_indices or len(table.columns) == 1 or is_header(table.columns) or find_essay_columns(table.profiles):
        return table
    header: list[str] = []
    note = f"{table.name} has no header, so its columns were numbered."
    used_indices = {index for cells in sheet.rows.values() for index, cell in enumerate(cells) if cell.strip()}
    for title, other in tables.items():
        essay_indices = [other.columns.index(column) for column in find_essay_columns(other.profiles)]
        if essay_indices == prose_indices and used_indices == set(range(len(other.columns))):
            header, note = other.columns, f"{table.name} has no header, so that of the sheet {title!r} was used."
            break
    return replace(build_table(table.name, path, [], header, sorted(sheet.rows.items()).copy), notes=[Message(note)])


def _select_titles(tables: dict[str, Table], expected_columns: Sequence[str]) -> list[str]:
    """Return the titles of the sheets to read, in order."""
    tables = {title: table for title, table in tables.items() if title != OVERFLOW_SHEET_TITLE}
    matches = {title: list(filter(None, map(table.get_column, expected_columns))) for title, table in tables.items()}
    # A trait's name also heads a column of prose on a rubric sheet.
    label_columns = {
        column for title, table in tables.items() for column in matches[title] if not table.profiles[column].text_count
    }
    essay_columns: dict[str, list[str]] = {}
    for title, table in tables.items():
        columns = [column for column in matches[title] if table.profiles[column].has_prose]
        columns = [column for column in columns if column not in label_columns] or find_essay_columns(table.profiles)
        if any(table.profiles[column].cell_count for column in columns):
            essay_columns[title] = columns
    if essay_columns:
        return _select_class_titles(tables, essay_columns)
    return [max(tables, key=lambda title: (len(matches[title]), sum(len(row.cells) for row in tables[title])))]


def _select_class_titles(tables: dict[str, Table], essay_columns: dict[str, list[str]]) -> list[str]:
    """Return the titles in `essay_columns` whose text is students' essays, and not a rubric or comments."""
    mean_words = {
        title: max(tables[title].profiles[column].mean_words for column in columns)
        for title, columns in essay_columns.items()
    }
    min_essay_words = min(MIN_PARAGRAPH_WORDS, max(mean_words.values()) / MIN_OVERRIDING_RATIO)
    ordinary_titles = [title for title in essay_columns if not _REFERENCE_TITLE_PATTERN.search(title)]

    def is_class_sheet(title: str) -> bool:
        table, columns = tables[title], essay_columns[title]
        if not any(table.profiles[column].text_count or table.profiles[column].has_file_name for column in columns):
            return False
        has_students = bool(find_id_column(table.columns) or find_name_columns(table.columns))
        if any(map(is_essay_column_name, columns)):
            return has_students or title in ordinary_titles
        has_files = any(table.profiles[column].has_file_name for column in columns)
        return has_students and title in ordinary_titles and (has_files or mean_words[title] >= min_essay_words)

    class_titles = list(filter(is_class_sheet, essay_columns)) or ordinary_titles or list(essay_columns)

    def resembles_class_sheet(title: str) -> bool:
        if any(essay_columns[title] == essay_columns[other] for other in class_titles):
            return True
        is_long = any(MAX_COMPARABLE_RATIO * mean_words[title] >= mean_words[other] for other in class_titles)
        return is_long and title in ordinary_titles and len(tables[title].columns) > 1

    return list(filter(resembles_class_sheet, essay_columns))


def _concatenate_tables(path: Path, tables: dict[str, Table]) -> Table:
    """Return the rows of all `tables`, in which columns whose names differ only in case or spacing are merged."""
    column_by_key: dict[str, str] = {}
    sheets: dict[str, Table] = {}
    for title, table in tables.items():
        names = deduplicate_names(column_by_key.setdefault(normalize_key(column), column) for column in table.columns)
        rows = [Row(row.number, dict(zip(names, row.cells.values(), strict=True))) for row in table]
        aliases = {alias: names[table.columns.index(column)] for alias, column in table.aliases.items()}
        sheets[title] = replace(table, columns=names, iter_rows=rows.__iter__, aliases=aliases)
    empty_cells = {column: "" for table in sheets.values() for column in table.columns}
    sheet_column = deduplicate_names([*empty_cells, "Sheet"])[-1]

    def iter_rows() -> Iterator[Row]:
        for title, table in sheets.items():
            yield from (Row(row.number, {sheet_column: title} | empty_cells | row.cells) for row in table)

    aliases = {alias: column for table in sheets.values() for alias, column in table.aliases.items()}
    return Table(str(path), [sheet_column, *empty_cells], iter_rows, path, sheet_column, sheets, aliases=aliases)
