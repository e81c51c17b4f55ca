"""Read the files of a staged import, with any labels in their tables."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict

from configuration_tat import ConfigError, Rubric
from data_tat.errors import InputError, Message, Parameter
from data_tat.essays import Essay
from data_tat.label_validation import is_missing_label
from data_tat.labeled_rows import PrivateNote
from data_tat.labels import LabeledEssays, read_labels
from data_tat.raters import find_label_columns
from data_tat.table_essays import TableEssayReader
from data_tat.tables.cells import normalize_key
from data_tat.tables.loading import open_table
from essay_tat.distributed import compute_digest
from essay_tat.services.assignments.records import ImportOptions
from essay_tat.services.assignments.rubrics import encode_rubric, select_traits
from essay_tat.services.uploads import StagedUploads, UploadedFile, stage_uploads
from essays_tat import get_essay_error


class ReadEssay(TypedDict):
    """An essay as it was read. Besides `key` and `labels`, these are columns of `essays`."""

    key: str
    labels: dict[str, float]
    source_id: str
    has_positional_id: bool
    name: str | None
    group_key: str
    prompt: str
    error: str | None
    text: str
    cells: dict[str, str]


@dataclass
class ImportReading:
    """What the readers gave, as JSON values. The fields are those of `ImportPreview`, before any correction."""

    rubric: dict[str, object]
    columns: list[str] = field(default_factory=list)
    label_columns: dict[str, str] = field(default_factory=dict)
    essays: list[ReadEssay] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def read_import(
    files: Sequence[UploadedFile], handout: UploadedFile | None, options: ImportOptions, rubric: Rubric
) -> ImportReading:
    """Read uploaded files.

    Args:
        files: Documents, tables and ZIP archives.
        handout: The handout to remove from each essay, or None to remove the paragraphs that most essays share.
        options: The teacher's choices.
        rubric: The assignment's rubric.

    Returns:
        The reading. After an error, it has whatever was read before it, so that the teacher can correct the choices.
    """
    reading = ImportReading(encode_rubric(rubric))
    if not files:
        return reading
    try:
        with stage_uploads(files, handout) as uploads:
            _read_essays(reading, uploads, options)
            _read_labels(reading, uploads, options, rubric)
    except (InputError, ConfigError) as error:
        reading.error = Message(error)
    return reading


def _read_essays(reading: ImportReading, uploads: StagedUploads, options: ImportOptions) -> None:
    reading.columns = uploads.read_columns()
    collection = uploads.read_essays(options.text_column, options.id_column)
    reading.columns = list(dict.fromkeys([*reading.columns, *collection.columns]))  # an archive may hold tables
    for parameter, column in (("name_column", options.name_column), ("groups", options.group_column)):
        if column and column not in reading.columns:
            raise InputError(t"No table has the column {column!r}. Choose another for {Parameter(parameter)}.")
    key_counts: Counter[str] = Counter()
    for essay in collection:
        key_counts[key := _compute_identity(essay)] += 1
        name = essay.cells.get(options.name_column, essay.name) if options.name_column else essay.name
        reading.essays.append(
            ReadEssay(
                key=f"{key}-{key_counts[key]}",
                labels={},
                source_id=essay.id,
                has_positional_id=essay.has_positional_id,
                name=" ".join((name or "").split()) or None,
                group_key=essay.cells.get(options.group_column or "", "").strip(),
                prompt="",
                error=essay.error or get_essay_error(essay.text),
                text=essay.text or "",
                cells=essay.cells,
            )
        )
    reading.notes += collection.notes


def _compute_identity(essay: Essay) -> str:
    """Hash what identifies an essay if its table is replaced. A row's position does not, but its longest cell does."""
    return compute_digest(max(essay.cells.values(), key=len, default="") if essay.has_positional_id else essay.id)


def _read_labels(reading: ImportReading, uploads: StagedUploads, options: ImportOptions, rubric: Rubric) -> None:
    essays_by_table = _list_table_essays(reading, uploads, options)
    if options.traits:
        if len(uploads.tables) != 1:
            raise InputError(
                t"{Parameter('traits')} needs one table of marks, such as an XLSX or CSV file. "
                t"There are {len(uploads.tables)}."
            )
        labeled_essays = _read_table_labels(reading, uploads, uploads.tables[0], options, options.traits)
        reading.rubric = encode_rubric(labeled_essays.rubric)
        reading.label_columns = {name: name for name in labeled_essays.rubric.names}
        _assign_labels(essays_by_table[uploads.tables[0]], labeled_essays, labeled_essays.rubric.names)
        return
    table_columns = uploads.read_columns()
    for name, column in options.label_columns.items():
        if column and name in rubric.names and column not in table_columns:
            raise InputError(f"No table has the column {column!r}. Choose another for the marks of {name!r}.")
    for path in uploads.tables:
        if names_by_column := _match_label_columns(reading, path, options, rubric):
            table_rubric = select_traits(rubric, list(names_by_column.values()))
            if any(column != name for column, name in names_by_column.items()):
                table_rubric = Rubric(tuple(replace(rubric[name], name=key) for key, name in names_by_column.items()))
            labeled_essays = _read_table_labels(reading, uploads, path, options, table_rubric)
            _assign_labels(essays_by_table[path], labeled_essays, list(names_by_column.values()))
    trait_keys = set(map(normalize_key, rubric.names))
    if any(normalize_key(column) in trait_keys for column in reading.columns if column not in table_columns):
        reading.notes.append("Marks in a table inside a ZIP file are not read. Upload the table by itself.")


def _match_label_columns(reading: ImportReading, path: Path, options: ImportOptions, rubric: Rubric) -> dict[str, str]:
    """Return each trait's name by the name under which `read_labels` finds it, or nothing if no cell has a label."""
    table, names_by_column, has_label = open_table(path), dict[str, str](), False
    for trait in rubric.traits:
        if not (key := options.label_columns.get(trait.name, trait.name)):
            continue
        if columns := list(filter(None, find_label_columns(table, key, rubric.names, optional=True))):
            if key in names_by_column:
                raise InputError(f"The column {key!r} is chosen for both {names_by_column[key]!r} and {trait.name!r}.")
            names_by_column[key], reading.label_columns[trait.name] = trait.name, columns[0]
            has_label |= any(not is_missing_label(row.cells[column], trait) for row in table for column in columns)
    return names_by_column if has_label else {}


def _read_table_labels(
    reading: ImportReading, uploads: StagedUploads, path: Path, options: ImportOptions, traits: Rubric | list[str]
) -> LabeledEssays:
    essays = read_labels(
        path,
        traits,
        get_essay_error,
        options.scale if options.traits else None,
        prompt_column=options.prompt_column,
        template=uploads.handout,
        keep_unlabeled=True,
        text_column=options.text_column,
        id_column=options.id_column,
        allow_files="confined",
    )
    # The private notes are the readers', which `_read_essays` has added.
    reading.notes += [uploads.strip_directory(note) for note in essays.notes if not isinstance(note, PrivateNote)]
    return essays


def _list_table_essays(
    reading: ImportReading, uploads: StagedUploads, options: ImportOptions
) -> dict[Path, list[tuple[str, ReadEssay]]]:
    """Return each table's essays, with the id that each has when its table is read alone, as `read_labels` reads it."""
    remaining_essays, essays_by_table = iter(reading.essays), {}  # the tables' essays come first, in order
    for path in uploads.tables:
        reader = TableEssayReader(open_table(path), options.text_column, options.id_column, allow_files=False)
        pairs = zip(reader.iter_essays(), remaining_essays, strict=False)
        essays_by_table[path] = [(row.id, essay) for row, essay in pairs if row.cells == essay["cells"]]
    return essays_by_table


def _assign_labels(
    table_essays: Sequence[tuple[str, ReadEssay]], essays: LabeledEssays, trait_names: Sequence[str]
) -> None:
    """Give the labels of each of `essays` to the one of `table_essays` that has its id and its text."""
    remaining_essays = iter(table_essays)  # both are in row order
    for index, key in enumerate(zip(essays.ids, essays.texts, strict=True)):
        essay = next((essay for essay_id, essay in remaining_essays if (essay_id, essay["text"]) == key), None)
        if essay is None:
            raise InputError(f"Cannot tell which essay the marks of {key[0]!r} belong to. Import one table at a time.")
        values = zip(trait_names, essays.labels[index].tolist(), strict=True)
        essay["labels"] = {name: value for name, value in values if not math.isnan(value)}
        essay["prompt"] = essays.prompts[index] if essays.prompts else ""
