"""Build the rows of a marking sheet from a class's essays."""

from collections.abc import Sequence

from data_tat.errors import InputError, Parameter
from data_tat.essays import Essay, EssayCollection
from data_tat.gradebook import find_result_columns, unescape_formula
from data_tat.label_validation import is_missing_label
from data_tat.marking_sheet import (
    ID_COLUMN,
    NAME_COLUMN,
    NOTE_COLUMN,
    SELECTED_COLUMN,
    is_marking_sheet,
    is_reserved_column,
    split_text,
)
from data_tat.tables.cells import format_cell, normalize_key
from essays_tat import MAX_CHARACTERS
from flags_tat import SENSITIVE_PREFIX

SELECTED_SYMBOL = "✓"
SENSITIVE_POINTER = f"See {SENSITIVE_PREFIX} in another row of this column, before you start marking."


def validate_trait_names(names: Sequence[str]) -> None:
    """Raise `InputError` unless `names` can head distinct columns of labels in a marking sheet."""
    if not names or not all(name.strip() for name in names):
        raise InputError(t"{Parameter('traits')} must name at least one trait, and no name may be blank.")
    keys = [_get_key(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        if keys.count(key) > 1:
            raise InputError(t"{Parameter('traits')} names {name!r} twice.")
        if is_reserved_column(key):
            raise InputError(t"The sheet has its own column {key!r}. Use another name than {name!r} for the trait.")


class MarkingSheet:
    """A class's essays, with the user's columns and a column for each trait. It never contains a model's scores.

    Args:
        essays: The essays.
        collection: The collection that `essays` were read from.
        trait_names: The traits. An input column with a trait's name supplies its existing labels.

    Attributes:
        columns: The header.
        rows: Each essay's cells by column, in input order, without `SELECTED_COLUMN` and `NOTE_COLUMN`.
    """

    def __init__(self, essays: Sequence[Essay], collection: EssayCollection, trait_names: Sequence[str]) -> None:
        self._trait_names = trait_names
        input_columns = [column for column in collection.columns if column not in collection.text_columns]
        label_sources = {
            name: [column for column in input_columns if _get_key(column) == _get_key(name)] for name in trait_names
        }
        user_sources = _map_user_columns(essays, collection.columns, input_columns, trait_names)
        self.rows: list[dict[str, str]] = []
        text_columns: dict[str, None] = {}
        for essay in essays:
            text = essay.text or ""
            text_cells = split_text(format_cell(text) if len(text) <= MAX_CHARACTERS else "")
            text_columns |= dict.fromkeys(text_cells)
            row = {ID_COLUMN: format_cell(essay.id), NAME_COLUMN: format_cell(essay.name), **text_cells}
            for column, sources in (label_sources | user_sources).items():
                row[column] = next((cell for source in sources if (cell := essay.cells.get(source, "")).strip()), "")
            self.rows.append(row)
        identity_columns = [ID_COLUMN, NAME_COLUMN] if any(essay.name for essay in essays) else [ID_COLUMN]
        self.columns = [SELECTED_COLUMN, *identity_columns, *trait_names, *text_columns, NOTE_COLUMN, *user_sources]

    def find_labeled_indices(self) -> set[int]:
        """Return the indices of the essays that already have a label for every trait."""
        return {
            index
            for index, row in enumerate(self.rows)
            if not any(is_missing_label(row[name], None) for name in self._trait_names)
        }

    def build_table(
        self, selected_indices: Sequence[int], notes: Sequence[str]
    ) -> tuple[list[str], list[dict[str, str]]]:
        """Lay out the sheet, so that a note about sensitive content is visible without scrolling.

        Args:
            selected_indices: Indices into `rows`.
            notes: The note on each essay, or "". One about sensitive content starts with `SENSITIVE_PREFIX`.

        Returns:
            The header, and the complete rows: the selected essays in order, those with sensitive content, and the
            others. If there is sensitive content, `NOTE_COLUMN` precedes the traits, and the first row mentions it.
        """
        sensitive_indices = [index for index, note in enumerate(notes) if note.startswith(SENSITIVE_PREFIX)]
        symbols = dict.fromkeys(selected_indices, SELECTED_SYMBOL)
        symbols |= {index: "" for index in (*sensitive_indices, *range(len(self.rows))) if index not in symbols}
        columns, notes = list(self.columns), list(notes)
        if sensitive_indices:
            columns.remove(NOTE_COLUMN)
            columns.insert(columns.index(self._trait_names[0]), NOTE_COLUMN)
            if (first_index := next(iter(symbols))) not in sensitive_indices:
                notes[first_index] = f"{SENSITIVE_POINTER} {notes[first_index]}".rstrip()
        return columns, [
            self.rows[index] | {SELECTED_COLUMN: symbol, NOTE_COLUMN: format_cell(notes[index])}
            for index, symbol in symbols.items()
        ]


def _map_user_columns(
    essays: Sequence[Essay], all_columns: Sequence[str], input_columns: Sequence[str], trait_names: Sequence[str]
) -> dict[str, list[str]]:
    """Map the sheet's name for each of the user's other columns to a list of its name in the input."""
    omitted_columns = set(find_result_columns(all_columns))
    if is_marking_sheet(all_columns):
        omitted_columns.update(filter(is_reserved_column, all_columns))
    trait_keys = set(map(_get_key, trait_names))
    sources: dict[str, list[str]] = {}
    for column in input_columns:
        if column in omitted_columns or _get_key(column) in trait_keys:
            continue
        name = column
        if is_reserved_column(_get_key(column)):
            cells = ((essay, unescape_formula(essay.cells.get(column, "")).strip()) for essay in essays)
            if all(cell in ("", essay.id, essay.name) for essay, cell in cells):
                continue
            while name in all_columns or name in sources or _get_key(name) in trait_keys:
                name = f"original_{name}"
        sources[name] = [column]
    return sources


def _get_key(column: str) -> str:
    """Return a key that is equal for the names that `Table.get_column` does not distinguish."""
    return normalize_key(column.replace("_", " ")).replace(" ", "_")
