"""The report in a real browser."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import eyebundles
from eyebundles.oct.phantom import make_phantom
from eyebundles.study.record import RunRecord
from eyebundles.study.report import Report
from helpers import drawn_eye

MARKUP = "<img src=x onerror=document.title=1><script>#50%?.jpg"


@pytest.fixture
def page():
    if not (browser := os.environ.get("EYEBUNDLES_BROWSER")):
        pytest.skip("needs a browser: set EYEBUNDLES_BROWSER to Chromium's or Chrome's program")
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        yield page
    assert problems == []


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})").all_inner_texts()


def picture_widths(page):
    return page.evaluate(
        "Promise.all([...document.images].map(image => image.decode().then(() => image.naturalWidth)))"
    )


def test_review_comes_first_names_stay_text_and_a_row_opens_its_picture(tmp_path, page):
    drawn_eye()[0].save(tmp_path / "a.jpg", quality=95)
    (tmp_path / "eyes.csv").write_text(f"image,side,</script>\na.jpg,,<b>x</b>\nnone.jpg\n{MARKUP},right")
    drawn_eye()[0].resize((300, 225)).save(tmp_path / MARKUP)
    eyebundles.glaucoma(tmp_path / "eyes.csv", tmp_path / "out", progress=False)
    page.goto((tmp_path / "out/report.html").as_uri())
    assert (column(page, 1), column(page, 2)) == ([MARKUP, "none.jpg", "a.jpg"], ["review", "failed", "ok"])
    assert "<b>x</b>" in page.inner_text("tbody")
    page.get_by_role("button", name=MARKUP).click()
    assert (picture_widths(page), page.title()) == ([1152], "Glaucoma")
    page.keyboard.press("ArrowRight")
    assert (page.inner_text("#verdict"), picture_widths(page)) == ("failed eyes.csv, line 3: no such file", [])


def test_a_volume_opens_its_maps_and_bscans(tmp_path, page):
    make_phantom((3, 256, 384), (11.5, 3.9, 500)).save(tmp_path / "a.nii")
    eyebundles.drusen(tmp_path / "a.nii", tmp_path / "out", progress=False)
    page.goto((tmp_path / "out/report.html").as_uri())
    page.click("tbody button")
    assert picture_widths(page) == [384 + 2 * 492, 1280]


def test_ten_thousand_rows_sort_filter_and_page(tmp_path, page):
    rows = [
        {
            "source": Path(tmp_path, f"eye{n}.jpg"),
            "status": "ok",
            "message": "",
            "cdr": n / 1e4 if n else None,
            "outlines": "",
        }
        for n in range(10_000)
    ]
    Report("Many", {"cdr": "CDR"}, [], []).write(tmp_path, list(rows[0]), rows, RunRecord("", "1", "0", {}, "cpu"))
    page.goto((tmp_path / "report.html").as_uri())
    assert "median 0.5, quartiles 0.25 to 0.75, n = 9999" in page.inner_text("figure")
    page.get_by_role("button", name="CDR").click()
    assert column(page, 1)[:2] == ["eye1.jpg", "eye2.jpg"]
    page.get_by_role("button", name="CDR").click()
    page.click("#later")
    assert (column(page, 1)[0], len(column(page, 1))) == ("eye9899.jpg", 100)
    page.fill("#search", "EYE123")
    assert page.inner_text("#range") == "1 to 11 of 11"
    page.select_option("#status", "failed")
    assert page.inner_text("#range") == "no rows"
