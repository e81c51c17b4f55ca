"""Read documents, tables, directories, ZIP archives and standard input as one stream of essays."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from data_tat.boilerplate.removal import BoilerplateRemover
from data_tat.documents.heading import strip_heading
from data_tat.documents.loading import read_text_stream
from data_tat.errors import InputError, translate_read_errors
from data_tat.essay_type import Essay
from data_tat.file_references import AllowFiles
from data_tat.file_validation import DOCUMENT_TYPES, TABLE_TYPES, get_file_type, require_exists
from data_tat.input_plan import InputPlan
from data_tat.submissions.archives import ARCHIVE_TYPE, list_archive, list_directory
from data_tat.submissions.input_files import InputFile
from data_tat.submissions.reading import read_file_essay
from data_tat.tables.cells import format_cell
from data_tat.tables.loading import Source, is_dataset


@dataclass
class EssayCollection:
    """The essays of all inputs, in order. They are read lazily, on each iteration.

    Attributes:
        columns: The union of the input tables' columns, in order.
        paths: The input files, which output must not overwrite.
        notes: Messages for the user about what was read and what was left out. Iteration appends those that depend on
            the essays' text, once each, so the list is complete after the first full iteration.
        parts: Callables that each return some of the essays.
        text_columns: Those of `columns` that essays are read from.
    """

    columns: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    parts: list[Callable[[], Iterable[Essay]]] = field(default_factory=list, repr=False)
    text_columns: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[Essay]:
        for read_part in self.parts:
            yield from read_part()


def read_essays(
    inputs: Source | Sequence[Source],
    text_column: str | None = None,
    id_column: str | None = None,
    allow_files: AllowFiles = True,
    template: str | Path | None = None,
) -> EssayCollection:
    """Validate the inputs and return their essays, without the teacher's handout or lists of works cited.

    Args:
        inputs: One input or several. Each is the path of a document, a table, a directory or a ZIP archive, a
            `datasets.Dataset`, or "-" for standard input. Directories and archives are searched recursively. An export
            from Canvas, Moodle, Blackboard or Google Classroom gives one essay per submission.
        text_column: The tables' column of essays or file names, or None to detect it.
        id_column: The tables' column of ids, or None to detect it.
        allow_files: Which files a cell may reference: any (True), none (False), or only those under the table's
            directory ("confined"). A table in an archive references none.
        template: The handout to remove from each essay, in any document format. If None, the paragraphs that most
            essays of a class share are removed.

    Returns:
        The essays. An unreadable document among several, an unreadable table or archive in a directory, an ambiguous
        submission and an untouched worksheet each give an `Essay` with `error` set.

    Raises:
        InputError: If there is no input, a path does not exist, a directory has no essays, a table or an archive in
            `inputs` is invalid, `template` is unreadable, or the only input is an unreadable document.
    """
    sources: Sequence[Source] = [inputs] if isinstance(inputs, str | Path) or is_dataset(inputs) else inputs
    if not sources:
        raise InputError("No essays were given. Name a document, a table or a folder.")
    notes: list[str] = []
    unique_notes: set[str] = set()

    def add_note(note: str) -> None:
        if note not in unique_notes:
            unique_notes.add(note)
            notes.append(note)

    remover = BoilerplateRemover(template, add_note)
    plan = InputPlan(text_column, id_column, allow_files, add_note)
    # Consecutive documents are planned together, because several can belong to one submission.
    for is_document, group in groupby(sources, _is_document):
        if not is_document:
            for source in group:
                _add_source(plan, source)
            continue
        paths = [Path(str(source)) for source in group]
        files = [InputFile(format_cell(str(path)), (format_cell(path.name),), path) for path in paths]
        if len(sources) > 1:
            plan.add_documents(files)
        else:
            get_file_type(paths[0], (*DOCUMENT_TYPES, *TABLE_TYPES, ARCHIVE_TYPE))  # so that its error lists them all
            plan.add_essay(read_file_essay(files[0], files[0].parts[0]))
            plan.paths += paths
    input_paths = plan.paths if template is None else [*plan.paths, Path(template)]
    return EssayCollection(
        plan.columns, input_paths, notes, [lambda: remover.clean_essays(plan.iter_essays())], plan.text_columns
    )


def _is_document(source: Source) -> bool:
    if not isinstance(source, str | Path) or source in ("-", ""):
        return False
    require_exists(path := Path(source))
    return not path.is_dir() and path.suffix.lower() not in (*TABLE_TYPES, ARCHIVE_TYPE)


def _add_source(plan: InputPlan, source: Source) -> None:
    """Add any input but a document to `plan`."""
    if not isinstance(source, str | Path):
        plan.add_table(source)
    elif source == "-":
        with translate_read_errors("Standard input", "text"):
            plan.add_essay(Essay("stdin", strip_heading(read_text_stream(sys.stdin.buffer, "Standard input"))))
    elif source == "":
        raise InputError("An input's name is empty. Name a document, a table or a folder.")
    elif (path := Path(source)).is_dir():
        plan.add_directory(format_cell(str(path)), list_directory(path))
    elif path.suffix.lower() == ARCHIVE_TYPE:
        plan.add_directory(format_cell(str(path)), list_archive(path))
    else:
        plan.paths.append(path)
        plan.add_table(path)
