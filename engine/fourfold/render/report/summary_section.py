"""The top of the page: what it covers, the headline, what needs attention, and a tile for each metric."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.analysis.report.report_counts import Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.metric import Metric
from fourfold.phrases import pluralize
from fourfold.render.interpretation import is_averaged, name_averaged_over
from fourfold.render.report import findings
from fourfold.render.report.comparison_section import ComparisonSection
from fourfold.render.report.emphasis import choose_lead_metric, choose_sizing_metric, count_rows
from fourfold.render.report.formatting import format_count, format_metric_heading, format_number, format_text
from fourfold.render.report.gate_section import GateSection
from fourfold.render.report.provenance_section import ProvenanceSection
from fourfold.render.report.scope import describe_periods, name_whole
from fourfold.render.report.sentences import Finding, Headline, Sentence, Words, join, name_slice, say

_MAX_FILTER_LENGTH = 300


@dataclass(frozen=True)
class MetricTile:
    metric: Metric
    # What the overall value means, or why there is none.
    reading: str


@dataclass(frozen=True)
class SummarySection:
    # The rows, periods and filter that the page covers.
    scope: Sentence
    headline: Headline
    findings: Sequence[Finding]
    # By the metric's name.
    tiles: dict[str, MetricTile]
    # The metric that the page opens on: the headline's, if it has one.
    lead_metric: Metric

    def list_named_slices(self) -> list[Slice]:
        sentences = [self.headline.text, *(line for finding in self.findings for line in finding.lines)]
        return list(dict.fromkeys(words.slice for sentence in sentences for words in sentence if words.slice))


def build_summary_section(
    data: ReportData,
    provenance: ProvenanceSection,
    gates: GateSection | None,
    comparisons: Sequence[ComparisonSection],
    other_findings: Sequence[Finding | None],
) -> SummarySection:
    behind = findings.find_slices_behind(data)
    headline = _choose_headline(data, gates, comparisons) or _describe_whole(data, is_any_behind=behind is not None)
    of_headline = (metric for metric in data.figures.metrics if metric.name == headline.metric)
    lead_metric = next(of_headline, choose_lead_metric(data.metrics))
    of_gates, of_changes = [gates.finding] if gates else [], [comparison.finding for comparison in comparisons]
    listed = [
        findings.list_warnings(data),  # First, since a warning puts the findings under it in doubt.
        *([*of_gates, *of_changes] if gates and gates.headline else [*of_changes, *of_gates]),
        findings.explain_missing_change(data),
        findings.list_weakest_slices(data, behind),
        *other_findings,
        findings.describe_latest_period(data, lead_metric),
        findings.describe_hardest_class(data),
        findings.describe_imbalance(data),
        findings.count_rows_left_out(data),
        findings.describe_provisional_periods(data),
    ]
    return SummarySection(
        scope=_describe_scope(data, provenance),
        headline=headline,
        findings=[finding for finding in listed if finding is not None],
        tiles={metric.name: _make_tile(data, metric) for metric in data.metrics},
        lead_metric=lead_metric,
    )


def _describe_scope(data: ReportData, provenance: ProvenanceSection) -> Sentence:
    rows = say("{rows}", rows=pluralize(_count_rows(data), "row"))
    if provenance.where:
        condition = Words(format_text(provenance.where, _MAX_FILTER_LENGTH), "code", is_from_log=True)
        rows = say("{rows} where {condition}", rows=rows, condition=(condition,))
    parts = [rows, say("{periods}", periods=describe_periods(data))]
    if data.by_class is not None and data.by_class.height:
        noun = "tags" if data.metric_spec.is_multilabel else "classes"
        parts.append(say("{count} {noun}", count=f"{data.by_class.height:,}", noun=noun))
    return join(parts, " · ")


def _count_rows(data: ReportData) -> int:
    return count_rows(data.overall, choose_sizing_metric(data.metrics))


def _choose_headline(
    data: ReportData, gates: GateSection | None, comparisons: Sequence[ComparisonSection]
) -> Headline | None:
    """The most urgent thing that there is to say, if anything is."""
    if gates is not None and gates.headline is not None:
        return gates.headline
    if not _count_rows(data):
        missing = "both a label and a prediction yet" if data.metric_spec.needs_label else "a prediction"
        return Headline(say("No row has {missing}", missing=missing))
    if data.has_no_verdict:
        return Headline(say("No verdict yet: labels are still arriving"))
    for comparison in sorted(comparisons, key=lambda comparison: not comparison.got_worse):  # Bad news first.
        if comparison.headline is not None:
            return comparison.headline
    if data.search is not None and data.search.weakest:
        weakest = data.search.weakest[0]
        name = weakest.metric.name
        text = say(
            "{overall} {whole}, but {own} in {slice}",
            overall=_state_overall_figure(data, weakest.metric),
            whole=name_whole(data),
            own=format_number(data.figures.get_row(weakest.slice)[name]),
            slice=name_slice(weakest.slice),
        )
        return Headline(text, name)
    return None


def _describe_whole(data: ReportData, *, is_any_behind: bool) -> Headline:
    overall = data.overall
    where = "" if data.where is None else f" {name_whole(data)}"
    has_plain_cells = data.matrix is not None and not data.is_multiclass and not data.spec.weight
    if data.metric_spec.needs_label and has_plain_cells and not data.slices and overall["tp"] + overall["fn"]:
        caught = f"{format_count(overall['tp'])} of {format_count(overall['tp'] + overall['fn'])}"
        false_alarms = pluralize(overall["fp"], "false alarm")
        return Headline(
            say("The model catches {caught}{where}, with {fp}", caught=caught, where=where, fp=false_alarms)
        )
    metric = choose_lead_metric(data.metrics)
    text = say("{figure}{where}", figure=_state_overall_figure(data, metric), where=where)
    if data.search is not None and findings.count_slices(data) and not is_any_behind:
        text += say(", and no slice is clearly behind")
    return Headline(text, metric.name)


def _state_overall_figure(data: ReportData, metric: Metric) -> str:
    name = findings.name_metric(data, metric)
    heading = (
        name[0].upper() + name[1:] if is_averaged(metric, data.metric_spec) else format_metric_heading(metric.name)
    )
    return f"{heading} is {format_number(data.overall[metric.name])}"


def _make_tile(data: ReportData, metric: Metric) -> MetricTile:
    value = data.overall[metric.name]
    if value is None:
        reading = f"There is no figure: {metric.undefined}."
    elif is_averaged(metric, data.metric_spec):
        reading = f"The {data.metric_spec.average} average over {name_averaged_over(data.metric_spec)}."
    else:
        reading = metric.format_reading(value, format_text(data.positive_name, 48))
    return MetricTile(metric, reading)
