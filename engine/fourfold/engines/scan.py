"""One scan of a log: choose the engine, count each shard, and put the counts in the tally's terms."""

import contextlib
from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.binding.keys import finest, groupings_of
from fourfold.binding.resolver import Scope
from fourfold.counts.spec import Part
from fourfold.counts.tally import Tally, stacked, summed
from fourfold.engines.base import Engine, ScanError
from fourfold.engines.cardinality import Watch, check_ahead, check_limits
from fourfold.engines.plan import BAD_COUNT, BAD_WEIGHT, Counted, Plan, Rows, where_of
from fourfold.engines.polars_engine import POLARS_ERRORS, PolarsEngine, is_bit_count
from fourfold.errors import FourfoldError, first_line
from fourfold.formulas import columns as n
from fourfold.inputs.log import Log
from fourfold.inputs.source import Shard
from fourfold.ir.expressions import Formula
from fourfold.ir.to_polars import col, expression
from fourfold.notes import note, progress

# Under these sizes, importing Arrow and NumPy, or opening each file from Python, costs more than the kernel saves.
KERNEL_LOG_BYTES = 4 << 20
KERNEL_FILE_BYTES = 128 << 10
KERNEL_FRAME_ROWS = 1 << 19


def engine_of(log: Log) -> Engine:
    match log.settings.engine:
        case "duckdb":
            from fourfold.engines.duckdb_engine import DuckDBEngine

            return DuckDBEngine(log)
        case "spark":
            from fourfold.engines.spark.engine import SparkEngine

            return SparkEngine(log)
    return PolarsEngine(log)


def suits_kernel(log: Log, shard: Shard) -> bool:
    if log.settings.engine != "auto":
        return False
    if isinstance(shard.frame, pl.DataFrame):
        return shard.frame.height >= KERNEL_FRAME_ROWS
    size = sum(file.size for file in shard.files)
    return bool(shard.files) and size >= max(KERNEL_LOG_BYTES, KERNEL_FILE_BYTES * len(shard.files))


def count(plan: Plan, by_part: Mapping[Part, Sequence[tuple[str, ...]]] | None = None) -> Tally:
    """The tally of the plan's log, by the finest groupings that its slicing needs, or that `by_part` names."""
    recipe, log = plan.recipe, plan.log
    groupings = finest(groupings_of(recipe.key_names, recipe.slicing))
    wanted = {
        (part, keys): Counted((*keys, *counted.dimensions), counted.amounts)
        for part, counted in plan.parts.items()
        for keys in (by_part or {}).get(part, groupings)
    }
    # Where the command cuts the score itself, the binned scores already say all that the cells would.
    derived = [keys for part, keys in wanted if part == "scores" and plan.needs.cuts and wanted.get(("cells", keys))]
    wanted = {
        (part, keys): counted for (part, keys), counted in wanted.items() if part != "cells" or keys not in derived
    }
    _note_missing_columns(plan)
    with engine_of(log) as engine:
        while True:
            try:
                shards = [_count_shard(plan, engine, shard, wanted) for shard in log.shards]
                break
            except (ScanError, *POLARS_ERRORS) as error:
                _explain(plan, error)
    tables = {
        name: shards[0][name] if len(shards) == 1 else summed(stacked([s[name] for s in shards])) for name in wanted
    }
    for keys in derived:
        scored = pl.col(n.SCORE).is_not_null().alias(n.SCORED)
        tables["cells", keys] = summed(tables["scores", keys].with_columns(scored).drop(n.SCORE))
    for (part, keys), table in tables.items():
        if part == "cells":
            check_limits(table, keys, log.settings.max_slices)
    return Tally(recipe, tables)


def _count_shard(
    plan: Plan, engine: Engine, shard: Shard, wanted: Mapping[tuple[Part, tuple[str, ...]], Counted]
) -> dict[tuple[Part, tuple[str, ...]], pl.DataFrame]:
    log, tables = plan.log, list(wanted.values())
    rows = plan.rows(shard, in_sql=engine.in_sql).only({name for table in tables for names in table for name in names})
    progress("Counting")
    counted, groupings = None, list(dict.fromkeys(keys for _, keys in wanted))
    if suits_kernel(log, shard) and rows.lookup is None and not is_bit_count(rows, tables):
        from fourfold.engines.kernel import count_in_kernel

        # The kernel works a formula out before it filters, so it may fail on a row that does not count.
        with contextlib.suppress(pl.exceptions.InvalidOperationError):
            counted = count_in_kernel(rows, tables, Watch(rows, groupings, log.settings.max_slices))
    if counted is None:
        if log.settings.engine != "spark":  # Spark bounds what it collects, and its log is too large to look over.
            check_ahead(rows, groupings, log.settings.max_slices)
        counted = engine.count(rows, tables)
    return {name: _finished(plan, rows, table) for name, table in zip(wanted, counted, strict=True)}


def plain_keys(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Keys in the same types from every engine and every file."""
    casts = []
    for key in (key for key in keys if key in table.columns):
        dtype = table.schema[key]
        if (
            dtype.is_integer()
            and dtype != pl.Int64
            and table[key].cast(pl.Int64, strict=False).null_count() == table[key].null_count()
        ):
            casts.append(col(key).cast(pl.Int64))
        elif isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
            casts.append(col(key).cast(pl.String))
        elif isinstance(dtype, pl.Datetime):
            casts.append(col(key).cast(pl.Datetime("us")))
    return table.with_columns(casts)


def mapped(values: pl.Series, formula: Formula) -> pl.Series:
    """A formula of one column that has few distinct values, worked out once for each."""
    plain = values.alias("value")  # Series methods would take some names for patterns.
    distinct = plain.unique()
    results = distinct.to_frame().with_columns(value=expression(formula, {values.name: pl.col("value")})).to_series()
    if results.equals(distinct, check_dtypes=True):
        return values
    made = plain.replace_strict(distinct, results, return_dtype=results.dtype) if len(plain) else results
    return made.alias(values.name)


def _finished(plan: Plan, rows: Rows, table: pl.DataFrame) -> pl.DataFrame:
    if not all(table[name].is_finite().all() for name in (n.ROWS, n.WEIGHT, n.SQUARES) if name in table.columns):
        raise ScanError("the weights are too large to add")
    table = plain_keys(table, [*plan.recipe.key_names, n.LABEL, n.PREDICTED, n.BAND, n.RANK])
    made = [mapped(table[name], formula) for name, formula in plan.spelled(rows).items() if name in table.columns]
    if n.SCORE in table.columns:
        made.append(plan.binning(rows.kinds[n.SCORE]).lower_edges(table[n.SCORE]).alias(n.SCORE))
    table = table.with_columns(*made, pl.col(n.ROWS).cast(pl.Int64))
    return table.filter(pl.col(n.ROWS) > 0) if plan.recipe.count else table


def _note_missing_columns(plan: Plan) -> None:
    recipe, log = plan.recipe, plan.log
    deciding = [recipe.prediction] if recipe.prediction else recipe.scores
    for name, fate in [(recipe.label, "unlabelled"), *((name, "unscored") for name in deciding)]:
        for shard in log.shards if len(log.shards) > 1 and log.has(name) else ():
            if log.find(name, shard) is None:
                note(f"{shard.origin} has no column {name!r}, so its rows are {fate}.")


def _explain(plan: Plan, error: BaseException) -> None:
    """Raise the clear error behind an engine's, or return once the damaged files have been skipped."""
    log, recipe = plan.log, plan.recipe
    with contextlib.suppress(*POLARS_ERRORS):
        for option, text, rule in (("--weight", recipe.weight, BAD_WEIGHT), ("--count", recipe.count, BAD_COUNT)):
            for shard in log.shards if text else ():
                _check_amounts(Scope(log, shard), option, text or "", rule)
    if not log.drop_damaged():
        detail = first_line(error).partition("fourfold: ")[2] or first_line(error)
        raise FourfoldError(f"The log could not be counted: {detail}.") from error


def _check_amounts(scope: Scope, option: str, text: str, rule: str) -> None:
    if scope.shard.table is not None:
        return
    typed = scope.value(text, option)
    raw = typed.formula if typed.kind in ("float32", "float64") else scope.number(typed, option).formula
    where, value = where_of(scope), expression(raw).cast(pl.Float64)
    frame = scope.shard.lazy(raw.columns() | (where.columns() if where else set()))
    is_good = value.is_finite() & (value >= 0) & ((value == value.floor()) & (value < 2.0**53) | (option == "--weight"))
    bad = frame.filter(~is_good.fill_null(False), expression(where) if where else True).with_columns(ff_value=value)
    if found := bad.select("ff_value").head(1).collect(engine="streaming").rows():
        shown = "a null" if found[0][0] is None else f"{found[0][0]:g}"
        raise FourfoldError(
            f"{option} {text} holds {shown} in {scope.shard.origin}, and {rule.removeprefix('fourfold: ')}. "
            "Mend those rows, or leave them out with --where."
        )
