"""The terminal's width, and prose wrapped to it."""

import shutil
import textwrap
from collections.abc import Iterable

from fourfold.render.escaping import escape_controls

# Longer lines of prose are hard to read, however wide the terminal is.
_MAX_PARAGRAPH_WIDTH = 100


def get_screen_width() -> int:
    return shutil.get_terminal_size((80, 24)).columns


def wrap_paragraph(text: str, indent: str = "", continued_indent: str = "") -> str:
    """Wrap text to the terminal, with its control characters escaped."""
    return textwrap.fill(
        escape_controls(text),
        min(get_screen_width(), _MAX_PARAGRAPH_WIDTH),
        initial_indent=indent,
        subsequent_indent=continued_indent,
        break_on_hyphens=False,
    )


def append_paragraphs(table: str, paragraphs: Iterable[str]) -> str:
    """A table and, after a blank line, the wrapped paragraphs. Either may be empty."""
    prose = "\n".join(wrap_paragraph(text) for text in paragraphs)
    return "\n\n".join(block for block in (table, prose) if block)
