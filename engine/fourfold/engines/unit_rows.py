"""Reading a log's rows with the id of their unit, for `cluster`. This is a second scan, after the tally's."""

import math
from collections.abc import Callable, Sequence

import polars as pl

from fourfold.binding.labels import LabelRule, class_text
from fourfold.binding.resolver import TypedExpr
from fourfold.engines.base import Engine
from fourfold.engines.exact_ranking import read_scored_rows
from fourfold.engines.normalize import name_key_bins, normalize_key_types
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import create_engine
from fourfold.engines.scan_error import SCAN_ERRORS
from fourfold.engines.source_plan import SourcePlan
from fourfold.engines.unique.row_ids import bind_ids
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import PARTS, ROWS_WITHOUT_UNIT, UNIT, UNIT_ROWS
from fourfold.formulas.columns import ACTUAL, FLAGGED, HAS_PREDICTION, LABEL, PREDICTED, ROWS
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Column, Expr, column, literal, when
from fourfold.ir.queries import Filter, Group, Query, Select
from fourfold.ir.to_polars import cols
from fourfold.notes import note, warn
from fourfold.phrases import pluralize, summarize_error
from fourfold.progress import report_progress

# Of a row of `sum_clusters`. Guests may well be most of a shop's customers, but hardly nine in ten.
HAS_FEW_IDS = pl.col(ROWS_WITHOUT_UNIT) > 0.9 * pl.col(UNIT_ROWS)
# Rough peaks of memory, where every row is a unit of its own.
_BYTES_PER_INTEGER_ID = 100
_BYTES_PER_TEXT_ID = 320
_BYTES_PER_SUM = 16
# With less memory than this, more passes would only be slower.
MIN_PASS_BYTES = 256 << 20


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
        columns = bind_cell_columns(source_plan.get_dimension(LABEL), source_plan.get_dimension(PREDICTED), rule)
        if with_label:
            columns[LABEL] = source_plan.format_class(LABEL)
        source_plans.append(source_plan.with_columns(columns).select({*keys, UNIT, *columns, *plan.amounts}))
    if len(source_plans) == 1 and ROWS not in source_plans[0].columns:
        return engine.read_rows_to_group(source_plans[0])
    return read_scored_rows(engine, source_plans, keys)


def run_in_passes(engine: Engine, rows: Query, build_query: Callable[[Query], Query], num_rows: int) -> pl.DataFrame:
    """Run a query that groups rows by UNIT, on as many parts of the units as it takes to stay within memory.

    Each pass reads the log again, which is faster than spilling to disk. The passes' results are stacked.
    """
    report_progress("Summing clusters")
    unit_bytes = _estimate_id_bytes(engine.log) + _BYTES_PER_SUM * _count_sums_by_unit(build_query(rows))
    passes = math.ceil(num_rows * unit_bytes / max(engine.log.settings.memory_limit, MIN_PASS_BYTES))
    parts = [rows]
    if passes > 1 and not engine.is_distributed:
        parts = [rows.where(column(UNIT).hash_bucket(passes).eq(index)) for index in range(passes)]
    try:
        results = [engine.run(build_query(part)) for part in parts]
    except SCAN_ERRORS as error:
        raise FourfoldError(
            f"The rows could not be summed by {format_option('cluster')}: {summarize_error(error)}. Try more "
            f"{format_option('memory')}.",
            option="cluster",
        ) from error
    return pl.concat(normalize_key_types(result, result.columns) for result in results)


def _estimate_id_bytes(log: Log) -> int:
    """Only integers are read as they stand."""
    assert log.settings.cluster is not None
    is_integer = isinstance(bind_ids(log, log.settings.cluster, "cluster")[0], Column)
    return _BYTES_PER_INTEGER_ID if is_integer else _BYTES_PER_TEXT_ID


def _count_sums_by_unit(query: Query) -> int:
    while not (isinstance(query, Group) and UNIT in query.keys):
        assert isinstance(query, Select | Filter | Group)
        query = query.source
    return len(query.sums)


def query_unit_rows(
    plan: ScanPlan, rule: LabelRule | None, keys: Sequence[str], num_rows: int, build_query: Callable[[Query], Query]
) -> pl.DataFrame:
    """`run_in_passes` on `read_unit_rows`. The keys in its result are as a tally has them."""
    with create_engine(plan.log) as engine:
        result = run_in_passes(engine, read_unit_rows(engine, plan, rule, keys), build_query, num_rows)
    return name_key_bins(result, plan.spec.keys)


def add_up_passes(sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The sums by unit of each slice. The passes share no unit, so theirs make one whole."""
    amounts = pl.col(name for name in sums.columns if name not in (*keys, PARTS)).sum()
    totals = sums.group_by(cols(keys)).agg(amounts) if keys else sums.select(amounts)
    return totals.with_columns(pl.lit(1, pl.Int64).alias(PARTS))


def report_rows_without_unit(plan: ScanPlan, sums: pl.DataFrame) -> None:
    """Say how many rows of `sum_clusters` have no id. If nearly all have none, the column is likely to be broken."""
    if without_unit := int(sums[ROWS_WITHOUT_UNIT].sum()):
        report = warn if sums.select(ROWS_WITHOUT_UNIT, UNIT_ROWS).sum().select(HAS_FEW_IDS).item() else note
        report(
            f"{format_option('cluster', plan.spec.cluster)} is null on {pluralize(without_unit, 'row')}, and each of "
            "those is taken for a unit of its own."
        )
