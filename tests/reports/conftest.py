"""Fixtures that open a report in a browser."""

import pytest
from browser import chromium, page  # noqa: F401
from report_helpers import build_config

from essay_tat.reports import render_report


@pytest.fixture
def open_report(page, tmp_path):  # noqa: F811
    def open_page(results, config=None, render=render_report):
        path = tmp_path / f"report-{len(list(tmp_path.iterdir()))}.html"
        path.write_text(render(results, config or build_config(model_name="mine")), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    return open_page
