"""Score essays outside an assignment. The outputs are returned in memory, and nothing stays on disk."""

from collections.abc import Sequence
from dataclasses import dataclass

from data_tat.boilerplate.removal import remove_boilerplate
from data_tat.documents.heading import strip_heading
from data_tat.errors import InputError, ParameterFormatter
from data_tat.essays import Essay, EssayCollection
from data_tat.temporary_directories import create_private_directory
from essay_tat.flag_summary import FlagSummary
from essay_tat.services.assignments.records import ExportedFile
from essay_tat.services.assignments.service import EXPORT_TYPES
from essay_tat.services.models import ModelLibrary
from essay_tat.services.scoring import ScoringJob, resolve_methods
from essay_tat.services.uploads import UploadedFile, stage_uploads


@dataclass(frozen=True)
class ScoringOutput:
    """The output of `score_unsaved_essays`.

    Attributes:
        summary: The counts of scored and flagged essays.
        notes: What was read and what was left out.
        files: By `ExportKind`, the report, the gradebooks, and the handouts if there is feedback.
    """

    summary: FlagSummary
    notes: list[str]
    files: dict[str, ExportedFile]


def read_pasted_essay(text: str, handout: UploadedFile | None = None) -> EssayCollection:
    """Return `text` as one essay, without its heading block, its works cited and the text of `handout`.

    Raises:
        InputError: If `text` is blank, or `handout` is unreadable.
    """
    if not text.strip():
        raise InputError("Paste an essay first, or choose a sample.")
    with stage_uploads([], handout) as uploads:
        essays, notes = remove_boilerplate([Essay("Pasted essay", strip_heading(text))], uploads.handout)
    return EssayCollection(notes=[uploads.strip_directory(note) for note in notes], parts=[essays.copy])


def read_uploaded_essays(
    files: Sequence[UploadedFile],
    handout: UploadedFile | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
) -> EssayCollection:
    """Read `files` into memory. The other arguments are those of `stage_uploads` and `StagedUploads.read_essays`.

    Raises:
        InputError: If there is no file, or a table or `handout` is invalid.
    """
    if not files:
        raise InputError("Choose some documents, a ZIP file or a spreadsheet first.")
    with stage_uploads(files, handout) as uploads:
        collection = uploads.read_essays(text_column, id_column)
        essays = list(collection)
    return EssayCollection(collection.columns, [], collection.notes, [essays.copy], collection.text_columns)


def score_unsaved_essays(
    models: ModelLibrary,
    model_id: str,
    essays: EssayCollection,
    method: str | None = None,
    expected_length: float | None = None,
    format_parameter: ParameterFormatter = str,
) -> ScoringOutput:
    """Score and explain essays, with feedback if its models can be loaded.

    Args:
        models: The models on offer.
        model_id: A `ModelInfo.id`.
        essays: The essays.
        method: The primary explanation method, or None for the model's default.
        expected_length: As for `ModelLibrary.load_scorer`.
        format_parameter: Words the parameter references in errors, notes and warnings.

    Raises:
        InputError: If the model cannot be loaded.
        ConfigError: If the model does not support `method`, or `expected_length` is invalid.
    """
    scorer = models.load_scorer(model_id, expected_length)
    methods = resolve_methods(scorer.model.config, [method], for_report=True)
    feedback_notes: list[str] = []
    feedback = models.runtime.load_feedback(scorer, feedback_notes)
    job = ScoringJob(scorer, essays, methods, format_parameter, feedback=feedback)
    with create_private_directory() as directory:
        paths = {kind: directory / file_name for kind, (file_name, _) in EXPORT_TYPES.items()}
        if feedback:
            job.request_handouts(paths["handouts"])
        job.write_outputs(paths[kind] for kind in ("report", "xlsx", "csv"))
        files = {
            kind: ExportedFile(path.name, EXPORT_TYPES[kind][1], path.read_bytes())
            for kind, path in paths.items()
            if path.exists() and (kind != "handouts" or job.summary.scored_count)
        }
    return ScoringOutput(job.summary, [*job.get_notes(), *feedback_notes], files)
