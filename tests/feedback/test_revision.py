"""The comparison of drafts, their matching by id, and the class summary."""

import re

import pytest

from data_tat.errors import InputError
from data_tat.essays import Essay
from essay_tat.feedback_generation.class_summary import summarize_class
from essay_tat.feedback_generation.previous_drafts import PreviousDrafts
from essay_tat.feedback_generation.revision import Draft, compare_drafts
from essay_tat.feedback_records import ErrorExample

CORRECTIONS = {"freind": "friend", "frend": "friend", "wierd": "weird", "didnt": "didn't"}
FILLER = "We walked along the river for an hour and then sat down."


def find_errors(text):
    return [
        {
            "start": match.start(),
            "end": match.end(),
            "type": "apostrophe" if match[0] == "didnt" else "spelling",
            "message": "Check it.",
            "suggestions": [CORRECTIONS[match[0]]],
        }
        for match in re.finditer("|".join(CORRECTIONS), text)
    ]


def build_draft(text, score=3, sensitive_spans=()):
    return Draft(text, {"ideas": {"score": score, "raw": score}}, find_errors(text), sensitive_spans)


@pytest.mark.parametrize(
    ("previous", "current", "expected_fixed", "expected_new"),
    [
        ("My freind came.", "My friend came.", ["freind"], []),
        ("My freind came.", f"{FILLER} My freind came.", [], []),
        ("My freind came.", "My frend came.", [], []),
        ("My freind came.", "My friend was wierd.", ["freind"], ["wierd"]),
        (f"A freind came. {FILLER} One freind left.", f"A freind came. {FILLER} One friend left.", ["freind"], []),
        (f"My freind came. {FILLER}", f"{FILLER} My freind came.", [], []),
    ],
)
def test_errors_are_aligned_through_the_diff(previous, current, expected_fixed, expected_new):
    draft = build_draft(current)
    revision = compare_drafts(build_draft(previous), draft)
    new_errors = [draft.errors[index] for index in revision["new_errors"]]
    assert [error["text"] for error in revision["fixed_errors"]] == expected_fixed
    assert [current[error["start"] : error["end"]] for error in new_errors] == expected_new


def test_error_in_untouched_text_is_neither_fixed_nor_new():
    with_error, without_error = build_draft(f"My freind came. {FILLER}"), build_draft(f"My freind came. {FILLER} Bye.")
    without_error.errors.clear()
    assert compare_drafts(with_error, without_error)["fixed_errors"] == []
    assert compare_drafts(without_error, with_error)["new_errors"] == []


def test_changes_and_score_changes():
    revision = compare_drafts(
        build_draft("The old dog ran home fast", 2), build_draft("The dog raced home fast today", 4)
    )
    assert revision["changes"] == [
        {"start": 4, "end": 4, "previous": "old"},
        {"start": 8, "end": 13, "previous": "ran"},
        {"start": 24, "end": 29, "previous": ""},
    ]
    assert revision["score_changes"] == {"ideas": {"previous": 2, "current": 4}}


def test_deleted_sensitive_passage_is_not_quoted():
    previous = build_draft(f"A private sentence. {FILLER}", sensitive_spans=[(0, 19)])
    assert compare_drafts(previous, build_draft(FILLER))["changes"] == []


def test_only_certain_ids_match_and_the_notes_name_the_others():
    positional_essay = Essay("7", "Seven.", has_positional_id=True)
    drafts = [Essay(essay_id, f"Draft {essay_id}.") for essay_id in "abbdf7"] + [Essay("e", None, "Unreadable.")]
    essays = [*(Essay(essay_id, "Text.") for essay_id in "abceff"), positional_essay]
    previous_drafts = PreviousDrafts(drafts, essays)
    assert list(map(previous_drafts.get_text, essays)) == ["Draft a.", *[None] * 6]
    assert [note.rpartition(": ")[2] for note in previous_drafts.notes] == ["c, 7.", "d, 7.", "b, f.", "e."]
    with pytest.raises(InputError, match="id_column"):
        PreviousDrafts([positional_essay], essays)


def build_record(essay_id, text, missing_elements=None, flags=()):
    elements = [] if missing_elements is None else [{"start": 0, "end": len(text), "type": "claim"}]
    feedback = {"errors": find_errors(text), "elements": elements, "missing_elements": missing_elements or []}
    return {"id": essay_id, "text": text, "flags": list(flags), "feedback": feedback}


def test_class_summary_counts_essays_and_quotes_no_sensitive_one():
    summary = summarize_class(
        [
            build_record("a", "It was wierd. Then my freind came. Bye.", ["evidence", "counterclaim"]),
            build_record("b", "A freind left.", ["counterclaim"]),
            build_record("c", "I didnt, didnt, didnt, didnt, didnt tell my frend.", flags=["sensitive_content"]),
            {"id": "d", "flags": [], "scores": None},
        ]
    )
    spelling, apostrophes = summary.error_patterns
    assert (summary.essay_count, summary.argument_count) == (3, 2)
    assert list(summary.missing_elements.items()) == [("counterclaim", ["a", "b"]), ("evidence", ["a"])]
    assert (spelling.type, spelling.essay_count, spelling.error_count) == ("spelling", 3, 4)
    assert spelling.examples == [
        ErrorExample("Then my ", "freind", " came.", "friend"),
        ErrorExample("It was ", "wierd", ".", "weird"),
    ]
    assert (apostrophes.essay_count, apostrophes.error_count, apostrophes.examples) == (1, 5, [])
