"""The time of feedback, selection and refitting for a small and a large class, through each interface."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import essay_tat
from benchmarks.speed.app_client import TRAIT_NAME, AppClient
from benchmarks.speed.context import LABEL_SCALE, LABELED_COLUMNS, BenchmarkContext
from benchmarks.speed.input_files import write_archive, write_documents
from benchmarks.speed.timing import time_call, time_command
from benchmarks.tables import TableRows

SMALL_CLASS_SIZE, LARGE_CLASS_SIZE = 10, 100
MIN_LABEL_COUNT, LABELED_FRACTION = 5, 0.3

type SecondsByTask = dict[tuple[str, str], float]  # the key is the task and the interface


def measure_features(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield each task's seconds. A class is a ZIP file of Word documents, and only the commands include start-up."""
    essay_tat.feedback(context.essays[0].text or "", context.scorer)  # loads the feedback's models
    header, columns, remaining_rows = ["seconds", "interface"], [], context.labeled_rows
    for name, essay_count in (("small", SMALL_CLASS_SIZE), ("large", context.scale_count(LARGE_CLASS_SIZE))):
        rows, remaining_rows = remaining_rows[:essay_count], remaining_rows[essay_count:]
        label_count = max(MIN_LABEL_COUNT, round(LABELED_FRACTION * len(rows)))
        mean_token_count = fmean(context.count_tokens([text for _, text, _ in rows]))
        header.append(f"{len(rows):,} essays of {mean_token_count:.0f} tokens, {label_count} marked")
        columns.append(_time_class(context, context.directory / f"{name}-class", rows, label_count))
    yield [header, *([*task, *(f"{column[task]:.2f}" for column in columns)] for task in columns[0])]


def _time_class(
    context: BenchmarkContext, directory: Path, rows: Sequence[tuple[str, str, str]], label_count: int
) -> SecondsByTask:
    """Time each task on the class `rows`, of which the first `label_count` get labels. `directory` is created."""
    texts, labels = [text for _, text, _ in rows], [label for *_, label in rows[:label_count]]
    archive_path = write_archive(write_documents(directory / "documents", "docx", texts))
    sheet_rows = [*rows[:label_count], *((essay_id, text, "") for essay_id, text, _ in rows[label_count:])]
    sheet_path = context.write_csv("marks.csv", LABELED_COLUMNS, sheet_rows)
    selection_options = "--count", label_count, "--output", directory / "command.xlsx"
    training_options = "--traits", TRAIT_NAME, "--scale", LABEL_SCALE, "--output", directory / "command-model"

    def train_model() -> None:
        essays = essay_tat.load_marks(sheet_path, traits=TRAIT_NAME, scale=LABEL_SCALE)
        essay_tat.train(essays, directory / "python-model")

    return {
        ("feedback", "`tat feedback`, with a report"): context.time_model_command(
            "feedback", archive_path, "--output", directory / "feedback.html"
        ).seconds,
        ("feedback", "Python"): time_call(essay_tat.feedback, texts, context.scorer),
        ("selection", "`tat select`"): context.time_model_command("select", archive_path, *selection_options).seconds,
        ("selection", "Python"): time_call(essay_tat.select, archive_path, label_count, directory / "python.xlsx"),
        ("fitting", "`tat train`"): time_command("train", "--data", sheet_path, *training_options).seconds,
        ("fitting", "Python"): time_call(train_model),
        **{(task, "app"): seconds for task, seconds in _time_app(context.app, archive_path, labels).items()},
    }


def _time_app(app: AppClient, archive_path: Path, labels: Sequence[str]) -> dict[str, float]:
    """Import the class in `archive_path`, give its first essays `labels`, and return the seconds of each step."""
    class_path = app.create_assignment(LABEL_SCALE)
    seconds = {"import, with scores and feedback": time_call(app.import_essays, class_path, archive_path)}
    seconds["open the class"] = time_call(app.get_page, class_path)
    essay_paths = app.list_essay_paths(class_path)[: len(labels)]
    seconds["open an essay"] = fmean(time_call(app.get_page, essay_path) for essay_path in essay_paths)
    seconds["save a mark"] = fmean(time_call(app.set_label, *pair) for pair in zip(essay_paths, labels, strict=True))
    seconds["refit and open the class"] = time_call(app.get_page, class_path)
    seconds["select more essays"] = time_call(app.request_labels, class_path)
    seconds["export the handouts"] = time_call(app.get_page, f"{class_path}/exports/handouts")
    return seconds
