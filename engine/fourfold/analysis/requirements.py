"""The option `require` of `evaluate`: a plain comparison of each row's value, with no test of significance."""

from collections.abc import Sequence

import polars as pl

from fourfold.analysis.conditions import Condition
from fourfold.analysis.slice_names import SLICE_NAME, format_slice
from fourfold.binding.keys import Groupings
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import AVERAGE, CLASS, MODEL
from fourfold.formulas.label_free import list_size_columns
from fourfold.front_end import format_option
from fourfold.ir.expressions import all_of
from fourfold.ir.to_polars import to_polars_expr


def add_verdict_column(result: pl.DataFrame, requirements: Sequence[Condition]) -> pl.DataFrame:
    """Add the column `verdict`, which is "pass" where a row meets every requirement, and otherwise "fail"."""
    if "verdict" in result.columns:
        raise FourfoldError(
            f"{format_option('require')} adds the column 'verdict'. Rename the key, as in "
            f"{format_option('by', 'my_verdict=verdict')}.",
            option="by",
            value="verdict",
        )
    if result.is_empty():
        raise FourfoldError(
            f"{format_option('require')} has no slice to test, since {format_option('min_rows')} leaves none. "
            "Lower it.",
            option="min_rows",
        )
    meets_all = to_polars_expr(all_of(condition.is_met() for condition in requirements))
    return result.with_columns(verdict=_verdict(meets_all))


def list_verdicts(
    result: pl.DataFrame, keys: Sequence[str], groupings: Groupings, requirements: Sequence[Condition]
) -> pl.DataFrame:
    """A verdict for each requirement and each row of the result, in the columns that a gate's verdicts have."""
    for name in (MODEL, AVERAGE):
        if name in result.columns and name not in keys:
            keys = [*keys, name]
            groupings = {grouping: (*own_keys, name) for grouping, own_keys in groupings.items()}
    if "class" in result.columns and "class" not in keys:
        result = result.with_columns(pl.col("class").alias(CLASS))
        keys = [*keys, CLASS]
    result = result.with_columns(format_slice(keys, groupings, grouping_column="slice").alias(SLICE_NAME))
    return pl.concat([_judge_rows(result, condition) for condition in requirements])


def _judge_rows(result: pl.DataFrame, condition: Condition) -> pl.DataFrame:
    quantity = condition.quantity
    is_met = to_polars_expr(condition.is_met())
    value = pl.col(quantity.name)
    rounded = value if result.schema[quantity.name].is_integer() else value.round_sig_figs(6)
    verb = pl.when(is_met).then(pl.lit(" meets ")).otherwise(pl.lit(" does not meet "))
    null_reason = "undefined"
    if quantity.metric and not quantity.needs_interval:
        null_reason += f": {quantity.metric.undefined}"
    return result.select(
        gate=pl.lit(str(condition)),
        period=pl.lit(None, pl.Date),
        segment=SLICE_NAME,
        metric=pl.lit(quantity.name),
        value=value.cast(pl.Float64),
        reference=pl.lit(condition.bound),
        verdict=_verdict(is_met),
        reason=(rounded.cast(pl.String) + verb + str(condition)).fill_null(null_reason),
        rows=pl.sum_horizontal(list_size_columns(quantity.metric)) if quantity.metric else "n",
    )


def _verdict(is_met: pl.Expr) -> pl.Expr:
    return pl.when(is_met).then(pl.lit("pass")).otherwise(pl.lit("fail"))
