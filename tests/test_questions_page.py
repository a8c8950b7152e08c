"""The page that `ask` writes, in a real browser: the Chromium or Chrome that is installed."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import zsdg

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
MARKUP, FORMULA = "</script><img src=x onerror=alert(1)>", '=black, "dark"'


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_answers_survive_a_reload_and_reach_teach_as_text(clean, towers, tmp_path):
    dump = shutil.copytree(clean / "dim", tmp_path / 'a "dump", <b>é')
    model = zsdg.train(clean / "bright", backbone=towers).model
    model = zsdg.teach(model, rename={"red": MARKUP}).model
    asked = zsdg.ask(model, dump, count=6, out=tmp_path / "questions")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page, events = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: events.append(error))
        page.on("request", lambda request: events.append(request.url))
        page.goto(asked.page.as_uri())
        page.keyboard.press("Enter")
        page.keyboard.press("2")
        page.locator("#choices button", has_text=MARKUP).click()
        page.keyboard.press("ArrowRight")
        page.keyboard.type(f"/{FORMULA}\n")
        page.reload()
        assert page.inner_text("#progress") == "4 of 6 answered"
        page.locator("#all button").last.click()
        page.keyboard.press("8")  # the class that was typed
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(answers := tmp_path / download.value.suggested_filename)
        assert page.locator("img").count() == 7 and set(events) == {asked.page.as_uri()}
    assert "\"'=black" in answers.read_text()
    taught = zsdg.teach(model, answers, alias={FORMULA: "black"})
    rows = zsdg.predict(taught, [row["path"] for row in asked[:3] + asked[4:]])
    assert [row["label"] for row in rows] == [asked[0]["label"], "blue", MARKUP, FORMULA, FORMULA]
