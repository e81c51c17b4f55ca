"""Feedback in the essay report and the class report, in a browser."""

import pytest
from playwright.sync_api import expect
from report_helpers import (
    MARKUP,
    WORD_VALUES,
    build_comment,
    build_config,
    build_error,
    build_failed_result,
    build_feedback,
    build_result,
    click_button,
    find_span,
    get_printed_pages,
    get_visible_texts,
)

from essay_tat.flag_summary import SENSITIVE_HEADING
from essay_tat.reports import render_handouts, render_report

SENTENCES = ["😀 Buses should be free.", "They helps my freind.", "He waited.", "So make them the free."]
TEXT = "{}\r\n\r\n{} {} {}".format(*SENTENCES)
DISCLOSURE = "My stepdad hits me."


def build_feedback_result(name="anna", **fields):
    feedback = build_feedback(
        errors=[
            build_error(TEXT, "helps", "agreement", ["help"], "Match the verb to its subject."),
            build_error(TEXT, "freind", "spelling", ["friend", "fiend"]),
            build_error(TEXT, " the free", "wording", [], "A word is extra."),
        ],
        comments=[build_comment(TEXT, SENTENCES[0]), build_comment(TEXT, "", "next_step", "Write more.")],
        elements=[
            {**find_span(TEXT, sentence), "type": element_type}
            for sentence, element_type in zip(
                SENTENCES, ["position", "evidence", "evidence", "conclusion"], strict=True
            )
        ],
        missing_elements=["counterclaim"],
    )
    return build_result(name, text=TEXT, feedback=feedback | fields)


def test_essay_report_opens_on_feedback_and_switches_to_evidence(open_report):
    report = open_report([build_feedback_result()])
    assert get_visible_texts(report, ".comments li") == [
        "Ideas This is clear. 😀 Buses should be free.",
        "Ideas Write more.",
    ]
    assert get_visible_texts(report, ".error") == ["helps", "freind", "the free"]
    assert get_visible_texts(report, ".outline li")[1:] == [
        "Evidence They helps my freind. He waited. 2 sentences",
        "Conclusion So make them the free.",
        "Counterclaim Not found: what the other side would say.",
    ]
    assert not get_visible_texts(report, ".breakdowns")
    for button, expected_heading in [("Why this score", "Why Total is 8.5"), ("Grammar", "Why Grammar is 2.5")]:
        click_button(report, button)
        assert get_visible_texts(report, ".breakdowns h2") == [expected_heading]
        assert not get_visible_texts(report, ".error")
        click_button(report, "Feedback")
    assert report.locator(".marked-text p").all_text_contents() == [SENTENCES[0], " ".join(SENTENCES[1:])]


def test_feedback_without_explanations_has_no_other_view(open_report):
    result = build_feedback_result()
    del result.record["explanations"]
    report = open_report([result])
    click_button(report, "Ideas")
    assert get_visible_texts(report, ".tools button") == ["Print", "Print handout"]
    assert len(get_visible_texts(report, ".error")) == 3


def test_error_is_explained_on_hover_and_focus(open_report):
    report = open_report([build_feedback_result()])
    tooltip, errors = report.get_by_role("tooltip"), report.locator(".error")
    assert errors.first.evaluate("node => getComputedStyle(node).textDecorationLine") == "underline"
    errors.first.hover()
    expect(tooltip).to_contain_text("→ helpMatch the verb")
    errors.first.focus()
    report.keyboard.press("Tab")
    expect(tooltip).to_contain_text("→ friend or fiend")
    report.keyboard.press("Escape")
    expect(tooltip).to_be_hidden()
    report.keyboard.press("Enter")
    expect(tooltip).to_be_visible()


def test_error_is_explained_on_tap_within_a_narrow_viewport(chromium):
    with chromium.new_context(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True) as context:
        report = context.new_page()
        report.set_content(render_report([build_feedback_result()], build_config()))
        for error, expected_text in zip(report.locator(".error").all(), ["verb", "spelling", "extra"], strict=True):
            error.tap()
            expect(report.get_by_role("tooltip")).to_contain_text(expected_text)
            assert report.evaluate("document.documentElement.scrollWidth") == 360


def test_revision_shows_changes_errors_and_score_movements(open_report):
    revision = {
        "changes": [{**find_span(TEXT, "should"), "previous": "shuold"}],
        "fixed_errors": [{"type": "spelling", "message": "Check the spelling.", "text": "shuold"}],
        "new_errors": [1],
        "score_changes": {
            "Total": {"previous": 8.5, "current": 8.5},
            "Ideas": {"previous": 5, "current": 6},
            "Grammar": {"previous": 3.5, "current": 2.5},
        },
    }
    report = open_report([build_feedback_result(revision=revision)])
    assert get_visible_texts(report, ".change") == ["no change", "↑ up from 5", "↓ down from 3.5"]
    assert get_visible_texts(report, ".changes :is(del, ins)") == ["shuold", "should"]
    assert get_visible_texts(report, ".fixed-errors s") == ["shuold"]
    assert get_visible_texts(report, ".new-errors u") == ["freind"]


def test_class_report_shows_what_to_teach_next(open_report):
    errors = [build_error(TEXT, "freind", suggestions=["friend"])]
    report = open_report(
        [
            build_failed_result(),
            build_feedback_result("anna", errors=errors, missing_elements=[]),
            build_feedback_result("ben"),
        ]
    )
    first_card = get_visible_texts(report, "#teach-next .card")[0]
    assert first_card.startswith("Spelling 2 of 2 essays")
    assert "→ friend" in first_card
    report.get_by_text("No counterclaim in 1 of 2 arguments").click()
    report.click("#teach-next a")
    expect(report.locator(".open h1")).to_contain_text("ben")


def test_sensitive_essay_heads_the_report_and_stays_in_the_averages(open_report, monkeypatch):
    monkeypatch.setitem(WORD_VALUES, "stepdad", 0.9)
    flagged_result = build_result("ben", (10.5, 8, 2.5), f"He waited. {DISCLOSURE}", flags=["sensitive_content"])
    report = open_report([build_result("anna"), flagged_result])
    banner = report.locator("#class > :first-child")
    expect(banner).to_contain_text(SENSITIVE_HEADING)
    assert banner.locator("a, blockquote").all_inner_texts() == ["ben", DISCLOSURE]
    assert "Average 9.5" in get_visible_texts(report, ".distribution")[0]
    assert not get_visible_texts(report, ".warning")
    banner.get_by_role("link").click()
    expect(report.locator("#essay-2 blockquote")).to_be_visible()
    assert get_visible_texts(report, ".helped q") == ["He waited."]


def test_print_handouts_prints_only_handouts_in_the_sort_order(open_report):
    results = [build_feedback_result("ben"), build_failed_result(), build_feedback_result("anna")]
    report = open_report(results, build_config(verdict={"warning": "Ideas is noise."}))
    report.evaluate("window.print = () => {}; 0")  # the dialog would stay open
    report.locator("#scores thead").get_by_role("button", name="Essay").click()
    click_button(report, "Print handouts")
    class_pages = get_printed_pages(report)
    report.click("#scores a")
    expect(report.locator("#essay-3")).to_be_visible()
    click_button(report, "Print handout")
    assert get_printed_pages(report) == class_pages[:1]
    assert class_pages == get_printed_pages(open_report(results[::-1], render=render_handouts))


@pytest.mark.parametrize("render", [render_report, render_handouts])
def test_user_markup_in_feedback_is_escaped(open_report, render):
    markup = f'"{MARKUP}'
    revision = {
        "changes": [{**find_span(markup, markup), "previous": markup}],
        "fixed_errors": [{"type": "spelling", "message": markup, "text": markup}],
        "new_errors": [0],
        "score_changes": {},
    }
    feedback = build_feedback(
        errors=[build_error(markup, "<img", suggestions=['"><img src=x>', markup], message=markup)],
        comments=[build_comment(markup, markup, comment=markup) | {"trait": markup}],
        elements=[{**find_span(markup, markup), "type": "claim"}],
        missing_elements=["position"],
        revision=revision,
    )
    results = [
        build_result(markup, text=f"{markup}. {DISCLOSURE}", feedback=feedback, flags=flags)
        for flags in ([], ["sensitive_content"])
    ]
    assert "<img" not in render(results, build_config())
    assert markup in open_report(results[:1], render=render).inner_text(".comments")
