"""`sql`: one standalone query that returns `evaluate`'s table."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

from fourfold.analysis.evaluation import checked_measures, result_columns
from fourfold.analysis.metric_query import check_measures, metric_query, needs_of
from fourfold.analysis.results import finished
from fourfold.analysis.sources import holds_only_counts, tallied
from fourfold.counting.duckdb_engine import file_relation, literal_path
from fourfold.counting.exact import Ranking
from fourfold.counting.plan import Plan, Rows
from fourfold.counting.recipe import Part
from fourfold.counting.tally import Tally
from fourfold.errors import FourfoldError
from fourfold.formulas import names as n
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.dialects import DIALECTS, DUCKDB, Dialect
from fourfold.formulas.metric import Measures
from fourfold.formulas.query import GroupSets, Query, Relation, union
from fourfold.formulas.ranking import steps_of
from fourfold.formulas.to_polars import DTYPES
from fourfold.formulas.to_sql import quoted, sql_literal, to_sql
from fourfold.formulas.tree import Formula, any_of, call, case, column, when
from fourfold.logs.keys import Groupings, groupings_of
from fourfold.logs.labels import FALSE_WORDS, TRUE_WORDS, Sides, with_synonyms, word
from fourfold.logs.log import Log
from fourfold.logs.opening import paths_of
from fourfold.logs.shards import Shard
from fourfold.options import EvaluateOptions, Source
from fourfold.settings import checked, one_of

_UNKNOWN_CLASS = "fourfold: a label or prediction is neither positive nor negative; see --positive and --negative"
_STRAY_SCORE = "fourfold: scores leave 0..1; see --threshold"


def sql(
    log: Source = None, *, dialect: str = "duckdb", table: str | None = None, **options: Unpack[EvaluateOptions]
) -> str:
    """One self-contained query that returns `evaluate`'s table, from the log's files or from a database's `table`.

    The query checks labels and weights as it runs, and fails rather than miscount them.
    """
    settings = checked(options, EvaluateOptions)
    target = DIALECTS[one_of(DIALECTS)("--dialect", dialect)]
    if settings.approximate or settings.labels is not None or holds_only_counts(log):
        raise FourfoldError(
            "The printed query reads one log and ranks exactly: it takes no store, --labels or --approximate."
        )
    if table is None and (target is not DUCKDB or not log or paths_of(log) is None):
        raise FourfoldError("Name the table with --table NAME. Only DuckDB's dialect can read a log's files instead.")
    measures = measures_of(settings)
    needs = needs_of(measures, settings, binned=False)
    if log is None or (isinstance(log, list) and not log):
        plan = Plan.of(Log(settings, [Shard({}, table=Relation(_table_name(table or "", target), {}))]), needs)
        measures = replace(measures, average=settings.average or ("macro" if plan.recipe.classes else None))
        check_measures(measures, plan.recipe, binned=False)
        return _printed(_Statement(plan, target, table), measures)
    with tallied(log, settings, needs) as counts:
        assert counts.plan is not None
        if table is not None and len(counts.plan.log.shards) > 1:
            raise FourfoldError("A log given with --table stands for that table's columns, so its files must be alike.")
        return _printed(
            _Statement(counts.plan, target, table, counts.tally, paths_of(log)), checked_measures(counts, measures)
        )


def _table_name(table: str, dialect: Dialect) -> str:
    """A plain or dotted name stays as it is, as does dbt's `{{ ref('name') }}`. Anything else is one quoted name."""
    q = dialect.quote
    part = rf"(?:[A-Za-z_]\w*|{q}[^{q}]+{q})"
    is_plain = re.fullmatch(rf"{part}(?:\.{part})*|\{{\{{ *(?:ref|source)\([\w'\", ]+\) *\}}\}}", table)
    return table if is_plain else quoted(table, dialect)


@dataclass(frozen=True)
class _Statement:
    """The tally's parts as SQL. `tally` tells how the log spells its classes, where there is a log to look at."""

    plan: Plan
    dialect: Dialect
    table: str | None
    tally: Tally | None = None
    paths: Sequence[str] | None = None

    @cached_property
    def groupings(self) -> Groupings:
        return groupings_of(self.plan.recipe.key_names, self.plan.recipe.slicing)

    @property
    def ids(self) -> tuple[str, ...]:
        return (*[n.SLICE] * (len(self.groupings) > 1), *self.plan.recipe.key_names)

    @cached_property
    def _rows(self) -> list[Rows]:
        return [self.plan.rows(shard, in_sql=True) for shard in self.plan.log.shards]

    @cached_property
    def _parts(self) -> dict[Part, Query]:
        return {part: self._counted(self._rows, *counted) for part, counted in self.plan.parts.items()}

    def _counted(self, shards: Sequence[Rows], dimensions: Sequence[str], amounts: Sequence[str]) -> Query:
        keys, parts = self.plan.recipe.key_names, []
        for rows in (shard.only({*keys, *dimensions, *amounts}) for shard in shards):
            counted = rows.query(self._source(rows)).group([*keys, *dimensions], rows.sums(amounts)).titled("tally")
            spelled = {name: made for name, made in self.plan.spelled(rows).items() if name in counted.names}
            if len(shards) > 1:
                spelled = {
                    key: column(key).cast(rows.kinds[key]) for key in keys if rows.kinds[key] in DTYPES
                } | spelled  # type: ignore[arg-type]
            parts.append(counted.where(column(n.ROWS) > 0 if self.plan.recipe.count else None).add(spelled))
        query = union(parts).titled("spelled")
        if len(self.groupings) == 1:
            return query
        sets = {name: (*grouping, *dimensions) for name, grouping in self.groupings.items()}
        return GroupSets(query, n.SLICE, sets, {name: column(name).sum() for name in amounts}, title="slices")

    def _source(self, rows: Rows) -> Relation:
        if self.table is None:
            return _files(rows.shard, rows.sources, self.paths or ())
        columns = rows.shard.columns
        paths = {name: columns[name].path or (name,) if name in columns else (name,) for name in rows.sources}
        spelled = {name: ".".join(quoted(part, self.dialect) for part in path) for name, path in paths.items()}
        return Relation(_table_name(self.table, self.dialect), spelled, title="log")

    def sliced(self, part: Part) -> Query:
        query = self._parts[part]
        if n.BAND not in query.names:
            return query
        return query.add(
            {n.BAND: when(column(n.BAND).eq(n.OUTSIDE), _fails(_STRAY_SCORE).cast("integer"), column(n.BAND))}
        )

    def sided(self, part: Part) -> Query:
        return self._with_sides(self.sliced(part))

    def ranked(self, ranking: Ranking) -> Query:
        shards = [self.plan.rows(shard, exact_score=ranking.score) for shard in self.plan.log.shards]
        shards = (
            [replace(r, columns={**r.columns, n.SCORE: r.columns[n.SCORE].cast("float64")}) for r in shards]
            if len(shards) > 1
            else shards
        )
        scored = self._counted(shards, [n.LABEL, n.SCORE], self.plan.parts["cells"].amounts)
        sided = (
            scored.add({n.ACTUAL: ranking.sides.of(column(n.LABEL))})
            if self.plan.recipe.classes
            else self._with_sides(scored)
        )
        return ranking.from_steps(steps_of(sided, self.ids), self.ids)

    def _with_sides(self, query: Query) -> Query:
        """The label rule, for values that a later run of the query may meet as well as those seen now."""
        recipe, rule = self.plan.recipe, self.tally and self.tally.rule
        label = _word(n.LABEL)
        sides = {n.ACTUAL: self._side(label, label, rule and rule.labels)}
        if n.PREDICTED in query.names and recipe.prediction:
            sides[n.FLAGGED] = self._side(_word(n.PREDICTED), label, rule and rule.predictions)
        elif n.PREDICTED in query.names:
            sides[n.FLAGGED] = column(n.PREDICTED).eq("true")
            if n.STRAYS in query.names and self.plan.needs.purpose is None:
                sides[n.FLAGGED] = when(column(n.STRAYS), _fails(_STRAY_SCORE).cast("boolean"), sides[n.FLAGGED])
        return query.add(sides).titled("sides")

    def _side(self, value: Formula, label: Formula, seen: Sides | None) -> Formula:
        recipe = self.plan.recipe
        yes = with_synonyms(recipe.positive, recipe.negative) or set(TRUE_WORDS)
        no = with_synonyms(recipe.negative, recipe.positive) or (set() if recipe.positive else set(FALSE_WORDS))
        if seen is not None:
            yes, no = (
                (yes | set(map(word, seen.positive))) - set(map(word, seen.negative)),
                no | set(map(word, seen.negative)),
            )
        branches = [(value.is_in(sorted(yes)), True), *([(value.is_in(sorted(no)), False)] if no else [])]
        if recipe.positive and not recipe.negative and not no:  # One other value may occur, whichever it is.
            other = when(~label.is_in(sorted(yes)), label).highest([])
            branches.append((value.eq(other), False))
            if value is not label:
                branches += [
                    (value.is_in(sorted(TRUE_WORDS)), True),
                    (any_of([value.is_in(sorted(FALSE_WORDS)), other.is_null() & value.is_not_null()]), False),
                ]
        elif recipe.negative and value is not label and seen is None:
            branches += [(value.is_in(sorted(TRUE_WORDS)), True), (value.is_in(sorted(FALSE_WORDS)), False)]
        stray = [] if recipe.negative else [(value.is_not_null(), _fails(_UNKNOWN_CLASS).cast("boolean"))]
        return case(*branches, *stray)


def _word(name: str) -> Formula:
    return call("lower", call("trim", column(name)))


def _fails(message: str) -> Formula:
    return call("invalid", value=message)


def _files(shard: Shard, names: Sequence[str], paths: Sequence[str]) -> Relation:
    """A shard's original files, by a pattern where one matches just those, so that new files count too."""
    if any(file.staged for file in shard.files) and shard.csv_options is None:
        raise FourfoldError(
            f"Plain DuckDB cannot read {shard.origin} as Fourfold does. Convert it to Parquet, or use --table."
        )
    own = sorted(file.path for file in shard.files)
    partitions = [name for name in names if not shard.columns[name].path]
    is_hive = all(
        value is not None and re.fullmatch(r"[\w.:-]+", value) and value.lower() != "null" and name not in shard.schema
        for name in partitions
        for value in shard.partition_values(name)
    )
    extension = os.path.splitext(own[0])[1]
    patterns = [os.path.join(path, "**", f"*{extension}") if os.path.isdir(path) else path for path in paths]
    matched = sorted(match for pattern in patterns for match in glob.glob(pattern, recursive=True, include_hidden=True))
    by_pattern = is_hive and matched == own
    files = patterns if by_pattern else [literal_path(file.path) for file in shard.files]
    listed = sql_literal(files[0], DUCKDB) if len(files) == 1 else f"[{sql_literal(files, DUCKDB)}]"
    hive = "true, hive_types_autocast = false" if partitions and by_pattern else "false"
    if shard.csv_options is None:
        reader = f"read_parquet({listed}, hive_partitioning = {hive}, can_have_nan = true)"
        relation = file_relation(reader, shard, names)
    else:
        reader = f"read_csv({listed}, {shard.csv_options}, hive_partitioning = {hive})"
        cells = {name: f"nullif(trim({quoted(name, DUCKDB)}), '')" for name in names if name not in partitions}
        numbered = file_relation(reader, replace(shard, schema={}), partitions).columns
        relation = Relation(f"{reader}\nWHERE concat(*COLUMNS(*)) ~ '(?s).*\\S.*'", cells | dict(numbered), title="log")
    spelled = {name: quoted(name, DUCKDB) for name in partitions if by_pattern}
    return replace(relation, columns={**relation.columns, **spelled})


def _printed(statement: _Statement, measures: Measures) -> str:
    plan, tally = statement.plan, statement.tally
    sides = None if measures.average else Sides((), ())
    query = metric_query(statement, plan.recipe, measures, sides, binned=False)
    columns = result_columns(measures, tally, binned=False)
    result = finished(
        query, plan.recipe.keys, statement.groupings, plan.log.settings, columns, {"class"} & set(columns)
    )
    return to_sql(result, statement.dialect)
