"""Reading a log's rows with the id of their unit, for `cluster`. This is a second scan, after the tally's."""

from collections.abc import Callable, Sequence

import polars as pl

from fourfold.binding.labels import LabelRule, class_text
from fourfold.binding.resolver import TypedExpr
from fourfold.engines.base import Engine
from fourfold.engines.exact_ranking import read_scored_rows
from fourfold.engines.normalize import name_key_bins, normalize_key_types
from fourfold.engines.plan import ScanPlan, SourcePlan
from fourfold.engines.registry import create_engine, create_spilling_engine
from fourfold.engines.scan_error import SCAN_ERRORS
from fourfold.engines.unique.row_ids import bind_ids
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import ROWS_WITHOUT_UNIT, UNIT, UNIT_ROWS
from fourfold.formulas.columns import ACTUAL, FLAGGED, HAS_PREDICTION, LABEL, PREDICTED
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Expr, literal, when
from fourfold.ir.queries import Query
from fourfold.notes import note, warn
from fourfold.phrases import pluralize, summarize_error
from fourfold.progress import report_progress

# Of a row of `sum_clusters`. Guests may well be most of a shop's customers, but hardly nine in ten.
HAS_FEW_IDS = pl.col(ROWS_WITHOUT_UNIT) > 0.9 * pl.col(UNIT_ROWS)
# A rough peak of memory in Polars, where every row is a unit of its own.
_POLARS_BYTES_PER_ROW = 150


def add_unit_ids(plan: ScanPlan, source_plans: Sequence[SourcePlan]) -> list[SourcePlan]:
    """Give the plan of each of the log's sources the column UNIT."""
    assert plan.spec.cluster is not None
    ids = bind_ids(plan.log, plan.spec.cluster, "cluster")
    return [source_plan.with_columns({UNIT: unit}) for source_plan, unit in zip(source_plans, ids, strict=True)]


def bind_cell_columns(label: TypedExpr, prediction: TypedExpr, rule: LabelRule | None) -> dict[str, Expr]:
    """The columns that a `CellSet` reads of one model. A multiclass task has no rule, and flags correct rows."""
    if rule is not None:
        flagged = rule.predictions.binarize_value(prediction.expr, prediction.kind)
        actual = rule.labels.binarize_value(label.expr, label.kind)
        return {ACTUAL: actual, FLAGGED: flagged, HAS_PREDICTION: flagged.is_not_null()}
    true_class, predicted = class_text(label.expr, label.kind), class_text(prediction.expr, prediction.kind)
    return {
        ACTUAL: when(true_class.is_not_null(), literal(True)),
        FLAGGED: true_class.eq(predicted),
        HAS_PREDICTION: predicted.is_not_null(),
    }


def read_unit_rows(
    engine: Engine, plan: ScanPlan, rule: LabelRule | None, keys: Sequence[str], *, with_label: bool = False
) -> Query:
    """The log's rows with some keys, UNIT, the amounts and `bind_cell_columns`. `with_label` adds LABEL, as text."""
    source_plans = []
    for source_plan in add_unit_ids(plan, [plan.plan_counting(source) for source in plan.log.sources]):
        label, prediction = (
            TypedExpr(source_plan.columns[name], source_plan.types[name]) for name in (LABEL, PREDICTED)
        )
        columns = bind_cell_columns(label, prediction, rule)
        if with_label:
            columns[LABEL] = class_text(label.expr, label.kind)
        source_plans.append(source_plan.with_columns(columns).select({*keys, UNIT, *columns, *plan.amounts}))
    return read_scored_rows(engine, source_plans, keys)


def create_grouping_engine(log: Log, num_rows: int) -> Engine:
    """The log's own engine if a group for each row would fit in memory, and otherwise one that spills to disk."""
    fits_in_memory = num_rows * _POLARS_BYTES_PER_ROW <= log.settings.memory_limit
    return create_engine(log) if fits_in_memory else create_spilling_engine(log)


def run_by_unit(engine: Engine, query: Query) -> pl.DataFrame:
    report_progress("Summing clusters")
    try:
        return engine.run(query)
    except SCAN_ERRORS as error:
        raise FourfoldError(
            f"The rows could not be summed by {format_option('cluster')}: {summarize_error(error)}. Try more "
            f"{format_option('memory')}.",
            option="cluster",
        ) from error


def query_unit_rows(
    plan: ScanPlan, rule: LabelRule | None, keys: Sequence[str], num_rows: int, build_query: Callable[[Query], Query]
) -> pl.DataFrame:
    """Run a query on `read_unit_rows`. The keys in its result are as a tally has them."""
    with create_grouping_engine(plan.log, num_rows) as engine:
        result = run_by_unit(engine, build_query(read_unit_rows(engine, plan, rule, keys)))
    return name_key_bins(normalize_key_types(result, keys), plan.spec.keys)


def report_rows_without_unit(plan: ScanPlan, sums: pl.DataFrame) -> None:
    """Say how many rows of `sum_clusters` have no id. If nearly all have none, the column is likely to be broken."""
    if without_unit := int(sums[ROWS_WITHOUT_UNIT].sum()):
        report = warn if sums.select(ROWS_WITHOUT_UNIT, UNIT_ROWS).sum().select(HAS_FEW_IDS).item() else note
        report(
            f"{format_option('cluster', plan.spec.cluster)} is null on {pluralize(without_unit, 'row')}, and each of "
            "those is taken for a unit of its own."
        )
