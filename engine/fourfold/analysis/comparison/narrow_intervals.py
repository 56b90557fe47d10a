"""Where an interval is known to be too narrow at times, so that a result can say so. The docs list the same cases."""

from collections.abc import Iterator, Sequence

import polars as pl

from fourfold.analysis.comparison.estimates import METRIC
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.binding.task import Binary, Multilabel, get_averaged_classes
from fourfold.engines.pair_join import ARM
from fourfold.formulas.binary import count_log_rows, row_squared_weight, row_weight
from fourfold.formulas.columns import ACTUAL, CLASS, LABEL, PREDICTED, ROWS, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.loss_intervals import LOG_LOSS, get_loss_name
from fourfold.formulas.metric import Cells, Metric, MetricSpec, has_interval_with_average
from fourfold.formulas.multiclass import find_class_mean
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import collect, cols, join_nulls_equal
from fourfold.notes import note, warn
from fourfold.phrases import format_values, pluralize

# Why a row's interval may be too narrow, or null.
NARROW_REASON = "ff_narrow_reason"
TOO_NARROW = "may be too narrow"

# With fewer effective rows of either label, these intervals lose coverage.
_MIN_ROWS_FOR_DELONG = 30
_MIN_ROWS_FOR_PRECISION = 10
# A mean of precisions loses it with fewer rows a class, where one label's rows are so many times as heavy as another's.
_MIN_ROWS_PER_SAMPLED_CLASS = 30
_SAMPLING_RATIO = 5
# Weights are very uneven where they leave a label under half of its rows' worth. That matters up to this many.
_MIN_UNEVEN_ROWS = 100

# Of a table with a row for each slice and label.
_EFFECTIVE_ROWS = pl.col(WEIGHT) ** 2 / pl.col(SQUARED_WEIGHT)
_TYPICAL_WEIGHT = pl.col(SQUARED_WEIGHT) / pl.col(WEIGHT)


def _list_narrow_cases(
    metric: Metric, metric_spec: MetricSpec, *, weighted: bool, is_test: bool
) -> Iterator[tuple[pl.Expr, str]]:
    """Each case that bears on a metric: its condition, as an aggregate over a slice's labels, and its words."""
    if not metric.needs_label or not has_interval_with_average(metric, metric_spec.average):
        return
    # A test widens DeLong's interval for small classes.
    if metric.has_precision_interval or (metric.has_delong_interval and not is_test):
        fewest = _MIN_ROWS_FOR_PRECISION if metric.has_precision_interval else _MIN_ROWS_FOR_DELONG
        rows = "rows' worth of weight" if weighted else "rows"
        yield (_EFFECTIVE_ROWS.min() < fewest - 0.5) & (pl.len() > 1), f"a label has under {fewest} {rows}"
    if weighted and _is_mean_of_precisions(metric, metric_spec):
        is_sampled = _TYPICAL_WEIGHT.max() >= _SAMPLING_RATIO * _TYPICAL_WEIGHT.min()
        is_small = pl.col(ROWS).mean() < _MIN_ROWS_PER_SAMPLED_CLASS
        yield is_sampled & is_small, f"a class is down-sampled, with under {_MIN_ROWS_PER_SAMPLED_CLASS} rows a class"
    if weighted and is_test:
        is_uneven = (pl.col(ROWS) > 2 * _EFFECTIVE_ROWS) & (_EFFECTIVE_ROWS < _MIN_UNEVEN_ROWS)
        yield is_uneven.any(), "a few rows hold much of a label's weight"


def _is_mean_of_precisions(metric: Metric, metric_spec: MetricSpec) -> bool:
    is_mean = metric.family == "count" and find_class_mean(metric, metric_spec) is not None
    return is_mean and metric.formula(Cells.named()).columns() == {"tp", "fp"}


def _find_narrow_intervals(counts: SlicedCounts, metric_spec: MetricSpec, *, is_test: bool) -> pl.DataFrame | None:
    """A row for each slice and metric with a NARROW_REASON, and the slice's ROWS. None if no case could apply."""
    spec = counts.tally.spec
    reasons = {}
    for metric in metric_spec.metrics:
        cases = _list_narrow_cases(metric, metric_spec, weighted=bool(spec.weight), is_test=is_test)
        if texts := [pl.when(condition).then(pl.lit(text)) for condition, text in cases]:
            reasons[f"{NARROW_REASON}_{metric.name}"] = pl.coalesce(texts)
    if not reasons or metric_spec.z is None or spec.cluster:
        return None
    if isinstance(spec.task, Binary):
        cells, label = counts.binarize("cells"), ACTUAL
    elif isinstance(spec.task, Multilabel):
        cells, label = counts.by_slice("tags").where(column(LABEL).eq("true")), CLASS
    else:
        cells, label = counts.by_slice("cells"), LABEL
    sums = {ROWS: count_log_rows(), WEIGHT: row_weight(cells).sum(), SQUARED_WEIGHT: row_squared_weight(cells).sum()}
    labels = collect(cells.where(column(label).is_not_null()).group([*counts.ids, label], sums)).filter(
        pl.col(WEIGHT) > 0
    )
    slices = labels.group_by(*cols(counts.ids), ff_all=pl.lit(0)).agg(pl.col(ROWS).sum(), **reasons)
    by_metric = (
        slices.select(
            *cols(counts.ids),
            ROWS,
            pl.lit(name.removeprefix(f"{NARROW_REASON}_")).alias(METRIC),
            pl.col(name).alias(NARROW_REASON),
        )
        for name in reasons
    )
    return pl.concat(by_metric).drop_nulls(NARROW_REASON)


def add_narrow_reasons(changes: pl.DataFrame, counts: SlicedCounts, metric_spec: MetricSpec) -> pl.DataFrame:
    """Give a table of changes a NARROW_REASON, wherever any arm of the slice has one. `counts` are by ARM."""
    if NARROW_REASON not in changes.columns:
        changes = changes.with_columns(pl.lit(None, pl.String).alias(NARROW_REASON))
    reasons = _find_narrow_intervals(counts, metric_spec, is_test=True)
    if reasons is None:
        return changes
    ids = [*(name for name in counts.ids if name != ARM), METRIC]
    found = reasons.group_by(cols(ids)).agg(ff_found=pl.col(NARROW_REASON).min())
    joined = join_nulls_equal(changes.with_row_index("ff_order"), found, ids).sort("ff_order")
    return joined.with_columns(pl.coalesce(NARROW_REASON, "ff_found")).drop("ff_order", "ff_found")


def warn_of_narrow_intervals(table: pl.DataFrame, noun: str) -> None:
    """Warn of each NARROW_REASON in a table that has METRIC. `noun` is what a row of one metric is called."""
    sizes = table.drop_nulls(NARROW_REASON).group_by(NARROW_REASON, METRIC).len().sort(NARROW_REASON, METRIC)
    for reason, names, size in (
        sizes.group_by(NARROW_REASON, maintain_order=True).agg(METRIC, pl.col("len").max()).rows()
    ):
        warn(f"The interval of {', '.join(names)} {TOO_NARROW} in {pluralize(size, noun)}: {reason}.")


def report_on_intervals(groupings: Sequence[SlicedCounts], metric_spec: MetricSpec, *, is_test: bool = False) -> None:
    """Give the warnings and notes on the intervals of these counts' slices: `evaluate`'s, or those of a test."""
    tables = []
    for counts in groupings:
        reasons = _find_narrow_intervals(counts, metric_spec, is_test=is_test)
        if reasons is not None:
            tables.append(reasons.filter(pl.col(ROWS) >= counts.settings.min_rows).select(METRIC, NARROW_REASON))
    if tables:
        warn_of_narrow_intervals(pl.concat(tables), "slice")
    note_on_classes(groupings[0], metric_spec)


def note_on_classes(counts: SlicedCounts, metric_spec: MetricSpec) -> None:
    """Note what tiny classes, and scores for each class, do to a multiclass task's intervals."""
    if metric_spec.z is None or metric_spec.average is None or counts.tally.spec.cluster:
        return
    if any(get_loss_name(metric) == LOG_LOSS for metric in metric_spec.mean_losses):
        note(
            f"With a score for each class, log_loss's interval {TOO_NARROW} if the true class can score exactly 0 and "
            "has yet to."
        )
    means = {metric.name: find_class_mean(metric, metric_spec) for metric in metric_spec.filter_family("count")}
    names = [name for name, mean in means.items() if mean in ("macro", "balanced")]
    if names and (tiny := _find_tiny_classes(counts, with_predicted="macro" in means.values())):
        where = " in some slice" if counts.ids else ""
        note(
            f"A class counts in full in {', '.join(names)}, even with two labelled rows or fewer, as "
            f"{format_values(tiny, 3)} {'has' if len(tiny) == 1 else 'have'}{where}. That widens the interval, and "
            "where most of many classes are so small there is none."
        )


def _find_tiny_classes(counts: SlicedCounts, *, with_predicted: bool) -> list[str]:
    """The classes that occur in some slice with at most two labelled rows."""
    ids = cols(counts.ids)
    task = counts.tally.spec.task
    if isinstance(task, Multilabel):
        labelled_rows = pl.col(ROWS) * (pl.col(LABEL) == "true")
        rows = collect(counts.by_slice("tags")).select(*ids, pl.col(CLASS).alias(LABEL), labelled_rows)
    else:
        matrix = collect(counts.by_slice("cells")).drop_nulls([LABEL, PREDICTED]).filter(pl.col(ROWS) > 0)
        rows = matrix.select(*ids, LABEL, ROWS)
        if with_predicted:
            rows = pl.concat([rows, matrix.select(*ids, pl.col(PREDICTED).alias(LABEL), pl.col(ROWS) * 0)])
    classes = rows.group_by(*ids, LABEL).agg(pl.col(ROWS).sum())
    if counts.settings.min_rows:
        classes = classes.filter(pl.col(ROWS).sum().over(*ids, pl.lit(0)) >= counts.settings.min_rows)
    if listed := get_averaged_classes(task):
        classes = classes.filter(pl.col(LABEL).is_in(listed))
    return classes.filter(pl.col(ROWS) <= 2)[LABEL].unique().sort().to_list()
