"""Test that a table gives the right essay, id and name columns, and that its notes name what is left out."""

import csv
import json
import re

import pytest

from data_tat.errors import InputError
from data_tat.table_essays import TableEssayReader
from data_tat.tables.loading import open_table
from data_tat.tables.markup import strip_markup

NAMES = ["Ann Lee", "Bo Park", "Cy Roe", "Di Fox"]
QUESTION = "Describe a time when you or someone in your family had to wait, and add a note on what the task taught you."


def build_texts(word_count, first_word="We"):
    return [" ".join([first_word, name.split()[0], *["waited"] * (word_count - 2)]) + "." for name in NAMES]


ESSAYS = build_texts(120)


@pytest.fixture
def read_rows(tmp_path):
    def read_rows(rows, **options):
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        reader = TableEssayReader(open_table(tmp_path / "t.csv"), **options)
        return list(reader.iter_essays()), [note.removeprefix(f"{tmp_path / 't.csv'}: ") for note in reader.notes]

    return read_rows


def transpose_columns(columns):
    return [["Name", *columns], *zip(NAMES, *columns.values(), strict=True)]


@pytest.mark.parametrize(
    ("essay_column", "essays", "other_column", "other_cells"),
    [
        (QUESTION, ESSAYS, "How did it go?", build_texts(60, "I")),
        (QUESTION, ESSAYS, "Response", build_texts(18, "I")),
        (QUESTION, ESSAYS, "Submission", ["On time", "Late", "On time", "On time"]),
        (QUESTION, ESSAYS, "Submission", ["Sent in two days late by email"] * 2 + ["On time", "Early"]),
        (QUESTION, ESSAYS, "Essay", ["Received", "Received", "Late", "Late"]),
        ("Question 2", ESSAYS, "Question 1", build_texts(20, "I")),
        ("Description", ESSAYS, "Title", build_texts(6, "I")),
        ("Answer 2", ESSAYS, "Answer 1", build_texts(20, "I")),
        ("Work", ESSAYS, "Text", build_texts(600, "I")[:1] * 4),
        ("Work", ESSAYS, "Teacher's comments", build_texts(130, "I")),
        ("Work", ESSAYS, "Feedback - Work", build_texts(130, "I")),
        ("Work", build_texts(8), "Assignment", [QUESTION] * 4),
        ("Work", ["absent", "late", "", ESSAYS[0]], "Seen", ["12 March 2024 at 9:01 AM"] * 4),
        ("essay", build_texts(40), "What Ms Alder said", build_texts(200, "I")),
        ("essay", ["I like cats.", "Dogs run.", "", "Sun"], "Feedback", build_texts(20, "I")),
        ("Response", ESSAYS, "Plan", build_texts(110, "I")),
        (QUESTION, build_texts(45), "Teacher evaluation", build_texts(110, "I")),
        ("Answer 1", [build_texts(20)[0], "", "", ""], "Question 1", [QUESTION * 4] * 4),
        ("Response 1", ["Yes", "Not sure", "", "No"], "Question 1", [QUESTION] * 4),
        ("Work", build_texts(20), "Prompt", [QUESTION * 4] * 4),
        (QUESTION, ESSAYS, "Response", [""] * 4),
    ],
    ids=range(21),
)
def test_essay_column_is_selected_by_contents(read_rows, essay_column, essays, other_column, other_cells):
    columns = {essay_column: essays, other_column: other_cells}
    for ordered_columns in (columns, dict(reversed(columns.items()))):
        assert [essay.text for essay in read_rows(transpose_columns(ordered_columns))[0]] == essays


@pytest.mark.parametrize(
    "columns",
    [
        {"First try": ESSAYS, "Second try": build_texts(160)},
        {"Essay": ESSAYS, "Revised essay": build_texts(130)},
        {"Answer 1": ESSAYS, "Answer 2": build_texts(100)},
        {"Option A": [*ESSAYS[:3], ""], "Option B": ["", "", "", ESSAYS[3]]},
        {"Response": build_texts(50), "Second try": ESSAYS},
        {"Essay": build_texts(10), "Second try": ESSAYS},
        {"Notes": ESSAYS, "Title": build_texts(16)},
        {"Essay": [""] * 4, "Reflection": build_texts(60)},
        {"Story": [""] * 4, "Reflection": build_texts(20)},
        {"First draft": ESSAYS, "Final draft": build_texts(50)},
        {"Part 1": ESSAYS, "Part 2": build_texts(40)},
        {"Writing prompt": build_texts(60), "How did it go?": build_texts(20)},
        {"Work": ESSAYS[:1] * 4, "How did it go?": build_texts(20)},
        {"Introduction": ESSAYS, "Reason 1": build_texts(40), "Conclusion": ESSAYS},
        {"Introduction": build_texts(40), "Reason 1": ESSAYS, "Conclusion": build_texts(40)},
    ],
    ids=range(15),
)
def test_several_plausible_columns_raise_with_their_names(read_rows, columns):
    with pytest.raises(InputError, match=re.escape(f"could be in {' or '.join(map(repr, columns))}.")) as raised:
        read_rows(transpose_columns(columns))
    assert raised.value.parameter == "text_column"


def test_status_column_alone_is_not_read_as_essays(read_rows):
    with pytest.raises(InputError, match="cannot determine"):
        read_rows(transpose_columns({"Submission": ["On time", "Late", "On time", "Late"]}))


def test_essays_after_the_first_rows_are_detected(read_rows):
    rows = [["id", "Work"], *([index, "Has not been sent in yet"] for index in range(300)), [300, ESSAYS[0]]]
    assert read_rows(rows)[0][-1].text == ESSAYS[0]


def test_question_is_recognized_as_the_only_header(read_rows):
    assert [essay.text for essay in read_rows([[QUESTION], *zip(ESSAYS)])[0]] == ESSAYS


@pytest.mark.parametrize("essay_column", [QUESTION, "A story about a time when you waited"])
@pytest.mark.parametrize("title_rows", [[["Class 8B"], []], [["# Source: forms"]], [["", "Spring"]], [[QUESTION]]])
def test_long_header_is_detected_below_title_rows(read_rows, title_rows, essay_column):
    essays, _ = read_rows([*title_rows, ["Who", essay_column], *zip(NAMES, ESSAYS, strict=True)])
    assert [essay.text for essay in essays] == ESSAYS


def test_notes_name_the_columns_and_omitted_prose(read_rows):
    header = ["Username", "Last Name", "First Name", "Essay", "Comments"]
    essays, notes = read_rows([[QUESTION], [], header, ["al", "Lee", "Ann", ESSAYS[0], QUESTION], header])
    assert [(essay.id, essay.name) for essay in essays] == [("al", "Ann Lee")]
    assert notes == [
        "essays are read from 'Essay', ids from 'Username', names from 'First Name' + 'Last Name'.",
        "left out the text in 'Comments'. To read another column as the essays, name it with `text_column`.",
        "left out row 1 (text above the header).",
        "left out row 5 (headings, not a student).",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"First name": "Ann", "Surname": "Lee"}, ("Ann Lee", None)),
        ({"Name": "Ann", "Surname": "Lee"}, ("Ann Lee", None)),
        ({"Email": "a@example.org", "What is your name?": "Ann Lee"}, ("a@example.org", "Ann Lee")),
        ({"ID": "1", "Email": "anonymous", "Name": "", "Name2": "Ann Lee"}, ("1", "Ann Lee")),
        ({"Username": "al", "Student ID": "", "Student": "Ann Lee"}, ("al", "Ann Lee")),
    ],
)
def test_id_and_name_are_detected(read_rows, cells, expected):
    (essay,), _ = read_rows([[*cells, QUESTION], [*cells.values(), ESSAYS[0]]])
    assert (essay.id, essay.name) == expected


@pytest.mark.parametrize("import_rows", [[], [['{"ImportId":"startDate"}', '{"ImportId":"QID1"}', '{"ImportId":"x"}']]])
def test_qualtrics_columns_are_named_by_question_text(read_rows, import_rows):
    rows = [["StartDate", "Q1", "Q2"], ["Start Date", "Name", QUESTION], *import_rows, ["9:00", "Ann", ESSAYS[0]]]
    for text_column in (None, "Q2", QUESTION):
        (essay,), _ = read_rows(rows, text_column=text_column)
        assert (essay.id, essay.text, list(essay.cells)) == ("Ann", ESSAYS[0], ["Start Date", "Name", QUESTION])


def test_canvas_header_rows_are_not_students(read_rows):
    header = ["Student", "ID", f"4471: {QUESTION}", "10.0"]
    extra_rows = [["", "", "", "Manual Posting"], ["    Points Possible", "", "", "10.00"]]
    (essay,), notes = read_rows([header, *extra_rows, ["Lee, Ann", "7", f"<p>{ESSAYS[0]}</p>", "8"]])
    assert (essay.id, essay.name, essay.text) == ("7", "Lee, Ann", ESSAYS[0])
    assert "left out rows 2, 3 (headings, not a student)." in notes


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (
            '<p dir="ltr"><span style="color: red">It&#39;s</span> one.</p>\n<p>Two<br>lines</p>',
            "It's one.\n\nTwo\nlines",
        ),
        ("<p>&nbsp;</p>", ""),
        ("<p><br></p>", ""),
        ("One <em>big</em> day for <my name>.\n\nI <3 it.<br />Yes", "One big day for <my name>.\n\nI <3 it.\nYes"),
        ("Tom &amp; Jo didn&#x27;t.\n", "Tom & Jo didn't.\n"),
    ],
)
def test_markup_is_removed(cell, expected):
    assert strip_markup(cell) == expected


@pytest.mark.parametrize("cell", ["I <3 bees  & R&D;\n", "If a<b and c>d", "<my name> wrote it", "Use the <p> tag."])
def test_text_with_angle_brackets_is_unchanged(cell):
    assert strip_markup(cell) == cell


def test_essay_spread_over_columns_is_refused_by_row(read_rows):
    rows = [["id", "essay", "mark", ""], [1, ESSAYS[0], 3, "late"], [2, ESSAYS[1], 4, "That was all."]]
    essays, _ = read_rows([*rows, [3, ESSAYS[2], ESSAYS[3], ""]])
    assert [essay.text for essay in essays] == [ESSAYS[0], None, None]
    assert "row 3: the essay seems to continue in the column 'Column 4'" in essays[1].error
    assert "row 4: the essay seems to continue in the column 'mark'" in essays[2].error


def test_essay_spread_over_rows_is_refused_by_row(read_rows):
    rows = [["Name", "Essay"], ["Ann", ESSAYS[0]], ["", ESSAYS[1]], ["", ESSAYS[2]], ["Bo", ESSAYS[3]], ["", ESSAYS[0]]]
    essays, notes = read_rows(rows)
    assert [essay.text for essay in essays] == [None, None, None, ESSAYS[3], ESSAYS[0]]
    assert "spread over rows 2, 3, 4" in essays[0].error
    assert "no id in row 6. Each row is read as a whole essay." in notes


def test_two_row_essays_are_refused_when_most_students_have_one(read_rows):
    rows = [["Name", "Essay"], ["Ann", ESSAYS[0]], ["", ESSAYS[1]], ["Bo", ESSAYS[2]], ["", ESSAYS[3]]]
    essays, _ = read_rows([*rows, ["Cy", ESSAYS[0]]])
    assert [essay.text for essay in essays] == [None, None, None, None, ESSAYS[0]]
    assert "spread over rows 4, 5" in essays[2].error


def test_unanswered_markers_are_empty_essays(read_rows):
    essays, _ = read_rows(transpose_columns({"Answer 1": ["<Unanswered>", "-", *ESSAYS[2:]]}))
    assert [essay.text for essay in essays] == ["", "", *ESSAYS[2:]]


@pytest.mark.parametrize(
    "names", [["Paragraph 1", "Paragraph 2", "Paragraph 3"], ["Introduction", "Body", "Conclusion"]]
)
def test_named_parts_are_joined(read_rows, names):
    parts = [build_texts(20), ESSAYS, build_texts(10)]
    essays, _ = read_rows(transpose_columns(dict(zip(names, parts, strict=True))))
    assert [essay.text for essay in essays] == ["\n\n".join(texts) for texts in zip(*parts, strict=True)]


def test_list_of_paragraphs_is_joined(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps({"essay": ESSAYS[:2]}))
    (essay,) = TableEssayReader(open_table(tmp_path / "t.jsonl")).iter_essays()
    assert essay.text == "\n\n".join(ESSAYS[:2])


def test_file_names_without_extension_outrank_other_prose(read_rows, tmp_path):
    for name, text in zip(NAMES, ESSAYS, strict=True):
        (tmp_path / f"{name}.txt").write_text(text)
    essays, _ = read_rows(transpose_columns({"Essay": NAMES, "Why this mark": build_texts(20)}))
    assert [essay.text for essay in essays] == ESSAYS
