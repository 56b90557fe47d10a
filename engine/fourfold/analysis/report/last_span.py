"""A report with `last`: the span that it pools, the wider one that it draws, and the change from the span before."""

from dataclasses import dataclass, replace

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.last_periods import Span, find_last_span
from fourfold.analysis.load_counts import holds_only_counts
from fourfold.analysis.report.model_comparison import ModelComparison, compare_models
from fourfold.analysis.report.report_counts import ReportCounts
from fourfold.binding.periods import NoFinalRowsError
from fourfold.notes import note, suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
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
    """`compare` on the time. Versions come and go between the spans, so its slices pool them."""
    time, before = drawn.roles.time, span.shift_back()
    assert time is not None
    periods = drawn.list_periods()
    earlier, last = ([period for period in periods if period and each.includes(period)] for each in (before, span))
    length = span.unit if span.period_count == 1 else pluralize(span.period_count, span.unit)
    if not earlier:
        note(f"The report shows no change, since the {length} before, {before.describe()}, had no rows.")
        return None

    keys = tuple(key for key in drawn.roles.slice_keys if key != drawn.roles.version)
    settings = drawn.settings
    if "slicing" not in settings.given and len(keys) <= _MAX_CUBED_KEYS and drawn.has_grouping((time, *keys)):
        settings = replace(settings, slicing="cube")
    roles = replace(drawn.roles, compared=time, slice_keys=keys)
    counts = replace(drawn, roles=roles, sliced=replace(drawn.sliced, settings=settings))
    arms = ComparisonSpec(KeySpec.for_column(time), before.to_range(), (span.to_range(),))
    comparison = compare_models(log, counts, arms)
    return replace(comparison, baseline=f"the {length} before", candidate=f"the last {length}", spans=(earlier, last))
