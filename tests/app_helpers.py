"""Steps and assertions on the app's pages, for Playwright."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

# The tag does not come first, because the table readers strip the HTML from a cell that starts with one.
MARKUP = "**b** <img src=x onerror=alert(1)>\"'></textarea> {{7*7}} ${1+1}"
LAPTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 1366, "height": 650}, {"width": 390, "height": 720}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_link(page, name):
    """Follow a link to another page, and wait for its scripts."""
    link = page.get_by_role("link", name=name, exact=True).first
    link.wait_for()  # an earlier step's navigation to the link's page would otherwise count as the expected one
    with page.expect_navigation():
        link.click()


def upload_files(locator, *files):
    """Choose `UploadedFile`s in a file input."""
    locator.set_input_files([{"name": file.name, "mimeType": "text/plain", "buffer": file.content} for file in files])


def download_file(page, link, directory):
    with page.expect_download() as download_event:
        link.click()
    download_event.value.save_as(path := directory / download_event.value.suggested_filename)
    return path


def get_expected_scores(scorer, text):
    return [f"{trait_score['score']:g}" for trait_score in scorer(text)["scores"].values()]


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("Saved")


def assert_in_viewports(page, selector):
    for viewport in (PHONE_VIEWPORT, LAPTOP_VIEWPORT):
        page.set_viewport_size(viewport)
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def assert_accessible(page):
    """Assert that the page fits a phone's width, and that axe-core finds no serious violation in it."""
    page.wait_for_load_state()  # locators match before the style sheet has loaded
    page.set_viewport_size(PHONE_VIEWPORT)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    page.set_viewport_size(LAPTOP_VIEWPORT)
    # A frame holds a report, whose sandbox keeps axe-core out.
    page.evaluate(Axe().axe_script)
    violations = page.evaluate(
        """async () => (await axe.run({ iframes: false, preload: false, resultTypes: ["violations"] })).violations
            .filter(({ impact }) => impact === "serious" || impact === "critical")
            .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""
    )
    assert not violations, "\n".join(violations)
