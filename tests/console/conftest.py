import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need_program


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update"]
    chromium = shutil.which("chromium-headless-shell") or need_program("chromium", "chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def tab(browser):
    """A tab in a zone far from UTC. It must see no script error, and ask only one server."""
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        page, errors, hosts = context.new_page(), [], set()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield page
    assert errors == [] and len(hosts) == 1
