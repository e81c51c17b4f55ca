"""Staged imports: files, choices, corrections, labels from tables, late essays and later drafts."""

import io
import zipfile

import pytest
from assignment_helpers import (
    CLASS_ROWS,
    RUBRIC,
    build_document,
    build_table,
    create_class,
    get_summary,
    import_files,
    read_gradebook,
)

from data_tat.errors import InputError, Message
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.uploads import UploadedFile

TEXTS = [row["essay"] for row in CLASS_ROWS]


@pytest.fixture
def assignment_id(service):
    return service.create_assignment("Harbours", RUBRIC)


def test_choices_and_corrections_survive_new_files_and_a_restart(service, runtime, assignment_id):
    rows = [{"first": TEXTS[index], "second": TEXTS[index + 5], "set": "A"} for index in range(3)]
    preview = service.imports.add_files(assignment_id, [build_table(rows)])
    assert preview.columns == ["first", "second", "set"]
    assert "<text_column>" in Message(preview.error).render(lambda parameter: f"<{parameter.name}>")
    assert "<text_column>" in service.imports.get_preview(assignment_id).error.render(lambda p: f"<{p.name}>")
    with pytest.raises(InputError, match="could be in"):
        service.imports.commit_import(assignment_id)

    service.imports.set_options(assignment_id, text_column="second")
    essays = service.imports.set_options(assignment_id, group_column="set").essays
    service.imports.update_essay(assignment_id, essays[0].key, name=" Ana \n Lee ")
    service.imports.update_essay(assignment_id, essays[1].key, is_included=False)
    with AssignmentService.open(service.data_directory, runtime) as restarted:
        files = [build_table(rows[::-1]), build_document("cy.txt", TEXTS[9])]
        preview = restarted.imports.add_files(assignment_id, files)
    assert (preview.error, preview.options.text_column, preview.options.group_column) == (None, "second", "set")
    assert [(essay.text, essay.name, essay.is_included) for essay in preview.essays] == [
        (TEXTS[7], None, True),
        (TEXTS[6], None, False),
        (TEXTS[5], "Ana Lee", True),
        (TEXTS[9], None, True),
    ]
    assert "class.csv replaced an earlier file of that name." in preview.notes
    assert service.get_info(assignment_id).essay_count == 0
    assert len(service.imports.commit_import(assignment_id)) == 3
    assert service.imports.commit_import(assignment_id) == []
    assert not service.get_info(assignment_id).has_staged_import


def test_ticked_columns_become_the_rubric_and_the_teachers_labels(service, assignment_id):
    rows = [{"essay": row["essay"], "Grade": "FDCBA"[row["Ideas"] - 1]} for row in CLASS_ROWS]
    rows[0]["Grade"] = ""
    service.imports.add_files(assignment_id, [build_table(rows)])
    preview = service.imports.set_options(assignment_id, traits=["Grade"], scale="1-5")
    assert "is not a number" in preview.error and len(preview.essays) == len(rows)
    import_files(service, assignment_id, scale="F,D,C,B,A")
    gradebook = read_gradebook(service, assignment_id)
    assert [row["Grade_source"] for row in gradebook] == ["model"] + ["teacher"] * 17
    assert [row["Grade_level"] for row in gradebook[1:]] == [row["Grade"] for row in rows[1:]]


def test_labels_stay_with_their_rows_among_copies_and_tables(service, assignment_id):
    rows = [{"essay": TEXTS[0], "Content": "", "Grammar": 1} for _ in range(12)]
    rows[10]["Content"] = 4
    files = [build_table(rows), build_table([{"essay": TEXTS[0], "Content": 2, "Grammar": ""}], name="b.csv")]
    service.imports.add_files(assignment_id, files)
    preview = service.imports.set_options(assignment_id, label_columns={"Ideas": "Content", "Grammar": ""})
    assert [essay.labels for essay in preview.essays] == [*[{}] * 10, {"Ideas": 4}, {}, {"Ideas": 2}]
    assert preview.label_columns == {"Ideas": "Content"}


def test_sheet_with_empty_label_columns_is_a_class_without_labels(service, assignment_id):
    preview = service.imports.add_files(assignment_id, [build_table([CLASS_ROWS[0] | {"Ideas": "", "Grammar": ""}])])
    assert (preview.error, preview.essays[0].labels) == (None, {})


def test_repeated_table_adds_only_new_essays_and_missing_labels(service):
    assignment_id = create_class(service, CLASS_ROWS[:2])
    essay_id = service.get_assignment(assignment_id).essays[0].id
    service.edits.set_label(assignment_id, essay_id, "Ideas", 5)
    table = build_table([row | {"Ideas": 1, "Grammar": 2} for row in CLASS_ROWS[:3]])
    assert "Yours are kept" in service.imports.add_files(assignment_id, [table]).notes[-1]
    assert len(import_files(service, assignment_id)) == 1
    assert [score.value for score in get_summary(service, assignment_id, essay_id).scores.values()] == [5, 2]


def test_handout_is_removed_from_a_late_essay_too(service, assignment_id):
    directions = "Write a story about a harbour at night, and describe what you can hear there."
    service.imports.set_handout(assignment_id, build_document("handout.txt", directions))
    for index in range(2):
        document = build_document(f"{index}.txt", f"{directions}\n\n{TEXTS[index]}")
        (essay_id,) = import_files(service, assignment_id, document)
        assert service.get_essay(assignment_id, essay_id).text.strip() == TEXTS[index]
    with pytest.raises(InputError, match=r"^handout\.docx"):
        service.imports.set_handout(assignment_id, build_document("handout.docx", "PK"))


def test_unreadable_essay_is_listed_and_can_be_labeled(service, assignment_id):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("ana.txt", TEXTS[0])
        archive.writestr("ben.pdf", b"%PDF-1.4 damaged")
    _, essay_id = import_files(service, assignment_id, UploadedFile("class.zip", buffer.getvalue()))
    assert "ben.pdf" in get_summary(service, assignment_id, essay_id).review_reasons["error"]
    service.edits.set_label(assignment_id, essay_id, "Ideas", 3)
    assert read_gradebook(service, assignment_id)[1]["Ideas_score"] == "3"
    for kind in ("handouts", "report"):
        assert "Teacher’s mark" in service.export_file(assignment_id, kind).content.decode()


def test_second_draft_is_compared_with_the_first_which_keeps_its_labels(service, assignment_id):
    first_text = "My freind came to the harbour. We walked home along the wall and talked about the boats."
    files = [build_document("ana.txt", first_text), build_document("ben.txt", TEXTS[1])]
    first_id, other_id = import_files(service, assignment_id, *files)
    service.edits.set_label(assignment_id, first_id, "Ideas", 2)
    files = [build_document("ana.txt", first_text.replace("freind", "friend")), build_document("b2.txt", TEXTS[2])]
    service.imports.set_options(assignment_id, is_revision=True)
    preview = service.imports.add_files(assignment_id, files)
    assert [essay.previous_id for essay in preview.essays] == [first_id, None]
    key = preview.essays[1].key
    assert "next draft of ana.txt" in service.imports.update_essay(assignment_id, key, previous_id=first_id).error
    service.imports.update_essay(assignment_id, key, previous_id=other_id)
    second_id, _ = import_files(service, assignment_id)
    service.edits.set_label(assignment_id, second_id, "Ideas", 4)

    revision = service.get_essay(assignment_id, second_id).revision
    assert [error["text"] for error in revision["fixed_errors"]] == ["freind"]
    assert revision["score_changes"] == {"Ideas": {"previous": 2, "current": 4}}
    assert other_id not in service.get_assignment(assignment_id).requested_ids
    rows = [(row["id"], row["draft"], row["Ideas_score"]) for row in read_gradebook(service, assignment_id)]
    assert rows == [("ana.txt", "1", "2"), ("ben.txt", "1", ""), ("ana.txt", "2", "4"), ("b2.txt", "2", "")]
    assert service.export_file(assignment_id, "handouts").content.decode().count('class="handout"') == 2


def test_drafts_are_not_matched_by_position_or_by_a_shared_name(service, assignment_id):
    import_files(service, assignment_id, build_table([{"essay": text} for text in TEXTS[:2]]))
    rows = [{"id": f"a{index}", "name": "Sam Lee", "essay": TEXTS[2 + index]} for index in range(2)]
    import_files(service, assignment_id, build_table(rows))
    service.imports.set_options(assignment_id, is_revision=True)
    for rows in ([{"essay": TEXTS[5]}], [{"name": "Sam Lee", "essay": TEXTS[5]}]):
        assert service.imports.add_files(assignment_id, [build_table(rows)]).essays[0].previous_id is None


def test_draft_is_matched_by_its_file_name_without_the_extension(service, assignment_id):
    rows = [{"id": "Ana Ruiz", "name": "", "essay": TEXTS[0]}, {"id": "17", "name": "Ben Cole", "essay": TEXTS[1]}]
    essay_ids = import_files(service, assignment_id, build_table(rows), build_document("Cy.md", TEXTS[2]))
    service.imports.set_options(assignment_id, is_revision=True)
    names = ["Ana Ruiz.txt", "ben cole.txt", "Cy.txt", "Dev.txt"]
    preview = service.imports.add_files(assignment_id, list(map(build_document, names, TEXTS[3:7], strict=True)))
    previous_ids = {essay.source_id: essay.previous_id for essay in preview.essays}
    assert previous_ids == dict(zip(names, [*essay_ids, None], strict=True))
