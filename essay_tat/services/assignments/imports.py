"""Staged imports. Files, choices and corrections wait in the database until the teacher commits them."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median_high
from typing import Any

from configuration_tat import MAX_EXPECTED_LENGTH
from data_tat.boilerplate.removal import remove_boilerplate
from data_tat.errors import InputError, Message
from data_tat.file_validation import DOCUMENT_TYPES
from data_tat.formatting import format_count
from data_tat.tables.cells import normalize_key
from essay_tat.distributed import compute_digest
from essay_tat.services.assignments.edits import normalize_name
from essay_tat.services.assignments.import_reading import ImportReading, ReadEssay, read_import
from essay_tat.services.assignments.jobs import JobRunner, mark_running
from essay_tat.services.assignments.records import ImportOptions, ImportPreview, StagedEssay
from essay_tat.services.assignments.repository import AssignmentRepository, AssignmentState, StoredEssay
from essay_tat.services.assignments.rubric_changes import replace_rubric, validate_rubric_change
from essay_tat.services.assignments.rubrics import decode_rubric
from essay_tat.services.uploads import UploadedFile, stage_uploads
from essay_tat.storage.database import Row, Transaction
from essay_tat.version import __version__
from sensitive_tat import find_sensitive_spans

CORRECTION_FIELDS = ("name", "is_included", "previous_id")
MAX_UPLOAD_BYTES = 500 << 20  # below SQLite's limit on one value
# The class's median length replaces the stored one if it differs by more than this factor, as every essay is then
# analyzed again.
MAX_MEDIAN_LENGTH_RATIO = 1.25


@dataclass(frozen=True)
class _StagedImport:
    """The rows of an assignment's import, and a hash of everything that its reading depends on."""

    row: Row
    file_rows: list[Row]
    reading_key: str


class ImportService:
    """Adds essays to assignments. An assignment has at most one staged import.

    Every method raises `NotFoundError` if there is no `assignment_id`. A file that cannot be read is not an exception:
    the preview has an `error`, or the essay has.

    Args:
        repository: The assignments.
        jobs: Analyzes the essays once they are committed.
    """

    def __init__(self, repository: AssignmentRepository, jobs: JobRunner) -> None:
        self._repository, self._jobs = repository, jobs

    def add_files(self, assignment_id: str, files: Sequence[UploadedFile]) -> ImportPreview:
        """Stage documents, tables or ZIP archives. Each of `files` replaces a staged file of its name.

        Raises:
            InputError: If a name is not usable, two different ones of `files` have the same name, or one is too large.
        """
        for file in files:
            _validate_size(file)
        with stage_uploads(files):  # validates the names on this file system
            pass
        with self._begin_staging(assignment_id) as (transaction, _):
            for file in files:
                key = {"assignment_id": assignment_id, "name": file.base_name}
                digest = hashlib.sha256(file.content).hexdigest()
                if (row := transaction.select_row("import_files", "digest", **key)) != {"digest": digest}:
                    values = {"digest": digest, "is_replacement": row is not None, "content": file.content}
                    transaction.upsert_row("import_files", key, **values)
        return self.get_preview(assignment_id)

    def remove_file(self, assignment_id: str, name: str) -> ImportPreview:
        """Remove the staged file `name`, if there is one."""
        with self._begin_staging(assignment_id, erase=True) as (transaction, _):
            transaction.delete_rows("import_files", assignment_id=assignment_id, name=name)
            transaction.update_rows("imports", {"assignment_id": assignment_id}, reading=None, reading_key=None)
        return self.get_preview(assignment_id)

    def set_handout(self, assignment_id: str, handout: UploadedFile | None) -> ImportPreview:
        """Set or clear the `handout` that is removed from the essays of this import and of later ones.

        Raises:
            InputError: If it is not a readable document.
        """
        if handout:
            _validate_size(handout)
            with stage_uploads([], handout) as uploads:
                remove_boilerplate([], uploads.handout)
        with self._repository.begin_change(assignment_id) as (transaction, _):
            values = {"handout_name": handout and handout.base_name, "handout": handout and handout.content}
            transaction.update_rows("assignments", {"id": assignment_id}, **values)
        return self.get_preview(assignment_id)

    def set_options(self, assignment_id: str, **changes: Any) -> ImportPreview:
        """Set the fields of `ImportOptions` in `changes`, and keep the others. An empty string stands for None.

        Raises:
            TypeError: If a key of `changes` is not a field.
        """
        changes = {name: None if value == "" else value for name, value in changes.items()}
        with self._begin_staging(assignment_id) as (transaction, row):
            options = replace(ImportOptions(**row["options"]), **changes)
            transaction.update_rows("imports", {"assignment_id": assignment_id}, options=vars(options))
        return self.get_preview(assignment_id)

    def update_essay(self, assignment_id: str, key: str, **changes: Any) -> ImportPreview:
        """Correct the `CORRECTION_FIELDS` in `changes` of the `StagedEssay` that has `key`.

        Raises:
            InputError: If the name is too long.
            TypeError: If a key of `changes` is not one of those fields.
        """
        if unknown_fields := [name for name in changes if name not in CORRECTION_FIELDS]:
            raise TypeError(f"Unknown field {unknown_fields[0]!r}; use one of {', '.join(CORRECTION_FIELDS)}.")
        if "name" in changes:
            changes["name"] = normalize_name(changes["name"])
        with self._begin_staging(assignment_id) as (transaction, row):
            row["corrections"][key] = row["corrections"].get(key, {}) | changes
            transaction.update_rows("imports", {"assignment_id": assignment_id}, corrections=row["corrections"])
        return self.get_preview(assignment_id)

    def get_preview(self, assignment_id: str) -> ImportPreview:
        """Return what `commit_import` would add. The files are read again only after a change that affects them."""
        staged, reading = self._load_reading(assignment_id)
        return _build_preview(self._repository.load_state(assignment_id), staged, reading)

    def commit_import(self, assignment_id: str) -> list[int]:
        """Add the included essays and their labels, delete the staged files, and start the analysis.

        Returns:
            The ids of the new essays. There are none if nothing is staged, as after a repeated call.

        Raises:
            InputError: If the preview has an `error`.
        """
        while True:
            staged_when_read, reading = self._load_reading(assignment_id)
            # The flag must not wait for a model, which may take minutes to download.
            sensitive_spans = {essay["key"]: find_sensitive_spans(essay["text"]) for essay in reading.essays}
            with self._repository.begin_change(assignment_id, erase=True) as (transaction, assignment):
                if not (staged := _select_import(transaction, assignment)).file_rows:
                    return []
                if staged.reading_key != staged_when_read.reading_key:  # another tab changed it meanwhile
                    continue
                state = self._repository.read_state(transaction, assignment)
                if (preview := _build_preview(state, staged, reading)).error:
                    raise InputError(preview.error)
                if preview.rubric != state.rubric:
                    replace_rubric(transaction, state, preview.rubric, {})
                essay_ids = [
                    _insert_essay(transaction, assignment_id, essay, read_essay, sensitive_spans[essay.key])
                    for essay, read_essay in zip(preview.essays, reading.essays, strict=True)
                    if essay.is_included
                ]
                transaction.update_rows(
                    "assignments",
                    {"id": assignment_id},
                    notes=list(dict.fromkeys([*assignment["notes"], *reading.notes])),
                    median_length=_compute_median_length(state, preview),
                )
                transaction.delete_rows("imports", assignment_id=assignment_id)
                mark_running(transaction, assignment_id)
            self._jobs.notify_thread()
            return [essay_id for essay_id in essay_ids if essay_id not in state.essays]

    def discard_import(self, assignment_id: str) -> None:
        """Delete the staged files, choices and corrections."""
        with self._repository.begin_change(assignment_id, erase=True) as (transaction, _):
            transaction.delete_rows("imports", assignment_id=assignment_id)

    @contextmanager
    def _begin_staging(self, assignment_id: str, erase: bool = False) -> Iterator[tuple[Transaction, Row]]:
        with self._repository.begin_change(assignment_id, erase) as (transaction, _):
            transaction.upsert_row("imports", {"assignment_id": assignment_id})
            yield (
                transaction,
                transaction.select_rows("imports", "options, corrections", assignment_id=assignment_id)[0],
            )

    def _load_reading(self, assignment_id: str) -> tuple[_StagedImport, ImportReading]:
        with self._repository.begin_read(assignment_id) as (transaction, assignment):
            staged = _select_import(transaction, assignment)
            cached = transaction.select_row(
                "imports", "reading", assignment_id=assignment_id, reading_key=staged.reading_key
            )
            if cached:
                return staged, ImportReading(**cached["reading"])
            file_rows = transaction.select_rows("import_files", "name, content", assignment_id=assignment_id)
            content = transaction.select_rows("assignments", "handout", id=assignment_id)[0]["handout"]
        reading = read_import(
            [UploadedFile(**row) for row in file_rows],
            UploadedFile(assignment["handout_name"], content) if assignment["handout_name"] else None,
            ImportOptions(**staged.row["options"]),
            decode_rubric(assignment["rubric"]),
        )
        if file_rows:
            with self._repository.database.begin_write() as transaction:
                if _select_import(transaction, assignment).reading_key == staged.reading_key:
                    values = {"reading_key": staged.reading_key, "reading": vars(reading)}
                    transaction.update_rows("imports", {"assignment_id": assignment_id}, **values)
        return staged, reading


def _validate_size(file: UploadedFile) -> None:
    if len(file.content) > MAX_UPLOAD_BYTES:
        raise InputError(f"{file.base_name} has {len(file.content):,} bytes, and the limit is {MAX_UPLOAD_BYTES:,}.")


def _select_import(transaction: Transaction, assignment: Row) -> _StagedImport:
    assignment_id = assignment["id"]
    row = transaction.select_row("imports", "options, corrections", assignment_id=assignment_id)
    row = row or {"options": {}, "corrections": {}}
    file_rows = transaction.select_rows("import_files", "name, digest, is_replacement", assignment_id=assignment_id)
    handout = transaction.select_row("assignments", "handout_name, handout", id=assignment_id)
    key = compute_digest(__version__, row["options"], file_rows, handout, assignment["rubric"])
    return _StagedImport(row, file_rows, key)


class _EssayMatcher:
    """Finds the essay of an assignment that a staged essay repeats or revises."""

    def __init__(self, state: AssignmentState, read_essays: Sequence[ReadEssay]) -> None:
        self._essays = list(state.essays.values())
        self.latest_drafts = {essay.id: essay for essay in self._essays if not essay.is_superseded}
        self._drafts_by_key: dict[tuple[str, str], list[int]] = {}
        for essay in self.latest_drafts.values():
            for key in self._list_keys(essay.source_id, essay.has_positional_id, essay.name):
                self._drafts_by_key.setdefault(key, []).append(essay.id)
        self._staged_counts = Counter(
            key
            for essay in read_essays
            for key in self._list_keys(essay["source_id"], essay["has_positional_id"], essay["name"])
        )

    @staticmethod
    def _list_keys(source_id: str, has_positional_id: bool, name: str | None) -> list[tuple[str, str]]:
        if not (name or has_positional_id):  # "Ana Ruiz.docx" matches "Ana Ruiz.pdf", and a table's "Ana Ruiz"
            name = source_id.rpartition(".")[0] if source_id.lower().endswith(DOCUMENT_TYPES) else source_id
        return [("id", source_id)] * (not has_positional_id) + [("name", normalize_key(name or ""))] * bool(name)

    def find_duplicate(self, essay: ReadEssay) -> StoredEssay | None:
        """Return an essay with the same id and text. If both ids are positions, the same usable text suffices."""
        matches = [
            other
            for other in self._essays
            if other.text == essay["text"]
            and (
                other.has_positional_id and not essay["error"]
                if essay["has_positional_id"]
                else other.source_id == essay["source_id"]
            )
        ]
        matches = [other for other in matches if other.source_id == essay["source_id"]] or matches
        return matches[-1] if matches else None

    def find_previous_id(self, essay: ReadEssay, name: str | None) -> int | None:
        """Match by id, or else by `name`. A revision quotes the previous draft, so the match must be one to one."""
        for key in self._list_keys(essay["source_id"], essay["has_positional_id"], name):
            if len(essay_ids := self._drafts_by_key.get(key, [])) == 1 and self._staged_counts[key] <= 1:
                other_name = self.latest_drafts[essay_ids[0]].name
                if not (name and other_name) or normalize_key(name) == normalize_key(other_name):
                    return essay_ids[0]
        return None


def _build_preview(state: AssignmentState, staged: _StagedImport, reading: ImportReading) -> ImportPreview:
    options, matcher = ImportOptions(**staged.row["options"]), _EssayMatcher(state, reading.essays)
    essays, namesake_count, conflict_count = [], 0, 0
    for essay in reading.essays:
        correction = staged.row["corrections"].get(essay["key"], {})
        name, duplicate = correction.get("name", essay["name"]), matcher.find_duplicate(essay)
        matched_id = None if duplicate else matcher.find_previous_id(essay, name)
        previous_id = correction.get("previous_id", matched_id if options.is_revision else None)
        previous_id = previous_id if previous_id in matcher.latest_drafts and not duplicate else None
        namesake_count += matched_id is not None and previous_id is None
        if duplicate:
            conflict_count += sum(duplicate.labels.get(key, value) != value for key, value in essay["labels"].items())
        essays.append(
            StagedEssay(
                key=essay["key"],
                source_id=essay["source_id"],
                name=name or (matcher.latest_drafts[previous_id].name if previous_id else None),
                text=essay["text"],
                word_count=len(essay["text"].split()),
                error=essay["error"],
                labels=essay["labels"],
                is_included=bool(correction.get("is_included", True)),
                previous_id=previous_id,
                duplicate_id=duplicate.id if duplicate else None,
            )
        )
    included = [essay for essay in essays if essay.is_included]
    counts_by_note = {
        "Already in the assignment, and not added again: {}.": sum(bool(essay.duplicate_id) for essay in included),
        "Added as new, although the assignment has one with the same id or name: {}.": namesake_count,
        "Added as first drafts, because no earlier draft has the same id or name: {}.": options.is_revision
        and sum(not (essay.previous_id or essay.duplicate_id) for essay in included),
    }
    notes = [*reading.notes]
    notes += [
        f"{row['name']} replaced an earlier file of that name." for row in staged.file_rows if row["is_replacement"]
    ]
    notes += [note.format(format_count(count, "essay")) for note, count in counts_by_note.items() if count]
    if conflict_count:
        notes.append(f"The table differs from {format_count(conflict_count, 'mark')} that you gave. Yours are kept.")
    preview = ImportPreview(
        file_names=[row["name"] for row in staged.file_rows],
        options=options,
        columns=reading.columns,
        label_columns=reading.label_columns,
        rubric=decode_rubric(reading.rubric),
        essays=essays,
        notes=notes,
        error=reading.error,
    )
    try:
        _validate_preview(state, preview)
    except InputError as error:
        return replace(preview, error=preview.error or Message(error))
    return preview


def _validate_preview(state: AssignmentState, preview: ImportPreview) -> None:
    included = [essay for essay in preview.essays if essay.is_included]
    if preview.file_names and not included:
        raise InputError("No essay is included. Include one, or add a file.")
    for previous_id, count in Counter(essay.previous_id for essay in included).items():
        if previous_id and count > 1:
            previous = state.essays[previous_id]
            raise InputError(f"{count} essays are the next draft of {previous.name or previous.source_id}. Choose one.")
    if preview.rubric != state.rubric:
        if state.row["model"]:
            raise InputError("The rubric is that of the assignment's model, so the table's columns cannot replace it.")
        validate_rubric_change(state, preview.rubric, {})


def _insert_essay(
    transaction: Transaction,
    assignment_id: str,
    essay: StagedEssay,
    read_essay: ReadEssay,
    sensitive_spans: Sequence[tuple[int, int]],
) -> int:
    """Insert an essay unless it is a duplicate, add the labels that it lacks, and return its id."""
    values = {column: value for column, value in read_essay.items() if column not in ("key", "labels")}
    values |= {"name": essay.name, "previous_id": essay.previous_id, "sensitive_spans": sensitive_spans}
    essay_id = essay.duplicate_id or transaction.insert_row("essays", assignment_id=assignment_id, **values)
    if essay.previous_id:
        statement = "UPDATE essays SET request_index = NULL WHERE id = ? AND id NOT IN (SELECT essay_id FROM labels)"
        transaction.execute(statement, essay.previous_id)
    for trait, value in essay.labels.items():
        transaction.upsert_row("labels", {"essay_id": essay_id, "trait": trait, "value": value})
    return essay_id


def _compute_median_length(state: AssignmentState, preview: ImportPreview) -> int | None:
    word_counts = [len(essay.text.split()) for essay in state.essays.values() if not essay.error]
    word_counts += [e.word_count for e in preview.essays if e.is_included and not (e.error or e.duplicate_id)]
    stored_length = state.row["median_length"]
    length = min(median_high(word_counts), MAX_EXPECTED_LENGTH) if word_counts else None
    is_close = (
        stored_length and length and max(length / stored_length, stored_length / length) <= MAX_MEDIAN_LENGTH_RATIO
    )
    return stored_length if is_close else length
