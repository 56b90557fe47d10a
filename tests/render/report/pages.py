"""Reading a report's sections and charts from its HTML."""

import html
import json
import re


class Sections:
    def __init__(self, path):
        self.path = path
        text = path.read_text("utf-8")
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
