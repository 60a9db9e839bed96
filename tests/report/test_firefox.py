"""The page in Firefox, which Playwright cannot drive as a system installs it."""

import base64
import io
import shutil

import pytest
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import banditmeta as bm

FIREFOX, DRIVER = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
pytestmark = pytest.mark.skipif(not (FIREFOX and DRIVER), reason="Firefox or geckodriver is not installed")


def test_keyboard_and_print(tiny, tmp_path):
    curve = bm.compare(tiny, ["random"], repeats=1, out=tmp_path, progress=False).curves()["regret"]
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(DRIVER)) as browser:

        def wait_for(condition):
            return WebDriverWait(browser, 30, 0.1).until(lambda _: browser.execute_script(f"return {condition}"))

        browser.get((tmp_path / "report.html").as_uri())
        wait_for("document.body.dataset.drawn")
        webdriver.ActionChains(browser).send_keys(Keys.TAB * 3, Keys.ARROW_RIGHT * 3).perform()
        assert wait_for(f"document.querySelector('#chart-regret .hoverlayer').textContent.includes('{curve[1]:.4g}')")
        assert browser.find_element("css selector", "#chart-regret .hoverlayer .legendtext").is_displayed()
        pages = PdfReader(io.BytesIO(base64.b64decode(browser.print_page()))).pages
        assert "summary.csv" in browser.execute_script("return document.body.innerText")
    printed = " ".join(page.extract_text() for page in pages)
    assert "random has a regret of" in printed
    assert "summary.csv" not in printed  # Downloads are of no use on paper.
