"""Find and read the column that says which prompt each essay answers."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from data_tat.errors import InputError, Message, Parameter
from data_tat.essay_type import Essay
from data_tat.tables.cells import is_number, normalize_key, parse_number
from data_tat.tables.table import Table

MIN_DETECTED_PROMPT_ESSAYS = 3
MAX_PROMPT_NAME_LENGTH = 80

# In order of preference. Names are compared without case, spaces or punctuation.
_PROMPT_COLUMN_PATTERNS = [
    re.compile(rf"(essay|writing)?{noun}(id|name|title|number|no|code|text)?")
    for noun in ("prompt", "(?<=essay)set", "assignment", "task", "question")
]


def read_prompts(
    table: Table, essays: Sequence[Essay], prompt_column: str | None, label_columns: Collection[str]
) -> tuple[list[str] | None, list[str]]:
    """Read each essay's prompt.

    Args:
        table: The table.
        essays: The rows to read.
        prompt_column: The column's name. None detects it by its name and its values, and "" turns detection off.
        label_columns: The columns of labels, which cannot be the prompt column.

    Returns:
        Each essay's prompt, or None if there are not several prompts, and then the notes for the user. Values that
        differ only in case, whitespace or number format get one name, and a blank cell gives "".

    Raises:
        InputError: If `prompt_column` is missing or has labels, or no two essays share one of its values.
    """
    column = table.require_column(prompt_column) if prompt_column else None
    if column and column in label_columns:
        raise InputError(t"{column!r} holds marks, so it cannot be {Parameter('prompt_column')}.")
    if prompt_column is None:
        column = _detect_prompt_column([name for name in table.columns if name not in label_columns], essays)
    if column is None:
        return None, []
    prompts = _read_prompt_names(essays, column)
    essay_counts = Counter(filter(None, prompts))
    if len(essay_counts) < 2:
        return None, [f"The column {column!r} names fewer than two prompts, so all essays are taken as one prompt's."]
    if max(essay_counts.values()) < 2:
        raise InputError(
            t"{table.name}: no two essays have the same value in {column!r}. Fill in the prompt on every row, "
            t"or choose another {Parameter('prompt_column')}."
        )
    note = (
        t"The column {column!r} has {len(essay_counts):,} prompts, so agreement is measured within each and averaged."
    )
    if prompt_column is None:
        note += t" If it does not name prompts, rename it or set {Parameter('prompt_column')}."
    notes: list[str] = [Message(note)]
    if excluded_count := sum(essay_counts[prompt] < 2 for prompt in prompts):
        notes.append(
            f"Essays that have no prompt, or are their prompt's only one: {excluded_count:,}. "
            "They are used, but do not count in within-prompt figures such as QWK."
        )
    return prompts, notes


def _detect_prompt_column(columns: Sequence[str], essays: Sequence[Essay]) -> str | None:
    """Return the preferred column that has a prompt column's name and whose repeated values cover most essays."""
    for pattern in _PROMPT_COLUMN_PATTERNS:
        for column in columns:
            if pattern.fullmatch(re.sub(r"[\W_]", "", normalize_key(column))):
                essay_counts = Counter(filter(None, _read_prompt_names(essays, column)))
                sizes = [count for count in essay_counts.values() if count >= MIN_DETECTED_PROMPT_ESSAYS]
                if len(sizes) > 1 and 2 * sum(sizes) > len(essays):
                    return column
    return None


def _read_prompt_names(essays: Sequence[Essay], column: str) -> list[str]:
    """Name each prompt by its first spelling. A long one is numbered, as results repeat the name on every row."""
    name_by_key: dict[str | float, str] = {"": ""}
    names = []
    for essay in essays:
        cell = " ".join(essay.cells[column].split())
        # "1.0" is "1", but "1.10" is not "1.1".
        key = parse_number(cell) if is_number(cell) and parse_number(cell).is_integer() else normalize_key(cell)
        name = cell if len(cell) <= MAX_PROMPT_NAME_LENGTH else f"(long text {len(name_by_key)})"
        names.append(name_by_key.setdefault(key, name))
    return names
