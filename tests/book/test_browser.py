"""The built site, and JupyterLab, in a real browser. `make test-site` runs these."""

import functools
import http.server
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

ROOT = Path(__file__).parents[2]
CHAPTERS = [f"notebooks/{path.stem}" for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
PAGES = ["index", *CHAPTERS, *(f"docs/{path.stem}" for path in ROOT.glob("docs/*.md"))]
CUT_OFF = """selector => [...document.querySelectorAll(selector)]
    .filter(each => each.scrollWidth > each.clientWidth + 2)
    .map(each => each.parentElement.previousElementSibling?.textContent.slice(-80))"""


@pytest.fixture(scope="module")
def site():
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=ROOT / "build/site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=program).new_page()
        opened.set_default_timeout(60_000)
        yield opened


def visit(page, address, width=1280):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(address)
    page.evaluate("window.MathJax?.startup?.promise")


@pytest.mark.parametrize("name", [*PAGES, "docs/site/api"])
def test_a_page_fits_a_desktop_and_a_phone(site, page, name):
    visit(page, f"{site}/{name}.html")
    assert page.locator("article details[open]").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate(CUT_OFF, "div.math, div.math mjx-container") == []
    alts = page.locator("article img").evaluate_all("images => images.map(image => image.alt)")
    assert [alt for alt in alts if len(alt.split()) < 4] == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("index", "article p a[href$='.png']"),
        ("docs/sources", "article a[href$='.png']"),
        ("notebooks/07_oil", ".cell_output img"),
    ],
)
def test_a_click_shows_the_figure_at_full_size(site, page, name, target):
    visit(page, f"{site}/{name}.html", width=390)
    page.locator(target).first.click()
    page.wait_for_url("**/*.png")
    assert page.evaluate("document.images[0].naturalWidth") > 390


def test_search_excerpts_show_no_tex(site, page):
    visit(page, f"{site}/search.html?q=optimism")
    page.wait_for_function("document.querySelectorAll('p.context').length > 5")
    assert [text for text in page.locator("p.context").all_inner_texts() if "\\" in text] == []


def test_the_api_reference_explains_and_links(site, page):
    visit(page, f"{site}/docs/site/api.html")
    assert "Alias for field" not in page.inner_text("article")
    audit = page.locator("dl:has(> dt[id='pacrl_core.tabular.audit'])")
    assert "epsilon" in audit.locator("dd .field-list").inner_text()
    assert audit.locator("a[href='#pacrl_core.tabular.Report']").count() > 0


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_saving_an_unchanged_chapter_in_jupyterlab_leaves_its_file_as_it_was(page, tmp_path):
    original = ROOT / "notebooks/02_rmax.ipynb"
    (tmp_path / "notebooks").mkdir()
    opened = Path(shutil.copy(original, tmp_path / "notebooks"))
    copied = opened.stat().st_mtime_ns
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    recipe = subprocess.check_output(["make", "--dry-run", "--silent", "lab"], cwd=ROOT, text=True)
    options = recipe.rpartition("-m jupyterlab")[2].replace("\\", "").split()
    options += ["--no-browser", f"--port={port}", "--IdentityProvider.token=test"]
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path) as lab:
        try:
            while not is_listening(port):
                assert lab.poll() is None
                time.sleep(0.2)
            visit(
                page, f"http://127.0.0.1:{port}/lab/tree/notebooks/{opened.name}?token=test&reset"
            )
            page.get_by_text("| Idle").wait_for()
            page.keyboard.press("Control+s")
            deadline = time.monotonic() + 60
            while opened.stat().st_mtime_ns == copied:
                assert time.monotonic() < deadline, "it was never saved"
                page.wait_for_timeout(1000)
        finally:
            lab.terminate()
    assert opened.read_bytes() == original.read_bytes()
