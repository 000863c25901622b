"""Headless Chromium, for the server's page and the report."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextlib.contextmanager
def page_of(address):
    """A page that fails the test if a script fails or a dialog opens, or if it asks elsewhere."""
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if not program:
        pytest.skip("needs Chromium on the PATH, or in CHROMIUM")
    faults = []

    def only_own(route):
        if route.request.url.startswith(address):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        page = browser.new_page(viewport={"width": 1100, "height": 760})
        page.route("**/*", only_own)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        yield page
        browser.close()
    assert not faults
