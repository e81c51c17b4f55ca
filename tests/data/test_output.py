"""Gradebooks preserve the user's cells, contain no formulas, and are written atomically."""

import csv
import datetime

import openpyxl
import pytest

from data_tat.atomic_io import write_file_atomically
from data_tat.errors import InputError
from data_tat.essays import read_essays
from data_tat.gradebook import CONTINUATION_MARKER, is_own_gradebook, write_gradebook
from data_tat.tables.loading import open_table

SPECIAL_CELL_TEXTS = [
    "=1+1",
    " +A1",
    "-A1",
    "@A1",
    "\t=A1",
    "{=A1}",
    "<r><t>x</t></r>",
    'a;=A1,"é"\nb',
    "https://example.org",
]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_csv_has_bom_escaped_formulas_and_unique_column_names(tmp_path):
    rows = [({"id": "007", "Score": "-1,5", "=x": text}, [4, None]) for text in SPECIAL_CELL_TEXTS]
    write_gradebook(tmp_path / "new" / "g.csv", ["id", "Score", "=x"], ["score", "flags"], rows)
    header, *data_rows = read_csv(tmp_path / "new" / "g.csv")
    assert (tmp_path / "new" / "g.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert header == ["id", "Score", "'=x", "tat_score", "flags"]
    assert data_rows == [
        ["007", "-1,5", "'" * (index < 5) + text, "4", ""] for index, text in enumerate(SPECIAL_CELL_TEXTS)
    ]


def test_csv_round_trip_preserves_essay_text(tmp_path):
    essays = ["- Wait, she said.", "'Wait,' she said."]
    write_gradebook(
        tmp_path / "g.csv", ["essay"], ["model", "flags"], [({"essay": text}, ["m", ""]) for text in essays]
    )
    assert [essay.text for essay in read_essays([tmp_path / "g.csv"])] == essays


def test_xlsx_has_no_formulas_and_converts_only_lossless_numbers(tmp_path):
    input_texts = [*SPECIAL_CELL_TEXTS, "007", "12345678901234567890", "1e5", "4", "-2.50"]
    write_gradebook(tmp_path / "g.xlsx", ["=x"], ["id", "raw"], [({"=x": text}, ["12", 0.5]) for text in input_texts])
    rows = list(openpyxl.load_workbook(tmp_path / "g.xlsx").active)
    assert [row[0].value for row in rows] == ["=x", *input_texts[:-2], 4, -2.5]
    assert [cell.value for cell in rows[1][1:]] == ["12", 0.5]
    assert not any(cell.data_type == "f" or cell.hyperlink for row in rows for cell in row)


def test_xlsx_oversized_cell_continues_on_overflow_sheet(tmp_path):
    essay = "🐝 bee " * 5000
    write_gradebook(tmp_path / "g.xlsx", ["essay"], ["raw"], [({"essay": essay}, [float("nan")])])
    scores_sheet, overflow_sheet = openpyxl.load_workbook(tmp_path / "g.xlsx")
    cell_reference, *chunks = next(overflow_sheet.values)
    assert scores_sheet[cell_reference].value.removesuffix(CONTINUATION_MARKER) + "".join(chunks) == essay
    assert [essay.text for essay in read_essays([tmp_path / "g.xlsx"])] == [None]


def test_xlsx_preserves_typed_values_and_number_formats(tmp_path):
    expected = [
        (datetime.datetime(2024, 3, 12), "mm-dd-yy"),
        (datetime.datetime(2024, 3, 12, 9, 1, 30), "dd/mm/yyyy hh:mm"),
        (datetime.time(9, 5), "h:mm"),
        (datetime.timedelta(hours=26), "[h]:mm:ss"),
        (0.856, "0%"),
        (7, "000"),
        (1 / 3, "0.00"),
        (1234567.5, '#,##0.00 "kr"'),
        (True, "General"),
    ]
    workbook = openpyxl.Workbook()
    workbook.active.append(["value"])
    for row_number, (value, number_format) in enumerate(expected, 2):
        workbook.active.cell(row_number, 1, value).number_format = number_format
    workbook.save(tmp_path / "in.xlsx")
    rows = [(row.cells, []) for row in open_table(tmp_path / "in.xlsx")]
    write_gradebook(tmp_path / "g.xlsx", ["value"], [], rows)
    cells = openpyxl.load_workbook(tmp_path / "g.xlsx").active["A"][1:]
    assert [(cell.value, cell.number_format) for cell in cells] == expected


@pytest.mark.parametrize("name", ["g.csv", "g.tsv", "g.xlsx"])
def test_is_own_gradebook_requires_unedited_scores(tmp_path, name):
    path, added_columns = tmp_path / name, ["id", "ideas_score", "ideas_raw", "model", "flags", "note"]
    assert not is_own_gradebook(path)
    path.write_bytes(b"\xff\0damaged")
    assert not is_own_gradebook(path)
    write_gradebook(path, ["model", "flags", "note"], ["ideas"], [({}, [None])])
    assert not is_own_gradebook(path)
    write_gradebook(path, ['My "best"\nwork', "note"], added_columns, [({}, ["1", 3, 3.1, "m", "", ""])])
    assert is_own_gradebook(path)
    if path.suffix == ".xlsx":
        openpyxl.load_workbook(path).save(path)
    else:
        path.write_text(",".join([*added_columns, "My mark"]) + "\r\n", encoding="utf-8-sig")
    assert not is_own_gradebook(path)


@pytest.mark.parametrize("name", ["g.csv", "g.xlsx"])
def test_interrupted_write_preserves_existing_file(tmp_path, name):
    def iter_interrupted_rows():
        yield {}, [1]
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_gradebook(tmp_path / name, [], ["score"], iter_interrupted_rows())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_atomic_write_uses_default_or_existing_permissions(tmp_path):
    (tmp_path / "default").touch()
    (tmp_path / "private").touch(0o600)
    for name in ("new", "private"):
        with write_file_atomically(tmp_path / name) as temporary_path:
            temporary_path.write_text("x")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "default").stat().st_mode
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["in.csv", "symlink.csv", "hardlink.csv", "x/../in.csv", "in.csv/out.csv", "."])
def test_atomic_write_raises_on_entry_for_input_or_invalid_path(tmp_path, name):
    input_path = tmp_path / "in.csv"
    input_path.write_text("original")
    (tmp_path / "symlink.csv").symlink_to(input_path)
    (tmp_path / "hardlink.csv").hardlink_to(input_path)
    with pytest.raises(InputError), write_file_atomically(tmp_path / name, [tmp_path / "missing.txt", input_path]):
        pytest.fail("The context manager accepted the path.")
    assert input_path.read_text() == "original"
