"""Open any table: CSV, TSV, XLSX, XLS, ODS, JSONL, Parquet or a `datasets.Dataset`."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

from data_tat.encoding import read_text_lines
from data_tat.errors import InputError, translate_read_errors
from data_tat.extras import require_extra
from data_tat.file_validation import TABLE_TYPES, get_file_type
from data_tat.tables.cells import deduplicate_names, format_cell, parse_number
from data_tat.tables.delimited import read_delimited
from data_tat.tables.sheets import read_sheets
from data_tat.tables.table import Row, Table
from data_tat.tables.workbook import combine_sheets

if TYPE_CHECKING:
    from datasets import Dataset

__all__ = ["Row", "Source", "Table", "is_dataset", "open_table", "parse_number"]

type Source = str | Path | Dataset
_BATCH_SIZE = 256


def open_table(source: Source, expected_columns: Sequence[str] = ()) -> Table:
    """Open a table in any supported format.

    Args:
        source: The path of a CSV, TSV, XLSX, XLS, ODS, JSONL or Parquet file, or a `datasets.Dataset`.
        expected_columns: Column names that help to detect the header row and sheets. They are not required to exist.

    Returns:
        The table, with every cell as text.

    Raises:
        InputError: If `source` is missing, empty, malformed or of an unsupported type.
        MissingExtraError: If `source` is a Parquet file and pyarrow is not installed.
    """
    if not isinstance(source, str | Path):
        return _read_dataset(source)
    path = Path(source)
    file_type = get_file_type(path, TABLE_TYPES)
    with translate_read_errors(path, f"a table in {file_type} format"):
        if file_type in (".xlsx", ".xls", ".ods") and (sheets := read_sheets(path)) is not None:
            return combine_sheets(path, sheets, expected_columns)
        if file_type == ".parquet":
            return _read_parquet(path)
        return _read_jsonl(path) if file_type == ".jsonl" else read_delimited(path, expected_columns)


def is_dataset(value: object) -> TypeIs[Dataset]:
    """Return whether `value` is a `datasets.Dataset`, without importing that optional library."""
    datasets = sys.modules.get("datasets")  # an instance can exist only after the import
    return datasets is not None and isinstance(value, datasets.Dataset)


def _read_jsonl(path: Path) -> Table:
    def keep_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(
            zip(deduplicate_names(format_cell(key) for key, _ in pairs), (value for _, value in pairs), strict=True)
        )

    def iter_records() -> Iterator[tuple[int, dict[str, Any]]]:
        decoder = json.JSONDecoder(object_pairs_hook=keep_duplicate_keys, strict=False)
        with translate_read_errors(path, "a .jsonl table"):
            for number, line in enumerate(read_text_lines(path), 1):
                if not line.strip():
                    continue
                try:
                    record = decoder.decode(line.strip())
                except ValueError:
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"{path}: line {number} is not a JSON object. "
                        'Write one whole object on each line, such as {"id": "1", "essay": "..."}.'
                    )
                yield number, record

    def iter_rows() -> Iterator[Row]:
        for number, record in iter_records():
            yield Row(number, {column: format_cell(record.get(column)) for column in columns})

    columns = list({key: None for _, record in iter_records() for key in record})
    if not columns:
        raise InputError(f"{path} is empty. Write one JSON object on each line.")
    return Table(str(path), columns, iter_rows, path)


def _read_parquet(path: Path) -> Table:
    require_extra("pyarrow", extra="datasets")
    from pyarrow import parquet

    def iter_rows() -> Iterator[Row]:
        with translate_read_errors(path, "a .parquet table"), path.open("rb") as file:
            batches = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(_BATCH_SIZE)
            yield from _iter_batch_rows(
                columns, ([column.to_pylist() for column in batch.columns] for batch in batches)
            )

    with path.open("rb") as file:
        columns = deduplicate_names(parquet.read_schema(file).names)
    return Table(str(path), columns, iter_rows, path)


def _read_dataset(dataset: Dataset) -> Table:
    if not is_dataset(dataset):
        raise InputError(f"A {type(dataset).__name__} is not a table. Give a file's path, or one datasets.Dataset.")
    from datasets import ClassLabel

    def get_column_values(batch: dict[str, list[Any]], name: str) -> list[Any]:
        if isinstance(feature := dataset.features[name], ClassLabel):  # it stores class indices, not the labels
            return [None if index in (None, -1) else feature.names[index] for index in batch[name]]
        return batch[name]

    def iter_rows() -> Iterator[Row]:
        with translate_read_errors("The dataset", "a table of text"):
            batches = dataset.with_format(None).iter(_BATCH_SIZE)
            yield from _iter_batch_rows(
                columns, ([get_column_values(batch, name) for name in columns] for batch in batches)
            )

    columns = list(dataset.column_names)
    return Table("The dataset", columns, iter_rows)


def _iter_batch_rows(columns: list[str], batches: Iterator[list[list[Any]]]) -> Iterator[Row]:
    """Yield the rows of column-major batches, numbered from 1."""
    records = (record for batch in batches for record in zip(*batch, strict=True))
    for number, record in enumerate(records, 1):
        yield Row(number, dict(zip(columns, map(format_cell, record), strict=True)))
