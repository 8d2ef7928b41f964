"""Real Chromium, from PATH, driven by Playwright."""

from contextlib import contextmanager

from testkit.needs import need_module, need_program

PHONE = {"width": 390, "height": 844}
DESKTOP = {"width": 1366, "height": 850}
SCREENS = {"phone": PHONE, "desktop": DESKTOP}

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]
_LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:", "http://localhost:")


@contextmanager
def chromium():
    """Yield a browser. Starting takes a second or two, so hold it in a module-scoped fixture."""
    program = need_program("chromium")
    need_module("playwright")
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(browser, url, screen=DESKTOP, **context_options):
    """Yield a Playwright page. A script error, a dialog or a request to the internet fails the test."""
    faults = []

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_outside_request(route):
        faults.append(f"request: {route.request.url}")
        route.abort()

    with browser.new_context(viewport=screen, has_touch=screen == PHONE, **context_options) as context:
        context.set_default_timeout(60_000)
        context.route(lambda address: not address.startswith(_LOCAL), on_outside_request)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        page.on("dialog", on_dialog)
        page.goto(url)
        yield page
    assert not faults


def says(page, selector, text):
    """Wait until an element shows a text."""
    page.locator(selector).filter(has_text=text).first.wait_for()


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > window.innerWidth")
