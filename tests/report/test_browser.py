"""The page in a real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from report.audits import HOSTILE, hostile, made_up, numbered

from fedcwan.server.report import render_report
from fedcwan.server.report.wording import short

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(
    CHROMIUM is None and os.environ.get("CI") != "true", reason="there is no chromium on PATH"
)
AUDITS = {
    "alone": made_up(()),
    "two": made_up(),
    "large": made_up(numbered("university-hospital-of-the-lakes", 50), numbered("diagnosis group", 200)),
    "twelve short classes": made_up(numbered("W" * 30, 3), tuple(f"WWWW{c}" for c in "ABCDEFGHIJKL")),
    "many rounds": made_up(rounds=30),
    "hostile": hostile(),
}
# A4 less the page's margins.
PRINTED_WIDTH = 688


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page = browser.new_page(offline=True)
    yield page
    page.close()


def visit(page, tmp_path, html):
    path = tmp_path / "report.html"
    path.write_text(html, encoding="utf-8")
    page.goto(path.as_uri())
    return path.as_uri()


def test_hostile_names_stay_text_and_nothing_is_requested(page, tmp_path):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    address = visit(page, tmp_path, render_report(hostile()))
    assert (requests, complaints) == ([address], [])
    assert page.locator("script, img, link, a, iframe, [onerror], [src], [href]").count() == 0
    assert page.title().startswith("Study report")
    shown = page.locator(".sources bdi").all_text_contents()
    assert sorted(shown) == sorted(short(name, 200) for name in HOSTILE)
    assert set(HOSTILE[:5]) < set(shown)
    assert page.locator("body").text_content().replace("\n", "").isprintable()


def test_the_policy_would_stop_markup_that_slipped_through(page, tmp_path):
    (tmp_path / "x.css").write_text("h1 { display: none }")
    slipped = "<link rel=stylesheet href=x.css><script>document.title='run'</script></main>"
    visit(page, tmp_path, render_report(made_up()).replace("</main>", slipped))
    assert page.title().startswith("Study report")
    assert page.locator("h1").is_visible()


@pytest.mark.parametrize("name", AUDITS)
def test_nothing_runs_off_a_phone_a_screen_or_a_sheet(page, tmp_path, name):
    visit(page, tmp_path, render_report(AUDITS[name]))
    for media, width in (("screen", 320), ("screen", 760), ("screen", 1280), ("print", PRINTED_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (media, width)


def test_the_verdict_and_its_warning_are_on_a_phones_first_screen(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 640})
    visit(page, tmp_path, render_report(AUDITS["large"]))
    assert page.locator("h1").inner_text() == "Did partners help? Yes, they helped."
    box = page.locator(".warning").bounding_box()
    assert box["y"] + box["height"] < 640


def test_each_figure_stands_under_its_own_heading(page, tmp_path):
    audit = made_up(classes=("a", "b", "c"))
    visit(page, tmp_path, render_report(audit))

    def rows(selector):
        return [row.locator("th, td").all_text_contents() for row in page.locator(f"{selector} >> tr").all()]

    first, _, last = audit.sources[1].class_recall
    assert rows(".heat >> nth=0")[:2] == [
        ["", "a", "b", "c"],
        ["south", f"{100 * first:.0f}", "–", f"{100 * last:.0f}"],
    ]
    assert rows(".figures >> nth=0") == [
        ["", "the site's own word", "checked by the server"],
        ["Partner", "Skill", "Geometry"],
        ["south", "0.40", "–"],
        ["north", "1.00", "–"],
    ]
