"""One Chromium for all of the report's tests, and a log that fills every section."""

import shutil

import pytest

from fourfold.inputs.demo_log import write_demo_log

NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="session")
def fraud_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "log"
    write_demo_log(folder, 150_000)
    return folder


# Scoped to a module, since Playwright keeps an event loop running for as long as it is open.
@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=NO_BACKGROUND_NETWORKING)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def browser_events():
    """Every console message, error, dialog and request that a page has given rise to."""
    return []


@pytest.fixture(scope="module")
def visit(chromium, browser_events):
    """Open a report and wait for its charts."""

    def open_report(path):
        page = chromium.new_page(viewport={"width": 1200, "height": 900})
        address = path.as_uri()

        def record_dialog(dialog):
            browser_events.append(dialog.message)
            dialog.dismiss()

        def record_request(request):
            if request.url != address:
                browser_events.append(request.url)

        page.on("console", lambda message: browser_events.append(message.text))
        page.on("pageerror", lambda error: browser_events.append(str(error)))
        page.on("dialog", record_dialog)
        page.on("request", record_request)
        page.goto(address)
        page.wait_for_selector("body[data-drawn=true]", timeout=60_000)
        return page

    return open_report
