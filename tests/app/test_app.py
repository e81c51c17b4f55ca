"""End-to-end tests of `tat app` in a browser. They share one server, which the last test stops."""

import csv
import io
import os
import re
import signal
import socket

import httpx2
import pytest
import tiny
from app_helpers import (
    MARKUP,
    PHONE_VIEWPORT,
    assert_accessible,
    assert_in_viewports,
    click_button,
    click_link,
    download_file,
    get_expected_scores,
    upload_files,
    wait_until_saved,
)
from app_server import BLOCKING_WORD, AppServer
from assignment_helpers import CLASS_ROWS, ROWS_BY_ID, build_document, build_table, find_files_containing
from firefox import ARROW_RIGHT_KEY, ENTER_KEY, firefox  # noqa: F401
from playwright.sync_api import expect
from processes import TIMEOUT_SECONDS

from essay_tat.app.application import MAX_LOCAL_REQUEST_BYTES
from essay_tat.app.routes import class_overview, home, imports, marking, scoring, settings
from essay_tat.services.assignments.service import AssignmentService

SMALL_CLASS = build_table(CLASS_ROWS[:4], ["id", "essay"])
LABELED_CLASS = build_table(CLASS_ROWS[:8] + [row | {"Ideas": "", "Grammar": ""} for row in CLASS_ROWS[8:11]])
BLOCKING_ROW = CLASS_ROWS[3] | {"essay": f"{CLASS_ROWS[3]['essay']} The {BLOCKING_WORD} shone."}
SENSITIVE_STATEMENT = "My stepdad hits me."


@pytest.fixture(scope="module")
def server(checkpoint, tiny_model_directories, tmp_path_factory):
    with AppServer(tmp_path_factory.mktemp("app"), checkpoint, tiny_model_directories) as server:
        server.start_process()
        yield server


@pytest.fixture
def page(server, context):
    """A signed-in tab on the home page."""
    page = context.new_page()
    page.goto(server.token_url)
    yield page
    server.block_path.unlink(missing_ok=True)


def open_essay(page, server, path, name):
    page.goto(server.origin + path)
    click_link(page, name)


def read_gradebook(server, path):
    text = server.client.get(f"{path}/exports/csv").raise_for_status().content.decode("utf-8-sig")
    return {row["id"]: row for row in csv.DictReader(io.StringIO(text))}


def get_open_row(page):
    return ROWS_BY_ID[page.locator("h1 bdi").inner_text()]


def test_teacher_goes_from_essays_to_exports(page, server, tmp_path):
    assert page.url == f"{server.origin}/"
    expect(page.locator("#storage")).to_contain_text(str(server.data_directory))
    assert_accessible(page)
    click_link(page, "New assignment")
    page.get_by_label("Name", exact=True).fill("Year 8: Harbours")
    expect(page.get_by_label("Model")).to_have_value(re.compile("tiny$"))  # the app's own model is selected at first
    page.get_by_label("Model").select_option(label="Learn from my marks")
    page.locator("#trait-0-name").fill("Ideas")
    page.locator("#trait-0-scale").fill("1-5")
    click_button(page, "Add a trait")
    expect(page.locator("#trait-1-name")).to_be_focused()
    page.keyboard.type("Grammar")
    page.get_by_text("Describe each level").last.click()
    page.locator("#trait-1-level-4").fill("No errors at all.")
    assert_accessible(page)
    click_button(page, "Next: add the essays")

    upload_files(page.locator("#files"), build_table(CLASS_ROWS[:15], ["id", "essay"]))
    page.get_by_label("Add 014").uncheck()
    assert_accessible(page)
    click_button(page, "Add 14 essays")
    expect(page.locator("#marking-card")).to_contain_text("4 essays to mark")
    path = page.url.removeprefix(server.origin)
    expect(page.locator("tbody .model-score")).to_have_count(10)  # the general ranking, without the withheld essays
    click_link(page, "Start marking")

    labeled_rows = []
    for remaining_count in (4, 3, 2, 1):
        expect(page.locator("#labels .badge")).to_have_text(f"{remaining_count} left to mark")
        labeled_rows.append(row := get_open_row(page))
        page.keyboard.type(str(row["Ideas"]))
        page.keyboard.press("Enter")  # it must not skip the next trait
        wait_until_saved(page)
        assert not re.search("App (suggests|predicted)|suggested|Rank", server.client.get(page.url).text)
        page.keyboard.type(str(row["Grammar"]))
        expect(page.locator("#explanation-link")).to_be_visible()
        if remaining_count == 1:
            expect(page.locator("#model-note-0")).to_contain_text("App predicted")
            assert_accessible(page)
        page.keyboard.press("Enter")

    expect(page.locator("#agreement")).to_contain_text("of your 2 marks exactly")
    expect(page.locator("tbody .teacher-score")).to_have_count(8)
    expect(page.locator("tbody .model-score")).to_have_count(20)
    assert_accessible(page)
    page.reload()
    gradebook_path = download_file(page, page.get_by_label("CSV gradebook"), tmp_path)
    assert gradebook_path.name == "Year-8-Harbours-gradebook.csv"
    gradebook = {row["id"]: row for row in csv.DictReader(gradebook_path.open(encoding="utf-8-sig"))}
    assert len(gradebook) == 14
    for row in labeled_rows:
        assert [gradebook[row["id"]][f"Ideas_{key}"] for key in ("score", "source")] == [str(row["Ideas"]), "teacher"]
    assert [row["Ideas_source"] for row in gradebook.values()].count("model") == 10
    assert "sheet 1 of" in download_file(page, page.get_by_label("Download the handouts"), tmp_path).read_text("utf-8")

    click_link(page, "Add essays")
    upload_files(page.locator("#files"), build_document("late.txt", tiny.generate_essay(5, 5)))
    click_button(page, "Add 1 essay")
    expect(page.locator("tbody .model-score")).to_have_count(22)
    click_link(page, "Add essays")
    page.get_by_label("These are new drafts").check()
    upload_files(page.locator("#files"), build_document("again.txt", tiny.generate_essay(5, 5) + " It ended."))
    page.get_by_label("Earlier draft of again.txt").select_option(label="late.txt")
    click_button(page, "Add 1 essay")
    expect(page.locator("tbody .model-score")).to_have_count(24)
    click_link(page, "again.txt (draft 2)")
    expect(page.locator(".changes ins")).to_contain_text("It ended.")

    page.goto(server.origin + path)
    click_button(page, "Delete this assignment")
    assert_accessible(page)
    page.get_by_role("dialog").get_by_role("button", name="Delete this assignment").click()
    expect(page.locator("h1")).to_have_text("Your assignments")
    assert not find_files_containing(server.data_directory, "It ended.")


def test_edits_reach_the_exports_a_reload_and_a_second_tab(page, server):
    path = server.create_assignment(LABELED_CLASS)
    open_essay(page, server, path, "010")
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    page.bring_to_front()
    expect(page.locator("#model-note-0")).to_contain_text("App suggests")
    override = "1" if page.locator("#trait-0 .suggested").inner_text() != "1" else "5"
    page.locator(f"#trait-0 [data-level='{override}']").click()
    page.get_by_label("Next step 1", exact=True).fill("Read it aloud.")
    page.get_by_label("Add a strength").press_sequentially("A fine ")
    wait_until_saved(page)
    expect(page.get_by_label("Add a strength")).to_have_value("")  # the refresh has kept the focus and the space
    page.keyboard.type("ending.")
    error_count = page.locator("#text .error").count()
    page.locator("#text .error").first.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#correction-popover")).to_be_hidden()
    expect(page.locator("#text .error").nth(1)).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#text .error")).to_have_count(error_count - 1)
    page.get_by_label("Add a next step").fill("Delete me.")
    expect(page.get_by_label("Add a next step")).to_have_value("")
    page.locator("#next_step-comments button").last.click()
    expect(page.locator("#next_step-comments s")).to_have_text("Delete me.")

    page.reload()
    for tab in (page, other_tab):
        expect(tab.get_by_label("Ideas")).to_have_value(override)
        expect(tab.locator(".dismissed")).to_have_count(1)
        expect(tab.locator("#strength-comments [data-save*=kind]")).to_have_value("A fine ending.")
    other_tab.get_by_label("Grammar").press("2")
    expect(page.get_by_label("Grammar")).to_have_value("2")
    row = read_gradebook(server, path)["010"]
    assert (row["Ideas_score"], row["Ideas_source"], row["Grammar_score"]) == (override, "teacher", "2")
    handouts = server.client.get(f"{path}/exports/handouts").text
    assert "Read it aloud." in handouts and "A fine ending." in handouts and "Delete me." not in handouts

    page.get_by_label("Ideas").press("ArrowLeft")
    expect(page.locator("h1 bdi")).to_have_text("009")
    page.go_back()
    expect(page.get_by_label("Ideas")).to_have_value(override)
    click_link(page, "Why this score")
    expect(page.frame_locator("iframe").locator(".prose")).to_have_text(ROWS_BY_ID["010"]["essay"])
    assert_accessible(page)


def test_ambiguous_label_waits_for_enter_and_invalid_edits_are_reported(page, server):
    path = server.create_assignment(SMALL_CLASS, scales={"Ideas": "0-10", "Grade": "C,B,B+,A"})
    page.goto(server.origin + path)
    click_link(page, "Start marking")
    essay_id = get_open_row(page)["id"]
    page.keyboard.type("10b")
    wait_until_saved(page)
    assert [read_gradebook(server, path)[essay_id][f"{name}_score"] for name in ("Ideas", "Grade")] == ["10", ""]
    page.keyboard.press("Enter")
    expect(page.locator("#explanation-link")).to_be_visible()
    expect(page.get_by_label("Grade")).to_have_value("B")

    page.get_by_label("Ideas").fill("44")
    page.keyboard.press("Enter")
    expect(page.locator("#save-failure")).to_contain_text(re.compile("Not saved: Ideas.*44.*not on the scale 0 to 10"))
    expect(page.get_by_label("Ideas")).to_have_attribute("aria-invalid", "true")
    assert_in_viewports(page, "#save-failure")
    click_button(page, "Discard")
    expect(page.get_by_label("Ideas")).to_have_value("10")

    page.get_by_label("Add a strength").fill("Too long. " * 100)
    expect(page.locator("#strength-comments [aria-invalid]")).to_have_value("Too long. " * 100)
    page.locator("#strength-comments [aria-invalid]").fill("Short.")
    wait_until_saved(page)
    assert "Short." in server.client.get(page.url).text


def test_unrelated_passage_is_shown_and_exported(page, server):
    passage = " ".join(tiny.load_paragraphs()[4].split())
    rows = [*CLASS_ROWS[:3], {"id": "padded", "essay": f"{tiny.generate_essay(sentences=20)}\n\n{passage}"}]
    path = server.create_assignment(build_table(rows, ["id", "essay"]))
    page.goto(server.origin + path)
    page.locator("tbody").get_by_role("link", name="padded").click()
    page.get_by_label("I have looked at this essay").check()
    wait_until_saved(page)
    expect(page.locator("#unrelated blockquote")).to_have_text(passage)
    assert f"Left out: “{passage[:10]}" in read_gradebook(server, path)["padded"]["note"]
    page.goto(f"{server.origin}{path}/exports/report?inline=true")
    expect(page.locator(".unrelated blockquote")).to_have_text(passage)


def test_failed_save_is_shown_survives_a_reload_and_is_retried(page, server):
    open_essay(page, server, path := server.create_assignment(SMALL_CLASS), "000")
    page.route("**/label?*", lambda route: route.fulfill(status=503, body="The disk is full."))
    page.keyboard.type("3")
    expect(page.locator("#save-failure")).to_contain_text("Not saved yet. The disk is full.")
    page.reload()
    expect(page.locator("#save-status")).to_have_text("Not saved")
    expect(page.get_by_label("Ideas")).to_have_value("3")
    page.unroute("**/label?*")
    wait_until_saved(page)
    assert read_gradebook(server, path)["000"]["Ideas_score"] == "3"


def test_training_keeps_its_choices_runs_once_and_can_be_stopped(page, server, tmp_path):
    rows = [
        {"essay": row["essay"], MARKUP: row["Ideas"], "pupil": f"p{index // 2}"}
        for index, row in enumerate([*CLASS_ROWS[:3], BLOCKING_ROW, *CLASS_ROWS[4:]])
    ]
    click_link(page, "Train from a spreadsheet")
    page.get_by_label("Name", exact=True).fill("Trained once")
    upload_files(page.locator("#files"), build_table([rows[0] | {MARKUP: 44}, *rows[1:]]))
    assert_accessible(page)
    page.get_by_role("button", name="Next: choose the columns").dblclick()
    click_button(page, "Train")
    expect(page.locator("#notice")).to_contain_text("No marks were found")
    page.get_by_role("checkbox", name=MARKUP).check()
    page.get_by_label("Keep together").select_option(label="pupil")
    page.get_by_label("Scale").fill("1-5")
    click_button(page, "Train")
    expect(page.locator("#import-error")).to_contain_text(re.compile("class.csv, row 2.*not on the scale 1 to 5"))
    assert_in_viewports(page, "#import-error")
    assert_accessible(page)

    upload_files(page.locator("#files"), build_table(rows))
    expect(page.locator("#import-error")).to_have_count(0)
    expect(page.locator("#notice")).not_to_contain_text("scale")
    page.reload()
    expect(page.get_by_role("checkbox", name=MARKUP)).to_be_checked()
    expect(page.get_by_label("Keep together")).to_have_value('"pupil"')
    expect(page.get_by_label("Scale")).to_have_value("1-5")

    server.block_path.touch()
    page.get_by_role("button", name="Train", exact=True).dblclick()
    expect(page.locator("#job")).to_contain_text("3 of 18 essays")
    page.reload()
    assert_in_viewports(page, "#job")
    click_button(page, "Stop")
    expect(page.locator("#job")).to_contain_text("Stopped after 3 of 18 essays")
    server.block_path.unlink()
    click_button(page, "Carry on")
    expect(page.locator("#job")).to_have_count(0)
    expect(page.locator("#verdict td").first).to_have_text(MARKUP)
    page.reload()
    archive_path = download_file(page, page.get_by_label("Download the model"), tmp_path)

    click_link(page, "essay-tat")
    expect(page.get_by_role("link", name="Trained once")).to_have_count(1)
    upload_files(page.get_by_label("Load a model ZIP"), build_document("broken.zip", "Not an archive."))
    expect(page.locator("#notice.error")).to_contain_text("broken.zip")
    page.get_by_label("Load a model ZIP").set_input_files(archive_path)
    click_link(page, "Score one essay")
    page.get_by_label("One essay").fill(tiny.generate_essay(5, 5))
    click_button(page, "Score this essay")
    expect(page.frame_locator("iframe").locator("main")).to_contain_text("Scored by the model Trained once")
    expect(page.frame_locator("iframe").locator(".score-cards .name")).to_have_text([MARKUP])


def test_rubric_comes_from_a_preset_a_file_or_an_assignment_and_keeps_labels(page, server):
    path = server.create_assignment(LABELED_CLASS, "Earlier")
    page.goto(f"{server.origin}{path}/settings")
    page.locator("#trait-0-scale").fill("1-2")
    click_button(page, "Save")
    expect(page.locator("#notice.error")).to_contain_text("Ideas")
    page.locator("#trait-0-scale").fill("1-5")
    page.locator("#trait-0-name").fill("Content")
    click_button(page, "Save")
    expect(page.locator("tbody .teacher-score")).to_have_count(16)
    assert read_gradebook(server, path)["000"]["Content_score"] == str(CLASS_ROWS[0]["Ideas"])

    page.goto(f"{server.origin}/new")
    page.get_by_label("Model").select_option(label="Learn from my marks")
    for source, first_trait, scale in [("One letter grade", "Overall", "F,D,C,B,A"), ("Earlier", "Content", "1-5")]:
        page.get_by_label("Start from").select_option(label=source)
        expect(page.locator("#trait-0-scale")).to_have_value(scale)
        expect(page.locator("#trait-0-name")).to_have_value(first_trait)
    click_button(page, "Remove trait 1")
    expect(page.locator("#trait-0-name")).to_have_value("Grammar")
    upload_files(page.get_by_label("Or a rubric file"), build_document("rubric.yaml", tiny.RUBRIC))
    expect(page.locator(".trait-form")).to_have_count(3)
    page.get_by_label("Name", exact=True).fill("With a total")
    page.locator("#trait-1-description").fill("Typed before a reload.")
    page.wait_for_function("() => Object.values(sessionStorage).join().includes('Typed before')")
    page.reload()
    expect(page.locator("#trait-1-description")).to_have_value("Typed before a reload.")
    expect(page.get_by_label("Name", exact=True)).to_have_value("With a total")
    click_button(page, "Next: add the essays")
    upload_files(page.locator("#files"), SMALL_CLASS)
    click_button(page, "Add 4 essays")
    click_link(page, "Start marking")
    page.keyboard.type("34")
    expect(page.locator("#trait-0")).to_contain_text(re.compile("Total.*7", re.DOTALL))
    page.wait_for_function("() => sessionStorage.length === 0")  # no draft, and no edit once both are confirmed


def test_pasted_essay_is_scored_and_an_error_keeps_the_result(page, server, scorer, tmp_path):
    click_link(page, "Paste one essay")
    expect(page.get_by_label("Expected length")).to_be_hidden()  # the app's own model takes none
    page.get_by_label("One essay").fill(text := f"{tiny.generate_essay(5, 1)} {MARKUP}")
    page.get_by_label("Explain with").select_option("attention")
    page.set_viewport_size(PHONE_VIEWPORT)
    click_button(page, "Score this essay")
    expect(page.locator("#result h2")).to_be_in_viewport()
    page.reload()
    report = page.frame_locator("iframe")
    expect(report.locator(".score")).to_have_text(get_expected_scores(scorer, text))
    report.get_by_role("button", name="Why this score").click()
    expect(report.locator(".prose")).to_have_text(text)
    expect(report.locator(".legend mark")).to_have_text("most attention")
    assert_accessible(page)

    page.get_by_label("One essay").fill(" ")
    click_button(page, "Score this essay")
    expect(page.locator("#notice")).to_contain_text("Paste an essay first")
    assert_in_viewports(page, "#notice")
    assert "glittering" in download_file(page, page.get_by_role("link", name="Report"), tmp_path).read_text("utf-8")
    assert "glittering" not in str(page.context.storage_state(indexed_db=True))
    assert not find_files_containing(server.temporary_directory, "glittering")

    page.get_by_label("Model").select_option("general")
    page.get_by_label("Expected length").fill("long")
    click_button(page, "Sample: the stray")
    expect(page.locator("#notice")).to_contain_text("“Expected length” must be a whole number of words, got 'long'.")
    page.get_by_label("Expected length").fill("1,200")
    click_button(page, "Sample: the stray")
    expect(report.locator("main")).to_contain_text("1,200 words.")
    expect(page.get_by_label("One essay")).to_have_value(re.compile("gray cat"))


def test_markup_in_an_essay_a_name_and_a_file_name_stays_text(page, server):
    path = server.create_assignment(SMALL_CLASS, MARKUP, {MARKUP: "1-5"})
    file_name, text = "<img src=x onerror=alert(1)> {{7*7}}.txt", f"{tiny.generate_essay()} {MARKUP}"
    page.goto(f"{server.origin}{path}/import")
    upload_files(page.locator("#files"), build_document(file_name, f"{text} {SENSITIVE_STATEMENT}"))
    page.get_by_label(f"Student's name for {file_name}").fill(MARKUP)
    expect(page.locator(".staged small")).to_have_text(file_name)
    click_button(page, "Add 1 essay")
    expect(page.locator("main > section").first).to_contain_text(re.compile("Read today.*hits me", re.DOTALL))
    expect(page.locator("h1 bdi")).to_have_text(MARKUP)
    expect(page.locator("#job")).to_have_count(0)
    assert_accessible(page)
    with page.expect_navigation():
        page.locator("#sensitive").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#text")).to_contain_text(MARKUP)
    page.get_by_label("Add a strength").fill(MARKUP)
    page.get_by_label(MARKUP, exact=True).press("4")
    wait_until_saved(page)
    page.reload()
    expect(page.locator("#strength-comments [data-save*=kind]")).to_have_value(MARKUP)
    expect(page.get_by_label(MARKUP, exact=True)).to_have_value("4")
    assert_accessible(page)
    server.client.post(f"{path}/requests/cancel").raise_for_status()
    for url in (f"{path}/exports/handouts?inline=true", f"{path}/exports/report?inline=true", "/"):
        page.goto(server.origin + url)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        assert_accessible(page)


def test_every_route_needs_the_token(server):
    routes = [
        route
        for module in (class_overview, home, imports, marking, scoring, settings)
        for route in module.router.routes
    ]
    requests = [(method, re.sub(r"\{\w+\}", "1", route.path)) for route in routes for method in route.methods]
    assert len(requests) > 30
    with httpx2.Client(base_url=server.origin, trust_env=False) as client:
        for method, url in [*requests, ("GET", "/static/page.js"), ("GET", "/?token="), ("GET", "/?token=é")]:
            assert client.request(method, url).status_code == 403, url
        assert client.get("/", headers={"Cookie": f"essay-tat-token-{server.port}=0"}).status_code == 403
        assert "needs its token" in client.get("/", headers={"Accept": "text/html"}).text
        response = client.get(server.token_url)
    assert re.match(rf"essay-tat-token-{server.port}={server.token}; HttpOnly", response.headers["Set-Cookie"])
    assert response.headers["Cache-Control"] == "no-store"
    assert "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]
    assert server.client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert server.client.post("/samples", headers={"Origin": "null"}).status_code == 403
    assert server.client.get("/static/layout.html").status_code == 404


def test_request_over_the_limit_is_refused_before_its_body(server):
    head = f"POST /models?token={server.token} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: multipart/form-data; boundary=a\r\nContent-Length: {MAX_LOCAL_REQUEST_BYTES + 1}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_page_on_another_port_can_neither_read_nor_change_anything(page, server, other_site):
    """The browser sends the cookie with these requests, because another port is the same site."""
    path = server.create_assignment(SMALL_CLASS)
    other_site.html = f'<form method="post" action="{server.origin}{path}/delete"><button>Go</button></form>'
    page.goto(f"http://127.0.0.1:{other_site.server_port}")
    click_button(page, "Go")
    expect(page.locator("body")).to_contain_text("only from its own pages")
    assert len(read_gradebook(server, path)) == 4
    script_headers = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}  # such a request has no Origin
    assert server.client.get(f"{path}/exports/csv", headers=script_headers).status_code == 403


def test_marking_page_and_reports_work_in_firefox(server, firefox):  # noqa: F811
    path = server.create_assignment(LABELED_CLASS)
    firefox.open_url(f"{server.origin}{path}?token={server.token}")
    firefox.open_url(firefox.evaluate_script("document.querySelector('tbody tr:nth-child(9) a').href"))
    firefox.wait_for_text("#model-note-0", "App suggests")
    firefox.press_keys(f"52{ENTER_KEY}")
    firefox.wait_for_text("h1", "009")
    firefox.press_keys(ARROW_RIGHT_KEY)
    firefox.wait_for_text("h1", "010")
    firefox.evaluate_script("document.getElementById('new-strength-text').focus()")
    firefox.press_keys("Well told.")
    firefox.wait_for_text("#save-status", "Saved")
    row = read_gradebook(server, path)["008"]
    assert (row["Ideas_score"], row["Grammar_score"], row["Grammar_source"]) == ("5", "2", "teacher")

    firefox.open_url(firefox.evaluate_script("location.href") + "/explanation/report")
    assert firefox.get_visible_texts(".prose") == [ROWS_BY_ID["010"]["essay"]]
    assert firefox.get_visible_texts(".prose mark")
    firefox.click_element("[data-view=heatmap]")
    assert firefox.get_visible_texts(".grid thead th") == ["Word", "Ideas", "Grammar"]
    firefox.open_url(f"{server.origin}{path}/exports/report?inline=true")
    firefox.click_element("#scores a[href='#essay-11']")
    firefox.wait_for_text(".advice", "Well told.")
    firefox.open_url(f"{server.origin}{path}/exports/handouts?inline=true")
    assert len(firefox.get_visible_texts(".handout")) == 11


def test_kill_during_a_job_and_an_edit_loses_nothing(page, server):
    server.block_path.touch()
    path = server.create_assignment(build_table([*CLASS_ROWS[:3], BLOCKING_ROW], ["id", "essay"]), waits=False)
    open_essay(page, server, path, "001")
    page.keyboard.type("4")
    page.get_by_label("Add a strength").fill("Saved before.")
    wait_until_saved(page)
    assert " running " in server.client.get(f"{path}/status").text
    server.process.kill()
    server.process.wait(TIMEOUT_SECONDS)
    page.get_by_label("Grammar").press("2")
    expect(page.locator("#save-failure")).to_contain_text("The app is not answering")

    server.block_path.unlink()
    server.start_process()
    expect(page.locator("#save-failure")).to_contain_text("Open the address")  # the token has changed
    new_tab = page.context.new_page()
    new_tab.goto(f"{server.origin}{path}?token={server.token}")
    wait_until_saved(page)
    expect(new_tab.locator("tbody .teacher-score")).to_have_text(["4", "2"])
    expect(new_tab.get_by_role("link", name="Continue marking")).to_be_visible()  # the job has resumed and ended
    assert "Saved before." in server.client.get(page.url).text


def test_port_in_use_exits_with_status_2(tat):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = tat("app", "--port", listener.getsockname()[1])
    assert result.status == 2
    assert "in use" in result.err


def test_unusable_data_directory_exits_with_status_2(tat, tmp_path):
    (tmp_path / "file").touch()
    result = tat("app", "--data-dir", tmp_path / "file")
    assert result.status == 2
    assert "--data-dir" in result.err


@pytest.mark.skipif(os.name != "posix", reason="SIGUSR1 stands in for SIGBREAK")
def test_break_signal_stops_the_app_and_keeps_only_the_data(server, tiny_models):
    path = server.create_assignment(SMALL_CLASS, "Kept")
    server.process.send_signal(signal.SIGUSR1)
    assert server.process.wait(TIMEOUT_SECONDS) == 0
    assert [path for path in server.temporary_directory.rglob("*") if path.is_file()] == []
    assert not re.search("NETWORK|Traceback|glittering", server.log_path.read_text())
    assert server.data_directory.stat().st_mode & 0o077 == 0
    with AssignmentService.open(server.data_directory) as service:
        assert service.get_info(path.rpartition("/")[2]).essay_count == 4
