"""The table that a job with `unique` keeps of each file: a row for each of its rows, with the id and all that counts.

A repeat can be taken out of a sum only if its part in that sum is known, also once its file has expired. So a period's
tallies are sums of these rows, with one for each id.
"""

from collections.abc import Mapping

import polars as pl

from fourfold.binding.resolver import ColumnResolver
from fourfold.counts.tally import concat_tables
from fourfold.engines.label_rows import bind_id
from fourfold.engines.plan import ScanPlan
from fourfold.engines.polars_engine import PolarsEngine
from fourfold.engines.scan import to_tally_table
from fourfold.engines.unique.repeats import explain_failed_search
from fourfold.engines.unique.row_ids import bind_text_id, missing_ids_error
from fourfold.formulas.columns import ROWS
from fourfold.ingest.carry_over import CarryOver
from fourfold.inputs.source import Source
from fourfold.ir.expressions import Expr
from fourfold.store.layout import CONTRIBUTION

ROW_ID = "ff_row_id"
# With label files, the id that they join on. It is null where it is the same as ROW_ID.
LABEL_ID = "ff_label_id"
# Whether the row was counted before the job had one of its keys, so that a null key may stand for any value.
LACKS_KEYS = "ff_lacks_keys"
_NUMBER = "ff_row_number"


def read_id_rows(plan: ScanPlan, unique: str) -> pl.DataFrame:
    """The rows that pass the filter, with the keys and the columns of every table that the plan counts."""
    with explain_failed_search():
        rows = concat_tables([_read_source(plan, source, unique) for source in plan.log.sources])
    if LABEL_ID in rows.columns:
        label_id = pl.col(LABEL_ID).fill_null("")
        rows = rows.with_columns(pl.when(label_id != pl.col(ROW_ID)).then(label_id).alias(LABEL_ID))
    return rows.with_columns(pl.lit(False).alias(LACKS_KEYS))


def _read_source(plan: ScanPlan, source: Source, unique: str) -> pl.DataFrame:
    names = {*plan.spec.key_names, *(name for table in plan.tables.values() for name in table.columns)}
    ids = _bind_ids(plan, source, unique)
    source_plan = plan.plan_counting(source).select(names).with_columns(ids)
    engine = PolarsEngine(plan.log)
    rows = engine.run(engine.read_rows(source_plan)).cast(dict.fromkeys(ids, pl.String))
    if missing := rows[ROW_ID].null_count():
        raise missing_ids_error(unique, missing, source.origin)
    if ROWS not in rows.columns:
        rows = rows.with_columns(pl.lit(1, pl.Int64).alias(ROWS))
    return to_tally_table(rows, plan, source_plan)


def _bind_ids(plan: ScanPlan, source: Source, unique: str) -> Mapping[str, Expr]:
    ids = {ROW_ID: bind_text_id(plan.log, source, unique)}
    if plan.log.joined_label is not None:
        ids[LABEL_ID] = bind_id(ColumnResolver(plan.log, source))
    return ids


def carry_id_rows(rows: pl.DataFrame, carry_over: CarryOver) -> pl.DataFrame:
    """Stored rows as a changed job would have counted them. Each has a number meanwhile, so that none are added up."""
    numbered = rows.with_columns(pl.int_range(pl.len()).alias(_NUMBER))
    carried = rows.select(name for name in (CONTRIBUTION, ROW_ID, LABEL_ID, LACKS_KEYS) if name in rows.columns)
    for kind in carry_over.table_kinds:
        table = carry_over.convert(kind, lambda _: numbered, _NUMBER).sort(_NUMBER)
        carried = carried.hstack([values for values in table if values.name not in carried.columns])
    return carried.drop(_NUMBER).with_columns(pl.col(LACKS_KEYS) | ("null" in carry_over.key_types.values()))
