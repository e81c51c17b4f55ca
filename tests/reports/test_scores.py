"""The essay report and the class report, in a browser."""

import re

import pytest
import tiny
from playwright.sync_api import expect
from report_helpers import (
    MARKUP,
    TEXT,
    build_config,
    build_failed_result,
    build_result,
    click_button,
    get_printed_pages,
    get_visible_texts,
)

from configuration_tat import Rubric, Trait
from data_tat.essays import Essay
from essay_tat.cli.result_display import print_explanations
from essay_tat.reports import render_report
from essay_tat.results import score_essays


def test_highlights_align_after_emoji_and_irregular_white_space(open_report):
    report = open_report([build_result()])
    assert get_visible_texts(report, ".prose p") == ["😀😀 Mr. Café waited.", "It was a\ufffd freind. The end came."]
    assert get_visible_texts(report, ".prose mark.positive") == ["waited."]
    assert get_visible_texts(report, ".prose mark.negative") == ["freind."]
    assert report.locator(".prose mark.negative").get_attribute("title") == "−0.25"
    styles = report.locator(".prose mark").evaluate_all(
        "nodes => nodes.map(node => getComputedStyle(node).textDecorationStyle)"
    )
    assert styles == ["solid", "wavy"]  # the sign is not conveyed by color alone


def test_each_trait_shows_its_score_and_breakdown(open_report):
    report = open_report([build_result(scores=(9, 6, 3))])
    assert get_visible_texts(report, ".score-cards .card") == [
        "Total 9 on 1 to 14",
        "Ideas 6 on 0 to 10",
        "Grammar 3 on 1 to 4 Secure",
    ]
    click_button(report, "Ideas")
    assert get_visible_texts(report, ".breakdowns dl") == [
        "Starting point 6.25 Length alone lowered it −0.40 The words together raised it +0.25 Before rounding 6.10"
    ]
    assert get_visible_texts(report, ".helped li") == ["+0.50 😀😀 Mr. Café waited."]
    click_button(report, "Grammar")
    assert get_visible_texts(report, ".hurt li") == ["−0.25 was a\ufffd freind. The end"]
    assert get_visible_texts(report, ".hurt q") == ["freind."]  # a word, since the trait is mechanics


def test_report_shows_half_points_intervals_flags_and_model(open_report):
    result = build_result(flags=["too_short"])
    result.record["scores"]["Grammar"] |= {"low": 2, "high": 3.5}
    verdict = {"warning": "Ideas is noise.", "traits": {"Ideas": {"finding": "nothing"}}}
    report = open_report([result], build_config(model_name="mine", description="grade 8 letters", verdict=verdict))
    assert get_visible_texts(report, ".score-cards .card")[1:] == [
        "Ideas 6 on 0 to 10 Not learned: do not use",
        "Grammar 2.5 on 1 to 4 likely 2 to 3.5",
    ]
    for expected_text in ("model mine, trained on grade 8 letters", "Ideas is noise.", "too short"):
        assert expected_text in report.inner_text("body")


def test_clipping_and_joint_rounding_are_explained(open_report):
    result = build_result(scores=(10, 6, 4))
    result.record["scores"]["Ideas"]["raw"], result.record["scores"]["Grammar"]["raw"] = 6.6, 4.7
    breakdowns = open_report([result]).locator(".breakdowns section").all_text_contents()
    assert ["add up" in text for text in breakdowns] == [False, True, False]
    assert ["stops at 4" in text for text in breakdowns] == [False, False, True]


def test_attention_is_shown_as_unsigned_weights(open_report):
    report = open_report([build_result(methods=("attention", "evidence"))])
    assert (
        get_visible_texts(report, ".prose mark")
        == get_visible_texts(report, ".prose mark.weight")
        == ["waited.", "freind."]
    )
    assert not re.search("helped|hurt", report.inner_text(".view"))
    assert "In points, by Evidence" in report.inner_text(".breakdowns")
    click_button(report, "Words by traits")
    assert all(cell.endswith("%") for cell in get_visible_texts(report, ".view td"))


def test_zero_values_are_not_highlighted(open_report):
    report = open_report([build_result(text="Nothing here counts.")])
    assert not get_visible_texts(report, ".prose mark") + get_visible_texts(report, ".breakdowns li")
    assert "No word stands out" in report.inner_text(".view")


def test_compare_and_heatmap_views_show_method_values(open_report):
    result = build_result(text=TEXT + " more" * 30, methods=("shap", "evidence", "attention"))
    result.record["explanations"]["Total"]["completeness_error"] = 0.03
    report = open_report([result])
    assert "Left unexplained −0.03" in get_visible_texts(report, ".breakdowns dl")[0]
    click_button(report, "Compare methods")
    assert get_visible_texts(report, ".legend mark") == ["helped", "hurt"] * 2
    report.get_by_label("Second method").select_option(label="Attention")
    assert get_visible_texts(report, ".legend mark") == ["helped", "hurt", "most attention"]
    click_button(report, "Words by traits")
    assert len(rows := get_visible_texts(report, ".view tbody tr")) == 25
    assert "freind. −0.25 −0.25 −0.25" in rows
    report.get_by_label("Show every word").check()
    assert len(get_visible_texts(report, ".view tbody tr")) == 41


def test_user_markup_is_escaped(open_report):
    rubric = Rubric((Trait(MARKUP, 1, 5, levels={MARKUP: 2}), Trait("__proto__", 1, 5)))
    config = build_config(rubric, model_name=MARKUP, description=MARKUP, verdict={"warning": MARKUP})
    report = open_report(
        [build_result(MARKUP, (2, 3), MARKUP, rubric=rubric), build_failed_result(MARKUP, MARKUP)], config
    )
    assert get_visible_texts(report, "#scores tbody th") == [MARKUP, MARKUP]
    assert MARKUP in report.inner_text("#weakest")
    report.click("#scores a")
    expect(report.locator(".open .prose")).to_have_text(MARKUP)
    for view in ("Compare methods", "Words by traits"):
        click_button(report, view)
        assert MARKUP in report.inner_text(".open .view")
    assert report.locator("img").count() == 0


def test_class_table_lists_every_essay_and_sorts(open_report):
    report = open_report(
        [
            build_result("s10", (12, 10, 2)),
            build_failed_result(),
            build_result("s2", (11.5, 9, 2.5)),
            build_result("s1", (5, 2, 3)),
        ]
    )
    assert "1 essay could not be scored" in report.inner_text("#class")
    assert get_visible_texts(report, "#scores tbody tr")[1] == "2 scan.pdf Not scored. It has no text."
    for heading, expected_order in [
        ("Ideas", "s1 s2 s10 scan.pdf"),
        ("Ideas", "s10 s2 s1 scan.pdf"),
        ("Essay", "s1 s2 s10"),
    ]:
        report.locator("#scores thead").get_by_role("button", name=heading).click()
        assert " ".join(get_visible_texts(report, "#scores tbody th")).startswith(expected_order)
    assert get_visible_texts(report, ".distribution:last-child tr")[2:5] == ["3 Secure 1", "2.5 1", "2 1"]
    assert sum(map(int, get_visible_texts(report, ".distribution:first-child .number"))) == 3


@pytest.mark.parametrize(
    ("scores", "verdict", "expected"),
    [
        ((7, 4, 3), None, "Weakest trait: Ideas. The class average is 40% .* Grammar, at 67%"),
        ((14, 10, 4), None, "No trait is weakest"),
        ((7, 4, 3), {"traits": {"Ideas": {"finding": "nothing"}}}, "^$"),
    ],
)
def test_weakest_trait_is_ranked_by_percent_of_scale(open_report, scores, verdict, expected):
    report = open_report([build_result(scores=scores)] * 2, build_config(verdict=verdict))
    assert re.search(expected, "".join(get_visible_texts(report, "#weakest")))


@pytest.mark.parametrize("overall_name", ["holistic", "Overall", "Final grade"])
def test_overall_trait_is_never_the_weakest(open_report, overall_name):
    rubric = Rubric(tuple(Trait(name, 1, 6) for name in (overall_name, "Ideas", "Grammar")))
    report = open_report([build_result(scores=(1, 4, 3), rubric=rubric)] * 2, build_config(rubric))
    assert re.match(r"Weakest trait: Grammar\. .* Next comes Ideas", "".join(get_visible_texts(report, "#weakest")))


@pytest.mark.parametrize("count", [1, 2])
def test_report_with_only_failures_shows_each_error(open_report, count):
    assert open_report([build_failed_result()] * count).inner_text("body").count("It has no text.") == count


def test_keyboard_navigates_to_essay_trait_and_overview(open_report):
    report = open_report([build_result("anna"), build_result("ben")])

    def activate_with_keyboard(text, key="Tab"):
        for _ in range(20):
            report.keyboard.press(key)
            if (
                report.evaluate("document.activeElement.matches('a, button') && document.activeElement.innerText")
                == text
            ):
                return report.keyboard.press("Enter")
        pytest.fail(f"{text} was never reached")

    activate_with_keyboard("ben")
    expect(report.locator("#essay-2 h1")).to_be_focused()
    activate_with_keyboard(report.locator("#essay-2 .card").last.inner_text())
    assert get_visible_texts(report, ".breakdowns h2") == ["Why Grammar is 2.5"]
    activate_with_keyboard("← Class report", "Shift+Tab")
    expect(report.get_by_role("link", name="ben")).to_be_focused()


def test_report_does_not_overflow_a_narrow_viewport(open_report):
    report = open_report([build_result("n" * 80, text=TEXT + " " + "w" * 200), build_failed_result()])
    report.set_viewport_size({"width": 360, "height": 700})
    assert report.evaluate("document.documentElement.scrollWidth") == 360
    report.click("#scores a")
    for view in ("Marked essay", "Compare methods", "Words by traits"):
        click_button(report, view)
        assert report.evaluate("document.documentElement.scrollWidth") == 360


def test_printed_essay_has_every_trait_and_no_other_student(open_report):
    report = open_report([build_result("anna"), build_result("ben")])
    report.click("#scores a")
    expect(report.locator("#essay-1")).to_be_visible()
    report.emulate_media(media="print")
    assert (
        len(get_visible_texts(report, ".breakdowns h2")) == len(get_visible_texts(report, ".score-cards .score")) == 3
    )
    assert get_visible_texts(report, ".prose mark") == ["waited.", "freind."]
    assert not re.search(r"\bben\b|Compare methods", report.inner_text("body"))


def test_print_all_renders_every_essay(open_report):
    report = open_report([build_result("anna"), build_result("ben")])
    report.evaluate("window.print = () => {}; 0")  # the dialog would stay open
    click_button(report, "Print every essay")
    report.emulate_media(media="print")
    assert get_visible_texts(report, "h1") == ["anna 11 words", "ben 11 words"]
    assert len(get_visible_texts(report, ".prose mark")) == 4


def test_report_is_readable_without_javascript(chromium):
    with chromium.new_context(java_script_enabled=False) as context:
        report = context.new_page()
        report.set_content(render_report([build_result("anna"), build_result("ben")], build_config()))
        assert len(get_visible_texts(report, ".prose")) == 2
        assert len(get_visible_texts(report, ".breakdowns h2")) == 6


def test_report_of_200_essays_is_small_and_highlights_lazily(open_report, scorer):
    essays = [Essay(str(seed), tiny.generate_essay(seed + 1, 5 - seed, 22, seed)) for seed in range(4)]
    results = list(score_essays(scorer, essays, ["evidence", "attention"])) * 50
    assert len(render_report(results, scorer.model.config)) < 3_000_000
    report = open_report(results, scorer.model.config)
    assert (report.locator("#scores tbody tr").count(), report.locator("mark").count()) == (200, 0)
    report.locator("#scores a").last.click()
    expect(report.locator(".open .prose")).to_have_text(essays[-1].text)
    assert get_visible_texts(report, ".score") == [
        f"{trait_score['score']:g}" for trait_score in results[-1].record["scores"].values()
    ]
    assert get_visible_texts(report, ".prose mark")


def test_descriptions_of_the_trait_and_of_the_level_reached_are_shown(open_report):
    trait = Trait("Ideas", 1, 2, 1, None, {"Low": 1, "High": 2}, MARKUP, {"Low": "Thin.", "High": f"Rich. {MARKUP}"})
    rubric = Rubric((trait,))
    result, expected_texts = build_result(scores=[2], rubric=rubric), [MARKUP, f"High: Rich. {MARKUP}"]
    assert get_visible_texts(open_report([result], build_config(rubric)), ".description") == expected_texts
    assert get_visible_texts(open_report([result, result], build_config(rubric)), ".description") == [MARKUP]
    del result.record["explanations"]
    assert get_visible_texts(open_report([result], build_config(rubric)), ".description") == expected_texts


def test_terminal_and_report_highlight_the_same_words(open_report, scorer, capsys):
    config = scorer.model.config
    for method in ("evidence", "attention"):
        results = list(score_essays(scorer, [Essay("a", tiny.generate_essay(3, 3, 12, 0))], [method]))
        print_explanations(results, config, results[0].record["revision"], config.traits[:1])
        terminal_words = re.findall(r"\[[-+*](\S+)\]", capsys.readouterr().out.strip().split("\n", 3)[-1])
        assert terminal_words
        assert terminal_words == get_visible_texts(open_report(results, config), ".prose mark")


def test_previous_and_next_follow_the_sort_order(open_report):
    report = open_report([build_result(name) for name in ("cara", "anna", "ben")])
    report.locator("#scores thead").get_by_role("button", name="Essay").click()
    report.click("#scores a")
    expect(report.locator(".open nav span").first).to_have_text("1 of 3 Next", use_inner_text=True)
    for link, expected_name in [("Next", "ben"), ("Next", "cara"), ("Previous", "ben")]:
        report.get_by_role("link", name=link).click()
        expect(report.locator(".open h1")).to_contain_text(expected_name)


def test_printed_table_repeats_its_headings_with_trait_names_as_words(open_report):
    names = ("holistic", "ideas", "organization", "word_choice", "sentence_fluency", "conventions")
    rubric = Rubric(tuple(Trait(name, 1, 6) for name in names))
    config = build_config(rubric, verdict={"warning": "word_choice is noise."})
    report = open_report([build_result("anna", [3] * 6, rubric=rubric)] * 60, config)
    table_pages = [text for text in get_printed_pages(report) if "anna" in text]
    assert len(table_pages) > 1
    assert all(re.search("Essay Words.*Organization.*Sentence fluency", text) for text in table_pages)
    assert "_" not in report.text_content("main")
