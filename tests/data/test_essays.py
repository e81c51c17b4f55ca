"""Test that every input gives an essay, an `Essay.error` or an `InputError`."""

import io
from pathlib import Path

import pytest

from data_tat.errors import InputError, Parameter
from data_tat.essays import Essay, read_essays

PROSE = "We waited by the gate until the bus came over the hill and then we all went home for our tea."


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")


def read_ids_and_texts(*inputs, **options):
    return [(essay.id, essay.text) for essay in read_essays(inputs, **options)]


def test_table_rows_become_essays_with_ids_and_cells():
    write_files({"t.csv": f"Name,Essay ID,Full_Text\nAnn,007,{PROSE}\n\nBo,,\n"})
    essays = read_essays(["t.csv"])
    assert (essays.columns, essays.paths) == (["Name", "Essay ID", "Full_Text"], [Path("t.csv")])
    assert list(essays) == [
        Essay("007", PROSE, None, {"Name": "Ann", "Essay ID": "007", "Full_Text": PROSE}, 2, "Ann"),
        Essay("row 4", "", None, {"Name": "Bo", "Essay ID": "", "Full_Text": ""}, 4, "Bo"),
    ]
    assert read_ids_and_texts("t.csv", id_column="name") == [("Ann", PROSE), ("Bo", "")]


@pytest.mark.parametrize(
    "table",
    [
        f"prompt,work,Teacher comments\nWhy? {PROSE},{PROSE},Good. {PROSE}",
        f"Class 8B\n\nEssay,work\n4,{PROSE}",
        f"essay,text\nMy title,{PROSE}",
        f"Aufsatz\n{PROSE}",
    ],
)
def test_unambiguous_essay_column_is_detected(table):
    write_files({"t.csv": table})
    assert read_ids_and_texts("t.csv") == [("1", PROSE)]


@pytest.mark.parametrize(
    "table",
    [
        f"draft,final\n{PROSE},{PROSE}",
        f"essay,essay\n{PROSE},{PROSE}",
        f"id,feedback\n1,{PROSE}",
        f"Ann,{PROSE}\nBo,{PROSE}",
        f"Ann,{PROSE}\n\nBo,essay\nCy,{PROSE}",
        f"{PROSE}\n{PROSE}",
        "id,essay\n1,4",
    ],
)
def test_ambiguous_essay_column_raises_and_names_text_column(table):
    write_files({"t.csv": table})
    with pytest.raises(InputError, match=r"`text_column`.*Its columns are") as raised:
        read_essays(["t.csv"])
    assert raised.value.parameter == "text_column"


def test_form_export_uses_email_as_id():
    write_files(
        {"t.csv": f"Timestamp,Email Address,Write about a time when you had to wait\n9:00,a@example.org,{PROSE}"}
    )
    assert read_ids_and_texts("t.csv") == [("a@example.org", PROSE)]


def test_file_column_resolves_names_and_reports_missing_files():
    write_files({"in/t.csv": "file\nAnn.txt\nsub\\BO\ngone.txt\nabsent\nhttps://example.org/x", "in/Ann.txt": "A"})
    write_files({"in/sub/bo.md": "*B*"})
    essays = read_essays(["in/t.csv"])
    assert [essay.text for essay in essays] == ["A", "B", None, None, None]
    assert "in/t.csv, row 4: in/gone.txt does not exist" in list(essays)[2].error
    assert Path("in/sub/bo.md") in essays.paths


def test_file_name_in_text_column_is_not_read_as_essay_text():
    write_files({"t.csv": f"essay\n{PROSE}\n{PROSE} See notes.txt\nmy essay.docx"})
    assert [text for _, text in read_ids_and_texts("t.csv")] == [PROSE, f"{PROSE} See notes.txt", None]


def test_allow_files_restricts_file_references():
    write_files(
        {"in/t.csv": f"file\na.txt\n../b.txt\n{Path('b.txt').resolve()}\nlink.txt\nlink", "in/a.txt": "A", "b.txt": "B"}
    )
    Path("in/link.txt").symlink_to("../b.txt")
    for allow_files, expected in ((True, list("ABBBB")), ("confined", ["A", *[None] * 4]), (False, [None] * 5)):
        assert [text for _, text in read_ids_and_texts("in/t.csv", allow_files=allow_files)] == expected


def test_text_column_cannot_reference_file_outside_table_directory():
    write_files(
        {"in/t.csv": f"essay\n{PROSE}\n{PROSE}\n{PROSE}\n../private.txt\na.txt", "in/a.txt": "A", "private.txt": "B"}
    )
    assert [text for _, text in read_ids_and_texts("in/t.csv")][3:] == [None, "A"]


def test_directory_is_read_in_natural_order_without_hidden_files():
    write_files(
        {f"in/{name}": "Text" for name in ("10.txt", "2.txt", "b/2.txt", ".hidden.txt", "~$a.docx", "c.doc", "d.pdf")}
    )
    Path("in/b/loop").symlink_to("..")
    assert read_ids_and_texts("in") == [
        ("2.txt", "Text"),
        ("10.txt", "Text"),
        ("b/2.txt", "Text"),
        ("c.doc", None),
        ("d.pdf", None),
    ]


def test_directory_skips_tables_without_inline_essays():
    write_files({"in/a.txt": "A", "in/marks.csv": "file,mark\na.txt,3", "in/scores.csv": "id,model,flags\na.txt,m,"})
    write_files({"in/typed.csv": f"id,essay\n7,{PROSE}"})
    essays = read_essays(["in"])
    assert [(essay.id, essay.text) for essay in essays] == [("a.txt", "A"), ("7", PROSE)]
    assert [note.split()[0] for note in essays.notes if "skipped" in note] == ["in/marks.csv", "in/scores.csv"]
    assert "in: 1 document." in essays.notes
    assert {path.name for path in essays.paths} == {"a.txt", "marks.csv", "typed.csv"}


def test_multiple_inputs_get_unique_ids(monkeypatch):
    write_files({"a/e.txt": "A", "b/e.txt": "B", "bad.docx": "", "t.csv": "essay,x\nC,1", "u.csv": "y,essay\n2,D"})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("We met at the café on Friday.\r\n".encode("cp1252"))))
    essays = read_essays(["a", "b/e.txt", "bad.docx", "t.csv", "u.csv", "-"])
    assert essays.columns == ["essay", "x", "y"]
    assert {essay.id: essay.text for essay in essays} == {
        **{"a/e.txt": "A", "b/e.txt": "B", "bad.docx": None},
        **{"t.csv:1": "C", "u.csv:1": "D", "stdin": "We met at the café on Friday.\r\n"},
    }


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a.txt", "gone.txt"], "gone.txt does not exist"),
        (["empty"], "empty has no essays"),
        (["header.csv"], "no rows"),
        (["bad.docx"], "damaged"),
        (["old.doc"], "unsupported type"),
        ([], "No essays"),
    ],
)
def test_invalid_input_raises_before_iteration(inputs, message):
    write_files({"a.txt": "A", "empty/.hidden": "", "header.csv": "id,essay\n", "bad.docx": "", "old.doc": ""})
    with pytest.raises(InputError, match=message):
        read_essays(inputs)


@pytest.mark.parametrize("path_type", [str, Path])
def test_single_path_is_one_input(path_type):
    write_files({"in/a.txt": "A", "t.csv": f"id,essay\n7,{PROSE}", "bad.docx": ""})
    for name, expected in (("in", ("a.txt", "A")), ("in/a.txt", ("a.txt", "A")), ("t.csv", ("7", PROSE))):
        assert [(essay.id, essay.text) for essay in read_essays(path_type(name))] == [expected]
    with pytest.raises(InputError, match="damaged"):
        read_essays(path_type("bad.docx"))


def test_single_dataset_is_one_input():
    from datasets import Dataset

    essays = read_essays(Dataset.from_dict({"id": ["7"], "essay": [PROSE]}))
    assert [(essay.id, essay.text) for essay in essays] == [("7", PROSE)]


def test_error_for_table_in_directory_keeps_its_parameter():
    write_files({"in/t.csv": f"draft,final\n{PROSE},{PROSE}"})
    (essay,) = read_essays(["in"])
    assert Parameter("text_column") in essay.error.parts


@pytest.mark.parametrize("source", ["in", "t.csv"])
def test_error_for_document_keeps_its_parameter(monkeypatch, source):
    def raise_input_error(path):
        raise InputError(t"Set {Parameter('allow_files')}.")

    write_files({"in/a.txt": "A", "t.csv": "file\nin/a.txt"})
    monkeypatch.setattr("data_tat.submissions.input_files.read_document", raise_input_error)
    monkeypatch.setattr("data_tat.table_essays.read_document", raise_input_error)
    (essay,) = read_essays([source])
    assert Parameter("allow_files") in essay.error.parts
