"""The teacher's edits of comments and errors, and the exports that show them."""

import io

import openpyxl
import pytest
from assignment_helpers import (
    CLASS_ROWS,
    build_document,
    build_table,
    create_class,
    import_files,
    label_requested_essays,
    read_gradebook,
    wait_until_idle,
)
from bs4 import BeautifulSoup

from data_tat.errors import InputError
from essay_tat.feedback_generation.generator import FeedbackGenerator, TextFindings
from essay_tat.feedback_generation.structure.labeler import EssayStructure
from essay_tat.services.assignments.rubrics import RUBRIC_PRESETS, TraitForm, build_rubric

MARKUP = '=1+1 <img src=x onerror="alert(1)">'


def get_comments(service, assignment_id, essay_id):
    return {comment.id: comment for comment in service.get_essay(assignment_id, essay_id).comments}


def read_page(service, assignment_id, kind):
    return BeautifulSoup(service.export_file(assignment_id, kind).content, "html.parser")


def test_edits_survive_refits_reanalysis_and_a_rubric_change_and_reach_every_export(service):
    assignment_id = create_class(service)
    text = "My freind whispered near the harbour. i did not beleive him. we ran home and we hid untill morning."
    (essay_id,) = import_files(service, assignment_id, build_document("ana.txt", text))
    detail = service.get_essay(assignment_id, essay_id)
    edited, deleted, *_ = detail.comments
    error = next(error.record for error in detail.errors if text[error.record["start"] :].startswith("freind"))
    for _ in range(2):
        service.edits.set_comment(assignment_id, essay_id, edited.id, "Reworded by me.")
        service.edits.set_comment_deleted(assignment_id, essay_id, deleted.id, True)
        service.edits.add_comment(assignment_id, essay_id, "own", "strength", "Added by me.", "Ideas", (0, 9))
        service.edits.set_error_dismissed(assignment_id, essay_id, (error["start"], error["end"]), True)

    label_requested_essays(service, assignment_id)
    service.set_expected_length(assignment_id, 20)
    service.set_rubric(assignment_id, build_rubric([TraitForm("Content"), TraitForm("Grammar")]), {"Ideas": "Content"})
    wait_until_idle(service)
    comments = get_comments(service, assignment_id, essay_id)
    assert (comments[edited.id].record["text"], comments[edited.id].origin) == ("Reworded by me.", "edited")
    assert (comments["own"].record["trait"], comments["own"].origin) == ("Content", "teacher")
    assert comments[deleted.id].is_deleted
    assert [item.record for item in service.get_essay(assignment_id, essay_id).errors if item.is_dismissed] == [error]
    handout = read_page(service, assignment_id, "handouts").select(".handout")[-1]
    assert [tag.text for tag in handout.select(".text u") if "ei" in tag.text] == ["beleive"]
    report_section = read_page(service, assignment_id, "report").select("article")[-1]
    for content in (handout.text, report_section.text, read_gradebook(service, assignment_id)[-1]["comments"]):
        assert "Reworded by me." in content and "Added by me." in content
        assert deleted.record["text"] not in content and edited.record["text"] not in content

    service.edits.reset_comment(assignment_id, essay_id, edited.id)
    service.edits.set_comment_deleted(assignment_id, essay_id, deleted.id, False)
    service.edits.set_error_dismissed(assignment_id, essay_id, (error["start"], error["end"]), False)
    detail = service.get_essay(assignment_id, essay_id)
    assert not any(error.is_dismissed for error in detail.errors)
    assert not any(comment.is_deleted or comment.origin == "edited" for comment in detail.comments)


def test_next_level_comment_follows_the_label_and_its_edit_is_kept_after_it_is_withdrawn(service):
    rubric = build_rubric([TraitForm("Ideas", "1-3", level_descriptions={"2": "Some detail.", "3": "Rich detail."})])
    assignment_id = create_class(service, [{"id": "a", "essay": CLASS_ROWS[0]["essay"]}], rubric=rubric)
    (essay_id,), comment_id = service.get_assignment(assignment_id).requested_ids, "next_step-next_level"
    for error in service.get_essay(assignment_id, essay_id).errors:
        service.edits.set_error_dismissed(assignment_id, essay_id, (error.record["start"], error.record["end"]), True)
    assert comment_id not in get_comments(service, assignment_id, essay_id)
    for label, description in ((1, "Some detail."), (2, "Rich detail.")):
        service.edits.set_label(assignment_id, essay_id, "Ideas", label)
        assert description in get_comments(service, assignment_id, essay_id)[comment_id].record["text"]
    service.edits.set_label(assignment_id, essay_id, "Ideas", 3)
    service.edits.set_comment(assignment_id, essay_id, comment_id, "Typed in another tab.")
    assert get_comments(service, assignment_id, essay_id)[comment_id].record["text"] == "Typed in another tab."
    for arguments in (("unknown", "Text."), (comment_id, " "), (comment_id, "x" * 601)):
        with pytest.raises(InputError, match="comment"):
            service.edits.set_comment(assignment_id, essay_id, *arguments)


def test_dismissed_missing_element_is_left_off_the_handout(service, monkeypatch):
    structure = EssayStructure(missing_elements=["lead", "conclusion"])
    monkeypatch.setattr(FeedbackGenerator, "analyze_text", lambda *_: TextFindings([], [], [], structure))
    assignment_id = create_class(service, CLASS_ROWS[:1])
    (essay,) = service.get_assignment(assignment_id).essays
    for is_deleted in (True, False):
        service.edits.set_comment_deleted(assignment_id, essay.id, "next_step-lead", is_deleted)
        assert service.get_essay(assignment_id, essay.id).dismissed_elements == ["lead"] * is_deleted
        handout = read_page(service, assignment_id, "handouts").text
        assert ("Lead:" in handout) != is_deleted and "Conclusion:" in handout


def test_every_export_says_who_gave_each_score(service):
    assignment_id = create_class(service)
    view = label_requested_essays(service, assignment_id)
    sources = [score.source for essay in view.essays for score in essay.scores.values()]
    assert (sources.count("teacher"), sources.count("model")) == (12, 24)
    rows = read_gradebook(service, assignment_id)
    assert [row[f"{name}_source"] for row in rows for name in ("Ideas", "Grammar")] == sources
    assert [row["Ideas_score"] for row in rows] == [str(essay.scores["Ideas"].value) for essay in view.essays]
    expected = [{"teacher": "Teacher’s mark", "model": "Model’s score"}[source] for source in sources]
    assert [tag.text for tag in read_page(service, assignment_id, "handouts").select(".marks small")] == expected
    assert [tag.text for tag in read_page(service, assignment_id, "report").select("#scores td small")] == expected


def test_handout_shows_a_letter_grade_without_its_number(service):
    rubric = build_rubric([TraitForm("Ideas", "F,C,B,B+,A"), TraitForm("Grammar", "Weak,Fair,Strong")])
    assignment_id = create_class(service, CLASS_ROWS[:1], rubric=rubric)
    (essay,) = service.get_assignment(assignment_id).essays
    for name, label in (("Ideas", "b+"), ("Grammar", "Fair")):
        service.edits.set_label(assignment_id, essay.id, name, label)
    cells = read_page(service, assignment_id, "handouts").select(".marks div")
    assert [list(cell.stripped_strings)[1:-1] for cell in cells] == [["B+"], ["2", "out of 3", "Fair"]]
    with pytest.raises(InputError, match=r"Ideas: the mark 'x' is not on the scale F, C, B, B\+, A\.$"):
        service.edits.set_label(assignment_id, essay.id, "Ideas", "x")


def test_users_text_stays_text_in_every_export(service):
    assignment_id = service.create_assignment(f"../{MARKUP}", RUBRIC_PRESETS["One letter grade"])
    (essay_id,) = import_files(
        service, assignment_id, build_table([{"id": MARKUP, "essay": f"{MARKUP} {CLASS_ROWS[0]['essay']}"}])
    )
    service.edits.set_name(assignment_id, essay_id, f"{MARKUP}\ud800")
    service.edits.add_comment(assignment_id, essay_id, "own", "next_step", MARKUP)
    service.edits.set_label(assignment_id, essay_id, "Overall", "b")
    exported = service.export_file(assignment_id, "xlsx")
    assert exported.name == "1-1-img-src-x-onerror-alert-1-gradebook.xlsx"
    header, cells = openpyxl.load_workbook(io.BytesIO(exported.content)).active.iter_rows()
    row = {name.value: cell.value for name, cell in zip(header, cells, strict=True)}
    assert (row["id"], row["name"], row["Overall_level"]) == (MARKUP, f"{MARKUP}?", "B")
    assert not any(cell.data_type == "f" for cell in cells)
    assert not any(cell.startswith("=") for cell in read_gradebook(service, assignment_id)[0].values())
    for kind in ("handouts", "report"):
        page = read_page(service, assignment_id, kind)
        assert page.find("img") is None and MARKUP in page.text
