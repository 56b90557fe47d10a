"""What a command says of `cluster`: how much wider the intervals are, which are missing, and why."""

from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.analysis.clusters.sums import list_cell_sets, sum_log
from fourfold.analysis.load_counts import SlicedCounts
from fourfold.engines.pair_join import ARM
from fourfold.engines.unit_rows import query_unit_rows, report_rows_without_unit
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_intervals import has_clustered_interval
from fourfold.formulas.cluster_sums import UNIT
from fourfold.formulas.intervals import NO_INTERVAL
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, column, count_rows
from fourfold.ir.queries import Query
from fourfold.notes import note
from fourfold.options.table import Average
from fourfold.phrases import pluralize


def explain_no_clustered_interval(metric: Metric, average: Average | None) -> str:
    if average is not None and metric.family in ("count", "prediction"):
        return (
            f"Of several classes, only accuracy, coverage and micro averages such as F1's have one. For one class, use "
            f"{format_option('positive')} and {format_option('negative')}."
        )
    return "Only count metrics, flag_rate and coverage have one."


def note_metrics_without_interval(cluster: str, metric_spec: MetricSpec, consequence: str) -> None:
    lacking = [metric for metric in metric_spec.metrics if not has_clustered_interval(metric, metric_spec.average)]
    if lacking:
        note(
            f"With {format_option('cluster', cluster)} there is no interval for "
            f"{', '.join(metric.name for metric in lacking)}, so {consequence}. "
            f"{explain_no_clustered_interval(lacking[0], metric_spec.average)}"
        )


def drop_intervals(cluster: str | None, names: Sequence[str], command: str) -> dict[str, Expr]:
    """Null ends for these columns if rows cluster, in a command that can only take them to be independent."""
    if cluster is None:
        return {}
    note(f"The rows cluster by {cluster}, and {command} has no interval for that, so the ends are null.")
    return {end: value for name in names for end, value in NO_INTERVAL.to_columns(name).items()}


def note_widening(counts: SlicedCounts, widths: Mapping[str, tuple[pl.Series, pl.Series]], *, is_gated: bool) -> None:
    """`widths` has, for each metric, the widths of its intervals for independent rows and for clustered ones.

    An interval that a store cannot give is an error if a limit `is_gated` by it, which could then never fail.
    """
    cluster = counts.tally.spec.cluster
    typical, lacking = [], 0
    for name, (independent, clustered) in widths.items():
        ratios = (clustered / independent).filter(independent > 0).drop_nulls()
        lacking += int((independent.is_not_null() & clustered.is_null()).sum())
        if len(ratios):
            typical.append((name, float(ratios.to_frame().median().item()), len(ratios)))
    if typical:
        (first, ratio, _), *others = typical
        factors = "".join(f", {ratio:.2f} for {name}" for name, ratio, _ in others)
        subject = "the median slice's interval" if any(count > 1 for _, _, count in typical) else "the interval"
        note(f"{format_option('cluster', cluster)} makes {subject} {ratio:.2f} times as wide for {first}{factors}.")
    if lacking and is_gated:
        raise FourfoldError(explain_no_kept_sums(f"the {pluralize(lacking, 'interval')} to judge by"), option="cluster")
    if lacking:
        note(explain_no_kept_sums(pluralize(lacking, "interval")))


def explain_no_kept_sums(what: str) -> str:
    return (
        f"The counts cannot give {what} for clustered rows. A store has those within one period, for the whole job and "
        "the slices of its gates, at its own threshold, where it had all of the period's files at once. For any other, "
        "read the log itself."
    )


def note_rows_without_unit(counts: SlicedCounts, metric_spec: MetricSpec) -> None:
    """A store's rows were reported by the run that summed them."""
    if counts.plan is not None:
        sums = sum_log(counts, next(iter(counts.groupings.values())), list_cell_sets(metric_spec))
        report_rows_without_unit(counts.plan, sums)


def note_units_on_both_sides(counts: SlicedCounts) -> None:
    """Name the units that have rows in the baseline and in a candidate, in counts by ARM."""
    cluster = counts.tally.spec.cluster
    consequence = (
        "The sides are taken to be independent, so where a unit fares alike on both, a change's interval is wider than "
        "it need be."
    )
    if counts.plan is None:
        note(f"The counts do not say whether a {cluster} is on both sides. {consequence}")
        return

    def count_shared(rows: Query) -> Query:
        in_arms = rows.where(column(ARM).is_not_null() & column(UNIT).is_not_null())
        units = in_arms.group([UNIT], {"ff_first": column(ARM).min(), "ff_last": column(ARM).max()})
        return units.where(column("ff_first").eq(0) & (column("ff_last") > 0)).group([], {"ff_shared": count_rows()})

    tally = counts.tally
    if shared := query_unit_rows(counts.plan, tally.binary_label_rule, [ARM], tally.rows, count_shared).sum().item():
        verb = "has" if shared == 1 else "have"
        note(f"{pluralize(shared, 'value')} of {cluster} {verb} rows on both sides. {consequence}")
