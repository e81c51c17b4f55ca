"""The `Essay` type, which every reader returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Essay:
    """An essay, or the reason why it could not be read.

    Attributes:
        id: The id column's value, else the file name, else the position in the table.
        text: The text, or None if it could not be read.
        error: Why `text` is None. The readers store a `Message`, so that each interface can reword its parameters.
        cells: The table row's cells by column name, in column order. Empty for a document.
        row: The `Row.number` of the table row, or None for a document.
        name: The student's name, if the input has one that differs from `id`.
        has_positional_id: Whether `id` is only the row's position, which does not identify a student in another table.
    """

    id: str
    text: str | None
    error: str | None = None
    cells: dict[str, str] = field(default_factory=dict)
    row: int | None = None
    name: str | None = None
    has_positional_id: bool = field(default=False, compare=False)
