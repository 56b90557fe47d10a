"""`evaluate`: the cells and metrics of each slice."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from fourfold.analysis.clusters.cluster_notes import (
    explain_no_kept_sums,
    note_metrics_without_interval,
    note_rows_without_unit,
    note_widening,
)
from fourfold.analysis.clusters.margins import compute_clustered_margins, widen_intervals
from fourfold.analysis.clusters.sums import without_clusters
from fourfold.analysis.comparison.narrow_intervals import report_on_intervals
from fourfold.analysis.conditions import Condition, asks_for_label, request_quantities
from fourfold.analysis.load_counts import SlicedCounts, load_counts, uses_binned_scores
from fourfold.analysis.metric_query import build_metric_query, choose_required_stats, count_rows_of, counts_scored_rows
from fourfold.analysis.models import run_for_each_model, stack_results
from fourfold.analysis.requirements import add_verdict_column, list_verdicts
from fourfold.analysis.results import N_SCORED, SLICE_ROWS, cast_class, infer_class_type
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.analysis.unlabelled_rows import settle_default_metrics
from fourfold.analysis.unused_options import note_unused_by_metrics, note_unused_without_verdict
from fourfold.binding.keys import Groupings
from fourfold.binding.task import Binary, Multiclass, Multilabel
from fourfold.counts.metric_checks import check_is_counted, has_scores_out_of_range
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import Counts
from fourfold.formulas.binary import row_weight
from fourfold.formulas.catalogue import CATALOGUE, parse_metrics
from fourfold.formulas.catalogue.count_metrics import support
from fourfold.formulas.cluster_intervals import list_clustered_metrics
from fourfold.formulas.cluster_sums import N_CLUSTERS
from fourfold.formulas.columns import (
    ACTUAL,
    AVERAGE,
    CELLS,
    CLASS,
    FLAGGED,
    LABEL,
    MODEL,
    PREDICTED,
    ROW_COUNTS,
    WEIGHT,
)
from fourfold.formulas.intervals import Interval
from fourfold.formulas.label_free import N_PREDICTED, N_WITH_SCORE
from fourfold.formulas.metric import Metric, MetricSpec, has_interval_with_average
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, null
from fourfold.ir.to_polars import collect
from fourfold.notes import collect_messages, note, suppress_messages
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import pluralize


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. The attributes from `overall` on are its summary, which only the terminal shows.

    Attributes:
        table: The rows that are returned or written.
        all_rows: The same rows, and those that `top` drops, if there are requirements.
        keys: The names of the table's keys.
        groupings: The sets of those keys that its slices are by.
        metric_spec: The table's metrics.
        requirements: The conditions that every row must meet.
        overall: The same columns over the whole log.
        positive_name: What to call the positive class.
        majority_accuracy: The accuracy of always predicting the most common label.
        weight: The column that rows are weighted by.
    """

    table: pl.DataFrame
    all_rows: pl.DataFrame
    keys: tuple[str, ...]
    groupings: Groupings
    metric_spec: MetricSpec
    requirements: Sequence[Condition]
    overall: pl.DataFrame = field(default_factory=pl.DataFrame)
    positive_name: str = "positive"
    majority_accuracy: float | None = None
    weight: str | None = None

    def list_verdicts(self) -> pl.DataFrame:
        """A verdict for each requirement and row, as a gate gives them."""
        return list_verdicts(self.all_rows, self.keys, self.groupings, self.requirements)


def evaluate_slices(
    log: LogInput, settings: Settings, requirements: Sequence[Condition] = (), *, with_summary: bool = False
) -> Evaluation:
    """Evaluate a log, a tally or a store, for Python and for every format of the command line.

    The summary costs a second ranking, so it is computed only `with_summary`. It is printed with the reasons why
    metrics are null. Without it, those reasons are notes.
    """
    if settings.models:
        return _evaluate_models(log, settings, requirements, with_summary=with_summary)
    with collect_messages():  # Each average would repeat the same notes.
        return _evaluate_one_model(log, settings, requirements, with_summary=with_summary)


def _evaluate_one_model(
    log: LogInput, settings: Settings, requirements: Sequence[Condition], *, with_summary: bool
) -> Evaluation:
    top = settings.top
    settings = settings.for_separate_slices()
    needs_label = tested = None
    if requirements:
        quantities = [condition.quantity for condition in requirements]
        needs_label = asks_for_label(settings, quantities)
        # A count such as tp needs a label, as precision does.
        tested = MetricSpec(tuple(quantity.metric or CATALOGUE["precision"] for quantity in quantities))
        settings = request_quantities(settings.for_verdict(needs_label=tested.needs_label), quantities)
        settings = replace(settings, top=None)  # Every row is tested, so that `top` cannot hide one that fails.
    else:
        note_unused_without_verdict(settings)
        settings = replace(settings, given=settings.given - {"include_provisional"})
    with load_counts_for_metrics(log, settings, needs_label=needs_label) as (counts, metric_spec):
        for condition in requirements:
            check_is_counted(condition.quantity.name, counts.tally.spec, f"The requirement {condition}", "require")
        if settings.several_averages:
            rows = _compute_each_average(counts, metric_spec, sized_by=tested)
            metric_spec = replace(metric_spec, average="none")  # No one row of a slice speaks for it.
        else:
            rows = _compute_and_note(counts, metric_spec, sized_by=tested)
        table = add_verdict_column(rows, requirements) if requirements else rows
        if top is not None:
            table = table.head(top)
        evaluation = Evaluation(table, rows, counts.keys, counts.groupings, metric_spec, requirements)
        if with_summary:
            return _add_summary(evaluation, counts)
    for reason in explain_nulls(table, metric_spec):
        note(reason)
    return evaluation


def _compute_and_note(counts: SlicedCounts, metric_spec: MetricSpec, *, sized_by: MetricSpec | None) -> pl.DataFrame:
    rows = compute_metrics(counts, metric_spec, sized_by=sized_by)
    if counts.tally.spec.cluster:
        note_clusters(counts, metric_spec)
    report_on_intervals([counts], metric_spec)
    return rows


def _compute_each_average(
    counts: SlicedCounts, metric_spec: MetricSpec, *, sized_by: MetricSpec | None = None
) -> pl.DataFrame:
    """The rows of every average that the settings list, with its name in the column `average`."""
    task, settings = counts.tally.spec.task, counts.settings
    assert not isinstance(task, Binary)
    unsorted = replace(counts, settings=replace(settings, sort=(), top=None))
    tables: dict[str, pl.DataFrame] = {}
    for average in settings.several_averages:
        own = unsorted.with_task(replace(task, average=average))
        tables[average] = _compute_and_note(own, check_metrics_against_counts(own, metric_spec), sized_by=sized_by)
    keys = [key for key in counts.tally.spec.keys if key.name in counts.keys]
    return stack_results(AVERAGE, tables, keys, settings, within=["class"])


def _evaluate_models(
    log: LogInput, settings: Settings, requirements: Sequence[Condition], *, with_summary: bool
) -> Evaluation:
    evaluate_one = partial(evaluate_slices, requirements=requirements, with_summary=with_summary)
    evaluations, keys = run_for_each_model(log, settings, evaluate_one)
    within = [AVERAGE, "class"]
    tables = {model: evaluation.all_rows for model, evaluation in evaluations.items()}
    rows = stack_results(MODEL, tables, keys, replace(settings, top=None), within)
    table = add_verdict_column(rows, requirements) if requirements else rows
    first = next(iter(evaluations.values()))
    evaluation = replace(first, table=table if settings.top is None else table.head(settings.top), all_rows=rows)
    if not with_summary:
        return evaluation
    tables = {model: evaluation.overall for model, evaluation in evaluations.items()}
    # A sort by a key, which the overall rows lack, leaves them in the order given.
    sort = [text for text in settings.sort if not any(name in text for name in ("slice", *first.keys))]
    overall_settings = replace(settings, slicing="cross", sort=tuple(sort), top=None)
    return replace(evaluation, overall=stack_results(MODEL, tables, (), overall_settings, within))


def _add_summary(evaluation: Evaluation, counts: SlicedCounts) -> Evaluation:
    tally = counts.tally
    if tally.repeats_rows:  # Its slices do not add up.
        overall = evaluation.all_rows.clear()
    elif counts.keys or counts.settings.min_rows:
        compute = _compute_each_average if counts.settings.several_averages else compute_metrics
        with suppress_messages():
            overall = compute(counts.to_overall(), evaluation.metric_spec)
    else:
        overall = evaluation.all_rows
    return replace(
        evaluation,
        overall=overall,
        positive_name=tally.label_rule.name if isinstance(tally.spec.task, Binary) else "positive",
        majority_accuracy=compute_majority_accuracy(counts),
        weight=tally.spec.weight,
    )


@contextmanager
def load_counts_for_metrics(
    log: LogInput, settings: Settings, *, needs_label: bool | None = None
) -> Iterator[tuple[SlicedCounts, MetricSpec]]:
    """Load the counts that the settings' metrics need, and check the metrics against them.

    `needs_label` says whether the log must have labels, where the metrics alone do not decide that.
    """
    metric_spec = parse_metrics(settings)
    stats = choose_required_stats(metric_spec, settings, binned=uses_binned_scores(log, settings))
    if needs_label is not None:
        stats = replace(stats, needs_label=needs_label)
    with load_counts(log, settings, stats) as counts:
        if not stats.needs_label:
            metric_spec = settle_default_metrics(counts.tally, metric_spec)
        note_unused_by_metrics(settings, metric_spec)
        yield counts, check_metrics_against_counts(counts, metric_spec)


def compute_metrics(
    counts: SlicedCounts, metric_spec: MetricSpec, *, sized_by: MetricSpec | None = None
) -> pl.DataFrame:
    """Compute `evaluate`'s table from counts that the metrics have been checked against.

    `min_rows` applies to the rows that every metric counts, or only every one in `sized_by`.
    """
    tally = counts.tally
    rule = tally.binary_label_rule
    query = build_metric_query(counts, tally.spec, metric_spec, rule.labels if rule else None, binned=counts.is_binned)
    if tally.spec.cluster:
        query = widen_intervals(query, counts, metric_spec)
    if sized_by is not None:
        query = query.add({SLICE_ROWS: count_rows_of(sized_by)})
    columns = build_result_columns(metric_spec, tally.spec, tally, binned=counts.is_binned)
    return counts.collect_result(query, columns, within=["class"] if "class" in columns else [])


def note_clusters(counts: SlicedCounts, metric_spec: MetricSpec, *, is_gated: bool = False) -> None:
    """Say what `cluster` does to the intervals of these slices."""
    cluster = counts.tally.spec.cluster
    assert cluster is not None
    note_rows_without_unit(counts, metric_spec)
    counts = replace(counts, settings=replace(counts.settings, sort=(), top=None))
    if metric_spec.z is None:
        note(f"{format_option('cluster', cluster)} changes only intervals, which need {format_option('ci')}.")
        if compute_clustered_margins(counts, metric_spec)[N_CLUSTERS].has_nulls():
            note(explain_no_kept_sums(f"every slice's {N_CLUSTERS}"))
        return
    note_metrics_without_interval(cluster, metric_spec, "its ends are null")
    own_spec = metric_spec.with_metrics(list_clustered_metrics(metric_spec))
    if not own_spec.metrics:
        return
    independent = compute_metrics(without_clusters(counts), own_spec)
    clustered = compute_metrics(counts, own_spec)
    widths = {}
    for metric in own_spec.metrics:
        low, high = Interval.column_names(metric.name)
        widths[metric.name] = (independent[high] - independent[low], clustered[high] - clustered[low])
    note_widening(counts, widths, is_gated=is_gated)


def build_result_columns(
    metric_spec: MetricSpec, spec: CountSpec, tally: Counts | None, *, binned: bool
) -> dict[str, Expr]:
    """The columns of `evaluate`'s table that follow the keys. `tally` is None for SQL that is printed without a log."""
    names = [*ROW_COUNTS, *CELLS]
    if spec.cluster:
        names.insert(1, N_CLUSTERS)
    if counts_scored_rows(metric_spec):
        names.append(N_SCORED)
    if metric_spec.filter_family("prediction"):
        names.append(N_PREDICTED)
    if metric_spec.filter_family("score"):
        names.append(N_WITH_SCORE)
    for metric in metric_spec.metrics:
        names += metric_spec.columns(metric)
        if binned and metric.has_bounds:
            names += [f"{metric.name}_min", f"{metric.name}_max"]
    columns = {name: column(name) for name in names}
    if tally is not None and has_scores_out_of_range(tally):
        columns |= dict.fromkeys(CELLS, null("float64" if tally.spec.weight else "integer"))
    if not spec.weight:
        columns |= {m.name: columns[m.name].cast("integer") for m in metric_spec.metrics if m.formula is support}
    if metric_spec.average == "none":
        classes = [] if tally is None else tally.list_result_classes()
        return {"class": cast_class(column(CLASS), infer_class_type(classes)), **columns}
    return columns


def compute_majority_accuracy(counts: SlicedCounts) -> float | None:
    """The accuracy of always predicting the most common label, over the whole log."""
    if isinstance(counts.tally.spec.task, Multilabel):
        return None
    overall = counts.to_overall()
    if isinstance(counts.tally.spec.task, Multiclass):
        cells = overall.by_slice("cells")
        label, prediction = LABEL, PREDICTED
    else:
        cells = overall.binarize("cells")
        label, prediction = ACTUAL, FLAGGED
    counted = cells.where(column(label).is_not_null() & column(prediction).is_not_null())
    by_label = counted.group([label], {WEIGHT: row_weight(cells).sum()})
    weight = column(WEIGHT)
    accuracy: float | None = collect(by_label.group([], {"accuracy": weight.max() / weight.sum()})).item()
    return accuracy


def explain_nulls(table: pl.DataFrame, metric_spec: MetricSpec) -> list[str]:
    """A sentence for each metric, and each interval, that is null in some row of a result."""
    reasons = []
    for metric in metric_spec.metrics:
        if metric.name not in table.columns:
            continue
        values = table[metric.name]
        if values.has_nulls():
            where = f" in {pluralize(values.null_count(), 'row')} of {table.height:,}" if table.height > 1 else ""
            reasons.append(f"{metric.name} is undefined{where}: {metric.undefined}.")
        # With clusters, `note_clusters` has given the reasons for null intervals.
        if metric_spec.z is None or N_CLUSTERS in table.columns:
            continue
        lacks_interval = (table[f"{metric.name}_low"].is_null() & values.is_not_null()).any()
        if lacks_interval and (reason := _explain_null_interval(metric, metric_spec)):
            reasons.append(reason)
    return reasons


def _explain_null_interval(metric: Metric, metric_spec: MetricSpec) -> str | None:
    """Why a metric that has a value has no interval."""
    if not has_interval_with_average(metric, metric_spec.average):
        return f"{metric.name} has no sound interval in closed form, so its ends are null."
    if metric.is_one_vs_one and metric_spec.average is not None:
        return f"{metric.name} is a mean over pairs of classes, which has no interval."
    if metric.has_delong_interval:
        return f"{metric.name} has no interval where a class has one row, or the ranking has no spread."
    if metric_spec.is_averaged:
        return f"{metric.name} has no sound interval where most of many classes have only a row or two."
    return None
