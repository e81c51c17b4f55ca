"""The HTML report, rendered in a browser."""

import numpy as np
import pytest
from browser import chromium, page  # noqa: F401
from evaluating.simulated import build_report, simulate_ratings

from configuration_tat import Trait
from essay_tat.evaluating import save_report

MARKUP = "<img src=x onerror=alert(1)>{}{{ 7*7 }}%s\"'</style>"


@pytest.fixture
def open_report(page, tmp_path):  # noqa: F811
    def save_and_open(report):
        save_report(report, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return save_and_open


def fits_viewport(report_page, width):
    report_page.set_viewport_size({"width": width, "height": 800})
    return report_page.evaluate("document.documentElement.scrollWidth") <= width


def test_page_shows_report_statistics_and_fits_mobile_and_print_widths(open_report):
    _, raters, raw = simulate_ratings(600)
    group_names = ["Asian/Pacific Islander", "Black/African American", ""] * 200
    report = build_report(raw, raters[0], raters, {"race_ethnicity": group_names, "gender": ["F", "M"] * 300})
    report_page, trait = open_report(report), report["traits"]["Ideas"]
    assert report_page.locator("section").first.locator("li").all_inner_texts() == report["summary"]
    assert [text.split()[1] for text in report_page.locator("#rules .status").all_inner_texts()] == [
        rule["status"] for rule in trait["rules"]
    ]
    assert "{value:.3f}\n{low:.3f} to {high:.3f}".format(**trait["qwk"]) in report_page.inner_text("#agreement")
    assert f"{trait['raters']['prmse']['value']:.3f}" in report_page.inner_text("#raters")
    cells = report_page.locator(".confusion td").all_inner_texts()
    assert len(cells) == 13 * 13 and sum(int(cell) for cell in cells if cell != "·") == 600
    assert fits_viewport(report_page, 360)
    assert report_page.eval_on_selector_all(".stacked", "tables => tables.every(table => table.scrollWidth <= 360)")
    report_page.emulate_media(media="print")
    assert fits_viewport(report_page, 672)  # the width of A4 in CSS pixels, minus the margins


def test_page_escapes_user_text_and_labels_undefined_statistics(open_report):
    name = MARKUP + "W" * 60
    groups = {name: [MARKUP, "b", "b"]}
    report_page = open_report(
        build_report([3] * 3, [3] * 3, [[3] * 3] * 2, groups, trait=Trait(name, 1, 5), model=name, data=name)
    )
    assert report_page.locator("img").count() == 0
    for selector in ("h1", "#summary", "#rules", "#agreement", ".fairness tbody", "#traits"):
        assert MARKUP in report_page.inner_text(selector)
    words = report_page.inner_text("main").split()
    assert "undefined" in words and not {"nan", "NaN", "None", "inf"} & set(words)
    assert fits_viewport(report_page, 360)


def test_page_lists_only_largest_and_failing_groups(open_report):
    _, (labels, _), raw = simulate_ratings(6230)
    group_names = np.array([f"school {row % 200}" for row in range(6200)] + ["smallest"] * 30)
    report_page = open_report(
        build_report(raw - 40 * (group_names == "smallest"), labels, groups={"school": group_names})
    )
    rows = report_page.locator(".fairness tbody th").all_inner_texts()
    assert len(rows) == 11 and rows[-1] == "smallest"
    assert "11 of 201" in report_page.inner_text(".fairness")
