"""The path that `ff.report` returns, which a notebook shows as the page itself."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Before Python 3.12, only PosixPath and WindowsPath can be subclassed.
if TYPE_CHECKING:
    _LocalPath = Path
else:
    _LocalPath = type(Path())

# The sandbox keeps the page's scripts from the notebook, and the frame keeps its styles from it.
_FRAME = (
    '<iframe title="Fourfold report" sandbox="allow-scripts" srcdoc="{page}" '
    'style="width: 100%; height: 800px; border: 0; resize: vertical"></iframe>'
)
# Without this, a link to one of the page's sections would lead to the notebook's own address.
_BASE = '<base href="about:srcdoc">'


class ReportPath(_LocalPath):
    """A `Path` in every way. Paths that are made from it, by `parent`, `/` or pickling, show as paths."""

    # Where the page is, whatever the working folder becomes.
    _page: Path | None = None

    @classmethod
    def for_page(cls, path: Path) -> "ReportPath":
        report_path = cls(path)
        report_path._page = path.absolute()
        return report_path

    def _repr_html_(self) -> str | None:
        """The page goes into the notebook whole, so it shows where the notebook's server cannot serve the file."""
        if self._page is None or not self._page.is_file():
            return None
        page = self._page.read_text("utf-8").replace("<head>", f"<head>{_BASE}", 1)
        return _FRAME.format(page=html.escape(page, quote=False).replace('"', "&quot;"))

    def __repr__(self) -> str:
        return repr(Path(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (str(self),)
