"""`write_report`: a report as the file that its name asks for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fourfold.analysis.report.report_data import ReportData
from fourfold.output_files import open_output
from fourfold.progress import report_progress
from fourfold.render.report import is_markdown
from fourfold.render.report.markdown import format_markdown
from fourfold.render.report.page import format_page
from fourfold.render.report.provenance_section import build_provenance_section


def write_report(data: ReportData, path: Path | str, options: Mapping[str, Any], title: str | None = None) -> None:
    """`options` are the call's, as the user gave them. The page shows them in the command that makes it again."""
    report_progress("Drawing")
    provenance = build_provenance_section(data, str(path), options, title)
    text = format_markdown(data, provenance) if is_markdown(path) else format_page(data, provenance)
    with open_output(path) as file:
        file.write(text.encode())
