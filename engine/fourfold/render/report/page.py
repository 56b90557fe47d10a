"""`write_report`: fill the templates with a report's sections, within a limit on the file's size.

Jinja, Altair and vl-convert come with an extra, so they are imported only where they are used.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.analysis.report.report_data import ReportData
from fourfold.output_files import open_output
from fourfold.phrases import pluralize
from fourfold.progress import report_progress
from fourfold.render.report import formatting
from fourfold.render.report.chart_data import HEAT_SHADES, OVERALL_SERIES, SERIES_DASHES, Chart
from fourfold.render.report.comparison_section import build_comparison_section
from fourfold.render.report.disparity_section import build_disparity_section
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.drift_section import build_drift_section
from fourfold.render.report.emphasis import (
    choose_lead_metric,
    choose_sizing_metric,
    count_rows,
    is_behind,
    is_uncertain,
)
from fourfold.render.report.estimate_section import build_estimate_section
from fourfold.render.report.leaderboard_section import build_leaderboard_section
from fourfold.render.report.matrix_section import build_matrix_section
from fourfold.render.report.provenance_section import ProvenanceSection, build_provenance_section
from fourfold.render.report.score_section import Slider, build_score_section
from fourfold.render.report.slice_section import build_slice_section
from fourfold.render.report.summary_section import build_summary_section
from fourfold.render.report.trend_section import build_trend_section

if TYPE_CHECKING:
    import jinja2

# Under 5 MB, so that the page can be mailed.
_MAX_BYTES = 4_800_000
_MAX_ATTEMPTS = 9


def write_report(data: ReportData, path: Path | str, options: Mapping[str, Any], title: str | None = None) -> None:
    """Write the page. Its tables and charts are shortened until it is within the size limit.

    `options` are the call's, as the user gave them. The page shows them in the command that makes it again.
    """
    report_progress("Drawing")
    provenance = build_provenance_section(data, str(path), options, title)
    limits = DisplayLimits()
    for _ in range(_MAX_ATTEMPTS):
        page = _render_page(data, provenance, limits).encode()
        if len(page) <= _MAX_BYTES:
            break
        limits = limits.halve()
    with open_output(path) as file:
        file.write(page)


def _render_page(data: ReportData, provenance: ProvenanceSection, limits: DisplayLimits) -> str:
    scores = build_score_section(data)
    # The templates add each chart that they show, and the last of them writes those out for page.js.
    charts: list[Chart] = []

    def add_chart(chart: Chart) -> int:
        charts.append(chart)
        return len(charts) - 1

    template = _create_environment().get_template("page.html")
    return template.render(
        data=data,
        level=data.settings.ci,
        cluster=data.spec.cluster,
        average=data.metric_spec.average,
        is_weighted=bool(data.spec.weight),
        lead_metric=choose_lead_metric(data.metrics),
        summary=build_summary_section(data, limits),
        matrix=build_matrix_section(data, limits),
        trends=build_trend_section(data, limits),
        slices=build_slice_section(data, limits),
        scores=scores,
        comparison=build_comparison_section(data, limits),
        estimates=build_estimate_section(data, limits),
        drift=build_drift_section(data, limits),
        disparities=build_disparity_section(data),
        leaderboard=build_leaderboard_section(data),
        provenance=provenance,
        charts=charts,
        add_chart=add_chart,
        format_script_data=lambda: _format_script_data(charts, scores.slider if scores else None),
        vega_bundle=_load_vega_bundle(),
        script=_read_asset("page.js"),
        stylesheet=_read_asset("page.css"),
    )


def _format_script_data(charts: Sequence[Chart], slider: Slider | None) -> str:
    """What page.js looks up, as JSON."""
    from fourfold.render.report.vega_specs import build_vega_spec

    script_data = {
        "specs": {chart.kind: build_vega_spec(chart.kind) for chart in charts},
        "charts": [{"kind": chart.kind, "views": chart.views} for chart in charts],
        "slider": slider,
    }
    text = json.dumps(script_data, separators=(",", ":"), allow_nan=False, default=vars)
    # With no "<", nothing in it can end the script element or open a comment.
    return text.replace("<", "\\u003c")


def _read_asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


@cache
def _load_vega_bundle() -> str:
    """The code of Vega, Vega-Lite and vega-embed, in the version that Altair writes for."""
    import altair
    import vl_convert

    major_and_minor = "_".join(altair.SCHEMA_VERSION.split(".")[:2])
    bundle: str = vl_convert.javascript_bundle(vl_version=major_and_minor)  # type: ignore[call-arg]
    # A browser drops carriage returns before it hashes a script, so they would break the content security policy.
    return bundle.replace("</script", "<\\/script").replace("\r", "")


def _hash_script(script: str) -> str:
    """The hash by which the content security policy allows an inline script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


@cache
def _create_environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": formatting.format_number,
        "change": formatting.format_change,
        "amount": formatting.format_count,  # Jinja has a `count` of its own.
        "percent": formatting.format_percent,
        "interval": formatting.format_interval,
        "metric_name": formatting.format_metric_name,
        "metric_heading": formatting.format_metric_heading,
        "text": formatting.format_text,
        "slice_name": formatting.format_slice_name,
        "plural": pluralize,
        "rows_of": count_rows,
        "sizing_metric": choose_sizing_metric,
        "sha256": _hash_script,
    }
    environment.tests |= {"uncertain": is_uncertain, "behind": is_behind}
    environment.globals |= {
        "HEAT_SHADES": HEAT_SHADES,
        "OVERALL_SERIES": OVERALL_SERIES,
        "SERIES_DASHES": SERIES_DASHES,
    }
    return environment
