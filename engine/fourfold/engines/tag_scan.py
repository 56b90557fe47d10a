"""Counting one source of a multilabel log: its rows by their numbers of tags, and each tag's cells and scores."""

from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.binding.tags import TagList
from fourfold.counts.tally import TableId
from fourfold.engines.base import Engine
from fourfold.engines.cardinality import CardinalityGuard
from fourfold.engines.kernel_dispatch import suits_list_kernel, try_kernel
from fourfold.engines.plan import ScanPlan
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.engines.source_scan import SourceCount, count_source, count_source_together
from fourfold.formulas.columns import CLASS, LABEL, PREDICTED, SCORE
from fourfold.inputs.source import Source
from fourfold.ir.expressions import column, literal
from fourfold.ir.queries import union

# A table as an engine gave it, and the plan that says what types its columns have.
CountedTable = tuple[pl.DataFrame, SourcePlan]

# The cells that a tag can be counted in, as its label and its prediction. True negatives are all the other rows.
_TAG_CELLS = {"ff_tp_tags": (True, True), "ff_fp_tags": (False, True), "ff_fn_tags": (True, False)}


def count_tagged_source(
    plan: ScanPlan, engine: Engine, source: Source, aggregations: Mapping[TableId, Aggregation]
) -> dict[TableId, list[CountedTable]]:
    """Each table, in one part or in a part for each tag."""
    groupings = list(dict.fromkeys(keys for _, keys in aggregations))
    rows = plan.plan_counting(source)
    cells, tags, scores = (
        {table_id: table for table_id, table in aggregations.items() if table_id[0] == kind}
        for kind in ("cells", "tags", "tag_scores")
    )
    if plan.plan_tags(source).has_only_lists:
        counted = _count_cells_and_lists(plan, engine, rows, cells, tags, groupings)
        by_tag = scores
    else:
        frames = count_source(engine, SourceCount(rows, list(cells.values())), groupings)
        counted = {table_id: [(frame, rows)] for table_id, frame in zip(cells, frames, strict=True)}
        by_tag = tags | scores
    if by_tag:
        counted |= _count_each_tag(plan, engine, rows, by_tag, groupings)
    return counted


def _count_cells_and_lists(
    plan: ScanPlan,
    engine: Engine,
    rows: SourcePlan,
    cells: Mapping[TableId, Aggregation],
    tags: Mapping[TableId, Aggregation],
    groupings: list[tuple[str, ...]],
) -> dict[TableId, list[CountedTable]]:
    """Count the tables of rows and of tags, where the labels and the predictions are both lists."""
    frames = _count_lists_in_kernel(plan, engine, rows, [*cells.values(), *tags.values()], groupings)
    if frames is None:
        frames = count_source(engine, SourceCount(rows, list(cells.values())), groupings)
        frames += [_count_lists(plan, engine, rows, table) for table in tags.values()]
    tag_rows = rows.with_types({LABEL: "boolean", PREDICTED: "boolean"})
    return {
        table_id: [(frame, rows if table_id in cells else tag_rows)]
        for table_id, frame in zip([*cells, *tags], frames, strict=True)
    }


def _count_lists_in_kernel(
    plan: ScanPlan, engine: Engine, rows: SourcePlan, tables: Sequence[Aggregation], groupings: list[tuple[str, ...]]
) -> list[pl.DataFrame] | None:
    if not engine.uses_kernel or not suits_list_kernel(rows.source):
        return None
    from fourfold.engines.kernel.tag_lists import count_tag_lists

    true_tags, predicted_tags = _get_lists(plan, rows.source)
    lists = rows.with_columns({LABEL: true_tags.stored, PREDICTED: predicted_tags.stored})
    guard = CardinalityGuard(groupings, plan.log.settings.max_slices)
    source_plan = SourceCount(lists, tables).without_unused_columns().plan
    return try_kernel(lambda: count_tag_lists(source_plan, tables, true_tags.counted, guard))


def _get_lists(plan: ScanPlan, source: Source) -> tuple[TagList, TagList]:
    row_tags = plan.plan_tags(source).row_tags
    assert isinstance(row_tags.label, TagList) and isinstance(row_tags.predicted, TagList)
    return row_tags.label, row_tags.predicted


def _count_lists(plan: ScanPlan, engine: Engine, rows: SourcePlan, table: Aggregation) -> pl.DataFrame:
    """Split each row's tags into its true positives, false positives and false negatives, and count those."""
    label, predicted = (tags.tags for tags in _get_lists(plan, rows.source))
    lists = (label.list_intersect(predicted), predicted.list_except(label), label.list_except(predicted))
    keys = [name for name in table.dimensions if name not in (CLASS, LABEL, PREDICTED)]
    amounts = [name for name in table.amounts if name in rows.columns]
    is_counted = plan.plan_tags(rows.source).row_tags.is_counted
    split = rows.select([*keys, *amounts]).with_columns(dict(zip(_TAG_CELLS, lists, strict=True))).filter(is_counted)
    query = engine.read_rows(split)
    parts = []
    for name, (actual, flagged) in _TAG_CELLS.items():
        tags = query.select([*keys, *amounts], {CLASS: column(name)}).explode(CLASS)
        sums = tags.group([*keys, CLASS], rows.build_sums(table.amounts))
        parts.append(sums.add({LABEL: literal(actual), PREDICTED: literal(flagged)}).select(table.columns))
    return engine.run(union(parts))


def _count_each_tag(
    plan: ScanPlan,
    engine: Engine,
    rows: SourcePlan,
    aggregations: Mapping[TableId, Aggregation],
    groupings: list[tuple[str, ...]],
) -> dict[TableId, list[CountedTable]]:
    """Count each tag as a binary task, with many in one scan."""
    tag_plan = plan.plan_tags(rows.source)
    tables = [
        table._replace(dimensions=tuple(name for name in table.dimensions if name != CLASS))
        for table in aggregations.values()
    ]
    counts = []
    for tag in tag_plan.task.tags:
        dimensions = {LABEL: tag_plan.bind_actual(tag), PREDICTED: tag_plan.bind_flagged(tag)}
        if any(SCORE in table.dimensions for table in tables):
            dimensions[SCORE] = plan.bind_score_bin(tag_plan.bind_score(tag), searches_edges=engine.searches_edges)
        counts.append(SourceCount(rows.with_dimensions(dimensions), tables))

    counted: dict[TableId, list[CountedTable]] = {table_id: [] for table_id in aggregations}
    results = count_source_together(engine, counts, groupings)
    for tag, count, frames in zip(tag_plan.task.tags, counts, results, strict=True):
        for (table_id, table), frame in zip(aggregations.items(), frames, strict=True):
            rows_of_tag = _keep_counted_rows(frame).with_columns(pl.lit(tag).alias(CLASS))
            counted[table_id].append((rows_of_tag[list(table.columns)], count.plan))
    return counted


def _keep_counted_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """The cells account for the rows that are unlabelled or unscored, and give the true negatives."""
    if SCORE in frame.columns:
        return frame.drop_nulls([LABEL, SCORE])
    return frame.drop_nulls([LABEL, PREDICTED]).filter(pl.col(LABEL) | pl.col(PREDICTED))
