"""Test the workbook formats, and the selection and combination of sheets.

files/marks.xlsx and files/classes.* hold invented rows. They were written with openpyxl and saved by LibreOffice.
"""

import zipfile
from pathlib import Path

import openpyxl
import pytest

from data_tat.errors import InputError, Parameter
from data_tat.table_essays import TableEssayReader
from data_tat.tables.cells import format_workbook_cell
from data_tat.tables.loading import open_table

FIXTURE_DIRECTORY = Path(__file__).parent / "files"
ESSAYS = [f"We waited {count} hours by the gate. " + "Then the bus came over the hill. " * 9 for count in range(6)]
ODS_TEMPLATE = (
    '<office:document-content xmlns:office="{0}office:1.0" xmlns:table="{0}table:1.0" xmlns:text="{0}text:1.0">'
    '<office:body><office:spreadsheet><table:table table:name="A">{1}</table:table></office:spreadsheet></office:body>'
    "</office:document-content>"
)


@pytest.fixture
def write_workbook(tmp_path):
    def write_workbook(**sheets):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "marks.xlsx")
        return tmp_path / "marks.xlsx"

    return write_workbook


def read_cells(path, expected_columns=()):
    return [row.cells for row in open_table(path, expected_columns)]


def read_workbook(path, text_column=None):
    reader = TableEssayReader(open_table(path, [text_column] if text_column else []), text_column)
    return list(reader.iter_essays()), " ".join(reader.notes)


def test_libreoffice_workbook_gives_cached_values_and_leading_zeros():
    rows = list(open_table(FIXTURE_DIRECTORY / "marks.xlsx"))
    assert [(row.number, [row.cells[name] for name in ("ID", "Ideas", "Grammar", "Total")]) for row in rows] == [
        (4, ["007", "4", "2.5", "6.5"]),
        (6, ["NA", "3", "", "3"]),
    ]


def test_formula_without_cached_value_keeps_its_source(write_workbook):
    assert read_cells(write_workbook(marks=[["id", "mark"], ["1", "=1+1"]])) == [{"id": "1", "mark": "=1+1"}]


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".ods"])
def test_every_workbook_format_gives_the_same_cells(suffix):
    table = open_table(FIXTURE_DIRECTORY / f"classes{suffix}")
    assert table.columns == ["Sheet", "ID", "Essay", "Mark", "Date", "Time", "Total"]
    first_essay = "We  waited by the café until the bus came.\n\nThen we all went home."
    assert [(row.number, *row.cells.values()) for row in table] == [
        (4, "7A", "007", first_essay, "85%", "2024-03-12", "09:05:00", "2.5"),
        (2, "7B", "8", "My dog would not sit for a whole month.", "85.6%", "", "", "#DIV/0!"),
    ]
    cells = next(iter(table)).cells
    assert (cells["Mark"].value, cells["Mark"].number_format) == (0.85, "0%")
    assert cells["Date"].value.timetuple()[:6] == (2024, 3, 12, 0, 0, 0)
    assert table.notes == [f"{table.name}: left out the sheet 'Last year' (hidden)."]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [(0.285, "0%", "29%"), (1, "0.00%", "100.00%"), (85, '0"%"', "85"), (0.5, "[Red]0.0%;-0%", "50.0%")],
)
def test_percentage_is_formatted_as_displayed(value, number_format, expected):
    assert format_workbook_cell(value, number_format) == expected


def test_strict_xlsx_is_read(write_workbook, tmp_path):
    path = write_workbook(A=[["id", "essay"], [1, ESSAYS[0]]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            for part in (b"spreadsheetml", b"officeDocument"):
                content = content.replace(b"schemas.openxmlformats.org/%b/2006" % part, b"purl.oclc.org/ooxml/" + part)
            target.writestr(name, content)
    assert read_cells(tmp_path / "strict.xlsx") == [{"id": "1", "essay": ESSAYS[0]}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '"Class"\t"Username"\t"Answer 1"\r\n"7A"\t"ann"\t"It’s one.\n\nTwo."\r\n""\t"bo"\t"A < B"\r\n',
        "<html><table><tr><td colspan=3>Spring</td></tr><tr><th>Class<th>Username<th>Answer 1</tr>"
        "<tr><td rowspan=2>7A<td>ann<td><p>It’s one.</p><p>Two.</p></tr><tr><td>bo<td>A &lt; B</tr></table></html>",
    ],
    ids=["tsv", "html"],
)
def test_text_with_xls_extension_is_read(tmp_path, text, encoding):
    (tmp_path / "t.xls").write_bytes(text.encode(encoding))
    assert read_cells(tmp_path / "t.xls") == [
        {"Class": "7A", "Username": "ann", "Answer 1": "It’s one.\n\nTwo."},
        {"Class": "", "Username": "bo", "Answer 1": "A < B"},
    ]


def test_all_class_sheets_are_read_and_other_sheets_are_named(write_workbook):
    path = write_workbook(
        Instructions=[["Read this first"], [ESSAYS[5]]],
        A=[["Name", "Essay", "Mark"], ["Ann", ESSAYS[0], 3]],
        B=[["Spring term"], ["mark", "Describe a long wait", "Student"], [4, ESSAYS[1], "Bo"]],
        C=[["Cy", ESSAYS[2], 5], ["Di", ESSAYS[3], 2]],
        Rubric=[["Level", "What it looks like"], [1, ESSAYS[4]]],
        Roster=[["Name", "Comments"], ["Ann", ESSAYS[4]]],
    )
    essays, notes = read_workbook(path)
    assert [(essay.id, essay.text, essay.cells["Sheet"], essay.cells["Mark"]) for essay in essays] == list(
        zip(["Ann", "Bo", "Cy", "Di"], ESSAYS, "ABCC", "3452", strict=False)
    )
    assert "sheet 'B': essays are read from 'Describe a long wait', ids from 'Student'." in notes
    assert "sheet 'C' has no header, so that of the sheet 'A' was used." in notes
    assert "left out the sheets 'Instructions', 'Rubric', 'Roster'" in notes


def test_sheet_named_for_a_prompt_is_read_and_sheet_of_short_comments_is_named(write_workbook):
    sheets = {
        "7A": [["Name", "Essay"], ["Ann", ESSAYS[0]]],
        "Prompt B": [["Name", "Describe a long wait"], ["Bo", ESSAYS[1]]],
        "Marks": [["Name", "Next steps"], ["Ann", "Try to say " + "much " * 12 + "more."]],
    }
    essays, notes = read_workbook(write_workbook(**sheets))
    assert [essay.text for essay in essays] == ESSAYS[:2]
    assert "left out the sheet 'Marks'" in notes


def test_generated_ids_are_unique_and_errors_name_the_sheet(write_workbook):
    essays, _ = read_workbook(write_workbook(A=[["Essay"], [ESSAYS[0]]], B=[["Essay"], [ESSAYS[1], ESSAYS[2]]]))
    assert [essay.id for essay in essays] == ["1", "2"]
    assert "marks.xlsx, sheet 'B', row 2: the essay seems to continue" in essays[1].error
    rows = [["id", "essay"], [None, ESSAYS[0]], [1, ESSAYS[1]]]
    essays, _ = read_workbook(write_workbook(A=rows, B=rows))
    assert [essay.id for essay in essays[::2]] == ["sheet 'A', row 2", "sheet 'B', row 2"]


def test_ambiguous_sheet_gets_errors_until_text_column_is_given(write_workbook):
    path = write_workbook(
        A=[["Name", "Essay"], ["Ann", ESSAYS[0]]], B=[["Name", "First", "Final"], ["Bo", *ESSAYS[1:3]]]
    )
    essays, _ = read_workbook(path)
    assert [essay.text for essay in essays] == [ESSAYS[0], None]
    assert "sheet 'B': the essays could be in 'First' or 'Final'" in essays[1].error
    assert Parameter("text_column") in essays[1].error.parts
    assert [essay.text for essay in read_workbook(path, "Final")[0]] == [ESSAYS[0], ESSAYS[2]]
    essays, notes = read_workbook(path, "Essay")
    assert [essay.id for essay in essays] == ["Ann"]
    assert "sheet 'B' was left out: it has no column 'Essay'" in notes


def test_expected_columns_select_a_sheet_without_essays(write_workbook):
    path = write_workbook(A=[["x", "y"], [1, 2], [3, 4]], B=[["p", "q"], [5, 6]])
    assert read_cells(path, ["q"]) == [{"p": "5", "q": "6"}]


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
@pytest.mark.parametrize(
    ("xml_fragment", "message"), [(b" " * 101, "100 MB"), (b"<c/>" * 6, "XML tags")], ids=["size", "tags"]
)
def test_oversized_workbook_raises(tmp_path, xml_fragment, message, suffix):
    with zipfile.ZipFile(tmp_path / f"big{suffix}", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sheet.xml", xml_fragment * 1_000_000)
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / f"big{suffix}")


def test_ods_repetition_counts_toward_the_limit_unless_empty(tmp_path):
    def write_ods(repeated_text):
        rows = "".join(
            f'<table:table-row table:number-rows-repeated="{count}"><table:table-cell office:value-type="string" '
            f'table:number-columns-repeated="{count}"><text:p>{text}</text:p></table:table-cell></table:table-row>'
            for count, text in ((1, "essay"), (1_000_000, repeated_text), (1, "Last"))
        )
        with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("content.xml", ODS_TEMPLATE.format("urn:oasis:names:tc:opendocument:xmlns:", rows))
        return tmp_path / "t.ods"

    assert list(open_table(write_ods(""))) == [(1_000_002, {"essay": "Last"})]
    with pytest.raises(InputError, match="10,000,000 cells"):
        open_table(write_ods("x"))
