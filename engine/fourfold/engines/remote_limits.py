"""Refusing too many slices or classes where the counts are still in a database or on a cluster."""

from collections.abc import Sequence

from fourfold.binding.labels import MAX_CLASSES
from fourfold.engines.base import TABLE_INDEX, Engine
from fourfold.engines.cardinality import check_limits, too_many_slices_error
from fourfold.engines.source_plan import Aggregation
from fourfold.formulas.columns import LABEL, PREDICTED, PREFIX
from fourfold.ir.expressions import column, count_rows
from fourfold.ir.queries import Query

# A tally of up to this many rows is fetched at once. A larger one is first checked where it is.
MAX_UNCHECKED_ROWS = 1 << 19


def check_remote_limits(engine: Engine, counts: Query, tables: Sequence[Aggregation]) -> None:
    """`counts` has the rows of `Engine.build_count_query` for these tables."""
    _check_slices(engine, counts, tables)
    for name in (LABEL, PREDICTED):
        if name in counts.names:
            classes = engine.run(_select_distinct(counts, [name]).order(top=MAX_CLASSES + 1))
            check_limits(classes, (), engine.log.settings.max_slices)


def _check_slices(engine: Engine, counts: Query, tables: Sequence[Aggregation]) -> None:
    max_slices = engine.log.settings.max_slices
    # One table is enough for each grouping. Keys are the dimensions whose names are not ours.
    table_by_keys = {
        tuple(name for name in table.dimensions if not name.startswith(PREFIX)): index
        for index, table in enumerate(tables)
    }
    for keys, index in table_by_keys.items():
        if not keys:
            continue
        table = counts.where(column(TABLE_INDEX).eq(str(index))) if len(tables) > 1 else counts
        slices = engine.count_rows(_select_distinct(table, keys))
        if slices <= max_slices:
            continue
        if len(keys) == 1:
            raise too_many_slices_error({keys[0]: slices}, max_slices)
        cardinalities = {key: engine.count_rows(_select_distinct(table, [key])) for key in keys}
        raise too_many_slices_error(cardinalities, max_slices)


def _select_distinct(query: Query, names: Sequence[str]) -> Query:
    return query.group(names, {"ff_group_size": count_rows()}).select(names)
