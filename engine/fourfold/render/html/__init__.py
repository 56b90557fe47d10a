"""`report`: one self-contained HTML page that leads with what needs attention."""

import importlib.util
import os
from pathlib import Path
from typing import Unpack

from fourfold.errors import FourfoldError, import_extra
from fourfold.options.table import EvaluateOptions, Source
from fourfold.options.table import Path as AnyPath

_EXTRA = ("altair", "jinja2", "vl_convert")


def check_report_extra() -> None:
    """Refuse, before any work, where the packages that draw the page are missing."""
    for name in _EXTRA:
        if importlib.util.find_spec(name) is None:  # Looking is quick, and importing Altair is not.
            import_extra(name, "report", "A report")


def report(
    log: Source,
    output: AnyPath = "report.html",
    *,
    on: str | None = None,
    baseline: object = None,
    candidate: object = None,
    against: str | None = None,
    pair_by: str | None = None,
    title: str | None = None,
    **options: Unpack[EvaluateOptions],
) -> Path:
    """Write one HTML file about a log, a tally or a store, and return its path.

    It takes `evaluate`'s options, and `compare`'s for a comparison. Without `by` it chooses keys, and `by=[]` has none.

    >>> ff.report("logs/", "report.html", by=["ts:day", "model_version", "country"], on="model_version", baseline="v1")
    """
    check_report_extra()
    from fourfold.render.html.page import write_page

    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise FourfoldError(f"--output takes the path of the HTML file to write, not {output!r:.100}.")
    sides = {"on": on, "baseline": baseline, "candidate": candidate, "against": against, "pair_by": pair_by}
    write_page(log, Path(output), options, {name: side for name, side in sides.items() if side is not None}, title)
    return Path(output)
