"""Decide which essays each input holds, without reading any document."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from data_tat.boilerplate.detection import GroupedEssay
from data_tat.errors import InputError
from data_tat.essay_type import Essay
from data_tat.file_references import AllowFiles
from data_tat.file_validation import TABLE_TYPES
from data_tat.formatting import format_count
from data_tat.gradebook import is_gradebook_table
from data_tat.marking_sheet import ID_COLUMN, is_marking_sheet
from data_tat.submissions.export_layouts import Export, find_exports
from data_tat.submissions.input_files import InputFile, replace_in_message
from data_tat.submissions.reading import AmbiguousSubmissionError, identify_student, read_file_essay, read_submission
from data_tat.table_essays import TableEssayReader, get_class_names, has_inline_essays
from data_tat.tables.cells import format_cell
from data_tat.tables.loading import Source, Table, open_table

_NAMED_DOCUMENTS_CLASS = "The documents"
_STRAY_REASON = "it is not named like the submissions beside it. To score it, give it by itself"
_REPORT_SIGNATURE = b'<meta name="generator" content="essay-tat">'


class _FileSkippedError(Exception):
    """A file in a directory holds no essays to score. An earlier output may be overwritten by the same command."""

    def __init__(self, reason: str, is_output: bool = False) -> None:
        self.reason, self.is_output = reason, is_output


class _TableEntry(NamedTuple):
    name: str
    sheet_column: str | None
    iter_essays: Callable[[str], Iterable[Essay]]  # takes the prefix for ids that are generated from row positions


class _EssayEntry(NamedTuple):
    candidate_ids: tuple[str, ...]  # the first one that no other entry has is the id
    class_names: tuple[str, ...]
    read_essay: Callable[[str], Essay]  # takes the id
    fallback_files: Sequence[InputFile] = ()  # each is an essay if it is ambiguous which one is the submission's


@dataclass
class InputPlan:
    """The tables, documents and submissions to read, in order.

    Attributes:
        text_column: The tables' column of essays or file names, or None to detect it.
        id_column: The tables' column of ids, or None to detect it.
        allow_files: Which files a cell may reference.
        add_note: Receives each message for the user.
        columns: The union of the tables' columns, in order.
        text_columns: Those of `columns` that essays are read from.
        paths: The input files.
    """

    text_column: str | None
    id_column: str | None
    allow_files: AllowFiles
    add_note: Callable[[str], None]
    columns: list[str] = field(default_factory=list)
    text_columns: set[str] = field(default_factory=set)
    paths: list[Path] = field(default_factory=list)
    _entries: list[_TableEntry | _EssayEntry] = field(default_factory=list, init=False)

    def add_essay(self, essay: Essay) -> None:
        """Add an essay that is already read."""
        self._entries.append(_EssayEntry((essay.id,), (_NAMED_DOCUMENTS_CLASS,), lambda id_: replace(essay, id=id_)))

    def add_table(self, source: Source) -> None:
        """Add a table that the user named.

        Raises:
            InputError: If the table is invalid.
        """
        self._entries.append(self._plan_table(self._open_table(source)))

    def add_documents(self, files: list[InputFile]) -> None:
        """Add documents that the user named one by one."""
        self._add_files(_NAMED_DOCUMENTS_CLASS, files, is_directory=False)

    def add_directory(self, label: str, files: list[InputFile]) -> None:
        """Add the `files` of the directory or archive that is named `label`.

        Raises:
            InputError: If none of the files holds essays.
        """
        initial_entry_count = len(self._entries)
        skip_notes = self._add_files(label, files, is_directory=True)
        if len(self._entries) == initial_entry_count:
            advice = " ".join([*skip_notes, "Put documents in it, or give a table by its name."])
            raise InputError(f"{label} has no essays. {advice}")

    def iter_essays(self) -> Iterator[GroupedEssay]:
        """Yield each essay with the names of its classes. One that cannot be read has `error` set."""
        essay_ids = _assign_ids([entry.candidate_ids for entry in self._entries if isinstance(entry, _EssayEntry)])
        for entry in self._entries:
            if isinstance(entry, _TableEntry):
                for essay in entry.iter_essays(f"{format_cell(entry.name)}:" if len(self._entries) > 1 else ""):
                    yield essay, get_class_names(entry.name, entry.sheet_column, essay)
            else:
                for essay in _read_entry(entry, next(essay_ids)):
                    yield essay, entry.class_names

    def _add_files(self, label: str, files: list[InputFile], is_directory: bool) -> list[str]:
        """Add the entries for `files`, and return the notes about those that were skipped."""
        exports = find_exports(files, is_directory)
        entries: dict[InputFile, _TableEntry | _EssayEntry] = dict(self._plan_submissions(label, exports))
        submissions = [submission for export in exports for submission in export.submissions]
        used_files = {file for submission in submissions for file in submission.files + submission.earlier_files}
        stray_files = {file for export in exports for file in export.other_files}
        skip_notes, output_paths, document_count = [], set(), 0
        for file in files:
            if file in used_files or file.is_directory:
                continue
            try:
                if file.suffix in TABLE_TYPES:
                    entries[file] = self._plan_listed_table(file, is_stray=file in stray_files)
                elif is_directory and _is_report(file):
                    raise _FileSkippedError("it is an earlier report", is_output=True)
                elif file in stray_files:
                    raise _FileSkippedError(_STRAY_REASON)
                else:
                    entries[file] = _plan_document(label, file)
                    document_count += 1
            except _FileSkippedError as skip:
                skip_notes.append(f"{file.label} was skipped: {skip.reason}.")
                output_paths.update([file.path] if skip.is_output else [])
            except InputError as error:
                entries[file] = _plan_document(label, replace(file, error=error.message))
        self._entries += [entries[file] for file in files if file in entries]
        paths = dict.fromkeys(file.archive_path or file.path for file in files if not file.is_directory)
        self.paths += [path for path in paths if path and path not in output_paths]
        if document_count and is_directory:
            self.add_note(f"{label}: {format_count(document_count, 'other document' if exports else 'document')}.")
        for note in skip_notes:
            self.add_note(note)
        return skip_notes

    def _plan_submissions(self, label: str, exports: list[Export]) -> Iterator[tuple[InputFile, _EssayEntry]]:
        """Yield the entry of each submission, with its first file."""
        for export in exports:
            class_names = _get_class_names(label, export.parts)
            submission_count = format_count(len(export.submissions), "submission")
            self.add_note(f"{class_names[-1]}: {export.description} with {submission_count}.")
            for submission in export.submissions:
                name, user_id = identify_student(submission)
                if submission.earlier_files:
                    labels = ", ".join(file.label for file in submission.earlier_files)
                    self.add_note(f"{name}: read the last attempt, and left out {labels}.")
                candidate_ids = (name, f"{name} ({user_id})" if user_id else name, f"{class_names[-1]}/{name}", name)
                read_essay = partial(read_submission, submission, add_note=self.add_note)
                fallback_files = () if export.is_certain else submission.files
                yield submission.files[0], _EssayEntry(candidate_ids, class_names, read_essay, fallback_files)

    def _open_table(self, source: Source) -> Table:
        return open_table(source, [name for name in (self.text_column, self.id_column) if name is not None])

    def _require_essay_table(self, table: Table, is_stray: bool) -> None:
        """Raise `_FileSkippedError` unless a table that was found in a directory has essays of its own."""
        if is_gradebook_table(table):
            raise _FileSkippedError("it holds earlier results", is_output=True)
        if is_marking_sheet(table.columns):
            raise _FileSkippedError("it is a marking sheet. To read its essays, give it by itself", is_output=True)
        if table.columns == [ID_COLUMN] and table.name.lower().endswith(".jsonl"):
            raise _FileSkippedError("it holds only ids", is_output=True)
        has_essays = has_inline_essays(table, self.text_column)
        if is_stray or not has_essays:
            raise _FileSkippedError(_STRAY_REASON if has_essays else "no essay column was detected")

    def _plan_table(self, table: Table) -> _TableEntry:
        reader = TableEssayReader(table, self.text_column, self.id_column, self.allow_files)
        self.paths += reader.iter_paths()
        self._register_table(reader, reader.notes)
        return _TableEntry(table.name, table.sheet_column, reader.iter_essays)

    def _plan_listed_table(self, file: InputFile, is_stray: bool) -> _TableEntry:
        """Plan a table in a directory or an archive. One in an archive is extracted again for each iteration."""
        if file.path:
            self._require_essay_table(table := self._open_table(file.path), is_stray)
            return self._plan_table(table)
        build_reader = partial(
            TableEssayReader, text_column=self.text_column, id_column=self.id_column, allow_files=False
        )
        with file.extract_entry() as path:
            self._require_essay_table(table := self._open_table(path), is_stray)
            reader = build_reader(table)
        self._register_table(reader, [replace_in_message(note, str(path), file.label) for note in reader.notes])

        def iter_essays(id_prefix: str) -> Iterator[Essay]:
            with file.extract_entry() as path:
                for essay in build_reader(self._open_table(path)).iter_essays(id_prefix):
                    yield replace(essay, error=essay.error and replace_in_message(essay.error, str(path), file.label))

        return _TableEntry(file.label, table.sheet_column, iter_essays)

    def _register_table(self, reader: TableEssayReader, notes: Iterable[str]) -> None:
        self.columns += [column for column in reader.table.columns if column not in self.columns]
        self.text_columns.update(reader.get_text_columns())
        for note in notes:
            self.add_note(note)


def _plan_document(label: str, file: InputFile) -> _EssayEntry:
    candidate_ids = (file.relative_path, format_cell(file.path.as_posix()) if file.path else file.label)
    return _EssayEntry(candidate_ids, _get_class_names(label, file.parts[:-1]), partial(read_file_essay, file))


def _read_entry(entry: _EssayEntry, essay_id: str) -> list[Essay]:
    """Return the essay of `entry`, or one for each of its `fallback_files`."""
    try:
        return [entry.read_essay(essay_id)]
    except InputError as error:
        if not (entry.fallback_files and isinstance(error, AmbiguousSubmissionError)):
            return [Essay(essay_id, None, error.message)]
    is_name_unique = essay_id == entry.candidate_ids[0]
    return [_read_file(file, file.relative_path if is_name_unique else file.label) for file in entry.fallback_files]


def _read_file(file: InputFile, essay_id: str) -> Essay:
    try:
        return read_file_essay(file, essay_id)
    except InputError as error:
        return Essay(essay_id, None, error.message)


def _get_class_names(label: str, directory_parts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of an input and of each subdirectory down to `directory_parts`. Any of them can be a class."""
    return tuple("/".join((label, *directory_parts[:length])) for length in range(len(directory_parts) + 1))


def _assign_ids(candidate_lists: list[tuple[str, ...]]) -> Iterator[str]:
    """Yield each entry's first candidate id that no other entry has, else its last one with a number if repeated."""
    candidate_counts = Counter(candidate for candidates in candidate_lists for candidate in set(candidates))
    id_counts: Counter[str] = Counter()
    for candidates in candidate_lists:
        essay_id = next((candidate for candidate in candidates if candidate_counts[candidate] == 1), candidates[-1])
        id_counts[essay_id] += 1
        yield essay_id if id_counts[essay_id] == 1 else f"{essay_id} ({id_counts[essay_id]})"


def _is_report(file: InputFile) -> bool:
    """Return whether `file` is an HTML report that this package wrote."""
    if file.suffix in (".html", ".htm"):
        with suppress(InputError), file.open_stream() as stream:
            return _REPORT_SIGNATURE in stream.read(1024)
    return False
