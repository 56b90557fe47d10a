"""Chromium and Firefox for the report's tests, and a log that fills every section."""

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
def driver():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with playwright.sync_playwright() as started:
        yield started


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, driver):
    """The system's own. Firefox is driven through WebDriver BiDi, which needs no special build."""
    programs = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}[request.param]
    path = next(filter(None, map(shutil.which, programs)), None)
    if path is None:
        pytest.skip(f"{request.param} is not on PATH")
    if request.param == "chromium":
        launched = driver.chromium.launch(executable_path=path, args=NO_BACKGROUND_NETWORKING)
    else:
        offline = {"network.dns.disabled": True, "toolkit.telemetry.enabled": False}
        launched = driver.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=offline)
    yield launched
    launched.close()


@pytest.fixture
def quiet_browser(browser_events):
    """Fail a test whose page wrote to the console, raised an error or made a request."""
    yield
    found = list(browser_events)
    browser_events.clear()
    assert found == []


@pytest.fixture(scope="module")
def browser_events():
    """Every console message, error, dialog and request that a page has given rise to."""
    return []


@pytest.fixture(scope="module")
def visit(browser, browser_events):
    """Open a report and wait for its charts."""

    def open_report(path):
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        address = path.as_uri()

        def record_dialog(dialog):
            browser_events.append(dialog.message)
            dialog.dismiss()

        def record_request(request):
            if request.url != address and not request.url.startswith("data:"):
                browser_events.append(request.url)

        page.on("console", lambda message: browser_events.append(message.text))
        page.on("pageerror", lambda error: browser_events.append(str(error)))
        page.on("dialog", record_dialog)
        page.on("request", record_request)
        page.goto(address)
        page.wait_for_selector("body[data-drawn=true]", timeout=60_000)
        return page

    return open_report
