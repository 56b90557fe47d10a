"""The command `estimate`: its options, and its two tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from fourfold.analysis.estimate import caveats
from fourfold.analysis.estimate.backtest_folds import (
    COVERED,
    ERROR,
    EXTRA_VARIANCE,
    METRIC,
    PERIODS,
    TESTED_ROWS,
    UNCHANGED_ERROR,
)
from fourfold.analysis.estimate.estimator import ESTIMATED, EXTRAPOLATED, LABELLED
from fourfold.analysis.estimate.expected_metrics import check_can_estimate, name_value
from fourfold.analysis.estimate.prepare import Prepared, prepare_estimator
from fourfold.analysis.estimate.score_inputs import open_score_input
from fourfold.analysis.last_periods import apply_last
from fourfold.analysis.load_counts import holds_only_counts, read_count_spec, stack_groupings
from fourfold.analysis.results import SLICE_ROWS, check_key_names, finalize_result
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.keys import Groupings, expand_slicing
from fourfold.counts.metric_checks import has_scores_out_of_range
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import interval_from_margins
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, null, sqrt
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import warn
from fourfold.options.keys import KeyInput
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.options.table import FileOptions, LateLabelOptions, LogInput, RunningOptions

# The options that say how to read a log's rows. Where one side is a log and the other is counted, they are the log's.
_ROW_OPTIONS = {
    *("label", "prediction", "score", "count", "unique", "threshold_column", "threshold_table"),
    *FileOptions.__annotations__,
    *RunningOptions.__annotations__,
    *LateLabelOptions.__annotations__,
} - {"period"}


class BacktestSummary(NamedTuple):
    """A metric's mean absolute errors over the slices and periods of a backtest. Larger slices count for more."""

    metric: str
    error: float
    unchanged_error: float | None


@dataclass(frozen=True)
class Estimate:
    """The result of `estimate`, with what the terminal says of it.

    Attributes:
        table: The estimates or, with `is_backtest`, their errors on the reference.
        keys: The names of the table's keys.
        metric_spec: Its metrics.
        period_count: How many labelled periods the reference has, or None if it has no key for them.
        errors: The backtest's outcome for each metric, if there was one.
    """

    table: pl.DataFrame
    keys: Sequence[str]
    metric_spec: MetricSpec
    period_count: int | None
    errors: Sequence[BacktestSummary]
    is_backtest: bool


def estimate_slices(
    source: LogInput,
    reference: LogInput,
    settings: Settings,
    calibrate_by: Sequence[KeyInput] | None,
    *,
    is_backtest: bool = False,
) -> Estimate:
    """Estimate a log, a tally or a store. With None as the reference, its own labelled rows are that."""
    metric_spec = parse_metrics(replace(settings, ci=settings.ci or DEFAULT_LEVEL))
    check_can_estimate(metric_spec.metrics, "metrics")
    if (counted := read_count_spec(source)) and counted.cluster:
        warn(
            f"The rows cluster by {counted.cluster}, and an estimate takes them to be independent, so its "
            "intervals may be too narrow."
        )
    if is_backtest and settings.last is not None:
        raise FourfoldError(
            f"{format_option('last')} chooses the rows to estimate, and {format_option('backtest', True)} tests all "
            "the periods of the reference. Pass only one.",
            option="last",
        )
    settings = apply_last(source, settings)
    with ExitStack() as stack:
        own_settings = _choose_settings(source, reference, settings, calibrate_by)
        opened = opened_reference = stack.enter_context(
            open_score_input(source, own_settings, is_reference=reference is None)
        )
        if reference is not None:
            with error_context("In the reference"):
                other_settings = _choose_settings(reference, source, settings, calibrate_by)
                opened_reference = stack.enter_context(open_score_input(reference, other_settings, is_reference=True))
        prepared = prepare_estimator(
            opened, opened_reference, settings, calibrate_by, needs_threshold=metric_spec.reads_flags
        )
        if not is_backtest:
            caveats.warn_of_new_values(prepared, opened, opened_reference, settings.where)

    estimator = prepared.estimator
    keys = [key.name for key in prepared.keys]
    assert metric_spec.z is not None
    errors = estimator.backtest(keys, metric_spec.metrics, metric_spec.z)
    period_count = None if estimator.period_key is None else estimator.periods.size
    if is_backtest:
        if errors is None:
            raise FourfoldError(explain_missing_backtest(period_count), option="backtest")
        keys = [key for key in keys if key in estimator.shared_keys]
        table = _list_errors(prepared, expand_slicing(keys, settings.slicing), metric_spec, settings)
    else:
        check_unlabelled_weights(prepared.source, "the estimate")
        caveats.note_rows_not_counted(prepared)
        caveats.warn_of_uncovered_rows(prepared, keys)
        table = _list_estimates(prepared, expand_slicing(keys, settings.slicing), metric_spec, settings)
    return Estimate(table, keys, metric_spec, period_count, summarize_errors(errors), is_backtest)


def _choose_settings(
    side: LogInput, other: LogInput, settings: Settings, calibrate_by: Sequence[KeyInput] | None
) -> Settings:
    """The settings to open one side with."""
    unused = set()
    if other is not None and holds_only_counts(side) and not holds_only_counts(other):
        unused = _ROW_OPTIONS
    defaults = {name: getattr(DEFAULT_SETTINGS, name) for name in unused}
    # `period` has an effect here even where no label ages, so there must be no note that it has none.
    given = settings.given - unused - {"period"}
    return replace(settings, by=(*settings.by, *(calibrate_by or ())), given=given, **defaults)


def _list_estimates(
    prepared: Prepared, groupings: Groupings, metric_spec: MetricSpec, settings: Settings
) -> pl.DataFrame:
    assert metric_spec.z is not None
    columns: dict[str, Expr] = {"n": column(LABELLED), "estimated": column(ESTIMATED)}
    columns |= {name: column(name) for name in CELLS}
    for metric in metric_spec.metrics:
        value = column(name_value(metric))
        columns[metric.name] = value
        columns |= interval_from_margins(value, metric.name, metric.range).to_columns(metric.name)
    if has_scores_out_of_range(prepared.source):
        columns |= dict.fromkeys(CELLS, null("float64"))
    columns["extrapolated"] = column(EXTRAPOLATED)
    check_key_names(prepared.keys, list(columns))

    estimator = prepared.estimator
    tables = {name: estimator.estimate(keys, metric_spec.metrics, metric_spec.z) for name, keys in groupings.items()}
    query = from_frame(stack_groupings(tables)).add({SLICE_ROWS: column(LABELLED) + column(ESTIMATED)})
    return collect(finalize_result(query, prepared.keys, groupings, settings, columns))


def _list_errors(prepared: Prepared, groupings: Groupings, metric_spec: MetricSpec, settings: Settings) -> pl.DataFrame:
    assert metric_spec.z is not None
    columns: dict[str, Expr] = {
        "metric": column(METRIC),
        "periods": column(PERIODS),
        "n": column(TESTED_ROWS).cast("integer"),
        "error": column(ERROR),
        "unchanged_error": column(UNCHANGED_ERROR),
        "covered": column(COVERED),
        "extra_sd": sqrt(column(EXTRA_VARIANCE)),
    }
    tables = {}
    for name, keys in groupings.items():
        errors = prepared.estimator.backtest(keys, metric_spec.metrics, metric_spec.z)
        assert errors is not None
        tables[name] = errors
    query = from_frame(stack_groupings(tables)).add({SLICE_ROWS: column(TESTED_ROWS)})
    return collect(finalize_result(query, prepared.keys, groupings, settings, columns, within=["metric"]))


def summarize_errors(errors: pl.DataFrame | None) -> list[BacktestSummary]:
    if errors is None:
        return []
    rows = pl.col(TESTED_ROWS)
    means = [
        (pl.col(name) * rows).sum() / rows.filter(pl.col(name).is_not_null()).sum() for name in (ERROR, UNCHANGED_ERROR)
    ]
    summary = errors.group_by(METRIC, maintain_order=True).agg(means).fill_nan(None)
    return [BacktestSummary(*row) for row in summary.rows()]


def explain_missing_backtest(period_count: int | None) -> str:
    example = format_option("period", "ts:day")
    if period_count is None:
        return f"There is no backtest, since the reference has no periods. Name them, as in {example}."
    if period_count < 2:
        return f"There is no backtest, since fewer than two periods have labels. Try shorter ones, as in {example}."
    return "There is no backtest, since the reference's positives, or its negatives, are all in one period."
