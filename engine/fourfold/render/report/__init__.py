"""The report: one self-contained HTML page that leads with what needs attention, or its top as Markdown.

`writing.write_report` writes either. Each section of the page has a `_section` module that prepares what it shows, and
a template of the same name. The checks here are made before any work, so they import nothing that is slow.
"""

import importlib.util
from pathlib import Path

from fourfold.errors import FourfoldError, import_extra

_REQUIRED_PACKAGES = ("altair", "jinja2", "vl_convert")
_MARKDOWN_SUFFIXES = (".md", ".markdown")
# A report that is named like this is surely a mistake. Any other suffix is the user's choice.
_OTHER_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet", ".pdf", ".toml", ".xlsx")


def is_markdown(path: Path | str) -> bool:
    return Path(path).suffix.lower() in _MARKDOWN_SUFFIXES


def check_report_extra() -> None:
    """Raise if a package that draws the page is not installed."""
    for name in _REQUIRED_PACKAGES:
        if importlib.util.find_spec(name) is None:  # Finding a package is quick, and importing Altair is not.
            import_extra(name, "report", "A report")


def check_report_format(path: Path | str, option: str) -> None:
    """Refuse a file name that promises another format, or a page that cannot be drawn. `option` gave the path."""
    if Path(path).suffix.lower() in _OTHER_SUFFIXES:
        raise FourfoldError(
            f"A report is HTML, and {path} is named as something else. End it with .html, or with .md for a summary.",
            option=option,
            file=str(path),
        )
    if not is_markdown(path):
        check_report_extra()
