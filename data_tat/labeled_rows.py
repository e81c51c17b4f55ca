"""Select the rows of a table that have a usable essay, with or without labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from configuration_tat import Trait
from data_tat.boilerplate.removal import BoilerplateRemover
from data_tat.errors import InputError, Message
from data_tat.essay_type import Essay
from data_tat.label_validation import is_missing_label, is_status_label
from data_tat.table_essays import TableEssayReader, get_class_names
from data_tat.tables.cells import has_min_words

# Where most essays have `MIN_FULL_ESSAY_WORDS`, a very short cell is a placeholder such as "absent" or "Class average".
MAX_PLACEHOLDER_WORDS = 3
MIN_FULL_ESSAY_WORDS = 30
MAX_LISTED_ROWS = 20  # row numbers in a note
NO_LABELS_REASON = "There are no marks."


class PrivateNote(Message):
    """A note that may contain a local path, an essay's id or essay text. It is shown, but never written to a file."""


def read_labeled_rows(
    reader: TableEssayReader,
    trait_by_column: Mapping[str, Trait | None],
    get_exclusion_reason: Callable[[str], str | None],
    template: str | Path | None,
    keep_unlabeled: bool,
) -> tuple[list[Essay], list[str], list[str]]:
    """Read the rows that have a usable essay and at least one label, with their text as scoring would see it.

    Args:
        reader: The table's reader.
        trait_by_column: Each label column, and the trait whose level names it may contain, if known.
        get_exclusion_reason: Returns why an essay's text is unusable, or None.
        template: The handout to remove from each essay, or None to remove the paragraphs that most essays share.
        keep_unlabeled: Whether to return the text of the usable essays that have no label, instead of excluding them.

    Returns:
        The labeled essays, the texts of the unlabeled ones, and notes on what was read and what was excluded.

    Raises:
        InputError: If `template` or a labeled essay cannot be read, or no row is usable.
    """
    original_essays = list(reader.iter_essays())
    # As in scoring, a handout is detected from all rows, labeled or not, of the whole table and then of each sheet.
    boilerplate_notes: list[str] = []
    remover = BoilerplateRemover(template, boilerplate_notes.append)
    table = reader.table
    essays = list(
        remover.clean_essays(
            (essay, get_class_names(table.name, table.sheet_column, essay)) for essay in original_essays
        )
    )
    full_essay_count = sum(has_min_words(essay.text or "", MIN_FULL_ESSAY_WORDS) for essay in essays)
    excludes_placeholders = 2 * full_essay_count > len(essays)
    usable_essays: list[Essay] = []
    unlabeled_texts: list[str] = []
    excluded_essays: dict[str, list[Essay]] = {}
    shortened_count = 0
    for original, essay in zip(original_essays, essays, strict=True):
        has_label = not all(
            is_missing_label(essay.cells.get(column, ""), trait) for column, trait in trait_by_column.items()
        )
        if original.error and (has_label or not essay.cells):
            raise InputError(original.error)
        text = essay.text or ""
        reason: str | None
        if essay.error:
            reason = "There is no writing of the student's own, only the handout's text or a list of works cited."
        else:
            reason = get_exclusion_reason(text)
        if not reason and excludes_placeholders and is_placeholder(text):
            reason = f"The essay is {MAX_PLACEHOLDER_WORDS} words or fewer, like a note such as 'absent'."
        if not has_label and (reason or not keep_unlabeled):
            reason = NO_LABELS_REASON
        if reason:
            excluded_essays.setdefault(reason, []).append(essay)
        elif not has_label:
            unlabeled_texts.append(text)
        else:
            usable_essays.append(essay)
            shortened_count += essay.text != original.text
    if not usable_essays:
        reasons = " ".join(excluded_essays) or NO_LABELS_REASON
        raise InputError(f"{reader.table.name}: no row has both an essay and a mark. {reasons}")

    notes: list[str] = [PrivateNote(note) for note in (*reader.notes, *boilerplate_notes)]
    if shortened_count:
        notes.append(f"Marked essays from which a handout or a list of works cited was removed: {shortened_count:,}.")
    if unlabeled_texts:
        notes.append(f"Essays with no marks, which serve to show the class's spread: {len(unlabeled_texts):,}.")
    notes += _describe_status_labels(essays, trait_by_column)
    notes += [
        _format_exclusion_note(rows, reason, reader.table.sheet_column) for reason, rows in excluded_essays.items()
    ]
    return usable_essays, unlabeled_texts, notes


def is_placeholder(text: str) -> bool:
    """Return whether `text` has letters and at most `MAX_PLACEHOLDER_WORDS` words."""
    return any(map(str.isalpha, text)) and not has_min_words(text, MAX_PLACEHOLDER_WORDS + 1)


def _describe_status_labels(essays: Sequence[Essay], trait_by_column: Mapping[str, Trait | None]) -> list[str]:
    """Return a note that counts the label cells with a status such as "EX", if there are any."""
    counts = Counter(
        cell.strip()
        for essay in essays
        for column, trait in trait_by_column.items()
        if is_status_label(cell := essay.cells.get(column, ""), trait)
    )
    count_list = ", ".join(f"{status!r} ({count:,})" for status, count in counts.most_common())
    return [f"Read as missing marks, and not as 0: {count_list}."] if counts else []


def _format_exclusion_note(essays: Sequence[Essay], reason: str, sheet_column: str | None) -> str:
    rows = [
        f"{essay.row} of {essay.cells[sheet_column]!r}" if sheet_column else str(essay.row)
        for essay in essays[:MAX_LISTED_ROWS]
    ]
    row_list = ", ".join(rows) + ", ..." * (len(essays) > MAX_LISTED_ROWS)
    return f"Left out {len(essays)} row{'s' * (len(essays) > 1)} ({row_list}). {reason}"
