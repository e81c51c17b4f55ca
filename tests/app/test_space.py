"""A Space: inside another site's frame, without cookies, and without anything stored or shared."""

import re
import socket
import tempfile
import threading
import time
import zipfile

import httpx2
import pytest
import tiny
import uvicorn
from app_helpers import MARKUP, assert_accessible, click_button, download_file, get_expected_scores, upload_files
from assignment_helpers import build_document, build_table
from playwright.sync_api import expect
from processes import TIMEOUT_SECONDS

from data_tat.errors import InputError, Parameter
from data_tat.tables.loading import open_table
from essay_tat.app import application
from essay_tat.app.rendering import render_message
from essay_tat.app.result_cache import CachedResult, ResultCache
from essay_tat.flag_summary import FlagSummary
from essay_tat.services.assignments.records import ExportedFile
from essay_tat.services.models import ModelLibrary, ModelRuntime
from essay_tat.services.unsaved_scoring import ScoringOutput
from essay_tat.services.uploads import UploadedFile


@pytest.fixture
def space_origin(checkpoint, error_detector, other_site, tmp_path, monkeypatch):
    """A Space that `other_site` may embed as if it were the Hub. Its temporary files are in `tmp_path`/temporary."""
    monkeypatch.setattr(application, "HUB_ORIGIN", f"http://localhost:{other_site.server_port}")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    models = ModelLibrary(tmp_path / "models", ModelRuntime(), [str(checkpoint)])
    space = application.create_space_application(models, str(checkpoint))
    server = uvicorn.Server(uvicorn.Config(space, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(TIMEOUT_SECONDS)


def test_space_scores_a_class_inside_a_frame_and_keeps_nothing(context, space_origin, other_site, scorer, tmp_path):
    permissions = "allow-downloads allow-forms allow-modals allow-popups allow-same-origin allow-scripts"
    other_site.html = f'<iframe src="{space_origin}" sandbox="{permissions}" width="1300" height="600"></iframe>'
    page = context.new_page()
    page.goto(f"http://localhost:{other_site.server_port}")
    space = page.frame_locator("iframe")
    directions, essay = "Write about a day when you had to wait for news.", tiny.generate_essay(5, 5)
    with zipfile.ZipFile(tmp_path / "class.zip", "w") as archive:
        archive.writestr("ida.txt", f"{directions}\n\n{tiny.generate_essay(1, 1)} My stepdad hits me.")
    table = build_table([{"pupil": MARKUP, "essay": "anna.txt"}, {"pupil": "007", "essay": "missing.txt"}])
    archive_file = UploadedFile("class.zip", (tmp_path / "class.zip").read_bytes())
    space.get_by_text("Or a class").click()
    upload_files(space.get_by_label("Files"), table, build_document("anna.txt", essay), archive_file)
    space.get_by_label("ID column").fill("pupil")
    space.get_by_text("Leave out a worksheet").click()
    upload_files(space.locator("#handout"), build_document("handout.txt", directions))
    click_button(space, "Score these files")

    expect(space.locator("#result h2")).to_have_text("Scored 2 of 3")
    expect(space.locator("#result > :first-child")).to_contain_text(re.compile("READ TODAY.*ida.txt"))
    expect(space.locator("#result .notes")).to_contain_text("Left out the text of handout.txt from 1 essay.")
    expect(space.frame_locator("iframe").locator("#scores a")).to_have_text([MARKUP, "007", "ida.txt"])
    first_row = next(iter(open_table(download_file(page, space.get_by_role("link", name="Excel"), tmp_path)))).cells
    assert [first_row[f"{name}_score"] for name in ("Total", "Ideas", "Grammar")] == get_expected_scores(scorer, essay)
    assert context.cookies() == []
    assert not [*(tmp_path / "temporary").glob("essay-tat-*"), *tmp_path.glob("models")]

    page.goto(space_origin)
    assert "007" not in page.content()
    assert_accessible(page)
    with httpx2.Client(base_url=space_origin, trust_env=False) as client:
        for url in ("/results/", f"/results/{'0' * 32}/report", "/new", "/assignments/1"):
            assert client.get(url).status_code == 404
        assert client.post("/models").status_code == 404
        assert client.post("/score", data={"text": "a" * application.MAX_SPACE_REQUEST_BYTES}).status_code == 413
        location = client.post("/score", data={"text": essay, "model": "asap7"}).json()["location"]
        assert "<bdi>tiny</bdi>" in client.get(f"/results/{re.search(r'=(\w+)', location)[1]}/report").text


def test_results_expire_and_the_oldest_are_evicted():
    result = CachedResult(ScoringOutput(FlagSummary(), [], {"csv": ExportedFile("a.csv", "text/csv", b"1234")}), {})
    cache = ResultCache(max_bytes=8)
    result_ids = [cache.add_result(result) for _ in range(3)]
    assert list(map(cache.get_result, result_ids)) == [None, result, result]
    cache = ResultCache(lifetime_seconds=0.01)
    result_id, deadline = cache.add_result(result), time.monotonic() + TIMEOUT_SECONDS
    while cache.get_result(result_id):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (Parameter("text_column"), "“Essay column”"),
        (Parameter("scale", "1-5"), "“Scale” set to 1-5"),
        (Parameter("rubric"), "a rubric file"),
        (Parameter("closed_form", False), "the closed form option turned off"),
    ],
)
def test_error_names_the_form_field_and_leaves_user_text_unchanged(parameter, expected):
    assert render_message(InputError(t"{'--scale.csv'}: use {parameter}.")) == f"--scale.csv: use {expected}."
