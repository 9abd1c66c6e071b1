import json
import shutil

import pytest
from support import cli

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>{{7*7}}\x1b[2J\ud800"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture
def report(tmp_path):
    """Opens a command's report, and checks that it throws nothing and fetches nothing."""
    from playwright.sync_api import sync_playwright

    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))

        def open_report(*arguments, status=0):
            done = cli(*arguments, "--report", tmp_path / "report.html")
            assert (done.returncode, "\x1b" in done.stdout + done.stderr) == (status, False)
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_report
        browser.close()
    assert not trouble


def picture(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator("canvas:visible").evaluate("(canvas) => canvas.toDataURL()")


def test_a_failed_run_opens_on_the_failed_round(report):
    page = report("--block-dim", 32, "--cpus", "3-7", "--cpus", "4-8", status=1)
    assert page.locator("body").inner_text().startswith("FAILED")
    assert "no thread took index 2" in page.locator(".finding").first.inner_text()
    assert page.locator("[data-cpu='3']:visible .thread").all_inner_texts() == ["ctrl"]
    assert page.locator(".die:visible").count() == 2
    assert "makespan (partial)" in page.locator("dl:visible").text_content()
    page.get_by_role("button", name="round 1").click()
    assert "partial" not in page.locator("dl:visible").text_content()
    assert page.locator("[data-cpu='8']:visible .thread").all_inner_texts() == ["ctrl"]
    assert "384 rows add up" in page.locator(".prints:visible").inner_text()
    assert page.locator(".bars:visible span").count() == 96


def test_the_swimlane_zooms_and_selects_among_20000_leaves(report, tmp_path):
    tasks = [
        {"taskId": at, "successors": [at + 50] * (at < 19_950), "execTime": 9000 + at % 50} for at in range(20_000)
    ]
    (tmp_path / "graph.json").write_text(json.dumps(tasks))
    page = report("replay", tmp_path / "graph.json")
    whole = picture(page)
    page.get_by_label("Critical path").uncheck()
    assert picture(page) != whole
    page.get_by_label("Critical path").check()
    for _ in range(6):
        page.get_by_label("Zoom in").click()
    assert picture(page) != whole
    page.get_by_role("button", name="Fit the work").click()
    assert picture(page) == whole
    page.get_by_label("Find by name").fill("task 10049")
    detail = page.locator(".detail").inner_text()
    assert all(words in detail for words in ("leaf 10049", "9.049 \u00b5s", "critical path", "1 before it, 1 after"))


def test_names_stay_text(report, tmp_path):
    (tmp_path / "<b>.json").write_text(json.dumps([{"taskId": 0, "successors": [], "funcName": HOSTILE}]))
    page = report("replay", tmp_path / "<b>.json", "--block-dim", 1, "--set", "name='<i>'", "--compare")
    assert (page.locator("img, header b, header i").count(), page.title()) == (0, "devemu: <i>")
    canvas = page.locator("canvas")
    lane = canvas.evaluate(
        "(canvas) => canvas.closest('section').swimlane.middleOf(canvas.closest('section').swimlane.data.phases)"
    )
    canvas.click(position={"x": 700, "y": lane})
    assert HOSTILE[:-5] + r"\x1b[2J\ud800" in page.locator(".detail").inner_text()


def test_a_counterexample_has_its_threads_side_by_side(report):
    page = report("explore", "--profile", "dav2201", status=1)
    assert (page.locator(".shapes tr").count(), page.locator(".shapes tr.failed").count()) == (4, 1)
    assert page.locator(".story tr").first.locator("th").count() == 4
    assert sorted(page.locator(".story .index").all_inner_texts()) == [*["takes index -1"] * 2, "takes index 1"]
    assert "--schedule" in page.locator(".command").inner_text()
