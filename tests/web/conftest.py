import pytest
from playwright.sync_api import expect, sync_playwright

from read.agent import recording
from web.browser import launch


@pytest.fixture
def agent(log_path):
    with recording(log_path) as recorded:
        yield recorded


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page = browser.new_page(timezone_id="Europe/Berlin")
        expect.set_options(timeout=30_000)  # like that of the actions
        yield page
        browser.close()
