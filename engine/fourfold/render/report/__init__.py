"""The report: one self-contained HTML page that leads with what needs attention.

`page.write_report` writes it. Each section of the page has a `_section` module that prepares what it shows, and a
template of the same name. The checks here are made before any work, so they import nothing that is slow.
"""

import importlib.util
from pathlib import Path

from fourfold.errors import FourfoldError, import_extra

_REQUIRED_PACKAGES = ("altair", "jinja2", "vl_convert")
# A report that is named like this is surely a mistake. Any other suffix is the user's choice.
_OTHER_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet", ".pdf", ".md", ".toml", ".xlsx")


def check_report_extra() -> None:
    """Raise if a package that draws the page is not installed."""
    for name in _REQUIRED_PACKAGES:
        if importlib.util.find_spec(name) is None:  # Finding a package is quick, and importing Altair is not.
            import_extra(name, "report", "A report")


def check_report_suffix(path: Path | str, option: str) -> None:
    """Refuse a file name that promises another format. `option` is the one that gave the path."""
    if Path(path).suffix.lower() in _OTHER_SUFFIXES:
        raise FourfoldError(
            f"A report is HTML, and {path} is named as something else. End it with .html.",
            option=option,
            file=str(path),
        )
