"""Reading a report's sections and charts: from its HTML, and in a browser."""

import html
import json
import re

import pytest


class Sections:
    def __init__(self, path):
        self.path = path
        self.html = text = path.read_text("utf-8")
        self.markup = dict(re.findall(r'<section id="([\w-]+)"[^>]*>(.*?)</section>', text, re.DOTALL))
        self._charts = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["charts"]

    def __contains__(self, section):
        return section in self.markup

    def __getitem__(self, section):
        """A section's visible text."""
        spaced = re.sub(r"</t[dh]>|<small>", " ", self.markup[section])
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())

    def list_points(self, section):
        """The points of each of a section's charts, as a list for each field."""
        indexes = re.findall(r'data-chart="(\d+)"', self.markup[section])
        return [self._charts[int(index)]["views"][""]["columns"] for index in indexes]

    def list_charts(self, kind):
        return [chart for chart in self._charts if chart["kind"] == kind]


# In a browser

# One worker takes all the tests that need a browser, so that each starts once for a file.
IN_A_BROWSER = [pytest.mark.service, pytest.mark.xdist_group("browsers"), pytest.mark.usefixtures("quiet_browser")]
# For what does not depend on the browser, and for print and colour schemes, which Playwright cannot set in Firefox.
ONLY_IN_CHROMIUM = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
SHOWN_ROWS = "#slice-table tbody tr:not([hidden])"


def wait_for_charts(page):
    page.wait_for_selector("body[data-drawn=true]")


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.wait_for_function(f"[...document.querySelectorAll('.chart svg')].every(svg => svg.clientWidth < {width})")
    wait_for_charts(page)


def read_texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def read_spoken_points(page, selector):
    """What a screen reader says of each point of a chart."""
    points = f"{selector} .mark-symbol path[aria-label]"
    return page.eval_on_selector_all(points, "points => points.map(point => point.getAttribute('aria-label'))")
