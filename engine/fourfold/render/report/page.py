"""`format_page`: fill the templates with a report's sections, within a limit on the file's size.

Jinja, Altair and vl-convert come with an extra, so they are imported only where they are used.
"""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import TYPE_CHECKING

from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.metric import Metric
from fourfold.phrases import pluralize
from fourfold.render.report import chart_data, emphasis, formatting, scope
from fourfold.render.report.chart_data import Chart
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.provenance_section import ProvenanceSection
from fourfold.render.report.sections import Sections, build_sections
from fourfold.render.report.sentences import Sentence, Words

if TYPE_CHECKING:
    import jinja2
    from markupsafe import Markup

# Under 5 MB, so that the page can be mailed.
_MAX_BYTES = 4_800_000
_MAX_ATTEMPTS = 9
# Each uses those before it.
_SCRIPTS = (
    "figures.js",
    "views.js",
    "labels.js",
    "charts.js",
    "slice_filter.js",
    "slice_table.js",
    "slider.js",
    "page.js",
)
# What the templates and the scripts share with the code here.
_CONSTANTS = {
    "FIXED_VIEW": chart_data.FIXED_VIEW,
    "OVERALL_SERIES": chart_data.OVERALL_SERIES,
    "SERIES_DASHES": chart_data.SERIES_DASHES,
    "HEAT_SHADES": chart_data.HEAT_SHADES,
    "MIN_AXIS_SPAN": chart_data.MIN_AXIS_SPAN,
    "AXIS_MARGIN": chart_data.AXIS_MARGIN,
    "FEW_ROWS": emphasis.FEW_ROWS,
    "WIDE_INTERVAL": emphasis.WIDE_INTERVAL,
}


def format_page(data: ReportData, provenance: ProvenanceSection) -> str:
    """The page, with its tables and charts shortened until it is within the size limit."""
    limits = DisplayLimits()
    for _ in range(_MAX_ATTEMPTS):
        page = _fill_templates(data, provenance, build_sections(data, provenance, limits))
        if len(page.encode()) <= _MAX_BYTES:
            break
        limits = limits.halve()
    return page


def _fill_templates(data: ReportData, provenance: ProvenanceSection, sections: Sections) -> str:
    # The templates add each chart that they show, and the last of them writes those out for page.js.
    charts: list[Chart] = []

    def add_chart(chart: Chart) -> int:
        charts.append(chart)
        return len(charts) - 1

    lead_metric = sections.summary.lead_metric
    template = _create_environment().get_template("page.html")
    return template.render(
        **vars(sections),
        data=data,
        provenance=provenance,
        level=data.settings.ci,
        cluster=data.spec.cluster,
        average=data.metric_spec.average,
        is_weighted=bool(data.spec.weight),
        named_lead_metric=lead_metric if lead_metric in data.metrics else emphasis.choose_lead_metric(data.metrics),
        all_rows=scope.name_all_rows(data),
        pooling=scope.describe_pooling(data),
        charts=charts,
        add_chart=add_chart,
        format_script_data=lambda: _format_script_data(charts, sections),
        vega_bundle=_load_vega_bundle(),
        script=_join_scripts(),
        stylesheet=_read_asset("page.css"),
    )


def _format_script_data(charts: Sequence[Chart], sections: Sections) -> str:
    """What the scripts read, as JSON."""
    from fourfold.render.report.vega_specs import build_vega_spec

    script_data = {
        "constants": _CONSTANTS,
        "specs": {chart.kind: build_vega_spec(chart.kind) for chart in charts},
        "charts": [{"kind": chart.kind, "views": chart.views, "recipe": chart.recipe} for chart in charts],
        "slices": sections.page_slices.to_script_data(),
        "slider": sections.scores and sections.scores.slider,
        "leadMetric": sections.summary.lead_metric.name,
    }
    text = json.dumps(script_data, separators=(",", ":"), allow_nan=False, default=vars)
    # With no "<", nothing in it can end the script element or open a comment.
    return text.replace("<", "\\u003c")


def _format_metric_cell(row: Row, metric: Metric) -> "Markup":
    """A metric's value with its interval under it. A macro would take several times as long over a large table."""
    from markupsafe import Markup

    if row[metric.name] is None:
        return Markup('<i class="undefined" title="{}">undefined</i>').format(metric.undefined)
    value, interval = formatting.format_number(row[metric.name]), formatting.format_interval(row, metric.name)
    return Markup(f"<span>{value}</span><small>{interval}</small>")  # Numbers need no escaping.


def _group_by_slice(sentence: Sentence) -> list[tuple[Slice | None, list[Words]]]:
    """A sentence's runs of words that name one slice, or none."""
    return [(chosen, list(run)) for chosen, run in groupby(sentence, key=lambda words: words.slice)]


def _join_scripts() -> str:
    return "\n".join(['"use strict";', "(() => {", *map(_read_asset, _SCRIPTS), "})();"])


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
        "plural": pluralize,
        "threshold": formatting.format_threshold,
        "metric_cell": _format_metric_cell,
        "by_slice": _group_by_slice,
        "rows_of": emphasis.count_rows,
        "sizing_metric": emphasis.choose_sizing_metric,
        "sha256": _hash_script,
    }
    environment.tests |= {"uncertain": emphasis.is_uncertain}
    environment.globals |= _CONSTANTS
    return environment
