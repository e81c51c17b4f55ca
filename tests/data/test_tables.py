"""Test that each variant of a table gives the expected rows, or an `InputError` that names the cause."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_tat.encoding import decode_bytes
from data_tat.errors import InputError
from data_tat.tables.loading import open_table, parse_number

FIXTURE_DIRECTORY = Path(__file__).parent / "files"
HEADER = ["id", "essay", "mark"]
ROWS = [["007", 'She said "wait", so I did; it’s a café.\n\nThen we left.', "4"], ["NA", "None", ""]]
EXPECTED_CELLS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def format_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def read_cells(source, expected_columns=()):
    return [row.cells for row in open_table(source, expected_columns)]


@pytest.fixture
def write_table(tmp_path):
    def write_table(text, name="marks.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "title_rows", [[], [["Class 8B, spring"], []], [["Essay", "", ""]], [["Teacher:", "Ms Alder"]]]
)
def test_encoding_separator_and_title_rows_are_detected(write_table, encoding, separator, title_rows):
    path = write_table(
        format_csv([*title_rows, HEADER, ROWS[0], [], ["", "", ""], ROWS[1]], delimiter=separator), encoding=encoding
    )
    assert read_cells(path) == EXPECTED_CELLS
    assert [row.number for row in open_table(path)] == [len(title_rows) + 2, len(title_rows) + 5]


def test_decode_bytes_preserves_line_endings():
    assert decode_bytes("\ufeffa\r\né\r".encode()) == "a\r\né\r"
    assert decode_bytes(b"She said, \x93Wait for me.\x94\x9d") == "She said, “Wait for me.”\x9d"
    assert decode_bytes(b"") == ""


def test_sep_declaration_and_spaces_after_separators_are_parsed(write_table):
    assert read_cells(write_table("sep=;\n" + format_csv([HEADER, *ROWS], delimiter=";"))) == EXPECTED_CELLS
    assert read_cells(write_table('id, essay\n1, "Yes, I do"\n')) == [{"id": "1", "essay": "Yes, I do"}]


def test_cp1252_byte_after_long_cell_is_decoded(write_table):
    long_text = "word " * 500_000
    assert [
        row["essay"]
        for row in read_cells(
            write_table(f"id,essay\n1,{long_text}\n2,We met at the café on Friday.\n", encoding="cp1252")
        )
    ] == [long_text, "We met at the café on Friday."]


def test_rows_with_mixed_encodings_are_decoded(tmp_path):
    text = "It’s hard to wait at the café when you don’t have a book."
    (tmp_path / "t.csv").write_bytes(f"id,essay\r1,{text}\r".encode() + f"2,{text}\r".encode("cp1252"))
    assert [row["essay"] for row in read_cells(tmp_path / "t.csv")] == [text, text]


def test_unclosed_quote_in_large_file_raises(write_table):
    with pytest.raises(InputError, match="line 2 has a quotation mark"):
        open_table(write_table('id,essay\n1,"Open\n' + f"2,{'word ' * 2000}\n" * 2000))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text('ab ,;\t"\n\r’', max_size=30), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_well_formed_csv_round_trips(tmp_path_factory, essays, separator):
    rows = [[str(number), essay, "3"] for number, essay in enumerate(essays)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(format_csv([HEADER, *rows], delimiter=separator).encode())
    assert [list(row.values()) for row in read_cells(path)] == rows


def test_stray_quotes_in_tsv_do_not_merge_rows(write_table):
    lines = [
        '1\t"Never closed\t3',
        "2\tPlain\t4",
        '3\tEnds so"\t5',
        '4\t"A ""b"" c"\t1',
        '5\t"A "b" c"\t2',
        '6\t"Open\t1',
    ]
    essays = [row["essay"] for row in read_cells(write_table("\n".join(["id\tessay\tmark", *lines]), "marks.tsv"))]
    assert essays == ['"Never closed', "Plain", 'Ends so"', 'A "b" c', 'A "b" c', '"Open']


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        ('id,essay,mark\n1,"Never closed,3\n2,Plain,4\n', 2),
        ('id,essay,mark\n1,"Never closed,3\n2,Plain,4\n3,"Quoted",5\n', 2),
        ('id,essay,mark\n1,"Never closed,3\n2,Plain,4\n3,Ends so",5\n', 2),
        ('id,essay\n1,"Two\nlines"\n2,Yes, I do\n', 4),
        ("id,essay,mark\n1,Yes, I do,\n", 2),
        ("id,essay,\n1,Yes, I do\n", 2),
        ("id,essay,mark\n1,When I was very young indeed, we moved house\n", 2),
        ("id,essay,mark\n1,My first paragraph ends.\nAnd here is my second one.,3\n", 3),
        ("essay,mark\nMy first paragraph ends.\nAnd here is my second one.,3\n", 3),
    ],
)
def test_malformed_row_raises_with_line_number(write_table, text, line_number):
    with pytest.raises(InputError, match=f"marks.csv: line {line_number} "):
        open_table(write_table(text))


def test_single_column_preserves_commas(write_table):
    assert read_cells(write_table('Essay\nYes, I do\n"No, never"\n""\n')) == [
        {"Essay": text} for text in ("Yes, I do", "No, never", "")
    ]


@pytest.mark.parametrize("separator", ";\t")
def test_commas_in_essays_do_not_select_the_separator(write_table, separator):
    rows = [["Who", "Describe a time when you had to wait."], ["Ann", "We sat by the gate all day, and Jo said, Wait"]]
    assert read_cells(write_table(format_csv(rows, delimiter=separator))) == [dict(zip(*rows, strict=True))]


def test_short_rows_are_padded(write_table):
    assert read_cells(write_table("id,essay,mark\n1,No mark for this one yet\n2\n")) == [
        {"id": "1", "essay": "No mark for this one yet", "mark": ""},
        {"id": "2", "essay": "", "mark": ""},
    ]


def test_body_row_resembling_header_drops_no_rows(write_table):
    assert len(read_cells(write_table("who,kind,work\nAnn,poem,Roses\n\nBo,essay,Violets are blue and so am I\n"))) == 2


def test_blank_and_duplicate_headers_are_renamed(write_table):
    assert read_cells(write_table(",mark,mark,\n0,1,2,\n")) == [{"Column 1": "0", "mark": "1", "mark (2)": "2"}]


def test_column_lookup_ignores_case_and_spacing(write_table):
    table = open_table(write_table("ID, Word Choice ,x\n1,2,3\n"))
    assert table.require_column("word choice") == table.require_column("WORD_CHOICE") == " Word Choice "
    assert table.get_column("voice") is None
    with pytest.raises(InputError, match=r"no column 'voice'.*'ID', ' Word Choice ', 'x'"):
        table.require_column("voice")


def test_every_format_gives_the_same_cells(write_table, tmp_path):
    from datasets import Dataset

    records = [{**EXPECTED_CELLS[0], "mark": 4.0}, {**EXPECTED_CELLS[1], "mark": None}]
    dataset = Dataset.from_list(records)
    dataset.to_parquet(tmp_path / "marks.parquet")
    jsonl = write_table("\n\n".join(map(json.dumps, records)), "marks.JSONL")
    workbook = openpyxl.Workbook()
    for row in (HEADER, *(list(record.values()) for record in records)):
        workbook.active.append(row)
    workbook.save(xlsx := tmp_path / "marks.xlsx")
    for source in (dataset, dataset.with_format("numpy"), tmp_path / "marks.parquet", jsonl, xlsx):
        assert read_cells(source) == EXPECTED_CELLS


def test_class_label_indices_are_converted_to_names():
    from datasets import Dataset

    assert read_cells(Dataset.from_dict({"mark": ["2", "1"]}).class_encode_column("mark")) == [
        {"mark": "2"},
        {"mark": "1"},
    ]


def test_jsonl_collects_all_keys_and_raises_on_invalid_line(write_table):
    assert read_cells(write_table('{"a": 1}\n{"b": "\\ud83d"}\n', "t.jsonl")) == [
        {"a": "1", "b": ""},
        {"a": "", "b": "\ufffd"},
    ]
    with pytest.raises(InputError, match="line 2 is not a JSON object"):
        open_table(write_table('{"a": 1}\n{"a": \n', "t.jsonl"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".xls", ".ods"])
@pytest.mark.parametrize(
    "data", [None, "directory", b"", bytes(range(256)) * 4, b"\xd0\xcf\x11\xe0\0\0\0"], ids=range(5)
)
def test_unreadable_file_raises_with_its_name(tmp_path, suffix, data):
    path = tmp_path / f"bad{suffix}"
    if data == "directory":
        path.mkdir()
    elif data is not None:
        path.write_bytes(data)
    with pytest.raises(InputError, match=f"bad{suffix}"):
        open_table(path)


def test_parse_number_accepts_only_finite_decimals():
    assert [parse_number(text) for text in ("3,5", " 4.0 ", "−1", "２．５", "1e1")] == [3.5, 4, -1, 2.5, 10]
    for text in ("", "nan", "inf", "1e999", "1_0", "1,234.5", "3/4", "½", "4²"):
        with pytest.raises(ValueError, match="not a number"):
            parse_number(text)


def test_import_loads_no_heavy_library():
    code = "import sys, data_tat.essays; print(*sys.modules)"
    imported_modules = subprocess.check_output(
        [sys.executable, "-c", code], cwd=FIXTURE_DIRECTORY.parents[2], text=True
    ).split()
    assert not {"torch", "transformers", "pandas", "datasets", "pyarrow", "openpyxl", "docx", "odfdo", "xlrd"} & set(
        imported_modules
    )
