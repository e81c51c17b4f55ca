"""The time to read and write each file format."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.speed.context import LABEL_SCALE, BenchmarkContext
from benchmarks.speed.input_files import DOCUMENT_WRITERS, TABLE_EXTENSIONS, write_archive, write_documents, write_table
from benchmarks.speed.timing import time_call
from benchmarks.tables import TableRows
from data_tat.essays import Essay, EssayCollection, read_essays
from essay_tat.reports.writers import write_results
from essay_tat.results import score_essays

SMALL_ESSAY_COUNT = 10
LARGE_DOCUMENT_COUNT, LARGE_ROW_COUNT = 100, 1000


def measure_file_io(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the seconds to read and write each format. The commands call the same functions as Python does."""
    texts = [essay.text or "" for essay in context.essays]
    small_texts = texts[-SMALL_ESSAY_COUNT:]
    header = ["seconds", "large size", f"Python, {len(small_texts)}", "Python, large"]
    rows = [[*header, f"app's import page, {len(small_texts)}", "app's import page, large"]]

    for extension in (*DOCUMENT_WRITERS, "zip", *TABLE_EXTENSIONS):
        large_texts = texts[
            : context.scale_count(LARGE_ROW_COUNT if extension in TABLE_EXTENSIONS else LARGE_DOCUMENT_COUNT)
        ]
        texts_by_path = {
            _write_input(context.directory / size_name, extension, input_texts): input_texts
            for size_name, input_texts in (("small", small_texts), ("large", large_texts))
        }
        for _ in read_essays([next(iter(texts_by_path))]):  # warm-up: a reader imports its library on first use
            pass
        seconds = [time_call(_read_input, path, len(input_texts)) for path, input_texts in texts_by_path.items()]
        for path in texts_by_path:
            seconds.append(time_call(context.app.preview_import, context.app.create_assignment(LABEL_SCALE), path))
        label = "zip of docx" if extension == "zip" else extension
        rows.append([f"read {label}", f"{len(large_texts):,}", *(f"{value:.2f}" for value in seconds)])

    essays = [Essay(str(index), text, cells={"essay": text}) for index, text in enumerate(small_texts)]
    config, collection = context.scorer.model.config, EssayCollection(columns=["essay"])
    for extension in ("jsonl", "csv", "xlsx", "html"):
        is_report, output_path = extension == "html", context.directory / f"results.{extension}"
        small_results = list(score_essays(context.scorer, essays, ["evidence", "attention"] if is_report else []))
        large_count = context.scale_count(LARGE_DOCUMENT_COUNT if is_report else LARGE_ROW_COUNT)
        seconds = [
            time_call(write_results, output_path, results, config, collection, repeat_count=2)
            for results in (small_results, list(islice(cycle(small_results), large_count)))
        ]
        rows.append([f"write {extension}", f"{large_count:,}", *(f"{value:.2f}" for value in seconds)])
    yield rows


def _write_input(directory: Path, extension: str, texts: list[str]) -> Path:
    """Write `texts` under `directory`, and return the path to read. "zip" archives the documents of "docx"."""
    if extension == "zip":
        return write_archive(directory / "docx")
    if extension in TABLE_EXTENSIONS:
        return write_table(directory / f"table.{extension}", texts)
    return write_documents(directory / extension, extension, texts)


def _read_input(path: Path, expected_count: int) -> None:
    """Read `path`. Raise `RuntimeError` if an essay is missing, since a reader that fails early would seem fast."""
    if (essay_count := sum(bool(essay.text) for essay in read_essays([path]))) != expected_count:
        raise RuntimeError(f"Read {essay_count} essays from {path.name}, expected {expected_count}.")
