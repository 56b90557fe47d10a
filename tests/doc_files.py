"""The files that a page of the docs shows."""

import re
from pathlib import Path


def read_doc_files(page):
    """The text of each block whose fence has title="NAME", by that name."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text("utf-8")
    return dict(re.findall(r'^```\w+ title="([^"]+)"\n(.*?)^```$', text, re.MULTILINE | re.DOTALL))
