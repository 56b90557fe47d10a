"""Two models' answers side by side, row by row: from two columns, or from two rows that share an id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fourfold.binding.keys import Key
from fourfold.binding.labels import class_text
from fourfold.binding.resolver import Scope, Typed, named_sql
from fourfold.counts.tally import Tally, summed
from fourfold.engines.base import Engine, ScanError
from fourfold.engines.exact_ranking import scored_rows
from fourfold.engines.plan import Plan, Rows
from fourfold.engines.polars_engine import POLARS_ERRORS
from fourfold.engines.scan import count, engine_of, mapped, plain_keys
from fourfold.errors import FourfoldError, first_line
from fourfold.formulas import columns as n
from fourfold.formulas.paired_intervals import OLD_PREDICTED, OLD_SCORE
from fourfold.inputs.source import kind_of
from fourfold.ir.expressions import Formula, any_of, call, column, literal
from fourfold.ir.queries import Query
from fourfold.notes import progress

# 0 for the baseline, 1 and up for the candidates, and null for rows of neither.
SIDE = "ff_side"
PAIR, OLD_LABEL = "ff_pair", "ff_old_label"
# Whether a pair's two rows fall in different slices, and whether they differ in weight.
SPLIT, REWEIGHED = "ff_split", "ff_reweighed"

_OLD_STRAYS = "ff_old_strays"
# A rough peak, for each row of the log, of a join or two rankings in Polars.
_POLARS_BYTES = 500


@dataclass(frozen=True)
class _OtherPlans(Key):
    """A column that another plan counts, as one more key of this one's scan."""

    plan: Plan = field(kw_only=True)

    def bound(self, scope: Scope) -> Typed:
        rows = self.plan.rows(scope.shard)
        return Typed(rows.columns[self.source], rows.kinds[self.source])


def _with_keys(plan: Plan, keys: Sequence[Key]) -> Plan:
    return replace(plan, recipe=replace(plan.recipe, keys=tuple(keys)))


def count_against(plan: Plan, against: str) -> Tally:
    """One scan's cells, with the other column's answer as OLD_PREDICTED."""
    recipe = plan.recipe
    if recipe.decider == "classes":
        raise FourfoldError("--against takes one column. Pass each model's class: --prediction NEW --against OLD.")
    if named_sql(against) is None:
        plan.log.require(against, "--against")
    old = replace(recipe, prediction=against) if recipe.prediction else replace(recipe, scores=(against,))
    old_plan = replace(plan, recipe=old)
    copied = {OLD_PREDICTED: n.PREDICTED, _OLD_STRAYS: n.STRAYS}
    more = [
        _OtherPlans(name, source, plan=old_plan)
        for name, source in copied.items()
        if source in plan.parts["cells"].dimensions
    ]
    both = _with_keys(plan, [*recipe.keys, *more])
    cells = count(both).table("cells", both.recipe.key_names)
    answers = cells[OLD_PREDICTED]
    cells = cells.with_columns(mapped(answers, class_text(column(OLD_PREDICTED), kind_of(answers.dtype))))
    if _OLD_STRAYS in cells.columns:
        cells = cells.with_columns(pl.col(n.STRAYS) | pl.col(_OLD_STRAYS)).drop(_OLD_STRAYS)
    return Tally(recipe, {("cells", recipe.key_names): summed(cells)})


@dataclass(frozen=True, eq=False)
class Pairing:
    """How to read a log of `size` rows as pairs: by a second score, or by the keys SIDE and PAIR."""

    plan: Plan
    keys: tuple[Key, ...]
    size: int
    against: str | None = None
    side: Key | None = None
    pair: Key | None = None

    @property
    def amounts(self) -> tuple[str, ...]:
        return self.plan.parts["cells"].amounts

    def run(self, ask: Callable[[Query], Query], *, scores: bool = False) -> pl.DataFrame:
        """The answer to a query on the pairs, which hold both predictions or both `scores`."""
        return self._run(lambda rows: ask(rows if self.against else self._joined(rows, scores)), scores)

    def faulty_ids(self) -> pl.DataFrame:
        """A few of the ids that are null, or that one side repeats, with their ROWS and how many there are in all."""

        def ask(rows: Query) -> Query:
            sizes = rows.group([PAIR, SIDE], {n.ROWS: call("count")})
            faulty = sizes.where((column(n.ROWS) > 1) | column(PAIR).is_null()).add({"ff_one": literal(1)})
            counted = faulty.add({"ff_ids": column("ff_one").total([]).cast("integer")})
            return counted.order((column(PAIR).is_null(), True), (column(PAIR), False), (column(SIDE), False), top=1)

        return self._run(ask, scores=False)

    def _shards(self, scores: bool) -> list[Rows]:
        keys = [*self.keys, *(key for key in (self.side, self.pair) if key)]
        plan, shards = _with_keys(self.plan, keys), []
        for shard in plan.log.shards:
            rows = plan.rows(shard, exact_score=plan.recipe.scores[0] if scores else None)
            made = {
                name: class_text(rows.columns[name], rows.kinds[name])
                for name in (n.LABEL, n.PREDICTED)
                if name in rows.columns
            }
            made |= {n.SCORE: rows.columns[n.SCORE].cast("float64")} if scores else {}
            if self.against:
                made[OLD_SCORE] = plan.rows(shard, exact_score=self.against).columns[n.SCORE].cast("float64")
                made[SIDE] = literal(1).cast("integer")
            rows = replace(rows, columns={**rows.columns, **made})
            shards.append(rows.only({*plan.recipe.key_names, *made, *self.amounts}))
        return shards

    def _joined(self, rows: Query, scores: bool) -> Query:
        """A pair is in its baseline row's slice."""
        names = [key.name for key in self.keys]
        own, old = (n.SCORE, OLD_SCORE) if scores else (n.PREDICTED, OLD_PREDICTED)
        compared = {f"ff_new_{place}": name for place, name in enumerate([*names, n.WEIGHT]) if name in rows.names}
        baseline = rows.where(column(SIDE).eq(0)).select(
            [PAIR, *names, *self.amounts], {OLD_LABEL: column(n.LABEL), old: column(own)}
        )
        candidates = rows.where(column(SIDE) > 0).select(
            [PAIR, SIDE, n.LABEL, own], {alias: column(name) for alias, name in compared.items()}
        )

        def differ(among: Sequence[str]) -> Formula:
            same = [call("same", column(alias), column(name)) for alias, name in compared.items() if name in among]
            return any_of(~each for each in same) if same else literal(False)

        return candidates.join(baseline, [PAIR], "inner").add({SPLIT: differ(names), REWEIGHED: differ([n.WEIGHT])})

    def _engine(self) -> Engine:
        log = self.plan.log
        if log.settings.engine in ("auto", "polars") and self.size * _POLARS_BYTES > log.settings.memory_limit:
            # DuckDB's joins and sorts spill to disk.
            from fourfold.engines.duckdb_engine import DuckDBEngine

            return DuckDBEngine(log)
        return engine_of(log)

    def _run(self, ask: Callable[[Query], Query], scores: bool) -> pl.DataFrame:
        progress("Pairing")
        names = [key.name for key in (*self.keys, self.pair) if key]
        try:
            with self._engine() as engine:
                rows = scored_rows(engine, self._shards(scores), names).where(column(SIDE).is_not_null())
                result = plain_keys(engine.run(ask(rows)), [*names, SIDE])
        except (ScanError, *POLARS_ERRORS) as error:
            raise FourfoldError(f"The rows could not be paired: {first_line(error)}. Try more --memory.") from error
        bins = [key for key in self.keys if key.edges and key.name in result.columns]
        return result.with_columns(mapped(result[key.name], key.named_bins(column(key.name))) for key in bins)
