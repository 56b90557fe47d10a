"""`sql`: one standalone query that returns `evaluate`'s table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

from fourfold.analysis.evaluate import checked_measures, result_columns
from fourfold.analysis.load_counts import holds_only_counts, tallied
from fourfold.analysis.metric_query import check_measures, metric_query, needs_of
from fourfold.analysis.results import finished
from fourfold.analysis.sql.label_checks import PrintedRule, fails
from fourfold.analysis.sql.relations import files_relation, safe_from_jinja, table_like, table_name, table_rows
from fourfold.binding.keys import Groupings, groupings_of
from fourfold.binding.labels import Sides
from fourfold.counts.spec import Part
from fourfold.counts.tally import Tally
from fourfold.engines.exact_ranking import Ranking
from fourfold.engines.plan import Plan, Rows
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.formulas.ranking import steps_of
from fourfold.inputs.log import Log
from fourfold.inputs.opening import paths_of
from fourfold.inputs.source import Stored
from fourfold.ir.expressions import Formula, call, column, when
from fourfold.ir.queries import GroupSets, Order, Query, union
from fourfold.ir.sql.dialects import DIALECTS, DUCKDB, Dialect
from fourfold.ir.sql.merge_steps import merged
from fourfold.ir.sql.statements import StatementWriter
from fourfold.ir.to_polars import DTYPES
from fourfold.options.settings import Settings, checked, one_of
from fourfold.options.table import EvaluateOptions, Source

_WIDTH = 88
_STRAY_SCORE = "fourfold: scores leave 0..1; see --threshold"
_NO_PROBABILITY = "fourfold: scores leave 0..1, so they are no probabilities"
_UNSCORED_CLASS = "fourfold: a label's class has no column in --score"

# What the steps of these titles are for, where their SQL alone would leave a reader wondering.
_REMARKS = {
    "numbers": "NaN would pass every threshold, so it becomes NULL.",
    "tally": "The only pass over the rows. Later steps work on its counts.",
    "spelled": "Classes as text: 1.0 is 1, and a blank or NaN is missing.",
    "slices": "Totals are sums of the tally.",
    "words": "Classes match whatever their case and outer spaces.",
    "others": "Beside the positive class, one other value may occur.",
    "sides": "TRUE is positive and FALSE negative. A value that is neither fails the query.",
    "cells": "n + unlabelled + unscored is every row of the slice.",
    "upper_limits": "Intervals: each cell in turn moves to its Poisson limits, and the moves add in quadrature.",
    "steps": "For each distinct score, the positives and negatives at or above it.",
    "bands": "Sums for each calibration bin.",
}


def sql(
    log: Source = None, *, dialect: str = "duckdb", table: str | None = None, **options: Unpack[EvaluateOptions]
) -> str:
    """One self-contained query that returns `evaluate`'s table, from the log's files or from a database's `table`.

    A log that is given with `table` is a sample of it, whose types and classes make the query shorter.
    The query checks labels and weights as it runs, and fails rather than miscount them.
    """
    settings = checked(options, EvaluateOptions)
    target = DIALECTS[one_of(DIALECTS)("--dialect", dialect)]
    has_log = log is not None and not (isinstance(log, list | tuple) and not log)
    if settings.approximate or settings.labels is not None or (has_log and holds_only_counts(log)):
        raise FourfoldError(
            "The printed query reads one log and ranks exactly: it takes no store, --labels or --approximate."
        )
    if not table and (target is not DUCKDB or not has_log or paths_of(log) is None):
        raise FourfoldError("Name the table with --table NAME. Only DuckDB's dialect can read a log's files instead.")
    name = table_name(table, target) if table else None
    return safe_from_jinja(_printed(log if has_log else None, name, target, settings), name)


def _printed(log: Source, table: str | None, target: Dialect, settings: Settings) -> str:
    measures = measures_of(settings)
    needs = needs_of(measures, settings, binned=False)
    if log is None:
        assert table is not None
        plan = Plan.of(Log(settings, [table_like(table, None)]), needs)
        measures = replace(measures, average=settings.average or ("macro" if plan.recipe.classes else None))
        check_measures(measures, plan.recipe, binned=False)
        return _Statement(plan, measures, target).printed()
    with tallied(log, settings, needs) as counts:
        assert counts.plan is not None
        plan = replace(counts.plan, log=Log(settings, [table_like(table, counts.plan.log)])) if table else counts.plan
        return _Statement(plan, checked_measures(counts, measures), target, counts.tally, paths_of(log) or ()).printed()


@dataclass(frozen=True)
class _Statement:
    """The tally's parts as SQL. `tally` tells how the log spells its classes, where there is a log to look at."""

    plan: Plan
    measures: Measures
    dialect: Dialect
    tally: Tally | None = None
    paths: Sequence[str] = ()

    @cached_property
    def groupings(self) -> Groupings:
        return groupings_of(self.plan.recipe.key_names, self.plan.recipe.slicing)

    @property
    def ids(self) -> tuple[str, ...]:
        return (*[n.SLICE] * (len(self.groupings) > 1), *self.plan.recipe.key_names)

    @cached_property
    def _rows(self) -> list[Rows]:
        return [self.plan.rows(shard, in_sql=True) for shard in self.plan.log.shards]

    def _kind(self, name: str) -> Stored:
        kinds = {rows.kinds[name] for rows in self._rows}
        return kinds.pop() if len(kinds) == 1 else "unknown"

    @cached_property
    def _rule(self) -> PrintedRule:
        kinds = {name: self._kind(name) for name in (n.LABEL, *[n.PREDICTED] * bool(self.plan.recipe.prediction))}
        return PrintedRule(self.plan.recipe, kinds, self.tally.rule if self.tally else None)

    @cached_property
    def _unspelled(self) -> Collection[str]:
        """The classes that stay booleans, which reads better than their text."""
        if self.measures.average:
            return ()
        return [name for name in (n.LABEL, n.PREDICTED) if name not in self._rule.kinds or self._rule.is_boolean(name)]

    @cached_property
    def _parts(self) -> dict[Part, Query]:
        return {part: self._counted(self._rows, *counted) for part, counted in self.plan.parts.items()}

    def _read(self, rows: Rows) -> Query:
        if rows.shard.table is None:
            return rows.query(files_relation(rows.shard, rows.sources, self.paths))
        return table_rows(rows, self.dialect, self.plan.recipe.timezone)

    def _counted(self, shards: Sequence[Rows], dimensions: Sequence[str], amounts: Sequence[str]) -> Query:
        recipe, parts = self.plan.recipe, []
        keys = recipe.key_names
        for rows in (shard.only({*keys, *dimensions, *amounts}) for shard in shards):
            counted = self._read(rows).group([*keys, *dimensions], rows.sums(amounts)).titled("tally")
            made = {key: column(key).cast(kind) for key in keys for kind in DTYPES if kind == rows.kinds[key]}
            made = (made if len(shards) > 1 else {}) | self.plan.spelled(rows)
            made = {name: own for name, own in made.items() if name in counted.names and name not in self._unspelled}
            parts.append(counted.where(column(n.ROWS) > 0 if recipe.count else None).add(made))
        query = parts[0] if [part.title for part in parts] == ["tally"] else union(parts).titled("spelled")
        if len(self.groupings) > 1:
            sets = {name: (*grouping, *dimensions) for name, grouping in self.groupings.items()}
            query = GroupSets(query, n.SLICE, sets, {name: column(name).sum() for name in amounts}, title="slices")
        checks, label, band = {}, column(n.LABEL), column(n.BAND)
        if recipe.classes:
            checks[n.LABEL] = when(~label.is_in(recipe.classes), fails(_UNSCORED_CLASS, "text"), label)
        if n.BAND in dimensions:
            checks[n.BAND] = when(band.eq(n.OUTSIDE), fails(_NO_PROBABILITY, "integer"), band)
        return query.add(checks).titled("checked") if checks else query

    def sliced(self, part: Part) -> Query:
        return self._parts[part]

    @cached_property
    def _sided_cells(self) -> Query:
        query = self._rule.sided(self._parts["cells"])
        if n.FLAGGED not in query.names:
            flagged = column(n.PREDICTED)
            if n.STRAYS in query.names and self.measures.of("count"):
                flagged = when(column(n.STRAYS), fails(_STRAY_SCORE, "boolean"), flagged)
            query = query.add({n.FLAGGED: flagged})
        return query.titled("sides")

    def sided(self, part: Part) -> Query:
        return self._sided_cells if part == "cells" else self._with_actual(self._parts[part])

    def _with_actual(self, query: Query) -> Query:
        query = query.select([name for name in query.names if name != n.PREDICTED])
        if not self._rule.needs_whole_tally:
            return self._rule.sided(query).titled("sides")
        labels = self._sided_cells.group([n.LABEL, n.ACTUAL], {}).titled("labels")
        return self._rule.worded(query).join(labels, [n.LABEL]).titled("sides")

    def ranked(self, ranking: Ranking) -> Query:
        shards = [self.plan.rows(shard, exact_score=ranking.score) for shard in self.plan.log.shards]
        if len(shards) > 1:
            shards = [replace(r, columns={**r.columns, n.SCORE: r.columns[n.SCORE].cast("float64")}) for r in shards]
        scored = self._counted(shards, [n.LABEL, n.SCORE], self.plan.parts["cells"].amounts)
        by_class = {n.ACTUAL: ranking.sides.of(column(n.LABEL))}
        sided = scored.add(by_class) if self.plan.recipe.classes else self._with_actual(scored)
        return ranking.from_steps(steps_of(sided, self.ids), self.ids)

    def printed(self) -> str:
        recipe, measures = self.plan.recipe, self.measures
        query = metric_query(self, recipe, measures, None if measures.average else Sides((), ()), binned=False)
        columns = result_columns(measures, self.tally, binned=False)
        if n.STRAYS in self._parts["cells"].names and not measures.of("count"):
            # The default threshold means nothing to scores outside 0..1, so their cells are null.
            strays = self._parts["cells"].group([], {n.STRAYS: when(column(n.STRAYS), 1, 0).max()}).titled("strays")
            query = query.join(strays, [])
            columns |= {name: when(column(n.STRAYS).eq(0), column(name)) for name in n.CELLS}
        result = finished(query, recipe.keys, self.groupings, self.plan.log.settings, columns, {"class"} & set(columns))
        assert isinstance(result, Order)
        by = [(term, down) for formula, down in result.by for term in self._sorted_by(formula, columns)]
        return StatementWriter(self.dialect, _WIDTH, _REMARKS).statement(merged(replace(result, by=tuple(by))))

    def _sorted_by(self, formula: Formula, columns: Collection[str]) -> list[Formula]:
        """Text sorts by its bytes, whatever the database's collation."""
        name = formula.value if formula.op == "column" else None
        is_class = name == "class" and name in columns
        kind = self._kind(name) if name in self.plan.recipe.key_names else "unknown" if is_class else None
        if kind == "unknown" and "is_collated" in self.dialect.templates:
            return [call("bytewise", when(call("is_collated", formula), formula.cast("text"))), formula]
        return [call("bytewise", formula) if kind == "text" else formula]
