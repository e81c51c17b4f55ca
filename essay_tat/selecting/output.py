"""Write a selection as a marking sheet or as JSONL, without replacing a user's labels."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from data_tat.atomic_io import write_file_atomically
from data_tat.errors import InputError
from data_tat.gradebook import GRADEBOOK_TYPES, read_unedited_header, unescape_formula, write_gradebook
from data_tat.marking_sheet import ID_COLUMN, NOTE_COLUMN, TEXT_COLUMN, is_marking_sheet, is_reserved_column
from data_tat.tables.cells import is_number, parse_number
from data_tat.tables.loading import open_table
from essay_tat.reports.replacement import check_replaceable
from essay_tat.selecting.sheet import MarkingSheet
from flags_tat import SENSITIVE_PREFIX

OUTPUT_TYPES = (*GRADEBOOK_TYPES, ".jsonl")


def validate_output_type(path: Path) -> None:
    """Raise `InputError` unless the extension of `path` is in `OUTPUT_TYPES`."""
    if path.suffix.lower() not in OUTPUT_TYPES:
        raise InputError(f"{path}: the output's extension must be one of {', '.join(OUTPUT_TYPES)}.")


def check_selection_output(path: Path, sheet: MarkingSheet, input_paths: Iterable[Path], overwrite: bool) -> None:
    """Check that writing a selection loses none of the user's work.

    Args:
        path: The output file, which need not exist.
        sheet: The sheet that is to be written.
        input_paths: Files that must not be replaced, even with `overwrite`.
        overwrite: Whether to allow replacing a file that is not an unedited output.

    Raises:
        InputError: As for `check_replaceable`.
    """
    check_replaceable(path, input_paths, overwrite or _is_unedited_selection(path, sheet))


def write_selection(
    path: Path, sheet: MarkingSheet, selected_indices: Sequence[int], notes: Sequence[str], input_paths: Iterable[Path]
) -> None:
    """Write a selection atomically.

    Args:
        path: The output file. Its extension, from `OUTPUT_TYPES`, selects the format.
        sheet: The class.
        selected_indices: The selected essays, in the order in which to label them.
        notes: The note on each essay, or "".
        input_paths: Files that must not be replaced.

    Raises:
        InputError: If `path` cannot be written.
    """
    if path.suffix.lower() == ".jsonl":
        lines = [json.dumps({"id": sheet.rows[index][ID_COLUMN]}) + "\n" for index in selected_indices]
        with write_file_atomically(path, input_paths) as temporary_path:
            temporary_path.write_text("".join(lines), encoding="utf-8", newline="\n")
        return
    columns, rows = sheet.build_table(selected_indices, notes)
    write_gradebook(
        path,
        columns,
        [],
        [(cells, ()) for cells in rows],
        input_paths,
        sheet_title="Marks",
        wrapped_column=TEXT_COLUMN,
        alert=(NOTE_COLUMN, SENSITIVE_PREFIX),
    )


def _is_unedited_selection(path: Path, sheet: MarkingSheet) -> bool:
    """Return whether `path` is an earlier selection to which nothing has been added."""
    with suppress(InputError):
        if not path.is_file():
            return False
        if path.suffix.lower() == ".jsonl":
            return open_table(path).columns == [ID_COLUMN]
        # A text editor or a script can add a label and leave the header as it was, so the cells are compared too.
        if is_marking_sheet(read_unedited_header(path)):
            return _collect_user_cells(row.cells for row in open_table(path)) <= _collect_user_cells(sheet.rows)
    return False


def _collect_user_cells(rows: Iterable[Mapping[str, str]]) -> set[tuple[object, ...]]:
    """Return (id, column, value) for each non-blank cell outside the layout's own columns."""

    def normalize_cell(cell: str) -> str | float:
        return parse_number(cell) if is_number(cell) else unescape_formula(cell).strip()

    return {
        tuple(map(normalize_cell, (cells.get(ID_COLUMN, ""), column, cell)))
        for cells in rows
        for column, cell in cells.items()
        if cell.strip() and not is_reserved_column(column)
    }
