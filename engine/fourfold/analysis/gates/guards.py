"""Guards on the data itself. They are plain tests of counts, since a dead pipeline leaves no metric to fail."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl

from fourfold.analysis.comparison.estimates import joined
from fourfold.analysis.gates.gate_options import Gate
from fourfold.analysis.gates.verdicts import figure, segment
from fourfold.binding.periods import PERIOD, Length
from fourfold.counts.tally import Tally
from fourfold.formulas import columns as n
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import cols, expression
from fourfold.store import VERDICT_TYPES

NO_PERIOD = "no period is ready to judge"

_STEPS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}
_ALL, _ANSWERED, _UNLABELLED, _END = "ff_all", "ff_answered", "ff_unlabelled", "ff_end"


@dataclass(frozen=True)
class Moment:
    """The period to judge (None if none is over yet), how long periods are, and the time in the job's zone."""

    period: date | None
    length: Length
    now: datetime


def earlier_periods(periods: pl.Series, period: date, most: int | None) -> pl.Series:
    """The latest periods before this one that hold rows, so that an outage does not leave a gate with no baseline."""
    earlier = periods.filter(periods < period).unique().sort()
    return earlier if most is None else earlier.tail(most)


def _sizes(tally: Tally, keys: list[str]) -> pl.DataFrame:
    label, answer = column(n.LABEL), column(n.PREDICTED)
    if not (tally.recipe.average or tally.recipe.classes):
        label, answer = tally.rule.labels.of(label), tally.rule.predictions.of(answer)
    rows = column(n.ROWS)
    sums = {_ALL: rows.sum(), _ANSWERED: rows.sum(answer.is_not_null()), _UNLABELLED: rows.sum(label.is_null())}
    grouped = tally.table("cells", [PERIOD, *keys]).group_by(cols([PERIOD, *keys]))
    return grouped.agg(expression(total).alias(name) for name, total in sums.items())


def guard_verdicts(tally: Tally, keys: list[str], gate: Gate, moment: Moment) -> list[pl.DataFrame]:
    """A verdict for each guard and slice. A slice that earlier periods had, and this one lacks, has 0 rows."""
    sizes, period = _sizes(tally, keys), pl.col(PERIOD)
    known = sizes
    if moment.period is not None:
        earlier = earlier_periods(sizes[PERIOD], moment.period, gate.baseline_periods)
        known = sizes.filter(period.is_in(earlier.implode()) | (period == moment.period))
    named = sizes.sort(cols([*keys, PERIOD]), nulls_last=True).with_columns(ff_segment=segment(keys))
    names = known.with_columns(ff_segment=segment(keys))["ff_segment"].implode()
    slices = named.filter(pl.col("ff_segment").is_in(names)).select("ff_segment").unique(maintain_order=True)
    slices = slices if slices.height else pl.DataFrame({"ff_segment": ["overall"]})
    own = named.clear() if moment.period is None else named.filter(period == moment.period)
    # Rows dated in the future, or with no prediction, must not hide that the real ones have stopped.
    start = period.cast(pl.Datetime("us"))
    alive = named.filter(start <= moment.now, pl.col(_ANSWERED) > 0).group_by("ff_segment")
    newest = alive.agg(start.max().dt.offset_by(_STEPS[moment.length]).alias(_END))
    facts = joined(joined(slices, own, ["ff_segment"]), newest, ["ff_segment"])
    facts = facts.with_columns(pl.col(_ALL, _ANSWERED, _UNLABELLED).fill_null(0)).sort(
        pl.col("ff_segment").replace_strict(slices["ff_segment"], range(slices.height))
    )

    def verdicts(metric: str, value: pl.Expr, limit: float, passes: pl.Expr, reason: pl.Expr) -> pl.DataFrame:
        verdict = pl.when(passes).then(pl.lit("pass")).when(~passes).then(pl.lit("fail")).otherwise(pl.lit("undecided"))
        if moment.period is None and metric != "age_days":
            value, verdict, reason = pl.lit(None), pl.lit("undecided"), pl.lit(NO_PERIOD)
        return facts.select(
            gate=pl.lit(gate.name),
            period=pl.lit(moment.period),
            segment="ff_segment",
            metric=pl.lit(metric),
            value=value.cast(pl.Float64),
            reference=pl.lit(limit, pl.Float64),
            verdict=verdict,
            reason=reason,
            rows=_ALL,
            **{name: pl.lit(None, VERDICT_TYPES[name]) for name in ("possible_drop", "p_value")},
        )

    found, rows, answered = [], pl.col(_ALL), pl.col(_ANSWERED)
    if (least := gate.require_rows) is not None:
        what = pl.when(answered < rows).then(pl.lit("rows with a prediction")).otherwise(pl.lit("rows"))
        reason = pl.format(f"{{}} {{}}, against a minimum of {least}", answered, what)
        found.append(verdicts("rows", answered, least, answered >= least, reason))
    for metric, part, most in (
        ("unlabelled", pl.col(_UNLABELLED), gate.max_unlabelled),
        ("unscored", rows - answered, gate.max_unscored),
    ):
        if most is not None:
            share = pl.when(rows > 0).then(part / rows)
            # One quiet slice has no share to judge, but a period with no rows at all is a failure.
            passes = pl.when(rows.sum() > 0).then(share <= most).otherwise(False)
            reason = pl.format(f"{{}} of the rows are {metric}, against a maximum of {most:g}", figure(share))
            found.append(verdicts(metric, share, most, passes, reason.fill_null("no rows")))
    if gate.max_age is not None:
        days = gate.max_age / timedelta(days=1)
        age = (pl.lit(moment.now) - pl.col(_END)).clip(lower_bound=timedelta(0))
        shown, unit, hours = (gate.max_age / timedelta(hours=1), "hours", 1) if days < 1 else (days, "days", 24)
        reason = pl.format(
            f"the last period with rows ended {{}} {unit} ago, against a maximum of {shown:g}",
            (age.dt.total_seconds() / (3600 * hours)).round(1),
        )
        reason = (
            pl.when(age == timedelta(0)).then(pl.lit("the rows are current")).otherwise(reason.fill_null("no rows"))
        )
        passes = (age <= gate.max_age).fill_null(False)
        found.append(verdicts("age_days", age.dt.total_seconds() / 86_400, days, passes, reason))
    return found
