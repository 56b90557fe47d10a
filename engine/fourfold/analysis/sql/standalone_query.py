"""`sql`: one standalone query that returns `evaluate`'s table.

The query has the steps of `evaluate`: it counts a tally, gives its labels their classes, and computes the metrics with
`build_metric_query`. What `evaluate` checks on the tally in Python, the query checks as it runs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fourfold.analysis.evaluate import build_result_columns
from fourfold.analysis.last_periods import apply_last
from fourfold.analysis.load_counts import holds_only_counts, load_counts
from fourfold.analysis.metric_query import build_metric_query, choose_required_stats
from fourfold.analysis.results import finalize_result
from fourfold.analysis.sql.label_checks import PrintedRule, fail_query
from fourfold.analysis.sql.relations import describe_table, files_relation, format_table_name, query_table
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.decision import PredictionColumn
from fourfold.binding.keys import Groupings, expand_slicing
from fourfold.binding.labels import ClassMapping
from fourfold.binding.task import Binary, Multiclass, Task, get_score_classes, refuse_multilabel
from fourfold.counts.metric_checks import bind_metrics
from fourfold.counts.spec import TableKind, allow_missing_label
from fourfold.counts.tally import Counts
from fourfold.engines.exact_ranking import RankingSpec
from fourfold.engines.plan import ScanPlan, name_class_score, plan_scan
from fourfold.engines.source_plan import Aggregation, SourcePlan
from fourfold.errors import QUERY_ERROR_PREFIX, FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.columns import (
    ACTUAL,
    CALIBRATION_BIN,
    CELLS,
    FLAGGED,
    GROUPING,
    LABEL,
    NOT_A_PROBABILITY,
    PREDICTED,
    ROWS,
    SCORE,
    SCORE_OUT_OF_RANGE,
)
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.ranking import count_at_thresholds
from fourfold.front_end import format_command, format_option
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.log import Log
from fourfold.inputs.opening import get_paths
from fourfold.inputs.source import ColumnType, FileSource, TableSource
from fourfold.ir.expressions import Column, Expr, Op, column, when
from fourfold.ir.queries import GroupSets, Order, Query, union
from fourfold.ir.sql.dialects import DIALECTS, DUCKDB, Dialect
from fourfold.ir.sql.expression_writer import quote_name
from fourfold.ir.sql.merge_steps import merge_steps
from fourfold.ir.sql.statements import StatementWriter
from fourfold.ir.to_polars import DTYPES
from fourfold.notes import note
from fourfold.options.checks import one_of
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

_WIDTH = 88
_NEEDS_THRESHOLD = QUERY_ERROR_PREFIX + "scores leave 0..1; give a threshold"
_NOT_PROBABILITIES = QUERY_ERROR_PREFIX + "scores leave 0..1, so they are no probabilities"
_CLASS_WITHOUT_SCORE = QUERY_ERROR_PREFIX + "a label's class has no score column"

# A comment for the step of each title, where its SQL alone would leave a reader wondering.
_REMARKS = {
    "numbers": "NaN would pass every threshold, so it becomes NULL.",
    "tally": "The only pass over the rows. Later steps work on its counts.",
    "formatted": "Classes as text: 1.0 is 1, and a blank or NaN is missing.",
    "slices": "Totals are sums of the tally.",
    "folded": "Classes match whatever their case and outer spaces.",
    "words": "+1 and 1.0 are 1.",
    "shared_words": "Whether a prediction also occurs as a label.",
    "booleans": "A column of true and false keeps that meaning beside classes that are named in other words.",
    "other_classes": "The classes other than the positive one. Only one may occur, unless the negative one is named.",
    "examples": "One value of each kind. There are several if any row differs from it.",
    "label_checks": "Whether the values leave the classes in doubt. Beside 0, a -1 could mean unknown.",
    "binarized": "TRUE is positive and FALSE negative. A value that is neither fails the query.",
    "cells": "n + unlabelled + unscored is every row of the slice.",
    "upper_limits": "Intervals: each cell in turn moves to its Poisson limits, and the changes add in quadrature.",
    "threshold_counts": "For each distinct score, the positives and negatives at or above it.",
    "calibration_bins": "Sums for each calibration bin.",
}


def write_query(log: LogInput, settings: Settings, dialect: str, table: str | None) -> str:
    """Write the query on a log's files, or on `table`. With a table, the log is an optional sample of it."""
    sql_dialect = DIALECTS[one_of(DIALECTS)("dialect", dialect)]
    if isinstance(log, list | tuple) and not log:
        log = None
    if settings.approximate or settings.labels is not None or (log is not None and holds_only_counts(log)):
        raise FourfoldError(
            f"The printed query reads one log and ranks exactly: it takes no store, {format_option('labels')} or "
            f"{format_option('approximate', True)}."
        )
    if settings.unique:
        raise FourfoldError(
            f"The printed query takes no {format_option('unique')}, which checks the log in passes of its own. Keep "
            f"one row for each id in a view, and name that with {format_option('table')}.",
            option="unique",
        )
    if settings.cluster:
        raise FourfoldError(
            f"The printed query takes no {format_option('cluster')}, which reads the log a second time for each "
            f"grouping. Use {format_command('evaluate')} for that.",
            option="cluster",
        )
    if settings.last is not None:
        if log is None or table:
            raise FourfoldError(
                f"{format_option('last')} counts back from the newest period, and the table is not read here. Choose "
                f"its dates with {format_option('where')}.",
                option="last",
            )
        settings = apply_last(log, settings)
        note("The query names those periods, so it will not follow the log as that grows.")
    if isinstance(log, DatabaseTable):
        return _write_statement(log, _name_own_table(log, settings, sql_dialect), sql_dialect, settings)
    if table:
        return _write_statement(log, format_table_name(table, sql_dialect), sql_dialect, settings)
    if sql_dialect is not DUCKDB or log is None or get_paths(log) is None:
        raise FourfoldError(
            f"Name the table with {format_option('table', 'NAME')}. Only DuckDB's dialect can read a log's files "
            "instead.",
            option="table",
        )
    return _write_statement(log, None, sql_dialect, settings)


def _name_own_table(table: DatabaseTable, settings: Settings, dialect: Dialect) -> str:
    if table.location.kind == "sqlite":
        raise FourfoldError(
            f"There is no dialect for SQLite. {format_command('evaluate')} reads its tables.", option="dialect"
        )
    return ".".join(quote_name(part, dialect) for part in table.find_name(settings).short_parts)


def _write_statement(log: LogInput, table_sql: str | None, dialect: Dialect, settings: Settings) -> str:
    metric_spec = parse_metrics(settings)
    stats = choose_required_stats(metric_spec, settings, binned=False)
    if log is None:
        assert table_sql is not None
        if not stats.needs_label and "label" not in settings.given:
            no_label = format_option("label", "none=NULL")
            note(f"The query reads the column 'label' for the cells. If the table has none, pass {no_label}.")
        plan = plan_scan(Log(settings, [describe_table(table_sql, None)]), stats)
        _check_task(plan.spec.task)
        return _Statement(plan, bind_metrics(metric_spec, plan.spec, binned=False), dialect).write()

    # The log is counted first, which refuses what `evaluate` would refuse and shows how it writes its classes.
    with load_counts(log, settings, stats) as counts:
        assert counts.plan is not None
        _check_task(counts.tally.spec.task)
        plan = counts.plan
        if table_sql is not None:
            table = Log(settings, [describe_table(table_sql, plan.log)])
            plan = replace(plan, log=table if stats.needs_label else allow_missing_label(table))
        else:  # The query reads the original files, whose equal rows are not merged.
            sources = [
                replace(each, text_format=replace(each.text_format, has_repeats=False)) for each in plan.log.sources
            ]
            plan = replace(plan, log=plan.log.with_sources(sources, unread=plan.log.unread))
        metric_spec = check_metrics_against_counts(counts, metric_spec)
        return _Statement(plan, metric_spec, dialect, counts.tally, get_paths(log) or ()).write()


def _check_task(task: Task) -> None:
    refuse_multilabel(task, "The printed query")
    if isinstance(task, Multiclass) and task.is_from_binary:
        raise FourfoldError(
            f"The printed query averages over predicted classes, and not over the two sides of a threshold or of "
            f"{format_option('positive')}. Leave out {format_option('average')}, or use {format_command('evaluate')}.",
            option="average",
        )


@dataclass(frozen=True)
class _Statement:
    """The printed query. It gives `build_metric_query` a tally's tables as SQL: see `TallyTables`.

    Attributes:
        sample_tally: The tally of the log or the sample, if there is one.
        paths: The paths that the user gave for the log.
    """

    plan: ScanPlan
    metric_spec: MetricSpec
    dialect: Dialect
    sample_tally: Counts | None = None
    paths: Sequence[str] = ()

    def write(self) -> str:
        spec = self.plan.spec
        # The mapping is empty since `rank_exactly` gives labels their classes in SQL.
        query = build_metric_query(self, spec, self.metric_spec, ClassMapping((), ()), binned=False)
        columns = build_result_columns(self.metric_spec, spec, self.sample_tally, binned=False)

        cells = self._tables["cells"]
        if SCORE_OUT_OF_RANGE in cells.names and not self.metric_spec.reads_flags:
            # The default threshold means nothing to scores outside 0..1, so the cells are then null.
            is_out_of_range = column(SCORE_OUT_OF_RANGE)
            score_range = cells.group([], {SCORE_OUT_OF_RANGE: when(is_out_of_range, 1, 0).max()})
            query = query.join(score_range.with_title("score_range"), [])
            columns |= {name: when(is_out_of_range.eq(0), column(name)) for name in CELLS}

        within_slice = ["class"] if "class" in columns else []
        result = finalize_result(query, spec.keys, self._groupings, self.plan.log.settings, columns, within_slice)
        assert isinstance(result, Order)
        result = self._sort_text_by_bytes(result, within_slice)
        return StatementWriter(self.dialect, _WIDTH, _REMARKS).statement(merge_steps(result))

    # TallyTables

    @property
    def ids(self) -> tuple[str, ...]:
        keys = self.plan.spec.key_names
        return (GROUPING, *keys) if len(self._groupings) > 1 else tuple(keys)

    def by_slice(self, kind: TableKind) -> Query:
        return self._tables[kind]

    def binarize(self, kind: TableKind) -> Query:
        return self._binarized_cells if kind == "cells" else self._add_actual(self._tables[kind])

    def rank_exactly(self, ranking: RankingSpec) -> Query:
        if isinstance(self.plan.spec.task, Binary):
            source_plans = [self.plan.plan_ranking(source, ranking.score) for source in self.plan.log.sources]
            binarized = self._add_actual(self._count_by_scores(source_plans, [SCORE]))
        else:
            score = column(name_class_score(self.plan.spec.scores.index(ranking.score)))
            actual = ranking.class_mapping.binarize(column(LABEL))
            kept = [*self.ids, *self.plan.amounts]
            binarized = self._by_class_scores.select(kept, {SCORE: score, ACTUAL: actual})
        return ranking.reducer(count_at_thresholds(binarized, self.ids), self.ids)

    # Counting

    @cached_property
    def _groupings(self) -> Groupings:
        return expand_slicing(self.plan.spec.key_names, self.plan.spec.slicing)

    @cached_property
    def _source_plans(self) -> list[SourcePlan]:
        return [self.plan.plan_counting(source, searches_edges=False) for source in self.plan.log.sources]

    @cached_property
    def _tables(self) -> dict[TableKind, Query]:
        return {kind: self._count(self._source_plans, aggregation) for kind, aggregation in self.plan.tables.items()}

    @cached_property
    def _by_class_scores(self) -> Query:
        """One table from which every class is ranked."""
        source_plans = [self.plan.plan_class_ranking(source) for source in self.plan.log.sources]
        return self._count_by_scores(source_plans, list(map(name_class_score, range(len(self.plan.spec.scores)))))

    def _count_by_scores(self, source_plans: Sequence[SourcePlan], names: Sequence[str]) -> Query:
        if len(source_plans) > 1:
            # The sources may differ in a score's type.
            source_plans = [
                plan.with_columns({name: plan.columns[name].cast("float64") for name in names}) for plan in source_plans
            ]
        return self._count(source_plans, Aggregation((LABEL, *names), self.plan.amounts))

    def _get_type(self, name: str) -> ColumnType:
        """The type of one of the tally's dimensions, if the sources agree on it."""
        types = {plan.types[name] for plan in self._source_plans}
        return types.pop() if len(types) == 1 else "unknown"

    def _count(self, source_plans: Sequence[SourcePlan], aggregation: Aggregation) -> Query:
        """One table of the tally, with rows for each grouping."""
        tallies = [self._count_source(plan, aggregation, casts_keys=len(source_plans) > 1) for plan in source_plans]
        query = union(tallies)
        if query.title != "tally":
            query = query.with_title("formatted")
        if len(self._groupings) > 1:
            sets = {name: (*keys, *aggregation.dimensions) for name, keys in self._groupings.items()}
            sums = {name: column(name).sum() for name in aggregation.amounts}
            query = GroupSets(query, GROUPING, sets, sums, title="slices")
        return self._check_scores(query)

    def _count_source(self, plan: SourcePlan, aggregation: Aggregation, *, casts_keys: bool) -> Query:
        """Count one source. `casts_keys` gives the keys their declared types, so that a union does not alter them."""
        keys = self.plan.spec.key_names
        plan = plan.select({*keys, *aggregation.columns})
        sums = plan.build_sums(aggregation.amounts)
        tally: Query = self._read_rows(plan).group([*keys, *aggregation.dimensions], sums).with_title("tally")
        if self.plan.spec.count:
            tally = tally.where(column(ROWS) > 0)

        formatted = {}
        if casts_keys:
            formatted = {key: column(key).cast(dtype) for key in keys for dtype in DTYPES if dtype == plan.types[key]}
        for name, expr in self.plan.format_dimensions(plan).items():
            if name in tally.names and not self._stays_boolean(name):
                formatted[name] = expr
        return tally.add(formatted)

    def _read_rows(self, plan: SourcePlan) -> Query:
        source = plan.source
        if isinstance(source, TableSource):
            return query_table(source, plan, self.dialect, self.plan.spec.timezone)
        assert isinstance(source, FileSource), "a dataframe is only ever a sample of a table"
        return plan.build_query(files_relation(source, plan.input_columns, self.paths))

    def _check_scores(self, tally: Query) -> Query:
        """Fail the query for a label whose class has no score, or for a score that must be a probability and is not."""
        checked = {}
        if score_classes := get_score_classes(self.plan.spec.task):
            label = column(LABEL)
            checked[LABEL] = when(~label.is_in(score_classes), fail_query(_CLASS_WITHOUT_SCORE, "text"), label)
        if CALIBRATION_BIN in tally.names:
            calibration_bin = column(CALIBRATION_BIN)
            failure = fail_query(_NOT_PROBABILITIES, "integer")
            checked[CALIBRATION_BIN] = when(calibration_bin.eq(NOT_A_PROBABILITY), failure, calibration_bin)
        return tally.add(checked).with_title("checked") if checked else tally

    # The classes of a binary task

    @cached_property
    def _rule(self) -> PrintedRule:
        spec = self.plan.spec
        assert isinstance(spec.task, Binary)
        names = [LABEL, PREDICTED] if isinstance(spec.decision, PredictionColumn) else [LABEL]
        sample_rule = None if self.sample_tally is None else self.sample_tally.label_rule
        return PrintedRule(spec.task, {name: self._get_type(name) for name in names}, sample_rule)

    def _stays_boolean(self, name: str) -> bool:
        """Whether a dimension is a boolean that is its own class, and so is not turned into text."""
        if name not in (LABEL, PREDICTED) or not isinstance(self.plan.spec.task, Binary):
            return False
        is_from_threshold = name not in self._rule.kinds
        return is_from_threshold or self._rule.is_own_class(name)

    @cached_property
    def _binarized_cells(self) -> Query:
        query = self._rule.binarize(self._tables["cells"])
        if FLAGGED not in query.names:
            flagged = column(PREDICTED)
            if SCORE_OUT_OF_RANGE in query.names and self.metric_spec.reads_flags:
                flagged = when(column(SCORE_OUT_OF_RANGE), fail_query(_NEEDS_THRESHOLD, "boolean"), flagged)
            query = query.add({FLAGGED: flagged})
        return query.with_title("binarized")

    def _add_actual(self, table: Query) -> Query:
        """Give a table other than the cells the class of each label."""
        table = table.select([name for name in table.names if name != PREDICTED])
        if not self._rule.needs_whole_tally:
            return self._rule.binarize(table).with_title("binarized")
        # Only the cells have the predictions, on which a label's class may depend.
        labels = self._binarized_cells.group([LABEL, ACTUAL], {}).with_title("labels")
        return table.join(labels, [LABEL]).with_title("binarized")

    # Sorting

    def _sort_text_by_bytes(self, result: Order, class_columns: Collection[str]) -> Order:
        """Sort text as Polars does, whatever the database's collation."""
        types: dict[str, ColumnType] = {name: self._get_type(name) for name in self.plan.spec.key_names}
        types |= dict.fromkeys(class_columns, "unknown")
        order: list[tuple[Expr, bool]] = []
        for key, is_descending in result.by:
            kind = types.get(key.name) if isinstance(key, Column) else None
            if kind == "unknown" and self.dialect.supports(Op.IS_COLLATED):
                order.append((when(key.is_collated(), key.cast("text")).collate_binary(), is_descending))
            order.append((key.collate_binary() if kind == "text" else key, is_descending))
        return replace(result, by=tuple(order))
