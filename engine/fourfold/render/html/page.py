"""From a source to the page: gather the figures, lay them out within the size limit, and write the file."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from fourfold import __version__
from fourfold.analysis.comparison.arms import Question
from fourfold.analysis.load_counts import settings_for
from fourfold.analysis.report.key_roles import PAIRED_KEYS
from fourfold.analysis.report.report_data import SHARE, Overview, overview
from fourfold.atomic import whole_file
from fourfold.errors import FourfoldError
from fourfold.inputs.opening import paths_of
from fourfold.notes import collected_notes, plural, progress
from fourfold.options.table import EvaluateOptions, Source
from fourfold.render.html import chart_data as figures
from fourfold.render.html import comparison_section as changes
from fourfold.render.html import formatting as words
from fourfold.render.html import provenance_section as provenance
from fourfold.render.html import score_section as thresholds
from fourfold.render.html import slice_section as tables
from fourfold.render.html import summary_section as answer
from fourfold.render.html import vega_specs as charts
from fourfold.render.html.display_limits import Room
from fourfold.render.interpretation import IMBALANCED

MOST_BYTES = 4_800_000
DEFAULT_LEVEL = 0.95
_SHRINKINGS = 9


@dataclass(frozen=True)
class Origin:
    """What the page says of itself. `paths` are None for a table in memory."""

    title: str | None
    paths: Sequence[str] | None
    command: str
    notes: Sequence[str]

    @property
    def name(self) -> str:
        """The last part of the first path that is no pattern."""
        parts = re.split(r"[/\\]", self.paths[0]) if self.paths else []
        return next((part for part in reversed(parts) if part.strip(".-") and "*" not in part), "Evaluation")


def write_page(
    source: Source, output: Path, options: Mapping[str, Any], sides: Mapping[str, Any], title: str | None
) -> None:
    _check_output(output, paths_of(source) or ())
    if sides:
        Question.checked(*map(sides.get, ("on", "baseline", "candidate", "against", "pair_by")))
    level = {"ci": DEFAULT_LEVEL} if options.get("ci") is None else {}
    settings = settings_for(source, {**options, **level}, EvaluateOptions)
    choose_keys = options.get("by") is None
    with collected_notes() as notes:
        seen = overview(source, settings, sides, choose_keys=choose_keys)
    progress("Drawing")
    keys = {"by": [key.spelling for key in seen.recipe.keys]} if choose_keys and seen.files else {}
    command = provenance.command(source, os.fspath(output), {**options, **keys, **sides, "title": title})
    origin, room = Origin(title, provenance.paths(source), command, notes), Room()
    for _ in range(_SHRINKINGS):
        if len(page := _page(seen, origin, room).encode()) <= MOST_BYTES:
            break
        room = room.halved()
    with whole_file(output) as file:
        file.write(page)


def _check_output(output: Path, logs: Sequence[str]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise FourfoldError(f"Cannot write {output}: name a file in a folder that exists.")
    if output.is_file() and any(os.path.isfile(log) and output.samefile(log) for log in logs):
        raise FourfoldError(f"{output} is the log itself. Write the report to another file.")
    if output.suffix.lower() in (".csv", ".json", ".jsonl", ".parquet", ".pdf", ".md", ".toml", ".xlsx"):
        raise FourfoldError(f"A report is HTML, and {output} is named as something else. End it with .html.")


def _page(seen: Overview, origin: Origin, room: Room) -> str:
    drawn: list[figures.Figure] = []

    def number_of(figure: figures.Figure) -> int:
        drawn.append(figure)
        return len(drawn) - 1

    series = thresholds.series_of(seen, seen.scores) if seen.scores else []
    slider = thresholds.slider(seen, seen.scores, series) if seen.scores else None
    compared = changes.comparison(seen, seen.changes, room) if seen.changes else None
    gates = answer.gates(seen.verdicts, room)
    facts = {
        "seen": seen,
        "origin": origin,
        "room": room,
        "lead": answer.lead_metric(seen.measures),
        "gates": gates,
        "commonest_mistake": answer.commonest_mistake(seen),
        "matrix": tables.matrix(seen, room),
        "trends": figures.trends(seen, room),
        "dot_plots": figures.dot_plots(seen, room),
        "heat_maps": figures.heat_maps(seen, room),
        "table": tables.slice_table(seen, room),
        "series": series,
        "slider": slider,
        "score_figures": thresholds.score_figures(seen.scores, series) if seen.scores else [],
        "compared": compared,
        "number_of": number_of,
        "drawn": drawn,
        "made": datetime.now(UTC),
        "library": _library(),
        "script": _asset("page.js"),
        "style": _asset("page.css"),
        "data": lambda: _data(drawn, slider),
    }
    page: str = _environment().get_template("page.html").render(facts)
    return page


def _data(drawn: Sequence[figures.Figure], slider: Mapping[str, Any] | None) -> str:
    """What the script looks up, as JSON in which nothing can end its element or open a comment."""
    data = {
        "specifications": {kind: charts.specification(kind) for kind in dict.fromkeys(f.kind for f in drawn)},
        "figures": [{"kind": f.kind, "views": {name: vars(view) for name, view in f.views.items()}} for f in drawn],
        "slider": slider,
    }
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


@cache
def _library() -> str:
    """Vega, Vega-Lite and vega-embed, in the version that Altair writes for."""
    import altair
    import vl_convert

    bundle: str = vl_convert.javascript_bundle(vl_version="_".join(altair.SCHEMA_VERSION.split(".")[:2]))  # type: ignore[call-arg]
    return bundle.replace("</script", "<\\/script").replace("\r", "")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writers = (
        words.figure,
        words.signed,
        words.amount,
        words.percent,
        words.interval,
        words.heading,
        words.text,
        words.threshold,
        words.slice_text,
    )
    environment.filters |= {writer.__name__: writer for writer in writers}
    environment.filters |= {"metric_name": words.title, "plural": plural, "digest": _digest}
    environment.tests |= {"uncertain": words.is_uncertain, "behind": words.is_behind, "averaged": words.is_averaged}
    environment.globals |= {
        "version": __version__,
        "SHARE": SHARE,
        "PAIRED_KEYS": PAIRED_KEYS,
        "IMBALANCED": IMBALANCED,
        "DASHES": charts.DASHES,
    }
    return environment
