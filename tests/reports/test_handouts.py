"""Students' handouts, as Chromium prints them."""

import re

import pytest
from report_helpers import (
    build_comment,
    build_config,
    build_error,
    build_failed_result,
    build_feedback,
    build_long_result,
    build_result,
    get_printed_pages,
    get_visible_texts,
)

from configuration_tat import Rubric, Trait
from essay_tat.reports import render_handouts


def assert_one_page_per_sheet(report, paper_format):
    """Assert that no sheet overflows its page, and return each page's text."""
    pages, headers = get_printed_pages(report, paper_format), get_visible_texts(report, "header")
    assert len(pages) == len(headers)
    assert all(text.startswith(header) for text, header in zip(pages, headers, strict=True))
    return pages


@pytest.mark.parametrize("paper_format", ["A4", "Letter"])
def test_each_handout_has_one_or_two_named_sheets(open_report, paper_format):
    results = [build_long_result(*case) for case in [("Ann", 50, 3), ("Ben", 400, 15), ("Cara", 1500, 80)]]
    pages = assert_one_page_per_sheet(
        open_report([*results, build_failed_result()], render=render_handouts), paper_format
    )
    assert [text.split()[0] for text in pages] == ["Ann", "Ben", "Ben", "Cara", "Cara"]
    assert ["shortened" in text for text in pages] == [False, False, False, False, True]
    assert re.search(r"of your 1,500 words\. It explains \d+ of 80", pages[-1])
    assert "typo79x" in pages[-1]  # the only error of its type


def test_wide_text_and_every_length_fit_their_sheets(open_report):
    sentences = [
        "WE WOULD WANT MORE MOMENTUM NOW.",
        "图书馆应该在周末开放 😀😀",
        "w" * 150,
        "Библиотека должна работать",
        "I a i",
    ]
    results = [build_long_result("Ann", 900, 60, sentence) for sentence in sentences]
    results += [build_long_result("Ben", word_count, word_count // 25) for word_count in range(100, 1000, 60)]
    assert_one_page_per_sheet(open_report(results, render=render_handouts), "Letter")


def test_large_rubric_and_long_comments_fit_their_sheets(open_report):
    rubric = Rubric(tuple(Trait(f"{index} long name " * 6, 1, 5, levels={"Long level " * 5: 3}) for index in range(20)))
    result = build_long_result("Ann Marie " * 8 + "Lee", 600, 30, scores=[3] * 20, rubric=rubric)
    result.feedback["missing_elements"] = ["position", "counterclaim", "conclusion"]
    for comment in result.feedback["comments"]:
        comment["text"] *= 10
    report = open_report([result], build_config(rubric), render_handouts)
    pages = assert_one_page_per_sheet(report, "Letter")
    assert len(pages) == 2
    assert "shortened" in pages[1]
    assert len(get_visible_texts(report, ".comments li")) == 5


def test_every_comment_is_printed_however_many_sheets_that_takes(open_report):
    results, expected_comments = [], []
    for comment_count in range(3, 16):
        results.append(result := build_long_result("Ann", 600, 30))
        comments = [f"Comment {index}: {'add more detail ' * 40}"[:599] + "." for index in range(comment_count)]
        result.feedback["comments"] = [
            {"kind": "next_step" if index else "strength", "trait": "", "text": text, "start": 0, "end": 0}
            for index, text in enumerate(comments)
        ]
        result.feedback["missing_elements"] = ["counterclaim"]
        expected_comments += comments
    report = open_report(results, render=render_handouts)
    assert_one_page_per_sheet(report, "Letter")
    assert get_visible_texts(report, ".comments li") == expected_comments
    headings = get_visible_texts(report, "h2")
    assert headings.count("Your argument could add") == headings.count("Things to check") == len(results)


def test_repeated_error_is_listed_once(open_report):
    text = "I wated and wated for teh bus."
    first_error = build_error(text, "wated", suggestions=["waited"])
    errors = [first_error, first_error | {"start": 12, "end": 17}, build_error(text, "teh", suggestions=[""])]
    report = open_report([build_result(text=text, feedback=build_feedback(errors=errors))], render=render_handouts)
    assert get_visible_texts(report, ".text") == ["I wated1 and wated1 for teh2 bus."]
    assert get_visible_texts(report, ".checks .suggestion") == ["waited", "(remove)"]
    assert "shortened" not in report.inner_text(".note")


def test_missing_comma_is_listed_with_the_preceding_word(open_report):
    text = "If you wait good things happen."
    feedback = build_feedback(errors=[build_error(text, " good", "punctuation", [", good"])])
    report = open_report([build_result(text=text, feedback=feedback)], render=render_handouts)
    assert get_visible_texts(report, ".checks li") == ["1 wait good → wait, good Check the spelling."]


def test_markup_does_not_depend_on_flags_warnings_or_intervals():
    result = build_long_result("Ann", 50, 3)
    expected_html = render_handouts([result], build_config())
    result.record.update(flags=["too_short", "off_topic"], warning="Ideas is noise.")
    result.record["scores"]["Ideas"] |= {"low": 2, "high": 9}
    assert render_handouts([result], build_config(verdict={"warning": "Ideas is noise."})) == expected_html


def test_unlearned_trait_is_left_out():
    config = build_config(verdict={"traits": {"Grammar": {"finding": "nothing"}}})
    html = render_handouts([build_long_result("Ann", 50, 3)], config)
    assert ("Total" in html, "Grammar" in html) == (True, False)


@pytest.mark.parametrize("opening", ["We took teh bus.", ""])
def test_sensitive_passage_and_flag_are_not_in_the_markup(opening):
    text = f"{opening} My stepdad hits me evry night. It is a secret."
    errors = [build_error(text, word) for word in ("teh", "evry") if word in text]
    feedback = build_feedback(errors=errors, comments=[build_comment(text, "My stepdad", comment="Vivid: stepdad.")])
    html = render_handouts([build_result(text=text, feedback=feedback, flags=["sensitive_content"])], build_config())
    assert not re.search("stepdad|hits|evry|secret|sensitive|today|flag|shortened", html, re.IGNORECASE)
    assert ("We took" in html) == bool(opening)
