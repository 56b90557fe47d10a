"""`evaluate --require`: a plain test of each row's value, with no weighing of evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.analysis.conditions import Condition, parse_condition
from fourfold.analysis.gates.verdicts import segment
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import DEFAULT_METRICS
from fourfold.formulas.columns import CLASS
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.expressions import all_of
from fourfold.ir.to_polars import expression
from fourfold.options.settings import Settings, several


@dataclass(frozen=True)
class Requirements:
    """With no conditions, each method leaves what it is given as it is."""

    conditions: tuple[Condition, ...]

    @classmethod
    def checked(cls, texts: str | Sequence[str] | None) -> "Requirements":
        return cls(several(lambda option, text: parse_condition(text, option))("--require", texts or ()))

    def widened(self, settings: Settings) -> Settings:
        """Settings that give every column tested, and every row: `top` must not hide one that fails."""
        if not self.conditions:
            return settings
        tested = [condition.quantity for condition in self.conditions]
        metrics = (*(settings.metrics or DEFAULT_METRICS), *(each.metric.name for each in tested if each.metric))
        level = settings.ci or (DEFAULT_LEVEL if any(each.needs_interval for each in tested) else None)
        return replace(settings, metrics=metrics, ci=level, top=None)

    def judged(self, result: pl.DataFrame, top: int | None) -> pl.DataFrame:
        """The result with a `verdict` on each row."""
        if not self.conditions:
            return result
        if "verdict" in result.columns:
            raise FourfoldError("--require adds the column 'verdict'. Rename the key, as in --by my_verdict=verdict.")
        if result.is_empty():
            raise FourfoldError("--require has no slice to test, since --min-rows leaves none. Lower it.")
        holds = expression(all_of(condition.holds() for condition in self.conditions))
        judged = result.with_columns(verdict=pl.when(holds).then(pl.lit("pass")).otherwise(pl.lit("fail")))
        return judged if top is None else judged.head(top)

    def verdicts(self, result: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """A row for each condition and row, in a gate's columns."""
        grouping = pl.col("slice") if "slice" in result.columns and "slice" not in keys else None
        parts, by_class = [], "class" in result.columns and "class" not in keys
        named = result.with_columns(pl.col("class").alias(CLASS)) if by_class else result
        named = named.with_columns(ff_segment=segment([*keys, *[CLASS] * by_class], grouping))
        for condition in self.conditions:
            quantity = condition.quantity
            holds, value = expression(condition.holds()), pl.col(quantity.name)
            shown = (value if result.schema[quantity.name].is_integer() else value.round_sig_figs(6)).cast(pl.String)
            why = f": {quantity.metric.undefined}" if quantity.metric and not quantity.needs_interval else ""
            meets = pl.when(holds).then(pl.lit(" meets ")).otherwise(pl.lit(" does not meet "))
            parts.append(
                named.select(
                    gate=pl.lit(str(condition)),
                    period=pl.lit(None, pl.Date),
                    segment="ff_segment",
                    metric=pl.lit(quantity.name),
                    value=value.cast(pl.Float64),
                    reference=pl.lit(condition.bound),
                    verdict=pl.when(holds).then(pl.lit("pass")).otherwise(pl.lit("fail")),
                    reason=(shown + meets + str(condition)).fill_null(f"undefined{why}"),
                    rows="n",
                )
            )
        return pl.concat(parts)
