"""A report with `last`: the span that it pools, the wider one that it draws, and the change from the span before."""

from dataclasses import dataclass, replace

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.find.find import find_slices
from fourfold.analysis.last_periods import Span, find_last_span
from fourfold.analysis.load_counts import holds_only_counts
from fourfold.analysis.report.excerpts import get_key, list_incomplete_periods
from fourfold.analysis.report.model_comparison import ModelComparison, compare_models, make_overall_settings
from fourfold.analysis.report.report_counts import ReportCounts, Slice
from fourfold.analysis.report.weakest_slices import choose_search_metrics
from fourfold.binding.keys import Groupings
from fourfold.binding.periods import NoFinalRowsError
from fourfold.errors import FourfoldError
from fourfold.ir.to_polars import col
from fourfold.notes import suppress_messages
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.options.table import LogInput
from fourfold.phrases import pluralize

# With no more keys than this, a change is sought in every combination of them.
_MAX_CUBED_KEYS = 3


@dataclass(frozen=True)
class ReportSpans:
    # The newest periods whose labels are complete, or the newest of all where none's are.
    pooled: Span
    # Those, as many before them, and any provisional ones after.
    drawn: Span
    has_final_periods: bool


def find_report_spans(log: LogInput, settings: Settings, *, needs_label: bool) -> ReportSpans | None:
    try:
        pooled = find_last_span(log, settings.for_verdict(needs_label=needs_label))
        has_final_periods = True
    except NoFinalRowsError:
        pooled = find_last_span(log, settings)
        has_final_periods = False
    if pooled is None:
        return None
    newest = pooled
    if settings.negative_after is not None or holds_only_counts(log):
        with suppress_messages():
            newest = find_last_span(log, settings) or pooled
    return ReportSpans(pooled, replace(newest, first=pooled.shift_back().first), has_final_periods)


def compare_with_span_before(log: LogInput, drawn: ReportCounts, span: Span) -> ModelComparison | None:
    """`compare` on the time, or None if the span before has no rows. Versions come and go, so its slices pool them."""
    time, before = drawn.roles.time, span.shift_back()
    assert time is not None
    drawn = _keep_complete_periods(log, drawn, time)
    periods = drawn.list_periods()
    earlier, last = ([period for period in periods if period and each.includes(period)] for each in (before, span))
    if not earlier:
        return None

    keys = tuple(key for key in drawn.roles.slice_keys if key != drawn.roles.version)
    settings = drawn.settings
    if "slicing" not in settings.given and len(keys) <= _MAX_CUBED_KEYS and drawn.has_grouping((time, *keys)):
        settings = replace(settings, slicing="cube")
    roles = replace(drawn.roles, compared=time, slice_keys=keys)
    counts = replace(drawn, roles=roles, sliced=replace(drawn.sliced, settings=settings))
    arms = ComparisonSpec(get_key(counts, time), before.to_range(), (span.to_range(),))
    comparison = compare_models(log, counts, arms)
    length = span.unit if span.period_count == 1 else pluralize(span.period_count, span.unit)
    gaps = ["" if len(own) == span.period_count else f" ({len(own):,} with rows)" for own in (earlier, last)]
    return replace(
        comparison,
        baseline=f"the {length} before{gaps[0]}",
        candidate=f"the last {length}{gaps[1]}",
        spans=(earlier, last),
        found=_locate_change(counts, arms, comparison.groupings),
    )


def _keep_complete_periods(log: LogInput, counts: ReportCounts, time: str) -> ReportCounts:
    """Provisional periods come after both spans, unless they were asked for. A store's incomplete ones may not."""
    tally = replace(counts.tally, provisional=None)
    incomplete = list_incomplete_periods(log)
    if incomplete and counts.metric_spec.needs_label and not counts.settings.include_provisional:
        is_complete = ~col(time).is_in(list(incomplete))
        tally = replace(tally, tables={name: table.filter(is_complete) for name, table in tally.tables.items()})
    return replace(counts, sliced=replace(counts.sliced, tally=tally))


def _locate_change(counts: ReportCounts, arms: ComparisonSpec, groupings: Groupings) -> list[Slice]:
    """One fault makes many slices worse, and `find` tells which of them it is in."""
    metrics = tuple(metric.text for metric in choose_search_metrics(counts))
    keys = tuple(get_key(counts, key) for key in counts.roles.slice_keys)
    if not metrics or len(groupings) < 2:
        return []
    settings = replace(make_overall_settings(counts, DEFAULT_SETTINGS), by=keys, metrics=metrics)
    try:
        with suppress_messages():
            found = find_slices(counts.tally, arms, _MAX_CUBED_KEYS, settings).table
    except FourfoldError:  # It takes fewer kinds of counts than `compare`, whose own order then stands.
        return []
    rows = [row for row in found.to_dicts() if groupings.get(row["slice"])]
    return list(dict.fromkeys(Slice.from_row(row, groupings[row["slice"]]) for row in rows))
