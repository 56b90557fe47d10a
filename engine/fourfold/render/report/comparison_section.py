"""A section that compares models or periods: the overall changes, each slice's, and their split into mix and model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.model_comparison import EffectSplit, ModelComparison
from fourfold.analysis.report.report_counts import Row, Slice
from fourfold.analysis.report.report_data import ReportData
from fourfold.formulas.catalogue.registry import UNBOUNDED
from fourfold.formulas.metric import Metric
from fourfold.ir.to_polars import col
from fourfold.render.report.change_wording import Change, ChangeSummary, write_finding, write_headline
from fourfold.render.report.chart_data import (
    Chart,
    ChartView,
    choose_domain,
    choose_effect_domain,
    estimate_label_width,
    list_extents,
    make_change_point,
    make_effect_points,
)
from fourfold.render.report.display_limits import DisplayLimits
from fourfold.render.report.emphasis import choose_lead_metric
from fourfold.render.report.formatting import (
    format_slice_name,
    format_text,
)
from fourfold.render.report.page_slices import ALL_ROWS, PageSlices
from fourfold.render.report.scope import describe_periods, describe_pooling, name_whole
from fourfold.render.report.sentences import Finding, Headline

_MAX_CANDIDATES = 6
_MAX_LEADING = 3
_MAX_ARM_LENGTH = 48


@dataclass(frozen=True)
class ComparisonSection:
    baseline: str
    is_of_spans: bool
    has_many_candidates: bool
    # Which periods the two sides pool, as a sentence.
    pooling: str
    # The overall changes of the last few candidates, and how many rows of earlier ones are left out.
    overall: Sequence[Change]
    overall_left_out: int
    change_chart: Chart | None
    effect_chart: Chart | None
    # The sums of the effects, by the metric's name.
    effect_totals: Mapping[str, Row]
    # For the top of the page. There are none where every change is undefined.
    headline: Headline | None
    finding: Finding | None

    @property
    def got_worse(self) -> bool:
        return self.finding is not None and self.finding.tone == "bad"


def build_comparison_sections(
    data: ReportData, page_slices: PageSlices, limits: DisplayLimits
) -> list[ComparisonSection]:
    return [_build_section(data, comparison, page_slices, limits) for comparison in data.comparisons]


def _build_section(
    data: ReportData, comparison: ModelComparison, page_slices: PageSlices, limits: DisplayLimits
) -> ComparisonSection:
    metrics = data.metrics
    overall = comparison.overall.tail(_MAX_CANDIDATES * len(metrics))
    has_many_candidates = comparison.overall.height > len(metrics)
    baseline = format_text(comparison.baseline, _MAX_ARM_LENGTH)

    slice_count = 0
    worse: list[Change] = []
    change_chart = None
    if comparison.by_slice is not None and comparison.by_slice.height:
        if comparison.by_slice["p_value"].count():
            slice_count = comparison.by_slice.select(_identify_slice(comparison).n_unique()).item()
        worse = _list_slice_changes(comparison, _find_worse_slices(comparison, comparison.by_slice, metrics))
        change_chart = _build_change_chart(comparison, comparison.by_slice, metrics, page_slices, limits)

    headline = finding = None
    if leading := _list_leading_changes(comparison, metrics, worse):
        located = [change for chosen in comparison.found for change in worse if change.slice == chosen]
        summary = ChangeSummary(
            baseline=baseline,
            is_of_spans=comparison.spans is not None,
            has_many_candidates=has_many_candidates,
            has_direction=any(metric.best for metric in metrics),
            whole=name_whole(data),
            leading=leading,
            slice_count=slice_count,
            worse=worse,
            to_name=located or worse,
        )
        headline, finding = write_headline(summary), write_finding(summary)
        not_shown = [change.row for change in leading if change.row not in overall.to_dicts()]
        overall = pl.concat([pl.DataFrame(not_shown, overall.schema), overall])

    effects = comparison.effects
    return ComparisonSection(
        baseline=baseline,
        is_of_spans=comparison.spans is not None,
        has_many_candidates=has_many_candidates,
        pooling=_describe_pooling(data, comparison),
        overall=[Change(row, _format_candidate(comparison, row), ALL_ROWS) for row in overall.to_dicts()],
        overall_left_out=comparison.overall.height - overall.height,
        change_chart=change_chart,
        effect_chart=_build_effect_chart(effects, metrics, page_slices, limits) if effects else None,
        effect_totals={row["metric"]: row for row in effects.totals.to_dicts()} if effects else {},
        headline=headline,
        finding=finding,
    )


def _describe_pooling(data: ReportData, comparison: ModelComparison) -> str:
    if comparison.spans is not None:
        before, last = (describe_periods(data, periods) for periods in comparison.spans)
        return f"The baseline pools {before}, and the candidate {last}."
    if comparison.on is not None and comparison.on == data.roles.time:
        return "Each side pools the periods that name it."
    return describe_pooling(data)


def _format_candidate(comparison: ModelComparison, row: Row) -> str:
    is_named_by_row = comparison.on is not None and comparison.spans is None
    return format_text(row[comparison.on or ""] if is_named_by_row else comparison.candidate, _MAX_ARM_LENGTH)


def _list_slice_changes(comparison: ModelComparison, table: pl.DataFrame) -> list[Change]:
    groupings = comparison.groupings
    changes = []
    for row in table.to_dicts():
        grouping = row["slice"] if len(groupings) > 1 else next(iter(groupings))
        changes.append(Change(row, _format_candidate(comparison, row), Slice.from_row(row, groupings[grouping])))
    return changes


def _identify_slice(comparison: ModelComparison) -> pl.Expr:
    """A value that is the same in all the rows of one slice, whatever their metric and candidate."""
    names = list(dict.fromkeys(key for keys in comparison.groupings.values() for key in keys))
    if len(comparison.groupings) > 1:
        names.append("slice")
    # Numbered, since Polars would take a field such as ^a$ for a pattern.
    return pl.struct(col(name).alias(str(index)) for index, name in enumerate(names))


def _measure_worsening(metrics: Sequence[Metric], *, best_case: bool = False) -> pl.Expr:
    """How much worse a row got: by its change, or with `best_case` by the better end of its interval."""
    rise = fall = pl.col("change")
    if best_case:
        rise = pl.coalesce("change_low", "change")
        fall = pl.coalesce("change_high", "change")
    is_lower_better = pl.col("metric").is_in([metric.name for metric in metrics if metric.best == "low"])
    if not any(metric.best for metric in metrics):
        return pl.max_horizontal(rise, -fall)
    return pl.when(is_lower_better).then(rise).otherwise(-fall)


def _list_leading_changes(
    comparison: ModelComparison, metrics: Sequence[Metric], worse: Sequence[Change]
) -> list[Change]:
    """The overall change of the candidate that the headline is about, and then those of others that got worse.

    Of a candidate's changes, prefer one that is clearly for the worse, then the lead metric's, and then the worst.
    """
    is_lead = pl.col("metric") == choose_lead_metric(metrics).name
    preference = [pl.col("verdict") == "worse", is_lead, _measure_worsening(metrics)]
    defined = comparison.overall.filter(pl.col("change").is_not_null())
    by_candidate: dict[str, Change] = {}
    for row in defined.sort(preference, descending=True, nulls_last=True).to_dicts():
        candidate = _format_candidate(comparison, row)
        by_candidate.setdefault(candidate, Change(row, candidate, ALL_ROWS))
    changes = sorted(by_candidate.values(), key=lambda change: bool(worse) and change.candidate != worse[0].candidate)
    others = [change for change in changes[1:] if change.row["verdict"] == "worse"]
    return [*changes[:1], *others][:_MAX_LEADING]


def _find_worse_slices(comparison: ModelComparison, by_slice: pl.DataFrame, metrics: Sequence[Metric]) -> pl.DataFrame:
    """The worst row of each candidate and slice that clearly got worse, the worst first.

    Where no metric can get worse, as with the flag rate alone, they are those that clearly moved.
    """
    verdicts = ["worse"] if any(metric.best for metric in metrics) else ["lower", "higher"]
    worse = by_slice.filter(pl.col("verdict").is_in(verdicts))
    worse = worse.sort(_measure_worsening(metrics, best_case=True), descending=True)
    is_first = _identify_slice(comparison).is_first_distinct()
    return worse.filter(is_first.over(col(comparison.on)) if comparison.on else is_first)


def _build_change_chart(
    comparison: ModelComparison,
    by_slice: pl.DataFrame,
    metrics: Sequence[Metric],
    page_slices: PageSlices,
    limits: DisplayLimits,
) -> Chart:
    # Where not all fit, keep the worst, then the other clear changes, and then those that come nearest to being clear.
    verdict, worsening = pl.col("verdict"), _measure_worsening(metrics, best_case=True)
    priority = [pl.when(verdict == "worse").then(-worsening), verdict == "unclear", pl.col("p_value"), -worsening]
    has_many_candidates = comparison.overall.height > len(metrics)
    views = {}
    for metric in metrics:
        kept = by_slice.filter(metric=metric.name).sort(priority, nulls_last=True).head(limits.changes)
        worst_first = kept.sort(_measure_worsening(metrics), descending=True, nulls_last=True)
        labels = []
        points = []
        for index, change in enumerate(_list_slice_changes(comparison, worst_first)):
            label = format_slice_name(change.row, change.slice.keys)
            if has_many_candidates:
                label += f" ({change.candidate})"
            labels.append(label)
            points.append(make_change_point(change.row, label) | {"row": index, "slice": page_slices.add(change.slice)})
        domain = choose_domain([0, *list_extents(points)], UNBOUNDED)
        views[metric.name] = ChartView.from_points(
            points, domain=domain, reference=0, labels=labels, labelWidth=estimate_label_width(labels)
        )
    count = by_slice.height // len(metrics)
    left_out = ""
    if count > limits.changes:
        left_out = f"{count - limits.changes:,} of {count:,} slices, whose change is less sure"
    return Chart("changes", "The change in each slice", views, left_out)


def _build_effect_chart(
    effects: EffectSplit, metrics: Sequence[Metric], page_slices: PageSlices, limits: DisplayLimits
) -> Chart:
    limit = limits.changes // 2  # A slice has two bars.
    size = pl.col("mix_effect").abs() + pl.col("model_effect").abs()
    views = {}
    count = 0
    for metric in metrics:
        table = effects.by_slice.filter(metric=metric.name)
        if table.height:
            count = table.height
            largest = table.sort(size, descending=True, nulls_last=True).head(limit)
            views[metric.name] = _make_effect_view(largest.to_dicts(), effects.keys, page_slices)
    left_out = f"{count - limit:,} of {count:,} slices, which have less effect" if count > limit else ""
    return Chart("effects", "Each slice's part in it", views, left_out)


def _make_effect_view(rows: Sequence[Row], keys: Sequence[str], page_slices: PageSlices) -> ChartView:
    labels = [format_slice_name(row, keys) for row in rows]
    bars = [
        bar | {"row": index, "slice": page_slices.add(Slice.from_row(row, keys))}
        for index, row in enumerate(rows)
        for bar in make_effect_points(row, labels[index])
    ]
    domain = choose_effect_domain(bars)
    return ChartView.from_points(bars, domain=domain, labels=labels, labelWidth=estimate_label_width(labels))
